"""Apply ``where=`` to a sample and its frame together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmle_ppl.reading.column import Mask, as_list, suggestion
from gmle_ppl.reading.keys import match_levels, match_rows
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Table


def select(table: Table, frames: Sequence[Table], request: Request) -> tuple[Mask, list[Table]]:
    """Mark the sample's rows that meet every condition, and narrow the frame's tables."""
    tables = [table, *frames]
    kept = [np.ones(len(each), dtype=bool) for each in tables]
    for name, wanted in request.where.items():
        having = [i for i, each in enumerate(tables) if each.candidates(name)] or [0]
        if len(frames) > 1 and having != [0] and not set(having) > set(range(1, len(tables))):
            raise table.error(
                f"where: {name} must be in the data and in every margin, or the other margins "
                "would describe other people. Read everybody, and ask for domains with by=."
            )
        columns = [tables[i][tables[i].find(name, "where")] for i in having]
        for value in as_list(wanted):
            if not any(column.levels_called([value]).any() for column in columns):
                near = suggestion(value, [x for column in columns for x in column.levels[:10_000]])
                raise tables[having[0]].error(
                    f"no row has {name} = {value}{near}; it holds {columns[0].listing()}"
                )
        levels = [column.levels_called(as_list(wanted)) for column in columns]
        for column, hits in zip(columns[1:], levels[1:], strict=True):
            # A level that is named in one table's spelling is meant in the other's too.
            places = match_levels(column, columns[0])
            hits[places[levels[0] & (places >= 0)]] = True
            levels[0] |= hits[places] & (places >= 0)
        for i, column, hits in zip(having, columns, levels, strict=True):
            kept[i] &= hits[column.codes]
    narrowed = [frame.take(rows) for frame, rows in zip(frames, kept[1:], strict=True)]
    if narrowed and len(narrowed[0]) and not all(map(table.candidates, request.where)):
        seen, before, after = (_keys(each, request) for each in (table, frames[0], narrowed[0]))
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


def _keys(table: Table, request: Request) -> list[Any]:
    return [table[table.find(name, "strata")] for name in request.strata]
