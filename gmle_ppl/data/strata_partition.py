"""The goodness-of-fit cells of strata: ranges of K, each split by X / K."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import bdtr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.densities import log_binomial
from gmle_ppl.data.partition import Partition, cut_points, floor_count

LARGEST_LISTED = 20_000
"""Strata with more observations than this share the last cell."""

_FINE_UP_TO = 8
_MOST_SPLITS = 12

type Response = Callable[[FloatArray], FloatArray]
"""Maps values of K to their probabilities, values by response nodes."""


def default_table(
    successes: IntArray, trials: IntArray, top: int, response: Response, p: FloatArray, least: int
) -> Partition:
    """Merge neighbouring outcomes until each cell holds `least` strata. K is listed up to `top`.

    K = 0 is always a cell of its own: its count is what limits the mass that never responds.
    """
    listed = trials[(trials > 0) & (trials <= top)]
    # Where K is large, its exact value says little about p: ranges end at powers of 2.
    coarse = np.where(listed > _FINE_UP_TO, np.minimum(2 ** np.ceil(np.log2(listed)), top), listed)
    # A range of K needs twice the least count before X / K can split it.
    upper_ends = cut_points(coarse, 2 * least)
    probabilities, counts = [], []
    for low, high in pairwise(np.unique([-1, 0, *upper_ends, top])):
        inside = (low < trials) & (trials <= high)
        ratios = np.sort(successes[inside] / np.maximum(trials[inside], 1))
        values = np.arange(low + 1.0, high + 1)
        chance = response(values).T
        cuts = [*cut_points(ratios, max(least, ratios.size // _MOST_SPLITS)), 1.0]
        whole = values.astype(np.int64)[:, None]
        below = [chance @ bdtr(floor_count(cut * whole), whole, p) for cut in cuts]
        probabilities += list(np.diff(below, axis=0, prepend=0).reshape(len(cuts), -1))
        counts += np.diff(np.searchsorted(ratios, cuts, side="right"), prepend=0).tolist()
    return Partition.with_rest(probabilities, counts, trials.size)


def chosen_table(
    successes: IntArray,
    trials: IntArray,
    top: float,
    response: Response,
    p: FloatArray,
    chosen: Sequence[Sequence[tuple[int, int]]],
) -> Partition:
    """Use cells given as lists of (X, K). Outcomes with K above `top` cannot occur here."""
    probabilities, counts = [], []
    for cell in chosen:
        if any(x > k for x, k in cell):
            raise ValueError(f"cells holds (X, K) pairs, but X exceeds K in {cell}")
        x, k = np.array(cell, dtype=float).T
        x, k = x[k <= top], k[k <= top]
        if k.size:
            probabilities.append((response(k).T @ np.exp(log_binomial(x, k, p))).ravel())
            counts.append(sum(np.sum((successes == a) & (trials == b)) for a, b in cell))
    if not counts:
        return default_table(successes, trials, 0, response, p, trials.size)
    return Partition.with_rest(probabilities, counts, trials.size)
