"""The GMLE when only the frame's margins are known, against raking to the same margins.

Run ``python -m benchmarks.margins [seed]``, with GMLE_PPL_REFERENCE_DATA set.
"""

import numpy as np

import gmle_ppl as gp
from benchmarks.populations import HELD_OUT, TUNED_ON, populations
from benchmarks.reporting import fresh_seed, print_table

PEOPLE = 1500
RUNS = 20


def from_margins(population, rng, selective):
    """Read a sample's non-empty cells with one small table for each key."""
    drawn, keys = population.draw(PEOPLE, rng, selective=selective), list(population.keys)
    cells = population.keys.assign(x=drawn.successes, k=drawn.trials, N=population.size)
    margins = [cells.groupby(key)["N"].sum() for key in keys]
    seen = cells[cells["k"] > 0].drop(columns="N")
    return gp.read_strata(seen, strata=keys, frame=margins, size="N", totals="keep")


def errors(outcomes, rng, selective, runs):
    """Both estimators' errors, and whether their intervals cover, taking `outcomes` in turn."""
    for run in range(runs):
        population = outcomes[run % len(outcomes)]
        strata = from_margins(population, rng, selective)
        table = gp.compare(strata, estimators=["gmle", "raking"]).table
        covered = (table["low"] <= population.truth) & (population.truth <= table["high"])
        yield [*(table["estimate"] - population.truth), *covered]


def rows(rng, selective, runs=RUNS):
    results = []
    for name, areas in (TUNED_ON | HELD_OUT).items():
        runs_here = np.array(list(errors(list(populations({name: areas})), rng, selective, runs)))
        gmle, raking = np.sqrt(np.mean(runs_here[:, :2] ** 2, axis=0))
        results.append([gmle, raking, gmle / raking, *runs_here[:, 2:].mean(axis=0)])
        yield name, *results[-1]
    table = np.array(results)
    yield "all", *np.exp(np.log(table[:, :3]).mean(axis=0)), *table[:, 3:].mean(axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    for selective in (False, True):
        kind = "selective response" if selective else "random samples"
        header = [kind, "GMLE's RMSE", "raking's", "ratio", "GMLE covers", "raking covers"]
        print_table(header, rows(rng, selective))
