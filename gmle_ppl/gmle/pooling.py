"""Give cells their shifts and floors, and pool those that then look alike to G."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.cells import RESOLUTIONS, Cells, group_index, merge_cells
from gmle_ppl.data.proportions import shifted_chance
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata_model import count_neighbourhoods
from gmle_ppl.regression.shifts import Regression, rate_floors

_MOST_CELLS = 1500
# The width of a pool at resolution 1, on the scale of a link or of a logarithm.
_WIDTHS = {"rate": 0.3, "p": 0.6, "weight": 0.7}
_LEAST_WEIGHT = 1e-3


def shifted_cells(sample: Sample, regression: Regression | None) -> Cells:
    """Return the sample's cells with the columns that `Sample.cell_values` reads."""
    cells = sample.cells if regression is None else sample.cells.with_columns(**regression.shifts)
    floors = rate_floors(sample)
    return cells if floors is None else cells.with_columns(floor=floors[cells.first])


def pooled_cells(cells: Cells) -> tuple[Cells, IntArray]:
    """Return few enough cells for a solver, and the pool of each of the given ones.

    A pool holds the mean of its cells, so its error is of the second order in its width.
    """
    if len(cells) <= _MOST_CELLS or not {"exposure", "p_shift", "weight"} & set(cells.columns):
        return cells, np.arange(len(cells))
    columns, positions = dict(cells.columns), _positions(cells)
    if "p_shift" in cells:
        # Large counts are alike if their own effects are.
        trials = cells["trials"]
        own = shifted_chance(cells["successes"] / trials.clip(1e-300), -cells["p_shift"]) * trials
        columns["successes"] = np.where(trials > 10, own, cells["successes"])
    low, high = 0, RESOLUTIONS.size - 1

    def pools(step: int) -> IntArray:
        resolution = RESOLUTIONS[step]
        keys: list[NDArray[Any]] = count_neighbourhoods(columns, min(resolution, resolution**0.5))
        keys += [np.rint(values / resolution).astype(np.int64) for values in positions]
        return group_index(keys)

    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if pools(middle).max() < _MOST_CELLS else (middle + 1, high)
    index = pools(low)
    return replace(merge_cells(cells, index), resolution=float(RESOLUTIONS[low])), index


def _positions(cells: Cells) -> list[FloatArray]:
    """Where each cell lies, in pool widths, on scales that no unit of size changes."""
    columns = cells.columns
    rate = columns.get("rate_shift", np.zeros(len(cells)))
    if "exposure" in cells:
        rate = rate + np.log(cells["exposure"] / cells["exposure"].max())
    positions = [rate / _WIDTHS["rate"]]
    if "p_shift" in cells:
        # An empty stratum's p matters only to a target.
        matters = (cells["trials"] > 0) | ("weight" in cells)
        positions.append(cells["p_shift"] * matters / _WIDTHS["p"])
    if "weight" in cells:
        relative = np.maximum(cells["weight"] / cells["weight"].max(), _LEAST_WEIGHT)
        positions.append(np.log(relative) / _WIDTHS["weight"])
    return positions
