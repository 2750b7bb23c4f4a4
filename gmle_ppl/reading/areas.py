"""Predictors that describe areas, joined to the strata by key."""

from dataclasses import replace

import numpy as np

from gmle_ppl.reading.column import as_list
from gmle_ppl.reading.counts import numbers_rows
from gmle_ppl.reading.keys import key_values, refuse_duplicates, rows_in
from gmle_ppl.reading.numbers import numbers_or_nan, read_numbers
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Table
from gmle_ppl.reading.tally import Tally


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
    predictors, first = [], np.unique(areas.rows, return_index=True)[1]
    for name in added:
        absent = areas[name].absent
        numeric = ~np.isnan(numbers_or_nan(areas, name)) & (not areas[name].value_labels)
        if numeric.any() and (numeric | absent)[first].mean() >= 0.5:
            read_numbers(areas, name, needed=~absent)  # A stray word must not make categories.
            predictors += [name] * (not isinstance(key_values(areas, name)[absent.argmin()], str))
        if absent.any():
            lacking = absent[first].sum()
            areas.note(f"Areas with no {name} in {areas.name}: {lacking:,}, kept without it.")
    return replace(
        tally,
        covariates=list(dict.fromkeys([*tally.covariates, *shared, *added])),
        predictors=predictors,
        area_keys={name: key_values(areas, name) for name in added},
    )
