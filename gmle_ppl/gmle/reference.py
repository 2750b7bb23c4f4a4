"""The parametric reference that anchors the default fit.

Three shapes are fitted to the data, each by maximising the likelihood times weak normal priors, and
averaged by their evidence. All live on the parameters' link scales, measured from the sample's
guessed centres in guessed spreads:

- a curve: the first parameter is normal, and the second is normal about a gentle curve in it;
- two classes: each a narrow normal of its own;
- independence: the curve made level, which spares unrelated parameters a noisy correction.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.special import expit

from gmle_ppl._types import FloatArray
from gmle_ppl.data.axes import link_coordinates
from gmle_ppl.gmle.layout import Layout

# This much weight lies evenly on all atoms, where it explains outliers without bending the rest.
_OUTLIER_SHARE = 1e-5
# The curve flattens beyond this many standard deviations, so that it does not extrapolate wildly.
_CURVE_REACH = 2.5
# Real data fit neither shape, and then the better of the two can still extrapolate worse.
_LEAST_VOTE = 0.2
# The prior log odds of independence: without covariates, and for what covariates leave over.
_INDEPENDENCE = -2.3, 2.5
# Weighing the evidence twice moves both kinds of data, related and not, toward their own shape.
_EMPHASIS = 2
_MAX_STEPS = 30
_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class _Shape:
    """Normal components whose settings are linear in the coefficients.

    A component's six settings are: mean and log spread of the first parameter; mean, log spread,
    slope and bend of the second. The last coefficient is always the log odds
    of the first component.
    """

    maps: FloatArray
    offset: FloatArray
    prior_sd: FloatArray


def _curve() -> _Shape:
    prior_sd = np.array([4, 0.7, 4, 0.7, 0.9, 0.2, 1])
    return _Shape(np.eye(6, 7)[None], np.zeros(6), prior_sd)


def _two_classes() -> _Shape:
    maps = np.tile(np.eye(6, 7), (2, 1, 1))
    maps[:, 4:] = 0
    # Coefficients 4 and 5 are half the distances between the classes.
    maps[:, 0, 4] = maps[:, 2, 5] = 1, -1
    offset = np.log([1, 0.3, 1, 0.4, 1, 1])
    prior_sd = np.array([4, 0.05, 4, 0.6, 1.2, 1.5, 0.8])
    return _Shape(maps, offset, prior_sd)


_CURVE, _TWO_CLASSES = _curve(), _two_classes()
_DEPENDENCE = np.array([4, 5])
_LEVEL = replace(_CURVE, prior_sd=np.where(np.isin(range(7), _DEPENDENCE), 0.02, _CURVE.prior_sd))


class _Canvas:
    """A grid on the link scales, on which normal components are drawn."""

    def __init__(self, layout: Layout) -> None:
        sample = layout.sample
        self.likelihood, self.counts = layout.likelihood, layout.cells.counts
        axes = [
            (link_coordinates(layout.grid.axes[name], parameter.link) - parameter.centre)
            / parameter.spread
            for name, parameter in sample.parameters_for(layout.cells).items()
        ]
        widths = [np.gradient(nodes) if nodes.size > 1 else np.ones(1) for nodes in axes]
        self.positions = np.ix_(*axes)
        self.log_measure = np.log(reduce(np.multiply, np.ix_(*widths)).clip(1e-300))
        if (inclusion := sample.inclusion(layout.grid.atoms)) is not None:
            self.log_measure = self.log_measure + np.log(inclusion).reshape(self.log_measure.shape)
        self.background = self.likelihood.mix(np.full(len(layout.grid), 1 / len(layout.grid)))

    def component(self, settings: FloatArray) -> FloatArray:
        """Rows of atoms: unnormalised weights, then their derivative in each of the settings."""
        rows = np.zeros((7, *self.log_measure.shape))
        mean, log_spread, second_mean, second_log_spread, slope, bend = settings.tolist()
        spread, second_spread = np.exp([log_spread, second_log_spread])
        first = pull = (self.positions[0] - mean) / spread
        log_density = self.log_measure - first * first / 2
        if len(self.positions) == 2:
            unit = np.tanh(first / _CURVE_REACH)
            level = _CURVE_REACH * unit
            square = level * level - 0.7
            second = (
                self.positions[1] - (second_mean + slope * level + bend * square)
            ) / second_spread
            rows[4] = second * second
            log_density -= rows[4] / 2
            rows[3] = second / second_spread
            rows[5] = rows[3] * level
            rows[6] = rows[3] * square
            pull = first - rows[3] * ((slope + 2 * bend * level) * (1 - unit * unit))
        rows[1] = pull / spread
        rows[2] = pull * first
        rows[0] = np.exp(np.maximum(log_density - log_density.max(), -200))
        rows[1:] *= rows[0]
        return rows.reshape(7, -1)

    def score(self, shape: _Shape, point: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the weights, each cell's likelihood, and its gradient in the coefficients."""
        odds = expit(point[-1])
        shares = [1.0] if len(shape.maps) == 1 else [odds, 1 - odds]
        weights, gradient = np.zeros(self.log_measure.size), np.zeros((7, self.counts.size))
        fitted, parts = _OUTLIER_SHARE * self.background, []
        for share, settings_map in zip(shares, shape.maps, strict=True):
            rows = self.component(settings_map @ point + shape.offset)
            totals = rows.sum(axis=1)
            mixed = self.likelihood.mix_each(rows) / totals[0]
            mixed[1:] -= totals[1:, None] / totals[0] * mixed[0]
            parts.append(mixed[0])
            weights += share / totals[0] * rows[0]
            fitted += share * mixed[0]
            gradient += share * settings_map.T @ mixed[1:]
        gradient[-1] = odds * (1 - odds) * (parts[0] - parts[-1])
        return weights, fitted, gradient


@dataclass(frozen=True, eq=False)
class _Evaluation:
    point: FloatArray
    objective: float
    gradient: FloatArray
    information: FloatArray
    weights: FloatArray


def fit_reference(layout: Layout) -> FloatArray:
    """Return the reference's weights on the grid, which are all positive."""
    canvas = _Canvas(layout)
    curve = _fit(_CURVE, canvas, np.zeros(7))
    # The classes start with the curve's means and about its variances.
    start = curve.point.copy()
    start[[1, 3, 4, 5]] = (
        0,
        (curve.point[3] + 0.7) / 2,
        0.9 * np.exp(curve.point[1]),
        curve.point[4],
    )
    classes = _fit(_TWO_CLASSES, canvas, start)
    evidence = _log_evidence(_CURVE, curve)
    vote = expit(evidence - _log_evidence(_TWO_CLASSES, classes))
    vote = np.clip(vote, _LEAST_VOTE, 1 - _LEAST_VOTE)
    weights = vote * curve.weights + (1 - vote) * classes.weights
    if len(canvas.positions) == 2:
        level = _fit(_LEVEL, canvas, np.where(np.isin(range(7), _DEPENDENCE), 0, curve.point))
        # Classes can win by the shape of p alone, so they count only as far as their vote.
        odds = _EMPHASIS * (_log_evidence(_LEVEL, level) - evidence + np.log(2 * vote))
        odds += _INDEPENDENCE[bool(layout.sample.design.covariates)]
        weights += expit(odds) * (level.weights - weights)
    return (weights + _OUTLIER_SHARE / weights.size) / (1 + _OUTLIER_SHARE)


def _fit(shape: _Shape, canvas: _Canvas, start: FloatArray) -> _Evaluation:
    """Maximise the log posterior by scoring."""
    current = _evaluate(shape, canvas, start)
    reach = 1.5
    for _ in range(_MAX_STEPS):
        move = dposv(current.information, current.gradient)[1]
        if move @ current.gradient < _LEAST_GAIN:
            break
        move *= min(1, reach / np.abs(move).max())
        trial = _evaluate(shape, canvas, current.point + move)
        gain = trial.objective - current.objective
        # Where the forecast of the gain was poor, the next step is shorter.
        poor = gain < move @ current.gradient / 10
        reach = np.abs(move).max() / 3 if poor else min(2 * reach, 1.5)
        if gain > 0:
            current = trial
        if abs(gain) < _LEAST_GAIN / 2:
            break
    return current


def _log_evidence(shape: _Shape, fit: _Evaluation) -> float:
    """Laplace's approximation."""
    return fit.objective - np.linalg.slogdet(fit.information)[1] / 2 - np.log(shape.prior_sd).sum()


def _evaluate(shape: _Shape, canvas: _Canvas, point: FloatArray) -> _Evaluation:
    """The log posterior, with the outer product of the cells' scores as its information."""
    precision = shape.prior_sd**-2
    weights, fitted, scores = canvas.score(shape, point)
    scores /= fitted
    objective = canvas.counts @ np.log(fitted) - precision @ point**2 / 2
    gradient = scores @ canvas.counts - precision * point
    information = (scores * canvas.counts) @ scores.T + np.diag(precision)
    return _Evaluation(point, float(objective), gradient, information, weights)
