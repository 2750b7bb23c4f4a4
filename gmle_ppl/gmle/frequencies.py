"""Observed against fitted frequencies, and what a misfit means for the interval."""

from math import comb
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.special import chdtrc, kl_div

from gmle_ppl._types import FloatArray
from gmle_ppl.fit import Check
from gmle_ppl.gmle.layout import Layout
from gmle_ppl.samples.proportions import responses
from gmle_ppl.samples.strata_model import StrataModel

if TYPE_CHECKING:
    import pandas as pd

_LISTED_TRIALS = 9
_MOST_OUTCOMES = 30
_SURPRISING = 0.01
# Trust in the model of K fades between these scores of its misfit, in standard deviations.
_FIRST_DOUBT, _FULL_DOUBT = 1.5, 4.5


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
    """How far the counts of small K lie from the best that any G gives, as a normal score.

    G can add any amount of variation to K, so a misfit means that K varies less than it should.
    """
    sample, cells = layout.sample, layout.cells
    if not isinstance(sample, StrataModel) or sample.exposure_estimated:
        return -np.inf
    rates = layout.best.weights.reshape(layout.likelihood.layout).sum(axis=1)
    chances = _chances_of_trials(sample, layout, layout.grid.axes["rate"][rates > 0])
    fitted = chances @ rates[rates > 0] @ cells.counts
    trials = np.rint(responses(cells)).clip(max=_LISTED_TRIALS).astype(np.int64)
    observed = np.bincount(trials, cells.counts, _LISTED_TRIALS + 1).astype(float)
    deviance, classes = _deviance(observed, np.append(fitted, len(sample) - fitted.sum()))
    # Wilson and Hilferty's normal form of a chi-square.
    spread = np.sqrt(2 / (9 * max(classes - 2, 1)))
    return float((np.cbrt(deviance / max(classes - 2, 1)) - 1 + spread**2) / spread)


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
        return Check(name, "pass", f"The numbers of observations fit a {law} mixture.")
    if not sample.empty_share:
        sentence = (
            f"No stratum is empty, yet a {law} mixture with these counts would have some. If the "
            "list leaves out strata with no observation, the estimate does too: add a frame."
        )
        return Check(name, "caution", sentence, misfit=bool(sample.trials.min() <= 1))
    cause = "a quota" if law == "binomial" else "a cap on K (give invited), a quota"
    sentence = (
        f"K does not vary as a {law} mixture can, as happens with {cause} or repeated rows. So the "
        "GMLE's interval moves toward the bound that leaves the empty strata's p free."
    )
    return Check(name, "caution", sentence, misfit=True)


def _small_outcomes(sample: StrataModel, fit: Fitted) -> "pd.DataFrame":
    import pandas as pd

    layout, cells = fit.layout, fit.layout.cells
    if "rate" not in layout.grid.axes:
        raise ValueError("cell frequencies need a fit by method 'anchored' or 'exact', not 'em'")
    rate, p = layout.grid.axes.values()
    masses = _chances_of_trials(sample, layout, rate) @ fit.solver_weights.reshape(rate.size, -1)
    p = np.broadcast_to(sample.cell_values(cells, "p", p), masses.shape[1:])
    rows = {}
    for k, mass in enumerate(masses * cells.counts[:, None]):
        tally = np.bincount(sample.successes[sample.trials == k], minlength=k + 1)
        odds = np.minimum(p, 1 - 1e-12) / np.maximum(1 - p, 1e-12)
        sequence = mass * np.maximum(1 - p, 1e-12) ** k
        for x in range(k + 1):
            rows[f"{x} of {k}"] = tally[x], comb(k, x) * sequence.sum()
            sequence *= odds
    table = pd.DataFrame(rows.values(), list(rows), ["observed", "fitted"], dtype=float)
    table = table[table["fitted"] >= 0.5]
    table.loc["other"] = (len(sample) - table.sum()).clip(0)
    return table.rename_axis("outcome")


def outcome_frequencies(fit: Fitted) -> "pd.DataFrame | None":
    """Return the "observed" and "fitted" strata with each common (X, K), and with any other.

    Returns None unless a few small outcomes account for most of the strata.
    """
    sample = fit.layout.sample
    if not isinstance(sample, StrataModel) or "rate" not in fit.layout.grid.axes:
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
        sentence += " Likely causes: repeated respondents, a quota, or unlisted empty strata."
    return Check(name, "caution" if misfit else "pass", sentence, table, misfit)
