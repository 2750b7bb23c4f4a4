"""Iterative proportional fitting."""

from collections.abc import Sequence

import numpy as np

from gmle_ppl._types import FloatArray, IntArray

_MOST_SWEEPS = 200
_TOLERANCE = 1e-9


def rake(
    start: FloatArray, codes: Sequence[IntArray], totals: Sequence[FloatArray]
) -> tuple[FloatArray, float]:
    """Scale the weights `start` until they add up to each margin's `totals`.

    `codes` give each cell's level in each margin. A level with no weight to scale is passed over.
    Also returns the largest relative miss in the last sweep, which is about 0 if margins agree.
    """
    weights, gap = np.array(start, dtype=float), 0.0
    for _ in range(_MOST_SWEEPS):
        gap = 0.0
        for levels, wanted in zip(codes, totals, strict=True):
            held = np.bincount(levels, weights, len(wanted))
            factors = np.divide(wanted, held, out=np.ones(held.size), where=held > 0)
            weights *= factors[levels]
            gap = max(gap, float(np.abs(factors - 1).max()))
        if gap < _TOLERANCE:
            break
    return weights, gap
