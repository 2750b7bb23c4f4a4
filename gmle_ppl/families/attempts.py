"""Calls made until the first answer: the total is 1 for an answer, and the exposure the calls."""

from dataclasses import dataclass

import numpy as np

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
    """The same, when only those who answer within `max_attempts` calls are in the data.

    People who can never answer leave no trace in such data, so the rate has a lower bound.
    """

    max_attempts: int

    name = "truncated geometric"
    bounds = (_LOWEST_RATE, 1.0)

    def inclusion(self, mean: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return -np.expm1(self.max_attempts * np.log1p(-np.maximum(mean, 1e-300)))
