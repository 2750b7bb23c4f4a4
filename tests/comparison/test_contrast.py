import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, logit

import gmle_ppl as gp
from gmle_ppl.comparison.contrast import ContrastFit
from gmle_ppl.comparison.measures import MEASURES

INVERSES = {
    "difference": lambda value, control: control + value,
    "ratio": lambda value, control: control * value,
    "odds_ratio": lambda value, control: expit(logit(control) + np.log(value)),
}


def crude(x1, n1, x2, n2, measure):
    arms = gp.Strata([x1], [n1]), gp.Strata([x2], [n2])
    return gp.contrast(*arms, measure=measure, estimators=["collapse"]).table.iloc[0]


def least_chi_square(x1, n1, x2, n2, measure, value):
    """Pearson's statistic, minimised over all pairs of p that give the measure this value."""
    control = expit(np.linspace(-12, 12, 20_001))
    treated = INVERSES[measure](value, control)
    a, b = (p[(treated > 0) & (treated < 1)] for p in (treated, control))
    return np.min((x1 - n1 * a) ** 2 / (n1 * a * (1 - a)) + (x2 - n2 * b) ** 2 / (n2 * b * (1 - b)))


@pytest.mark.parametrize("measure", list(MEASURES))
@pytest.mark.parametrize("counts", [(56, 70, 48, 80), (1, 30, 4, 200), (9, 10, 3, 10)])
def test_wilsons_intervals_combine_to_the_least_chi_square(counts, measure):
    row = crude(*counts, measure)
    for end in ("low", "high"):
        assert least_chi_square(*counts, measure, row[end]) == pytest.approx(3.84, abs=0.06)


def test_published_intervals():
    # Newcombe (1998), example (a), by his method 10.
    assert crude(56, 70, 48, 80, "difference").iloc[1:3].tolist() == pytest.approx(
        [0.0524, 0.3339], abs=0.005
    )
    # Koopman (1984): 36 of 40 against 16 of 80 gives 2.94 to 7.15.
    assert crude(36, 40, 16, 80, "ratio").iloc[:3].tolist() == pytest.approx(
        [4.5, 2.94, 7.15], rel=0.01
    )


@pytest.mark.parametrize("measure", ["ratio", "odds_ratio"])
def test_ratios_with_no_events(measure):
    none, inverse = crude(0, 50, 5, 50, measure), crude(5, 50, 0, 50, measure)
    assert none.iloc[:2].tolist() == [0, 0]
    assert least_chi_square(0, 50, 5, 50, measure, none["high"]) == pytest.approx(3.84, abs=0.1)
    assert inverse.iloc[:3].tolist() == pytest.approx([np.inf, 1 / none["high"], np.inf])
    np.testing.assert_equal(crude(0, 50, 0, 50, measure).iloc[:3].tolist(), [np.nan, 0, np.inf])


@given(st.lists(st.integers(0, 20), min_size=2, max_size=2))
def test_swapping_the_arms_negates_the_difference(counts):
    forth, back = (crude(a, 20, b, 20, "difference") for a, b in (counts, counts[::-1]))
    assert (forth["low"], forth["high"]) == pytest.approx((-back["high"], -back["low"]))


def test_the_gmle_gives_the_joint_profile_of_two_binomials():
    arms = [gp.Strata([1] * x + [0] * (200 - x), [1] * 200, 1) for x in (60, 30)]
    row = gp.contrast(*arms, measure="ratio", target="mixture", estimators=["gmle"]).table.iloc[0]
    alone = gp.fit_gmle(arms[0], target="mixture").interval()
    best = stats.binom.logpmf([60, 30], 200, [0.3, 0.15])
    drop = best[0] - stats.binom.logpmf(60, 200, alone.high)
    for ratio in (row["low"], row["high"]):
        least = optimize.minimize_scalar(
            lambda p, r=ratio: np.sum(best - stats.binom.logpmf([60, 30], 200, [r * p, p])),
            bounds=(0.01, 0.3),
        )
        assert least.fun == pytest.approx(drop, rel=0.05)


class BetaFit(gp.Fit):
    """One stratum's posterior under a flat prior."""

    def __init__(self, sample, rng):
        self.sample = sample
        x, k = sample.successes[0], sample.trials[0]
        self.draws = rng.beta(1 + x, 1 + k - x, (2, 20_000 + 1000 * x, 1))

    def target_draws(self, target, odds_ratio):
        return self.draws

    def estimates(self, target, odds_ratio):
        return self.draws.mean(axis=(0, 1))

    def ends(self, target, odds_ratio, confidence_level):
        return np.zeros(1), np.ones(1)


def test_draws_are_paired():
    arms = gp.Strata([1], [1]), gp.Strata([0], [1])
    row = gp.contrast(*arms, estimators={"beta": BetaFit}, rng=1).table.iloc[0]
    # Beta(2, 1) minus Beta(1, 2) is the sum of two Beta(2, 1), less 1; P(sum < s) = s^4 / 6.
    assert (row["low"] + 1) ** 4 / 6 == pytest.approx(0.025, abs=4 * np.sqrt(0.025 / 40_000))


def test_normal_intervals_of_a_function_add_in_quadrature():
    def wide(sample, rng):
        return (0.5, 0.47, 0.53) if sample.successes[0] else (0.4, 0.36, 0.44)

    table = gp.contrast(gp.Strata([1], [2]), gp.Strata([0], [2]), estimators={"f": wide}).table
    assert table.iloc[0, :3].tolist() == pytest.approx([0.1, 0.05, 0.15], abs=1e-4)


def test_confounding_is_removed():
    rng = np.random.default_rng(1)
    risk = rng.uniform(-1, 1, 3000)
    trials = rng.poisson(3 * expit(1.5 * np.array([risk, -risk])))
    successes = rng.binomial(trials, 0.4 + 0.25 * risk + np.array([[0.1], [0]]))
    result = gp.contrast(*map(gp.Strata, successes, trials), rng=1)
    table = result.table
    assert (table.loc[["naive", "collapse"], "low"] > 0.1).all()
    assert (table.loc[["gmle", "posterior"], "low"] < 0.1).all()
    assert (table.loc[["gmle", "posterior"], "high"] > 0.1).all()
    assert np.mean(result.difference_draws) == pytest.approx(
        table.loc["posterior", "estimate"], abs=0.003
    )
    assert sum(result.overlap.values()) == pytest.approx(1)


@pytest.fixture(scope="module")
def large_arms():
    """Half of each stratum's people are in each arm. Treated p: 0.6, 0.3. Control: 0.4, 0.3."""
    keys = {"sex": ["f", "m"]}
    return [gp.Strata([x, 30_000], [100_000] * 2, 200_000, keys=keys) for x in (60_000, 40_000)]


def tilted(p, odds_ratio):
    return (p + expit(logit(p) + np.log(odds_ratio))) / 2


def test_each_arm_has_its_own_odds_ratio(large_arms):
    ratios = {"treated": 2, "control": (0.5, 3)}
    result = gp.contrast(*large_arms, by="sex", odds_ratio=ratios, estimators=["naive"])
    expected = [tilted(0.6, 2) - tilted(0.4, ratio) for ratio in (1, 3, 0.5)]
    assert result.domains["f"].table.iloc[0, :3].tolist() == pytest.approx(expected, abs=0.005)
    assert result.assumptions[1].startswith("in the control arm")
    with pytest.raises(ValueError, match="may name the arms"):
        gp.contrast(*large_arms, odds_ratio={"treatment": 2})


@pytest.mark.parametrize(
    ("arm", "powers"), {"both": (1, -1), "treated": (1, 0), "control": (0, 1)}.items()
)
def test_tipping_points_of_a_contrast(large_arms, arm, powers):
    result = gp.contrast(*large_arms, by="sex", measure="ratio", estimators=["naive"])
    point = result.domains["f"].tipping_point(arm=arm)
    treated, control = point.estimate ** np.array(powers, dtype=float)
    assert tilted(0.6, treated) == pytest.approx(tilted(0.4, control), abs=0.001)
    assert point.low < point.estimate < point.high < 1.2 * point.low
    assert result.domain_tipping_points(arm=arm).loc["m", "estimate"] == pytest.approx(1, abs=1e-3)


def test_the_map_and_the_ladder_of_a_contrast(large_arms):
    result = gp.contrast(*large_arms, estimators=["gmle"])
    table = result.tipping_map().reset_index()
    treated, control = (
        tilted(np.array(p)[:, None], table[arm].to_numpy()).mean(axis=0)
        for p, arm in (([0.6, 0.3], "treated"), ([0.4, 0.3], "control"))
    )
    for column in ("estimate", "low", "high"):
        np.testing.assert_allclose(table[column], treated - control, atol=0.005)
    # With no assumption a difference between arms is known to within 1.
    assert result.ladder().iloc[0].tolist() == pytest.approx([0.1, -0.45, 0.55], abs=0.005)


def test_arms_that_share_no_stratum_by_position_or_by_label():
    by_position = gp.contrast(
        gp.Strata([2, 1, 0], [3, 2, 0], size=[5, 6, 7]),
        gp.Strata([0, 0, 1], [0, 0, 4], size=[5, 6, 7]),
        posterior=False,
    )
    by_label = gp.contrast(
        gp.Strata([2, 1], [3, 2], size=[5, 6], labels=["a", "b"]),
        gp.Strata([1], [4], size=[7], labels=["c"]),
        posterior=False,
    )
    assert by_position.overlap["both"] == 0
    assert by_label.table.equals(by_position.table)


@given(st.permutations(range(6)), st.integers(1, 6))
def test_arms_are_matched_by_keys_in_any_order_and_spelling(order, listed):
    table = pd.DataFrame({"x": range(6), "k": 6, "zone": [1, 2, 3] * 2, "sex": [*"fffmmm"]})
    other = table.iloc[list(order)[:listed]].astype({"zone": str})
    arms = (gp.Strata(rows.x, rows.k, keys=rows[["zone", "sex"]]) for rows in (table, other))
    result = gp.contrast(*arms, by="sex", estimators=["naive"])
    control = result.control.sample
    assert control.successes.tolist() == [x * (x in other.index) for x in range(6)]
    assert control.keys["zone"].tolist() == table["zone"].tolist()


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (gp.Strata([1], [2], size=[5]), "3 strata and control has 1"),
        (gp.Strata([1] * 3, [2] * 3), "only one arm has sizes"),
        (gp.Strata([1] * 3, [2] * 3, size=[5, 9, 7]), "index 1: the arms give different sizes"),
        (gp.Strata([1] * 3, [2] * 3, size=[5, 6, 7], keys={"g": [*"baa"]}), "values of 'g'"),
    ],
)
def test_arms_with_different_strata_are_refused(control, message):
    with pytest.raises(ValueError, match=message):
        gp.contrast(gp.Strata([1] * 3, [2] * 3, size=[5, 6, 7], keys={"g": [*"aab"]}), control)


def test_files_are_not_matched_on_a_saved_index(tmp_path):
    texts = ",town,x,k\n0,A,3,4\n1,B,2,3\n", ",town,x,k\n0,B,1,4\n1,C,0,3\n"
    for name, text in zip("ab", texts, strict=True):
        (tmp_path / f"{name}.csv").write_text(text)
    arms = (gp.read_strata(tmp_path / f"{name}.csv") for name in "ab")
    control = gp.contrast(*arms, estimators=["naive"]).control.sample
    assert (control.keys["town"].tolist(), control.trials.tolist()) == ([*"ABC"], [0, 4, 3])


def test_files_that_need_different_columns_to_label_their_rows_still_match():
    rows = {"state": ["AL", "NY", "AL"], "age": ["young", "old", "old"], "x": 1, "k": 3}
    table = pd.DataFrame(rows)
    result = gp.contrast(gp.read_strata(table[:2]), gp.read_strata(table), estimators=["naive"])
    assert result.overlap["both"] == pytest.approx(2 / 3)
    assert "listed only in the other arm, so empty here: 1" in result.notes[0]


def test_quitting_smoking_in_nhefs():
    people = gp.datasets.nhefs()
    reading = {"outcome": "death", "strata": ["sex", "race", "age", "education", "exercise"]}
    apart = [gp.read_strata(people, **reading, where={"qsmk": arm}) for arm in (1, 0)]
    together = gp.read_arms(people, treatment="qsmk", **reading)
    first, second = (gp.contrast(*arms, posterior=False) for arms in (apart, together))
    assert first.treated.sample.size.sum() == second.treated.sample.size.sum() == len(people)
    np.testing.assert_allclose(first.table.iloc[:, :3], second.table.iloc[:, :3], atol=0.002)
    # Logistic standardisation gives -0.004. In strata this fine, naive keeps much of the bias.
    errors = (first.table["estimate"] + 0.004).abs()
    assert errors["gmle"] < 0.015 < errors["naive"]
    assert first.table.loc["collapse", "estimate"] == pytest.approx(0.058, abs=0.001)


def test_weighted_arms_read_apart_are_standardised_to_both():
    people = pd.DataFrame(
        {"arm": [1, 1, 1, 0, 0, 0], "g": [*"aabbcc"], "y": [1, 0, 1, 0, 1, 1], "w": range(1, 7)}
    )
    reading = {"outcome": "y", "strata": "g", "weight": "w"}
    arms = (gp.read_strata(people, **reading, where={"arm": arm}) for arm in (1, 0))
    result = gp.contrast(*arms, estimators=["naive"])
    control = result.control.sample
    np.testing.assert_allclose(result.treated.sample.target.shares, np.array([3, 7, 11]) / 21)
    assert (control.invited.tolist(), control.trials.tolist()) == ([2, 2, 2], [0, 1, 2])
    assert control.survey.stratum[control.survey.stratum >= 0].tolist() == [1, 2, 2]
    assert result.control.table.loc["naive", "estimate"] == pytest.approx(11 / 18)


@pytest.mark.parametrize("correlation", [-0.6, 0, 0.8])
@pytest.mark.parametrize("answer", ["interval", "draws"])
def test_correlated_arms_have_the_normal_interval(monkeypatch, correlation, answer):
    def normal(sample, rng):
        mean, sd = (0.5, 0.015) if sample.successes[0] else (0.4, 0.02)
        if answer == "draws":
            return rng.normal(mean, sd, (100_000, 1))
        return mean, mean - 1.96 * sd, mean + 1.96 * sd

    monkeypatch.setattr(ContrastFit, "correlation", lambda self, target: correlation)
    result = gp.contrast(gp.Strata([1], [2]), gp.Strata([0], [2]), estimators={"f": normal}, rng=1)
    sd = np.sqrt(0.015**2 + 0.02**2 - 2 * correlation * 0.015 * 0.02)
    expected = [0.1, 0.1 - 1.96 * sd, 0.1 + 1.96 * sd]
    assert result.table.iloc[0, :3].tolist() == pytest.approx(expected, abs=0.04 * sd)
    if answer == "draws":
        variance = result.fits["f"].covariance(result.sample.target, 1)
        assert variance.item() == pytest.approx(sd**2, rel=0.03)


@pytest.mark.parametrize("measure", list(MEASURES))
def test_a_contrasts_fit_gives_its_row_and_survives_pickling(large_arms, measure):
    ratios = {"treated": 2, "control": (0.5, 3)}
    result = gp.contrast(*large_arms, measure=measure, odds_ratio=ratios, estimators=["naive"])
    found = pickle.loads(pickle.dumps(result)).fits["naive"].interval()
    assert [found.estimate, found.low, found.high] == result.table.iloc[0, :3].tolist()
    assert result.value_range == ((-1, 1) if measure == "difference" else (0, np.inf))


@pytest.mark.parametrize("measure", list(MEASURES.values()))
@given(st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_a_measures_slopes_are_its_derivatives(measure, a, b):
    found = optimize.approx_fprime([a, b], lambda x: measure(*x))
    np.testing.assert_allclose(measure.slopes(a, b), found, rtol=1e-4)
