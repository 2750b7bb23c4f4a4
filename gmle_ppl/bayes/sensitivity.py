"""How far mean p moves when the prior does, found by refitting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.bayes.drawn import DrawnFit
from gmle_ppl.bayes.prior import DPPrior


def neighbouring_priors(prior: DPPrior) -> dict[str, DPPrior]:
    """Return priors that each differ from this one in the concentration or the base measure."""

    def scaled(factor: float, *names: str) -> DPPrior:
        beliefs = {name: getattr(prior, name) for name in names}
        changes: dict[str, Any] = {name: (factor * m, sd) for name, (m, sd) in beliefs.items()}
        return replace(prior, **changes)

    return {
        "concentration / 4": scaled(1 / 4, "concentration"),
        "concentration * 4": scaled(4, "concentration"),
        "spreads / 2": scaled(1 / 2, "rate_spread", "p_spread"),
        "spreads * 2": scaled(2, "rate_spread", "p_spread"),
        "no slope": replace(prior, slope=0),
    }


def compare_fits(fitted: DrawnFit, others: Mapping[str, DrawnFit]) -> pd.DataFrame:
    """Tabulate each fit, with its shift from `fitted` in posterior standard deviations."""
    rows = {}
    for name, fit in {"as fitted": fitted, **others}.items():
        interval = fit.credible_interval()
        rows[name] = {
            "estimate": fit.estimate,
            "low": interval.low,
            "high": interval.high,
            "shift": (fit.estimate - fitted.estimate) / np.std(fitted.draws),
            "converged": fit.converged,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("prior")
