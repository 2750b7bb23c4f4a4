"""The interval that every estimator returns."""

from dataclasses import dataclass
from numbers import Real

from scipy.special import ndtri


@dataclass(frozen=True)
class Interval:
    """A confidence or credible interval from `low` to `high`."""

    low: float
    high: float
    confidence_level: float

    @property
    def width(self) -> float:
        """Distance between the ends."""
        return self.high - self.low


def check_level(confidence_level: float) -> None:
    """Raise ``ValueError`` unless the level lies strictly between 0 and 1."""
    if not (isinstance(confidence_level, Real) and 0 < confidence_level < 1):
        raise ValueError(
            f"confidence_level must lie between 0 and 1, such as 0.95; got {confidence_level!r}"
        )


def normal_deviate(confidence_level: float) -> float:
    """Return z, which is 1.96 for 0.95."""
    return float(ndtri((1 + confidence_level) / 2))


@dataclass(frozen=True)
class Estimate(Interval):
    """A point `estimate` with its interval from `low` to `high`."""

    estimate: float

    @classmethod
    def within(cls, interval: Interval, estimate: float) -> "Estimate":
        """Pair an interval with its estimate."""
        return cls(interval.low, interval.high, interval.confidence_level, estimate)
