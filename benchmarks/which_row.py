"""Where the GMLE beats MRP given the same terms, where it ties and where it loses.

``python -m benchmarks.which_row SEED docs/which_row.png`` also draws the map.
"""

import sys
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm
from scipy.special import expit

import gmle_ppl as gp
from benchmarks.reporting import fresh_seed, print_table
from gmle_ppl.simulation import Design, run_study

AREAS, GROUPS, PEOPLE = 30, 20, 200
# One population has a chance correlation of its own, so each setting takes several.
POPULATIONS, RUNS = 10, 10
CORRELATIONS, MEAN_TRIALS = (0.0, 0.3, 0.6, 0.9), (10, 3, 1, 0.3)


def design(correlation, mean_trials, number, rng):
    """A synthetic population in which a stratum's own response effect goes with its own p."""
    area, group = np.divmod(np.arange(AREAS * GROUPS), GROUPS)
    z, e = rng.normal(size=(2, area.size))
    link = rng.normal(0, 0.3, AREAS)[area] + rng.normal(0, 0.3, GROUPS)[group] - 0.4
    link += 0.7 * (correlation * z + np.sqrt(1 - correlation**2) * e)
    people = np.full(area.size, PEOPLE)
    keys = {"area": [f"a{code}" for code in area], "group": [f"g{code}" for code in group]}
    population = gp.Strata(rng.binomial(people, expit(link)), people, size=people, keys=keys)
    rates = np.exp(0.7 * z)
    name = f"{correlation}, {mean_trials}, {number}"
    return Design.thinned(name, population, mean_trials / PEOPLE, response=lambda *_: rates)


def draw_map(empty, ratios, path):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for ax, (title, values) in zip(axes, ratios.items(), strict=True):
        ax.imshow(values, cmap="RdBu_r", norm=LogNorm(0.25, 4), origin="lower", aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if value < 0.4 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
        ax.set_xticks(range(len(empty)), [f"{share:.0%}" for share in empty])
        ax.set(title=title, xlabel="empty strata")
    axes[0].set_yticks(range(len(CORRELATIONS)), CORRELATIONS)
    axes[0].set_ylabel("correlation of response with p")
    figure.suptitle("RMSE of gmle over that of mrp, on synthetic populations (blue favours gmle)")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    rng, settings = np.random.default_rng(fresh_seed()), list(product(CORRELATIONS, MEAN_TRIALS))
    designs = [
        design(*setting, number, rng) for setting in settings for number in range(POPULATIONS)
    ]
    study = run_study(designs, ["mrp", "gmle"], by="area", repetitions=RUNS, rng=rng, n_jobs=-1)
    study = study.assign(whole=study["rmse"] ** 2, areas=study["domain_rmse"] ** 2)
    means = study[["whole", "areas", "coverage", "width"]].drop_vars("design")
    means = means.coarsen(design=POPULATIONS).mean()
    mrp, gmle = (means.sel(estimator=name) for name in ("mrp", "gmle"))
    empty = np.reshape([each.draw(rng).empty_share for each in designs], (-1, POPULATIONS)).mean(1)
    overall, areas = (np.sqrt(gmle[name] / mrp[name]).values for name in ("whole", "areas"))
    columns = [
        empty,
        overall,
        areas,
        gmle["coverage"],
        mrp["coverage"],
        gmle["width"] / mrp["width"],
    ]
    header = ["correlation", "mean K", "empty", "overall", "areas", "`gmle` covers", "`mrp` covers"]
    print_table([*header, "width"], np.column_stack([settings, *columns]))
    if len(sys.argv) > 2:
        shape = len(CORRELATIONS), len(MEAN_TRIALS)
        ratios = {"The whole population": overall.reshape(shape), "Areas": areas.reshape(shape)}
        draw_map(empty.reshape(shape).mean(axis=0), ratios, sys.argv[2])
