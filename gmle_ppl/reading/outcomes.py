"""Two-valued answers: an outcome, a treatment, or whether somebody responded."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gmle_ppl.reading.column import Column, Mask, as_token, suggestion
from gmle_ppl.reading.table import Table

_YES = ("1", "yes", "y", "t")
_NO = ("0", "no", "n", "f")


def read_flag(table: Table, name: str, asked: Mask) -> tuple[Mask, Mask]:
    """Return which rows say that the person responded, and which say nothing."""
    column = table[name]
    yes, no = _yes_and_no(column)
    absent = ~yes & ~no & column.absent
    fix = "Write it as 1 or 0, yes or no, or true or false."
    table.refuse(asked & ~(yes | no | absent), name, f"is neither yes nor no. {fix}")
    return yes, absent


def read_sides(
    table: Table, name: str, sides: Mapping[str, Sequence[Any]], missing: Sequence[Any], asked: Mask
) -> tuple[Mask, Mask]:
    """Return which rows are on the first of two `sides`, and which have any answer.

    `sides` gives each side's option and the values named in it. Only rows `asked` are checked.
    """
    column = table[name]
    (first, ones), (second, zeros) = sides.items()
    one, zero, absent = column.is_in(ones), column.is_in(zeros), column.is_in(missing)
    clash = (one & zero) | ((one | zero) & absent)
    table.refuse(clash, name, f"is in two of {first}, {second} and missing. Choose one.")
    known = ~absent & (one | zero | ~column.absent)
    answered, holds = asked & known, f"the column holds {column.listing()}"
    unclaimed = column.levels[np.unique(column.codes[known & ~one & ~zero])]

    yes, no = _yes_and_no(column)
    tokens = set(map(as_token, ones or zeros))
    # One side's words may imply the other's. Otherwise the other side is whatever is left.
    implied = no if tokens <= set(_YES) else yes if tokens <= set(_NO) else np.zeros_like(no)
    for option, values in [*sides.items(), ("missing", missing)]:
        for value in (value for value in values if not column.levels_called([value]).any()):
            near = "" if as_token(value).lstrip("-").isdigit() else suggestion(value, unclaimed)
            if near or not (option == "missing" or (ones and zeros) or (implied & known).any()):
                raise table.error(
                    f"{option}: {name} is never {value!r}{near}; {holds}. If that is right, "
                    f"give both {first}= and {second}=."
                )
    if not ones and not zeros:
        one, zero = yes, no
        if not (answered & (one | zero)).any():
            table.refuse(answered, name, f"is not 0 or 1, yes or no. Pass {first}=; {holds}.")
    elif not (ones and zeros):
        rest = answered & ~one & ~zero
        if not (implied & rest).any():
            implied = column.codes == np.bincount(column.codes[rest], minlength=1).argmax()
        one, zero = (one, implied & rest) if ones else (implied & rest, zero)
    kind, other = ("outcome", "missing=") if first == "success" else ("treatment", "where=")
    advice = f"say what counts with {first}= and {second}="
    if ones and zeros:
        advice = f"add it to {first}= or {second}="
    table.refuse(
        answered & ~one & ~zero,
        name,
        f"is a third {kind} value. Correct it, set it aside with {other}, or {advice}; {holds}.",
    )
    return one & answered, known


def describe_side(table: Table, name: str, rows: Mask) -> str:
    """Say which values put `rows` on their side, as in "vote = Yes"."""
    values = table[name].levels[np.unique(table[name].codes[rows])]
    return f"{name} = {' or '.join(map(str, values[:4]))}" if values.size else name


def _yes_and_no(column: Column) -> tuple[Mask, Mask]:
    # A label outranks its code, since some files number "No" as 1.
    said_yes, said_no = column.is_in(_YES[1:]), column.is_in(_NO[1:])
    one, zero = column.is_in([1, True]), column.is_in([0, False])
    return said_yes | (one & ~said_no), said_no | (zero & ~said_yes)
