"""A Hamiltonian move with the allocations summed out.

Given its allocations, G is known to within 1 / sqrt(n), so Gibbs sweeps alone need about n steps
to cross the posterior. This move needs about sqrt(n).
"""

from math import exp, sqrt

import numpy as np
from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import compiled, spliced
from gmle_ppl.bayes.kernel.density import evaluate
from gmle_ppl.bayes.kernel.layout import Form, Priors, Terms, Workspace
from gmle_ppl.bayes.kernel.variates import normal

CURVATURE, SCALE, PROPOSAL, MOMENTUM, VELOCITY, GRADIENT, DYNAMICS = range(7)
"""The rows of a chain's dynamics, which have a column for each entry of a position."""

_LEAST_CURVATURE = 0.1
# The hyperparameters move all atoms at once. Slower atoms resist them less, and allow longer steps.
_COMPONENT_PACE = 0.5
_MEMORY = 0.03  # the weight of the newest gradient in the running curvature


@spliced
def move(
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
) -> float:
    """Update `position`, leave the workspace up to date, and return the chance of acceptance.

    `whitening` is symmetric, and undoes the correlation of as many leading entries as it has rows.
    """
    proposal, gradient = dynamics[PROPOSAL], dynamics[GRADIENT]
    _copy(position, proposal)
    gain = acceptance = 0.0
    # The start, the leaps and the way back after a rejection share one call, to be inlined once.
    for leap in range(leaps + 2):
        exact = leap == 0 or leap >= leaps
        density = evaluate(priors, terms, form, proposal, work, gradient, exact)
        if leap == 0:
            if tuning:
                _tune_scales(dynamics, work.values.size)
            gain = _draw_momentum(dynamics, rng) - density
            _advance(dynamics, whitening, step / 2, step)
        elif leap < leaps:
            _advance(dynamics, whitening, step, step)
        elif leap == leaps:
            gain += density - _advance(dynamics, whitening, step / 2, 0.0)
            acceptance = exp(gain if gain < 0 else 0.0) if abs(gain) < np.inf else 0.0
            if rng.random() < acceptance:
                _copy(proposal, position)
                break
            _copy(position, proposal)
    return acceptance


@compiled
def _copy(source: FloatArray, destination: FloatArray) -> None:
    for j in range(source.size):
        destination[j] = source[j]


@compiled
def _draw_momentum(dynamics: FloatArray, rng: Generator) -> float:
    """Return the kinetic energy."""
    energy = 0.0
    for j in range(dynamics.shape[1]):
        dynamics[MOMENTUM, j] = momentum = normal(rng)
        energy += momentum * momentum / 2
    return energy


@compiled
def _advance(dynamics: FloatArray, whitening: FloatArray, kick: float, drift: float) -> float:
    """Push the standardised momentum, and then the proposal. Return the kinetic energy."""
    size, block, energy = dynamics.shape[1], whitening.shape[0], 0.0
    for i in range(block):
        push = kick * dynamics[GRADIENT, i] * dynamics[SCALE, i]
        dynamics[VELOCITY, i] = 0.0
        for j in range(block):
            dynamics[MOMENTUM, j] += push * whitening[i, j]
    for i in range(size):
        if i < block:
            momentum = dynamics[MOMENTUM, i]
            for j in range(block):
                dynamics[VELOCITY, j] += momentum * whitening[i, j]
        else:
            dynamics[MOMENTUM, i] += kick * dynamics[GRADIENT, i] * dynamics[SCALE, i]
            dynamics[VELOCITY, i] = dynamics[MOMENTUM, i]
    for j in range(size):
        dynamics[PROPOSAL, j] += drift * dynamics[VELOCITY, j] * dynamics[SCALE, j]
        energy += dynamics[MOMENTUM, j] * dynamics[MOMENTUM, j] / 2
    return energy


@compiled
def _tune_scales(dynamics: FloatArray, sticks: int) -> None:
    """Scale each entry by its mean squared gradient, which estimates its mean curvature.

    Labels switch, so each kind of component variable takes the largest curvature of its kind.
    """
    size = dynamics.shape[1]
    for j in range(size):
        # The cap lets the huge gradients of the first sweeps be forgotten.
        squared, old = dynamics[GRADIENT, j] * dynamics[GRADIENT, j], dynamics[CURVATURE, j]
        dynamics[CURVATURE, j] += _MEMORY * ((squared if squared < 50 * old else 50 * old) - old)
        dynamics[SCALE, j] = 1 / sqrt(dynamics[CURVATURE, j] + _LEAST_CURVATURE)
    components = (size - sticks + 1) // 3
    for stop in range(size, sticks, -components):
        kind = range(stop - components if stop - components > sticks else sticks, stop)
        least = 1.0
        for j in kind:
            least = dynamics[SCALE, j] if dynamics[SCALE, j] < least else least
        for j in kind:
            dynamics[SCALE, j] = least * _COMPONENT_PACE
