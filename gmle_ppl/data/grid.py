"""The finite set of parameter values on which a mixing distribution is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from gmle_ppl._types import Atoms, FloatArray
from gmle_ppl.limits import MAX_ATOMS, refuse_above


@dataclass(frozen=True, eq=False)
class Grid:
    """Atoms, one array a parameter, and the axes whose product they are.

    `start` is EM's starting distribution, up to a factor; None means uniform.
    """

    axes: Mapping[str, FloatArray]
    atoms: Atoms
    start: FloatArray | None = None

    @classmethod
    def product(cls, axes: Mapping[str, FloatArray]) -> "Grid":
        """Return every combination of the axes' nodes, with the last axis varying fastest."""
        refuse_above(prod(nodes.size for nodes in axes.values()), MAX_ATOMS, "grid atoms")
        mesh = np.meshgrid(*axes.values(), indexing="ij")
        return cls(axes, {name: values.ravel() for name, values in zip(axes, mesh, strict=True)})

    def with_rate_floor(self, lowest: float) -> "Grid":
        """Return the grid with every "rate" below `lowest` raised to it."""
        return Grid.product({**self.axes, "rate": np.unique(self.axes["rate"].clip(lowest))})

    def __len__(self) -> int:
        return next(iter(self.atoms.values())).size
