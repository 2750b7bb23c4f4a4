"""Observed against fitted frequencies, and what a misfit means for the interval."""

from collections.abc import Iterator
from math import comb
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.special import chdtrc, kl_div

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.cells import Cells
from gmle_ppl.data.proportions import exposure, responses
from gmle_ppl.data.strata_model import StrataModel
from gmle_ppl.fit import Check
from gmle_ppl.gmle.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

_LISTED_TRIALS = 9
_MOST_OUTCOMES = 30
_SURPRISING = 0.01
# Trust in the model of K fades between these scores of its misfit, in standard deviations.
_FIRST_DOUBT, _FULL_DOUBT = 1.5, 4.5
# And between these amounts of missing variance. Strata above a mean K of 50 count alike in it.
_HARMLESS, _HARMFUL, _LARGE_COUNT = 0.07, 0.13, 50


class Fitted(Protocol):
    """Weights on a layout's grid, as a `GMLEFit` holds them."""

    layout: Layout
    solver_weights: FloatArray


def _chances_of_trials(sample: StrataModel, layout: Layout, nodes: FloatArray) -> FloatArray:
    """Small values of K, by cells, by nodes of the rate."""
    cells = layout.cells
    logs = [
        sample.log_response(cells, np.full(len(cells), k), nodes) for k in range(_LISTED_TRIALS)
    ]
    return np.exp(logs)


def _deviance(observed: FloatArray, fitted: FloatArray) -> tuple[float, float]:
    """The deviance, and a count of the classes that moves smoothly as one of them fills."""
    classes = np.sum(fitted / (fitted + 0.5))
    return 2 * float(kl_div(observed, np.maximum(fitted, 1e-12)).sum()), float(classes)


def response_misfit(layout: Layout) -> float:
    """How surely K varies less than any G allows, on the scale of a normal score.

    It is the weakest of three signs: the counts of small K do not fit, those K lie too near their
    fitted means, and K lacks enough variance to hide a real spread of rates. Small strata that vary
    more than large ones give all but the second, and a large sampling fraction all but the third.
    """
    sample, cells = layout.sample, layout.cells
    if not isinstance(sample, StrataModel) or sample.exposure_estimated:
        return -np.inf
    rates = layout.best_rates
    nodes, rates = layout.grid.axes["rate"][rates > 0], rates[rates > 0]
    chances = _chances_of_trials(sample, layout, nodes) @ rates
    chances = np.vstack([chances, (1 - chances.sum(axis=0)).clip(0)])
    trials = np.rint(responses(cells)).clip(max=_LISTED_TRIALS).astype(np.int64)
    observed = np.bincount(trials, cells.counts, _LISTED_TRIALS + 1).astype(float)
    deviance, classes = _deviance(observed, chances @ cells.counts)
    # Wilson and Hilferty's normal form of a chi-square.
    spread = np.sqrt(2 / (9 * max(classes - 2, 1)))
    misfit = (np.cbrt(deviance / max(classes - 2, 1)) - 1 + spread**2) / spread
    missing = _missing_variance(sample, cells, nodes, rates)
    material = _FIRST_DOUBT + (missing - _HARMLESS) / (_HARMFUL - _HARMLESS) * (
        _FULL_DOUBT - _FIRST_DOUBT
    )
    return float(min(misfit, 2 * _under_dispersion(chances, trials, cells.counts), material))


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
    sample: StrataModel, cells: Cells, nodes: FloatArray, rates: FloatArray
) -> float:
    """The fitted variance of K less the observed, as a squared coefficient of variation."""
    rate = sample.cell_values(cells, "rate", nodes)
    means = exposure(cells)[:, None] * rate
    within = means if sample.invited is None else means * (1 - rate)
    mean = means @ rates
    variance = (within + (means - mean[:, None]) ** 2) @ rates
    weights = cells.counts / (1 + mean / _LARGE_COUNT) ** 2
    return float(weights @ (variance - (responses(cells) - mean) ** 2) / (weights @ mean**2))


def response_doubt(misfit: float) -> float:
    """From 0 to 1: how far the interval moves toward the bound that leaves empty strata free."""
    part = np.clip((misfit - _FIRST_DOUBT) / (_FULL_DOUBT - _FIRST_DOUBT), 0, 1)
    return float(part * part * (3 - 2 * part))


def response_check(sample: StrataModel, misfit: float) -> Check:
    """Say whether K varies as much as its model requires."""
    name, law = "Model of response", "Poisson" if sample.invited is None else "binomial"
    if sample.exposure_estimated:
        return Check(name, "not run", "The sizes come from the weights of the people counted.")
    if response_doubt(misfit) < 0.25:
        return Check(name, "pass", f"The numbers of observations vary as much as a {law} mixture.")
    if not sample.empty_share:
        sentence = (
            f"No stratum is empty, yet a {law} mixture with these counts would have some. If the "
            "list leaves out strata with no observation, the estimate does too: add a frame."
        )
        return Check(name, "caution", sentence, misfit=bool(sample.trials.min() <= 1))
    cause = "a quota" if law == "binomial" else "a cap on K (give invited) or a quota"
    sentence = (
        f"K varies less than a {law} mixture can, as happens with {cause}. So the "
        "GMLE's interval moves toward the bound that leaves the empty strata's p free."
    )
    return Check(name, "caution", sentence, misfit=True)


def _expected_outcomes(sample: StrataModel, fit: Fitted) -> Iterator[tuple[int, int, float]]:
    """Yield each small X and K, with the number of strata that the fit expects to have them."""
    layout, cells = fit.layout, fit.layout.cells
    first, second = layout.grid.axes.values()
    masses = _chances_of_trials(sample, layout, first) @ fit.solver_weights.reshape(first.size, -1)
    masses *= cells.counts[:, None]
    if "p" not in layout.grid.axes:
        # The recipe's grid makes X and K - X two Poisson counts.
        pairs = np.tensordot(masses, _chances_of_trials(sample, layout, second), ([1, 2], [1, 2]))
        yield from ((x, k, pairs[x, k - x]) for k in range(_LISTED_TRIALS) for x in range(k + 1))
        return
    p = sample.cell_values(cells, "p", second).clip(max=1 - 1e-12)
    for k, mass in enumerate(masses):
        sequence = mass * (1 - p) ** k
        for x in range(k + 1):
            yield x, k, comb(k, x) * sequence.sum()
            sequence *= p / (1 - p)


def _small_outcomes(sample: StrataModel, fit: Fitted) -> "pd.DataFrame":
    import pandas as pd

    small = sample.trials < _LISTED_TRIALS
    tally = np.zeros((_LISTED_TRIALS, _LISTED_TRIALS))
    np.add.at(tally, (sample.successes[small], sample.trials[small]), 1)
    rows = {f"{x} of {k}": (tally[x, k], units) for x, k, units in _expected_outcomes(sample, fit)}
    table = pd.DataFrame(rows.values(), list(rows), ["observed", "fitted"], dtype=float)
    table = table[table["fitted"] >= 0.5]
    table.loc["other"] = (len(sample) - table.sum()).clip(0)
    return table.rename_axis("outcome")


def outcome_frequencies(fit: Fitted) -> "pd.DataFrame | None":
    """Return the "observed" and "fitted" strata with each common (X, K), and with any other.

    Returns None unless a few small outcomes account for most of the strata.
    """
    sample = fit.layout.sample
    if not isinstance(sample, StrataModel):
        return None
    table = _small_outcomes(sample, fit)
    few = len(table) <= _MOST_OUTCOMES and table.loc["other", "observed"] < len(sample) / 2
    return table if few else None


def cell_frequencies(fit: Fitted) -> "pd.DataFrame":
    """Return the "observed" and "fitted" units in each class of the test of fit.

    The classes are the cells of the paper's section 5 or, if strata have shifts, the common
    outcomes. ``attrs["degrees_of_freedom"]`` makes no allowance for fitting G.
    """
    import pandas as pd

    layout, sample = fit.layout, fit.layout.sample
    if isinstance(sample, StrataModel) and (
        "p_shift" in layout.cells or "rate" not in layout.grid.axes
    ):
        frame = _small_outcomes(sample, fit)
        frame.attrs["degrees_of_freedom"] = len(frame) - 1
        return frame
    table = sample.partition(layout.cells, layout.grid, None)
    fitted = table.totals * (table.probabilities @ fit.solver_weights)
    frame = pd.DataFrame({"observed": table.counts, "fitted": fitted})
    frame.attrs["degrees_of_freedom"] = table.degrees_of_freedom
    return frame


def frequency_check(fit: Fitted) -> Check:
    """Test the fit on the frequencies of outcomes."""
    name, sample = "GMLE fit to the cell frequencies", fit.layout.sample
    if "responses" in fit.layout.cells:
        return Check(name, "not run", "Under a survey design, counts have no simple law.")
    table = cell_frequencies(fit)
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
