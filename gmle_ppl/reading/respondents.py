"""Tables with one row for each respondent or invitee."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.keys import (
    describe,
    group_rows,
    is_first,
    note_case_variants,
    note_missing_keys,
)
from gmle_ppl.reading.outcomes import Coding, read_flag, read_outcome
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, read_amounts, read_counts
from gmle_ppl.reading.totals import drop_totals


def tally_people(
    table: Table, named: Mapping[str, Any], coding: Coding, request: Request, *, framed: bool
) -> Tally:
    """Count each stratum's successes, respondents and, given a responded flag, invitees."""
    strata = [table.find(name, "strata") for name in request.strata]
    roles = assign_roles(table, named, strata)
    if roles["outcome"] in strata:
        raise table.error(f"{roles['outcome']} cannot be both the outcome and one of the strata")
    summed: dict[str, str] = {
        role: roles[role] for role in ("outcome", "responded", "count") if role in roles
    }
    table = drop_totals(table, summed, strata, request.totals, rows_are_people=True)
    table = note_missing_keys(table.select(request.where), strata)
    table = note_case_variants(table, strata)
    possible = ["count"] if framed else ["count", "size", "invited"]
    open_roles = [role for role in possible if role not in roles]
    table = note_unused(table, open_roles, [*roles.values(), *strata])

    people = np.ones(len(table), dtype=np.int64)
    if "count" in roles:
        people = read_counts(table, roles["count"])
        table = table.noting(
            f"Column {roles['count']} says how many people each row stands for: "
            f"{people.sum():,} in all."
        )
    responded, unflagged = np.ones(len(table), dtype=bool), np.zeros(len(table), dtype=bool)
    if "responded" in roles:
        responded, unflagged = read_flag(table, roles["responded"])
    success, known = read_outcome(table, roles["outcome"], coding, responded)
    outcome, flag = roles["outcome"], roles.get("responded")
    for rows, what in [
        (unflagged, f"Missing {flag}, counted as non-response"),
        (responded & ~known, f"Missing outcomes ({outcome}), counted as non-response"),
        (~responded & known, f"Outcomes ({outcome}) not used, of people who did not respond"),
    ]:
        if number := people[rows].sum():
            table = table.noting(f"{what}: {number:,}.")
    if not framed and flag is None:
        table = table.noting(
            "Empty strata cannot be seen in respondent rows, so the estimate covers only the "
            "strata that appear in them. Pass frame= with a list of every stratum."
        )

    groups = group_rows(table, strata)
    first = is_first(groups)
    amounts: dict[str, NDArray[Any]] = {
        "successes": np.bincount(groups, people * success),
        "trials": np.bincount(groups, people * (responded & known)),
    }
    if flag is not None:
        amounts["invited"] = np.bincount(groups, people)
    constants: dict[str, str] = {role: roles[role] for role in ("size", "invited") if role in roles}
    for role, values in read_amounts(table, constants).items():
        amounts[role] = values[first]
        _refuse_varying(table, strata, constants[role], values != amounts[role][groups], groups)
    return Tally(table.take(first), amounts, strata, strata)


def _refuse_varying(
    table: Table, strata: list[str], name: str, differs: NDArray[np.bool_], groups: IntArray
) -> None:
    if differs.any():
        position = int(differs.argmax())
        earlier = int((groups == groups[position]).argmax())
        raise table.error(
            f"{name} is {table[name].text(position)} here but {table[name].text(earlier)} in "
            f"{table.row(earlier)}. It must be the same throughout the stratum "
            f"{describe(table, strata, position)}.",
            position,
        )
