"""A Hamiltonian move of G given the effects, with the allocations summed out.

Given its allocations, G is known to within 1 / sqrt(n), so Gibbs sweeps alone need about n steps
to cross the posterior. This move needs about sqrt(n).
"""

from math import exp, expm1, log
from typing import Any

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import mix
from gmle_ppl.bayes.kernel.compiling import compiled, spliced
from gmle_ppl.bayes.kernel.hamiltonian import hamiltonian_move
from gmle_ppl.bayes.kernel.layout import RATE, Form, P


@spliced
def mixture_density(context: Any, position: FloatArray, gradient: FloatArray, exact: bool) -> float:
    """Set the gradient. If `exact`, also bring the table up to date and return the log density.

    The gradient comes from the pools, if there are any, and unless `exact` it leaves out the last,
    negligible, components. The move stays exact under such forces, since the density that accepts
    it is exact.
    """
    form, work, pools, pooled, tuning = context
    table, atoms, hypers = work.table, work.atoms, work.hypers
    value, components = _unpack(form, position, hypers, atoms), atoms.shape[1]
    while not exact and components > 1 and atoms[at.LOG_WEIGHT, components - 1] < form.negligible:
        components -= 1
    cells = table.shape[1] - form.truncated
    if form.truncated:
        table[at.COUNT, cells] = 1.0
    # One call serves the unseen people, the cells and the pools, so that it is inlined once.
    for part in range(3):
        source, start, stop = table, 0, cells if exact or not pooled else 0
        if part == 0:
            start, stop = cells, table.shape[1]
        elif part == 2:
            source, stop = pools, pooled
        found = mix(source, start, stop, atoms, components, form, part == 2 or not pooled)
        # Shorter steps cannot lessen the pools' error, so tuning does not count it.
        if part == (2 if pooled and tuning else 1):
            value += found
        elif part == 0 and form.truncated:
            value += _add_unseen(table, found, atoms)
    _set_gradient(form, position, hypers, atoms, gradient)
    return value


@compiled
def _unpack(form: Form, position: FloatArray, hypers: FloatArray, atoms: FloatArray) -> float:
    """Compute G, and return its log prior density."""
    value, components = 0.0, atoms.shape[1]
    for j in range(at.HYPERS):
        hypers[j] = form.prior[at.MEAN, j] + form.prior[at.SD, j] * position[j]
        value -= position[j] * position[j] / 2
    rate_spread, p_spread = exp(hypers[at.RATE_SPREAD]), exp(hypers[at.P_SPREAD])
    concentration, log_remaining = concentration_of(hypers[at.CONCENTRATION], form.ceiling), 0.0
    for h in range(components):
        atoms[at.LOG_WEIGHT, h] = log_remaining
        if h < components - 1:
            stick = exp(position[at.HYPERS + h])
            atoms[at.DECAY, h] = decay = stick / concentration
            atoms[at.LOG_WEIGHT, h] += log(-expm1(-decay))
            log_remaining -= decay
            value += position[at.HYPERS + h] - stick
        z = position[at.HYPERS + components - 1 + h]
        e = position[at.HYPERS + 2 * components - 1 + h]
        u = hypers[at.RATE_CENTRE] + rate_spread * z
        v = hypers[at.P_CENTRE] + hypers[at.SLOPE] * z + p_spread * e
        odds_link = 0.0 if form.families[P] == at.NORMAL else v
        atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h] = u, exp(u)
        atoms[at.LINK + P, h], atoms[at.ATOM_ODDS + P, h] = v, exp(odds_link)
        atoms[at.UNITS, h] = atoms[at.ATOM_SCORE + RATE, h] = atoms[at.ATOM_SCORE + P, h] = 0.0
        in_range = u < at.FURTHEST_LINK and odds_link < at.FURTHEST_LINK
        value -= (z * z + e * e) / 2 if in_range else np.nan
    return value


@compiled
def concentration_of(logarithm: float, ceiling: float) -> float:
    """Return the concentration, held under its ceiling."""
    return exp(logarithm if logarithm < ceiling else ceiling)


@compiled
def _add_unseen(table: FloatArray, log_unseen: float, atoms: FloatArray) -> float:
    """Scale one unseen person's sums up to the expected number, which becomes the last count."""
    last, people = table.shape[1] - 1, 0.0
    for c in range(last):
        people += table[at.COUNT, c]
    seen = 1e-12 - expm1(log_unseen if log_unseen < 0 else 0.0)
    table[at.COUNT, last] = unseen = people * exp(log_unseen) / seen
    for h in range(atoms.shape[1]):
        atoms[at.UNITS, h] *= unseen
        atoms[at.ATOM_SCORE + RATE, h] *= unseen
    return -people * log(seen)


@compiled
def _set_gradient(
    form: Form, position: FloatArray, hypers: FloatArray, atoms: FloatArray, gradient: FloatArray
) -> None:
    """The gradient is the complete-data score at the expected allocation."""
    components, later = atoms.shape[1], 0.0
    rate_spread, p_spread = exp(hypers[at.RATE_SPREAD]), exp(hypers[at.P_SPREAD])
    for j in range(at.HYPERS):
        gradient[j] = 0.0
    for h in range(components - 1, -1, -1):
        first, second = at.HYPERS + components - 1 + h, at.HYPERS + 2 * components - 1 + h
        z, e = position[first], position[second]
        rate_score, p_score = atoms[at.ATOM_SCORE + RATE, h], atoms[at.ATOM_SCORE + P, h]
        gradient[at.RATE_CENTRE] += rate_score
        gradient[at.P_CENTRE] += p_score
        gradient[at.RATE_SPREAD] += rate_score * rate_spread * z
        gradient[at.P_SPREAD] += p_score * p_spread * e
        gradient[at.SLOPE] += p_score * z
        gradient[first] = rate_score * rate_spread + p_score * hypers[at.SLOPE] - z
        gradient[second] = p_score * p_spread - e
        if h < components - 1:
            decay = atoms[at.DECAY, h]
            score = decay * (atoms[at.UNITS, h] / expm1(decay) - later)
            gradient[at.HYPERS + h] = score + 1 - exp(position[at.HYPERS + h])
            if hypers[at.CONCENTRATION] < form.ceiling:
                gradient[at.CONCENTRATION] -= score
        later += atoms[at.UNITS, h]
    for j in range(at.HYPERS):
        gradient[j] = gradient[j] * form.prior[at.SD, j] - position[j]


move_mixture = hamiltonian_move(mixture_density)
