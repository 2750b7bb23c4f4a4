"""The likelihood of strata, and their grids. Cells may carry a shift in each link."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.axes import rate_axis
from gmle_ppl.data.binomial import binomial_neighbourhoods
from gmle_ppl.data.cells import Cells, count_pools
from gmle_ppl.data.densities import log_binomial, log_poisson
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition, checked_outcomes, least_count
from gmle_ppl.data.proportions import (
    RESPONSE_COVER,
    ProportionSample,
    exposure,
    rate_parameter,
    responses,
    shifted_chance,
)
from gmle_ppl.data.recipe import poisson_pair_grid
from gmle_ppl.data.sample import Parameter
from gmle_ppl.data.strata_partition import LARGEST_LISTED, chosen_table, default_table


class StrataModel(ProportionSample):
    """K ~ Binomial(kappa, rate) if `invited` is given, and otherwise Poisson(exposure * rate)."""

    invited: IntArray | None

    @property
    def exposure_estimated(self) -> bool:
        """Whether each exposure sums the weights of the people counted, so that K has no law."""
        return False

    def _response_parameter(self, cells: Cells) -> Parameter:
        if self.invited is not None:
            return super()._response_parameter(cells)
        return rate_parameter(responses(cells), _shifted_exposure(cells), cells.counts, 0.6)

    def _response_axis(self, cells: Cells, centre: float, points: int) -> FloatArray:
        if self.invited is not None:
            return super()._response_axis(cells, centre, points)
        # Counting in a typical stratum's exposure makes the nodes the same in any unit of size.
        unit = np.average(exposure(cells), weights=cells.counts)
        relative = _shifted_exposure(cells) / unit
        nodes = rate_axis(responses(cells), relative, centre + np.log(unit), points, RESPONSE_COVER)
        return nodes / unit

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        if self.invited is not None:
            return super().recipe_grid(cells, points)
        grid = None if "responses" in cells else poisson_pair_grid(cells, exposure(cells), points)
        return self.default_grid(cells, points) if grid is None else grid

    def cell_values(self, cells: Cells, name: str, nodes: FloatArray) -> FloatArray:
        if f"{name}_shift" in cells:
            shift = cells[f"{name}_shift"][:, None]
            unbounded = name == "rate" and self.invited is None
            nodes = nodes * np.exp(shift) if unbounded else shifted_chance(nodes, shift)
            if name == "rate" and "floor" in cells:
                nodes = np.maximum(nodes, cells["floor"][:, None])
        return nodes

    def log_response(self, cells: Cells, trials: FloatArray, nodes: FloatArray) -> FloatArray:
        """Return the log probability of each cell's entry in `trials`, at G's `nodes` of rate."""
        rate = self.cell_values(cells, "rate", nodes)
        if self.invited is None:
            return log_poisson(trials, exposure(cells), rate)
        possible = trials <= cells["invited"]
        values = log_binomial(trials * possible, cells["invited"], rate)
        return values if possible.all() else np.where(possible[:, None], values, -np.inf)

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        successes, trials, axes = cells["successes"], cells["trials"], grid.axes
        if "success_rate" in axes:
            return [
                log_poisson(successes, exposure(cells), axes["success_rate"]),
                log_poisson(trials - successes, exposure(cells), axes["failure_rate"]),
            ]
        return [
            self.log_response(cells, responses(cells), axes["rate"]),
            log_binomial(successes, trials, self.cell_values(cells, "p", axes["p"])),
        ]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return one table for Model (ii), and one for each kappa for Model (i), with no shifts."""
        rate, p = grid.axes.values()
        outcomes = None if chosen is None else checked_outcomes(chosen, "(X, K)")
        least = least_count(len(self))
        if self.invited is None:
            groups = [(np.arange(len(self)), np.inf, partial(_poisson_response, cells, rate))]
        else:
            units = np.argsort(self.invited)
            kappas, starts = np.unique(self.invited[units], return_index=True)
            groups = [
                (group, kappa, partial(_binomial_response, kappa, rate))
                for kappa, group in zip(kappas, np.split(units, starts[1:]), strict=True)
            ]
        tables = []
        for group, kappa, response in groups:
            x, k = self.successes[group], self.trials[group]
            if outcomes is not None:
                tables.append(chosen_table(x, k, kappa, response, p, outcomes))
            elif group.size >= 2 * least:
                top = int(min(k.max() if np.isinf(kappa) else kappa, LARGEST_LISTED))
                tables.append(default_table(x, k, top, response, p, least))
        whole = Partition.with_rest(np.ones(len(grid)), [len(self)], len(self))
        return Partition.stack(tables or [whole])


def count_neighbourhoods(
    columns: Mapping[str, FloatArray], resolution: float
) -> list[NDArray[Any]]:
    """Pool keys for the counts of strata."""
    keys = binomial_neighbourhoods(columns, resolution)
    observed = columns.get("responses", columns["trials"])
    if "responses" in columns:
        keys.insert(0, count_pools(observed, resolution))
    if "invited" in columns:
        keys.insert(0, count_pools(columns["invited"] - observed, resolution))
    return keys


def _shifted_exposure(cells: Cells) -> FloatArray:
    return exposure(cells) * np.exp(cells.columns.get("rate_shift", 0.0))


def _binomial_response(kappa: int, rate: FloatArray, trials: FloatArray) -> FloatArray:
    return np.exp(log_binomial(trials, np.full(trials.size, float(kappa)), rate))


def _poisson_response(cells: Cells, rate: FloatArray, trials: FloatArray) -> FloatArray:
    """The chance of each K, averaged over exposures in steps of 9%."""
    steps = np.unique(
        np.rint(8 * np.log2(exposure(cells) / exposure(cells).max())), return_inverse=True
    )[1]
    units = np.bincount(steps, cells.counts)
    means = np.bincount(steps, cells.counts * exposure(cells)) / units
    chances = [np.exp(log_poisson(trials, np.full(trials.size, mean), rate)) for mean in means]
    return np.average(chances, axis=0, weights=units)
