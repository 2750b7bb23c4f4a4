"""One Markov chain of the compiled sampler."""

import numpy as np
from scipy.special import logit

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import state
from gmle_ppl.bayes.kernel.entry import STATISTICS, advance
from gmle_ppl.bayes.kernel.hamiltonian import new_dynamics
from gmle_ppl.bayes.problem import Problem

_FIRST_MOVE_TERMS = 1_000_000
"""Dear moves start short. Data with many cells have large counts, and seldom need long ones."""


class Chain:
    """A position, its tuning and its own random numbers."""

    def __init__(self, problem: Problem, position: FloatArray, rng: np.random.Generator) -> None:
        self.problem = problem
        self.rng = rng
        self._place(position)

    def _place(self, position: FloatArray) -> None:
        self.position = position
        self.components = state.count_components(self.problem, position)
        self._work = state.new_workspace(self.problem, self.components)
        self._dynamics = new_dynamics(position.size)
        # A size group's atoms cost about as much as 8 cells, and the sticks as much as 16.
        rows = self.problem.counts.size + 8 * self.problem.size_basis.shape[0] + 16
        self._terms = rows * self.components
        self.leaps = min(default_leaps(self.problem), max(_FIRST_MOVE_TERMS // self._terms, 1))

    @property
    def cost(self) -> int:
        """The work in one draw, in likelihood terms. Unlike a clock, it keeps runs reproducible."""
        return self._terms * (self.leaps + 4)

    def run(self, draws: int, *, tuning: bool) -> tuple[FloatArray, FloatArray]:
        """Return the next positions and their `STATISTICS`, one draw a row."""
        positions = np.empty((draws, self.position.size))
        statistics = np.empty((draws, len(STATISTICS)))
        advance(
            self.problem, self.position, self._work, self._dynamics,
            self.leaps, tuning, self.rng, positions, statistics,
        )  # fmt: skip
        return positions, statistics

    def widen(self, components: int) -> None:
        """Break the last stick further, with new sticks and atoms from the prior."""
        wider = state.draw_prior(self.problem, components, 1, self.rng)[0]
        variables = state.split_variables(self.problem, wider)
        for name, values in state.split_variables(self.problem, self.position).items():
            variables[name][: values.size] = values
        self._place(wider)


def default_leaps(problem: Problem) -> int:
    """Choose the trajectory's length.

    The step shrinks as the root of the number of observed strata, and the distance to cover grows
    with the share of the population whose own data say little about its p.
    """
    vague_share = problem.share @ (1 + problem.trials) ** -2.0
    observed = problem.counts[problem.trials > 0].sum()
    # With sizes the target leans on each stratum's own data, and shorter moves measure faster.
    length = 0.6 if problem.sized else 1.2
    return int(np.clip(1 + length * np.sqrt(observed * vague_share), 1, 400))


def starting_position(problem: Problem, components: int, rng: np.random.Generator) -> FloatArray:
    """Draw from the prior, but put the atoms near randomly chosen cells."""
    position = state.draw_prior(problem, components, 1, rng)[0]
    variables = state.split_variables(problem, position)
    for name in {"rate_size_z", "p_size_z"} & variables.keys():
        variables[name] *= 0.1
    cells = rng.choice(problem.counts.size, components, p=problem.counts / problem.counts.sum())
    trials, exposure = problem.trials[cells], problem.exposure[cells]
    rate = (trials + 0.5) / (exposure + (not problem.poisson))
    rate_link = np.log(rate) if problem.poisson else logit(rate)
    p_link = logit((problem.successes[cells] + 0.5) / (trials + 1))
    noise = rng.standard_normal((2, components)) / np.sqrt(trials + 4)
    variables["hyper_z"] *= 0.5
    hyper = problem.hyper_mean + problem.hyper_sd * variables["hyper_z"]
    z = (rate_link + noise[0] - hyper[state.RATE_CENTRE]) / np.exp(hyper[state.RATE_SPREAD])
    p_excess = p_link + noise[1] - hyper[state.P_CENTRE] - hyper[state.SLOPE] * z
    variables["rate_z"][:] = z
    variables["p_z"][:] = p_excess / np.exp(hyper[state.P_SPREAD])
    return position
