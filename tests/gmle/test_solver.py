import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmle_ppl as gp
from tests.oracles import cell_likelihood, conic_maximum, paper_grid, plain_em


@pytest.fixture
def problem(paper_strata):
    return cell_likelihood(paper_strata, *paper_grid(paper_strata, 20))[:2]


def true_gap(likelihood, counts, weights):
    return ((counts / (likelihood @ weights)) @ likelihood).max() - counts.sum()


def test_matches_a_conic_solver(problem):
    solution = gp.solve_weights(*problem)
    assert solution.log_likelihood == pytest.approx(conic_maximum(*problem), abs=2e-4)
    assert solution.converged
    assert true_gap(*problem, solution.weights) <= solution.gap + 1e-9 < 1e-4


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


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 60), st.floats(0.1, 30))
def test_any_matrix_is_solved_with_a_true_certificate(seed, cells, atoms, spread):
    rng = np.random.default_rng(seed)
    likelihood = np.exp(spread * rng.normal(size=(cells, atoms)))
    counts = 10 ** rng.uniform(-2, 5, cells)
    solution = gp.solve_weights(likelihood, counts)
    assert solution.weights.min() >= 0
    assert solution.weights.sum() == pytest.approx(1)
    assert true_gap(likelihood, counts, solution.weights) < 1e-4
    by_em = counts @ np.log(likelihood @ plain_em(likelihood, counts, 50))
    assert solution.log_likelihood >= by_em - 1e-4


@pytest.mark.parametrize(
    ("likelihood", "counts", "message"),
    [
        ([1, 2], None, "must be a matrix"),
        ([[1, -1]], None, "cell 0, atom 1"),
        ([[1, 1], [np.nan, 1]], None, "cell 1, atom 0"),
        ([[1, 1], [0, 0]], None, "cell 1 has likelihood 0"),
        ([[1, 1]], [1, 2], r"shape \(1,\)"),
        ([[1, 1]], [-1], "non-negative"),
        (np.broadcast_to(1.0, (10**5, 10**5)), None, "limit"),
    ],
)
def test_bad_matrices_are_named(likelihood, counts, message):
    with pytest.raises(ValueError, match=message):
        gp.solve_weights(likelihood, counts)
