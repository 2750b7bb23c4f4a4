"""A GMLE of format 1: one G for each band of sizes."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import Eta, FloatArray, Seed
from gmle_ppl.fit import Check, Groups
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.fitting import fit_gmle
from gmle_ppl.gmle.frequencies import cell_frequencies, outcome_frequencies
from gmle_ppl.gmle.inference import Inference
from gmle_ppl.saving.format_1.units import Banding
from gmle_ppl.saving.values import from_text
from gmle_ppl.solvers.em import em_step
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.solvers.mixing import Mixing
from gmle_ppl.target import Target, finite_eta, with_unobserved


@dataclass
class _Band:
    layout: Layout
    solver_weights: FloatArray
    share: FloatArray


class BandedGMLEFit(GMLEFit):
    """Estimates come from the stored weights, and intervals from the installed version's fit."""

    kind: ClassVar[str] = "gmle, format 1"

    def __init__(self, sample: Any, stored: xr.Dataset, banding: Banding, remark: str) -> None:
        self.sample, self._stored, self._banding, self.remark = sample, stored, banding, remark
        self._details = details = from_text(stored.attrs["details"])
        self.method = details["method"]
        vars(self).update({name: details[name] for name in ("estimate", "log_likelihood", "gap")})

    @cached_property
    def _bands(self) -> list[_Band]:
        stored, (cells, index, band, share) = self._stored, self._banding
        bands, node, atom = [], 0, 0
        for number, sizes in zip(np.unique(band), self._details["axes"], strict=True):
            axes, atoms = {}, slice(atom, atom := atom + prod(sizes.values()))
            for name, size in sizes.items():
                axes[name] = stored["nodes"].values[node : (node := node + size)]
            grid = Grid(axes, {n: stored[n].values[atoms] for n in self._details["parameters"]})
            sample: Any = self.sample
            if band.any():
                sample = sample.part(band[index] == number, sample.name)
            layout = Layout(sample, cells.select(band == number), grid)
            bands.append(_Band(layout, stored["weight"].values[atoms], share[band == number]))
        return bands

    @cached_property
    def _usual(self) -> Inference:
        return fit_gmle(self.sample)._usual

    @property
    def converged(self) -> bool:
        return self._details["converged"]

    @property
    def finished(self) -> bool:
        return self.converged or self.method == "em"

    def _cell_sums(self, eta: Eta) -> FloatArray:
        """For each unit, the mean under G of `eta` times its scaled likelihood."""
        sums = [
            layout.likelihood.mix(weights * finite_eta(eta, layout.grid.atoms, weights))
            for layout, weights in ((band.layout, band.solver_weights) for band in self._bands)
        ]
        return np.concatenate(sums)[self._banding.cell_index]

    def posterior_means(self, eta: Eta | None = None) -> FloatArray:
        return self._cell_sums(eta or itemgetter("p")) / self._cell_sums(lambda atoms: 1)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        eta = target.eta or itemgetter("p")
        if getattr(self.sample, "truncated", False) and target.domains is None:
            return np.array([self._population.weights @ finite_eta(eta, self._population.atoms)])
        means = self.posterior_means(eta)
        if odds_ratio != 1:
            seen = self.sample.observed_share  # type: ignore[attr-defined]
            unseen = self.posterior_means(
                lambda atoms: eta(
                    {**atoms, "p": with_unobserved(atoms["p"], 0 * atoms["p"], odds_ratio)}
                )
            )
            means = seen * means + (1 - seen) * unseen
        return target.average(means)

    @cached_property
    def _population(self) -> Mixing:
        atoms = {name: self._stored[name].values for name in self._details["parameters"]}
        weights = np.concatenate(
            [em_step(b.layout.likelihood, b.share, b.solver_weights) for b in self._bands]
        )
        if (inclusion := self.sample.inclusion(atoms)) is not None:
            weights /= inclusion
        return Mixing(atoms, weights / weights.sum())

    @cached_property
    def mixing(self) -> xr.DataArray:
        return self._population.to_xarray()

    def cell_probabilities(self) -> FloatArray:
        scales = np.concatenate([band.layout.likelihood.log_scale for band in self._bands])
        chances = self._cell_sums(lambda atoms: 1) * np.exp(scales)[self._banding.cell_index]
        return chances[self.sample.cells.first]

    def predictive_check(self, *, rng: Seed = None) -> pd.DataFrame:
        """Return the "observed" and "fitted" units in each class of each band. Nothing is drawn."""
        if len(self._bands) == 1 and (table := outcome_frequencies(self._bands[0])) is not None:
            return table
        return pd.concat(map(cell_frequencies, self._bands), ignore_index=True)

    def effects(self) -> None:
        return None

    def checks(self, seed: int) -> list[Check]:
        if self.method != "anchored":
            return []
        sentence = (
            f"The penalised objective was {'' if self.converged else 'not '}proved to be at its "
            f"maximum. The log-likelihood is {self.log_likelihood:,.2f}."
        )
        return [Check("GMLE optimum", "pass" if self.converged else "fail", sentence)]

    def to_groups(self) -> Groups:
        return {"/": self._stored.assign_attrs(banding=self._banding, remark=self.remark)}

    @classmethod
    def from_groups(cls, sample: Any, groups: Groups) -> Self:
        attrs = groups["/"].attrs
        return cls(sample, groups["/"], Banding(*attrs["banding"]), attrs["remark"])
