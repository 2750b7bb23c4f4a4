"""A sample and a prior as plain arrays, which both the PyMC model and the kernel read."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.cells import Cells
from gmle_ppl.samples.sizes import steps_below_largest
from gmle_ppl.samples.strata import Strata

type BayesSample = Strata | Attempts

_GROUPS_PER_DOUBLING = 2
_BEND_LENGTH = 1.0  # in log size
_NEGLIGIBLE_VARIANCE = 1e-3


class Problem(NamedTuple):
    """Everything that defines the posterior, apart from the number of components.

    A cell's likelihood at an atom with links u and v is, up to a constant,
    ``exp(trials * u - exposure * A(u) + successes * v - trials * softplus(v))``,
    where A is exp if `poisson` and softplus otherwise.

    Attributes
    ----------
    successes, trials, exposure, counts, share, group
        One entry a cell. Cells of similar size form a group.
    size_basis
        Groups by terms. Times standard normal coefficients, it gives each group's shift in a link.
    hyper_mean, hyper_sd
        The normal prior of each hyperparameter, or of its logarithm.
    ceiling
        The logarithm of the largest concentration.
    sized
        Whether the target is weighted by population size.
    truncated
        Whether there is a last cell, of count 0, for the people who cannot be seen.
    """

    successes: FloatArray
    trials: FloatArray
    exposure: FloatArray
    counts: FloatArray
    share: FloatArray
    group: IntArray
    size_basis: FloatArray
    hyper_mean: FloatArray
    hyper_sd: FloatArray
    ceiling: float
    poisson: bool
    sized: bool
    truncated: bool


def build_problem(sample: BayesSample, prior: DPPrior) -> Problem:
    """Lay out a sample's cells and a prior."""
    if not isinstance(sample, Strata | Attempts):
        raise ValueError(f"the posterior needs Strata or Attempts; got {type(sample).__name__}")
    if not isinstance(prior, DPPrior):
        raise ValueError(f"prior must be a DPPrior; got {prior!r}")
    cells = sample.cells
    poisson, sized = "invited" not in cells, "size" in cells
    size = cells["size"] if sized else np.ones(len(cells))
    exposure = size if poisson else cells["invited"]
    group, size_basis = _size_terms(cells, size, prior)
    columns = np.array([cells["successes"], cells["trials"], exposure, cells.counts, cells.share])
    truncated = False
    if isinstance(sample, Attempts) and sample.truncated:
        truncated = True
        columns = np.column_stack([columns, [0, 0, sample.max_attempts, 0, 0]])
        group = np.append(group, 0)
    successes, trials, exposure, counts, share = np.ascontiguousarray(columns, dtype=np.float64)
    hyper_mean, hyper_sd = prior.normal_form(sample.parameters["rate"].centre if poisson else 0.0)
    ceiling = float(np.log(max(prior.max_concentration, np.exp(hyper_mean[0]))))
    return Problem(
        successes, trials, exposure, counts, share, group, size_basis,
        hyper_mean, hyper_sd, ceiling, poisson, sized, truncated,
    )  # fmt: skip


def _size_terms(cells: Cells, size: FloatArray, prior: DPPrior) -> tuple[IntArray, FloatArray]:
    """Group the cells by size, and factor the prior covariance of the groups' shifts."""
    depth = steps_below_largest(size, _GROUPS_PER_DOUBLING)
    group = np.unique(depth, return_inverse=True)[1].astype(np.int64)
    log_size = np.bincount(group, cells.counts * np.log(size)) / np.bincount(group, cells.counts)
    log_size -= log_size.mean()
    distance = np.subtract.outer(log_size, log_size) / _BEND_LENGTH
    covariance = prior.size_slope**2 * np.outer(log_size, log_size)
    covariance += prior.size_bend**2 * np.exp(-(distance**2) / 2)
    # Shifts average 0 over the population, which leaves the overall level to the centres.
    share = np.bincount(group, cells.share)
    centring = np.eye(share.size) - share
    variances, directions = np.linalg.eigh(centring @ covariance @ centring.T)
    kept = variances > _NEGLIGIBLE_VARIANCE
    basis = directions[:, kept] * np.sqrt(variances[kept])
    # Eigenvectors have no fixed sign, and a saved trace must mean the same on every machine.
    return group, np.ascontiguousarray(basis * np.where(basis[:1] < 0, -1, 1))


def log_constants(sample: BayesSample, problem: Problem) -> FloatArray:
    """Return the part of each cell's log-likelihood that no parameter touches."""
    successes, trials, exposure = problem.successes, problem.trials, problem.exposure
    if isinstance(sample, Attempts):
        return np.zeros(trials.size)
    orders = -gammaln(successes + 1) - gammaln(trials - successes + 1)
    if problem.poisson:
        return orders + trials * np.log(exposure)
    return orders + gammaln(exposure + 1) - gammaln(exposure - trials + 1)
