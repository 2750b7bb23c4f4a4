"""What each covariate does to response and to p."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.intervals import draw_intervals
from gmle_ppl.report.plots.sources import fits_of, require_columns

_LINKS: dict[str, style.Look] = {
    "response": {"color": "#B85000", "marker": "s"},
    "p": {"color": "#332288", "marker": "o"},
}
_LONGEST_LEVEL = 14


def effects(source: Any, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot how each term shifts response and p, on the log scale of their links.

    A term that moves both is a source of bias, which the regression removes.

    Parameters
    ----------
    source
        A result of `compare`, a fit, or the table in ``result.effects``.
    term
        One term, to draw a row for each of its levels, with two standard errors. Without it each
        term gets a row, in which a point is a level and the outermost are named.
    ax
        Where to draw.
    """
    table = _table(source)
    terms = table.index.unique("term").tolist()
    if term is not None and term not in terms:
        raise ValueError(f"term must be one of {terms}; got {term!r}")
    if term is None:
        ax = style.prepared(ax, (6.8, min(1.3 + 0.42 * len(terms), 200)))
        labels, entries = terms, _draw_terms(ax, table)
    else:
        levels = table.xs(term, level="term")
        ax = style.prepared(ax, style.size_for_rows(len(levels), len(_LINKS)))
        labels, entries = levels.index.tolist(), _draw_levels(ax, levels)
    ax.axvline(0, color=style.FAINT, linewidth=1, zorder=1)
    style.shade_alternate_rows(ax, len(labels))
    style.label_rows(ax, labels)
    style.legend_above(ax, zip(entries, [f"effect on {link}" for link in _LINKS], strict=True))
    ax.set_xlabel("shift in log odds or log rate")
    return ax


def _table(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        require_columns(source, ["response", "response_sd", "p", "p_sd"], "result.effects")
        return source
    for row in fits_of(source, "effects"):
        if (table := row.fit.effects()) is not None:
            return table
    raise ValueError("this plot needs a fit with terms, which come from keys, size or kappa")


def _draw_terms(ax: Axes, table: pd.DataFrame) -> list[Any]:
    rows = pd.factorize(table.index.get_level_values("term"))[0]
    levels, entries = table.index.get_level_values("level"), []
    for (link, look), offset in zip(_LINKS.items(), (-0.21, 0.21), strict=True):
        shifts = pd.Series(table[link].to_numpy())
        entries += ax.plot(shifts, rows + offset, ls="", ms=4.5, alpha=0.6, mew=0, **look)
        by_term = shifts.dropna().groupby(pd.Series(rows))
        for ends, side, gap in ((by_term.idxmin(), "right", -5), (by_term.idxmax(), "left", 5)):
            for row, end in ends.items():
                ax.annotate(
                    style.short(levels[end], _LONGEST_LEVEL),
                    (shifts[end], row + offset),
                    (gap, 0),
                    textcoords="offset points",
                    ha=side,
                    va="center",
                    fontsize="x-small",
                    color=look["color"],
                    **style.LITERAL,
                )
    ax.margins(x=0.22)
    return entries


def _draw_levels(ax: Axes, levels: pd.DataFrame) -> list[Any]:
    entries = []
    for (link, look), offset in zip(_LINKS.items(), style.row_offsets(len(_LINKS)), strict=True):
        shift, margin = levels[link], 2 * levels[f"{link}_sd"]
        ends = pd.DataFrame({"estimate": shift, "low": shift - margin, "high": shift + margin})
        entries.append(draw_intervals(ax, ends, np.arange(len(levels)) + offset, look))
    return entries
