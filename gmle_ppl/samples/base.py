"""What the estimators need from a sampling model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.samples.cells import Cells
from gmle_ppl.samples.grid import Grid
from gmle_ppl.samples.partition import Partition


@dataclass(frozen=True)
class Parameter:
    """One parameter of a model: its range, and the scale on which its reference is normal.

    `centre` and `spread` are rough guesses on the scale of `link`.
    """

    bounds: tuple[float, float]
    link: Callable[[FloatArray], FloatArray]
    centre: float
    spread: float


class Sample(ABC):
    """Checked data from one sampling model. A new model subclasses this in one file."""

    model: str
    """The model in words."""
    target: str
    """The parameter whose mean is the estimate."""
    default_points = 300
    """Base nodes on each axis of the default grid."""

    name = ""
    notes: tuple[str, ...] = ()
    labels: NDArray[Any] | None = None
    size: FloatArray | None = None

    @abstractmethod
    def find_cells(self) -> tuple[Cells, IntArray]:
        """Return the cells, pooled if there are very many, and the cell of each unit."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The parameters, in the order of the grid's axes."""

    @abstractmethod
    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        """Return nodes for each parameter that span its whole range and resolve the cells."""

    @abstractmethod
    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        """Return one matrix, cells by nodes, for each axis. The log-likelihood is their sum."""

    @abstractmethod
    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return goodness-of-fit cells for one band: by the model's rule, or those `chosen`."""

    def default_grid(self, cells: Cells, points: int) -> Grid:
        """Return the grid for the anchored and exact fits and for intervals."""
        return Grid.product(self.axes(cells, points))

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        """Return the grid for the paper's EM."""
        return self.default_grid(cells, points)

    def given_grid(self, axes: Mapping[str, ArrayLike]) -> Grid:
        """Return the product of axes that the user supplied, after checking them."""
        if set(axes) != set(self.parameters):
            raise ValueError(f"grid needs the axes {list(self.parameters)}; got {list(axes)}")
        nodes = {name: np.unique(np.asarray(axes[name], dtype=float)) for name in self.parameters}
        for name, values in nodes.items():
            low, high = self.parameters[name].bounds
            if not (
                values.size and np.all(np.isfinite(values) & (low <= values) & (values <= high))
            ):
                raise ValueError(f"grid axis {name!r} needs finite values from {low} to {high}")
        return Grid.product(nodes)

    def for_intervals(self) -> "Sample":
        """Return the sample whose likelihood the intervals use."""
        return self

    def inclusion(self, atoms: Atoms) -> FloatArray | None:
        """Return the chance that a unit at each atom is in the data, or None if all are."""
        return None

    @cached_property
    def _collapsed(self) -> tuple[Cells, IntArray]:
        return self.find_cells()

    @property
    def cells(self) -> Cells:
        """The distinct observations, with their counts."""
        return self._collapsed[0]

    @property
    def cell_index(self) -> IntArray:
        """The cell of each unit, in input order."""
        return self._collapsed[1]

    def units_in(self, cells: Cells) -> NDArray[np.bool_]:
        """Mark the units that belong to the band of `cells`."""
        return (self.cells.band == cells.band[0])[self.cell_index]

    def __len__(self) -> int:
        return self.cell_index.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} units; {self.model}>"
