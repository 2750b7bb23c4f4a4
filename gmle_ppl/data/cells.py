"""Distinct observations with counts: the form in which every estimator sees the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray

MAX_CELLS = 4000
"""Above this many distinct observations, close neighbours are pooled."""

# Widths of a pool, in sampling standard deviations, tried from the finest.
RESOLUTIONS = 2.0 ** np.arange(-4, 3.5, 0.5)
_EXACT_UP_TO = 10
_LOG_RATIO_PER_DEVIATION = 0.3

type Neighbourhoods = Callable[[Mapping[str, FloatArray], float], Sequence[NDArray[Any]]]


@dataclass(frozen=True, eq=False)
class Cells:
    """Distinct observations. ``cells["trials"]`` is a column.

    Attributes
    ----------
    columns
        The observed values, one entry a cell.
    counts
        How many units each cell holds.
    first
        The position of one unit in each cell. All its units have the same terms.
    resolution
        0 if the cells are exact. Otherwise neighbours this many sampling standard deviations
        apart may share a cell, which holds their mean, so that columns can be fractional.
    """

    columns: Mapping[str, FloatArray]
    counts: FloatArray
    first: IntArray
    resolution: float = 0.0

    def __getitem__(self, name: str) -> FloatArray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return self.counts.size

    def select(self, rows: slice | NDArray[Any]) -> "Cells":
        """Return some of the cells."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Cells(columns, self.counts[rows], self.first[rows], self.resolution)

    def with_columns(self, **columns: FloatArray) -> "Cells":
        """Return the cells with more columns."""
        return replace(self, columns={**self.columns, **columns})


def group_index(keys: Sequence[NDArray[Any]]) -> IntArray:
    """Number the distinct rows of `keys` from 0, in lexicographic order."""
    index = np.zeros(len(keys[0]), dtype=np.int64)
    groups = 1
    for key in keys:
        # Packing small integers into one key lets a tally replace the sort.
        if key.dtype.kind in "iu" and int(key.max()) - int(key.min()) < 2**31:
            codes = key - key.min()
        else:
            codes = np.unique(key, return_inverse=True)[1]
        span = int(codes.max()) + 1
        if groups * span > 2**62:
            index = _compact(index, groups)
            groups = int(index.max()) + 1
        index = index * span + codes
        groups *= span
    return _compact(index, groups)


def _compact(index: IntArray, groups: int) -> IntArray:
    if groups > 4 * index.size + 1024:
        return np.unique(index, return_inverse=True)[1]
    return (np.cumsum(np.bincount(index) > 0) - 1)[index]


def label_of_each(groups: IntArray, labels: IntArray) -> IntArray:
    """Return the label that the members of each group share, or else that of its last member."""
    shared = np.zeros(groups.max() + 1, dtype=np.int64)
    shared[groups] = labels
    return shared


def collapse_units(
    columns: Mapping[str, NDArray[Any]],
    *,
    keys: Sequence[NDArray[Any]] | None = None,
    pattern: IntArray | None = None,
    neighbourhoods: Neighbourhoods | None = None,
) -> tuple[Cells, IntArray]:
    """Return the cells of some units, and the cell of each unit.

    Units share a cell when their `keys` (by default, all columns) and `pattern` agree. If that
    leaves over `MAX_CELLS` a pattern, cells merge by ``neighbourhoods(columns, resolution)``.
    """
    keys = list(columns.values()) if keys is None else list(keys)
    index = group_index(keys if pattern is None else [pattern, *keys])
    cells = merge_cells(Cells(columns, np.ones(index.size), np.arange(index.size)), index)
    most = MAX_CELLS * (1 if pattern is None else pattern.max() + 1)
    if len(cells) <= most or neighbourhoods is None:
        return cells, index
    apart = [] if pattern is None else [pattern[cells.first]]
    for resolution in RESOLUTIONS:
        pools = group_index([*apart, *neighbourhoods(cells.columns, resolution)])
        if pools.max() < most:
            break
    return replace(merge_cells(cells, pools), resolution=float(resolution)), pools[index]


def merge_cells(cells: Cells, index: IntArray) -> Cells:
    """Replace the cells that share a number in `index` by their mean."""
    counts = np.bincount(index, cells.counts)
    means = {
        name: np.bincount(index, column * cells.counts) / counts
        for name, column in cells.columns.items()
    }
    first = label_of_each(index[::-1], cells.first[::-1])
    return Cells(means, counts, first, cells.resolution)


def count_pools(count: FloatArray, resolution: float) -> IntArray:
    """Pool keys for a count that matters only roughly: exact up to 10, then by ratio."""
    ratio_steps = np.log(np.maximum(count, _EXACT_UP_TO) / _EXACT_UP_TO) / (
        _LOG_RATIO_PER_DEVIATION * resolution
    )
    return (np.minimum(count, _EXACT_UP_TO) + np.ceil(ratio_steps)).astype(np.int64)


def proportion_pools(successes: FloatArray, trials: FloatArray, resolution: float) -> IntArray:
    """Pool keys for a proportion, `resolution` standard deviations wide and mirror-symmetric."""
    excess = 2 * successes - trials
    angle = np.arcsin(excess / np.maximum(trials, 1))
    # Rounding the number of trials keeps the boundaries the same throughout a pool of counts.
    rounded_trials = _EXACT_UP_TO * np.exp(
        (count_pools(trials, resolution) - _EXACT_UP_TO) * _LOG_RATIO_PER_DEVIATION * resolution
    )
    steps = np.rint(angle * np.sqrt(rounded_trials) / resolution)
    return np.where(trials <= _EXACT_UP_TO, excess, steps).astype(np.int64)


def scale_pools(scale: FloatArray, resolution: float) -> tuple[IntArray, FloatArray]:
    """Pool keys for a positive design value, and the value at the middle of each one's pool."""
    step = _LOG_RATIO_PER_DEVIATION * resolution
    keys = np.rint(np.log(scale) / step).astype(np.int64)
    return keys, np.exp(keys * step)
