"""Poisson counts with known exposures."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import pdtr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.axes import rate_axis
from gmle_ppl.data.cells import Cells, collapse_units, scale_pools
from gmle_ppl.data.densities import log_poisson
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition, floor_count, range_partition
from gmle_ppl.data.proportions import rate_parameter
from gmle_ppl.data.sample import Parameter, Sample
from gmle_ppl.validation import Checker, as_column, check_same_order


class PoissonCounts(Sample):
    """events ~ Poisson(exposure * rate). The parameter, and the target, is "rate".

    Parameters
    ----------
    events
        One count a unit.
    exposure
        A positive number for each unit, or one for all.
    """

    model = "Poisson counts"
    parameter = "rate"

    def __init__(self, events: ArrayLike, exposure: ArrayLike = 1.0) -> None:
        check_same_order(events=events, exposure=exposure)
        check = Checker(as_column(events, "events").size, "unit")
        self.events = check.counts(events, "events")
        self.exposure = check.positives(exposure, "exposure")

    def find_cells(self) -> tuple[Cells, IntArray]:
        columns: dict[str, NDArray[Any]] = {"exposure": self.exposure, "events": self.events}
        return collapse_units(columns, neighbourhoods=_neighbourhoods)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        cells = self.cells
        return {"rate": rate_parameter(cells["events"], cells["exposure"], cells.counts, 0.7)}

    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        events, exposure = cells["events"], cells["exposure"]
        nodes = rate_axis(events, exposure, self.parameters["rate"].centre, points)
        # A mean has no finite upper limit unless the rates have one.
        top = ((np.sqrt(events) + 2) ** 2 / exposure).max()
        return {"rate": np.append(nodes[nodes < top], top)}

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        return [log_poisson(cells["events"], cells["exposure"], grid.axes["rate"])]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return ranges of events / exposure."""
        return range_partition(
            self.events / self.exposure,
            self.exposure,
            lambda cut, exposure: pdtr(floor_count(cut * exposure), exposure * grid.axes["rate"]),
            chosen,
        )


def _neighbourhoods(columns: Mapping[str, FloatArray], resolution: float) -> list[NDArray[Any]]:
    events = columns["events"]
    exposure_keys, exposure = scale_pools(columns["exposure"], resolution)
    comparable = np.where(events > 10, events * exposure / columns["exposure"], events)
    return [exposure_keys, np.rint(2 * np.sqrt(comparable) / min(resolution, 2)).astype(np.int64)]
