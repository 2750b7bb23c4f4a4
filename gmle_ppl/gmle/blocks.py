"""Let G differ between sparse and well-sampled strata, so that neither speaks for the other.

Each cell's log-likelihood is shared between the two nearest knots in its expected K, and each knot
has a G of its own. The shares move smoothly, and strata that are all alike gain no freedom.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.proportions import exposure
from gmle_ppl.gmle.layout import Layout

KNOTS = (0.25, 1.0, 4.0)
_LEAST_PART = 1e-9


@dataclass(frozen=True, eq=False)
class Block:
    """A `part` of each of some `rows` of the cells. The layout's counts are those parts."""

    layout: Layout
    rows: IntArray
    part: FloatArray


def split_by_expected_count(layout: Layout, rates: FloatArray) -> list[Block]:
    """Return blocks whose parts of each cell sum to 1. `rates` weigh the nodes of G's rate."""
    sample, cells = layout.sample, layout.cells
    if "rate_shift" not in cells:
        return [Block(layout, np.arange(len(cells)), np.ones(len(cells)))]
    nodes = sample.cell_values(cells, "rate", layout.grid.axes["rate"])
    expected = np.log((exposure(cells) * (nodes @ rates)).clip(1e-300))
    blocks = []
    for peak in np.eye(len(KNOTS)):
        part = np.interp(expected, np.log(KNOTS), peak)
        rows = np.flatnonzero(part > _LEAST_PART)
        if rows.size:
            own = replace(cells.select(rows), counts=cells.counts[rows] * part[rows])
            blocks.append(Block(Layout(sample, own, layout.grid), rows, part[rows]))
    return blocks
