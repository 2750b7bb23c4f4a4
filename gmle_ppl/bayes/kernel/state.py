"""The layout of a position, and the scratch arrays of one chain.

A position is one vector of the model's free variables, all unconstrained, in the order of
`variable_sizes`. Under the prior the sticks are logarithms of standard exponentials, and
everything else is standard normal.
"""

from typing import NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import compiled
from gmle_ppl.bayes.prior import HYPERPARAMETERS
from gmle_ppl.bayes.problem import Problem

HYPERS = len(HYPERPARAMETERS)
CONCENTRATION, RATE_CENTRE, RATE_SPREAD, P_CENTRE, P_SPREAD, SLOPE = range(HYPERS)


def variable_sizes(problem: Problem, components: int) -> dict[str, int]:
    """Return the length of each free variable, in order. Some are 0 without population sizes."""
    terms = problem.size_basis.shape[1]
    return {
        "hyper_z": HYPERS,
        "rate_size_z": terms,
        "p_size_z": terms,
        "population_z": int(problem.sized),
        "log_stick": components - 1,
        "rate_z": components,
        "p_z": components,
    }


def split_variables(problem: Problem, positions: FloatArray) -> dict[str, FloatArray]:
    """Return views of the free variables that exist, along the last axis of `positions`."""
    sizes = variable_sizes(problem, count_components(problem, positions))
    parts = np.split(positions, np.cumsum(list(sizes.values()))[:-1], axis=-1)
    return {name: part for name, part in zip(sizes, parts, strict=True) if sizes[name]}


def count_components(problem: Problem, positions: FloatArray) -> int:
    """Return the number of components that `positions` describe."""
    return (positions.shape[-1] - sum(variable_sizes(problem, 0).values())) // 3


def draw_prior(
    problem: Problem, components: int, draws: int, rng: np.random.Generator
) -> FloatArray:
    """Return independent positions from the prior, one a row."""
    positions = rng.standard_normal((draws, sum(variable_sizes(problem, components).values())))
    sticks = split_variables(problem, positions)["log_stick"]
    sticks[:] = np.log(rng.standard_exponential(sticks.shape))
    return positions


@compiled
def component_starts(position: FloatArray, components: int) -> tuple[int, int, int]:
    """Return where the sticks, the rate scores and the p scores begin."""
    end = position.size
    return end - 3 * components + 1, end - 2 * components, end - components


class Mixture(NamedTuple):
    """G at one position. Matrices are size groups by components.

    `hyper` is on the normal scale. Breaking stick h leaves ``exp(-decay[h])`` of what remained.
    Each normaliser is the function A of its link; see `Problem`.
    """

    hyper: FloatArray
    decay: FloatArray
    log_weight: FloatArray
    rate_link: FloatArray
    p_link: FloatArray
    rate_shift: FloatArray
    p_shift: FloatArray
    rate: FloatArray
    p: FloatArray
    rate_normaliser: FloatArray
    p_normaliser: FloatArray


class Membership(NamedTuple):
    """The chance that a unit of each cell is in each component: ``odds / total``.

    A cell's likelihood is ``exp(peak) * total``.
    """

    odds: FloatArray
    total: FloatArray
    peak: FloatArray


class Tally(NamedTuple):
    """Sufficient statistics of each component, drawn or expected. Matrices are by size group."""

    units: FloatArray
    successes: FloatArray
    trials: FloatArray
    exposure: FloatArray


class Workspace(NamedTuple):
    """Arrays that the kernel overwrites, so that it allocates nothing in its inner loops."""

    mixture: Mixture
    membership: Membership
    tally: Tally


def new_workspace(problem: Problem, components: int) -> Workspace:
    """Allocate the scratch arrays for one chain."""
    cells, groups = problem.counts.size, problem.size_basis.shape[0]
    return Workspace(
        Mixture(
            np.zeros(HYPERS),
            *np.zeros((4, components)),
            *np.zeros((2, groups)),
            *np.zeros((4, groups, components)),
        ),
        Membership(np.zeros((cells, components)), *np.zeros((2, cells))),
        Tally(np.zeros(components), *np.zeros((3, groups, components))),
    )
