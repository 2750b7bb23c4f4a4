"""Stated assumptions, tipping points and ratios, against known truths."""

import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.reporting import fresh_seed, print_table, seconds
from benchmarks.surveys import attrition, cces18, span, thornton
from gmle_ppl.simulation import Design, run_study

RUNS = int(sys.argv[2]) if len(sys.argv) > 2 else 200
NHEFS_KEYS = ["sex", "race", "age", "education", "exercise", "active"]


def closed_form_rows():
    """Two strata so large that p is known: 0.2 with half observed, and 0.7 with a quarter."""
    p, share = np.array([0.2, 0.7]), np.array([0.5, 0.25])
    strata = gp.Strata(400_000 * share * p, 400_000 * share, 400_000)
    for ratios in ((0, np.inf), (0.5, 2), (3, 3), (1, 1)):
        with np.errstate(divide="ignore"):
            unobserved = expit(logit(p) + np.log(ratios)[:, None])
        exact = np.mean(share * p + (1 - share) * unobserved, axis=1)
        table = gp.compare(strata, odds_ratio=ratios, estimators=["naive", "gmle"]).table
        spans = (exact, *table[["low", "high"]].to_numpy())
        yield "{:g} to {:g}".format(*ratios), *("{:.4f} to {:.4f}".format(*s) for s in spans)


def selective(odds_ratio, strata, invited, rng):
    """Return strata whose non-respondents have other odds, and the mean over all those invited."""
    risk = rng.normal(size=strata)
    p, trials = expit(0.8 * risk - 0.7), rng.binomial(invited, expit(0.6 * risk + 0.3), strata)
    unobserved = expit(logit(p) + np.log(odds_ratio))
    truth = np.mean((trials * p + (invited - trials) * unobserved) / invited)
    return gp.Strata(rng.binomial(trials, p), trials, invited), truth


def gmle_within(ratios, sample, rng):
    return gp.fit_gmle(sample.specify(odds_ratio=ratios))


def range_rows(seed):
    for ratio, (strata, invited) in product((0.5, 2), ((30, 40), (300, 8), (2000, 3))):
        draw = partial(selective, ratio, strata, invited)
        design = Design(
            f"true ratio {ratio}; {strata:,} strata of {invited}",
            lambda rng, draw=draw: draw(rng)[0],
            np.nan,
            lambda rng, draw=draw: draw(rng)[1],
        )
        ranges = {"range": (0.5, 2), "true": ratio, "ignorable": 1}
        rows = {name: partial(gmle_within, ratios) for name, ratios in ranges.items()}
        study = run_study([design], rows, repetitions=RUNS, rng=seed, n_jobs=-1)
        yield design.name, *study["coverage"].values[0], study["failures"].sum().item()


def confounded(strata, people, base, rng):
    """Treatment goes mostly to high-risk strata. Returns the arms and their means of p."""
    risk, size = rng.uniform(-1, 1, strata), 1 + rng.poisson(people - 1, strata)
    treated = rng.binomial(size, expit(1.5 * risk))
    trials, p = np.array([treated, size - treated]), expit(base + risk + np.array([[0.5], [0]]))
    arms = [
        gp.Strata(x, k, size, size) for x, k in zip(rng.binomial(trials, p), trials, strict=True)
    ]
    return arms, np.average(p, axis=1, weights=size)


def scaled_measure(measure, row, drawn, rng):
    """Return a row over its truth, so that a study can judge it against 1."""
    arms, means = drawn
    odds = means if measure == "ratio" else means / (1 - means)
    table = gp.contrast(*arms, measure=measure, estimators=[row], progress=False).table
    # With no event in the control arm the estimate is infinite, but the interval still counts.
    return tuple(np.minimum(table.iloc[0, :3].to_numpy(float) * odds[1] / odds[0], 1e6))


def ratio_rows(seed):
    rows = {
        f"{row} {measure}": partial(scaled_measure, measure, row)
        for row, measure in (("gmle", "ratio"), ("gmle", "odds_ratio"), ("naive", "ratio"))
    }
    for strata, people, base in ((10, 100, -1), (50, 10, -3.5), (200, 8, -1), (1000, 4, -2)):
        name = f"{strata:,} strata of {people}, p near {expit(base):.2f}"
        design = Design(name, partial(confounded, strata, people, base), 1.0)
        study = run_study([design], rows, repetitions=RUNS, rng=seed, n_jobs=-1)
        yield name, *study["coverage"].values[0], study["failures"].sum().item()


def logistic_standardisation(people):
    """The difference by logistic regression, with the delta method's interval."""
    terms = pd.get_dummies(people[NHEFS_KEYS].drop(columns="age").astype(str), drop_first=True)
    age = (people["age"] - 45) / 10
    matrix = np.column_stack([people["qsmk"], np.ones(len(people)), age, age**2, terms]).astype(
        float
    )
    slopes = np.zeros(matrix.shape[1])
    for _ in range(25):
        p = expit(matrix @ slopes)
        information = matrix.T * (p * (1 - p)) @ matrix
        slopes += np.linalg.solve(information, matrix.T @ (people["death"] - p))
    estimate = gradient = 0
    for arm, sign in ((1, 1), (0, -1)):
        matrix[:, 0] = arm
        p = expit(matrix @ slopes)
        estimate += sign * p.mean()
        gradient += sign * (p * (1 - p)) @ matrix / len(people)
    margin = 1.96 * np.sqrt(gradient @ np.linalg.solve(information, gradient))
    return pd.Series({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})


def nhefs_rows(seed):
    people = reference_table("nhefs")
    usual = logistic_standardisation(people)
    yield "logistic standardisation", span(usual), 1.0
    for keys in (NHEFS_KEYS[:3], NHEFS_KEYS):
        arms = gp.read_arms(people, treatment="qsmk", outcome="death", strata=keys)
        table = gp.contrast(*arms, estimators=["naive", "gmle", "posterior"], rng=seed).table
        for name, row in table.iterrows():
            width = (row["high"] - row["low"]) / (usual["high"] - usual["low"])
            yield f"{name}, by {', '.join(keys)}", span(row), width


def real_rows():
    point = gp.compare(attrition(), estimators=["gmle"]).tipping_point(0.5546)
    yield "CCES 2016 attrition: the odds ratio that gives the truth", "0.54", span(vars(point))
    bounds = (gp.fit_gmle(thornton().specify(odds_ratio=r)).estimate for r in (0, np.inf))
    yield "Thornton: Manski's bounds", "0.043 to 0.349", "{:.3f} to {:.3f}".format(*bounds)
    rung = gp.compare(thornton(), estimators=["gmle"]).ladder().iloc[0]
    yield "The same, with sampling error", "", "{low:.3f} to {high:.3f}".format(**rung)


def cost_rows():
    def run(strata, analyses):
        # A new sample has nothing cached.
        result = gp.compare(strata.replace(), estimators=["gmle"], progress=False)
        return analyses and (result.ladder(), result.tipping_point(0.5))

    cases = {
        "Tel-Aviv-style (synthetic), thinned": gp.datasets.tel_aviv_style().thin(0.2, rng=1),
        "Thornton": thornton(),
        "CCES 2018 with covariates": cces18(),
    }
    for name, strata in cases.items():
        alone, both = (seconds(partial(run, strata, analyses)) for analyses in (False, True))
        yield name, alone, (both - alone) / alone


if __name__ == "__main__":
    seed = fresh_seed()
    print_table(["odds ratio", "closed form", "naive", "GMLE"], closed_form_rows())
    print_table(
        ["design", "GMLE covers, assuming 0.5 to 2", "the true ratio", "1", "failures"],
        range_rows(seed),
    )
    print_table(["data", "expected", "GMLE"], real_rows())
    print_table(["NHEFS, quitting minus not", "estimate", "relative width"], nhefs_rows(seed))
    print_table(
        [
            "confounded design",
            "GMLE covers the ratio",
            "the odds ratio",
            "naive's ratio",
            "failures",
        ],
        ratio_rows(seed),
    )
    print_table(
        [
            "data",
            "seconds for the GMLE and its interval",
            "ladder and tipping point, as a multiple",
        ],
        cost_rows(),
    )
