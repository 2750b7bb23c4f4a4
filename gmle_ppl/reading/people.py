"""Tables with one row for each respondent or invitee, and the survey design that drew them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.answers import Answers
from gmle_ppl.data.survey import Survey
from gmle_ppl.reading.keys import describe, group_rows, is_first, note_odd_keys
from gmle_ppl.reading.outcomes import read_outcome
from gmle_ppl.reading.request import Request, assign_roles, note_unused, suggests
from gmle_ppl.reading.table import Mask, Table, fold
from gmle_ppl.reading.tally import Tally
from gmle_ppl.reading.totals import drop_total_of_people, drop_totals
from gmle_ppl.reading.values import (
    numbers_or_nan,
    read_amounts,
    read_counts,
    read_numbers,
    yes_and_no,
)

type Arm = Callable[[Table, Mask, IntArray], Mask]
"""Marks one arm's rows, given the rows in the study and the people that each stands for."""

# No frequency table lists each of its cells this often, with so many people every time.
_REPEATS_OF_WEIGHTS, _LEAST_WEIGHT = 10, 100


def tally_people(
    whole: Table, kept: Mask, named: Mapping[str, Any], request: Request, arm: Arm | None
) -> Tally:
    """Count the successes, respondents and invitees of each stratum among the rows `kept`."""
    strata = list(map(whole.find, request.strata))
    roles = assign_roles(whole, named, strata)
    answer, flag = roles["outcome"], roles.get("responded")
    if answer in strata:
        raise whole.error(f"{answer} cannot be both the outcome and one of the strata")
    table, kept, people = count_people(whole, kept, roles, strata, request)
    if not request.frame:
        note_odd_keys(table, strata)
    possible = ["weight", *["count"] * (not request.has_design)]
    possible += [] if request.frame else ["size"] if flag or arm else ["size", "invited"]
    used = [*roles.values(), *strata, *request.cluster, *request.design_strata]
    note_unused(table, [role for role in possible if role not in roles], used)

    responded, unflagged = kept, ~kept
    if flag:
        responded, declined = yes_and_no(whole[flag])
        unflagged = ~responded & ~declined
        fix = "Write it as 1 or 0, yes or no, or true or false."
        whole.refuse(kept & unflagged & ~whole[flag].absent, flag, f"is neither yes nor no. {fix}")
    outcome = read_outcome(whole, answer, request, kept & responded)
    observed = kept & responded & outcome.known
    weights = np.ones(len(whole))
    if name := roles.get("weight"):
        weights[kept] = np.nan_to_num(read_numbers(table, name, needed=observed[kept]), posinf=-1)
        whole.refuse(weights < 0, name, "is no weight: it must be 0 or more.")
    for rows, what in [
        (unflagged, f"Missing {flag}, counted as non-response"),
        (responded & ~outcome.known, f"Missing outcomes ({answer}), counted as non-response"),
        (
            ~responded & outcome.known,
            f"Outcomes ({answer}) not used, of people who did not respond",
        ),
        (observed & (weights == 0), "Outcomes not used, of people whose weight is 0"),
    ]:
        if number := people[rows & kept].sum():
            table.note(f"{what}: {number:,}.")
    observed &= (weights > 0) & (arm(whole, kept, people) if arm else True)
    values = np.where(observed, outcome.values, 0)

    groups = group_rows(table, strata)
    first = is_first(groups)
    counted = {"successes": people * values, "trials": people * observed}
    counted |= {"invited": people} if flag or arm else {}
    amounts: dict[str, NDArray[Any]] = {r: np.bincount(groups, v[kept]) for r, v in counted.items()}
    constants: dict[str, str] = {role: roles[role] for role in ("size", "invited") if role in roles}
    for role, stated in read_amounts(table, constants).items():
        amounts[role] = stated[first]
        _refuse_varying(table, strata, constants[role], stated != amounts[role][groups], groups)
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
        listed, cluster, layer = _read_design(whole, observed, request)
        replicates = _read_replicates(whole, observed, weights, request)
        weights[~observed] = weights[observed].mean() if observed.any() else 1
        survey = Survey(stratum[listed], values[listed], weights[listed], cluster, layer, estimated)
        if replicates is not None:
            factor = float(request.replicate_factor)
            survey = replace(survey, replicates=replicates, replicate_factor=factor)
    answers = None
    if request.family != "binomial":
        given = values[observed].astype(np.int64 if outcome.categories else float)
        stratum = groups[observed[kept]]
        answers = Answers(stratum, given, people[observed], outcome.categories, request.ordered)
    return Tally(
        replace(table.take(first), index=None), amounts, strata, strata, strata, survey=survey,
        answers=answers, outcome=outcome.name, from_people=True,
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


def _read_design(whole: Table, observed: Mask, request: Request) -> tuple[Mask, IntArray, IntArray]:
    """Mark the rows that have a place in the design, and number their clusters and strata."""
    strata = [whole.find(name, "design_strata") for name in request.design_strata]
    clusters = [whole.find(name, "cluster") for name in request.cluster]
    listed = np.ones(len(whole), dtype=bool)
    for name in [*strata, *clusters]:
        whole.refuse(whole[name].absent & observed, name, "is missing for a respondent.")
        listed &= ~whole[name].absent
    table = whole.take(listed)
    stratum = group_rows(table, strata)
    # Surveys number their clusters afresh in each design stratum.
    cluster = group_rows(table, [*strata, *clusters]) if clusters else np.arange(len(table))
    if (lonely := np.bincount(stratum[is_first(cluster)])[stratum] == 1).any():
        position = int(lonely.argmax())
        place = (
            f"the design stratum {describe(table, strata, position)}" if strata else "the sample"
        )
        raise table.error(
            f"{place} has one {'cluster' if clusters else 'person'}, so its variance is unknown. "
            "Merge it with a similar design stratum, or split the cluster in two.",
            position,
        )
    return listed, cluster, stratum


def _read_replicates(
    table: Table, observed: Mask, weights: FloatArray, request: Request
) -> FloatArray | None:
    """Return the replicate weights, people by replicates. Some may be negative, as in the ACS."""
    if not request.replicates:
        return None
    others, names = table.others(table.candidates(request.weight)), []
    for pattern in request.replicates:
        found = [name for name in others if fnmatchcase(fold(name), fold(pattern))]
        names += found or [table.find(pattern, "replicates")]
    if len(names := list(dict.fromkeys(names))) < 2:
        raise table.error(f"replicates: a variance needs two columns or more; got {names}")
    replicates = np.column_stack([read_numbers(table, name, needed=observed) for name in names])
    for name, values in zip(names, replicates.T, strict=True):
        table.refuse(np.isinf(values), name, "is no weight.")
    # Over the replicates, a person's weights average about their full-sample weight.
    if observed.any() and not 0.5 < replicates[observed].mean() / weights[observed].mean() < 2:
        raise table.error(
            f"replicates: {names[0]} to {names[-1]} are not on the scale of {request.weight}. If "
            "they are multipliers, multiply each by that weight first."
        )
    return np.nan_to_num(replicates)
