"""The posterior density with the allocations summed out, and its gradient."""

from math import exp, expm1, log, sqrt

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.cells import FURTHEST_LINK, mix, set_shifts
from gmle_ppl.bayes.kernel.compiling import compiled, spliced
from gmle_ppl.bayes.kernel.layout import RATE, Form, P, Priors, Terms, Workspace

_NODE_SPAN = 20.0  # in log expected count; an empty cell further below the largest says nothing


@spliced
def evaluate(
    priors: Priors,
    terms: Terms,
    form: Form,
    position: FloatArray,
    work: Workspace,
    gradient: FloatArray,
    exact: bool,
) -> float:
    """Set the gradient. If `exact`, also bring the table up to date and return the log density.

    An empty Poisson cell depends on one number, so where there are nodes the gradient of such
    cells is interpolated. Unless `exact`, it also leaves out the last, negligible, components. A
    Hamiltonian move stays exact under such forces, since the density that accepts it is exact.
    """
    table, nodes, atoms, values, _ = work
    cells, tabulated = table.shape[1], nodes.shape[1] > 0
    split = form.seen if tabulated or form.truncated else cells
    value = _unpack(priors, position, values, atoms)
    if terms.loading.size and not set_shifts(terms, values, table, form.seen):
        return np.nan
    components = atoms.shape[1]
    while not exact and components > 1 and atoms[at.LOG_WEIGHT, components - 1] < form.negligible:
        components -= 1
    if tabulated:
        _place_nodes(table, split, nodes)
    if form.truncated:
        table[at.COUNT, split] = 1.0
    # One call serves three stretches of cells, so that it is inlined once.
    for part in range(0 if split < cells else 1, 3 if exact and tabulated else 2):
        source, start, stop = table, (0 if part == 1 else split), (split if part == 1 else cells)
        stretch = form
        if part == 0 and tabulated:
            source, start, stop = nodes, 0, nodes.shape[1]
            stretch = Form(form.poisson, form.plain, 0, form.truncated, form.negligible)
        found = mix(source, start, stop, atoms, components, stretch, part < 2)
        if part > 0:
            value += found
        elif form.truncated:
            value += _add_unseen(table, found, atoms)
    if tabulated:
        _read_nodes(table, split, nodes)
    _set_gradient(priors, position, values, atoms, gradient)
    if terms.loading.size:
        _set_term_gradient(priors, terms, form.seen, position, values, table, gradient)
    return value


@compiled
def _unpack(priors: Priors, position: FloatArray, values: FloatArray, atoms: FloatArray) -> float:
    """Compute G and the effects, and return the log prior density."""
    normal, spread_of, information, ceiling = priors
    effects, sticks, components = normal.shape[1], values.size, atoms.shape[1]
    value = 0.0
    for j in range(effects):
        linear = normal[at.MEAN, j] + normal[at.SD, j] * position[j]
        values[j] = linear if j < at.SPREADS else exp(linear)
        value -= position[j] * position[j] / 2
    for j in range(effects, sticks):
        spread = values[spread_of[j - effects]]
        kept = 1 / (1 + information[j - effects] * spread * spread)
        values[j] = position[j] * spread * sqrt(kept)
        value += (log(kept) - position[j] * position[j] * kept) / 2

    log_concentration = values[at.CONCENTRATION] if values[at.CONCENTRATION] < ceiling else ceiling
    rate_spread, p_spread = exp(values[at.RATE_SPREAD]), exp(values[at.P_SPREAD])
    concentration, log_remaining = exp(log_concentration), 0.0
    for h in range(components):
        atoms[at.LOG_WEIGHT, h] = log_remaining
        if h < components - 1:
            stick = exp(position[sticks + h])
            atoms[at.DECAY, h] = decay = stick / concentration
            atoms[at.LOG_WEIGHT, h] += log(-expm1(-decay))
            log_remaining -= decay
            value += position[sticks + h] - stick
        z, e = position[sticks + components - 1 + h], position[sticks + 2 * components - 1 + h]
        u = values[at.RATE_CENTRE] + rate_spread * z
        v = values[at.P_CENTRE] + values[at.SLOPE] * z + p_spread * e
        atoms[at.LINK + RATE, h], atoms[at.ATOM_ODDS + RATE, h] = u, exp(u)
        atoms[at.LINK + P, h], atoms[at.ATOM_ODDS + P, h] = v, exp(v)
        atoms[at.UNITS, h] = atoms[at.ATOM_SCORE + RATE, h] = atoms[at.ATOM_SCORE + P, h] = 0.0
        value -= (z * z + e * e) / 2 if u < FURTHEST_LINK and v < FURTHEST_LINK else np.nan
    return value


@compiled
def _place_nodes(table: FloatArray, start: int, nodes: FloatArray) -> None:
    """Spread the empty cells over evenly spaced nodes. Their scores hold their places meanwhile."""
    top, last = -np.inf, nodes.shape[1] - 1
    for c in range(start, table.shape[1]):
        table[at.SCORE, c] = place = table[at.SHIFT, c] + table[at.LOG_CHANCES, c]
        top = place if place > top else top
    for j in range(last + 1):
        nodes[at.SHIFT, j], nodes[at.COUNT, j] = top - j * _NODE_SPAN / last, 0.0
    for c in range(start, table.shape[1]):
        place = (top - table[at.SCORE, c]) * (last / _NODE_SPAN)
        table[at.SCORE, c] = place = place if place < last - 1e-9 else last - 1e-9
        node = np.uint32(place)
        further = table[at.COUNT, c] * (place - node)
        nodes[at.COUNT, node] += table[at.COUNT, c] - further
        nodes[at.COUNT, node + 1] += further


@compiled
def _read_nodes(table: FloatArray, start: int, nodes: FloatArray) -> None:
    for c in range(start, table.shape[1]):
        j = np.uint32(table[at.SCORE, c])
        near, far = nodes[at.SCORE, j], nodes[at.SCORE, j + 1]
        table[at.SCORE, c] = near + (table[at.SCORE, c] - j) * (far - near)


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
    priors: Priors,
    position: FloatArray,
    values: FloatArray,
    atoms: FloatArray,
    gradient: FloatArray,
) -> None:
    """The part that concerns G: the complete-data score at the expected allocation."""
    sticks, components = values.size, atoms.shape[1]
    rate_spread, p_spread = exp(values[at.RATE_SPREAD]), exp(values[at.P_SPREAD])
    for j in range(sticks):
        gradient[j] = 0.0
    later = 0.0
    for h in range(components - 1, -1, -1):
        first, second = sticks + components - 1 + h, sticks + 2 * components - 1 + h
        z, e = position[first], position[second]
        rate_score, p_score = atoms[at.ATOM_SCORE + RATE, h], atoms[at.ATOM_SCORE + P, h]
        gradient[at.RATE_CENTRE] += rate_score
        gradient[at.P_CENTRE] += p_score
        gradient[at.RATE_SPREAD] += rate_score * rate_spread * z
        gradient[at.P_SPREAD] += p_score * p_spread * e
        gradient[at.SLOPE] += p_score * z
        gradient[first] = rate_score * rate_spread + p_score * values[at.SLOPE] - z
        gradient[second] = p_score * p_spread - e
        if h < components - 1:
            decay = atoms[at.DECAY, h]
            score = decay * (atoms[at.UNITS, h] / expm1(decay) - later)
            gradient[sticks + h] = score + 1 - exp(position[sticks + h])
            if values[at.CONCENTRATION] < priors.ceiling:
                gradient[at.CONCENTRATION] -= score
        later += atoms[at.UNITS, h]
    for j in range(at.HYPERS):
        gradient[j] = gradient[j] * priors.normal[at.SD, j] - position[j]


@compiled
def _set_term_gradient(
    priors: Priors,
    terms: Terms,
    seen: int,
    position: FloatArray,
    values: FloatArray,
    table: FloatArray,
    gradient: FloatArray,
) -> None:
    """Carry the cells' scores back to the effects, their spreads and the coupling."""
    codes, places, loading, levels = terms
    for link in range(2):
        for level in range(levels.shape[1]):
            levels[link, level] = 0.0
        total = 0.0
        for c in range(seen if link == P else table.shape[1]):
            score = table[at.COUNT, c] * table[at.SCORE + link, c]
            total += score
            for k in range(codes.shape[0]):
                levels[link, codes[k, c]] += score
        levels[link, 0] = total
    coupling_score = 0.0
    for i in range(loading.size):
        level, j = places[i, 1], places[i, 2]
        score = levels[P, level]
        if places[i, 0] == RATE:
            coupling_score += score * loading[i] * values[j]
            score = levels[RATE, level] + values[at.COUPLING] * score
        gradient[j] += loading[i] * score
    effects, gradient[at.COUPLING] = priors.normal.shape[1], coupling_score
    for j in range(effects, values.size):
        own = priors.spread_of[j - effects]
        kept = 1 / (1 + priors.information[j - effects] * values[own] * values[own])
        squared = position[j] * position[j] * kept
        gradient[own] += gradient[j] * values[j] * kept + (1 - kept) * (squared - 1)
        gradient[j] = gradient[j] * values[own] * sqrt(kept) - position[j] * kept
    for j in range(at.COUPLING, effects):
        gradient[j] = gradient[j] * priors.normal[at.SD, j] - position[j]
