"""One stated optimum among many: the nearest to a reference."""

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.solvers.anchored import log_sum_exp
from gmle_ppl.solvers.exact import maximise
from gmle_ppl.solvers.likelihood import Likelihood

_TIE = 1e-5
_MAX_STEPS = 200


def likelihood_gap(likelihood: Likelihood, counts: FloatArray, weights: FloatArray) -> float:
    """An upper bound on the log-likelihood that other weights on the grid could add."""
    return max(float(likelihood.pull(counts / likelihood.mix(weights)).max() - counts.sum()), 0.0)


def nearest_optimum(
    likelihood: Likelihood, counts: FloatArray, reference: FloatArray, tolerance: float
) -> FloatArray:
    """Among the maximisers, return the one that minimises ``KL(w || reference)``.

    All maximisers give the cells the same probabilities, and use only atoms whose directional
    derivative is 0. So this projects the reference, on those atoms, onto those probabilities.
    """
    total = counts.sum()
    optimum = maximise(likelihood, counts, tolerance=min(tolerance, 1e-11 * total)).weights
    fitted = likelihood.mix(optimum)
    slopes = likelihood.pull(counts / fitted) - total
    tied = np.flatnonzero((slopes > -max(_TIE, 1e-8 * total)) | (optimum > 0))
    if tied.size < 2:
        return optimum
    residuals = (likelihood.columns(tied) / fitted[:, None] - 1) * np.sqrt(counts / total)[:, None]
    _, strengths, constraints = np.linalg.svd(residuals, full_matrices=False)
    constraints = constraints[strengths > 1e-11 * max(strengths[0], 1)]
    if len(constraints) >= tied.size - 1:
        return optimum
    nearest = np.zeros(optimum.size)
    centred = constraints - (constraints @ optimum[tied])[:, None]
    nearest[tied] = _project(np.log(reference[tied]), centred)
    # Rounding can leave the projection just short of the certificate, which matters more.
    while likelihood_gap(likelihood, counts, (1 - 1e-12) * nearest + 1e-12 * optimum) > max(
        tolerance, 2 * slopes.max()
    ):
        nearest = (nearest + optimum) / 2
    return nearest


def _project(log_reference: FloatArray, constraints: FloatArray) -> FloatArray:
    """Tilt the reference exponentially until ``constraints @ w`` is 0, by Newton on the dual."""
    log_weights = log_reference - log_sum_exp(log_reference)
    for _ in range(_MAX_STEPS):
        weights = np.exp(log_weights)
        means = constraints @ weights
        if np.abs(means).max(initial=0) < 1e-15:
            break
        covariance = (constraints * weights) @ constraints.T - np.outer(means, means)
        covariance.flat[:: means.size + 1] += 1e-14 * covariance.trace() + 1e-30
        direction = -np.linalg.solve(covariance, means)
        move = direction @ constraints
        for length in 0.5 ** np.arange(50):
            dual = log_sum_exp(log_weights + length * move)
            if dual <= length * (direction @ means) / 4 + 1e-15:
                break
        else:
            break
        log_weights = log_weights + length * move - dual
    return np.exp(log_weights)
