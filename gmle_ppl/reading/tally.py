"""Counts for each stratum, on their way from a table to `Strata`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.data.answers import Answers
from gmle_ppl.data.categories import CategoricalStrata
from gmle_ppl.data.numbers import NumericStrata
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey
from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.keys import (
    describe,
    first_repeat,
    identifying_keys,
    note_odd_keys,
    refuse_duplicates,
)
from gmle_ppl.reading.request import Request, assign_roles, note_unused, numbers_rows, usual_names
from gmle_ppl.reading.table import Table, fold
from gmle_ppl.reading.totals import drop_totals
from gmle_ppl.reading.values import (
    category_order,
    key_values,
    predictor_values,
    read_amounts,
    read_counts,
)

_LEAST_FILLED_GRID = 0.25


@dataclass(frozen=True)
class Tally:
    """One stratum for each row of `table`.

    The columns in `strata` identify a stratum, and those in `keys` describe it. `area_keys` come
    from another table. `amounts` and the other fields are arguments of `Strata`.
    """

    table: Table
    amounts: dict[str, NDArray[Any]]
    strata: Sequence[str]
    keys: Sequence[str]
    covariates: Sequence[str]
    predictors: Sequence[str] = ()
    area_keys: Mapping[str, Any] = field(default_factory=dict)
    categories: Mapping[str, Any] = field(default_factory=dict)
    margins: Sequence[tuple[str, ...]] = ()
    survey: Survey | None = None
    answers: Answers | None = None
    outcome: str = ""
    from_people: bool = False

    def moved(self, places: IntArray, table: Table) -> "Tally":
        """Add the counts up in another table's rows. `places` gives each stratum's row, or -1."""
        amounts = {
            role: np.bincount(places + 1, values, len(table) + 1)[1:]
            for role, values in self.amounts.items()
        }
        survey = self.survey and self.survey.renumbered(places)
        answers = self.answers and self.answers.renumbered(places)
        return replace(self, table=table, amounts=amounts, survey=survey, answers=answers)

    def build(self, name: str, data: Table, missing: Sequence[Any]) -> Strata:
        """Make the strata that were read from `data`, blaming any fault on its row."""
        table, keys, categories = self.table, {}, dict(self.categories)
        for key in self.keys:
            try:
                # A frame in a text file cannot say that a key is a category, but the sample may.
                for like in [*(data[found] for found in data.candidates(key)), table[key]]:
                    if (order := category_order(table, key, like)) is not None:
                        categories[key] = order
                names = key in {*self.strata, *self.covariates, *categories}
                keys[key] = key_values(table, key) if names else _further_key(table, key, missing)
            except ValueError as error:
                if key in self.covariates:
                    raise
                table.note(f"Column {key} was not kept as a key: {error}")
        kind: Any = Strata
        amounts: dict[str, Any] = dict(self.amounts)
        if self.answers is not None:
            kind = CategoricalStrata if self.answers.categories else NumericStrata
            del amounts["successes"]
            amounts["answers"] = self.answers
        with table.blamed():
            return kind(
                **amounts,
                labels=self._labels(keys),
                keys={**keys, **self.area_keys},
                index=None if table.index is None else table.index[table.rows],
                covariates=self.covariates,
                predictors=self.predictors,
                categories=categories,
                margins=self.margins,
                survey=self.survey,
                from_people=self.from_people,
                name=name,
                outcome=self.outcome,
                notes=table.notes,
            )

    def _labels(self, keys: Mapping[str, Any]) -> NDArray[Any] | None:
        """Name each stratum by its keys: by a number if there is one key of whole numbers."""
        if not self.strata:
            return None
        first, *more = (self.table[name] for name in self.strata)
        if not more and keys[self.strata[0]].dtype.kind == "i":
            return keys[self.strata[0]]
        return sum((" / " + column.texts() for column in more), first.texts())


def _further_key(table: Table, key: str, missing: Sequence[Any]) -> NDArray[Any]:
    """Read a column that may become a predictor. Since it may not, a fault is only a note."""
    try:
        numbers = predictor_values(table, key, missing)
    except ValueError as error:
        numbers = None
        table.note(f"Column {key} is not fit to be a numeric predictor: {error}")
    return key_values(table, key) if numbers is None else numbers


def tally_counts(table: Table, named: Mapping[str, Any], request: Request) -> Tally:
    """Read stratum counts from the columns in `named`, or from those with the usual names."""
    strata = list(map(table.find, request.strata))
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
        if labelling and not (strata or count):
            repeat = first_repeat(table, labelling)
            table.note(
                f"Each row of {table.name} is its own stratum, though {table.row(repeat[0])} is a "
                f"duplicate of {table.row(repeat[1])} in {describe(table, labelling, repeat[0])}."
            )
    note_unused(table, open_roles, [*used, *covariates])
    note_odd_keys(table, strata)
    amounts = read_amounts(table, roles)
    if request.frame:
        if count is not None:
            raise table.error("the rows of a frequency table cannot be matched to a frame")
        # Faults must be found here, since later errors would point to the frame's rows.
        x, k = (read_counts(table, roles[role]) for role in ("successes", "trials"))
        table.refuse(x > k, roles["successes"], f"exceeds {roles['trials']}.")
    if count is not None:
        frequencies = read_counts(table, count)
        refuse_above(total := int(frequencies.sum()), MAX_STRATA, f"strata in {table.name}")
        if total == 0:
            raise table.error(f"there are no strata: {count} is 0 in every row")
        table.note(f"Column {count} says how many strata each row stands for: {total:,} in all.")
        rows = np.repeat(np.arange(len(table)), frequencies)
        table, amounts = table.take(rows), {role: v[rows] for role, v in amounts.items()}
    outcome = "" if fold(roles["successes"]) in ("x", "successes") else roles["successes"]
    return Tally(table, amounts, strata, keys, covariates, outcome=outcome)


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
    levels = {key: int(table[key].codes.max()) + 1 for key in keys}
    grid = math.prod(levels.values()) if identifying else math.inf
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
        elif 2 * levels[key] <= len(table):
            table.note(f"Column {key} may be a result, so it is a covariate only if named as one.")
    return chosen
