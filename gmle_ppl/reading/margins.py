"""Build a frame's cells from its margins alone, by raking the sample's smoothed table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.raking import rake
from gmle_ppl.reading.column import Column
from gmle_ppl.reading.frames import FIX, read_frame
from gmle_ppl.reading.keys import combine_codes, is_first, match_levels, rows_in
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally

_AGREEMENT = 0.01


def spread_over_margins(tally: Tally, margins: Sequence[Table], request: Request) -> Tally:
    """Return a tally with a stratum for each combination of the margins' rows."""
    sample, tables, totals = tally.table, [], []
    # Each key's spelling comes from the first table that has it. A cell is a row of each table.
    columns: dict[str, Column] = {}
    cells = pd.DataFrame(index=[0])
    for number, margin in enumerate(margins):
        keys = {k: margin.find(k, "strata") for k in tally.strata if margin.candidates(k)}
        if not keys:
            raise margin.error(f"margin {number + 1} has none of the strata. {margin.listing()}")
        margin, amounts, _ = read_frame(margin, list(keys.values()), request.named("size"), request)
        if "size" not in amounts:
            raise margin.error(f"margin {number + 1} needs size=. {margin.listing()}")
        bad = ~np.isfinite(amounts["size"]) | (amounts["size"] < 0) | (amounts["size"].sum() == 0)
        margin.refuse(bad, margin.find(request.size or "size", "size"), "is no population size.")
        rows_in(margin, sample, list(keys), FIX)
        levels = {}
        for key, name in keys.items():
            levels[key] = match_levels(columns.setdefault(key, margin[name]), margin[name])
            levels[key] = levels[key][margin[name].codes]
            margin.refuse(levels[key] < 0, name, "is in no earlier margin that has this key.")
        listed = pd.DataFrame(levels)
        listed[number] = range(len(margin))
        cells = _crossed(cells, listed)
        tables.append(margin)
        totals.append(amounts["size"])
    unknown = [key for key in tally.strata if key not in columns]
    for key in unknown:
        columns[key] = sample[key]
        cells = _crossed(cells, pd.DataFrame({key: range(sample[key].levels.size)}))
    for key, column in columns.items():
        columns[key] = column.take(np.flatnonzero(is_first(column.codes))[cells[key]])
    rows = np.arange(1, len(cells) + 1)
    frame = Table("the cells of the margins", columns, rows, "cell", notes=sample.notes)
    tally = tally.moved(rows_in(frame, sample, tally.strata, FIX), frame)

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
    return replace(tally, amounts=tally.amounts | {"size": size}, keys=tally.strata)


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
