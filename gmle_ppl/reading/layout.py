"""Where the table lies on a sheet: below titles, above footnotes, between blank rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmle_ppl.reading.column import CellArray, Column, as_text
from gmle_ppl.reading.table import Table, fold, name_columns

SEARCHED_ROWS = 200
_FOOTNOTE = re.compile(r"```|[#*]+ |(sources?|notes?)\s*:", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """A row that may be the header: it has `width` cells, of which `known` are expected names."""

    index: int
    known: int
    width: int


def find_header(rows: Sequence[Sequence[Any]], expected: Collection[str]) -> Header:
    """Pick the row with the most expected column names, then the widest, then the first."""
    names = set(map(fold, expected))
    headers = []
    for index, row in enumerate(rows):
        cells = [text for text in map(fold, row) if text]
        headers.append(Header(index, len(names.intersection(cells)), len(cells)))
    return max(headers, key=lambda header: (header.known, header.width), default=Header(0, 0, 0))


def table_below(
    name: str, header: Sequence[Any], header_index: int, body: Sequence[CellArray]
) -> Table:
    """Build a table from a header row and the columns of cells below it."""
    headers = [as_text(cell) for cell in header]
    headers += [""] * (len(body) - len(headers))
    columns = [Column(text, cells) for text, cells in zip(headers, body, strict=True)]
    table = Table(
        name,
        name_columns([column for column in columns if column.header or not column.blank.all()]),
        rows=np.arange(len(body[0])) + header_index + 2,
    )
    if not table.columns:
        raise table.error("the file is empty")
    last = list(table.columns.values())[-1]
    if not last.header:
        position = int(last.blank.argmin())
        raise table.error(
            f"'{last.text(position)}' lies beyond the last named column. Name that column or, "
            "if a value holds the separator, put the value in quotes.",
            position,
        )
    if any(column.holds_integers for column in list(table.columns.values())[1:]):
        return table  # A column with no gaps rules out blank rows and footnotes.
    return _without_blanks_and_footnotes(table)


def _without_blanks_and_footnotes(table: Table) -> Table:
    first, *rest = table.columns.values()
    full = np.zeros(len(table), dtype=bool)
    for column in rest:
        full |= ~column.blank
    kept = full | ~first.blank
    if not full.any():
        return table.take(kept)
    for position in range(np.flatnonzero(full)[-1] + 1, len(table)):
        text = first.text(position)
        if _FOOTNOTE.match(text) or (len(text.split()) > 3 and not kept[position - 1]):
            kept[position] = False
            table = table.noting(
                f"Left out a footnote, {table.name}, {table.row(position)}: {text}"
            )
    return table.take(kept)
