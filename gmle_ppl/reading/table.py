"""Named columns that remember where each row came from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import Column, Mask, as_text, fold, suggestion
from gmle_ppl.validation import UnitError


@dataclass(frozen=True)
class Table:
    """Columns read from the file or data frame called `name`.

    `rows` holds each row's number as its owner counts: from 1 in a file, and from 0 in a data
    frame, where `row_word` says so and `index` is pandas' own. The last `bare_lines` of a text file
    have no separator. All the tables of one call share their `notes`.
    """

    name: str
    columns: dict[str, Column]
    rows: IntArray
    row_word: str = "row"
    index: NDArray[Any] | None = None
    comma_separated: bool = False
    bare_lines: int = 0
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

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

    def refuse(self, bad: Mask, name: str, problem: str) -> None:
        """Raise for the first bad row, showing its value in the column `name`."""
        if bad.any():
            position = int(bad.argmax())
            raise self.error(f"{name} '{self[name].text(position)}' {problem}", position)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Restate an error about a unit as one about its row."""
        try:
            yield
        except UnitError as error:
            unit, _, problem = str(error).partition(": ")
            # An index from 0 beside a row number would only mislead.
            message = problem if unit.endswith(f"at index {error.position}") else str(error)
            raise self.error(message, error.position) from None

    def note(self, note: str) -> None:
        """Record something that was left out, not used or assumed."""
        if note not in self.notes:
            self.notes.append(note)

    def take(self, rows: NDArray[Any]) -> "Table":
        """Return the rows picked by a mask or by positions."""
        if rows.dtype == bool and rows.all():
            return self
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])

    def leave_out(self, rows: Mask, reason: str) -> "Table":
        """Return the table without the marked rows, which a note names."""
        if rows.any():
            more = f" and {rows.sum() - 1:,} more" if rows.sum() > 1 else ""
            self.note(f"Left out as {reason}: {self.name}, {self.row(int(rows.argmax()))}{more}.")
        return self.take(~rows)

    def without(self, names: Iterable[Any]) -> "Table":
        """Return the table without those of `names` that it has."""
        dropped = {found for name in names for found in self.candidates(name)}
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in dropped})

    def others(self, used: Iterable[str]) -> list[str]:
        """Return the columns that are not in `used`."""
        taken = set(used)
        return [name for name in self.columns if name not in taken]

    def candidates(self, name: Any) -> list[str]:
        """Return the columns that `name` may mean: exact matches, or else those in any case."""
        exact = [key for key, c in self.columns.items() if as_text(name) in (c.header, key)]
        return exact or [key for key, c in self.columns.items() if fold(c.header) == fold(name)]

    def find(self, name: Any, option: str) -> str:
        """Return the one column that the user named in `option`."""
        found = self.candidates(name)
        if not found:
            near = suggestion(name, self.columns)
            raise self.error(f"{option}: there is no column '{name}'{near}. {self.listing()}")
        if len(found) > 1:
            raise self.error(f"{option}: '{name}' is ambiguous between {found}. Rename one.")
        return found[0]

    def listing(self) -> str:
        """Name the columns, for a message."""
        return f"The columns are: {', '.join(list(self.columns)[:40])}."


def name_columns(columns: Sequence[Column]) -> dict[str, Column]:
    """Give each column a distinct name, using its place where its header is blank or repeated."""
    named: dict[str, Column] = {}
    for place, column in enumerate(columns, start=1):
        name = column.header or f"column {place}"
        named[f"{name} (column {place})" if name in named else name] = column
    return named
