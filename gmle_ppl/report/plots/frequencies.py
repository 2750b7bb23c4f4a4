"""Observed against fitted frequencies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gmle_ppl.comparison import checks
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, require_columns

_LEAST_FITTED = 0.5


def cell_frequencies(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often each outcome occurred, against how often the fitted G expects it.

    Strata with few distinct outcomes get a bar for each. Otherwise each cell of the
    goodness-of-fit check gets a point for its residual. A posterior gets a bar for each common
    outcome, with the central 95% of its predictions.

    Parameters
    ----------
    source
        A result of `fit_gmle` or `fit_dp`, or the table from `Posterior.predictive_check`. Of a
        comparison, it draws the default GMLE.
    ax
        Where to draw.
    """
    if isinstance(source, pd.DataFrame):
        require_columns(source, ["observed", "expected"], "Posterior.predictive_check")
        return _bars(source.rename(columns={"expected": "fitted"}), "posterior", ax)
    name, fit = first_fit(source)
    if name == "posterior":
        return cell_frequencies(fit.predictive_check(rng=0), ax=ax)
    if (outcomes := checks.outcome_frequencies(fit)) is not None:
        return _bars(outcomes, name, ax)
    return _residuals(checks.cell_frequencies(fit), name, ax)


def _bars(table: pd.DataFrame, name: str, ax: Axes | None) -> Axes:
    ax, label = style.prepared(ax), "outcome"
    # The last row is every other outcome. If it would dwarf the rest, it is given in words.
    if (rest := table.iloc[-1])["observed"] > 2 * table["observed"].iloc[:-1].max():
        label += f" (others: {rest['observed']:,.0f} observed, {rest['fitted']:,.0f} fitted)"
        table = table.iloc[:-1]
    places = np.arange(len(table))
    ax.bar(places, table["observed"], color=style.FAINT, label="observed")
    ax.plot(
        places, table["fitted"], linestyle="", ms=5, label=f"fitted by {name}", **style.look(name)
    )
    if "low" in table:
        ax.vlines(places, table["low"], table["high"], color=style.COLOURS[name], linewidth=1)
    ax.set_xticks(places, table.index, rotation=90 if len(table) > 6 else 0, fontsize="small")
    ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel=label, ylabel="frequency")
    style.legend_above(ax)
    return ax


def _residuals(table: pd.DataFrame, name: str, ax: Axes | None) -> Axes:
    ax = style.prepared(ax)
    table = table[(table["observed"] > 0) | (table["fitted"] >= _LEAST_FITTED)]
    fitted = table["fitted"].clip(lower=_LEAST_FITTED)
    residuals = (table["observed"] - fitted) / np.sqrt(fitted)
    ax.axhspan(-2, 2, color=style.FAINT, alpha=0.3, linewidth=0, label="2 standard errors")
    ax.axhline(0, color=style.INK, linestyle=":", linewidth=1)
    ax.plot(fitted, residuals, ls="", ms=4, alpha=0.8, label="a cell", **style.look(name))
    style.log_count_axis(ax, fitted.min(), fitted.max())
    ax.set(xlabel=f"frequency fitted by {name}", ylabel="observed - fitted, in standard errors")
    style.legend_above(ax)
    return ax
