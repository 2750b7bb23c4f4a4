import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gmle_ppl as gp


@pytest.fixture(scope="session")
def poll():
    """Twelve areas by age by sex, with its true p. Area 0 has no respondent."""
    rng = np.random.default_rng(3)
    levels = {"area": range(12), "age": ["young", "middle", "old"], "sex": ["f", "m"]}
    keys = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    old, size = keys["age"].eq("old").to_numpy(), rng.integers(200, 2000, len(keys))
    p = expit(rng.normal(0, 0.4, 12)[keys["area"]] + 1.5 * old - 1)
    trials = rng.poisson(size * np.where(old, 0.04, 0.004)) * (keys["area"].to_numpy() > 0)
    return gp.Strata(rng.binomial(trials, p), trials, size=size, keys=keys), p


@pytest.fixture(scope="session")
def by_area(poll):
    return gp.compare(poll[0], by="area", posterior=False)
