"""What the prior, the posterior and the likelihood each say about the target."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.gmle.profile_curve import profile_curve
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import fits_of, target_label

_MOST_DRAWS = 10_000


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
    interval_at, draws, prior_draws = _evidence(source)
    ax, reach = style.prepared(ax), []
    if interval_at is not None:
        values, likelihood = profile_curve(interval_at)
        colour = style.COLOURS["gmle"]
        ax.plot(values, likelihood, color=colour, linewidth=2, label="profile likelihood", zorder=3)
        reach += [values[0], values[-1]]
    if draws is not None:
        reach += np.quantile(draws, [0.001, 0.999]).tolist()
        margin, lowest = 0.05 * np.ptp(reach), -1 if isinstance(source, Contrast) else 0
        left, right = np.clip([min(reach) - margin, max(reach) + margin], lowest, 1)
        # The posterior may be far narrower than the likelihood, so it gets points of its own.
        grid = np.union1d(np.linspace(left, right, 200), np.linspace(reach[-2], reach[-1], 100))
        density, prior = (_density(each, grid, lowest) for each in (draws, prior_draws))
        height, prior = density / density.max(), prior / density.max()
        colour = style.COLOURS["posterior"]
        ax.fill_between(grid, height, color=colour, alpha=0.4, linewidth=0, label="posterior")
        ax.plot(grid, prior, "--", color=colour, label="prior")
        ax.set_xlim(left, right)
    ax.set(xlabel=target_label(source), ylabel="relative height", ylim=(0, None))
    style.legend_above(ax)
    return ax


def _evidence(source: Any) -> tuple[Any, Any, Any]:
    """The profile interval as a function of its level, and posterior and prior draws, or None."""
    if isinstance(source, Contrast):
        first, second = (arm.gmle.space for arm in source.arms.values())
        posteriors = [arm.posterior for arm in source.arms.values() if arm.posterior is not None]
        priors = [_prior_draws(posterior, seed) for seed, posterior in enumerate(posteriors)]
        interval_at = partial(first.difference_interval, second, itemgetter("p"))
        return interval_at, source.difference_draws, priors[0] - priors[1] if priors else None
    fits = fits_of(source)
    posterior = fits.pop("posterior", None)
    curves = [partial(f.space.profile_interval, itemgetter(f.sample.target)) for f in fits.values()]
    curve = curves[0] if curves else None
    if posterior is None:
        return curve, None, None
    return curve, posterior.draws, _prior_draws(posterior, 0)


def _prior_draws(posterior: Any, seed: int) -> FloatArray:
    return np.ravel(posterior.prior_draws(2000, rng=seed))


def _density(draws: FloatArray, grid: FloatArray, lowest: float) -> FloatArray:
    """A kernel estimate, reflected at `lowest` and at 1 so that it does not sag there."""
    from scipy.stats import gaussian_kde

    kernel = gaussian_kde(draws.ravel()[:: -(-draws.size // _MOST_DRAWS)])
    return kernel(grid) + kernel(2 * lowest - grid) + kernel(2 - grid)
