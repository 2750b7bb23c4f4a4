"""One Markov chain of the compiled sampler: where it starts, and how it moves."""

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.entry import advance
from gmle_ppl.bayes.kernel.layout import RATE, Motion, P, Pools, Workspace
from gmle_ppl.bayes.problem import Problem, Regression, aligned_table
from gmle_ppl.gmle.normal_fit import fit_normal
from gmle_ppl.grouping import group_index

_FIRST_STEP = 1.0  # too long, since tuning shortens a step far faster than it lengthens one
_REGRESSION_LEAPS = (3, 6)
_MOST_WHITENED = 400
_LEAST_EIGENVALUE = 0.02
_POOL_WIDTH = 3.5


class Start:
    """What the chains of a problem share: its fit with a normal G, and what that says of scales.

    Started at 0, effects that large counts pin down would be taken up by G's atoms for good.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, cells = problem, problem.cells
        self.modes, self.log_spreads, self.information, self.whitening = [], [], [], []
        normal = fit_normal(problem.model) if problem.has_terms else None
        for link, regression in enumerate(problem.regressions):
            mode, spreads, weights = np.zeros(0), np.zeros(0), np.zeros(len(cells))
            if normal and regression.terms:
                places = {(i, term.label): j for j, (i, term) in enumerate(normal.matrix.blocks)}
                own = [places[link, term.label] for term in regression.terms]
                blocks, data = list(normal.matrix.blocks.values()), cells[normal.names[link]]
                mode = np.concatenate([normal.coefficients[blocks[j]] for j in own])
                spreads = normal.spreads[own]
                links = normal.offsets[link, problem.order] + normal.intercepts[link]
                each = data.family.derivatives(data.total, data.exposure, links)[1]
                weights = cells.counts * each
            centre_sd = problem.form.prior[at.SD, at.RATE_CENTRE + link]
            information, whitening = _scales(regression, weights, spreads, centre_sd)
            self.modes.append(mode)
            self.log_spreads.append(np.log(spreads))
            self.information.append(information)
            self.whitening.append(whitening)

    def position(self, components: int, rng: np.random.Generator) -> FloatArray:
        """Return effects near their mode, and atoms near randomly chosen cells."""
        problem, cells = self.problem, self.problem.cells
        position = problem.draw_prior(components, 1, rng)[0]
        free = problem.split(position)
        free["hyper_z"] *= 0.5
        for link, regression in enumerate(problem.regressions):
            spread_z, effect_z = (free[name] for name in regression.variables)
            mean, sd = regression.prior
            scores = (self.log_spreads[link] - mean) / sd.clip(1e-9)
            spread_z[:] = scores.clip(-3, 3) + spread_z / 4
            spread = regression.spreads(free)
            noise = rng.standard_normal(spread.size) / np.sqrt(self.information[link] + spread**-2)
            effect_z[:] = (self.modes[link] + noise) / spread
        rows = rng.choice(len(cells), components, p=cells.counts / cells.counts.sum())
        data = [each.select(rows) for each in (problem.response, problem.outcome)]
        links = np.array([each.family.rough_link(each.total, each.exposure) for each in data])
        links += rng.standard_normal(links.shape) / np.sqrt(data[P].exposure + 4)
        links -= np.concatenate(problem.offsets(problem.mixtures(position).effect[None], rows))
        hypers = problem.hyperparameters(position)
        free["rate_z"][:] = (links[RATE] - hypers[at.RATE_CENTRE]) / np.exp(hypers[at.RATE_SPREAD])
        excess = links[P] - hypers[at.P_CENTRE] - hypers[at.SLOPE] * free["rate_z"]
        free["p_z"][:] = excess / np.exp(hypers[at.P_SPREAD])
        return position


def _scales(
    regression: Regression, weights: FloatArray, spreads: FloatArray, centre_sd: float
) -> tuple[FloatArray, FloatArray]:
    """Return each effect's information, and the inverse root of the correlation of a link's move.

    A key, its trend and its composition can all explain the same thing, and with large counts they
    then move only together. With very many effects the matrix would cost more than it saves.
    """
    rows, levels = regression.indicators, regression.loadings.shape[0]
    others = sparse.csr_array(([centre_sd], ([0], [0])), (levels, 1 + spreads.size))
    loadings = sparse.hstack([others, regression.loadings], format="csr")
    through = (rows.T * weights) @ rows
    uncentred = loadings[1:, 1 + spreads.size :]
    information = ((through[1:, 1:] @ uncentred) * uncentred).sum(axis=0)
    information -= (through[[0], 1:] @ uncentred).toarray()[0] ** 2 / max(weights.sum(), 1e-300)
    if not 0 < information.size <= _MOST_WHITENED:
        return information.clip(0), np.empty((0, 0))
    # The spreads may fall, which stiffens the prior.
    precision = np.append(np.ones(1 + spreads.size), (spreads[regression.term_of] / 2) ** -2)
    fisher = (loadings.T @ through @ loadings).toarray() + np.diag(precision)
    roots = np.sqrt(fisher.diagonal())
    values, vectors = np.linalg.eigh(fisher / np.outer(roots, roots))
    return information.clip(0), vectors / np.sqrt(values + _LEAST_EIGENVALUE) @ vectors.T


class Chain:
    """A position, its tuning and its own random numbers. `leaps` are those of G's move."""

    def __init__(self, start: Start, components: int, rng: np.random.Generator) -> None:
        self.start, self.problem, self.rng = start, start.problem, rng
        self.leaps = _default_leaps(self.problem)
        self._allocate(components)
        self.move_to(start.position(components, rng))

    def _allocate(self, components: int) -> None:
        problem, counts = self.problem, self.problem.columns[at.COUNT]
        self.components = components
        self.form, self.terms, table, members = problem.for_kernel(
            components, np.arange(counts.size), counts
        )
        atoms, given = np.zeros((at.ATOM_FIELDS, components)), np.zeros((at.GIVEN, len(members)))
        self.work = Workspace(table, atoms, np.zeros(at.HYPERS), members, given)
        self.pools = _pools(problem, components)
        self._motions = []
        for link, terms in enumerate(self.terms):
            terms.effects[at.INFORMATION] = self.start.information[link]
            size = terms.prior.shape[1] + terms.term_of.size
            self._motions.append(_motion(size, self.start.whitening[link], _REGRESSION_LEAPS[link]))
        self._motions.append(_motion(at.HYPERS + 3 * components - 1, np.empty((0, 0)), 0))

    def move_to(self, position: FloatArray) -> None:
        """Take a new position, and give the table its offsets."""
        self.position, problem, table = position, self.problem, self.work.table
        if problem.has_terms:
            rows = np.arange(table.shape[1]).clip(max=len(problem.cells) - 1)
            offsets = np.array(problem.offsets(problem.mixtures(position).effect, rows))
            table[at.OFFSET : at.FACTOR + 2] = np.vstack([offsets, np.exp(offsets)])

    @property
    def cost(self) -> int:
        """The work in one draw, in likelihood terms. Unlike a clock, it keeps runs reproducible."""
        rows = self.pools.table if self.problem.has_terms else self.work.table
        # The sticks cost about as much as 32 cells.
        leap = (int(np.count_nonzero(rows[at.COUNT])) + 32) * self.components
        return leap * self.leaps + 4 * self.work.table.size

    def run(self, draws: int, *, tuning: bool) -> FloatArray:
        """Return the next positions, one a row, each followed by its chance of acceptance."""
        found = np.empty((draws, self.position.size + 1))
        # Scales and step can be learned from shorter moves.
        leaps = -(-self.leaps // 2) if tuning else self.leaps
        motions = (*self._motions[:2], self._motions[2]._replace(leaps=leaps))
        advance(
            self.form, self.terms, self.work, self.pools, motions, self.position, tuning, self.rng,
            found,
        )  # fmt: skip
        return found

    def widen(self, components: int) -> None:
        """Break the last stick further, with new sticks and atoms from the prior."""
        wider = self.problem.draw_prior(components, 1, self.rng)[0]
        free = self.problem.split(wider)
        for name, values in self.problem.split(self.position).items():
            free[name][: values.size] = values
        self._allocate(components)
        self.move_to(wider)


def _motion(size: int, whitening: FloatArray, leaps: int) -> Motion:
    return Motion(np.ones((at.DYNAMICS, size)), whitening, np.full(2, _FIRST_STEP), leaps)


def _pools(problem: Problem, components: int) -> Pools:
    """Say which cells may pool. Without terms they are as few as they can be already.

    Pooling hides a variance of width^2 / 12 in the offsets, and the data know G's variance to about
    1 / sqrt(n). So the width shrinks as the fourth root of n. It also shrinks with a cell's own
    standard error, since precise cells see finer detail in G.
    """
    response, outcome = problem.response, problem.outcome
    rows = len(problem.cells) * problem.has_terms
    width = _POOL_WIDTH / problem.cells.counts[: problem.form.seen].sum() ** 0.25
    # A binary outcome says a quarter as much of its link as a count or a measurement does.
    precision = (4 + outcome.exposure) / (4 if problem.form.families[P] == at.BINOMIAL else 1)
    fineness = np.sqrt([4 + response.total, precision * (outcome.exposure > 0)]) / width
    root, origin = np.sqrt(outcome.exposure.clip(1)), np.zeros_like(fineness)
    keys = [response.total, 2 * root / width, 2 * outcome.total / root / width]
    keys.append(problem.floors.clip(-at.FURTHEST_LINK) * fineness[RATE])
    poisson = problem.form.families[RATE] == at.POISSON
    if poisson and not problem.form.floored:
        origin[RATE] = np.log(response.exposure)
    else:
        rest = response.exposure if poisson else response.exposure - response.total + 0.5
        keys.append(np.log(rest) * fineness[RATE])
    kind = group_index([outcome.exposure > 0, *map(np.rint, keys)])
    slots = np.empty((1 << (2 * rows).bit_length(), 2), np.int64)
    table = aligned_table(components, rows + -rows % at.LANES)
    return Pools(table, kind, origin, fineness, slots)


def _default_leaps(problem: Problem) -> int:
    """Choose the length of G's move.

    The step shrinks as the root of the number of observed strata, and the distance to cover grows
    with the share of the population whose own data say little about its p.
    """
    shares = np.bincount(problem.row_of_unit, problem.sample.target.shares)
    vague_share = shares @ (1 + problem.response.total) ** -2.0
    observed = problem.cells.counts[: problem.form.seen].sum()
    # With terms the target leans less on G, and shorter moves measure faster.
    length = 0.45 if problem.has_terms else 1.5
    return int(np.clip(1 + length * np.sqrt(observed * vague_share), 6, 400))
