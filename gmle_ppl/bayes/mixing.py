"""From stored positions to G and to each cell's p, one draw at a time to keep memory flat."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.entry import visit
from gmle_ppl.bayes.kernel.state import Workspace, count_components, new_workspace
from gmle_ppl.bayes.problem import Problem

_MAX_ATOMS = 1_000_000
_MAX_TERMS = 300_000_000


def thin(positions: FloatArray, most: int) -> FloatArray:
    """Keep evenly spaced draws of each chain: about `most` in all, and at least one a chain."""
    chains, draws, _ = positions.shape
    return positions[:, :: -(-chains * draws // max(most, 1))]


def states(problem: Problem, positions: FloatArray) -> Iterator[tuple[float, Workspace]]:
    """Yield mean p and the workspace at each position. The next one overwrites the workspace."""
    work = new_workspace(problem, count_components(problem, positions))
    for position in np.array(positions.reshape(-1, positions.shape[-1]), order="C"):
        yield visit(problem, position, work), work


def _affordable(problem: Problem, positions: FloatArray) -> int:
    return _MAX_TERMS // (problem.counts.size * count_components(problem, positions))


def _membership(work: Workspace) -> FloatArray:
    return work.membership.odds / work.membership.total[:, None]


def pooled_atoms(problem: Problem, positions: FloatArray) -> xr.DataArray:
    """Return the atoms of many draws as one distribution."""
    groups = problem.size_basis.shape[0]
    most = _MAX_ATOMS // (groups * count_components(problem, positions))
    share_by_group = (problem.group == np.arange(groups)[:, None]) * problem.share
    draws = []
    for _, work in states(problem, thin(positions, min(most, _affordable(problem, positions)))):
        mixture = work.mixture
        weight = share_by_group @ _membership(work) if problem.sized else np.exp(mixture.log_weight)
        draws.append(np.array([weight.ravel(), mixture.rate.ravel(), mixture.p.ravel()]))
    weight, rate, p = np.concatenate(draws, axis=1)
    coords = {"rate": ("atom", rate), "p": ("atom", p)}
    return xr.DataArray(weight / weight.sum(), coords, "atom", name="weight")


def prior_mean_p(problem: Problem, positions: FloatArray) -> FloatArray:
    """Return mean p at positions from the prior, with the observations hidden."""
    nothing = np.zeros(problem.counts.size)
    blind = problem._replace(successes=nothing, trials=nothing, exposure=nothing)
    return np.array([mean_p for mean_p, _ in states(blind, positions)])


def cell_means(problem: Problem, positions: FloatArray) -> FloatArray:
    """Return the posterior mean of p in each cell."""
    positions = thin(positions, _affordable(problem, positions))
    total = np.zeros(problem.counts.size)
    for _, work in states(problem, positions):
        total += np.einsum("ch,ch->c", _membership(work), work.mixture.p[problem.group])
    return total / positions[..., 0].size
