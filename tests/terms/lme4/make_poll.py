"""Simulate poll.csv: 40 states in 4 regions, by 3 ages, 2 sexes and 2 values of z."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

rng = np.random.default_rng(0)
cells = np.indices((40, 3, 2, 2)).reshape(4, -1)
state, age, sex, _ = cells
income = rng.lognormal(3, 0.4, 40).round(1)[state]
z = rng.normal(0.5, 1, state.size).round(2)
link = -0.6 + 0.8 * (np.log(income) - 3) + 0.4 * sex + (0.3 + 0.3 * sex) * z + 0.15 * z**2
link += rng.normal(0, 0.4, 40)[state] + rng.normal(0, 0.4, 40)[state] * z
link += rng.normal(0, 0.4, 4)[state // 10] + np.array([-0.4, 0, 0.5])[age]
link += rng.normal(0, 0.3, (40, 3))[state, age]
trials = rng.poisson(6 * rng.lognormal(0, 0.7, 40)[state] * (state % 20 > 0))
poll = {
    "state": [f"s{code:02}" for code in state],
    "region": np.array(list("NESW"))[state // 10],
    "age": np.array(["young", "middle", "old"])[age],
    "sex": np.array(list("fm"))[sex],
    "income": income,
    "z": z,
    "size": rng.lognormal(6 + link, 0.5).round(),
    "successes": rng.binomial(trials, expit(link)),
    "trials": trials,
}
pd.DataFrame(poll).to_csv(Path(__file__).with_name("poll.csv"), index=False)
