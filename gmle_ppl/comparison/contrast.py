"""The difference between two arms of an observational study, over the same strata."""

from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray, Seed
from gmle_ppl.comparison.arms import aligned_arms
from gmle_ppl.comparison.baselines import Estimate
from gmle_ppl.comparison.compare import Comparison, compare, gmle_remark, posterior_remark
from gmle_ppl.comparison.result import Result, estimates_table, whole_seed
from gmle_ppl.samples.strata import Strata

if TYPE_CHECKING:
    from gmle_ppl.bayes import DPPrior


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Result):
    """The estimates of treated minus control. Made by `contrast`.

    Attributes
    ----------
    table
        The same rows and columns as a comparison's, for the difference.
    treated, control
        Each arm's own comparison.
    """

    treated: Comparison
    control: Comparison
    table: pd.DataFrame
    confidence_level: float
    seed: int

    @property
    def arms(self) -> dict[str, Comparison]:
        """Both arms by name."""
        return {"treated": self.treated, "control": self.control}

    @property
    def overlap(self) -> dict[str, float]:
        """The share of the population in strata observed in both arms, in one, or in neither."""
        treated, control = (arm.sample.trials > 0 for arm in self.arms.values())
        kinds = {
            "both": treated & control,
            "treated_only": treated & ~control,
            "control_only": control & ~treated,
            "neither": ~treated & ~control,
        }
        size = self.treated.sample.size
        return {kind: float(np.average(mask, weights=size)) for kind, mask in kinds.items()}

    @property
    def difference_draws(self) -> FloatArray | None:
        """Posterior draws of the difference, or None if the posterior was left out."""
        return _difference_draws(self.treated, self.control)

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "target": f"treated minus control, in the {self.treated.facts['target']}",
            "strata": len(self.treated.sample),
            "overlap": self.overlap,
            **{name: arm.facts for name, arm in self.arms.items()},
        }

    @property
    def heading(self) -> list[str]:
        facts = self.facts
        shares = ", ".join(f"{kind.replace('_', ' ')} {x:.0%}" for kind, x in self.overlap.items())
        names = dict.fromkeys(arm.sample.name for arm in self.arms.values() if arm.sample.name)
        return [
            *([" against ".join(names)] if names else []),
            f"{facts['strata']:,} strata; {facts['treated']['observations']:,} treated and "
            f"{facts['control']['observations']:,} control observations",
            f"Arms observed: {shares}",
            f"Target: {facts['target']}",
        ]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{name.title()}: {note}" for name, arm in self.arms.items() for note in arm.notes
        )

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {name: arm.diagnostics for name, arm in self.arms.items()}

    @property
    def converged(self) -> bool:
        return self.treated.converged and self.control.converged


def contrast(
    treated: Strata,
    control: Strata,
    *,
    posterior: bool = True,
    prior: "DPPrior | None" = None,
    confidence_level: float = 0.95,
    rng: Seed = None,
    progress: bool = True,
) -> Contrast:
    """Estimate mean p under treatment minus mean p under control, by every method.

    Both means run over all the strata, with the same weights, so the arms need not be observed in
    any stratum together. Labelled strata are matched by label, and one that an arm lacks is empty
    in that arm. Others are matched by position. Give both arms each stratum's number of people as
    `size`, to standardise to the whole study. The options are those of `compare`.

    Examples
    --------
    >>> result = contrast(Strata([2, 1], [2, 2]), Strata([1, 0], [2, 2]), posterior=False)
    >>> float(result.table.loc["naive", "estimate"])
    0.5
    """
    seed = whole_seed(rng)
    first, second = (
        compare(
            arm,
            posterior=posterior,
            prior=prior,
            confidence_level=confidence_level,
            rng=arm_seed,
            progress=progress,
        )
        for arm, arm_seed in zip(
            aligned_arms(treated, control), np.random.SeedSequence(seed).spawn(2), strict=True
        )
    )
    gaps = first.table["estimate"] - second.table["estimate"]
    profile = first.gmle.space.difference_interval(
        second.gmle.space, itemgetter("p"), confidence_level
    )

    def baseline_row(name: str) -> Estimate:
        # Newcombe's interval, from the two arms' Wilson intervals.
        a, b = first.table.loc[name], second.table.loc[name]
        below = np.hypot(a["estimate"] - a["low"], b["high"] - b["estimate"])
        above = np.hypot(a["high"] - a["estimate"], b["estimate"] - b["low"])
        return Estimate(gaps[name] - below, gaps[name] + above, confidence_level, gaps[name])

    def gmle_row(name: str) -> Estimate:
        low, high = min(profile.low, gaps[name]), max(profile.high, gaps[name])
        return Estimate(low, high, confidence_level, gaps[name])

    rows = {
        "naive": (baseline_row("naive"), "each arm ignores its empty strata"),
        "collapse": (baseline_row("collapse"), "the crude difference"),
        "gmle": (gmle_row("gmle"), gmle_remark(first.gmle.converged and second.gmle.converged)),
        "gmle_em": (gmle_row("gmle_em"), first.table.loc["gmle_em", "remark"]),
    }
    if first.posterior is not None and second.posterior is not None:
        tails = [(1 - confidence_level) / 2, (1 + confidence_level) / 2]
        low, high = np.quantile(_difference_draws(first, second), tails)
        rows["posterior"] = (
            Estimate(low, high, confidence_level, gaps["posterior"]),
            posterior_remark(first.posterior, second.posterior),
        )
    return Contrast(first, second, estimates_table(rows), first.confidence_level, seed)


def _difference_draws(treated: Comparison, control: Comparison) -> Any:
    if treated.posterior is None or control.posterior is None:
        return None
    draws = [
        p.trace.posterior["mean_p"].values.ravel() for p in (treated.posterior, control.posterior)
    ]
    # The arms are independent, so any pairing will do, and the shorter run can be reused.
    length = max(values.size for values in draws)
    return np.resize(draws[0], length) - np.resize(draws[1], length)
