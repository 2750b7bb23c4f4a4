"""Time the posterior: against textbook PyMC, against the example, from cold, and at scale.

``python -m benchmarks.posterior_speed [seed]``. The CCES rows need GMLE_PPL_REFERENCE_DATA.
"""

import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

import gmle_ppl as gp
from benchmarks.designs import normal, reference_table
from benchmarks.outcomes import Population
from benchmarks.reporting import fresh_seed, print_table
from benchmarks.reporting import seconds as median_seconds
from gmle_ppl.baselines.mrp import fit_mrp
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.simulation import Design, paper_designs

SEEDS = 5
_KEYS = ["state", "eth", "male", "age", "educ"]
_COMMAND = "import gmle_ppl as gp; print(gp.compare(gp.datasets.tel_aviv_style(), rng=1))"


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def against_textbook(rng):
    """Effective draws a second of the mean under G, which is the textbook model's target."""
    from benchmarks.textbook_pymc import fit_textbook

    example = gp.datasets.tel_aviv_style()
    samples = {
        "Tel-Aviv-style (synthetic), 156 strata": example,
        "the paper's Table 1, row 3, 1,000 strata": paper_designs(1)[2].draw(rng),
    }
    # Both sides are timed warm: imports done, and compiled code cached.
    fit_textbook(example.select(slice(10)))
    for name, strata in samples.items():
        # A textbook chain sometimes sticks, so one run says little.
        rivals = [
            timed(fit_textbook, strata, int(seed)) for seed in rng.integers(2**31, size=SEEDS)
        ]
        slow_seconds = np.median([seconds for _, seconds in rivals])
        slow = np.median(
            [diagnose(trace.posterior["mean_p"].values)["ess_bulk"] / s for trace, s in rivals]
        )
        runs = [timed(gp.fit_dp, strata, target="mixture", rng=rng, cores=2) for _ in range(SEEDS)]
        seconds = np.mean([seconds for _, seconds in runs])
        fast = np.mean([fit.diagnostics["ess_bulk"] for fit, _ in runs]) / seconds
        yield name, slow_seconds, slow, seconds, fast, fast / slow


def _cces(keys=None):
    cells = reference_table("cces18_cells")
    return gp.Strata(cells["X"], cells["K"], size=cells["N"], keys=keys and cells[keys])


def _compare_seconds(make, runs, rng, **options):
    """A new sample each time keeps one run from using another's cached work."""
    found = [timed(gp.compare, make(), rng=rng, progress=False, **options) for _ in range(runs)]
    converged = sum(result.posterior.converged for result, _ in found)
    return np.median([seconds for _, seconds in found]), f"{converged} of {runs}"


def against_example(rng):
    """`compare` with the posterior, warm."""
    example, converged = _compare_seconds(gp.datasets.tel_aviv_style, 2 * SEEDS, rng)
    yield "Tel-Aviv-style (synthetic)", example, converged, 1
    others = {"flights": gp.datasets.flights}
    if "GMLE_PPL_REFERENCE_DATA" in os.environ:
        others["cces18_cells, no covariates"] = _cces
    for name, make in others.items():
        seconds, converged = _compare_seconds(make, 3, rng)
        yield name, seconds, converged, seconds / example


def against_mrp(rng):
    """cces18_cells by state, warm, against the same MRP in PyMC with nutpie."""
    from benchmarks.textbook_pymc import fit_textbook_mrp

    cells = reference_table("cces18_cells")
    fit_textbook_mrp(cells, _KEYS, draws=10)
    draws, slow = timed(fit_textbook_mrp, cells, _KEYS, seed=int(rng.integers(2**31)))
    strata = _cces(_KEYS)
    states = strata.target.replace(domains=np.unique(strata.keys["state"], return_inverse=True)[1])
    usual = strata.specify(covariates=" + ".join(f"(1|{key})" for key in _KEYS))
    apart = np.abs(fit_mrp(usual).estimates(states, 1) - draws.mean(axis=(0, 1))).max()
    # The number of draws varies from run to run, so a few runs give no steady median.
    seconds, converged = _compare_seconds(partial(_cces, _KEYS), 7, rng, by="state")
    quick = median_seconds(lambda: gp.compare(_cces(_KEYS), by="state", posterior=False), 3)
    yield slow, seconds, converged, slow / seconds, quick, slow / quick, apart


def against_bambi(rng):
    """Four categories by state. BAMBI_PYTHON names an interpreter that has Bambi."""
    population = Population.read("populations/ces20_religion_cat")
    people, script = population.draw(rng), Path(__file__).with_name("bambi_multinomial.py")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        people.to_csv(file.name, index=False)
        command = [*shlex.split(os.environ["BAMBI_PYTHON"]), script, file.name]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    slow, r_hat = map(float, output.split()[-2:])
    compare = partial(population.compare, people, None, target=None, rng=rng)
    seconds, quick = (
        median_seconds(compare, 45),
        median_seconds(partial(compare, posterior=False), 5),
    )
    yield slow, r_hat, seconds, slow / seconds, quick, slow / quick


def two_keys(rng, rows=5000):
    """Two crossed keys with ever more levels, on the same number of people."""
    first = None
    for levels in (100, 300, 1000):
        codes = rng.integers(levels, size=(2, rows))
        outcome = rng.binomial(1, expit(sum(rng.normal(0, 0.5, levels)[each] for each in codes)))
        pairs, stratum, people = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
        keys = dict(zip("ab", pairs.astype(str), strict=True))
        strata = gp.Strata(np.bincount(stratum, outcome), people, size=100 * people, keys=keys)
        fit, seconds = timed(gp.fit_dp, strata, rng=rng, cores=2)
        first = first or seconds
        yield levels, "yes" if fit.converged else "no", seconds, seconds / first


def from_cold():
    """A new interpreter's `compare` on the example, before and after the sampler is cached."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(
            subprocess.run, [sys.executable, "-c", _COMMAND], check=True, capture_output=True
        )
        first, second = (
            timed(run, env=os.environ | {"NUMBA_CACHE_DIR": folder})[1] for _ in range(2)
        )
    yield first, second, first / second


def _fit_large(strata, invited, mean_trials, areas, rng):
    def parameters(rng, n):
        rate, p = normal(0.3, -0.8, invited, rng, n)
        return rate * mean_trials, p

    sample = Design.from_parameters("", parameters, strata, invited=invited).draw(rng)
    gp.fit_dp(sample.select(slice(1000)), draws=4, rng=rng)
    if areas:
        area, cell = np.divmod(np.arange(strata), strata // areas)
        keys = {"area": area.astype(str), "age": cell // 10, "education": cell % 10}
        sample = sample.replace(keys=keys).specify(by=("area",))
    fit, seconds = timed(gp.fit_dp, sample, rng=rng, cores=2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return fit.converged, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def at_scale(rng):
    """A process of its own gives each row its own peak memory."""
    for strata, invited, mean_trials, areas in [
        (100_000, None, 1, 0),
        (100_000, 3, 1, 0),
        (1_000_000, None, 1, 0),
        (1_000, None, 1000, 0),
        (1_000_000, None, 1000, 0),
        (30_000, None, 0.2, 300),
    ]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            run = pool.submit(_fit_large, strata, invited, mean_trials, areas, rng.spawn(1)[0])
            converged, seconds, memory = run.result()
        response = f"mean K {mean_trials:,}" if invited is None else f"kappa {invited}"
        yield strata, response, f"{areas or ''}", "yes" if converged else "no", seconds, memory


def main():
    rng = np.random.default_rng(fresh_seed())
    # First, because a child's peak memory starts from its parent's, which PyMC would inflate.
    print_table(["strata", "response", "areas", "converged", "seconds", "peak MB"], at_scale(rng))
    print_table(["first run: seconds", "second run", "ratio"], from_cold())
    print_table(["`compare`", "seconds", "converged", "times the example"], against_example(rng))
    print_table(["levels in each of two keys", "converged", "seconds", "ratio"], two_keys(rng))
    header = ["data", "textbook: seconds", "ESS/s", "fit_dp: seconds", "ESS/s", "ratio"]
    print_table(header, against_textbook(rng))
    if "GMLE_PPL_REFERENCE_DATA" in os.environ:
        header = ["CCES by state, MRP in PyMC: seconds", "`compare`", "converged", "times as fast"]
        header += ["without the posterior", "times as fast"]
        header.append("our `mrp` row's largest difference in a state")
        print_table(header, against_mrp(rng))
    if "BAMBI_PYTHON" in os.environ:
        header = ["four categories, Bambi: seconds", "its R-hat", "`compare`", "times as fast"]
        print_table([*header, "without the posterior", "times as fast"], against_bambi(rng))


if __name__ == "__main__":
    main()
