"""A fitted G, and the estimates that it gives for any target."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.intervals.delta import Linearised, Parts
from gmle_ppl.solvers.em import em_step
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.mixing import Mixing
from gmle_ppl.solvers.threads import one_blas_thread
from gmle_ppl.solvers.values import Moments, cell_moments
from gmle_ppl.target import Target

type Bounded = tuple[Moments, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` that were fitted on `pools` of some `cells`, applied to each cell unpooled.

    `cell_index` is each unit's cell, and `parameter` the one whose mean is the estimate.
    """

    cells: Cells
    cell_index: IntArray
    pools: Layout
    weights: FloatArray
    parameter: str
    _moments: dict[bool, Bounded] = field(default_factory=dict)

    @cached_property
    def layout(self) -> Layout:
        """The cells on the grid."""
        return self.pools if self.pools.cells is self.cells else Layout(self.cells, self.pools.grid)

    @cached_property
    def stepped(self) -> FloatArray:
        """G: the average of the units' posteriors, which is one more EM step."""
        counts = self.pools.cells.counts
        return em_step(self.pools.likelihood, counts / counts.sum(), self.weights)

    def moments(self, eta: Eta | None, at_hand: bool) -> Bounded:
        """Each cell's moments of `eta`, given its data if `at_hand`, and the bounds of `eta`."""
        if eta is None and at_hand in self._moments:
            return self._moments[at_hand]
        weights = self.weights if at_hand else self.stepped
        if not at_hand and (inclusion := self.cells.inclusion(self.pools.grid.atoms)) is not None:
            weights = weights / inclusion / (weights / inclusion).sum()
        with one_blas_thread():
            found = cell_moments(self.layout, weights, eta or self.parameter, at_hand)
        return found if eta else self._moments.setdefault(at_hand, found)

    def mixing(self, target: Target) -> Mixing:
        """The parameters of the target's population."""
        shares = np.bincount(self.cell_index, target.shares)
        weights = self.weights if target.at_hand else self.stepped
        return Mixing.of_population(self.layout, weights, shares, target.at_hand)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        """Each domain's estimate."""
        moments, bounds = self.moments(target.eta, target.at_hand)
        if odds_ratio == 1:
            return target.average(moments.mean[self.cell_index]).clip(*bounds)
        parts = Parts(target, self.cell_index)
        return Linearised(parts, parts.target, moments, bounds, odds_ratio).estimates
