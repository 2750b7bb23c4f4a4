"""Read samples from files and data frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmle_ppl._types import IntArray
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey
from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.column import Mask, as_list, fold
from gmle_ppl.reading.numbers import read_counts
from gmle_ppl.reading.outcomes import describe_side, read_sides
from gmle_ppl.reading.people import count_people
from gmle_ppl.reading.pipeline import read_tallies, without_ignored
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import assign_roles, note_unused, usual_names
from gmle_ppl.reading.selection import select
from gmle_ppl.reading.sources import Opener, file_name
from gmle_ppl.reading.table import Table


def read_strata(
    source: Any,
    *,
    successes: str | None = None,
    trials: str | None = None,
    invited: str | None = None,
    size: str | None = None,
    strata: str | Sequence[str] | None = None,
    count: str | None = None,
    outcome: str | None = None,
    responded: str | None = None,
    frame: Any = None,
    areas: Any = None,
    weight: str | None = None,
    cluster: str | Sequence[str] | None = None,
    design_strata: str | Sequence[str] | None = None,
    success: Any = None,
    failure: Any = None,
    missing: Any = None,
    where: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] | None = None,
    totals: str | None = None,
    sheet: str | None = None,
    frame_sheet: str | Sequence[str] | None = None,
    areas_sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Strata:
    """Read strata from counts, a frequency table, or one row for each respondent or invitee.

    Column names match in any letter case. Values match whether given as text or as numbers.

    Parameters
    ----------
    source : path, or pandas or polars data frame
        Separated text, plain or compressed, or with the ``files`` extra Excel, Stata, SPSS, SAS
        or Parquet.
    successes, trials : str, optional
        The columns of X and K. By default ``successes`` or ``x``, and ``trials`` or ``k``.
    invited : str, optional
        The column of kappa, which selects Model (i). By default ``invited`` or ``kappa``.
    size : str, optional
        The column of population sizes, in `frame` if there is one. By default ``size``, except
        in rows of people; invitees' strata have their number of invitees as size. A column called
        ``N`` is used only if it is named.
    strata : str or sequence of str, optional
        The columns that together identify a stratum, and are the default covariates. Required
        with `outcome` or `frame`.
    count : str, optional
        The column that says how many strata, or people, each row stands for. By default
        ``count``, ``counts``, ``frequency`` or ``freq``.
    outcome : str, optional
        The column of each person's answer. Naming it says that the rows are people.
    responded : str, optional
        A yes-or-no column. Naming it says that the rows are invitees, and selects Model (i).
    frame : path or data frame, or a list of them, optional
        Every stratum, including the empty ones. Finer rows are added up. A list gives margins
        only, and the cells' sizes are then raked from the sample's own table.
    areas : path or data frame, optional
        One row an area, joined on the strata's columns. Its other columns become covariates.
    weight : str, optional
        The column of survey weights. Without `frame` or `size`, their sums are the sizes.
    cluster, design_strata : str or sequence of str, optional
        The columns of the primary sampling units, and of the strata in which they were drawn.
    success, failure : value or sequence of values, optional
        The outcomes that count for and against. One is enough for an outcome with two values,
        and neither is needed for 0 and 1, yes and no, or true and false.
    missing : value or sequence of values, optional
        Outcomes that mean no answer, besides blanks and ``NA``. They count as non-response.
    where : mapping, optional
        Keep only the rows in which each column has the given value, or one of the given values.
    ignore : str or sequence of str, optional
        Columns to read as if they were absent: ``ignore="kappa"`` selects Model (ii).
    totals : {"drop", "keep"}, optional
        What to do with a row that may be a total or a remark. By default it is an error.
    sheet, frame_sheet, areas_sheet : str, optional
        The sheets to read, where a workbook has several that could.
    encoding : str, optional
        The text encoding. Detected by default.
    decimal : {".", ","}, optional
        The decimal mark, needed only where a number such as 1.234 could be read both ways.

    Returns
    -------
    Strata
        Its ``keys`` hold the columns that describe the strata, and its ``notes`` say what was
        left out, not used or counted as non-response.

    Raises
    ------
    ValueError
        If the input is faulty or ambiguous. The message names the row, the value and the fix.

    See Also
    --------
    Strata.from_respondents : The same for rows of people.

    Examples
    --------
    >>> import pandas as pd
    >>> read_strata(pd.DataFrame({"X": [1, 0, 2], "K": [3, 0, 2]})).trials
    array([3, 0, 2])
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    return next(read_tallies(source, Request(**options))).build(Strata, Survey)


def read_arms(
    rows: Any,
    *,
    treatment: str,
    outcome: str,
    strata: str | Sequence[str],
    treated: Any = None,
    control: Any = None,
    **options: Any,
) -> tuple[Strata, Strata]:
    """Read the treated and the control arm of a study from one row a person.

    Both arms have the same strata, whose `invited` and `size` are all of the study's people, so
    `contrast` standardises to them. `treated` and `control` name values of the column `treatment`,
    as `success` and `failure` do for the outcome. The other options are those of `read_strata`.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"age": [1, 1, 2], "quit": [1, 0, 0], "died": [0, 1, 1]})
    >>> treated, control = read_arms(rows, treatment="quit", outcome="died", strata="age")
    >>> treated.trials, control.trials, treated.size
    (array([1, 0]), array([1, 1]), array([2., 1.]))
    """
    request = Request(outcome=outcome, strata=strata, **options)
    if fold(treatment) in map(fold, [outcome, *request.strata]):
        raise ValueError(f"treatment={treatment!r} cannot also be the outcome or among the strata")
    if request.invited is not None:
        raise ValueError("invited= is not needed: each arm invites all of the study's people")
    sides = {"treated": as_list(treated), "control": as_list(control)}
    names = []

    def arm(side: str, table: Table, kept: Mask, people: IntArray) -> Mask:
        column = table.find(treatment, "treatment")
        is_treated, known = read_sides(table, column, sides, (), kept)
        if unknown := people[~known].sum():
            table.note(f"People with no {column}, who count in neither arm: {unknown:,}.")
        members = kept & known & (is_treated == (side == "treated"))
        if not members.any():
            raise table.error(f"nobody is in the {side} arm; {column} is {table[column].listing()}")
        names.append(describe_side(table, column, members))
        return members

    tallies = read_tallies(rows, request, [partial(arm, side) for side in sides], [treatment])
    first, second = (replace(tally, name=names[-1]).build(Strata, Survey) for tally in tallies)
    return first, second


def read_attempts(
    source: Any,
    *,
    attempts: str,
    outcome: str,
    max_attempts: int,
    truncated: bool = False,
    count: str | None = None,
    success: Any = None,
    failure: Any = None,
    missing: Any = None,
    where: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] | None = None,
    totals: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Attempts:
    """Read call-back data: the calls made to each person, and the outcome of those who answered.

    `attempts` and `outcome` name columns. `Attempts` describes `max_attempts` and `truncated`, and
    `read_strata` the other options.
    """
    own = ("source", "attempts", "max_attempts", "truncated", "own")
    request = Request(**{name: value for name, value in locals().items() if name not in own})
    named = request.named("outcome", "count") | {"attempts": attempts}
    amounts = [attempts, *usual_names(request.named("count"))]
    whole = Opener(request).open(source, "data", sheet, [outcome], amounts)
    (whole,) = without_ignored([whole], request)
    roles = assign_roles(whole, named)
    kept = select(whole, [], request)[0]
    table, kept, people = count_people(whole, kept, roles, [roles["attempts"]], request)
    note_unused(table, [] if "count" in roles else ["count"], roles.values())
    sides = {"success": request.success, "failure": request.failure}
    is_success, known = read_sides(whole, roles["outcome"], sides, request.missing, kept)
    refuse_above(int(people.sum()), MAX_STRATA, f"people in {table.name}")
    each = np.repeat(np.arange(len(table)), people[kept])
    calls, answers = read_counts(table, roles["attempts"]), np.where(known, is_success, np.nan)
    with table.take(each).blamed():
        sample = Attempts(calls[each], answers[kept][each], max_attempts, truncated=truncated)
    return sample._with(name=file_name(source), notes=tuple(table.notes))
