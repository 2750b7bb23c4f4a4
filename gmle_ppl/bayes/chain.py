"""One Markov chain of the compiled sampler."""

import numpy as np
from scipy.special import logit

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.entry import advance
from gmle_ppl.bayes.kernel.hamiltonian import DYNAMICS
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Terms, Workspace
from gmle_ppl.bayes.problem import Problem, blank_members, blank_table
from gmle_ppl.bayes.variables import (
    count_components,
    draw_prior,
    mixtures_at,
    normal_forms,
    split_variables,
    spreads,
)
from gmle_ppl.terms.matrix import column_blocks

_NODES = 160
_MOST_WHITENED, _MOST_LOADINGS = 400, 5_000_000
_LEAST_EIGENVALUE = 0.02
_FIRST_STEP = 0.4
_FIRST_MOVE_TERMS = 1_500_000
"""Dear moves start short. Data with many cells have large counts, and seldom need long ones."""


class Chain:
    """A position, its tuning and its own random numbers."""

    def __init__(self, problem: Problem, position: FloatArray, rng: np.random.Generator) -> None:
        self.problem = problem
        self.rng = rng
        self._step, self._whitening = _FIRST_STEP, whitening(problem, position)
        self._place(position)

    def _place(self, position: FloatArray) -> None:
        self.position = position
        self.components = count_components(self.problem, position)
        self._terms, self._form, self._work = kernel_arrays(self.problem, self.components)
        self._dynamics = np.ones((DYNAMICS, position.size))
        nodes = self._work.nodes.shape[1]
        rows = self.problem.form.seen + nodes if nodes else len(self.problem.cells)
        # The sticks cost about as much as 32 cells.
        self._leap_cost = (rows + 32) * self.components
        affordable = max(_FIRST_MOVE_TERMS // self._leap_cost, 1)
        self.leaps = min(default_leaps(self.problem), affordable)

    @property
    def cost(self) -> int:
        """The work in one draw, in likelihood terms. Unlike a clock, it keeps runs reproducible."""
        return self._leap_cost * (self.leaps + 2) + 2 * self._work.table.size

    def run(self, draws: int, *, tuning: bool) -> FloatArray:
        """Return the next positions, one a row, each followed by its chance of acceptance."""
        problem, found = self.problem, np.empty((draws, self.position.size + 1))
        position = rescaled(problem, self.position, 1)
        # Scales and step can be learned from shorter moves.
        leaps = -(-self.leaps // 2) if tuning else self.leaps
        self._step = advance(
            problem.priors, self._terms, self._form, position, self._work, self._dynamics,
            self._whitening, self._step, leaps, tuning, self.rng, found,
        )  # fmt: skip
        self.position = rescaled(problem, position, -1)
        return rescaled(problem, found, -1)

    def widen(self, components: int) -> None:
        """Break the last stick further, with new sticks and atoms from the prior."""
        wider = draw_prior(self.problem, components, 1, self.rng)[0]
        variables = split_variables(self.problem, wider)
        for name, values in split_variables(self.problem, self.position).items():
            variables[name][: values.size] = values
        self._place(wider)


def rescaled(problem: Problem, positions: FloatArray, direction: int) -> FloatArray:
    """Return positions with their effects in the kernel's units, or with -1 back in the model's."""
    positions, first = positions.copy(), problem.layout.first_effect
    ratio = 1 + problem.priors.information * spreads(problem, positions) ** 2
    positions[..., first : first + ratio.shape[-1]] *= ratio ** (direction / 2)
    return positions


def kernel_arrays(problem: Problem, components: int) -> tuple[Terms, Form, Workspace]:
    """Allocate one chain's arrays."""
    counts, layout = problem.columns[at.COUNT], problem.layout
    terms, form, table = problem.for_kernel(components, np.arange(counts.size), counts)
    tabulated = form.poisson and not problem.floors.any() and counts.size - form.seen > 2 * _NODES
    work = Workspace(
        table,
        blank_table(_NODES, components) if tabulated else np.empty((0, 0)),
        np.zeros((at.ATOM_FIELDS, components)),
        np.zeros(layout.first_effect + layout.term_of.size),
        blank_members(counts, components),
    )
    return terms, form, work


def whitening(problem: Problem, position: FloatArray) -> FloatArray:
    """Return the inverse root of the Fisher correlation of a position's entries before the sticks.

    A trend, a bend and the coupling can all explain the same thing, and with large counts they then
    move only together. With very many effects the matrix would cost more than it saves.
    """
    layout, rows = problem.layout, np.arange(problem.form.seen)
    first, effects = layout.first_effect, layout.term_of.size
    if not 0 < effects <= min(_MOST_WHITENED, _MOST_LOADINGS / rows.size):
        return np.empty((0, 0))
    mixture, sd = mixtures_at(problem, position), problem.priors.normal[at.SD]
    loadings = np.zeros((2, first + effects, rows.size))
    loadings[:, first:] = layout.shifts(np.eye(effects), mixture.coupling, rows)
    loadings[RATE, at.RATE_CENTRE], loadings[P, at.P_CENTRE] = sd[at.RATE_CENTRE], sd[at.P_CENTRE]
    loadings[P, at.COUPLING] = sd[at.COUPLING] * mixture.effect @ loadings[RATE, first:]
    # The spreads may fall, which stiffens the prior.
    loadings[:, first:] *= spreads(problem, position)[:, None] / 2
    loadings *= np.sqrt(problem.information[:, None, rows])
    fisher = np.eye(first + effects) + sum(link @ link.T for link in loadings)
    roots = np.sqrt(fisher.diagonal())
    values, vectors = np.linalg.eigh(fisher / np.outer(roots, roots))
    return vectors / np.sqrt(values + _LEAST_EIGENVALUE) @ vectors.T


def default_leaps(problem: Problem) -> int:
    """Choose the trajectory's length.

    The step shrinks as the root of the number of observed strata, and the distance to cover grows
    with the share of the population whose own data say little about its p.
    """
    cells, aim = problem.cells, problem.sample.target
    vague_share = np.bincount(problem.row_of_unit, aim.shares) @ (1 + cells["trials"]) ** -2.0
    observed = cells.counts[: problem.form.seen].sum()
    # With terms the target leans less on G, and shorter moves measure faster.
    length = 0.55 if problem.design.covariates else 0.85 if problem.layout.terms else 1.5
    least = 10 if problem.layout.terms else 6
    return int(np.clip(1 + length * np.sqrt(observed * vague_share), least, 400))


def starting_position(problem: Problem, components: int, rng: np.random.Generator) -> FloatArray:
    """Start the effects at the regression's mode, and the atoms near randomly chosen cells."""
    position = draw_prior(problem, components, 1, rng)[0]
    position[: problem.layout.first_effect] *= 0.5
    variables, cells = split_variables(problem, position), problem.cells
    rows = rng.choice(len(cells), components, p=cells.counts / cells.counts.sum())
    shifts = _start_effects(problem, position, rows)
    events, chances = (
        problem.columns[field : field + 2, rows] for field in (at.EVENTS, at.CHANCES)
    )
    poisson = problem.form.poisson
    rate = (events[RATE] + 0.5) / (chances[RATE] + (not poisson))
    links = np.array(
        [np.log(rate) if poisson else logit(rate), logit((events[P] + 0.5) / (chances[P] + 1))]
    )
    links += rng.standard_normal(links.shape) / np.sqrt(chances[P] + 4) - shifts
    hyper = normal_forms(problem, position)
    z = (links[RATE] - hyper[at.RATE_CENTRE]) / np.exp(hyper[at.RATE_SPREAD])
    p_excess = links[P] - hyper[at.P_CENTRE] - hyper[at.SLOPE] * z
    variables["rate_z"][:], variables["p_z"][:] = z, p_excess / np.exp(hyper[at.P_SPREAD])
    return position


def _start_effects(problem: Problem, position: FloatArray, rows: np.ndarray) -> FloatArray:
    """Set the regression's part of a position, and return the shifts of some rows.

    Started at 0, effects that large counts pin down would be taken up by G's atoms for good.
    """
    layout, regression = problem.layout, problem.regression
    if not layout.terms or regression is None:
        return np.zeros((2, rows.size))
    design = problem.sample.design
    fitted: dict[tuple[int, str], list[FloatArray]] = {}
    for link, terms, fit in (
        (RATE, design.response, regression.response),
        (P, design.outcome, regression.outcome),
    ):
        blocks = column_blocks(terms)
        parts = [fit.coefficients[blocks[term]] for term in terms]
        fitted |= {
            (link, t.label): pair for t, *pair in zip(terms, parts, fit.spreads, strict=True)
        }
    effects, modes = zip(*(fitted[link, term.label] for link, term in layout.terms), strict=True)
    variables, (mean, sd) = split_variables(problem, position), problem.priors.normal
    scores = (np.log(modes) - mean[at.SPREADS :]) / sd[at.SPREADS :].clip(1e-9)
    variables["spread_z"][:] = scores.clip(-3, 3) + variables["spread_z"] / 2
    coupling = regression.outcome.coefficients[-2] * (sd[at.COUPLING] > 0)
    variables["coupling_z"][:] = coupling / max(sd[at.COUPLING], 1e-9)
    spread = spreads(problem, position)
    noise = variables["effect_z"] / np.sqrt(problem.priors.information + spread**-2)
    effect = np.concatenate(effects) + noise
    variables["effect_z"][:] = (effect / spread).clip(-10, 10)
    return np.concatenate(layout.shifts(variables["effect_z"][None] * spread, coupling, rows))
