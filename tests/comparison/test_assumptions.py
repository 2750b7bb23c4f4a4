import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.comparison.assumptions import CURVE_RATIOS, crossings

# Two strata so large that p is known: 0.2 with half observed, and 0.7 with a quarter.
P, SHARE = np.array([0.2, 0.7]), np.array([0.5, 0.25])
KNOWN = gp.Strata(400_000 * SHARE * P, 400_000 * SHARE, 400_000, keys={"g": ["a", "b"]})
ROWS = ["naive", "gmle"]


def closed_form(odds_ratio):
    with np.errstate(divide="ignore"):
        return SHARE * P + (1 - SHARE) * expit(logit(P) + np.log(odds_ratio))


@pytest.fixture(scope="module")
def known():
    return gp.compare(KNOWN, by="g", estimators=ROWS)


@pytest.mark.parametrize("odds_ratio", [0.2, 3])
def test_a_number_shifts_the_estimates(odds_ratio):
    result = gp.compare(KNOWN, estimators=ROWS, odds_ratio=odds_ratio)
    np.testing.assert_allclose(result.table.iloc[:, :3], closed_form(odds_ratio).mean(), atol=0.003)
    assert f"have {odds_ratio} times the odds" in result.heading[-1]


@pytest.mark.parametrize("ratios", [(0.5, 2), (0, np.inf)])
def test_a_range_widens_the_intervals(ratios):
    table = gp.compare(KNOWN, estimators=ROWS, odds_ratio=ratios).table
    low, high = (closed_form(ratio).mean() for ratio in ratios)
    assert table["estimate"].tolist() == pytest.approx([0.45] * 2, abs=0.001)
    assert table["low"].between(low - 0.003, low).all()
    assert table["high"].between(high, high + 0.003).all()


def test_single_answers_are_shifted_too():
    # Each X / K is 0 or 1, whose odds no ratio can move.
    strata = gp.Strata([1, 0] * 500, [1, 1] * 500, 4)
    table = gp.compare(strata, estimators=["naive", "collapse"], odds_ratio=3).table
    assert table["estimate"].tolist() == pytest.approx([0.25 * 0.5 + 0.75 * 0.75] * 2)


@pytest.mark.parametrize("row", ROWS)
def test_the_tipping_point_inverts_the_odds_ratio(known, row):
    point = known.tipping_point(closed_form(2.5).mean(), row)
    assert point.estimate == pytest.approx(2.5, rel=0.005)
    for ratio, end in ((point.low, "high"), (point.high, "low")):
        reached = known.odds_ratio_curve(row, [ratio])[end].item()
        assert reached == pytest.approx(closed_form(2.5).mean(), abs=1e-4)
    # Manski's bounds are 0.1375 and 0.7625.
    assert known.tipping_point(0.1, row) == gp.Estimate(0, 0, 0.95, 0)
    assert known.tipping_point(0.8, row).low == np.inf


def test_domains_have_tipping_points_and_ladders(known):
    expected = np.exp(logit((0.5 - SHARE * P) / (1 - SHARE)) - logit(P))
    np.testing.assert_allclose(known.domain_tipping_points(0.5)["estimate"], expected, rtol=0.02)
    assert known.domains["b"].tipping_point(0.5).estimate == pytest.approx(expected[1], rel=0.02)
    ladder = known.domains["b"].ladder()
    assert ladder.iloc[0].tolist() == pytest.approx([0.7, 0.175, 0.925], abs=0.003)
    assert ladder.equals(known.domain_ladder().loc["b"])


@given(st.floats(-4, 4), st.floats(0.05, 0.95))
def test_crossings_of_a_logistic_curve(log_ratio, p):
    curve = expit(logit(p) + np.log(CURVE_RATIOS))[:, None]
    found = crossings(curve, expit(logit(p) + log_ratio))
    assert np.log(found[0]) == pytest.approx(log_ratio, abs=0.05 if abs(log_ratio) > 1.5 else 0.005)


def test_the_ladder_nests_and_its_rungs_are_those_of_compare(binomial_strata):
    result = gp.compare(binomial_strata, estimators=["gmle"])
    assert len(result.shown_ladder) == 3
    ladder = result.ladder()
    assert result.shown_ladder.equals(ladder)
    assert result.ladder() is ladder
    assert len(ladder) == 5
    assert (np.diff(ladder["high"] - ladder["low"]) < 0).all()
    choices = [{"odds_ratio": (0, np.inf)}, {"odds_ratio": (0.5, 2)}, {}]
    choices += [{"min_relative_rate": floor} for floor in (0.25, 0.5)]
    for (_, rung), choice in zip(ladder.iterrows(), choices, strict=True):
        alone = gp.compare(binomial_strata, estimators=["gmle"], **choice).table.iloc[0, :3]
        assert rung.tolist() == pytest.approx(alone.tolist(), abs=0.002)


def test_the_ladder_leaves_out_floors_that_the_data_reject():
    rng = np.random.default_rng(1)
    trials = rng.poisson(np.repeat([0.8, 12], 500))
    result = gp.compare(gp.Strata(rng.binomial(trials, 0.4), trials), estimators=["gmle"])
    with pytest.raises(ValueError, match="reject"):
        result.gmle.assuming(min_relative_rate=0.5)
    floors = [float(name.split()[-1]) for name in result.ladder().index[3:]]
    assert len(floors) == 1
    assert floors[0] < 0.5


def test_call_backs_have_a_ladder_of_floors_but_no_odds_ratio():
    sample = gp.Attempts([1, 1, 2, 3, 3] * 30, [1, 0, 1, 0, None] * 30, 3)
    result = gp.compare(sample, estimators=["gmle"])
    assert result.ladder().index[0] == "ignorable response"
    # Here the two floors' own intervals overlap without nesting.
    truncated = gp.Attempts([1, 1, 2, 3] * 30, [1, 0, 1, 0] * 30, 3, truncated=True)
    fitted = gp.compare(truncated, estimators=["gmle"])
    strongest = fitted.gmle.assuming(min_relative_rate=0.5).interval()
    ladder = fitted.ladder()
    assert ladder.iloc[-1].tolist() == [strongest.estimate, strongest.low, strongest.high]
    assert ladder["low"].is_monotonic_increasing
    assert ladder["high"].is_monotonic_decreasing
    with pytest.raises(ValueError, match="needs Strata"):
        result.tipping_point(0.5)


def test_manskis_bounds_on_thornton(real_table):
    strata = gp.read_strata(
        real_table("thornton_hiv"), outcome="hiv", strata="village", responded="got", missing=[-1]
    )
    low = strata.successes.sum() / strata.invited.sum()
    high = low + 1 - strata.trials.sum() / strata.invited.sum()
    assert (low, high) == pytest.approx((0.043, 0.349), abs=0.002)
    for ratio, bound in ((0, low), (np.inf, high)):
        rows = gp.compare(strata, estimators=["naive", "collapse", "gmle"], odds_ratio=ratio).table
        assert rows["estimate"].tolist() == pytest.approx([bound] * 3, abs=0.002)


def test_the_tipping_point_of_real_attrition(real_table):
    table = real_table("populations/cces16_attrition")
    strata = gp.Strata(table["X"], table["K"], table["N"], table["N"], keys=table.iloc[:, :5])
    point = gp.compare(strata, estimators=["gmle"]).tipping_point(0.5546)
    assert point.estimate == pytest.approx(0.54, abs=0.04)
    assert point.high < 1


def test_a_known_overall_result_corrects_every_state(real_table):
    cells, states = (real_table(f"populations/cces16_{name}") for name in ("optin", "states"))
    keys = cells[["state", "eth", "male", "age", "college"]]
    strata = gp.Strata(cells["X_trump"], cells["K_two_party"], size=cells["N"], keys=keys)
    votes = states.set_index("state")[["votes_trump", "votes_clinton"]]
    truth = votes["votes_trump"] / votes.sum(axis=1)
    known = votes["votes_trump"].sum() / votes.sum(axis=None)
    before = gp.compare(strata, by="state", estimators=["gmle"])
    ratio = before.tipping_point(known).estimate
    after = gp.compare(strata, by="state", estimators=["gmle"], odds_ratio=ratio)
    assert after.gmle.estimate == pytest.approx(known, abs=1e-4)
    first, second = (
        np.sqrt(np.mean((result.domain_table["estimate"].droplevel(1) - truth) ** 2))
        for result in (before, after)
    )
    assert second < 0.7 * first
