"""The samplers against one another, exact enumeration and simulation from the prior."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from numba import njit
from scipy import stats
from scipy.special import betaln, expit

import gmle_ppl as gp
from benchmarks import posterior_calibration as calibration
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.bayes.kernel.density import evaluate, log_density, mean_p, set_gradient
from gmle_ppl.bayes.kernel.state import draw_prior, new_workspace, split_variables
from gmle_ppl.bayes.model import build_model
from gmle_ppl.bayes.problem import build_problem
from gmle_ppl.bayes.step import GibbsHMC


def assert_same_distribution(first, second):
    """The means, and the mean squared deviations, agree within four Monte Carlo errors."""
    centre = first.mean()
    for a, b in [(first, second), ((first - centre) ** 2, (second - centre) ** 2)]:
        assert abs(a.mean() - b.mean()) < 4 * np.hypot(diagnose(a)["mcse"], diagnose(b)["mcse"])


@njit
def kernel_values(problem, position, work):
    gradient = np.empty(position.size)
    evaluate(problem, position, work)
    set_gradient(problem, position, work, gradient)
    return log_density(problem, position, work), gradient, mean_p(problem, position, work)


def test_kernel_has_the_density_gradient_and_target_of_the_pymc_model(any_sample):
    # The low ceiling puts some of the positions above it.
    problem = build_problem(any_sample, gp.DPPrior(max_concentration=1.6))
    model = build_model(problem, 5)
    logp = model.logp()
    target = model.replace_rvs_by_values([model["mean_p"]])[0]
    variables = [
        model[name]
        for name in split_variables(problem, draw_prior(problem, 5, 1, np.random.default_rng(0)))
    ]
    reference = model.compile_fn(
        [logp, model.dlogp(variables), target], inputs=model.value_vars, mode="FAST_COMPILE"
    )
    offsets = []
    for position in draw_prior(problem, 5, 8, np.random.default_rng(0)):
        density, gradient, mean = kernel_values(problem, position, new_workspace(problem, 5))
        expected = reference(split_variables(problem, position))
        offsets.append(density - expected[0])
        np.testing.assert_allclose(gradient, expected[1], rtol=1e-7, atol=1e-7)
        assert mean == pytest.approx(expected[2], abs=1e-9)
    assert np.ptp(offsets) < 1e-7


@pytest.mark.parametrize("invited", [None, 4])
def test_tiny_case_matches_enumeration_of_every_allocation(invited):
    x, k = np.array([0, 3, 1, 0]), np.array([0, 4, 1, 3])
    alpha, components = 1.5, 3
    prior = gp.DPPrior(
        concentration=alpha, rate_centre=0.2, rate_spread=1, p_centre=-0.5, p_spread=1.2, slope=0.7
    )
    nodes, mass = np.polynomial.hermite_e.hermegauss(80)
    z, e = np.meshgrid(nodes, nodes)
    base = np.outer(mass, mass).ravel() / mass.sum() ** 2
    link, p = 0.2 + z.ravel(), expit(-0.5 + 0.7 * z + 1.2 * e).ravel()
    response = stats.poisson(np.exp(link)) if invited is None else stats.binom(invited, expit(link))
    likelihood = response.pmf(k[:, None]) * stats.binom.pmf(x[:, None], k[:, None], p)

    total = weighted = 0.0
    for allocation in map(np.array, product(range(components), repeat=x.size)):
        atoms = np.array([base * likelihood[allocation == h].prod(0) for h in range(components)])
        units = np.bincount(allocation, minlength=components)
        a, b = 1 + units[:-1], alpha + x.size - np.cumsum(units)[:-1]
        chance = np.exp(np.sum(betaln(a, b) - betaln(1, alpha))) * atoms.sum(axis=1).prod()
        weights = np.append(a / (a + b), 1) * np.append(1, np.cumprod(b / (a + b)))
        total += chance
        weighted += chance * weights @ (atoms @ p / atoms.sum(axis=1))

    fit = gp.fit_dp(gp.Strata(x, k, invited), prior=prior, components=3, draws=20_000, rng=1)
    assert fit.diagnostics["mcse"] < 0.001
    assert abs(fit.estimate - weighted / total) < 4 * fit.diagnostics["mcse"]


@pytest.mark.parametrize("model", calibration.MODELS)
def test_ranks_of_prior_draws_are_uniform(model):
    ranks = calibration.ranks(model, 60, np.random.default_rng(1), units=30, spacing=4)
    # Twenty tests in all, so a correct sampler fails one with chance 0.2%.
    assert min(map(calibration.uniformity, ranks.values())) > 1e-4


def test_nuts_agrees(paper_strata):
    strata = paper_strata.select(slice(None, None, 8))
    options = {"components": 12, "chains": 2, "rng": 1, "cores": 1}
    fast = gp.fit_dp(strata, draws=4000, **options)
    nuts = gp.fit_dp(strata, sampler="nuts", draws=700, tune=300, **options)
    assert nuts.diagnostics["sampler"] == "nuts"
    assert nuts.expect(lambda atoms: atoms["p"]) == pytest.approx(nuts.estimate, abs=1e-9)
    for name in ("mean_p", "slope", "concentration"):
        assert_same_distribution(*(fit.trace["posterior"][name].values for fit in (fast, nuts)))


def test_step_method_runs_in_pm_sample(posterior):
    with posterior.model:
        trace = pm.sample(
            800, tune=200, step=GibbsHMC(), chains=2, cores=1, random_seed=1,
            progressbar=False, compute_convergence_checks=False,
        )  # fmt: skip
    draws = trace["posterior"]["mean_p"].values
    assert not np.array_equal(*draws)
    assert 0.5 < trace["sample_stats"]["acceptance_rate"].mean() < 1
    assert_same_distribution(posterior.draws, draws)


def test_step_method_refuses_other_models():
    with pm.Model(), pytest.raises(ValueError, match="model of a Posterior"):
        GibbsHMC([pm.Normal("x")])
