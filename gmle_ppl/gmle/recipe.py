"""The paper's equally spaced grids, with extra nodes for strata that they cannot resolve."""

from dataclasses import replace

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.cells import Cells
from gmle_ppl.families import Binomial, Poisson, Statistic
from gmle_ppl.solvers.grid import Grid, default_axis, lattice_cover

PAPER_STEPS = 1000
# Beyond these counts, 40 equally spaced nodes are too far apart to describe a stratum.
_LARGEST_POISSON = 60
_LARGEST_BINOMIAL = 400


def recipe_layout(cells: Cells, points: int) -> tuple[Cells, Grid]:
    """Return the cells and the grid on which the paper runs EM.

    The paper's Model (ii) has one exposure for all. Otherwise the rate gets a default axis.
    """
    rate = cells["rate"]
    alike = np.ptp(rate.exposure) == 0 and np.array_equal(rate.total, cells["p"].exposure)
    paired = (rate.family, cells["p"].family) == (Poisson(), Binomial())
    if paired and alike and (pair := _poisson_pair(cells, points)):
        return pair
    axes = {
        name: _unit_axis(data, points)
        if isinstance(data.family, Binomial)
        else _free_axis(data, cells, points)
        for name, data in cells.statistics.items()
    }
    return cells, Grid.product(axes)


def _free_axis(data: Statistic, cells: Cells, points: int) -> FloatArray:
    centre = data.family.rough_link(cells.counts @ data.total, cells.counts @ data.exposure)
    return default_axis(data, float(centre), 1.0, points, 1.0)


def _unit_axis(data: Statistic, points: int) -> FloatArray:
    """Equally spaced nodes from 0 to 1, or from the first above 0 if 0 is impossible."""
    nodes, family = np.linspace(0, 1, points), Binomial()
    large = data.select(data.exposure > _LARGEST_BINOMIAL)
    cover = lattice_cover(family.stabilise(large.residual_mean()), large.exposure**-0.5, 2 * points)
    nodes = np.union1d(nodes, family.unstabilise(cover))
    return nodes[nodes >= data.family.bounds[0]]


def _poisson_pair(cells: Cells, points: int) -> tuple[Cells, Grid] | None:
    """Model (ii) on the means of X and of K - X, each from 0 to max(3, 0.7 max K).

    Returns None if the counts are too large and too varied for a grid of this form.
    """
    exposure, trials = cells["rate"].exposure, cells["rate"].total
    counts = {"success_rate": cells["p"].total, "failure_rate": trials - cells["p"].total}
    ordinary = _largest_ordinary(trials)
    nodes = np.linspace(0, max(3, 0.7 * ordinary), points)
    if (beyond := trials > ordinary).any():
        roots = np.sqrt(np.concatenate([count[beyond] for count in counts.values()]))
        cover = lattice_cover(roots, np.full(roots.size, 0.5), 2 * points)
        if np.diff(cover).min() > 0.5:
            return None
        nodes = np.union1d(nodes, cover[cover > 0] ** 2)
    means = Grid.product(dict.fromkeys(counts, nodes / exposure[0]))
    rate = means.atoms["success_rate"] + means.atoms["failure_rate"]
    p = np.divide(means.atoms["success_rate"], rate, out=np.full(rate.size, 0.5), where=rate > 0)
    pair = {name: Statistic(Poisson(), count, exposure) for name, count in counts.items()}
    # The origin has no p, so it starts, and stays, at weight 0.
    grid = Grid(means.axes, {"rate": rate, "p": p}, start=(rate > 0).astype(float))
    return replace(cells, statistics=pair), grid


def _largest_ordinary(trials: FloatArray) -> float:
    """The largest K that is neither too large nor cut off from the others by a wide gap."""
    values = np.unique(np.append(trials[trials <= _LARGEST_POISSON], 0))
    gaps = np.flatnonzero(values[1:] > 2 * values[:-1] + 10)
    return float(values[gaps[0] if gaps.size else -1])
