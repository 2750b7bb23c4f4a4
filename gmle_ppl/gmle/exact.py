"""The exact optimum on a grid, by Newton's method on a small, changing set of atoms.

The method is Wang's constrained Newton method (JRSS B, 2007), extended by a linear tilt so that it
also finds the ends of intervals.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.gmle.likelihood import DenseLikelihood, Likelihood
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above

CERTIFIED_GAP = 1e-4
_MAX_STEPS = 500
_RIDGE = 1e-12
_ALL_CONSTRAINED_UP_TO = 150
_LEAST_COVER = 0.01
_LARGEST_FALL = 0.95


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
    largest = matrix.max(axis=1)
    if not (matrix.min() >= 0 and largest.max() < np.inf):
        cell, atom = np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[0]
        raise ValueError(
            f"likelihood must be finite and non-negative; got {matrix[cell, atom]} "
            f"for cell {cell}, atom {atom}"
        )
    if (unexplained := (largest == 0) & (tally > 0)).any():
        raise ValueError(f"cell {unexplained.argmax()} has likelihood 0 at every atom")
    if not tally.all():
        matrix, tally = matrix[tally > 0], tally[tally > 0]
    weights = None if start is None else checked_weights(start, "start", matrix.shape[1])
    with one_blas_thread():
        return maximise(DenseLikelihood(matrix), tally, start=weights, tolerance=tolerance)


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
    """
    total = counts.sum()
    tilt = np.zeros(likelihood.atoms) if tilt is None else tilt
    stiffness = 10 * (total + np.ptp(tilt))
    support, weights = _starting_point(likelihood, counts, start)
    fitted = likelihood.columns(support) @ weights
    for steps_left in range(_MAX_STEPS, -1, -1):
        slopes = likelihood.pull(counts / fitted) + tilt
        slopes -= total + tilt[support] @ weights
        gap = slopes.max()
        if gap <= tolerance or not steps_left:
            break
        newcomers = _promising_atoms(slopes, support, likelihood.layout, tolerance)
        atoms = np.concatenate([support, newcomers])
        current = np.concatenate([weights, np.zeros(newcomers.size)])
        ratios = likelihood.columns(atoms) / fitted[:, None]
        move = _newton_point(ratios, counts, slopes[atoms], current, stiffness) - current
        length = _step_length(ratios @ move, counts, slopes[atoms] @ move)
        if length == 0:
            break
        current += length * move
        fitted = fitted * (ratios @ current)
        support, weights = atoms[current > 0], current[current > 0]
    everywhere = np.zeros(likelihood.atoms)
    everywhere[support] = weights
    return Solution(
        everywhere,
        likelihood.log_likelihood(counts, fitted),
        max(float(gap), 0.0),
        bool(gap <= tolerance),
    )


def _starting_point(
    likelihood: Likelihood, counts: FloatArray, start: FloatArray | None
) -> tuple[IntArray, FloatArray]:
    """A few atoms that between them give every cell a fair likelihood."""
    kept = np.zeros(0, dtype=np.int64)
    if start is not None:
        # An optimum needs no more atoms than cells, and a dense start would make Newton slow.
        kept = np.flatnonzero(start)
        kept = kept[np.argsort(-start[kept])[: min(2 * counts.size + 20, 1000)]]
        weights = start[kept] / start[kept].sum()
        if np.all(likelihood.columns(kept) @ weights > 1e-6 * counts / counts.sum()):
            return kept, weights
    atoms = list(kept)
    cover = likelihood.columns(kept).max(axis=1, initial=0)
    while (uncovered := cover < _LEAST_COVER).any():
        atoms.append(likelihood.best_atoms[np.argmax(counts * uncovered)])
        cover = np.maximum(cover, likelihood.columns(np.array(atoms[-1:]))[:, 0])
    support = np.array(atoms)
    columns = likelihood.columns(support)
    weights = (counts / columns.sum(axis=1)) @ columns
    return support, weights / weights.sum()


def _promising_atoms(
    slopes: FloatArray, support: IntArray, layout: tuple[int, ...], tolerance: float
) -> IntArray:
    """The steepest local peaks of the directional derivative, outside the support."""
    peaks = slopes > tolerance / 2
    peaks[1:] &= slopes[1:] >= slopes[:-1]
    peaks[:-1] &= slopes[:-1] >= slopes[1:]
    if len(layout) == 2 and layout[0] > 1:
        stride = layout[1]
        peaks[stride:] &= slopes[stride:] >= slopes[:-stride]
        peaks[:-stride] &= slopes[:-stride] >= slopes[stride:]
    peaks[support] = False
    atoms = np.flatnonzero(peaks)
    most = 20 + support.size
    return atoms if atoms.size <= most else atoms[np.argpartition(-slopes[atoms], most)[:most]]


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
    length = _LARGEST_FALL / max(-change.min(), _LARGEST_FALL)
    while length > 1e-12:
        step = length * change
        if counts @ (step - np.log1p(step)) <= 2 / 3 * length * slope:
            return length
        length /= 2
    return 0.0
