"""The default GMLE and the posterior against MRP, on real populations with areas."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import gmle_ppl as gp
from benchmarks.populations import HELD_OUT, TUNED_ON, populations
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.baselines.mrp import fit_mrp

SAMPLES = (1500, 6000)
SETTINGS = {
    "random": {},
    "random, area predictors": {"with_predictors": True},
    "selective": {"selective": True},
}
ESTIMATORS = {
    "mrp": lambda strata, rng: fit_mrp(strata),
    "gmle": lambda strata, rng: gp.fit_gmle(strata),
    "posterior": lambda strata, rng: gp.fit_dp(strata, rng=rng, cores=1, draws=150, chains=2),
}
RUNS = {"gmle": 12, "posterior": 1}


def measures(population, strata, name, rng):
    fit, truth = ESTIMATORS[name](strata, rng), population.area_truth
    estimate, low, high = fit.summarise(strata.target.replace(domains=population.areas))
    whole = fit.interval()
    return {
        "area": np.mean((estimate - truth) ** 2),
        "overall": (whole.estimate - population.truth) ** 2,
        "width": np.mean(high - low),
        "covered": np.mean((low <= truth) & (truth <= high)),
        "whole covered": whole.low <= population.truth <= whole.high,
    }


def study(population, people, setting, name, seed):
    """Means over the runs, for the estimator and for MRP on the same samples."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(RUNS[name]):
        strata = population.draw(people, rng, **SETTINGS[setting])
        ours, mrp = (measures(population, strata, each, rng) for each in (name, "mrp"))
        rows.append(ours | {f"mrp {key}": value for key, value in mrp.items()})
    return {"outcome": population.name, **pd.DataFrame(rows).mean()}


def rows(name, seed):
    seeds = np.random.SeedSequence(seed)
    for half, files in (("tuned on", TUNED_ON), ("held out", HELD_OUT)):
        for setting, options in SETTINGS.items():
            usable = [
                population
                for population in populations(files)
                if population.predictors.shape[1] or "with_predictors" not in options
            ]
            tasks = (
                delayed(study)(population, people, setting, name, seeds.spawn(1)[0])
                for population in usable
                for people in SAMPLES
            )
            table = pd.DataFrame(Parallel(-1)(tasks)).set_index("outcome")
            area = np.log(table["area"] / table["mrp area"]) / 2
            # One run's overall error is too noisy for a ratio of its own, so sizes are summed.
            sums = table.groupby(np.arange(len(table)) % len(SAMPLES)).sum()
            yield (
                half,
                setting,
                np.exp(area.mean()),
                np.exp(area.groupby("outcome").mean().max()),
                np.exp(np.log(sums["overall"] / sums["mrp overall"]).mean() / 2),
                (table["width"] / table["mrp width"]).mean(),
                *(f"{table[c].mean():.3f} ({table[f'mrp {c}'].mean():.3f})" for c in COVERAGES),
            )


COVERAGES = ("covered", "whole covered")

if __name__ == "__main__":
    seed = fresh_seed()
    header = ["files", "response", "area RMSE", "worst outcome", "overall RMSE", "area width"]
    for name in RUNS:
        print(f"{name}, as ratios to MRP; MRP's coverage is in brackets\n")
        print_table([*header, "area coverage", "overall coverage"], rows(name, seed))
