"""Maximum likelihood held near a reference distribution."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg, splu

from gmle_ppl._types import FloatArray
from gmle_ppl.solvers.likelihood import Likelihood

TOLERANCE = 1e-5
_MAX_STEPS = 200
_DIRECT_UP_TO = 120
_ACCURACY, _MOST_ITERATIONS, _WEAK_TIE = 0.005, 80, 0.01
_EASY_RATIO = 50
_STAGE_FACTOR = 3
_LOG_SMALLEST = -300


def log_sum_exp(values: FloatArray) -> float:
    """As SciPy's ``logsumexp``, which takes longer to check its input than we take to solve."""
    top = values.max()
    return float(top + np.log(np.exp(values - top).sum()))


def solve_anchored(
    likelihood: Likelihood,
    counts: FloatArray,
    reference: FloatArray,
    penalty: float,
    start: FloatArray | None = None,
) -> tuple[FloatArray, float]:
    """Maximise ``sum(counts * log(L @ w)) - penalty * KL(w || reference)``.

    The objective is strictly concave. Returns the weights and a duality gap for it.
    """
    # Part of an EM step gives every cell a fair likelihood, even one that surprises the reference.
    stage = max(penalty, counts.sum() / _EASY_RATIO)
    log_weights = np.log(reference * (stage + likelihood.pull(counts / likelihood.mix(reference))))
    if start is not None:
        stage, log_weights = penalty, np.log(start)
    system = _NewtonSystem(likelihood, counts)
    # A weak penalty is reached in stages, each solved roughly, as a start for the next.
    while stage > 2 * penalty:
        log_weights = _newton(system, reference, stage, log_weights, stage / 100)[0]
        stage /= _STAGE_FACTOR
    log_weights, gap = _newton(system, reference, penalty, log_weights, TOLERANCE)
    return np.exp(np.maximum(log_weights, _LOG_SMALLEST)), gap


def _newton(
    system: "_NewtonSystem",
    reference: FloatArray,
    penalty: float,
    log_start: FloatArray,
    tolerance: float,
) -> tuple[FloatArray, float]:
    likelihood, counts, log_reference = system.likelihood, system.counts, np.log(reference)
    log_light = np.log(0.1 / counts.sum())

    def evaluate(log_weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, float]:
        log_weights = log_weights - log_sum_exp(log_weights)
        weights = np.exp(np.maximum(log_weights, _LOG_SMALLEST))
        fitted = likelihood.mix(weights)
        divergence = weights @ (log_weights - log_reference)
        return log_weights, weights, fitted, float(counts @ np.log(fitted) - penalty * divergence)

    log_weights, weights, fitted, objective = evaluate(log_start)
    for _ in range(_MAX_STEPS):
        slopes = likelihood.pull(counts / fitted) - penalty * (log_weights - log_reference)
        slopes -= weights @ slopes
        gap = penalty * log_sum_exp(log_weights + slopes / penalty)
        if gap <= tolerance:
            break
        move = system.move(weights, fitted, slopes, penalty)
        rounding = 1e-13 * abs(objective)
        for length in 0.5 ** np.arange(40):
            step = length * move
            # The quadratic model holds for small changes, and for atoms too light to matter.
            ceiling = np.maximum(np.log1p(np.maximum(step, 0)), log_light - log_weights)
            floor = -3 * np.log1p(np.maximum(-step, 0) / 3)
            trial = evaluate(log_weights + step.clip(floor, ceiling))
            if trial[-1] >= objective - rounding:
                break
        log_weights, weights, fitted, objective = trial
    return log_weights, max(gap, 0.0)


class _NewtonSystem:
    """Newton's step in the log weights, through a system with one unknown a cell."""

    def __init__(self, likelihood: Likelihood, counts: FloatArray) -> None:
        self.likelihood, self.counts = likelihood, counts
        self._preconditioner: LinearOperator | None = None

    def move(
        self, weights: FloatArray, fitted: FloatArray, slopes: FloatArray, penalty: float
    ) -> FloatArray:
        likelihood, size, roots = self.likelihood, self.counts.size, np.sqrt(self.counts)
        scale = roots / fitted

        def spread(values: FloatArray) -> FloatArray:
            return likelihood.pull(scale * values) - roots @ values

        right = scale * likelihood.mix(weights * slopes)
        if size <= _DIRECT_UP_TO:
            rows = likelihood.matrix * np.sqrt(weights)
            system = (rows @ rows.T) * scale * scale[:, None] - np.outer(roots, roots)
            system.flat[:: size + 1] += penalty
            return (slopes - spread(dposv(system, right)[1])) / penalty
        product = _operator(
            size, lambda v: penalty * v + scale * likelihood.mix(weights * spread(v))
        )
        # The move divides this system's error by the penalty, so its accuracy must keep pace.
        accuracy = _ACCURACY * np.sqrt(penalty * (weights @ slopes**2))
        solve = partial(cg, product, right, rtol=0, atol=accuracy, maxiter=_MOST_ITERATIONS)
        if (preconditioner := self._preconditioner) is None:
            diagonal = penalty + scale**2 * likelihood.mix_squares(weights)
            preconditioner = _operator(size, lambda v: v / diagonal)
        solution, unfinished = solve(M=preconditioner)
        if unfinished:
            self._preconditioner = self._from_strong_ties(weights / penalty, scale)
            solution = solve(solution, M=self._preconditioner)[0]
        return (slopes - spread(solution)) / penalty

    def _from_strong_ties(self, weights: FloatArray, scale: FloatArray) -> LinearOperator:
        """Invert the system's sparse part, in which precise cells are tied to a few atoms each."""
        atoms = np.flatnonzero(weights * self.counts.sum() > _WEAK_TIE**2)
        rows = self.likelihood.columns(atoms) * scale[:, None] * np.sqrt(weights[atoms])
        rows[rows < _WEAK_TIE] = 0
        system = sparse.csc_array(rows @ rows.T) + sparse.eye_array(scale.size, format="csc")
        factor = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return _operator(scale.size, factor.solve)


def _operator(size: int, product: Callable[[FloatArray], FloatArray]) -> LinearOperator:
    return LinearOperator((size, size), product, dtype=float)
