"""RMSE of the default GMLE against the paper's recipe, the naive estimate and release 0.2.0."""

import numpy as np
import xarray as xr

from benchmarks.designs import far_designs, random_classes, real_designs, unrelated_designs
from benchmarks.release import released_gmle
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.simulation import paper_designs, run_study
from tests.oracles import paper_em

POINTS = {
    "naive": "naive",
    "recipe": lambda sample, rng: paper_em(sample, on_rows=False),
    "released": released_gmle,
    "gmle": "gmle_point",
}


def geometric_rmse(study: xr.Dataset) -> dict[str, float]:
    return np.exp(np.log(study["rmse"]).mean("design")).to_series().to_dict()


def point_rows(groups, seed):
    ratios = []
    for name, (designs, runs) in groups.items():
        study = run_study(designs, POINTS, repetitions=runs, intervals=False, rng=seed, n_jobs=-1)
        *others, gmle = geometric_rmse(study).values()
        ratios.append(gmle / np.array(others))
        yield name, len(designs), runs, gmle, *ratios[-1], int(study["failures"].sum())
    yield "All groups", "", "", "", *np.exp(np.log(ratios).mean(axis=0)), ""


if __name__ == "__main__":
    seed, far = fresh_seed(), far_designs()
    rng = np.random.default_rng(seed)
    groups = {
        "The paper's": (paper_designs(), 150),
        "Far from 0.5, normal": (far[:24], 40),
        "Far from 0.5, other shapes": (far[24:], 40),
        "p unrelated to response": (unrelated_designs(), 60),
        "Real populations, thinned": (real_designs(), 50),
        "3 to 5 classes, 10,000 strata": (random_classes(60, 10_000, rng), 10),
        "3 to 5 classes, 300,000 strata": (random_classes(40, 300_000, rng), 4),
    }
    header = ["designs", "count", "runs", "default", "÷ naive", "÷ recipe", "÷ 0.2.0"]
    print_table([*header, "failures"], point_rows(groups, seed))
