"""Keep totals rows from becoming strata."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray
from gmle_ppl.reading.numbers import numbers_or_nan
from gmle_ppl.reading.table import Table

_TOTAL = re.compile(r"^\W*(grand |sub[- ]?)?total[es]?\b|\b(sub)?totals?\W*$", re.IGNORECASE)
# These may also name a real stratum, so they count only on a row that adds up.
_SUM_WORDS = ("all", "overall", "sum", "summe", "suma", "gesamt", "insgesamt", "totaal", "итого")
_SUM = re.compile(rf"^\W*({'|'.join(_SUM_WORDS)})\b", re.IGNORECASE)
_CHOICE = "Pass totals='drop' to leave it out, or totals='keep' if it is a stratum."


def drop_totals(
    table: Table,
    roles: Mapping[str, str],
    keys: Sequence[str],
    totals: str | None,
    *,
    rows_are_people: bool = False,
) -> Table:
    """Leave out rows that are surely totals, with a note, and refuse those that may be.

    `roles` names the columns that a totals row would add up, and `keys` those that would label it.
    """
    if totals not in (None, "drop", "keep"):
        raise ValueError(f"totals must be 'drop' or 'keep'; got {totals!r}")
    if totals == "keep":
        return table
    amounts = {
        role: numbers_or_nan(table, name, whole=role != "size") for role, name in roles.items()
    }
    labelled = np.zeros(len(table), dtype=bool)
    for name in {*keys, next(iter(table.columns))}:
        labelled |= table[name].matches(_TOTAL, ["total"])
    if totals is None and labelled.any():
        wrong = labelled & ~_adds_up(amounts, labelled, subtotals=True)
        if wrong.any():
            raise table.error(
                f"this row is labelled as a total but is not the sum of other rows. {_CHOICE}",
                int(wrong.argmax()),
            )

    dropped = labelled.copy()
    if "trials" in amounts:
        # Beside the sums of X and K, a totals row may show a typical size or kappa.
        amounts = {role: v for role, v in amounts.items() if role not in ("size", "invited")}
    position = _unlabelled_total(amounts, labelled)
    if position is not None:
        labels = [table[name].text(position) for name in keys]
        named_as_sum = any(map(_SUM.match, labels))
        if named_as_sum or (keys and not any(labels)):
            dropped[position] = True
        elif rows_are_people:
            pass  # A sum of outcomes is refused later, as a third value.
        elif totals == "drop":
            dropped[position] = True
        elif keys and _may_be_chance(amounts, position):
            table = table.noting(
                f"Read as a stratum, though it is the sum of the other rows: {table.name}, "
                f"{table.row(position)}. If it is a total, pass totals='drop'."
            )
        else:
            raise table.error(f"this row is the sum of all the others. {_CHOICE}", position)
    if dropped.all():
        raise table.error("every row is labelled as a total. Pass totals='keep' to read them.")
    if dropped.any():
        more = f" and {dropped.sum() - 1:,} more" if dropped.sum() > 1 else ""
        first = table.row(int(dropped.argmax()))
        table = table.noting(f"Left out as totals: {table.name}, {first}{more}.")
    return table.take(~dropped)


def _unlabelled_total(amounts: Mapping[str, FloatArray], labelled: NDArray[np.bool_]) -> int | None:
    """Find a row that is the sum of two or more others."""
    if not amounts:
        return None
    largest = np.where(labelled, 0, np.fmax.reduce(list(amounts.values())))
    if np.count_nonzero(largest > 0) < 3:
        return None
    # A total is at least as large as any of its parts, so only one row needs checking.
    position = len(largest) - 1 - int(np.nanargmax(largest[::-1]))
    excluded = labelled.copy()
    excluded[position] = True
    return position if _adds_up(amounts, excluded, subtotals=False)[position] else None


def _adds_up(
    amounts: Mapping[str, FloatArray], marked: NDArray[np.bool_], *, subtotals: bool
) -> NDArray[np.bool_]:
    """Find marked rows in which every number is the sum of the unmarked rows.

    With `subtotals`, the rows between it and the marked row above or below will also do.
    """
    positions = np.flatnonzero(marked)
    agrees = marked.copy()
    for role, values in amounts.items():
        stated = values[positions]
        fits = np.isnan(stated)
        # The total of a frequency table may or may not be weighted by its counts.
        weighted = [values * amounts["count"]] if "count" in amounts and role != "count" else []
        for addends in [values, *weighted]:
            parts = np.where(marked | ~np.isfinite(addends), 0, addends)
            sums = [parts.sum()]
            if subtotals:
                blocks = np.bincount(np.cumsum(marked), parts)
                sums += [blocks[:-1], blocks[1:]]
            for total in sums:
                # Sizes may have been rounded after they were added.
                fits |= np.isclose(stated, total, rtol=1e-3 if role == "size" else 0)
        agrees[positions] &= fits
        if not agrees.any():
            break
    return agrees


def _may_be_chance(amounts: Mapping[str, FloatArray], position: int) -> bool:
    """Whether real strata often add up like this, as sizes of 100, 200 and 300 do."""
    columns = list(amounts.values())
    few_rows = columns[0].size <= 5
    return few_rows and (len(columns) == 1 or max(c[position] for c in columns) < 10)
