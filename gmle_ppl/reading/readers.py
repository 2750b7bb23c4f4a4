"""The two public ways to read strata."""

from collections.abc import Mapping, Sequence
from typing import Any

from gmle_ppl.reading.column import as_list
from gmle_ppl.reading.counts import tally_counts
from gmle_ppl.reading.frames import spread_over_frame
from gmle_ppl.reading.outcomes import Coding
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.respondents import tally_people
from gmle_ppl.reading.roles import assign_roles, expected_names
from gmle_ppl.reading.sources import Source
from gmle_ppl.samples.strata import Strata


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
    success: Any = None,
    failure: Any = None,
    missing: Any = None,
    where: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] | None = None,
    totals: str | None = None,
    sheet: str | None = None,
    frame_sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Strata:
    """Read strata from counts, a frequency table, or one row for each respondent or invitee.

    Column names match in any letter case. Values match whether given as text or as numbers.

    Parameters
    ----------
    source : path, or pandas or polars data frame
        Separated text (CSV, TSV) or, with the ``files`` extra, Excel, Stata, SPSS or Parquet.
    successes, trials : str, optional
        The columns of X and K. By default ``successes`` or ``x``, and ``trials`` or ``k``.
    invited : str, optional
        The column of kappa, which selects Model (i). By default ``invited`` or ``kappa``.
    size : str, optional
        The column of population sizes, in `frame` if there is one. By default ``size``, except
        in rows of people. A column called ``N`` is used only if it is named.
    strata : str or sequence of str, optional
        The columns that together identify a stratum. Required with `outcome` or `frame`.
    count : str, optional
        The column that says how many strata, or people, each row stands for. By default
        ``count``, ``counts``, ``frequency`` or ``freq``.
    outcome : str, optional
        The column of each person's answer. Naming it says that the rows are people.
    responded : str, optional
        A yes-or-no column. Naming it says that the rows are invitees, and selects Model (i).
    frame : path, or pandas or polars data frame, optional
        One row for every stratum, including the empty ones.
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
        What to do with a row that may be a total. By default a doubtful one is an error.
    sheet, frame_sheet : str, optional
        The sheets that hold `source` and `frame`, where a workbook has several that could.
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
    request = Request(list(dict.fromkeys(as_list(strata))), where or {}, totals)
    if outcome is None:
        _refuse_given(
            "needs outcome=, the column of each person's answer",
            {"responded": responded, "success": success, "failure": failure, "missing": missing},
        )
        named = {"successes": successes, "trials": trials, "count": count}
    else:
        _refuse_given(
            "is for stratum counts, and outcome= for rows of people; give only one",
            {"successes": successes, "trials": trials},
        )
        named = {"outcome": outcome, "responded": responded, "count": count}
    if responded is not None:
        _refuse_given("is not needed: responded= counts the invitees", {"invited": invited})
    if frame is None:
        _refuse_given("needs frame=", {"frame_sheet": frame_sheet})
    if not request.strata and (outcome is not None or frame is not None):
        raise ValueError("name the columns that identify a stratum with strata=")

    of_strata = {"size": size, "invited": invited}
    if outcome is None:
        named |= of_strata
    elif frame is None:
        # Among people's answers, a column called "size" is more likely their household's.
        named |= {role: name for role, name in of_strata.items() if name is not None}

    ignored = as_list(ignore)
    data = Source(source, "data", "sheet", sheet, encoding, decimal)
    table = data.open(expected_names(named, [*request.strata, *request.where]), size or "size")
    listed = None
    if frame is not None:
        listing = Source(frame, "frame", "frame_sheet", frame_sheet, encoding, decimal)
        listed = listing.open(expected_names(of_strata, request.strata), size or "size")
    for name in ignored:
        if not table.candidates(name) and not (listed and listed.candidates(name)):
            raise table.error(f"ignore: there is no column '{name}'. {table.listing()}")

    if outcome is None:
        if listed is not None:
            # What the frame holds, it holds for every stratum.
            in_frame = assign_roles(listed.without(ignored), of_strata)
            named = {role: name for role, name in named.items() if role not in in_frame}
        tally = tally_counts(table.without(ignored), named, request)
    else:
        coding = Coding(as_list(success), as_list(failure), as_list(missing))
        tally = tally_people(
            table.without(ignored), named, coding, request, framed=listed is not None
        )
    if listed is not None:
        tally = spread_over_frame(tally, listed.without(ignored), of_strata, request)
    return tally.to_strata(data.file_name)


def _refuse_given(problem: str, options: Mapping[str, Any]) -> None:
    for option, value in options.items():
        if as_list(value):
            raise ValueError(f"{option}= {problem}")
