"""Coverage and width of the 95% intervals, and their agreement with a conic solver."""

import warnings
from functools import partial

import numpy as np

import gmle_ppl as gp
from benchmarks import designs
from benchmarks.reporting import fresh_seed, print_table, seconds
from gmle_ppl.gmle.fit import space_of
from gmle_ppl.intervals.profile import profile_drop
from gmle_ppl.simulation import Design, paper_designs, run_study
from gmle_ppl.solvers.layout import NoMixtureFitsError
from tests.oracles import cell_likelihood, conic_range

RUNS = 100
RANDOM_DESIGNS = 60
FEW_EMPTY = 0.05


def certified(method, sample, rng, cells=None):
    """An interval that is stretched, or not proved right to 0.001, counts as a failed run."""
    fit = gp.fit_gmle(sample)
    try:
        interval = fit.confidence_interval(method=method, cells=cells)
    except NoMixtureFitsError:
        return fit.estimate
    if max(interval.error, interval.stretch) > 1e-3 or not fit.converged:
        raise RuntimeError(f"{fit} gave {interval}")
    return gp.Estimate.within(interval, fit.estimate)


def difference(arms, rng):
    return tuple(gp.contrast(*arms, estimators=["gmle"], progress=False).table.iloc[0, :3])


def coverage_rows(seed):
    rng = np.random.default_rng(seed)
    confounded = [
        Design(f"{effect}, {n}", partial(designs.confounded_arms, effect, n, people), effect)
        for effect, n, people in [(0.0, 200, 2), (0.1, 1000, 2), (0.2, 300, 10)]
    ]
    profile = partial(certified, "profile")
    groups = {
        "The paper's": (paper_designs(), profile),
        "5% outcome": (designs.far_designs()[:12], profile),
        "Much mass near zero response": (designs.hard_designs(), profile),
        "Few or no empty strata": (designs.well_observed_designs(), profile),
        "With sizes; p depends on size": (designs.sized_designs(), profile),
        "Confounded contrasts": (confounded, difference),
        "Random, heavy tails": (
            [designs.random_design(n, rng) for n in range(RANDOM_DESIGNS)],
            profile,
        ),
    }
    for name, (group, estimator) in groups.items():
        study = run_study(group, {"gmle": estimator}, repetitions=RUNS, rng=seed, n_jobs=-1)
        study = study.squeeze("estimator")
        rmse = np.sqrt(((study["estimate"] - study["to_cover"]) ** 2).mean("repetition"))
        ratios = (study["width"] / (3.92 * rmse)).values[[few_empty(d, rng) for d in group]]
        yield (
            name,
            len(group),
            study["coverage"].mean().item(),
            study["coverage"].min().item(),
            study["width"].mean().item(),
            f"{ratios.mean():.2f}, at most {ratios.max():.2f} ({ratios.size})"
            if ratios.size
            else "",
            int(study["failures"].sum()),
        )


def few_empty(design, rng):
    samples = [design.draw(rng) for _ in range(5)]
    shares = [getattr(sample, "empty_population_share", 1) for sample in samples]
    return bool(np.mean(shares) < FEW_EMPTY)


def textbook_rows(seed):
    """Widths over that of the post-stratified mean, where every K is at least 30."""
    rng = np.random.default_rng(seed)
    for strata in (2, 5, 30, 300):
        ratios = []
        for _ in range(8):
            trials, size = (
                30 + rng.poisson(rng.lognormal(3, 1.5, strata)),
                rng.lognormal(0, 1, strata),
            )
            successes = rng.binomial(trials, rng.beta(4, 6, strata))
            ratio, share = successes / trials, size / size.sum()
            textbook = 3.92 * np.sqrt(share**2 @ (ratio * (1 - ratio) / trials))
            rows = ["naive", "gmle", "posterior"]
            table = gp.compare(
                gp.Strata(successes, trials, size=size), estimators=rows, rng=rng
            ).table
            ratios.append((table["high"] - table["low"]) / textbook)
        spans = ((each.mean(), each.min(), each.max()) for each in np.transpose(ratios))
        yield strata, *("{:.2f} ({:.2f} to {:.2f})".format(*span) for span in spans)


def width_rows(seed):
    methods = {method: partial(certified, method) for method in ("profile", "cells")}
    for name, group in (("(ii)", paper_designs()[:6]), ("(i)", paper_designs()[6:])):
        study = run_study(group, methods, repetitions=RUNS, rng=seed, n_jobs=-1)
        profile, cells = study["width"].mean("design").values
        refused = study["low"].sel(estimator="cells").isnull().mean().item()
        yield name, profile, cells, profile / cells, refused, int(study["failures"].sum())


def profile_ends(strata, points):
    _, low, high = space_of(strata, points).ends(strata.target, profile_drop(0.95))
    return np.array([low.value, high.value])


def grid_and_conic_row(seed):
    rng, shifts, errors, ratios = np.random.default_rng(seed), [], [], []
    for design in paper_designs() + designs.hard_designs()[1::3]:
        strata = design.draw(rng)
        shifts.append(np.abs(profile_ends(strata, 40) - profile_ends(strata, 80)).max())
        fit = gp.fit_gmle(strata, method="exact", target="mixture")
        atoms = fit.layout.grid.atoms
        likelihood, counts, _ = cell_likelihood(strata, atoms["rate"], atoms["p"])
        floor = fit.log_likelihood - profile_drop(0.95)
        conic = partial(conic_range, likelihood, counts, atoms["p"], floor)
        # A copy of the sample shares no work with the fit.
        ours = partial(profile_ends, fit.sample.replace(), 40)
        errors += list(np.abs(ours() - conic()))
        ratios.append(seconds(conic, 0.1) / seconds(ours, 0.1))
    solved = f"{np.isfinite(errors).sum()} of {len(errors)}"
    return max(shifts), solved, np.nanmax(errors), np.median(ratios), min(ratios)


if __name__ == "__main__":
    seed = fresh_seed()
    header = ["designs", "count", "coverage", "lowest", "width"]
    print_table([*header, "÷ 3.92 RMSE, few empty (designs)", "failures"], coverage_rows(seed))
    print_table(["strata", "naive", "gmle", "posterior"], textbook_rows(seed))
    header = ["model", "default width", "section 5 width", "ratio", "no mixture fits", "failures"]
    print_table(header, width_rows(seed))
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    header = ["largest move on a doubled grid", "ends that CVXPY solved", "largest difference"]
    print_table([*header, "times as fast, median", "least"], [grid_and_conic_row(seed)])
