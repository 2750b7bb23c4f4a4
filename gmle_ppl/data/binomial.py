"""Binomial counts whose numbers of trials say nothing about p."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.axes import proportion_axis
from gmle_ppl.data.cells import Cells, collapse_units, count_pools, proportion_pools
from gmle_ppl.data.densities import log_binomial
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition, floor_count, range_partition
from gmle_ppl.data.proportions import proportion_parameter
from gmle_ppl.data.sample import Parameter, Sample
from gmle_ppl.validation import Checker, as_column, check_same_order


class BinomialCounts(Sample):
    """successes ~ Binomial(trials, p), given the trials. The parameter, and the target, is "p".

    Use `Strata` instead when the number of trials may be related to p.

    Parameters
    ----------
    successes
        One count a unit.
    trials
        A count for each unit, or one for all.
    """

    model = "binomial counts"
    parameter = "p"

    def __init__(self, successes: ArrayLike, trials: ArrayLike) -> None:
        check_same_order(successes=successes, trials=trials)
        check = Checker(as_column(successes, "successes").size, "unit")
        self.successes = check.counts(successes, "successes")
        self.trials = check.counts(trials, "trials")
        check.at_most(self.successes, self.trials, "successes", "trials")
        if not self.trials.any():
            raise ValueError("there are no observations: trials is 0 in every unit")

    def find_cells(self) -> tuple[Cells, IntArray]:
        columns = {"trials": self.trials, "successes": self.successes}
        return collapse_units(columns, neighbourhoods=binomial_neighbourhoods)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        cells = self.cells
        return {"p": proportion_parameter(cells["successes"], cells["trials"], cells.counts, 0.7)}

    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        centre = self.parameters["p"].centre
        return {"p": proportion_axis(cells["successes"], cells["trials"], centre, points)}

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        return [log_binomial(cells["successes"], cells["trials"], grid.axes["p"])]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return ranges of successes / trials, among units with trials."""
        seen = self.trials > 0
        return range_partition(
            self.successes[seen] / self.trials[seen],
            self.trials[seen],
            lambda cut, k: bdtr(floor_count(min(cut, 1) * k), k.astype(np.int64), grid.axes["p"]),
            chosen,
        )


def binomial_neighbourhoods(
    columns: Mapping[str, FloatArray], resolution: float
) -> list[NDArray[Any]]:
    """Pool keys for cells with "successes" and "trials"."""
    successes, trials = columns["successes"], columns["trials"]
    return [count_pools(trials, resolution), proportion_pools(successes, trials, resolution)]
