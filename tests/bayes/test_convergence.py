import arviz_stats
import numpy as np
import pytest
from scipy.signal import lfilter

import gmle_ppl as gp
from gmle_ppl.bayes import sampling
from gmle_ppl.bayes.convergence import diagnose


@pytest.mark.parametrize("memory", [-0.4, 0, 0.7, 0.98])
@pytest.mark.parametrize("shape", [(4, 500), (2, 333)])
def test_diagnostics_are_arviz_s(memory, shape):
    noise = np.random.default_rng(1).exponential(size=shape)
    draws = lfilter([1], [1, -memory], noise)
    expected = {
        "r_hat": arviz_stats.rhat(draws),
        "ess_bulk": arviz_stats.ess(draws),
        "ess_tail": arviz_stats.ess(draws, method="tail", prob=(0.025, 0.975)),
        "mcse": arviz_stats.mcse(draws),
    }
    assert diagnose(draws) == pytest.approx({k: float(v) for k, v in expected.items()}, rel=1e-6)


def test_default_run_clears_the_bar(any_posterior):
    found = any_posterior.diagnostics
    assert any_posterior.converged
    assert any_posterior.problems == ()
    assert [check.verdict for check in any_posterior.checks(1)] == ["pass"]
    assert found["r_hat"] < 1.01
    assert found["ess_bulk"] > 1000


def test_starved_run_is_not_converged(poisson_strata):
    starved = gp.fit_dp(poisson_strata, draws=20, tune=0, rng=1)
    assert not starved.converged
    assert any("effective draws" in problem for problem in starved.problems)
    assert "not converged" in repr(starved)


def test_run_stops_when_its_budget_is_spent(poisson_strata, monkeypatch):
    monkeypatch.setattr(sampling, "_BUDGET", 10**8)
    fit = gp.fit_dp(poisson_strata, target_ess=100_000, rng=1)
    assert fit.diagnostics["draws"] < 2000


def test_run_that_the_budget_cannot_pay_for_is_refused(poisson_strata, monkeypatch):
    monkeypatch.setattr(sampling, "_BUDGET", 10**5)
    with pytest.raises(ValueError, match="more than a few minutes"):
        gp.fit_dp(poisson_strata)


def test_chains_that_differ_only_in_the_fifth_decimal_have_converged():
    rng = np.random.default_rng(1)
    p, trials = rng.beta(3, 6, 300), rng.poisson(rng.lognormal(13, 0.5, 300))
    fit = gp.fit_dp(
        gp.Strata(rng.binomial(trials, p), trials), components=200, draws=50, chains=2, rng=1
    )
    assert fit.diagnostics["r_hat"] > 1.01
    assert "all draws lie within" in fit.remark
    assert fit.estimate == pytest.approx(p.mean(), abs=5e-4)


def test_target_ess_lengthens_the_run():
    fit = gp.fit_dp(gp.Strata([1, 2], [3, 4]), target_ess=5000, rng=1)
    assert fit.diagnostics["ess_bulk"] > 5000


def test_a_lower_target_is_the_bar_for_convergence(poisson_strata):
    fit = gp.fit_dp(poisson_strata.thin(0.3, rng=1), target_ess=200, rng=1)
    assert fit.diagnostics["ess_bulk"] < 1000
    assert fit.converged


def test_convergence_is_judged_on_the_worst_domain(poll, poll_posterior, areas):
    draws = np.moveaxis(poll_posterior.target_draws(areas, 1), -1, 0)
    worst = min(float(arviz_stats.ess(domain)) for domain in draws)
    assert poll_posterior.diagnostics["domain_ess_bulk"] == pytest.approx(worst)
    assert poll_posterior.converged
    assert "in the worst domain" in gp.fit_dp(poll, draws=30, rng=1).remark


def test_truncation_widens_unless_it_is_fixed():
    strata, prior = gp.Strata([1, 2, 0], [3, 4, 1]), gp.DPPrior(concentration=15)
    widened = gp.fit_dp(strata, prior=prior, rng=1)
    assert widened.converged
    # Under the prior the last of H sticks holds (15 / 16) ** (H - 1), under 1% from H = 73.
    assert widened.diagnostics["components"] >= 73
    fixed = gp.fit_dp(strata, prior=prior, components=16, draws=1000, rng=1)
    assert fixed.diagnostics["components"] == 16
    assert any("last stick" in problem for problem in fixed.problems)


def test_seed_gives_the_same_draws_on_any_number_of_cores(binomial_strata):
    one, two, other = (
        gp.fit_dp(binomial_strata, draws=50, rng=seed, cores=cores).draws
        for seed, cores in [(5, 1), (5, 2), (6, 2)]
    )
    np.testing.assert_array_equal(one, two)
    assert not np.array_equal(one, other)
    assert not np.array_equal(one[0], one[1])
