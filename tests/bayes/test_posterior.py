import json
import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import gmle_ppl as gp
from benchmarks.posterior_calibration import PRIOR, draw_mixture
from gmle_ppl.bayes import Posterior
from gmle_ppl.bayes.kernel.compiling import compile_notice, entry_point


def test_mixing_is_a_distribution_whose_mean_is_the_estimate(any_posterior):
    mixing = any_posterior.mixing
    assert mixing.dims == ("atom",)
    assert mixing.sum() == pytest.approx(1)
    # With sizes, the estimate also averages the noise of the finite population.
    error = 1e-9 if any_posterior.sample.size is None else 4 * any_posterior.diagnostics["mcse"]
    mean = any_posterior.expect(lambda atoms: atoms["p"])
    assert mean == pytest.approx(any_posterior.estimate, abs=error)


def test_mean_rate_is_the_mean_count(posterior):
    trials = posterior.sample.trials
    rate = posterior.expect(lambda atoms: atoms["rate"])
    assert rate == pytest.approx(trials.mean(), abs=stats.sem(trials))


def test_posterior_means_follow_input_order(posterior):
    strata, means = posterior.sample, posterior.posterior_means()
    assert means.shape == (len(strata),)
    assert means.mean() == pytest.approx(posterior.estimate, abs=0.1 * posterior.draws.std())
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
    np.testing.assert_array_equal(loaded.posterior_means(), any_posterior.posterior_means())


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


def test_compiling_is_announced_once_and_needs_no_writable_cache(capsys):
    # A function without a source file has nowhere to be cached, as in a read-only install.
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    double = entry_point(namespace["double"])
    for expected in ("Compiling the sampler; later runs reuse it.\n", ""):
        with compile_notice(True):
            assert double(2) == 4
        assert capsys.readouterr().err == expected


def test_prior_draws_match_direct_simulation(poisson_strata):
    rng = np.random.default_rng(1)
    fit = gp.fit_dp(poisson_strata, prior=PRIOR, draws=10, tune=0, components=32, rng=1)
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
    check = gp.fit_dp(gp.Strata(successes, np.full(300, 3)), rng=1).predictive_check(rng=1)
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
    cells, atoms = paper_strata.cells, fit.mixing
    x, k = cells["successes"][:, None], cells["trials"][:, None]
    rate, p = atoms["rate"].values, atoms["p"].values
    response = stats.poisson(rate) if paper_strata.invited is None else stats.binom(3, rate)
    expected = np.log((response.pmf(k) * stats.binom.pmf(x, k, p)) @ atoms.values)
    np.testing.assert_allclose(logsumexp(fit.log_likelihood().values[0], 0, b=1 / 5), expected)


def test_loo_on_cells_is_loo_on_rows(poisson_strata):
    strata = poisson_strata.select(slice(None, None, 10))
    fit = gp.fit_dp(strata, draws=300, rng=1)
    rows = fit.log_likelihood().isel(cell=strata.cell_index).drop_vars("cell").to_dataset()
    tree = xr.DataTree.from_dict(
        {"posterior": fit.trace["posterior"].dataset, "log_likelihood": rows}
    )
    expected, found = az.loo(tree), fit.loo()
    # The two differ only in the length of the Pareto tail, which follows the relative efficiency.
    assert found.elpd == pytest.approx(expected.elpd, abs=0.05)
    assert found.se == pytest.approx(expected.se, abs=0.05)
    assert found.effective_parameters == pytest.approx(expected.p, abs=0.05)


def test_prior_sensitivity_shows_when_the_prior_does_the_work():
    fit = gp.fit_dp(gp.Strata([1], [2]), rng=1)
    table = fit.sensitivity({"rare": gp.DPPrior(p_centre=-3)}, rng=1)
    assert table.loc["as fitted", "estimate"] == fit.estimate
    assert table.loc["rare", "shift"] < -1
    assert len(fit.sensitivity(rng=1)) == 6
