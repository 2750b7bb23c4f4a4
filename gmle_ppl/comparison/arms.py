"""Put the two arms of a study on one list of strata."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.reading.column import as_text
from gmle_ppl.samples.strata import Strata
from gmle_ppl.validation import Checker


def aligned_arms(treated: Strata, control: Strata) -> tuple[Strata, Strata]:
    """Return the arms on one list of strata, with one set of sizes."""
    for name, arm in (("treated", treated), ("control", control)):
        if not isinstance(arm, Strata):
            raise ValueError(f"{name} must be Strata; got {type(arm).__name__}")
    if (treated.size is None) != (control.size is None):
        raise ValueError("only one arm has sizes; give both the same, so that they share a target")
    if not (
        treated.labels is None
        or control.labels is None
        or np.array_equal(treated.labels, control.labels)
    ):
        treated, control = _on_all_labels(treated, control)
    if len(treated) != len(control):
        raise ValueError(
            f"treated has {len(treated):,} strata and control has {len(control):,}; list the same "
            "strata in both arms, with 0 where an arm has no observations, or label them"
        )
    if treated.size is not None and control.size is not None:
        Checker(len(treated), "stratum", treated.labels).refuse(
            ~np.isclose(treated.size, control.size, rtol=1e-9, atol=0),
            "the arms give different sizes ({:g} and {:g})",
            treated.size,
            control.size,
        )
    return treated, control


def _on_all_labels(treated: Strata, control: Strata) -> tuple[Strata, Strata]:
    arms = (treated, control)
    names = [_as_text([arm.labels]) for arm in arms]
    if not names[0].isin(names[1]).any():
        # Two files label their rows by different columns if different ones tell the rows apart.
        shared = [key for key in treated.keys if key in control.keys]
        by_keys = [_as_text([arm.keys[key] for key in shared]) for arm in arms] if shared else names
        if by_keys[0].isin(by_keys[1]).any():
            names = by_keys
    tables = []
    for arm, index in zip(arms, names, strict=True):
        Checker(len(arm), "stratum", arm.labels).refuse(
            index.duplicated(), "the label appears twice, so the arms cannot be matched"
        )
        counts = ("successes", "trials", "invited", "size")
        columns = {name: getattr(arm, name) for name in counts if getattr(arm, name) is not None}
        tables.append(pd.DataFrame(columns, index))
    labels = names[0].union(names[1], sort=False)

    def extended(arm: Strata, own: pd.DataFrame, other: pd.DataFrame) -> Strata:
        table = own.reindex(labels).fillna(other.filter(["size"])).fillna(0)
        added = len(labels) - len(arm)
        note = [f"Strata listed only in the other arm, so empty here: {added:,}."] if added else []
        return Strata(
            **dict(table.items()), labels=labels, name=arm.name, notes=[*arm.notes, *note]
        )

    return extended(treated, *tables), extended(control, *tables[::-1])


def _as_text(columns: Sequence[Any]) -> pd.Index:
    """Name each stratum as text, so that the label 7 in one arm meets "7" in the other."""
    return pd.Index([" / ".join(map(as_text, row)) for row in zip(*columns, strict=True)])
