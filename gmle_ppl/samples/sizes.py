"""Group population sizes, so that distinct sizes do not undo the speed of cells."""

import numpy as np

from gmle_ppl._types import FloatArray, IntArray

BINS_PER_DOUBLING = 4
"""Sizes in one bin differ by a factor under 2 ** (1 / 4), or 19%."""

_NEGLIGIBLE_SHARE = 0.001
_LOWEST_BAND_SHARE = 0.02


def bin_sizes(size: FloatArray) -> tuple[IntArray, IntArray]:
    """Return each stratum's bin, which shares one exposure, and band, which shares one G.

    Both count down from the largest stratum, so the unit of size does not matter. A band spans a
    factor of 2. The smallest strata share one bin while they hold under 0.1% of the population,
    and one band while they hold under 2%.
    """
    # The nudge keeps a size at an exact power of 2 in one bin, whatever the rounding.
    depth = (BINS_PER_DOUBLING * np.log2(size.max() / size) + 1e-9).astype(np.int64)
    share_from = np.cumsum(np.bincount(depth, size)[::-1])[::-1] / size.sum()
    lowest_band = -(-np.count_nonzero(share_from >= _LOWEST_BAND_SHARE) // BINS_PER_DOUBLING)
    bands = np.minimum(depth // BINS_PER_DOUBLING, lowest_band)
    lowest_bin = np.count_nonzero(share_from >= _NEGLIGIBLE_SHARE)
    bins = np.minimum(depth, lowest_bin)
    return bins.max() - bins, bands.max() - bands
