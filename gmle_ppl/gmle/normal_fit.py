"""Stage 1: the terms and a normal G, by one marginal likelihood. With G at a point it is MRP."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl import priors
from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.families import Statistic
from gmle_ppl.gmle.quadrature import (
    STANDARD,
    Nodes,
    moments,
    place_nodes,
    root_of,
    score_maps,
    squared_distance,
)
from gmle_ppl.intervals.delta import Expansion
from gmle_ppl.model import Model, shared
from gmle_ppl.solvers.threads import one_blas_thread
from gmle_ppl.terms.matrix import Covariance, ModelMatrix, effects_table

if TYPE_CHECKING:
    import pandas as pd

_MAX_STEPS = 200
_UNDAMPED_STEPS, _DAMPING = 30, 0.9
_LONGEST_STEP = 1.0
# The search ends when a step is this long in standard errors, and in the logarithm of a spread.
_CLOSE, _CLOSE_SPREAD = 0.1, 0.005
_CELLS_AT_ONCE = 4096
_FAR = 4.0  # standard deviations


@dataclass(frozen=True, eq=False)
class NormalFit:
    """The mode of the terms' `coefficients` and of G's `parameters`, with each term's spread.

    `names` are the modelled parameters, one a link. `parameters` are the links' intercepts and
    then, unless G is a point, log sd(u), the slope of v on u's standard score, and log sd(v | u).
    `spreads` follow ``matrix.blocks``. `covariance` allows for their being estimates.
    """

    model: Model
    names: tuple[str, ...]
    matrix: ModelMatrix
    coefficients: FloatArray
    parameters: FloatArray
    spreads: FloatArray
    covariance: Covariance
    converged: bool

    @property
    def intercepts(self) -> FloatArray:
        """The mean of G in each link."""
        return self.parameters[: len(self.names)]

    @property
    def root(self) -> FloatArray:
        """The lower triangular root of G's covariance."""
        return root_of(self.parameters)

    @cached_property
    def offsets(self) -> FloatArray:
        """The sum of the terms, links by cells."""
        return self.matrix.offsets(self.coefficients)

    @cached_property
    def cells(self) -> Cells:
        """The model's cells, with their offsets if it has terms."""
        cells = self.model.cells
        for name, offset in zip(self.names, self.offsets, strict=True):
            cells = cells.replace(name, offset=offset) if self.matrix.width else cells
        return cells

    def expansion(self, value: Callable[[Atoms], FloatArray], at_hand: bool) -> Expansion:
        """Return the moments of a function in each cell, given its data if `at_hand`.

        The derivative of a posterior mean is the function's posterior covariance with the score.
        """
        data, parts = [self.model.cells[name] for name in self.names], []
        if not at_hand:
            data = [each.replace(total=0 * each.total, exposure=0 * each.total) for each in data]
        centres, to_score = self.offsets + self.intercepts[:, None], score_maps(self.root)[0]
        starts = _first_modes(data, centres) if at_hand else centres
        for rows in _chunks(np.arange(len(self.model.cells))):
            own = [each.select(rows) for each in data]
            x, links, weights = place_nodes(own, centres[:, rows], self.root, starts[:, rows])
            means = [each.family.mean(link) for each, link in zip(own, links, strict=True)]
            atoms = dict(zip(self.names, np.broadcast_arrays(*means), strict=True))
            axes = tuple(range(len(data)))
            values = value(atoms)
            mean = (weights * values).sum(axis=axes)
            weighted = weights * (values - mean)
            gradient = to_score @ moments(Nodes(x, links, weighted), len(data))
            parts.append((mean, (weighted * (values - mean)).sum(axis=axes), gradient))
        mean, variance, gradient = (np.hstack(each) for each in zip(*parts, strict=True))
        return Expansion(mean, variance, gradient, self.covariance)

    def effects(self) -> "pd.DataFrame | None":
        """Tabulate each level's departure from its term's mean, as `Fit.effects` does."""
        found, none = {}, np.zeros(self.parameters.size)
        for (link, term), block in self.matrix.blocks.items():
            mean, loadings = np.zeros(self.matrix.width), term.loadings
            mean[block] = (term.kind == "pooled") * loadings.mean(axis=0)
            loadings.indices, rows = loadings.indices + block.start, len(term.levels)
            loadings.resize(rows, self.matrix.width)
            with_mean = self.covariance.times(mean, none)[0]
            variance = self.covariance.of(loadings, np.tile(none, (rows, 1)))
            variance += mean @ with_mean - 2 * loadings @ with_mean
            effects = loadings @ self.coefficients - mean @ self.coefficients
            name = "p" if link == len(self.names) - 1 else "response"
            found[name, term] = np.array([effects, np.sqrt(variance.clip(0))])
        return effects_table(found) if found else None


def fit_normal(model: Model) -> NormalFit:
    """Fit both links, with G bivariate normal and heavy tails for the keys' effects on p."""
    return shared(model, "normal", lambda: _fit(model, tuple(model.cells.statistics), point=False))


def fit_point(model: Model) -> NormalFit:
    """Fit the outcome alone, with G at a point and normal effects."""
    return _fit(model, tuple(model.cells.statistics)[-1:], point=True)


def rate_floors(normal: NormalFit, min_rate: float, min_relative_rate: float) -> FloatArray | None:
    """Return the least rate allowed in each cell, or None if neither floor is set."""
    if not min_relative_rate:
        return np.full(len(normal.cells), float(min_rate)) if min_rate else None
    predicted = normal.expansion(lambda atoms: atoms["rate"], at_hand=False).mean
    return np.maximum(min_relative_rate * predicted, min_rate)


class _Likelihood:
    """The cells' scores and information in G's parameters, with their own effects summed out."""

    def __init__(self, data: list[Statistic], counts: FloatArray, centres: FloatArray) -> None:
        self.data, self.counts = data, counts
        # A cell with no outcomes needs no nodes for e. Among few cells that saves nothing.
        seen = (data[-1].exposure > 0) | (len(data) == 1) | (counts.size < _CELLS_AT_ONCE / 16)
        modes = _first_modes(data, centres)
        self._groups = [
            (rows, [each.select(rows) for each in data[:links]], modes[:links, rows])
            for links, members in ((len(data), seen), (1, ~seen))
            for rows in _chunks(np.flatnonzero(members))
        ]

    def derivatives(
        self, centres: FloatArray, parameters: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the cells' scores, their information in the intercepts, and its whole sum."""
        links, counts = len(self.data), self.counts
        if parameters.size == links:
            (only,) = self.data
            score, information = only.family.derivatives(only.total, only.exposure, centres)
            return counts * score, (counts * information)[None], (information @ counts)[None]
        root = root_of(parameters)
        to_score, to_information = score_maps(root)
        found = np.empty((to_score.shape[1], counts.size))
        for rows, data, modes in self._groups:
            used = len(data)
            nodes = place_nodes(data, centres[:used, rows], root[:used, :used], modes)
            found[:, rows] = moments(nodes, links)
        # One far stratum is for stage 2 to explain, and must not bend the normal of all the others.
        counts = counts / np.maximum(squared_distance(found) / _FAR**2, 1) ** 1.5
        score = to_score @ found
        weighted, found = counts * score, counts * found
        information = to_information[:links] @ found + weighted[:links, None] * score
        own = to_information @ found.sum(axis=1) + weighted @ score.T
        if (included := self._included(centres[0, 0], root[0, 0])) is not None:
            # Each unit's likelihood is divided by the chance, under G, of being in the data.
            lost = to_score @ included
            weighted -= counts * lost
            own -= counts.sum() * (to_information @ included[:, 0] + lost @ lost.T)
        return weighted, information, own

    def _included(self, centre: float, spread: float) -> FloatArray | None:
        """The moments of the units that truncated data can hold. Such data have no terms."""
        family = self.data[0].family
        chances = family.inclusion(family.mean(centre + spread * STANDARD.x[0]))
        if chances is None:
            return None
        weights = STANDARD.weights * chances
        return moments(STANDARD._replace(weights=weights / weights.sum()), len(self.data))


class _Spreads:
    """Each term's spread, and the precision that it gives each coefficient's prior."""

    def __init__(self, matrix: ModelMatrix, heavy_tails: bool) -> None:
        terms = [term for _, term in matrix.blocks]
        self._term = np.repeat(np.arange(len(terms)), [term.width for term in terms])
        self._centres = np.log([term.prior.median for term in terms])
        self._firmness = np.maximum([term.prior.log_sd for term in terms], 1e-6) ** -2
        on_outcome = [link == matrix.links - 1 and t.kind == "pooled" for link, t in matrix.blocks]
        self._heavy = np.array(on_outcome, dtype=bool)[self._term] & heavy_tails
        self.logs = self._centres.copy()
        self._gain, self._last_slope = np.ones(len(terms)), np.zeros(len(terms))
        self._tail_weights, self._freedom = np.ones(matrix.width), np.zeros(matrix.width)

    @property
    def precision(self) -> FloatArray:
        """Student's t is a normal whose precision has a weight of its own."""
        return self._tail_weights * np.exp(-2 * self.logs)[self._term]

    @property
    def mean_precision(self) -> FloatArray:
        """The same at each spread's posterior mean, which exceeds its mode if data are few."""
        information = 2 * np.bincount(self._term, self._freedom**2) + self._firmness
        return self.precision * np.exp(-1 / information)[self._term]

    def update(self, coefficients: FloatArray, variances: FloatArray, damping: float) -> float:
        """Step toward the mode of Laplace's approximation, and return the largest change."""
        before = self.precision
        self._freedom = 1 - variances * before
        seen = np.bincount(self._term, coefficients**2 * before)
        expected = np.bincount(self._term, self._freedom)
        slope = seen - expected - self._firmness * (self.logs - self._centres)
        curvature = expected + np.maximum(seen, expected) + self._firmness
        squares = (coefficients**2 + variances) * np.exp(-2 * self.logs)[self._term]
        # This curvature is an upper bound, so steps lengthen while they keep their direction.
        onward = slope * self._last_slope > 0
        self._gain, self._last_slope = np.where(onward, np.minimum(1.5 * self._gain, 5), 1), slope
        self.logs += damping * np.clip(self._gain * slope / curvature, -0.5, 0.5)
        weights = (priors.TAIL_DEGREES + 1) / (priors.TAIL_DEGREES + squares)
        self._tail_weights += damping * self._heavy * (weights - self._tail_weights)
        return float(np.abs(np.log(self.precision / before)).max() / 2)


def _fit(model: Model, names: tuple[str, ...], *, point: bool) -> NormalFit:
    """Take Newton steps in the coefficients and G together, each followed by one in the spreads."""
    cells, links = model.cells, len(names)
    data = [cells[name] for name in names]
    matrix = ModelMatrix([model.terms.response, model.terms.outcome][-links:], cells.first)
    sums = [(each.family, cells.counts @ each.total, cells.counts @ each.exposure) for each in data]
    prior = priors.of_normal([family.origin(*totals) for family, *totals in sums])
    centre, sd = np.array(prior[:links] if point else prior).T
    firmness, least = np.diag(sd**-2), sd.max() ** -2

    parameters, coefficients = centre.copy(), np.zeros(matrix.width)
    parameters[:links] = [family.rough_link(*totals) for family, *totals in sums]
    centres = matrix.offsets(coefficients) + parameters[:links, None]
    likelihood, spreads = _Likelihood(data, cells.counts, centres), _Spreads(matrix, not point)
    move, move_g, gain = 0 * coefficients, 0 * parameters, 0.0
    reach = radius = _LONGEST_STEP
    with one_blas_thread():
        for step in range(_MAX_STEPS):
            score, information, own = likelihood.derivatives(centres, parameters)
            own, precision = own + firmness, spreads.precision
            covariance = Covariance(matrix, information, own, precision, least)
            of_terms = matrix.gradient(score[:links]) - precision * coefficients
            of_g = score.sum(axis=1) - firmness @ (parameters - centre)
            # A step that went well past the top of its line halves the radius of the next.
            overshot = move @ of_terms + move_g @ of_g < -gain / 2
            radius = min(reach, radius) / 2 if overshot else min(2 * radius, _LONGEST_STEP)
            move, move_g = covariance.times(of_terms, of_g)
            gain = move @ of_terms + move_g @ of_g
            shift = matrix.offsets(move) + move_g[:links, None]
            reach = max(np.abs(shift).max() / 2, np.abs(move_g[links:]).max(initial=0))
            length = min(1.0, radius / max(reach, 1e-300))
            coefficients += length * move
            parameters += length * move_g
            centres += length * shift
            # Spreads that the data barely fix can chase the coefficients round in circles.
            damping = min(1.0, _DAMPING ** (step - _UNDAMPED_STEPS))
            change = (
                spreads.update(coefficients, covariance.diagonal(), damping) if move.size else 0
            )
            if converged := gain < _CLOSE**2 and change < _CLOSE_SPREAD:
                break
        if matrix.width:
            covariance = Covariance(matrix, information, own, spreads.mean_precision, least)
    return NormalFit(
        model,
        names,
        matrix,
        coefficients,
        parameters,
        np.exp(spreads.logs),
        covariance,
        bool(converged),
    )


def _first_modes(data: list[Statistic], centres: FloatArray) -> FloatArray:
    """Start between the centre and each cell's own estimate, as its information says."""
    modes = []
    for each, centre in zip(data, centres, strict=True):
        own = each.family.rough_link(each.total, each.exposure)
        information = each.family.derivatives(each.total, each.exposure, own)[1]
        modes.append(own + (centre - own) / (1 + information * priors.STRATUM_SPREAD.median**2))
    return np.array(modes)


def _chunks(rows: IntArray) -> Iterator[IntArray]:
    """Split the cells, so that their nodes stay in the processor's cache."""
    for start in range(0, rows.size, _CELLS_AT_ONCE):
        yield rows[start : start + _CELLS_AT_ONCE]
