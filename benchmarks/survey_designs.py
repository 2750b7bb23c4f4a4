"""Weights and clusters: NHANES II, and two-stage samples from real populations.

The rules of gmle_ppl.data.effective were chosen on acs_puma, cps_turnout_2004, brfss_king and
bh_troops_oil. This script reports on other populations.
"""

import sys

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.reporting import fresh_seed, print_table, seconds
from tests.two_stage import Plan, Population

POPULATIONS = {
    "ces20": "X_homeowner",
    "cps_turnout_2008": "X",
    "bh_unnamed": "X",
    "vius_trucks": "X_manual",
}
PLANS = (Plan(), Plan(on_outcome=0.3, on_cluster=1.5, likeness=0.8), Plan(on_areas=1.0))
NHANES_DESIGN = {"weight": "finalwgt", "cluster": "psuid", "design_strata": "stratid"}
SMALL_AREA = 50


def nhanes_rows(rng):
    people = reference_table("nhanes2")
    for outcome in ("highbp", "diabetes"):
        strata = gp.read_strata(people, outcome=outcome, strata=["region", "race"], **NHANES_DESIGN)
        table = gp.compare(strata, rng=rng, progress=False).table
        widths = table["high"] - table["low"]
        for name in ("weighted", "mrp", "gmle", "posterior"):
            ends = (f"{table.loc[name, column]:.5f}" for column in ("estimate", "low", "high"))
            yield outcome, name, *ends, widths[name] / widths["weighted"]


def populations(rng):
    for name, outcome in POPULATIONS.items():
        table = reference_table(f"populations/{name}")
        cells = table.loc[:, :"N"].assign(X=table[outcome]).query("N > 0").reset_index(drop=True)
        yield from (Population(cells, plan, rng) for plan in PLANS)


def weight_classes(population, rows):
    """The other candidate: fourths of the weights as one more key, and the plain counts."""
    keys = [*population.keys, "class"]
    classed = rows.assign(**{"class": pd.qcut(rows["wt"], 4, labels=list("abcd")).astype(str)})
    sums = classed.groupby(keys).agg(x=("y", "sum"), k=("y", "size"), n=("wt", "sum")).reset_index()
    return gp.Strata(sums["x"], sums["k"], size=sums["n"], keys=sums[keys])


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


def study(worlds, runs, models, frame, rng, rivals=True):
    """Rows of bias, RMSE and width, in units of the weighted row's, and of coverage."""
    records = []
    for population in worlds * runs:
        rows = population.draw(rng)
        strata = population.read(rows, frame=frame)
        records += scores(population, strata, ["weighted", *models], rng)
        if rivals:
            label, rival = (
                ("gmle, design ignored", population.read(rows, frame=True, design={}))
                if frame
                else ("gmle, weight classes", weight_classes(population, rows))
            )
            records += scores(population, rival, {label: "gmle"}, rng)
    table = pd.DataFrame(records).assign(squares=lambda table: table["error"] ** 2)
    means = table.groupby("estimator", sort=False).mean()
    base = means.loc["weighted"]
    for name, row in means.iterrows():
        yield (
            "frame" if frame else "weights",
            name,
            len(worlds) * runs,
            row["error"] / np.sqrt(base["squares"]),
            np.sqrt(row["squares"] / base["squares"]),
            row["covered"],
            row["width"] / base["width"],
            np.sqrt(row["area_squares"] / base["area_squares"]),
            row["area_covered"],
        )


def cost_rows(population, rng):
    rows, people = population.draw(rng), reference_table("nhanes2")
    nhanes = {"outcome": "highbp", "strata": ["region", "race"]}
    readers = {
        "NHANES II": [
            lambda d=d: gp.read_strata(people, **nhanes, **d) for d in (NHANES_DESIGN, {})
        ],
        "two-stage, with a frame": [
            lambda: population.read(rows, frame=True),
            lambda: population.read(rows, frame=True, design={}),
        ],
        "the same, without covariates": [
            lambda: population.read(rows, frame=True).specify(covariates=[]),
            lambda: population.read(rows, frame=True, design={}).specify(covariates=[]),
        ],
    }
    for name, pair in readers.items():
        for posterior in (False, True):
            options = {"posterior": posterior, "rng": 0, "progress": False}
            designed, plain = (
                seconds(lambda r=read, o=options: gp.compare(r(), **o)) for read in pair
            )
            yield name, "yes" if posterior else "no", designed, plain, designed / plain


if __name__ == "__main__":
    rng = np.random.default_rng(fresh_seed())
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 4
    print_table(["NHANES II", "row", "estimate", "low", "high", "width"], nhanes_rows(rng))
    worlds = list(populations(rng))
    header = ["sizes", "row", "samples", "bias", "RMSE", "coverage", "width"]
    header += ["small areas' RMSE", "their coverage"]
    for models, repeats, rivals in (
        (["mrp", "gmle"], runs, True),
        (["posterior"], 1 + runs // 8, False),
    ):
        print_table(
            header,
            (
                row
                for frame in (True, False)
                for row in study(worlds, repeats, models, frame, rng, rivals)
            ),
        )
    header = ["data", "posterior", "seconds with the design", "without", "ratio"]
    print_table(header, cost_rows(worlds[3], rng))
