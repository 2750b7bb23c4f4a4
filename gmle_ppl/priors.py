"""Every prior of the model. The GMLE, MRP and the posterior share them.

All are on the scale of a link, such as the logit. docs/methods.md gives the same table.
"""

from math import log
from typing import NamedTuple


class LogNormal(NamedTuple):
    """A prior on a standard deviation. A `log_sd` of 0 fixes it at its `median`."""

    median: float
    log_sd: float


INTERCEPT_SD = 3.0
"""Of the mean of G in each link. On the logit this is about as wide as Jeffreys's prior."""

STRATUM_SPREAD = LogNormal(0.5, 0.7)
"""Of both standard deviations of the normal G: that of u, and that of v given u."""

SLOPE_SD = 0.35
"""Of the change in v for one standard deviation of u."""

KEY_SPREAD = LogNormal(0.2, 0.8)
"""Of the random effects of a key's levels."""

SLOPE_SPREAD = LogNormal(0.1, 1.0)
"""Of the coefficient of a standardised predictor, or of the logarithm of size."""

FIXED_SPREAD = LogNormal(2.5, 0.0)
"""Of the coefficient of a standardised predictor in a formula. It is weak, as lme4 has none."""

BASIS_SPREAD = LogNormal(0.025, 1.0)
"""Of the coefficients of a term with many columns, such as an area's composition."""

TAIL_DEGREES = 4.0
"""A key's effects on the outcome follow Student's t with this many degrees of freedom."""


def of_normal(origins: list[float]) -> list[tuple[float, float]]:
    """Return the normal priors of G's intercepts, which have these centres, and of its root.

    Each is a mean and a standard deviation. Those of the root's diagonal are for its logarithm.
    """
    spread = (log(STRATUM_SPREAD.median), STRATUM_SPREAD.log_sd)
    root = [spread] if len(origins) == 1 else [spread, (0.0, SLOPE_SD), spread]
    return [(origin, INTERCEPT_SD) for origin in origins] + root
