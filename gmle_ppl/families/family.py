"""A family is the law of one statistic given one parameter. A statistic is data from a family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray

BOUNDARY = 1e200
"""Stands in for an infinite link. It is finite, so that 0 times it is 0."""

_EXACT_UP_TO = 10
# A pool of resolution 1 spans this much of a logarithm, and twice as much of an outcome's offset.
LOG_STEP = 0.3


class Family(ABC):
    """How a `total`, gathered over some `exposure`, depends on the mean of one observation.

    For a binomial those are the successes, the trials and p. G is a distribution on the scale of
    the `link`, where the priors expect differences of about 1. Arguments broadcast together, and
    counts may be fractional, as they are in pooled cells and under a survey design.
    """

    name: str
    bounds: tuple[float, float]
    """The least and the greatest mean."""

    @abstractmethod
    def link(self, mean: FloatArray) -> FloatArray:
        """Map means to the real line. One on the boundary goes to plus or minus `BOUNDARY`."""

    @abstractmethod
    def mean(self, link: FloatArray) -> FloatArray:
        """Invert `link`."""

    @abstractmethod
    def log_likelihood(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> FloatArray:
        """Return the log-likelihood, less its `constant`. It is 0 if there is no exposure."""

    @abstractmethod
    def derivatives(
        self, total: FloatArray, exposure: FloatArray, link: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the score and the information, in the link."""

    @abstractmethod
    def stabilise(self, mean: FloatArray) -> FloatArray:
        """Map means to the scale on which an estimate has a variance of 1 / exposure."""

    @abstractmethod
    def unstabilise(self, value: FloatArray) -> FloatArray:
        """Invert `stabilise`."""

    @abstractmethod
    def cdf(self, cut: float, exposure: FloatArray, mean: FloatArray) -> FloatArray:
        """Return the chance that `observed_mean` is at most `cut`."""

    def constant(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        """Return the part of the log-likelihood that no parameter touches."""
        return np.zeros(np.shape(total))

    def observed_mean(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        """Return the raw estimate of the mean. Without exposure it is arbitrary, but finite."""
        return total / np.maximum(exposure, 1e-300)

    def rough_link(self, total: FloatArray, exposure: FloatArray) -> FloatArray:
        """Return an estimate of the link that is never on the boundary, to start searches from."""
        return self.link(self.observed_mean(total, exposure))

    def origin(self, total: FloatArray, exposure: FloatArray) -> float:
        """Return the centre of the intercept's prior, given the sums over all units."""
        return 0.0

    def span(self, data: "Statistic", centre: float, spread: float) -> tuple[float, float]:
        """Return the range of means that G may have, given its rough link `centre` and `spread`."""
        return self.bounds

    def inclusion(self, mean: FloatArray) -> FloatArray | None:
        """Return the chance that a unit with each mean is in the data, or None if all are."""
        return None

    def variance(self, mean: FloatArray) -> FloatArray:
        """Return the variance of one person's outcome. A family of outcomes in strata has one."""
        raise NotImplementedError

    def simulate(
        self, exposure: FloatArray, mean: FloatArray, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Draw totals. A family that the posterior takes has this."""
        raise NotImplementedError

    def pool_keys(self, data: "Statistic", resolution: float) -> list[NDArray[Any]]:
        """Return keys that agree for outcomes within about `resolution` standard errors."""
        step = LOG_STEP * min(resolution, resolution**0.5)
        precision = np.ceil(np.log(data.exposure.clip(1e-300) / _EXACT_UP_TO) / step)
        errors = np.exp(-precision * step / 2) / _EXACT_UP_TO**0.5
        steps = np.rint(self.stabilise(data.residual_mean()) / errors * LOG_STEP / step)
        return [precision.astype(np.int64), steps.astype(np.int64)]

    def response_keys(self, data: "Statistic", resolution: float) -> list[NDArray[Any]]:
        """Return rougher keys, for a response: a stratum with large K shows its p in any case."""
        return self.pool_keys(data, resolution)

    def exposure_keys(self, exposure: NDArray[Any]) -> NDArray[Any]:
        """Return keys that agree for exposures of a response that may share a cell."""
        return exposure


@dataclass(frozen=True, eq=False)
class Statistic:
    """A `total` and an `exposure` from some `family`, for each unit or each cell.

    In a fitted model a cell's link is G's plus its `offset`, and no lower than its `floor`.
    """

    family: Family
    total: NDArray[Any]
    exposure: NDArray[Any]
    offset: FloatArray | None = None
    floor: FloatArray | None = None

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The arrays that it has, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def replace(self, **changes: Any) -> Self:
        """Return the statistic with other columns."""
        return replace(self, **changes)

    def select(self, rows: slice | NDArray[Any]) -> Self:
        """Return some of the units or cells."""
        return self.replace(**{name: column[rows] for name, column in self.columns.items()})

    def links(self, nodes: FloatArray) -> FloatArray:
        """Return the link at G's nodes, which are means: cells by nodes, if cells differ."""
        links = self.family.link(nodes)
        if self.offset is not None:
            links = links + self.offset[:, None]
        return links if self.floor is None else np.maximum(links, self.floor[:, None])

    def means(self, nodes: FloatArray) -> FloatArray:
        """As `links`, on the scale of the mean."""
        moved = self.offset is not None or self.floor is not None
        return self.family.mean(self.links(nodes)) if moved else nodes

    def log_likelihood(self, nodes: FloatArray) -> FloatArray:
        """Return the whole log-likelihood, given that a unit is in the data: cells by nodes."""
        total, exposure, family = self.total[:, None], self.exposure[:, None], self.family
        kernel = family.log_likelihood(total, exposure, self.links(nodes))
        if (inclusion := family.inclusion(nodes)) is not None:
            kernel -= np.log(inclusion)
        return kernel + family.constant(total, exposure)

    def residual_mean(self) -> FloatArray:
        """Return each raw estimate as it would be without its offset."""
        family = self.family
        means = family.observed_mean(self.total, self.exposure)
        return means if self.offset is None else family.mean(family.link(means) - self.offset)


def finite_log(values: FloatArray) -> FloatArray:
    """Return the logarithm, with minus `BOUNDARY` at 0."""
    return np.log(values, out=np.full(np.shape(values), -BOUNDARY), where=values > 0)


def count_steps(count: FloatArray, resolution: float) -> IntArray:
    """Return pool keys for a count: exact up to 10, and then in steps of a constant ratio."""
    step = LOG_STEP * min(resolution, resolution**0.5)
    ratios = np.log(np.maximum(count, _EXACT_UP_TO) / _EXACT_UP_TO) / step
    return (np.ceil(2 * np.minimum(count, _EXACT_UP_TO)) + np.ceil(ratios)).astype(np.int64)


def is_small(count: FloatArray) -> NDArray[np.bool_]:
    """Return whether each count is one that pooling keeps exact."""
    return count <= _EXACT_UP_TO


def floor_count(value: NDArray[Any]) -> FloatArray:
    """Round down a product that should be whole, in spite of rounding error."""
    return np.floor(value * (1 + 1e-12))
