"""The two compiled functions that Python calls."""

from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import entry_point
from gmle_ppl.bayes.kernel.density import evaluate, mean_p
from gmle_ppl.bayes.kernel.gibbs import sweep
from gmle_ppl.bayes.kernel.hamiltonian import Dynamics, move
from gmle_ppl.bayes.kernel.state import Workspace
from gmle_ppl.bayes.problem import Problem

STATISTICS = ("mean_p", "log_last_stick_weight", "acceptance_rate")


@entry_point
def advance(
    problem: Problem,
    position: FloatArray,
    work: Workspace,
    dynamics: Dynamics,
    leaps: int,
    tuning: bool,
    rng: Generator,
    positions: FloatArray,
    statistics: FloatArray,
) -> None:
    """Fill each row of `positions` and `statistics` after a Gibbs sweep and a Hamiltonian move."""
    evaluate(problem, position, work)
    for draw in range(positions.shape[0]):
        sweep(problem, position, work, rng)
        evaluate(problem, position, work)
        statistics[draw, 2] = move(problem, position, work, dynamics, leaps, tuning, rng)
        statistics[draw, 0] = mean_p(problem, position, work)
        statistics[draw, 1] = work.mixture.log_weight[-1]
        for j in range(position.size):
            positions[draw, j] = position[j]


@entry_point
def visit(problem: Problem, position: FloatArray, work: Workspace) -> float:
    """Fill the workspace for a position, and return mean p there."""
    evaluate(problem, position, work)
    return mean_p(problem, position, work)
