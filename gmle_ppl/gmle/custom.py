"""The parameter space of a user's own likelihood, which has no derivatives and no terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize

from gmle_ppl import priors
from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.data.counts import CustomSample
from gmle_ppl.gmle.quadrature import root_of
from gmle_ppl.gmle.space import PENALTY, Ends, ParameterSpace, normal_weights
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.intervals.cells import cell_ends
from gmle_ppl.intervals.delta import Expansion
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.target import Target


@dataclass(frozen=True, eq=False, kw_only=True)
class _CustomCells(Cells):
    sample: CustomSample

    @property
    def _data(self) -> dict[str, FloatArray]:
        return {name: column[self.first, None] for name, column in self.sample.data.items()}

    def log_factors(self, axes: Mapping[str, FloatArray]) -> list[FloatArray]:
        grid = Grid.product(axes)
        refuse_above(len(self) * len(grid), MAX_MATRIX_ENTRIES, "likelihood entries")
        values = np.asarray(self.sample.log_likelihood(self._data, grid.atoms), dtype=float)
        if values.shape != (len(self), len(grid)):
            raise ValueError(
                f"log_likelihood must return shape {(len(self), len(grid))}; got {values.shape}"
            )
        if not np.all(values < np.inf):
            cell, atom = np.argwhere(~(values < np.inf))[0]
            where = {name: float(column[cell, 0]) for name, column in self._data.items()}
            where |= {name: float(column[atom]) for name, column in grid.atoms.items()}
            raise ValueError(f"log_likelihood returned {values[cell, atom]} at {where}")
        return [values]

    def describe(self, cell: int) -> str:
        return ", ".join(f"{name} {column[cell, 0]:g}" for name, column in self._data.items())


@dataclass(frozen=True, eq=False)
class CustomSpace(ParameterSpace):
    """The user's own axes. The reference is normal in the ranks of their nodes."""

    sample: CustomSample
    normal: Any = None
    points: int = 0

    converged = True
    penalty = PENALTY
    _floors = None

    @cached_property
    def cell_index(self) -> IntArray:
        return group_index(list(self.sample.data.values()))

    @cached_property
    def cells(self) -> Cells:
        index = self.cell_index
        first = label_of_each(index, np.arange(index.size))
        return _CustomCells({}, np.bincount(index).astype(float), first, sample=self.sample)

    @cached_property
    def grid(self) -> Grid:
        return Grid.product(self.sample.axes)

    def reference(self, grid: Grid) -> FloatArray:
        """Fit the normal on the grid itself, with each axis three units of a link long."""
        links = [
            np.interp(grid.axes[name], nodes, np.linspace(-1.5, 1.5, nodes.size))
            for name, nodes in self.sample.axes.items()
        ]
        layout, count = self.on(grid), len(links)
        centre, sd = np.array(priors.of_normal([0.0] * count)).T

        def weights(parameters: FloatArray) -> FloatArray:
            return normal_weights(links, parameters[:count], root_of(parameters))

        def loss(parameters: FloatArray) -> float:
            penalty = np.sum(((parameters - centre) / sd) ** 2) / 2
            return (penalty - layout.log_likelihood(weights(parameters))) / len(self.sample)

        return weights(minimize(loss, centre, bounds=np.transpose([centre - 7, centre + 7])).x)

    def expansion(self, eta: Eta | None, at_hand: bool) -> Expansion:
        # With no sampling error to set apart, an interval is the profile's alone.
        nothing = np.zeros(len(self.cells))
        return Expansion(nothing, nothing, nothing[None], None)

    def effects(self) -> None:
        return None

    def cell_ends(self, target: Target, confidence_level: float, chosen: Any) -> Ends:
        return cell_ends(self.sample, self.layout, self.sample.parameter, confidence_level, chosen)
