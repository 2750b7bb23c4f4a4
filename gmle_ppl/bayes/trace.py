"""Write draws as an ArviZ DataTree, and read them back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray
from gmle_ppl._version import __version__
from gmle_ppl.bayes.drawn import DRAW
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE
from gmle_ppl.bayes.problem import Problem, data_totals
from gmle_ppl.bayes.variables import (
    DIMENSIONS,
    Mixtures,
    join_variables,
    mixtures_at,
    normal_forms,
    split_variables,
)

STORED: Any = np.float32
"""Positions are kept in single precision, and everything is computed from them as kept."""
MIXTURE_DIMENSIONS = Mixtures._make(["component"] * 3 + ["coefficient", "coupling_term"])


def by_draw(values: Mapping[str, NDArray[Any]]) -> xr.Dataset:
    """Return a group of quantities that are chains by draws."""
    return xr.Dataset({name: (DRAW, each) for name, each in values.items()})


def position_groups(problem: Problem, positions: FloatArray) -> dict[str, xr.Dataset]:
    """Return "posterior", with what label switching cannot change, and the free variables."""
    forms, learned = normal_forms(problem, positions), {}
    for j in np.flatnonzero(problem.priors.normal[at.SD, : at.SPREADS]):
        name = (*HYPERPARAMETERS, "coupling")[j]
        learned[name] = np.exp(forms[..., j]) if name in POSITIVE else forms[..., j]
    free = {
        name: ((*DRAW, DIMENSIONS[name]), values.astype(STORED))
        for name, values in split_variables(problem, positions).items()
    }
    return {"posterior": by_draw(learned), "unconstrained_posterior": xr.Dataset(free)}


def build_trace(groups: Mapping[str, xr.Dataset], mean_p: FloatArray, **attrs: Any) -> xr.DataTree:
    """Add the target's draws, and the run's attributes, to some groups."""
    attrs = {"inference_library": "gmle_ppl", "inference_library_version": __version__, **attrs}
    coords = dict(zip(DRAW, map(np.arange, mean_p.shape), strict=True))
    posterior = groups["posterior"].drop_vars("mean_p", errors="ignore")
    groups = {
        **groups,
        "posterior": by_draw({"mean_p": mean_p}).merge(posterior).assign_attrs(attrs),
    }
    children = {name: group.assign_coords(coords) for name, group in groups.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **children})


def problem_attrs(problem: Problem) -> dict[str, Any]:
    """Return what a trace must know of its problem."""
    return {"prior": problem.prior.to_json(), "sample_totals": data_totals(problem.sample)}


def read_mixtures(problem: Problem, groups: Any) -> Mixtures:
    """Return the draws of G: as a changed model recorded them, or from the free variables."""
    if "mixture" in groups:
        return Mixtures(
            *(groups["mixture"][name].values.astype(float) for name in Mixtures._fields)
        )
    return mixtures_at(problem, join_variables(groups["unconstrained_posterior"]))
