"""Find totals and margins by arithmetic. A label only makes a sum surer, or raises a doubt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.reading.column import Mask, fold
from gmle_ppl.reading.keys import describe, group_rows, identifying_keys
from gmle_ppl.reading.layout import CHOICE
from gmle_ppl.reading.numbers import numbers_or_nan
from gmle_ppl.reading.table import Table

_TOTAL = re.compile(r"\W*(grand |sub[- ]?)?total[es]?\W*")
_MENTIONS_TOTAL = re.compile(r".*\b(sub)?total[es]?\b.*")
_SUM = re.compile(r"\W*(all|overall|sum|summe|suma|(ins)?gesamt|totaal|итого)?\W*")
# Sums in several groups are no chance once their distinct values multiply to this much.
_BEYOND_CHANCE = 100
_HUGE = 2.0**53

type Amounts = Mapping[str, FloatArray]
type Finding = tuple[Mask, str | None]
"""Some rows, and the doubt about them if they are not surely totals."""


def drop_totals(
    table: Table, roles: Mapping[str, str], keys: Sequence[str], choice: str | None
) -> Table:
    """Leave out rows that are surely totals, with a note, and refuse those that may be.

    `roles` names the columns that a total adds up, and `keys` those that may tell rows apart.
    """
    search, whole = _Search(keys), table
    while choice != "keep":
        amounts = {r: numbers_or_nan(table, name, whole=r != "size") for r, name in roles.items()}
        if not all(np.nanmax(np.abs(values), initial=0) < _HUGE for values in amounts.values()):
            break  # Such sums are not exact, and count no people.
        found = search.margin(table, amounts) or search.labelled(table, amounts)
        if (found := found or search.grand_total(table, amounts)) is None:
            break
        rows, doubt = found
        if rows.all() or (doubt and choice is None):
            position = int(rows.argmax())
            which = describe(table, keys[:4], position) or "this row"
            raise table.error(f"{which} {doubt}. {CHOICE}", position)
        table = table.take(~rows)
    return whole if table is whole else whole.leave_out(~np.isin(whole.rows, table.rows), "totals")


def drop_total_of_people(table: Table, outcome: str, keys: list[str], choice: str | None) -> Table:
    """Leave out a lone row called Total only if it cannot be a person: it sums the outcomes."""
    rows = np.zeros(len(table), dtype=bool)
    for name in {*keys, next(iter(table.columns))} if choice != "keep" else ():
        labelled = _matching(table, [name], _TOTAL)
        rows |= labelled & (labelled.sum() == 1 and (name in keys or labelled[-1]))
    if rows.any() and choice is None:
        values = numbers_or_nan(table, outcome, whole=True)
        if not np.all((values[rows] > 1) & (values[rows] == np.nansum(values[~rows]))):
            raise table.error(f"this row may be a total or a person. {CHOICE}", int(rows.argmax()))
    return table.leave_out(rows, "totals")


@dataclass
class _Search:
    """The steps of a search, and the (key, level) pairs that it has found to be `margins`."""

    keys: Sequence[str]
    margins: set[tuple[str, str]] = field(default_factory=set)

    def margin(self, table: Table, amounts: Amounts) -> Finding | None:
        """Find a level that is the sum of its key's other levels, within the other keys."""
        keys = [key for key in self.keys if len(self.keys) > 1 and not _is_unique(table, [key])]
        keys = identifying_keys(table, keys) if amounts else []
        for key in list(keys):  # A key that another one determines would hide that one's margin.
            if _is_unique(table, others := [other for other in keys if other != key]):
                keys = others
        for key in keys:
            groups, codes = group_rows(table, [k for k in keys if k != key]), table[key].codes
            holds, telling, live = _sums_within(groups, amounts)
            if not holds.any():
                continue
            in_most_groups = np.bincount(codes[holds]) > np.unique(groups[live]).size / 2
            for level in np.flatnonzero(in_most_groups):
                rows = codes == level
                text = table[key].text(int(rows.argmax()))
                named = self._names_a_sum(key, text)
                if not ((rows & holds & telling).any() or (named and text)):
                    continue
                sums = np.unique(np.fmax.reduce(list(amounts.values()))[rows & holds & telling])
                strong = sums.size > 1 and np.log(sums).sum() >= np.log(_BEYOND_CHANCE)
                self.margins.add((key, text))
                if (named or strong) and holds[rows & live].all():
                    return rows & (np.bincount(groups) > 1)[groups], None
                return rows, f"may be a total: {key} = {text} adds up the other levels of {key}"
        return None

    def labelled(self, table: Table, amounts: Amounts) -> Finding | None:
        """Check rows that speak of a total against all other rows, or those next to them."""
        keys = list({*self.keys, next(iter(table.columns))})
        marked = _matching(table, keys, _MENTIONS_TOTAL)
        if not marked.any():
            return None
        plain, amounts = _matching(table, keys, _TOTAL), _counts(amounts)
        places, blocks = np.flatnonzero(marked), np.cumsum(marked)
        parts = np.bincount(blocks, ~marked)
        adds_up, telling = np.zeros((2, len(table)), dtype=bool)
        for pick in (lambda v: v.sum(), lambda v: v[:-1], lambda v: v[1:]):
            fits = np.full(places.size, bool(amounts))
            fits &= np.any([~np.isnan(values[places]) for values in amounts.values()], axis=0)
            for role, values in amounts.items():
                sums = np.bincount(blocks, np.where(marked, 0, np.nan_to_num(values)))
                fits &= _agree(role, values, places, pick(sums), pick(parts))
            adds_up[places] |= fits
            telling[places] |= fits & (pick(parts) > 1)
        if telling.sum() > 1 and adds_up[places].all():
            return marked, None
        if (plain & adds_up).any():
            return plain & adds_up, None
        if plain.any():
            return plain, "is labelled as a total but is not the sum of other rows"
        return (telling, "may be a total of the rows beside it") if telling.any() else None

    def grand_total(self, table: Table, amounts: Amounts) -> Finding | None:
        """Check the largest row against the sum of all the others."""
        if not amounts:
            return None
        largest = np.nan_to_num(np.fmax.reduce(list(_counts(amounts).values())))
        position = len(table) - 1 - int(largest[::-1].argmax())
        row = np.arange(len(table)) == position
        labels = {key: table[key].text(position) for key in self.keys}
        named = any(self._names_a_sum(key, text) for key, text in labels.items() if text)
        named |= bool(labels) and not any(labels.values())
        if np.count_nonzero(largest > 0) < (2 if named and any(labels.values()) else 3):
            return None
        codes = (table[key].codes for key in self.keys)
        if labels and not named and all((each == each[position]).sum() > 1 for each in codes):
            return None  # A total has a label of its own.
        for role, values in (_counts(amounts) if named else amounts).items():
            # The total of a frequency table may or may not be weighted by its counts.
            weighted = "count" in amounts and role != "count"
            weights: list[Any] = [1, amounts["count"]] if weighted else [1]
            sums = [np.nansum((values * weight)[~row]) for weight in weights]
            if not any(_agree(role, values, position, total, len(table)) for total in sums):
                return None
        return row, None if named else "is the sum of all the other rows"

    def _names_a_sum(self, key: str, text: str) -> bool:
        name = fold(text)
        called = _TOTAL.fullmatch(name) or _SUM.fullmatch(name)
        return bool(called) or name.rstrip("s") == f"all {fold(key)}" or (key, text) in self.margins


def _counts(amounts: Amounts) -> Amounts:
    """Beside its sums, a row that is called a total may show a typical size or kappa."""
    roles = ["count"] if "count" in amounts else ["successes", "trials"]
    return {role: amounts[role] for role in roles if role in amounts} or amounts


def _sums_within(groups: IntArray, amounts: Amounts) -> tuple[Mask, Mask, Mask]:
    """Mark rows that sum the rest of their group, that sum two or more, and that could."""
    filled = np.fmax.reduce(list(amounts.values())) > 0
    members, nonzero = np.bincount(groups)[groups], np.bincount(groups, filled)[groups]
    live = (members > 1) & (nonzero > 0)
    holds = live & filled
    for role, values in amounts.items():
        numbers = np.nan_to_num(values)
        rest = np.bincount(groups, numbers)[groups] - numbers
        holds &= _agree(role, values, slice(None), rest, members)
    return holds, nonzero > 2, live


def _agree(role: str, values: FloatArray, rows: Any, sums: Any, parts: Any) -> Mask:
    """Whether `rows` state `sums`, or nothing. Sizes may have been rounded after adding."""
    stated, slack = values[rows], 0.0
    if role == "size":
        known = values[~np.isnan(values)]
        unit = np.gcd.reduce(known.astype(np.int64)) if np.all(known % 1 == 0) else None
        rounding = 1e-3 * stated if unit is None else unit * np.sqrt(parts)
        slack = np.minimum(rounding, 0.01 * stated)
    return ~(np.abs(stated - sums) > slack)


def _is_unique(table: Table, keys: Sequence[str]) -> bool:
    return bool(group_rows(table, keys)[-1] == len(table) - 1)


def _matching(table: Table, keys: Sequence[str], pattern: re.Pattern[str]) -> Mask:
    rows = np.zeros(len(table), dtype=bool)
    for column in (table[key] for key in keys if not table[key].holds_integers):
        # One search of all the text is far quicker than a search for each level.
        if "total" in "\n".join(column.levels.tolist()).lower():
            hits = [bool(pattern.fullmatch(fold(text))) for text in column.levels]
            rows |= np.array(hits)[column.codes]
    return rows
