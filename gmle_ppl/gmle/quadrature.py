"""Each cell's posterior under a normal G, by adaptive Gauss-Hermite quadrature.

A cell's links are ``centres + root @ x``, where x = (z, e) is standard normal under G. G's
parameters are the intercepts and then the lower triangle of `root`, with its diagonal in logs.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.families import Statistic

# Fewer nodes would bias the spreads when G is wide and each stratum has few observations.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_LOG_RATIOS = np.log(_WEIGHTS) + _NODES**2 / 2
_POWERS = 5
_NORMAL_MOMENTS = np.array([1.0, 0, 1, 0, 3])
_MAX_STEPS, _LONGEST_STEP, _CLOSE = 100, 2.0, 0.2


class Nodes(NamedTuple):
    """Each cell's `x` and `links` at its nodes, and their `weights`. Cells are the last axis."""

    x: list[FloatArray]
    links: list[FloatArray]
    weights: FloatArray


_EVEN = np.linspace(-6, 6, 61)[:, None]
STANDARD = Nodes([_EVEN], [], np.exp(-(_EVEN**2) / 2))
"""Fine nodes of z for one unit with no data, with weights up to a factor."""


def root_of(parameters: FloatArray) -> FloatArray:
    """Return the lower triangular root of G's covariance."""
    if parameters.size == 2:
        return np.exp(parameters[1:, None])
    return np.array([[np.exp(parameters[2]), 0], [parameters[3], np.exp(parameters[4])]])


def place_nodes(
    data: Sequence[Statistic], centres: FloatArray, root: FloatArray, modes: FloatArray
) -> Nodes:
    """Return nodes around each cell's mode. `modes` holds links to search from, and is updated."""
    x, (first, cross, second) = _find_modes(data, centres, root, modes)
    z = x[0] + _NODES[:, None] / first
    links = [centres[0] + root[0, 0] * z]
    logs = _log_likelihood(data[0], links[0]) + (_LOG_RATIOS[:, None] - z * z / 2)
    scores = [z]
    if len(data) == 2:
        e = (x[1] - cross * (z - x[0]))[:, None] + _NODES[:, None] / second
        links = [links[0][:, None], (centres[1] + root[1, 0] * z)[:, None] + root[1, 1] * e]
        logs = (logs[:, None] + _LOG_RATIOS[:, None]) - e * e / 2
        logs += _log_likelihood(data[1], links[1])
        scores = [z[:, None], e]
    axes = tuple(range(len(data)))
    weights = np.exp(logs - logs.max(axis=axes))
    return Nodes(scores, links, weights / weights.sum(axis=axes))


def _log_likelihood(data: Statistic, links: FloatArray) -> FloatArray:
    return data.family.log_likelihood(data.total, data.exposure, links)


def _find_modes(
    data: Sequence[Statistic], centres: FloatArray, root: FloatArray, modes: FloatArray
) -> tuple[FloatArray, tuple[FloatArray, FloatArray, FloatArray]]:
    """Return x at the modes; the root precision of z; and the slope and root precision of e."""
    for _ in range(_MAX_STEPS):
        pairs = [
            d.family.derivatives(d.total, d.exposure, t) for d, t in zip(data, modes, strict=True)
        ]
        score, information = np.array(pairs).swapaxes(0, 1)
        working = score + information * (modes - centres)
        first, first_score = 1 + root[0, 0] ** 2 * information[0], root[0, 0] * working[0]
        if len(data) == 1:
            x, cross, second = (first_score / first)[None], first, first
        else:
            slope, spread = root[1]
            second = 1 + spread**2 * information[1]
            shrunk = information[1] / second
            first += slope**2 * shrunk
            z, cross = (first_score + slope * working[1] / second) / first, slope * spread * shrunk
            x = np.array([z, spread * working[1] / second - cross * z])
        move = centres + root @ x - modes
        longest = np.abs(move).max(initial=0)
        # A logistic likelihood is flat in its tails, where a full step would overshoot.
        modes += move if longest < _LONGEST_STEP else np.sign(move) * np.log1p(np.abs(move))
        if longest < _CLOSE and (move**4 * information).max(initial=0) < _CLOSE**4:
            break
    return x, (np.sqrt(first), cross, np.sqrt(second))


def moments(nodes: Nodes, links: int) -> FloatArray:
    """Return each cell's means of z^i e^j, for powers up to 4, in rows.

    Nodes of z alone serve a model of two `links` for cells with no outcomes, whose e is normal.
    """
    z = nodes.x[0].reshape(len(nodes.weights), -1)
    of_z = np.empty((_POWERS, *z.shape))
    of_z[0] = 1
    for power in range(1, _POWERS):
        np.multiply(of_z[power - 1], z, of_z[power])
    if len(nodes.x) == 1:
        found = np.einsum("pin,in->pn", of_z, nodes.weights)
        if links == 1:
            return found
        return (found[:, None] * _NORMAL_MOMENTS[:, None]).reshape(_POWERS**2, -1)
    of_e = np.empty((_POWERS, *nodes.weights.shape))
    of_e[0] = nodes.weights
    for power in range(1, _POWERS):
        np.multiply(of_e[power - 1], nodes.x[1], of_e[power])
    return np.einsum("pin,qin->pqn", of_z, of_e.sum(axis=2)).reshape(_POWERS**2, -1)


def squared_distance(found: FloatArray) -> FloatArray:
    """Return each cell's mean of z^2 + e^2, or of z^2 with one link, from its `moments`."""
    return found[2] if len(found) == _POWERS else found[2] + found[2 * _POWERS]


def score_maps(root: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the linear maps from `moments` to the score, and to the rest of Louis's information.

    A cell's information is the second applied to its moments, plus the square of its score.
    """
    scores, information = _standard_maps(len(root))
    if len(root) == 1:
        jacobian = np.diag([1 / root[0, 0], 1])
    else:
        (first, _), (slope, second) = root.tolist()
        jacobian = np.diag([1 / first, 1 / second, 1, 1 / second, 1])
        jacobian[1, 0], jacobian[3, 2] = -slope / (first * second), -slope / second
    return jacobian.T @ scores, (jacobian.T @ information @ jacobian).transpose(1, 2, 0)


@cache
def _standard_maps(links: int) -> tuple[FloatArray, FloatArray]:
    """The same for a standard normal G. Each parameter adds a multiple of 1, z or e to z or e."""
    # A product of variables is a row of `moments`, numbered by the sum of these steps.
    steps = [_POWERS, 1][-links:]
    pairs = [(k, 0) for k in steps] + [(k, j) for n, k in enumerate(steps) for j in steps[: n + 1]]
    unit = np.eye(_POWERS**links)
    scores = np.array([unit[k + j] - (k == j) * unit[0] for k, j in pairs])
    information = np.zeros((len(unit), len(pairs), len(pairs)))
    for a, (k, j) in enumerate(pairs):
        for b, (m, i) in enumerate(pairs):
            complete = (k == m) * (1 + (k == j == i)) * unit[j + i]
            complete += (j == 0 and i == k) * unit[m] + (i == 0 and j == m) * unit[k]
            product = unit[k + j + m + i] - (k == j) * unit[m + i] - (m == i) * scores[a]
            information[:, a, b] = complete - product
    return scores, information
