"""What the prior, the posterior and the likelihood each say about the target."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle.profile_curve import profile_curve
from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.sources import Row, fits_of, offers, target_label

_MOST_DRAWS = 10_000
_WIDEST_LEVEL = 0.9991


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
    arms = list(getattr(source, "arms", {}).values()) or [source]
    profiled = fits_of(arms[0], "identified_range")[:1]
    sampled = fits_of(arms[0], "trace", whole=False)[:1]
    if not profiled and not sampled:
        raise ValueError("this plot needs a GMLE or a posterior, and the result has neither")
    ax, reach = style.prepared(ax), []
    for name, fit, look in profiled:
        interval_at = fit.interval if fit is source else partial(source.interval, estimator=name)
        if not np.isfinite(interval_at(_WIDEST_LEVEL).width):
            raise ValueError("this plot needs a bounded interval, and the data leave it open")
        values, height = profile_curve(interval_at)
        ax.plot(values, height, color=look["color"], lw=2, label="profile likelihood", zorder=3)
        reach += [values[0], values[-1]]
    for row in sampled:
        draws, prior_draws, bounds = _draws(source, row)
        if draws is None:
            continue
        reach += np.quantile(draws, [0.001, 0.999]).tolist()
        margin, colour = 0.05 * np.ptp(reach), row.look["color"]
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


def _draws(source: Any, row: Row) -> tuple[Any, Any, tuple[float, float]]:
    """Posterior and prior draws of what `source` estimates, or None, and its range."""
    if not getattr(source, "arms", None):
        aim = row.fit.sample.target
        return row.fit.target_draws(aim, aim.central_odds_ratio), _prior_draws(row.fit, 0), (0, 1)
    if source.measure != "difference":
        return source.measure_draws, None, (0, np.inf)
    treated, control = (
        _prior_draws(arm.fits[row.name], seed) for seed, arm in enumerate(source.arms.values())
    )
    return source.difference_draws, None if treated is None else treated - control, (-1, 1)


def _prior_draws(fit: Any, seed: int) -> Any:
    return np.ravel(fit.prior_draws(2000, rng=seed)) if offers(fit, "prior_draws") else None


def _density(draws: FloatArray, grid: FloatArray, bounds: tuple[float, float]) -> FloatArray:
    """A kernel estimate, reflected at the bounds so that it does not sag there."""
    from scipy.stats import gaussian_kde

    kernel = gaussian_kde(draws.ravel()[:: -(-draws.size // _MOST_DRAWS)])
    return kernel(grid) + sum(kernel(2 * end - grid) for end in bounds if np.isfinite(end))
