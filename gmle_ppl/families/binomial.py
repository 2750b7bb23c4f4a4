"""Successes among trials, on the logit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, expit, gammaln

from gmle_ppl._types import FloatArray
from gmle_ppl.families.family import (
    LOG_STEP,
    Family,
    Statistic,
    count_steps,
    finite_log,
    floor_count,
    is_small,
)


@dataclass(frozen=True)
class Binomial(Family):
    """total ~ Binomial(exposure, mean)."""

    name = "binomial"
    bounds = (0.0, 1.0)

    def link(self, mean: FloatArray) -> FloatArray:
        return finite_log(mean) - finite_log(1 - mean)

    def mean(self, link: FloatArray) -> FloatArray:
        return expit(link)

    def log_likelihood(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> FloatArray:
        # In this form no two large numbers cancel, even on the boundary.
        against = total - exposure * (link > 0)
        return against * link - exposure * np.log1p(np.exp(-np.minimum(np.abs(link), 700)))

    def constant(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        failures = exposure - total
        orders = gammaln(exposure + 1) - gammaln(total + 1) - gammaln(np.abs(failures) + 1)
        return np.where(failures > -1e-6, orders, -np.inf)

    def derivatives(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        p = expit(link)
        expected = exposure * p
        return total - expected, expected * (1 - p)

    def stabilise(self, mean: FloatArray) -> FloatArray:
        # Measuring from one half makes swapping the outcomes mirror a grid exactly.
        return np.arcsin(np.clip(2 * mean - 1, -1, 1))

    def unstabilise(self, value: FloatArray) -> FloatArray:
        return (1 + np.sin(value)) / 2

    def cdf(self, cut: float, exposure: FloatArray, mean: FloatArray) -> FloatArray:
        return bdtr(floor_count(min(cut, 1) * exposure), exposure.astype(np.int64), mean)

    def rough_link(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return np.log((total + 0.5) / (exposure - total + 0.5))

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean * (1 - mean)

    def simulate(
        self, exposure: FloatArray, mean: FloatArray, rng: np.random.Generator
    ) -> NDArray[Any]:
        return rng.binomial(np.rint(exposure).astype(np.int64), mean)

    def pool_keys(self, data: Statistic, resolution: float) -> list[NDArray[Any]]:
        precision, own = super().pool_keys(data, resolution)
        exact = np.rint(2 * (2 * data.total - data.exposure)).astype(np.int64)
        small = is_small(data.exposure)
        steps = count_steps(data.exposure, resolution)
        return [np.where(small, -steps, precision), np.where(small, exact, own)]

    def response_keys(self, data: Statistic, resolution: float) -> list[NDArray[Any]]:
        keys = [
            count_steps(count, resolution) for count in (data.exposure - data.total, data.total)
        ]
        if data.offset is not None:
            keys.append(np.rint(data.offset / (LOG_STEP * resolution)).astype(np.int64))
        return keys
