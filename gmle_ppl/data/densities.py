"""Log probabilities, observations by nodes. Counts may be fractional, as in pooled cells.

A parameter holds one value a node, or is observations by nodes itself.
"""

import numpy as np
from scipy.special import gammaln

from gmle_ppl._types import FloatArray

# Stands in for log(0): finite, so that 0 * log(0) is 0, and far below any real log probability.
_LOG_ZERO = -1e200
IMPOSSIBLE = -1e100
"""A log probability below this means that the observation cannot happen."""


def _log(values: FloatArray) -> FloatArray:
    return np.log(values, out=np.full(values.shape, _LOG_ZERO), where=values > 0)


def log_sequence(successes: FloatArray, trials: FloatArray, p: FloatArray) -> FloatArray:
    """Log probability of one particular order of successes and failures."""
    return successes[:, None] * _log(p) + (trials - successes)[:, None] * _log(1 - p)


def log_binomial(successes: FloatArray, trials: FloatArray, p: FloatArray) -> FloatArray:
    """Binomial log probability, with its coefficient."""
    orders = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
    return orders[:, None] + log_sequence(successes, trials, p)


def log_poisson(events: FloatArray, exposure: FloatArray, rate: FloatArray) -> FloatArray:
    """Poisson log probability when the mean is exposure times rate."""
    constant = events * np.log(exposure) - gammaln(events + 1)
    return constant[:, None] + events[:, None] * _log(rate) - exposure[:, None] * rate
