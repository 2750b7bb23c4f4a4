"""Time `fit_dp` against the textbook PyMC model, and on large samples. Takes about 4 minutes."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import gmle_ppl as gp
from benchmarks.designs import normal
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.simulation import Design, paper_designs

SEEDS = 5


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def against_textbook(rng):
    """Print effective draws a second."""
    from benchmarks.textbook_pymc import fit_textbook

    example = gp.datasets.tel_aviv_style()
    samples = {
        "Tel-Aviv-style (synthetic), 156 strata": example,
        "the same, thinned to 0.2": example.thin(0.2, rng=rng),
        "the paper's Table 1, row 3, 1,000 strata": paper_designs(1)[2].draw(rng),
    }
    # Both sides are timed warm: imports done, and compiled code cached.
    fit_textbook(example.select(slice(10)))
    gp.fit_dp(example, rng=rng)
    print("| data | textbook: seconds | ESS/s | fit_dp: seconds | ESS/s | ratio |")
    print("|---" * 6 + "|")
    for name, strata in samples.items():
        trace, slow_seconds = timed(fit_textbook, strata, seed=int(rng.integers(2**31)))
        slow = diagnose(trace.posterior["mean_p"].values)["ess_bulk"] / slow_seconds
        runs = [timed(gp.fit_dp, strata, rng=rng, cores=2) for _ in range(SEEDS)]
        seconds = np.mean([seconds for _, seconds in runs])
        fast = np.mean([fit.diagnostics["ess_bulk"] for fit, _ in runs]) / seconds
        cells = (
            f"{slow_seconds:.1f} | {slow:,.0f} | {seconds:.2f} | {fast:,.0f} | {fast / slow:.0f}"
        )
        print(f"| {name} | {cells} |", flush=True)


def _fit_large(strata, invited, mean_trials, rng):
    def parameters(rng, n):
        rate, p = normal(0.3, -0.8, invited, rng, n)
        return rate * mean_trials, p

    sample = Design.from_parameters("", parameters, strata, invited=invited).draw(rng)
    gp.fit_dp(sample.select(slice(100)), draws=4, rng=rng)
    fit, seconds = timed(gp.fit_dp, sample, rng=rng, cores=2)
    return fit.converged, seconds, _peak_megabytes()


def _peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def at_scale(rng):
    """Print a row for each size. A process of its own gives each row its own peak memory."""
    print("| strata | response | converged | mean seconds | most seconds | peak MB |")
    print("|---" * 6 + "|")
    cases = [
        (100_000, None, 1, SEEDS),
        (100_000, 3, 1, SEEDS),
        (1_000_000, None, 1, 1),
        (1_000, None, 30, 1),
        (1_000, None, 1000, 1),
        (1_000_000, None, 1000, 1),
    ]
    for strata, invited, mean_trials, seeds in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs = pool.map(partial(_fit_large, strata, invited, mean_trials), rng.spawn(seeds))
            converged, seconds, memory = np.array(list(runs)).T
        response = f"mean K {mean_trials:,}" if invited is None else f"kappa {invited}"
        print(
            f"| {strata:,} | {response} | {converged.sum():.0f} of {seeds} | {seconds.mean():.1f} "
            f"| {seconds.max():.1f} | {memory.max():.0f} |",
            flush=True,
        )


def main():
    rng = np.random.default_rng()
    # First, because a child's peak memory starts from its parent's, which PyMC would inflate.
    at_scale(rng)
    print()
    against_textbook(rng)


if __name__ == "__main__":
    main()
