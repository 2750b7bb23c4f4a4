"""Estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.comparison.result import Result
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import require, target_label


def estimates(result: Result, *, truth: float | None = None, ax: Axes | None = None) -> Axes:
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
    table = require(result, Result, "a result of compare or contrast").table
    ax = style.prepared(ax, (6.0, 2.9))
    for row, name in enumerate(table.index):
        draw_intervals(ax, table.loc[[name]], [row], style.look(name), linewidth=2.5, markersize=8)
    style.label_rows(ax, table.index)
    if isinstance(result, Contrast):
        ax.axvline(0, color=style.FAINT, linewidth=1, zorder=1)
    if truth is not None:
        ax.axvline(truth, color=style.INK, linestyle="--", linewidth=1, label="truth", zorder=1)
        style.legend_above(ax)
    ax.set_xlabel(interval_label(result, result.confidence_level))
    return ax


def domains(
    result: Comparison,
    *,
    estimators: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each domain's estimates with their intervals.

    Parameters
    ----------
    result
        From ``compare(..., by=...)``.
    estimators
        Rows of its table. By default "naive", "gmle" and, if there is one, "posterior".
    ax
        Where to draw.
    """
    known = list(require(result, Comparison, "a result of compare").table.index)
    if not result.domains:
        raise ValueError("this comparison has no domains; pass by= to compare")
    if estimators is None:
        estimators = [name for name in known if name not in ("collapse", "gmle_em")]
    if not estimators or not set(estimators) <= set(known):
        raise ValueError(f"estimators must be a list from {known}; got {estimators!r}")
    tables = {row: part.table for row, part in enumerate(result.domains.values()) if part}
    stacked = pd.concat(tables)
    ax = style.prepared(ax, style.size_for_rows(len(result.domains), len(estimators)))
    entries = []
    for name, offset in zip(estimators, style.row_offsets(len(estimators)), strict=True):
        rows = stacked.xs(name, level=1)
        entries.append((draw_intervals(ax, rows, rows.index + offset, style.look(name)), name))
    style.shade_alternate_rows(ax, len(result.domains))
    style.label_rows(ax, result.domains)
    style.legend_above(ax, entries)
    ax.set_xlabel(interval_label(result, result.confidence_level))
    return ax


def draw_intervals(
    ax: Axes,
    table: pd.DataFrame,
    rows: ArrayLike,
    look: dict[str, Any],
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
    return f"{target_label(source)}, with {style.percent(confidence_level)} interval"
