"""A Hamiltonian move of one link's effects, spreads and centre, given the allocations.

Given its atom, a unit has one likelihood and not one for each component, and the links are
independent. The move's entries are the centre's score, the spreads' scores and the effects.
"""

from math import exp, log, log1p, sqrt
from typing import Any

from numpy import uint64
from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import given_log_likelihood
from gmle_ppl.bayes.kernel.compiling import compiled, spliced, vectorised
from gmle_ppl.bayes.kernel.hamiltonian import hamiltonian_move
from gmle_ppl.bayes.kernel.layout import RATE, Form, Motion, Terms, Workspace
from gmle_ppl.bayes.kernel.numerics import exp_of_bounded

# The outcome's effects matter more to a target, and cost less. One long move would carry them to
# the opposite side of their mean, which renews their sign but not their size.
_OUTCOME_MOVES = 3


@compiled
def _set_levels(terms: Terms) -> None:
    for level in range(terms.levels.size):
        terms.levels[level] = 0.0
    for i in range(terms.loading.size):
        effect = terms.effects[at.EFFECT, terms.places[i, 1]]
        terms.levels[terms.places[i, 0]] += terms.loading[i] * effect


@vectorised
def set_offsets(terms: Terms, link: int, table: FloatArray) -> None:
    """Set a table's offsets in one link from the terms' effects."""
    _set_levels(terms)
    cells = range(uint64(table.shape[1]))
    for c in cells:
        table[at.OFFSET + link, c] = terms.levels[0]
    for k in range(terms.codes.shape[0]):
        for c in cells:
            table[at.OFFSET + link, c] += terms.levels[terms.codes[k, c]]
    for c in cells:
        table[at.FACTOR + link, c] = exp_of_bounded(table[at.OFFSET + link, c])


@compiled
def _spread(terms: Terms, entries: FloatArray, j: int) -> tuple[float, float]:
    """Return an effect's spread, and the share of its prior variance that the data leave."""
    term = 1 + terms.term_of[j]
    spread = exp(terms.prior[at.MEAN, term] + terms.prior[at.SD, term] * entries[term])
    return spread, 1 / (1 + terms.effects[at.INFORMATION, j] * spread * spread)


@spliced
def regression_density(
    context: Any, entries: FloatArray, gradient: FloatArray, exact: bool
) -> float:
    """Set the gradient and the effects. If `exact`, return the log density."""
    terms, members, given, size, family = context
    codes, places, loading, prior, term_of, effects, levels = terms
    first, value, each = prior.shape[1], 0.0, range(uint64(size))
    for j in range(term_of.size):
        spread, kept = _spread(terms, entries, j)
        effects[at.EFFECT, j] = entries[first + j] * sqrt(kept) * spread
        effects[at.EFFECT_SCORE, j] = 0.0
    _set_levels(terms)
    for m in each:
        link, cell = given[at.GIVEN_ATOM, m], uint64(members[m, at.CELL])
        for k in range(codes.shape[0]):
            link += levels[codes[k, cell]]
        given[at.GIVEN_LINK, m] = link
    value += given_log_likelihood(levels[0] + prior[at.SD, 0] * entries[0], given, size, family)

    for level in range(levels.size):
        levels[level] = 0.0
    total = 0.0
    for m in each:
        score, cell = given[at.GIVEN_SCORE, m], uint64(members[m, at.CELL])
        total += score
        for k in range(codes.shape[0]):
            levels[codes[k, cell]] += score
    for j in range(first):
        gradient[j] = 0.0
    levels[0] = gradient[0] = total
    for i in range(loading.size):
        effects[at.EFFECT_SCORE, places[i, 1]] += loading[i] * levels[places[i, 0]]
    for j in range(term_of.size):
        spread, kept = _spread(terms, entries, j)
        z, tail = entries[first + j] * sqrt(kept), effects[at.TAIL, j]
        from_data = effects[at.EFFECT_SCORE, j] * spread
        score = from_data - (1 + tail) * z / (1 + tail * z * z)
        gradient[first + j] = score * sqrt(kept)
        gradient[1 + term_of[j]] += from_data * z - (1 - kept) * (score * z + 1)
        if exact:
            value += (log(kept) - ((1 + 1 / tail) * log1p(tail * z * z) if tail else z * z)) / 2
    for j in range(first):
        gradient[j] = gradient[j] * prior[at.SD, j] - entries[j]
        value -= entries[j] * entries[j] / 2
    return value


_move = hamiltonian_move(regression_density)


@compiled
def lay_out_members(form: Form, work: Workspace, filled: int, link: int, level: float) -> int:
    """Lay out one link's likelihood, with `level` taken off the atoms. Return its length."""
    table, atoms, _, members, given = work
    for m in range(filled):
        c, units = members[m, at.CELL], members[m, at.SIZE]
        if link != RATE and c >= form.seen:
            return m
        given[at.GIVEN_TOTAL, m] = units * table[at.TOTAL + link, c]
        given[at.GIVEN_EXPOSURE, m] = units * table[at.EXPOSURE + link, c]
        given[at.GIVEN_FLOOR, m] = table[at.FLOOR, c] if link == RATE else at.NO_FLOOR
        given[at.GIVEN_ATOM, m] = atoms[at.LINK + link, members[m, at.COMPONENT]] - level
    return filled


@spliced
def move_regression(
    form: Form,
    work: Workspace,
    filled: int,
    link: int,
    terms: Terms,
    motion: Motion,
    position: FloatArray,
    scores: FloatArray,
    tuning: bool,
    rng: Generator,
) -> None:
    """Update a link's `scores` and its centre in `position`, with the atoms and the offsets."""
    entries, first, centre = motion.dynamics[at.START], terms.prior.shape[1], at.RATE_CENTRE + link
    entries[0], level = position[centre], terms.prior[at.SD, 0] * position[centre]
    for j in range(1, entries.size):
        entries[j] = scores[j - 1]
        if j >= first:
            entries[j] /= sqrt(_spread(terms, entries, j - first)[1])
    size = lay_out_members(form, work, filled, link, level)
    for _ in range(1 if link == RATE else _OUTCOME_MOVES):
        _move((terms, work.members, work.given, size, form.families[link]), motion, 0, tuning, rng)
    for j in range(1, entries.size):
        scores[j - 1] = entries[j]
        if j >= first:
            scores[j - 1] *= sqrt(_spread(terms, entries, j - first)[1])
    position[centre], change = entries[0], terms.prior[at.SD, 0] * entries[0] - level
    work.hypers[centre] += change
    for h in range(work.atoms.shape[1]):
        work.atoms[at.LINK + link, h] += change
    set_offsets(terms, link, work.table)
