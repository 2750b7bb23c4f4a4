import numpy as np
import pytest

import gmle_ppl as gp
from tests.bayes.simulators import MODELS, simulate


@pytest.fixture(scope="session", params=MODELS)
def any_sample(request):
    """A small sample from each model that has a posterior."""
    return simulate(request.param, 60, np.random.default_rng(3))[0]


@pytest.fixture(scope="session")
def any_posterior(any_sample):
    return gp.fit_dp(any_sample, rng=1)


@pytest.fixture(scope="session")
def posterior(poisson_strata):
    return gp.fit_dp(poisson_strata, rng=1)


@pytest.fixture(scope="session")
def poll():
    """Six areas, whose p runs from 0.2 to 0.7, of 20 strata each. The last has no respondent."""
    rng, area = np.random.default_rng(1), np.arange(120) // 20
    size, p = rng.integers(50, 200, 120), 0.2 + 0.1 * area
    trials = rng.poisson(size / 20) * (area < 5)
    keys = {"area": np.array(list("abcdef"))[area], "sex": np.tile(["f", "m"], 60)}
    return gp.Strata(rng.binomial(trials, p), trials, size=size, keys=keys).specify(by=("area",))


@pytest.fixture(scope="session")
def poll_posterior(poll):
    return gp.fit_dp(poll, rng=1)


@pytest.fixture(scope="session")
def areas(poll):
    return poll.target.replace(domains=np.arange(120) // 20)
