"""Passes over a table of cells: their shifts, their likelihood, and their units' components."""

import numpy as np
from numpy import uint64
from numpy.random import Generator

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.compiling import compiled, vectorised
from gmle_ppl.bayes.kernel.elementary import exp_of_bounded, log_of_finite
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Terms
from gmle_ppl.bayes.kernel.variates import binomial

_BLOCK = 128  # cells whose odds fit in the fastest cache
_ONE_BY_ONE = 8  # below this many units, a categorical draw each beats a binomial a component
FURTHEST_LINK = 340.0
"""The exponentials of two such links can be multiplied without overflow."""


@compiled
def set_shifts(terms: Terms, values: FloatArray, table: FloatArray, p_cells: int) -> bool:
    """Set every cell's shift in the rate, and so many cells' in p. Return whether all are in range.

    `values` are as in `Workspace`.
    """
    codes, places, loading, levels = terms
    for level in range(levels.shape[1]):
        levels[RATE, level] = levels[P, level] = 0.0
    for i in range(loading.size):
        levels[places[i, 0], places[i, 1]] += loading[i] * values[places[i, 2]]
    for level in range(levels.shape[1]):
        levels[P, level] += values[at.COUPLING] * levels[RATE, level]
    in_range = True
    for link in range(2):
        cells = range(p_cells if link == P else table.shape[1])
        for c in cells:
            table[at.SHIFT + link, c] = levels[link, 0]
        for k in range(codes.shape[0]):
            for c in cells:
                table[at.SHIFT + link, c] += levels[link, codes[k, c]]
        for c in cells:
            in_range &= abs(table[at.SHIFT + link, c]) < FURTHEST_LINK
    return in_range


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

    With `scores`, also set the cells' scores, and add to the atoms' scores and units.
    """
    value, poisson, plain, bounded = 0.0, form.poisson, form.plain, 1.0 - form.poisson
    for block in range(start, stop, _BLOCK):
        # An unsigned index cannot count from the end, a case that would stop loops vectorising.
        cells = range(uint64(block), uint64(block + _BLOCK if block + _BLOCK < stop else stop))
        for c in cells:
            table[at.PEAK, c], table[at.TOTAL, c] = -np.inf, 0.0
            table[at.FACTOR + RATE, c] = exp_of_bounded(table[at.SHIFT + RATE, c])
            table[at.FACTOR + P, c] = exp_of_bounded(table[at.SHIFT + P, c])
        for h in range(components):
            row, log_weight = at.ODDS + h, atoms[at.LOG_WEIGHT, h]
            u, rate_odds = atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h]
            v, p_odds = atoms[at.LINK + P, h], atoms[at.ATOM_ODDS + P, h]
            # Without shifts, or without observations, a logarithm serves all cells or none.
            if not plain and block < form.seen:
                for c in cells:
                    term = log_of_finite(1 + p_odds * table[at.FACTOR + P, c])
                    t = table[at.EVENTS + P, c] * (v + table[at.SHIFT + P, c])
                    table[row, c] = log_weight + t - table[at.CHANCES + P, c] * term
            else:
                term = log_of_finite(1 + p_odds)
                for c in cells:
                    t = table[at.EVENTS + P, c] * v
                    table[row, c] = log_weight + t - table[at.CHANCES + P, c] * term
            term = log_of_finite(1 + rate_odds)
            for c in cells:
                t, odds = u + table[at.SHIFT, c], rate_odds * table[at.FACTOR, c]
                floor, floor_odds = table[at.FLOOR, c], table[at.FLOOR_ODDS, c]
                odds = floor_odds if t < floor else odds
                t = table[row, c] + table[at.EVENTS, c] * (floor if t < floor else t)
                odds = odds if poisson else term if plain else log_of_finite(1 + odds)
                table[row, c] = t = t - table[at.CHANCES, c] * odds
                peak = table[at.PEAK, c]
                table[at.PEAK, c] = t if t > peak else peak
        for h in range(components):
            for c in cells:
                odds = exp_of_bounded(table[at.ODDS + h, c] - table[at.PEAK, c])
                table[at.ODDS + h, c] = odds
                table[at.TOTAL, c] += odds
        for c in cells:
            value += table[at.COUNT, c] * (table[at.PEAK, c] + log_of_finite(table[at.TOTAL, c]))
            if scores:
                table[at.SCORE + RATE, c] = table[at.SCORE + P, c] = 0.0
        for h in range(components if scores else 0):
            u, rate_odds = atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h]
            p_odds = atoms[at.ATOM_ODDS + P, h]
            units = rate_total = p_total = 0.0
            for c in cells:
                rate, p = rate_odds * table[at.FACTOR, c], p_odds * table[at.FACTOR + P, c]
                # One division serves the chance of the component and both inverse links.
                rate_scale, p_scale = 1 + bounded * rate, 1 + p
                part = table[at.ODDS + h, c] / (table[at.TOTAL, c] * rate_scale * p_scale)
                rate = table[at.EVENTS, c] * rate_scale - table[at.CHANCES, c] * rate
                rate = 0.0 if u + table[at.SHIFT, c] < table[at.FLOOR, c] else part * p_scale * rate
                p = table[at.EVENTS + P, c] * p_scale - table[at.CHANCES + P, c] * p
                p, count = part * rate_scale * p, table[at.COUNT, c]
                table[at.SCORE + RATE, c] += rate
                table[at.SCORE + P, c] += p
                units += count * part * rate_scale * p_scale
                rate_total += count * rate
                p_total += count * p
            atoms[at.UNITS, h] += units
            atoms[at.ATOM_SCORE + RATE, h] += rate_total
            atoms[at.ATOM_SCORE + P, h] += p_total
    return value


@compiled
def allocate(table: FloatArray, members: IntArray, rng: Generator) -> int:
    """Draw one multinomial a cell, and return the number of `members` that this fills."""
    last, filled = table.shape[0] - at.ODDS - 1, 0
    for c in range(table.shape[1]):
        left, first, mass, own = table[at.COUNT, c], 0, table[at.TOTAL, c], filled
        while left > 0:
            h, odds = first, table[at.ODDS + first, c]
            if h == last:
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
