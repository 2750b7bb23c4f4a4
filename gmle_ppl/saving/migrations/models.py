"""The earlier versions' fits as offsets, atoms and weights, and plain draws.

Their model was link(rate) = a + u and logit(p) = b + coupling * a + v. A term's spread was
lognormal, with a median called `scale` and a log standard deviation called `doubt`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import splu

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.baselines.mrp import MRPFit
from gmle_ppl.cells import Cells
from gmle_ppl.families import Poisson, Statistic
from gmle_ppl.fit import Fit, Groups
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.gmle.space import pools_of
from gmle_ppl.model import Model
from gmle_ppl.priors import LogNormal
from gmle_ppl.saving.banded import BandedGMLEFit
from gmle_ppl.saving.data import arrays
from gmle_ppl.saving.fits import posterior_of
from gmle_ppl.solvers.grid import Grid
from gmle_ppl.solvers.layout import Layout
from gmle_ppl.terms.matrix import effects_table
from gmle_ppl.terms.term import Term, Terms

NO_DESIGN = SimpleNamespace(response=(), outcome=(), coupling=0.0, covariates=())
_DRAW = ("chain", "draw")
_HYPERPARAMETERS = ("concentration", "rate_centre", "rate_spread", "p_centre", "p_spread", "slope")
_INTERCEPT_SPREAD = 10.0
# A normal effect of variance v flattens a logistic curve by about sqrt(1 + 0.346 v).
_FLATTENING = 0.346
_LEVELS_AT_ONCE = 256


class Fitted(NamedTuple):
    """A `sample` with the `cells` that it had, each unit's cell, and the record of its terms."""

    sample: Any
    cells: Cells
    cell_index: IntArray
    design: Any


def cells_of(sample: Any, stored: Any) -> Cells:
    """Return a record of cells as the statistics of the sample's families."""
    columns, (response, outcome) = stored.columns, sample.statistics.values()
    exposure = columns.get("invited", columns.get("exposure", np.ones(stored.counts.size)))
    statistics = {
        "rate": Statistic(response.family, columns.get("responses", columns["trials"]), exposure),
        "p": Statistic(outcome.family, columns["successes"], columns["trials"]),
    }
    return Cells(statistics, stored.counts, stored.first, stored.resolution)


def terms_of(design: Any) -> Terms:
    """Return a record of terms. Every term of the response was one of the outcome too."""
    found = {}
    for old in design.outcome:
        kind = old.kind.replace("make-up", "composition")
        prior = LogNormal(old.scale, old.doubt)
        found[old.name, old.kind] = Term(old.name, kind, old.codes, old.levels, old.basis, prior)
    response = tuple(found[old.name, old.kind] for old in design.response)
    return Terms(response, tuple(found.values()), design.covariates)


class _Link:
    """A regression on some cells. Its columns are the terms', any `extra`, and a constant."""

    def __init__(
        self, terms: Sequence[Term], cells: Cells, stored: xr.Dataset, *extra: FloatArray
    ) -> None:
        self.cells, self.coefficients = cells, stored["coefficients"].values
        self.converged, self.spread = stored.attrs["converged"], stored.attrs["residual_spread"]
        self.given = terms
        self.terms = sorted(terms, key=lambda term: (term.basis is not None, -term.width))
        spreads = dict(zip(terms, stored["wide_spreads"].values, strict=True))
        self.spreads = np.repeat([spreads[t] for t in self.terms], [t.width for t in self.terms])
        last = sparse.csr_array(np.column_stack([*extra, np.ones(len(cells))]))
        columns = [term.loadings[term.codes[cells.first]] for term in self.terms]
        self.matrix = sparse.hstack([*columns, last], format="csr")
        self.values = self.matrix @ self.coefficients

    def steepening(self, name: str) -> float:
        """What turns effects on the mean over strata into effects on one stratum."""
        poisson = self.cells[name].family == Poisson()
        return 1.0 if poisson else float(np.sqrt(1 + _FLATTENING * self.spread**2))

    def offsets(self, name: str) -> FloatArray:
        centred = self.values - np.average(self.values, weights=self.cells.counts)
        return centred * self.steepening(name)

    @property
    def rate_link(self) -> FloatArray:
        """The link of each cell's predicted rate. A Poisson one was fitted per mean exposure."""
        data = self.cells["rate"]
        unit = np.average(data.exposure, weights=self.cells.counts)
        return self.values - (data.family == Poisson()) * np.log(unit)

    def effects(
        self, information: FloatArray, spreads: FloatArray, carried: Mapping[Term, FloatArray]
    ) -> dict[Term, FloatArray]:
        """Each level's effect and its sd, with what the extra column has `carried` to it."""
        precision = self.matrix.T * information @ self.matrix + sparse.diags_array(spreads**-2)
        factors = splu(precision.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        found, start = {}, 0
        for term in self.terms:
            parts, loadings = [], term.loadings
            for first in range(0, len(term.levels), _LEVELS_AT_ONCE):
                levels = slice(first, first + _LEVELS_AT_ONCE)
                own = loadings[levels].toarray() - (term.basis is None) / term.width
                rows = np.pad(own, [(0, 0), (start, spreads.size - start - term.width)])
                if term in carried:
                    rows[:, -2] = carried[term][0, levels]
                variance = np.vecdot(rows, factors.solve(rows.T).T)
                parts.append([rows @ self.coefficients, np.sqrt(variance.clip(0))])
            found[term], start = np.hstack(parts), start + term.width
        return found


def _floors(fitted: Fitted, response: _Link) -> FloatArray | None:
    spec, family = fitted.sample.spec, fitted.cells["rate"].family
    floors = np.maximum(spec.min_relative_rate * family.mean(response.rate_link), spec.min_rate)
    return family.link(floors) if floors.any() else None


def _mixture(cells: Cells, index: IntArray, grid: Grid, weights: FloatArray) -> Mixture:
    if "success_rate" in grid.axes:
        # The paper's recipe made X and K - X two Poisson counts.
        rate, successes = cells["rate"], cells["p"].total
        counts = {"success_rate": successes, "failure_rate": rate.total - successes}
        cells = replace(cells, statistics={n: rate.replace(total=x) for n, x in counts.items()})
    return Mixture(cells, index, Layout(pools_of(cells)[0], grid), weights, "p")


def gmle(fitted: Fitted, groups: Groups) -> Fit:
    """Return a GMLE of format 2."""
    details, stored = json.loads(groups["/"].attrs["details"]), arrays(groups["/"])
    axes = {name: stored[f"{name}_node"] for name in details["axes"]}
    grid = Grid(axes, {name: stored[name] for name in details["parameters"]})
    cells, terms, links = fitted.cells, terms_of(fitted.design), None
    if "/outcome" in groups:
        response = _Link(terms.response, cells, groups["/response"])
        outcome = _Link(terms.outcome, cells, groups["/outcome"], response.offsets("rate"))
        cells = cells.replace("rate", offset=response.offsets("rate"))
        cells = cells.replace("rate", floor=_floors(fitted, response))
        cells, links = cells.replace("p", offset=outcome.offsets("p")), (response, outcome)
    mixture = _mixture(cells, fitted.cell_index, grid, stored["weight"])
    effects = links and _effects(mixture, *links, max(fitted.design.coupling, 1e-6))
    return GMLEFit(fitted.sample, details["method"], mixture, details["settled"], effects=effects)


def _effects(mixture: Mixture, response: _Link, outcome: _Link, coupling: float) -> Any:
    """Both links' effects, with each cell's information reduced by its own random effect."""
    cells, rate = mixture.cells, mixture.cells["rate"]
    variance = rate.family.derivatives(rate.total, rate.exposure, response.rate_link)[1]
    growth = variance * (1 if rate.family == Poisson() else 1 - 1 / rate.exposure.clip(1))
    information = cells.counts * variance / (1 + growth * response.spread**2)
    found = response.effects(information, np.append(response.spreads, _INTERCEPT_SPREAD), {})
    of_rate = {term: rows * response.steepening("rate") for term, rows in found.items()}

    given, new = (mixture.moments(None, at_hand)[0] for at_hand in (True, False))
    noise, typical = (np.maximum(p.mean * (1 - p.mean) - p.variance, 1e-12) for p in (given, new))
    trials, steepening = cells["p"].exposure, outcome.steepening("p")
    information = cells.counts * trials * noise / (1 + trials * new.variance / typical)
    spreads = np.append(outcome.spreads, [coupling, _INTERCEPT_SPREAD])
    of_p = outcome.effects(information * steepening**2, spreads, of_rate)
    return effects_table(
        {("p", term): of_p[term] * steepening for term in outcome.given}
        | {("response", term): rows for term, rows in of_rate.items()}
    )


def mrp(fitted: Fitted, stored: xr.Dataset) -> Fit:
    """Return MRP of format 2, which had no table of effects."""
    terms = [term for term in terms_of(fitted.design).outcome if term.kind in ("pooled", "slope")]
    link = _Link(terms, fitted.cells, stored)
    return MRPFit(fitted.sample, link.values, fitted.cell_index, bool(link.converged))


def posterior(fitted: Fitted, trace: Groups, response: xr.Dataset | None = None) -> Fit:
    """Return a posterior. `response` is the regression that set any relative floors."""
    groups, terms, cells = dict(trace), terms_of(fitted.design), fitted.cells
    attrs = groups["/posterior"].attrs
    prior, widths = json.loads(attrs["prior"]), {}
    factors = {"trend": prior["size_slope"] / 0.5, "bend": prior["size_bend"] / 0.15}
    for link, own in enumerate((terms.response, terms.outcome)):
        for term in own:
            if factor := 1 if term.name in terms.covariates else factors.get(term.kind, 1):
                widths[link, term] = factor
    if "/mixture" in groups:
        draws = {name: v.astype(float) for name, v in arrays(groups["/mixture"]).items()}
    else:
        draws = _draws(groups, prior, widths)
    edges = np.cumsum([term.width for _, term in widths], dtype=int)
    effects = dict(zip(widths, np.split(draws["effect"], edges, axis=-1), strict=False))
    # The effects are views, and the coupling is linear, so it can join those on p.
    for (link, term), values in effects.items():
        if link == 0:
            effects[1, term] += draws["coupling"] * values
    variables = {n: ((*_DRAW, "component"), draws[n]) for n in ("weight", "rate_link", "p_link")}
    variables["effect"] = (*_DRAW, "coefficient"), draws["effect"]
    coordinates = {name: groups["/posterior"][name].values for name in _DRAW}
    groups["/mixture"] = xr.Dataset(variables, coordinates, {"centred": attrs.get("centred", 1)})
    if response is not None:
        cells = cells.replace("rate", floor=_floors(fitted, _Link(terms.response, cells, response)))
    return posterior_of(Model(fitted.sample, terms, (cells, fitted.cell_index)), groups)


def _draws(trace: Groups, prior: Any, widths: Mapping[tuple[int, Term], float]) -> dict[str, Any]:
    """Return G and the effects from the free variables, and the hyperparameters as recorded."""
    free = {name: v.astype(float) for name, v in arrays(trace["/unconstrained_posterior"]).items()}
    learned, z = arrays(trace["/posterior"]), free["rate_z"]
    concentration, rate_centre, rate_spread, p_centre, p_spread, slope = (
        learned[name][..., None] if name in learned else prior[name][0] for name in _HYPERPARAMETERS
    )
    decay, weight = np.exp(free["log_stick"]) / concentration, np.ones_like(z)
    weight[..., :-1] = -np.expm1(-decay)
    weight[..., 1:] *= np.exp(-decay.cumsum(axis=-1))
    effect = free.get("effect_z", z[..., :0])
    if "spread_z" in free:
        median, log_sd = np.array([term.prior for _, term in widths]).T
        spreads = median * list(widths.values()) * np.exp(log_sd * free["spread_z"])
        effect = effect * np.repeat(spreads, [term.width for _, term in widths], axis=-1)
    return {
        "weight": weight,
        "rate_link": rate_centre + rate_spread * z,
        "p_link": p_centre + slope * z + p_spread * free["p_z"],
        "effect": effect,
        "coupling": learned["coupling"][..., None] if "coupling" in learned else 0.0,
    }


def banded(fitted: Fitted, band: IntArray, group: xr.Dataset, details: Mapping[str, Any]) -> Fit:
    """Return a GMLE of format 1, whose bands' nodes and atoms were stored end to end."""
    stored, index, mixtures, node, atom = arrays(group), fitted.cell_index, [], 0, 0
    band = np.unique(band, return_inverse=True)[1]
    for number, sizes in enumerate(details["axes"]):
        axes, atoms = {}, slice(atom, atom := atom + prod(sizes.values()))
        for name, size in sizes.items():
            axes[name] = stored["nodes"][node : (node := node + size)]
        grid = Grid(axes, {name: stored[name][atoms] for name in details["parameters"]})
        own = np.unique(index[band[index] == number], return_inverse=True)[1]
        cells = fitted.cells.select(band == number)
        mixtures.append(_mixture(cells, own, grid, stored["weight"][atoms]))
    return BandedGMLEFit(fitted.sample, band[index], mixtures, details)


def posterior_in_size(fitted: Fitted, cells: Any, trace: Groups) -> Fit:
    """Return a posterior of format 1, whose only term was a Gaussian process in log size."""
    groups = {**trace, "/posterior": trace["/posterior"].assign_attrs(centred=0)}
    free = groups["/unconstrained_posterior"]
    if "rate_size_z" not in free:
        return posterior(fitted, groups)
    effects = np.concatenate([free["rate_size_z"], free["p_size_z"]], axis=-1)
    groups["/unconstrained_posterior"] = free.assign(effect_z=((*_DRAW, "coefficient"), effects))

    # The covariance is factored exactly as it was when the draws were made.
    prior, size = json.loads(groups["/posterior"].attrs["prior"]), cells.columns["size"]
    half_doublings = (2 * np.log2(size.max() / size) + 1e-9).astype(np.int64)
    group = np.unique(half_doublings, return_inverse=True)[1]
    levels = np.bincount(group, cells.counts * np.log(size)) / np.bincount(group, cells.counts)
    x = levels - levels.mean()
    covariance = prior["size_slope"] ** 2 * np.outer(x, x)
    covariance += prior["size_bend"] ** 2 * np.exp(-(np.subtract.outer(x, x) ** 2) / 2)
    centring = np.eye(levels.size) - np.bincount(group, cells.share)
    variances, directions = np.linalg.eigh(centring @ covariance @ centring.T)
    basis = directions[:, variances > 1e-3] * np.sqrt(variances[variances > 1e-3])
    term = SimpleNamespace(name="size", kind="slope", scale=1.0, doubt=0.0)
    term.codes, term.levels = group[fitted.cell_index], np.exp(levels).tolist()
    term.basis = basis * np.where(basis[:1] < 0, -1, 1)
    design = SimpleNamespace(response=[term], outcome=[term], covariates=())
    return posterior(fitted._replace(design=design), groups)
