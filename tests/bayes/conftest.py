import numpy as np
import pytest

import gmle_ppl as gp
from benchmarks.posterior_calibration import MODELS, simulate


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
