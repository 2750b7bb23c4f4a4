"""A function's value for each cell at each atom, and its moments under the cells' posteriors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmle_ppl._types import Eta, FloatArray
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.likelihood import Likelihood, from_log_factors
from gmle_ppl.target import finite_eta

_ENTRIES_AT_ONCE = 2_000_000
# This much weight on every atom explains a cell that a sparse G, fitted to pools, cannot.
_TRACE = 1e-200


class Moments(NamedTuple):
    """The mean and the variance of some quantity, one entry a cell or a unit."""

    mean: FloatArray
    variance: FloatArray


@dataclass(frozen=True, eq=False)
class AtomValues:
    """`values` has a row for each cell, or one for all.

    Its columns are the atoms or, if `on_last_axis`, the nodes of the last axis. The second form
    lets a likelihood keep its two factors.
    """

    values: FloatArray
    on_last_axis: bool

    @classmethod
    def of(cls, layout: Layout, eta: Eta | str, needed: FloatArray | bool = True) -> "AtomValues":
        """Evaluate `eta`, or the parameter that it names. It must be finite where `needed`."""
        cells, grid = layout.cells, layout.grid
        if isinstance(eta, str):
            on_last_axis = list(grid.axes)[1:] == [eta] and eta in cells.statistics
            nodes = (grid.axes if on_last_axis else grid.atoms)[eta]
            return cls(np.atleast_2d(cells.values(eta, nodes)), on_last_axis)
        atoms = {name: cells.values(name, nodes) for name, nodes in grid.atoms.items()}
        *columns, wanted = np.broadcast_arrays(*atoms.values(), needed)
        flat = dict(zip(atoms, map(np.ravel, columns), strict=True))
        return cls(finite_eta(eta, flat, wanted.ravel()).reshape(-1, len(grid)), False)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return float(self.values.min()), float(self.values.max())

    def means(self, likelihood: Likelihood, weights: FloatArray, power: int = 1) -> FloatArray:
        """Each cell's posterior mean of the value to this `power`."""
        values = self.values**power
        if len(values) == 1 and not self.on_last_axis:
            return likelihood.mix(weights * values[0]) / likelihood.mix(weights)
        return np.vecdot(likelihood.posteriors(weights, self.on_last_axis), values)

    def moments(self, likelihood: Likelihood, weights: FloatArray) -> Moments:
        """Each cell's posterior mean and variance."""
        if len(self.values) == 1 and not self.on_last_axis:
            mean, square = (self.means(likelihood, weights, power) for power in (1, 2))
            return Moments(mean, np.maximum(square - mean**2, 0))
        return self._under(likelihood.posteriors(weights, self.on_last_axis))

    def prior_moments(self, weights: FloatArray, cells: int) -> Moments:
        """The mean and variance for a new unit with each cell's offsets."""
        marginal = weights.reshape(-1, self.values.shape[1]).sum(axis=0)
        return Moments(*(np.broadcast_to(each, cells) for each in self._under(marginal)))

    def _under(self, chances: FloatArray) -> Moments:
        mean = np.vecdot(chances, self.values)
        return Moments(mean, np.vecdot(chances, (self.values - mean[:, None]) ** 2))

    def average(self, shares: FloatArray, atoms: int) -> FloatArray:
        """Each atom's value, averaged over the cells."""
        values = self.values[0] if len(self.values) == 1 else shares @ self.values
        return np.tile(values, atoms // values.size)

    def tilted(self, layout: Layout, exponents: FloatArray) -> Likelihood:
        """The likelihood times exp(exponents), which have the shape of a row a cell of `values`."""
        factors = layout.log_factors
        if self.on_last_axis or len(factors) == 1:
            return from_log_factors([*factors[:-1], factors[-1] + exponents])
        whole = factors[0][:, :, None] + factors[1][:, None, :]
        return from_log_factors([whole.reshape(exponents.shape) + exponents])


def in_chunks(layout: Layout, dense: bool) -> Iterator[Layout]:
    """Split the cells so that memory stays flat. `dense` work has an entry for every atom."""
    columns = len(layout.grid) if dense else sum(map(len, layout.grid.axes.values()))
    length = max(_ENTRIES_AT_ONCE // columns, 1)
    if len(layout.cells) <= length:
        yield layout
        return
    for start in range(0, len(layout.cells), length):
        yield Layout(layout.cells.select(slice(start, start + length)), layout.grid)


def cell_moments(
    layout: Layout, weights: FloatArray, eta: Eta | str, at_hand: bool
) -> tuple[Moments, tuple[float, float]]:
    """Each cell's moments of `eta` under G, given its data if `at_hand`; and its bounds."""
    parts = []
    bounds: list[float] = []
    for chunk in in_chunks(layout, dense=callable(eta)):
        values = AtomValues.of(chunk, eta, weights)
        bounds += values.bounds
        if at_hand:
            parts.append(values.moments(chunk.likelihood, weights + _TRACE))
        else:
            parts.append(values.prior_moments(weights, len(chunk.cells)))
    mean, variance = map(np.concatenate, zip(*parts, strict=True))
    # Rounding must not carry a mean past the values it averages.
    return Moments(mean.clip(min(bounds), max(bounds)), variance), (min(bounds), max(bounds))
