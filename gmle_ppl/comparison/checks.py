"""Diagnostics of a comparison, each with a verdict and a sentence that a report can print."""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc, kl_div

from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.samples.strata import Strata

if TYPE_CHECKING:
    from gmle_ppl.bayes import Posterior

type Verdict = Literal["pass", "caution", "fail", "not run"]

PREDICTION = "Posterior prediction"
PRIOR_SENSITIVITY = "Sensitivity to the prior"

_MOST_UNSEEN = 0.2
_SURPRISING = 0.01
# At this level the profile interval admits a fall of 0.008. Were the likelihood normal in shape,
# that would be 6% as wide as the 95% interval; a far larger share marks a flat top.
_TIE_LEVEL, _FLATTEST = 0.1, 0.25
_LARGEST_PRIOR_SHIFT = 0.5  # in posterior standard deviations
_MOST_OUTCOMES = 30
# Beyond these, refitting under five more priors would keep the reader waiting.
_QUICK_CELLS, _QUICK_UNITS = 150, 1000


@dataclass(frozen=True)
class Check:
    """A diagnostic's `name`, its `verdict`, a `sentence` of evidence, and perhaps a `table`.

    "fail" means that a computation did not finish, so its row should not be used. "caution" means
    that the numbers are right but lean on an assumption.
    """

    name: str
    verdict: Verdict
    sentence: str
    table: pd.DataFrame | None = field(default=None, repr=False, compare=False)


def run_checks(result: Comparison) -> list[Check]:
    """Return every diagnostic of a comparison. For small data this refits under other priors."""
    checks = [_unseen(result), _optimum(result.gmle), _fit(result.gmle), _identification(result)]
    if (posterior := result.posterior) is not None:
        checks += [
            _sampling(posterior),
            _prediction(posterior, result.seed),
            _prior_sensitivity(posterior, result.seed),
            _agreement(result),
        ]
    if result.domains:
        checks.append(_domains(result))
    return checks


def decimals(table: pd.DataFrame) -> int:
    """How many decimals show a table's narrowest interval to about two figures."""
    narrowest = max(float((table["high"] - table["low"]).min()), 1e-9)
    return max(3, 1 - int(np.floor(np.log10(narrowest))))


def cell_frequencies(fit: GMLEFit) -> pd.DataFrame:
    """Return the "observed" and "fitted" units in each cell of the paper's section 5 test.

    ``attrs["degrees_of_freedom"]`` makes no allowance for fitting G.
    """
    if any(list(band.grid.axes) != list(fit.sample.parameters) for band in fit.bands):
        raise ValueError("cell frequencies need a fit by method 'anchored' or 'exact', not 'em'")
    tables = [fit.sample.partition(band.cells, band.grid, None) for band in fit.bands]
    fitted = [
        table.totals * (table.probabilities @ weights)
        for table, weights in zip(tables, fit.solver_weights, strict=True)
    ]
    observed = [table.counts for table in tables]
    frame = pd.DataFrame({"observed": np.concatenate(observed), "fitted": np.concatenate(fitted)})
    frame.attrs["degrees_of_freedom"] = sum(table.degrees_of_freedom for table in tables)
    return frame


def outcome_frequencies(fit: GMLEFit) -> pd.DataFrame | None:
    """Return the "observed" and "fitted" strata with each (X, K), and with any other.

    Returns None unless the strata share one design and have few distinct outcomes.
    """
    sample, cells = fit.sample, fit.sample.cells
    if not isinstance(sample, Strata) or sample.size is not None or len(cells) > _MOST_OUTCOMES:
        return None
    if "invited" in cells and np.ptp(cells["invited"]) > 0:
        return None
    names = [
        f"{x:.0f} of {k:.0f}" for x, k in zip(cells["successes"], cells["trials"], strict=True)
    ]
    fitted = len(sample) * fit.cell_probabilities()
    table = pd.DataFrame({"observed": cells.counts, "fitted": fitted}, names)
    table.loc["other"] = 0, max(len(sample) - fitted.sum(), 0)
    return table.rename_axis("outcome")


def _caution_if(doubtful: object) -> Verdict:
    return "caution" if doubtful else "pass"


def _unseen(result: Comparison) -> Check:
    share = result.sample.empty_population_share
    if getattr(result.sample, "truncated", False):
        return Check(
            "Unobserved share",
            "caution",
            "People who never answered are absent from the data, so even their number is inferred.",
        )
    sentence = f"{share:.1%} of the target population has no observation."
    if share > _MOST_UNSEEN:
        sentence += " Its p is extrapolated from how p varies with response among the rest."
    return Check("Unobserved share", _caution_if(share > _MOST_UNSEEN), sentence)


def _optimum(fit: GMLEFit) -> Check:
    sentence = (
        f"The penalised objective is {'' if fit.converged else 'not '}proved to be at its maximum. "
        f"The log-likelihood is {fit.log_likelihood:,.2f}."
    )
    return Check("GMLE optimum", "pass" if fit.converged else "fail", sentence)


def _fit(fit: GMLEFit) -> Check:
    name, table = "GMLE fit to the cell frequencies", cell_frequencies(fit)
    freedom = table.attrs["degrees_of_freedom"]
    if freedom == 0 or len(fit.sample) < 10:
        return Check(name, "not run", "The data are too few or too uniform to test the fit.")
    deviance = 2 * kl_div(table["observed"], table["fitted"]).sum()
    misfit = (chance := chdtrc(freedom, deviance)) < _SURPRISING
    sentence = (
        f"Deviance {deviance:,.1f} on {freedom:,} degrees of freedom "
        f"(p {'< 0.001' if chance < 0.001 else f'= {chance:.3f}'}, a lenient test, as G is fitted)."
    )
    if misfit:
        sentence += " The sampling model may be wrong, or the penalty may be holding G back."
    return Check(name, _caution_if(misfit), sentence, table)


def _identification(result: Comparison) -> Check:
    ties, usual = (
        result.gmle.space.profile_interval(itemgetter("p"), level) for level in (_TIE_LEVEL, 0.95)
    )
    places = decimals(result.table)
    sentence = (
        f"Every value from {ties.low:.{places}f} to {ties.high:.{places}f} comes within 0.01 of "
        "the largest log-likelihood."
    )
    if wide := ties.width > _FLATTEST * usual.width:
        sentence += " The data cannot choose among them; the reference, or a prior, does."
    return Check("Identification", _caution_if(wide), sentence)


def _sampling(posterior: "Posterior") -> Check:
    sentence = (
        "{chains} chains of {draws:,} draws. R-hat {r_hat:.3f}; {ess_bulk:,.0f} effective draws, "
        "{ess_tail:,.0f} in the tails; Monte Carlo error {mcse:.5f}; {divergences} divergences; "
        "the last of {components} sticks holds {last_stick_weight:.2%}."
    ).format(**posterior.diagnostics)
    if posterior.problems:
        sentence = f"Not converged: {'; '.join(posterior.problems)}. {sentence}"
    return Check("Posterior sampling", "pass" if posterior.converged else "fail", sentence)


def _prediction(posterior: "Posterior", seed: int) -> Check:
    table = posterior.predictive_check(rng=seed)
    outside = np.count_nonzero(~table["observed"].between(table["low"], table["high"]))
    sentence = (
        f"{len(table) - outside} of {len(table)} outcome frequencies lie within the central 95% "
        "of data simulated from the posterior."
    )
    # Bonferroni's bound, since one outcome in twenty is expected to fall outside.
    if misfit := table["p_value"].min() * len(table) < _SURPRISING:
        sentence += f" The outcome '{table['p_value'].idxmin()}' is far outside."
    return Check(PREDICTION, _caution_if(misfit), sentence, table)


def _prior_sensitivity(posterior: "Posterior", seed: int) -> Check:
    if not posterior.converged:
        return Check(PRIOR_SENSITIVITY, "not run", "It needs a posterior that has converged.")
    if len(posterior.sample.cells) > _QUICK_CELLS or len(posterior.sample) > _QUICK_UNITS:
        return Check(
            PRIOR_SENSITIVITY,
            "not run",
            "Refitting data of this size takes a while; call result.posterior.sensitivity().",
        )
    table = posterior.sensitivity(rng=seed)
    shifts, places = table["shift"].abs(), decimals(table)
    sentence = (
        f"Under {len(table) - 1} nearby priors the estimate runs from "
        f"{table['estimate'].min():.{places}f} to {table['estimate'].max():.{places}f}. The "
        f"largest shift, for '{shifts.idxmax()}', is {shifts.max():.2f} standard deviations."
    )
    if unsettled := np.count_nonzero(~table["converged"]):
        sentence += f" {unsettled} of these fits did not converge."
    doubtful = shifts.max() > _LARGEST_PRIOR_SHIFT or unsettled
    return Check(PRIOR_SENSITIVITY, _caution_if(doubtful), sentence, table)


def _agreement(result: Comparison) -> Check:
    estimate, credible = result.table.loc["gmle", "estimate"], result.table.loc["posterior"]
    apart = not credible["low"] <= estimate <= credible["high"]
    sentence = (
        f"They differ by {abs(estimate - credible['estimate']):.{decimals(result.table)}f}, and "
        f"the GMLE lies {'outside' if apart else 'inside'} the credible interval."
    )
    if apart:
        sentence += " The answer depends on how G is smoothed; prefer the profile interval."
    return Check("GMLE against posterior", _caution_if(apart), sentence)


def _domains(result: Comparison) -> Check:
    fitted = {label: part for label, part in result.domains.items() if part is not None}
    if failed := [str(label) for label, part in fitted.items() if not part.converged]:
        return Check("Domain fits", "fail", f"Not converged in: {', '.join(failed)}.")
    return Check("Domain fits", "pass", f"Every fit converged, in {len(fitted):,} domains.")
