"""Draw every unit's rate and p under draws of G, a lot of like units at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from os import cpu_count
from threading import Event
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, P
from gmle_ppl.bayes.problem import Problem, blank_members
from gmle_ppl.bayes.variables import Mixtures

_MEMBERS_AT_ONCE = 250_000
_FURTHEST_LINK = 300


@dataclass(frozen=True, eq=False)
class Lots:
    """Sets of units that are alike: so many `counts` from each of some `rows`, in order.

    If `at_hand`, each unit is drawn given its own data. Otherwise it is spread over G.
    """

    problem: Problem
    rows: IntArray
    counts: FloatArray
    at_hand: bool = True

    @classmethod
    def of_rows(cls, problem: Problem) -> "Lots":
        """Return one lot for each row."""
        return cls(problem, np.arange(len(problem.cells)), problem.cells.counts)

    def scan[T](
        self,
        mixtures: Mixtures,
        streams: Sequence[np.random.Generator],
        read: Callable[["Members", int, slice], T],
        cores: int | None = None,
    ) -> list[list[T]]:
        """Call ``read(members, chain, draws)`` on successive stretches of each chain."""

        stopped = Event()

        def follow(chain: int) -> list[T]:
            stretches = self._stretches(mixtures.select(chain), streams[chain])
            wanted = takewhile(lambda _: not stopped.is_set(), stretches)
            return [read(members, chain, draws) for members, draws in wanted]

        with ThreadPoolExecutor(min(cores or cpu_count() or 1, len(streams))) as pool:
            try:
                return list(pool.map(follow, range(len(streams))))
            finally:
                stopped.set()  # so that Ctrl-C need not wait for the rest

    def log_likelihood(self, mixtures: Mixtures) -> FloatArray:
        """Return one unit's log-likelihood without its constant, draws by lots."""
        found = np.empty((len(mixtures.weight), self.rows.size))
        nobody = Lots(self.problem, self.rows, np.zeros(self.rows.size))
        _Allocator(nobody, mixtures)(mixtures, np.random.default_rng(0), found)
        return found

    def _stretches(
        self, mixtures: Mixtures, rng: np.random.Generator
    ) -> Iterator[tuple["Members", slice]]:
        draws, components = mixtures.weight.shape
        allocator = _Allocator(self, mixtures) if self.at_hand else None
        each = self.rows.size * components if allocator is None else len(allocator.members)
        length = max(_MEMBERS_AT_ONCE // each, 1)
        for start in range(0, draws, length):
            stretch = slice(start, min(start + length, draws))
            part = mixtures.select(stretch)
            yield self._spread(part) if allocator is None else allocator(part, rng), stretch

    def _spread(self, mixtures: Mixtures) -> "Members":
        draws, components = mixtures.weight.shape
        shifts = self.problem.layout.shifts(mixtures.effect, mixtures.coupling[:, 0], self.rows)
        rate_odds, p_odds = (
            (_exp(shift)[..., None] * _exp(link)[:, None]).ravel()
            for shift, link in zip(shifts, (mixtures.rate_link, mixtures.p_link), strict=True)
        )
        units = (self.counts[:, None] * mixtures.weight[:, None]).ravel()
        lot = np.tile(np.arange(self.rows.size).repeat(components), draws)
        ends = np.arange(draws + 1) * self.rows.size * components
        return Members(self, ends, lot, units, rate_odds, p_odds / (1 + p_odds))


class Members(NamedTuple):
    """The units of each lot that share an atom, for some draws end to end."""

    lots: Lots
    ends: IntArray
    lot: IntArray
    units: FloatArray
    rate_odds: FloatArray
    p: FloatArray
    mean_p: FloatArray | None = None
    """``means(p)``, if it is known."""

    @property
    def draw(self) -> IntArray:
        """The draw to which each belongs."""
        return np.repeat(np.arange(self.ends.size - 1), np.diff(self.ends))

    @property
    def rate(self) -> FloatArray:
        """Their rates, raised to any floor."""
        problem, odds = self.lots.problem, self.rate_odds
        rate = odds if problem.form.poisson else odds / (1 + odds)
        return np.maximum(rate, problem.floors[self.lots.rows[self.lot]])

    def means(self, values: FloatArray) -> FloatArray:
        """Return each lot's mean of one value a member, draws by lots."""
        shape = (self.ends.size - 1, self.lots.rows.size)
        sums = sparse.csr_array((self.units * values, self.lot, self.ends), shape).toarray()
        return sums / self.lots.counts


class _Allocator:
    """The kernel's arrays for some lots."""

    def __init__(self, lots: Lots, mixtures: Mixtures) -> None:
        problem, components = lots.problem, mixtures.weight.shape[-1]
        self._lots = lots
        self._terms, self._form, self._table = problem.for_kernel(
            components, lots.rows, lots.counts
        )
        self.members = blank_members(lots.counts, components)

    def __call__(
        self, mixtures: Mixtures, rng: np.random.Generator, log_likelihood: FloatArray | None = None
    ) -> Members:
        from gmle_ppl.bayes.kernel.entry import revisit

        (draws, components), layout = mixtures.weight.shape, self._lots.problem.layout
        values = np.zeros((draws, layout.first_effect + layout.term_of.size))
        if layout.terms:
            values[:, at.COUPLING] = mixtures.coupling[:, 0]
            values[:, layout.first_effect :] = mixtures.effect
        atoms = np.zeros((draws, at.ATOM_FIELDS, components))
        atoms[:, at.LOG_WEIGHT] = np.log(mixtures.weight.clip(1e-300))
        for link, links in ((RATE, mixtures.rate_link), (P, mixtures.p_link)):
            atoms[:, at.LINK + link] = links.clip(max=_FURTHEST_LINK)
            atoms[:, at.ATOM_ODDS + link] = _exp(links)
        room = draws * len(self.members)
        ends, lot, found = (
            np.zeros(draws + 1, np.int64),
            np.empty(room, np.int64),
            np.empty((3, room)),
        )
        means = np.zeros((draws, self._lots.rows.size))
        revisit(
            self._terms, self._form, values, atoms, self._table, self.members, rng, ends, lot,
            found, means, np.empty((draws, 0)) if log_likelihood is None else log_likelihood,
        )  # fmt: skip
        rate_odds, p, units = found[:, : ends[-1]]
        return Members(self._lots, ends, lot[: ends[-1]], units, rate_odds, p, means)


def _exp(link: FloatArray) -> FloatArray:
    return np.exp(link.clip(max=_FURTHEST_LINK))
