"""What other tables add to a sample: its frame, the frame's margins, and areas' predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.raking import rake
from gmle_ppl.reading.keys import (
    combine_codes,
    group_rows,
    is_first,
    key_columns,
    look_alikes,
    match_levels,
    note_odd_keys,
    refuse_duplicates,
    rows_in,
    tell_apart,
)
from gmle_ppl.reading.request import (
    Request,
    as_list,
    assign_roles,
    note_unused,
    numbers_rows,
    suggests,
)
from gmle_ppl.reading.table import Column, Table
from gmle_ppl.reading.tally import Tally
from gmle_ppl.reading.totals import drop_totals
from gmle_ppl.reading.values import category_order, key_values, predictor_values, read_amounts
from gmle_ppl.validation import MISSING_LEVEL

_FIX = (
    "Add it to the frame, or spell it as the frame does. If a value means no answer, name it in "
    f"missing= (a blank is '{MISSING_LEVEL}'), and these people are set aside."
)
_AGREEMENT = 0.01


def spread_over_frame(
    tally: Tally, frame: Table, named: Mapping[str, Any], request: Request
) -> Tally:
    """Return a tally with one stratum for each that `frame` lists, in the frame's order."""
    strata = list(map(frame.find, request.strata))
    frame, amounts, keys = _read_frame(frame, strata, named, tally.table, request)
    tally = _set_aside(tally, frame, tally.strata, request.missing, blanks=False)
    tally = tally.moved(rows_in(frame, tally.table, request.strata, _FIX), frame)
    return replace(
        tally, amounts=tally.amounts | amounts, strata=strata, keys=keys, covariates=strata
    )


def _set_aside(
    tally: Tally, frame: Table, keys: Sequence[str], missing: Sequence[Any], *, blanks: bool
) -> Tally:
    """Leave out those who gave no answer to one of `keys`, if the frame has no place for them."""
    for key, listed in zip(keys, key_columns(frame, keys), strict=True):
        table, column = tally.table, tally.table[key]
        unplaced = (column.is_in(missing) | (column.absent & blanks)) & (
            match_levels(listed, column) < 0
        )
        table.refuse(unplaced & unplaced.all(), key, "is no answer, and nobody gave another.")
        if unplaced.any():
            people = tally.amounts.get("invited", tally.amounts["trials"])[unplaced].sum()
            table.note(f"People set aside, whose {key} is missing: {people:,.0f}.")
            tally = tally.moved(
                np.where(unplaced, 0, np.cumsum(~unplaced)) - 1, table.take(~unplaced)
            )
    return tally


def _read_frame(
    frame: Table, strata: Sequence[str], named: Mapping[str, Any], sample: Table, request: Request
) -> tuple[Table, dict[str, NDArray[Any]], list[str]]:
    """Return a row for each stratum, its amounts, and the columns that describe whole strata."""
    roles = assign_roles(frame, named, strata)
    others = frame.others([*roles.values(), *strata])
    hinted = [name for name in others if suggests(name, "size") and not roles]
    finer = [name for name in others if name not in hinted and not numbers_rows(frame, name)]
    keys = strata if tell_apart(frame, strata) else [*strata, *finer]
    seen = dict(zip(strata, key_columns(sample, strata), strict=True))
    summed = {"size": hinted[-1]} if hinted else roles
    frame = drop_totals(frame, summed, keys, request.totals, seen)
    if "size" not in roles:
        note_unused(frame, ["size"], [*roles.values(), *strata])
        if weights := [name for name in others if suggests(name, "weight")]:
            frame.note(f"Pass size='{weights[0]}' if the rows of {frame.name} have weights.")
    note_odd_keys(frame, strata)
    amounts, keys = read_amounts(frame, roles), frame.others(set(roles.values()) - set(strata))
    groups = group_rows(frame, strata)
    if (first := is_first(groups)).all():
        return frame, amounts, keys
    for role, values in amounts.items():
        frame.refuse(values < 0, roles[role], "is negative.")
    varying = [
        name
        for name in [*finer, *roles.values()]
        if np.any(frame[name].codes != frame[name].codes[first][groups])
    ]
    # Exact copies are people of equal weight if most strata have some, or all weights are equal.
    alike = all(values.min() == values.max() for values in amounts.values())
    if not varying and not (amounts and (alike or np.mean(np.bincount(groups) > 1) > 0.5)):
        refuse_duplicates(frame, strata)
    over = [name for name in varying if name in finer][:6]
    frame.note(
        f"The {len(frame):,} rows of {frame.name} were added up into {first.sum():,} strata"
        + (f", over {', '.join(over)}." if over else ".")
    )
    amounts = {role: np.bincount(groups, values) for role, values in amounts.items()}
    constant = [key for key in keys if key in strata or (key in finer and key not in varying)]
    return frame.take(first), amounts, constant


def spread_over_margins(tally: Tally, margins: Sequence[Table], request: Request) -> Tally:
    """Return a tally with a stratum for each combination of the margins' rows."""
    tables, totals = [], []
    # Each key's spelling comes from the first table that has it. A cell is a row of each table.
    columns: dict[str, Column] = {}
    cells = pd.DataFrame(index=[0])
    for number, margin in enumerate(margins):
        keys = {k: margin.find(k) for k in tally.strata if margin.candidates(k)}
        if not keys:
            raise margin.error(f"margin {number + 1} has none of the strata. {margin.listing()}")
        names, named = list(keys.values()), request.named("size")
        margin, amounts, _ = _read_frame(margin, names, named, tally.table, request)
        if "size" not in amounts:
            raise margin.error(f"margin {number + 1} needs size=. {margin.listing()}")
        bad = ~np.isfinite(amounts["size"]) | (amounts["size"] < 0) | (amounts["size"].sum() == 0)
        margin.refuse(bad, margin.find(request.size or "size", "size"), "is no population size.")
        tally = _set_aside(tally, margin, list(keys), request.missing, blanks=True)
        rows_in(margin, tally.table, list(keys), _FIX)
        levels = {}
        for key, name in keys.items():
            levels[key] = match_levels(columns.setdefault(key, margin[name]), margin[name])
            margin.refuse(levels[key] < 0, name, "is in no earlier margin that has this key.")
        listed = pd.DataFrame(levels)
        listed[number] = range(len(margin))
        cells = _crossed(cells, listed)
        tables.append(tuple(keys))
        totals.append(amounts["size"])
    sample = tally.table
    unknown = [key for key in tally.strata if key not in columns]
    for key in unknown:
        columns[key] = sample[key]
        cells = _crossed(cells, pd.DataFrame({key: range(sample[key].levels.size)}))
    for key, column in columns.items():
        columns[key] = column.take(np.flatnonzero(is_first(column.codes))[cells[key]])
    rows = np.arange(1, len(cells) + 1)
    frame = Table("the cells of the margins", columns, rows, "cell", notes=sample.notes)
    tally = tally.moved(rows_in(frame, sample, tally.strata, _FIX), frame)

    codes = [cells[number].to_numpy() for number in range(len(tables))]
    sums = np.array([total.sum() for total in totals])
    totals = [total * sums.max() / total.sum() for total in totals]
    seen = tally.amounts.get("invited", tally.amounts["trials"])
    if not seen.any():
        raise sample.error("there are no observations")
    size, gap = rake(_smoothed(seen, [frame[key].codes for key in tally.strata]), codes, totals)
    unreached = any(
        np.unique(c).size < np.count_nonzero(t) for c, t in zip(codes, totals, strict=True)
    )
    if gap > _AGREEMENT or unreached:
        raise ValueError("the margins contradict one another in the keys that they share")
    sample.note(
        f"The sizes of {len(cells):,} cells were built from {len(tables)} margins, by raking the "
        "sample's own table, smoothed."
    )
    if unknown:
        sample.note(f"No margin gives {', '.join(unknown)}, so its shares are the sample's.")
    if np.ptp(sums) > _AGREEMENT * sums.max():
        sample.note("The margins' totals differ, so each was scaled to the largest.")
    return replace(tally, amounts=tally.amounts | {"size": size}, keys=tally.strata, margins=tables)


def _smoothed(people: FloatArray, keys: Sequence[IntArray]) -> FloatArray:
    """Fit the sample's one-way tables, and its two-way tables shrunk towards independence.

    A cell's own count must hardly move its size, or chance would pass for a rate of response.
    """
    one_way = [np.bincount(codes, people) + 0.5 for codes in keys]
    fitted = rake(np.ones(people.size), keys, [n * people.sum() / n.sum() for n in one_way])[0]
    for codes in map(combine_codes, combinations(keys, 2)):
        observed, expected = np.bincount(codes, people), np.bincount(codes, fitted)
        # The variance of the true ratios by moments, then their gamma-Poisson posterior means.
        variance = max(((observed - expected) ** 2 - observed).sum() / (expected**2).sum(), 0)
        fitted *= ((1 + variance * observed) / (1 + variance * expected))[codes]
    return fitted


def _crossed(cells: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Pair each cell with each row that agrees with it in the keys that they share."""
    shared = [key for key in rows if key in cells]
    matches = rows.groupby(shared).size().max() if shared else len(rows)
    refuse_above(len(cells) * matches, MAX_STRATA, "cells in the margins' table")
    return cells.merge(rows, on=shared) if shared else cells.merge(rows, how="cross")


def join_areas(tally: Tally, areas: Table, request: Request) -> Tally:
    """Add the columns of `areas` as keys and covariates, and its numbers as predictors."""
    for name, wanted in request.where.items():
        if areas.candidates(name) and name not in tally.strata:
            areas = areas.take(areas[areas.find(name, "where")].is_in(as_list(wanted)))
    shared = [key for key in tally.strata if areas.candidates(key)]
    shared = shared or [key for key in tally.keys if areas.candidates(key)][:1]
    if not shared or not len(areas):
        raise areas.error(f"no rows can be joined on one of {list(tally.keys)}. {areas.listing()}")
    joining = [areas.find(key, "areas") for key in shared]
    refuse_duplicates(areas, joining, "area")
    fix = "Give it a row there, or spell it as that table does."
    areas = areas.take(rows_in(areas, tally.table, shared, fix, "area"))
    added = [name for name in areas.others(joining) if not numbers_rows(areas, name)]
    if not added:
        raise areas.error(f"there are no predictors beside the key. {areas.listing()}")
    keys, predictors, categories = {}, [], {}
    first = np.unique(areas.rows, return_index=True)[1]
    for name in added:
        values = None
        if (order := category_order(areas, name, areas[name])) is not None:
            categories[name] = order
        elif (values := predictor_values(areas, name, request.missing)) is not None:
            predictors.append(name)
        elif two := look_alikes(areas[name]):
            raise areas.error(f"{name} holds both {two}. Spell them alike, or clearly apart.")
        keys[name] = key_values(areas, name) if values is None else values
        absent = areas[name].absent | (keys[name].astype(object) == MISSING_LEVEL)
        if lacking := absent[first].sum():
            areas.note(f"Areas with no {name} in {areas.name}: {lacking:,}, kept without it.")
    covariates = list(dict.fromkeys([*tally.covariates, *shared, *added]))
    return replace(
        tally, covariates=covariates, predictors=predictors, area_keys=keys, categories=categories
    )
