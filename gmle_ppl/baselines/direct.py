"""What the estimators that fit no model share: a weighted proportion, and Wilson's interval."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray
from gmle_ppl.data.sample import ProportionSample, Sample
from gmle_ppl.fit import Fit, Groups
from gmle_ppl.interval import normal_deviate
from gmle_ppl.target import Target, finite_eta, with_unobserved

_POINTS_FOR_ETA = 17


class DirectFit(Fit):
    """A weighted mean of the answers. A subclass writes `proportions`.

    An odds ratio, or an `eta`, treats each domain as one stratum with that mean as its p.
    """

    sample: ProportionSample

    def __init__(self, sample: Sample) -> None:
        self.sample = checked_proportions(sample)

    @abstractmethod
    def proportions(self, target: Target) -> tuple[FloatArray, FloatArray]:
        """Return each domain's estimate, and the simple random sample that it is worth."""

    def bounds(self, target: Target, confidence_level: float) -> tuple[FloatArray, FloatArray]:
        """Return the interval around `proportions`."""
        return wilson(*self.proportions(target), normal_deviate(confidence_level))

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._eta(target, self.shifted(target, self.proportions(target)[0], odds_ratio))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        bounds = self.bounds(target, confidence_level)
        low, high = (self.shifted(target, end, odds_ratio) for end in bounds)
        if target.eta is None:
            return low, high
        values = [self._eta(target, p) for p in np.linspace(low, high, _POINTS_FOR_ETA)]
        values.append(self.estimates(target, odds_ratio))
        return np.min(values, axis=0), np.max(values, axis=0)

    def shifted(self, target: Target, p: FloatArray, odds_ratio: float) -> FloatArray:
        """Return each domain's proportion, if it would be `p` at an odds ratio of 1."""
        if odds_ratio == 1:
            return p
        return with_unobserved(p, target.average(target.observed_share), odds_ratio)

    def _eta(self, target: Target, p: FloatArray) -> FloatArray:
        return p if target.eta is None else eta_of_p(target, p)

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        return cls(sample)


def checked_proportions(sample: object) -> ProportionSample:
    """Return the sample, after refusing one of a kind that has no naive estimate."""
    if not isinstance(sample, ProportionSample):
        raise ValueError(f"expected Strata or Attempts; got {type(sample).__name__}")
    return sample


def eta_of_p(target: Target, p: FloatArray) -> FloatArray:
    """Return the target's `eta` at each p, and NaN where p is."""
    assert target.eta is not None
    values = finite_eta(target.eta, {"p": np.nan_to_num(p, nan=0.5)})
    return np.where(np.isnan(p), np.nan, values)


def by_unit(target: Target, values: NDArray[Any]) -> NDArray[Any]:
    """Give each unit its domain's value."""
    return values[np.zeros(target.weights.size, int) if target.domains is None else target.domains]


def quotient(top: NDArray[Any], bottom: NDArray[Any], otherwise: float) -> FloatArray:
    """Divide where `bottom` is positive."""
    return np.divide(top, bottom, out=np.full(np.shape(bottom), otherwise), where=bottom > 0)


def wilson(
    estimate: FloatArray, observations: FloatArray, z: float
) -> tuple[FloatArray, FloatArray]:
    """Return the ends of Wilson's score interval, or NaN without observations."""
    pull = quotient(np.array(z**2), observations, np.nan)
    centre = (estimate + pull / 2) / (1 + pull)
    half = np.sqrt(pull * estimate * (1 - estimate) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, estimate), np.clip(centre + half, estimate, 1)
