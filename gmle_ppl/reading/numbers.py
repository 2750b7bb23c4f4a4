"""Numbers as people write them: with thousands separators and either decimal mark."""

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.reading.column import Mask, plain_characters
from gmle_ppl.reading.table import Table
from gmle_ppl.validation import Checker


def numbers_or_nan(table: Table, name: str, *, whole: bool = False) -> FloatArray:
    """Return a column's numbers, with NaN for every other cell."""
    return _readings(table, name, whole)[0]


def read_numbers(
    table: Table, name: str, *, whole: bool = False, needed: Mask | None = None
) -> FloatArray:
    """Return a column's numbers. They may be missing only in rows that are not `needed`."""
    column = table[name]
    values, *rivals = _readings(table, name, whole)
    bad = np.isnan(values)
    if needed is not None and bad.any():
        bad &= needed | ~column.absent
    if bad.any():
        text = column.text(position := int(bad.argmax()))
        problem = f"is '{text}', which is not a number" if text else "is missing"
        raise table.error(f"{name} {problem}. Write a number there or remove the row.", position)
    for rival in rivals:
        position = int(np.nanargmax(values != np.where(np.isnan(rival), values, rival)))
        raise table.error(
            f"{name} '{column.text(position)}' could be {values[position]:g} or "
            f"{rival[position]:g}. Name the decimal mark with decimal='.' or decimal=','.",
            position,
        )
    if column.merged:
        raise table.error(f"{name} has cells merged across rows. Give each row its own number.")
    return values


def read_counts(table: Table, name: str) -> IntArray:
    """Read a column that must be checked before it is added up or repeated."""
    with table.blamed():
        return Checker(len(table), "row").counts(read_numbers(table, name, whole=True), name)


def _readings(table: Table, name: str, whole: bool) -> list[FloatArray]:
    """Read a column under the decimal mark that makes sense of all of it, or under both."""
    column = table[name]
    if column.cells.dtype.kind in "biuf" and not column.missing_ranges:
        return [pd.Series(column.cells, copy=False).to_numpy(np.float64, na_value=np.nan)]
    codes, distinct = column.stored
    cells = np.asarray(distinct, dtype=object)
    stored = np.array([float(c) if pd.api.types.is_number(c) else np.nan for c in cells])
    texts = pd.Series([plain_characters(c).strip() if isinstance(c, str) else "" for c in cells])
    readings = [np.fmax(stored, _parse(texts, mark)) for mark in table.decimal or ".,"]
    point, comma = readings[0], readings[-1]
    faults = [(np.isnan(v).sum(), (v > np.floor(v)).sum() * whole) for v in (point, comma)]
    some_are_bare = (point == comma).any()
    if faults[0] != faults[1] or np.array_equal(point, comma, equal_nan=True):
        readings = [point if faults[0] <= faults[1] else comma]
    elif whole and some_are_bare:  # What is left looks like 1.000 or 1,000.
        readings = [np.fmax(point, comma)]  # Fixed decimals would show in every cell.
    elif table.comma_separated and not (some_are_bare and (point < comma).any()):
        readings = [point]
    return [np.where(column.declared_missing, np.nan, values[codes]) for values in readings]


def _parse(texts: pd.Series, mark: str) -> FloatArray:
    gap = f"[{',' if mark == '.' else '.'} '\u2019]"
    # Groups of two are the Indian style, as in 12,34,567.
    digits = rf"([1-9][0-9]{{0,2}}({gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}|[0-9]+)"
    valid = texts.str.fullmatch(
        rf"[-+]?({digits}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    )
    plain = texts.where(valid).str.replace(gap, "", regex=True).str.replace(",", ".")
    return plain.astype(np.float64).to_numpy()
