"""Coverage and width of the 95% intervals, and their agreement with a conic solver."""

import warnings
from functools import partial

import numpy as np

import gmle_ppl as gp
from benchmarks.designs import (
    confounded_arms,
    far_designs,
    hard_designs,
    sized_designs,
    well_observed_designs,
)
from benchmarks.reporting import fresh_seed, print_table, seconds
from gmle_ppl.comparison.baselines import Estimate
from gmle_ppl.gmle.intervals import NoMixtureFitsError, profile_drop
from gmle_ppl.simulation import Design, paper_designs, run_study
from tests.oracles import cell_likelihood, conic_range

RUNS = 200


def certified(method, sample, rng, cells=None):
    """An interval whose solver cannot prove it right to 0.001 counts as a failed run."""
    fit = gp.fit_gmle(sample)
    try:
        interval = fit.confidence_interval(method=method, cells=cells)
    except NoMixtureFitsError:
        return fit.estimate
    if interval.error > 1e-3 or not fit.converged:
        raise RuntimeError(f"{fit} gave {interval}")
    return Estimate.within(interval, fit.estimate)


def plain_cells(sample, rng):
    """Section 5 with a cell for each outcome seen five times, and one for all the others."""
    common = sample.cells.select(sample.cells.counts >= 5)
    outcomes = set(zip(common["successes"], common["trials"], strict=True))
    return certified("cells", sample, rng, cells=list(outcomes))


def difference(arms, rng):
    return gp.contrast(*arms, posterior=False, progress=False).table.loc["gmle"]


def coverage_rows(seed):
    confounded = [
        Design(f"{effect}, {n}, {people}", partial(confounded_arms, effect, n, people), effect)
        for effect, n, people in [(0.0, 200, 2), (0.1, 1000, 2), (0.2, 300, 10)]
    ]
    profile = partial(certified, "profile")
    groups = {
        "The paper's": (paper_designs(), profile),
        "5% outcome": (far_designs()[:12], profile),
        "Much mass near zero response": (hard_designs(), profile),
        "Few or no empty strata": (well_observed_designs(), profile),
        "With sizes; p depends on size": (sized_designs(), profile),
        "Confounded contrasts": (confounded, difference),
    }
    for name, (designs, estimator) in groups.items():
        study = run_study(designs, {"gmle": estimator}, repetitions=RUNS, rng=seed, n_jobs=-1)
        coverage, width = study["coverage"], study["width"].mean().item()
        failures = int(study["failures"].sum())
        yield name, len(designs), coverage.mean().item(), coverage.min().item(), width, failures


def width_rows(seed):
    methods = {method: partial(certified, method) for method in ("profile", "cells")}
    methods["plain"] = plain_cells
    for name, designs in (("(ii)", paper_designs()[:6]), ("(i)", paper_designs()[6:])):
        study = run_study(designs, methods, repetitions=RUNS, rng=seed, n_jobs=-1)
        profile, cells, plain = study["width"].mean("design").values
        section_5 = study.sel(estimator="cells")
        refused = section_5["low"].isnull().mean().item()
        coverage, failures = section_5["coverage"].mean().item(), int(study["failures"].sum())
        yield name, profile, cells, profile / cells, profile / plain, coverage, refused, failures


def grid_and_conic_row(seed):
    rng, shifts, errors, ratios = np.random.default_rng(seed), [], [], []
    for design in paper_designs() + hard_designs()[1::3]:
        strata = design.draw(rng)
        fit, finer = (gp.fit_gmle(strata, method="exact", grid=points) for points in (40, 80))

        def ends(of):
            interval = type(of.space)(of.sample, of.points).profile_interval(lambda a: a["p"], 0.95)
            return np.array([interval.low, interval.high])

        atoms = fit.bands[0].grid.atoms
        likelihood, counts, _ = cell_likelihood(strata, atoms["rate"], atoms["p"])
        conic = partial(
            conic_range, likelihood, counts, atoms["p"], fit.log_likelihood - profile_drop(0.95)
        )
        shifts.append(np.abs(ends(fit) - ends(finer)).max())
        errors += list(np.abs(ends(fit) - conic()))
        ratios.append(seconds(conic, 0.1) / seconds(partial(ends, fit), 0.1))
    solved = f"{np.isfinite(errors).sum()} of {len(errors)}"
    return max(shifts), solved, np.nanmax(errors), np.median(ratios), min(ratios)


if __name__ == "__main__":
    seed = fresh_seed()
    print_table(
        ["designs", "count", "coverage", "lowest", "width", "failures"], coverage_rows(seed)
    )
    header = ["model", "profile width", "section 5 width", "ratio", "ratio, plain cells"]
    print_table([*header, "section 5 coverage", "no mixture fits", "failures"], width_rows(seed))
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    header = ["largest move on a doubled grid", "ends that CVXPY solved", "largest difference"]
    print_table([*header, "times as fast, median", "least"], [grid_and_conic_row(seed)])
