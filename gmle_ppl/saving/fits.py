"""The schema of fits: offsets, atoms and weights, terms and draws, or else the numbers given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.baselines.mrp import MRPFit
from gmle_ppl.baselines.raking import RakingFit
from gmle_ppl.cells import Cells
from gmle_ppl.comparison.chain import Chain, ChainFit
from gmle_ppl.comparison.reported import ReportedFit
from gmle_ppl.data.sample import Sample
from gmle_ppl.families import Binomial, Geometric, Normal, Poisson, Statistic, TruncatedGeometric
from gmle_ppl.fit import Check, Fit, Groups
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.interval import Estimate
from gmle_ppl.model import Model
from gmle_ppl.priors import LogNormal
from gmle_ppl.saving.banded import BandedGMLEFit
from gmle_ppl.saving.data import (
    KINDS,
    NORMAL_SETTINGS,
    arrays,
    picked,
    sample_from_groups,
    sample_to_groups,
    table_at,
    tables_to_groups,
)
from gmle_ppl.saving.netcdf import below, under
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.target import Target
from gmle_ppl.terms.term import Term, Terms

# Each family by its name in a file, with its settings.
_FAMILIES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "binomial": (Binomial, ()),
    "Poisson": (Poisson, ()),
    "geometric": (Geometric, ()),
    "truncated geometric": (TruncatedGeometric, ("max_attempts",)),
    "normal": (Normal, NORMAL_SETTINGS),
}
_STATISTIC = ("total", "exposure", "offset", "floor")
# Fits whose own `to_groups` serves. A file chooses among these modules, and can name no other.
_HOMES = {
    "naive": "baselines.naive",
    "collapse": "baselines.naive",
    "weighted": "baselines.weighted",
    "values": "comparison.reported",
    "pymc": "bayes.estimator",
}
_COLUMNS = ["estimate", "low", "high"]


def _cells_to_group(cells: Cells, cell_index: IntArray | None = None) -> xr.Dataset:
    variables = {"units": ("cell", cells.counts), "first_unit": ("cell", cells.first)}
    variables |= {} if cell_index is None else {"cell_of_unit": ("unit", cell_index)}
    attrs = {"parameters": list(cells.statistics), "resolution": cells.resolution}
    for name, data in cells.statistics.items():
        variables |= {f"{name}_{n}": ("cell", v) for n, v in picked(data, _STATISTIC).items()}
        family = next(n for n, (kind, _) in _FAMILIES.items() if type(data.family) is kind)
        settings = {"family": family, **picked(data.family, _FAMILIES[family][1])}
        attrs |= {f"{name}_{setting}": value for setting, value in settings.items()}
    return xr.Dataset(variables, attrs=attrs)


def _cells_from_group(group: xr.Dataset) -> tuple[Cells, Any]:
    columns, attrs, statistics = arrays(group), group.attrs, {}
    for name in attrs["parameters"]:
        kind, settings = _FAMILIES[attrs[f"{name}_family"]]
        family = kind(**{setting: attrs[f"{name}_{setting}"] for setting in settings})
        own: dict[str, Any] = {part: columns.get(f"{name}_{part}") for part in _STATISTIC}
        statistics[name] = Statistic(family, **own)
    cells = Cells(statistics, columns["units"], columns["first_unit"], attrs["resolution"])
    return cells, columns.get("cell_of_unit")


def _mixture_to_groups(mixture: Mixture) -> dict[str, xr.Dataset]:
    pools, grid = mixture.pools.cells, mixture.pools.grid
    atoms = {name: ("atom", v) for name, v in {"weight": mixture.weights, **grid.atoms}.items()}
    nodes = {f"{name}_node": values for name, values in grid.axes.items()}
    groups = {
        "/cells": _cells_to_group(mixture.cells, mixture.cell_index),
        "/atoms": xr.Dataset(atoms, nodes, {"axes": list(grid.axes)}),
    }
    return groups | ({} if pools is mixture.cells else {"/pools": _cells_to_group(pools)})


def _mixture_from_groups(sample: Sample, groups: Groups) -> Mixture:
    (cells, index), stored = _cells_from_group(groups["/cells"]), arrays(groups["/atoms"])
    pools = _cells_from_group(groups["/pools"])[0] if "/pools" in groups else cells
    axes = {name: stored[f"{name}_node"] for name in groups["/atoms"].attrs["axes"]}
    grid = Grid(axes, {name: stored[name] for name in sample.statistics})
    return Mixture(cells, index, Layout(pools, grid), stored["weight"], sample.parameter)


def _gmle_to_groups(fit: GMLEFit) -> Groups:
    root = xr.Dataset(attrs={"method": fit.method, "finished": fit.finished})
    effects = tables_to_groups({"/effects": fit.effects()})
    return {"/": root, **_mixture_to_groups(fit.mixture), **effects}


def _gmle_from_groups(sample: Sample, groups: Groups) -> Fit:
    attrs, mixture = groups["/"].attrs, _mixture_from_groups(sample, groups)
    effects = table_at(groups, "/effects")
    return GMLEFit(sample, attrs["method"], mixture, attrs["finished"], effects=effects)


def _banded_to_groups(fit: BandedGMLEFit) -> Groups:
    attrs = {"method": fit.method, "remark": fit.remark, **fit.diagnostics}
    groups = {"/": xr.Dataset(attrs=attrs), "/units": xr.Dataset({"band": ("unit", fit.band)})}
    for number, mixture in enumerate(fit.mixtures):
        groups |= under(f"band_{number}", _mixture_to_groups(mixture))
    return groups


def _banded_from_groups(sample: Sample, groups: Groups) -> Fit:
    band = groups["/units"]["band"].values
    parts = (below(groups, f"band_{number}") for number in range(band.max() + 1))
    mixtures = [_mixture_from_groups(sample, part) for part in parts]
    return BandedGMLEFit(sample, band, mixtures, groups["/"].attrs)


def _mrp_to_groups(fit: MRPFit) -> Groups:
    variables = {"link": ("cell", fit.link), "cell_of_unit": ("unit", fit.cell_index)}
    root = xr.Dataset(variables, attrs={"converged": fit.converged})
    return {"/": root, **tables_to_groups({"/effects": fit.effects()})}


def _mrp_from_groups(sample: Sample, groups: Groups) -> Fit:
    stored, converged = arrays(groups["/"]), groups["/"].attrs["converged"]
    effects = table_at(groups, "/effects")
    return MRPFit(sample, stored["link"], stored["cell_of_unit"], converged, effects=effects)


def _raking_to_groups(fit: RakingFit) -> Groups:
    levels = np.array(fit.margins, dtype=np.int64).reshape(-1, len(fit.sample))
    return {"/": xr.Dataset({"level": (("margin", "unit"), levels), "start": ("unit", fit.start)})}


def _raking_from_groups(sample: Sample, groups: Groups) -> Fit:
    return RakingFit(sample, list(groups["/"]["level"].values), groups["/"]["start"].values)


def _terms_to_groups(terms: Terms, first: IntArray) -> dict[str, xr.Dataset]:
    """Terms that share their codes, and links that share a term, store them once."""
    each = list(dict.fromkeys((*terms.response, *terms.outcome)))
    codings = {id(codes): number for number, codes in enumerate(terms.codings)}
    variables = {f"level_{n}": ("cell", codes[first]) for n, codes in enumerate(terms.codings)}
    attrs = {
        "response": list(map(each.index, terms.response)),
        "outcome": list(map(each.index, terms.outcome)),
        "covariates": terms.covariates,
    }
    groups = {"/": xr.Dataset(variables, attrs=attrs)}
    for number, term in enumerate(each):
        groups[f"/term_{number}"] = group = xr.Dataset()
        group.attrs.update(name=term.name, kind=term.kind, levels=list(term.levels))
        group.attrs.update(coding=codings[id(term.codes)], coefficients=int(term.width))
        group.attrs.update(spread_median=term.prior.median, spread_log_sd=term.prior.log_sd)
        if term.basis is not None:
            basis = term.loadings.tocoo()
            entries = {"loading": basis.data, "level": basis.row, "coefficient": basis.col}
            group.update({name: ("entry", values) for name, values in entries.items()})
    return groups


def _terms_from_groups(groups: Groups, cell_index: IntArray) -> Terms:
    root, each = groups["/"].attrs, []
    codings = {name: levels[cell_index] for name, levels in arrays(groups["/"]).items()}
    for group in (groups[f"/term_{number}"] for number in range(len(groups) - 1)):
        attrs, stored, basis = group.attrs, arrays(group), None
        if stored:
            places = stored["level"], stored["coefficient"]
            shape = len(attrs["levels"]), attrs["coefficients"]
            basis = sparse.csr_array((stored["loading"], places), shape)
        prior = LogNormal(attrs["spread_median"], attrs["spread_log_sd"])
        codes = codings[f"level_{attrs['coding']}"]
        each.append(Term(attrs["name"], attrs["kind"], codes, attrs["levels"], basis, prior))
    response, outcome = (tuple(each[n] for n in root[link]) for link in ("response", "outcome"))
    return Terms(response, outcome, root["covariates"])


def _posterior_to_groups(fit: Any) -> Groups:
    problem, model = fit.problem, fit.problem.model
    floors = problem.floors[np.argsort(problem.order)] if problem.form.floored else None
    return {
        "/cells": _cells_to_group(model.cells.replace("rate", floor=floors), model.cell_index),
        **under("terms", _terms_to_groups(model.terms, model.cells.first)),
        **under("trace", fit.trace.to_dict()),
    }


def _posterior_from_groups(sample: Sample, groups: Groups) -> Fit:
    cells, index = _cells_from_group(groups["/cells"])
    model = Model(sample, _terms_from_groups(below(groups, "terms"), index), (cells, index))
    return posterior_of(model, below(groups, "trace"))


def posterior_of(model: Model, trace: Groups) -> Fit:
    """Return a posterior. Its sampler is slow to import, so only a file that has one does."""
    from gmle_ppl.bayes.posterior import Posterior

    return Posterior(model, xr.DataTree.from_dict(dict(trace)))


def _chain_to_groups(fit: ChainFit) -> Groups:
    chain = fit.chain
    attrs = {"scores": fit.scores, "groups": chain.groups, "people": chain.people}
    groups = {"/": xr.Dataset(attrs=attrs)}
    for number, split in enumerate(chain.fits):
        groups |= under(f"splits/{number}", fit_to_groups(split, fit.sample, {}, 0))
    return groups


def _chain_from_groups(sample: Sample, groups: Groups) -> Fit:
    attrs = groups["/"].attrs
    splits = (below(groups, f"splits/{number}") for number in range(len(attrs["groups"]) - 1))
    fits = [fit_from_groups(sample, split) for split in splits]
    return ChainFit(sample, Chain(fits, attrs["groups"], attrs["people"]), attrs["scores"])


_FORMS: dict[str, tuple[Callable[[Any], Groups], Callable[[Sample, Groups], Fit]]] = {
    "gmle": (_gmle_to_groups, _gmle_from_groups),
    "gmle in bands": (_banded_to_groups, _banded_from_groups),
    "raking": (_raking_to_groups, _raking_from_groups),
    "chain": (_chain_to_groups, _chain_from_groups),
    "mrp": (_mrp_to_groups, _mrp_from_groups),
    "posterior": (_posterior_to_groups, _posterior_from_groups),
}


class SavedNumbers(ReportedFit):
    """What a fit said when it was saved, for a fit whose class cannot be rebuilt."""

    def __init__(self, sample: Sample, groups: Groups) -> None:
        attrs, self.groups = groups["/"].attrs, groups
        answer = Estimate(attrs["low"], attrs["high"], attrs["confidence_level"], attrs["estimate"])
        state = {name: attrs[name] for name in ("remark", "converged", "diagnostics")}
        super().__init__(sample, answer, **state)
        self._units = groups["/units"].to_dataarray().values if "/units" in groups else None

    def checks(self, seed: int) -> list[Check]:
        return [
            Check(name, verdict, sentence, table_at(self.groups, f"/check_{number}"), misfit)
            for number, (name, verdict, sentence, misfit) in enumerate(
                self.groups["/"].attrs["checks"]
            )
        ]

    def _answers(self, target: Target, odds_ratio: float) -> FloatArray:
        each_unit = np.array_equal(target.domains, np.arange(len(self.sample)))  # type: ignore[arg-type]
        as_saved = target.eta is None and target.odds_ratio == self.sample.target.odds_ratio
        if each_unit and as_saved and self._units is not None:
            return self._units
        return super()._answers(target, odds_ratio)


def fit_to_groups(fit: Fit, sample: Sample, answer: dict[str, Any], seed: int) -> Groups:
    """Return the groups of one row's fit. `answer` is the row, with its confidence level."""
    if isinstance(fit, SavedNumbers):
        return fit.groups
    # A subclass, of a fit or a sample, may do what its parent's saved form knows nothing of.
    known = any(type(fit.sample) is each.sample for each in KINDS.values())
    kind = vars(type(fit)).get("kind", "") if known else ""
    groups = {"/": xr.Dataset()}
    if kind in _FORMS:
        groups |= _FORMS[kind][0](fit)
    elif kind:
        groups |= under("own", fit.to_groups())
    if kind and fit.sample is not sample:
        groups |= under("data", sample_to_groups(fit.sample))
    if kind not in _FORMS and kind not in _HOMES:
        # Whoever opens the file may not have the user's class.
        state = {"converged": fit.finished, "diagnostics": fit.diagnostics}
        groups |= numbers_to_groups(answer | state, fit.checks(seed))
        if (units := _unit_table(fit, answer["confidence_level"])).notna().any(axis=None):
            groups["/units"] = xr.Dataset({name: ("unit", units[name].values) for name in _COLUMNS})
    return groups | {"/": groups["/"].assign_attrs(kind=kind)}


def numbers_to_groups(attrs: dict[str, Any], checks: Sequence[Check]) -> dict[str, xr.Dataset]:
    """Return what `SavedNumbers` reads, apart from the units."""
    listed = [[check.name, check.verdict, check.sentence, check.misfit] for check in checks]
    tables = {f"/check_{number}": check.table for number, check in enumerate(checks)}
    return {"/": xr.Dataset(attrs=attrs | {"checks": listed}), **tables_to_groups(tables)}


def fit_from_groups(sample: Sample, groups: Groups) -> Fit:
    """Invert `fit_to_groups`."""
    kind = groups["/"].attrs["kind"]
    if "/data" in groups:
        sample = sample_from_groups(below(groups, "data"))
    if kind in _FORMS:
        return _FORMS[kind][1](sample, groups)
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
