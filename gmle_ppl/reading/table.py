"""Columns of cells, the one form in which values are spelled, and tables that know their rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.validation import MISSING_LEVEL, UnitError, suggestion

type Cells = NDArray[Any] | pd.api.extensions.ExtensionArray
type Mask = NDArray[np.bool_]

MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", MISSING_LEVEL}
_FLOATED_INTEGER = re.compile(r"-?(0|[1-9]\d*)(\.0|(\.\d+)?[eE]\+\d\d)?")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?(Z|[-+]\d\d:?\d\d|)")
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d+)?(e[-+]?\d{1,2})?")


def plain(text: str) -> str:
    """Turn full-width digits, typographic minus signs and no-break spaces into plain ones."""
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def as_text(cell: Any) -> str:
    """Spell a cell the same way whichever format stored it. A missing cell is empty."""
    if not isinstance(cell, str):
        cell = "" if pd.isna(cell) is True else str(cell)
    text = unicodedata.normalize("NFC", cell).strip()
    if not (text[:1].isdigit() or text[1:2].isdigit()) or (text.isascii() and text.isdigit()):
        return text
    # Codes turn into floats as soon as one of them is missing, and R writes 100000 as 1e+05.
    if _FLOATED_INTEGER.fullmatch(plain(text)) and (number := Decimal(plain(text))) == int(number):
        return str(int(number))
    if moment := _MOMENT.fullmatch(text):
        day, time, zone = moment.groups()
        return day if time == "00:00:00" else f"{day} {time}{zone}"
    return text


def fold(name: Any) -> str:
    """Reduce text to the form in which letter case, spacing and the kind of dash do not matter."""
    return " ".join(plain(as_text(name)).casefold().replace("\u2013", "-").split())


def as_token(cell: Any) -> str:
    """Fold a value, so that ``1``, ``"01"``, ``"1.0"`` and ``True`` are equal too."""
    text = fold(cell)
    if _NUMBER.fullmatch(text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return {"true": "1", "false": "0", MISSING_LEVEL: ""}.get(text, text)


def cells_of(values: Any) -> Cells:
    """Return a pandas column's cells, without turning nullable integers into floats."""
    if values.dtype.kind == "f" and values.dtype.itemsize == 4:  # Or 0.1 would be 0.10000000149.
        narrow = np.asarray(values, dtype=np.float32)
        return np.where(narrow == narrow.round(), narrow, narrow.astype(str).astype(float))
    native = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
    return values.to_numpy() if native else values.array


def factorize(cells: Any) -> tuple[IntArray, Any]:
    """Number distinct cells in order of first appearance, and list them."""
    if cells.dtype == np.int64 and np.all(cells[1:] > cells[:-1]):
        return np.arange(len(cells)), cells  # Numbered rows need no hashing.
    # Without a hint pandas makes room for every row to differ, which is slow when few do.
    return pd.factorize(cells, use_na_sentinel=False, size_hint=1024)


@dataclass(frozen=True, eq=False)
class Column:
    """The cells under a `header`, which are `read` only when first needed.

    Stata and SPSS files give codes `value_labels`, and declare some `missing_ranges`. `merged`
    says that a workbook's cells span rows.
    """

    header: str
    read: Callable[[], Cells]
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    missing_ranges: Sequence[tuple[Any, Any]] = ()
    merged: bool = False

    @classmethod
    def of(cls, values: Any, header: Any = "") -> "Column":
        """Wrap an array or a pandas column."""
        series = values if isinstance(values, pd.Series) else pd.Series(values, dtype=values.dtype)
        return cls(as_text(header), lambda: cells_of(series))

    def take(self, rows: NDArray[Any]) -> "Column":
        """Return the rows picked by a mask or by positions."""
        return replace(self, read=lambda: self.cells[rows])

    @cached_property
    def cells(self) -> Cells:
        return self.read()

    @cached_property
    def stored(self) -> tuple[IntArray, Cells]:
        """Each row's position among the distinct cells, and those cells as they were stored."""
        try:
            return factorize(self.cells)
        except (TypeError, NotImplementedError):  # Lists cannot be hashed.
            return factorize(np.array(list(map(as_text, self.cells)), dtype=object))

    @cached_property
    def _label_of_code(self) -> dict[str, str]:
        uses = Counter(self.value_labels.values())  # Codes that share a label stay distinct.
        return {
            as_text(code): as_text(label if uses[label] == 1 else f"{label} ({as_text(code)})")
            for code, label in self.value_labels.items()
        }

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether the cells are unlabelled numbers, which need not be spelled to be understood."""
        native = isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "if"
        return native and not (self.value_labels or self.missing_ranges)

    @property
    def holds_integers(self) -> bool:
        """Whether they are integers too, and so have no gaps."""
        return self.holds_numbers and self.cells.dtype.kind == "i"

    @cached_property
    def _spelled(self) -> tuple[IntArray, NDArray[Any]]:
        codes, distinct = self.stored
        if self.holds_integers:
            return codes, np.array(list(map(str, distinct.tolist())), dtype=object)
        if isinstance(distinct, pd.Categorical):  # A gap would turn its integers into floats.
            distinct = np.append(distinct.categories.to_numpy(object), "")[distinct.codes]
        if _is_tidy(cells := np.asarray(distinct, dtype=object)) and not self.value_labels:
            return codes, cells
        texts = [self._label_of_code.get(text, text) for text in map(as_text, cells)]
        merged, levels = factorize(np.array(texts, dtype=object))
        return merged[codes] if len(levels) < len(cells) else codes, levels

    @property
    def codes(self) -> IntArray:
        """For each row, the position of its value in `levels`."""
        return self.stored[0] if self.holds_numbers else self._spelled[0]

    @property
    def levels(self) -> NDArray[Any]:
        """The distinct values as text, with "" for a missing one."""
        return self._spelled[1]

    @cached_property
    def words(self) -> str:
        """The levels that are text, a line each. One search of this is quicker than many."""
        return "" if self.holds_numbers else "\n".join(self.levels.tolist())

    def spellings(self, *, coded: bool = False) -> list[str]:
        """Return the levels: labelled ones by their label or, if `coded`, their code."""
        code_of = {label: code for code, label in self._label_of_code.items()}
        texts: list[str] = self.levels.tolist()
        return [code_of.get(text, text) for text in texts] if coded else texts

    @cached_property
    def blank(self) -> Mask:
        """Which rows have no value."""
        if self.cells.dtype.kind in "biuf":  # Spelling a million weights is slow.
            return np.asarray(pd.isna(self.cells))
        return (self.levels == "")[self.codes]

    @cached_property
    def declared_missing(self) -> Mask:
        """Which rows have a code that the file itself declares missing."""
        rows = np.zeros(len(self.cells), dtype=bool)
        for low, high in self.missing_ranges:
            codes, cells = self.stored
            hits = [isinstance(c, str) == isinstance(low, str) and low <= c <= high for c in cells]
            rows |= np.array(hits)[codes]
        return rows

    @cached_property
    def absent(self) -> Mask:
        """Which rows are blank, hold a word such as NA, or are declared missing."""
        if self.holds_numbers:
            return self.blank
        words = np.array([text.lower() in MISSING_WORDS for text in self.levels], dtype=bool)
        return words[self.codes] | self.declared_missing

    def matches(self, pattern: str) -> Mask:
        """Mark the rows whose whole value fits a regular expression, in any letter case."""
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        return np.fromiter(map(fits, self.levels), dtype=bool)[self.codes]

    def all_match(self, pattern: str) -> bool:
        """Whether every value that is not absent fits. The first that does not ends the search."""
        fits, declared = re.compile(pattern).fullmatch, set(self.codes[self.declared_missing])
        return all(
            fits(text) or text.lower() in MISSING_WORDS or code in declared
            for code, text in enumerate(self.levels)
        )

    def levels_in(self, rows: Mask) -> NDArray[Any]:
        """Return the levels that occur in the marked rows."""
        return self.levels[np.bincount(self.codes, rows) > 0]

    def text(self, position: int) -> str:
        """Return one row's value, for a message."""
        return self.levels[self.codes[position]]

    def texts(self) -> NDArray[Any]:
        """Return each row's value as text, a missing one as its own level."""
        return np.where(self.levels == "", MISSING_LEVEL, self.levels)[self.codes]

    @cached_property
    def _forms(self) -> list[tuple[Callable[[Any], str], NDArray[Any]]]:
        forms = [(fold, False), (as_token, False), *[(as_token, True)] * bool(self.value_labels)]
        return [(f, np.array([*map(f, self.spellings(coded=c))], dtype=object)) for f, c in forms]

    def is_in(self, values: Iterable[Any]) -> Mask:
        """Mark the rows that hold one of `values`. A label outranks a code, and "007" does 7."""
        rows = np.zeros(len(self.cells), dtype=bool)
        labels = set(map(as_token, self._label_of_code.values()))
        for value in values:
            tried = self._forms[:2] if labels and as_token(value) in labels else self._forms
            hits = (texts == form(value) for form, texts in tried)
            rows |= next((each[self.codes] for each in hits if each.any()), False)
        return rows

    def listing(self) -> str:
        """Name the first few values, for a message."""
        shown = ", ".join(f"'{level}'" for level in self.levels[:8])
        return shown + (", ..." if self.levels.size > 8 else "")


def _is_tidy(cells: NDArray[Any]) -> bool:
    """Check in bulk that `as_text` would change nothing, as it is slow on a million labels."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        return False
    lines = "\n".join([*(texts := cells.tolist()), ""])
    respelled = lines != plain(lines) or "+" in lines or ":" in lines or ".0\n" in lines
    return not respelled and texts == list(map(str.strip, texts))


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

    @classmethod
    def of(cls, name: str, columns: Sequence[Column], length: int, first_row: int = 1) -> "Table":
        """Name each column by its header, or by its place if that is blank or repeated."""
        named: dict[str, Column] = {}
        for place, column in enumerate(columns, start=1):
            header = column.header or f"column {place}"
            named[f"{header} (column {place})" if header in named else header] = column
        return cls(name, named, np.arange(length) + first_row)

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
        text, folded = as_text(name), fold(name)
        exact = [key for key, column in self.columns.items() if text in (column.header, key)]
        return exact or [key for key, c in self.columns.items() if fold(c.header) == folded]

    def find(self, name: Any, option: str = "strata") -> str:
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
