"""Write draws as an ArviZ DataTree, and read them back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl import __version__
from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.state import CONCENTRATION, split_variables, variable_sizes
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE, DPPrior
from gmle_ppl.bayes.problem import Problem

DIMENSIONS = {
    "hyper_z": "hyperparameter",
    "rate_size_z": "size_term",
    "p_size_z": "size_term",
    "population_z": "population",
    "log_stick": "stick",
    "rate_z": "component",
    "p_z": "component",
}
DRAW = ("chain", "draw")


def build_trace(
    problem: Problem,
    prior: DPPrior,
    sampler: str,
    *,
    positions: FloatArray,
    mean_p: FloatArray,
    last_stick_weight: FloatArray,
    sample_stats: Mapping[str, NDArray[Any]],
) -> xr.DataTree:
    """Return a trace whose "posterior" group holds only what label switching cannot change.

    The model's free variables, which do switch, go in "unconstrained_posterior".
    """
    variables = split_variables(problem, positions)
    hyper = problem.hyper_mean + problem.hyper_sd * variables["hyper_z"]
    hyper[..., CONCENTRATION] = hyper[..., CONCENTRATION].clip(max=problem.ceiling)
    posterior = {"mean_p": mean_p}
    for j in np.flatnonzero(problem.hyper_sd):
        name = HYPERPARAMETERS[j]
        posterior[name] = np.exp(hyper[..., j]) if name in POSITIVE else hyper[..., j]
    sample_stats = {**sample_stats, "last_stick_weight": last_stick_weight}
    groups: dict[str, dict[str, Any]] = {
        "posterior": {name: (DRAW, values) for name, values in posterior.items()},
        "sample_stats": {name: (DRAW, values) for name, values in sample_stats.items()},
        "unconstrained_posterior": {
            name: ((*DRAW, DIMENSIONS[name]), values) for name, values in variables.items()
        },
    }
    coords = xr.Coordinates(dict(zip(DRAW, map(np.arange, mean_p.shape), strict=True)))
    attrs = {
        "inference_library": "gmle_ppl",
        "inference_library_version": __version__,
        "sampler": sampler,
        "prior": prior.to_json(),
        "data_totals": _totals(problem),
    }
    datasets = {name: xr.Dataset(group, coords, attrs) for name, group in groups.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **datasets})


def _totals(problem: Problem) -> FloatArray:
    columns = [problem.successes, problem.trials, problem.exposure]
    return np.array([problem.counts.size, problem.counts.sum(), *(columns @ problem.counts)])


def describes(trace: xr.DataTree, problem: Problem) -> bool:
    """Whether the trace was made from data with the same number of cells and the same totals."""
    return np.allclose(trace["posterior"].attrs["data_totals"], _totals(problem), rtol=1e-9)


def read_positions(problem: Problem, variables: Any) -> FloatArray:
    """Return chains by draws by entries, from a group that holds the free variables."""
    sizes = variable_sizes(problem, variables.sizes["component"])
    return np.concatenate([variables[name].values for name, size in sizes.items() if size], axis=-1)
