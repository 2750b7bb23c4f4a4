"""All mixing distributions for a sample: what intervals range over, whichever G was fitted."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtri, xlogy

from gmle_ppl.data.cells import Cells, group_index, merge_cells
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.sample import Sample
from gmle_ppl.gmle.blocks import split_by_expected_count
from gmle_ppl.gmle.exact import maximise
from gmle_ppl.gmle.intervals import NoMixtureFitsError
from gmle_ppl.gmle.layout import Layout, UnexplainedError
from gmle_ppl.gmle.likelihood import DenseLikelihood
from gmle_ppl.gmle.pooling import pooled_cells, shifted_cells
from gmle_ppl.gmle.profile import End, Profile
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.regression.shifts import Regression
from gmle_ppl.target import Target

# A floor on the rate that costs this much log-likelihood is rejected by the data.
_REJECTED_LOSS = 8.0
_KEPT_PROFILES = 32

type Ends = tuple[Profile, End, End]


class ParameterSpace:
    """A sample's cells, shifted by a `regression`, on a grid that reaches every boundary."""

    def __init__(self, sample: Sample, regression: Regression | None, points: int) -> None:
        self.sample, self.regression, self.points = sample, regression, points
        self.cells = shifted_cells(sample, regression)
        self._solved: list[tuple[Target, float, Ends]] = []

    @cached_property
    def pools(self) -> tuple[Cells, Any]:
        """The cells that the solvers see, and the pool of each of `cells`."""
        return pooled_cells(self.cells)

    @cached_property
    def layout(self) -> Layout:
        """The pools on the default grid."""
        pools = self.pools[0]
        return Layout(self.sample, pools, self.grid_for(pools, self.points))

    def grid_for(self, cells: Cells, points: int) -> Grid:
        """The default grid. Without shifts every cell has one floor, and the grid starts there."""
        grid = self.sample.default_grid(cells, points)
        if "floor" in self.cells and "rate_shift" not in cells:
            return grid.with_rate_floor(self.cells["floor"].min())
        return grid

    @cached_property
    def without_floor(self) -> Layout:
        """The layout if no floor were set."""
        pools = self.pools[0]
        if "floor" not in pools:
            return self.layout
        free = replace(pools, columns={n: c for n, c in pools.columns.items() if n != "floor"})
        return Layout(self.sample, free, self.sample.default_grid(free, self.points))

    def check_floor(self) -> None:
        """Raise `NoMixtureFitsError` if the data contradict the sample's floor on the rate."""
        if "floor" not in self.cells:
            return
        spec, layout = self.sample.spec, self.layout
        floors = {"min_rate": spec.min_rate, "min_relative_rate": spec.min_relative_rate}
        named = " and ".join(f"{name}={value:g}" for name, value in floors.items() if value)
        try:
            loss = self.without_floor.best.log_likelihood - layout.best.log_likelihood
        except UnexplainedError as error:
            raise NoMixtureFitsError(f"the data reject {named}: {error}") from error
        if loss > _REJECTED_LOSS:
            raise NoMixtureFitsError(
                f"the data reject {named}: it lowers the log-likelihood by {loss:.1f}"
            )

    def ends(self, target: Target, drop: float) -> Ends:
        """The ends of the profile of a target over all its units, whatever its domains."""
        same = [(at, ends) for known, at, ends in self._solved if _alike(known, target)]
        for at, ends in same:
            if at == drop:
                return ends
        with one_blas_thread():
            profile = same[0][1][0] if same else self._profile(target)
            ends = (profile, *profile.ends(drop))
        self._solved = [*self._solved[-_KEPT_PROFILES:], (target, drop, ends)]
        return ends

    def _profile(self, target: Target) -> Profile:
        layout, index = self.layout, self.pools[1][self.sample.cell_index]
        if target.at_hand and np.ptp(target.weights) > 0:
            weights = target.weights / target.weights.max()
            # Units of one cell must have about one weight, since their tilts follow it.
            steps = np.rint(16 * np.log(weights.clip(1e-9))).astype(np.int64)
            split = group_index([self.sample.cell_index, steps])
            units = Cells({"weight": weights}, np.ones(split.size), np.arange(split.size))
            parts = merge_cells(units, split)
            columns = self.cells.select(self.sample.cell_index[parts.first]).columns
            pools, pool_of = pooled_cells(parts.with_columns(**columns))
            layout, index = Layout(self.sample, pools, layout.grid), pool_of[split]
        shares = np.bincount(index, target.shares)
        blocks = split_by_expected_count(layout, self.layout.best_rates) if target.at_hand else []
        return Profile(layout, index, shares, target.eta, blocks)

    def cell_ends(self, target: Target, confidence_level: float, chosen: Any) -> Ends:
        """The ends over every G, with no shifts, that passes the test on cells (section 5)."""
        # The test is of absolute fit, so before blaming the data, rule out a coarse grid.
        with one_blas_thread():
            with suppress(NoMixtureFitsError):
                return self._cell_ends(target, confidence_level, chosen, self.points)
            return self._cell_ends(target, confidence_level, chosen, 2 * self.points)

    def _cell_ends(self, target: Target, confidence_level: float, chosen: Any, points: int) -> Ends:
        sample, cells = self.sample, self.sample.cells
        grid = self.grid_for(cells, points)
        table = sample.partition(cells, grid, chosen)
        rows, counts = table.probabilities[table.counts > 0], table.counts[table.counts > 0]
        if not rows.any(axis=1).all():
            raise NoMixtureFitsError("no mixture fits the cells: an occupied cell is impossible")
        likelihood = DenseLikelihood(rows)
        best = maximise(likelihood, counts, tolerance=1e-11 * counts.sum())
        statistic = 2 * (
            xlogy(table.counts, table.counts / table.totals).sum() - best.log_likelihood
        )
        critical = float(chdtri(max(table.degrees_of_freedom, 1), 1 - confidence_level))
        if statistic >= critical:
            raise NoMixtureFitsError(
                f"no mixture fits the cells: the best has chi-square {statistic:.1f} on "
                f"{table.degrees_of_freedom} degrees of freedom, above the critical {critical:.1f}"
            )
        layout = Layout(sample, cells.select(slice(1)), grid)
        profile = Profile(layout, np.zeros(len(sample), np.int64), np.ones(1), target.eta)
        drop = (critical - statistic) / 2
        return (profile, *profile.ends_under(likelihood, counts, best.weights, drop))


def _alike(first: Target, second: Target) -> bool:
    return (
        first.at_hand == second.at_hand
        and first.eta is second.eta
        and (first.weights is second.weights or np.array_equal(first.weights, second.weights))
    )
