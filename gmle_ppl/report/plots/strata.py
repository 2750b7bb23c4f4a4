"""The strata themselves: their raw ratios, and where each fit moves them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gmle_ppl.comparison.baselines import collapse, naive
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import fits_of, require
from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.partition import cut_points
from gmle_ppl.samples.proportions import ProportionSample

_LONGEST_LINEAR_AXIS = 30
_LEAST_IN_CLASS, _MOST_CLASSES = 8, 25


def data(source: Comparison | ProportionSample, *, ax: Axes | None = None) -> Axes:
    """Plot X / K against K. A trend is why the naive and collapsed estimates differ.

    A bubble's area counts the strata that share its values, and the line joins the means of
    neighbouring K. For `Attempts` the horizontal axis is the call that was answered.

    Parameters
    ----------
    source
        `Strata`, `Attempts` or a result of `compare`.
    ax
        Where to draw.
    """
    sample = _proportions(source.sample if isinstance(source, Comparison) else source)
    calls = isinstance(sample, Attempts)
    cells = sample.cells.select(sample.cells["trials"] > 0)
    effort = cells["invited" if calls else "trials"]
    ratio = cells["successes"] / cells["trials"]
    bubbles = pd.Series(cells.counts).groupby([effort, ratio]).sum()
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
    for estimator, dashes in ((naive, "-"), (collapse, "--")):
        name = estimator.__name__
        colour = style.COLOURS[name]
        ax.axhline(estimator(sample).estimate, color=colour, linestyle=dashes, label=name, zorder=1)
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

    Strata with the same data share a marker, whose area counts them.

    Parameters
    ----------
    source
        A result of `compare`, `fit_gmle` or `fit_dp`.
    ax
        Where to draw.
    """
    fits = fits_of(source)
    sample = _proportions(source.sample)
    cells = sample.cells
    seen = cells["trials"] > 0
    ratio = cells["successes"][seen] / cells["trials"][seen]
    low, high = 0.0, float(ratio.max()) or 1.0
    raw = np.full(len(cells), empty_at := -0.14 * high)
    raw[seen] = ratio
    ax = style.prepared(ax)
    areas, entries = style.bubble_areas(cells.counts, 150), []
    for name, fit in fits.items():
        means = np.empty(len(cells))
        means[sample.cell_index] = fit.posterior_means()
        look = style.look(name)
        # The posterior's hollow markers leave the GMLE's visible beneath them.
        fill = "none" if name == "posterior" else look["color"]
        paint = {"marker": look["marker"], "alpha": 0.65}
        ax.scatter(raw, means, areas, facecolor=fill, edgecolor=look["color"], lw=0.8, **paint)
        entries.append((Line2D([], [], linestyle="", markerfacecolor=fill, **look), name))
    (diagonal,) = ax.plot([low, high], [low, high], ":", color=style.INK, linewidth=1)
    ticks = [
        t
        for t in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        if low <= t <= high * 1.001
    ]
    labels = {tick: f"{tick:g}" for tick in ticks}
    if not seen.all():
        labels[empty_at] = "silent" if isinstance(sample, Attempts) else "empty"
        ax.axvline(empty_at / 2, color=style.FAINT, linewidth=0.8)
    ax.set_xticks(list(labels), list(labels.values()))
    ax.set(xlabel="X / K", ylabel="estimated p")
    style.legend_above(ax, [*entries, (diagonal, "no shrinkage")])
    return ax


def _proportions(sample: object) -> ProportionSample:
    return require(sample, ProportionSample, "Strata or Attempts, or a result for them")
