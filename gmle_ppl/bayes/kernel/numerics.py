"""exp and log that vectorise, which the C library's do not, and random variates from uniforms.

NumPy's own variates would add seconds to the time to compile.
"""

from math import cos, exp, factorial, floor, log, log1p, pi, sqrt
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.random import Generator

from gmle_ppl.bayes.kernel.compiling import compiled, vectorised

_MOST_BY_INVERSION = 30
_LOWEST_EXPONENT = -300.0
_ROOT_HALF = int(np.float64(sqrt(0.5)).view(np.int64))
_LOG_TWO = log(2)
_C1, _C2, _C3, _C4, _C5, _C6, _C7, _C8, _C9 = (_LOG_TWO**k / factorial(k) for k in range(1, 10))


def _bitcast(typing: Any, value: Any) -> Any:
    """The integer with a float's bits, or the reverse."""
    other = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


_reinterpret: Any = intrinsic(_bitcast)


@vectorised
def exp_of_bounded(x: float) -> float:
    """exp(x) to 11 digits, for x up to 700. Below -300 it is exp(-300)."""
    t = (x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT) * (1 / _LOG_TWO)
    power = np.rint(t)
    r = t - power
    s = r * r
    low = 1 + r * _C1 + s * (_C2 + r * _C3)
    high = _C4 + r * _C5 + s * (_C6 + r * _C7 + s * (_C8 + r * _C9))
    # Added to 2^52, a whole number lands in the lowest bits, and from there goes to the exponent.
    scale = _reinterpret(_reinterpret(power + (2.0**52 + 1023)) << 52)
    return (low + s * s * high) * scale


@vectorised
def log_of_finite(x: float) -> float:
    """log(x) to 12 digits, for a finite x of at least 1."""
    bits = _reinterpret(x)
    power = (bits - _ROOT_HALF) >> 52
    mantissa = _reinterpret(bits - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    series = (
        2
        + t * (2 / 3)
        + t * t * (2 / 5 + t * (2 / 7) + t * t * (2 / 9 + t * (2 / 11 + t * (2 / 13))))
    )
    return np.int32(power) * _LOG_TWO + s * series


@compiled
def exponential(rng: Generator) -> float:
    """A standard exponential."""
    return -log(1 - rng.random())


@compiled
def normal(rng: Generator) -> float:
    """A standard normal, by Box and Muller's method."""
    return sqrt(2 * exponential(rng)) * cos(2 * pi * rng.random())


@compiled
def gamma(shape: float, rng: Generator) -> float:
    """A standard gamma with a shape of at least 1, by Marsaglia and Tsang's method."""
    d = shape - 1 / 3
    while True:
        z = normal(rng)
        t = z / sqrt(9 * d)
        excess = t * (3 + t * (3 + t))
        if t > -1 and -exponential(rng) < z * z / 2 + d * (log1p(excess) - excess):
            return d * (1 + excess)


@compiled
def binomial(trials: float, chance: float, rng: Generator) -> float:
    """A binomial. Beta order statistics narrow a large one down until it can be inverted."""
    below = 0.0
    while trials * chance * (1 - chance) > _MOST_BY_INVERSION:
        rank = float(floor(trials * chance))
        left = gamma(rank, rng)
        cut = left / (left + gamma(trials + 1 - rank, rng))
        if cut <= chance:
            below, trials, chance = below + rank, trials - rank, (chance - cut) / (1 - cut)
        else:
            trials, chance = rank - 1, chance / cut
    rare = chance if chance < 0.5 else 1 - chance
    odds, mass = rare / (1 - rare), exp(trials * log1p(-rare))
    count, threshold = 0.0, rng.random() - mass
    while threshold > 0 and count < trials and mass > 0:
        count += 1
        mass *= odds * (trials + 1 - count) / count
        threshold -= mass
    return below + (count if chance < 0.5 else trials - count)
