"""Fitted mixing distributions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from scipy.ndimage import gaussian_filter

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.findings import two_mixings
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import (
    first_fit,
    fits_of,
    looks_of,
    rate_label,
)

_BINS, _LEAST_BLUR, _MOST_BLUR = 120, 4.5, 10.0
# The opacity of the smallest region that holds each share of the weight.
_REGIONS = {0.95: 0.2, 0.8: 0.5, 0.5: 0.9}
# A distribution is drawn atom by atom if this few atoms hold nearly all of it.
_FEW_ATOMS, _NEARLY_ALL = 40, 0.995
type Limits = dict[str, tuple[float, float]]


def mixing(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot one mixing distribution G.

    One with few atoms is drawn as bubbles. Otherwise it is smoothed, and the smallest regions that
    hold 50%, 80% and 95% of it are shaded. One with a single parameter is drawn as spikes.

    Parameters
    ----------
    source
        A result of `fit_gmle` or `fit_dp`, or a distribution such as an interval's `low_mixing`.
        Of a comparison, it draws the first row that has a G; see `mixings`.
    ax
        Where to draw.
    """
    if isinstance(source, xr.DataArray):
        if source.dims != ("atom",) or len(source.coords) not in (1, 2):
            raise ValueError("a distribution needs weights along 'atom', with 1 or 2 coordinates")
        return _draw(source, "G", style.look("gmle")["color"], _limits([source]), {}, ax)
    name, fit = first_fit(source, "mixing")
    return draw_mixings({name: fit.mixing}, looks_of(source), fit.sample, [ax])[0]


def mixings(result: Any, *, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Plot the G of two rows, on the same scales: by default, the GMLE's and the posterior's.

    Parameters
    ----------
    result
        From `compare`. If it has no posterior, the next row with a G takes the second place.
    ax
        A pair of Axes.
    """
    if len(found := two_mixings(fits_of(result))) < 2:
        raise ValueError("this plot needs two rows that have a G; mixing draws one")
    pair = style.new_axes((9.0, 3.7), 2) if ax is None else ax
    if np.shape(pair) != (2,):  # type: ignore[arg-type]
        raise ValueError("ax must be a pair of matplotlib Axes")
    return draw_mixings(found, looks_of(result), result.sample, pair)


def draw_mixings(
    found: Mapping[str, xr.DataArray], looks: Mapping[str, style.Look], sample: Any, axes: Any
) -> list[Axes]:
    """Draw each row's G on Axes of its own, all with the same scales."""
    limits, labels = _limits(list(found.values())), {"rate": rate_label(sample)}
    drawn = [
        _draw(weights, name, looks[name]["color"], limits, labels, ax)
        for (name, weights), ax in zip(found.items(), axes, strict=True)
    ]
    # Atoms get a margin, and may lie beyond the limits; shaded regions do neither.
    ends = np.array([[each.get_xlim(), each.get_ylim()] for each in drawn])
    xlim, ylim = zip(ends.min(axis=(0, 2)), ends.max(axis=(0, 2)), strict=True)
    for each in drawn:
        each.set(xlim=xlim, ylim=ylim)
    return drawn


def _limits(distributions: Sequence[xr.DataArray]) -> Limits:
    """Ranges that hold nearly all the weight, so that a far tail cannot squeeze the rest."""
    limits = {}
    for name in sorted(map(str, distributions[0].coords), key=lambda name: name == "p"):
        ends = [
            np.quantile(g[name].values, [0.02, 0.98], weights=g.values, method="inverted_cdf")
            for g in distributions
        ]
        low, high = np.min(ends), np.max(ends)
        # The axis starts from 0 unless all the weight is huddled far from there.
        low = 2 * low - high if 0.75 * high < low < high else min(low, 0)
        largest = max(float(g[name].max()) for g in distributions)
        high = min(high + 0.15 * (high - low), largest)
        is_chance = low >= 0 and largest <= 1
        limits[name] = float(low), 1.0 if high == low or (is_chance and high > 0.6) else float(high)
    return limits


def _draw(
    weights: xr.DataArray,
    name: str,
    colour: str,
    limits: Limits,
    labels: dict[str, str],
    ax: Axes | None,
) -> Axes:
    ax = style.prepared(ax)
    nodes = [weights[parameter].values for parameter in limits]
    heaviest = np.argsort(weights.values)[::-1][:_FEW_ATOMS]
    shown = {"xlabel": "", "ylabel": "weight"}
    shown |= {key: labels.get(each, each) for key, each in zip(shown, limits, strict=False)}
    entries: list[tuple[Any, str]]
    if len(nodes) == 1:
        entries = [(ax.vlines(nodes[0], 0, weights.values, color=colour, linewidth=2), name)]
        ax.set_ylim(bottom=0)
    elif weights.values[heaviest].sum() > _NEARLY_ALL:
        heaviest = heaviest[weights.values[heaviest] > 1e-3]
        x, y = (values[heaviest] for values in nodes)
        ax.scatter(x, y, 900 * weights.values[heaviest], color=colour, alpha=0.7, linewidth=0)
        ax.update_datalim(np.transpose(list(limits.values())))
        ax.margins(0.08)
        entries = [(Patch(color=colour, alpha=0.7), f"{name}: area is weight")]
    else:
        _shade_regions(ax, nodes, weights.values, list(limits.values()), colour)
        entries = [
            (Patch(facecolor=to_rgba(colour, alpha)), f"{share:.0%}")
            for share, alpha in reversed(_REGIONS.items())
        ]
        entries[0] = entries[0][0], f"{name}: densest {entries[0][1]}"
    ax.set(**shown)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    style.legend_above(ax, entries)
    return ax


def _shade_regions(
    ax: Axes,
    nodes: Sequence[FloatArray],
    weights: FloatArray,
    limits: Sequence[tuple[float, float]],
    colour: str,
) -> None:
    mass = np.histogram2d(nodes[0], nodes[1], _BINS, limits, weights=weights)[0]
    density = gaussian_filter(mass, [_blur(mass.sum(axis=other)) for other in (1, 0)])
    outside = [1 - share for share in _REGIONS]
    levels = np.quantile(density, outside, weights=density, method="inverted_cdf")
    # Contour levels must differ, even where the density is level.
    levels = np.append(levels, density.max()) * (1 + 1e-9 * np.arange(len(levels) + 1))
    colours = [to_rgba(colour, alpha) for alpha in _REGIONS.values()]
    ax.contourf(*(np.linspace(*ends, _BINS) for ends in limits), density.T, levels, colors=colours)


def _blur(marginal: FloatArray) -> float:
    """A kernel width, in bins, at which the grid's own nodes do not show as stripes."""
    occupied = np.flatnonzero(marginal > 0.03 * marginal.max())
    spacing = np.quantile(np.diff(occupied), 0.8) if occupied.size > 1 else 0
    return float(np.clip(0.6 * spacing, _LEAST_BLUR, _MOST_BLUR))
