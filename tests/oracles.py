"""Slow, obvious implementations: the tests' oracles and the benchmarks' baselines."""

import numpy as np
from scipy import stats

CONIC_SECONDS = 30


def paper_grid(strata, points=40):
    """The paper's atoms as (rate, p), written out without the package."""
    if strata.invited is not None:
        rate, p = np.meshgrid(*[np.linspace(0, 1, points)] * 2, indexing="ij")
        return rate.ravel(), p.ravel()
    axis = np.linspace(0, max(3, 0.7 * strata.trials.max()), points)
    first, second = (values.ravel()[1:] for values in np.meshgrid(axis, axis, indexing="ij"))
    return first + second, first / (first + second)


def cell_likelihood(strata, rate, p):
    """Return the likelihood of the distinct outcomes, their counts, and each stratum's outcome."""
    invited = np.zeros_like(strata.trials) if strata.invited is None else strata.invited
    rows = np.column_stack([strata.successes, strata.trials, invited])
    cells, index, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    x, k, kappa = cells.T[:, :, None]
    poisson = strata.invited is None
    response = stats.poisson.pmf(k, rate) if poisson else stats.binom.pmf(k, kappa, rate)
    return response * stats.binom.pmf(x, k, p), counts.astype(float), index


def plain_em(likelihood, counts, steps=1000):
    """EM from uniform weights."""
    weights = np.full(likelihood.shape[1], 1 / likelihood.shape[1])
    for _ in range(steps):
        weights *= (counts / (likelihood @ weights)) @ likelihood / counts.sum()
    return weights


def paper_em(strata, *, on_rows=True):
    """The paper's estimate of mean p, with one row of the matrix for each stratum."""
    rate, p = paper_grid(strata)
    likelihood, counts, index = cell_likelihood(strata, rate, p)
    if on_rows:
        likelihood, counts = likelihood[index], np.ones(index.size)
    return plain_em(likelihood, counts) @ p


def conic_maximum(likelihood, counts):
    """The largest log-likelihood by CVXPY and Clarabel, or NaN if the solver fails."""
    return _conic(likelihood, counts, None, None)


def conic_range(likelihood, counts, eta, floor):
    """The range of eta over weights whose log-likelihood reaches `floor`; NaN for a failed end."""
    return -_conic(likelihood, counts, -eta, floor), _conic(likelihood, counts, eta, floor)


def _conic(likelihood, counts, eta, floor):
    import cvxpy as cp

    # Scaling rows and counts spares the solver most of its failures.
    scale, total = likelihood.max(axis=1), counts.sum()
    weights = cp.Variable(likelihood.shape[1], nonneg=True)
    mean_log = (counts / total) @ (cp.log((likelihood / scale[:, None]) @ weights) + np.log(scale))
    if eta is None:
        problem, factor = cp.Problem(cp.Maximize(mean_log), [cp.sum(weights) == 1]), total
    else:
        constraints = [cp.sum(weights) == 1, mean_log >= floor / total]
        problem, factor = cp.Problem(cp.Maximize(eta @ weights), constraints), 1
    # The solver cannot always certify a range to its default of 1e-8, and no test needs that.
    tolerances = {} if eta is None else {"tol_gap_abs": 1e-7, "tol_feas": 1e-7}
    try:
        problem.solve(solver=cp.CLARABEL, time_limit=CONIC_SECONDS, **tolerances)
    except cp.SolverError:
        return np.nan
    return factor * problem.value if problem.status == cp.OPTIMAL else np.nan
