"""People's weights, clusters and design strata."""

from typing import Any

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.reading.column import Mask
from gmle_ppl.reading.keys import describe, group_rows, is_first
from gmle_ppl.reading.numbers import read_numbers
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Table


def read_weights(table: Table, name: str, observed: Mask) -> FloatArray:
    """Return the weights. One may be missing, and so 0, only for a person with no outcome."""
    weights = read_numbers(table, name, needed=observed)
    table.refuse((weights < 0) | np.isinf(weights), name, "is no weight: it must be 0 or more.")
    return np.nan_to_num(weights)


def read_design(whole: Table, observed: Mask, request: Request) -> tuple[Mask, dict[str, Any]]:
    """Mark the rows that have a place in the design, and number their clusters and strata."""
    strata = [whole.find(name, "design_strata") for name in request.design_strata]
    clusters = [whole.find(name, "cluster") for name in request.cluster]
    listed = np.ones(len(whole), dtype=bool)
    for name in [*strata, *clusters]:
        whole.refuse(whole[name].absent & observed, name, "is missing for a respondent.")
        listed &= ~whole[name].absent
    table = whole.take(listed)
    stratum = group_rows(table, strata)
    # Surveys number their clusters afresh in each design stratum.
    cluster = group_rows(table, [*strata, *clusters]) if clusters else np.arange(len(table))
    if (lonely := np.bincount(stratum[is_first(cluster)])[stratum] == 1).any():
        position = int(lonely.argmax())
        place = (
            f"the design stratum {describe(table, strata, position)}" if strata else "the sample"
        )
        raise table.error(
            f"{place} has one {'cluster' if clusters else 'person'}, so its variance is unknown. "
            "Merge it with a similar design stratum, or split the cluster in two.",
            position,
        )
    return listed, {"cluster": cluster, "design_stratum": stratum}
