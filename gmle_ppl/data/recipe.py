"""The paper's equally spaced grids, with extra nodes for strata that they cannot resolve."""

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.data.axes import lattice_cover, proportion_axis
from gmle_ppl.data.cells import Cells
from gmle_ppl.data.grid import Grid

# Beyond these counts, 40 equally spaced nodes are too far apart to describe a stratum.
_LARGEST_POISSON = 60
_LARGEST_BINOMIAL = 400


def unit_axis(successes: FloatArray, trials: FloatArray, points: int) -> FloatArray:
    """Equally spaced nodes from 0 to 1."""
    nodes = np.linspace(0, 1, points)
    large = trials > _LARGEST_BINOMIAL
    if not large.any():
        return nodes
    base = proportion_axis(successes[:0], trials[:0], 0.0, points)
    cover = np.setdiff1d(proportion_axis(successes[large], trials[large], 0.0, points), base)
    return np.union1d(nodes, cover)


def poisson_pair_grid(cells: Cells, exposures: FloatArray, points: int) -> Grid | None:
    """Model (ii) on the means of X and of K - X, each from 0 to max(3, 0.7 max K).

    Returns None if the counts are too large and too varied for a grid of this form.
    """
    successes, trials = cells["successes"], cells["trials"]
    exposure = np.average(exposures, weights=cells.counts)
    ordinary = _largest_ordinary(trials)
    nodes = np.linspace(0, max(3, 0.7 * ordinary), points)
    beyond = trials > ordinary
    if beyond.any():
        comparable = np.array([successes, trials - successes]) * exposure / exposures
        roots = np.sqrt(comparable[:, beyond].ravel())
        cover = lattice_cover(roots, np.full(roots.size, 0.5), 2 * points)
        if np.diff(cover).min() > 0.5:
            return None
        nodes = np.union1d(nodes, cover[cover > 0] ** 2)
    means = Grid.product({"success_rate": nodes / exposure, "failure_rate": nodes / exposure})
    rate = means.atoms["success_rate"] + means.atoms["failure_rate"]
    p = np.divide(means.atoms["success_rate"], rate, out=np.full(rate.size, 0.5), where=rate > 0)
    # The origin has no p, so it starts, and stays, at weight 0.
    return Grid(means.axes, {"rate": rate, "p": p}, start=(rate > 0).astype(float))


def _largest_ordinary(trials: FloatArray) -> float:
    """The largest K that is neither too large nor cut off from the others by a wide gap."""
    values = np.unique(np.append(trials[trials <= _LARGEST_POISSON], 0))
    gaps = np.flatnonzero(values[1:] > 2 * values[:-1] + 10)
    return float(values[gaps[0] if gaps.size else -1])
