from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import gmle_ppl as gp


@pytest.fixture(scope="session")
def result():
    """The README's example, on synthetic data."""
    return gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=1)


@pytest.fixture(scope="session")
def unconverged(result):
    return replace(result, posterior=gp.fit_dp(result.sample, draws=30, tune=30, rng=1))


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
    return ["<script>document.title = 'ran'</script>", r"$5 to $\nonsense{", "_low", "x" * 200]


@pytest.fixture(scope="session")
def by_domain(awkward_labels):
    """Text that could be taken for markup, everywhere it can go. The last domain is empty."""
    sample = gp.Strata(
        [1, 0, 2, 0, 1, 1, 0, 0],
        [2, 0, 5, 1, 3, 1, 0, 0],
        keys={"group": [label for label in awkward_labels for _ in range(2)]},
        name="</title><b>survey</b> \udcff.csv",
        notes=['<img src="x"> & {{ 7 * 7 }}'],
    )
    return gp.compare(sample, by="group", posterior=False)


@pytest.fixture
def ax():
    return Figure().add_subplot()
