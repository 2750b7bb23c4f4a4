"""A sample as the solvers see it: for each size band, cells, a grid and their likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gmle_ppl.gmle.likelihood import Likelihood, from_log_factors
from gmle_ppl.samples.base import Sample
from gmle_ppl.samples.cells import Cells
from gmle_ppl.samples.densities import IMPOSSIBLE
from gmle_ppl.samples.grid import Grid


class UnexplainedError(ValueError):
    """Some observation is impossible at every atom of a grid."""


@dataclass(frozen=True, eq=False)
class Band:
    """Units that share one mixing distribution. A sample without sizes is one band."""

    cells: Cells
    grid: Grid
    likelihood: Likelihood

    @classmethod
    def on_grid(cls, sample: Sample, cells: Cells, grid: Grid) -> "Band":
        """Evaluate the sample's likelihood for `cells`."""
        log_factors = sample.log_factors(cells, grid)
        impossible = np.any([factor.max(axis=1) < IMPOSSIBLE for factor in log_factors], axis=0)
        if impossible.any():
            cell = impossible.argmax()
            values = ", ".join(f"{name} {column[cell]:g}" for name, column in cells.columns.items())
            raise UnexplainedError(f"no atom on the grid can produce the observation with {values}")
        return cls(cells, grid, from_log_factors(log_factors))

    @property
    def share(self) -> float:
        """The band's share of the target population."""
        return float(self.cells.share.sum())


def build_bands(sample: Sample, choose_grid: Callable[[Cells], Grid]) -> list[Band]:
    """Return the sample's bands, each on the grid chosen for its cells."""
    return [Band.on_grid(sample, cells, choose_grid(cells)) for cells in sample.cells.by_band()]
