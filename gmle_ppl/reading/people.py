"""Tables with one row for each respondent or invitee."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.column import Mask
from gmle_ppl.reading.keys import describe, group_rows, is_first, note_odd_keys
from gmle_ppl.reading.numbers import numbers_or_nan, read_counts
from gmle_ppl.reading.outcomes import describe_side, read_flag, read_sides
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused, suggests
from gmle_ppl.reading.survey import read_design, read_weights
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally, read_amounts
from gmle_ppl.reading.totals import drop_total_of_people, drop_totals

type Arm = Callable[[Table, Mask, IntArray], Mask]
"""Marks one arm's rows, given the rows in the study and the people that each stands for."""

# No frequency table lists each of its cells this often, with so many people every time.
_REPEATS_OF_WEIGHTS, _LEAST_WEIGHT = 10, 100


def tally_people(
    whole: Table, kept: Mask, named: Mapping[str, Any], request: Request, arm: Arm | None
) -> Tally:
    """Count the successes, respondents and invitees of each stratum among the rows `kept`."""
    strata = [whole.find(name, "strata") for name in request.strata]
    roles = assign_roles(whole, named, strata)
    outcome, flag = roles["outcome"], roles.get("responded")
    if outcome in strata:
        raise whole.error(f"{outcome} cannot be both the outcome and one of the strata")
    table, kept, people = count_people(whole, kept, roles, strata, request)
    note_odd_keys(table, strata, cases=not request.frame)
    possible = ["weight", *["count"] * (not request.has_design)]
    possible += [] if request.frame else ["size"] if flag or arm else ["size", "invited"]
    used = [*roles.values(), *strata, *request.cluster, *request.design_strata]
    note_unused(table, [role for role in possible if role not in roles], used)

    responded, unflagged = read_flag(whole, flag, kept) if flag else (kept, ~kept)
    sides = {"success": request.success, "failure": request.failure}
    success, known = read_sides(whole, outcome, sides, request.missing, kept & responded)
    observed = kept & responded & known
    weights = np.ones(len(whole))
    if "weight" in roles:
        weights[kept] = read_weights(table, roles["weight"], observed[kept])
    for rows, what in [
        (unflagged, f"Missing {flag}, counted as non-response"),
        (responded & ~known, f"Missing outcomes ({outcome}), counted as non-response"),
        (~responded & known, f"Outcomes ({outcome}) not used, of people who did not respond"),
        (observed & (weights == 0), "Outcomes not used, of people whose weight is 0"),
    ]:
        if number := people[rows & kept].sum():
            table.note(f"{what}: {number:,}.")
    observed &= (weights > 0) & (arm(whole, kept, people) if arm else True)

    groups = group_rows(table, strata)
    first = is_first(groups)
    counted = {"successes": people * (success & observed), "trials": people * observed}
    counted |= {"invited": people} if flag or arm else {}
    amounts: dict[str, NDArray[Any]] = {r: np.bincount(groups, v[kept]) for r, v in counted.items()}
    constants: dict[str, str] = {role: roles[role] for role in ("size", "invited") if role in roles}
    for role, values in read_amounts(table, constants).items():
        amounts[role] = values[first]
        _refuse_varying(table, strata, constants[role], values != amounts[role][groups], groups)
    estimated = "weight" in roles and not (request.frame or request.size)
    if estimated:
        amounts["size"] = np.bincount(groups, weights[kept])
    elif not (request.frame or flag or arm):
        table.note(
            "Empty strata cannot be seen in respondent rows, so the estimate covers only the "
            "strata that appear in them. Pass frame= with a list of every stratum."
        )
    survey = None
    if request.has_design:
        stratum = np.full(len(whole), -1)
        stratum[observed] = groups[observed[kept]]
        listed, design = read_design(whole, observed, request)
        weights[~observed] = weights[observed].mean() if observed.any() else 1
        each = {"stratum": stratum, "outcome": 1.0 * (success & observed), "weight": weights}
        survey = {name: v[listed] for name, v in each.items()} | design
        survey["sizes_estimated"] = estimated
    return Tally(
        replace(table.take(first), index=None), amounts, strata, strata, strata, survey=survey,
        outcome=describe_side(whole, outcome, success), from_people=True,
    )  # fmt: skip


def count_people(
    whole: Table, kept: Mask, roles: Mapping[str, str], keys: list[str], request: Request
) -> tuple[Table, Mask, IntArray]:
    """Return the `kept` rows that are no totals, their mask, and the people in each row."""
    table, count = whole.take(kept), roles.get("count")
    answers = [roles[role] for role in ("outcome", "responded") if role in roles]
    if count is None:
        table = drop_total_of_people(table, roles["outcome"], keys, request.totals)
    else:
        values = numbers_or_nan(table, count, whole=True)
        repeats = len(table) / (group_rows(table, [*keys, *answers]).max() + 1)
        large = repeats >= _REPEATS_OF_WEIGHTS and np.all(values >= _LEAST_WEIGHT)
        if (
            large
            or np.any(values > np.floor(values))
            or (suggests(count, "weight") and repeats > 1)
        ):
            raise table.error(
                f"count: {count} looks like survey weights, which are not numbers of people "
                f"observed. Pass weight='{count}' instead."
            )
        others = table.others([*keys, *roles.values()])
        table = drop_totals(table, {"count": count}, [*keys, *answers, *others], request.totals)
    kept = kept if len(table) == kept.sum() else np.isin(whole.rows, table.rows)
    people = kept.astype(np.int64)
    if count is not None:
        people[kept] = read_counts(table, count)
        table.note(
            f"Column {count} says how many people each row stands for: {people.sum():,} in all."
        )
    return table, kept, people


def _refuse_varying(
    table: Table, strata: list[str], name: str, differs: Mask, groups: IntArray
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
