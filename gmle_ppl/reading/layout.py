"""Where the table lies on a sheet: below titles and headers, above footnotes, among blank rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Column, Mask, Table, fold
from gmle_ppl.reading.totals import CHOICE

SEARCHED_ROWS = 200
_QUALTRICS = r"""\{["']ImportId["']:.*"""
_SURVEYMONKEY = "(open-ended )?response"
_REMARK = r"(```|[#*]+ |\(\d+ rows?\b|\[\d+ rows |[^\W\d][^:]*: ).*"
_SENTENCE = r"(\S+\s+){3}\S.*"
_CAPTION = r"(sources?|notes?) *:"


def find_header(rows: Sequence[Sequence[Any]], expected: Collection[Any]) -> tuple[int, int, int]:
    """Pick the row with the most expected column names, then the widest, then the first.

    Returns the number of those names, the row's width and its place.
    """
    names = set(map(fold, expected))
    texts = ([text for text in map(fold, row) if text] for row in rows)
    headers = ((len(names.intersection(row)), len(row), i) for i, row in enumerate(texts))
    return max(headers, key=lambda header: header[:2], default=(0, 0, 0))


def table_below(name: str, header_place: int, columns: Sequence[Column], length: int) -> Table:
    """Build a table from the columns below a sheet's header row, without the blank rows."""
    columns = [column for column in columns if column.header or not column.blank.all()]
    table = Table.of(name, columns, length, header_place + 2)
    if not columns:
        raise table.error("the file is empty")
    # SurveyMonkey names the later columns of a question in its second header.
    if not columns[-1].header and not _exported_headers(table):
        position = int(columns[-1].blank.argmin())
        raise table.error(
            f"'{columns[-1].text(position)}' lies beyond the last named column. Name that column "
            "or, if a value holds the separator, put the value in quotes.",
            position,
        )
    return table.take(~_in_all(table, (column.blank for column in columns)))


def below_headers(table: Table, used: Sequence[str], request: Request) -> Table:
    """Leave out further headers, and refuse a row that may be one. Look at `used` first."""
    if any(table[name].holds_integers for name in used):
        return table  # A header would have made that column text.
    if exported := _exported_headers(table):
        # The second header names the columns that the first leaves blank.
        columns = [replace(c, header=c.header or c.text(0)) for c in table.columns.values()]
        table = replace(table, columns=Table.of("", columns, 0).columns)
        return table.leave_out(np.arange(len(table)) < exported, "further headers")
    if request.totals == "keep":
        return table
    order = list(dict.fromkeys([*used, *table.columns]))
    repeats = ((table[name].levels == table[name].header)[table[name].codes] for name in order)
    table = table.leave_out(_in_all(table, repeats), "a repeated header")
    if len(table) > 2 and len(order) > 1 and (name := _word_above_numbers(table, order, request)):
        return _doubted(table, np.arange(len(table)) == 0, name, "a second header", request)
    return table


def without_remarks(table: Table, used: Sequence[str], of_people: bool, request: Request) -> Table:
    """Leave out footnotes, and refuse a row that may be a remark or data.

    A remark fills only its first cell, with text of a kind that no row of data has there.
    """
    if request.totals == "keep" or not len(table):
        return table
    head, *rest = table.columns
    first = table[head]
    order = [name for name in dict.fromkeys([*used, *rest]) if name != head]
    lone = _in_all(table, (table[name].blank for name in order))
    # A separator in a caption can make it look like data, as in "Source: Census, 2020".
    remarks = np.zeros_like(lone)
    remarks[-1] = bool(re.match(_CAPTION, fold(first.cells[-1])))
    if not rest:  # In a bare list, remarks can only be told by their marks.
        remarks |= (marked := first.matches(_REMARK)) & (marked.mean() <= 0.5)
    elif lone.any() and not lone.all():
        places = np.arange(len(table))
        marked, wordy = (m & ~m[~lone].any() for m in map(first.matches, (_REMARK, _SENTENCE)))
        bare = (places >= len(table) - table.bare_lines) & ~first.matches(r"\d+")
        own = lone & ~np.isin(first.codes, first.codes[~lone])
        last = places[~lone][-1]
        # A person may have only a key, so there a sentence must follow a blank row.
        set_off = (table.rows - table.rows[last] > places - last) | (not of_people)
        footnotes = own & (places > last) & (((marked | wordy) & set_off) | bare)
        for place in places[footnotes]:
            text = first.text(place)
            table.note(f"Left out a footnote, {table.name}, {table.row(place)}: {text}")
        table, remarks = table.take(~footnotes), (remarks | (own & marked))[~footnotes]
    return table if remarks.all() else _doubted(table, remarks, head, "a remark", request)


def _doubted(table: Table, rows: Mask, name: str, what: str, request: Request) -> Table:
    if request.totals is None:
        table.refuse(rows, name, f"looks like {what}. {CHOICE}")
    return table.leave_out(rows, what)


def _exported_headers(table: Table) -> int:
    """Count the rows that Qualtrics or SurveyMonkey has written between the header and the data."""
    top = list(table.take(np.arange(min(len(table), 2))).columns.values())
    if (import_ids := top[0].matches(_QUALTRICS)).any():
        return int(import_ids.argmax()) + 1
    # SurveyMonkey writes "Response" under a question, and nothing under the respondent's number.
    if len(table) > 1 and top[0].matches(f"|{_SURVEYMONKEY}")[0]:
        return int(any(c.matches(_SURVEYMONKEY).tolist() == [True, False] for c in top))
    return 0


def _word_above_numbers(table: Table, names: Sequence[str], request: Request) -> str:
    """If the first row has only words of its own, name a column where numbers follow its word."""
    top, found = table.take(np.arange(min(len(table), SEARCHED_ROWS))), ""
    for name in (name for name in names if not top[name].absent[0]):
        column, numeric = top[name], top[name].matches(r"[-+<>~$ (]*[\d.].*")
        if not column.codes[1:].all() or numeric[0] or column.is_in(request.missing)[0]:
            return ""
        if numeric.any() and (numeric | column.absent)[1:].all():
            found = found or name
    return found


def _in_all(table: Table, masks: Iterable[Any]) -> Mask:
    """Mark the rows in all of `masks`, reading no more columns than it takes."""
    rows = np.ones(len(table), dtype=bool)
    for mask in masks:
        rows &= mask
        if not rows.any():
            break
    return rows
