"""Normal measurements with known standard errors."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.axes import location_axis
from gmle_ppl.data.cells import Cells, collapse_units, scale_pools
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition, range_partition
from gmle_ppl.data.sample import Parameter, Sample
from gmle_ppl.validation import Checker, as_column, check_same_order


class NormalMeans(Sample):
    """values ~ Normal(theta, standard_errors). The parameter, and the target, is "theta".

    Parameters
    ----------
    values
        One measurement a unit.
    standard_errors
        A positive number for each unit, or one for all.
    bounds
        What is known of theta. Give bounds that exclude 0 for an estimand such as 1 / theta:
        without them its interval reflects only how near to 0 the grid comes.
    """

    model = "normal means"
    parameter = "theta"

    def __init__(
        self,
        values: ArrayLike,
        standard_errors: ArrayLike = 1.0,
        *,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        check_same_order(values=values, standard_errors=standard_errors)
        check = Checker(as_column(values, "values").size, "unit")
        self.values = check.reals(values, "values")
        self.standard_errors = check.positives(standard_errors, "standard_errors")
        if not bounds[0] < bounds[1]:
            raise ValueError(f"bounds must be (low, high) with low below high; got {bounds}")
        self.bounds = bounds

    def find_cells(self) -> tuple[Cells, IntArray]:
        columns = {"errors": self.standard_errors, "values": self.values}
        return collapse_units(columns, neighbourhoods=_neighbourhoods)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        low, centre, high = np.quantile(self.values, [0.16, 0.5, 0.84])
        noise = np.median(self.standard_errors)
        spread = np.sqrt(max(((high - low) / 2) ** 2 - noise**2, noise**2 / 4))
        return {"theta": Parameter(self.bounds, np.positive, float(centre), float(spread))}

    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        nodes = location_axis(cells["values"], cells["errors"], points)
        return {"theta": np.unique(nodes.clip(*self.bounds))}

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        errors = cells["errors"][:, None]
        distance = (cells["values"][:, None] - grid.axes["theta"]) / errors
        return [-(distance**2) / 2 - np.log(errors * np.sqrt(2 * np.pi))]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return ranges of the values."""
        return range_partition(
            self.values,
            self.standard_errors,
            lambda cut, errors: ndtr((cut - grid.axes["theta"]) / errors),
            chosen,
        )


def _neighbourhoods(columns: Mapping[str, FloatArray], resolution: float) -> list[NDArray[Any]]:
    error_keys, errors = scale_pools(columns["errors"], resolution)
    return [error_keys, np.rint(columns["values"] / (errors * resolution))]
