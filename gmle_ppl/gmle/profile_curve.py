"""The profile likelihood of a mean, traced through the ends of its nested intervals."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import erf

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle.intervals import profile_drop
from gmle_ppl.interval import Interval

# The root of twice the fall in log-likelihood is nearly linear in the mean, so a few knots do.
_KNOTS = np.array([0.02, 0.45, 1.1, 1.96, 3.3])
_POINTS_A_SIDE = 80


def profile_curve(interval_at: Callable[[float], Interval]) -> tuple[FloatArray, FloatArray]:
    """Return ascending values of the mean, and the likelihood of each relative to the largest.

    ``interval_at(confidence_level)`` gives the profile interval. The curve is exact at five pairs
    of ends and interpolated between them. Its top is flat where the mean is not identified.
    """
    levels = erf(_KNOTS / np.sqrt(2)).tolist()
    intervals = [interval_at(level) for level in levels]
    knots = np.sqrt([2 * profile_drop(level) for level in levels])
    roots = np.linspace(knots[0], knots[-1], _POINTS_A_SIDE)
    low, high = PchipInterpolator(knots, [(each.low, each.high) for each in intervals])(roots).T
    height = np.exp(-(roots**2) / 2)
    # Each end has a small numerical error, which must not fold the curve back on itself.
    return np.maximum.accumulate(np.append(low[::-1], high)), np.append(height[::-1], height)
