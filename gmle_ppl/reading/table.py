"""Named columns that remember where each row came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import Column, as_list, as_text


def fold(name: Any) -> str:
    """Reduce a name to the form in which letter case and spacing do not matter."""
    return " ".join(as_text(name).casefold().split())


@dataclass(frozen=True)
class Table:
    """Columns read from the file or data frame called `name`.

    `rows` holds each row's number as its owner counts: from 1 in a file, and from 0 in a data
    frame, where `row_word` says so. `notes` record whatever has been left out so far.
    """

    name: str
    columns: dict[str, Column]
    rows: IntArray
    row_word: str = "row"
    comma_separated: bool = False
    decimal: str | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.rows.size

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def row(self, position: int) -> str:
        """Name a row as its owner would look for it."""
        return f"{self.row_word} {self.rows[position]}"

    def error(self, problem: str, position: int | None = None) -> ValueError:
        """Build an error about the table, or about one of its rows."""
        place = self.name if position is None else f"{self.name}, {self.row(position)}"
        return ValueError(f"{place}: {problem}")

    def noting(self, note: str) -> "Table":
        """Return the table with one more note."""
        return replace(self, notes=(*self.notes, note))

    def take(self, kept: NDArray[np.bool_]) -> "Table":
        """Return the marked rows."""
        if kept.all():
            return self
        columns = {name: replace(c, cells=c.cells[kept]) for name, c in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[kept])

    def without(self, names: Iterable[Any]) -> "Table":
        """Return the table without those of `names` that it has."""
        dropped = {found for name in names for found in self.candidates(name)}
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in dropped})

    def others(self, used: Iterable[str | None]) -> list[str]:
        """Return the columns that are not in `used`."""
        taken = set(used)
        return [name for name in self.columns if name not in taken]

    def candidates(self, name: Any) -> list[str]:
        """Return the columns that `name` may mean: exact matches, or else those in any case."""
        exact = [key for key, column in self.columns.items() if column.header == as_text(name)]
        return exact or [key for key, c in self.columns.items() if fold(c.header) == fold(name)]

    def find(self, name: Any, option: str) -> str:
        """Return the one column that the user named in `option`."""
        found = self.candidates(name)
        if not found:
            raise self.error(f"{option}: there is no column '{name}'. {self.listing()}")
        if len(found) > 1:
            raise self.error(f"{option}: '{name}' is ambiguous between {found}. Rename one.")
        return found[0]

    def listing(self) -> str:
        """Name the columns, for a message."""
        return f"The columns are: {', '.join(list(self.columns)[:40])}."

    def select(self, where: Mapping[str, Any]) -> "Table":
        """Keep the rows that meet every condition, and say how many they are."""
        if not where:
            return self
        kept = np.ones(len(self), dtype=bool)
        for name, wanted in where.items():
            column = self[self.find(name, "where")]
            for value in as_list(wanted):
                if not column.is_in([value]).any():
                    raise self.error(f"no row has {name} = {value}; it holds {column.listing()}")
            kept &= column.is_in(as_list(wanted))
        conditions = " and ".join(
            f"{name} = {' or '.join(map(str, as_list(wanted)))}" for name, wanted in where.items()
        )
        if not kept.any():
            raise self.error(f"no row has {conditions}")
        return self.take(kept).noting(
            f"Kept {kept.sum():,} of {len(self):,} rows of {self.name}, where {conditions}."
        )


def name_columns(columns: Sequence[Column]) -> dict[str, Column]:
    """Give each column a distinct name, using its place where its header is blank or repeated."""
    named: dict[str, Column] = {}
    for place, column in enumerate(columns, start=1):
        name = column.header or f"column {place}"
        named[f"{name} (column {place})" if name in named else name] = column
    return named
