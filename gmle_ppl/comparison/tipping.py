"""The odds ratio at which an estimate, or an end of its interval, reaches a value."""

import numpy as np

from gmle_ppl._types import FloatArray

_STEPS = np.array([0.3, 0.65, 1.05, 1.5, 2.1, 2.9, 3.9, 5.3, 7.3, 10.0])
_LOG_RATIOS = np.concatenate([-_STEPS[::-1], [0.0], _STEPS])

CURVE_RATIOS = np.exp(_LOG_RATIOS)
"""Where a result is evaluated. It is smooth enough in the log odds ratio to be interpolated."""

MAP_RATIOS = CURVE_RATIOS[4:-4]

_HALVINGS = 40


def crossings(curves: FloatArray, value: float) -> FloatArray:
    """Return where each rising curve, a column of values at `CURVE_RATIOS`, reaches `value`.

    That is 0 for one that is always above the value, and infinity for one always below it.
    """
    above = curves >= value
    first = np.argmax(above, axis=0)
    # A cubic through the four nearest points, searched by halving between the middle two.
    nearest = (first - 2).clip(0, len(curves) - 4) + np.arange(4)[:, None]
    x, y = _LOG_RATIOS[nearest], np.take_along_axis(curves, nearest, axis=0)
    powers = x.T[..., None] ** np.arange(4)
    cubic = np.linalg.solve(powers, np.nan_to_num(y, posinf=1e300).T[..., None])[..., 0].T
    low, high = _LOG_RATIOS[(first - 1).clip(0)], _LOG_RATIOS[first]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        reached = np.polynomial.polynomial.polyval(middle, cubic, tensor=False) >= value
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    unknown = np.isnan(curves).any(axis=0)
    return np.select([unknown, above[0], ~above.any(axis=0)], [np.nan, 0, np.inf], np.exp(high))
