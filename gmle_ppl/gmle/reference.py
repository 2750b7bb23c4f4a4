"""The parametric reference that anchors the default fit.

On the parameters' link scales the first is normal, and the second is normal about a line in the
first. With population sizes both means are also linear in log size. The coefficients maximise the
likelihood times weak normal priors.
"""

from collections.abc import Sequence

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle.bands import Band
from gmle_ppl.samples.axes import link_coordinates
from gmle_ppl.samples.base import Sample

# Prior standard deviations. Each parameter is measured from its guessed centre in guessed spreads.
_CENTRE_SD = 4.0
_LOG_SPREAD_SD = 0.7
_SLOPE_SD = 1.0
_SIZE_SLOPE_SD = 0.5

# This much weight lies evenly on all atoms, where it explains outliers without bending the rest.
_OUTLIER_SHARE = 1e-5
_MAX_STEPS = 60
_LEAST_GAIN = 1e-3


class _BandReference:
    """The reference on one band's grid.

    Coefficients: (centre, log spread, size slope) for each parameter, then the slope between them.
    """

    def __init__(self, sample: Sample, band: Band, log_size: float) -> None:
        self.band, self.log_size = band, log_size
        axes = [
            (link_coordinates(band.grid.axes[name], parameter.link) - parameter.centre)
            / parameter.spread
            for name, parameter in sample.parameters.items()
        ]
        widths = [np.gradient(nodes) if nodes.size > 1 else np.ones(1) for nodes in axes]
        self.positions = np.ix_(*axes)
        self.log_measure = sum(np.log(width.clip(1e-300)) for width in np.ix_(*widths))
        if (inclusion := sample.inclusion(band.grid.atoms)) is not None:
            self.log_measure = self.log_measure + np.log(inclusion).reshape(self.log_measure.shape)

    def weights_and_scores(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the weights, and their derivatives as coefficients by atoms."""
        scores = np.empty((coefficients.size, *self.log_measure.shape))
        centre, log_spread, size_slope = coefficients[:3]
        spread = np.exp(log_spread)
        first = (self.positions[0] - centre - size_slope * self.log_size) / spread
        log_density = self.log_measure - first**2 / 2
        pull = first
        if len(self.positions) == 2:
            centre, log_spread, size_slope, slope = coefficients[3:]
            line = centre + size_slope * self.log_size + slope * first
            second = (self.positions[1] - line) / np.exp(log_spread)
            scores[4] = second**2
            log_density -= scores[4] / 2
            scores[3] = second / np.exp(log_spread)
            scores[5] = scores[3] * self.log_size
            scores[6] = scores[3] * first
            pull = first - slope * scores[3]
        scores[0] = pull / spread
        scores[1] = pull * first
        scores[2] = scores[0] * self.log_size
        weights = np.exp(log_density - log_density.max()).ravel()
        weights *= (1 - _OUTLIER_SHARE) / weights.sum()
        scores = scores.reshape(coefficients.size, -1)
        scores -= (scores @ weights)[:, None] / (1 - _OUTLIER_SHARE)
        scores *= weights
        return weights + _OUTLIER_SHARE / weights.size, scores


def fit_reference(sample: Sample, bands: Sequence[Band]) -> list[FloatArray]:
    """Return the fitted reference's weights on each band's grid."""
    references = [
        _BandReference(sample, band, log_size)
        for band, log_size in zip(bands, _centred_log_sizes(bands), strict=True)
    ]
    deviations = [_CENTRE_SD, _LOG_SPREAD_SD, _SIZE_SLOPE_SD] * len(sample.parameters)
    precision = np.array(deviations + [_SLOPE_SD] * (len(sample.parameters) - 1)) ** -2.0

    def evaluate(point: FloatArray) -> tuple[float, FloatArray, FloatArray, list[FloatArray]]:
        objective, gradient = -precision @ point**2 / 2, -precision * point
        information, weights = np.diag(precision), []
        for reference in references:
            likelihood, counts = reference.band.likelihood, reference.band.cells.counts
            band_weights, derivatives = reference.weights_and_scores(point)
            fitted = likelihood.mix(band_weights)
            scores = likelihood.mix_each(derivatives) / fitted
            objective += counts @ np.log(fitted)
            gradient += scores @ counts
            information += (scores * counts) @ scores.T
            weights.append(band_weights)
        return objective, gradient, information, weights

    # Scoring, with the outer product of the cells' scores as the information.
    point = np.zeros(precision.size)
    objective, gradient, information, weights = evaluate(point)
    for _ in range(_MAX_STEPS):
        move = np.linalg.solve(information, gradient)
        if move @ gradient < _LEAST_GAIN:
            break
        move /= max(1, np.abs(move).max() / 2)
        for _ in range(20):
            trial = evaluate(point + move)
            if trial[0] > objective + move @ gradient / 4:
                break
            move /= 2
        else:
            break
        point += move
        objective, gradient, information, weights = trial
    return weights


def _centred_log_sizes(bands: Sequence[Band]) -> FloatArray:
    if len(bands) == 1:
        return np.zeros(1)
    sizes = np.array([np.average(np.log(b.cells["size"]), weights=b.cells.counts) for b in bands])
    return sizes - np.average(sizes, weights=[band.share for band in bands])
