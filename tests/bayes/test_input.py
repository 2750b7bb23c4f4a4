"""Hard data get the right value, and bad options a clear refusal."""

import numpy as np
import pytest
from scipy.special import expit

import gmle_ppl as gp


def test_large_counts():
    fit = gp.fit_dp(gp.Strata([2500, 10], [5000, 4000]), rng=1)
    assert fit.converged
    np.testing.assert_allclose(fit.posterior_means(), [0.5, 0.0025], atol=0.002)
    assert fit.estimate == pytest.approx((0.5 + 0.0025) / 2, abs=4 * fit.diagnostics["mcse"])


def test_counts_at_the_limit():
    fit = gp.fit_dp(gp.Strata([5 * 10**8, 10**6, 3], [10**9, 10**9, 5]), rng=1)
    np.testing.assert_allclose(fit.posterior_means()[:2], [0.5, 0.001], atol=1e-5)


def test_one_far_outlier_barely_moves_the_answer(posterior):
    strata = posterior.sample
    fit = gp.fit_dp(
        gp.Strata([*strata.successes, 4900], [*strata.trials, 5000]), target_ess=300, rng=1
    )
    assert fit.converged
    error = np.hypot(fit.diagnostics["mcse"], posterior.diagnostics["mcse"])
    assert abs(fit.estimate - posterior.estimate) < posterior.draws.std() / 2 + 3 * error


@pytest.mark.parametrize("invited", [None, 3])
def test_no_successes(invited):
    fit = gp.fit_dp(gp.Strata([0] * 100, [2] * 100, invited), rng=1)
    # By the rule of three, 200 failures allow a proportion of up to about 0.015.
    assert fit.estimate < 0.015
    assert 0.005 < fit.credible_interval().width < 0.03


def test_single_stratum_gets_about_jeffreys_s_interval():
    # Beta(2.5, 3.5) has the 95% interval 0.094 to 0.791.
    width = gp.fit_dp(gp.Strata([2], [5]), rng=1).credible_interval().width
    assert width == pytest.approx(0.697, abs=0.07)


def test_swapping_successes_and_failures_mirrors_the_estimate(posterior):
    strata = posterior.sample.select(slice(500))
    fit, mirrored = (
        gp.fit_dp(gp.Strata(x, strata.trials), rng=1)
        for x in (strata.successes, strata.trials - strata.successes)
    )
    error = np.hypot(fit.diagnostics["mcse"], mirrored.diagnostics["mcse"])
    assert fit.estimate == pytest.approx(1 - mirrored.estimate, abs=4 * error)


def test_sizes_weight_the_strata_whatever_their_unit():
    fits = [
        gp.fit_dp(gp.Strata([1800, 200], [2000, 2000], size=np.array([3, 1]) * unit), rng=1)
        for unit in (1, 1e6)
    ]
    for fit in fits:
        assert fit.estimate == pytest.approx(0.75 * 0.9 + 0.25 * 0.1, abs=fit.draws.std() / 2)


def test_a_large_empty_stratum_widens_the_interval():
    strata = gp.Strata([90, 10, 50, 0], [100, 100, 100, 0], [100, 100, 100, 0], size=[1, 1, 1, 3])
    assert gp.fit_dp(strata, rng=1).credible_interval().width > 0.3


def test_many_strata_converge_in_little_memory():
    rng = np.random.default_rng(1)
    z = rng.standard_normal(10_000)
    trials, p = rng.binomial(4, expit(z)), expit(-1 - 0.6 * z)
    fit = gp.fit_dp(gp.Strata(rng.binomial(trials, p), trials, 4), rng=1)
    assert fit.converged
    assert fit.estimate == pytest.approx(p.mean(), abs=4 * fit.draws.std())
    assert fit.trace.nbytes < fit.draws.size * trials.size / 10


def test_cces_is_near_its_full_sample(real_table):
    cells = real_table("cces18_cells")
    fit = gp.fit_dp(gp.Strata(cells["X"], cells["K"], size=cells["N"]), draws=100, chains=2, rng=1)
    assert fit.estimate == pytest.approx(0.4315, abs=0.025)


def test_thinned_chem97_finds_the_mean_over_pupils(real_table):
    schools = real_table("chem97_schools")
    strata = gp.Strata(schools["X"], schools["K"], size=schools["K"]).thin(0.15, rng=1)
    fit = gp.fit_dp(strata, draws=100, rng=1)
    assert fit.estimate == pytest.approx(0.4303, abs=3 * fit.draws.std())
    assert fit.credible_interval().low > 0.3511  # the mean over schools


def test_fixed_hyperparameters_are_not_sampled():
    prior = gp.DPPrior(concentration=np.int8(2), slope=0, p_centre=(-1, 1))
    fit = gp.fit_dp(gp.Strata([1], [2]), prior=prior, draws=10, rng=1)
    assert set(fit.trace["posterior"].data_vars) == {
        "mean_p", "rate_centre", "rate_spread", "p_centre", "p_spread"
    }  # fmt: skip


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concentration": 0}, "concentration must be above 0"),
        ({"p_spread": (1, -1)}, "p_spread must be finite"),
        ({"p_centre": np.nan}, "p_centre must be finite"),
        ({"p_centre": 1000}, "p_centre must stay between"),
        ({"slope": (1, 2, 3)}, "slope must be a number or a pair"),
        ({"size_bend": -1}, "size_bend must be a number from 0"),
    ],
)
def test_bad_priors(options, message):
    with pytest.raises(ValueError, match=message):
        gp.DPPrior(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "gibs"}, "sampler must be"),
        ({"sample": gp.Strata([1], [2], 3), "min_rate": 1}, "some did not respond"),
        ({"chains": 0}, "chains must be"),
        ({"draws": 2.5}, "draws must be"),
        ({"components": 1}, "components must be"),
        ({"draws": 10**6, "components": 2000}, "too many"),
        ({"prior": {"concentration": 1}}, "prior must be a DPPrior"),
        ({"sample": gp.PoissonCounts([1, 2])}, "needs Strata or Attempts; got PoissonCounts"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gp.fit_dp(**{"sample": gp.Strata([1], [2]), **options})
