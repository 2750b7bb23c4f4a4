"""Fit a mixing distribution to a sample by one of the three methods."""

from collections.abc import Mapping
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.methods import PAPER_STEPS, Axes, solve, usual_space
from gmle_ppl.gmle.space import ParameterSpace
from gmle_ppl.limits import MAX_ATOMS, refuse_above


def fit_gmle(
    sample: Sample,
    *,
    method: Literal["anchored", "em", "exact"] = "anchored",
    covariates: Covariates = None,
    target: str | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
    odds_ratio: float | tuple[float, float] | None = None,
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
        recipe: EM on an equally spaced grid, with no covariates, stopped early. "exact" is the
        maximum on the grid; of several maximisers, it is the one nearest to the reference.
    covariates, target, min_rate, min_relative_rate, odds_ratio
        As in `compare`.
    grid
        The base number of nodes on each axis (40 for two parameters, 300 for one), or a mapping
        from each parameter to its nodes.
    penalty
        For "anchored". The default is max(30, 6 sqrt(n)) for n units, or less where that would
        hold the fit far from the largest log-likelihood.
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
    if penalty is not None and not 0 < penalty < np.inf:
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
    space = ParameterSpace(sample, None, points) if method == "em" else usual_space(sample, points)
    axes = grid if isinstance(grid, Mapping) else None
    solved = solve(
        space, method, axes=axes, penalty=penalty, steps=steps or PAPER_STEPS, start=start
    )
    return GMLEFit(sample, solved)


def _points(sample: Sample, grid: object) -> int:
    if grid is None or isinstance(grid, Mapping):
        return sample.default_points
    if not isinstance(grid, Integral) or int(grid) < 2:
        raise ValueError(
            f"grid must be a number of nodes, at least 2, or a mapping of axes; got {grid!r}"
        )
    refuse_above(int(grid) ** len(sample.parameters), MAX_ATOMS, "grid atoms")
    return int(grid)
