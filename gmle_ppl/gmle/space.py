"""Stage 2: all mixing distributions on a grid. Fits choose one, and intervals range over them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.data.sample import Sample
from gmle_ppl.families.family import BOUNDARY
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.gmle.normal_fit import NormalFit, rate_floors
from gmle_ppl.grouping import group_index, label_of_each, size_steps
from gmle_ppl.intervals.cells import cell_ends
from gmle_ppl.intervals.delta import Expansion
from gmle_ppl.intervals.profile import End, Profile, split_by_expected_count
from gmle_ppl.solvers.anchored import solve_anchored
from gmle_ppl.solvers.grid import Grid, default_axis
from gmle_ppl.solvers.layout import Layout, NoMixtureFitsError, UnexplainedError
from gmle_ppl.solvers.likelihood import DenseLikelihood
from gmle_ppl.solvers.threads import one_blas_thread
from gmle_ppl.target import Target, evaluate_eta

if TYPE_CHECKING:
    import pandas as pd

PENALTY = 8.0
"""Without terms, the normal counts for as much as this many strata."""

MOST_POOLS = 1500
# A floor on the rate that costs this much log-likelihood is rejected by the data.
_REJECTED_LOSS = 8.0
_KEPT_PROFILES = 32
# A stratum with many observations shows its p, so its response needs few added nodes.
_RESPONSE_COVER, _OUTCOME_COVER = 0.4, 2.0
# The errors of rounding to a node average out among many cells. Fewer than this get more nodes.
_MANY_CELLS, _MOST_COVER = 1500, 12.0
# Nodes gather no closer than this on a link, since the profile may leave a narrow normal.
_LEAST_SPREAD = 0.5

type Ends = tuple[Profile, End, End]


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """A sample's cells, with the offsets of stage 1, on a grid that reaches every boundary.

    `points` is the number of base nodes on each axis.
    """

    sample: Sample
    normal: NormalFit
    points: int

    @property
    def converged(self) -> bool:
        """Whether stage 1 did."""
        return self.normal.converged

    @property
    def cell_index(self) -> IntArray:
        """The cell of each unit."""
        return self.normal.model.cell_index

    @cached_property
    def _floors(self) -> FloatArray | None:
        spec = self.sample.spec
        return rate_floors(self.normal, spec.min_rate, spec.min_relative_rate)

    @cached_property
    def cells(self) -> Cells:
        """The cells, with their offsets and floors."""
        cells = self.normal.cells
        if self._floors is None or not cells.have_offsets:
            return cells
        return cells.replace("rate", floor=cells["rate"].family.link(self._floors))

    @cached_property
    def pools(self) -> tuple[Cells, IntArray]:
        """The cells that the solvers see, and the pool of each of `cells`."""
        return pools_of(self.cells)

    @cached_property
    def grid(self) -> Grid:
        """The default grid, before any floor."""
        return self._grid_for(self.pools[0], self.points)

    def _grid_for(self, cells: Cells, points: int) -> Grid:
        spreads = np.sqrt((self.normal.root**2).sum(axis=1) + _LEAST_SPREAD**2)
        settings = zip(cells.statistics.items(), self.normal.intercepts, spreads, strict=True)
        axes = {}
        for (name, data), centre, spread in settings:
            cover, units = _RESPONSE_COVER, 1
            if data is cells.outcome:
                cover = np.clip(
                    _OUTCOME_COVER * _MANY_CELLS / len(cells), _OUTCOME_COVER, _MOST_COVER
                )
                units = len(self.sample)
            axes[name] = default_axis(data, centre, spread, points, cover, units)
        return Grid.product(axes)

    def on(self, grid: Grid, cells: Cells | None = None) -> Layout:
        """Lay the pools on a grid. Cells without offsets share a floor, which lifts the atoms."""
        cells = self.pools[0] if cells is None else cells
        if self._floors is not None and not cells.have_offsets:
            grid = Grid.product({**grid.axes, "rate": grid.axes["rate"].clip(self._floors.min())})
        return Layout(cells, grid)

    @cached_property
    def layout(self) -> Layout:
        """The pools on the default grid."""
        return self.on(self.grid)

    def reference(self, grid: Grid) -> FloatArray:
        """Return the normal of stage 1 as weights on a grid."""
        links = [self.cells[name].family.link(nodes) for name, nodes in grid.axes.items()]
        return normal_weights(links, self.normal.intercepts, self.normal.root)

    def mixture(self, layout: Layout, weights: FloatArray) -> Mixture:
        """Return the G that has these weights."""
        return Mixture(self.cells, self.cell_index, layout, weights, self.sample.parameter)

    @property
    def penalty(self) -> float:
        """The default. Each of the outcome's coefficients, fitted under the normal, adds 1.

        Atoms near 0 and 1 ignore offsets, so a G that strayed further would undo those effects.
        """
        return PENALTY + sum(term.width for term in self.normal.model.terms.outcome)

    def anchored(self, penalty: float, grid: Grid | None = None) -> tuple[Mixture, float]:
        """Return the G that maximises the penalised likelihood, and its duality gap."""
        layout = self.layout if grid is None else self.on(grid)
        weights, gap = self.reference(self.grid if grid is None else grid), 0.0
        likelihood, counts = layout.likelihood, layout.cells.counts
        if (inclusion := layout.cells.inclusion(layout.grid.atoms)) is not None:
            # Truncated data barely show how many are missing, so the normal supplies that count.
            likelihood = DenseLikelihood(
                np.vstack([likelihood.matrix * inclusion, 1 - inclusion + 1e-300])
            )
            counts = np.append(counts, counts.sum() * (1 / (weights @ inclusion) - 1) + 1e-9)
        if penalty < np.inf:
            weights, gap = solve_anchored(likelihood, counts, weights, penalty)
        if inclusion is not None:
            weights = weights * inclusion / (weights @ inclusion)
        return self.mixture(layout, weights), gap

    @cached_property
    def default(self) -> tuple[Mixture, float]:
        """The default fit, and its duality gap."""
        with one_blas_thread():
            self.check_floor()
            return self.anchored(self.penalty)

    def expansion(self, eta: Eta | None, at_hand: bool) -> Expansion:
        """Return what stage 1 knows of the error in each cell's mean of `eta`."""
        name = self.sample.parameter
        if eta is not None:
            return self.normal.expansion(lambda atoms: evaluate_eta(eta, atoms), at_hand)
        if at_hand not in self._expansions:
            self._expansions[at_hand] = self.normal.expansion(lambda atoms: atoms[name], at_hand)
        return self._expansions[at_hand]

    def effects(self) -> "pd.DataFrame | None":
        """Return each term's effects."""
        return self.normal.effects()

    @cached_property
    def _expansions(self) -> dict[bool, Expansion]:
        return {}

    @cached_property
    def _profiles(self) -> list[tuple[Target, float, Ends]]:
        return []

    @cached_property
    def without_floor(self) -> Layout:
        """The layout if no floor were set."""
        if self._floors is None:
            return self.layout
        return Layout(self.pools[0].replace("rate", floor=None), self.grid)

    def check_floor(self) -> None:
        """Raise `NoMixtureFitsError` if the data contradict the sample's floor on the rate."""
        if self._floors is None:
            return
        spec = self.sample.spec
        floors = {"min_rate": spec.min_rate, "min_relative_rate": spec.min_relative_rate}
        named = " and ".join(f"{name}={value:g}" for name, value in floors.items() if value)
        try:
            loss = self.without_floor.best.log_likelihood - self.layout.best.log_likelihood
        except UnexplainedError as error:
            raise NoMixtureFitsError(f"the data reject {named}: {error}") from error
        if loss > _REJECTED_LOSS:
            raise NoMixtureFitsError(
                f"the data reject {named}: it lowers the log-likelihood by {loss:.1f}"
            )

    def ends(self, target: Target, drop: float) -> Ends:
        """The ends of the profile of a target over all its units, whatever its domains."""
        same = [(at, ends) for known, at, ends in self._profiles if _alike(known, target)]
        for at, ends in same:
            if at == drop:
                return ends
        with one_blas_thread():
            profile = same[0][1][0] if same else self._profile(target)
            ends = (profile, *profile.ends(drop))
        self._profiles[:] = [*self._profiles[-_KEPT_PROFILES:], (target, drop, ends)]
        return ends

    def _profile(self, target: Target) -> Profile:
        layout, index = self.layout, self.pools[1][self.cell_index]
        if target.at_hand and np.ptp(target.weights) > 0:
            # Units of one pool must have about one weight, since their tilts follow it.
            weights = target.weights / target.weights.max() + 1e-9
            part = group_index([self.cell_index, size_steps(weights)])
            counts = np.bincount(part).astype(float)
            parts = replace(self.cells.select(label_of_each(part, self.cell_index)), counts=counts)
            pools, pool = parts.pooled(MOST_POOLS, weights=np.bincount(part, weights) / counts)
            layout, index = Layout(pools, layout.grid), pool[part]
        blocks = split_by_expected_count(layout, self.layout.best_rates) if target.at_hand else []
        shares = np.bincount(index, target.shares)
        return Profile(layout, index, shares, target.eta or self.sample.parameter, blocks)

    def cell_ends(self, target: Target, confidence_level: float, chosen: Any) -> Ends:
        """The ends over every G, with no offsets, that passes the test on cells (section 5)."""

        def on_grid(points: int) -> Ends:
            cells = self.normal.model.cells
            layout = self.on(self._grid_for(cells, points), cells)
            eta = target.eta or self.sample.parameter
            return cell_ends(self.sample, layout, eta, confidence_level, chosen)

        # The test is of absolute fit, so before blaming the data, rule out a coarse grid.
        with one_blas_thread():
            with suppress(NoMixtureFitsError):
                return on_grid(self.points)
            return on_grid(2 * self.points)


def pools_of(cells: Cells) -> tuple[Cells, IntArray]:
    """Return few enough cells for a solver. Offsets make nearly every cell distinct."""
    return cells.pooled(MOST_POOLS if cells.have_offsets else len(cells))


def normal_weights(links: list[FloatArray], centres: FloatArray, root: FloatArray) -> FloatArray:
    """Return a normal distribution on a product of axes, as positive weights that sum to 1."""
    means, factors = centres[0], []
    for number, nodes in enumerate(links):
        # A node on the boundary goes one unit past its neighbour.
        inner = nodes[np.abs(nodes) < BOUNDARY / 2]
        nodes = nodes.clip(inner.min() - 1, inner.max() + 1) if inner.size else np.sign(nodes)
        scores = (nodes - means) / root[number, number]
        edges = np.concatenate([nodes[:1], nodes, nodes[-1:]])
        logs = np.log(edges[2:] - edges[:-2] + 1e-300) - scores**2 / 2
        # Far in the tails a weight stays positive, so that an outlier can still claim an atom.
        weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -300))
        factors.append(weights / weights.sum(axis=-1, keepdims=True))
        means = (centres[-1] + root[-1, 0] * scores)[..., None]
    return reduce(lambda first, second: first[:, None] * second, factors).ravel()


def _alike(first: Target, second: Target) -> bool:
    return (
        first.at_hand == second.at_hand
        and first.eta is second.eta
        and (first.weights is second.weights or np.array_equal(first.weights, second.weights))
    )
