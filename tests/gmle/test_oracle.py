"""The package gives what docs/methods.md describes, as judged by a program that shares no code."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit

import gmle_ppl as gp
from tests.default_oracle import stratum_estimates

TOLERANCE = 0.003


def draw(rng, response, outcome, invited=None, size=None, **covariates):
    """Return the arguments of `Strata` for a sample drawn at the given values of the two links."""
    if invited is None:
        trials = rng.poisson(np.exp(response) * (1 if size is None else size))
    else:
        trials = rng.binomial(invited, expit(response))
    successes = rng.binomial(trials, expit(outcome))
    return dict(successes=successes, trials=trials, invited=invited, size=size, **covariates)


def two_classes(rng, invited):
    side = rng.choice([-1.0, 1.0], 200)
    return draw(rng, 1.2 * side, 1.4 * side, np.full(200, 4) if invited else None)


def normal(rng, invited):
    z, e = rng.normal(size=(2, 200))
    return draw(rng, z, z + 0.5 * e - 0.5, np.full(200, 4) if invited else None)


def key_and_predictor(rng, invited):
    """One area stands apart, the predictor has a far value, and kappa varies without sizes."""
    area = np.arange(120) % 8
    income = rng.choice([0.5, 1.1, 1.3, 1.8, 2.4, 3.3, 9.5], 120)
    z = rng.normal(size=120)
    response = 0.7 * z + 0.2 * income - 0.5
    outcome = 0.7 * z + 0.3 * income + 2.5 * (area == 0) - 1.5
    keys = {"area": np.char.add("area ", area.astype(str)), "income": income}
    kappa = rng.integers(2, 12, 120) if invited else None
    return draw(rng, response, outcome, kappa, keys=keys, predictors=["income"])


def census(rng, invited):
    """Sixteen areas by age and sex, whose outcome follows their age structure and the size."""
    area, age, sex = np.indices((16, 3, 2)).reshape(3, -1)
    scale, ageing, income = rng.normal(size=(3, 16))[:, area]
    z, e, noise = rng.normal(size=(3, 96))
    log_size = 0.5 * scale + 0.6 * ageing * (age - 1) + 0.4 * noise
    size = np.ceil(400 * np.exp(log_size))
    response = 0.6 * z + 0.5 * (age - 1) + 0.4 * income
    outcome = 0.6 * z + 0.3 * e + 0.5 * (age - 1) + 0.5 * income + 0.6 * ageing - 0.4 * log_size
    keys = {
        "area": np.char.add("area ", area.astype(str)),
        "age": np.array(["young", "middle", "old"])[age],
        "sex": np.array(["female", "male"])[sex],
        "region": np.array(["north", "south"])[area % 2],
        "income": income,
    }
    kappa = rng.integers(3, 12, 96) if invited else None
    response -= 0.5 if invited else 5.2
    return draw(rng, response, outcome, kappa, size, keys=keys, predictors=["income"])


def oracle(successes, trials, invited, size, keys=None, predictors=()):
    labels = [values for name, values in (keys or {}).items() if name not in predictors]
    numbers = [keys[name] for name in predictors]
    return stratum_estimates(successes, trials, invited, size, labels, numbers)


def overall_and_by_area(values, sample):
    """Without keys, the strata are grouped by K, so that the empty ones are judged on their own."""
    areas = sample["keys"]["area"] if "keys" in sample else sample["trials"]
    size = np.ones(len(values)) if sample["size"] is None else sample["size"]
    weights = size * np.vstack([np.ones(len(values)), areas == np.unique(areas)[:, None]])
    return weights @ values / weights.sum(axis=1)


@pytest.mark.parametrize(
    ("design", "invited"),
    [
        *product([two_classes, normal, key_and_predictor], [True, False]),
        (census, True),
        (census, False),
    ],
)
def test_the_default_follows_its_page_and_the_naive_estimate_does_not(design, invited):
    sample = design(np.random.default_rng(0), invited)
    expected = overall_and_by_area(oracle(**sample), sample)
    fit = gp.fit_gmle(gp.Strata(**sample))
    assert fit.estimate == pytest.approx(expected[0], abs=TOLERANCE)
    found = overall_and_by_area(fit.posterior_means(), sample)
    assert found == pytest.approx(expected, abs=TOLERANCE)

    seen = sample["trials"] > 0
    size = None if sample["size"] is None else sample["size"][seen]
    naive = np.average(sample["successes"][seen] / sample["trials"][seen], weights=size)
    assert abs(naive - expected[0]) > 2 * TOLERANCE
