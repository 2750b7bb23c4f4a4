"""Diagnostics of a comparison, each with a verdict and a sentence that a report can print."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.comparison.result import Comparison
from gmle_ppl.fit import Check, Fit, Verdict

PRIOR_SENSITIVITY = "Sensitivity to the prior"

_MOST_DECIMALS = 10
_MOST_UNSEEN = 0.2
# At this level the profile interval admits a fall of 0.008. Were the likelihood normal in shape,
# that would be 6% as wide as the 95% interval; a far larger share marks a flat top.
_TIE_LEVEL, _FLATTEST = 0.1, 0.25
_LARGEST_PRIOR_SHIFT = 0.5  # in posterior standard deviations
# Beyond this many strata, refitting under five more priors would keep the reader waiting.
_QUICK_UNITS = 200


def run_checks(result: Comparison, *, refit: bool = True) -> list[Check]:
    """Return every diagnostic of a comparison. One domain has those of the joint fit.

    With `refit`, and for small data, the posterior is refitted under other priors.
    """
    checks, joint = [_unseen(result)], result.whole or result
    for row, fit in joint.fits.items():
        checks += _own_checks(row, fit, joint)
    gmle, posterior = (joint.row_of(method) for method in ("gmle", "posterior"))
    if gmle is not None:
        checks.append(_identification(result, result.fits[gmle]))
    if posterior is not None and joint.fits[posterior].prior is not None:
        checks.append(_prior_sensitivity(joint.fits[posterior], joint.seed, refit))
    if gmle is not None and posterior is not None:
        checks.append(_agreement(result.table.loc[[gmle, posterior]]))
    if result.domains and result.domain_name:
        checks.append(_domains(result))
    return checks


def decimals(table: pd.DataFrame) -> int:
    """How many decimals show a table's narrowest interval to about two figures.

    There are at least 3, or for large numbers enough for four figures. A table with no intervals
    shows its largest estimate to two figures.
    """
    widths = table["high"] - table["low"]
    scale = widths[widths > 0].min() if (widths > 0).any() else table["estimate"].abs().max()
    if not 0 < scale < np.inf:
        return 3
    least = 3 - np.floor(np.log10(np.fmax(table["high"].abs().median(), 1))).clip(0, 3)
    return int(np.clip(1 - np.floor(np.log10(scale)), least, _MOST_DECIMALS))


def _caution_if(doubtful: object) -> Verdict:
    return "caution" if doubtful else "pass"


def _own_checks(row: str, fit: Fit, result: Comparison) -> list[Check]:
    checks = fit.checks(result.seed)
    if not fit.finished and all(check.verdict != "fail" for check in checks):
        checks = [*checks, Check("Computation", "fail", f"Row {row}: {fit.remark}.")]
    if row == result.methods[row]:
        return checks
    return [replace(check, name=f"{check.name} ({row})") for check in checks]


def _unseen(result: Comparison) -> Check:
    share = result.sample.empty_population_share
    if result.sample.truncated:
        return Check(
            "Unobserved share",
            "caution",
            "People who never answered are absent from the data, so even their number is inferred.",
        )
    sentence = f"{share:.1%} of the target population has no observation in its stratum."
    if share > _MOST_UNSEEN:
        sentence += " Its p is extrapolated from the strata that have some."
    return Check("Unobserved share", _caution_if(share > _MOST_UNSEEN), sentence)


def _identification(result: Comparison, fit: Fit) -> Check:
    target = result.sample.target
    ties, usual = (
        np.concatenate(fit.ends(target, target.central_odds_ratio, level))
        for level in (_TIE_LEVEL, 0.95)
    )
    places = decimals(result.table)
    sentence = (
        f"Every value from {ties[0]:.{places}f} to {ties[1]:.{places}f} fits the data about as "
        "well as the estimate."
    )
    if wide := np.ptp(ties) > _FLATTEST * np.ptp(usual):
        sentence += " The data cannot choose among them; the reference, or a prior, does."
    return Check("Identification", _caution_if(wide), sentence)


def _prior_sensitivity(posterior: Any, seed: int, refit: bool) -> Check:
    if not posterior.converged:
        return Check(PRIOR_SENSITIVITY, "not run", "It needs a posterior that has converged.")
    sample = posterior.sample
    if not refit or len(sample) > _QUICK_UNITS:
        return Check(PRIOR_SENSITIVITY, "not run", "It takes several more fits of the posterior.")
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


def _agreement(rows: pd.DataFrame) -> Check:
    estimate, credible = rows["estimate"].iloc[0], rows.iloc[1]
    apart = not credible["low"] <= estimate <= credible["high"]
    sentence = (
        f"They differ by {abs(estimate - credible['estimate']):.{decimals(rows)}f}, and "
        f"the GMLE lies {'outside' if apart else 'inside'} the credible interval."
    )
    if apart:
        sentence += " The answer depends on how G is smoothed; prefer the profile interval."
    return Check("GMLE against posterior", _caution_if(apart), sentence)


def _domains(result: Comparison) -> Check:
    observations = result.domain_table["observations"].iloc[:: len(result.table)]
    sentence = f"All {len(observations):,} domains come from one joint fit."
    if unseen := np.count_nonzero(observations == 0):
        sentence += f" Those with no observation ({unseen:,}) rest on the model alone."
    return Check("Domain fits", _caution_if(unseen), sentence)
