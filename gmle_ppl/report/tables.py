"""The numbers that text, plots and the page all show, and how they are rounded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmle_ppl._types import IntArray
from gmle_ppl.comparison.checks import decimals
from gmle_ppl.comparison.result import BaseResult

ENDS = ["low", "high"]
INTERVAL = ["estimate", *ENDS]
_LARGEST_WRITTEN_OUT = 1e9
_COUNTS = {
    "observations": "observations",
    "treated_observations": "treated",
    "control_observations": "control",
    "raw_proportion": "raw",
}


def fixed(value: float, places: int) -> str:
    """A number to some decimals, or nothing if there is no number."""
    if pd.isna(value):
        return ""
    return f"{value:z.{places}f}" if abs(value) < _LARGEST_WRITTEN_OUT else f"{value:.1e}"


def percent(share: float) -> str:
    """0.95 as "95%"."""
    return f"{100 * share:g}%"


@dataclass(frozen=True)
class DomainSummary:
    """Tables with one row a domain.

    Attributes
    ----------
    name
        What the domains are, such as "state".
    counts
        "observations" and their "raw" proportion, or a contrast's "treated" and "control".
    lead
        The leading estimator's "estimate", "low" and "high".
    others
        The estimate of each other estimator that says more than "raw" does.
    """

    name: str
    counts: pd.DataFrame
    lead: pd.DataFrame
    others: pd.DataFrame

    @property
    def places(self) -> int:
        """The decimals to show."""
        return decimals(self.lead)

    @property
    def order(self) -> IntArray:
        """The domains' positions, from the highest estimate to the lowest."""
        return np.argsort(-self.lead["estimate"].to_numpy(), kind="stable")


def domain_rows(result: BaseResult) -> dict[str, pd.DataFrame]:
    """Return each estimator's part of the domain table, with a row for every domain."""
    stacked = result.domain_table
    labels = stacked.index.unique(0)
    return {
        str(name): rows.droplevel(1).reindex(labels)
        for name, rows in stacked.groupby(level=1, sort=False)
    }


def domain_summary(result: BaseResult) -> DomainSummary:
    """Lay a result's domains out side by side."""
    rows = domain_rows(result)
    lead = rows.pop(result.leading)
    counts = lead.filter(list(_COUNTS)).rename(columns=_COUNTS)
    others = {
        row: table["estimate"]
        for row, table in rows.items()
        if table["estimate"].notna().any()
        and not np.allclose(table["estimate"], counts.get("raw", np.nan), atol=0, equal_nan=True)
    }
    name = result.domain_name or "domain"
    return DomainSummary(name, counts, lead[INTERVAL], pd.DataFrame(others, lead.index))


def effect_ranges(effects: pd.DataFrame) -> pd.DataFrame:
    """Return how far apart each term's highest and lowest levels are, in each link."""
    terms = effects[["response", "p"]].groupby(level="term", sort=False)
    return terms.max() - terms.min()


@dataclass(frozen=True)
class Scale:
    """An axis from `start` to `stop`, for intervals that are drawn inside a table."""

    start: float
    stop: float

    @classmethod
    def spanning(cls, *values: ArrayLike) -> "Scale":
        """Return an axis with round ends that holds every finite value."""
        numbers = np.concatenate([np.ravel(np.asarray(each, dtype=float)) for each in values])
        numbers = numbers[np.isfinite(numbers)]
        if not numbers.size:
            return cls(0.0, 1.0)
        step = 10 ** np.floor(np.log10((np.ptp(numbers) or abs(numbers[0]) or 1) / 3))
        start, stop = np.floor(numbers.min() / step), np.ceil(numbers.max() / step)
        return cls(float(start * step), float(max(stop, start + 1) * step))

    def __call__(self, value: float) -> float:
        """Return a value's place, in percent of the axis."""
        return round(100 * min(max((value - self.start) / (self.stop - self.start), 0), 1), 1)
