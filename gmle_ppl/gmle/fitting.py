"""Fit a mixing distribution to a sample by one of the three methods."""

from collections.abc import Mapping
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates
from gmle_ppl.gmle.fit import GMLEFit, default_points, space_of
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.gmle.recipe import PAPER_STEPS, recipe_layout
from gmle_ppl.gmle.space import ParameterSpace
from gmle_ppl.limits import MAX_ATOMS, refuse_above
from gmle_ppl.model import Model
from gmle_ppl.solvers.canonical import nearest_optimum
from gmle_ppl.solvers.em import run_em
from gmle_ppl.solvers.exact import CERTIFIED_GAP, checked_weights, maximise
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.threads import one_blas_thread
from gmle_ppl.terms.term import Terms

_REFINEMENTS = 6
_REFINED_GAIN = 1e-4


def fit_gmle(
    sample: Sample,
    *,
    method: Literal["anchored", "em", "exact"] = "anchored",
    covariates: Covariates = None,
    target: str | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
    odds_ratio: float | tuple[float, float] | None = None,
    grid: int | Mapping[str, ArrayLike] | None = None,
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
        recipe: EM on an equally spaced grid, with no covariates, stopped early. "exact" is the
        maximum on the grid; of several maximisers, it is the one nearest to the reference.
    covariates, target, min_rate, min_relative_rate, odds_ratio
        As in `compare`.
    grid
        The base number of nodes on each axis (40 for two parameters, 300 for one), or a mapping
        from each parameter to its nodes.
    penalty
        For "anchored". The default is 8, plus 1 for each coefficient of the outcome's terms.
        Infinity returns the normal reference itself.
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
    if penalty is not None and not penalty > 0:
        raise ValueError(f"penalty must be a positive number; got {penalty!r}")
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise ValueError(f"steps must be a whole number, at least 1; got {steps!r}")
    sample = sample.specify(
        covariates=covariates,
        target=target,
        min_rate=min_rate,
        min_relative_rate=min_relative_rate,
        odds_ratio=odds_ratio,
    )
    points = _points(sample, grid)
    given = Grid.given(grid, sample.bounds) if isinstance(grid, Mapping) else None
    with one_blas_thread():
        if method == "em":
            return GMLEFit(
                sample, method, _by_em(sample, points, given, steps or PAPER_STEPS, start), True
            )
        space = space_of(sample, points)
        if method == "anchored" and given is None and penalty is None:
            return GMLEFit.of_space(space)
        space.check_floor()
        if method == "exact":
            return GMLEFit(sample, method, _exact(space, given), space.converged, space)
        mixture, gap = space.anchored(penalty or space.penalty, given)
        return GMLEFit(sample, method, mixture, space.converged and gap <= CERTIFIED_GAP, space)


def _points(sample: Sample, grid: object) -> int | None:
    if grid is None or isinstance(grid, Mapping):
        return None
    if not isinstance(grid, Integral) or int(grid) < 2:
        raise ValueError(
            f"grid must be a number of nodes, at least 2, or a mapping of axes; got {grid!r}"
        )
    refuse_above(int(grid) ** len(sample.bounds), MAX_ATOMS, "grid atoms")
    return int(grid)


def _by_em(
    sample: Sample, points: int | None, grid: Grid | None, steps: int, start: ArrayLike | None
) -> Mixture:
    """The paper's recipe has no terms and no floor."""
    if len(sample.statistics) == 2:
        model = Model(sample, Terms())
        cells, index = model.cells, model.cell_index
        if grid is None:
            cells, grid = recipe_layout(cells, points or default_points(sample))
    else:
        space = space_of(sample, points)
        cells, index, grid = space.cells, space.cell_index, space.grid if grid is None else grid
    layout, weights = Layout(cells, grid), np.ones(len(grid)) if grid.start is None else grid.start
    if start is not None:
        given = checked_weights(start, "start", len(grid))
        # EM can never leave a weight of 0, so a trace of the usual start is mixed in.
        weights = (given / given.sum() + 1e-6 / weights.size) * weights
    # Every fit ends with one more step: the average of its units' posteriors.
    weights = run_em(layout.likelihood, cells.counts, weights, steps - 1)
    return Mixture(cells, index, layout, weights, sample.parameter)


def _exact(space: ParameterSpace, given: Grid | None) -> Mixture:
    grid = space.grid if given is None else given
    if given is None and len(space.cells.statistics) == 1:
        grid = _refined(space)
    layout, reference = space.on(grid), space.reference(grid)
    weights = nearest_optimum(layout.likelihood, layout.cells.counts, reference, CERTIFIED_GAP / 2)
    return space.mixture(layout, weights)


def _refined(space: ParameterSpace) -> Grid:
    """Add nodes beside the optimum's atoms, on a single axis, until the likelihood stops rising."""
    grid, reached = space.grid, -np.inf
    for _ in range(_REFINEMENTS):
        layout = space.on(grid)
        solution = maximise(layout.likelihood, layout.cells.counts)
        if solution.log_likelihood - reached < _REFINED_GAIN:
            break
        reached = solution.log_likelihood
        ((name, nodes),) = grid.axes.items()
        ranks = np.flatnonzero(solution.weights)[:, None] + np.arange(-3, 4) / 4
        finer = np.union1d(nodes, np.interp(ranks, np.arange(nodes.size), nodes))
        grid = Grid.product({name: finer})
    return grid
