"""One blocked Gibbs sweep: allocate each cell's units, then redraw everything given the tally."""

from collections.abc import Callable
from math import cos, exp, lgamma, log, log1p, pi, sin, sqrt
from typing import Any

from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import compiled
from gmle_ppl.bayes.kernel.density import clear, count_units, unseen_per_seen
from gmle_ppl.bayes.kernel.state import (
    CONCENTRATION,
    HYPERS,
    P_CENTRE,
    P_SPREAD,
    RATE_CENTRE,
    RATE_SPREAD,
    SLOPE,
    Membership,
    Mixture,
    Tally,
    Workspace,
    component_starts,
)
from gmle_ppl.bayes.problem import Problem

_ONE_BY_ONE = 8  # below this many units, a categorical draw each beats a binomial a component
_MOST_SHRINKS = 200


@compiled
def sweep(problem: Problem, position: FloatArray, work: Workspace, rng: Generator) -> None:
    """Update `position` in place. The workspace must be up to date before, and is stale after.

    The sticks and the empty atoms are summed out while the labels and hyperparameters move, and
    are redrawn afterwards.
    """
    mixture, tally = work.mixture, work.tally
    _allocate(problem, work.membership, tally, rng)
    _draw_occupied_atoms(problem, mixture, tally, rng)
    _swap_labels(mixture, exp(min(mixture.hyper[CONCENTRATION], problem.ceiling)), tally.units, rng)
    for j in range(HYPERS):
        mean, sd = problem.hyper_mean[j], problem.hyper_sd[j]
        if sd > 0:
            context = (j, mixture, tally.units, problem.ceiling)
            value = _slice_hyper(mixture.hyper[j], mean, sd, context, rng)
            mixture.hyper[j], position[j] = value, (value - mean) / sd
        else:
            position[j] = rng.standard_normal()
    _draw_sticks(position, min(mixture.hyper[CONCENTRATION], problem.ceiling), tally.units, rng)
    _store_atoms(position, mixture, tally.units, rng)
    if problem.sized:
        position[component_starts(position, tally.units.size)[0] - 1] = rng.standard_normal()


@compiled
def _allocate(problem: Problem, membership: Membership, tally: Tally, rng: Generator) -> None:
    """Draw one multinomial a cell. Truncated data first get their number of unseen people."""
    clear(tally)
    odds = membership.odds
    cells, components = odds.shape
    for c in range(cells):
        left = int(problem.counts[c] + 0.5)
        if problem.truncated and c == cells - 1:
            expected = rng.standard_gamma(count_units(problem)) * unseen_per_seen(membership)
            left = rng.poisson(expected)
        g, first, mass = problem.group[c], 0, membership.total[c]
        while left > 0:
            h = first
            if left >= _ONE_BY_ONE and h < components - 1:
                chance = odds[c, h] / mass
                units = 0 if chance == 0 else rng.binomial(left, chance if 0 < chance < 1 else 1.0)
                first, mass = h + 1, mass - odds[c, h]
            else:
                units = left if h == components - 1 else 1
                threshold = rng.random() * mass - odds[c, h]
                while threshold > 0 and h < components - 1:
                    h += 1
                    threshold -= odds[c, h]
            left -= units
            tally.units[h] += units
            tally.successes[g, h] += units * problem.successes[c]
            tally.trials[g, h] += units * problem.trials[c]
            tally.exposure[g, h] += units * problem.exposure[c]


def _elliptical_slice(log_likelihood: Callable[..., float]) -> Any:
    """Build a tuning-free update of a number with a normal prior and this likelihood."""

    @compiled
    def update(value: float, mean: float, sd: float, context: Any, rng: Generator) -> float:
        level = log_likelihood(value, context) - rng.standard_exponential()
        other = sd * rng.standard_normal()
        angle = 2 * pi * rng.random()
        low, high = angle - 2 * pi, angle
        for _ in range(_MOST_SHRINKS):
            proposal = mean + (value - mean) * cos(angle) + other * sin(angle)
            if log_likelihood(proposal, context) > level:
                return proposal
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
        return value

    return update


@compiled
def _link_log_likelihood(link: float, context: Any) -> float:
    events, chances, shift, h, poisson = context
    value = 0.0
    for g in range(shift.size):
        if chances[g, h] > 0:
            odds = exp(link + shift[g])
            value += events[g, h] * link - chances[g, h] * (odds if poisson else log(1 + odds))
    return value


_slice_link = _elliptical_slice(_link_log_likelihood)


@compiled
def _draw_occupied_atoms(problem: Problem, mixture: Mixture, tally: Tally, rng: Generator) -> None:
    hyper = mixture.hyper
    rate_spread, p_spread = exp(hyper[RATE_SPREAD]), exp(hyper[P_SPREAD])
    p_variance = hyper[SLOPE] ** 2 + p_spread**2
    for h in range(tally.units.size):
        if tally.units[h] == 0:
            continue
        p_excess = mixture.p_link[h] - hyper[P_CENTRE]
        mixture.rate_link[h] = _slice_link(
            mixture.rate_link[h],
            hyper[RATE_CENTRE] + rate_spread * hyper[SLOPE] * p_excess / p_variance,
            rate_spread * p_spread / sqrt(p_variance),
            (tally.trials, tally.exposure, mixture.rate_shift, h, problem.poisson),
            rng,
        )
        z = (mixture.rate_link[h] - hyper[RATE_CENTRE]) / rate_spread
        mixture.p_link[h] = _slice_link(
            mixture.p_link[h],
            hyper[P_CENTRE] + hyper[SLOPE] * z,
            p_spread,
            (tally.successes, tally.trials, mixture.p_shift, h, bool(0)),
            rng,
        )


@compiled
def _swap_labels(mixture: Mixture, concentration: float, units: FloatArray, rng: Generator) -> None:
    """Offer each component a swap with a later one. Of the tally, only `units` stays valid."""
    last = units.size - 1
    rate_link, p_link = mixture.rate_link, mixture.p_link
    after = units[last]
    for h in range(last - 1, -1, -1):
        # Near swaps are accepted most, but a long row of sticks needs far ones to mix.
        other = min(h + int((last - h + 1) ** rng.random()), last)
        here, there = units[h], units[other]
        ratio, tail = 1.0, concentration + after
        for j in range(h + 1, min(other + 1, last)):
            ratio *= tail / (tail + (here - there))
            tail -= units[j]
        if other == last:
            ratio *= exp(_last_stick(here, concentration) - _last_stick(there, concentration))
        if rng.random() < ratio:
            units[h], units[other] = there, here
            rate_link[h], rate_link[other] = rate_link[other], rate_link[h]
            p_link[h], p_link[other] = p_link[other], p_link[h]
            after += here - there
        after += units[h]


@compiled
def _last_stick(units: float, concentration: float) -> float:
    return lgamma(concentration + units) - lgamma(1 + units)


@compiled
def _hyper_log_likelihood(value: float, context: Any) -> float:
    j, mixture, units, ceiling = context
    if j == CONCENTRATION:
        concentration, later = exp(min(value, ceiling)), units[-1]
        total = _last_stick(later, concentration)
        for h in range(units.size - 2, -1, -1):
            later += units[h]
            if later > 0:
                total -= log(1 + later / concentration)
        return total - lgamma(concentration + later)
    hyper = mixture.hyper
    hyper[j] = value
    rate_spread, p_spread = exp(hyper[RATE_SPREAD]), exp(hyper[P_SPREAD])
    total = 0.0
    for h in range(units.size):
        if units[h] > 0:
            z = (mixture.rate_link[h] - hyper[RATE_CENTRE]) / rate_spread
            e = (mixture.p_link[h] - hyper[P_CENTRE] - hyper[SLOPE] * z) / p_spread
            total -= (z * z + e * e) / 2 + hyper[RATE_SPREAD] + hyper[P_SPREAD]
    return total


_slice_hyper = _elliptical_slice(_hyper_log_likelihood)


@compiled
def _draw_sticks(
    position: FloatArray, log_concentration: float, units: FloatArray, rng: Generator
) -> None:
    """Draw each stick from Beta(1 + its units, concentration + later units)."""
    sticks = component_starts(position, units.size)[0]
    later = units[-1]
    for h in range(units.size - 2, -1, -1):
        shape = exp(log_concentration) + later
        # A factor of the beta draw is exponential on this scale, so a tiny shape cannot underflow.
        decay = rng.standard_exponential() / shape
        if units[h] > 0:
            decay += log1p(rng.standard_gamma(units[h]) / rng.standard_gamma(shape + 1))
        position[sticks + h] = log(decay) + log_concentration
        later += units[h]


@compiled
def _store_atoms(position: FloatArray, mixture: Mixture, units: FloatArray, rng: Generator) -> None:
    """Write the occupied atoms as standard scores, and draw the empty ones from the prior."""
    _, rate_z, p_z = component_starts(position, units.size)
    hyper = mixture.hyper
    rate_spread, p_spread = exp(hyper[RATE_SPREAD]), exp(hyper[P_SPREAD])
    for h in range(units.size):
        if units[h] > 0:
            z = (mixture.rate_link[h] - hyper[RATE_CENTRE]) / rate_spread
            e = (mixture.p_link[h] - hyper[P_CENTRE] - hyper[SLOPE] * z) / p_spread
        else:
            z, e = rng.standard_normal(), rng.standard_normal()
        position[rate_z + h], position[p_z + h] = z, e
