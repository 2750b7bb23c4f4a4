"""The columns that tell strata apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import MISSING_LEVEL, factorize
from gmle_ppl.reading.table import Table, fold


def combine_codes(codes: Sequence[IntArray]) -> IntArray:
    """Number the distinct combinations of `codes` in order of first appearance."""
    combined = codes[0]
    for more in codes[1:]:
        combined = factorize(combined * (more.max() + 1) + more)[0]
    return combined


def group_rows(table: Table, keys: Sequence[str]) -> IntArray:
    """Return each row's stratum, numbered in order of first appearance."""
    return combine_codes([table[name].codes for name in keys])


def is_first(groups: IntArray) -> NDArray[np.bool_]:
    """Mark the first row of each group, given groups numbered in order of first appearance."""
    return np.diff(np.maximum.accumulate(groups), prepend=-1) > 0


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


def refuse_duplicates(table: Table, keys: Sequence[str]) -> None:
    """Refuse a table that should list each stratum once and does not."""
    if repeat := first_repeat(table, keys):
        raise table.error(
            f"duplicate stratum: {describe(table, keys, repeat[0])} is also in "
            f"{table.row(repeat[1])}. Merge the rows, or name every column that tells strata "
            "apart with strata=.",
            repeat[0],
        )


def note_missing_keys(table: Table, keys: Sequence[str]) -> Table:
    """Say how many rows lack each key."""
    for name in keys:
        if blanks := np.count_nonzero(table[name].blank):
            table = table.noting(
                f"Rows of {table.name} with no {name}: {blanks:,}, kept under the level "
                f"'{MISSING_LEVEL}'."
            )
    return table


def note_case_variants(table: Table, keys: Sequence[str]) -> Table:
    """Point out levels that differ only in letter case, since they split a stratum in two."""
    for name in (name for name in keys if not table[name].holds_integers):
        spellings: dict[str, str] = {}
        for level in table[name].levels:
            if (other := spellings.setdefault(fold(level), level)) != level:
                table = table.noting(f"In {name}, '{other}' and '{level}' are different strata.")
                break
    return table


def label_rows(table: Table, keys: Sequence[str]) -> NDArray[Any] | None:
    """Name each row by its keys."""
    if len(keys) < 2:
        return table[keys[0]].values if keys else None
    parts = zip(*(table[name].texts().tolist() for name in keys), strict=True)
    return np.fromiter(map(" / ".join, parts), dtype=object, count=len(table))
