from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.baselines.naive import CollapseFit, NaiveFit
from gmle_ppl.baselines.raking import RakingFit

seeds = st.integers(0, 2**32)


def ends(interval):
    return interval.low, interval.high


@pytest.mark.parametrize("counts", [([3, 0, 9], [10, 0, 20]), ([12], [30])])
def test_collapse_has_wilsons_interval(counts):
    result = gp.collapse(gp.Strata(*counts), confidence_level=0.9)
    expected = stats.binomtest(12, 30).proportion_ci(0.9, method="wilson")
    assert (result.estimate, *ends(result)) == pytest.approx((0.4, *expected))


@pytest.mark.parametrize("counts", [([12], [30]), ([1] * 12 + [0] * 18, [1] * 30)])
def test_naive_has_wilsons_interval_where_strata_show_no_gain(counts):
    expected = stats.binomtest(12, 30).proportion_ci(method="wilson")
    assert ends(gp.naive(gp.Strata(*counts))) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("strata", "textbook"),
    [
        (gp.Strata([550, 450], [1000, 1000], size=[1, 1]), (0.478, 0.522)),
        (gp.Strata([14, 87, 196], [265, 179, 216], size=[0.36, 0.31, 0.33]), (0.441, 0.497)),
    ],
)
def test_naive_interval_is_for_the_strata_at_hand(strata, textbook):
    assert ends(gp.naive(strata)) == pytest.approx(textbook, abs=0.0006)


@given(seeds, st.integers(2, 200))
def test_naive_width_is_the_post_stratified_one_in_well_sampled_strata(seed, strata):
    rng = np.random.default_rng(seed)
    trials, size = rng.integers(30, 200, strata), rng.lognormal(0, 1, strata)
    ratios = rng.binomial(trials, rng.uniform(0.1, 0.9, strata)) / trials
    error = np.sqrt((size / size.sum()) ** 2 @ (ratios * (1 - ratios) / (trials - 1)))
    result = gp.naive(gp.Strata(np.rint(ratios * trials), trials, size=size))
    assert result.estimate == pytest.approx(np.average(ratios, weights=size))
    assert result.width == pytest.approx(3.92 * error, rel=0.1)


def test_naive_interval_for_the_mixture_counts_the_variance_between_strata(poisson_strata):
    seen = poisson_strata.trials > 0
    ratios = poisson_strata.successes[seen] / poisson_strata.trials[seen]
    result = gp.naive(poisson_strata.specify(target="mixture"))
    assert result.width == pytest.approx(3.92 * stats.sem(ratios), rel=0.01)
    assert gp.naive(poisson_strata).width < 0.95 * result.width


def test_naive_covers_in_sparse_strata():
    rng, domains = np.random.default_rng(1), np.repeat(np.arange(2000), 20)
    trials, p = 1 + rng.poisson(1, domains.size), rng.beta(1, 2, domains.size)
    strata = gp.Strata(rng.binomial(trials, p), trials, size=rng.lognormal(0, 1, domains.size))
    target = strata.target.replace(domains=domains)
    _, low, high = NaiveFit(strata).summarise(target)
    coverage = np.mean((low < target.average(p)) & (target.average(p) < high))
    assert 0.95 - 3 * np.sqrt(0.95 * 0.05 / 2000) < coverage < 0.99


@pytest.mark.parametrize("kind", [NaiveFit, CollapseFit])
@given(seeds)
def test_a_domain_of_a_baseline_is_that_of_its_own_strata(kind, seed):
    rng = np.random.default_rng(seed)
    trials, domains = rng.binomial(6, 0.3, 30), np.arange(30) % 3
    trials[:3] = 1
    strata = gp.Strata(rng.binomial(trials, 0.4), trials, 6, rng.uniform(1, 9, 30))
    strata = strata.specify(odds_ratio=(1.5, 3))
    joint = np.array(kind(strata).summarise(strata.target.replace(domains=domains)))
    alone = [np.ravel(kind(strata.select(domains == code)).summarise()) for code in range(3)]
    np.testing.assert_allclose(joint.T, alone, atol=1e-12)


def test_naive_gives_any_function_of_p_and_each_stratum():
    fit = NaiveFit(gp.Strata([200, 0, 800], [1000, 0, 1000]))
    square = fit.interval(eta=lambda atoms: atoms["p"] ** 2)
    assert square.estimate == pytest.approx(0.34)
    # By the delta method.
    assert square.width == pytest.approx(3.92 * np.sqrt(0.68 * 0.16 / 1000), rel=0.01)
    np.testing.assert_allclose(fit.posterior_means(), [0.2, np.nan, 0.8])
    with pytest.raises(ValueError, match="eta asks for 'rate'"):
        fit.expect(itemgetter("rate"))


def raked_people(strata, keys):
    """Weights by the obvious loop over people, with their outcomes and strata."""
    stratum = np.repeat(np.arange(len(strata)), strata.trials)
    outcome = np.concatenate(
        [np.arange(k) < x for x, k in zip(strata.successes, strata.trials, strict=True)]
    )
    weights = np.ones(stratum.size)
    levels = [strata.keys[key] == level for key in keys for level in set(strata.keys[key])]
    for members in levels * 100:
        weights[members[stratum]] *= strata.size[members].sum() / weights[members[stratum]].sum()
    return weights, outcome, stratum, np.array(levels, dtype=float).T[stratum]


@pytest.mark.parametrize("part", ["all", "one sex", "across margins"])
def test_raking_against_a_regression_on_the_people(poll, part):
    strata = poll[0].select(poll[0].keys["area"] > 0)
    weights, outcome, stratum, indicators = raked_people(strata, ["area", "age", "sex"])
    inside = {
        "all": np.ones(len(strata), bool),
        "one sex": strata.keys["sex"] == "f",
        "across margins": np.arange(len(strata)) % 5 < 3,
    }[part]
    own = weights * inside[stratum]
    mean = np.average(outcome, weights=own)
    deviations = inside[stratum] * (outcome - mean) / own.sum()
    root = np.sqrt(weights)
    slopes = np.linalg.lstsq(indicators * root[:, None], deviations * root)[0]
    error = np.linalg.norm(weights * (deviations - indicators @ slopes))
    target = strata.target.replace(domains=1 - inside.astype(int))
    estimate, low, high = (column[0] for column in RakingFit(strata).summarise(target))
    assert estimate == pytest.approx(mean)
    assert high - low == pytest.approx(3.92 * error, rel=0.015)


def test_raking_ties_the_domains_that_share_its_margins(poll):
    strata = poll[0].select(poll[0].keys["area"] > 0)
    weights, outcome, stratum, indicators = raked_people(strata, ["area", "age", "sex"])
    domains = (np.arange(len(strata)) % 5 < 3).astype(int)
    inside, root = np.eye(2)[domains[stratum]], np.sqrt(weights)[:, None]
    means = (weights * outcome) @ inside / (weights @ inside)
    deviations = inside * (outcome[:, None] - means) / (weights @ inside)
    slopes = np.linalg.lstsq(indicators * root, deviations * root)[0]
    scores = weights[:, None] * (deviations - indicators @ slopes)
    found = RakingFit(strata).covariance(strata.target.replace(domains=domains), 1)
    assert found == pytest.approx(scores.T @ scores, rel=0.04)


@pytest.mark.parametrize("kind", [NaiveFit, CollapseFit])
def test_domains_with_their_own_people_are_independent(kind):
    strata = gp.Strata([300, 100], [1000, 2000])
    found = kind(strata).covariance(strata.target.replace(domains=np.arange(2)), 1)
    assert found == pytest.approx(np.diag([0.3 * 0.7 / 1000, 0.05 * 0.95 / 2000]), rel=0.01)


@pytest.mark.parametrize("kind", [NaiveFit, CollapseFit, RakingFit])
def test_with_no_assumption_each_stratum_keeps_its_own_observed_people(kind):
    keys = {"half": ["a", "a", "b", "b"]}
    strata = gp.Strata([80, 80, 100, 100], [100, 100, 500, 500], 500, keys=keys)
    bounds = [kind(strata).estimates(strata.target, ratio)[0] for ratio in (0, np.inf)]
    # Of 2,000 people, 360 are known successes and 800 are unobserved.
    assert bounds == pytest.approx([360 / 2000, 1160 / 2000])


def test_raking_meets_the_margins_that_were_given():
    country, size, sector = np.indices((2, 2, 2)).reshape(3, -1)
    keys, large = {"country": country, "size": size, "sector": sector}, country == size
    margins = [("country", "size"), ("country", "sector")]
    strata = gp.Strata(
        np.where(large, 80, 20), [100] * 8, size=np.where(large, 9, 1), keys=keys, margins=margins
    )
    assert RakingFit(strata).estimate == pytest.approx(0.9 * 0.8 + 0.1 * 0.2)


def test_raking_says_which_levels_it_cannot_match(poll):
    fit = RakingFit(poll[0])
    assert fit.remark == "to 3 margins; ignores the empty levels (1)"
    assert fit.estimate == pytest.approx(
        RakingFit(poll[0].select(poll[0].keys["area"] > 0)).estimate
    )


def test_tel_aviv_style_matches_section_6():
    strata = gp.datasets.tel_aviv_style()
    assert "synthetic" in strata.name
    assert (len(strata), strata.trials.sum(), strata.empty_share) == (156, 1256, 0)
    assert round(gp.naive(strata).estimate, 3) == 0.434
    assert round(gp.collapse(strata).estimate, 3) == 0.488
    empty = [np.sum((1 - rate) ** strata.trials) for rate in (0.1, 0.2, 0.25)]
    assert empty == pytest.approx([70, 40, 30], abs=4)
