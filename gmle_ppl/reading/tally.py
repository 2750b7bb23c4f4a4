"""Counts for each stratum, on their way from a table to `Strata`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.keys import label_rows
from gmle_ppl.reading.numbers import read_numbers
from gmle_ppl.reading.table import Table
from gmle_ppl.samples.strata import Strata
from gmle_ppl.validation import Checker, UnitError


@dataclass(frozen=True)
class Tally:
    """One stratum for each row of `table`, or as many as `repeats` says.

    `amounts` are arguments of `Strata`. The columns in `strata` identify a stratum, and those in
    `keys` describe it.
    """

    table: Table
    amounts: dict[str, NDArray[Any]]
    strata: Sequence[str]
    keys: Sequence[str]
    repeats: IntArray | None = None

    def to_strata(self, name: str) -> Strata:
        """Check the counts, blaming any fault on its row."""
        rows = slice(None) if self.repeats is None else self.repeats
        labels = label_rows(self.table, self.strata)
        amounts = {role: values[rows] for role, values in self.amounts.items()}
        with blaming_rows(self.table, self.repeats):
            return Strata(
                amounts["successes"],
                amounts["trials"],
                amounts.get("invited"),
                amounts.get("size"),
                None if labels is None else labels[rows],
                keys={key: self.table[key].values[rows] for key in self.keys},
                name=name,
                notes=self.table.notes,
            )


def read_amounts(table: Table, roles: dict[str, str]) -> dict[str, NDArray[Any]]:
    """Read the columns in `roles` as numbers."""
    return {role: read_numbers(table, name, whole=role != "size") for role, name in roles.items()}


def read_counts(table: Table, name: str) -> IntArray:
    """Read a column that must be checked before it is added up or repeated."""
    with blaming_rows(table):
        return Checker(len(table), "row").counts(read_numbers(table, name, whole=True), name)


@contextmanager
def blaming_rows(table: Table, rows: IntArray | None = None) -> Iterator[None]:
    """Restate an error about a unit as one about its row. `rows` gives each unit's position."""
    try:
        yield
    except UnitError as error:
        if error.position is None:
            raise
        unit, _, problem = str(error).partition(": ")
        # An index from 0 beside a row number would only mislead.
        message = problem if unit.endswith(f"at index {error.position}") else str(error)
        position = error.position if rows is None else int(rows[error.position])
        raise table.error(message, position) from None
