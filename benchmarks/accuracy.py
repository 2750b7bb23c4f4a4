"""RMSE of the default GMLE against the paper's recipe and the naive estimate."""

import numpy as np
import xarray as xr

from benchmarks.designs import far_designs, random_classes, real_designs, unrelated_designs
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.simulation import paper_designs, run_study
from tests.oracles import paper_em

POINTS = {
    "naive": "naive",
    "recipe": lambda sample, rng: paper_em(sample, on_rows=False),
    "gmle": "gmle_point",
}


def geometric_rmse(study: xr.Dataset) -> dict[str, float]:
    return np.exp(np.log(study["rmse"]).mean("design")).to_series().to_dict()


def point_rows(groups, seed):
    for name, (designs, runs) in groups.items():
        study = run_study(designs, POINTS, repetitions=runs, intervals=False, rng=seed, n_jobs=-1)
        naive, recipe, gmle = geometric_rmse(study).values()
        failures = int(study["failures"].sum())
        yield name, len(designs), runs, naive, recipe, gmle, gmle / recipe, gmle / naive, failures


if __name__ == "__main__":
    seed, far = fresh_seed(), far_designs()
    rng = np.random.default_rng(seed)
    groups = {
        "The paper's": (paper_designs(), 300),
        "Far from 0.5, normal": (far[:24], 60),
        "Far from 0.5, other shapes": (far[24:], 60),
        "p unrelated to response": (unrelated_designs(), 150),
        "Real populations, thinned": (real_designs(), 50),
        "3 to 5 classes, 10,000 strata": (random_classes(60, 10_000, rng), 12),
        "3 to 5 classes, 300,000 strata": (random_classes(40, 300_000, rng), 6),
    }
    header = ["designs", "count", "runs", "naive", "recipe", "default", "÷ recipe", "÷ naive"]
    print_table([*header, "failures"], point_rows(groups, seed))
