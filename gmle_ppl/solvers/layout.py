"""What the solvers see: cells, a grid, and their likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.cells import Cells
from gmle_ppl.families.family import BOUNDARY
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.solvers.exact import Solution, maximise
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.likelihood import Likelihood, from_log_factors

_FINEST_GAP_PER_UNIT = 1e-11
_IMPOSSIBLE = -(BOUNDARY**0.5)


class NoMixtureFitsError(ValueError):
    """The data reject every mixing distribution that the assumptions allow."""


class UnexplainedError(ValueError):
    """Some observation is impossible at every atom of a grid."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Some `cells` on a `grid`."""

    cells: Cells
    grid: Grid

    @cached_property
    def log_factors(self) -> list[FloatArray]:
        """The log-likelihood as a sum of matrices, each cells by the nodes of one axis."""
        nodes = sum(map(len, self.grid.axes.values()))
        refuse_above(len(self.cells) * nodes, MAX_MATRIX_ENTRIES, "likelihood entries")
        factors = self.cells.log_factors(self.grid.axes)
        impossible = np.any([factor.max(axis=1) < _IMPOSSIBLE for factor in factors], axis=0)
        if impossible.any():
            values = self.cells.describe(int(impossible.argmax()))
            raise UnexplainedError(f"no atom on the grid can produce the observation with {values}")
        return factors

    @cached_property
    def likelihood(self) -> Likelihood:
        """Cells by atoms."""
        return from_log_factors(self.log_factors)

    @cached_property
    def best(self) -> Solution:
        """A maximiser, as exact as rounding allows."""
        counts = self.cells.counts
        return maximise(self.likelihood, counts, tolerance=_FINEST_GAP_PER_UNIT * counts.sum())

    @property
    def best_rates(self) -> FloatArray:
        """The weight that `best` gives each node of the first axis, which is the rate's."""
        return self.best.weights.reshape(self.likelihood.layout[0], -1).sum(axis=1)

    def log_likelihood(self, weights: FloatArray) -> float:
        """With all constants."""
        return self.likelihood.log_likelihood(self.cells.counts, self.likelihood.mix(weights))
