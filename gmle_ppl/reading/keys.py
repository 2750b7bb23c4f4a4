"""The columns that tell strata apart, and how two tables' keys are matched."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import (
    MISSING_WORDS,
    PLAIN_INTEGER,
    Column,
    Mask,
    as_token,
    cells_of,
    factorize,
    fold,
    suggestion,
)
from gmle_ppl.reading.numbers import numbers_or_nan
from gmle_ppl.reading.table import Table
from gmle_ppl.validation import MISSING_LEVEL

_MAY_BE_NUMBER = re.compile(r"-?(?!0\d)[\d.,][\d.,'\u2019\seE+-]*")


def combine_codes(codes: Sequence[IntArray]) -> IntArray:
    """Number the distinct combinations of `codes`, each numbered in order of first appearance."""
    combined = codes[0]
    for more in codes[1:]:
        combined = factorize(combined * (more.max() + 1) + more)[0]
    return combined


def group_rows(table: Table, keys: Sequence[str]) -> IntArray:
    """Return each row's stratum, numbered in order of first appearance."""
    return combine_codes([table[name].codes for name in keys] or [np.zeros(len(table), np.int64)])


def group_values(columns: Sequence[Any]) -> IntArray:
    """Number the distinct combinations of some arrays' values, in order of first appearance."""
    return combine_codes([_column(values).codes for values in columns])


def is_first(groups: IntArray) -> Mask:
    """Mark the first row of each group, given groups numbered in order of first appearance."""
    return np.diff(np.maximum.accumulate(groups), prepend=-1) > 0


def match_levels(listed: Column, seen: Column) -> IntArray:
    """Return the position among the levels of `listed` of each level of `seen`, or -1.

    Labels match labels unless, for the column as a whole, one side's codes match better.
    """
    pairs = [(False, False), *[(False, True)] * bool(seen.value_labels)]
    pairs += [(True, False)] * bool(listed.value_labels)
    tries = (_match(listed.spellings(coded=a), seen.spellings(coded=b)) for a, b in pairs)
    return max(tries, key=lambda places: np.count_nonzero(places >= 0))


def _match(listed: list[str], seen: list[str]) -> IntArray:
    """Match exactly or else by token, where one listed level has that token."""
    exact = {text: place for place, text in enumerate(listed)}
    places = np.array([exact.get(text, -1) for text in seen], dtype=np.int64)
    if places.min() < 0:
        loose: dict[str, int] = {}
        for place, token in enumerate(map(_key_token, listed)):
            loose[token] = -1 if token in loose else place
        for index in np.flatnonzero(places < 0):
            places[index] = loose.get(_key_token(seen[index]), -1)
    return places


def _key_token(text: str) -> str:
    return "" if (token := as_token(text)) in MISSING_WORDS else token


def match_rows(listed: Sequence[Any], seen: Sequence[Any]) -> IntArray:
    """Return, for each row of the key columns `seen`, the first such row of `listed`, or -1."""
    pairs = [(_column(a), _column(b)) for a, b in zip(listed, seen, strict=True)]
    length = len(pairs[0][0].cells)
    codes = [np.concatenate([a.codes, match_levels(a, b)[b.codes]]) + 1 for a, b in pairs]
    groups = combine_codes([factorize(codes[0])[0], *codes[1:]])
    firsts = np.flatnonzero(is_first(groups))[groups[length:]]
    return np.where(firsts < length, firsts, -1)


def _column(values: Any) -> Column:
    if isinstance(values, Column):
        return values
    return Column.of(
        cells_of(pd.Series(values, dtype=None if hasattr(values, "dtype") else object))
    )


def rows_in(
    listed: Table, seen: Table, keys: Sequence[str], fix: str, noun: str = "stratum"
) -> IntArray:
    """Return the row of `listed` for each row of `seen`, and refuse a row that has none."""
    pairs = [(listed[listed.find(key, "strata")], seen[seen.find(key, "strata")]) for key in keys]
    places = match_rows(*zip(*pairs, strict=True))
    if (absent := places < 0).any():
        names, position = [seen.find(key, "strata") for key in keys], int(absent.argmax())
        more = np.unique(group_rows(seen, names)[absent]).size - 1
        near = "".join(
            suggestion(b.text(position), a.levels[:10_000])
            for a, b in pairs
            if match_levels(a, b)[b.codes[position]] < 0
        )
        raise seen.error(
            f"the {noun} {describe(seen, names, position)} is not in {listed.name}{near}"
            f"{f' (nor are {more:,} more)' if more else ''}. {fix}",
            position,
        )
    return places


def identifying_keys(table: Table, keys: Sequence[str]) -> list[str]:
    """Return the fewest leading `keys` that tell all rows apart, or none if they cannot."""
    groups: list[IntArray] = []
    for number, name in enumerate(keys, start=1):
        groups = [combine_codes([*groups, table[name].codes])]
        if groups[0][-1] == len(table) - 1:
            return list(keys[:number])
    return []


def describe(table: Table, keys: Sequence[str], position: int) -> str:
    """Spell out one row's stratum, for a message."""
    return ", ".join(f"{name} = {table[name].text(position) or MISSING_LEVEL}" for name in keys)


def first_repeat(table: Table, keys: Sequence[str]) -> tuple[int, int] | None:
    """Return the first row that repeats a stratum, and the row that it repeats."""
    groups = group_rows(table, keys)
    if groups[-1] == len(table) - 1:
        return None
    position = int(is_first(groups).argmin())
    return position, int((groups == groups[position]).argmax())


def refuse_duplicates(table: Table, keys: Sequence[str], noun: str = "stratum") -> None:
    """Refuse a table that should list each stratum once and does not."""
    if repeat := first_repeat(table, keys):
        fix = ", or name every column that tells strata apart with strata=" * (noun == "stratum")
        raise table.error(
            f"duplicate {noun}: {describe(table, keys, repeat[0])} is also in "
            f"{table.row(repeat[1])}. Merge the rows{fix}.",
            repeat[0],
        )


def note_odd_keys(table: Table, keys: Sequence[str], *, cases: bool = False) -> None:
    """Say how many rows lack each key and, with `cases`, which levels differ only in case."""
    for name in keys:
        if blanks := np.count_nonzero(table[name].blank):
            table.note(
                f"Rows of {table.name} with no {name}: {blanks:,}, kept under the level "
                f"'{MISSING_LEVEL}'."
            )
        spellings: dict[str, str] = {}
        for level in table[name].levels if cases and not table[name].holds_integers else ():
            if (other := spellings.setdefault(fold(level), level)) != level:
                table.note(f"In {name}, '{other}' and '{level}' are different strata.")
                break


def key_values(table: Table, name: str) -> NDArray[Any]:
    """Return a column as numbers if that loses nothing, so that "007" stays text."""
    column = table[name]
    if column.holds_integers:
        return np.asarray(column.cells)
    present = (text for text in column.levels if text.lower() not in MISSING_WORDS)
    if not all(map(_MAY_BE_NUMBER.fullmatch, present)) or column.absent.all():
        return column.texts()
    first = is_first(column.codes)
    absent = column.absent[first]
    if all(map(PLAIN_INTEGER.fullmatch, column.levels[~absent])):
        numbers: NDArray[Any] = np.where(absent, "0", column.levels).astype(np.int64)
    else:
        numbers = numbers_or_nan(table, name)[first]
        known = numbers[~absent]
        inexact = not (np.abs(known) < 2**53).all() or np.unique(known).size < known.size
        if inexact or column.value_labels:
            return column.texts()
    if absent.any():
        numbers = np.where(absent, MISSING_LEVEL, numbers.astype(object))
    return numbers[column.codes]


def label_rows(table: Table, keys: Sequence[str]) -> NDArray[Any] | None:
    """Name each row by its keys: by a number if there is one key of whole numbers."""
    if len(keys) == 1:
        column = table[keys[0]]
        whole = column.holds_integers or all(map(PLAIN_INTEGER.fullmatch, column.levels))
        return key_values(table, keys[0]) if whole else column.texts()
    parts = zip(*(table[name].texts().tolist() for name in keys), strict=True)
    return np.fromiter(map(" / ".join, parts), dtype=object, count=len(table)) if keys else None
