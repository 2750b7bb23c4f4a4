"""A GMLE with one G for each band of sizes, which only format 1 could hold at first."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.fit import Check
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.frequencies import cell_frequencies
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.intervals.delta import under_odds_ratio
from gmle_ppl.solvers.values import Moments
from gmle_ppl.target import Target


class BandedGMLEFit(GMLEFit):
    """Each unit's `band`, and each band's mixture. `facts` are what the fit said of itself."""

    kind: ClassVar[str] = "gmle in bands"

    def __init__(
        self, sample: Any, band: IntArray, mixtures: Sequence[Mixture], facts: Mapping[str, Any]
    ) -> None:
        finished = facts["converged"] or facts["method"] == "em"
        super().__init__(sample, facts["method"], mixtures[0], finished)
        self.band, self.mixtures, self.remark = band, mixtures, facts["remark"]
        self._converged = facts["converged"]
        self.log_likelihood, self.gap = facts["log_likelihood"], facts["gap"]

    @property
    def converged(self) -> bool:
        return self._converged

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        if self.sample.truncated:  # type: ignore[attr-defined]
            return super().estimates(target, odds_ratio)
        moments = np.empty((2, self.band.size))
        for number, mixture in enumerate(self.mixtures):
            found = np.array(mixture.moments(target.eta, True)[0])
            moments[:, self.band == number] = found[:, mixture.cell_index]
        if odds_ratio == 1:
            return target.average(moments[0])
        return target.average(
            under_odds_ratio(Moments(*moments), target.observed_share, odds_ratio)[0]
        )

    @cached_property
    def mixing(self) -> xr.DataArray:
        parts = []
        for number, mixture in enumerate(self.mixtures):
            shares = self.sample.target.shares[self.band == number]
            parts.append(mixture.mixing(Target(shares)).to_xarray() * shares.sum())
        return xr.concat(parts, "atom")

    def cell_probabilities(self) -> FloatArray:
        """Return the fitted probability of each cell, one band after another."""
        fits = (GMLEFit(self.sample, self.method, each, True) for each in self.mixtures)
        return np.concatenate([fit.cell_probabilities() for fit in fits])

    def predictive_check(self, *, rng: Seed = None) -> pd.DataFrame:
        """Return the "observed" and "fitted" units in each class of each band. Nothing is drawn."""
        if len(self.mixtures) == 1:
            return super().predictive_check()
        sample: Any = self.sample
        parts = [(sample.part(self.band == n, ""), each) for n, each in enumerate(self.mixtures)]
        return pd.concat([cell_frequencies(*part) for part in parts], ignore_index=True)

    def checks(self, seed: int) -> list[Check]:
        if self.method != "anchored":
            return []
        sentence = (
            f"The penalised objective was {'' if self.converged else 'not '}proved to be at its "
            f"maximum. The log-likelihood is {self.log_likelihood:,.2f}."
        )
        return [Check("GMLE optimum", "pass" if self.converged else "fail", sentence)]
