"""A target's estimate and sampling error, from the moments of its cells and one covariance.

A target's margin has two independent parts. One is sampling error under the normal G: of each
unit's own value, of the terms and of G's parameters. The other is what a profile adds to that by
setting G free. A domain has as much of the second as it moves when G goes to the profile's ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import betaincinv

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.interval import normal_deviate
from gmle_ppl.solvers.values import Moments
from gmle_ppl.target import Target, with_unobserved
from gmle_ppl.terms.matrix import Covariance

_MOST_CONCENTRATED = 1e12
_LEAST_SHAPE = 0.05
_SIGNS = np.array([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Expansion:
    """Each cell's posterior `mean` and `variance` of some function, and that mean's `gradient`.

    The gradient has a row for each of G's parameters, whose `covariance` includes the terms'. Its
    first rows, the intercepts', are also the derivatives in the cell's offsets.
    """

    mean: FloatArray
    variance: FloatArray
    gradient: FloatArray
    covariance: Covariance | None


class Parts:
    """A target's units, merged where a fit treats them alike, so that a million cost no more.

    Units of one domain merge if they agree in their cell and in the other `keys`.

    Attributes
    ----------
    target
        The same target, with a weight for each part.
    first, cell
        A unit of each part, and its cell.
    concentration
        The sum of a part's units' squared shares of it.
    """

    def __init__(self, target: Target, cell_index: IntArray, keys: Sequence[IntArray] = ()) -> None:
        if target.eta is not None and target.odds_ratio != (1, 1):
            raise ValueError("odds_ratio applies to the proportion itself, not to another eta")
        domains = target.domains
        index = group_index([*([] if domains is None else [domains]), cell_index, *keys])
        self.first = label_of_each(index, np.arange(index.size))
        self.cell = cell_index[self.first]
        shares = np.bincount(index, target.shares)
        within = target.shares / shares.clip(1e-300)[index]
        self.concentration = np.bincount(index, within * within)
        weights = np.bincount(index, target.weights / (target.weights.max() or 1))
        if domains is not None:
            # A domain of no weight counts its units alike, and must go on doing so.
            weights = np.where(weights > 0, weights, 1e-150 * shares)
        self.target = target.replace(
            weights=weights if weights.any() else shares,
            domains=None if domains is None else domains[self.first],
            observed_share=np.bincount(index, within * target.observed_share),
            finite=None,
        )


@dataclass(frozen=True, eq=False)
class Linearised:
    """A `target` over some `parts`, at one odds ratio, expanded around the cells' `moments`.

    `bounds` are the least and the greatest value of a unit.
    """

    parts: Parts
    target: Target
    moments: Moments
    bounds: tuple[float, float]
    odds_ratio: float = 1.0

    def values(self, means: FloatArray) -> tuple[FloatArray, FloatArray | float]:
        """The parts' values under the odds ratio, if they had these means; and their slopes."""
        if self.odds_ratio == 1:
            return means, 1.0
        variance = np.minimum(self.moments.variance[self.parts.cell], means * (1 - means))
        return under_odds_ratio(
            Moments(means, variance), self.target.observed_share, self.odds_ratio
        )

    @cached_property
    def _fitted(self) -> tuple[FloatArray, FloatArray | float]:
        return self.values(self.moments.mean[self.parts.cell])

    @cached_property
    def estimates(self) -> FloatArray:
        """One a domain."""
        return self.target.average(self._fitted[0]).clip(*self.bounds)

    @cached_property
    def reach(self) -> FloatArray:
        """The least and the greatest value that each domain could take."""
        ends = [self.values(np.full(self.parts.cell.size, bound))[0] for bound in self.bounds]
        return np.array([self.target.average(end) for end in ends]).clip(*self.bounds)

    def gradient(self, expansion: Expansion) -> tuple[sparse.csr_array, FloatArray]:
        """Return each domain's gradient in the terms' coefficients, and in G's parameters."""
        assert expansion.covariance is not None
        target, cell, matrix = self.target, self.parts.cell, expansion.covariance.matrix
        domains = np.zeros_like(cell) if target.domains is None else target.domains
        weights = sparse.csr_array(
            (target.shares * self._fitted[1], (domains, cell)), (domains.max() + 1, matrix.rows)
        )
        return matrix.sums(
            weights, expansion.gradient[: matrix.links]
        ), weights @ expansion.gradient.T

    def _own_variance(self, expansion: Expansion) -> FloatArray:
        """What the units' data leave open. A grid can understate it, and so can a normal."""
        variance = np.maximum(self.moments.variance, expansion.variance)[self.parts.cell]
        squares = (self.target.shares * self._fitted[1]) ** 2 * self.parts.concentration
        return self.target.total(squares * variance * self.target.at_hand)

    def variance(self, expansion: Expansion, *, terms_known: bool = False) -> FloatArray:
        """Return each domain's sampling variance."""
        own, covariance = self._own_variance(expansion), expansion.covariance
        if covariance is None:
            return own
        if terms_known or not covariance.matrix.width:
            weights = self.target.shares * self._fitted[1]
            of_g = [
                self.target.total(weights * row) for row in expansion.gradient[:, self.parts.cell]
            ]
            return own + covariance.given_terms(np.transpose(of_g))
        return own + covariance.of(*self.gradient(expansion))

    def covariance(self, expansion: Expansion) -> FloatArray:
        """Return the domains' sampling covariance."""
        own, covariance = np.diag(self._own_variance(expansion)), expansion.covariance
        return (
            own
            if covariance is None
            else own + covariance.of(*self.gradient(expansion), whole=True)
        )

    def margins(self, variance: FloatArray, confidence_level: float) -> FloatArray:
        """How far an interval reaches below and above each estimate, with the shape of a beta."""
        if not np.isfinite(self.bounds).all():
            return np.tile(normal_deviate(confidence_level) * np.sqrt(variance), (2, 1))
        span = np.maximum(self.reach[1] - self.reach[0], 1e-300)
        centre = np.clip((self.estimates - self.reach[0]) / span, 1e-12, 1 - 1e-12)
        with np.errstate(divide="ignore", invalid="ignore"):
            size = np.nan_to_num(centre * (1 - centre) * span**2 / variance - 1, nan=np.inf)
        sides = np.array([centre, 1 - centre])
        # With a tinier shape the far quantile falls back toward the mean as the variance grows.
        size = np.maximum(size.clip(1, _MOST_CONCENTRATED), _LEAST_SHAPE / sides.min(axis=0))
        quantiles = betaincinv(size * sides, size * sides[::-1], (1 - confidence_level) / 2)
        return span * np.maximum(sides - quantiles, 0)

    def ends(self, expansion: Expansion, confidence_level: float) -> FloatArray:
        """Return each domain's two ends, from sampling error alone."""
        return self.estimates + _SIGNS * self.margins(self.variance(expansion), confidence_level)


@dataclass(frozen=True, eq=False)
class Profiled:
    """The whole of a target, and its parts' `means` at the two ends of its profile."""

    whole: Linearised
    expansion: Expansion
    means: FloatArray
    confidence_level: float

    @cached_property
    def _freedom(self) -> FloatArray:
        """The share of each squared margin of the profile that G's freedom accounts for."""
        whole = self.whole
        variance = whole.variance(self.expansion, terms_known=True)
        profile = np.array([whole.target.average(means) for means in self.means])
        margins = np.maximum(_SIGNS * (profile - whole.estimates), 1e-150)
        share = 1 - (whole.margins(variance, self.confidence_level) / margins) ** 2
        return np.maximum(share, 0) if whole.target.at_hand else share * (margins > 1e-150)

    def _moves(self, target: Linearised) -> FloatArray:
        ends = [target.target.average(target.values(means)[0]) for means in self.means]
        return np.array(ends) - target.estimates

    def ends(self, target: Linearised) -> FloatArray:
        """Return each domain's two ends."""
        sampling = target.margins(target.variance(self.expansion), self.confidence_level)
        # A domain may move against the whole, and then each end serves its other side.
        squares = np.maximum(_SIGNS[:, None] * self._moves(target), 0) ** 2 * self._freedom
        added = squares[[0, 1], [0, 1]] if self._freedom.min() < 0 else squares.max(axis=1)
        ends = target.estimates + _SIGNS * np.sqrt(np.maximum(sampling**2 + added, 0))
        return ends.clip(*target.reach)

    def covariance(self, target: Linearised) -> FloatArray:
        """Return the domains' covariance, with G's freedom as one error that they all share."""
        moves = self._moves(target) * np.sqrt(self._freedom.clip(0) / 2)
        shared = moves.T @ moves / normal_deviate(self.confidence_level) ** 2
        return target.covariance(self.expansion) + shared


def under_odds_ratio(
    p: Moments, observed_share: FloatArray | float, odds_ratio: float
) -> tuple[FloatArray, FloatArray]:
    """Return the mean of each stratum's proportion under an odds ratio, and its slope in p.

    Two nodes carry the first three moments of the beta distribution with this mean and variance.
    """
    spread = np.sqrt(np.maximum(p.variance, 1e-18))
    largest = np.maximum(p.mean * (1 - p.mean), spread**2)
    half_skew = (1 - 2 * p.mean) * spread / (largest + spread**2)
    above = np.exp(np.arcsinh(half_skew))
    low, high = (np.clip(p.mean + spread * score, 0, 1) for score in (-1 / above, above))
    at_low, at_high = (with_unobserved(node, observed_share, odds_ratio) for node in (low, high))
    mean = at_low + (at_high - at_low) / (1 + above**2)
    return mean, (at_high - at_low) / (high - low)
