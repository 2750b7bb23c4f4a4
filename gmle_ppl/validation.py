"""Checks on input columns, with errors that name the unit at fault."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.limits import MAX_COUNT, MAX_STRATA, refuse_above

MISSING_LEVEL = "(missing)"
"""The level of a key whose value is missing."""


class UnitError(ValueError):
    """Bad data in one unit. `position` counts from 0, so that a reader can name the row."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position


def suggestion(name: Any, choices: Iterable[Any]) -> str:
    """Return " (did you mean 'x'?)" for the choice nearest to `name`, or "" if none is near."""
    spellings = {str(choice).casefold(): choice for choice in choices}
    near = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.75)
    return f" (did you mean '{spellings[near[0]]}'?)" if near else ""


def read_only[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    """Lock an array that the caller owns."""
    values.setflags(write=False)
    return values


def as_column(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values` as a non-empty one-dimensional array within the size limit."""
    column = np.asarray(values)
    if column.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {column.shape}")
    if column.size == 0:
        raise ValueError(f"{name} is empty: there are no observations")
    refuse_above(column.size, MAX_STRATA, f"values in {name}")
    return column


def check_same_order(**columns: Any) -> NDArray[Any] | None:
    """Refuse pandas columns whose indexes disagree, and return the index that they share.

    An index that holds the values of the column "labels" must also hold them in their order.
    """
    indexes = {name: c.index for name, c in columns.items() if hasattr(c, "iloc")}
    fix = "align them, or pass plain arrays to pair them by position"
    for (name, index), (other_name, other) in pairwise(indexes.items()):
        if len(index) == len(other) and not index.equals(other):
            problem = "list the same index labels in different orders"
            problem = problem if set(index) == set(other) else "have different indexes"
            raise ValueError(f"{name} and {other_name} {problem}; {fix}")
    if not indexes:
        return None
    name, index = next(iter(indexes.items()))
    labels: Any = columns.get("labels")
    numbered = np.array_equal(index, np.arange(len(index)))
    if not numbered and "labels" not in indexes and isinstance(labels, Sequence | np.ndarray):
        own, given = list(map(str, index)), list(map(str, labels))
        if own != given and set(own) == set(given):
            raise ValueError(f"{name} and labels list the same strata in different orders; {fix}")
    return np.asarray(index)


@dataclass(frozen=True)
class Checker:
    """Checks columns that describe the same `length` units, each called a `noun`."""

    length: int
    noun: str
    labels: NDArray[Any] | None = None

    def refuse(self, bad: NDArray[np.bool_], problem: str, *columns: NDArray[Any]) -> None:
        """Raise for the first bad unit. Its values in `columns` fill the braces in `problem`."""
        if not bad.any():
            return
        position = int(bad.argmax())
        name = f"at index {position}" if self.labels is None else f"'{self.labels[position]}'"
        others = int(bad.sum()) - 1
        text = problem.format(*(column[position] for column in columns))
        raise UnitError(
            f"{self.noun} {name}: {text}" + (f" (and {others:,} more)" if others else ""), position
        )

    def reals(self, values: ArrayLike, name: str, *, allow_missing: bool = False) -> FloatArray:
        """Return finite floats, one a unit. A single number stands for every unit."""
        if np.ndim(values) == 0:
            values = np.full(self.length, values)
        column = as_column(values, name)
        if column.size != self.length:
            raise ValueError(
                f"{name} has length {column.size:,}, not {self.length:,}: {self.noun} at index "
                f"{min(column.size, self.length)} is incomplete"
            )
        if column.dtype.kind not in "biuf":
            column = self._from_objects(np.asarray(values, dtype=object), name)
        numbers = column.astype(np.float64)
        if np.ma.isMaskedArray(values):
            numbers[np.ma.getmaskarray(values)] = np.nan
        if not allow_missing:
            self.refuse(np.isnan(numbers), f"{name} is missing")
        self.refuse(np.isinf(numbers), f"{name} is infinite")
        return read_only(numbers)

    def positives(self, values: ArrayLike, name: str) -> FloatArray:
        """Return finite floats above 0."""
        numbers = self.reals(values, name)
        self.refuse(numbers <= 0, f"{name} must be positive; got {{:g}}", numbers)
        return numbers

    def counts(self, values: ArrayLike, name: str) -> IntArray:
        """Return whole numbers from 0 to the limit, widened so that sums cannot overflow."""
        numbers = self.reals(values, name)
        self.refuse(numbers < 0, f"{name} is negative ({{:g}})", numbers)
        self.refuse(
            numbers > MAX_COUNT, f"{name} ({{:g}}) is above the limit of {MAX_COUNT:,}", numbers
        )
        whole = numbers.astype(np.int64)
        self.refuse(whole != numbers, f"{name} is not a whole number ({{}})", numbers)
        return read_only(whole)

    def at_most(self, part: IntArray, whole: IntArray, part_name: str, whole_name: str) -> None:
        """Refuse a unit in which a part exceeds its whole."""
        self.refuse(part > whole, f"{part_name} ({{}}) exceeds {whole_name} ({{}})", part, whole)

    def _from_objects(self, column: NDArray[Any], name: str) -> FloatArray:
        from decimal import Decimal

        import pandas as pd

        missing = pd.isna(column)
        numeric = np.array([isinstance(value, Real | Decimal | np.bool_) for value in column])
        self.refuse(~numeric & ~missing, f"{name} is not a number ({{!r}})", column)
        return np.where(missing, np.nan, column).astype(np.float64)
