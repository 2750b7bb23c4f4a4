"""Any fit as one node: in its own saved form, or else as the numbers that it gave."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.reported import ReportedFit
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Check, Fit, Groups
from gmle_ppl.interval import Estimate
from gmle_ppl.saving.netcdf import below, under
from gmle_ppl.saving.nodes import MODELS, sample_from_dataset, sample_to_dataset
from gmle_ppl.target import Target

# A file chooses among these modules and can name no other. Each is imported only if it is needed.
_HOMES = {
    "naive": "baselines.naive",
    "collapse": "baselines.naive",
    "raking": "baselines.raking",
    "weighted": "baselines.weighted",
    "mrp": "baselines.mrp",
    "gmle": "gmle.fit",
    "posterior": "bayes.posterior",
    "pymc": "bayes.estimator",
    "gmle, format 1": "saving.format_1.gmle",
}
_COLUMNS = ["estimate", "low", "high"]


class SavedNumbers(ReportedFit):
    """What a fit said when it was saved, for a fit whose class cannot be rebuilt."""

    def __init__(self, sample: Sample, groups: Groups) -> None:
        attrs = groups["/"].attrs
        super().__init__(sample, attrs["answer"], **attrs["state"])
        self.groups, self._checks = groups, attrs["checks"]
        self._units = groups["/units"].to_dataarray().values if "/units" in groups else None

    def checks(self, seed: int) -> list[Check]:
        return self._checks

    def _answers(self, target: Target, odds_ratio: float) -> FloatArray:
        each_unit = np.array_equal(target.domains, np.arange(len(self.sample)))  # type: ignore[arg-type]
        as_saved = target.eta is None and target.odds_ratio == self.sample.target.odds_ratio
        if each_unit and as_saved and self._units is not None:
            return self._units
        return super()._answers(target, odds_ratio)


def fit_to_groups(result: Comparison, row: str) -> Groups:
    """Return the groups of one row's fit. Its own saved form, if it has one, is under "own"."""
    fit = result.fits[row]
    if isinstance(fit, SavedNumbers):
        return fit.groups
    # A subclass, of a fit or a sample, may do what its parent's saved form knows nothing of.
    kind = vars(type(fit)).get("kind", "") if type(fit.sample) in MODELS.values() else ""
    groups = {"/": xr.Dataset(attrs={"kind": kind})}
    if kind:
        groups |= under("own", fit.to_groups())
        if fit.sample is not result.sample:
            groups["/sample"] = sample_to_dataset(fit.sample)
    if kind not in _HOMES:
        # Whoever opens the file may not have the user's class.
        estimate, low, high, remark = result.table.loc[row]
        groups["/"].attrs.update(
            answer=Estimate(low, high, result.confidence_level, estimate),
            state={"remark": remark, "converged": fit.finished, "diagnostics": fit.diagnostics},
            checks=fit.checks(result.seed),
        )
        if (units := _unit_table(fit, result.confidence_level)).notna().any(axis=None):
            groups["/units"] = xr.Dataset({name: ("unit", units[name].values) for name in _COLUMNS})
    return groups


def fit_from_groups(sample: Sample, groups: Groups) -> Fit:
    """Invert `fit_to_groups`."""
    kind = groups["/"].attrs["kind"]
    if "/sample" in groups:
        sample = sample_from_dataset(groups["/sample"])
    if kind in _HOMES:
        import_module(f"gmle_ppl.{_HOMES[kind]}")
    for known in _subclasses(Fit) if kind else ():
        if vars(known).get("kind") == kind:
            return known.from_groups(sample, below(groups, "own"))
    return SavedNumbers(sample, groups)


def _unit_table(fit: Fit, confidence_level: float) -> pd.DataFrame:
    """Each unit's estimate and interval, as far as the fit gives them without further fitting."""
    table = pd.DataFrame(np.nan, range(len(fit.sample)), _COLUMNS)
    # A user's class may answer only for the whole sample, and that must not cost the file.
    with suppress(Exception):
        if not isinstance(fit, ReportedFit):
            table["estimate"] = fit.posterior_means()
            table[:] = fit.stratum_table(confidence_level).to_numpy()
    return table


def _subclasses(parent: Any) -> Iterator[type[Fit]]:
    """The latest come first, since a notebook may have defined a class again."""
    for child in reversed(parent.__subclasses__()):
        yield from _subclasses(child)
        yield child
