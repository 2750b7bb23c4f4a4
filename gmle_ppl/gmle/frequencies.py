"""Observed against fitted frequencies, and what a misfit means for the interval."""

from collections.abc import Iterator
from math import comb
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc, kl_div

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.families import Statistic
from gmle_ppl.fit import Check
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.intervals.cells import partition
from gmle_ppl.solvers.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

_LISTED_TRIALS = 9
_MOST_OUTCOMES = 30
_SURPRISING = 0.01
# Trust in the model of K fades between these scores of its misfit, in standard deviations.
_SUSPECT, _REJECTED = 1.5, 4.5
# And between these amounts of missing variance. Strata above a mean K of 50 count alike in it.
_HARMLESS, _HARMFUL, _LARGE_COUNT = 0.07, 0.13, 50


def _chances_of_totals(data: Statistic, nodes: FloatArray) -> FloatArray:
    """Small values of a count, by cells, by nodes."""
    totals = (np.full(data.total.size, k) for k in range(_LISTED_TRIALS))
    return np.exp([data.replace(total=total).log_likelihood(nodes) for total in totals])


def _deviance(observed: FloatArray, fitted: FloatArray) -> tuple[float, float]:
    """The deviance, and a count of the classes that moves smoothly as one of them fills."""
    classes = np.sum(fitted / (fitted + 0.5))
    return 2 * float(kl_div(observed, np.maximum(fitted, 1e-12)).sum()), float(classes)


def response_misfit(sample: Sample, layout: Layout) -> float:
    """From 0 to 1: how surely K varies less than any G allows.

    It is the weakest of three signs: the counts of small K do not fit, those K lie too near their
    fitted means, and K lacks enough variance to hide a real spread of rates. Small strata that vary
    more than large ones give all but the second, and a large sampling fraction all but the third.
    """
    if not isinstance(sample, Strata) or sample.exposure_estimated:
        return 0.0
    cells, rates = layout.cells, layout.best_rates
    nodes, rates = layout.grid.axes["rate"][rates > 0], rates[rates > 0]
    chances = _chances_of_totals(cells["rate"], nodes) @ rates
    chances = np.vstack([chances, (1 - chances.sum(axis=0)).clip(0)])
    trials = np.rint(cells["rate"].total).clip(max=_LISTED_TRIALS).astype(np.int64)
    observed = np.bincount(trials, cells.counts, _LISTED_TRIALS + 1).astype(float)
    deviance, classes = _deviance(observed, chances @ cells.counts)
    # Wilson and Hilferty's normal form of a chi-square.
    spread = np.sqrt(2 / (9 * max(classes - 2, 1)))
    misfit = (np.cbrt(deviance / max(classes - 2, 1)) - 1 + spread**2) / spread
    missing = _missing_variance(cells["rate"], cells.counts, nodes, rates)
    material = _SUSPECT + (missing - _HARMLESS) / (_HARMFUL - _HARMLESS) * (_REJECTED - _SUSPECT)
    score = min(misfit, 2 * _under_dispersion(chances, trials, cells.counts), material)
    part = np.clip((score - _SUSPECT) / (_REJECTED - _SUSPECT), 0, 1)
    return float(part * part * (3 - 2 * part))


def _under_dispersion(chances: FloatArray, trials: IntArray, counts: FloatArray) -> float:
    """A normal score for small squared residuals. `chances` are values of K by cells."""
    values = np.arange(len(chances), dtype=float)
    residuals = values[:, None] - values @ chances
    variance, third = ((chances * residuals**power).sum(axis=0) for power in (2, 3))
    # Taking out the part that is linear in K leaves what the fitted mean cannot absorb.
    scores = (residuals**2 - variance - third / (variance + 1e-12) * residuals) / (1 + variance)
    spread = np.sqrt(counts @ (chances * scores**2).sum(axis=0) + 1e-12)
    return float(-counts @ scores[trials, np.arange(trials.size)] / spread)


def _missing_variance(
    data: Statistic, counts: FloatArray, nodes: FloatArray, rates: FloatArray
) -> float:
    """The fitted variance of K less the observed, as a squared coefficient of variation."""
    exposure = data.exposure[:, None]
    score, within = data.family.derivatives(0 * exposure, exposure, data.links(nodes))
    mean = -score @ rates
    variance = (within + (score + mean[:, None]) ** 2) @ rates
    weights = counts / (1 + mean / _LARGE_COUNT) ** 2
    return float(weights @ (variance - (data.total - mean) ** 2) / (weights @ mean**2))


def response_check(sample: Sample, misfit: float) -> list[Check]:
    """Say whether the K of strata varies as much as its model requires."""
    if not isinstance(sample, Strata):
        return []
    name, law = "Model of response", sample.statistics["rate"].family.name
    if sample.exposure_estimated:
        return [Check(name, "not run", "The sizes come from the weights of the people counted.")]
    if misfit < 0.25:
        return [
            Check(name, "pass", f"The numbers of observations vary as much as a {law} mixture.")
        ]
    if not sample.empty_share:
        sentence = (
            f"No stratum is empty, yet a {law} mixture with these counts would have some. If the "
            "list leaves out strata with no observation, the estimate does too: add a frame."
        )
        return [Check(name, "caution", sentence, misfit=bool(sample.trials.min() <= 1))]
    cause = "a quota" if law == "binomial" else "a cap on K (give invited) or a quota"
    sentence = (
        f"K varies less than a {law} mixture can, as happens with {cause}. So the "
        "GMLE's interval moves toward the bound that leaves the empty strata's p free."
    )
    return [Check(name, "caution", sentence, misfit=True)]


def _expected_outcomes(mixture: Mixture) -> Iterator[tuple[int, int, float]]:
    """Yield each small X and K, with the number of strata that the fit expects to have them."""
    cells, axes = mixture.pools.cells, mixture.pools.grid.axes
    (first, rates), (second, nodes) = ((cells[name], values) for name, values in axes.items())
    masses = _chances_of_totals(first, rates) @ mixture.weights.reshape(rates.size, -1)
    masses *= cells.counts[:, None]
    if "p" not in axes:
        # The recipe's grid makes X and K - X two Poisson counts.
        pairs = np.tensordot(masses, _chances_of_totals(second, nodes), ([1, 2], [1, 2]))
        yield from ((x, k, pairs[x, k - x]) for k in range(_LISTED_TRIALS) for x in range(k + 1))
        return
    p = second.means(nodes).clip(max=1 - 1e-12)
    for k, mass in enumerate(masses):
        sequence = mass * (1 - p) ** k
        for x in range(k + 1):
            yield x, k, comb(k, x) * sequence.sum()
            sequence *= p / (1 - p)


def _small_outcomes(sample: Strata, mixture: Mixture) -> "pd.DataFrame":
    import pandas as pd

    small = sample.trials < _LISTED_TRIALS
    tally = np.zeros((_LISTED_TRIALS, _LISTED_TRIALS))
    np.add.at(tally, (sample.successes[small], sample.trials[small]), 1)
    rows = {f"{x} of {k}": (tally[x, k], units) for x, k, units in _expected_outcomes(mixture)}
    table = pd.DataFrame(rows.values(), list(rows), ["observed", "fitted"], dtype=float)
    table = table[table["fitted"] >= 0.5]
    table.loc["other"] = (len(sample) - table.sum()).clip(0)
    return table.rename_axis("outcome")


def outcome_frequencies(sample: Sample, mixture: Mixture) -> "pd.DataFrame | None":
    """Return the "observed" and "fitted" strata with each common (X, K), and with any other.

    Returns None unless a few small outcomes account for most of the strata.
    """
    if not isinstance(sample, Strata):
        return None
    table = _small_outcomes(sample, mixture)
    few = len(table) <= _MOST_OUTCOMES and table.loc["other", "observed"] < len(sample) / 2
    return table if few else None


def cell_frequencies(sample: Sample, mixture: Mixture) -> "pd.DataFrame":
    """Return the "observed" and "fitted" units in each class of the test of fit.

    The classes are the cells of the paper's section 5 or, if strata have offsets, the common
    outcomes. ``attrs["degrees_of_freedom"]`` makes no allowance for fitting G.
    """
    import pandas as pd

    layout = mixture.pools
    if isinstance(sample, Strata) and (layout.cells.have_offsets or "rate" not in layout.grid.axes):
        frame = _small_outcomes(sample, mixture)
        frame.attrs["degrees_of_freedom"] = len(frame) - 1
        return frame
    table = partition(sample, layout.grid, None)
    fitted = table.totals * (table.probabilities @ mixture.weights)
    frame = pd.DataFrame({"observed": table.counts, "fitted": fitted})
    frame.attrs["degrees_of_freedom"] = table.degrees_of_freedom
    return frame


def frequency_check(sample: Sample, mixture: Mixture) -> Check:
    """Test the fit on the frequencies of outcomes."""
    name = "GMLE fit to the cell frequencies"
    if sample.survey is not None:
        return Check(name, "not run", "Under a survey design, counts have no simple law.")
    if not sample.binary:
        return Check(name, "not run", "It needs a binary outcome.")
    table = cell_frequencies(sample, mixture)
    freedom = table.attrs["degrees_of_freedom"]
    if freedom == 0 or len(sample) < 10:
        return Check(name, "not run", "The data are too few or too uniform to test the fit.")
    deviance = _deviance(table["observed"].to_numpy(), table["fitted"].to_numpy())[0]
    chance = float(chdtrc(freedom, deviance))
    sentence = (
        f"The frequencies of the outcomes have deviance {deviance:,.1f} on {freedom:,} degrees of "
        f"freedom (p {'< 0.001' if chance < 0.001 else f'= {chance:.3f}'}, a lenient test)."
    )
    if misfit := chance < _SURPRISING:
        sentence += (
            " Likely causes: repeated respondents, or strata that vary more when they are small."
        )
    return Check(name, "caution" if misfit else "pass", sentence, table, misfit)
