"""Calls made until the first answer: the total is 1 for an answer, and the exposure the calls."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from gmle_ppl._types import FloatArray
from gmle_ppl.families.binomial import Binomial

_LOWEST_RATE = 1e-4


@dataclass(frozen=True)
class Geometric(Binomial):
    """Each call is answered with the chance `mean`. The answer can only be the last of them."""

    name = "geometric"

    def constant(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        return np.zeros(np.shape(total))


@dataclass(frozen=True)
class TruncatedGeometric(Geometric):
    """The same, given an answer within `max_attempts` calls.

    People who can never answer leave no trace in such data, so the rate has a lower bound.
    """

    max_attempts: int

    name = "truncated geometric"
    bounds = (_LOWEST_RATE, 1.0)

    def inclusion(self, mean: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return -np.expm1(self.max_attempts * np.log1p(-np.maximum(mean, 1e-300)))

    def log_likelihood(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> FloatArray:
        answered = np.log(self.inclusion(expit(link)))
        return super().log_likelihood(total, exposure, link) - total * answered

    def derivatives(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        score, information = super().derivatives(total, exposure, link)
        rate, calls = expit(link), self.max_attempts
        slope = total * calls * rate * (1 - rate) ** calls / self.inclusion(rate)
        bend = slope * (1 - (calls + 1) * rate - slope)
        # This likelihood is not concave everywhere, and a search needs no negative curvature.
        return score - slope, np.maximum(information + bend, 0)
