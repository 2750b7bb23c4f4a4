"""Events over an exposure, on the logarithm."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, pdtr

from gmle_ppl._types import FloatArray
from gmle_ppl.families.family import (
    LOG_STEP,
    Family,
    Statistic,
    count_steps,
    finite_log,
    floor_count,
)
from gmle_ppl.grouping import size_steps

_HIGHEST_MEAN = 1e15


@dataclass(frozen=True)
class Poisson(Family):
    """total ~ Poisson(exposure * mean)."""

    name = "Poisson"
    bounds = (0.0, np.inf)

    def link(self, mean: FloatArray) -> FloatArray:
        return finite_log(mean)

    def mean(self, link: FloatArray) -> FloatArray:
        return np.exp(np.minimum(link, 300))

    def log_likelihood(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> FloatArray:
        return total * link - exposure * self.mean(link)

    def constant(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return total * np.log(exposure) - gammaln(total + 1)

    def derivatives(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        expected = exposure * self.mean(link)
        return total - expected, expected

    def stabilise(self, mean: FloatArray) -> FloatArray:
        return 2 * np.sqrt(mean)

    def unstabilise(self, value: FloatArray) -> FloatArray:
        return (value / 2) ** 2

    def cdf(self, cut: float, exposure: FloatArray, mean: FloatArray) -> FloatArray:
        return pdtr(floor_count(cut * exposure), exposure * mean)

    def rough_link(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return np.log((total + 0.5) / np.maximum(exposure, 1e-300))

    def origin(self, total: FloatArray, exposure: FloatArray) -> float:
        # A rate has no natural unit, so only the data can say where its scale lies.
        return float(self.rough_link(total, exposure))

    def simulate(
        self, exposure: FloatArray, mean: FloatArray, rng: np.random.Generator
    ) -> NDArray[Any]:
        return rng.poisson(np.minimum(exposure * mean, _HIGHEST_MEAN))

    def pool_keys(self, data: Statistic, resolution: float) -> list[NDArray[Any]]:
        return [1 * (data.total == 0), *super().pool_keys(data, resolution)]

    def response_keys(self, data: Statistic, resolution: float) -> list[NDArray[Any]]:
        expected = np.log(data.exposure / data.exposure.max())
        expected = expected if data.offset is None else expected + data.offset
        steps = np.rint(expected / (LOG_STEP * resolution)).astype(np.int64)
        return [count_steps(data.total, resolution), steps]

    def exposure_keys(self, exposure: NDArray[Any]) -> NDArray[Any]:
        return size_steps(exposure)
