"""Number the groups that some keys define."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray

_STEPS_PER_DOUBLING = 4
_MOST_STEPS = 40 * _STEPS_PER_DOUBLING


def group_index(keys: Sequence[NDArray[Any]]) -> IntArray:
    """Number the distinct rows of `keys` from 0, in lexicographic order."""
    index = np.zeros(len(keys[0]), dtype=np.int64)
    groups = 1
    for key in keys:
        # Packing small integers into one key lets a tally replace the sort.
        if key.dtype.kind in "iu" and int(key.max()) - int(key.min()) < 2**31:
            codes = key - key.min()
        else:
            codes = np.unique(key, return_inverse=True)[1]
        span = int(codes.max()) + 1
        if groups * span > 2**62:
            index = _compact(index, groups)
            groups = int(index.max()) + 1
        index = index * span + codes
        groups *= span
    return _compact(index, groups)


def _compact(index: IntArray, groups: int) -> IntArray:
    if groups > 4 * index.size + 1024:
        return np.unique(index, return_inverse=True)[1]
    return (np.cumsum(np.bincount(index) > 0) - 1)[index]


def label_of_each(groups: IntArray, labels: IntArray) -> IntArray:
    """Return the label that the members of each group share, or else that of its last member."""
    shared = np.zeros(groups.max() + 1, dtype=np.int64)
    shared[groups] = labels
    return shared


def size_steps(size: NDArray[Any]) -> IntArray:
    """Number the steps of 19% that hold a size. They count from the largest, so units cancel."""
    if size.min() == size.max():
        return np.zeros(size.size, np.int64)
    # The nudge keeps a size at an exact power of 2 on one step, whatever the rounding.
    depth = _STEPS_PER_DOUBLING * (np.log2(size.max()) - np.log2(size)) + 1e-9
    return group_index([-np.minimum(depth, _MOST_STEPS).astype(np.int64)])
