"""Make the synthetic Tel-Aviv-style data: ``python data/make_tel_aviv_style.py``.

No real person or area is in them. They match what the paper's section 6 reports: 156 strata, 1,256
people, none empty, naive 0.434 and collapse 0.488, and as nearly as possible 70, 40 and 30 empty
strata after thinning at 0.1, 0.2 and 0.25.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

SEED = 2015
STRATA, PEOPLE = 156, 1256
NAIVE, COLLAPSE = 0.434, 0.488
EMPTY_AFTER_THINNING = {0.1: 70, 0.2: 40, 0.25: 30}
PATH = Path(__file__).with_name("tel_aviv_style_synthetic.csv")


def draw_trials(rng: np.random.Generator) -> np.ndarray:
    """Of 20,000 gamma-Poisson draws, keep the one whose expected empty counts come nearest."""
    rates, targets = np.array(list(EMPTY_AFTER_THINNING.items())).T

    def draw() -> np.ndarray:
        shares = rng.gamma(rng.uniform(1, 8), size=STRATA)
        return 1 + rng.multinomial(PEOPLE - STRATA, shares / shares.sum())

    def misfit(trials: np.ndarray) -> float:
        return np.sum((((1 - rates[:, None]) ** trials).sum(axis=1) - targets) ** 2)

    return min((draw() for _ in range(20_000)), key=misfit)


def draw_successes(rng: np.random.Generator, trials: np.ndarray) -> np.ndarray:
    """Draw ownership that rises with log K, until both estimates match to three decimals."""
    centred = np.log(trials) - np.log(trials).mean()
    while True:
        p = expit(-0.3 + rng.uniform(0.3, 1.2) * centred + rng.normal(0, 0.5, STRATA))
        successes = rng.binomial(trials, p)
        estimates = np.mean(successes / trials), successes.sum() / PEOPLE
        if np.allclose(estimates, [NAIVE, COLLAPSE], rtol=0, atol=3e-4):
            return successes


def make() -> pd.DataFrame:
    rng = np.random.default_rng(SEED)
    trials = draw_trials(rng)
    areas = [f"synthetic-{number:03}" for number in range(1, STRATA + 1)]
    return pd.DataFrame({"area": areas, "successes": draw_successes(rng, trials), "trials": trials})


if __name__ == "__main__":
    make().to_csv(PATH, index=False)
