"""A comparison or a contrast as a tree of netCDF groups."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.comparison.result import Result
from gmle_ppl.saving.fits import fit_from_dataset, fit_to_dataset
from gmle_ppl.saving.samples import sample_from_dataset, sample_to_dataset
from gmle_ppl.saving.values import from_text, to_text

type Groups = Mapping[str, xr.Dataset]
"""Datasets by their paths in the file."""

_FITS = ("gmle", "gmle_em")
_ARMS = ("treated", "control")


def result_to_groups(result: Result, path: str = "") -> dict[str, xr.Dataset]:
    """Return the groups that hold `result`, at `path` and below."""
    details: dict[str, Any] = {"confidence_level": result.confidence_level, "seed": result.seed}
    groups = {f"{path}/estimates": xr.Dataset.from_dataframe(result.table)}
    parts: Mapping[str, Comparison | None]
    if isinstance(result, Contrast):
        kind, parts = "Contrast", result.arms
    elif isinstance(result, Comparison):
        kind = "Comparison"
        details["domains"] = list(result.domains)
        parts = {f"domain_{number}": part for number, part in enumerate(result.domains.values())}
        groups[f"{path}/sample"] = sample_to_dataset(result.sample)
        groups |= {f"{path}/{name}": fit_to_dataset(getattr(result, name)) for name in _FITS}
        if result.posterior is not None:
            for name, dataset in result.posterior.trace.to_dict().items():
                groups[f"{path}/trace{name}".rstrip("/")] = dataset
    else:
        raise ValueError(f"expected a result of compare or contrast; got {type(result).__name__}")
    for name, part in parts.items():
        if part is not None:
            groups |= result_to_groups(part, f"{path}/{name}")
    return {path or "/": xr.Dataset(attrs={"kind": kind, "details": to_text(details)}), **groups}


def result_from_groups(groups: Groups) -> Comparison | Contrast:
    """Invert `result_to_groups`."""
    if groups["/"].attrs["kind"] == "Comparison":
        return _comparison(groups)
    details = from_text(groups["/"].attrs["details"])
    treated, control = (_comparison(_below(groups, name)) for name in _ARMS)
    return Contrast(treated, control, _table(groups), details["confidence_level"], details["seed"])


def _comparison(groups: Groups) -> Comparison:
    details = from_text(groups["/"].attrs["details"])
    sample = sample_from_dataset(groups["/sample"])
    gmle, gmle_em = (fit_from_dataset(groups[f"/{name}"], sample) for name in _FITS)
    posterior = None
    if "/trace" in groups:
        from gmle_ppl.bayes import Posterior

        posterior = Posterior(sample, xr.DataTree.from_dict(_below(groups, "trace")))  # type: ignore[arg-type]
    domains = {}
    for number, label in enumerate(details["domains"]):
        part = _below(groups, f"domain_{number}")
        domains[label] = _comparison(part) if part else None
    level, seed = details["confidence_level"], details["seed"]
    return Comparison(sample, _table(groups), gmle, gmle_em, posterior, level, seed, domains)


def _table(groups: Groups) -> pd.DataFrame:
    table = groups["/estimates"].to_dataframe().astype({"remark": str})
    return table.set_axis(table.index.astype(str))


def _below(groups: Groups, name: str) -> dict[str, xr.Dataset]:
    """The groups at and under `name`, with paths that start there."""
    return {
        path.removeprefix(f"/{name}") or "/": dataset
        for path, dataset in groups.items()
        if f"{path}/".startswith(f"/{name}/")
    }
