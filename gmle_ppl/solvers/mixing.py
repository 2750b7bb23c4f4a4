"""A discrete mixing distribution."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl._types import Atoms, FloatArray
from gmle_ppl.grouping import group_index
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.likelihood import from_log_factors

if TYPE_CHECKING:
    import xarray as xr

_GROUPS_AN_OFFSET = 6


@dataclass(frozen=True, eq=False)
class Mixing:
    """Weights on atoms, describing the target population."""

    atoms: Atoms
    weights: FloatArray

    @classmethod
    def of_population(
        cls, layout: Layout, weights: FloatArray, shares: FloatArray, at_hand: bool
    ) -> "Mixing":
        """The parameters of cells with these `shares`: given their data if `at_hand`, or under G.

        Cells of similar offsets share a copy of the grid, on which each atom is at its mean.
        """
        cells, grid = layout.cells, layout.grid
        moving = [data.offset for data in cells.statistics.values() if data.offset is not None]
        steps = [np.rint(_GROUPS_AN_OFFSET * (c - c.min()) / (np.ptp(c) or 1)) for c in moving]
        groups = group_index(steps) if steps else np.zeros(len(cells), dtype=np.int64)
        masses, atoms = [], []
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            part = Layout(cells.select(rows), grid) if moving else layout
            mass, means = _pooled(part, weights, shares[rows], at_hand)
            masses.append(mass)
            atoms.append(means)
        joined = {name: np.concatenate([each[name] for each in atoms]) for name in grid.atoms}
        mass = np.concatenate(masses)
        if (inclusion := cells.inclusion(joined)) is not None:
            mass = mass / inclusion
        return cls(joined, mass / mass.sum())

    def to_xarray(self) -> "xr.DataArray":
        """Return the positive weights along "atom", with a coordinate for each parameter."""
        import xarray as xr

        used = self.weights > 0
        coordinates = {name: ("atom", nodes[used]) for name, nodes in self.atoms.items()}
        return xr.DataArray(self.weights[used], coordinates, "atom", name="weight")


def _pooled(
    layout: Layout, weights: FloatArray, shares: FloatArray, at_hand: bool
) -> tuple[FloatArray, Atoms]:
    """The cells' mass at each atom, and the mean of each parameter there."""
    cells, grid = layout.cells, layout.grid
    likelihood = (
        layout.likelihood
        if at_hand
        else from_log_factors([0 * f.clip(-1) for f in layout.log_factors])
    )
    scaled = shares / likelihood.mix(weights + 1e-200)
    mass, atoms = likelihood.pull(scaled), dict(grid.atoms)
    for axis, (name, nodes) in enumerate(grid.axes.items()):
        values = cells.values(name, nodes)
        if values.ndim == 2:
            sums = likelihood.pull_scaled(scaled, values, axis)
            atoms[name] = np.divide(sums, mass, out=atoms[name].copy(), where=mass > 0)
    return weights * mass, atoms
