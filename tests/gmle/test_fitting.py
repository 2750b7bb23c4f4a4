import gc
import weakref

import cvxpy as cp
import numpy as np
import pytest

import gmle_ppl as gp
from gmle_ppl.simulation import Design, paper_designs, run_study
from gmle_ppl.solvers import anchored
from gmle_ppl.solvers.canonical import nearest_optimum
from gmle_ppl.solvers.likelihood import DenseLikelihood
from tests.oracles import cell_likelihood, paper_em

METHODS = ["anchored", "em", "exact"]


def test_em_is_the_papers_recipe(paper_strata):
    fit = gp.fit_gmle(paper_strata, method="em")
    assert fit.estimate == pytest.approx(paper_em(paper_strata, on_rows=False), abs=1e-10)
    assert not fit.converged


@pytest.mark.parametrize("method", METHODS)
def test_the_log_likelihood_is_that_of_the_reported_mixing(paper_strata, method):
    fit = gp.fit_gmle(paper_strata, method=method)
    mixing = fit.mixing
    likelihood, counts, _ = cell_likelihood(paper_strata, mixing["rate"].values, mixing["p"].values)
    assert fit.log_likelihood == pytest.approx(counts @ np.log(likelihood @ mixing.values))
    assert (
        gp.solve_weights(likelihood, counts).log_likelihood <= fit.log_likelihood + fit.gap + 1e-8
    )


def test_exact_is_certified_on_a_large_grid(paper_strata):
    coarse, fine = (gp.fit_gmle(paper_strata, method="exact", grid=n) for n in (40, 200))
    assert max(coarse.gap, fine.gap) < 1e-4
    assert fine.log_likelihood == pytest.approx(coarse.log_likelihood, abs=0.1)


def test_exact_picks_the_optimum_nearest_the_reference():
    # With kappa = 1 every G with the right three probabilities is optimal, from 0.15 to 0.65.
    strata = gp.Strata([1] * 150 + [0] * 850, [1] * 500 + [0] * 500, 1)
    estimates = [gp.fit_gmle(strata, method="exact", grid=n).estimate for n in (30, 40, 61)]
    assert estimates == pytest.approx([0.3] * 3, abs=0.003)


def test_the_canonical_optimum_is_the_projection_of_the_reference():
    rng = np.random.default_rng(0)
    matrix = rng.dirichlet(np.ones(4), 30).T
    truth, prior = rng.dirichlet(np.ones(30), 2)
    unknown = cp.Variable(30)
    divergence = cp.Minimize(cp.sum(cp.rel_entr(unknown, prior)))
    cp.Problem(divergence, [matrix @ unknown == matrix @ truth]).solve(cp.CLARABEL)
    found = nearest_optimum(DenseLikelihood(matrix), 500 * matrix @ truth, prior, 1e-4)
    assert found == pytest.approx(unknown.value, abs=1e-4)


@pytest.mark.parametrize("cells", [6, 150])
def test_anchored_solver_matches_a_general_optimiser(cells):
    rng = np.random.default_rng(cells)
    matrix, counts = rng.random((cells, 12)) ** 4, rng.integers(1, 50, cells).astype(float)
    prior = rng.dirichlet(np.ones(12))
    unknown = cp.Variable(12)
    objective = counts @ cp.log(matrix @ unknown) - 5 * cp.sum(cp.rel_entr(unknown, prior))
    cp.Problem(cp.Maximize(objective / counts.sum()), [cp.sum(unknown) == 1]).solve(cp.CLARABEL)
    weights, gap = anchored.solve_anchored(DenseLikelihood(matrix), counts, prior, 5.0)
    assert gap < 1e-4
    assert weights == pytest.approx(unknown.value, abs=1e-3)


def test_a_rare_outcome_is_not_pulled_toward_one_half():
    def parameters(rng, n):
        return rng.uniform(0.2, 0.7, n), np.full(n, 0.05)

    design = Design.from_parameters("rare", parameters, 1000, invited=1, truth=0.05)
    study = run_study([design], ["gmle_point", "gmle_em"], repetitions=30, rng=1).isel(design=0)
    assert abs(study["bias"][0]) < 4 * study["bias_mcse"][0]
    assert study["bias"][1] > 0.08


def test_the_default_removes_most_of_the_naive_bias():
    study = run_study(paper_designs(1)[2:], ["naive", "gmle_point"], repetitions=30, rng=2)
    naive, gmle = study["rmse"].values[0]
    assert gmle < naive / 3


def test_em_leaves_a_start_with_zero_weights(binomial_strata):
    fit = gp.fit_gmle(binomial_strata, method="em", grid=5, steps=20_000, start=np.eye(25)[0])
    axis = np.linspace(0, 1, 5)
    best = gp.fit_gmle(binomial_strata, method="exact", grid={"rate": [*axis, 0.5], "p": axis})
    assert fit.log_likelihood == pytest.approx(best.log_likelihood, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method must be"),
        ({"steps": 5}, "steps applies to method='em'"),
        ({"method": "em", "steps": 0}, "steps must be"),
        ({"penalty": -1}, "penalty must be"),
        ({"grid": 1.5}, "grid must be"),
        ({"grid": 10**6}, "limit"),
        ({"grid": {"p": [0.5]}}, "needs the axes"),
        ({"grid": {"rate": [1], "p": [2]}}, "axis 'p'"),
        ({"grid": {"rate": [0], "p": [0.5]}}, "no atom on the grid can produce"),
    ],
)
def test_bad_options_are_named(poisson_strata, options, message):
    with pytest.raises(ValueError, match=message):
        gp.fit_gmle(poisson_strata, **options)


def test_a_fit_is_freed_without_the_garbage_collector():
    strata = gp.Strata([1, 0, 2, 3], [2, 0, 5, 4], size=[3, 4, 9, 20])
    gc.disable()
    try:
        fit = gp.fit_gmle(strata)
        fit.confidence_interval()
        space = weakref.ref(fit.space)
        del fit
        assert space() is None
    finally:
        gc.enable()
