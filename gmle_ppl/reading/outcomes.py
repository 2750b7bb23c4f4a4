"""Read an outcome of any family: a yes or a no, a number, or one of several categories."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.data.answers import Answers
from gmle_ppl.limits import MAX_CATEGORIES
from gmle_ppl.reading.keys import look_alikes
from gmle_ppl.reading.request import Request, assign_roles
from gmle_ppl.reading.table import Column, Mask, Table, as_text
from gmle_ppl.reading.tally import Tally, tally_counts
from gmle_ppl.reading.values import (
    describe_side,
    key_values,
    numbers_or_nan,
    read_counts,
    read_numbers,
    read_sides,
)
from gmle_ppl.validation import suggestion

# The squares of numbers beyond this would overflow.
_LARGEST = 1e100


class Outcome(NamedTuple):
    """Each row's outcome as a number, whether the row has one, and what the outcome is called.

    If there are `categories`, the number is a position among them.
    """

    values: FloatArray
    known: Mask
    name: str
    categories: tuple[Any, ...] = ()


def read_outcome(table: Table, name: str, request: Request, asked: Mask) -> Outcome:
    """Read the outcome column, with 1 for a success if it is binary. Only rows `asked` count."""
    if request.family == "binomial":
        sides = {"success": request.success, "failure": request.failure}
        success, known = read_sides(table, name, sides, request.missing, asked)
        return Outcome(success.astype(float), known, describe_side(table, name, success))
    column, values = table[name], np.zeros(len(table))
    named = column.is_in(request.categories)
    table.refuse(named & column.is_in(request.missing), name, "is in both categories and missing.")
    known = named | ~(column.absent | column.is_in(request.missing))
    if not (answered := known & asked).any():
        raise table.error(f"there are no observations: nobody has a value of {name}")
    read = _read_measurements if request.family == "normal" else _read_categories
    values[answered], categories = read(table.take(answered), name, request)
    return Outcome(values, known, name, categories)


def _read_measurements(table: Table, name: str, request: Request) -> tuple[Any, tuple[()]]:
    values = numbers_or_nan(table, name)
    advice = "Correct it, or name it in missing= if it means no answer."
    table.refuse(np.isnan(values), name, f"is not a number. {advice}")
    table.refuse(np.abs(values) > _LARGEST, name, f"is beyond {_LARGEST:g}. {advice}")
    if np.ptp(values := read_numbers(table, name)) < 1 / _LARGEST:
        raise table.error(f"{name} is {values[0]:g} for everybody, so it has no spread to model")
    return values, ()


def _read_categories(table: Table, name: str, request: Request) -> tuple[Any, tuple[Any, ...]]:
    column = table[name]
    labels = request.categories or _own_categories(table, name, request)
    _check_number(table, labels, name)
    codes = np.full(len(table), -1)
    for code, label in enumerate(labels):
        rows = column.is_in([label]) if request.categories else column.texts() == as_text(label)
        table.refuse(rows & (codes >= 0), name, "matches two of the categories.")
        codes[rows] = code
    near = suggestion(column.text(int(codes.argmin())), labels)
    advice = "Add it to categories=, or name it in missing= if it means no answer."
    table.refuse(codes < 0, name, f"is not among the categories {labels}{near}. {advice}")
    return codes, tuple(labels)


def _own_categories(table: Table, name: str, request: Request) -> list[Any]:
    """List the categories in the order that the column has, or else alphabetically."""
    column, kind = table[name], table[name].cells.dtype
    if two := look_alikes(column):
        raise table.error(
            f"in {name}, {two} may be one category. Spell them alike, or list the categories in "
            "categories=, which matches any letter case."
        )
    if isinstance(kind, pd.CategoricalDtype):
        listed = Column.of(kind.categories)
        labels = kind.categories[~listed.absent & ~listed.is_in(request.missing)].tolist()
        ordered = kind.ordered
    else:
        # A labelled value is ordered by its code.
        codes, values = pd.Series(numbers_or_nan(table, name)), pd.Series(key_values(table, name))
        if set(map(as_text, values.unique())) != set(column.levels):
            values = pd.Series(column.texts())
        ordered = codes.notna().all()
        labels = values[(codes if ordered else values).sort_values().index].unique().tolist()
    if request.family == "ordinal" and not ordered:
        holds = f"{name} holds {column.listing()}"
        raise table.error(f"family='ordinal' needs their order in categories=; {holds}")
    return labels


def _check_number(table: Table, labels: list[Any], name: str) -> None:
    if len(labels) > MAX_CATEGORIES:
        raise table.error(
            f"{name} has {len(labels):,} categories, and the limit is {MAX_CATEGORIES}. Merge the "
            "rare ones or, if it is a number, pass family='normal'."
        )
    if len(labels) < 2:
        raise table.error(f"{name} needs two categories or more; got {labels}")


def tally_categories(table: Table, named: Mapping[str, Any], request: Request) -> Tally:
    """Read stratum counts from one column a category. Their sum is K."""
    names = [table.find(name, "successes") for name in request.successes]
    if len(set(names)) < len(names):
        raise table.error(f"successes names a column twice: {names}")
    _check_number(table, names, "successes")
    stated = assign_roles(table, {"trials": named["trials"]}, names).get("trials")
    # The table is read as if its outcome were binary, with the sum as both X and K.
    sums = np.nansum([numbers_or_nan(table, name, whole=True) for name in names], axis=0)
    roles = {role: f"{role} in all categories" for role in ("successes", "trials")}
    columns: dict[str, Column] = {}
    for name, column in table.columns.items():
        if name in names:
            columns |= {header: Column.of(sums, header) for header in roles.values()}
        elif name != stated:
            columns[name] = column
    tally = tally_counts(replace(table, columns=columns), {**named, **roles}, request)
    table = table.take(np.searchsorted(table.rows, tally.table.rows))
    counts = np.array([read_counts(table, name) for name in names])
    if stated:
        differs = read_counts(table, stated) != counts.sum(axis=0)
        table.refuse(differs, stated, f"is not the sum of {', '.join(names)}.")
    value, stratum = np.nonzero(counts)
    answers = Answers(stratum, value, counts[value, stratum], tuple(names), request.ordered)
    return replace(tally, answers=answers, outcome="")
