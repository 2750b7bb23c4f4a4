"""Turn the units' means and variances into those of a target, and those into an interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from gmle_ppl._types import FloatArray
from gmle_ppl.target import with_unobserved

_MOST_CONCENTRATED = 1e12
_LEAST_SHAPE = 0.05


class Moments(NamedTuple):
    """The mean and the variance of some quantity, one entry a cell or a unit."""

    mean: FloatArray
    variance: FloatArray


def under_odds_ratio(
    p: Moments, observed_share: FloatArray, odds_ratio: float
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


def beta_margins(
    mean: FloatArray,
    variance: FloatArray,
    bounds: tuple[float | FloatArray, float | FloatArray],
    confidence_level: float,
) -> FloatArray:
    """How far an interval reaches below and above the mean, for a beta's shape in `bounds`."""
    span = np.maximum(bounds[1] - bounds[0], 1e-300)
    centre = np.clip((mean - bounds[0]) / span, 1e-12, 1 - 1e-12)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.nan_to_num(centre * (1 - centre) * span**2 / variance - 1, nan=np.inf)
    size = np.clip(size, 1, _MOST_CONCENTRATED)
    tail = (1 - confidence_level) / 2
    sides = np.array([centre, 1 - centre])
    # With a tinier shape the far quantile falls back toward the mean as the variance grows.
    size = np.maximum(size, _LEAST_SHAPE / sides.min(axis=0))
    return span * np.maximum(sides - betaincinv(size * sides, size * sides[::-1], tail), 0)
