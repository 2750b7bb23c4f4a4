import json
import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, logsumexp

import gmle_ppl as gp
from gmle_ppl.bayes import Posterior
from gmle_ppl.bayes.drawn import by_draw
from gmle_ppl.bayes.sampling import mixture_trace
from tests.bayes.simulators import PRIOR, draw_mixture, simulate


def test_mixing_is_a_distribution_whose_mean_is_the_estimate(any_posterior):
    mixing = any_posterior.mixing
    assert mixing.dims == ("atom",)
    assert mixing.sum() == pytest.approx(1)
    # Without terms G also describes strata yet to be drawn, whose mean differs a little.
    mean = float(mixing @ mixing["p"])
    assert mean == pytest.approx(any_posterior.estimate, abs=any_posterior.draws.std() / 4)


def test_mean_rate_is_the_mean_count(posterior):
    trials = posterior.sample.trials
    rate = posterior.expect(lambda atoms: atoms["rate"])
    assert rate == pytest.approx(trials.mean(), abs=stats.sem(trials))


def test_posterior_means_follow_input_order(posterior):
    strata, means = posterior.sample, posterior.posterior_means()
    assert means.shape == (len(strata),)
    assert means.mean() == pytest.approx(posterior.estimate, abs=1e-12)
    of_two = [means[(strata.trials == 2) & (strata.successes == x)] for x in range(3)]
    assert all(np.ptp(same) == 0 for same in of_two)
    assert of_two[0][0] < of_two[1][0] < of_two[2][0]
    # In this design the seldom-sampled half has p = 0.8.
    assert means[strata.trials == 0].mean() > 0.55


def test_intervals_nest_and_hold_their_share_of_draws(posterior):
    wide, narrow = posterior.credible_interval(), posterior.credible_interval(0.5)
    assert wide.low < narrow.low < posterior.estimate < narrow.high < wide.high
    inside = (wide.low <= posterior.draws) & (posterior.draws <= wide.high)
    assert inside.mean() == pytest.approx(0.95, abs=2 / inside.size)


def test_posterior_is_rebuilt_from_a_saved_trace(any_posterior, tmp_path):
    any_posterior.trace.to_netcdf(tmp_path / "trace.nc")
    with xr.open_datatree(tmp_path / "trace.nc") as tree:
        loaded = Posterior(any_posterior.sample, tree.load())
    assert loaded.trace.attrs["inference_library_version"] == gp.__version__
    assert loaded.prior == any_posterior.prior
    assert json.loads(json.dumps(loaded.diagnostics)) == any_posterior.diagnostics
    np.testing.assert_allclose(loaded.posterior_means(), any_posterior.posterior_means(), 1e-12)


def test_trace_of_another_sample_is_refused(posterior, binomial_strata):
    with pytest.raises(ValueError, match="another sample"):
        Posterior(binomial_strata, posterior.trace)


def test_posterior_pickles_after_its_model_is_built(posterior):
    assert "mean_p" in posterior.model.named_vars
    assert pickle.loads(pickle.dumps(posterior)).estimate == posterior.estimate


def test_arviz_summarises_the_trace_as_it_is(posterior):
    summary = az.summary(posterior.trace, round_to="none")
    assert summary.loc["mean_p", "mean"] == pytest.approx(posterior.estimate)
    assert summary.loc["mean_p", "r_hat"] == pytest.approx(posterior.diagnostics["r_hat"])


def test_later_run_compiles_nothing_and_imports_neither_pymc_nor_arviz(posterior):
    script = (
        "import sys, gmle_ppl as gp\n"
        "gp.fit_dp(gp.Strata([1], [2], 3, size=[5]), rng=1, progress=True).posterior_means()\n"
        "print(sorted({'pymc', 'pytensor', 'arviz', 'arviz_stats'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout.strip(), run.stderr.strip()) == ("[]", "")


def test_prior_draws_match_direct_simulation(poisson_strata):
    rng = np.random.default_rng(1)
    fit = gp.fit_dp(poisson_strata, prior=PRIOR, target="mixture", draws=10, components=32, rng=1)
    mixtures = (draw_mixture(PRIOR, 32, rng) for _ in range(3000))
    direct = [weights @ stats.logistic.cdf(p_link) for _, weights, _, p_link in mixtures]
    assert stats.ks_2samp(fit.prior_draws(3000, rng=2), direct).pvalue > 0.001


def test_predictive_check_passes_data_from_the_model(any_posterior):
    check = any_posterior.predictive_check(rng=1)
    assert check["observed"].sum() == len(any_posterior.sample)
    assert check["expected"].sum() == pytest.approx(len(any_posterior.sample))
    assert check["p_value"].min() > 0.002


def test_predictive_check_catches_counts_that_are_not_poisson():
    successes = np.random.default_rng(1).binomial(3, 0.4, 300)
    fit = gp.fit_dp(gp.Strata(successes, np.full(300, 3)), rng=1)
    check = fit.predictive_check(rng=1)
    assert check.loc["1 of 3", "observed"] > check.loc["1 of 3", "high"]


def test_prior_predictions_are_wider_than_the_posterior_s(posterior):
    before, after = (posterior.predictive_check(prior=flag, rng=1) for flag in (True, False))
    assert (before["high"] - before["low"]).loc["0 of 0"] > 5 * (after["high"] - after["low"]).loc[
        "0 of 0"
    ]
    assert {"prior", "prior_predictive", "posterior_predictive", "observed_data"} <= set(
        posterior.predictive(50, rng=1).children
    )


def test_log_likelihood_is_scipy_s(paper_strata):
    fit = gp.fit_dp(paper_strata, draws=5, chains=1, components=8, rng=1)
    x, k, atoms = paper_strata.successes[:, None], paper_strata.trials[:, None], fit.mixing
    rate, p = atoms["rate"].values, atoms["p"].values
    response = stats.poisson(rate) if paper_strata.invited is None else stats.binom(3, rate)
    expected = np.log((response.pmf(k) * stats.binom.pmf(x, k, p)) @ atoms.values)
    np.testing.assert_allclose(logsumexp(fit.log_likelihood().values[0], 0, b=1 / 5), expected)


def test_outcome_alone_is_scored_given_the_number_observed(paper_strata):
    fit = gp.fit_dp(paper_strata, draws=4, chains=1, components=8, rng=1)
    atoms = fit.trace["mixture"].dataset.isel(chain=0, draw=0).astype(float)
    x, k, link = (
        paper_strata.successes[:, None],
        paper_strata.trials[:, None],
        atoms["rate_link"].values,
    )
    response = (
        stats.poisson(np.exp(link)) if paper_strata.invited is None else stats.binom(3, expit(link))
    )
    given_k = response.pmf(k) * atoms["weight"].values
    chances = stats.binom.pmf(x, k, expit(atoms["p_link"].values))
    expected = np.log((given_k * chances).sum(axis=1) / given_k.sum(axis=1))
    np.testing.assert_allclose(fit.log_likelihood(outcome_only=True)[0, 0], expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore")
def test_outcome_alone_prefers_the_key_that_predicts_it():
    rng = np.random.default_rng(1)
    keys = {"answers": np.arange(300) % 3, "agrees": np.arange(300) % 2}
    trials = rng.poisson(np.array([0.3, 2, 9])[keys["answers"]])
    successes = rng.binomial(trials, np.array([0.3, 0.6])[keys["agrees"]])
    strata = gp.Strata(successes, trials, keys={name: v.astype(str) for name, v in keys.items()})
    fits = [gp.fit_dp(strata, covariates=[name], draws=200, chains=2, rng=1) for name in keys]
    both, alone = ([fit.loo(outcome_only=flag).elpd for fit in fits] for flag in (False, True))
    assert both[0] > both[1] + 20
    assert alone[1] > alone[0] + 10


def test_normal_outcome_has_scipy_s_log_likelihood():
    strata = simulate("Model (ii), normal outcome, covariates", 40, np.random.default_rng(1))[0]
    prior, data = gp.DPPrior(size_slope=0, size_bend=0), strata.measured
    fit = gp.fit_dp(strata, covariates=[], prior=prior, draws=4, chains=1, rng=1)
    atoms, seen = (
        fit.trace["mixture"].dataset.isel(chain=0, draw=0).astype(float),
        data.exposure > 0,
    )
    assert np.any(strata.trials[~seen])
    means, errors = (
        50 + 10 * data.total[seen] / data.exposure[seen],
        10 / np.sqrt(data.exposure[seen]),
    )
    rates = strata.size[:, None] * np.exp(atoms["rate_link"].values)
    joint = stats.poisson.pmf(strata.trials[:, None], rates)
    joint[seen] *= stats.norm.pdf(means[:, None], 50 + 10 * atoms["p_link"].values, errors[:, None])
    np.testing.assert_allclose(
        fit.log_likelihood()[0, 0], np.log(joint @ atoms["weight"].values), 1e-6
    )


def test_trace_may_state_its_effects_without_centring(poll, poll_posterior):
    problem, trace = poll_posterior.problem, poll_posterior.trace.copy(deep=True)
    mixture, share = trace["mixture"].dataset, poll.size / poll.size.sum()
    effects = iter(np.moveaxis(mixture["effect"].values, -1, 0))
    for name, terms in (
        ("rate_link", problem.model.terms.response),
        ("p_link", problem.model.terms.outcome),
    ):
        for term in terms:
            own = np.stack([next(effects) for _ in range(term.width)], axis=-1)
            mixture[name].values -= (term.effects(own)[..., term.codes] @ share)[..., None]
    trace["mixture"].attrs["centred"] = 0
    found = Posterior(problem.model, trace).log_likelihood()
    np.testing.assert_allclose(found, poll_posterior.log_likelihood(), atol=1e-3)


def test_log_densities_are_those_of_the_pymc_model(poll_posterior):
    problem, model = poll_posterior.problem, poll_posterior.model
    logp = model.compile_fn(model.logp(), inputs=model.value_vars, mode="FAST_COMPILE")
    positions = problem.draw_prior(len(model.coords["component"]), 4, np.random.default_rng(1)) / 4
    groups = {"posterior": by_draw({"mean_p": np.zeros((1, 4))}), "sample_stats": xr.Dataset()}
    trace = mixture_trace(problem, groups, problem.mixtures(positions[None]), {})
    ours = Posterior(problem.model, trace).log_likelihood().values[0].sum(axis=1)
    ours += sum(problem.log_priors(positions).values())
    theirs = [logp(problem.split(each) | {"population_z": np.zeros(())}) for each in positions]
    # The trace holds the links in single precision.
    assert np.ptp(ours - theirs) < 1e-3


def test_loo_on_cells_is_arviz_s_on_strata(poisson_strata):
    fit = gp.fit_dp(poisson_strata.select(slice(None, None, 10)), draws=300, rng=1)
    expected, found = az.loo(fit.to_arviz(), pointwise=True), fit.loo()
    assert (found.elpd, found.se, found.effective_parameters) == pytest.approx(
        (expected.elpd, expected.se, expected.p)
    )
    np.testing.assert_allclose(found.elpd_i, expected.elpd_i)
    assert found.cells["count"] @ found.cells["elpd"] == pytest.approx(expected.elpd)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_power_scaling_finds_a_prior_at_odds_with_the_data():
    strata = gp.Strata([8, 7, 9], [10, 10, 10])
    agreeing, opposed = (
        az.psense_summary(
            gp.fit_dp(
                strata, prior=gp.DPPrior(p_centre=c, p_spread=0.2, slope=0), rng=1
            ).to_arviz(),
            var_names=["mean_p"],
        ).loc["mean_p", "prior"]
        for c in ((1.4, 3), (-2, 0.3))
    )
    assert opposed > 5 * agreeing


def test_prior_sensitivity_shows_when_the_prior_does_the_work():
    fit = gp.fit_dp(gp.Strata([1], [2]), rng=1)
    table = fit.sensitivity({"rare": gp.DPPrior(p_centre=-3)}, rng=1)
    assert table.loc["as fitted", "estimate"] == fit.estimate
    assert table.loc["rare", "shift"] < -1
    assert len(fit.sensitivity(rng=1)) == 6
