"""The posterior of the target, beside its prior and its likelihood, and its chains."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.domains import DomainFit
from gmle_ppl.comparison.findings import SHARE, comparisons, own_draws, quantity_of
from gmle_ppl.fit import Fit
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.intervals.profile import profile_curve
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import first_fit, fits_of, looks_of, require, target_label

_MOST_DRAWS = 10_000
_WIDEST_LEVEL = 0.9991
# None is an estimator's colour, so that a chain cannot be mistaken for one.
_CHAIN_COLOURS = ["#882255", "#CC6677", "#332288", "#999933"]


def uncertainty(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the posterior of the target over its prior and its profile likelihood.

    The likelihood and the posterior are scaled to a height of 1, and the prior is on the
    posterior's scale. Where the likelihood is flat, the posterior's shape comes from the prior.

    Parameters
    ----------
    source
        A result of `compare`, `contrast`, `fit_gmle` or `fit_dp`. The plot shows what it holds.
    ax
        Where to draw.
    """
    is_fit = isinstance(source, Fit)
    first = source if is_fit else next(iter(comparisons(require(source)).values()))
    profiled = [(row, fit) for row, fit in fits_of(first).items() if isinstance(fit, GMLEFit)]
    sampled = [row for row, fit in fits_of(first).items() if fit.trace is not None]
    if not profiled and not sampled:
        raise ValueError("this plot needs a GMLE or a posterior, and the result has neither")
    ax, looks, reach = style.prepared(ax), looks_of(first), []
    bounds = (SHARE if is_fit else quantity_of(source)).bounds
    for row, fit in profiled[:1]:
        interval_at = fit.interval if is_fit else partial(source.interval, estimator=row)
        if not np.isfinite(interval_at(_WIDEST_LEVEL).width):
            raise ValueError("this plot needs a bounded interval, and the data leave it open")
        values, height = profile_curve(interval_at)
        ax.plot(
            values, height, color=looks[row]["color"], lw=2, label="profile likelihood", zorder=3
        )
        reach += [values[0], values[-1]]
    for row in sampled[:1]:
        draws, prior_draws = _draws(source, row)
        if draws is None:
            continue
        reach += np.quantile(draws, [0.001, 0.999]).tolist()
        margin, colour = 0.05 * np.ptp(reach), looks[row]["color"]
        left, right = np.clip([min(reach) - margin, max(reach) + margin], *bounds)
        # The posterior may be far narrower than the likelihood, so it gets points of its own.
        grid = np.union1d(np.linspace(left, right, 200), np.linspace(reach[-2], reach[-1], 100))
        density = _density(draws, grid, bounds)
        ax.fill_between(
            grid, density / density.max(), color=colour, alpha=0.4, lw=0, label="posterior"
        )
        if prior_draws is not None:
            prior = _density(prior_draws, grid, bounds) / density.max()
            ax.plot(grid, prior, "--", color=colour, label="prior")
        ax.set_xlim(left, right)
    ax.set(xlabel=target_label(source), ylabel="relative height", ylim=(0, None))
    style.legend_above(ax)
    return ax


def _draws(source: Any, row: str) -> tuple[Any, Any]:
    """Posterior and prior draws of what `source` estimates. Either may be None."""
    if isinstance(source, Fit) or not source.arms:
        fit = fits_of(source, whole=False)[row]
        return own_draws(fit), _prior_draws(fit, 0)
    if source.measure != "difference":
        return source.measure_draws, None
    treated, control = (_prior_draws(a.fits[row], n) for n, a in enumerate(source.arms.values()))
    return source.difference_draws, None if treated is None else treated - control


def _prior_draws(fit: Any, seed: int) -> Any:
    if fit.prior is None or isinstance(fit, DomainFit):
        return None
    return np.ravel(fit.prior_draws(2000, rng=seed))


def _density(draws: FloatArray, grid: FloatArray, bounds: tuple[float, float]) -> FloatArray:
    """A kernel estimate, reflected at the bounds so that it does not sag there."""
    from scipy.stats import gaussian_kde

    kernel = gaussian_kde(draws.ravel()[:: -(-draws.size // _MOST_DRAWS)])
    return kernel(grid) + sum(kernel(2 * end - grid) for end in bounds if np.isfinite(end))


def trace(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each chain's draws of the target, by ``arviz.plot_trace``. They should overlap.

    Parameters
    ----------
    source
        A result of `compare` or `fit_dp`.
    ax
        Where to draw.
    """
    fit = first_fit(source, "trace")[1]
    return draw_trace(own_draws(fit), target_label(fit), ax)


def draw_trace(draws: FloatArray, label: str, ax: Axes | None) -> Axes:
    """Draw some draws, given as chains by draws."""
    from arviz_plots import plot_trace

    ax = _by_arviz(plot_trace, draws, ax, {"trace": {"width": 0.5, "alpha": 0.7}})
    ax.set(xlabel="draw, with a colour for each chain", ylabel=label)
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
    draws = own_draws(first_fit(source, "trace")[1])
    if len(draws) < 2:
        raise ValueError("a rank plot compares chains, and this posterior has only one")
    from arviz_plots import plot_rank

    # The envelope is drawn for thinned draws, so autocorrelation alone raises no alarm.
    ax = _by_arviz(plot_rank, draws, ax, {"remove_axis": False}, method="envelope")
    ax.set(xlabel="fractional rank, with a colour for each chain", ylabel="ECDF minus uniform")
    return ax


def _by_arviz(
    plot: Callable[..., Any], values: FloatArray, ax: Axes | None, visuals: Any, **options: Any
) -> Axes:
    """ArviZ's plots take no Axes, so they are given a collection that holds only this one."""
    from arviz_plots import PlotCollection

    ax = style.prepared(ax)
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
        tree = xr.DataTree.from_dict({"posterior": draws})
        plot(tree, plot_collection=collection, visuals={"title": False, **visuals}, **options)
    return ax
