"""The readers, and their steps: open, select, count, then add the frame and the areas."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gmle_ppl._types import IntArray
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.strata import Strata
from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.files import file_name, open_table
from gmle_ppl.reading.frames import join_areas, spread_over_frame, spread_over_margins
from gmle_ppl.reading.keys import key_columns, match_levels, match_rows
from gmle_ppl.reading.outcomes import read_outcome, tally_categories
from gmle_ppl.reading.people import Arm, count_people, tally_people
from gmle_ppl.reading.request import Request, as_list, assign_roles, note_unused, usual_names
from gmle_ppl.reading.table import Mask, Table, fold
from gmle_ppl.reading.tally import tally_counts
from gmle_ppl.reading.values import describe_side, read_counts, read_sides
from gmle_ppl.validation import suggestion


def read_strata(
    source: Any,
    *,
    successes: str | Sequence[str] | None = None,
    trials: str | None = None,
    invited: str | None = None,
    size: str | None = None,
    strata: str | Sequence[str] | None = None,
    count: str | None = None,
    outcome: str | None = None,
    family: str = "binomial",
    categories: Sequence[Any] | None = None,
    responded: str | None = None,
    frame: Any = None,
    areas: Any = None,
    weight: str | None = None,
    cluster: str | Sequence[str] | None = None,
    design_strata: str | Sequence[str] | None = None,
    replicates: str | Sequence[str] | None = None,
    replicate_factor: float | None = None,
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
        With categories, `successes` lists one column for each.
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
    family : {"binomial", "categorical", "ordinal", "normal"}, optional
        The kind of outcome: binary, one of up to 30 categories without or with an order, or a
        number.
    categories : sequence of values, optional
        The outcome's categories, in order. By default those that the column holds.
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
    replicates : str or sequence of str, optional
        The columns of replicate weights, which stand in for those two. In a name such as
        ``"brr_*"`` the star matches anything.
    replicate_factor : float, optional
        What multiplies the sum of the replicates' squared deviations to give a variance, such as
        1/R for R balanced replicates. Required with `replicates`.
    success, failure : value or sequence of values, optional
        The outcomes that count for and against. One is enough for an outcome with two values,
        and neither is needed for 0 and 1, yes and no, or true and false.
    missing : value or sequence of values, optional
        Outcomes that mean no answer, besides blanks and ``NA``. They count as non-response.
        Also keys that mean no answer and are not in the frame, and sentinels in a predictor.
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
    return next(_read_samples(source, Request(**options)))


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

    arms = _read_samples(rows, request, [partial(arm, side) for side in sides], [treatment])
    first, second = (each.replace(name=names[-1]) for each in arms)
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
    whole = open_table(source, "data", sheet, usual_names(named), request)
    (whole,) = _without_ignored([whole], request)
    roles = assign_roles(whole, named)
    kept = _select(whole, [], request)[0]
    table, kept, people = count_people(whole, kept, roles, [roles["attempts"]], request)
    note_unused(table, [] if "count" in roles else ["count"], roles.values())
    is_success, known, *_ = read_outcome(whole, roles["outcome"], request, kept)
    refuse_above(int(people.sum()), MAX_STRATA, f"people in {table.name}")
    each = np.repeat(np.arange(len(table)), people[kept])
    calls, answers = read_counts(table, roles["attempts"]), np.where(known, is_success, np.nan)
    with table.take(each).blamed():
        sample = Attempts(calls[each], answers[kept][each], max_attempts, truncated=truncated)
    return sample._with(name=file_name(source), notes=tuple(table.notes))


def _read_samples(
    source: Any, request: Request, arms: Sequence[Arm | None] = (None,), also: Sequence[str] = ()
) -> Iterator[Strata]:
    """Yield the strata of each of `arms`, which `also` read the columns named."""
    of_people = request.outcome is not None
    if not request.strata and (of_people or request.frame):
        raise ValueError("name the columns that identify a stratum with strata=")
    counts_invitees = request.responded is not None or arms[0] is not None
    of_strata = request.named("size") if counts_invitees else request.named("size", "invited")
    if of_people:
        named = request.named("weight") if request.has_design else request.named("count")
        # Among people's answers, a column called "size" is more likely their household's.
        named |= {role: n for role, n in of_strata.items() if n is not None and not request.frame}
    else:
        named = request.named("successes", "trials", "count") | of_strata
    answers = request.named("outcome", "responded") if of_people else {}

    names = [*request.strata, *request.cluster, *request.design_strata, *also]
    table = open_table(source, "data", request.sheet, names + usual_names(answers | named), request)
    sheets = request.frame_sheet or [None] * len(request.frame)
    frames = [
        open_table(frame, "frame", sheet, request.strata + usual_names(of_strata), request)
        for frame, sheet in zip(request.frame, sheets, strict=True)
    ]
    areas = []
    if request.areas is not None:
        keys = request.strata or list(table.columns)
        areas = [open_table(request.areas, "areas", request.areas_sheet, keys, request)]
    table, *rest = _without_ignored([table, *frames, *areas], request)
    frames, areas = rest[: len(frames)], rest[len(frames) :]
    sized = frames[0] if frames else table
    means_invitees = counts_invitees and fold(request.size) in usual_names({"invited": None})
    if means_invitees and not sized.candidates(request.size):
        request.size, of_strata = None, {}
        named.pop("size", None)
    kept, frames = _select(table, frames, request)
    if frames and not of_people:  # What the frame holds, it holds for every stratum.
        in_frame = assign_roles(frames[0], of_strata)
        named = {role: name for role, name in named.items() if role not in in_frame}

    files = dict.fromkeys(map(file_name, [source, *request.frame, request.areas]))
    for arm in arms:
        if of_people:
            tally = tally_people(table, kept, answers | named, request, arm)
        else:
            count = tally_counts if request.family == "binomial" else tally_categories
            tally = count(table.take(kept), named, request)
        if frames and "size" in tally.amounts:
            raise table.error(f"sizes must be in {frames[0].name}, as empty strata need them too")
        if len(frames) > 1:
            tally = spread_over_margins(tally, frames, request)
        elif frames:
            open_roles = {r: name for r, name in of_strata.items() if r not in tally.amounts}
            tally = spread_over_frame(tally, frames[0], open_roles, request)
        if counts_invitees:
            tally.amounts.setdefault("size", tally.amounts["invited"])
        if areas:
            tally = join_areas(tally, areas[0], request)
        yield tally.build(", ".join(filter(None, files)), table, request.missing)


def _without_ignored(tables: Sequence[Table], request: Request) -> list[Table]:
    """Drop the columns in ``ignore=``, each of which some table must have."""
    for name in request.ignore:
        if not any(table.candidates(name) for table in tables):
            tables[0].find(name, "ignore")
    return [table.without(request.ignore) for table in tables]


def _select(table: Table, frames: Sequence[Table], request: Request) -> tuple[Mask, list[Table]]:
    """Mark the sample's rows that meet every condition, and narrow the frame's tables."""
    tables = [table, *frames]
    kept = [np.ones(len(each), dtype=bool) for each in tables]
    for name, wanted in request.where.items():
        having = [i for i, each in enumerate(tables) if each.candidates(name)] or [0]
        columns = [tables[i][tables[i].find(name, "where")] for i in having]
        for value in as_list(wanted):
            if not any(column.is_in([value]).any() for column in columns):
                near = suggestion(value, [x for column in columns for x in column.levels[:10_000]])
                raise tables[having[0]].error(
                    f"no row has {name} = {value}{near}; it holds {columns[0].listing()}"
                )
        named = [(column, column.is_in(as_list(wanted))) for column in columns]
        for i, column in zip(having, columns, strict=True):
            # A level that is named in one table's spelling is meant in the other's too.
            levels = np.concatenate([match_levels(column, other)[rows] for other, rows in named])
            meets = np.isin(column.codes, levels)
            if i and len(frames) > 1 and len(having) < len(tables) and not meets.all():
                raise table.error(
                    f"where: {name} must be in the data and in every margin, or the other margins "
                    "would describe other people. Read everybody, and ask for domains with by=."
                )
            kept[i] &= meets
    narrowed = [frame.take(rows) for frame, rows in zip(frames, kept[1:], strict=True)]
    if len(frames) == 1 and len(narrowed[0]) and not all(map(table.candidates, request.where)):
        seen, before, after = (
            key_columns(t, request.strata) for t in (table, frames[0], narrowed[0])
        )
        kept[0] &= (match_rows(after, seen) >= 0) | (match_rows(before, seen) < 0)
    conditions = " and ".join(
        f"{name} = {' or '.join(map(str, as_list(wanted)))}"
        for name, wanted in request.where.items()
    )
    for each, rows in zip(tables, kept, strict=True):
        if not rows.any():
            raise each.error(f"no row has {conditions}")
        if not rows.all() or (each is table and any(map(table.candidates, request.where))):
            each.note(
                f"Kept {rows.sum():,} of {rows.size:,} rows of {each.name}, where {conditions}."
            )
    return kept[0], narrowed
