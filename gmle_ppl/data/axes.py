"""Grid axes for a proportion, a rate or a location, chosen from the data.

An axis has base nodes, dense where most units lie, and extra nodes around any observation that is
sharper than the base spacing or beyond its reach. `cover` limits the extra nodes, as a multiple
of the base.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from gmle_ppl._types import FloatArray

_LINK_OFFSETS = np.linspace(-16, 16, 257)
_NEIGHBOURS = np.arange(-3, 4)
_SHARPEST = 6


def proportion_axis(
    successes: FloatArray,
    trials: FloatArray,
    centre: float,
    points: int,
    cover: float = 2,
    units: int = 1,
) -> FloatArray:
    """Nodes from 0 to 1, half of them gathered around the logit `centre`.

    Where p hardly varies, nodes h apart bias its mean by about h^3 / (8 sd^2). The more `units`
    there are, the finer the extra nodes, which keeps that bias below the mean's standard error.
    """
    fineness = min(1, (16 / units) ** (1 / 6))
    # Angles are measured from one half, so that swapping outcomes mirrors the axis exactly.
    angles = np.arcsin(np.tanh((centre + _LINK_OFFSETS * 1.5) / 2)) / 2
    base = _quantiles(angles, 2 * angles / np.pi + 0.5 + expit(_LINK_OFFSETS * 1.25), points)
    seen = trials > 0
    nodes = _with_cover(
        np.union1d(base, [-np.pi / 4, angles[angles.size // 2], np.pi / 4]),
        np.arcsin(np.clip((2 * successes[seen] - trials[seen]) / trials[seen], -1, 1)) / 2,
        0.5 * fineness / np.sqrt(trials[seen]),
        int(cover * points),
        _SHARPEST if cover > 1 else 0,
    )
    return np.unique((1 + np.sin(2 * nodes[np.abs(nodes) <= np.pi / 4])) / 2)


def rate_axis(
    events: FloatArray, exposure: FloatArray, centre: float, points: int, cover: float = 2
) -> FloatArray:
    """Nodes from 0 to beyond the largest observed rate, gathered around the log `centre`."""
    roots = np.exp((centre + _LINK_OFFSETS[:153]) / 2)
    base = _quantiles(roots, roots / roots[-1] + expit(_LINK_OFFSETS[:153] * 1.5), points)
    nodes = _with_cover(
        np.append(0.0, base),
        np.sqrt(events / exposure),
        0.5 / np.sqrt(exposure),
        int(cover * points),
    )
    return nodes[nodes >= 0] ** 2


def location_axis(values: FloatArray, errors: FloatArray, points: int) -> FloatArray:
    """Nodes from two standard errors below the smallest value to as far above the largest."""
    base = np.linspace((values - 2 * errors).min(), (values + 2 * errors).max(), points)
    return _with_cover(base, values, errors, points)


def link_coordinates(nodes: FloatArray, link: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """Map nodes to the real line. A node on the boundary goes one unit past its neighbour."""
    with np.errstate(divide="ignore"):
        coordinates = link(nodes)
    finite = coordinates[np.isfinite(coordinates)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    return np.clip(coordinates, low - 1, high + 1)


def lattice_cover(estimates: FloatArray, errors: FloatArray, budget: int) -> FloatArray:
    """At most about `budget` nodes around the estimates, under a standard error apart if possible.

    Steps are powers of 2, so that the lattices of different observations share their nodes.
    """
    steps = 2.0 ** np.floor(np.log2(errors))
    finest = steps.min(initial=np.inf)
    while True:
        steps = np.maximum(steps, finest)
        nearest = np.rint(estimates / steps)
        nodes = np.unique((nearest[:, None] + _NEIGHBOURS) * steps[:, None])
        if nodes.size <= max(budget, 2 * _NEIGHBOURS.size):
            return nodes
        finest *= 2


def _quantiles(positions: FloatArray, cumulative: FloatArray, points: int) -> FloatArray:
    levels = cumulative[0] + (np.arange(points) + 0.5) / points * (cumulative[-1] - cumulative[0])
    return np.interp(levels, cumulative, positions)


def _with_cover(
    base: FloatArray,
    estimates: FloatArray,
    errors: FloatArray,
    budget: int,
    sharpest: int = 0,
) -> FloatArray:
    """Add nodes to `base`. All arguments are on a scale where the variance is constant.

    The `sharpest` few observations are resolved whatever the budget: a target may be mostly theirs.
    """
    spacing = np.interp(estimates, base, np.gradient(base), right=np.inf)
    unresolved = errors < spacing
    if not unresolved.any():
        return base
    estimates, errors = estimates[unresolved], errors[unresolved]
    few = np.flatnonzero(errors < np.sort(errors)[: sharpest + 1][-1] / 1.2)
    own = lattice_cover(estimates[few], errors[few], few.size * _NEIGHBOURS.size)
    return np.unique(np.concatenate([base, lattice_cover(estimates, errors, budget), own]))
