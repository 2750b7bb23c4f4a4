import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, minimize

import gmle_ppl as gp
from gmle_ppl.solvers.exact import maximise
from gmle_ppl.solvers.likelihood import from_log_factors
from tests.oracles import cell_likelihood, conic_maximum, paper_grid, plain_em


@pytest.fixture
def problem(paper_strata):
    return cell_likelihood(paper_strata, *paper_grid(paper_strata, 20))[:2]


def planted(rng, cells, atoms, spread):
    """A problem and its maximum, by Gibbs' inequality: some mixture matches the counts exactly."""
    chances = np.exp(spread * rng.normal(size=(cells, atoms)))
    chances /= chances.sum(axis=0)
    shares = chances @ rng.dirichlet(np.full(atoms, 0.2))
    counts, scales = 10 ** rng.uniform(0, 6) * shares, 10 ** rng.uniform(-30, 30, cells)
    worse = chances[:, ::-1] * rng.uniform(size=(cells, atoms))
    return np.hstack([worse, chances]) * scales[:, None], counts, counts @ np.log(shares * scales)


def test_matches_a_conic_solver(problem):
    solution = gp.solve_weights(*problem)
    assert solution.log_likelihood == pytest.approx(conic_maximum(*problem), abs=2e-4)
    assert solution.converged


@pytest.mark.parametrize("tolerance", [30, 3, 0.3])
def test_the_gap_of_an_unfinished_solution_bounds_its_shortfall(problem, tolerance):
    likelihood, counts = problem
    solution = gp.solve_weights(likelihood, counts, tolerance=tolerance)
    shortfall = conic_maximum(*problem) - counts @ np.log(likelihood @ solution.weights)
    assert shortfall - 2e-4 <= solution.gap <= tolerance


def test_factors_tilts_and_warm_starts_match_a_general_optimiser():
    rng = np.random.default_rng(0)
    likelihood = from_log_factors(list(2 * rng.normal(size=(2, 90, 6))))
    counts, tilt = rng.uniform(1, 3, 90), 40 * rng.normal(size=36)

    def loss(weights):
        return -(counts @ np.log(likelihood.matrix @ weights) + tilt @ weights) / counts.sum()

    oracle = minimize(
        loss,
        np.full(36, 1 / 36),
        method="SLSQP",
        bounds=Bounds(1e-14, 1),
        constraints=LinearConstraint(np.ones(36), 1, 1),
        tol=1e-12,
    )
    assert oracle.success
    for start in (None, maximise(likelihood, counts).weights):
        solution = maximise(likelihood, counts, tilt=tilt, start=start)
        assert loss(solution.weights) == pytest.approx(oracle.fun, abs=1e-4 / counts.sum())


def test_awkward_matrices_have_the_same_optimum(problem):
    likelihood, counts = problem
    best = gp.solve_weights(likelihood, counts).log_likelihood
    atoms = likelihood.shape[1]
    repeated_and_useless = np.hstack([likelihood, np.zeros((counts.size, 7)), likelihood])
    impossible_and_unseen = np.vstack([likelihood, np.zeros(atoms)]), np.append(counts, 0)
    for solution in (
        gp.solve_weights(repeated_and_useless, counts),
        gp.solve_weights(*impossible_and_unseen),
        gp.solve_weights(likelihood, counts, start=np.eye(atoms)[0]),
        gp.solve_weights(likelihood, counts, start=np.ones(atoms)),
    ):
        assert solution.converged
        assert solution.log_likelihood == pytest.approx(best, abs=1e-4)
    tiny = gp.solve_weights(likelihood * 1e-290, counts)
    assert tiny.log_likelihood - counts.sum() * np.log(1e-290) == pytest.approx(best, abs=1e-4)


def test_an_unreachable_tolerance_is_not_called_converged(problem):
    solution = gp.solve_weights(problem[0], problem[1] * 1e14)
    assert solution.converged == (solution.gap <= 1e-4)
    assert solution.gap < 1e-9 * 1e14 * problem[1].sum()


@given(st.integers(0, 2**32), st.integers(1, 120), st.integers(1, 60), st.floats(0.1, 30))
def test_a_planted_maximum_is_found_and_never_beyond_the_gap(seed, cells, atoms, spread):
    likelihood, counts, best = planted(np.random.default_rng(seed), cells, atoms, spread)
    for tolerance in (1e-4, counts.sum() / 10):
        solution = gp.solve_weights(likelihood, counts, tolerance=tolerance)
        reached = counts @ np.log(likelihood @ solution.weights)
        rounding = 1e-12 * counts.sum()
        assert solution.log_likelihood == pytest.approx(reached, abs=rounding)
        assert best - reached - rounding <= solution.gap <= tolerance


@given(st.integers(0, 2**32), st.integers(1, 120), st.integers(1, 60), st.floats(0.1, 30))
def test_any_matrix_is_solved_at_least_as_well_as_by_em(seed, cells, atoms, spread):
    rng = np.random.default_rng(seed)
    likelihood = np.exp(spread * rng.normal(size=(cells, atoms)))
    counts = 10 ** rng.uniform(-2, 5, cells)
    solution = gp.solve_weights(likelihood, counts)
    assert solution.weights.min() >= 0
    assert solution.weights.sum() == pytest.approx(1)
    assert solution.converged
    by_em = counts @ np.log(likelihood @ plain_em(likelihood, counts, 50))
    assert solution.log_likelihood >= by_em - 1e-4


@pytest.mark.parametrize(
    ("likelihood", "counts", "message"),
    [
        ([1, 2], None, "must be a matrix"),
        ([[1, -1]], None, "cell 0, atom 1"),
        ([[1, 1], [np.nan, 1]], None, "cell 1, atom 0"),
        ([[1, 1], [0, 0]], None, "cell 1 has likelihood 0"),
        ([[0, 0], [1, 1], [0, 0]], [0, 1, 1], "cell 2 has likelihood 0"),
        ([[1, 1]], [1, 2], r"shape \(1,\)"),
        ([[1, 1]], [-1], "non-negative"),
        (np.broadcast_to(1.0, (10**5, 10**5)), None, "limit"),
    ],
)
def test_bad_matrices_are_named(likelihood, counts, message):
    with pytest.raises(ValueError, match=message):
        gp.solve_weights(likelihood, counts)
