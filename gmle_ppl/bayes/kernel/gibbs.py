"""One blocked Gibbs sweep over G, given the allocations."""

from collections.abc import Callable
from math import cos, exp, lgamma, log, log1p, pi, sin, sqrt
from typing import Any

from numpy.random import Generator

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import given_log_likelihood
from gmle_ppl.bayes.kernel.compiling import compiled, spliced, vectorised
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Workspace
from gmle_ppl.bayes.kernel.mixture import concentration_of
from gmle_ppl.bayes.kernel.numerics import binomial, exponential, gamma, normal

_MOST_SHRINKS = 200
_POISSON_TRIALS = 2.0**52  # a binomial with so many trials is Poisson, to rounding error


@spliced
def sweep(form: Form, position: FloatArray, work: Workspace, filled: int, rng: Generator) -> None:
    """Update `position` in place. The workspace must be up to date before, and is stale after.

    The sticks and the empty atoms are summed out while the labels and hyperparameters move, and
    are redrawn afterwards.
    """
    _, atoms, hypers, members, given = work
    _link_members(members, filled, atoms)
    rate_spread, p_spread = exp(hypers[at.RATE_SPREAD]), exp(hypers[at.P_SPREAD])
    slope = hypers[at.SLOPE]
    p_variance = slope * slope + p_spread * p_spread
    for h in range(atoms.shape[1]):
        for link in range(2 if atoms[at.UNITS, h] else 0):
            if link == RATE:
                excess = atoms[at.LINK + P, h] - hypers[at.P_CENTRE]
                mean = hypers[at.RATE_CENTRE] + rate_spread * slope * excess / p_variance
                sd = rate_spread * p_spread / sqrt(p_variance)
            else:
                z = (atoms[at.LINK + RATE, h] - hypers[at.RATE_CENTRE]) / rate_spread
                mean, sd = hypers[at.P_CENTRE] + slope * z, p_spread
            family, old = form.families[link], atoms[at.LINK + link, h]
            size = _gather(work, int(atoms[at.ATOM_SCORE, h]), link, family == at.POISSON)
            atoms[at.LINK + link, h] = _slice_link(old, mean, sd, (given, size, family), rng)
    _redraw_rest(form, position, hypers, atoms, rng)


@compiled
def draw_unseen(table: FloatArray, rng: Generator) -> None:
    """Replace the expected number of unseen people by a negative binomial draw."""
    last, people = table.shape[1] - 1, 0.0
    for c in range(last):
        people += table[at.COUNT, c]
    expected = gamma(people, rng) * table[at.COUNT, last] / people
    chance = expected / _POISSON_TRIALS
    table[at.COUNT, last] = binomial(_POISSON_TRIALS, chance if chance < 1 else 1.0, rng)


@compiled
def _link_members(members: IntArray, filled: int, atoms: FloatArray) -> None:
    """Count each component's units, and chain its members from the last, kept as its score."""
    for h in range(atoms.shape[1]):
        atoms[at.UNITS, h], atoms[at.ATOM_SCORE, h] = 0.0, -1.0
    for m in range(filled):
        h = members[m, at.COMPONENT]
        atoms[at.UNITS, h] += members[m, at.SIZE]
        members[m, at.EARLIER], atoms[at.ATOM_SCORE, h] = int(atoms[at.ATOM_SCORE, h]), m


@compiled
def _gather(work: Workspace, m: int, link: int, poisson: bool) -> int:
    """Lay out one link's likelihood over a chain of members, merging those with the same offset."""
    table, _, _, members, given = work
    size = 0
    while m >= 0:
        c, units = members[m, at.CELL], members[m, at.SIZE]
        m = members[m, at.EARLIER]
        exposure, offset = units * table[at.EXPOSURE + link, c], table[at.OFFSET + link, c]
        if not exposure:
            continue
        floor = table[at.FLOOR, c] if link == RATE else at.NO_FLOOR
        if poisson and floor == at.NO_FLOOR:
            exposure, offset = exposure * table[at.FACTOR + link, c], 0.0
        if (
            size == 0
            or offset != given[at.GIVEN_LINK, size - 1]
            or floor != given[at.GIVEN_FLOOR, size - 1]
        ):
            given[at.GIVEN_TOTAL, size] = given[at.GIVEN_EXPOSURE, size] = 0.0
            given[at.GIVEN_LINK, size], given[at.GIVEN_FLOOR, size] = offset, floor
            size += 1
        given[at.GIVEN_TOTAL, size - 1] += units * table[at.TOTAL + link, c]
        given[at.GIVEN_EXPOSURE, size - 1] += exposure
    return size


def _elliptical_slice(log_likelihood: Callable[..., float]) -> Callable[..., float]:
    """Build a tuning-free update of a number with a normal prior and this likelihood."""

    def update(value: float, mean: float, sd: float, context: Any, rng: Generator) -> float:
        other, angle = sd * normal(rng), 2 * pi * rng.random()
        low, high, level, proposal = angle - 2 * pi, angle, 0.0, value
        for attempt in range(_MOST_SHRINKS):
            height = log_likelihood(proposal, context)
            if attempt == 0:
                level = height - exponential(rng)
            elif height > level:
                return proposal
            else:
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()
            proposal = mean + (value - mean) * cos(angle) + other * sin(angle)
        return value

    return update


@vectorised
def _link_log_likelihood(link: float, context: Any) -> float:
    given, size, family = context
    return given_log_likelihood(link, given, size, family)


_slice_link = spliced(_elliptical_slice(_link_log_likelihood))


@compiled
def _redraw_rest(
    form: Form, position: FloatArray, hypers: FloatArray, atoms: FloatArray, rng: Generator
) -> None:
    """Given the occupied atoms, update the labels, hyperparameters, sticks and empty atoms."""
    ceiling, sticks, components = form.ceiling, at.HYPERS, atoms.shape[1]
    _swap_labels(atoms, concentration_of(hypers[at.CONCENTRATION], ceiling), rng)
    for j in range(at.HYPERS):
        mean, sd = form.prior[at.MEAN, j], form.prior[at.SD, j]
        if sd > 0:
            hypers[j] = _slice_hyper(hypers[j], mean, sd, (j, hypers, atoms, ceiling), rng)
            position[j] = (hypers[j] - mean) / sd
        else:
            position[j] = normal(rng)
    concentration, later = concentration_of(hypers[at.CONCENTRATION], ceiling), 0.0
    rate_spread, p_spread = exp(hypers[at.RATE_SPREAD]), exp(hypers[at.P_SPREAD])
    for h in range(components - 1, -1, -1):
        units = atoms[at.UNITS, h]
        if h < components - 1:
            # The stick is Beta(1 + units, concentration + later). A factor of that draw is
            # exponential on this scale, so a tiny shape cannot underflow.
            decay = exponential(rng) / (concentration + later)
            if units:
                decay += log1p(gamma(units, rng) / gamma(concentration + later + 1, rng))
            position[sticks + h] = log(decay * concentration)
        later += units
        if units:
            z = (atoms[at.LINK + RATE, h] - hypers[at.RATE_CENTRE]) / rate_spread
            e = (atoms[at.LINK + P, h] - hypers[at.P_CENTRE] - hypers[at.SLOPE] * z) / p_spread
        else:
            z, e = normal(rng), normal(rng)
        position[sticks + components - 1 + h], position[sticks + 2 * components - 1 + h] = z, e


@compiled
def _swap_labels(atoms: FloatArray, concentration: float, rng: Generator) -> None:
    """Offer each component a swap with a later one."""
    last = atoms.shape[1] - 1
    after = atoms[at.UNITS, last]
    for h in range(last - 1, -1, -1):
        # Near swaps are accepted most, but a long row of sticks needs far ones to mix.
        other = h + int(exp(log(last - h + 1 - 1e-9) * rng.random()))
        here, there = atoms[at.UNITS, h], atoms[at.UNITS, other]
        ratio, tail = 1.0, concentration + after
        for j in range(h + 1, other + 1 if other < last else last):
            ratio *= tail / (tail + (here - there))
            tail -= atoms[at.UNITS, j]
        if other == last:
            ratio *= exp(_last_stick(here, concentration) - _last_stick(there, concentration))
        if rng.random() < ratio:
            for row in range(at.ATOM_FIELDS):
                atoms[row, h], atoms[row, other] = atoms[row, other], atoms[row, h]
            after += here - there
        after += atoms[at.UNITS, h]


@compiled
def _last_stick(units: float, concentration: float) -> float:
    return lgamma(concentration + units) - lgamma(1 + units)


@compiled
def _hyper_log_likelihood(value: float, context: Any) -> float:
    j, hypers, atoms, ceiling = context
    last = atoms.shape[1] - 1
    if j == at.CONCENTRATION:
        concentration, later = concentration_of(value, ceiling), atoms[at.UNITS, last]
        total = _last_stick(later, concentration)
        for h in range(last - 1, -1, -1):
            later += atoms[at.UNITS, h]
            if later > 0:
                total -= log(1 + later / concentration)
        return total - lgamma(concentration + later)
    hypers[j] = value
    rate_spread, p_spread = exp(hypers[at.RATE_SPREAD]), exp(hypers[at.P_SPREAD])
    total = 0.0
    for h in range(last + 1):
        if atoms[at.UNITS, h]:
            z = (atoms[at.LINK + RATE, h] - hypers[at.RATE_CENTRE]) / rate_spread
            e = (atoms[at.LINK + P, h] - hypers[at.P_CENTRE] - hypers[at.SLOPE] * z) / p_spread
            total -= (z * z + e * e) / 2 + hypers[at.RATE_SPREAD] + hypers[at.P_SPREAD]
    return total


_slice_hyper = compiled(_elliptical_slice(_hyper_log_likelihood))
