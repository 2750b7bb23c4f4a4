"""exp and log in forms that vectorise, which the C library's do not."""

from math import log, sqrt
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gmle_ppl.bayes.kernel.compiling import vectorised

_LOWEST_EXPONENT = -40.0
_ROOT_HALF = int(np.float64(sqrt(0.5)).view(np.int64))
_LOG_TWO = log(2)


@intrinsic
def _reinterpret(typing: Any, value: Any) -> Any:
    """The integer with a float's bits, or the reverse."""
    other = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


@vectorised
def exp_of_negative(x: float) -> float:
    """exp(x) to 11 digits, and 0 below -40."""
    t = (x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT) * (1 / 256)
    y = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * y))))
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y if x > _LOWEST_EXPONENT else 0.0


@vectorised
def log_of_finite(x: float) -> float:
    """log(x) to 12 digits, for a finite x of at least 1."""
    bits = _reinterpret(x)  # type: ignore[call-arg]
    power = (bits - _ROOT_HALF) >> 52
    mantissa = _reinterpret(bits - (power << 52))  # type: ignore[call-arg]
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    series = 2 / 9 + t * (2 / 11 + t * (2 / 13 + t * (2 / 15)))
    return np.int32(power) * _LOG_TWO + s * (
        2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * series)))
    )
