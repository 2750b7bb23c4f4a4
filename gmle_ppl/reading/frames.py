"""The sampling frame: a list of every stratum, including those in which nobody answered."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import factorize
from gmle_ppl.reading.keys import combine_codes, describe, note_missing_keys, refuse_duplicates
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, blaming_rows, read_amounts
from gmle_ppl.reading.totals import drop_totals
from gmle_ppl.validation import Checker


def spread_over_frame(
    tally: Tally, frame: Table, named: Mapping[str, Any], request: Request
) -> Tally:
    """Return a tally with one stratum for each row of `frame`, in the frame's order."""
    if tally.repeats is not None:
        raise tally.table.error("the rows of a frequency table cannot be matched to a frame")
    if "size" in tally.amounts:
        raise tally.table.error(f"sizes must be in {frame.name}, since empty strata need them too")
    with blaming_rows(tally.table):  # Later errors would point to the frame's rows.
        check = Checker(len(tally.table), "stratum")
        counts = {role: check.counts(values, role) for role, values in tally.amounts.items()}
        check.at_most(counts["successes"], counts["trials"], "successes", "trials")
    strata = [frame.find(name, "strata") for name in request.strata]
    roles = assign_roles(frame, {r: name for r, name in named.items() if r not in counts}, strata)
    keys = frame.others(roles.values())
    frame = drop_totals(frame, roles, keys, request.totals)
    frame = frame.select({name: v for name, v in request.where.items() if frame.candidates(name)})
    frame = note_unused(frame, [] if "size" in roles else ["size"], [*roles.values(), *strata])
    frame = note_missing_keys(frame, strata)
    refuse_duplicates(frame, strata)

    places = _places_in_frame(tally, frame, strata)
    amounts = read_amounts(frame, roles)
    for role, values in counts.items():
        amounts[role] = np.bincount(places, values, minlength=len(frame))
    return Tally(replace(frame, notes=tally.table.notes + frame.notes), amounts, strata, keys)


def _places_in_frame(tally: Tally, frame: Table, strata: list[str]) -> IntArray:
    codes = [
        factorize(np.concatenate([frame[listed].texts(), tally.table[seen].texts()]))[0]
        for listed, seen in zip(strata, tally.strata, strict=True)
    ]
    # The frame's rows are distinct and come first, so their group numbers are their positions.
    places = combine_codes(codes)[len(frame) :]
    if (unlisted := places >= len(frame)).any():
        position = int(unlisted.argmax())
        more = f" (nor are {unlisted.sum() - 1:,} more)" if unlisted.sum() > 1 else ""
        raise tally.table.error(
            f"the stratum {describe(tally.table, tally.strata, position)} is not in {frame.name}"
            f"{more}. Add it to the frame, spell it as the frame does, or keep other rows with "
            "where=.",
            position,
        )
    return places
