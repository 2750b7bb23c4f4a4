"""Weights and clusters: agreement with R, NHANES II's domains, and samples from populations.

After the seed, a second argument gives the number of samples from each population. From 8 on, the
posterior is studied too.
"""

import sys

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.reporting import fresh_seed, print_table
from tests.two_stage import EqualAllocation, Plan, Population

POPULATIONS = {
    "ces20": "X_homeowner",
    "cps_turnout_2008": "X",
    "bh_unnamed": "X",
    "vius_trucks": "X_manual",
}
PLANS = (Plan(), Plan(on_outcome=0.3, on_cluster=1.5, likeness=0.8), Plan(on_areas=1.0))
NHANES = {
    "strata": ["region", "race"],
    "weight": "finalwgt",
    "cluster": "psuid",
    "design_strata": "stratid",
}
REPLICATES = {
    "rep_recs2015_fay": ("ac", "NWEIGHT", "BRRWT*"),
    "rep_nhanes2_brr": ("overweight", "finalwgt", "brr_*"),
    "rep_nhanes2_jackknife": ("overweight", "finalwgt", "jkw_*"),
}
MODELS = ["mrp", "gmle"]
SMALL_AREA, LARGE_DOMAIN = 50, 1000


def weighted_sum(fit, domains=None, signs=(1,)):
    """The estimate and standard error of a signed sum of domains."""
    answer, signs = fit.answer(fit.sample.target.replace(domains=domains), 1), np.array(signs)
    return signs @ answer.estimates, np.sqrt(signs @ answer.covariance @ signs)


def against_r():
    """Rows of the weighted row's estimate and standard error, and then R's."""
    people, only = reference_table("nhanes2"), {"estimators": ["weighted"]}
    strata = gp.read_strata(people, outcome="highbp", **NHANES)
    fit = gp.compare(strata, **only).fits["weighted"]
    races = weighted_sum(fit, strata.keys["race"] - 1, (-1, 1, 0))
    yield "NHANES II, highbp in race 2 less race 1", *races, 0.074323, 0.0226
    arms = gp.read_arms(people, outcome="highlead", treatment="highbp", **NHANES)
    contrast = weighted_sum(gp.contrast(*arms, **only).fits["weighted"])
    yield "NHANES II, highlead by highbp", *contrast, 0.018281, 0.0088
    known = reference_table("outcomes/rep_expected").set_index(["file", "outcome", "domain"])
    for name, (outcome, weight, replicates) in REPLICATES.items():
        row = known.query("centre == 'full_sample'").loc[(f"{name}.csv", outcome, "all")]
        people = reference_table(f"outcomes/{name}").assign(everybody="yes")
        design = {"weight": weight, "replicates": replicates, "replicate_factor": row["factor"]}
        strata = gp.read_strata(people, outcome=outcome, strata="everybody", **design)
        found = weighted_sum(gp.compare(strata, **only).fits["weighted"])
        yield name, *found, row["estimate"], row["se"]


def nhanes_widths(rng):
    """Each model's greatest width over the weighted row's, among large domains."""
    people, models = reference_table("nhanes2"), [*MODELS, "posterior"]
    for outcome in ("highbp", "diabetes"):
        strata = gp.read_strata(people, outcome=outcome, **NHANES)
        for by in NHANES["strata"]:
            options = {"estimators": ["weighted", *models], "rng": rng, "progress": False}
            table = gp.compare(strata, by=by, **options).full_table
            large = table[table["observations"] >= LARGE_DOMAIN]
            widths = (large["high"] - large["low"]).unstack()
            yield outcome, by, *widths[models].div(widths["weighted"], axis=0).max()


def populations(rng):
    for name, outcome in POPULATIONS.items():
        table = reference_table(f"populations/{name}")
        cells = table.loc[:, :"N"].assign(X=table[outcome]).query("N > 0").reset_index(drop=True)
        yield from (Population(cells, plan, rng) for plan in PLANS)


def scores(population, strata, estimators, rng):
    """Each estimator's errors and intervals in one sample, overall and in its small areas."""
    area = population.keys[0]
    result = gp.compare(strata, by=area, estimators=estimators, rng=rng, progress=False)
    for name, (estimate, low, high) in result.table[["estimate", "low", "high"]].iterrows():
        areas = result.domain_table.xs(name, level="estimator")
        areas = areas[areas["observations"].between(1, SMALL_AREA)]
        truths = population.area_truths.rename(str)[areas.index.astype(str)].to_numpy()
        answered = areas["low"].notna()
        yield {
            "estimator": name,
            "error": estimate - population.truth,
            "covered": low <= population.truth <= high,
            "width": high - low,
            "area_squares": np.mean((areas["estimate"] - truths) ** 2),
            "area_covered": ((areas["low"] <= truths) & (truths <= areas["high"]))[answered].mean(),
        }


def study(label, worlds, models, rng):
    """Rows of bias, RMSE and width, in units of the weighted row's, and of coverage."""
    for frame in (True, False):
        records = []
        for population in worlds:
            strata = population.read(population.draw(rng), frame=frame)
            records += scores(population, strata, ["weighted", *models], rng)
        table = pd.DataFrame(records).assign(squares=lambda table: table["error"] ** 2)
        means = table.groupby("estimator", sort=False).mean()
        base = means.loc["weighted"]
        for name, row in means.iterrows():
            yield (
                label,
                "frame" if frame else "weights",
                name,
                len(worlds),
                row["error"] / np.sqrt(base["squares"]),
                np.sqrt(row["squares"] / base["squares"]),
                row["covered"],
                row["width"] / base["width"],
                np.sqrt(row["area_squares"] / base["area_squares"]),
                row["area_covered"],
            )


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 4
    rows = ((name, *(f"{value:.6f}" for value in values)) for name, *values in against_r())
    print_table(["weighted row", "estimate", "standard error", "R's estimate", "R's error"], rows)
    print_table(["NHANES II", "domains", *MODELS, "posterior"], nhanes_widths(rng))
    worlds = list(populations(rng))
    header = ["design", "sizes", "row", "samples", "bias", "RMSE", "coverage", "width"]
    header += ["small areas' RMSE", "their coverage"]
    studies = [
        ("two-stage", worlds * runs, MODELS),
        ("equal allocation", [EqualAllocation(rng) for _ in range(12 * runs)], MODELS),
        ("two-stage", worlds * (runs // 8), ["posterior"]),
    ]
    print_table(header, (row for each in studies if each[1] for row in study(*each, rng)))
