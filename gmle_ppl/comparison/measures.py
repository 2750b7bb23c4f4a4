"""Set one estimate against another, with an interval that allows for their correlation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from gmle_ppl._types import FloatArray
from gmle_ppl.fit import Answer
from gmle_ppl.interval import normal_deviate

type Bounds = tuple[float, float]
type EndsAt = Callable[[FloatArray], FloatArray]
"""An interval's lower and upper ends at some fractions of z: sides by fractions by domains."""

# An interval is found at these fractions of z, and interpolated between them.
_KNOTS = np.array([0.1, 0.7, 1.0])
_STEPS = np.linspace(0, 1, 33)[:, None]


@dataclass(frozen=True)
class Measure:
    """A `function` that rises with its first argument and falls with its second.

    It has these `slopes` in them, and a meaning only while both lie in its `domain`.
    """

    words: str
    null_value: float
    domain: Bounds
    function: Callable[[FloatArray, FloatArray], FloatArray]
    slopes: Callable[[FloatArray, FloatArray], tuple[FloatArray | float, FloatArray | float]]

    def __call__(self, first: FloatArray, second: FloatArray) -> FloatArray:
        # An arm with no events gives a ratio of 0 or infinity, and two give none.
        with np.errstate(all="ignore"):
            return np.where(self.admits(first, second), self.function(first, second), np.nan)

    def admits(self, first: FloatArray, second: FloatArray) -> np.ndarray:
        """Return where both arguments lie in the domain."""
        low, high = self.domain
        return (np.minimum(first, second) >= low) & (np.maximum(first, second) <= high)

    def bounds(self, arguments: Bounds) -> Bounds:
        """Return the least and the greatest value, given those of the arguments."""
        ends = np.clip(arguments, *self.domain)
        low, high = self(ends, ends[::-1]).tolist()
        return low, high


def _difference_slopes(first: FloatArray, second: FloatArray) -> tuple[float, float]:
    return 1.0, -1.0


def _ratio_slopes(first: FloatArray, second: FloatArray) -> tuple[FloatArray, FloatArray]:
    return 1 / second, -first / second**2


def _odds_ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    return first * (1 - second) / (second * (1 - first))


def _odds_ratio_slopes(first: FloatArray, second: FloatArray) -> tuple[FloatArray, FloatArray]:
    return (1 - second) / (second * (1 - first) ** 2), -first / ((1 - first) * second**2)


MEASURES = {
    "difference": Measure(
        "treated minus control", 0.0, (-np.inf, np.inf), np.subtract, _difference_slopes
    ),
    "ratio": Measure("treated over control", 1.0, (0.0, np.inf), np.divide, _ratio_slopes),
    "odds_ratio": Measure(
        "odds of treated over odds of control", 1.0, (0.0, 1.0), _odds_ratio, _odds_ratio_slopes
    ),
}


def find_measure(name: str) -> Measure:
    """Return the measure that a user named."""
    if name not in MEASURES:
        raise ValueError(f"measure must be one of {list(MEASURES)}; got {name!r}")
    return MEASURES[name]


def interpolated_ends(answer: Answer, confidence_level: float) -> EndsAt:
    """Follow an answer's interval as z grows from 0, through its ends at three levels."""
    z = normal_deviate(confidence_level)
    levels = [*(2 * ndtr(z * _KNOTS[:-1]) - 1).tolist(), confidence_level]
    ends = np.stack([answer.ends(level) for level in levels], axis=1)
    (least, greatest), estimates = answer.fit.value_range, answer.estimates
    span = greatest - least
    # Between two bounds an end is nearly linear in z on this scale, even when there are no events.
    scaled = np.arcsin(np.sqrt(((ends - least) / span).clip(0, 1))) if span < np.inf else ends
    square, linear, constant = np.linalg.inv(np.vander(_KNOTS)).dot(scaled)[:, :, None]

    def at(fractions: FloatArray) -> FloatArray:
        found = (square * fractions + linear) * fractions + constant
        low, high = least + span * np.sin(found.clip(0, np.pi / 2)) ** 2 if span < np.inf else found
        low = np.maximum(np.minimum(low, np.fmax(estimates, ends[0, 0])), ends[0, -1])
        high = np.minimum(np.maximum(high, np.fmin(estimates, ends[1, 0])), ends[1, -1])
        return np.where(fractions == 1, ends[:, -1:], [low, high]).clip(least, greatest)

    return at


def combined_ends(
    measure: Measure, first: EndsAt, second: EndsAt, correlation: FloatArray | float
) -> FloatArray:
    """Return the measure's lower ends, and then its upper ends.

    The two errors share z between them in the way that is least favourable, along the ellipse that
    their correlation gives. With no correlation that takes profile intervals to the joint profile
    interval, and Wilson's to the score interval of Mee and of Koopman.
    """
    arc = np.arccos(-np.clip(correlation, -1, 1))

    def outward(ends_at: EndsAt, fractions: FloatArray) -> FloatArray:
        ends = ends_at(np.abs(fractions))
        # A correlated error can carry an estimate to its other side.
        return np.where(fractions >= 0, ends, ends[::-1])

    ours = outward(first, np.cos(arc * _STEPS))
    theirs = outward(second, np.cos(arc * (1 - _STEPS)))[::-1]
    lows, highs = measure(ours, theirs)
    ends = np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])
    return np.where(measure.admits(ours, theirs).all(axis=(0, 1)), ends, np.nan)


def paired_draws(
    measure: Measure, first: Answer, second: Answer, correlation: FloatArray | float
) -> FloatArray | None:
    """Return draws of the measure, as one chain, from two runs that were sampled apart."""
    if first.draws is None or second.draws is None:
        return None
    ours, theirs = np.concatenate(first.draws), np.concatenate(second.draws)
    # The runs are independent, so the shorter one can be used again.
    numbers = np.arange(max(len(ours), len(theirs)))
    ours, theirs = ours[numbers % len(ours)], theirs[numbers % len(theirs)]
    if np.any(correlation):
        shared = (ours - ours.mean(axis=0)) * theirs.std(axis=0) / ours.std(axis=0).clip(1e-300)
        own = (theirs - theirs.mean(axis=0)) * np.sqrt(1 - np.square(correlation))
        theirs = (theirs.mean(axis=0) + correlation * shared + own).clip(*second.fit.value_range)
    return measure(ours, theirs)[None]


def quantile_ends(draws: FloatArray, confidence_level: float) -> FloatArray:
    """Return the central interval of each column of draws."""
    tail = (1 - confidence_level) / 2
    # Interpolating between draws would fail at an infinite ratio.
    low = np.quantile(draws, tail, axis=0, method="lower")
    return np.array([low, np.quantile(draws, 1 - tail, axis=0, method="higher")])
