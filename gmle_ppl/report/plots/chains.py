"""ArviZ's trace and rank plots of the target, on any Axes."""

import warnings
from collections.abc import Callable
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, target_label

# None is an estimator's colour, so that a chain cannot be mistaken for one.
_CHAIN_COLOURS = ["#882255", "#CC6677", "#332288", "#999933"]


def trace(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each chain's draws of the target, by ``arviz.plot_trace``. They should overlap.

    Parameters
    ----------
    source
        A result of `compare` or `fit_dp`.
    ax
        Where to draw.
    """
    posterior = first_fit(source, "trace").fit
    import arviz_plots

    ax = _draw(arviz_plots.plot_trace, posterior, ax, {"trace": {"width": 0.5, "alpha": 0.7}})
    ax.set(xlabel="draw, with a colour for each chain", ylabel=target_label(posterior))
    return ax


def rank(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each chain's ranks of the target, by ``arviz.plot_rank``. They should stay near 0.

    Parameters
    ----------
    source
        A result of `compare` or `fit_dp`, with two chains or more.
    ax
        Where to draw.
    """
    posterior = first_fit(source, "trace").fit
    if posterior.trace["posterior"].sizes["chain"] < 2:
        raise ValueError("a rank plot compares chains, and this posterior has only one")
    import arviz_plots

    # The envelope is drawn for thinned draws, so autocorrelation alone raises no alarm.
    ax = _draw(arviz_plots.plot_rank, posterior, ax, {"remove_axis": False}, method="envelope")
    ax.set(xlabel="fractional rank, with a colour for each chain", ylabel="ECDF minus uniform")
    return ax


def _draw(
    plot: Callable[..., Any],
    posterior: Any,
    ax: Axes | None,
    visuals: dict[str, Any],
    **options: Any,
) -> Axes:
    from arviz_plots import PlotCollection

    ax = style.prepared(ax)
    aim = posterior.sample.target
    values = posterior.target_draws(aim, aim.central_odds_ratio)[..., 0]
    places = {"chain": range(values.shape[0]), "draw": range(values.shape[1])}
    draws = xr.Dataset({"mean_p": (tuple(places), values)}, places)
    canvas = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": ((), ax.figure)}), "plot": xr.Dataset({"mean_p": ((), ax)})}
    )
    aes = {"color": ["chain"], "overlay": ["chain"]}
    collection = PlotCollection(draws, canvas, aes=aes, backend="matplotlib", color=_CHAIN_COLOURS)
    with warnings.catch_warnings():
        # ArviZ's own use of xarray raises these, and the caller can do nothing about them.
        warnings.simplefilter("ignore", FutureWarning)
        visuals = {"title": False, **visuals}
        plot(
            xr.DataTree.from_dict({"posterior": draws}),
            var_names=["mean_p"],
            plot_collection=collection,
            visuals=visuals,
            **options,
        )
    return ax
