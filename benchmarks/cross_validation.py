"""What choosing among three sets of covariates by cross-validation costs in the areas' error."""

import time
from functools import partial

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.populations import HELD_OUT, TUNED_ON, populations
from benchmarks.reporting import fresh_seed, print_table

PEOPLE, RUNS = 1500, 10


def fit(covariates, strata, rng):
    return gp.fit_gmle(strata, covariates=covariates)


def run(population, rng):
    """Each set's squared error over the areas, that of the chosen one, and the times."""
    strata = population.draw(PEOPLE, rng, with_predictors=True)
    keys = list(population.keys)
    sets = {"area": keys[:1], "keys": keys, "keys and predictors": list(strata.keys)}
    estimators = {name: partial(fit, covariates) for name, covariates in sets.items()}
    target = strata.target.replace(domains=population.areas)
    start = time.process_time()
    errors = {
        name: np.mean((estimator(strata, rng).estimates(target, 1) - population.area_truth) ** 2)
        for name, estimator in estimators.items()
    }
    fitted = time.process_time()
    chosen = gp.cross_validate(strata, estimators, rng=rng).index[0]
    times = {"fits": fitted - start, "folds": time.process_time() - fitted}
    return {"population": population.name, **errors, "chosen": errors[chosen], **times}


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    # One outcome of each file that has area predictors keeps the run short.
    files = {name: areas for name, areas in (TUNED_ON | HELD_OUT).items() if areas}
    chosen = [next(populations({name: areas})) for name, areas in files.items()]
    runs = pd.DataFrame([run(population, rng) for population in chosen for _ in range(RUNS)])
    errors = runs.drop(columns=["fits", "folds"]).groupby("population", sort=False).mean() ** 0.5
    ratios = errors.div(errors.drop(columns="chosen").min(axis=1), axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print("The areas' RMSE, over that of the population's best set\n")
    print_table(["population", *ratios], ratios.itertuples())
    print(f"Five folds took as long as {runs['folds'].sum() / runs['fits'].sum():.1f} fits.")
