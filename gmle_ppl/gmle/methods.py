"""The three ways to choose G."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import FloatArray
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.sample import Sample
from gmle_ppl.gmle.anchored import solve_anchored
from gmle_ppl.gmle.canonical import nearest_optimum
from gmle_ppl.gmle.em import run_em
from gmle_ppl.gmle.exact import CERTIFIED_GAP, checked_weights, maximise
from gmle_ppl.gmle.inference import Inference
from gmle_ppl.gmle.layout import Layout
from gmle_ppl.gmle.reference import fit_reference
from gmle_ppl.gmle.space import ParameterSpace
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.regression.shifts import fit_regression

PAPER_STEPS = 1000
# The reference may cost this much log-likelihood, and at first more, which halves by 2,000 units.
_LEAST_SHORTFALL, _EARLY_SHORTFALL, _EARLY_UNITS = 0.7, 3.0, 2000
# What is left after fitted covariates is less like draws from one G, so the maximum gains more.
_COVARIATE_SHORTFALL = 3.0
_SHORTFALL_ACCURACY = 0.02
_MAX_PENALTIES = 25
_REFINEMENTS = 6
_REFINED_GAIN = 1e-4

type Axes = Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class Solved:
    """`weights` on a `layout` of the pools of a `space`.

    `settled` says that the method did all that it sets out to do. `usual` marks the default fit.
    """

    method: str
    space: ParameterSpace
    layout: Layout
    weights: FloatArray
    settled: bool
    usual: bool

    @cached_property
    def inference(self) -> Inference:
        """What these weights say of any target."""
        return Inference(self.space, self.layout, self.weights)


def usual_space(sample: Sample, points: int) -> ParameterSpace:
    """The sample's whole model, made once for each resolution."""
    if (space := sample.memo.get(key := f"space {points}")) is None:
        with one_blas_thread():
            space = sample.memo[key] = ParameterSpace(sample, fit_regression(sample), points)
    return space


def default_inference(sample: Sample, solved: Solved) -> Inference:
    """The default fit's inference, from which every method takes its intervals."""
    if solved.usual:
        return solved.inference
    points = max(solved.space.points, sample.default_points)
    known = sample.memo.get(f"default {points}")
    return (known or solve(usual_space(sample, points), "anchored")).inference


def solve(
    space: ParameterSpace,
    method: str,
    *,
    axes: Axes | None = None,
    penalty: float | None = None,
    steps: int = PAPER_STEPS,
    start: ArrayLike | None = None,
) -> Solved:
    """Fit G by one method, on its own grid or on given `axes`."""
    sample, pools = space.sample, space.pools[0]
    with one_blas_thread():
        if method != "em":
            space.check_floor()
        if axes is not None:
            layout = Layout(sample, pools, sample.given_grid(axes))
        elif method == "em":
            layout = Layout(sample, pools, sample.recipe_grid(pools, space.points))
        else:
            layout = space.layout
        settled = space.regression is None or space.regression.converged
        if method == "em":
            weights = _by_em(layout, steps, start)
        elif method == "anchored":
            weights, gap = _by_anchoring(layout, penalty)
            settled &= gap <= CERTIFIED_GAP
        else:
            if len(sample.parameters) == 1 and axes is None and not sample.fixed_nodes:
                layout = _refined(layout)
            reference = fit_reference(layout)
            weights = nearest_optimum(layout.likelihood, pools.counts, reference, CERTIFIED_GAP / 2)
    usual = method == "anchored" and axes is None and penalty is None
    usual &= space.points >= sample.default_points
    solved = Solved(method, space, layout, weights, bool(settled), usual)
    if usual:
        sample.memo[f"default {space.points}"] = solved
    return solved


def default_penalty(units: float) -> float:
    """The weight of the reference, in units, unless the data object to it."""
    return max(30.0, 6 * units**0.5)


def allowed_shortfall(layout: Layout, reference: FloatArray) -> float:
    """How far below the largest log-likelihood the default fit may lie.

    The maximum beats even the true G by chance, the more so the more kinds of unit the data can
    tell apart. The mean of the squared likelihood ratio counts those kinds.
    """
    likelihood, counts = layout.likelihood, layout.cells.counts
    ratios = likelihood.mix_squares(reference) / likelihood.mix(reference) ** 2
    kinds = counts @ (ratios / (ratios + counts.sum()))
    early = _EARLY_SHORTFALL / (1 + counts.sum() / _EARLY_UNITS)
    covariates = _COVARIATE_SHORTFALL * bool(layout.sample.design.covariates)
    return float(_LEAST_SHORTFALL + early + covariates + kinds)


def _by_anchoring(layout: Layout, penalty: float | None) -> tuple[FloatArray, float]:
    likelihood, counts, reference = layout.likelihood, layout.cells.counts, fit_reference(layout)
    if penalty is not None:
        return solve_anchored(likelihood, counts, reference, penalty)
    penalty, allowed = default_penalty(counts.sum()), allowed_shortfall(layout, reference)
    weights, gap = solve_anchored(likelihood, counts, reference, penalty)

    def log_excess() -> float:
        shortfall = layout.best.log_likelihood - layout.log_likelihood(weights)
        return float(np.log(max(shortfall, 1e-9) / allowed))

    # The shortfall grows with the penalty, so a secant on log scales finds the one that is allowed.
    excess, slope = max(log_excess(), 0.0), 1.0
    for _ in range(_MAX_PENALTIES):
        if abs(excess) < _SHORTFALL_ACCURACY:
            break
        change = np.clip(-excess / slope, -2, 2)
        penalty *= np.exp(change)
        weights, gap = solve_anchored(likelihood, counts, reference, penalty, weights)
        previous, excess = excess, log_excess()
        slope = np.clip((excess - previous) / change, 0.1, 2)
    return weights, gap


def _by_em(layout: Layout, steps: int, start: ArrayLike | None) -> FloatArray:
    grid = layout.grid
    weights = np.ones(len(grid)) if grid.start is None else grid.start
    if start is not None:
        given = checked_weights(start, "start", len(grid))
        # EM can never leave a weight of 0, so a trace of the usual start is mixed in.
        weights = (given / given.sum() + 1e-6 / weights.size) * weights
    # Every fit ends with one more step: the average of its units' posteriors.
    return run_em(layout.likelihood, layout.cells.counts, weights, steps - 1)


def _refined(layout: Layout) -> Layout:
    """Add nodes beside the optimum's atoms, on a single axis, until the likelihood stops rising."""
    reached = -np.inf
    for _ in range(_REFINEMENTS):
        solution = maximise(layout.likelihood, layout.cells.counts)
        if solution.log_likelihood - reached < _REFINED_GAIN:
            break
        reached = solution.log_likelihood
        ((name, nodes),) = layout.grid.axes.items()
        ranks = np.flatnonzero(solution.weights)[:, None] + np.arange(-3, 4) / 4
        finer = np.union1d(nodes, np.interp(ranks, np.arange(nodes.size), nodes))
        layout = Layout(layout.sample, layout.cells, Grid.product({name: finer}))
    return layout
