"""From a source and its options to a tally: open, select, count, then add frame and areas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from gmle_ppl.reading.areas import join_areas
from gmle_ppl.reading.column import fold
from gmle_ppl.reading.counts import tally_counts
from gmle_ppl.reading.frames import spread_over_frame
from gmle_ppl.reading.margins import spread_over_margins
from gmle_ppl.reading.people import Arm, tally_people
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.roles import USUAL_NAMES, assign_roles, usual_names
from gmle_ppl.reading.selection import select
from gmle_ppl.reading.sources import Opener, file_name
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally
from gmle_ppl.validation import Checker


def read_tallies(
    source: Any, request: Request, arms: Sequence[Arm | None] = (None,), also: Sequence[str] = ()
) -> Iterator[Tally]:
    """Yield a tally for each of `arms`, which `also` read the columns named."""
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

    opener = Opener(request)
    names = [*request.strata, *usual_names(answers), *request.cluster, *request.design_strata]
    table = opener.open(source, "data", request.sheet, [*names, *also], usual_names(named))
    sheets = request.frame_sheet or [None] * len(request.frame)
    frames = [
        opener.open(frame, "frame", sheet, request.strata, usual_names(of_strata))
        for frame, sheet in zip(request.frame, sheets, strict=True)
    ]
    areas = []
    if request.areas is not None:
        keys = request.strata or list(table.columns)
        areas = [opener.open(request.areas, "areas", request.areas_sheet, keys, ())]
    table, *rest = without_ignored([table, *frames, *areas], request)
    frames, areas = rest[: len(frames)], rest[len(frames) :]
    sized = frames[0] if frames else table
    means_invitees = counts_invitees and fold(request.size) in USUAL_NAMES["invited"]
    if means_invitees and not sized.candidates(request.size):
        request, of_strata = replace(request, size=None), {}
        named.pop("size", None)
    kept, frames = select(table, frames, request)
    if frames and not of_people:  # What the frame holds, it holds for every stratum.
        in_frame = assign_roles(frames[0], of_strata)
        named = {role: name for role, name in named.items() if role not in in_frame}

    files = dict.fromkeys(map(file_name, [source, *request.frame, request.areas]))
    for arm in arms:
        if of_people:
            tally = tally_people(table, kept, answers | named, request, arm)
        else:
            tally = tally_counts(table.take(kept), named, request)
        if frames:
            _check_before_moving(tally, frames[0])
        if len(frames) > 1:
            tally = spread_over_margins(tally, frames, request)
        elif frames:
            open_roles = {r: name for r, name in of_strata.items() if r not in tally.amounts}
            tally = spread_over_frame(tally, frames[0], open_roles, request)
        if counts_invitees:
            tally.amounts.setdefault("size", tally.amounts["invited"])
        tally = replace(tally, name=", ".join(filter(None, files)))
        yield join_areas(tally, areas[0], request) if areas else tally


def without_ignored(tables: Sequence[Table], request: Request) -> list[Table]:
    """Drop the columns in ``ignore=``, each of which some table must have."""
    for name in request.ignore:
        if not any(table.candidates(name) for table in tables):
            tables[0].find(name, "ignore")
    return [table.without(request.ignore) for table in tables]


def _check_before_moving(tally: Tally, frame: Table) -> None:
    if tally.repeats_rows:
        raise tally.table.error("the rows of a frequency table cannot be matched to a frame")
    if "size" in tally.amounts:
        raise tally.table.error(f"sizes must be in {frame.name}, since empty strata need them too")
    with tally.table.blamed():  # Later errors would point to the frame's rows.
        check = Checker(len(tally.table), "stratum")
        counts = {role: check.counts(values, role) for role, values in tally.amounts.items()}
        check.at_most(counts["successes"], counts["trials"], "successes", "trials")
