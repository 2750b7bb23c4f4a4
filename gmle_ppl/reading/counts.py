"""Tables with one row for each stratum, or for each kind of stratum."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.keys import (
    describe,
    first_repeat,
    identifying_keys,
    note_missing_keys,
    refuse_duplicates,
)
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, read_amounts, read_counts
from gmle_ppl.reading.totals import drop_totals


def tally_counts(table: Table, named: Mapping[str, Any], request: Request) -> Tally:
    """Read stratum counts from the columns in `named`, or from those with the usual names."""
    strata = [table.find(name, "strata") for name in request.strata]
    roles = assign_roles(table, named, strata)
    for role in ("successes", "trials"):
        if role not in roles:
            raise table.error(
                f"no column holds {role}. Name one with {role}= or, if each row is a person, "
                f"pass outcome= and strata=. {table.listing()}"
            )
    if roles["successes"] == roles["trials"]:
        raise table.error(f"successes and trials are the same column, {roles['trials']}")
    strata = strata or list(assign_roles(table, {"strata": None}, roles.values()).values())
    keys = table.others(roles.values())
    table = drop_totals(table, roles, keys, request.totals).select(request.where)
    open_roles = [role for role in ("size", "count") if role in named and role not in roles]
    table = note_unused(table, open_roles, [*roles.values(), *strata])

    count = roles.pop("count", None)
    if count is not None:
        return _expand(note_missing_keys(table, strata), roles, strata, keys, count)
    if strata:
        refuse_duplicates(table, strata)
    else:
        strata = identifying_keys(table, keys)
    if keys and not strata and (repeat := first_repeat(table, keys)):
        table = table.noting(
            f"Each row of {table.name} is its own stratum, though {table.row(repeat[0])} is a "
            f"duplicate of {table.row(repeat[1])} in {describe(table, keys, repeat[0])}."
        )
    return Tally(note_missing_keys(table, strata), read_amounts(table, roles), strata, keys)


def _expand(
    table: Table, roles: dict[str, str], strata: list[str], keys: list[str], count: str
) -> Tally:
    frequencies = read_counts(table, count)
    total = int(frequencies.sum())
    refuse_above(total, MAX_STRATA, f"strata in {table.name}")
    if total == 0:
        raise table.error(f"there are no strata: {count} is 0 in every row")
    table = table.noting(
        f"Column {count} says how many strata each row stands for: {total:,} in all."
    )
    repeats = np.repeat(np.arange(len(table)), frequencies)
    return Tally(table, read_amounts(table, roles), strata, keys, repeats)
