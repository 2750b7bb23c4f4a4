"""The strata themselves: their raw ratios, where each fit moves them, and their frequencies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.findings import two_mixings
from gmle_ppl.data.sample import Sample
from gmle_ppl.intervals.cells import cut_points
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, fits_of, looks_of, require_columns

_LONGEST_LINEAR_AXIS = 30
_CROWD, _PLACES_ON_AN_AXIS = 300, 300
_LEAST_IN_CLASS, _MOST_CLASSES = 8, 25
_LEAST_FITTED, _MOST_BARS = 0.5, 31


def data(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot X / K against K. A trend sets the mean of the ratios apart from the pooled ratio.

    A bubble's area counts the strata that share its values, and the line joins the means of
    neighbouring K. For `Attempts` the horizontal axis is the call that was answered.

    Parameters
    ----------
    source
        `Strata`, `Attempts` or a result of `compare`.
    ax
        Where to draw.
    """
    sample = _proportions(source)
    calls, seen = sample.units == "people", sample.trials > 0
    effort, trials = (sample.attempts if calls else sample.trials)[seen], sample.trials[seen]
    ratio = sample.totals[seen] / trials
    bubbles = pd.Series(ratio).groupby([effort, _rounded(ratio)]).size()
    ax = style.prepared(ax)
    x, y = map(bubbles.index.get_level_values, (0, 1))
    ax.scatter(x, y, style.bubble_areas(bubbles), color=style.FAINT, alpha=0.6, linewidth=0)
    cuts = cut_points(effort, max(_LEAST_IN_CLASS, effort.size // _MOST_CLASSES))
    means = pd.DataFrame({"x": effort, "y": ratio}).groupby(np.searchsorted(cuts, effort)).mean()
    label = f"mean by {'call' if calls else 'K'}"
    ax.plot(means["x"], means["y"], "o-", color=style.INK, markersize=4, label=label)
    for name, label, dashes, height in (
        ("naive", "mean of X / K", "-", ratio.mean()),
        ("collapse", "all pooled", "--", np.average(ratio, weights=trials)),
    ):
        ax.axhline(height, color=style.COLOURS[name], linestyle=dashes, label=label, zorder=1)
    if effort.max() > _LONGEST_LINEAR_AXIS and effort.max() > 10 * effort.min():
        style.log_count_axis(ax, effort.min(), effort.max())
    else:
        ax.set_xlim(effort.min() - 0.6, effort.max() + 0.6)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    empty = np.count_nonzero(~seen)
    if calls:
        label, left_out = "the call that was answered", f" ({empty:,} people never answered)"
    else:
        label, left_out = "K, observations in the stratum", f" ({empty:,} more are empty)"
    ax.set(xlabel=label + (left_out if empty else ""), ylabel="outcome" if calls else "X / K")
    if sample.binary:
        ax.set_ylim(np.array([-0.07, 1.07]) * (ratio.max() or 1))
    style.legend_above(ax)
    return ax


def shrinkage(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each stratum's estimated p against its raw X / K, with the empty strata on the left.

    Strata at the same place share a marker, whose area counts them.

    Parameters
    ----------
    source
        A result of `compare`, or any fit.
    ax
        Where to draw.
    """
    rows = two_mixings(fits_of(source)) or [first_fit(source, "estimate")[0]]
    # A domain's own fit answers for its strata alone.
    means = {row: fits_of(source, whole=False)[row].posterior_means() for row in rows}
    return draw_shrinkage(_proportions(source), means, looks_of(source), ax)


def draw_shrinkage(
    sample: Any, means: Mapping[str, FloatArray], looks: Mapping[str, style.Look], ax: Axes | None
) -> Axes:
    """Draw each row's estimates for a sample's units."""
    seen = sample.trials > 0
    ratio = sample.totals[seen] / sample.trials[seen]
    low, high = 0.0, float(ratio.max(initial=0)) or 1.0
    low, high = (low, high) if sample.binary else (ratio.min(), ratio.max())
    raw = np.full(len(sample), empty_at := low - 0.14 * (high - low))
    raw[seen] = ratio
    ax = style.prepared(ax)
    entries: list[tuple[Line2D, str]] = []
    for name, values in means.items():
        bubbles, look = (
            pd.Series(raw).groupby([_rounded(raw), _rounded(values)]).size(),
            looks[name],
        )
        x, y = map(bubbles.index.get_level_values, (0, 1))
        # The second row's hollow markers leave the first's visible beneath them.
        fill = "none" if entries else look["color"]
        paint = {"marker": look["marker"], "alpha": 0.65 if len(bubbles) < _CROWD else 0.3}
        areas = style.bubble_areas(bubbles, 150)
        ax.scatter(x, y, areas, facecolor=fill, edgecolor=look["color"], lw=0.8, **paint)
        entries.append((Line2D([], [], linestyle="", markerfacecolor=fill, **look), name))
    (diagonal,) = ax.plot([low, high], [low, high], ":", color=style.INK, linewidth=1)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    labels = {tick: f"{tick:g}" for tick in ticks if low <= tick <= high * 1.001}
    if not seen.all():
        labels[empty_at] = "silent" if sample.units == "people" else "empty"
        ax.axvline((empty_at + low) / 2, color=style.FAINT, linewidth=0.8)
    ax.set_xticks(list(labels), list(labels.values()))
    ax.set(xlabel="X / K", ylabel="estimated p")
    style.legend_above(ax, [*entries, (diagonal, "no shrinkage")])
    return ax


def _proportions(source: Any) -> Any:
    if not isinstance(source, Sample):
        fits_of(source)  # refuses a contrast, and anything but a comparison or a fit
        source = source.sample
    if source.parameter != "p":
        raise ValueError(f"this plot needs Strata or Attempts; got {source.model}")
    return source


def _rounded(values: FloatArray) -> FloatArray:
    """Merge values that are too close for a plot to part."""
    step = (np.fmax.reduce(np.abs(values)) or 1) / _PLACES_ON_AN_AXIS
    return step * np.rint(values / step)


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
        name, fit = first_fit(source, "mixing")
        table = fit.predictive_check(rng=0)
        label, look = f"fitted by {name}", looks_of(source)[name]
    table = table.rename(columns={"expected": "fitted"})
    require_columns(table, ["observed", "fitted"], "Posterior.predictive_check")
    are_named = not isinstance(table.index, pd.RangeIndex)
    draw = _bars if are_named and len(table) <= _MOST_BARS else _residuals
    return draw(table, label, look, style.prepared(ax))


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
