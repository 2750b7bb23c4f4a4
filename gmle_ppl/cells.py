"""Distinct observations with counts: the form in which every model sees the data."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.families.family import LOG_STEP, Statistic
from gmle_ppl.grouping import group_index, label_of_each

# Widths of a pool, in standard errors, from the finest.
_RESOLUTIONS = 2.0 ** np.arange(-4, 3.5, 0.5)
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Cells:
    """Distinct observations. ``cells["p"]`` is the statistic that bears on that parameter.

    Attributes
    ----------
    statistics
        One for each parameter: the response's, if there is one, and then the outcome's.
    counts
        How many units each cell holds.
    first
        The position of one unit in each cell.
    resolution
        0 if the cells are exact. Otherwise neighbours this many standard errors apart may share a
        cell, which holds their mean.
    """

    statistics: Mapping[str, Statistic]
    counts: FloatArray
    first: IntArray
    resolution: float = 0.0

    @classmethod
    def of_units(
        cls, statistics: Mapping[str, Statistic], apart: Sequence[NDArray[Any]] = ()
    ) -> tuple[Self, IntArray]:
        """Return the cells of some units, and each unit's cell. Keys in `apart` split them."""
        *responses, outcome = statistics.values()
        keys = [*apart]
        for response in responses:
            keys += [response.family.exposure_keys(response.exposure), response.total]
        index = group_index([*keys, outcome.exposure, outcome.total])
        return cls(statistics, np.ones(index.size), np.arange(index.size)).merged(index), index

    def __getitem__(self, name: str) -> Statistic:
        return self.statistics[name]

    def __len__(self) -> int:
        return self.counts.size

    @property
    def outcome(self) -> Statistic:
        """The last statistic."""
        return next(reversed(list(self.statistics.values())))

    @property
    def have_offsets(self) -> bool:
        """Whether the cells differ in the parameters that one atom of G gives them."""
        return any(data.offset is not None for data in self.statistics.values())

    def replace(self, name: str, **columns: FloatArray | None) -> Self:
        """Return the cells with other columns in one statistic."""
        return replace(self, statistics={**self.statistics, name: self[name].replace(**columns)})

    def select(self, rows: slice | NDArray[Any]) -> Self:
        """Return some of the cells."""
        statistics = {name: data.select(rows) for name, data in self.statistics.items()}
        return replace(
            self, statistics=statistics, counts=self.counts[rows], first=self.first[rows]
        )

    def merged(self, index: IntArray) -> Self:
        """Replace the cells that share a number in `index` by their mean."""
        counts = np.bincount(index, self.counts)

        def means(data: Statistic) -> Statistic:
            sums = {name: np.bincount(index, c * self.counts) for name, c in data.columns.items()}
            return data.replace(**{name: column / counts for name, column in sums.items()})

        statistics = {name: means(data) for name, data in self.statistics.items()}
        first = label_of_each(index[::-1], self.first[::-1])
        return replace(self, statistics=statistics, counts=counts, first=first)

    def pooled(
        self, most: int, apart: Sequence[IntArray] = (), weights: FloatArray | None = None
    ) -> tuple[Self, IntArray]:
        """Return at most about `most` pools of neighbours, and each cell's pool.

        A pool holds the mean of its cells, so its error is of the second order in its width.
        Keys in `apart` split pools, and so do unlike `weights` in a target.
        """
        if len(self) <= most:
            return self, np.arange(len(self))
        *responses, outcome = self.statistics.values()
        positions = [] if weights is None else [np.log(weights / weights.max() + _LEAST_WEIGHT)]
        if outcome.offset is not None:
            # An empty stratum's p matters only to a target.
            positions.append(outcome.offset * ((outcome.exposure > 0) | (weights is not None)))

        def pools(resolution: float) -> IntArray:
            keys = [key for r in responses for key in r.family.response_keys(r, resolution)]
            keys += outcome.family.pool_keys(outcome, resolution)
            keys += [np.rint(x / (2 * LOG_STEP * resolution)).astype(np.int64) for x in positions]
            return group_index([*apart, *keys])

        step = bisect_left(_RESOLUTIONS[:-1], True, key=lambda r: bool(pools(r).max() < most))
        index = pools(resolution := float(_RESOLUTIONS[step]))
        return replace(self.merged(index), resolution=resolution), index

    def log_factors(self, axes: Mapping[str, FloatArray]) -> list[FloatArray]:
        """Return one matrix, cells by nodes, for each axis. The log-likelihood is their sum."""
        return [self[name].log_likelihood(nodes) for name, nodes in axes.items()]

    def values(self, name: str, nodes: FloatArray) -> FloatArray:
        """Return a parameter at some of G's nodes: cells by nodes, if the cells differ."""
        return self[name].means(nodes) if name in self.statistics else nodes

    def inclusion(self, atoms: Atoms) -> FloatArray | None:
        """Return the chance that a unit at each atom is in the data, or None if all are."""
        if "rate" not in self.statistics:
            return None
        return self["rate"].family.inclusion(atoms["rate"])

    def describe(self, cell: int) -> str:
        """Return one cell's data in words."""
        return ", ".join(
            f"{data.total[cell]:g} in {data.exposure[cell]:g} for {name}"
            for name, data in self.statistics.items()
        )
