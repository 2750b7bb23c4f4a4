"""Goodness-of-fit cells, for the interval of the paper's section 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray

_MOST_DESIGNS = 2000


@dataclass(frozen=True, eq=False)
class Partition:
    """One or more multinomial tables, stacked.

    `probabilities` is cells by atoms. `totals` holds the size of each cell's own table.
    """

    probabilities: FloatArray
    counts: FloatArray
    totals: FloatArray
    degrees_of_freedom: int

    @classmethod
    def with_rest(
        cls, probabilities: Sequence[FloatArray] | FloatArray, counts: Sequence[float], total: int
    ) -> "Partition":
        """Return one table: the given cells, and one more if any other outcome is possible."""
        rows, tally = np.array(probabilities, ndmin=2), np.array(counts, dtype=float)
        rest = 1 - rows.sum(axis=0)
        if tally.sum() < total or rest.max() > 1e-9:
            rows, tally = np.vstack([rows, rest]), np.append(tally, total - tally.sum())
        return cls(np.maximum(rows, 0), tally, np.full(tally.size, float(total)), tally.size - 1)

    @classmethod
    def stack(cls, tables: Sequence["Partition"]) -> "Partition":
        """Join independent tables."""
        return cls(
            np.vstack([table.probabilities for table in tables]),
            np.concatenate([table.counts for table in tables]),
            np.concatenate([table.totals for table in tables]),
            sum(table.degrees_of_freedom for table in tables),
        )


def least_count(units: int) -> int:
    """The fewest units in a default cell: 5, or more where that would make over 200 cells."""
    return max(5, units // 200)


def cut_points(values: NDArray[Any], least: int) -> FloatArray:
    """Inclusive upper ends that split `values` into runs of `least` or more, all but the last."""
    distinct, counts = np.unique(values, return_counts=True)
    cumulative = np.cumsum(counts)
    cuts, taken = [], 0
    while (end := np.searchsorted(cumulative, taken + least)) < distinct.size:
        taken = cumulative[end]
        if values.size - taken < least:
            break
        cuts.append(distinct[end])
    return np.array(cuts, dtype=float)


def range_partition(
    values: FloatArray,
    design: NDArray[Any],
    cdf: Callable[[float, FloatArray], FloatArray],
    chosen: Sequence[float] | None,
) -> Partition:
    """Cells that are ranges of one statistic, whose law depends on a known design value.

    ``cdf(cut, designs)`` is designs by atoms. Probabilities are averaged over the units' designs,
    which makes the chi-square conservative when those differ.
    """
    if chosen is None:
        cuts = cut_points(values, least_count(values.size))
    else:
        cuts = np.unique(np.asarray(chosen, dtype=float))
    designs, units = np.unique(design, return_counts=True)
    if designs.size > _MOST_DESIGNS:
        designs = np.quantile(design, (np.arange(_MOST_DESIGNS) + 0.5) / _MOST_DESIGNS)
        units = np.ones(_MOST_DESIGNS, dtype=np.int64)
    if cuts.size == 0:
        cuts = np.array([values.max()])
    below = np.array([units @ cdf(cut, designs[:, None]) for cut in cuts]) / units.sum()
    tally = np.searchsorted(np.sort(values), cuts, side="right")
    return Partition.with_rest(
        np.diff(below, axis=0, prepend=0), np.diff(tally, prepend=0).tolist(), values.size
    )


def floor_count(value: NDArray[Any]) -> FloatArray:
    """Round down a product that should be whole, in spite of rounding error."""
    return np.floor(value * (1 + 1e-12))


def checked_outcomes(chosen: Any, form: str) -> list[list[tuple[int, int]]]:
    """Return chosen cells as lists of outcome pairs, refusing a pair that appears twice."""
    problem = f"cells must be a list whose entries are {form} pairs or lists of such pairs"
    try:
        arrays = [np.array(cell, ndmin=2, dtype=float) for cell in chosen]
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if not arrays or any(a.shape[1:] != (2,) or np.any((a < 0) | (a % 1 != 0)) for a in arrays):
        raise ValueError(problem)
    pairs, times = np.unique(np.vstack(arrays), axis=0, return_counts=True)
    if times.max() > 1:
        raise ValueError(f"cells lists the outcome {pairs[times.argmax()].tolist()} twice")
    return [[(int(first), int(second)) for first, second in array] for array in arrays]
