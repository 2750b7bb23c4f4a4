"""Group population sizes, so that distinct sizes do not undo the speed of cells."""

import numpy as np

from gmle_ppl._types import FloatArray, IntArray

BINS_PER_DOUBLING = 4
"""Sizes in one bin differ by a factor under 2 ** (1 / 4), or 19%."""

_NEGLIGIBLE_SHARE = 0.001
_LOWEST_BAND_SHARE = 0.02
_WIDE_SPREAD = 10
_CLEAR_TREND = 3.5  # standard errors; two such tests give a false alarm once in 1,000 samples


def steps_below_largest(size: FloatArray, steps_per_doubling: int) -> IntArray:
    """Count the whole steps, on a log scale, from the largest size down to each one."""
    # The nudge keeps a size at an exact power of 2 on one step, whatever the rounding.
    return (steps_per_doubling * np.log2(size.max() / size) + 1e-9).astype(np.int64)


def bin_sizes(size: FloatArray, population: FloatArray | None) -> tuple[IntArray, IntArray]:
    """Return each stratum's bin, which shares one exposure, and band, which shares one G.

    Both count down from the largest stratum, so the unit of size does not matter. A band spans a
    factor of 2. The smallest strata share one bin while they hold under 0.1% of the population,
    and one band while they hold under 2%. Without `population`, every stratum counts alike.
    """
    depth = steps_below_largest(size, BINS_PER_DOUBLING)
    share_from = np.cumsum(np.bincount(depth, population)[::-1])[::-1]
    share_from = share_from / share_from[0]
    lowest_band = -(-np.count_nonzero(share_from >= _LOWEST_BAND_SHARE) // BINS_PER_DOUBLING)
    bands = np.minimum(depth // BINS_PER_DOUBLING, lowest_band)
    lowest_bin = np.count_nonzero(share_from >= _NEGLIGIBLE_SHARE)
    bins = np.minimum(depth, lowest_bin)
    return bins.max() - bins, bands.max() - bands


def varies_with_invited(successes: IntArray, trials: IntArray, invited: IntArray) -> bool:
    """Whether strata of different kappa should not be assumed to share one G.

    Widely spread kappa reflect the strata's sizes, and a few large strata would then speak for all
    the small ones. Otherwise it takes evidence: under one G, X / kappa and (K - X) / kappa have the
    same means at every kappa.
    """
    asked = invited > 0
    kappa = invited[asked]
    if kappa.min() == kappa.max():
        return False
    small, large = np.quantile(kappa, [0.1, 0.9], method="nearest")
    if large > _WIDE_SPREAD * small:
        return True
    log_kappa = np.log(kappa)
    log_kappa -= log_kappa.mean()
    for count in (successes[asked], (trials - successes)[asked]):
        terms = (count / kappa - np.mean(count / kappa)) * log_kappa
        if abs(terms.sum()) > _CLEAR_TREND * np.linalg.norm(terms) + 1e-9:
            return True
    return False
