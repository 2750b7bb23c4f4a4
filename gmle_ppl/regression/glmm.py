"""One link's multilevel regression: Newton steps for the coefficients, and for their spreads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from gmle_ppl._types import FloatArray
from gmle_ppl.terms.matrix import Covariance, ModelMatrix
from gmle_ppl.terms.term import Term

_MAX_STEPS = 200
_UNDAMPED_STEPS, _DAMPING = 30, 0.9
_TOLERANCE = 2e-3
_LONGEST_STEP = 1.5
# The median, and the log standard deviation, of the spread of the strata's own effects.
_RESIDUAL_PRIOR = (0.4, 0.8)
_WIDEST_RESIDUAL = _WIDEST_FLAT_SPREAD = 2.5
_LARGEST_SQUARE = 16


@dataclass(frozen=True, eq=False)
class Counts:
    """`events` out of `exposure` in each row, which stands for `copies` strata."""

    events: FloatArray
    exposure: FloatArray
    copies: FloatArray
    poisson: bool = False

    def rate(self, link: FloatArray) -> FloatArray:
        """Invert the link."""
        return np.exp(link) if self.poisson else expit(link)

    def moments(self, link: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the residuals, their variance, and its growth with a stratum's own variance."""
        rate = self.rate(link)
        unit = rate if self.poisson else rate * (1 - rate)
        variance = self.exposure * unit
        growth = variance if self.poisson else np.maximum(variance - unit, 0)
        return self.events - self.exposure * rate, variance, growth


@dataclass(frozen=True, eq=False)
class LinkFit:
    """The mode of the coefficients, each term's spread, and that of the strata's own effects.

    `wide_spreads` are root mean squares, for intervals: they allow for the doubt about a spread.
    """

    coefficients: FloatArray
    spreads: FloatArray
    wide_spreads: FloatArray
    residual_spread: float
    converged: bool


def fit_link(
    matrix: ModelMatrix,
    terms: Sequence[Term],
    counts: Counts,
    extra_spreads: Sequence[float] = (),
    *,
    overdispersed: bool = True,
) -> LinkFit:
    """Fit by quasi-likelihood, in which no stratum outweighs its own random effect.

    Spreads maximise Laplace's approximation to their posterior. A term of infinite doubt has a
    nearly flat gamma(2) prior, which only keeps its spread from 0.
    """
    centres = np.log([*(term.scale for term in terms), _RESIDUAL_PRIOR[0]])
    doubts = np.array([*(term.doubt for term in terms), _RESIDUAL_PRIOR[1]])
    firmness = np.maximum(doubts, 1e-6) ** -2
    logs, coefficients = centres.copy(), np.zeros(matrix.width)
    coefficients[-1] = _typical_link(counts)
    for step in range(_MAX_STEPS):
        residual, variance, growth = counts.moments(matrix.times(coefficients))
        excess = growth * np.exp(2 * logs[-1]) * overdispersed
        weight = counts.copies / (1 + excess)
        spreads = matrix.spreads(np.exp(logs[:-1]).tolist(), extra_spreads)
        covariance = Covariance(matrix, weight * variance, spreads)
        move = covariance.times(matrix.pull(weight * residual) - coefficients / spreads**2)
        reach = np.abs(matrix.times(move)).max()
        coefficients += move / max(reach / _LONGEST_STEP, 1)

        freedom = 1 - covariance.diagonal() / spreads**2
        squares = (coefficients / spreads) ** 2
        seen = [squares[block].sum() for block in matrix.blocks]
        expected = [freedom[block].sum() for block in matrix.blocks]
        own = excess / (1 + excess)
        leverage = (freedom.sum() * variance / (1 + excess) / (weight @ variance)).clip(max=0.9)
        # An outlier is for G to explain, and must not set the spread of all the others.
        pearson = residual**2 / np.maximum(variance * (1 + excess), 1e-300)
        seen.append((counts.copies * own) @ np.minimum(pearson, _LARGEST_SQUARE))
        expected.append((counts.copies * own) @ (1 - leverage))
        curvature = 2 * np.array([*expected[:-1], counts.copies @ own**2])
        flat = np.isinf(doubts)
        ceiling = flat * np.exp(2 * logs) / _WIDEST_FLAT_SPREAD**2
        slope = np.subtract(seen, expected) - firmness * (logs - centres) + flat - ceiling
        curvature += np.maximum(np.subtract(seen, expected), 0) + firmness + flat + 2 * ceiling
        change = np.clip(slope / curvature, -0.5, 0.5) * (doubts > 0)
        # Spreads that the data barely fix can chase the coefficients round in circles.
        change *= min(1.0, _DAMPING ** (step - _UNDAMPED_STEPS))
        change[-1] = min(change[-1], np.log(_WIDEST_RESIDUAL) - logs[-1])
        logs += change
        if converged := max(reach, np.abs(change).max()) < _TOLERANCE:
            break
    residual_spread = float(np.exp(logs[-1])) * overdispersed
    information = np.array([2 * freedom[block] @ freedom[block] for block in matrix.blocks])
    wide = np.exp(logs[:-1] + 1 / (information + firmness[:-1] + flat[:-1]))
    return LinkFit(coefficients, np.exp(logs[:-1]), wide, residual_spread, bool(converged))


def _typical_link(counts: Counts) -> float:
    events, exposure = counts.copies @ counts.events + 0.5, counts.copies @ counts.exposure
    return float(np.log(events / exposure) if counts.poisson else logit(events / (exposure + 1)))
