"""RMSE of the default GMLE and the posterior against the paper's recipe and the naive estimate."""

import numpy as np
import xarray as xr

import gmle_ppl as gp
from benchmarks.designs import far_designs, real_designs
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.simulation import ESTIMATORS, paper_designs, run_study
from tests.oracles import paper_em

POINTS = {
    "naive": ESTIMATORS["naive"],
    "recipe": lambda sample, rng: paper_em(sample, on_rows=False),
    "gmle": lambda sample, rng: gp.fit_gmle(sample).estimate,
}
WITH_POSTERIOR = {"gmle": POINTS["gmle"], "posterior": ESTIMATORS["posterior"]}


def geometric_rmse(study: xr.Dataset) -> dict[str, float]:
    return np.exp(np.log(study["rmse"]).mean("design")).to_series().to_dict()


def point_rows(groups, seed):
    for name, (designs, repetitions, _) in groups.items():
        study = run_study(designs, POINTS, repetitions=repetitions, rng=seed, n_jobs=-1)
        naive, recipe, gmle = geometric_rmse(study).values()
        failures = int(study["failures"].sum())
        yield (
            name,
            len(designs),
            repetitions,
            naive,
            recipe,
            gmle,
            gmle / recipe,
            gmle / naive,
            failures,
        )


def posterior_rows(groups, seed):
    for name, (designs, _, repetitions) in groups.items():
        study = run_study(designs, WITH_POSTERIOR, repetitions=repetitions, rng=seed, n_jobs=-1)
        gmle, posterior = geometric_rmse(study).values()
        coverage = study["coverage"].sel(estimator="posterior")
        failures = int(study["failures"].sum())
        yield (
            name,
            repetitions,
            posterior / gmle,
            coverage.mean().item(),
            coverage.min().item(),
            failures,
        )


if __name__ == "__main__":
    seed, far = fresh_seed(), far_designs()
    groups = {
        "The paper's": (paper_designs(), 300, 25),
        "Far from 0.5, normal": (far[:24], 100, 15),
        "Far from 0.5, other shapes": (far[24:], 100, 15),
        "Real populations, thinned": (real_designs(), 100, 15),
    }
    header = [
        "designs",
        "count",
        "runs",
        "naive",
        "recipe",
        "default",
        "÷ recipe",
        "÷ naive",
        "failures",
    ]
    print_table(header, point_rows(groups, seed))
    header = ["designs", "runs", "posterior RMSE ÷ default's", "coverage", "lowest", "failures"]
    print_table(header, posterior_rows(groups, seed))
