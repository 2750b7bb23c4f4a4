"""Real surveys, against what is known of their truth: overall, by state, and in a minority."""

import numpy as np

import gmle_ppl as gp
from benchmarks.designs import reference_table
from benchmarks.reporting import fresh_seed, print_table

AREA_ROWS = ["collapse", "raking", "mrp", "gmle", "posterior"]


def from_cells(name, successes, trials, *, invited=None, areas=None):
    """Strata from a table of cells, whose first five columns are the keys."""
    table = reference_table(name).query("N > 0")
    keys, predictors = table.iloc[:, :5], []
    if areas is not None:
        keys = keys.join(areas.set_index("state"), on="state")
        predictors = list(areas.select_dtypes("number"))
    columns = (table[column] if column else None for column in (successes, trials, invited, "N"))
    return gp.Strata(*columns, keys=keys, predictors=predictors)


def cces18(sample="", areas=None):
    return from_cells("cces18_cells", f"X{sample}", f"K{sample}", areas=areas)


def attrition():
    return from_cells("populations/cces16_attrition", "X", "K", invited="N")


def opt_in(areas=None):
    """The frame counts adults and the truth is among voters, so sizes allow for turnout, by MRP."""
    name = "populations/cces16_optin"
    turnout = gp.compare(from_cells(name, "X_voted", "K"), estimators=["mrp"]).fits["mrp"]
    strata = from_cells(name, "X_trump", "K_two_party", areas=areas)
    return strata.replace(size=strata.size * turnout.posterior_means())


def election88(areas=None):
    return gp.read_strata(
        reference_table("election88_distinct"),
        outcome="bush",
        strata=["state", "age", "edu", "female", "black"],
        frame=reference_table("election88_frame"),
        size="N",
        areas=areas,
    )


def thornton():
    return gp.read_strata(
        reference_table("thornton_hiv"),
        outcome="hiv",
        strata="village",
        responded="got",
        missing=[-1],
    )


def canvass():
    people = reference_table("canvass_2001").query("arm == 'Treatment'")
    people["voted01"] = people["voted01"].where(people["reached"] == "Yes")
    return gp.read_strata(
        people,
        outcome="voted01",
        success="Voted",
        strata=["city", "turf", "voted00"],
        responded="reached",
    )


def state_cases():
    """Yield a name, strata, the overall benchmark and each state's."""
    # The whole survey of 59,810 people, raked, stands in for the truth.
    whole = gp.compare(cces18("_full"), by="state", estimators=["raking"]).domain_table
    truth = whole["estimate"].droplevel("estimator")
    yield "CCES 2018, 5,000 people", cces18(), 0.4315, truth
    yield "with predictors", cces18(areas=reference_table("cces18_states")), 0.4315, truth
    yield "CCES 2018, a skewed sample", cces18("_biased"), 0.4315, truth

    states = reference_table("populations/cces16_states")
    votes = states.set_index("state").eval("votes_trump / (votes_trump + votes_clinton)")
    predictors = states[["state", "region", "romney12"]]
    for name, areas in (("CCES 2016, an opt-in panel", None), ("with predictors", predictors)):
        yield name, opt_in(areas), 0.4899, votes

    totals = reference_table("populations/cces16_attrition").groupby("state")[["X_all", "N"]].sum()
    yield "CCES 2016, attrition", attrition(), 0.5546, totals["X_all"] / totals["N"]

    votes = reference_table("election88_results").set_index("state")["bush_share"]
    predictors = reference_table("election88_states")[["state", "region", "v_prev"]]
    yield "1988 election polls", election88(), 0.537, votes
    yield "with predictors", election88(predictors), 0.537, votes


def span(row):
    return "{estimate:.3f} ({low:.3f}, {high:.3f})".format(**row)


def overall_row(name, result, truth):
    table = result.table
    points = (f"{table.loc[row, 'estimate']:.3f}" for row in ("collapse", "naive", "raking", "mrp"))
    return name, f"{truth:g}", *points, span(table.loc["gmle"]), span(table.loc["posterior"])


def state_row(name, result, truth):
    estimate, low, high = (
        result.domain_table[column].unstack() for column in ("estimate", "low", "high")
    )
    truth = truth[estimate.index]
    rmse = np.sqrt((estimate.sub(truth, axis=0) ** 2).mean())
    coverage, width = (low.le(truth, axis=0) & high.ge(truth, axis=0)).mean(), (high - low).mean()
    intervals = (f"{coverage[row]:.2f}, {width[row]:.3f}" for row in AREA_ROWS[2:])
    return name, len(truth), *rmse[AREA_ROWS], *intervals


if __name__ == "__main__":
    seed = fresh_seed()
    rows = ["naive", *AREA_ROWS]
    overall, by_state = [], []
    for name, strata, truth, truths in state_cases():
        result = gp.compare(strata, by="state", estimators=rows, rng=seed)
        overall.append(overall_row(name, result, truth))
        by_state.append(state_row(name, result, truths))
    for name, strata, truth in (
        ("Thornton's HIV tests", thornton(), 0.064),
        ("2001 canvass", canvass(), 0.3088),
    ):
        overall.append(overall_row(name, gp.compare(strata, estimators=rows, rng=seed), truth))
    print_table(
        ["data", "benchmark", "collapse", "naive", "raking", "MRP", "GMLE", "posterior"], overall
    )
    print_table(
        [
            *("by state", "states", "RMSE: raw", "raking", "MRP", "GMLE", "posterior"),
            *("coverage and width: MRP", "GMLE", "posterior"),
        ],
        by_state,
    )
    black = gp.compare(election88(), by="black", estimators=AREA_ROWS, rng=seed).domains[1].table
    print_table(
        ["1988 election polls", "raw", "raking", "MRP", "GMLE", "posterior"],
        [("Black support", *(span(row) for _, row in black.iterrows()))],
    )
