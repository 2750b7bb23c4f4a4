"""Draws of targets: the strata at hand, domains, eta and odds ratios."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import gmle_ppl as gp
from gmle_ppl import priors
from gmle_ppl.bayes import Posterior
from gmle_ppl.target import with_unobserved


@pytest.mark.parametrize("strata", [2, 5, 60])
def test_well_sampled_strata_get_the_textbook_width(strata):
    rng = np.random.default_rng(strata)
    size, p = rng.uniform(1, 3, strata), expit(rng.normal(0, 0.8, strata))
    trials = rng.poisson(size * 600 / strata) + 30
    successes = rng.binomial(trials, p)
    seen, share = successes / trials, size / size.sum()
    width = 3.92 * np.sqrt(share**2 @ (seen * (1 - seen) / trials))
    fit = gp.fit_dp(gp.Strata(successes, trials, size=size), rng=1, target_ess=3000)
    assert fit.interval().width == pytest.approx(width, rel=0.1)


def test_mixture_target_allows_for_strata_yet_to_be_drawn():
    strata = gp.Strata([900, 100], [1000, 1000])
    assert gp.fit_dp(strata, rng=1).interval().width < 0.04
    assert gp.fit_dp(strata, target="mixture", rng=1).interval().width > 0.4


def test_one_stratum_has_the_posterior_of_its_base_measure():
    prior = gp.DPPrior(p_centre=-1, p_spread=1.5, slope=0)
    link = np.linspace(-12, 10, 4001)
    mass = stats.norm.pdf(link, -1, 1.5) * stats.binom.pmf(0, 4, expit(link))
    fit = gp.fit_dp(gp.Strata([0], [4]), prior=prior, rng=1, draws=2000)
    row = fit.stratum_table(0.9).iloc[0]
    chances = np.interp([row["low"], row["high"]], expit(link), mass.cumsum() / mass.sum())
    # A normal approximation would put the lower end below 0.
    np.testing.assert_allclose(chances, [0.05, 0.95], atol=4 * np.sqrt(0.05 * 0.95 / 3000))


def test_areas_follow_their_data_and_add_up(poll, poll_posterior, areas):
    found = poll_posterior.summarise(areas)
    truth = 0.2 + 0.1 * np.arange(5)
    assert np.all(np.abs(found.estimate[:5] - truth) < (found.high - found.low)[:5])
    assert np.ptp(found.estimate[:5]) > 0.25
    assert (found.high - found.low)[5] > 2 * (found.high - found.low)[:5].max()
    shares = areas.total(poll.target.shares)
    assert found.estimate @ shares == pytest.approx(poll_posterior.estimate, abs=1e-12)
    np.testing.assert_allclose(poll_posterior.target_draws(areas, 1) @ shares, poll_posterior.draws)


@given(st.integers(0, 2**32 - 1), st.integers(2, 9))
def test_any_domains_add_up(poll, poll_posterior, seed, count):
    target = poll.target.replace(domains=np.random.default_rng(seed).permutation(120) % count)
    total = poll_posterior.estimates(target, 1) @ target.total(poll.target.shares)
    assert total == pytest.approx(poll_posterior.estimate, abs=1e-12)


def test_renumbered_domains_and_a_rebuilt_fit_give_the_same_draws(poll, poll_posterior, areas):
    rebuilt = Posterior.from_groups(poll, poll_posterior.to_groups())
    backwards = rebuilt.target_draws(areas.replace(domains=5 - areas.domains), 1)
    np.testing.assert_allclose(backwards[..., ::-1], poll_posterior.target_draws(areas, 1))


def test_domains_that_split_cells_have_the_spread_of_their_own_units(posterior):
    strata = posterior.sample
    few = np.isin(np.arange(len(strata)), np.flatnonzero(strata.trials == 0)[:4])
    draws = posterior.target_draws(strata.target.replace(domains=1 - few), 1)[..., 0]
    each = posterior.stratum_table(0.68).iloc[few.argmax()]
    assert draws.mean() == pytest.approx(each["estimate"], abs=4 * draws.std() / np.sqrt(1000))
    assert 0.3 < draws.std() / ((each["high"] - each["low"]) / 2) < 0.8


@pytest.mark.parametrize("ratio", [0, 0.3, 2, np.inf])
def test_odds_ratio_from_the_histogram_is_that_of_each_stratum(poll, poll_posterior, areas, ratio):
    direct = poll_posterior.target_draws(areas.replace(eta=lambda atoms: atoms["p"]), ratio)
    np.testing.assert_allclose(poll_posterior.target_draws(areas, ratio), direct, atol=5e-4)


def test_odds_ratio_has_its_closed_form_where_p_is_known():
    strata = gp.Strata([30_000, 5_000], [50_000, 20_000], [100_000, 100_000])
    fit = gp.fit_dp(strata.specify(odds_ratio=3), rng=1)
    expected = with_unobserved(np.array([0.6, 0.25]), np.array([0.5, 0.2]), 3)
    np.testing.assert_allclose(expected, [0.3 + 0.5 * 9 / 11, 0.05 + 0.8 / 2])
    np.testing.assert_allclose(fit.posterior_means(), expected, atol=5e-4)
    assert fit.estimate == pytest.approx(expected.mean(), abs=5e-4)


def test_floor_holds_every_rate_and_narrows_the_interval(poisson_strata):
    strata = poisson_strata.thin(0.5, rng=1)
    free, floored = (gp.fit_dp(strata, min_rate=floor, rng=1) for floor in (0, 0.45))
    assert floored.mixing["rate"].min() == 0.45
    assert floored.expect(lambda atoms: atoms["rate"] < 0.45) == 0
    assert floored.interval().width < free.interval().width


def test_effects_show_the_areas_order(poll_posterior):
    effects = poll_posterior.effects().loc["area"]
    assert effects["p"]["e"] - effects["p"]["a"] > 2 * effects["p_sd"]["e"]
    assert effects["response"].idxmin() == "f"


def test_heavy_tails_leave_a_distinctive_group_its_own_p(monkeypatch):
    level = np.arange(16 * 35) // 35
    successes = np.where(
        level == 0, np.arange(level.size) % 35 < 32, np.arange(level.size) % 10 < 3
    )
    strata = gp.Strata(
        1 * successes, np.ones(level.size), [2] * level.size, keys={"g": level.astype(str)}
    )

    def first_level():
        return gp.fit_dp(strata, draws=200, rng=1).posterior_means()[level == 0].mean()

    heavy = first_level()
    monkeypatch.setattr(priors, "TAIL_DEGREES", 1000.0)
    assert heavy == pytest.approx(32 / 35, abs=0.1)
    assert heavy > first_level() + 0.05


def test_size_terms_follow_the_prior(poll):
    def spread(**options):
        prior = gp.DPPrior(**options)
        effects = gp.fit_dp(poll, covariates=[], prior=prior, draws=100, rng=1).effects()
        return None if effects is None else effects["p_sd"].groupby("term").max().to_dict()

    assert spread(size_slope=0, size_bend=0) is None
    assert spread(size_slope=0.005)["size (trend)"] < spread()["size (trend)"] / 10
