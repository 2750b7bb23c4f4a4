"""Our model in a user's hands, and a user's model in ours."""

import pickle

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import gmle_ppl as gp
from gmle_ppl.bayes import estimator, nuts
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.bayes.model import is_as_built
from gmle_ppl.bayes.step import GibbsHMC
from tests.bayes.simulators import simulate

SMALL = gp.Strata([1, 0, 2, 0, 4, 1], [2, 0, 5, 1, 4, 3], [6] * 6)
QUICK = {"chains": 2, "cores": 1, "tune": 250, "rng": 1}


@pytest.fixture(autouse=True)
def _longer_steps(monkeypatch):
    monkeypatch.setattr(nuts, "MIXTURE_ACCEPT", 0.9)


def assert_same_distribution(first, second):
    """The means, and the mean squared deviations, agree within four Monte Carlo errors."""
    centre = first.mean()
    for a, b in [(first, second), ((first - centre) ** 2, (second - centre) ** 2)]:
        assert abs(a.mean() - b.mean()) < 4 * np.hypot(diagnose(a)["mcse"], diagnose(b)["mcse"])


def test_nuts_agrees_with_covariates():
    strata = simulate("Model (ii), covariates", 30, np.random.default_rng(2))[0]
    fast = gp.fit_dp(strata, draws=1500, components=6, **QUICK)
    slow = gp.fit_dp(strata, sampler="nuts", draws=300, components=6, **QUICK)
    assert slow.diagnostics["sampler"] == "nuts"
    for name in ("mean_p", "slope", "concentration"):
        assert_same_distribution(*(fit.trace["posterior"][name].values for fit in (fast, slow)))


def test_untouched_model_goes_to_the_fast_sampler():
    model = gp.dp_model(SMALL, components=10, target="mixture", prior=gp.DPPrior(slope=0))
    direct = gp.fit_dp(SMALL, components=10, target="mixture", prior=gp.DPPrior(slope=0), rng=1)
    np.testing.assert_array_equal(gp.fit_dp(SMALL, model=model, rng=1).draws, direct.draws)


def _reused(model):
    model.rvs_to_transforms[model["rate_z"]] = pm.distributions.transforms.log


@pytest.mark.parametrize(
    "change",
    [
        lambda model: pm.Normal("census", model["mean_p"], 0.01, observed=0.4),
        lambda model: pm.Normal("extra"),
        lambda model: pm.Potential("tilt", model["slope"]),
        lambda model: model.potentials.clear(),
        lambda model: pm.do(model, {"slope": np.float64(0)}),
        _reused,
    ],
)
def test_step_method_refuses_a_changed_model(change):
    with gp.dp_model(SMALL, components=3) as model:
        changed = change(model)
    model = changed if isinstance(changed, pm.Model) else model
    assert not is_as_built(model)
    with pytest.raises(ValueError, match="nothing added or replaced"):
        GibbsHMC(model=model)


def test_step_method_runs_in_pm_sample(posterior):
    with posterior.model:
        trace = pm.sample(
            500, tune=150, step=GibbsHMC(), chains=2, cores=1, random_seed=1, progressbar=False,
            compute_convergence_checks=False, compile_kwargs={"mode": "FAST_COMPILE"},
        )  # fmt: skip
    assert_same_distribution(posterior.draws, trace["posterior"]["mean_p"].values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": SMALL.select(slice(None, None, -1))}, "another sample"),
        ({"prior": gp.DPPrior(slope=0)}, "its own prior"),
        ({"target": "mixture"}, "built with target=None"),
        ({"components": 9}, "has 3 components"),
        ({"model": pm.Model()}, "must come from dp_model"),
    ],
)
def test_conflicts_with_a_model_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gp.fit_dp(**{"sample": SMALL, "model": gp.dp_model(SMALL, components=3), **options})


def test_benchmark_and_base_measure_match_importance_sampling():
    def base(components):
        return pm.Normal("u", 0, 1, shape=components), pm.Normal("v", -1, 1.5, shape=components)

    strata = simulate("Model (i)", 40, np.random.default_rng(1))[0]
    twin = gp.DPPrior(rate_centre=0, rate_spread=1, p_centre=-1, p_spread=1.5, slope=0)
    free = gp.fit_dp(strata, prior=twin, components=6, draws=4000, rng=1)
    census, error = free.estimate + 1.5 * free.draws.std(), free.draws.std() / 2
    with gp.dp_model(strata, components=6, base=base) as model:
        pm.Normal("census", model["mean_p"], error, observed=census)
    fit = gp.fit_dp(strata, model=model, draws=300, **QUICK)

    weights = stats.norm.pdf(census, free.draws, error)
    empty = strata.target.replace(domains=1 * (strata.trials > 0))
    for target in (strata.target, empty):
        before, after = (each.target_draws(target, 1)[..., 0] for each in (free, fit))
        expected = np.average(before, weights=weights)
        assert expected - before.mean() > before.std() / 2
        assert after.mean() == pytest.approx(expected, abs=before.std() / 5)
    assert fit.posterior_means().mean() == pytest.approx(fit.estimate, abs=1e-12)
    assert {"u", "v"} <= set(fit.to_arviz()["log_prior"])
    assert pickle.loads(pickle.dumps(fit)).loo().elpd == fit.loo().elpd


def _independent(strata):
    with pm.Model() as model:
        p = pm.Beta("p", 2, 3, shape=len(strata))
        pm.Binomial("X", strata.trials, p, observed=strata.successes)
        pm.Binomial("K", strata.invited, 0.4, observed=strata.trials)
    return model


@pytest.fixture(scope="module")
def conjugate():
    return gp.pymc_estimator(_independent, tune=300, cores=1)(SMALL, 1)


def test_user_model_has_its_conjugate_posterior(conjugate):
    exact = stats.beta(2 + SMALL.successes, 3 + SMALL.trials - SMALL.successes)
    table = conjugate.stratum_table()
    assert conjugate.converged
    assert conjugate.estimate == pytest.approx(
        exact.mean().mean(), abs=4 * conjugate.diagnostics["mcse"]
    )
    np.testing.assert_allclose(exact.cdf(table["high"]), 0.975, atol=4 * np.sqrt(0.025 / 1500))
    squares = conjugate.expect(lambda atoms: atoms["p"] ** 2)
    assert squares == pytest.approx(exact.moment(2).mean(), abs=4 * conjugate.diagnostics["mcse"])
    loaded = type(conjugate).from_groups(SMALL, conjugate.to_groups())
    assert loaded.interval() == conjugate.interval()


@pytest.mark.filterwarnings("ignore")
def test_user_model_is_compared_with_ours(conjugate):
    tree, ours = conjugate.to_arviz(), gp.fit_dp(SMALL, rng=1)
    p = tree["posterior"]["p"].values
    response = stats.binom.logpmf(SMALL.trials, 6, 0.4)
    expected = response + stats.binom.logpmf(SMALL.successes, SMALL.trials, p)
    np.testing.assert_allclose(tree["log_likelihood"]["strata"], expected, rtol=1e-5)
    np.testing.assert_allclose(tree["log_prior"]["p"], stats.beta.logpdf(p, 2, 3), atol=1e-5)
    from_results = az.compare({"mine": conjugate.loo(), "dp": ours.loo()}, round_to="none")
    from_trees = az.compare({"mine": tree, "dp": ours.to_arviz()}, round_to="none")
    np.testing.assert_allclose(
        from_results[["elpd", "se", "dse"]], from_trees[["elpd", "se", "dse"]]
    )


def _of_respondents(strata, census=False):
    seen = strata.trials > 0
    with pm.Model() as model:
        p = pm.Beta("p", 2, 3, shape=len(strata))
        pm.Binomial("X", strata.trials[seen], p[seen], observed=strata.successes[seen])
        pm.Binomial("K", strata.invited, 0.4, observed=strata.trials)
        if census:
            pm.Normal("census", p.mean(), 0.1, observed=0.4)
    return model


def test_variable_of_the_non_empty_strata_is_counted_and_any_other_refused():
    draws = np.random.default_rng(1).uniform(size=(2, 5, 6))
    posterior = xr.Dataset(
        {"p": (("chain", "draw", "stratum"), draws)}, {"chain": [0, 1], "draw": range(5)}
    )
    found = estimator._log_likelihood(_of_respondents(SMALL), posterior, SMALL)["log_likelihood"]
    outcome = stats.binom.logpmf(SMALL.successes, SMALL.trials, draws)
    np.testing.assert_allclose(found["outcome"], outcome, rtol=1e-5)
    both = outcome + stats.binom.logpmf(SMALL.trials, 6, 0.4)
    np.testing.assert_allclose(found["strata"], both, rtol=1e-5)

    groups = estimator._log_likelihood(_of_respondents(SMALL, census=True), posterior, SMALL)
    groups["posterior"] = posterior.assign(mean_p=posterior["p"].mean("stratum"))
    with pytest.raises(ValueError, match="one entry for every stratum"):
        estimator.PyMCFit(SMALL, xr.DataTree.from_dict(groups)).loo()


def test_raw_successes_are_refused_under_a_survey_design():
    rows = pd.DataFrame({"y": [0, 1, 1, 0, 1, 0], "g": list("aabbcc"), "w": [1, 5, 2, 2, 9, 1]})
    strata = gp.read_strata(rows, outcome="y", strata="g", weight="w")
    with pytest.raises(ValueError, match="ignores the survey's weights"):
        gp.pymc_estimator(_independent)(strata, 1)


def test_prior_mean_p_ignores_the_data():
    strata = gp.Strata([9] * 20, [10] * 20)
    model = gp.dp_model(strata, components=16)
    with_data, without = pm.draw(
        [model["mean_p"], model["prior_mean_p"]], 1000, 1, mode="FAST_COMPILE"
    )
    expected = gp.fit_dp(strata, components=16, draws=4, rng=1).prior_draws(2000, rng=1)
    assert stats.ks_2samp(without, expected).pvalue > 0.001
    assert np.mean(with_data - without) > 4 * stats.sem(with_data - without)


def test_user_model_needs_a_p_for_each_stratum():
    def pooled(strata):
        with pm.Model() as model:
            pm.Beta("p", 1, 1)
        return model

    with pytest.raises(ValueError, match="each of 6 strata; got shape"):
        gp.pymc_estimator(pooled)(SMALL, 1)
    with pytest.raises(ValueError, match='a variable named "p"'):
        gp.pymc_estimator(lambda strata: pm.Model())(SMALL, 1)


def test_interrupt_cancels_nuts_and_is_raised(monkeypatch):
    class Interrupted:
        cancelled = False

        def wait(self):
            raise KeyboardInterrupt

        def cancel(self):
            self.cancelled = True

    run = Interrupted()
    monkeypatch.setattr(nutpie, "compile_pymc_model", lambda model: model)
    monkeypatch.setattr(nuts.nutpie, "sample", lambda *_, blocking, **__: None if blocking else run)
    with pytest.raises(KeyboardInterrupt):
        gp.fit_dp(SMALL, sampler="nuts", components=3)
    assert run.cancelled
