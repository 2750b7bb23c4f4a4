"""The interval of the paper's section 5: every G that passes a chi-square test on some classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, xlogy

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.families import Binomial, Statistic
from gmle_ppl.grouping import size_steps
from gmle_ppl.intervals.profile import End, Profile
from gmle_ppl.solvers.exact import maximise
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.layout import Layout, NoMixtureFitsError
from gmle_ppl.solvers.likelihood import DenseLikelihood

_MOST_EXPOSURES = 2000
_LARGEST_LISTED = 20_000  # Strata with more observations than this share the last class.
_FINE_UP_TO = 8
_MOST_SPLITS = 12
_MOST_VALUES = 128

type Response = Callable[[FloatArray], FloatArray]
"""Maps values of K to their probabilities, values by response nodes."""


@dataclass(frozen=True, eq=False)
class Partition:
    """One or more multinomial tables, stacked.

    `probabilities` is cells by atoms. `totals` holds the size of each cell's own table.
    """

    probabilities: FloatArray
    counts: FloatArray
    totals: FloatArray
    degrees_of_freedom: int

    @classmethod
    def with_rest(
        cls, probabilities: Sequence[FloatArray] | FloatArray, counts: Sequence[float], total: int
    ) -> "Partition":
        """Return one table: the given cells, and one more if any other outcome is possible."""
        rows, tally = np.array(probabilities, ndmin=2), np.array(counts, dtype=float)
        rest = 1 - rows.sum(axis=0)
        if tally.sum() < total or rest.max() > 1e-9:
            rows, tally = np.vstack([rows, rest]), np.append(tally, total - tally.sum())
        return cls(np.maximum(rows, 0), tally, np.full(tally.size, float(total)), tally.size - 1)

    @classmethod
    def stack(cls, tables: Sequence["Partition"]) -> "Partition":
        """Join independent tables."""
        return cls(
            np.vstack([table.probabilities for table in tables]),
            np.concatenate([table.counts for table in tables]),
            np.concatenate([table.totals for table in tables]),
            sum(table.degrees_of_freedom for table in tables),
        )


def least_count(units: int) -> int:
    """The fewest units in a default cell: 5, or more where that would make over 200 cells."""
    return max(5, units // 200)


def cut_points(values: NDArray[Any], least: int) -> FloatArray:
    """Inclusive upper ends that split `values` into runs of `least` or more, all but the last."""
    distinct, counts = np.unique(values, return_counts=True)
    cumulative = np.cumsum(counts)
    cuts, taken = [], 0
    while (end := np.searchsorted(cumulative, taken + least)) < distinct.size:
        taken = cumulative[end]
        if values.size - taken < least:
            break
        cuts.append(distinct[end])
    return np.array(cuts, dtype=float)


def cell_ends(
    sample: Sample, layout: Layout, eta: Eta | str, confidence_level: float, chosen: Any
) -> tuple[Profile, End, End]:
    """Return the ends of the mean of `eta` over every G that passes, with no offsets."""
    table = partition(sample, layout.grid, chosen)
    rows, counts = table.probabilities[table.counts > 0], table.counts[table.counts > 0]
    if not rows.any(axis=1).all():
        raise NoMixtureFitsError("no mixture fits the cells: an occupied cell is impossible")
    likelihood = DenseLikelihood(rows)
    best = maximise(likelihood, counts, tolerance=1e-11 * counts.sum())
    statistic = 2 * (xlogy(table.counts, table.counts / table.totals).sum() - best.log_likelihood)
    critical = float(chdtri(max(table.degrees_of_freedom, 1), 1 - confidence_level))
    if statistic >= critical:
        raise NoMixtureFitsError(
            f"no mixture fits the cells: the best has chi-square {statistic:.1f} on "
            f"{table.degrees_of_freedom} degrees of freedom, above the critical {critical:.1f}"
        )
    one = Layout(layout.cells.select(slice(1)), layout.grid)
    profile = Profile(one, np.zeros(len(sample), np.int64), np.ones(1), eta)
    return profile, *profile.ends_under(
        likelihood, counts, best.weights, (critical - statistic) / 2
    )


def partition(sample: Sample, grid: Grid, chosen: Any) -> Partition:
    """Return the classes of the test: by the default rule, or those `chosen`."""
    match sample, list(sample.statistics.values()):
        case Strata(), _:
            return _of_strata(sample, grid, chosen)
        case Attempts(), _:
            return _of_attempts(sample, grid, chosen)
        case _, [data]:
            return _of_ranges(data.select(data.exposure > 0), grid.axes[sample.parameter], chosen)
    raise ValueError(
        'method="cells" needs the chance of outcomes that were not observed, which a custom '
        'likelihood does not give; use method="profile"'
    )


def _of_ranges(data: Statistic, nodes: FloatArray, chosen: Sequence[float] | None) -> Partition:
    """Ranges of the raw estimate. Averaging their chances over unlike exposures is conservative."""
    values = data.family.observed_mean(data.total, data.exposure)
    if chosen is None:
        cuts = cut_points(values, least_count(values.size))
    else:
        cuts = np.unique(np.asarray(chosen, dtype=float))
    exposures, units = np.unique(data.exposure, return_counts=True)
    if exposures.size > _MOST_EXPOSURES:
        exposures = np.quantile(data.exposure, (np.arange(_MOST_EXPOSURES) + 0.5) / _MOST_EXPOSURES)
        units = np.ones(_MOST_EXPOSURES, dtype=np.int64)
    if cuts.size == 0:
        cuts = np.array([values.max()])
    below = np.array([units @ data.family.cdf(cut, exposures[:, None], nodes) for cut in cuts])
    tally = np.searchsorted(np.sort(values), cuts, side="right")
    chances = np.diff(below / units.sum(), axis=0, prepend=0)
    return Partition.with_rest(chances, np.diff(tally, prepend=0).tolist(), values.size)


def _of_attempts(sample: Attempts, grid: Grid, chosen: Any) -> Partition:
    """Give each common outcome a class, or use lists of (outcome, attempts); pool the rest."""
    if chosen is None:
        codes = (2 * sample.attempts + sample.successes)[sample.trials > 0]
        codes, people = np.unique(codes, return_counts=True)
        groups = [[(code % 2, code // 2)] for code in codes[people >= least_count(len(sample))]]
    else:
        groups = _checked_outcomes(chosen, "(outcome, attempts)")
    probabilities, counts = [], []
    for group in groups or [[(1, 1)]]:
        outcome, calls = np.array(group, dtype=float).T
        if outcome.max() > 1 or calls.min() < 1 or calls.max() > sample.max_attempts:
            raise ValueError(f"cells holds an impossible (outcome, attempts) pair in {group}")
        once, (rate, p) = np.ones(calls.size), grid.axes.values()
        response = Statistic(sample.statistics["rate"].family, once, calls).log_likelihood(rate)
        answer = Statistic(Binomial(), outcome, once).log_likelihood(p)
        probabilities.append((np.exp(response).T @ np.exp(answer)).ravel())
        counts.append(
            sum(np.sum((sample.outcomes == z) & (sample.attempts == k)) for z, k in group)
        )
    return Partition.with_rest(probabilities, counts, len(sample))


def _of_strata(sample: Strata, grid: Grid, chosen: Any) -> Partition:
    """One table for Model (ii), and one for each kappa in Model (i)."""
    rate, p = grid.axes.values()
    outcomes = None if chosen is None else _checked_outcomes(chosen, "(X, K)")
    least, kappa = least_count(len(sample)), sample.invited
    groups = [np.arange(len(sample))]
    if kappa is not None:
        order = np.argsort(kappa)
        groups = np.split(order, np.unique(kappa[order], return_index=True)[1][1:])
    tables = []
    for group in groups:
        x, k = sample.successes[group], sample.trials[group]
        response = partial(_chances_of_k, sample.statistics["rate"].select(group), rate)
        if outcomes is not None:
            top = np.inf if kappa is None else kappa[group[0]]
            tables.append(_chosen_table(x, k, top, response, p, outcomes))
        elif group.size >= 2 * least:
            top = min(k.max() if kappa is None else kappa[group[0]], _LARGEST_LISTED)
            tables.append(_default_table(x, k, int(top), response, p, least))
    whole = Partition.with_rest(np.ones(len(grid)), [len(sample)], len(sample))
    return Partition.stack(tables or [whole])


def _chances_of_k(data: Statistic, rate: FloatArray, trials: FloatArray) -> FloatArray:
    """The chance of each K, averaged over the exposures."""
    steps = size_steps(data.exposure)
    units = np.bincount(steps)
    chances = [
        np.exp(Statistic(data.family, trials, np.full(trials.size, mean)).log_likelihood(rate))
        for mean in np.bincount(steps, data.exposure) / units
    ]
    return np.average(chances, axis=0, weights=units)


def _default_table(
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
        # Neighbouring large values of K give X / K nearly one law, so a few stand for the rest.
        starts = np.arange(0, values.size, -(-values.size // _MOST_VALUES))
        chance = np.add.reduceat(response(values), starts).T
        values = values[(starts + np.append(starts[1:], values.size)) // 2]
        cuts = [*cut_points(ratios, max(least, ratios.size // _MOST_SPLITS)), 1.0]
        below = [chance @ Binomial().cdf(cut, values[:, None], p) for cut in cuts]
        probabilities += list(np.diff(below, axis=0, prepend=0).reshape(len(cuts), -1))
        counts += np.diff(np.searchsorted(ratios, cuts, side="right"), prepend=0).tolist()
    return Partition.with_rest(probabilities, counts, trials.size)


def _chosen_table(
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
            probabilities.append(
                (response(k).T @ np.exp(Statistic(Binomial(), x, k).log_likelihood(p))).ravel()
            )
            counts.append(sum(np.sum((successes == a) & (trials == b)) for a, b in cell))
    if not counts:
        return _default_table(successes, trials, 0, response, p, trials.size)
    return Partition.with_rest(probabilities, counts, trials.size)


def _checked_outcomes(chosen: Any, form: str) -> list[list[tuple[int, int]]]:
    """Return chosen cells as lists of outcome pairs, refusing a pair that appears twice."""
    problem = f"cells must be a list whose entries are {form} pairs or lists of such pairs"
    try:
        arrays = [np.array(cell, ndmin=2, dtype=float) for cell in chosen]
    except (TypeError, ValueError) as error:
        raise ValueError(problem) from error
    if not arrays or any(a.shape[1:] != (2,) or np.any((a < 0) | (a % 1 != 0)) for a in arrays):
        raise ValueError(problem)
    pairs, times = np.unique(np.vstack(arrays), axis=0, return_counts=True)
    if times.max() > 1:
        raise ValueError(f"cells lists the outcome {pairs[times.argmax()].tolist()} twice")
    return [[(int(first), int(second)) for first, second in array] for array in arrays]
