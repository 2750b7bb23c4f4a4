import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gmle_ppl as gp

ROWS = ["naive", "collapse", "gmle", "gmle_em", "posterior"]
MODEL_ROWS = ROWS[2:]


def test_all_five_rows_and_a_seed_that_reproduces_them(paper_strata):
    result = gp.compare(paper_strata, rng=1)
    assert list(result.table.index) == ROWS
    assert result.converged
    rows = result.table.loc[MODEL_ROWS]
    assert result.table.loc["naive", "high"] < 0.5 or paper_strata.invited is not None
    assert ((rows["low"] < 0.5) & (rows["high"] > 0.5)).all()
    pd.testing.assert_frame_equal(gp.compare(paper_strata, rng=result.seed).table, result.table)
    assert json.loads(result.to_json())["estimates"]["gmle"]["estimate"] == result.gmle.estimate


def test_attempts_have_every_row():
    sample = gp.Attempts([1, 1, 2, 3, 3] * 30, [1, 0, 1, 0, None] * 30, 3)
    result = gp.compare(sample, rng=1)
    assert list(result.table.index) == ROWS
    assert result.table.loc["naive", "estimate"] == pytest.approx(0.5)
    assert "150 people" in repr(result)


@pytest.mark.parametrize("invited", [None, 6000])
def test_large_counts(invited):
    table = gp.compare(gp.Strata([2500, 10], [5000, 4000], invited), rng=1).table
    assert table.loc[["naive", "gmle", "gmle_em"], "estimate"].tolist() == pytest.approx(
        [0.251] * 3, abs=0.002
    )
    assert table.loc["posterior", "low"] < 0.251 < table.loc["posterior", "high"]


@pytest.mark.parametrize("outlier", [(45, 50), (900, 1000), (10**8, 10**9)])
def test_one_far_outlier_barely_moves_the_answer(poisson_strata, outlier):
    joined = gp.Strata(
        [*poisson_strata.successes, outlier[0]], [*poisson_strata.trials, outlier[1]]
    )
    before, after = (
        gp.compare(s, posterior=False).table.iloc[2:, :3] for s in (poisson_strata, joined)
    )
    assert after.to_numpy() == pytest.approx(before.to_numpy(), abs=0.005)


def test_no_successes(paper_strata):
    strata = gp.Strata(0 * paper_strata.trials, paper_strata.trials, paper_strata.invited)
    table = gp.compare(strata, rng=1).table
    assert (table.drop("gmle_em")["estimate"] < 0.005).all()
    assert (table["high"] > table["low"]).all()
    assert table.loc["gmle", "low"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "strata", [gp.Strata([1, 0, 0, 0] * 50, [1, 1, 0, 0] * 50, 1), gp.Strata([3], [10])]
)
def test_little_information_gives_a_wide_interval(strata):
    table = gp.compare(strata, rng=1).table
    assert table.loc["gmle", "high"] - table.loc["gmle", "low"] > 0.5
    assert table.loc["posterior", "high"] - table.loc["posterior", "low"] > 0.15


def test_sizes_set_the_target():
    rng = np.random.default_rng(1)
    size = rng.lognormal(5, 1, 3000)
    p = np.where(size > 200, 0.6, 0.2)
    trials = rng.poisson(size / 100)
    successes = rng.binomial(trials, p)
    result = gp.compare(gp.Strata(successes, trials, size=size), posterior=False)
    row, truth = result.table.loc["gmle"], np.average(p, weights=size)
    assert row["low"] < truth < row["high"]
    assert row["estimate"] == pytest.approx(truth, abs=4 * 0.5 / np.sqrt(trials.sum()))
    assert np.average(result.gmle.posterior_means(), weights=size) == pytest.approx(row["estimate"])
    assert "sum(N p) / sum(N)" in repr(result)
    in_thousands = gp.fit_gmle(gp.Strata(successes, trials, size=size / 1000))
    assert in_thousands.estimate == pytest.approx(row["estimate"], abs=1e-4)


def test_the_target_is_named_and_obeyed():
    strata = gp.Strata([100, 900], [1000, 1000], size=[3, 1])
    people, plain, mixture = (
        gp.compare(strata, target=target, estimators=["naive", "gmle"])
        for target in (None, "strata", "mixture")
    )
    assert people.table["estimate"].tolist() == pytest.approx([0.3] * 2, abs=0.005)
    assert plain.table["estimate"].tolist() == pytest.approx([0.5] * 2, abs=0.005)
    assert "Target: mean of p over strata" in plain.heading
    assert (people.table.eval("high - low") < 0.04).all()
    assert (mixture.table.eval("high - low") > 0.3).all()


def test_a_skewed_cces_sample(real_table):
    # By state, against the whole survey of 59,810 people. Naive's errors are far larger.
    table = real_table("cces18_cells").query("N > 0")
    keys, state = table.iloc[:, :5], table["state"]
    whole = gp.Strata(table["X_full"], table["K_full"], size=table["N"])
    truth = gp.compare(whole, by=state, estimators=["naive"]).domain_table["estimate"]
    strata = gp.Strata(table["X_biased"], table["K_biased"], size=table["N"], keys=keys)
    result = gp.compare(strata, by="state", estimators=["naive", "mrp", "gmle"])
    errors = result.domain_table["estimate"].unstack().sub(truth.to_numpy(), axis=0)
    rmse = (errors**2).mean() ** 0.5
    assert rmse["gmle"] < 0.07 < rmse["naive"]
    assert rmse["gmle"] < 1.15 * rmse["mrp"]
    assert result.table.loc["gmle", "low"] < 0.4315 < result.table.loc["gmle", "high"]


def test_thornton_interval_covers_the_truth(real_table):
    people = real_table("thornton_hiv").query("hiv >= 0").dropna(subset=["village", "got"])
    strata = gp.Strata.from_respondents(people, outcome="hiv", strata="village", responded="got")
    result = gp.compare(strata, by="village", target="finite", estimators=["gmle", "naive"])
    assert result.table.loc["gmle", "low"] < people["hiv"].mean() < result.table.loc["gmle", "high"]
    actual = people.groupby("village")["hiv"].mean().to_numpy()
    ours, naive = (result.domain_table.xs(row, level="estimator") for row in ("gmle", "naive"))
    covered = np.sum((ours["low"] - 1e-9 <= actual) & (actual <= ours["high"] + 1e-9))
    assert covered >= stats.binom.ppf(0.002, actual.size, 0.95)
    # Each village's own interval covers as well, but only by being much wider.
    assert (ours["high"] - ours["low"]).mean() < 0.8 * (naive["high"] - naive["low"]).mean()


def test_p_that_depends_on_kappa_is_not_pulled_toward_the_large_strata():
    rng = np.random.default_rng(1)
    invited, p = np.repeat([[2, 40], [0.1, 0.5]], 400, axis=1)
    trials = rng.binomial(invited.astype(int), 0.25)
    result = gp.compare(gp.Strata(rng.binomial(trials, p), trials, invited), rng=1)
    # The small strata hold half the weight and 200 observations, and over half of them are empty.
    error = 4 * 0.5 * np.sqrt(0.09 / 200)
    assert result.table.loc["naive", "estimate"] > 0.3 + error
    # The paper's recipe has no terms, so it is pulled.
    estimates = result.table.loc[["gmle", "posterior"], "estimate"]
    assert estimates.tolist() == pytest.approx([0.3] * 2, abs=error)
    assert "Terms: trend(kappa) + bend(kappa)" in result.heading
