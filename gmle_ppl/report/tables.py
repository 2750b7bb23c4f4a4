"""A result's numbers as text, as CSV and as the tables that plots and the page show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from rich.cells import cell_len

from gmle_ppl._types import IntArray
from gmle_ppl.comparison.checks import decimals
from gmle_ppl.comparison.findings import Quantity
from gmle_ppl.comparison.result import Comparison

ENDS = ["low", "high"]
INTERVAL = ["estimate", *ENDS]
_LARGEST_WRITTEN_OUT = 1e9
_COUNTS = {
    "observations": "observations",
    "treated_observations": "treated",
    "control_observations": "control",
    "raw_proportion": "raw",
}
# Controls, line separators, overrides of the writing direction, and bytes that are not text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def fixed(value: float, places: int, quantity: Quantity | None = None) -> str:
    """A number to some decimals, or as precisely in a `quantity`'s units. NaN is left blank."""
    if pd.isna(value):
        return ""
    if quantity is not None:
        return fixed(value * 10**quantity.power, places - quantity.power) + quantity.sign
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


def domain_rows(result: Comparison) -> dict[str, pd.DataFrame]:
    """Return each estimator's part of the domain table, with a row for every domain."""
    stacked = result.domain_table
    labels = stacked.index.unique(0)
    return {
        str(name): rows.droplevel(1).reindex(labels)
        for name, rows in stacked.groupby(level=1, sort=False)
    }


def domain_summary(result: Comparison) -> DomainSummary:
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


def printable(text: object) -> str:
    """Spell out the characters in users' text that a terminal or a browser would obey."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


def result_text(result: Any) -> str:
    """Return a result's heading, table, misfit, domains and notes."""
    by_domain = ""
    if result.domains:
        domains, ends = domain_summary(result), _named_ends(result.confidence_level).values()
        lead = domains.lead.set_axis([result.leading, *ends], axis=1)
        flat = pd.concat([domains.counts, lead, domains.others], axis=1)
        by_domain = table_text(flat.rename_axis(domains.name), domains.places)
    return text_around(result, result.confidence_level, by_domain)


def _named_ends(confidence_level: float) -> dict[str, str]:
    return {end: f"{percent(confidence_level)} {end}" for end in ENDS}


def text_around(result: Any, confidence_level: float, by_domain: str) -> str:
    """Put a result's heading, table and misfit before the text on its domains, and notes after."""
    blocks = [
        _lines(result.heading),
        table_text(
            result.table.rename(columns=_named_ends(confidence_level)), decimals(result.table)
        ),
        _lines([f"Misfit: {sentence}" for sentence in result.misfits]),
        by_domain,
        _lines([f"Note: {note}" for note in result.notes]),
    ]
    return "\n\n".join(filter(None, blocks))


def table_text(frame: pd.DataFrame, decimals: int = 3) -> str:
    """Return a table with aligned columns, in which an outer label appears once for its rows."""
    flat = _flat(frame)
    columns = []
    for place, (name, column) in enumerate(flat.items()):
        cells = [fixed(x, decimals) if isinstance(x, float) else x for x in column.tolist()]
        if place == 0 and frame.index.nlevels > 1:
            cells = ["" if seen else x for x, seen in zip(cells, column.duplicated(), strict=True)]
        numeric = column.dtype.kind in "iuf" and place >= frame.index.nlevels
        texts = [printable(cell) for cell in (name, *cells)]
        # Some letters take two places on a terminal, so padding goes by rich's widths.
        widest = max(map(cell_len, texts))
        pad = str.rjust if numeric else str.ljust
        columns.append([pad(text, widest + len(text) - cell_len(text)) for text in texts])
    header, *rows = map("  ".join, zip(*columns, strict=True))
    return "\n".join(line.rstrip() for line in (header, "-" * cell_len(header), *rows))


def safe_csv(frame: pd.DataFrame) -> str:
    """Return CSV in which text that a spreadsheet would run as a formula starts with a quote."""

    def inert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

    flat = _flat(frame).rename(columns=inert)
    return flat.map(inert).to_csv(index=False, lineterminator="\n")


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the labels columns. A column of text cannot hold stray bytes, so they go first."""
    labelled = frame.rename(index=lambda x: printable(x) if isinstance(x, str) else x)
    return labelled.reset_index(allow_duplicates=True)


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))
