"""The two compiled functions that Python calls."""

from math import exp, log

from numpy.random import Generator

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import allocate, mix, set_shifts
from gmle_ppl.bayes.kernel.compiling import entry_point
from gmle_ppl.bayes.kernel.gibbs import sweep
from gmle_ppl.bayes.kernel.hamiltonian import move
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Priors, Terms, Workspace

_TARGET_ACCEPTANCE = 0.8


@entry_point
def advance(
    priors: Priors,
    terms: Terms,
    form: Form,
    position: FloatArray,
    work: Workspace,
    dynamics: FloatArray,
    whitening: FloatArray,
    step: float,
    leaps: int,
    tuning: bool,
    rng: Generator,
    draws: FloatArray,
) -> float:
    """Fill each row of `draws` with a position and a chance of acceptance. Return the new step."""
    for draw in range(draws.shape[0]):
        # The stiffest direction changes as components grow and merge, so the step varies too.
        size = step * (0.5 + rng.random())
        acceptance = move(
            priors, terms, form, position, work, dynamics, whitening, size, leaps, tuning, rng
        )
        if tuning:
            step *= exp(0.1 * (acceptance - _TARGET_ACCEPTANCE))
        sweep(priors, form, position, work, rng)
        for j in range(position.size):
            draws[draw, j] = position[j]
        draws[draw, position.size] = acceptance
    return step


@entry_point
def revisit(
    terms: Terms,
    form: Form,
    values: FloatArray,
    atoms: FloatArray,
    table: FloatArray,
    members: IntArray,
    rng: Generator,
    ends: IntArray,
    cells: IntArray,
    found: FloatArray,
    means: FloatArray,
    log_likelihood: FloatArray,
) -> None:
    """Allocate a table's units under each of some draws of `values` and `atoms`.

    The members of all draws go end to end, as `cells`, and in `found` as the odds of their rate,
    their p, and their number. By draw and cell, mean p is added to `means`, and `log_likelihood`
    is set if it has any columns.
    """
    # Literals here would make Numba compile `mix` once more.
    size, first, scores = table.shape[1], int(0), bool(0)  # noqa: RUF046, UP018
    for draw in range(values.shape[0]):
        mixture, start = atoms[draw], ends[draw]
        if terms.loading.size:
            set_shifts(terms, values[draw], table, size)
        mix(table, first, size, mixture, mixture.shape[1], form, scores)
        for c in range(log_likelihood.shape[1]):
            log_likelihood[draw, c] = table[at.PEAK, c] + log(table[at.TOTAL, c])
        filled = allocate(table, members, rng)
        for m in range(filled):
            c, h = members[m, at.CELL], members[m, at.COMPONENT]
            cells[start + m], found[2, start + m] = c, members[m, at.SIZE]
            found[RATE, start + m] = mixture[at.ATOM_ODDS + RATE, h] * table[at.FACTOR + RATE, c]
            odds = mixture[at.ATOM_ODDS + P, h] * table[at.FACTOR + P, c]
            found[P, start + m] = p = odds / (1 + odds)
            means[draw, c] += p * members[m, at.SIZE] / table[at.COUNT, c]
        ends[draw + 1] = start + filled
