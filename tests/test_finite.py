"""``target="finite"``: the actual share among the N people, in every row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gmle_ppl as gp


def test_a_census_has_no_uncertainty():
    people = np.array([20, 35, 8, 60])
    strata = gp.Strata([3, 30, 0, 21], people, size=people, keys={"side": list("aabb")})
    result = gp.compare(strata, target="finite", by="side", rng=1)
    assert result.table.iloc[:, :3].to_numpy() == pytest.approx(54 / 123)
    assert result.domains["b"].table.iloc[:, :3].to_numpy() == pytest.approx(21 / 68)
    assert result.domains["b"].gmle.interval().width == pytest.approx(0)


def test_the_interval_has_the_finite_population_correction():
    strata = gp.Strata([600, 900], [2000, 2000], size=[2500, 2500])
    table = gp.compare(strata, target="finite", rng=1).table
    margin = 1.96 * np.sqrt((1 - 0.8) * (0.3 * 0.7 + 0.45 * 0.55) / 2000) / 2
    assert table["estimate"].to_numpy() == pytest.approx(0.375, abs=margin / 10)
    assert (table["high"] - table["low"]).to_numpy() == pytest.approx(2 * margin, rel=0.1)


def test_manskis_bounds_are_exact():
    strata = gp.Strata([30, 5, 0], [50, 20, 0], invited=[100, 40, 60])
    table = gp.compare(strata, target="finite", odds_ratio=(0, np.inf), posterior=False).table
    assert table[["low", "high"]].to_numpy() == pytest.approx(
        np.tile([35 / 200, 165 / 200], (4, 1))
    )


def test_small_areas_cover_their_actual_shares():
    rng, area, covered = np.random.default_rng(1), np.arange(300) // 5, np.zeros(2)
    for _ in range(5):
        p = expit(rng.normal(0, 0.1, 60))[area]
        people, trials = rng.binomial(6, p), rng.binomial(6, 0.3, 300)
        successes = rng.hypergeometric(people, 6 - people, trials)
        strata = gp.Strata(successes, trials, 6, keys={"area": [f"a{code:02}" for code in area]})
        actual = np.bincount(area, people) / 30
        for number, target in enumerate(["finite", "population"]):
            fit = gp.fit_gmle(strata, target=target)
            _, low, high = fit.summarise(fit.sample.target.replace(domains=area))
            covered[number] += np.sum((low <= actual) & (actual <= high))
    least, most = stats.binom.ppf([0.002, 0.998], 300, 0.95)
    assert covered[1] < least <= covered[0] <= most


def test_it_needs_head_counts():
    with pytest.raises(ValueError, match="number of people in each stratum"):
        gp.compare(gp.Strata([1, 2], [3, 4]), target="finite")


def test_weights_with_a_mean_of_one_do_not_make_a_census():
    people = pd.DataFrame({"y": np.arange(100) % 3 == 0, "g": np.arange(100) % 2, "w": 1.0})
    with pytest.raises(ValueError, match="sums of weights"):
        gp.compare(gp.read_strata(people, outcome="y", strata="g", weight="w"), target="finite")
    frame = pd.DataFrame({"g": [0, 1], "N": 5000})
    framed = gp.read_strata(people, outcome="y", strata="g", weight="w", frame=frame, size="N")
    table = gp.compare(framed, target="finite", posterior=False).table
    assert (table["high"] - table["low"] > 0.15).all()


@pytest.mark.parametrize("treated", [200, 500])
def test_an_effect_among_the_same_people_has_neymans_interval(treated):
    """With no effect on anybody, the actual effect is 0, and the arms differ by chance alone."""
    arm = np.arange(1000) < treated
    people = pd.DataFrame({"arm": arm, "y": np.arange(1000) % 5 < 2, "g": np.arange(1000) % 2})
    arms = gp.read_arms(people, treatment="arm", outcome="y", strata="g")
    table = gp.contrast(*arms, target="finite", estimators=["collapse", "mrp", "gmle"]).table
    margin = 1.96 * np.sqrt(0.4 * 0.6 * (1 / treated + 1 / (1000 - treated)))
    assert ((table["high"] - table["low"]) / 2).tolist() == pytest.approx([margin] * 3, rel=0.05)


def test_a_share_that_rounds_above_one_keeps_its_interval():
    class Everybody(gp.Fit):
        def __init__(self, sample, rng):
            self.sample = sample

        def estimates(self, target, odds_ratio):
            return np.array([np.nextafter(1, 2)])

        def ends(self, target, odds_ratio, confidence_level):
            return np.ones(1), np.ones(1)

    strata = gp.Strata([1, 2], [2, 3], size=[40, 60])
    table = gp.compare(strata, target="finite", estimators={"all": Everybody}).table
    assert table.loc["all", ["low", "high"]].tolist() == pytest.approx([0.98, 0.98])
