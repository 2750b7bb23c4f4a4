"""Confidence intervals and identified ranges for a sample, over its whole parameter space."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri, xlogy

from gmle_ppl._types import Eta, FloatArray
from gmle_ppl.gmle.bands import Band, UnexplainedError, build_bands
from gmle_ppl.gmle.likelihood import DenseLikelihood
from gmle_ppl.gmle.mixing import Mixing, finite_eta
from gmle_ppl.gmle.ranges import Block, Point, largest_value, solve_blocks
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.interval import Interval, check_level
from gmle_ppl.samples.base import Sample
from gmle_ppl.samples.cells import Cells
from gmle_ppl.samples.grid import Grid
from gmle_ppl.samples.partition import Partition

if TYPE_CHECKING:
    import xarray as xr

# A floor on the rate that costs this much log-likelihood is rejected by the data.
_REJECTED_LOSS = 8.0
# The identified range admits this loss a unit, which is as near to none as rounding allows.
_TIE_PER_UNIT = 1e-10
_RELATIVE_ERROR = 1e-4
_MAX_RATIO_STEPS = 30


class NoMixtureFitsError(ValueError):
    """The data reject every mixing distribution that the assumptions allow."""


@dataclass(frozen=True)
class LikelihoodInterval(Interval):
    """An interval with the two mixing distributions that attain its ends.

    `error` bounds how far the exact ends, on the grid, can lie outside `low` and `high`.
    """

    method: str
    error: float
    ends: tuple[Mixing, Mixing] = field(repr=False, compare=False)

    @property
    def low_mixing(self) -> "xr.DataArray":
        """The distribution that attains `low`."""
        return self.ends[0].to_xarray()

    @property
    def high_mixing(self) -> "xr.DataArray":
        """The distribution that attains `high`."""
        return self.ends[1].to_xarray()

    def including(self, value: float, mixing: Mixing) -> "LikelihoodInterval":
        """Stretch the interval, if need be, to the `value` that `mixing` gives."""
        if value < self.low:
            return replace(self, low=value, ends=(mixing, self.ends[1]))
        if value > self.high:
            return replace(self, high=value, ends=(self.ends[0], mixing))
        return self


def profile_drop(confidence_level: float) -> float:
    """How far below its maximum the log-likelihood may fall inside the profile interval."""
    check_level(confidence_level)
    return float(chdtri(1, 1 - confidence_level)) / 2


@dataclass(frozen=True, eq=False)
class _Problem:
    """Bands, the data that constrain each one, and the weights that fit those data best."""

    bands: Sequence[Band]
    blocks: Sequence[Block]
    best: Point

    @classmethod
    def solved(cls, bands: Sequence[Band], blocks: Sequence[Block] | None = None) -> "_Problem":
        blocks = blocks or [Block(band.likelihood, band.cells.counts) for band in bands]
        units = sum(block.counts.sum() for block in blocks)
        with one_blas_thread():
            return cls(bands, blocks, solve_blocks(blocks, _TIE_PER_UNIT * units / 10))

    @property
    def log_likelihood(self) -> float:
        """The maximum, with the rows' scales restored."""
        scales = sum(block.counts @ block.likelihood.log_scale for block in self.blocks)
        return self.best.log_likelihood + float(scales)

    def functional(self, eta: Eta) -> list[FloatArray]:
        return [band.share * finite_eta(eta, band.grid.atoms) for band in self.bands]


class ParameterSpace:
    """All mixing distributions for a sample, on a grid that reaches every boundary."""

    def __init__(self, sample: Sample, points: int) -> None:
        self.sample, self._points = sample.for_intervals(), points

    @cached_property
    def _whole(self) -> _Problem:
        return _Problem.solved(self._bands(0.0, self._points))

    def profile_interval(
        self, eta: Eta, confidence_level: float, min_rate: float = 0.0
    ) -> LikelihoodInterval:
        """Range over every G within `profile_drop` of the largest log-likelihood."""
        drop = profile_drop(confidence_level)
        return self._range(self._restricted(min_rate), eta, drop, confidence_level, "profile")

    def identified_range(self, eta: Eta, min_rate: float) -> LikelihoodInterval:
        """Range over every maximiser."""
        drop = _TIE_PER_UNIT * len(self.sample)
        return self._range(self._restricted(min_rate), eta, drop, 0.0, "identified")

    def cells_interval(
        self, eta: Eta, confidence_level: float, min_rate: float, chosen: Any
    ) -> LikelihoodInterval:
        """Range over every G that passes the likelihood-ratio test on cells (section 5)."""
        check_level(confidence_level)
        # The test is of absolute fit, so before blaming the data, rule out a coarse grid.
        with suppress(NoMixtureFitsError):
            return self._cells_interval(eta, confidence_level, min_rate, chosen, self._points)
        return self._cells_interval(eta, confidence_level, min_rate, chosen, 2 * self._points)

    def _cells_interval(
        self, eta: Eta, confidence_level: float, min_rate: float, chosen: Any, points: int
    ) -> LikelihoodInterval:
        bands = self._bands(min_rate, points)
        tables = [self.sample.partition(band.cells, band.grid, chosen) for band in bands]
        freedom = sum(table.degrees_of_freedom for table in tables)
        critical = float(chdtri(max(freedom, 1), 1 - confidence_level))
        saturated = sum(xlogy(t.counts, t.counts / t.totals).sum() for t in tables)
        problem = _Problem.solved(bands, [_block(table) for table in tables])
        statistic = 2 * (saturated - problem.log_likelihood)
        if statistic >= critical:
            raise NoMixtureFitsError(
                f"no mixture fits the cells: the best has chi-square {statistic:.1f} on {freedom} "
                f"degrees of freedom, above the critical {critical:.1f}"
            )
        return self._range(problem, eta, (critical - statistic) / 2, confidence_level, "cells")

    def difference_interval(
        self, other: "ParameterSpace", eta: Eta, confidence_level: float
    ) -> Interval:
        """The profile interval for this sample's mean minus that of an independent `other`."""
        first, second = self._whole, other._whole
        blocks = [*first.blocks, *second.blocks]
        total = first.best.log_likelihood + second.best.log_likelihood
        best = Point([*first.best.weights, *second.best.weights], total, 0.0)
        functional = first.functional(eta) + [-values for values in second.functional(eta)]
        floor = total - profile_drop(confidence_level)
        low, high = (
            _furthest(blocks, functional, best, floor, sign)[0].value(functional)
            for sign in (-1, 1)
        )
        return Interval(low, high, confidence_level)

    def _bands(self, min_rate: float, points: int) -> list[Band]:
        if min_rate != 0:
            if "rate" not in self.sample.parameters:
                raise ValueError(f"min_rate needs a model with a rate, not {self.sample.model}")
            highest = self.sample.parameters["rate"].bounds[1]
            if not (0 < min_rate <= highest and np.isfinite(min_rate)):
                raise ValueError(f"min_rate must be from 0 to {highest}; got {min_rate!r}")

        def grid_above_floor(cells: Cells) -> Grid:
            grid = self.sample.default_grid(cells, points)
            return grid if min_rate == 0 else grid.with_rate_floor(min_rate)

        try:
            return build_bands(self.sample, grid_above_floor)
        except UnexplainedError as error:
            raise NoMixtureFitsError(f"the data reject min_rate={min_rate:g}: {error}") from error

    def _restricted(self, min_rate: float) -> _Problem:
        if min_rate == 0:
            return self._whole
        problem = _Problem.solved(self._bands(min_rate, self._points))
        loss = self._whole.log_likelihood - problem.log_likelihood
        if loss > _REJECTED_LOSS + len(problem.bands) - 1:
            raise NoMixtureFitsError(
                f"the data reject min_rate={min_rate:g}: it lowers the log-likelihood by {loss:.1f}"
            )
        return problem

    def _range(
        self, problem: _Problem, eta: Eta, drop: float, confidence_level: float, method: str
    ) -> LikelihoodInterval:
        floor = problem.best.log_likelihood - drop
        (lowest, low_error), (highest, high_error) = (
            self._end(problem, eta, floor, sign) for sign in (-1, 1)
        )
        return LikelihoodInterval(
            lowest.expect(eta),
            highest.expect(eta),
            confidence_level,
            method,
            max(low_error, high_error),
            (lowest, highest),
        )

    def _end(self, problem: _Problem, eta: Eta, floor: float, sign: int) -> tuple[Mixing, float]:
        functional = problem.functional(eta)
        inclusion = self.sample.inclusion(problem.bands[0].grid.atoms)
        if inclusion is None:
            point, error = _furthest(problem.blocks, functional, problem.best, floor, sign)
            return Mixing.of_population(self.sample, problem.bands, point.weights), error
        # Under truncation the mean is a ratio of linear functionals. Dinkelbach's iteration
        # maximises numerator - ratio * denominator until nothing is left to gain.
        (values,), point = functional, problem.best
        tolerance = _RELATIVE_ERROR * np.ptp(values)
        for _ in range(_MAX_RATIO_STEPS):
            mixing = Mixing.of_population(self.sample, problem.bands, point.weights)
            excess = [sign * (values - mixing.expect(eta)) / inclusion]
            with one_blas_thread():
                point, error = largest_value(problem.blocks, excess, problem.best, floor, tolerance)
            # The denominator is at least 1, so this also bounds the error in the ratio.
            error += max(point.value(excess), 0.0)
            if error <= 2 * tolerance:
                break
        return mixing, error


def _furthest(
    blocks: Sequence[Block], functional: Sequence[FloatArray], best: Point, floor: float, sign: int
) -> tuple[Point, float]:
    tolerance = _RELATIVE_ERROR * sum(np.ptp(values) for values in functional)
    with one_blas_thread():
        return largest_value(blocks, [sign * v for v in functional], best, floor, tolerance)


def _block(table: Partition) -> Block:
    rows = table.probabilities[table.counts > 0]
    if not rows.any(axis=1).all():
        raise NoMixtureFitsError("no mixture fits the cells: an occupied cell is impossible")
    return Block(DenseLikelihood(rows), table.counts[table.counts > 0])
