"""What a column's cells mean: numbers as people write them, keys, predictors, and yes or no."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.reading.keys import match_levels
from gmle_ppl.reading.table import MISSING_WORDS, Column, Mask, Table, as_token, plain
from gmle_ppl.validation import MISSING_LEVEL, Checker, suggestion

_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,17}"
_UNIT = "[%$€£¥₪₹]"
_MAY_BE_NUMBER = r"[-\u2212]?(?!0\d)[\d.,][\d.,'\u2019\seE+\u2212-]*"
_LEADING_NUMBER = re.compile(f"([-+(<>~ ]|{_UNIT})*[.,]?[0-9][0-9.,' ]*([eE][-+]?[0-9]+)?")
_CODE_FOR_NO_VALUE = re.compile(r"-[1789]|-(\d)\1+\d?|-?9{2,}(\d|\.9+)?|8{3,}|7{3,}")
# Real predictors are skewed, but none has one value this many ranges beyond all the others.
_BEYOND_ANY_TAIL = 1000
_YES = ("1", "yes", "y", "t")
_NO = ("0", "no", "n", "f")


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
        raise table.error(f"{name} {problem}. Write a plain number there.", position)
    for rival in rivals:
        position = int(np.nanargmax(np.abs(values - rival)))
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


def read_amounts(table: Table, roles: Mapping[str, str]) -> dict[str, NDArray[Any]]:
    """Read the columns in `roles` as numbers."""
    return {role: read_numbers(table, name, whole=role != "size") for role, name in roles.items()}


def _readings(table: Table, name: str, whole: bool) -> list[FloatArray]:
    """Read a column under the decimal mark that makes sense of all of it, or under both."""
    column = table[name]
    if column.cells.dtype.kind in "biuf" and not column.missing_ranges:
        return [np.asarray(column.cells, dtype=np.float64)]
    codes, distinct = column.stored
    cells = np.asarray(distinct, dtype=object)
    is_number = [not isinstance(c, str) and pd.api.types.is_number(c) for c in cells]
    stored = np.where(is_number, cells, np.nan).astype(float)
    texts = pd.Series([plain(c).strip() if isinstance(c, str) else "" for c in cells], dtype=str)
    unit = None if whole else re.search(_UNIT, texts.str.cat())
    # A sign such as % is dropped only if no cell lacks it, and so may be on another scale.
    if unit and np.isnan(np.fmax(stored, _parse(texts, "."))).all():
        texts = texts.str.replace(unit[0], "").str.strip()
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
    bare = texts.where(valid).str.replace(gap, "", regex=True).str.replace(",", ".")
    return bare.astype(np.float64).to_numpy()


def key_values(table: Table, name: str) -> NDArray[Any]:
    """Return a column as numbers if that loses nothing, so that "007" stays text."""
    column = table[name]
    if column.holds_integers:
        return np.asarray(column.cells, dtype=np.int64)
    if not (column.holds_numbers or column.all_match(_MAY_BE_NUMBER)) or column.absent.all():
        return column.texts()
    absent = column.absent
    if not column.holds_numbers and column.all_match(_PLAIN_INTEGER):
        return _with_gaps(np.where(absent, 0, column.texts()).astype(np.int64), absent)
    numbers = numbers_or_nan(table, name)
    exact = (np.abs(numbers[~absent]) < 2**53).all() and _spelled_once(column, numbers, ~absent)
    return _with_gaps(numbers, absent) if exact and not column.value_labels else column.texts()


def _spelled_once(column: Column, numbers: FloatArray, rows: Mask) -> bool:
    """Whether no two of the levels in `rows` are one number, as 7.1 and 7.10 are."""
    return column.holds_numbers or pd.unique(numbers[rows]).size == column.levels_in(rows).size


def _with_gaps(numbers: NDArray[Any], absent: Mask) -> NDArray[Any]:
    numbers = np.where(absent, 0, numbers)
    if np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)):
        numbers = numbers.astype(np.int64)
    return np.where(absent, MISSING_LEVEL, numbers.astype(object)) if absent.any() else numbers


def category_order(table: Table, name: str, like: Column) -> NDArray[Any] | None:
    """Return a key's levels in the order of the Categorical `like`, or no levels if it has none.

    Returns None unless `like` has an order or numeric codes, which plain values would not show.
    """
    kind = like.cells.dtype
    if not isinstance(kind, pd.CategoricalDtype):
        return None
    if not kind.ordered:
        return np.array([]) if pd.api.types.is_numeric_dtype(kind.categories) else None
    listed = Table.of(table.name, [Column.of(kind.categories, "level")], len(kind.categories))
    places = match_levels(listed["level"], table[name])
    if np.any((places < 0) & ~table[name].absent):  # A frame has levels with no place in the order.
        return np.array([])
    order = pd.unique(key_values(listed, "level")).astype(object)
    order[places[places >= 0]] = key_values(table, name)[places >= 0]
    return order


def predictor_values(table: Table, name: str, missing: Sequence[Any]) -> NDArray[Any] | None:
    """Return a column that measures something as numbers, or None if it holds categories.

    A column that nearly reads as numbers, or that holds a sentinel, is an error unless `missing`
    names the cells at fault.
    """
    column = table[name]
    if column.value_labels or column.absent.all() or not _mostly_numbers(column):
        return None
    numbers, *rivals = _readings(table, name, whole=False)
    named = column.is_in(missing)
    absent = column.absent | (named & np.isnan(numbers))
    advice = "Write a plain number there or, if it means no value, name it in missing=."
    table.refuse(~absent & ~np.isfinite(numbers), name, f"is not a number. {advice}")
    if rivals or column.merged:
        read_numbers(table.take(~absent), name)  # It says what is ambiguous.
    if not _spelled_once(column, numbers, ~absent):
        raise table.error(f"{name} spells one number in two ways, as in 7.1 and 7.10. Choose one.")
    for value, is_far in _outlying_codes(np.unique(numbers[~absent])):
        absent |= named & (numbers == value)
        table.refuse(
            is_far & ~absent & (numbers == value),
            name,
            f"lies far outside the column's other values. If it means no value, pass "
            f"missing={value:.15g}. If it is real, give the column on another scale, such as logs.",
        )
    return _with_gaps(numbers, absent)


def _mostly_numbers(column: Column) -> bool:
    """Whether most levels are numbers, bare or with one unit, and not codes such as 007."""
    if column.holds_numbers or (column.all_match(r"\d+") and column.matches(r"0\d+").any()):
        return column.holds_numbers
    texts = [plain(text) for text in column.levels if text.lower() not in MISSING_WORDS]
    # What follows the number tells "12 km" and "3 km" from the bands "18-29" and "30-44".
    tails = Counter(m.string[m.end() :] for m in map(_LEADING_NUMBER.match, texts) if m)
    return 2 * tails[""] >= len(texts) or max(tails.values(), default=0) > max(1, len(texts) / 2)


def _outlying_codes(values: FloatArray) -> list[tuple[float, bool]]:
    """List those of the sorted `values` that may be sentinels, and whether each surely is."""
    low, high = 0, values.size - 1
    while high - low > 1 and _CODE_FOR_NO_VALUE.fullmatch(f"{values[low]:.15g}"):
        low += 1
    while high - low > 1 and _CODE_FOR_NO_VALUE.fullmatch(f"{values[high]:.15g}"):
        high -= 1
    found = []
    for value in [*values[:low], *values[high + 1 :]]:
        gap = max(values[low] - value, value - values[high])
        found.append((value, gap > values[high] - values[low] or value < -9 < 0 <= values[low]))
    for end in (0, -1) if values.size > 3 else ():
        value, rest = values[end], np.delete(values, end)
        if np.abs(value - rest).min() > _BEYOND_ANY_TAIL * np.ptp(rest):
            found.append((value, True))
    return found


def yes_and_no(column: Column) -> tuple[Mask, Mask]:
    """Mark the rows that say yes, and those that say no."""
    # A label outranks its code, since some files number "No" as 1.
    said_yes, said_no = column.is_in(_YES[1:]), column.is_in(_NO[1:])
    one, zero = column.is_in([1, True]), column.is_in([0, False])
    return said_yes | (one & ~said_no), said_no | (zero & ~said_yes)


def read_sides(
    table: Table, name: str, sides: Mapping[str, Sequence[Any]], missing: Sequence[Any], asked: Mask
) -> tuple[Mask, Mask]:
    """Return which rows are on the first of two `sides`, and which have any answer.

    `sides` gives each side's option and the values named in it. Only rows `asked` are checked.
    """
    column = table[name]
    (first, ones), (second, zeros) = sides.items()
    one, zero, absent = column.is_in(ones), column.is_in(zeros), column.is_in(missing)
    clash = (one & zero) | ((one | zero) & absent)
    table.refuse(clash, name, f"is in two of {first}, {second} and missing. Choose one.")
    known = ~absent & (one | zero | ~column.absent)
    answered, holds = asked & known, f"the column holds {column.listing()}"
    unclaimed = column.levels_in(known & ~one & ~zero)

    yes, no = yes_and_no(column)
    tokens = set(map(as_token, ones or zeros))
    # One side's words may imply the other's. Otherwise the other side is whatever is left.
    implied = no if tokens <= set(_YES) else yes if tokens <= set(_NO) else np.zeros_like(no)
    for option, values in [*sides.items(), ("missing", missing)]:
        for value in (value for value in values if not column.is_in([value]).any()):
            near = "" if as_token(value).lstrip("-").isdigit() else suggestion(value, unclaimed)
            if near or not (option == "missing" or (ones and zeros) or (implied & known).any()):
                raise table.error(
                    f"{option}: {name} is never {value!r}{near}; {holds}. If that is right, "
                    f"give both {first}= and {second}=."
                )
    if first == "success" and np.unique(column.codes[answered]).size > 2:
        holds += ". For categories or numbers, pass family='categorical', 'ordinal' or 'normal'"
    if not ones and not zeros:
        one, zero = yes, no
        if not (answered & (one | zero)).any():
            table.refuse(answered, name, f"is not 0 or 1, yes or no. Pass {first}=; {holds}.")
    elif not (ones and zeros):
        rest = answered & ~one & ~zero
        if not (implied & rest).any():
            implied = column.codes == np.bincount(column.codes[rest], minlength=1).argmax()
        one, zero = (one, implied & rest) if ones else (implied & rest, zero)
    kind, other = ("outcome", "missing=") if first == "success" else ("treatment", "where=")
    advice = f"say what counts with {first}= and {second}="
    if ones and zeros:
        advice = f"add it to {first}= or {second}="
    table.refuse(
        answered & ~one & ~zero,
        name,
        f"is a third {kind} value. Correct it, set it aside with {other}, or {advice}; {holds}.",
    )
    return one & answered, known


def describe_side(table: Table, name: str, rows: Mask) -> str:
    """Say which values put `rows` on their side, as in "vote = Yes"."""
    values = table[name].levels_in(rows)
    return f"{name} = {' or '.join(values[:4])}" if values.size else name
