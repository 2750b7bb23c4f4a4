"""Observed against fitted frequencies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gmle_ppl.gmle import frequencies
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, offers, require_columns

_LEAST_FITTED, _MOST_BARS = 0.5, 31


def cell_frequencies(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often each outcome occurred, against how often the fitted G expects it.

    Strata with few distinct outcomes get a bar for each. Otherwise each cell of the
    goodness-of-fit check gets a point for its residual. A posterior gets a bar for each common
    outcome, with the central 95% of its predictions.

    Parameters
    ----------
    source
        A result of `fit_gmle` or `fit_dp`, or the table from `Posterior.predictive_check`. Of a
        comparison, it draws the first row that has a G.
    ax
        Where to draw.
    """
    if isinstance(source, pd.DataFrame):
        table, label = source, "fitted"
        look = style.look("gmle" if "fitted" in table else "posterior")
    else:
        name, fit, look = first_fit(source, "mixing")
        table, label = _table(fit), f"fitted by {name}"
    table = table.rename(columns={"expected": "fitted"})
    require_columns(table, ["observed", "fitted"], "Posterior.predictive_check")
    are_named = not isinstance(table.index, pd.RangeIndex)
    draw = _bars if are_named and len(table) <= _MOST_BARS else _residuals
    return draw(table, label, look, style.prepared(ax))


def _table(fit: Any) -> pd.DataFrame:
    if offers(fit, "predictive_check"):
        return fit.predictive_check(rng=0)
    outcomes = frequencies.outcome_frequencies(fit)
    return frequencies.cell_frequencies(fit) if outcomes is None else outcomes


def _bars(table: pd.DataFrame, fitted: str, look: style.Look, ax: Axes) -> Axes:
    label = "outcome"
    # The last row is every other outcome. If it would dwarf the rest, it is given in words.
    if (rest := table.iloc[-1])["observed"] > 2 * table["observed"].iloc[:-1].max():
        label += f" (others: {rest['observed']:,.0f} observed, {rest['fitted']:,.0f} fitted)"
        table = table.iloc[:-1]
    places = np.arange(len(table))
    ax.bar(places, table["observed"], color=style.FAINT, label="observed")
    ax.plot(places, table["fitted"], linestyle="", ms=5, label=fitted, **look)
    if "low" in table:
        ax.vlines(places, table["low"], table["high"], color=look["color"], linewidth=1)
    ax.set_xticks(places, table.index, rotation=90 if len(table) > 6 else 0, fontsize="small")
    ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel=label, ylabel="frequency")
    style.legend_above(ax)
    return ax


def _residuals(table: pd.DataFrame, label: str, look: style.Look, ax: Axes) -> Axes:
    table = table[(table["observed"] > 0) | (table["fitted"] >= _LEAST_FITTED)]
    fitted = table["fitted"].clip(lower=_LEAST_FITTED)
    residuals = (table["observed"] - fitted) / np.sqrt(fitted)
    ax.axhspan(-2, 2, color=style.FAINT, alpha=0.3, linewidth=0, label="2 standard errors")
    ax.axhline(0, color=style.INK, linestyle=":", linewidth=1)
    ax.plot(fitted, residuals, ls="", ms=4, alpha=0.8, label="a cell", **look)
    style.log_count_axis(ax, fitted.min(), fitted.max())
    ax.set_xlabel(f"frequency {style.short(label)}", **style.LITERAL)
    ax.set_ylabel("observed - fitted, in standard errors")
    style.legend_above(ax)
    return ax
