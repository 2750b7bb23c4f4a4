"""Set one arm's proportion against another's, with an interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gmle_ppl._types import FloatArray
from gmle_ppl.fit import Answer, Fit
from gmle_ppl.interval import normal_deviate
from gmle_ppl.target import Target

# An arm's interval is found at these fractions of z, and interpolated between them.
_KNOTS = np.array([0.1, 0.7, 1.0])
_FRACTIONS = np.sin(np.linspace(0, np.pi / 2, 33))
_INTERPOLATION = np.vander(_FRACTIONS, 3) @ np.linalg.inv(np.vander(_KNOTS))


@dataclass(frozen=True)
class Measure:
    """A `function` that rises with the treated arm's proportion, and falls with the control's."""

    words: str
    null_value: float
    function: Callable[[FloatArray, FloatArray], FloatArray]

    def __call__(self, treated: FloatArray, control: FloatArray) -> FloatArray:
        # An arm with no events gives a ratio of 0 or infinity, and two give none.
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.function(treated, control)


MEASURES = {
    "difference": Measure("treated minus control", 0.0, np.subtract),
    "ratio": Measure("treated over control", 1.0, np.divide),
    "odds_ratio": Measure(
        "odds of treated over odds of control", 1.0, lambda a, b: a * (1 - b) / (b * (1 - a))
    ),
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one arm's fit says of a target at one odds ratio. Each part is found when needed."""

    fit: Fit
    target: Target
    odds_ratio: float
    confidence_level: float

    @cached_property
    def _answer(self) -> Answer:
        return self.fit.answer(self.target, self.odds_ratio)

    @cached_property
    def estimates(self) -> FloatArray:
        """One a domain."""
        return self._answer.estimates

    @cached_property
    def draws(self) -> FloatArray | None:
        """Draws by domains, if the fit has them."""
        draws = self._answer.draws
        return None if draws is None else draws.reshape(-1, draws.shape[-1])

    @cached_property
    def paths(self) -> FloatArray:
        """The low and the high ends as z grows from 0: sides by `_FRACTIONS` by domains."""
        z = normal_deviate(self.confidence_level)
        levels = [*(2 * ndtr(z * _KNOTS[:-1]) - 1).tolist(), self.confidence_level]
        ends = np.stack([self._answer.ends(x) for x in levels], axis=1)
        # On this scale an end is nearly linear in z, even when there are no events.
        angles = _INTERPOLATION @ np.arcsin(np.sqrt(ends.clip(0, 1)))
        low, high = np.sin(angles.clip(0, np.pi / 2)) ** 2
        low = np.maximum(np.minimum(low, np.fmax(self.estimates, ends[0, 0])), ends[0, -1])
        high = np.minimum(np.maximum(high, np.fmin(self.estimates, ends[1, 0])), ends[1, -1])
        low[-1], high[-1] = ends[:, -1]
        return np.array([low, high]).clip(0, 1)


def contrast_ends(
    measure: Measure, treated: Evidence, control: Evidence
) -> tuple[FloatArray, FloatArray]:
    """Return each domain's interval for the measure.

    Draws are paired. Otherwise the arms share z between them, as z cos(t) and z sin(t), in the way
    that is least favourable. From profile intervals that gives the joint profile interval, and
    from Wilson's the score interval of Mee and of Koopman.
    """
    if treated.draws is not None and control.draws is not None:
        level = treated.confidence_level
        values = paired(measure, treated.draws, control.draws)
        # Interpolating between draws would fail at an infinite ratio.
        low = np.quantile(values, (1 - level) / 2, axis=0, method="lower")
        return low, np.quantile(values, (1 + level) / 2, axis=0, method="higher")
    (treated_low, treated_high), (control_low, control_high) = treated.paths, control.paths
    return (
        np.fmin.reduce(measure(treated_low, control_high[::-1])),
        np.fmax.reduce(measure(treated_high, control_low[::-1])),
    )


def paired(measure: Measure, treated: FloatArray, control: FloatArray) -> FloatArray:
    """Return draws of the measure. The arms are independent, so the shorter run can be reused."""
    draws = np.arange(max(len(treated), len(control)))
    return measure(treated[draws % len(treated)], control[draws % len(control)])
