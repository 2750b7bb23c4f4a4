"""Rows of estimates with their intervals: methods, domains, effects and studies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gmle_ppl.comparison.result import Comparison
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import (
    first_fit,
    looks_of,
    require,
    require_columns,
    target_label,
)
from gmle_ppl.report.tables import domain_rows, domain_summary, percent

_MOST_FOR_EVERY_ROW = 15
_LINKS: dict[str, style.Look] = {
    "response": {"color": "#B85000", "marker": "s"},
    "p": {"color": "#332288", "marker": "o"},
}
_LONGEST_LEVEL = 14
_METRICS = {
    "rmse": "root mean squared error",
    "bias": "bias",
    "mean": "mean estimate",
    "spread": "standard deviation",
    "coverage": "coverage",
    "width": "interval width",
    "domain_rmse": "domains' root mean squared error",
    "domain_coverage": "domains' coverage",
    "domain_width": "domains' interval width",
}


def estimates(result: Comparison, *, truth: float | None = None, ax: Axes | None = None) -> Axes:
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
    table, looks = require(result).table, looks_of(result)
    ax = style.prepared(ax, (6.0, 1.2 + 0.34 * len(table)))
    for row, name in enumerate(table.index):
        draw_intervals(ax, table.loc[[name]], [row], looks[name], linewidth=2.5, markersize=8)
    style.label_rows(ax, [f"{n} (failed)" if n in result.failed else n for n in table.index])
    label_estimates(ax, result)
    if truth is not None:
        ax.axvline(truth, color=style.INK, linestyle="--", linewidth=1, label="truth", zorder=1)
        style.legend_above(ax)
    return ax


def domains(
    result: Comparison,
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
    if not require(result).domains:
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
    label_estimates(ax, result)
    style.shade_alternate_rows(ax, order.size)
    style.label_rows(ax, summary.lead.index[order])
    style.legend_above(ax, entries)
    return ax


def label_estimates(ax: Axes, result: Comparison) -> None:
    """Name the axis of a result's estimates, and draw a line where a contrast's arms are equal."""
    label = f"{target_label(result)}, with {percent(result.confidence_level)} interval"
    ax.set_xlabel(label)
    if result.null_value is not None:
        ax.axvline(result.null_value, color=style.FAINT, linewidth=1, zorder=1)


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
    is_table = isinstance(source, pd.DataFrame)
    table = source if is_table else first_fit(source, "effects")[1].effects()
    require_columns(table, ["response", "response_sd", "p", "p_sd"], "result.effects")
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


def study(results: xr.Dataset, *, metric: str = "rmse", ax: Axes | None = None) -> Axes:
    """Plot one summary of a study for each design and estimator, with two Monte Carlo errors.

    Parameters
    ----------
    results
        From `simulation.run_study`, or a selection of its designs and estimators.
    metric
        "rmse", "bias", "mean", "spread", "coverage" or "width", or with `by` "domain_rmse",
        "domain_coverage" or "domain_width". Estimators without one are left out.
    ax
        Where to draw.
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {list(_METRICS)}; got {metric!r}")
    require(results, xr.Dataset, "run_study")
    if metric not in results or set(results[metric].dims) != {"design", "estimator"}:
        raise ValueError(f"results must hold {metric!r} by design and estimator, as run_study's do")
    value, margin = results[metric], 2 * results[f"{metric}_mcse"]
    ends = xr.Dataset({"estimate": value, "low": value - margin, "high": value + margin})
    if metric != "bias" and metric != "mean":
        ends = ends.clip(0, 1 if metric.endswith("coverage") else None)
    names = value.dropna("estimator", how="all")["estimator"].values.tolist()
    if not names:
        raise ValueError(f"no estimator in this study has a {metric}")
    designs = results["design"].values
    ax = style.prepared(ax, style.size_for_rows(len(designs), len(names)))
    looks = style.looks({name: style.COLOURS.get(name) for name in results["estimator"].values})
    entries = []
    for name, offset in zip(names, style.row_offsets(len(names)), strict=True):
        rows = [row + offset for row in range(len(designs))]
        table = ends.sel(estimator=name).to_dataframe()
        entries.append((draw_intervals(ax, table, rows, looks[name]), name))
    if not metric.endswith(("mean", "coverage")):
        ax.axvline(0, color=style.INK, linewidth=0.8)
    style.shade_alternate_rows(ax, len(designs))
    style.label_rows(ax, designs)
    style.legend_above(ax, entries)
    ax.set_xlabel(f"{_METRICS[metric]}, with two Monte Carlo errors")
    return ax


def study_by_size(results: xr.Dataset, *, metric: str = "rmse", ax: Axes | None = None) -> Axes:
    """Plot each domain's score in a study against its mean number of observations.

    A point is one domain of one design. A line joins the scores of domains of similar size.

    Parameters
    ----------
    results
        From `simulation.run_study` with ``by=``, or a selection of its designs and estimators.
    metric
        "rmse", "coverage" or "width".
    ax
        Where to draw.
    """
    if metric not in ("rmse", "coverage", "width"):
        raise ValueError(f"metric must be 'rmse', 'coverage' or 'width'; got {metric!r}")
    if (column := f"{metric}_by_domain") not in require(results, xr.Dataset, "run_study"):
        raise ValueError("this study has no domains; pass by= to run_study")
    table = results[[column, "observations"]].to_dataframe().reset_index().dropna()
    if table.empty:
        raise ValueError(f"no estimator in this study has a {metric}")
    ax, power = style.prepared(ax), 2 if metric == "rmse" else 1
    names = np.atleast_1d(results["estimator"]).tolist()
    looks = style.looks({name: style.COLOURS.get(name) for name in names})
    table["band"] = np.floor(np.log2(1 + table["observations"]))
    entries = []
    for name, rows in table.groupby("estimator", sort=False):
        ax.plot(rows["observations"], rows[column], ls="", ms=3, alpha=0.3, mew=0, **looks[name])
        sizes = rows["observations"].groupby(rows["band"]).mean()
        scores = (rows[column] ** power).groupby(rows["band"]).mean() ** (1 / power)
        entries.append((ax.plot(sizes, scores, ms=5, lw=1.8, **looks[name])[0], name))
    ax.set_xscale("symlog", linthresh=1, subs=range(2, 10))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="mean observations in the domain", ylabel=_METRICS[metric], ylim=(0, None))
    style.legend_above(ax, entries)
    return ax
