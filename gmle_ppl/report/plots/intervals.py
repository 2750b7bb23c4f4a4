"""Estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gmle_ppl.comparison.result import BaseResult
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import looks_of, result_of, target_label
from gmle_ppl.report.tables import domain_rows, domain_summary, percent

_MOST_FOR_EVERY_ROW = 15


def estimates(result: BaseResult, *, truth: float | None = None, ax: Axes | None = None) -> Axes:
    """Plot every estimate with its interval.

    Parameters
    ----------
    result
        From `compare` or `contrast`.
    truth
        A known value to mark.
    ax
        Where to draw.
    """
    table, looks = result_of(result).table, looks_of(result)
    ax = style.prepared(ax, (6.0, 1.2 + 0.34 * len(table)))
    for row, name in enumerate(table.index):
        draw_intervals(ax, table.loc[[name]], [row], looks[name], linewidth=2.5, markersize=8)
    style.label_rows(ax, [f"{n} (failed)" if n in result.failed else n for n in table.index])
    mark_no_effect(ax, result)
    if truth is not None:
        ax.axvline(truth, color=style.INK, linestyle="--", linewidth=1, label="truth", zorder=1)
        style.legend_above(ax)
    ax.set_xlabel(interval_label(result, result.confidence_level))
    return ax


def domains(
    result: BaseResult,
    *,
    estimators: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each domain's estimates with their intervals, beside its raw proportion.

    The domains are sorted by the leading row's estimate.

    Parameters
    ----------
    result
        From `compare` or `contrast`, with ``by=``.
    estimators
        Rows of its table. By default the leading row and, if the domains are few, every other
        row that differs from the raw proportion.
    ax
        Where to draw.
    """
    if not result_of(result).domains:
        raise ValueError("this result has no domains; pass by= to compare or contrast")
    summary, tables, looks = domain_summary(result), domain_rows(result), looks_of(result)
    if estimators is None:
        are_few = len(summary.lead) <= _MOST_FOR_EVERY_ROW
        estimators = [result.leading, *(summary.others if are_few else [])]
    if not estimators or not set(estimators) <= set(tables):
        raise ValueError(f"estimators must be a list from {list(tables)}; got {estimators!r}")
    order = summary.order
    rows = np.arange(order.size)
    ax = style.prepared(ax, style.size_for_rows(order.size, len(estimators)))
    entries = [
        (draw_intervals(ax, tables[name].iloc[order], rows + offset, looks[name]), name)
        for name, offset in zip(estimators, style.row_offsets(len(estimators)), strict=True)
    ]
    if "raw" in summary.counts:
        raw = summary.counts["raw"].iloc[order]
        entries.append((ax.plot(raw, rows, "x", color=style.INK, markersize=4.5)[0], "raw"))
    mark_no_effect(ax, result)
    style.shade_alternate_rows(ax, order.size)
    style.label_rows(ax, summary.lead.index[order])
    style.legend_above(ax, entries)
    ax.set_xlabel(interval_label(result, result.confidence_level))
    return ax


def mark_no_effect(ax: Axes, source: object) -> None:
    """Draw a line where a contrast's arms are equal."""
    if (value := getattr(source, "null_value", None)) is not None:
        ax.axvline(value, color=style.FAINT, linewidth=1, zorder=1)


def draw_intervals(
    ax: Axes,
    table: pd.DataFrame,
    rows: ArrayLike,
    look: style.Look,
    *,
    linewidth: float = 1.5,
    markersize: float = 4.5,
) -> Any:
    """Draw a table's "estimate", "low" and "high" at the heights `rows`; return the markers."""
    heights = np.asarray(rows, dtype=float)
    ax.hlines(heights, table["low"], table["high"], color=look["color"], linewidth=linewidth)
    return ax.plot(table["estimate"], heights, linestyle="", markersize=markersize, **look)[0]


def interval_label(source: object, confidence_level: float) -> str:
    """Name an axis of estimates and intervals."""
    return f"{target_label(source)}, with {percent(confidence_level)} interval"
