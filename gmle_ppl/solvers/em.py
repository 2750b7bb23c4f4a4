"""The EM iteration for mixture weights on a fixed grid."""

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.solvers.likelihood import Likelihood

_SMALLEST_WEIGHT = 1e-150
_STEPS_BETWEEN_FLOORS = 20


def em_step(likelihood: Likelihood, shares: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the cells' posterior distributions under `weights`, averaged with `shares`."""
    return weights * likelihood.pull(shares / likelihood.mix(weights))


def run_em(likelihood: Likelihood, counts: FloatArray, start: FloatArray, steps: int) -> FloatArray:
    """Take `steps` EM steps from `start`."""
    advance = likelihood.em_stepper(counts / counts.sum())
    weights = start / start.sum()
    # Weights that decay into subnormal numbers would slow every later step.
    floor = np.where(start > 0, _SMALLEST_WEIGHT, 0)
    for done in range(0, steps, _STEPS_BETWEEN_FLOORS):
        np.maximum(weights, floor, out=weights)
        advance(weights, min(_STEPS_BETWEEN_FLOORS, steps - done))
    return weights
