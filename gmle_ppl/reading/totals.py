"""Find the rows that are totals of other rows.

Totals hold half of a table or more, and in a frame they hold no respondent. A few small counts
add up by chance, so a rule that goes by arithmetic alone must account for most of the table.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.reading.keys import describe, group_rows, identifying_keys, match_levels, tell_apart
from gmle_ppl.reading.table import Column, Mask, Table, fold
from gmle_ppl.reading.values import numbers_or_nan

KEEP = "totals='keep' if it is data."
CHOICE = f"Pass totals='drop' to leave it out, or {KEEP}"
_TOTAL = r"[ *_(-]*(grand |sub[- ]?)?total[es]?[ *_):.-]*"
_SUM = r"[ *_(-]*(all|overall|sum|summe|suma|(ins)?gesamt|totaal|итого)[ *_):.-]*"
_MENTIONS_TOTAL = r".*\b(sub)?total[es]?\b.*"
# Published sizes are rounded after they are added up.
_ROUNDING = 0.01
_LONG_ODDS = 100
# More than a few equal neighbours are repeated counts, and not groups of one with their totals.
_MOST_EQUAL_NEIGHBOURS = 10


class _Finding(NamedTuple):
    """Some `rows` that are totals, or that may be for a `reason`.

    They are not `removable` if other totals may hide beside them. After `last`, none is left.
    """

    rows: Mask
    reason: str = ""
    removable: bool = True
    last: bool = False


def drop_totals(
    table: Table,
    roles: Mapping[str, str],
    keys: Sequence[str],
    choice: str | None,
    sample: Mapping[str, Column] | None = None,
) -> Table:
    """Leave out rows that are surely totals, with a note, and refuse those that may be.

    `roles` names the columns that a total adds up, and `keys` those that may tell rows apart. If
    the table is a frame, `sample` gives the respondents' values of its keys.
    """
    whole = table
    while choice != "keep":
        findings = _Search(table, roles, keys, sample or {}).findings()
        found = next((finding for finding in findings if finding.rows.any()), None)
        if found is None:
            break
        if found.rows.all() or not found.removable or (found.reason and choice is None):
            position = int(found.rows.argmax())
            which = describe(table, keys[:4], position) or "this row"
            fix = CHOICE if found.removable else f"Remove every total yourself, or pass {KEEP}"
            raise table.error(f"{which} {found.reason}. {fix}", position)
        table = table.take(~found.rows)
        if found.last:
            break
    return whole if table is whole else whole.leave_out(~np.isin(whole.rows, table.rows), "totals")


def drop_total_of_people(table: Table, outcome: str, keys: list[str], choice: str | None) -> Table:
    """Leave out a lone row called Total only if it cannot be a person: it sums the outcomes."""
    rows = np.zeros(len(table), dtype=bool)
    for name in {*keys, next(iter(table.columns))} if choice != "keep" else ():
        labelled = table[name].matches(_TOTAL)
        rows |= labelled & (labelled.sum() == 1 and (name in keys or labelled[-1]))
    if rows.any() and choice is None:
        values = numbers_or_nan(table, outcome, whole=True)
        if not np.all((values[rows] > 1) & (values[rows] == np.nansum(values[~rows]))):
            raise table.error(f"this row may be a total or a person. {CHOICE}", int(rows.argmax()))
    return table.leave_out(rows, "totals")


class _Search:
    """One pass over a table. Removing the totals that it finds may reveal others."""

    def __init__(
        self,
        table: Table,
        roles: Mapping[str, str],
        keys: Sequence[str],
        sample: Mapping[str, Column],
    ) -> None:
        self.table, self.sample, self.has_keys = table, sample, bool(keys)
        # A column with one value, such as the "All" that where= chose, marks no row.
        labels = dict.fromkeys([*keys, next(iter(table.columns))])
        self.labels = [key for key in labels if table[key].codes.any()]
        keys = [key for key in keys if key in self.labels]
        # A column that differs in every row would hide the groups that the others form.
        shared = [key for key in keys if not tell_apart(table, [key])]
        self.keys = identifying_keys(table, shared) or identifying_keys(table, keys)
        self.called = {key: _called_a_sum(table, key) for key in self.labels}
        self.amounts = {r: numbers_or_nan(table, n, whole=r != "size") for r, n in roles.items()}
        # Beside its sums, a row that is called a total may show a typical size or kappa.
        counted = ["count"] if "count" in roles else ["successes", "trials"]
        self.counts = {r: v for r, v in self.amounts.items() if r in counted} or self.amounts
        self.mass = sum(map(_finite, self.counts.values()), np.zeros(len(table)))

    def findings(self) -> Iterator[_Finding]:
        """Apply the rules, the surest first."""
        called_total = self._marked(_TOTAL)
        yield self._labelled()
        if self.mass.any():
            yield from self._levels()
            yield from self._subtotals()
        yield _Finding(called_total, "is labelled as a total but is not the sum of other rows")
        if self.mass.any():
            yield from self._outsized()

    def _labelled(self) -> _Finding:
        """Rows called Total or All that sum the rows with their other keys, or those beside."""
        called = self.called
        named, mentions = self._any(called.values()), self._marked(_MENTIONS_TOTAL)
        marked, adds_up = named | mentions, np.zeros_like(named)
        if not (marked.any() and self.counts):
            return _Finding(adds_up)
        summed_over = sum(called[key] * 2.0**place for place, key in enumerate(self.keys)) * named
        for kind in np.unique(summed_over[named]):
            rows = named & (summed_over == kind)
            groups = group_rows(self.table, [k for k in self.keys if not called[k][rows].any()])
            adds_up |= rows & self._sums(self.counts, ~marked, groups)[rows].all()
        for groups in (np.cumsum(marked), np.cumsum(marked) - marked, np.zeros(marked.size, int)):
            adds_up |= mentions & self._sums(self.counts, ~marked, groups)
        # One "Total knee replacement" may add up by chance, but not all of several "North total".
        several = (mentions & ~named).sum() > 1 and adds_up[mentions].all()
        totals = adds_up & (named | several)
        return _Finding(totals & self.mass[totals].any())  # Zeros alone add up too easily.

    def _levels(self) -> Iterator[_Finding]:
        """Each key's largest level, and the largest row, if it sums the others in most groups."""
        table, mass = self.table, self.mass
        top = len(table) - 1 - int(mass[::-1].argmax())
        candidates = [([key], self._largest_level(key)) for key in self.keys]
        for keys, rows in [*candidates, (self.keys, np.arange(len(table)) == top)]:
            named = any((self.called[k] | table[k].blank)[rows].all() for k in keys)
            if not named and keys and all(self._answered(key)[rows].all() for key in keys):
                continue
            own = (np.bincount(table[k].codes)[table[k].codes[top]] == 1 for k in self.labels)
            if not named and rows.sum() == 1 and self.has_keys and not any(own):
                continue  # A total has a label of its own.
            # A key with one value in these rows is summed over too, or just renames the level.
            groups = group_rows(table, [k for k in self.keys if np.ptp(table[k].codes[rows])])
            if np.bincount(groups[rows]).max() > 1:
                continue
            parts = np.bincount(groups, ~rows & (mass > 0))[groups]
            adds_up = rows & self._sums(self.counts if named else self.amounts, ~rows, groups)
            telling = np.unique(mass[adds_up & (parts > 1)])
            if telling.size and 4 * mass[adds_up].sum() >= mass.sum():
                totals = adds_up | (rows & (parts > 0))
                strong = telling.size > 1 and _beyond_chance(telling)
                reason = "is the sum of all the other rows"
                if rows.sum() > 1:
                    level = describe(table, keys, int(rows.argmax()))
                    reason = f"may be a total: {level} adds up the other levels of {keys[0]}"
                sure = (named or strong) and adds_up[totals].all()
                yield _Finding(totals, "" if sure else reason)

    def _subtotals(self) -> Iterator[_Finding]:
        """Rows that head, or that close, runs of rows which they sum and which fill the table."""
        amounts = _finite(np.column_stack([*self.amounts.values()]))
        possible = self._any(~self._answered(key) for key in self.keys or self.labels)
        for regular, step in product((True, False), (1, -1)):
            rows = _closing_rows(amounts[::step], possible[::step], regular)[::step]
            if _beyond_chance(self.mass[rows]):
                reason = f"may be one of {rows.sum():,} totals that sum the rows beside them"
                yield _Finding(rows, reason, last=True)

    def _outsized(self) -> Iterator[_Finding]:
        """Levels that hold half of the table without adding up, as when some parts are missing."""
        table, mass = self.table, self.mass
        half = mass.sum() * (1 - _ROUNDING) / 2
        for key in (key for key in self.labels if key in self.keys or key in self.sample):
            codes, rows = table[key].codes, self._largest_level(key)
            unseen = ~self._answered(key) & (key in self.sample)
            named = self.called[key] | table[key].matches("99+")
            if codes.max() > 1 and mass[rows].sum() >= half:
                reason = f"may be a total: {describe(table, [key], int(rows.argmax()))} holds "
                reason += f"{mass[rows].sum() / mass.sum():.0%} of {table.name}"
                yield _Finding(rows & unseen, f"{reason}, but no respondent")
                yield _Finding(rows & named, reason)
            # Totals are fewer than their parts and, having two or more each, twice as large.
            few, many = (np.unique(codes[each]).size for each in (unseen, ~unseen))
            held = mass[unseen].sum()
            if few < many and held >= half and held * many >= 2 * few * (mass.sum() - held):
                reason = f"may be a total: {few:,} levels of {key} hold half of {table.name}"
                yield _Finding(rows & unseen, f"{reason}, but no respondent", removable=False)
        # With a layer or two of subtotals in any order, everybody is listed three or four times.
        top = mass == mass.max()
        if "successes" in self.counts and top.sum() == 1 and _beyond_chance(mass[top]):
            for times in (3, 4):
                if all(times * v[top] == v.sum() for v in self.amounts.values()):
                    yield _Finding(top, f"may be a total: it is 1/{times} of every sum", False)

    def _sums(self, amounts: Mapping[str, FloatArray], parts: Mask, groups: IntArray) -> Mask:
        """Mark the rows that state the sums of their group's `parts`, and no other number."""
        agrees = ~np.isnan([*amounts.values()]).all(axis=0)
        for role, values in amounts.items():
            # The total of a frequency table may weight each row by its count.
            weights: list[Any] = (
                [1, amounts["count"]] if "count" in amounts.keys() - {role} else [1]
            )
            sums = [np.bincount(groups, np.where(parts, _finite(values * w), 0)) for w in weights]
            close = np.isclose(np.array(sums)[:, groups], values, _ROUNDING * (role == "size"), 0)
            agrees &= np.isnan(values) | close.any(axis=0)
        return agrees

    def _marked(self, pattern: str) -> Mask:
        return self._any(self.table[key].matches(pattern) for key in self.labels)

    def _any(self, masks: Iterable[Mask]) -> Mask:
        return reduce(np.logical_or, masks, np.zeros(len(self.table), dtype=bool))

    def _largest_level(self, key: str) -> Mask:
        codes = self.table[key].codes
        return codes == np.bincount(codes, self.mass).argmax()

    def _answered(self, key: str) -> Mask:
        """Mark the rows whose level of `key` some respondent is known to have."""
        if key not in self.sample:
            return np.zeros(len(self.table), dtype=bool)
        return np.isin(self.table[key].codes, match_levels(self.table[key], self.sample[key]))


def _finite(values: FloatArray) -> FloatArray:
    """Put 0 in place of whatever counts no people. A later check refuses it."""
    return np.where((values > 0) & (values < 2**53), values, 0)


def _called_a_sum(table: Table, key: str) -> Mask:
    every = "".join(letter if letter.isalnum() else "." for letter in fold(key))
    return table[key].matches(f"{_TOTAL}|{_SUM}|(all|both) {every}(e?s)?")


def _beyond_chance(sums: FloatArray) -> bool:
    """Whether a match of all these sums is unlikely. One of size n has a chance of about 1/n."""
    return bool(np.log(sums.clip(1)).sum() >= np.log(_LONG_ODDS))


def _closing_rows(amounts: FloatArray, possible: Mask, regular: bool) -> Mask:
    """Mark the rows that sum a run of rows above them, if those runs all but fill the table.

    A total takes the place of its parts, so that a later total may sum it in turn. In a
    `regular` table each total has two parts or more, which are all totals or all not.
    """
    mass, closing = amounts.sum(axis=1), np.zeros(len(amounts), dtype=bool)
    stack: list[int] = []
    heights, uncovered, limit, majority = [0.0], 0.0, 2 * mass.max(), 0
    for row, own in zip(np.flatnonzero(mass).tolist(), mass[mass > 0].tolist(), strict=True):
        start = bisect_left(heights, heights[-1] - own * (1 + 1e-9))
        fits = possible[row] and isclose(heights[-1] - heights[start], own)
        fits = fits and (not regular or own >= uncovered * (1 - 1e-9))
        if fits:
            parts = stack[start:]
            leaves = mass[parts][~closing[parts]].sum()
            fits = len(parts) > 1 and (not leaves or isclose(leaves, own))
            fits |= leaves > 0 and not regular
        if fits and np.allclose(amounts[parts].sum(axis=0), amounts[row], 1e-9):
            closing[row], uncovered = True, uncovered - leaves
            majority += 1 if len(parts) > 1 else -1  # Equal neighbours alone prove nothing.
            del stack[start:], heights[start + 1 :]
        else:
            uncovered += own
        if uncovered > limit or majority < -_MOST_EQUAL_NEIGHBOURS:  # Most tables soon end here.
            return np.zeros_like(closing)
        stack.append(row)
        heights.append(heights[-1] + own)
    # Where some rows are under no total, each total had as many chances as there are rows.
    large = not regular and closing.sum() > 1 and _beyond_chance(mass[closing] / mass.size)
    return closing & (majority >= 0 and (large or closing[stack].all()))
