"""How the answer depends on what is assumed: of the unobserved, of response and of G."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from gmle_ppl.comparison.findings import Tipping
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.intervals import draw_intervals, label_estimates
from gmle_ppl.report.plots.sources import (
    first_fit,
    looks_of,
    rate_label,
    require_columns,
    target_label,
)
from gmle_ppl.report.tables import ENDS, INTERVAL, percent

_OPPOSED_ODDS = "treated arm's odds ratio (control: its inverse)"
_ODDS = "odds among the unobserved over the observed"


def ladder(result: Any, *, table: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """Plot the estimate and its interval under each assumption, the weakest at the top.

    Parameters
    ----------
    result
        From `compare` or `contrast`.
    table
        The rungs to draw. The default is ``result.ladder()``.
    ax
        Where to draw.
    """
    look = looks_of(result)[result.leading]
    table = result.ladder() if table is None else table
    require_columns(table, INTERVAL, "result.ladder")
    ax = style.prepared(ax, (6.8, 1.0 + 0.48 * len(table)))
    draw_intervals(ax, table, range(len(table)), look, linewidth=2.5, markersize=7)
    for row in np.flatnonzero(table[INTERVAL].isna().all(axis=1)).tolist():
        place = ax.get_yaxis_transform()
        ax.text(0.5, row, "rejected by the data", ha="center", va="center", transform=place)
    style.label_rows(ax, table.index, wrapped=True)
    ax.tick_params(axis="y", labelsize="small")
    label_estimates(ax, result)
    return ax


def tipping_point(
    result: Any, value: float | None = None, *, estimator: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the estimate and its interval against the odds ratio, and mark where it is `value`.

    Parameters
    ----------
    result
        From `compare` or `contrast`. In a contrast the control arm gets the inverse ratio.
    value
        The value that would change the finding. For a contrast the default is no effect.
    estimator
        A row of the table. The default is the leading one.
    ax
        Where to draw.
    """
    colour = _colour(result, estimator)
    return draw_tipping(result, Tipping.of(result, value, estimator), colour, ax)


def draw_tipping(result: Any, tipping: Tipping, colour: str, ax: Axes | None) -> Axes:
    """Draw a result's curve against the odds ratio."""
    value, tip, curve = tipping
    reach = curve.index[-1]
    ax = style.prepared(ax)
    ax.plot(curve.index, curve["estimate"], color=colour, linewidth=2, label="estimate")
    band = f"{percent(result.confidence_level)} interval"
    ax.fill_between(curve.index, *curve[ENDS].T.values, color=colour, alpha=0.25, lw=0, label=band)
    ax.axvline(1, color=style.FAINT, linewidth=1, zorder=0)
    if value is not None and tip is not None:
        ax.axhline(value, color=style.INK, linestyle="--", linewidth=1)
        if 1 / reach <= tip.estimate <= reach:
            label = f"tips at {tip.estimate:.2f}"
            ax.plot(tip.estimate, value, "o", color=style.INK, label=label)
    ax.set(xscale="log", xlim=(1 / reach, reach), ylabel=target_label(result))
    _ratio_ticks(ax.xaxis, reach)
    ax.set_xlabel(_OPPOSED_ODDS if result.arms else _ODDS)
    style.legend_above(ax)
    return ax


def tipping_map(
    result: Any, value: float | None = None, *, estimator: str | None = None, ax: Axes | None = None
) -> Axes:
    """Map, over each arm's odds ratio, where a contrast's interval lies above or below `value`.

    Parameters
    ----------
    result
        From `contrast`.
    value
        The value that would change the finding. The default is no effect.
    estimator
        A row of the table. The default is the leading one.
    ax
        Where to draw.
    """
    colour = _colour(result, estimator)
    if not result.arms:
        raise ValueError("this plot needs a result of contrast; tipping_point draws one sample")
    value = result.null_value if value is None else value
    return draw_map(result.tipping_map(estimator), value, colour, ax)


def draw_map(table: pd.DataFrame, value: float, colour: str, ax: Axes | None) -> Axes:
    """Draw the table that a contrast's `tipping_map` returns."""
    grids = {name: table[name].unstack("treated") for name in INTERVAL}
    axes = grids["estimate"].columns.to_numpy(float), grids["estimate"].index.to_numpy(float)
    # Contours are interpolated along straight lines, which suits the logarithms of the ratios.
    x, y = map(np.log, axes)
    ax, entries = style.prepared(ax, (5.6, 4.6)), list[tuple[Any, str]]()
    for side, margin, shade in (
        ("above", grids["low"] - value, to_rgba(colour, 0.35)),
        ("below", value - grids["high"], to_rgba(style.FAINT, 0.7)),
    ):
        if (margin > 0).any(axis=None):
            ax.contourf(x, y, margin.clip(upper=1e300), [0, np.inf], colors=[shade])
            entries.append((Patch(facecolor=shade), f"interval {side} {value:g}"))
    estimates = np.ma.masked_invalid(grids["estimate"].to_numpy())
    lines = ax.contour(x, y, estimates, 7, colors=style.INK, linewidths=0.4, linestyles="-")
    ax.clabel(lines, [level for level in lines.levels if level != value], fontsize="x-small")
    if estimates.min() < value < estimates.max():
        ax.contour(x, y, estimates, [value], colors=style.INK, linewidths=1.8, linestyles="-")
        entries.append((Line2D([], [], color=style.INK, linewidth=1.8), f"estimate is {value:g}"))
    (centre,) = ax.plot(0, 0, "o", color=colour, markeredgecolor="white", markersize=8)
    for axis, arm in ((ax.xaxis, "treated"), (ax.yaxis, "control")):
        _ratio_ticks(axis, float(axes[0].max()), logged=True)
        axis.set_label_text(f"odds ratio in the {arm} arm")
    style.legend_above(ax, [*entries, (centre, "no hidden bias")])
    return ax


def _colour(result: Any, estimator: str | None) -> str:
    looks = looks_of(result)
    if estimator is not None and estimator not in looks:
        raise ValueError(f"estimator must be one of {list(looks)}; got {estimator!r}")
    return looks[result.leading if estimator is None else estimator]["color"]


def _ratio_ticks(axis: Axis, reach: float, *, logged: bool = False) -> None:
    """Label an axis 1/4, 1/2, 1, 2, 4. It is `logged` if its values are the ratios' logarithms."""
    base = 2 if reach < 16 else 4 if reach < 100 else 10
    steps = int(np.log(reach) / np.log(base) + 1e-9)
    powers = np.arange(-steps, steps + 1)
    labels = [f"1/{base**-power}" if power < 0 else f"{base**power}" for power in powers.tolist()]
    axis.set_ticks(powers * np.log(base) if logged else float(base) ** powers, labels)
    axis.set_minor_locator(NullLocator())


def response_floor(
    source: Any,
    *,
    min_rates: ArrayLike | None = None,
    relative: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the profile interval against an assumed floor on every stratum's response.

    Parameters
    ----------
    source
        A result of `compare`, whose confidence level is used, or of `fit_gmle`, for 95%.
    min_rates, relative
        The floors, as in `GMLEFit.sensitivity`. Crosses mark those that the data reject.
    ax
        Where to draw.
    """
    name, fit = first_fit(source, "gmle")
    level = source.confidence_level if isinstance(source, Comparison) else 0.95
    if fit.sample.parameter != "p":
        raise ValueError(f"this plot needs a model with a response rate, not {fit.sample.model}")
    table = fit.sensitivity(min_rates, relative=relative, confidence_level=level).sort_index()
    ax, colour = style.prepared(ax), looks_of(source)[name]["color"]
    label = f"{percent(level)} profile interval"
    ax.fill_between(
        table.index, table["low"], table["high"], color=colour, alpha=0.25, lw=0, label=label
    )
    ax.plot(table.index, table[["low", "high"]], "o-", color=colour, markersize=3, linewidth=1)
    ax.axhline(fit.estimate, color=colour, linestyle="--", linewidth=1, label="estimate")
    if len(rejected := table.index[table["rejected"]]):
        heights = [fit.estimate] * len(rejected)
        ax.plot(rejected, heights, "x", color=style.INK, label="rejected by the data")
    floor = "share of the predicted response" if relative else rate_label(fit.sample)
    ax.set(xlabel=f"assumed least {floor}", ylabel=target_label(fit))
    style.legend_above(ax)
    return ax


def prior_sensitivity(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the posterior's estimate and 95% interval under several priors.

    Parameters
    ----------
    source
        The table from `Posterior.sensitivity`. Given a result of `compare` or `fit_dp`, the
        plot makes that table, which refits under five nearby priors.
    ax
        Where to draw.
    """
    if isinstance(source, pd.DataFrame):
        table = source
    else:
        seed = source.seed if isinstance(source, Comparison) else 0
        table = first_fit(source, "prior")[1].sensitivity(rng=seed)
    require_columns(table, ["estimate", "low", "high", "converged"], "Posterior.sensitivity")
    ax = style.prepared(ax, (6.0, 1.2 + 0.35 * len(table)))
    draw_intervals(ax, table, range(len(table)), style.look("posterior"), linewidth=2, markersize=6)
    ax.axvline(table["estimate"].iloc[0], color=style.FAINT, linewidth=1, zorder=1)
    passed = table["converged"].items()
    style.label_rows(ax, [name if ok else f"{name} (not converged)" for name, ok in passed])
    ax.set_xlabel("posterior mean, with 95% interval")
    return ax
