"""Draws of any target, from draws of G and of the regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.bayes.drawn import observed_share, unit_values
from gmle_ppl.bayes.lots import Lots, Members
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.variables import Mixtures
from gmle_ppl.data.cells import group_index, label_of_each
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.target import Target, with_unobserved
from gmle_ppl.terms.building import size_steps

# Interpolating between these values of p errs by under 0.2% of an odds ratio's effect.
_NODE_STEP, _NODE_REACH = 0.125, 10
_NODES = np.r_[0, expit(np.arange(-_NODE_REACH, _NODE_REACH + _NODE_STEP, _NODE_STEP)), 1]
_MOST_CACHED = 40_000_000  # numbers
_KEPT = 8
_WIDE = 2000  # lots, beyond which a product a draw is quicker than one product


class Reading(NamedTuple):
    """Each domain's value by chain and draw, and each lot's sum over all the draws."""

    draws: FloatArray
    lot_sums: FloatArray


class Plan:
    """A target as lots, in each of which the units have one domain and nearly one weight.

    Domains are numbered as they first appear, so that two numberings of them share their draws.
    """

    def __init__(self, problem: Problem, target: Target) -> None:
        self.problem, row = problem, problem.row_of_unit
        domains = np.zeros_like(row) if target.domains is None else target.domains
        first = label_of_each(domains[::-1], np.arange(row.size)[::-1])
        self.places = np.argsort(np.argsort(first))
        """The number here of each of the target's domains."""
        domains = self.places[domains]
        if target.at_hand:
            uneven = np.ptp(target.weights) > 0
            keys = [row, domains, *([size_steps(target.weights.clip(1e-300))] if uneven else [])]
        else:
            shifted_alike = group_index([problem.floors, *problem.layout.codes.astype(np.int64)])
            keys = [shifted_alike[row], domains]
        lot = group_index(keys)
        unit = label_of_each(lot, np.arange(row.size))
        self.lots = Lots(problem, row[unit], np.bincount(lot).astype(float), target.at_hand)
        self.domain, self.share = domains[unit], np.bincount(lot, target.shares)
        observed = np.bincount(lot, target.shares * observed_share(problem.sample))
        self.observed = observed / self.share.clip(1e-300)
        self.shares = sparse.csr_array((self.share, (self.domain, np.arange(unit.size))))
        parts = (
            self.lots.rows,
            self.lots.counts,
            self.domain,
            self.share,
            np.array(target.at_hand),
        )
        self.key = blake2b(b"".join(part.tobytes() for part in parts)).digest()

    @property
    def by_row(self) -> bool:
        """Whether the lots are the problem's rows, whose draws every such plan shares."""
        return self.lots.at_hand and self.lots.rows.size == len(self.problem.cells)

    def lot_means(self, members: Members, eta: Eta | None, odds_ratio: float) -> FloatArray:
        """Return the value of each lot, draws by lots."""
        if eta is None and odds_ratio == 1 and members.mean_p is not None:
            return members.mean_p
        atoms = {"p": members.p} if eta is None else {"rate": members.rate, "p": members.p}
        observed = self.observed[members.lot] if odds_ratio != 1 else self.observed
        return members.means(unit_values(atoms, observed, eta, odds_ratio))

    def reduce(self, members: Members, eta: Eta | None = None, odds_ratio: float = 1) -> Reading:
        """Read one stretch of one chain."""
        means = self.lot_means(members, eta, odds_ratio)
        return Reading(
            np.array([self.shares @ draw for draw in means])
            if means.shape[1] > _WIDE
            else (self.shares @ means.T).T,
            means.sum(axis=0),
        )


def gather(stretches: list[list[Reading]]) -> Reading:
    """Join the readings of each chain's stretches."""
    return Reading(
        np.array([np.concatenate([part.draws for part in chain]) for chain in stretches]),
        sum((part.lot_sums for chain in stretches for part in chain), np.zeros(1)),
    )


def streams(seed: int, chains: int) -> list[np.random.Generator]:
    """Return each chain's random numbers for drawing the units, from the start."""
    return np.random.default_rng(seed).spawn(chains)


@dataclass(frozen=True, eq=False)
class Pull:
    """What evidence on the target itself adds to each unit's p, which is ``slope * gap``.

    Units drawn given G and their own data ignore such evidence. The `gap`, by chain and draw, is
    the model's target less theirs, and each row takes its part by linear regression.
    """

    gap: FloatArray
    slope: FloatArray


class Targets:
    """Answers for any target under one posterior. The same question gets the same draws.

    Parameters
    ----------
    informed
        The draws of the sample's own target, if the model has evidence on it beside the strata's.
    """

    def __init__(
        self, problem: Problem, mixtures: Mixtures, seed: int, informed: FloatArray | None = None
    ) -> None:
        self.problem, self._mixtures, self._seed = problem, mixtures, seed
        self._informed = informed
        self._plans: WeakKeyDictionary[Target, Plan] = WeakKeyDictionary()
        self._with_eta: WeakKeyDictionary[Target, dict[float, Reading]] = WeakKeyDictionary()
        self._readings: dict[tuple[bytes, float], Reading] = {}
        self._histograms: dict[bytes, FloatArray] = {}
        self._row_sums: FloatArray | None = None

    def remember(self, plan: Plan, reading: Reading, odds_ratio: float = 1) -> None:
        """Keep a reading of p, such as the one by which the sampler judged convergence."""
        if len(self._readings) >= _KEPT:
            del self._readings[next(iter(self._readings))]
        self._readings[plan.key, odds_ratio] = reading
        if plan.by_row and odds_ratio == 1:
            self._row_sums = reading.lot_sums

    def draws(self, target: Target, odds_ratio: float) -> FloatArray:
        """Return chains by draws by domains."""
        if target not in self._plans:
            self._plans[target] = Plan(self.problem, target)
        plan = self._plans[target]
        entries = plan.places.size * self._count
        refuse_above(entries, MAX_MATRIX_ENTRIES, "draws of all the domains")
        if target.eta is not None:
            known = self._with_eta.setdefault(target, {})
            if odds_ratio not in known:
                known[odds_ratio] = self._read(plan, target.eta, odds_ratio)
            draws = known[odds_ratio].draws
        elif odds_ratio != 1 and entries * _NODES.size <= _MOST_CACHED:
            change = with_unobserved(_NODES, np.zeros(1), odds_ratio) - _NODES
            draws = self._plain(plan, 1).draws + self._histogram(plan) @ change.astype(np.float32)
            draws = draws.clip(0, 1)
        else:
            draws = self._plain(plan, odds_ratio).draws
        return draws[..., plan.places]

    def unit_means(self) -> FloatArray:
        """Return the posterior mean of each unit's p."""
        if self._row_sums is None:
            self._row_sums = self._sum_rows(1)
        row = self.problem.row_of_unit
        means = (self._row_sums / self._count)[row]
        if self._pull is not None and self._informed is not None:
            # Keeping each draw within 0 and 1 held back a little of the pull.
            rest = self._informed.mean() - self.problem.sample.target.average(means)
            means = (means + rest * self._pull.slope[row]).clip(0, 1)
        return means

    def each_unit(
        self, eta: Eta | None, odds_ratio: float, quantiles: list[float]
    ) -> tuple[FloatArray, FloatArray]:
        """Return each unit's mean, and its `quantiles` in rows, without holding all the draws."""
        observed, row = observed_share(self.problem.sample), self.problem.row_of_unit
        kind = row if odds_ratio == 1 else group_index([row, observed.round(3)])
        unit = label_of_each(kind, np.arange(row.size))
        summaries = []
        for some in np.array_split(unit, -(-unit.size * self._count * 4 // _MOST_CACHED)):

            def read(members: Members, some: IntArray = some) -> FloatArray:
                atoms = {"rate": members.rate, "p": members.p}
                values = unit_values(atoms, observed[some][members.lot], eta, odds_ratio)
                return values.reshape(-1, some.size)

            parts = self._scan(Lots(self.problem, row[some], np.ones(some.size)), read)
            draws = np.concatenate([part for chain in parts for part in chain])
            summaries.append(np.vstack([draws.mean(axis=0), np.quantile(draws, quantiles, axis=0)]))
        table = np.hstack(summaries)[:, kind]
        return table[0], table[1:]

    @property
    def _count(self) -> int:
        return int(np.prod(self._mixtures.shape))

    def _scan[T](
        self, lots: Lots, read: Callable[[Members], T], pulled: bool = True
    ) -> list[list[T]]:
        pull = self._pull if pulled and lots.at_hand else None
        # Other lots have noise of their own, which a gap from the rows' draws would only add to.
        same_noise = np.array_equal(lots.counts, self.problem.cells.counts)

        def adjusted(members: Members, chain: int, draws: slice) -> T:
            if pull is not None:
                gap = pull.gap[chain, draws][members.draw] if same_noise else pull.gap.mean()
                p = members.p + gap * pull.slope[lots.rows[members.lot]]
                members = members._replace(p=p.clip(0, 1), mean_p=None)
            return read(members)

        return lots.scan(self._mixtures, streams(self._seed, self._mixtures.shape[0]), adjusted)

    def _sum_rows(self, power: int, pulled: bool = True) -> FloatArray:
        lots = Lots.of_rows(self.problem)
        parts = self._scan(lots, lambda members: members.means(members.p**power).sum(0), pulled)
        return np.sum([np.sum(chain, axis=0) for chain in parts], axis=0)

    @cached_property
    def _pull(self) -> Pull | None:
        if self._informed is None:
            return None
        aim, lots = self.problem.sample.target, Lots.of_rows(self.problem)
        share = np.bincount(self.problem.row_of_unit, aim.shares)
        totals = self._scan(lots, lambda members: members.means(members.p) @ share, False)
        first, second = (self._sum_rows(power, False) / self._count for power in (1, 2))
        covariance = share / lots.counts * (second - first**2).clip(1e-300)
        gap = self._informed - np.array([np.concatenate(chain) for chain in totals])
        return Pull(gap, covariance / (share @ covariance))

    def _read(self, plan: Plan, eta: Eta | None, odds_ratio: float) -> Reading:
        return gather(self._scan(plan.lots, lambda members: plan.reduce(members, eta, odds_ratio)))

    def _plain(self, plan: Plan, odds_ratio: float) -> Reading:
        if (plan.key, odds_ratio) not in self._readings:
            self.remember(plan, self._read(plan, None, odds_ratio), odds_ratio)
        return self._readings[plan.key, odds_ratio]

    def _histogram(self, plan: Plan) -> FloatArray:
        """The unobserved people's share at each node of p, by chain, draw, domain and node."""
        unobserved = plan.share * (1 - plan.observed) / plan.lots.counts
        domains, nodes = plan.places.size, _NODES.size

        def read(members: Members) -> FloatArray:
            links = logit(members.p).clip(
                -_NODE_REACH - _NODE_STEP / 2, _NODE_REACH + _NODE_STEP / 2
            )
            node = (links / _NODE_STEP + (_NODE_REACH / _NODE_STEP + 1)).astype(np.int64)
            weight = members.units * unobserved[members.lot]
            upper = weight * (members.p - _NODES[node]) / np.diff(_NODES)[node]
            place = (members.draw * domains + plan.domain[members.lot]) * nodes + node
            size = (members.ends.size - 1) * domains * nodes
            found = np.bincount(place, weight - upper, size) + np.bincount(place + 1, upper, size)
            return found.reshape(-1, domains, nodes).astype(np.float32)

        if plan.key not in self._histograms:
            while sum(known.size for known in self._histograms.values()) > _MOST_CACHED:
                self._histograms.popitem()
            parts = self._scan(plan.lots, read)
            self._histograms[plan.key] = np.array([np.concatenate(chain) for chain in parts])
        return self._histograms[plan.key]
