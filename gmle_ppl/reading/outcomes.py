"""Two-valued answers: an outcome, or whether somebody responded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl.reading.column import Column, as_token
from gmle_ppl.reading.table import Table

type Mask = NDArray[np.bool_]

_YES = ("1", "yes", "y", "t")
_NO = ("0", "no", "n", "f")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", ".")


@dataclass(frozen=True)
class Coding:
    """The outcome values that the user declared."""

    success: Sequence[Any]
    failure: Sequence[Any]
    missing: Sequence[Any]


def read_flag(table: Table, name: str) -> tuple[Mask, Mask]:
    """Return which rows say that the person responded, and which say nothing."""
    column = table[name]
    yes, no = _yes_and_no(column)
    absent = column.is_in(_MISSING)
    fix = "Write it as 1 or 0, yes or no, or true or false."
    _refuse_values(table, name, ~(yes | no | absent), "is neither yes nor no", fix)
    return yes, absent


def read_outcome(table: Table, name: str, coding: Coding, asked: Mask) -> tuple[Mask, Mask]:
    """Return which rows are successes and which have any outcome, checking only those `asked`."""
    column = table[name]
    success, failure = column.is_in(coding.success), column.is_in(coding.failure)
    absent = column.is_in(coding.missing)
    clash = (success & failure) | ((success | failure) & absent)
    _refuse_values(table, name, clash, "is in two of success, failure and missing", "Choose one.")
    known = ~(absent | (column.is_in(_MISSING) & ~success & ~failure))
    answered = asked & known

    if not coding.success and not coding.failure:
        success, failure = _yes_and_no(column)
        if answered.any() and not (answered & (success | failure)).any():
            fix = f"Name the value to count with success=; the column holds {column.listing()}."
            _refuse_values(table, name, answered, "is not 0 or 1, yes or no", fix)
    elif not coding.failure:
        failure = _opposite(table, name, success, coding.success, answered)
    elif not coding.success:
        success = _opposite(table, name, failure, coding.failure, answered)
    fix = (
        "Correct it, list it in missing= if it means no answer, or say what counts with "
        f"success= and failure=; the column holds {column.listing()}."
    )
    _refuse_values(table, name, answered & ~success & ~failure, "is a third outcome value", fix)
    return success & answered, known


def _yes_and_no(column: Column) -> tuple[Mask, Mask]:
    # A label outranks its code, since some files number "No" as 1.
    said_yes, said_no = column.is_in(_YES[1:]), column.is_in(_NO[1:])
    return said_yes | (column.is_in([1]) & ~said_no), said_no | (column.is_in([0]) & ~said_yes)


def _opposite(table: Table, name: str, named: Mask, values: Sequence[Any], answered: Mask) -> Mask:
    """Take the commonest value that the user did not name as the other outcome."""
    column = table[name]
    yes, no = _yes_and_no(column)
    tokens = set(map(as_token, values))
    if tokens <= set(_YES) and (no & answered).any():
        return no
    if tokens <= set(_NO) and (yes & answered).any():
        return yes
    if not named.any():
        raise table.error(
            f"{name} is never {' or '.join(map(repr, values))}; it holds {column.listing()}. "
            "If that is right, give both success= and failure=."
        )
    rest = column.codes[answered & ~named]
    return column.is_in([column.levels[np.bincount(rest).argmax()]] if rest.size else [])


def _refuse_values(table: Table, name: str, bad: Mask, problem: str, fix: str) -> None:
    if bad.any():
        position = int(bad.argmax())
        raise table.error(f"{name} '{table[name].text(position)}' {problem}. {fix}", position)
