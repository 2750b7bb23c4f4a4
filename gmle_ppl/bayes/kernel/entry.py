"""The two compiled functions that Python calls."""

from math import log

from numpy.random import Generator

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import allocate, mix, pool
from gmle_ppl.bayes.kernel.compiling import entry_point
from gmle_ppl.bayes.kernel.gibbs import draw_unseen, sweep
from gmle_ppl.bayes.kernel.hamiltonian import copy
from gmle_ppl.bayes.kernel.layout import RATE, Form, Motion, P, Pools, Terms, Workspace
from gmle_ppl.bayes.kernel.mixture import move_mixture
from gmle_ppl.bayes.kernel.regression import move_regression, set_offsets


@entry_point
def advance(
    form: Form,
    terms: tuple[Terms, Terms],
    work: Workspace,
    pools: Pools,
    motions: tuple[Motion, Motion, Motion],
    position: FloatArray,
    tuning: bool,
    rng: Generator,
    draws: FloatArray,
) -> None:
    """Fill each row of `draws` with the next position, and the chance that G's move was accepted.

    The `motions` are those of the two links and of G. The table must have the present offsets.
    """
    table, components, motion = work.table, work.atoms.shape[1], motions[2]
    start, poisson = motion.dynamics[at.START], form.families[RATE] == at.POISSON
    for draw in range(draws.shape[0]):
        pooled = pool(table, pools, poisson) if pools.table.shape[1] else 0
        copy(position, start, start.size)
        context = (form, work, pools.table, pooled, tuning)
        draws[draw, position.size] = move_mixture(context, motion, components, tuning, rng)
        copy(start, position, start.size)
        if form.truncated:
            draw_unseen(table, rng)
        filled, first = allocate(table, work.members, rng), start.size
        for link in range(2):
            own, last = terms[link], first + motions[link].dynamics.shape[1] - 1
            scores, first = position[first:last], last
            if scores.size:
                move_regression(
                    form, work, filled, link, own, motions[link], position, scores, tuning, rng
                )
        sweep(form, position, work, filled, rng)
        copy(position, draws[draw], position.size)


@entry_point
def revisit(
    form: Form,
    terms: tuple[Terms, Terms],
    table: FloatArray,
    members: IntArray,
    atoms: FloatArray,
    effects: FloatArray,
    rng: Generator,
    ends: IntArray,
    cells: IntArray,
    found: FloatArray,
    log_likelihood: FloatArray,
) -> None:
    """Allocate a table's units under each of some draws of the `atoms` and `effects`.

    The members of all draws go end to end, as `cells`, and in `found` as the link of their rate,
    their p, and their number. `log_likelihood` is set by draw and cell, if it has any columns.
    """
    # Literals here would make Numba compile `mix` once more.
    size, first, scores = table.shape[1], int(0), bool(0)  # noqa: RUF046, UP018
    for draw in range(atoms.shape[0]):
        mixture, start, used = atoms[draw], ends[draw], 0
        for link in range(2):
            own = terms[link]
            for j in range(own.term_of.size):
                own.effects[at.EFFECT, j] = effects[draw, used + j]
            if own.term_of.size:
                set_offsets(own, link, table)
            used += own.term_of.size
        mix(table, first, size, mixture, mixture.shape[1], form, scores)
        for c in range(log_likelihood.shape[1]):
            log_likelihood[draw, c] = table[at.PEAK, c] + log(table[at.MASS, c])
        filled = allocate(table, members, rng)
        for m in range(filled):
            c, h = members[m, at.CELL], members[m, at.COMPONENT]
            cells[start + m], found[2, start + m] = c, members[m, at.SIZE]
            found[RATE, start + m] = mixture[at.LINK + RATE, h] + table[at.OFFSET + RATE, c]
            if form.families[P] == at.NORMAL:
                found[P, start + m] = mixture[at.LINK + P, h] + table[at.OFFSET + P, c]
            else:
                odds = mixture[at.ATOM_ODDS + P, h] * table[at.FACTOR + P, c]
                found[P, start + m] = odds / (1 + odds)
        ends[draw + 1] = start + filled
