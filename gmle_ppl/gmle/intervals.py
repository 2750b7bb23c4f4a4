"""An interval that comes from the likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from scipy.special import chdtri

from gmle_ppl.gmle.mixing import Mixing
from gmle_ppl.interval import Interval, check_level

if TYPE_CHECKING:
    import xarray as xr


class NoMixtureFitsError(ValueError):
    """The data reject every mixing distribution that the assumptions allow."""


@dataclass(frozen=True)
class LikelihoodInterval(Interval):
    """An interval with the two mixing distributions at the ends of its profile.

    `error` bounds the numerical error of those ends on the grid. `stretch` is how far the estimate
    lies outside them, which should be 0 unless the fit is the paper's recipe.
    """

    method: str
    error: float
    stretch: float
    ends: tuple[Callable[[], Mixing], ...] = field(repr=False, compare=False)

    @property
    def low_mixing(self) -> "xr.DataArray":
        """The distribution at the lower end of the profile."""
        return self.ends[0]().to_xarray()

    @property
    def high_mixing(self) -> "xr.DataArray":
        """The distribution at its upper end."""
        return self.ends[1]().to_xarray()

    def including(self, value: float, mixing: Mixing) -> "LikelihoodInterval":
        """Stretch the interval, if need be, to the `value` that `mixing` gives."""
        if value < self.low:
            return replace(self, low=value, ends=(lambda: mixing, self.ends[1]))
        if value > self.high:
            return replace(self, high=value, ends=(self.ends[0], lambda: mixing))
        return self


def profile_drop(confidence_level: float) -> float:
    """How far below its maximum the log-likelihood may fall inside the profile interval."""
    check_level(confidence_level)
    return float(chdtri(1, 1 - confidence_level)) / 2
