"""From draws of the units' parameters to draws of any target, domain and odds ratio."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import takewhile
from os import cpu_count
from threading import Event
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from gmle_ppl._types import Atoms, Eta, FloatArray, IntArray
from gmle_ppl.grouping import group_index, label_of_each, size_steps
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.target import Target, finite_eta, with_unobserved

# Interpolating between these values of p errs by under 0.2% of an odds ratio's effect.
_NODE_STEP, _NODE_REACH = 0.125, 10
_NODES = np.r_[0, expit(np.arange(-_NODE_REACH, _NODE_REACH + _NODE_STEP, _NODE_STEP)), 1]
_MOST_CACHED = 40_000_000  # numbers


class Members(NamedTuple):
    """The `units` of each `group` that share a value of `p`, for some draws end to end.

    `others` returns their other parameters.
    """

    ends: IntArray
    group: IntArray
    units: FloatArray
    p: FloatArray
    others: Callable[[], Atoms]

    @property
    def draw(self) -> IntArray:
        """The draw to which each belongs."""
        return np.repeat(np.arange(self.ends.size - 1), np.diff(self.ends))


class Reading(NamedTuple):
    """Each domain's value by draw, and each group's sum over all the draws."""

    draws: FloatArray
    sums: FloatArray

    @classmethod
    def join(cls, chains: Iterable[list["Reading"]]) -> "Reading":
        """Join the stretches of each chain, so that the draws are by chain, draw and domain."""
        chains = list(chains)
        return cls(
            np.array([np.concatenate([part.draws for part in chain]) for chain in chains]),
            sum((part.sums for chain in chains for part in chain), np.zeros(1)),
        )


@dataclass(frozen=True, eq=False)
class UnitGroups:
    """Groups of units that have one kind of data, one domain and nearly one weight.

    Each has so many `counts` like its `unit`, a `share` of its `domain`, and an `observed` share of
    its people. If `at_hand`, a unit is drawn given its own data. Otherwise it is spread over G.
    """

    unit: IntArray
    counts: FloatArray
    domain: IntArray
    share: FloatArray
    observed: FloatArray
    at_hand: bool = True

    @classmethod
    def of(cls, target: Target, kind: IntArray) -> tuple["UnitGroups", IntArray]:
        """Return a target's groups in order of `kind`, and their number for each of its domains.

        Domains are numbered as they first appear, so that two numberings share their draws.
        """
        units = np.arange(kind.size)
        domains = np.zeros_like(kind) if target.domains is None else target.domains
        places = np.argsort(np.argsort(label_of_each(domains[::-1], units[::-1])))
        steps = [size_steps(target.weights.clip(1e-300))] if target.at_hand else []
        group = group_index([kind, places[domains], *steps])
        unit, share = label_of_each(group, units), np.bincount(group, target.shares)
        observed = np.bincount(group, target.shares * target.observed_share) / share.clip(1e-300)
        counts = np.bincount(group).astype(float)
        return cls(unit, counts, places[domains[unit]], share, observed, target.at_hand), places

    @cached_property
    def key(self) -> bytes:
        """A digest that like groups share."""
        parts = self.unit, self.counts, self.domain, self.share, self.observed, [self.at_hand]
        return blake2b(b"".join(np.asarray(part).tobytes() for part in parts)).digest()

    @cached_property
    def _shares(self) -> sparse.csr_array:
        return sparse.csr_array(
            (self.share / self.counts, (self.domain, np.arange(self.unit.size)))
        )

    def read(self, members: Members, eta: Eta | None = None, odds_ratio: float = 1) -> Reading:
        """Return the domains' means of p under an odds ratio, or of `eta`, in one stretch."""
        values = members.p
        if odds_ratio != 1:
            values = with_unobserved(values, self.observed[members.group], odds_ratio)
        if eta is not None:
            values = finite_eta(eta, {**members.others(), "p": values})
        shape = (members.ends.size - 1, self.unit.size)
        sums = sparse.csr_array((members.units * values, members.group, members.ends), shape)
        dense = sums.toarray()
        return Reading((self._shares @ dense.T).T, dense.sum(axis=0))

    def histogram(self, members: Members) -> FloatArray:
        """Return the unobserved people's share at each node of p, by draw, domain and node."""
        reach, nodes = _NODE_REACH + _NODE_STEP / 2, _NODES.size
        steps = logit(members.p).clip(-reach, reach) / _NODE_STEP
        node = (steps + _NODE_REACH / _NODE_STEP + 1).astype(np.int64)
        weight = members.units * (self.share * (1 - self.observed) / self.counts)[members.group]
        upper = weight * (members.p - _NODES[node]) / np.diff(_NODES)[node]
        shape = (members.ends.size - 1, int(self.domain.max()) + 1, nodes)
        place = (members.draw * shape[1] + self.domain[members.group]) * nodes + node
        size = shape[0] * shape[1] * nodes
        found = np.bincount(place, weight - upper, size) + np.bincount(place + 1, upper, size)
        return found.reshape(shape).astype(np.float32)


class Targets(ABC):
    """Answers for any target from draws of the units. The same question gets the same draws.

    `shape` is chains by draws. Units of one `kind` have the same posterior.
    """

    def __init__(self, shape: tuple[int, ...], kind: IntArray) -> None:
        self.shape, self.kind, self.count = shape, kind, int(np.prod(shape))
        self._groups: WeakKeyDictionary[Target, tuple[UnitGroups, IntArray]] = WeakKeyDictionary()
        self._cache: dict[tuple[object, ...], FloatArray] = {}
        self._kind_sums: FloatArray | None = None

    @abstractmethod
    def stretches(self, groups: UnitGroups, chain: int) -> Iterator[Members]:
        """Yield the groups' members in successive stretches of one chain."""

    def groups(self, target: Target) -> tuple[UnitGroups, IntArray]:
        """Return `UnitGroups.of` the target."""
        return UnitGroups.of(target, self.kind)

    def scan[T](self, groups: UnitGroups, read: Callable[[Members], T]) -> list[list[T]]:
        """Read every stretch of every chain."""
        stopped = Event()

        def follow(chain: int) -> list[T]:
            wanted = takewhile(lambda _: not stopped.is_set(), self.stretches(groups, chain))
            return list(map(read, wanted))

        with ThreadPoolExecutor(min(cpu_count() or 1, self.shape[0])) as pool:
            try:
                return list(pool.map(follow, range(self.shape[0])))
            finally:
                stopped.set()  # so that Ctrl-C need not wait for the rest

    def remember(self, groups: UnitGroups, reading: Reading) -> None:
        """Keep a reading of p, such as the one by which the sampler judged convergence."""
        self._cached((groups.key, None, 1), lambda: reading.draws)
        if groups.at_hand and groups.unit.size == self.kind.max() + 1:
            self._kind_sums = reading.sums

    def draws(self, target: Target, odds_ratio: float) -> FloatArray:
        """Return chains by draws by domains."""
        if target not in self._groups:
            self._groups[target] = self.groups(target)
        groups, places = self._groups[target]
        entries, eta = places.size * self.count, target.eta
        refuse_above(entries, MAX_MATRIX_ENTRIES, "draws of all the domains")
        if eta is not None or odds_ratio == 1 or entries * _NODES.size > _MOST_CACHED:
            key = groups.key, eta, odds_ratio
            return self._cached(key, lambda: self.read(groups, eta, odds_ratio).draws)[..., places]

        # A curve asks for dozens of odds ratios, and one histogram of p serves them all.
        def histogram() -> FloatArray:
            return np.array(
                [np.concatenate(chain) for chain in self.scan(groups, groups.histogram)]
            )

        change = (with_unobserved(_NODES, np.zeros(1), odds_ratio) - _NODES).astype(np.float32)
        changes = self._cached((groups.key,), histogram) @ change
        return (self.draws(target, 1) + changes[..., places]).clip(0, 1)

    def read(self, groups: UnitGroups, eta: Eta | None = None, odds_ratio: float = 1) -> Reading:
        """Return the reading of all the draws."""
        return Reading.join(self.scan(groups, lambda each: groups.read(each, eta, odds_ratio)))

    def unit_means(self) -> FloatArray:
        """Return the posterior mean of each unit's p."""
        if self._kind_sums is None:
            self._kind_sums = self.read(self.groups(Target(np.ones(self.kind.size)))[0]).sums
        return (self._kind_sums / (self.count * np.bincount(self.kind)))[self.kind]

    def each_unit(self, target: Target, odds_ratio: float, quantiles: list[float]) -> FloatArray:
        """Return each unit's mean and then its `quantiles`, in rows, from a few units at a time."""
        observed = np.broadcast_to(target.observed_share, self.kind.shape)
        kind = group_index([self.kind, observed.round(3) * (odds_ratio != 1)])
        units, summaries = label_of_each(kind, np.arange(kind.size)), []
        for some in np.array_split(units, -(-units.size * self.count * 4 // _MOST_CACHED)):
            ones = np.ones(some.size)
            groups = UnitGroups(some, ones, np.arange(some.size), ones, observed[some])
            draws = self.read(groups, target.eta, odds_ratio).draws.reshape(-1, some.size)
            summaries.append(np.vstack([draws.mean(axis=0), np.quantile(draws, quantiles, axis=0)]))
        return np.hstack(summaries)[:, kind]

    def _cached(self, key: tuple[object, ...], compute: Callable[[], FloatArray]) -> FloatArray:
        if key not in self._cache:
            while sum(values.size for values in self._cache.values()) > _MOST_CACHED:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = compute()
        return self._cache[key]
