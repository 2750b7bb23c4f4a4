"""The exact optimum on a grid, by Newton's method on a small, changing set of atoms.

The method is Wang's constrained Newton method (JRSS B, 2007), extended by a linear tilt so that it
also finds the ends of intervals. Its steps are primal-dual ones.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.solvers.likelihood import DenseLikelihood, Likelihood
from gmle_ppl.solvers.threads import one_blas_thread

CERTIFIED_GAP = 1e-4
_MAX_STEPS = 500
_RIDGE = 1e-12
_ALL_CONSTRAINED_UP_TO = 150
_LEAST_COVER = 0.01
_LARGEST_FALL = 0.95
_FEW_CELLS = 60
_FIRST_ATOMS = 40
_EM_STEPS = 5
_NEWCOMERS = 14
_LEAST_BEND = 0.4


@dataclass(frozen=True, eq=False)
class Solution:
    """Mixture weights with a certificate.

    Attributes
    ----------
    weights
        One for each atom; they sum to 1.
    log_likelihood
        ``sum(counts * log(likelihood @ weights))``.
    gap
        An upper bound on how much any other weights could add to the objective.
    converged
        Whether the gap is within the tolerance asked for.
    """

    weights: FloatArray
    log_likelihood: float
    gap: float
    converged: bool


def solve_weights(
    likelihood: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    tolerance: float = CERTIFIED_GAP,
) -> Solution:
    """Maximise ``sum(counts * log(likelihood @ w))`` over weights w that sum to 1.

    Parameters
    ----------
    likelihood
        Non-negative matrix, cells by atoms. Rows may be on any scale.
    counts
        A non-negative weight for each cell. The default is 1.
    start
        Weights to start from. Atoms of weight 0 can still enter the solution.
    tolerance
        The gap at which to stop.

    Examples
    --------
    >>> solve_weights([[1, 0], [0, 1]], [3, 1]).weights.round(3)
    array([0.75, 0.25])
    """
    matrix = np.asarray(likelihood)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"likelihood must be a matrix, cells by atoms; got shape {matrix.shape}")
    refuse_above(matrix.size, MAX_MATRIX_ENTRIES, "likelihood entries")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive; got {tolerance!r}")
    matrix = matrix.astype(np.float64, copy=False)
    tally = (
        np.ones(len(matrix)) if counts is None else checked_weights(counts, "counts", len(matrix))
    )
    if not (matrix.min() >= 0 and matrix.max() < np.inf):
        cell, atom = np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[0]
        raise ValueError(
            f"likelihood must be finite and non-negative; got {matrix[cell, atom]} "
            f"for cell {cell}, atom {atom}"
        )
    seen = tally.nonzero()[0]
    if seen.size < tally.size:
        matrix, tally = matrix[seen], tally[seen]
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = DenseLikelihood(matrix)
    if scaled.log_scale.min() == -np.inf:
        raise ValueError(f"cell {seen[scaled.log_scale.argmin()]} has likelihood 0 at every atom")
    weights = None if start is None else checked_weights(start, "start", matrix.shape[1])
    with one_blas_thread():
        return maximise(scaled, tally, start=weights, tolerance=tolerance)


def checked_weights(values: ArrayLike, name: str, length: int) -> FloatArray:
    """Return `length` finite, non-negative numbers that are not all 0."""
    weights = np.asarray(values, dtype=np.float64)
    if weights.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},); got {weights.shape}")
    if (bad := ~((weights >= 0) & (weights < np.inf))).any():
        raise ValueError(
            f"{name} must be finite and non-negative; got {weights[bad][0]} at index {bad.argmax()}"
        )
    if not weights.any():
        raise ValueError(f"{name} is 0 everywhere")
    return weights


def maximise(
    likelihood: Likelihood,
    counts: FloatArray,
    *,
    tilt: FloatArray | None = None,
    start: FloatArray | None = None,
    tolerance: float = CERTIFIED_GAP,
) -> Solution:
    """Maximise log-likelihood + ``tilt @ w``.

    The objective is concave, so its largest directional derivative bounds what is left to gain.
    `bend` is each cell's curvature in the quadratic model, relative to the true one.
    """
    total = counts.sum()
    shares = counts / total
    few_cells = tilt is None and counts.size <= _FEW_CELLS
    stiffness = 10 * (total if tilt is None else total + np.ptp(tilt))
    support, weights, fitted = _starting_point(likelihood, shares, start)
    bend = np.ones(counts.size)
    for steps_left in range(_MAX_STEPS, -1, -1):
        slopes, level = likelihood.pull(counts / fitted), total
        if tilt is not None:
            slopes, level = slopes + tilt, total + tilt[support].dot(weights)
        gap = slopes[slopes.argmax()] - level
        if gap <= tolerance or not steps_left:
            break
        atoms = np.concatenate([support, _newcomers(slopes, level, support, likelihood.layout)])
        current = np.zeros(atoms.size)
        current[: support.size] = weights
        ratios, slopes = likelihood.columns(atoms), slopes[atoms] - level
        ratios /= fitted[:, None]
        if few_cells:
            move = _least_squares_point(ratios, shares, bend) - current
        else:
            move = _newton_point(ratios, counts * bend, slopes, current, stiffness) - current
        change = ratios.dot(move)
        length = _step_length(change, counts, slopes.dot(move))
        if length == 0:
            if not few_cells:
                break
            # The other form solves for the move itself, so it can make a finer one.
            few_cells = False
        current += length * move
        growth = ratios.dot(current)
        fitted *= growth
        # The dual variable, counts / fitted, takes its own Newton step. So a cell that has fallen
        # too far gets less curvature and comes back at once, where plain Newton would only double.
        bend = np.maximum((1 - length * bend * change) * growth, _LEAST_BEND)
        kept = current.nonzero()
        support, weights = atoms[kept], current[kept]
    return Solution(
        np.bincount(support, weights, likelihood.atoms).astype(np.float64, copy=False),
        likelihood.log_likelihood(counts, fitted),
        max(float(gap), 0.0),
        bool(gap <= tolerance),
    )


def _starting_point(
    likelihood: Likelihood, shares: FloatArray, start: FloatArray | None
) -> tuple[IntArray, FloatArray, FloatArray]:
    """A few atoms that give every cell a fair likelihood, their weights, and those likelihoods."""
    if start is None:
        support = likelihood.best_atoms[:: 1 + shares.size // _FIRST_ATOMS]
    else:
        # An optimum needs no more atoms than cells, and a dense start would make Newton slow.
        support = start.nonzero()[0]
        support = support[np.argsort(-start[support])[: min(2 * shares.size + 20, 1000)]]
        weights = start[support] / start[support].sum()
        fitted = likelihood.columns(support).dot(weights)
        if (fitted > 1e-6 * shares).all():
            return support, weights, fitted
    columns = likelihood.columns(support)
    cover = columns.max(axis=1)
    while cover.min() < _LEAST_COVER:
        neediest = np.argmax(shares * (cover < _LEAST_COVER))
        support = np.append(support, likelihood.best_atoms[neediest])
        cover = np.maximum(cover, likelihood.columns(support[-1:])[:, 0])
    if support.size > columns.shape[1]:
        columns = likelihood.columns(support)
    weights = shares.dot(columns)
    # EM steps of twice the length cost no more. The last is a plain one, so the weights sum to 1.
    for _ in range(_EM_STEPS):
        weights *= (shares / columns.dot(weights)).dot(columns) ** 2
    weights *= (shares / columns.dot(weights)).dot(columns)
    return support, weights, columns.dot(weights)


def _newcomers(
    slopes: FloatArray, level: float, support: IntArray, layout: tuple[int, ...]
) -> IntArray:
    """The steepest atom outside the support, and a spread of others whose slopes exceed `level`."""
    outside = slopes.copy()
    outside[support] = -np.inf
    rising, most = outside > level, _NEWCOMERS + support.size // 2
    # On a known grid, a peak speaks for the slope around it.
    if len(layout) == 2 and np.count_nonzero(rising) > _NEWCOMERS:
        for stride in (1, layout[1]):
            rising[stride:] &= outside[stride:] >= outside[:-stride]
            rising[:-stride] &= outside[:-stride] >= outside[stride:]
    atoms = rising.nonzero()[0]
    if 2 * atoms.size <= 3 * most:
        return atoms
    stride = 1 + atoms.size // most
    return atoms[atoms.searchsorted(outside.argmax()) % stride :: stride]


def _least_squares_point(ratios: FloatArray, shares: FloatArray, bend: FloatArray) -> FloatArray:
    """Maximise the quadratic model without forming its curvature, which is quicker for few cells.

    On weights that sum to 1 the model is a sum of squares with no constant. So a last row that
    asks for that sum decides only the scale of the answer.
    """
    system = np.empty((shares.size + 1, ratios.shape[1]))
    np.multiply(ratios - (1 + 1 / bend)[:, None], np.sqrt(shares * bend)[:, None], system[:-1])
    system[-1] = 1
    target = np.zeros(shares.size + 1)
    target[-1] = 1
    weights = nnls(system, target, maxiter=30 * ratios.shape[1])[0]
    return weights / weights.sum()


def _newton_point(
    ratios: FloatArray,
    counts: FloatArray,
    slopes: FloatArray,
    current: FloatArray,
    stiffness: float,
) -> FloatArray:
    """Maximise the quadratic model over non-negative weights.

    `stiffness` holds their sum near 1. It and the ridge only damp the step: neither moves the
    point at which the steps stop.
    """
    scaled = ratios * np.sqrt(counts)[:, None]
    curvature = scaled.T @ scaled + stiffness
    units = np.sqrt(curvature.diagonal())
    curvature /= units
    curvature /= units[:, None]
    curvature.flat[:: units.size + 1] += _RIDGE * max(1, units.size / 100)
    weights = _non_negative_minimum(curvature, slopes / units, current * units) / units
    return weights / weights.sum()


def _non_negative_minimum(
    curvature: FloatArray, slopes: FloatArray, current: FloatArray
) -> FloatArray:
    """Minimise ``d @ curvature @ d / 2 - slopes @ d`` over ``current + d >= 0``; return the sum.

    NNLS takes cubic time and cannot start warm. So in a large problem the weights that look safe
    are left free and eliminated, and any that turn out negative are constrained in the next round.
    """
    if current.size <= _ALL_CONSTRAINED_UP_TO:
        free = np.zeros(current.size, dtype=bool)
    else:
        free = current > 0
    while True:
        order, split = np.argsort(~free, kind="stable"), np.count_nonzero(free)
        root = dpotrf(curvature[order][:, order] if split else curvature, clean=True)[0]
        target = root @ current[order] + dtrtrs(root, slopes[order], trans=1)[0]
        solution = np.zeros(current.size)
        if split < current.size:
            solution[split:] = nnls(root[split:, split:], target[split:], maxiter=30 * order.size)[
                0
            ]
        if not split:
            return solution
        solution[:split] = dtrtrs(root[:split, :split], (target - root @ solution)[:split])[0]
        solution[order] = solution.copy()
        if solution.min() >= 0:
            return solution
        free &= solution > current / 2


def _step_length(change: FloatArray, counts: FloatArray, slope: float) -> float:
    """Backtrack until the gain is a third of the linear forecast; 0 if there is none to be had.

    `change` is the relative change of each cell's likelihood. Working with it, and never with two
    nearly equal log-likelihoods, keeps rounding from stalling the search.
    """
    if not slope > 0:
        return 0.0
    length = _LARGEST_FALL / max(-change[change.argmin()], _LARGEST_FALL)
    while length > 1e-12:
        step = length * change
        if counts.dot(step - np.log1p(step)) <= 2 / 3 * length * slope:
            return length
        length /= 2
    return 0.0
