"""Split strata into domains."""

from collections.abc import Hashable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmle_ppl.limits import MAX_DOMAINS, refuse_above
from gmle_ppl.reading.column import MISSING_LEVEL
from gmle_ppl.samples.proportions import ProportionSample
from gmle_ppl.samples.strata import Strata


def split_domains(sample: ProportionSample, by: str | ArrayLike) -> dict[Hashable, Strata | None]:
    """Return each domain's strata, or None for a domain with no observations."""
    if not isinstance(sample, Strata):
        raise ValueError("by needs Strata; for Attempts, compare each group's own sample")
    name, values = _domain_values(sample, by)
    codes, labels = pd.factorize(values, sort=True)
    refuse_above(len(labels), MAX_DOMAINS, "domains")
    members = pd.Series(codes).groupby(codes).indices
    parts: dict[Hashable, Strata | None] = {}
    for code, label in enumerate(labels.tolist()):
        rows = members[code]
        observed = sample.trials[rows].any()
        parts[label] = sample.select(rows, name=f"{name} = {label}") if observed else None
    return parts


def _domain_values(strata: Strata, by: Any) -> tuple[str, pd.Series]:
    """Return a name for the domains, and each stratum's domain."""
    if isinstance(by, str):
        by = [by]
    if (
        isinstance(by, list | tuple)
        and by
        and (len(by) != len(strata) or all(name in strata.keys for name in by))
        and all(isinstance(name, str) for name in by)
    ):
        columns = [_with_missing_level(strata.keys[_find_key(strata, name)]) for name in by]
        values = reduce(lambda a, b: a.astype(str) + " / " + b.astype(str), columns)
        return " / ".join(by), values
    if isinstance(by, pd.Series) and by.index.is_unique and strata.labels is not None:
        positions = by.index.get_indexer(strata.labels)
        if positions.min() >= 0 and not isinstance(by.index, pd.RangeIndex):
            by = by.iloc[positions]
    if np.shape(by) != (len(strata),):
        raise ValueError(
            f"by needs one value for each of the {len(strata):,} strata (those of size 0 are left "
            f"out); got shape {np.shape(by)}. Naming a column in keys avoids this."
        )
    return "domain", _with_missing_level(by)


def _find_key(strata: Strata, name: str) -> str:
    alike = [key for key in strata.keys if str(key).lower() == name.lower()]
    if name not in alike and len(alike) != 1:
        raise ValueError(f"by={name!r} is not among the strata's columns {list(strata.keys)}")
    return name if name in alike else alike[0]


def _with_missing_level(values: Any) -> pd.Series:
    column = pd.Series(values)
    return column.astype(object).fillna(MISSING_LEVEL) if column.hasnans else column
