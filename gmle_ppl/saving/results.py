"""The schema of a comparison or a contrast, and what a loaded one keeps of how it was shown."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from gmle_ppl.comparison.categories import Categories, CategoryComparison
from gmle_ppl.comparison.contrast import ARMS, Contrast
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.fit import Groups
from gmle_ppl.saving.data import (
    picked,
    sample_from_groups,
    sample_to_groups,
    table_at,
    tables_to_groups,
)
from gmle_ppl.saving.fits import fit_from_groups, fit_to_groups
from gmle_ppl.saving.netcdf import below, under

if TYPE_CHECKING:
    _Result = Comparison
else:
    _Result = object

_SPLIT = re.compile("/fits/[^/]+/splits(/|$)")
_FACTS = ("target", "model", "terms", "design_effect")
_EARLIER = "Fitted by an earlier version. Any new interval comes from the installed one."


@dataclass(frozen=True)
class Record:
    """What a result said when it was fitted, where the installed version might say otherwise.

    Attributes
    ----------
    facts, heading, shown_ladder
        As they were shown. The ladder is that of the row `leading`.
    earlier
        Whether another model made the fits, so that today's intervals would contradict the table.
    separate
        Each domain's result, if each had fits of its own. One without observations is None.
    """

    facts: Mapping[str, Any] = field(default_factory=dict)
    heading: list[str] | None = None
    leading: str | None = None
    shown_ladder: pd.DataFrame | None = None
    earlier: bool = False
    separate: Mapping[Hashable, Any] = field(default_factory=dict)


class _SeparateDomains(dict[Hashable, Any]):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"domains that were fitted alone have no {name}; refit with by=")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Loaded(_Result):
    """Put before a class of results, this lets a `record` stand in for what it would work out."""

    record: Record

    @property
    def facts(self) -> dict[str, Any]:
        return {**super().facts, **self.record.facts}

    @property
    def _terms(self) -> list[str]:
        return self.record.facts["terms"]

    @property
    def heading(self) -> list[str]:
        return (self.whole is None and self.record.heading) or super().heading

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*super().notes, *[_EARLIER] * self.record.earlier]
        notes += ["Each domain was fitted alone."] * bool(self.record.separate)
        if unseen := [str(label) for label, part in self.record.separate.items() if part is None]:
            notes.append(f"Domains with no observations, so no estimate: {', '.join(unseen)}.")
        return tuple(dict.fromkeys(notes))

    @property
    def shown_ladder(self) -> pd.DataFrame | None:
        row, record = self.leading, self.record
        if row not in self.ladders and record.earlier:
            return None
        if row not in self.ladders and row == record.leading and self.whole is None:
            return None if self._is_bare(row) else record.shown_ladder
        return super().shown_ladder

    @cached_property
    def domains(self) -> Any:
        return _SeparateDomains(self.record.separate) or super().domains

    @property
    def converged(self) -> bool:
        parts = filter(None, self.record.separate.values())
        return super().converged and all(part.converged for part in parts)

    def _domain_dicts(self) -> list[dict[str, Any]]:
        parts = self.record.separate.items()
        separate = [{"domain": str(k), **(part.to_dict() if part else {})} for k, part in parts]
        return separate or super()._domain_dicts()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadedComparison(_Loaded, Comparison):
    """A comparison that was read from a file."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoadedContrast(_Loaded, Contrast):
    """A contrast that was read from a file."""


KINDS: dict[str, Any] = {"comparison": LoadedComparison, "contrast": LoadedContrast}


def result_to_groups(result: Any, *, printed: bool = True) -> dict[str, xr.Dataset]:
    """Return the groups that hold a result. The ladder is worked out only if it is `printed`."""
    if isinstance(result, CategoryComparison):
        return _categories_to_groups(result)
    if result.whole is not None:
        # A domain's fits are those of the whole.
        groups = result_to_groups(result.whole.led_by(result.preferred))
        groups["/"].attrs["domain_number"] = list(result.whole.domains).index(result.label)
        return groups
    record = result.record if isinstance(result, _Loaded) else Record()
    attrs = picked(result, ("confidence_level", "seed", "preferred"))
    attrs |= {"heading": "\n".join(result.heading), "ladders": list(result.ladders)}
    attrs |= {"earlier_model": record.earlier, "separate_domains": list(record.separate)}
    tables = {"/estimates": result.table, "/domains": result.domain_rows}
    tables |= {f"/ladder_{number}": each for number, each in enumerate(result.ladders.values())}
    if printed:
        # A user's fit may take no other assumption, and that must not cost the file.
        with suppress(Exception):
            attrs["leading"], tables["/shown_ladder"] = result.leading, result.shown_ladder
    groups = tables_to_groups(tables)
    parts = {f"domain_{number}": part for number, part in enumerate(record.separate.values())}
    for name, part in {**result.arms, **parts}.items():
        groups |= {} if part is None else under(name, result_to_groups(part, printed=False))
    if result.arms:
        attrs |= {"kind": "contrast", "measure": result.measure}
        return {"/": xr.Dataset(attrs=attrs), **groups}

    facts = result.facts
    attrs |= {"kind": "comparison", "misfits": list(result.misfits)}
    attrs |= {name: facts[name] for name in _FACTS}
    attrs["methods"] = [result.methods[row] for row in result.fits]
    groups |= under("data", sample_to_groups(result.sample))
    for number, (row, fit) in enumerate(result.fits.items()):
        answer = {**result.table.loc[row].to_dict(), "confidence_level": result.confidence_level}
        groups |= under(_path(number, row), fit_to_groups(fit, result.sample, answer, result.seed))
    return {"/": xr.Dataset(attrs=attrs), **groups}


def result_from_groups(groups: Groups) -> Any:
    """Invert `result_to_groups`."""

    def part(name: str) -> Any:
        return result_from_groups(found) if (found := below(groups, name)) else None

    if groups["/"].attrs["kind"] == "categories":
        return _categories_from_groups(groups)
    attrs, table = groups["/"].attrs, table_at(groups, "/estimates")
    record = Record(
        {name: attrs[name] for name in _FACTS if name in attrs},
        attrs["heading"].split("\n"),
        attrs.get("leading"),
        table_at(groups, "/shown_ladder"),
        attrs["earlier_model"],
        {label: part(f"domain_{n}") for n, label in enumerate(attrs["separate_domains"])},
    )
    if attrs["kind"] == "contrast":
        own = {"measure": attrs["measure"], **{arm: part(arm) for arm in ARMS}}
    else:
        sample = sample_from_groups(below(groups, "data"))
        fits = {
            row: fit_from_groups(sample, below(groups, _path(number, row)))
            for number, row in enumerate(table.index)
        }
        methods = dict(zip(fits, attrs["methods"], strict=True))
        own = {"sample": sample, "fits": fits, "methods": methods}
        own["misfits"] = tuple(attrs["misfits"])
    result = KINDS[attrs["kind"]](
        table=table,
        domain_rows=table_at(groups, "/domains"),
        ladders={row: table_at(groups, f"/ladder_{n}") for n, row in enumerate(attrs["ladders"])},
        confidence_level=attrs["confidence_level"],
        seed=attrs["seed"],
        preferred=attrs.get("preferred"),
        record=record,
        **own,
    )
    return one_domain(result, attrs)


def _categories_to_groups(result: CategoryComparison) -> dict[str, xr.Dataset]:
    """All categories rest on the same splits, which are stored with the first."""
    groups = {"/": xr.Dataset(attrs={"kind": "categories"})}
    groups |= under("data", sample_to_groups(result.sample))
    for number, part in enumerate(result.categories.values()):
        own = result_to_groups(part, printed=False)
        own = {path: group for path, group in own.items() if not (number and _SPLIT.match(path))}
        groups |= under(f"category_{number}", own)
    return groups


def _categories_from_groups(groups: Groups) -> CategoryComparison:
    sample = sample_from_groups(below(groups, "data"))
    splits = {path: g for path, g in below(groups, "category_0").items() if _SPLIT.match(path)}
    parts = {
        label: result_from_groups(below(groups, f"category_{number}") | splits)
        for number, label in enumerate(sample.answers.categories)
    }
    return CategoryComparison(sample, Categories(sample, parts))


def one_domain(result: Any, attrs: Mapping[Any, Any]) -> Any:
    """Return the domain that was saved, or the whole result if that was."""
    if "domain_number" not in attrs:
        return result
    return result.domains[list(result.domains)[attrs["domain_number"]]]


def _path(number: int, row: Any) -> str:
    """Any text can name a row, but not a group."""
    plain = isinstance(row, str) and row.isascii() and row.isidentifier() and row[0] != "_"
    return f"fits/{row if plain else number}"
