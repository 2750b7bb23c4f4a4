"""Fit a mixing distribution to a sample by one of the three methods."""

from collections.abc import Mapping
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle import anchored
from gmle_ppl.gmle.bands import Band, build_bands
from gmle_ppl.gmle.canonical import nearest_optimum
from gmle_ppl.gmle.em import run_em
from gmle_ppl.gmle.exact import CERTIFIED_GAP, checked_weights, maximise
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.reference import fit_reference
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.limits import MAX_ATOMS, refuse_above
from gmle_ppl.samples.base import Sample
from gmle_ppl.samples.grid import Grid

PAPER_STEPS = 1000
_REFINEMENTS = 6
_REFINED_GAIN = 1e-4

type Axes = Mapping[str, ArrayLike]


def fit_gmle(
    sample: Sample,
    *,
    method: Literal["anchored", "em", "exact"] = "anchored",
    grid: int | Axes | None = None,
    penalty: float | None = None,
    steps: int | None = None,
    start: ArrayLike | None = None,
) -> GMLEFit:
    """Estimate the mixing distribution G, and with it the mean of the sample's target.

    Parameters
    ----------
    sample
        `Strata`, or any other sampling model.
    method
        "anchored" is *penalised*: it maximises log-likelihood - penalty * KL(G || reference),
        where the reference is a normal distribution fitted to the same data. "em" is the paper's
        recipe: EM on an equally spaced grid, stopped early. "exact" is the maximum on the grid;
        of several maximisers, it is the one nearest to the reference.
    grid
        The base number of nodes on each axis (40 for two parameters, 300 for one), or a mapping
        from each parameter to its nodes.
    penalty
        For "anchored". The default is max(30, 3 sqrt(n)) for n units.
    steps, start
        For "em": the number of steps (1,000) and the weights to start from (uniform).

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> round(fit_gmle(Strata([2500, 10], [5000, 4000])).estimate, 2)
    0.25
    """
    if not isinstance(sample, Sample):
        raise ValueError(f"sample must be Strata or another model; got {type(sample).__name__}")
    if method not in ("anchored", "em", "exact"):
        raise ValueError(f"method must be 'anchored', 'em' or 'exact'; got {method!r}")
    options = {"penalty": (penalty, "anchored"), "steps": (steps, "em"), "start": (start, "em")}
    for name, (value, owner) in options.items():
        if value is not None and method != owner:
            raise ValueError(f"{name} applies to method={owner!r}, not {method!r}")
    points = _points(sample, grid)
    with one_blas_thread():
        if isinstance(grid, Mapping):
            given = sample.given_grid(grid)
            bands = build_bands(sample, lambda cells: given)
        else:
            choose = sample.recipe_grid if method == "em" else sample.default_grid
            bands = build_bands(sample, lambda cells: choose(cells, points))
        settled = None
        if method == "em":
            weights = [
                _by_em(band, PAPER_STEPS if steps is None else steps, start) for band in bands
            ]
        elif method == "anchored":
            weights, settled = _by_anchoring(sample, bands, penalty)
        else:
            if len(sample.parameters) == 1 and not isinstance(grid, Mapping):
                bands = [_refined(sample, band) for band in bands]
            tolerance = CERTIFIED_GAP / (2 * len(bands))
            weights = [
                nearest_optimum(band.likelihood, band.cells.counts, reference, tolerance)
                for band, reference in zip(bands, fit_reference(sample, bands), strict=True)
            ]
        return GMLEFit(sample, method, bands, weights, max(points, sample.default_points), settled)


def default_penalty(units: float) -> float:
    """The weight of the reference, in units. It grows more slowly than the data, so it fades."""
    return max(30.0, 3 * units**0.5)


def _points(sample: Sample, grid: object) -> int:
    if grid is None or isinstance(grid, Mapping):
        return sample.default_points
    if not isinstance(grid, Integral) or int(grid) < 2:
        raise ValueError(
            f"grid must be a number of nodes, at least 2, or a mapping of axes; got {grid!r}"
        )
    refuse_above(int(grid) ** len(sample.parameters), MAX_ATOMS, "grid atoms")
    return int(grid)


def _by_em(band: Band, steps: int, start: ArrayLike | None) -> FloatArray:
    if not isinstance(steps, Integral) or steps < 1:
        raise ValueError(f"steps must be a whole number, at least 1; got {steps!r}")
    weights = np.ones(len(band.grid)) if band.grid.start is None else band.grid.start
    if start is not None:
        given = checked_weights(start, "start", len(band.grid))
        # EM can never leave a weight of 0, so a trace of the usual start is mixed in.
        weights = (given / given.sum() + 1e-6 / weights.size) * weights
    # Every fit ends with one more step: the average of its units' posteriors.
    return run_em(band.likelihood, band.cells.counts, weights, steps - 1)


def _by_anchoring(
    sample: Sample, bands: list[Band], penalty: float | None
) -> tuple[list[FloatArray], bool]:
    if penalty is not None and not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be a positive number; got {penalty!r}")
    solutions = [
        anchored.solve_anchored(
            band.likelihood,
            band.cells.counts,
            reference,
            default_penalty(band.cells.counts.sum()) if penalty is None else penalty,
        )
        for band, reference in zip(bands, fit_reference(sample, bands), strict=True)
    ]
    return [weights for weights, _ in solutions], all(gap <= CERTIFIED_GAP for _, gap in solutions)


def _refined(sample: Sample, band: Band) -> Band:
    """Add nodes beside the optimum's atoms, on a single axis, until the likelihood stops rising."""
    reached = -np.inf
    for _ in range(_REFINEMENTS):
        solution = maximise(band.likelihood, band.cells.counts)
        if solution.log_likelihood - reached < _REFINED_GAIN:
            break
        reached = solution.log_likelihood
        ((name, nodes),) = band.grid.axes.items()
        ranks = np.flatnonzero(solution.weights)[:, None] + np.arange(-3, 4) / 4
        finer = np.union1d(nodes, np.interp(ranks, np.arange(nodes.size), nodes))
        band = Band.on_grid(sample, band.cells, Grid.product({name: finer}))
    return band
