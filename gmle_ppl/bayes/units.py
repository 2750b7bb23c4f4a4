"""Draw the units' rates and p under draws of G and of the effects."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, P
from gmle_ppl.bayes.problem import Mixtures, Problem
from gmle_ppl.bayes.targets import Members, Targets, UnitGroups
from gmle_ppl.grouping import group_index
from gmle_ppl.target import Target

_MEMBERS_AT_ONCE = 250_000


def unit_groups(problem: Problem, target: Target) -> tuple[UnitGroups, IntArray]:
    """Return `UnitGroups.of` a target. Under G alone, only offsets and floors tell units apart."""
    if target.at_hand:
        return UnitGroups.of(target, problem.row_of_unit)
    codes = [codes.astype(np.int64) for each in problem.regressions for codes in each.codes]
    return UnitGroups.of(target, group_index([problem.floors, *codes])[problem.row_of_unit])


def unit_stream(seed: int, chain: int) -> np.random.Generator:
    """Return one chain's random numbers for drawing the units, from the start."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(chain,)))


class Allocator:
    """Draws the atoms of so many `counts` of units in some `rows`, given their data in `links`."""

    def __init__(
        self,
        problem: Problem,
        components: int,
        rows: IntArray,
        counts: FloatArray,
        links: tuple[int, ...] = (RATE, P),
    ) -> None:
        self._problem, self._rows, self._counts = problem, rows, counts
        self._arrays = _, _, table, members = problem.for_kernel(components, rows, counts)
        self._most = len(members)
        for link in {RATE, P} - set(links):
            table[[at.TOTAL + link, at.EXPOSURE + link]] = 0

    def stretches(
        self, mixtures: Mixtures, rng: np.random.Generator, at_hand: bool = True
    ) -> Iterator[Members]:
        """Yield the members under a few draws at a time. Unless `at_hand`, they follow G."""
        draws, components = mixtures.weight.shape
        length = max(
            _MEMBERS_AT_ONCE // (self._most if at_hand else self._rows.size * components), 1
        )
        for start in range(0, draws, length):
            part = mixtures.select(slice(start, start + length))
            ends, group, (rate_link, p, units) = (
                self._allocate(part, rng, np.empty((len(part.weight), 0)))
                if at_hand
                else self._spread(part)
            )
            if not at_hand or self._problem.form.families[P] == at.NORMAL:
                p = self._problem.outcome.family.mean(p)
            yield Members(ends, group, units, p, partial(self._rates, rate_link, group))

    def log_likelihood(self, mixtures: Mixtures) -> FloatArray:
        """Return one unit's log-likelihood as the kernel has it, draws by rows."""
        found = np.empty((len(mixtures.weight), self._rows.size))
        self._allocate(mixtures, np.random.default_rng(0), found)
        return found

    def _rates(self, links: FloatArray, group: IntArray) -> Atoms:
        problem = self._problem
        rate = problem.response.family.mean(np.maximum(links, problem.floors[self._rows[group]]))
        return {"rate": np.maximum(rate, problem.sample.spec.min_rate)}

    def _spread(self, mixtures: Mixtures) -> tuple[IntArray, IntArray, FloatArray]:
        (draws, components), groups = mixtures.weight.shape, self._rows.size
        found = np.empty((3, draws, groups, components))
        for link, offsets in enumerate(self._problem.offsets(mixtures.effect, self._rows)):
            np.add(offsets[..., None], mixtures[1 + link][:, None], out=found[link])
        np.multiply(self._counts[:, None], mixtures.weight[:, None], out=found[2])
        group = np.tile(np.arange(groups).repeat(components), draws)
        return np.arange(draws + 1) * groups * components, group, found.reshape(3, -1)

    def _allocate(
        self, mixtures: Mixtures, rng: np.random.Generator, log_likelihood: FloatArray
    ) -> tuple[IntArray, IntArray, FloatArray]:
        from gmle_ppl.bayes.kernel.entry import revisit

        draws, components = mixtures.weight.shape
        atoms, room = np.zeros((draws, at.ATOM_FIELDS, components)), draws * self._most
        atoms[:, at.LOG_WEIGHT] = np.log(mixtures.weight.clip(1e-300))
        for link, links in ((RATE, mixtures.rate_link), (P, mixtures.p_link)):
            atoms[:, at.LINK + link] = links
            atoms[:, at.ATOM_ODDS + link] = np.exp(links.clip(max=at.FURTHEST_LINK))
        ends, group, found = np.zeros(draws + 1, int), np.empty(room, int), np.empty((3, room))
        effects = np.array(mixtures.effect, order="C")
        revisit(*self._arrays, atoms, effects, rng, ends, group, found, log_likelihood)
        return ends, group[: ends[-1]], found[:, : ends[-1]]


class MixtureTargets(Targets):
    """Targets under draws of G. `seed` fixes the units' draws, given their data in `links`."""

    def __init__(
        self, problem: Problem, mixtures: Mixtures, seed: int, links: tuple[int, ...] = (RATE, P)
    ) -> None:
        super().__init__(mixtures.shape, problem.row_of_unit)
        self.problem, self.mixtures, self._seed, self._links = problem, mixtures, seed, links

    def groups(self, target: Target) -> tuple[UnitGroups, IntArray]:
        return unit_groups(self.problem, target)

    def stretches(self, groups: UnitGroups, chain: int) -> Iterator[Members]:
        components, rows = self.mixtures.weight.shape[-1], self.kind[groups.unit]
        allocator = Allocator(self.problem, components, rows, groups.counts, self._links)
        rng = unit_stream(self._seed, chain)
        return allocator.stretches(self.mixtures.select(chain), rng, groups.at_hand)


class InformedTargets(Targets):
    """Targets under a model that has evidence on `mean_p` itself, such as a census.

    Units drawn given G and their own data ignore that evidence. The gap between the model's draws
    of the target and theirs is shared among them by linear regression.
    """

    def __init__(self, plain: MixtureTargets, mean_p: FloatArray) -> None:
        super().__init__(plain.shape, plain.kind)
        self._plain, self._mean_p, self._target = plain, mean_p, plain.problem.sample.target

    @cached_property
    def _gaps_and_slopes(self) -> tuple[FloatArray, FloatArray]:
        plain, shares = self._plain, self._target.shares
        rows = plain.groups(Target(np.ones(shares.size)))[0]
        squares = plain.read(rows, lambda atoms: atoms["p"] ** 2).sums / (plain.count * rows.counts)
        covariance = shares * (squares[self.kind] - plain.unit_means() ** 2).clip(1e-300)
        return self._mean_p - plain.draws(self._target, 1)[..., 0], covariance / (
            shares @ covariance
        )

    def groups(self, target: Target) -> tuple[UnitGroups, IntArray]:
        return self._plain.groups(target)

    def unit_means(self) -> FloatArray:
        # Keeping each draw within its bounds held back a little of the gap.
        means = super().unit_means()
        return (
            means + (self._mean_p.mean() - self._target.average(means)) * self._gaps_and_slopes[1]
        )

    def stretches(self, groups: UnitGroups, chain: int) -> Iterator[Members]:
        (gaps, slopes), start = self._gaps_and_slopes, 0
        # Other groups have noise of their own, which gaps from the target's would only add to.
        if not np.array_equal(groups.counts, self.groups(self._target)[0].counts):
            gaps = np.full_like(gaps, gaps.mean())
        for members in self._plain.stretches(groups, chain):
            change = gaps[chain, start + members.draw] * slopes[groups.unit[members.group]]
            start += members.ends.size - 1
            p = members.p + change * groups.at_hand
            yield members._replace(p=p.clip(*self._plain.problem.sample.bounds["p"]))
