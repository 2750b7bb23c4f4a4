"""The sampling frame: a list of every stratum, including those in which nobody answered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl.reading.counts import numbers_rows
from gmle_ppl.reading.keys import (
    first_repeat,
    group_rows,
    is_first,
    note_odd_keys,
    refuse_duplicates,
    rows_in,
)
from gmle_ppl.reading.layout import CHOICE
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused, suggests
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, read_amounts
from gmle_ppl.reading.totals import drop_totals
from gmle_ppl.validation import Checker

FIX = "Add it to the frame, spell it as the frame does, or keep other rows with where=."


def spread_over_frame(
    tally: Tally, frame: Table, named: Mapping[str, Any], request: Request
) -> Tally:
    """Return a tally with one stratum for each that `frame` lists, in the frame's order."""
    strata = [frame.find(name, "strata") for name in request.strata]
    frame, amounts, keys = read_frame(frame, strata, named, request)
    places = rows_in(frame, tally.table, request.strata, FIX)
    if not amounts and places.min() > 0 and request.totals != "keep" and _heads(frame):
        if request.totals is None:
            raise frame.error(f"this row looks like a second header. {CHOICE}", 0)
        frame, places = frame.leave_out(np.arange(len(frame)) == 0, "a header"), places - 1
    tally = tally.moved(places, frame)
    return replace(
        tally, amounts=tally.amounts | amounts, strata=strata, keys=keys, covariates=strata
    )


def read_frame(
    frame: Table, strata: Sequence[str], named: Mapping[str, Any], request: Request
) -> tuple[Table, dict[str, NDArray[Any]], list[str]]:
    """Return a row for each stratum, its amounts, and the columns that describe whole strata."""
    roles = assign_roles(frame, named, strata)
    others = frame.others([*roles.values(), *strata])
    hinted = [name for name in others if suggests(name, "size") and not roles]
    finer = [name for name in others if name not in hinted and not numbers_rows(frame, name)]
    repeated = first_repeat(frame, strata) is not None
    summed = {"size": hinted[-1]} if hinted else roles
    frame = drop_totals(frame, summed, [*strata, *finer * repeated], request.totals)
    if "size" not in roles:
        note_unused(frame, ["size"], [*roles.values(), *strata])
        if weights := [name for name in others if suggests(name, "weight")]:
            frame.note(f"Pass size='{weights[0]}' if the rows of {frame.name} have weights.")
    note_odd_keys(frame, strata)
    amounts, keys = read_amounts(frame, roles), frame.others(set(roles.values()) - set(strata))
    groups = group_rows(frame, strata)
    if (first := is_first(groups)).all():
        return frame, amounts, keys
    with frame.blamed():
        for role, values in amounts.items():
            Checker(len(frame), "row").refuse(values < 0, f"{role} is negative ({{:g}})", values)
    varying = [
        name
        for name in [*finer, *roles.values()]
        if np.any(frame[name].codes != frame[name].codes[first][groups])
    ]
    # Exact copies are people of equal weight if most strata have some, or all weights are equal.
    alike = all(values.min() == values.max() for values in amounts.values())
    if not varying and not (amounts and (alike or np.mean(np.bincount(groups) > 1) > 0.5)):
        refuse_duplicates(frame, strata)
    over = [name for name in varying if name in finer][:6]
    frame.note(
        f"The {len(frame):,} rows of {frame.name} were added up into {first.sum():,} strata"
        + (f", over {', '.join(over)}." if over else ".")
    )
    amounts = {role: np.bincount(groups, values) for role, values in amounts.items()}
    constant = [key for key in keys if key in strata or (key in finer and key not in varying)]
    return frame.take(first), amounts, constant


def _heads(frame: Table) -> bool:
    """Whether the first row has only words in a column where every other row has a digit."""
    for column in frame.columns.values():
        digits = [any(map(str.isdigit, text)) for text in column.spellings()[:200]]
        alone = column.text(0) and column.codes[1:].all()
        if alone and len(digits) > 2 and not digits[0] and all(digits[1:]):
            return True
    return False
