"""A comparison or a contrast as a tree of groups."""

from dataclasses import fields
from typing import Any, NamedTuple

import xarray as xr

from gmle_ppl.comparison.contrast import ARMS, Contrast
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.fit import Groups
from gmle_ppl.saving.fits import fit_from_groups, fit_to_groups
from gmle_ppl.saving.netcdf import below, under
from gmle_ppl.saving.nodes import (
    sample_from_dataset,
    sample_to_dataset,
    table_from_dataset,
    table_to_dataset,
)

_TABLES = {"table": "/estimates", "domain_rows": "/domains"}


class Classes(NamedTuple):
    """What to build from a file."""

    comparison: type[Comparison]
    contrast: type[Contrast]


def result_to_groups(result: Comparison) -> dict[str, xr.Dataset]:
    """Return the groups that hold `result`. Fields without a group are attributes of the root."""
    if result.whole is not None:
        # A domain's fits are those of the whole.
        groups = result_to_groups(result.whole)
        groups["/"].attrs["domain_number"] = result._number
        return groups
    parts = {field.name: getattr(result, field.name) for field in fields(result) if field.init}
    tables = {path: parts.pop(name) for name, path in _TABLES.items()}
    groups = {path: table_to_dataset(table) for path, table in tables.items() if table is not None}
    if isinstance(result, Contrast):
        for arm in ARMS:
            groups |= under(arm, result_to_groups(parts.pop(arm)))
        return {"/": xr.Dataset(attrs={"kind": "Contrast", "fields": parts}), **groups}

    assert isinstance(result, Comparison)
    groups["/sample"] = sample_to_dataset(parts.pop("sample"))
    parts["fits"] = {}
    for number, row in enumerate(result.fits):
        # Any text can name a row, but not a group.
        node = parts["fits"][row] = f"fits/{row if _is_plain(row) else number}"
        groups |= under(node, fit_to_groups(result, row))
    if result.separate_domains is not None:
        parts["separate_domains"] = list(result.separate_domains)
        for number, domain in enumerate(result.separate_domains.values()):
            groups |= {} if domain is None else under(f"domain_{number}", result_to_groups(domain))
    return {"/": xr.Dataset(attrs={"kind": "Comparison", "fields": parts}), **groups}


def result_from_groups(groups: Groups, classes: Classes) -> Any:
    """Invert `result_to_groups`."""
    attrs = groups["/"].attrs
    parts = attrs["fields"] | {
        name: table_from_dataset(groups[path]) for name, path in _TABLES.items() if path in groups
    }
    result: Comparison
    if attrs["kind"] == "Contrast":
        parts |= {arm: result_from_groups(below(groups, arm), classes) for arm in ARMS}
        result = classes.contrast(**parts)
    else:
        sample = parts["sample"] = sample_from_dataset(groups["/sample"])
        nodes = parts["fits"].items()
        parts["fits"] = {row: fit_from_groups(sample, below(groups, node)) for row, node in nodes}
        if labels := parts["separate_domains"]:
            found = (below(groups, f"domain_{number}") for number in range(len(labels)))
            domains = (result_from_groups(part, classes) if part else None for part in found)
            parts["separate_domains"] = dict(zip(labels, domains, strict=True))
        result = classes.comparison(**parts)
    if "domain_number" in attrs:
        return result.domains[list(result.domains)[attrs["domain_number"]]]
    return result


def _is_plain(name: Any) -> bool:
    return isinstance(name, str) and name.isascii() and name.isidentifier()
