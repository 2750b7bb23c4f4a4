"""Each feature's time as a ratio to its baseline, both measured in this run."""

import os
import shlex
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import gmle_ppl as gp
from benchmarks.designs import survey_of_scale
from benchmarks.reporting import command_seconds, fresh_seed, peak_megabytes, print_table, seconds
from benchmarks.surveys import cces18
from gmle_ppl.simulation import paper_designs
from gmle_ppl.simulation.tables import table_designs
from tests.oracles import cell_likelihood, conic_maximum, paper_em, paper_grid

MIXSQP = """
L <- as.matrix(read.table("{0}/L.txt")); w <- scan("{0}/w.txt", quiet = TRUE)
time <- system.time(fit <- mixsqp::mixsqp(L, w / sum(w), control = list(verbose = FALSE)))
cat(time[["elapsed"]], max(crossprod(L, w / (L %*% fit$x))) - sum(w))
"""
MIXSQP_SECONDS = 30


def fresh(strata):
    """A copy with nothing cached, so that timings include checking and collapsing."""
    return strata.replace()


def fitting_rows(rng):
    for model, design in (("(ii)", paper_designs(1)[2]), ("(i)", paper_designs(4)[3])):
        strata = design.draw(rng)
        baseline = seconds(partial(paper_em, strata), 2)
        matrix = cell_likelihood(strata, *paper_grid(strata))[:2]
        for name, work in {
            "default `fit_gmle`": lambda s=strata: gp.fit_gmle(fresh(s)),
            "`em`": lambda s=strata: gp.fit_gmle(fresh(s), method="em"),
            "`solve_weights`": partial(gp.solve_weights, *matrix),
        }.items():
            ours = seconds(work)
            yield f"{name}, Model {model}", "EM on 1,000 rows", ours, baseline, baseline / ours


def command_rows(rng):
    compare = ("-m", "gmle_ppl", "compare")
    example = (*compare, "--example", "tel-aviv")
    cces = Path(os.environ["GMLE_PPL_REFERENCE_DATA"]) / "cces18_cells.csv"
    whole = command_seconds(*example)
    # The paper's EM does a fixed amount of work, so one sample a design prices all its runs.
    recipe = sum(
        (25 if table == 5 else 50) * seconds(partial(paper_em, design.draw(rng)), 0.01)
        for table in range(1, 6)
        for design in table_designs(table)
    )
    for name, ours, against, baseline in (
        (
            "`compare`, example",
            whole,
            "textbook PyMC script",
            command_seconds("-m", "benchmarks.textbook_pymc"),
        ),
        (
            "`compare --no-posterior`",
            command_seconds(*example, "--no-posterior"),
            "`import pandas, scipy.optimize`",
            command_seconds("-c", "import pandas, scipy.optimize"),
        ),
        (
            "`compare`, CCES by state",
            command_seconds(*compare, cces, "--size", "N", "--by", "state"),
            "the example",
            whole,
        ),
        ("`reproduce`", command_seconds("-m", "gmle_ppl", "reproduce"), "EM on rows", recipe),
    ):
        yield name, against, ours, baseline, baseline / ours


def large_rows(rng):
    small, large = (survey_of_scale(n, 1, rng) for n in (1000, 10**6))
    ours, baseline = (
        seconds(lambda s=s: gp.fit_gmle(fresh(s)).confidence_interval()) for s in (large, small)
    )
    yield "GMLE and interval, a million strata", "a thousand", ours, baseline, baseline / ours


def many_areas(rng, areas=3000):
    """Each area has 100 cells, and 20 respondents on average."""
    keys = pd.MultiIndex.from_product([range(areas), range(5), range(5), range(4)])
    keys = keys.to_frame(index=False, name=["area", "age", "education", "group"])
    link = sum(rng.normal(0, 0.3, codes.max() + 1)[codes] for _, codes in keys.items())
    size = rng.lognormal(0, 0.7, areas)[keys["area"]] * rng.lognormal(5, 0.7, len(keys))
    trials = rng.poisson(0.2 * size / size.mean())
    return gp.Strata(rng.binomial(trials, expit(link)), trials, size=size, keys=keys)


def area_rows(rng):
    def by(name, strata):
        return seconds(lambda: gp.compare(fresh(strata), by=name, posterior=False), 3)

    ours, baseline = by("area", many_areas(rng)), by("state", cces18())
    yield "3,000 areas by 100 cells, no posterior", "CCES by state", ours, baseline, baseline / ours


def mixsqp(likelihood, counts, folder):
    """R's time and gap, if RSCRIPT names an Rscript that has mixsqp."""
    if "RSCRIPT" not in os.environ:
        return "not run"
    np.savetxt(folder / "L.txt", likelihood / likelihood.max(axis=1, keepdims=True), "%.8g")
    np.savetxt(folder / "w.txt", counts)
    command = [*shlex.split(os.environ["RSCRIPT"]), "-e", MIXSQP.format(folder).strip()]
    try:
        output = subprocess.run(command, capture_output=True, check=True, timeout=MIXSQP_SECONDS)
    except subprocess.TimeoutExpired:
        return f"stopped at {MIXSQP_SECONDS}"
    return "{:.3g} (gap {:.1g})".format(*map(float, output.stdout.split()[-2:]))


def solver_rows(rng, folder):
    for strata, mean_trials, points in ((1000, 0.8, 40), (5000, 7, 60), (30_000, 30, 80)):
        sample = survey_of_scale(strata, mean_trials, rng)
        likelihood, counts, _ = cell_likelihood(sample, *paper_grid(sample, points))
        solution = gp.solve_weights(likelihood, counts)
        ours = seconds(partial(gp.solve_weights, likelihood, counts))
        values = []
        conic = seconds(lambda a=(likelihood, counts), v=values: v.append(conic_maximum(*a)), 0.5)
        verdict = "" if np.isfinite(values[0]) else " (no answer)"
        size = "{:,} x {:,}".format(*likelihood.shape)
        yield (
            size,
            ours,
            solution.gap,
            f"{conic:.3g}{verdict}",
            conic / ours,
            mixsqp(likelihood, counts, folder),
        )


def memory_rows():
    start = "import numpy as np, gmle_ppl as gp; from benchmarks import designs, speed, surveys\n"
    million = "designs.survey_of_scale(10**6, 1, np.random.default_rng())"
    for name, code in {
        "`compare`, example": "gp.compare(gp.datasets.tel_aviv_style())",
        "`compare`, CCES by state": "gp.compare(surveys.cces18(), by='state')",
        "3,000 areas, no posterior": (
            "gp.compare(speed.many_areas(np.random.default_rng()), by='area', posterior=False)"
        ),
        "`compare`, a million sparse strata": f"gp.compare({million})",
    }.items():
        yield name, peak_megabytes(start + code)


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    header = ["feature", "baseline", "seconds", "baseline's", "times as fast"]
    with tempfile.TemporaryDirectory() as name:
        print_table(
            header,
            (
                row
                for rows in (fitting_rows(rng), large_rows(rng), area_rows(rng), command_rows(rng))
                for row in rows
            ),
        )
        print_table(["run", "peak MB"], memory_rows())
        header = ["matrix", "seconds", "gap", "CVXPY with Clarabel", "times as fast", "mixsqp"]
        print_table(header, solver_rows(rng, Path(name)))
