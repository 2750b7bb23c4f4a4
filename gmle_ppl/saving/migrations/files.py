"""Where formats 1 and 2 kept each thing. Their objects are read as plain records of fields."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl.baselines.raking import RakingFit
from gmle_ppl.comparison.contrast import ARMS
from gmle_ppl.data.survey import Survey
from gmle_ppl.fit import Check, Fit, Groups
from gmle_ppl.saving.data import KINDS, arrays, make_sample, table_at
from gmle_ppl.saving.fits import fit_from_groups, numbers_to_groups
from gmle_ppl.saving.migrations import models
from gmle_ppl.saving.migrations.models import Fitted
from gmle_ppl.saving.netcdf import as_variable, below, from_json, recoded
from gmle_ppl.saving.results import LoadedComparison, LoadedContrast, Record, one_domain


def _frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    series = {n: pd.Series(values, dtype=dtype) for n, (values, dtype) in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)


def _index(*parts: Any) -> pd.Index:
    levels = [pd.Index(values, dtype, name=name) for values, dtype, name in parts]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


_READERS: dict[str, Callable[..., Any]] = dict.fromkeys(
    ("cells", "check", "design", "estimate", "specification", "survey", "target", "term"),
    lambda *fields: SimpleNamespace(**dict(fields)),
)
_READERS |= {"list": lambda *items: list(items), "frame": _frame, "index": _index}
_read = partial(from_json, readers=_READERS)


def _attrs(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    native = {k: v.item() if isinstance(v, np.generic) else v for k, v in attrs.items()}
    return native | _read(native.pop("json")) if "json" in native else native


def _variable(variable: xr.Variable) -> xr.Variable:
    attrs, values = _attrs(variable.attrs), variable.values
    if attrs.pop("json_of", None):
        dimensions, values = _read(values.tobytes())
        return as_variable(dimensions, values, attrs)
    values = values.astype(attrs.pop("text_as", values.dtype), copy=False)
    return as_variable([unquote(str(name)) for name in variable.dims], values, attrs)


def from_format_2(stored: Groups) -> Any:
    """Return the result that a file's groups hold."""
    groups = {path: recoded(g, unquote, _variable, _attrs(g.attrs)) for path, g in stored.items()}
    indexed = {p: xr.Dataset(g.data_vars, g.coords.variables, g.attrs) for p, g in groups.items()}
    return one_domain(_result_2(indexed), groups["/"].attrs)


def _result_2(groups: Groups) -> Any:
    fields = groups["/"].attrs["fields"]
    parts = {name: fields[name] for name in ("confidence_level", "seed", "ladders")}
    parts |= {"table": table_at(groups, "/estimates"), "domain_rows": table_at(groups, "/domains")}
    if groups["/"].attrs["kind"] == "Contrast":
        parts |= {arm: _result_2(below(groups, arm)) for arm in ARMS}
        contrast = LoadedContrast(measure=fields["measure"], record=Record(earlier=True), **parts)
        lines = (line for arm in contrast.arms.values() for line in arm.heading)
        return _with_terms(contrast, next((x for x in lines if x.startswith("Terms: ")), ""))
    fitted = _sample_2(groups["/sample"])
    fits = {row: _fit_2(fitted, groups, path) for row, path in fields["fits"].items()}
    facts = {"terms": models.terms_of(fitted.design).labels, **fields["earlier_facts"]}
    separate = _separate(fields["separate_domains"] or [], groups, _result_2)
    parts |= {"sample": fitted.sample, "fits": fits}
    parts |= {name: fields[name] for name in ("methods", "misfits")}
    result = LoadedComparison(record=Record(facts, earlier=True, separate=separate), **parts)
    names = dict.fromkeys(str(term.name) for term in fitted.design.outcome)
    return _with_terms(result, f"Terms: {', '.join(names)}")


def _with_terms(result: Any, terms: str) -> Any:
    """A heading of format 2 listed the terms by name, where today's has a formula."""
    heading = [terms if line.startswith("Terms: ") else line for line in result.heading]
    return replace(result, record=replace(result.record, heading=heading))


def _separate(
    labels: list[Hashable], groups: Groups, read: Callable[[Groups], Any]
) -> dict[Hashable, Any]:
    parts = {label: below(groups, f"domain_{number}") for number, label in enumerate(labels)}
    return {label: read(part) if part else None for label, part in parts.items()}


def _sample_2(group: xr.Dataset) -> Fitted:
    readers = _READERS | {"variable": arrays(group).__getitem__}
    given, choices, derived, _ = from_json(group.attrs["parts"], readers)
    if given.get("survey"):
        given["survey"] = Survey(**vars(given["survey"]))
    counts = derived["outcome_counts"] if given.get("survey") else ()
    kind, observed_share = group.attrs["model"].lower(), derived.get("observed_share")
    sample = make_sample(kind, given, vars(choices), counts, observed_share)
    cells, index = derived["_collapsed"]
    return Fitted(sample, models.cells_of(sample, cells), index, derived["design"])


def _fit_2(fitted: Fitted, groups: Groups, path: str) -> Fit:
    node = below(groups, path)
    attrs, own = node["/"].attrs, below(node, "own")
    if "/sample" in node:
        fitted = _sample_2(node["/sample"])
    if attrs["kind"] == "gmle":
        return models.gmle(fitted, own)
    if attrs["kind"] == "mrp":
        return models.mrp(fitted, own["/"])
    if attrs["kind"] == "raking":
        margins = [term.codes for term in fitted.design.outcome if term.kind == "pooled"]
        return RakingFit(fitted.sample, margins, fitted.sample.outcome_counts[1] * 1.0)
    if attrs["kind"] == "posterior":
        # Relative floors were not stored, but a GMLE of the same sample has their regression.
        rows = (each.removesuffix("/own/response") for each in groups if "/own/response" in each)
        same = [row for row in rows if _same_sample(groups, row, f"/{path}")]
        response = groups[f"{same[0]}/own/response"] if same else None
        return models.posterior(fitted, own, response)
    if attrs["kind"] == "gmle, format 1":
        cells, index, band, _ = own["/"].attrs["banding"]
        fitted = fitted._replace(cells=models.cells_of(fitted.sample, cells), cell_index=index)
        details = _read(own["/"].attrs["details"]) | {"remark": own["/"].attrs["remark"]}
        return models.banded(fitted, band, own["/"], details)
    if "answer" in attrs:
        state = {"kind": attrs["kind"], **vars(attrs["answer"]), **attrs["state"]}
        node |= numbers_to_groups(state, [Check(**vars(check)) for check in attrs["checks"]])
    return fit_from_groups(fitted.sample, {p: g for p, g in node.items() if p != "/sample"})


def _same_sample(groups: Groups, *paths: str) -> bool:
    first, second = (groups.get(f"{path}/sample", groups["/sample"]) for path in paths)
    return first.identical(second)


def from_format_1(groups: Groups) -> Any:
    """Return the result that a file's groups hold, after checking them against each other."""
    details = _read(groups["/"].attrs["details"])
    table = groups["/estimates"].to_dataframe().astype({"remark": str})
    table = table.set_axis(table.index.astype(str))
    parts = {"table": table, **{name: details[name] for name in ("confidence_level", "seed")}}
    if groups["/"].attrs["kind"] == "Contrast":
        parts |= {arm: from_format_1(below(groups, arm)) for arm in ARMS}
        gaps = parts["treated"].table["estimate"] - parts["control"].table["estimate"]
        _require(_agree(table["estimate"], gaps), "the contrast and its arms")
        return LoadedContrast(record=Record(earlier=True), **parts)

    fitted, cells = _sample_1(groups["/sample"])
    sample, fits = fitted.sample, {}
    for row in ("naive", "collapse"):
        fits[row] = fit_from_groups(sample, {"/": xr.Dataset(attrs={"kind": row})})
    for row in ("gmle", "gmle_em"):
        said = _read(groups[f"/{row}"].attrs["details"]) | {"remark": table.loc[row, "remark"]}
        fits[row] = models.banded(fitted, cells.band, groups[f"/{row}"], said)
    if "/trace" in groups:
        fits["posterior"] = models.posterior_in_size(fitted, cells, below(groups, "trace"))
    _require(list(table.index) == list(fits), "the table's rows and the fits")
    for row, fit in fits.items():
        _require(_agree(table.loc[row, "estimate"], fit.estimate), f"the table and {row}")

    facts: dict[str, Any] = {"terms": []}
    if sample.units == "strata" and sample.size is None:
        model = sample.model + ", G varying with kappa" * ("size" in cells.columns)
        facts |= {"target": "mean of p over strata", "model": model}
    elif sample.units == "strata":
        facts["target"] = "population proportion, sum(N p) / sum(N)"
    separate = _separate(details["domains"], groups, from_format_1)
    if tables := {label: _domain_rows(part) for label, part in separate.items() if part}:
        parts["domain_rows"] = pd.concat(tables, names=["domain"])
    parts |= {"sample": sample, "fits": fits, "methods": {row: row for row in fits}}
    record = Record(facts, earlier=True, separate=separate)
    return LoadedComparison(record=record, **parts)


def _domain_rows(part: Any) -> pd.DataFrame:
    successes, trials = part.sample.successes.sum(), part.sample.trials.sum()
    counts = {"strata": len(part.sample), "observations": trials}
    return part.table.assign(**counts, raw_proportion=successes / trials)


def _sample_1(group: xr.Dataset) -> tuple[Fitted, Any]:
    """Return the sample, specified as it was fitted, and the record of its cells."""
    details, kind = _read(group.attrs["details"]), group.attrs["model"].lower()

    def column(name: str) -> Any:
        variable = group.variables[name]
        if "json_list_of" not in variable.attrs:
            return variable.values
        return np.fromiter(_read(variable.values.tobytes()), variable.attrs["json_list_of"])

    given = {name: column(name) for name in KINDS[kind].columns if name in group}
    given |= {"name": details["name"], "notes": details["notes"]}
    if kind == "attempts":
        sample = make_sample(kind, given | details["options"], {})
    else:
        keys = {key: column(f"key_{number}") for number, key in enumerate(details["keys"])}
        # Without bands, intervals were for the mean under G. Keys were never covariates.
        target = None if "size" in details["cell_columns"] else "mixture"
        sample = make_sample(kind, given | {"keys": keys, "covariates": ()}, {"target": target})

    columns = {name: column(f"cell_{name}") for name in details["cell_columns"]}
    if "size" in columns and "invited" not in columns:
        columns["exposure"] = columns["size"]
    index, counts, share = map(column, ("cell_index", "cell_counts", "cell_share"))
    _require((index >= 0) & (index < counts.size), "the units and their cells")
    totals = [(np.ones(index.size), counts), (sample.target.shares, share)] + [
        (values, columns[name] * counts)
        for name in ("successes", "trials", "invited")
        if (values := getattr(sample, name)) is not None
    ]
    _require([_agree(np.bincount(index, a), b) for a, b in totals], "the units and their cells")
    cells = SimpleNamespace(columns=columns, counts=counts, resolution=details["resolution"])
    cells.first = np.unique(index, return_index=True)[1]
    cells.band, cells.share = column("cell_band"), share
    return Fitted(sample, models.cells_of(sample, cells), index, models.NO_DESIGN), cells


def _require(consistent: Any, parts: str) -> None:
    """Refuse a file that contradicts itself. Without a checksum, nothing else shows damage."""
    if not np.all(consistent):
        raise ValueError(f"{parts} disagree")


def _agree(first: Any, second: Any) -> bool:
    return np.allclose(first, second, rtol=1e-9, atol=1e-12)
