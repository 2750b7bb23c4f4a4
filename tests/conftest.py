import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from gmle_ppl.simulation import paper_designs

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_table():
    """Read a real data file that may not ship with the project."""
    folder = os.environ.get("GMLE_PPL_REFERENCE_DATA")
    if folder is None:
        pytest.skip("GMLE_PPL_REFERENCE_DATA is not set")
    return lambda name: pd.read_csv(Path(folder) / f"{name}.csv")


@pytest.fixture(scope="session")
def poisson_strata():
    """A sample from the paper's Table 1, row 3."""
    return paper_designs(1)[2].draw(np.random.default_rng(11))


@pytest.fixture(scope="session")
def binomial_strata():
    """A sample from the paper's Table 4, kappa = 3."""
    return paper_designs(4)[2].draw(np.random.default_rng(12))


@pytest.fixture(params=["poisson_strata", "binomial_strata"])
def paper_strata(request):
    return request.getfixturevalue(request.param)
