"""A Hamiltonian move with the allocations summed out.

Given its allocations, G is known to within 1 / sqrt(n), so Gibbs sweeps alone need about n steps
to cross the posterior. This move needs about sqrt(n).
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.kernel.compiling import compiled
from gmle_ppl.bayes.kernel.density import evaluate, log_density, set_gradient
from gmle_ppl.bayes.kernel.state import Workspace, component_starts
from gmle_ppl.bayes.problem import Problem

_TARGET_ACCEPTANCE = 0.8
_MEMORY = 0.02  # the weight of the newest gradient in the running curvature


class Dynamics(NamedTuple):
    """The tuned settings of one chain, and scratch vectors. `step` has one entry."""

    step: FloatArray
    curvature: FloatArray
    mass: FloatArray
    proposal: FloatArray
    momentum: FloatArray
    gradient: FloatArray


def new_dynamics(dimension: int) -> Dynamics:
    """Return untuned settings."""
    return Dynamics(np.array([0.4]), *np.ones((5, dimension)))


@compiled
def move(
    problem: Problem,
    position: FloatArray,
    work: Workspace,
    dynamics: Dynamics,
    leaps: int,
    tuning: bool,
    rng: Generator,
) -> float:
    """Update `position` and the workspace in place, and return the chance of acceptance."""
    mass, proposal = dynamics.mass, dynamics.proposal
    momentum, gradient = dynamics.momentum, dynamics.gradient
    set_gradient(problem, position, work, gradient)
    if tuning:
        _tune_mass(dynamics, work.tally.units.size)
    # The stiffest direction changes as components grow and merge, so the step varies too.
    step = dynamics.step[0] * (0.5 + rng.random())
    gain = -log_density(problem, position, work)
    for j in range(position.size):
        proposal[j] = position[j]
        kick = rng.standard_normal()
        momentum[j] = kick * sqrt(mass[j])
        gain += kick * kick / 2
    for _ in range(leaps):
        for j in range(position.size):
            momentum[j] += step / 2 * gradient[j]
            proposal[j] += step * momentum[j] / mass[j]
        evaluate(problem, proposal, work)
        set_gradient(problem, proposal, work, gradient)
        for j in range(position.size):
            momentum[j] += step / 2 * gradient[j]
    gain += log_density(problem, proposal, work)
    for j in range(position.size):
        gain -= momentum[j] * momentum[j] / mass[j] / 2

    acceptance = exp(min(gain, 0.0)) if abs(gain) < np.inf else 0.0
    if rng.random() < acceptance:
        for j in range(position.size):
            position[j] = proposal[j]
    else:
        evaluate(problem, position, work)
    if tuning:
        dynamics.step[0] *= exp(0.05 * (acceptance - _TARGET_ACCEPTANCE))
    return acceptance


@compiled
def _tune_mass(dynamics: Dynamics, components: int) -> None:
    """Set masses to the mean squared gradient, which estimates the mean curvature.

    Labels switch, so each kind of component variable takes the largest mass of its kind.
    """
    curvature, mass = dynamics.curvature, dynamics.mass
    for j in range(mass.size):
        # The cap lets the huge gradients of the first sweeps be forgotten.
        squared = min(dynamics.gradient[j] ** 2, 50 * curvature[j])
        curvature[j] += _MEMORY * (squared - curvature[j])
        mass[j] = max(curvature[j], 1.0)
    sticks, rate_z, p_z = component_starts(mass, components)
    for start, stop in ((sticks, rate_z), (rate_z, p_z), (p_z, mass.size)):
        largest = 1.0
        for j in range(start, stop):
            largest = max(largest, mass[j])
        for j in range(start, stop):
            mass[j] = largest
