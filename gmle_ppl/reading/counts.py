"""Tables with one row for each stratum, or for each kind of stratum."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.column import fold
from gmle_ppl.reading.keys import (
    describe,
    first_repeat,
    identifying_keys,
    key_values,
    note_odd_keys,
    refuse_duplicates,
)
from gmle_ppl.reading.numbers import read_counts
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused, usual_names
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, read_amounts
from gmle_ppl.reading.totals import drop_totals

_LEAST_FILLED_GRID = 0.25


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
    keys = table.others(set(roles.values()) - set(strata))
    labelling = strata or [key for key in keys if not numbers_rows(table, key)]
    table = drop_totals(table, roles, labelling, request.totals)
    open_roles = [role for role in ("size", "count") if role in named and role not in roles]
    used = list(roles.values())

    count, covariates = roles.pop("count", None), strata
    if strata and count is None:
        refuse_duplicates(table, strata)
    elif not strata:
        strata = identifying_keys(table, labelling) if count is None else []
        covariates = _descriptive(table, strata or labelling, roles, identifying=bool(strata))
        if labelling and not (strata or count) and (repeat := first_repeat(table, labelling)):
            table.note(
                f"Each row of {table.name} is its own stratum, though {table.row(repeat[0])} is a "
                f"duplicate of {table.row(repeat[1])} in {describe(table, labelling, repeat[0])}."
            )
    note_unused(table, open_roles, [*used, *covariates])
    note_odd_keys(table, strata)
    amounts = read_amounts(table, roles)
    if count is not None:
        frequencies = read_counts(table, count)
        refuse_above(total := int(frequencies.sum()), MAX_STRATA, f"strata in {table.name}")
        if total == 0:
            raise table.error(f"there are no strata: {count} is 0 in every row")
        table.note(f"Column {count} says how many strata each row stands for: {total:,} in all.")
        rows = np.repeat(np.arange(len(table)), frequencies)
        table, amounts = table.take(rows), {role: v[rows] for role, v in amounts.items()}
    outcome = "" if fold(roles["successes"]) in ("x", "successes") else roles["successes"]
    return Tally(
        table, amounts, strata, keys, covariates, outcome=outcome, repeats_rows=bool(count)
    )


def numbers_rows(table: Table, name: str) -> bool:
    """Whether a column is the unnamed row number that pandas or R writes, which means nothing."""
    unnamed = re.fullmatch(r"|Unnamed: \d+", table[name].header)
    return bool(unnamed) and key_values(table, name).dtype.kind != "O"


def _descriptive(
    table: Table, keys: Sequence[str], roles: Mapping[str, str], *, identifying: bool
) -> list[str]:
    """Return those of `keys` that cannot hold the answer, and so may be default covariates.

    Numbers qualify only as codes: whole, ahead of the counts, not named after one, and crossed
    with the other keys.
    """
    order = list(table.columns)
    leading = order[: min(order.index(roles[role]) for role in ("successes", "trials"))]
    counting = set(map(fold, ["n", *roles.values(), *usual_names(dict.fromkeys(roles))]))
    grid = math.prod(table[key].levels.size for key in keys) if identifying else math.inf
    chosen = []
    for key in keys if identifying else [key for key in keys if key in leading]:
        first = next((v for v in key_values(table, key)[:1000] if not isinstance(v, str)), None)
        is_code = (
            isinstance(first, int | np.integer)
            and key in leading
            and counting.isdisjoint(re.split(r"[\W_\d]+", fold(key)))
            and len(table) / grid >= _LEAST_FILLED_GRID
        )
        if first is None or is_code:
            chosen.append(key)
        elif key in leading and 2 * table[key].levels.size <= len(table):
            table.note(f"Column {key} may be a result, so it is a covariate only if named as one.")
    return chosen
