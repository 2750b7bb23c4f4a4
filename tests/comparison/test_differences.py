import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.cli import main

NUMBERS = ["estimate", "low", "high"]


def one_each(successes, trials, estimators=("collapse",), size=None, invited=None, **options):
    """A comparison in which each stratum is a domain, numbered from 0."""
    strata = gp.Strata(successes, trials, invited, size, keys={"g": range(len(trials))})
    return gp.compare(strata, by="g", estimators=estimators, rng=1, **options)


def flat_prior(sample, rng):
    failures = sample.trials - sample.successes
    return rng.beta(1 + sample.successes, 1 + failures, (20_000, len(sample)))


def test_wilsons_intervals_combine_to_newcombes():
    # Newcombe (1998), examples (a), (b) and (e), by his method 10.
    domains = one_each([56, 48, 9, 3, 0, 0], [70, 80, 10, 10, 10, 20]).domains
    published = {0: (0.0524, 0.3339), 2: (0.1705, 0.8090), 4: (-0.1611, 0.2775)}
    for first, ends in published.items():
        assert domains.difference(first, first + 1).iloc[0, 1:3].tolist() == pytest.approx(
            ends, abs=3e-4
        )


@pytest.mark.parametrize("estimator", ["collapse", flat_prior])
@pytest.mark.parametrize(
    ("measure", "link", "inverse"), [("ratio", np.log, np.exp), ("odds_ratio", logit, np.exp)]
)
def test_ratios_of_large_domains_have_the_delta_methods_interval(estimator, measure, link, inverse):
    p, n = np.array([0.6, 0.3]), 10_000
    domains = one_each(p * n, [n, n], {"row": estimator}).domains
    error = np.sqrt(np.sum(((1 - p) / p if measure == "ratio" else 1 / (p * (1 - p))) / n))
    expected = inverse(link(p[0]) - link(p[1]) + 1.96 * error * np.array([0, -1, 1]))
    found = domains.difference(0, 1, measure=measure).iloc[0, :3].tolist()
    assert found == pytest.approx(expected, rel=0.1 * error)


@pytest.mark.parametrize(
    ("estimator", "share"), [("collapse", 0.2), ("naive", 0.9), ("gmle", 0.9), (flat_prior, 0.9)]
)
def test_the_whole_holds_the_domain_with_the_rows_own_weight(estimator, share):
    result = one_each([6000, 12_000], [10_000, 40_000], {"row": estimator}, size=[9e8, 1e8])
    error = np.sqrt(0.24 / 10_000 + 0.21 / 40_000)
    expected = (1 - share) * (0.3 + 1.96 * error * np.array([0, -1, 1]))
    found = result.domains.difference(0).iloc[0, :3].tolist()
    assert found == pytest.approx(expected, abs=(1 - share) * 0.25 * error)


def test_weighted_equals_rs_svycontrast(real_table):
    design = {"weight": "finalwgt", "cluster": "psuid", "design_strata": "stratid"}
    strata = gp.read_strata(real_table("nhanes2"), outcome="highbp", strata="race", **design)
    domains = gp.compare(strata, by="race", estimators=["weighted"]).domains
    estimate, low, high, _ = domains.difference(2, 1).iloc[0]
    assert estimate == pytest.approx(0.074323, abs=1e-6)
    errors = np.array([estimate - low, high - estimate]) / stats.t.ppf(0.975, 31)
    np.testing.assert_allclose(errors, 0.0226, atol=5e-5)


@pytest.mark.parametrize("estimator", ["naive", flat_prior])
def test_each_domain_may_have_its_own_odds_ratio(estimator):
    options = {"invited": 400_000, "odds_ratio": (0, np.inf)}
    result = one_each([120_000, 60_000], [200_000] * 2, {"row": estimator}, **options)
    # Half of each domain is unobserved, so they lie in 0.3 to 0.8 and in 0.15 to 0.65.
    bounds = np.array([0.3, 0.3 - 0.65, 0.8 - 0.15])
    np.testing.assert_allclose(result.domains.difference(0, 1)[NUMBERS], [bounds], atol=0.003)
    np.testing.assert_allclose(result.domains.difference(0)[NUMBERS], [bounds / 2], atol=0.003)
    assert result.domains.ranks().to_numpy().tolist() == [[1, 1, 2], [2, 1, 2]]
    assert not result.domains.differences()["differs"].any()


def test_a_finite_target_has_no_error_where_everybody_was_seen():
    result = one_each([30, 10, 5], [50, 50, 10], ["mrp", "gmle"], size=[50] * 3, target="finite")
    np.testing.assert_allclose(result.domains.difference(0, 1)[NUMBERS], 0.4)
    assert (result.domains.difference(0, 2).eval("high - low") > 0.2).all()


def test_a_contrasts_domains_give_a_difference_of_differences():
    p, n = np.array([[0.6, 0.3], [0.4, 0.25]]), 10_000
    arms = (gp.Strata(each * n, [n, n], keys={"sex": ["f", "m"]}) for each in p)
    rows = {"naive": "naive", "gmle": "gmle", "drawn": flat_prior}
    domains = gp.contrast(*arms, by="sex", estimators=rows, rng=1).domains
    expected = 0.15 + 1.96 * np.sqrt(np.sum(p * (1 - p) / n)) * np.array([0, -1, 1])
    np.testing.assert_allclose(domains.difference("f", "m")[NUMBERS], [expected] * 3, atol=0.002)
    np.testing.assert_allclose(domains.difference("f")[NUMBERS], [expected / 2] * 3, atol=0.001)
    assert domains.ranks().to_numpy().tolist() == [[1, 1, 1], [2, 2, 2]]


@given(st.lists(st.integers(0, 20), min_size=3, max_size=3))
def test_the_table_of_pairs_agrees_with_each_pair_reversed(successes):
    domains = one_each(successes, [20] * 3).domains
    for (a, b), row in domains.differences(pairs=True).iterrows():
        back = domains.difference(b, a).iloc[0]
        assert row[NUMBERS].tolist() == pytest.approx(-back[["estimate", "high", "low"]].to_numpy())


def test_few_tables_of_equal_domains_mark_any():
    rng, runs = np.random.default_rng(1), 100
    tables = [
        one_each(rng.binomial(200, 0.4, 30), [200] * 30).domains.differences() for _ in range(runs)
    ]
    assert sum(table["differs"].any() for table in tables) <= stats.binom.ppf(0.999, runs, 0.05)
    # Taken one at a time, the intervals would mark some domain in most of the tables.
    assert sum((table["low"] * table["high"] > 0).any() for table in tables) > runs / 2


@pytest.mark.parametrize(("row", "spread"), [("gmle", 0.4), ("collapse", 0.4), ("collapse", 0.01)])
def test_rank_intervals_cover(row, spread):
    rng, covered, widths = np.random.default_rng(2), [], []
    for _ in range(6):
        p = expit(rng.normal(0, spread, 60))
        ranks = one_each(rng.binomial(100, p), [100] * 60, [row]).domains.ranks()
        covered.append((ranks["low"] <= stats.rankdata(-p)) & (stats.rankdata(-p) <= ranks["high"]))
        widths.append(ranks["high"] - ranks["low"])
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 360)
    if row == "gmle":
        assert np.mean(widths) < 30


def test_ranks_of_draws_are_their_quantiles():
    result = one_each([3, 5, 9, 5], [10] * 4, {"row": flat_prior})
    ranks = stats.rankdata(-result.fits["row"].values[0], axis=1)
    expected = np.quantile(ranks, [0.025, 0.975], axis=0).T
    np.testing.assert_array_equal(result.domains.ranks()[["low", "high"]], expected)


def test_what_is_unknown_stays_unknown(by_area):
    table = by_area.domains.difference(0, 5)
    assert table[NUMBERS].isna().all(axis=1).tolist() == [True] * 3 + [False] * 3
    assert by_area.domains.ranks("naive").isna().all(axis=1).tolist() == [True] + [False] * 11
    bare = one_each([1, 3], [4, 4], {"mine": lambda sample, rng: gp.naive(sample)}).domains
    assert bare.difference(1, 0).iloc[0, :2].tolist() == pytest.approx([0.5, np.nan], nan_ok=True)
    assert "no interval" in bare.difference(1, 0).iloc[0]["remark"]
    assert bare.ranks()["rank"].tolist() == [2, 1]


def test_the_papers_recipe_has_the_default_fits_interval():
    result = gp.compare(
        gp.datasets.flights_by_route(), by="carrier", estimators=["gmle", "gmle_em"]
    )
    default, recipe = result.domains.difference("EV", "DL")[NUMBERS].to_numpy()
    assert recipe[0] < default[1]
    assert recipe[1:] == pytest.approx([recipe[0], default[2]])


def test_bad_requests_are_refused(by_area):
    requests = {
        "no domain 'OH'": lambda: by_area.domains.difference("OH", 1),
        "two domains": lambda: by_area.domains.difference(1, 1),
        "measure must be": lambda: by_area.domains.difference(1, 2, measure="gap"),
        "estimator must be": lambda: by_area.domains.ranks("best"),
        "pass by=": lambda: by_area.domains[1].domains.ranks(),
    }
    for message, request in requests.items():
        with pytest.raises(ValueError, match=message):
            request()


def test_the_report_marks_the_domains_that_differ():
    page = one_each([900, 500, 505, 100], [1000] * 4, ["gmle"]).to_html()
    table = page[page.index('<table class="domains">') :].split("</table>")[0]
    marks = [("▲" in row) - ("▼" in row) for row in table.split('scope="row"')[1:]]
    assert marks == [1, 0, 0, -1]


@pytest.mark.parametrize("form", ["table", "json"])
def test_the_command_gives_differences_and_ranks(tmp_path, form):
    pd.DataFrame({"g": [1, 2, 3], "x": [56, 48, 0], "k": [70, 80, 0]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    arguments = ["compare", str(tmp_path / "a.csv"), "--by", "g", "--estimators", "collapse"]
    asked = ["--difference", "1", "2", "--differences", "--ranks", "--format", form]
    output = CliRunner().invoke(main, arguments + asked, catch_exceptions=False).stdout
    if form == "table":
        assert "collapse      0.200  0.052  0.334" in output
        return
    found = json.loads(output)
    assert found["difference"][0]["low"] == pytest.approx(0.0524, abs=3e-4)
    assert [row["rank"] for row in found["ranks"]] == [1, 2, None]
    assert [row["differs"] for row in found["differences"]] == [True, True, False]
