"""A model and a prior as plain arrays, which both the PyMC model and the kernel read.

A position is one vector of the free variables, in the order of `Problem.sizes`. Under the prior
the sticks are logarithms of standard exponentials, a key's effects on the outcome follow Student's
t, and everything else is standard normal.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betaln

from gmle_ppl import priors
from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Terms
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.data.sample import Sample
from gmle_ppl.families import Binomial, Geometric, Normal, Poisson, TruncatedGeometric
from gmle_ppl.gmle.normal_fit import fit_normal, rate_floors
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.model import Model
from gmle_ppl.terms.term import Term

_FAMILIES = dict.fromkeys([Binomial, Geometric, TruncatedGeometric], at.BINOMIAL)
_FAMILIES |= {Poisson: at.POISSON, Normal: at.NORMAL}
_HIGHEST_LOGIT = 35.0


class Mixtures(NamedTuple):
    """Draws of G and of the effects, whatever their prior. Each has one more, last, axis."""

    weight: FloatArray
    rate_link: FloatArray
    p_link: FloatArray
    effect: FloatArray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the draws."""
        return self.weight.shape[:-1]

    def select(self, draws: Any) -> "Mixtures":
        """Index the draws."""
        return Mixtures(*(values[draws] for values in self))

    def thin(self, most: float) -> "Mixtures":
        """Keep evenly spaced draws of each chain: about `most` in all, and one a chain at least."""
        return self.select(np.s_[:, :: int(-(-np.prod(self.shape) // max(int(most), 1)))])

    def pooled(self) -> "Mixtures":
        """Put the chains end to end."""
        return Mixtures(*(np.concatenate(values) for values in self))


class Regression:
    """One link's terms. A row's offset sums those of level 0 and of its column of `codes`.

    Parameters
    ----------
    name
        "response" or "outcome".
    units
        A unit of each row.
    centring
        Each row's share in the mean offset that is taken off, so that G alone sets the level.
    """

    def __init__(
        self, name: str, terms: Sequence[Term], units: IntArray, centring: FloatArray
    ) -> None:
        self.terms, self.variables = terms, (f"{name}_spread_z", f"{name}_effect_z")
        self.term_of = np.repeat(np.arange(len(terms)), [term.width for term in terms])
        self.prior = np.array([[np.log(t.prior.median), t.prior.log_sd] for t in terms]).T
        self.prior = self.prior.reshape(2, -1)
        heavy = [name == "outcome" and term.kind == "pooled" for term in terms]
        self.heavy = np.array(heavy, dtype=bool)[self.term_of]

        codes, blocks, levels = [], [], 1
        for crossed, members in _crossings(terms, units):
            unit = label_of_each(crossed, units)
            own = [t.loadings[t.codes[unit]] * (i in members) for i, t in enumerate(terms)]
            blocks.append(sparse.hstack(own, format="csr"))
            codes.append(levels + crossed)
            levels += unit.size
        self.codes = np.array(codes, np.uint32).reshape(-1, units.size)
        self.indicators = sparse.csr_array((units.size, levels))
        for each in (np.zeros_like(units), *codes):
            self.indicators += sparse.eye_array(levels, format="csr")[each]
        loadings = sparse.vstack([sparse.csr_array((1, self.term_of.size)), *blocks], format="csr")
        mean = sparse.csr_array((centring @ self.indicators @ loadings)[None])
        self.loadings = sparse.vstack([-mean, loadings[1:]], format="csr")
        self.loadings.eliminate_zeros()

    def offsets(self, effects: FloatArray, rows: IntArray) -> FloatArray:
        """Return some rows' offsets under some draws of the effects, draws by rows."""
        return (self.indicators[rows] @ (self.loadings @ effects.T)).T

    def spreads(self, free: Mapping[str, FloatArray]) -> FloatArray:
        """Return each effect's spread, from the free variables."""
        logs = self.prior[at.MEAN] + self.prior[at.SD] * free[self.variables[0]]
        return np.exp(logs)[..., self.term_of]

    def for_kernel(self, rows: IntArray, centre: FloatArray) -> Terms:
        """Return the terms of some rows, with the prior of G's `centre`, and scratch space."""
        entries = self.loadings.tocoo()
        # Along diagonals no sum in the kernel waits for the one before it.
        order = np.lexsort([entries.row, entries.row - entries.col])
        effects = np.zeros((at.EFFECT_FIELDS, self.term_of.size))
        effects[at.TAIL] = self.heavy / priors.TAIL_DEGREES
        return Terms(
            np.ascontiguousarray(self.codes[:, rows] if self.terms else self.codes),
            np.column_stack(entries.coords)[order].astype(np.uint32),
            entries.data[order],
            np.column_stack([centre, self.prior]).copy(),
            self.term_of,
            effects,
            np.zeros(entries.shape[0]),
        )


def _crossings(terms: Sequence[Term], units: IntArray) -> list[tuple[IntArray, list[int]]]:
    """Group the terms, and number the combinations of each group's levels in the rows.

    A row looks up one offset a group, so keys are crossed while that leaves few combinations.
    """
    sharing: dict[int, list[int]] = {}
    for i, term in enumerate(terms):
        sharing.setdefault(id(term.codes), []).append(i)
    groups: list[tuple[IntArray, list[int]]] = []
    for members in sorted(sharing.values(), key=lambda same: len(terms[same[0]].levels)):
        codes = terms[members[0]].codes[units]
        if groups:
            crossed, both = group_index([groups[-1][0], codes]), groups[-1][1] + members
            entries = sum(terms[i].loadings.nnz / len(terms[i].levels) for i in both)
            if (crossed.max() + 1) * entries < units.size / 2:
                groups[-1] = crossed, both
                continue
        groups.append((group_index([codes]), members))
    return groups


def data_totals(sample: Sample) -> FloatArray:
    """Return a few sums by which a trace or a PyMC model knows its data, if it can have any."""
    if list(sample.statistics) != ["rate", "p"]:
        raise ValueError(f"the posterior needs Strata or Attempts; got {type(sample).__name__}")
    place = np.sqrt(np.arange(1, len(sample) + 1))
    return np.array([len(sample), *(sample.statistics[n].total @ place for n in ("p", "rate"))])


class Problem:
    """Everything that defines the posterior, apart from the number of components.

    Its rows are the model's cells, those with outcomes first. If `centred`, each link's offsets
    average 0 over the response's exposure.
    """

    def __init__(self, model: Model, prior: DPPrior, *, centred: bool = True) -> None:
        if not isinstance(prior, DPPrior):
            raise ValueError(f"prior must be a DPPrior; got {prior!r}")
        self.model, self.sample, self.prior = model, model.sample, prior
        self.totals = data_totals(self.sample)
        self.order = np.argsort(model.cells["p"].exposure == 0, kind="stable")
        self.cells = cells = model.cells.select(self.order)
        self.row_of_unit = np.argsort(self.order)[model.cell_index]
        self.response, self.outcome = response, outcome = cells["rate"], cells["p"]
        people = response.exposure * cells.counts + 1e-300
        self.regressions = [
            Regression(name, prior.rescaled(terms, model.terms.covariates), cells.first, shares)
            for name, terms in (
                ("response", model.terms.response),
                ("outcome", model.terms.outcome),
            )
            for shares in [centred * people / people.sum()]
        ]
        self.floors = self._find_floors()
        origin = response.family.origin(cells.counts @ response.total, people.sum())
        normal = prior.normal_form(origin)
        floored = bool(np.any(self.floors > at.NO_FLOOR))
        self.form = Form(
            prior=normal,
            ceiling=max(np.log(prior.max_concentration or 1e-300), normal[at.MEAN, 0]),
            families=(_FAMILIES[type(response.family)], _FAMILIES[type(outcome.family)]),
            floored=floored,
            plain=not (floored or self.has_terms),
            seen=int(np.count_nonzero(outcome.exposure)),
            truncated=isinstance(response.family, TruncatedGeometric),
            negligible=float(np.log(0.03 / len(self.sample))),
        )

    def _find_floors(self) -> FloatArray:
        """Return the least link of each row's rate."""
        spec, response = self.sample.spec, self.response
        if response.floor is not None:
            return response.floor
        floors: Any = np.full(len(self.cells), float(spec.min_rate))
        if spec.min_relative_rate:
            floors = rate_floors(fit_normal(self.model), spec.min_rate, spec.min_relative_rate)
        floors = floors[self.order]
        if np.any((floors >= response.family.bounds[1]) & (response.total < response.exposure)):
            raise ValueError("a floor of 1 on the rate is impossible, since some did not respond")
        return np.where(floors > 0, response.family.link(floors), at.NO_FLOOR).clip(
            max=_HIGHEST_LOGIT
        )

    @property
    def has_terms(self) -> bool:
        """Whether either link has a term."""
        return any(regression.terms for regression in self.regressions)

    @cached_property
    def columns(self) -> FloatArray:
        """The kernel's table without its odds. Truncated data have one more row than cells."""
        columns = np.zeros((at.ODDS, len(self.cells)))
        for link, data in ((RATE, self.response), (P, self.outcome)):
            columns[at.TOTAL + link], columns[at.EXPOSURE + link] = data.total, data.exposure
            columns[at.FACTOR + link] = 1
        columns[at.FLOOR], columns[at.FLOOR_ODDS] = self.floors, np.exp(self.floors)
        columns[at.COUNT] = self.cells.counts
        if isinstance(self.response.family, TruncatedGeometric):
            unseen = columns[:, :1].copy()
            unseen[[at.TOTAL + RATE, at.TOTAL + P, at.EXPOSURE + P, at.COUNT]] = 0
            unseen[at.EXPOSURE + RATE] = self.response.family.max_attempts
            columns = np.hstack([columns, unseen])
        return columns

    def for_kernel(
        self, components: int, rows: IntArray, counts: FloatArray
    ) -> tuple[Form, tuple[Terms, ...], FloatArray, IntArray]:
        """Return the form, the terms, a table and room for the members of some rows, in order."""
        # A cell's last few units are drawn singly, and so may repeat a component.
        members = int(np.minimum(counts, components + 8).sum()) + components + 8
        padding = 0 if self.form.truncated else -rows.size % at.LANES
        rows, counts = np.pad(rows, (0, padding), "edge"), np.pad(counts, (0, padding))
        table = aligned_table(components, rows.size)
        table[: at.ODDS], table[at.COUNT] = self.columns[:, rows], counts
        terms = tuple(
            regression.for_kernel(rows, self.form.prior[:, at.RATE_CENTRE + link])
            for link, regression in enumerate(self.regressions)
        )
        form = self.form._replace(seen=int(np.sum(rows < self.form.seen)))
        return form, terms, table, np.zeros((members, at.MEMBER_FIELDS), np.int64)

    def effects(self, effect: FloatArray) -> list[FloatArray]:
        """Split the last axis of some effects between the links."""
        return np.split(effect, [self.regressions[RATE].term_of.size], axis=-1)

    def offsets(self, effect: FloatArray, rows: IntArray) -> list[FloatArray]:
        """Return each link's offsets, draws by rows."""
        pairs = zip(self.regressions, self.effects(effect), strict=True)
        return [regression.offsets(own, rows) for regression, own in pairs]

    def sizes(self, components: int) -> dict[str, int]:
        """Return the length of each free variable, in order. Those of a link may be empty."""
        sizes = {"hyper_z": at.HYPERS, "log_stick": components - 1}
        sizes |= {"rate_z": components, "p_z": components}
        for each in self.regressions:
            sizes |= zip(each.variables, (len(each.terms), each.term_of.size), strict=True)
        return sizes

    def split(self, positions: FloatArray) -> dict[str, FloatArray]:
        """Return views of the free variables, along the last axis of `positions`."""
        sizes = self.sizes((positions.shape[-1] - sum(self.sizes(0).values())) // 3)
        parts = np.split(positions, np.cumsum(list(sizes.values()))[:-1], axis=-1)
        return dict(zip(sizes, parts, strict=True))

    def draw_prior(self, components: int, draws: int, rng: np.random.Generator) -> FloatArray:
        """Return independent positions from the prior, one a row."""
        positions = rng.standard_normal((draws, sum(self.sizes(components).values())))
        free, heavy = self.split(positions), self.regressions[P].heavy
        free["log_stick"][:] = np.log(rng.standard_exponential(free["log_stick"].shape))
        free["outcome_effect_z"][:, heavy] = rng.standard_t(
            priors.TAIL_DEGREES, (draws, heavy.sum())
        )
        return positions

    def log_priors(self, positions: FloatArray) -> dict[str, FloatArray]:
        """Return the log prior density of each free variable, summed over its entries."""
        free, degrees = self.split(positions), priors.TAIL_DEGREES
        found = {name: -(x**2 + np.log(2 * np.pi)) / 2 for name, x in free.items()}
        found["log_stick"] = free["log_stick"] - np.exp(free["log_stick"])
        student = -(degrees + 1) / 2 * np.log1p(free["outcome_effect_z"] ** 2 / degrees)
        student -= np.log(degrees) / 2 + betaln(0.5, degrees / 2)
        np.copyto(found["outcome_effect_z"], student, where=self.regressions[P].heavy)
        return {name: values.sum(axis=-1) for name, values in found.items() if values.size}

    def hyperparameters(self, positions: FloatArray) -> FloatArray:
        """Return the hyperparameters along the first axis, as logarithms if they are positive."""
        mean, sd = self.form.prior
        hypers = np.moveaxis(mean + sd * positions[..., : at.HYPERS], -1, 0)
        hypers[at.CONCENTRATION] = hypers[at.CONCENTRATION].clip(max=self.form.ceiling)
        return hypers

    def mixtures(self, positions: FloatArray) -> Mixtures:
        """Return G and the effects at each position."""
        free, hypers = self.split(positions), self.hyperparameters(positions)[..., None]
        decay = np.exp(free["log_stick"] - hypers[at.CONCENTRATION])
        weight = np.ones_like(free["p_z"])
        weight[..., :-1] = -np.expm1(-decay)
        weight[..., 1:] *= np.exp(-decay.cumsum(axis=-1))
        z, e = free["rate_z"], free["p_z"]
        effects = [free[each.variables[1]] * each.spreads(free) for each in self.regressions]
        return Mixtures(
            weight,
            hypers[at.RATE_CENTRE] + np.exp(hypers[at.RATE_SPREAD]) * z,
            hypers[at.P_CENTRE] + hypers[at.SLOPE] * z + np.exp(hypers[at.P_SPREAD]) * e,
            np.concatenate(effects, axis=-1),
        )


def aligned_table(components: int, rows: int) -> FloatArray:
    """Return a table of zeros that starts on a boundary of the processor's vectors."""
    room = np.zeros((at.ODDS + components) * rows + at.LANES)
    start = -room.ctypes.data // room.itemsize % at.LANES
    return room[start : start - at.LANES].reshape(at.ODDS + components, rows)
