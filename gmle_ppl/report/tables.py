"""The numbers that text, plots and the page all show, and how they are rounded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

ENDS = ["low", "high"]
INTERVAL = ["estimate", *ENDS]
_MOST_DECIMALS = 10


def decimals(table: pd.DataFrame) -> int:
    """How many decimals show a table's narrowest interval to about two figures; at least 3.

    A table with no intervals shows its largest estimate to two figures.
    """
    widths = table["high"] - table["low"]
    scale = widths[widths > 0].min() if (widths > 0).any() else table["estimate"].abs().max()
    if not 0 < scale < np.inf:
        return 3
    return int(np.clip(1 - np.floor(np.log10(scale)), 3, _MOST_DECIMALS))


def fixed(value: float, places: int) -> str:
    """A number to some decimals, or nothing if there is no number."""
    return "" if pd.isna(value) else f"{value:z.{places}f}"


def percent(share: float) -> str:
    """0.95 as "95%"."""
    return f"{100 * share:g}%"


@dataclass(frozen=True)
class DomainSummary:
    """Tables with one row a domain.

    Attributes
    ----------
    counts
        "observations", and their "raw" value.
    lead
        The leading estimator's "estimate", "low" and "high".
    others
        The estimate of each other estimator that says more than "raw" does.
    """

    counts: pd.DataFrame
    lead: pd.DataFrame
    others: pd.DataFrame

    @property
    def places(self) -> int:
        """The decimals to show."""
        return decimals(self.lead)


def domain_rows(result: Any) -> dict[str, pd.DataFrame]:
    """Return each estimator's part of the domain table, with a row for every domain."""
    stacked = result.domain_table
    labels = stacked.index.unique(0)
    return {
        str(name): rows.droplevel(1).reindex(labels)
        for name, rows in stacked.groupby(level=1, sort=False)
    }


def domain_summary(result: Any) -> DomainSummary:
    """Lay a result's domains out side by side."""
    rows = domain_rows(result)
    lead = rows.pop(result.lead)
    counts = lead[["observations", "raw_proportion"]].set_axis(["observations", "raw"], axis=1)
    others = {
        name: table["estimate"]
        for name, table in rows.items()
        if table["estimate"].notna().any()
        and not np.allclose(table["estimate"], counts["raw"], atol=0, equal_nan=True)
    }
    return DomainSummary(counts, lead[INTERVAL], pd.DataFrame(others, lead.index))
