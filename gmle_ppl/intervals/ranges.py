"""The largest value of a target that costs no more than a given drop in log-likelihood.

Each end maximises log-likelihood + s * target for some tilt s, so the search is over s alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.solvers.exact import maximise
from gmle_ppl.solvers.likelihood import Likelihood

_MAX_TILTS = 60
_LOSS_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Point:
    """G's `weights`, the target's `value`, and the `loss` of log-likelihood that it costs.

    `means` are the cells' values. `gap` bounds what the tilted problem has left to gain.
    """

    weights: FloatArray
    value: float
    loss: float
    means: FloatArray
    gap: float = 0.0


type Tilting = Callable[[float, float, Point], Point]
"""Solves the problem at a tilt, to an accuracy, from a start."""


def linear_tilting(
    likelihood: Likelihood, counts: FloatArray, functional: FloatArray, best: FloatArray
) -> tuple[Tilting, Point]:
    """The problem for a target that is ``functional @ weights``, and its solution with no tilt."""
    # Ratios leave out the rows' scales, which can be large enough to swallow a small drop.
    largest = likelihood.mix(best)

    def point(weights: FloatArray, gap: float) -> Point:
        loss = -float(counts @ np.log(likelihood.mix(weights) / largest))
        return Point(weights, float(functional @ weights), loss, np.zeros(0), gap)

    def solve(tilt: float, accuracy: float, start: Point) -> Point:
        found = maximise(
            likelihood, counts, tilt=tilt * functional, start=start.weights, tolerance=accuracy
        )
        return point(found.weights, found.gap)

    return solve, point(best, 0.0)


def largest_value(
    solve: Tilting, best: Point, drop: float, extreme: float, variance: float, tolerance: float
) -> tuple[Point, float]:
    """Return a point whose loss is within `drop`, and a bound on how much further any could go.

    `best` has no loss, no value exceeds `extreme`, and `variance` is a guess at the target's. The
    bound is weak duality, so it holds however the search went.
    """
    if variance == 0:
        return best, 0.0
    ceiling, tilt = extreme, np.sqrt(2 * drop / variance)
    inside, outside, attained, latest = best, None, best, best
    inside_tilt, outside_tilt = 0.0, np.inf
    for _ in range(_MAX_TILTS):
        # Where the target's range dwarfs the interval, the tilt gives the true scale.
        allowed = min(tolerance, _LOSS_TOLERANCE / tilt)
        if ceiling == extreme:
            # An end on the boundary, such as p = 0, must be reached and not just approached.
            allowed = min(allowed, max((extreme - attained.value) / 2, 1e-9 * tolerance))
        if ceiling - attained.value <= allowed:
            break
        latest = solve(tilt, min(allowed * tilt / 4, drop / 20), latest)
        ceiling = min(ceiling, latest.value + (drop - latest.loss + latest.gap) / tilt)
        if latest.loss <= drop:
            inside, inside_tilt = latest, tilt
        else:
            outside, outside_tilt = latest, tilt
        candidate = inside if outside is None else _crossing(inside, outside, drop)
        attained = max(attained, candidate, key=lambda point: point.value)
        # The loss of log-likelihood grows about as the square of the tilt.
        tilt *= np.clip(np.sqrt(drop / max(latest.loss, 1e-300)), 0.1, 10)
        if outside is not None and inside is not best:
            margin = (outside_tilt / inside_tilt) ** 0.15
            tilt = np.clip(tilt, inside_tilt * margin, outside_tilt / margin)
        else:
            tilt *= 1.03 if outside is None else 0.97
    return attained, max(float(ceiling) - attained.value, 0.0)


def _crossing(inside: Point, outside: Point, drop: float) -> Point:
    """The blend of two points whose loss, by convexity, is still within the drop."""
    part = (drop - inside.loss) / (outside.loss - inside.loss)
    return Point(
        (1 - part) * inside.weights + part * outside.weights,
        (1 - part) * inside.value + part * outside.value,
        drop,
        (1 - part) * inside.means + part * outside.means,
    )
