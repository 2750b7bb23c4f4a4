"""Passes over a table of cells: their likelihood under G, their pools, and their allocation."""

import numpy as np
from numpy import uint64
from numpy.random import Generator

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.compiling import compiled, vectorised
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Pools
from gmle_ppl.bayes.kernel.numerics import binomial, exp_of_bounded, log_of_finite

_BLOCK = 128  # cells whose odds fit in the fastest cache
_ONE_BY_ONE = 8  # below this many units, a categorical draw each beats a binomial a component
_SCRAMBLE = 0x5851F42D4C957F2D  # Knuth's multiplier


@vectorised
def mix(
    table: FloatArray,
    start: int,
    stop: int,
    atoms: FloatArray,
    components: int,
    form: Form,
    scores: bool,
) -> float:
    """Fill in the odds of some cells in the first `components`, and return their log-likelihood.

    With `scores`, also add to the atoms' scores and units.
    """
    poisson, normal = form.families[RATE] == at.POISSON, form.families[P] == at.NORMAL
    value, plain = 0.0, form.plain
    for block in range(start, stop, _BLOCK):
        # An unsigned index cannot count from the end, a case that would stop loops vectorising.
        cells = range(uint64(block), uint64(block + _BLOCK if block + _BLOCK < stop else stop))
        for c in cells:
            table[at.PEAK, c], table[at.MASS, c] = -np.inf, 0.0
        for h in range(components):
            row, log_weight = at.ODDS + h, atoms[at.LOG_WEIGHT, h]
            u, rate_odds = atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h]
            v, p_odds = atoms[at.LINK + P, h], atoms[at.ATOM_ODDS + P, h]
            # Each case has a loop of its own, since a vector would compute both sides of a branch.
            if poisson and not form.floored:
                for c in cells:
                    t = table[at.TOTAL, c] * (u + table[at.OFFSET, c])
                    expected = table[at.EXPOSURE, c] * table[at.FACTOR, c] * rate_odds
                    table[row, c] = log_weight + t - expected
            elif plain:
                cumulant = log_of_finite(1 + rate_odds)
                for c in cells:
                    t = table[at.TOTAL, c] * u - table[at.EXPOSURE, c] * cumulant
                    table[row, c] = log_weight + t
            else:
                for c in cells:
                    t, odds = u + table[at.OFFSET, c], rate_odds * table[at.FACTOR, c]
                    floor, floor_odds = table[at.FLOOR, c], table[at.FLOOR_ODDS, c]
                    odds = floor_odds if t < floor else odds
                    t = table[at.TOTAL, c] * (floor if t < floor else t)
                    cumulant = odds if poisson else log_of_finite(1 + odds)
                    table[row, c] = log_weight + t - table[at.EXPOSURE, c] * cumulant
            if block < form.seen and (normal or plain):
                cumulant = log_of_finite(1 + p_odds)
                for c in cells:
                    t = v + table[at.OFFSET + P, c]
                    lost = table[at.EXPOSURE + P, c] * (t * t / 2 if normal else cumulant)
                    table[row, c] += table[at.TOTAL + P, c] * t - lost
            elif block < form.seen:
                for c in cells:
                    cumulant = log_of_finite(1 + p_odds * table[at.FACTOR + P, c])
                    t = table[at.TOTAL + P, c] * (v + table[at.OFFSET + P, c])
                    table[row, c] += t - table[at.EXPOSURE + P, c] * cumulant
            for c in cells:
                t, peak = table[row, c], table[at.PEAK, c]
                table[at.PEAK, c] = t if t > peak else peak
        for h in range(components):
            for c in cells:
                odds = exp_of_bounded(table[at.ODDS + h, c] - table[at.PEAK, c])
                table[at.ODDS + h, c] = odds
                table[at.MASS, c] += odds
        for c in cells:
            value += table[at.COUNT, c] * (table[at.PEAK, c] + log_of_finite(table[at.MASS, c]))
        for h in range(components if scores else 0):
            u, rate_odds = atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h]
            v, p_odds = atoms[at.LINK + P, h], atoms[at.ATOM_ODDS + P, h]
            units = rate_score = p_score = 0.0
            for c in cells:
                rate = rate_odds * table[at.FACTOR, c]
                p = v + table[at.OFFSET + P, c] if normal else p_odds * table[at.FACTOR + P, c]
                # One division serves the chance of the component and both inverse links.
                rate_scale, p_scale = 1.0 if poisson else 1 + rate, 1.0 if normal else 1 + p
                part = table[at.COUNT, c] * table[at.ODDS + h, c]
                part /= table[at.MASS, c] * rate_scale * p_scale
                rate = table[at.TOTAL, c] * rate_scale - table[at.EXPOSURE, c] * rate
                p = table[at.TOTAL + P, c] * p_scale - table[at.EXPOSURE + P, c] * p
                floored = u + table[at.OFFSET, c] < table[at.FLOOR, c]
                units += part * rate_scale * p_scale
                rate_score += 0.0 if floored else part * p_scale * rate
                p_score += part * rate_scale * p
            atoms[at.UNITS, h] += units
            atoms[at.ATOM_SCORE + RATE, h] += rate_score
            atoms[at.ATOM_SCORE + P, h] += p_score
    return value


@compiled
def pool(table: FloatArray, pools: Pools, poisson: bool) -> int:
    """Merge the cells that are alike at their present offsets, and return the number of pools.

    A pool has its cells' mean statistics and offsets. A Poisson exposure keeps the expected count.
    """
    merged, kind, origin, fineness, slots = pools
    size, mask = 0, slots.shape[0] - 1
    for slot in range(mask + 1):
        slots[slot, 1] = -1
    for c in range(kind.size):
        key = kind[c] * _SCRAMBLE
        for link in range(2):
            step = (table[at.OFFSET + link, c] + origin[link, c]) * fineness[link, c]
            key = (key + int(np.rint(step))) * _SCRAMBLE
        slot = (key >> 32) & mask
        while slots[slot, 1] >= 0 and slots[slot, 0] != key:
            slot = (slot + 1) & mask
        if slots[slot, 1] < 0:
            slots[slot, 0], slots[slot, 1] = key, size
            for row in range(at.PEAK):
                merged[row, size] = table[row, c] if row in (at.FLOOR, at.FLOOR_ODDS) else 0.0
            size += 1
        j, count = slots[slot, 1], table[at.COUNT, c]
        merged[at.COUNT, j] += count
        merged[at.FACTOR, j] += count * table[at.EXPOSURE, c] * table[at.FACTOR, c]
        for row in range(at.FACTOR):
            merged[row, j] += count * table[row, c]
    for j in range(size):
        expected = merged[at.FACTOR, j]
        for row in range(at.FACTOR):
            merged[row, j] /= merged[at.COUNT, j]
        for link in range(2):
            merged[at.FACTOR + link, j] = exp_of_bounded(merged[at.OFFSET + link, j])
        if poisson:
            merged[at.EXPOSURE, j] = expected / (merged[at.COUNT, j] * merged[at.FACTOR, j])
    return size


@compiled
def allocate(table: FloatArray, members: IntArray, rng: Generator) -> int:
    """Draw one multinomial a cell, and return the number of `members` that this fills."""
    last, filled, cells = table.shape[0] - at.ODDS - 1, 0, range(uint64(table.shape[1]))
    # Most cells with offsets have one unit, and it is drawn without a branch.
    for c in cells:
        table[at.PEAK, c], table[at.PICK, c] = rng.random() * table[at.MASS, c], 0.0
    for h in range(last):
        for c in cells:
            table[at.PEAK, c] = threshold = table[at.PEAK, c] - table[at.ODDS + h, c]
            table[at.PICK, c] += 1.0 if threshold > 0 else 0.0
    for c in range(table.shape[1]):
        left, first, mass, own = table[at.COUNT, c], 0, table[at.MASS, c], filled
        while left > 0:
            h, odds = first, table[at.ODDS + first, c]
            if left == 1 and first == 0:
                h, units = int(table[at.PICK, c]), 1.0
            elif h == last:
                units = left
            elif left >= _ONE_BY_ONE:
                chance = odds / mass
                units = (
                    binomial(left, chance if 0 < chance < 1 else 1.0, rng) if odds > 1e-99 else 0.0
                )
                first, mass = h + 1, mass - odds
            else:
                units, threshold = 1.0, rng.random() * mass - odds
                while threshold > 0 and h < last:
                    h += 1
                    threshold -= table[at.ODDS + h, c]
            left -= units
            if units:
                if filled == own or members[filled - 1, at.COMPONENT] != h:
                    members[filled, at.CELL], members[filled, at.COMPONENT] = c, h
                    members[filled, at.SIZE] = 0
                    filled += 1
                members[filled - 1, at.SIZE] += int(units)
    return filled


@vectorised
def given_log_likelihood(shift: float, given: FloatArray, size: int, family: int) -> float:
    """Return one link's log-likelihood over some members, all shifted, and set their scores."""
    value = 0.0
    for m in range(uint64(size)):
        t, floor = given[at.GIVEN_LINK, m] + shift, given[at.GIVEN_FLOOR, m]
        floored = t < floor
        t = floor if floored else t
        if family == at.NORMAL:
            cumulant, mean = t * t / 2, t
        else:
            cumulant = mean = exp_of_bounded(t)
            t = t if t < at.FURTHEST_LINK else np.nan
            if family == at.BINOMIAL:
                cumulant, mean = log_of_finite(1 + mean), mean / (1 + mean)
        total, exposure = given[at.GIVEN_TOTAL, m], given[at.GIVEN_EXPOSURE, m]
        value += total * t - exposure * cumulant
        given[at.GIVEN_SCORE, m] = 0.0 if floored else total - exposure * mean
    return value
