"""The finite set of parameter values on which a mixing distribution is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from gmle_ppl._types import Atoms, FloatArray
from gmle_ppl.families import Statistic
from gmle_ppl.limits import MAX_ATOMS, refuse_above

_SCORES = np.linspace(-24, 24, 385)
_REACH, _NEIGHBOURS, _SHARPEST = 4, np.arange(-3, 4), 6


@dataclass(frozen=True, eq=False)
class Grid:
    """Atoms, one array a parameter, and the axes whose product they are.

    `start` is EM's starting distribution, up to a factor; None means uniform.
    """

    axes: Mapping[str, FloatArray]
    atoms: Atoms
    start: FloatArray | None = None

    @classmethod
    def product(cls, axes: Mapping[str, FloatArray]) -> "Grid":
        """Return every combination of the axes' nodes, with the last axis varying fastest."""
        refuse_above(prod(nodes.size for nodes in axes.values()), MAX_ATOMS, "grid atoms")
        mesh = np.meshgrid(*axes.values(), indexing="ij")
        return cls(axes, {name: values.ravel() for name, values in zip(axes, mesh, strict=True)})

    @classmethod
    def given(
        cls, axes: Mapping[str, ArrayLike], bounds: Mapping[str, tuple[float, float]]
    ) -> "Grid":
        """Return the product of axes that the user supplied, after checking them."""
        if set(axes) != set(bounds):
            raise ValueError(f"grid needs the axes {list(bounds)}; got {list(axes)}")
        nodes = {name: np.unique(np.asarray(axes[name], dtype=float)) for name in bounds}
        for name, values in nodes.items():
            low, high = bounds[name]
            if not (
                values.size and np.all(np.isfinite(values) & (low <= values) & (values <= high))
            ):
                raise ValueError(f"grid axis {name!r} needs finite values from {low:g} to {high:g}")
        return cls.product(nodes)

    def __len__(self) -> int:
        return next(iter(self.atoms.values())).size


def default_axis(
    data: Statistic, centre: float, spread: float, points: int, cover: float, units: int = 1
) -> FloatArray:
    """Return nodes that span a parameter's range, and resolve its observations.

    Half of the base `points` are even on the scale where sampling variance is constant, and half
    gather within a few times `spread` of the link `centre`. An observation that is sharper than
    their spacing, or beyond them, adds nodes: up to `cover` times as many.

    Where p hardly varies, nodes h apart bias its mean by about h^3 / (8 sd^2). The more `units`
    there are, the finer the added nodes, which keeps that bias below the mean's standard error.
    """
    data, family = data.select(data.exposure > 0), data.family
    estimates, errors = family.stabilise(data.residual_mean()), data.exposure**-0.5
    if data.offset is not None:
        link = family.rough_link(data.total, data.exposure)
        information = family.derivatives(
            data.total, data.exposure, np.array([link - data.offset, link])
        )[1]
        errors *= np.sqrt(information[0] / information[1].clip(1e-300)).clip(1e-9)
    # A mean has no finite limits unless the nodes have.
    span = family.span(data, centre, spread)
    with np.errstate(divide="ignore"):
        bounds = family.stabilise(np.array(span))
    extremes = np.array([(estimates - _REACH * errors).min(), (estimates + _REACH * errors).max()])
    limits = np.where(
        np.isfinite(bounds), bounds, extremes.clip(bounds[0] + 1e-9, bounds[1] - 1e-9)
    )

    positions = family.stabilise(family.mean(centre + spread * _SCORES)).clip(*limits)
    near = family.stabilise(family.mean(centre + spread * np.array([-_REACH, _REACH])))
    low, high = np.where(np.isfinite(bounds), limits, near.clip(*limits))
    if not low < high:
        low, high = limits
    positions = np.concatenate([[low], positions.clip(low, high), [high]])
    mass = (positions - low) / (high - low) + np.concatenate([[0], expit(_SCORES), [1]])
    base = np.interp((2 * np.arange(points) + 1) / points, mass, positions)
    fineness = min(1, (16 / units) ** (1 / 6))
    nodes = _with_cover(np.union1d(base, [low, high]), estimates, errors * fineness, cover, points)
    return np.unique(family.unstabilise(nodes.clip(*limits)).clip(*span))


def lattice_cover(estimates: FloatArray, errors: FloatArray, budget: float) -> FloatArray:
    """At most about `budget` nodes around the estimates, under a standard error apart if possible.

    Steps are the finest times powers of 2, so that different observations share their nodes.
    """
    finest = errors.min(initial=np.inf)
    steps = finest * 2.0 ** np.floor(np.log2(errors / finest) + 1e-9)
    while True:
        steps = np.maximum(steps, finest)
        nearest = np.rint(estimates / steps)
        nodes = np.unique((nearest[:, None] + _NEIGHBOURS) * steps[:, None])
        if nodes.size <= max(budget, 2 * _NEIGHBOURS.size):
            return nodes
        finest *= 2


def _with_cover(
    base: FloatArray, estimates: FloatArray, errors: FloatArray, cover: float, points: int
) -> FloatArray:
    """Add nodes to `base`. All arguments are on a scale where the variance is constant."""
    spacing = np.interp(estimates, (base[1:] + base[:-1]) / 2, np.diff(base))
    outside = (estimates < base[0] - 1e-9) | (estimates > base[-1] + 1e-9)
    if not (unresolved := (errors < spacing) | outside).any():
        return base
    estimates, errors = estimates[unresolved], errors[unresolved] / 1.3
    # The sharpest few outcomes are resolved whatever the budget: a target may be mostly theirs.
    few = np.flatnonzero(errors < np.sort(errors)[: _SHARPEST * (cover > 1) + 1][-1] / 1.2)
    own = lattice_cover(estimates[few], errors[few], few.size * _NEIGHBOURS.size)
    return np.unique(np.concatenate([base, lattice_cover(estimates, errors, cover * points), own]))
