"""Measurements with a normal error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from gmle_ppl._types import FloatArray
from gmle_ppl.families.family import Family, Statistic, finite_log

_REACH = 2.0  # standard deviations


@dataclass(frozen=True)
class Normal(Family):
    """total / exposure ~ Normal(link, 1 / exposure), where mean = centre + scale * link.

    So the exposure is a precision on the scale of the link, and the answer follows any change of
    unit or origin. `sd` is the standard deviation of one person's outcome. If the errors are
    only roughly normal, `tail` is the most standard deviations that a person strays.
    """

    centre: float = 0.0
    scale: float = 1.0
    sd: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    tail: float = 0.0

    name = "normal"

    def link(self, mean: FloatArray) -> FloatArray:
        return (mean - self.centre) / self.scale

    def mean(self, link: FloatArray) -> FloatArray:
        return self.centre + self.scale * link

    def log_likelihood(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> FloatArray:
        return -exposure / 2 * (link - total / np.maximum(exposure, 1e-300)) ** 2

    def constant(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return (exposure > 0) * (finite_log(exposure / (2 * np.pi)) / 2 - np.log(self.scale))

    def derivatives(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        return total - exposure * link, exposure * np.ones_like(link)

    def stabilise(self, mean: FloatArray) -> FloatArray:
        return self.link(mean)

    def unstabilise(self, value: FloatArray) -> FloatArray:
        return self.mean(value)

    def cdf(self, cut: float, exposure: FloatArray, mean: FloatArray) -> FloatArray:
        return ndtr((cut - mean) / self.scale * np.sqrt(exposure))

    def observed_mean(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return self.mean(super().observed_mean(total, exposure))

    def span(self, data: Statistic, centre: float, spread: float) -> tuple[float, float]:
        if not self.tail:
            return self.bounds
        # G would take a tail of people for strata that differ. So it reaches only a little beyond
        # the means that strata have shown, after normal error and one person far out.
        one_person = self.tail * self.scale / self.sd / data.exposure
        links, margins = self.link(data.residual_mean()), one_person + _REACH / data.exposure**0.5
        shown = [(links + margins).min(initial=centre), (links - margins).max(initial=centre)]
        low, high = self.mean(shown + _REACH * spread * np.array([-1, 1]))
        return low, high

    def variance(self, mean: FloatArray) -> FloatArray:
        return np.full(np.shape(mean), self.sd**2)

    def simulate(
        self, exposure: FloatArray, mean: FloatArray, rng: np.random.Generator
    ) -> NDArray[Any]:
        return rng.normal(exposure * self.link(mean), np.sqrt(exposure))
