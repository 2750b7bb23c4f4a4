"""A likelihood that the user supplies."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.data.cells import Cells, collapse_units
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition
from gmle_ppl.data.sample import Parameter, Sample
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.validation import Checker, as_column


class CustomSample(Sample):
    """Data with your own likelihood, in one or two parameters.

    Parameters
    ----------
    data
        Columns of numbers, one entry a unit.
    log_likelihood
        ``log_likelihood(data, atoms)``. It receives each data column with shape (cells, 1) and
        each parameter with shape (atoms,), and returns cells by atoms.
    axes
        The values that each parameter may take. Intervals range over these and no others.
    target
        The parameter whose mean is the estimate. The default is the last.

    Examples
    --------
    >>> waits = CustomSample(
    ...     {"y": [0.2, 1.5, 0.7]},
    ...     lambda data, atoms: np.log(atoms["rate"]) - atoms["rate"] * data["y"],
    ...     {"rate": np.geomspace(0.1, 10, 100)},
    ... )
    >>> len(waits)
    3
    """

    model = "custom likelihood"
    fixed_nodes = True

    def __init__(
        self,
        data: Mapping[str, ArrayLike],
        log_likelihood: Callable[[Mapping[str, FloatArray], Atoms], ArrayLike],
        axes: Mapping[str, ArrayLike],
        *,
        target: str | None = None,
    ) -> None:
        if not data or len(axes) not in (1, 2):
            raise ValueError("CustomSample needs at least one data column and one or two axes")
        check = Checker(as_column(next(iter(data.values())), "data").size, "unit")
        self.data = {name: check.reals(values, name) for name, values in data.items()}
        self._log_likelihood = log_likelihood
        self._axes = {name: np.unique(np.asarray(v, dtype=float)) for name, v in axes.items()}
        self.given_grid(self._axes)
        self.parameter = list(axes)[-1] if target is None else target
        if self.parameter not in axes:
            raise ValueError(f"target must be one of {list(axes)}; got {target!r}")

    def find_cells(self) -> tuple[Cells, IntArray]:
        return collapse_units(self.data)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        # Ranks as the link let the spacing of an axis say on which scale the reference is normal.
        return {
            name: Parameter(
                (nodes.min(initial=np.inf), nodes.max(initial=-np.inf)),
                _ranks_among(nodes),
                nodes.size / 2,
                nodes.size / 6,
            )
            for name, nodes in self._axes.items()
        }

    def axes(self, cells: Cells, points: int) -> dict[str, FloatArray]:
        return self._axes

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        refuse_above(len(cells) * len(grid), MAX_MATRIX_ENTRIES, "likelihood entries")
        data = {name: column[:, None] for name, column in cells.columns.items()}
        values = np.asarray(self._log_likelihood(data, grid.atoms), dtype=float)
        if values.shape != (len(cells), len(grid)):
            raise ValueError(
                f"log_likelihood must return shape {(len(cells), len(grid))}; got {values.shape}"
            )
        if not np.all(values < np.inf):
            cell, atom = np.argwhere(~(values < np.inf))[0]
            where = {name: float(column[cell]) for name, column in cells.columns.items()}
            where |= {name: float(column[atom]) for name, column in grid.atoms.items()}
            raise ValueError(f"log_likelihood returned {values[cell, atom]} at {where}")
        return [values]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        raise ValueError(
            'method="cells" needs the chance of outcomes that were not observed, which a custom '
            'likelihood does not give; use method="profile"'
        )


def _ranks_among(nodes: FloatArray) -> Callable[[FloatArray], FloatArray]:
    return lambda values: np.interp(values, nodes, np.arange(nodes.size) + 0.5)
