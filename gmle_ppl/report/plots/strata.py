"""The strata themselves: their raw ratios, and where each fit moves them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gmle_ppl._types import FloatArray
from gmle_ppl.data.partition import cut_points
from gmle_ppl.data.proportions import ProportionSample, responses
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, one_sample, require, two_fits

_LONGEST_LINEAR_AXIS = 30
_CROWD, _PLACES_ON_AN_AXIS = 300, 300
_LEAST_IN_CLASS, _MOST_CLASSES = 8, 25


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
    calls = hasattr(sample, "attempts")
    cells = sample.cells.select(sample.cells["trials"] > 0)
    effort = cells["invited"] if calls else responses(cells)
    ratio = cells["successes"] / cells["trials"]
    bubbles = pd.Series(cells.counts).groupby([effort, _rounded(ratio)]).sum()
    ax = style.prepared(ax)
    ax.scatter(
        bubbles.index.get_level_values(0),
        bubbles.index.get_level_values(1),
        s=style.bubble_areas(bubbles),
        color=style.FAINT,
        alpha=0.6,
        linewidth=0,
    )
    least = max(_LEAST_IN_CLASS, int(cells.counts.sum()) // _MOST_CLASSES)
    cuts = cut_points(np.repeat(effort, cells.counts.astype(int)), least)
    classes = np.searchsorted(cuts, effort)
    means = [
        np.bincount(classes, cells.counts * values) / np.bincount(classes, cells.counts)
        for values in (effort, ratio)
    ]
    ax.plot(
        *means, "o-", color=style.INK, markersize=4, label=f"mean by {'call' if calls else 'K'}"
    )
    for name, label, dashes, weights in (
        ("naive", "mean of X / K", "-", cells.counts),
        ("collapse", "all pooled", "--", cells.counts * cells["trials"]),
    ):
        height = np.average(ratio, weights=weights)
        ax.axhline(height, color=style.COLOURS[name], linestyle=dashes, label=label, zorder=1)
    if effort.max() > _LONGEST_LINEAR_AXIS and effort.max() > 10 * effort.min():
        style.log_count_axis(ax, effort.min(), effort.max())
    else:
        ax.set_xlim(effort.min() - 0.6, effort.max() + 0.6)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    empty = np.count_nonzero(sample.trials == 0)
    if calls:
        label, left_out = "the call that was answered", f" ({empty:,} people never answered)"
    else:
        label, left_out = "K, observations in the stratum", f" ({empty:,} more are empty)"
    ax.set(xlabel=label + (left_out if empty else ""), ylabel="outcome" if calls else "X / K")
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
    rows = two_fits(source, "mixing") or [first_fit(source, "posterior_means")]
    sample = _proportions(source)
    seen = sample.trials > 0
    ratio = sample.successes[seen] / sample.trials[seen]
    low, high = 0.0, float(ratio.max(initial=0)) or 1.0
    raw = np.full(len(sample), empty_at := -0.14 * high)
    raw[seen] = ratio
    ax = style.prepared(ax)
    entries: list[tuple[Line2D, str]] = []
    for name, fit, look in rows:
        # A domain's own fit answers for its strata alone.
        means = getattr(source, "fits", {name: fit})[name].posterior_means()
        bubbles = pd.Series(raw).groupby([_rounded(raw), _rounded(means)]).size()
        x, y = map(bubbles.index.get_level_values, (0, 1))
        # The second row's hollow markers leave the first's visible beneath them.
        fill = "none" if entries else look["color"]
        paint = {"marker": look["marker"], "alpha": 0.65 if len(bubbles) < _CROWD else 0.3}
        areas = style.bubble_areas(bubbles, 150)
        ax.scatter(x, y, areas, facecolor=fill, edgecolor=look["color"], lw=0.8, **paint)
        entries.append((Line2D([], [], linestyle="", markerfacecolor=fill, **look), name))
    (diagonal,) = ax.plot([low, high], [low, high], ":", color=style.INK, linewidth=1)
    ticks = [
        t
        for t in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        if low <= t <= high * 1.001
    ]
    labels = {tick: f"{tick:g}" for tick in ticks}
    if not seen.all():
        labels[empty_at] = "silent" if hasattr(sample, "attempts") else "empty"
        ax.axvline(empty_at / 2, color=style.FAINT, linewidth=0.8)
    ax.set_xticks(list(labels), list(labels.values()))
    ax.set(xlabel="X / K", ylabel="estimated p")
    style.legend_above(ax, [*entries, (diagonal, "no shrinkage")])
    return ax


def _proportions(source: Any) -> ProportionSample:
    sample = getattr(one_sample(source), "sample", source)
    return require(sample, ProportionSample, "Strata or Attempts, or a result for them")


def _rounded(values: FloatArray) -> FloatArray:
    """Merge values that are too close for a plot to part."""
    step = (np.fmax.reduce(np.abs(values)) or 1) / _PLACES_ON_AN_AXIS
    return step * np.rint(values / step)
