"""A Hamiltonian move on any density, and its tuning."""

from collections.abc import Callable
from math import exp, sqrt
from typing import Any

import numpy as np
from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.compiling import compiled, spliced
from gmle_ppl.bayes.kernel.layout import Motion
from gmle_ppl.bayes.kernel.numerics import normal

_TARGET_ACCEPTANCE, _GAIN = 0.88, 0.2
_LEAST_CURVATURE = 0.1
# The hyperparameters move all atoms at once. Slower atoms resist them less, and allow longer steps.
_COMPONENT_PACE = 0.5
_MEMORY = 0.03  # the weight of the newest gradient in the running curvature


def hamiltonian_move(density: Callable[..., float]) -> Any:
    """Build an update for ``density(context, position, gradient, exact)``.

    It moves the START of its dynamics, whose last entries describe so many `components`. The last
    call of `density` is at the new START. It returns the chance of acceptance.
    """

    def move(context: Any, motion: Motion, components: int, tuning: bool, rng: Generator) -> float:
        dynamics, whitening, leaps = motion.dynamics, motion.whitening, motion.leaps
        start, proposal, gradient = dynamics[at.START], dynamics[at.PROPOSAL], dynamics[at.GRADIENT]
        # The stiffest direction changes from one draw to the next, so the step varies too.
        step = motion.step[0 if tuning else 1] * (0.5 + rng.random())
        copy(start, proposal, start.size)
        gain = acceptance = 0.0
        # The start, the leaps and the way back after a rejection share a call, to be inlined once.
        for leap in range(leaps + 2):
            height = density(context, proposal, gradient, leap == 0 or leap >= leaps)
            if leap == 0:
                if tuning:
                    _tune_scales(dynamics, components)
                gain = _draw_momentum(dynamics, rng) - height
            if leap > leaps:
                break
            kick = step if 0 < leap < leaps else step / 2
            energy = _advance(dynamics, whitening, kick, step if leap < leaps else 0.0)
            if leap == leaps:
                gain += height - energy
                acceptance = exp(gain if gain < 0 else 0.0) if abs(gain) < np.inf else 0.0
                if rng.random() < acceptance:
                    copy(proposal, start, start.size)
                    break
                copy(start, proposal, start.size)
        if tuning:
            motion.step[0] *= exp(_GAIN * (acceptance - _TARGET_ACCEPTANCE))
            motion.step[1] *= (motion.step[0] / motion.step[1]) ** (2 * _MEMORY)
        return acceptance

    return spliced(move)


@compiled
def copy(source: FloatArray, destination: FloatArray, size: int) -> None:
    """Copy the first entries of a vector."""
    for j in range(size):
        destination[j] = source[j]


@compiled
def _draw_momentum(dynamics: FloatArray, rng: Generator) -> float:
    """Return the kinetic energy."""
    energy = 0.0
    for j in range(dynamics.shape[1]):
        dynamics[at.MOMENTUM, j] = momentum = normal(rng)
        energy += momentum * momentum / 2
    return energy


@compiled
def _advance(dynamics: FloatArray, whitening: FloatArray, kick: float, drift: float) -> float:
    """Push the standardised momentum, and then the proposal. Return the kinetic energy."""
    size, block, energy = dynamics.shape[1], whitening.shape[0], 0.0
    for i in range(block):
        push = kick * dynamics[at.GRADIENT, i] * dynamics[at.SCALE, i]
        dynamics[at.VELOCITY, i] = 0.0
        for j in range(block):
            dynamics[at.MOMENTUM, j] += push * whitening[i, j]
    for i in range(size):
        if i < block:
            momentum = dynamics[at.MOMENTUM, i]
            for j in range(block):
                dynamics[at.VELOCITY, j] += momentum * whitening[i, j]
        else:
            dynamics[at.MOMENTUM, i] += kick * dynamics[at.GRADIENT, i] * dynamics[at.SCALE, i]
            dynamics[at.VELOCITY, i] = dynamics[at.MOMENTUM, i]
    for j in range(size):
        dynamics[at.PROPOSAL, j] += drift * dynamics[at.VELOCITY, j] * dynamics[at.SCALE, j]
        energy += dynamics[at.MOMENTUM, j] * dynamics[at.MOMENTUM, j] / 2
    return energy


@compiled
def _tune_scales(dynamics: FloatArray, components: int) -> None:
    """Scale each entry by its mean squared gradient, which estimates its mean curvature.

    Labels switch, so each kind of component variable takes the largest curvature of its kind.
    """
    size = dynamics.shape[1]
    for j in range(size):
        # The cap lets the huge gradients of the first sweeps be forgotten.
        squared, old = dynamics[at.GRADIENT, j] ** 2, dynamics[at.CURVATURE, j]
        dynamics[at.CURVATURE, j] += _MEMORY * ((squared if squared < 50 * old else 50 * old) - old)
        dynamics[at.SCALE, j] = 1 / sqrt(dynamics[at.CURVATURE, j] + _LEAST_CURVATURE)
    for later in range(3 if components else 0):
        stop = size - later * components
        kind, least = range(stop - components + (later == 2), stop), 1.0
        for j in kind:
            least = dynamics[at.SCALE, j] if dynamics[at.SCALE, j] < least else least
        for j in kind:
            dynamics[at.SCALE, j] = least * _COMPONENT_PACE
