"""Where the table lies on a sheet: below titles, above footnotes, between blank rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmle_ppl.reading.column import Column, Mask, as_text, fold
from gmle_ppl.reading.table import Table, name_columns

SEARCHED_ROWS = 200
CHOICE = "Pass totals='drop' to leave it out, or totals='keep' if it is data."
_REMARK = re.compile(r"```|[#*]+ |\(\d+ rows?\b|\[\d+ rows |[^\W\d][^:]*: ")
_CAPTION = re.compile(r"(sources?|notes?) *:", re.IGNORECASE)
_LAST_OF_A_LIST = 20
_WORDS_IN_A_SENTENCE = 4


class Header(NamedTuple):
    """A row that may be the header: it has `width` cells, of which `known` are expected names."""

    known: int
    width: int
    place: int


def find_header(rows: Sequence[Sequence[Any]], expected: Collection[Any]) -> Header:
    """Pick the row with the most expected column names, then the widest, then the first."""
    names = set(map(fold, expected))
    texts = ([text for text in map(fold, row) if text] for row in rows)
    headers = (Header(len(names.intersection(row)), len(row), i) for i, row in enumerate(texts))
    return max(headers, key=lambda header: header[:2], default=Header(0, 0, 0))


def table_below(name: str, header_place: int, columns: Sequence[Column], length: int) -> Table:
    """Build a table from the columns below a sheet's header row, without the blank rows."""
    columns = [column for column in columns if column.header or not column.blank.all()]
    table = Table(name, name_columns(columns), np.arange(length) + header_place + 2)
    if not columns:
        raise table.error("the file is empty")
    if not columns[-1].header:
        position = int(columns[-1].blank.argmin())
        raise table.error(
            f"'{columns[-1].text(position)}' lies beyond the last named column. Name that column "
            "or, if a value holds the separator, put the value in quotes.",
            position,
        )
    return table.take(~_in_all(table, (column.blank for column in columns[::-1])))


def without_remarks(table: Table, used: Sequence[str], numeric: bool, choice: str | None) -> Table:
    """Leave out repeated headers and footnotes, and refuse a row that may be either or data.

    The columns `used` are looked at first. If they are `numeric`, a row of data needs numbers.
    """
    head = next(iter(table.columns))
    order = [name for name in dict.fromkeys([*used[::-1], *table.columns]) if name != head]
    if choice == "keep":
        return table
    # A separator in a caption can make it look like data, as in "Source: Census, 2020".
    if len(table) > 1 and _CAPTION.match(as_text(table[head].cells[-1])):
        last = np.arange(len(table)) == len(table) - 1
        if not all(table[name].blank[-1] for name in order):
            table.refuse(last & (choice is None), head, f"looks like a remark. {CHOICE}")
            table = table.leave_out(last, "a remark")
    if any(table[name].holds_integers for name in used if name != head):
        return table  # A column with no gaps rules them out.
    columns = (table[name] for name in [*order, head])
    repeats = (not c.holds_integers and (c.levels == c.header)[c.codes] for c in columns)
    table = table.leave_out(_in_all(table, repeats), "a repeated header")
    first, rest = table[head], [table[name] for name in order]
    places = np.arange(len(table))
    lone = _in_all(table, (column.blank for column in rest))
    if not rest:
        lone &= places >= max(1, len(table) - _LAST_OF_A_LIST)
    if lone.all() or not lone.any():
        return table
    last_full = places[~lone][-1]
    usual = [first.text(place) for place in places[~lone][:SEARCHED_ROWS]]
    marks_tell = not any(map(_REMARK.match, usual))
    words = max(_WORDS_IN_A_SENTENCE, *(len(text.split()) + 1 for text in usual))
    is_remark = np.zeros(len(table), dtype=bool)
    for place in places[lone & ~np.isin(first.codes, first.codes[~lone])]:
        text = first.text(place)
        marked = marks_tell and bool(_REMARK.match(text))
        wordy = bool(rest) and len(text.split()) >= words
        bare = bool(rest) and place >= len(table) - table.bare_lines and not text.isdigit()
        set_off = table.rows[place] - table.rows[last_full] > place - last_full
        if place > last_full and (bare or ((marked or wordy) and (set_off or numeric))):
            table.note(f"Left out a footnote, {table.name}, {table.row(place)}: {text}")
        elif not marked:
            continue
        elif choice is None:
            raise table.error(f"'{text}' looks like a remark, not a row of data. {CHOICE}", place)
        else:
            table.note(f"Left out a remark, {table.name}, {table.row(place)}: {text}")
        is_remark[place] = True
    return table.take(~is_remark)


def _in_all(table: Table, masks: Iterable[Any]) -> Mask:
    """Mark the rows in all of `masks`, reading no more columns than it takes."""
    rows = np.ones(len(table), dtype=bool)
    for mask in masks:
        rows &= mask
        if not rows.any():
            break
    return rows
