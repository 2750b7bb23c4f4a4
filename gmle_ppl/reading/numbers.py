"""Numbers as people write them: with thousands separators and either decimal mark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.reading.column import plain_characters
from gmle_ppl.reading.table import Table


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are the Indian style, as in 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}([{thousands} '\u2019]\d{{2,3}})*[{thousands} '\u2019]\d{{3}}"
    return re.compile(rf"[-+]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}


def shows_decimal_point(texts: Iterable[str]) -> bool:
    """Whether some text is a number only if its point is a decimal mark, as 12.5 is."""
    return any(
        "." in text and _PATTERNS["."].fullmatch(text) and not _PATTERNS[","].fullmatch(text)
        for text in texts
    )


@dataclass(frozen=True)
class _Reading:
    """A column's likeliest values (NaN for no number), and its values under the other mark."""

    values: FloatArray
    rival: FloatArray | None = None


def numbers_or_nan(table: Table, name: str, *, whole: bool) -> FloatArray:
    """Return a column's numbers, with NaN for every other cell."""
    return _read(table, name, whole).values


def read_numbers(table: Table, name: str, *, whole: bool) -> FloatArray:
    """Return a column's numbers, refusing a cell that is blank, no number, or ambiguous."""
    reading = _read(table, name, whole)
    if (bad := np.isnan(reading.values)).any():
        position = int(bad.argmax())
        text = table[name].text(position)
        problem = f"is '{text}', which is not a number" if text else "is missing"
        raise table.error(f"{name} {problem}. Write a number there or remove the row.", position)
    if reading.rival is not None:
        position = int((reading.values != reading.rival).argmax())
        raise table.error(
            f"{name} '{table[name].text(position)}' could be {reading.values[position]:g} or "
            f"{reading.rival[position]:g}. Name the decimal mark with decimal='.' or decimal=','.",
            position,
        )
    return reading.values


def _read(table: Table, name: str, whole: bool) -> _Reading:
    """Read a column under each decimal mark, and keep the mark that makes sense of all of it."""
    cells = table[name].cells
    if cells.dtype.kind in "biuf":
        return _Reading(np.asarray(cells, np.float64))
    codes, found = table[name].distinct_cells
    distinct = [
        plain_characters(cell).strip() if isinstance(cell, str) else cell for cell in found.tolist()
    ]
    if table.decimal is not None:
        return _Reading(_parse(distinct, table.decimal)[codes])
    point, comma = _parse(distinct, "."), _parse(distinct, ",")
    point_faults, comma_faults = _faults(point, whole), _faults(comma, whole)
    if point_faults != comma_faults or np.array_equal(point, comma, equal_nan=True):
        return _Reading((point if point_faults <= comma_faults else comma)[codes])

    # What is left looks like 1.000 or 1,000.
    some_are_bare = bool((point == comma).any())
    if whole and some_are_bare:
        return _Reading(np.fmax(point, comma)[codes])  # Fixed decimals would show in every cell.
    if table.comma_separated and not (some_are_bare and (point < comma).any()):
        return _Reading(point[codes])
    return _Reading(point[codes], comma[codes])


def _faults(values: FloatArray, whole: bool) -> tuple[int, int]:
    """Count the cells that are no number, and those that should be whole and are not."""
    return int(np.isnan(values).sum()), int((values > np.floor(values)).sum()) if whole else 0


def _parse(cells: list[Any], decimal: str) -> FloatArray:
    pattern, to_python = _PATTERNS[decimal], _TO_PYTHON[decimal]

    def parse(cell: Any) -> float:
        if isinstance(cell, str):
            return float(cell.translate(to_python)) if pattern.fullmatch(cell) else np.nan
        return float(cell) if pd.api.types.is_number(cell) else np.nan

    return np.array([parse(cell) for cell in cells])
