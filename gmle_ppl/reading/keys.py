"""The columns that tell strata apart, and how two tables' keys are matched."""

from collections.abc import Sequence

import numpy as np

from gmle_ppl._types import IntArray
from gmle_ppl.reading.table import MISSING_WORDS, Column, Mask, Table, as_token, factorize, plain
from gmle_ppl.validation import MISSING_LEVEL, suggestion


def combine_codes(codes: Sequence[IntArray]) -> IntArray:
    """Number the distinct combinations of `codes`, each numbered in order of first appearance."""
    combined = codes[0]
    for more in codes[1:]:
        combined = factorize(combined * (more.max() + 1) + more)[0]
    return combined


def group_rows(table: Table, keys: Sequence[str]) -> IntArray:
    """Return each row's stratum, numbered in order of first appearance."""
    return combine_codes([table[name].codes for name in keys] or [np.zeros(len(table), np.int64)])


def is_first(groups: IntArray) -> Mask:
    """Mark the first row of each group, given groups numbered in order of first appearance."""
    return np.diff(np.maximum.accumulate(groups), prepend=-1) > 0


def tell_apart(table: Table, keys: Sequence[str]) -> bool:
    """Whether no two rows agree in all of `keys`."""
    return bool(group_rows(table, keys)[-1] == len(table) - 1)


def identifying_keys(table: Table, keys: Sequence[str]) -> list[str]:
    """Return the fewest leading `keys` that tell all rows apart, or none if they cannot."""
    groups: list[IntArray] = []
    for number, name in enumerate(keys, start=1):
        groups = [combine_codes([*groups, table[name].codes])]
        if groups[0][-1] == len(table) - 1:
            return list(keys[:number])
    return []


def match_levels(listed: Column, seen: Column) -> IntArray:
    """Return, for each row of `seen`, its position among the levels of `listed`, or -1.

    Labels match labels unless, for the column as a whole, one side's codes match better.
    """
    pairs = [(False, False), *[(False, True)] * bool(seen.value_labels)]
    pairs += [(True, False)] * bool(listed.value_labels)
    tries = (_match(listed.spellings(coded=a), seen.spellings(coded=b)) for a, b in pairs)
    return max(tries, key=lambda places: np.count_nonzero(places >= 0))[seen.codes]


def _match(listed: list[str], seen: list[str]) -> IntArray:
    """Match exactly or else by token, where one listed level has that token."""
    exact = {text: place for place, text in enumerate(listed)}
    places = np.array([exact.get(text, -1) for text in seen], dtype=np.int64)
    if np.any(places < 0):
        loose: dict[str, int] = {}
        for place, token in enumerate(map(_key_token, listed)):
            loose[token] = -1 if token in loose else place
        for index in np.flatnonzero(places < 0):
            places[index] = loose.get(_key_token(seen[index]), -1)
    return places


def _key_token(text: str) -> str:
    return "" if (token := as_token(text)) in MISSING_WORDS else token


def match_rows(listed: Sequence[Column], seen: Sequence[Column]) -> IntArray:
    """Return, for each row of the key columns `seen`, the first such row of `listed`, or -1."""
    pairs, length = zip(listed, seen, strict=True), listed[0].codes.size
    codes = [np.concatenate([a.codes, match_levels(a, b)]) + 1 for a, b in pairs]
    groups = combine_codes([factorize(codes[0])[0], *codes[1:]])
    firsts = np.flatnonzero(is_first(groups))[groups[length:]]
    return np.where(firsts < length, firsts, -1)


def key_columns(table: Table, keys: Sequence[str]) -> list[Column]:
    """Return the columns that `keys` name, in any letter case."""
    return [table[table.find(key)] for key in keys]


def rows_in(
    listed: Table, seen: Table, keys: Sequence[str], fix: str, noun: str = "stratum"
) -> IntArray:
    """Return the row of `listed` for each row of `seen`, and refuse a row that has none."""
    sides = key_columns(listed, keys), key_columns(seen, keys)
    places = match_rows(*sides)
    if (absent := places < 0).any():
        names, position = list(map(seen.find, keys)), int(absent.argmax())
        more = np.unique(group_rows(seen, names)[absent]).size - 1
        near = "".join(
            suggestion(b.text(position), a.levels[:10_000])
            for a, b in zip(*sides, strict=True)
            if match_levels(a, b)[position] < 0
        )
        raise seen.error(
            f"the {noun} {describe(seen, names, position)} is not in {listed.name}{near}"
            f"{f' (nor are {more:,} more)' if more else ''}. {fix}",
            position,
        )
    return places


def describe(table: Table, keys: Sequence[str], position: int) -> str:
    """Spell out one row's stratum, for a message."""
    return ", ".join(f"{name} = {table[name].text(position) or MISSING_LEVEL}" for name in keys)


def first_repeat(table: Table, keys: Sequence[str]) -> tuple[int, int]:
    """Return the first row that repeats a stratum, and the row that it repeats."""
    groups = group_rows(table, keys)
    position = int(is_first(groups).argmin())
    return position, int((groups == groups[position]).argmax())


def refuse_duplicates(table: Table, keys: Sequence[str], noun: str = "stratum") -> None:
    """Refuse a table that should list each stratum once and does not."""
    if not tell_apart(table, keys):
        position, earlier = first_repeat(table, keys)
        fix = ", or name every column that tells strata apart with strata=" * (noun == "stratum")
        raise table.error(
            f"duplicate {noun}: {describe(table, keys, position)} is also in "
            f"{table.row(earlier)}. Merge the rows{fix}.",
            position,
        )


def look_alikes(column: Column) -> str:
    """Name two levels that differ only in letter case, width or a final full stop, if any do."""
    folded = (plain(column.words).lower() + "\n").replace(".\n", "\n")[:-1]
    if folded == column.words or len(set(lines := folded.split("\n"))) == len(lines):
        return ""
    seen: dict[str, str] = {}
    for text in column.levels:
        if (earlier := seen.setdefault(plain(text).lower().removesuffix("."), text)) != text:
            return f"'{earlier}' and '{text}'"
    return ""


def note_odd_keys(table: Table, keys: Sequence[str]) -> None:
    """Say how many rows lack each key and which levels look alike."""
    for name in keys:
        if blanks := np.count_nonzero(table[name].blank):
            table.note(
                f"Rows of {table.name} with no {name}: {blanks:,}, kept under the level "
                f"'{MISSING_LEVEL}'."
            )
        if two := look_alikes(table[name]):
            table.note(f"In {name}, {two} are different strata.")
