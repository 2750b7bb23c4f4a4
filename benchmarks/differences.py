"""Coverage and cost of differences between areas, and of their ranks, on real populations."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.populations import HELD_OUT, TUNED_ON, populations
from benchmarks.reporting import fresh_seed, print_table
from benchmarks.surveys import opt_in
from gmle_ppl.simulation import Design

PEOPLE = 1500
RUNS = {"gmle": 4, "posterior": 1}
ESTIMATORS = {
    "gmle": "gmle",
    "posterior": lambda strata, rng: gp.fit_dp(strata, rng=rng, cores=1, draws=250, chains=2),
}


def scores(population, name, rng):
    """One sample's coverage and width, against the areas' actual shares."""
    size, area = population.size, population.keys.columns[0]
    census = gp.Strata(np.rint(size * population.p), size, size=size, keys=population.keys)
    sample = Design.thinned("", census, PEOPLE / size.sum()).draw(rng)
    rows = {name: ESTIMATORS[name]}
    domains = gp.compare(sample, by=area, target="finite", estimators=rows, rng=rng).domains
    truth = population.area_truth
    first, second = np.triu_indices(truth.size, 1)
    tables = {
        "pairs": (domains.differences(pairs=True), truth[first] - truth[second]),
        "whole": (domains.differences(), truth - population.truth),
        "ranks": (domains.ranks().astype(float), rankdata(-truth)),
    }
    found = {
        key: np.mean((table["low"] <= true) & (true <= table["high"]))
        for key, (table, true) in tables.items()
    }
    return found | {"rank width": tables["ranks"][0].eval("high - low").mean() / truth.size}


def coverage(rng):
    # One outcome a file keeps the run short.
    chosen = [next(populations({name: areas})) for name, areas in (TUNED_ON | HELD_OUT).items()]
    for name, runs in RUNS.items():
        table = pd.DataFrame([scores(each, name, rng) for each in chosen for _ in range(runs)])
        yield name, len(table), *(f"{table[c].mean():.3f} ± {table[c].sem():.3f}" for c in table)


def correction():
    """The states' error on an opt-in panel, before and after the national result is imposed."""
    states = reference_table("populations/cces16_states")
    votes = states.set_index("state")[["votes_trump", "votes_clinton"]]
    truth = votes["votes_trump"] / votes.sum(axis=1)
    for name, areas in (("none", None), ("region, 2012", states[["state", "region", "romney12"]])):
        compare = partial(gp.compare, opt_in(areas), by="state", estimators=["gmle"])
        before = compare()
        ratio = before.tipping_point(votes["votes_trump"].sum() / votes.sum(axis=None)).estimate
        errors = (
            result.domain_table["estimate"].droplevel("estimator") - truth
            for result in (before, compare(odds_ratio=ratio))
        )
        yield name, ratio, *(np.sqrt(np.mean(each**2)) for each in errors)


def costs(rng):
    for areas, what in ((50, "all pairs"), (3000, "ranks")):
        keys = pd.MultiIndex.from_product([range(areas), range(4), range(3)], names=[*"abc"])
        keys = keys.to_frame(index=False).astype(str)
        size = rng.integers(100, 5000, len(keys))
        trials = rng.poisson(size / 1000)
        p = expit(np.repeat(rng.normal(0, 0.4, areas), 12))
        strata = gp.Strata(rng.binomial(trials, p), trials, size=size, keys=keys)
        start = time.process_time()
        domains = gp.compare(strata, by="a", estimators=["gmle"]).domains
        fitted = time.process_time()
        domains.ranks() if what == "ranks" else domains.differences(pairs=True)
        yield areas, what, fitted - start, time.process_time() - fitted


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    header = ["row", "samples", "pairs", "against the whole", "ranks", "rank width, as a share"]
    print_table(header, coverage(rng))
    print_table(["area predictors", "odds ratio", "RMSE", "corrected"], correction())
    print_table(["areas", "asked for", "the fit, CPU s", "then this, CPU s"], costs(rng))
