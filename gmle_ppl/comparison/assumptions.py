"""Assumptions about those who were not observed: their ladder, and their tipping points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Specification
from gmle_ppl.fit import Summary

type OddsRatios = tuple[float, float]

_IGNORABLE = (1.0, 1.0)
_RANGES = {
    "no assumption (Manski's bounds)": (0.0, np.inf),
    "odds ratio from 0.5 to 2": (0.5, 2.0),
}
# Two fits are tried: the middle floor, then the one above it or, if it is rejected, below.
_LOW_FLOOR, _MIDDLE_FLOOR, _HIGH_FLOOR = 0.1, 0.25, 0.5

_STEPS = np.array([0.3, 0.65, 1.05, 1.5, 2.1, 2.9, 3.9, 5.3, 7.3, 10.0])
_LOG_RATIOS = np.concatenate([-_STEPS[::-1], [0.0], _STEPS])

CURVE_RATIOS = np.exp(_LOG_RATIOS)
"""Where a result is evaluated. It is smooth enough in the log odds ratio to be interpolated."""

MAP_RATIOS = CURVE_RATIOS[4:-4]

_HALVINGS = 40


def has_odds(sample: Sample) -> bool:
    """Whether an odds ratio has a meaning for a sample."""
    return sample.units == "strata" and sample.binary


def climb(
    sample: Sample, summary: Callable[[OddsRatios, float], Summary | None], *, floors: bool
) -> dict[str, Summary]:
    """Return each rung by name. ``summary(odds_ratio, floor)`` is None for a rejected floor."""
    ranges = {**(_RANGES if has_odds(sample) else {}), "ignorable response": _IGNORABLE}
    rungs: dict[str, Any] = {name: summary(ratios, 0.0) for name, ratios in ranges.items()}
    unfloored, floored = rungs["ignorable response"], {}

    def allowed(floor: float) -> bool:
        if floor <= sample.spec.min_relative_rate:
            return True
        if (rung := summary(_IGNORABLE, floor)) is not None:
            floored[f"ignorable, and relative rate at least {floor:g}"] = rung
        return rung is not None

    if floors:
        allowed(_HIGH_FLOOR if allowed(_MIDDLE_FLOOR) else _LOW_FLOOR)
    # Each floor has its own best fit, so the intervals need not nest as they come. But what a floor
    # admits, a lower one admits too; and a floor cannot admit what is ruled out without one.
    low, high = np.array(np.inf), np.array(-np.inf)
    for name, rung in reversed(floored.items()):
        low, high = np.minimum(low, rung.low), np.maximum(high, rung.high)
        within = (
            np.clip(value, unfloored.low, unfloored.high) for value in (rung.estimate, low, high)
        )
        floored[name] = Summary(*within)
    return rungs | floored


def assumptions_in_force(spec: Specification) -> list[str]:
    """Say what a specification assumes, beyond or in place of ignorable response."""
    sentences = []
    if spec.odds_ratio != _IGNORABLE:
        low, high = spec.odds_ratio
        times = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        sentences.append(
            "nothing about the outcomes of the unobserved (Manski's bounds)"
            if (low, high) == (0, np.inf)
            else f"a stratum's unobserved people have {times} times the odds of its observed ones"
        )
    if spec.min_rate:
        sentences.append(f"every response rate is at least {spec.min_rate:g}")
    if spec.min_relative_rate:
        sentences.append(
            f"every response rate is at least {spec.min_relative_rate:g} of the predicted one"
        )
    return sentences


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
