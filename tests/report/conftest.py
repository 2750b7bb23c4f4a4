import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import gmle_ppl as gp


@pytest.fixture(scope="session")
def result():
    """The README's example, on synthetic data."""
    return gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=1)


@pytest.fixture(scope="session")
def unconverged(result):
    def hasty(sample, rng):
        return gp.fit_dp(sample, draws=30, tune=30, rng=1)

    return gp.compare(result.sample, estimators={"gmle": "gmle", "hasty": hasty})


@pytest.fixture(scope="session")
def example_one():
    """The paper's Example 1, where every mean from 0.25 to 0.75 fits perfectly."""
    sample = gp.Strata([1, 0, 0, 0] * 250, [1, 1, 0, 0] * 250, invited=1)
    return gp.compare(sample, posterior=False)


@pytest.fixture(scope="session")
def difference():
    treated = gp.Strata([2, 1, 0, 3], [2, 2, 0, 4], size=[5, 6, 7, 8])
    control = gp.Strata([1, 0, 1, 0], [2, 2, 1, 0], size=[5, 6, 7, 8])
    return gp.contrast(treated, control, rng=1)


@pytest.fixture(scope="session")
def awkward_labels():
    return [
        "<script>document.title = 'ran'</script>",
        r"$5 to $\nonsense{",
        "_low\x1b[2J",
        "x" * 200,
    ]


@pytest.fixture(scope="session")
def by_domain(awkward_labels):
    """Text that could be taken for markup, everywhere it can go. The last domain is empty."""
    sample = gp.Strata(
        [1, 0, 2, 0, 1, 1, 0, 0],
        [2, 0, 5, 1, 3, 1, 0, 0],
        keys={"group": [label for label in awkward_labels for _ in range(2)]},
        name="</title><b>survey</b> \udcff.csv",
        outcome="<i>yes</i>",
        notes=['<img src="x"> & {{ 7 * 7 }}'],
    )
    return gp.compare(sample, by="group", posterior=False)


@pytest.fixture(scope="session")
def poll():
    """200 counties by 2 ages. The old respond twice as often, and have higher odds."""
    rng = np.random.default_rng(1)
    county, old = np.repeat(np.arange(200), 2), np.tile([0, 1], 200)
    trials = rng.poisson(3 + 3 * old) * (county > 0)
    p = expit(old - 1 + rng.normal(0, 0.5, 200)[county])
    keys = {"county": [f"County {n}" for n in county], "age": np.array(["young", "old"])[old]}
    sample = gp.Strata(
        rng.binomial(trials, p), trials, size=[900] * 400, keys=keys, name="a.csv", outcome="vote"
    )
    return gp.compare(sample, by="county", estimators=["collapse", "mrp", "gmle"])


@pytest.fixture(scope="session")
def own_rows():
    """No built-in estimator at all: a failure, a triple and a bare number."""
    rows = {
        "broken": lambda sample, rng: 1 / 0,
        "<b>$mine$</b>": lambda sample, rng: (0.4, 0.3, 0.6),
        "bare": lambda sample, rng: 0.25,
    }
    sample = gp.Strata([1, 0, 2, 0], [2, 0, 5, 1], keys={"side": list("aabb")})
    return gp.compare(sample, estimators=rows, by="side")


@pytest.fixture
def ax():
    return Figure().add_subplot()
