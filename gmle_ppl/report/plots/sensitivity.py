"""How the answer moves with a floor on response, and with the prior."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.intervals import draw_intervals
from gmle_ppl.report.plots.sources import first_fit, rate_label, require_columns, target_label
from gmle_ppl.report.tables import percent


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
    _, fit, look = first_fit(source, "identified_range")
    level = getattr(source, "confidence_level", 0.95)
    if "rate" not in fit.sample.parameters or fit.sample.parameter == "rate":
        raise ValueError(f"this plot needs a model with a response rate, not {fit.sample.model}")
    table = fit.sensitivity(min_rates, relative=relative, confidence_level=level).sort_index()
    ax, colour = style.prepared(ax), look["color"]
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
        table = first_fit(source, "prior").fit.sensitivity(rng=getattr(source, "seed", 0))
    require_columns(table, ["estimate", "low", "high", "converged"], "Posterior.sensitivity")
    ax = style.prepared(ax, (6.0, 1.2 + 0.35 * len(table)))
    draw_intervals(ax, table, range(len(table)), style.look("posterior"), linewidth=2, markersize=6)
    ax.axvline(table["estimate"].iloc[0], color=style.FAINT, linewidth=1, zorder=1)
    passed = table["converged"].items()
    style.label_rows(ax, [name if ok else f"{name} (not converged)" for name, ok in passed])
    ax.set_xlabel("posterior mean, with 95% interval")
    return ax
