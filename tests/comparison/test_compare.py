import json

import numpy as np
import pandas as pd
import pytest

import gmle_ppl as gp
from benchmarks.designs import domain_survey

ROWS = ["naive", "collapse", "gmle", "gmle_em", "posterior"]
MODEL_ROWS = ROWS[2:]


def test_all_five_rows_and_a_seed_that_reproduces_them(paper_strata):
    result = gp.compare(paper_strata, rng=1)
    assert list(result.table.index) == ROWS
    assert result.converged
    rows = result.table.loc[MODEL_ROWS]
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


def test_a_domain_is_fitted_alone():
    strata = domain_survey(np.random.default_rng(1))
    result = gp.compare(strata, by="minority", posterior=False)
    alone = gp.compare(strata.select(strata.keys["minority"]), posterior=False)
    pd.testing.assert_frame_equal(result.domains[True].table, alone.table)
    row = result.domain_table.loc[(True, "gmle")]
    assert row["observations"] == alone.sample.trials.sum()
    assert row["low"] < 0.2 < row["high"] < 0.6


def test_awkward_domains_are_kept_and_stay_text():
    strata = gp.Strata(
        [1, 0, 1, 2], [2, 0, 3, 2], keys={"g": ["=1+1", "unseen", None, "[red]\x1b"]}
    )
    result = gp.compare(strata, by="g", posterior=False)
    assert set(result.domains) == {"=1+1", "unseen", "(missing)", "[red]\x1b"}
    assert "no observations, so no estimate: unseen" in repr(result)
    assert "g = [red]\\x1b" in repr(result)
    assert "\n'=1+1," in result.to_csv()
    with pytest.raises(ValueError, match=r"not among the strata's columns \['g'\]"):
        gp.compare(strata, by="h")


def test_cces_post_stratification(real_table):
    # The whole survey of 59,810 people gives 0.4315.
    table = real_table("cces18_cells")
    strata = gp.Strata(table["X"], table["K"], size=table["N"])
    result = gp.compare(strata, rng=1)
    assert result.table.loc[["gmle", "posterior"], "estimate"].tolist() == pytest.approx(
        [0.4315] * 2, abs=0.025
    )
    assert gp.fit_gmle(strata, grid=80).estimate == pytest.approx(result.gmle.estimate, abs=0.005)
    assert result.gmle.confidence_interval(method="cells").error < 1e-3


def test_thornton_interval_covers_the_truth(real_table):
    strata = gp.Strata.from_respondents(
        real_table("thornton_hiv"), outcome="hiv", strata="village", responded="got", missing=[-1]
    )
    interval = gp.fit_gmle(strata).confidence_interval()
    assert interval.low < 0.064 < interval.high


@pytest.mark.parametrize("trials", [100, 1000])
def test_many_identical_strata_do_not_snap_to_the_grid(trials):
    fit = gp.fit_gmle(gp.Strata([trials // 10] * 2000, [trials] * 2000))
    interval = fit.confidence_interval()
    assert interval.low < 0.1 < interval.high
    assert fit.estimate == pytest.approx(0.1, abs=np.sqrt(0.09 / (2000 * trials)))


def test_one_observation_at_most_gives_example_1_in_either_model():
    counts = [1, 0, 0, 0] * 50, [1, 1, 0, 0] * 50
    poisson, binomial = (
        gp.fit_gmle(gp.Strata(*counts, k)).confidence_interval() for k in (None, 1)
    )
    assert (poisson.low, poisson.high) == pytest.approx((binomial.low, binomial.high), abs=0.002)


def test_domains_by_several_columns_or_by_a_labelled_series():
    keys = {"a": [1, 1, 2], "b": ["x", None, "x"]}
    strata = gp.Strata([1, 0, 2], [2, 1, 3], labels=list("pqr"), keys=keys, notes="Mind this.")
    joined = gp.compare(strata, by=["a", "b"], posterior=False).domains
    assert list(joined) == ["1 / (missing)", "1 / x", "2 / x"]
    assert joined["2 / x"].notes == ("Mind this.",)
    shuffled = pd.Series(["u", "u", "v"], list("rqp"))
    assert gp.compare(strata, by=shuffled, posterior=False).domains["v"].sample.labels == ["p"]


def test_p_that_depends_on_kappa_is_not_pulled_toward_the_large_strata(tmp_path):
    rng = np.random.default_rng(1)
    invited, p = np.repeat([[2, 40], [0.1, 0.5]], 400, axis=1)
    trials = rng.binomial(invited.astype(int), 0.9)
    result = gp.compare(gp.Strata(rng.binomial(trials, p), trials, invited), rng=1)
    # The small strata hold half the weight and 720 observations.
    error = 4 * 0.5 * np.sqrt(0.09 / 720)
    assert result.table.loc[MODEL_ROWS, "estimate"].tolist() == pytest.approx([0.3] * 3, abs=error)
    assert "G varying with kappa" in result.to_html()
    result.save(tmp_path / "result.nc")
    assert repr(gp.load(tmp_path / "result.nc")) == repr(result)


def test_one_g_is_kept_when_kappa_is_unrelated_to_it():
    rng = np.random.default_rng(2)
    invited, rate = rng.integers(0, 6, 20_000), rng.choice([0.2, 0.8], 20_000)
    trials = rng.binomial(invited, rate)
    assert len(gp.Strata(rng.binomial(trials, rate), trials, invited).cells.by_band()) == 1
