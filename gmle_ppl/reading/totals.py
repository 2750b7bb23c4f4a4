"""Find the rows that are totals of other rows.

A total is known by its sum. A few small counts add up by chance, so a rule that goes by arithmetic
alone must account for most of the table. In a frame, a level that holds a respondent is no total.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from math import inf, isclose, sqrt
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
_CLUES = ("tota", "all", "sum", "gesamt", "both", "итого")  # Far quicker to find than a pattern.
# Published sizes are rounded after they are added up, but not by more than this share.
_ROUNDING = 0.01
_LONG_ODDS = 100
# Beside a real place that outweighs all the others, the next seldom holds under a sixth of the
# rest, or under a fiftieth of the first. Beside a total it often does.
_EVEN_PARTS, _FAR_LARGER = 6, 50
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
        if "total" in table[name].words.lower():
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
        self.table, self.sample, self.none = table, sample, np.zeros(len(table), dtype=bool)
        head = [name for name in list(table.columns)[:1] if not table[name].holds_numbers]
        # A column with one value, such as the "All" that where= chose, marks no row.
        self.labels = [key for key in dict.fromkeys([*keys, *head]) if table[key].codes.any()]
        keys = [key for key in keys if key in self.labels]
        # A column that differs in every row would hide the groups that the others form.
        shared = [key for key in keys if not tell_apart(table, [key])]
        self.keys = identifying_keys(table, shared) or identifying_keys(table, keys)
        words = {key: table[key].words.lower() for key in self.labels}
        self.worded = [key for key in self.labels if any(clue in words[key] for clue in _CLUES)]
        self.called = dict.fromkeys(self.labels, self.none)
        for key in self.worded:
            every = re.sub(r"[\W_]", ".", fold(key))
            self.called[key] = table[key].matches(f"{_TOTAL}|{_SUM}|(all|both) {every}(e?s)?")
        self.amounts = {r: numbers_or_nan(table, n, whole=r != "size") for r, n in roles.items()}
        # Beside its sums, a row that is called a total may show a typical size or kappa.
        counted = ["count"] if "count" in roles else ["successes", "trials"]
        self.counts = {r: v for r, v in self.amounts.items() if r in counted} or self.amounts
        self.mass = sum(map(_finite, self.counts.values()), np.zeros(len(table)))
        self.answered = dict.fromkeys([*self.labels, ""], self.none)
        for key, seen in sample.items():
            self.answered[key] = np.isin(table[key].codes, match_levels(table[key], seen))
        self.whole = self.mass.sum()
        self.sums = {key: np.bincount(table[key].codes, self.mass) for key in self.labels}

    def findings(self) -> Iterator[_Finding]:
        """Apply the rules, the surest first."""
        yield self._labelled()
        if self.whole:
            yield from self._levels()
            yield from self._subtotals()
        yield _Finding(self._marked(_TOTAL), "is labelled as a total but does not add up")
        for key in (key for key in self.labels if key in self.keys or key in self.sample):
            yield from self._without_parts(key)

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
        """Each key's largest level, or with no key the largest row, if it sums most groups."""
        table, mass = self.table, self.mass
        for key in self.labels or [""]:
            rows = self._largest_level(key) if key else np.arange(len(table)) == mass.argmax()
            if 4 * mass[rows].sum() < self.whole:
                continue
            named = key and (self.called[key] | table[key].blank)[rows].all()
            groups = self._groups_across(rows)
            if np.bincount(groups[rows]).max() > 1 or (not named and self.answered[key][rows][0]):
                continue
            parts = np.bincount(groups, ~rows & (mass > 0))[groups]
            amounts, unit = (self.counts, inf) if named else (self.amounts, self._unit)
            adds_up = rows & self._sums(amounts, ~rows, groups, unit)
            telling = mass[adds_up & (parts > 1)]
            most = 2 * telling.size > rows.sum() or 4 * mass[adds_up].sum() >= self.whole
            if (telling := np.unique(telling)).size and most:
                totals = adds_up | (rows & (parts > 0))
                strong = telling.size > 1 and _beyond_chance(telling)
                reason = "is the sum of all the other rows"
                if rows.sum() > 1:
                    level = describe(table, [key], int(rows.argmax()))
                    reason = f"may be a total: {level} adds up the other levels of {key}"
                sure = (named or strong) and adds_up[totals].all()
                yield _Finding(totals, "" if sure else reason)

    def _subtotals(self) -> Iterator[_Finding]:
        """Rows that head, or that close, runs of rows which they sum and which fill the table."""
        # One number stands for a row's amounts, since it adds up when they all do.
        mass = reduce(lambda high, low: 101 * high + low, map(_finite, self.amounts.values()))
        possible = self._any(~self.answered[key] for key in self.keys or self.labels or [""])
        unit, limit = self._unit if list(self.amounts) == ["size"] else 0, 2 * mass.max()
        for regular, step in product((True, False), (1, -1)):
            rows = np.zeros_like(possible)
            found, fill = _closing_rows(mass[::step], possible[::step], unit, limit, regular)
            rows[::step][found] = True
            # Where some rows are under no total, each total had as many chances as there are rows.
            chances = 1 if fill else mass.size
            if found and _beyond_chance(self.mass[rows] / (unit or 1) / chances):
                reason = f"may be one of {len(found):,} totals that sum the rows beside them"
                yield _Finding(rows, reason, last=True)

    def _without_parts(self, key: str) -> Iterator[_Finding]:
        """Levels whose parts cannot be pointed out, being cut away or in no order."""
        sums, rows, whole = self.sums[key], self._largest_level(key), self.whole
        top, codes = sums.max(), self.table[key].codes
        if sums.size < 3 or not whole or (key not in self.sample and 5 * top < whole):
            return
        unseen, level = ~self.answered[key], describe(self.table, [key], int(rows.argmax()))
        groups = self._groups_across(rows)
        own, rest = (np.bincount(groups, self.mass * side) for side in (rows, ~rows))
        if own.sum() >= (1 - _ROUNDING) * rest.sum():
            reason = f"may be a total: {level} holds {top / whole:.0%} of {self.table.name}"
            yield _Finding(rows & (self.called[key] | bool(re.search("= 99+$", level))), reason)
            everywhere = np.all((own >= (1 - _ROUNDING) * rest)[own > 0])
            far = np.sort(sums)[-2] <= max(rest.sum() / _EVEN_PARTS, top / _FAR_LARGER)
            if key in self.sample and everywhere and far:
                yield _Finding(rows & unseen, f"{reason}, but no respondent")
        # With a layer or two of subtotals, everybody is listed three or four times.
        slack = self._unit * sqrt(sums.size) if list(self.counts) == ["size"] else 0
        for times in (3, 4):
            gaps = (abs(times * v[rows].sum() - v.sum()) for v in self.counts.values())
            large = sums.size > 2 * times and _beyond_chance(top / (slack or 1))
            if large and all(gap <= slack for gap in gaps):
                yield _Finding(rows & unseen, f"may be a total: it is 1/{times} of the sum", False)
        # Subtotals without a grand total are the largest levels with no respondent.
        empty = np.sort(sums[np.unique(codes[unseen])])[::-1][: sums.size // 3]
        for last in empty[np.isclose(2 * empty.cumsum(), whole, 1e-12)] if slack else ():
            reason = "may be a total: large levels with no respondent hold exactly half the sum"
            if key in self.sample and _beyond_chance(last / self._unit):
                yield _Finding(unseen & (sums[codes] >= last), reason, False)

    @cached_property
    def _unit(self) -> float:
        """What the sizes were rounded to, down to a thousandth."""
        thousandths = np.rint(1000 * _finite(self.amounts.get("size", self.mass)))
        return max(int(np.gcd.reduce(thousandths.astype(np.int64))), 1) / 1000

    def _groups_across(self, rows: Mask) -> IntArray:
        """Group by the keys that vary in `rows`. Any other is summed over, or renames the level."""
        return group_rows(self.table, [k for k in self.keys if np.ptp(self.table[k].codes[rows])])

    def _sums(
        self, amounts: Mapping[str, FloatArray], parts: Mask, groups: IntArray, unit: float = inf
    ) -> Mask:
        """Mark the rows that state the sums of their group's `parts`, with sizes to a `unit`."""
        agrees = ~np.isnan([*amounts.values()]).all(axis=0)
        for role, values in amounts.items():
            # The total of a frequency table may weight each row by its count.
            weights: list[Any] = [1] if role == "count" else [1, amounts.get("count", 1)]
            sums = [np.bincount(groups, np.where(parts, _finite(values * w), 0)) for w in weights]
            slack = np.fmin(_ROUNDING * values, unit * np.sqrt(np.bincount(groups))[groups])
            close = np.abs(np.array(sums)[:, groups] - values) <= (slack if role == "size" else 0)
            agrees &= np.isnan(values) | close.any(axis=0)
        return agrees

    def _marked(self, pattern: str) -> Mask:
        return self._any(self.table[key].matches(pattern) for key in self.worded)

    def _any(self, masks: Iterable[Mask]) -> Mask:
        return reduce(np.logical_or, masks, self.none)

    def _largest_level(self, key: str) -> Mask:
        return self.table[key].codes == self.sums[key].argmax()


def _finite(values: FloatArray) -> FloatArray:
    """Put 0 in place of whatever counts no people. A later check refuses it."""
    usable = (values >= 0) & (values < 2**53)
    return values if usable.all() else np.where(usable, values, 0)


def _beyond_chance(sums: Any) -> bool:
    """Whether a match of all these sums is unlikely. One of size n has a chance of about 1/n."""
    return bool(np.log(np.fmax(sums, 1)).sum() >= np.log(_LONG_ODDS))


def _closing_rows(
    mass: FloatArray, possible: Mask, unit: float, limit: float, regular: bool
) -> tuple[list[int], bool]:
    """List the rows that sum a run of rows above them, and say if those runs fill the table.

    A total takes the place of its parts, so that a later total may sum it in turn. In a `regular`
    table each total has two parts or more, which are all totals or all not, and every row is under
    some total. Otherwise the rows that are under none may hold up to `limit`.
    """
    closing, majority = [], 0
    heights, loose = [0.0], [0.0]  # Running sums of the rows still open, and of those not totals.
    for row, own in ((row, own) for row, own in enumerate(map(float, mass)) if own):
        slack = 1e-9 * own + min(_ROUNDING * own, unit * sqrt(len(heights)))
        start = bisect_left(heights, heights[-1] - own - slack)
        run, leaves = heights[-1] - heights[start], loose[-1] - loose[start]
        several = len(heights) - start > 2
        even = several and run + slack >= loose[-1] and (not leaves or isclose(leaves, run))
        fits = possible[row] and run >= own - slack and (even if regular else several or leaves)
        if fits:
            closing.append(row)
            majority += 1 if several else -1  # Equal neighbours alone prove nothing.
            del heights[start + 1 :], loose[start + 1 :]
        heights.append(heights[-1] + own)
        loose.append(loose[-1] + (0 if fits else own))
        if loose[-1] > limit or majority < -_MOST_EQUAL_NEIGHBOURS:  # Most tables soon end here.
            return [], False
    enough = not loose[-1] or (not regular and len(closing) > 1)
    return closing if enough and majority >= 0 else [], not loose[-1]
