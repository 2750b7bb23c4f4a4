"""The range of a linear functional over all mixtures with a high enough likelihood.

Each end maximises log-likelihood + s * functional for some s, so the search is over s alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle.exact import maximise
from gmle_ppl.gmle.likelihood import Likelihood

_MAX_TILTS = 60
_LOSS_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Block:
    """Data with a mixing distribution of their own. Blocks' log-likelihoods add."""

    likelihood: Likelihood
    counts: FloatArray


@dataclass(frozen=True, eq=False)
class Point:
    """Weights for every block. `gap` bounds what the problem they solve has left to gain.

    `log_likelihood` leaves out the rows' scales, which can be large enough to swallow a small drop.
    """

    weights: Sequence[FloatArray]
    log_likelihood: float
    gap: float

    def value(self, functional: Sequence[FloatArray]) -> float:
        """Evaluate a functional, given as its value at each atom of each block."""
        return float(sum(w @ eta for w, eta in zip(self.weights, functional, strict=True)))


def solve_blocks(
    blocks: Sequence[Block],
    tolerance: float,
    tilts: Sequence[FloatArray] | None = None,
    start: Point | None = None,
) -> Point:
    """Maximise the total log-likelihood, plus any tilts, to within `tolerance`."""
    solutions = [
        maximise(
            block.likelihood,
            block.counts,
            tilt=None if tilts is None else tilts[index],
            start=None if start is None else start.weights[index],
            tolerance=tolerance / len(blocks),
        )
        for index, block in enumerate(blocks)
    ]
    return Point(
        [solution.weights for solution in solutions],
        sum(
            float(block.counts @ np.log(block.likelihood.mix(solution.weights)))
            for block, solution in zip(blocks, solutions, strict=True)
        ),
        sum(solution.gap for solution in solutions),
    )


def largest_value(
    blocks: Sequence[Block],
    functional: Sequence[FloatArray],
    best: Point,
    floor: float,
    tolerance: float,
) -> tuple[Point, float]:
    """Maximise the functional over weights whose log-likelihood is at least `floor`.

    `best` maximises the likelihood. Returns weights that meet the floor, and a bound on how much
    further any others could go. That bound is weak duality, so it holds however the search went.
    """
    drop = best.log_likelihood - floor
    ceiling = extreme = sum(float(eta.max()) for eta in functional)
    # The first tilt would be right if the functional had the variance of a mean of noisy units.
    variance = sum(
        np.ptp(eta) ** 2 / b.counts.sum() for eta, b in zip(functional, blocks, strict=True)
    )
    if variance == 0:
        return best, 0.0
    tilt = np.sqrt(2 * drop / variance)
    inside, outside, attained, latest = best, None, best, best
    inside_tilt, outside_tilt = 0.0, np.inf
    for _ in range(_MAX_TILTS):
        # Where the functional's range dwarfs the interval, the tilt gives the true scale.
        allowed = min(tolerance, _LOSS_TOLERANCE / tilt)
        if ceiling == extreme:
            # An end on the boundary, such as p = 0, must be reached and not just approached.
            allowed = min(
                allowed, max((extreme - attained.value(functional)) / 2, 1e-9 * tolerance)
            )
        if ceiling - attained.value(functional) <= allowed:
            break
        accuracy = min(allowed * tilt / 4, drop / 20)
        latest = solve_blocks(blocks, accuracy, [tilt * eta for eta in functional], latest)
        spare = latest.log_likelihood - floor
        ceiling = min(ceiling, latest.value(functional) + (spare + latest.gap) / tilt)
        if spare >= 0:
            inside, inside_tilt = latest, tilt
        else:
            outside, outside_tilt = latest, tilt
        candidate = inside if outside is None else _crossing(inside, outside, floor)
        attained = max(attained, candidate, key=lambda point: point.value(functional))
        # The loss of log-likelihood grows about as the square of the tilt.
        tilt *= np.clip(np.sqrt(drop / max(drop - spare, 1e-300)), 0.1, 10)
        if outside is not None and inside is not best:
            margin = (outside_tilt / inside_tilt) ** 0.15
            tilt = np.clip(tilt, inside_tilt * margin, outside_tilt / margin)
        else:
            tilt *= 1.03 if outside is None else 0.97
    return attained, max(float(ceiling) - attained.value(functional), 0.0)


def _crossing(inside: Point, outside: Point, floor: float) -> Point:
    """The blend of two points that, by concavity, still meets the floor."""
    part = (inside.log_likelihood - floor) / (inside.log_likelihood - outside.log_likelihood)
    pairs = zip(inside.weights, outside.weights, strict=True)
    return Point([(1 - part) * near + part * far for near, far in pairs], floor, 0.0)
