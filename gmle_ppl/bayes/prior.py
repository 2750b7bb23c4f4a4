"""The prior on G: a Dirichlet process whose base measure is a learned bivariate normal."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.terms.term import Design, Term

type Belief = float | tuple[float, float]

HYPERPARAMETERS = ("concentration", "rate_centre", "rate_spread", "p_centre", "p_spread", "slope")
POSITIVE = ("concentration", "rate_spread", "p_spread")
"""Hyperparameters whose logarithm is normal. The others are normal themselves."""

_RATE_CENTRE_SD = 1.5


@dataclass(frozen=True, kw_only=True)
class DPPrior:
    """G ~ DP(concentration, G0), where under G0, for independent standard normal z and e::

        link(rate) = rate_centre + rate_spread * z
        logit(p)   = p_centre + slope * z + p_spread * e

    The link is logit for a chance of responding and log for a Poisson rate. Give each
    hyperparameter as a number, which fixes it, or as a pair, which learns it.

    Parameters
    ----------
    concentration, rate_spread, p_spread
        A positive number, or (median, standard deviation of the logarithm) of a lognormal prior.
    p_centre, slope
        A number, or (mean, standard deviation) of a normal prior. ``slope=0`` makes p and the
        response independent under G0.
    rate_centre
        As `p_centre`. The default has standard deviation 1.5 and mean 0 for a chance of
        responding. A Poisson rate has no natural unit, so there the mean is the data's typical one.
    max_concentration
        A ceiling for a learned concentration, raised to its median if that is higher. Without it,
        strata of hundreds of observations would each claim an atom, slowly and to no purpose.
    size_slope, size_bend
        Both links shift by a line in log size, and in log kappa, and by a smooth bend. The priors
        of these terms widen in proportion to the two numbers, and 0 leaves a term out.

    Examples
    --------
    >>> DPPrior(concentration=1, slope=0).concentration
    (1.0, 0.0)
    """

    concentration: Belief = (1.5, 0.6)
    rate_centre: Belief | None = None
    rate_spread: Belief = (0.7, 0.6)
    p_centre: Belief = (0.0, 3.0)
    p_spread: Belief = (0.6, 0.7)
    slope: Belief = (0.0, 0.8)
    max_concentration: float = 6.0
    size_slope: float = 0.5
    size_bend: float = 0.15

    def __post_init__(self) -> None:
        for name in HYPERPARAMETERS:
            if name != "rate_centre" or self.rate_centre is not None:
                object.__setattr__(self, name, _as_pair(name, getattr(self, name)))
        for name in ("max_concentration", "size_slope", "size_bend"):
            value = getattr(self, name)
            if not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
                raise ValueError(f"{name} must be a number from 0; got {value!r}")
            object.__setattr__(self, name, float(value))

    def normal_form(self, typical_rate_link: float) -> tuple[FloatArray, FloatArray]:
        """Return the mean and standard deviation of each hyperparameter, or of its logarithm."""
        default = (typical_rate_link, _RATE_CENTRE_SD)
        means, sds = np.array([getattr(self, name) or default for name in HYPERPARAMETERS]).T.copy()
        positive = np.isin(HYPERPARAMETERS, POSITIVE)
        means[positive] = np.log(means[positive])
        return means, sds

    def rescale(self, design: Design) -> Design:
        """Return the design with its terms in size and kappa as wide as this prior asks."""
        factors = {
            "trend": self.size_slope / DPPrior.size_slope,
            "bend": self.size_bend / DPPrior.size_bend,
        }

        def rescaled(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            scaled = [
                term
                if term.name in design.covariates
                else replace(term, scale=term.scale * factors.get(term.kind, 1))
                for term in terms
            ]
            return tuple(term for term in scaled if term.scale > 0)

        return replace(design, response=rescaled(design.response), outcome=rescaled(design.outcome))

    def to_json(self) -> str:
        """Return the prior as text, for a trace's attributes."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "DPPrior":
        """Invert `to_json`."""
        return cls(**json.loads(text))


def _as_pair(name: str, belief: Belief) -> tuple[float, float]:
    try:
        centre, sd = map(float, belief if isinstance(belief, tuple | list) else (belief, 0))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number or a pair of numbers; got {belief!r}") from None
    if not (np.isfinite(centre) and 0 <= sd < np.inf):
        raise ValueError(f"{name} must be finite, with a standard deviation from 0; got {belief!r}")
    if name in POSITIVE and centre <= 0:
        raise ValueError(f"{name} must be above 0; got {belief!r}")
    # The kernel exponentiates the links, so wilder values would overflow.
    low, high = (1e-4, 1e4 if name == "concentration" else 20) if name in POSITIVE else (-50, 50)
    widest = 3 if name in POSITIVE else 20
    if not (low <= centre <= high and sd <= widest):
        raise ValueError(
            f"{name} must stay between {low:g} and {high:g}, with a standard deviation of at most "
            f"{widest}; got {belief!r}"
        )
    return centre, sd
