"""The prior on G: a Dirichlet process whose base measure is a learned bivariate normal."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gmle_ppl import priors
from gmle_ppl._types import FloatArray
from gmle_ppl.terms.term import Term

type Belief = float | tuple[float, float]

HYPERPARAMETERS = ("concentration", "rate_centre", "p_centre", "rate_spread", "p_spread", "slope")
POSITIVE = ("concentration", "rate_spread", "p_spread")
"""Hyperparameters whose logarithm is normal. The others are normal themselves."""


@dataclass(frozen=True, kw_only=True)
class DPPrior:
    """G ~ DP(concentration, G0), where under G0, for independent standard normal z and e::

        link(rate) = rate_centre + rate_spread * z
        link(p)    = p_centre + slope * z + p_spread * e

    The link is the logit for a chance and the logarithm for a Poisson rate. Give each
    hyperparameter as a number, which fixes it, or as a pair, which learns it. The defaults for G0
    are the priors of the GMLE's normal reference.

    Parameters
    ----------
    concentration, rate_spread, p_spread
        A positive number, or (median, standard deviation of the logarithm) of a lognormal prior.
    p_centre, slope
        A number, or (mean, standard deviation) of a normal prior. ``slope=0`` makes p and the
        response independent under G0.
    rate_centre
        As `p_centre`. The default has that standard deviation, and mean 0 for a chance of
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
    rate_spread: Belief = priors.STRATUM_SPREAD
    p_centre: Belief = (0.0, priors.INTERCEPT_SD)
    p_spread: Belief = priors.STRATUM_SPREAD
    slope: Belief = (0.0, priors.SLOPE_SD)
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

    def normal_form(self, typical_rate_link: float) -> FloatArray:
        """Return the means and standard deviations of the hyperparameters, or of their logs."""
        default = (typical_rate_link, priors.INTERCEPT_SD)
        form = np.array([getattr(self, name) or default for name in HYPERPARAMETERS]).T.copy()
        positive = np.isin(HYPERPARAMETERS, POSITIVE)
        form[0, positive] = np.log(form[0, positive])
        return form

    def rescaled(self, terms: Sequence[Term], covariates: Sequence[str]) -> list[Term]:
        """Return the terms, with those in size and kappa as wide as this asks, or left out."""
        factors = {
            "trend": self.size_slope / DPPrior.size_slope,
            "bend": self.size_bend / DPPrior.size_bend,
        }
        return [
            term if factor == 1 else replace(term, prior=priors.LogNormal(factor * median, log_sd))
            for term in terms
            for median, log_sd in [term.prior]
            if (factor := 1 if term.name in covariates else factors.get(term.kind, 1))
        ]

    def neighbours(self) -> dict[str, "DPPrior"]:
        """Return priors that each differ from this one in the concentration or the base measure."""

        def scaled(factor: float, *names: str) -> DPPrior:
            beliefs = {name: getattr(self, name) for name in names}
            changes: dict[str, Any] = {name: (factor * m, sd) for name, (m, sd) in beliefs.items()}
            return replace(self, **changes)

        return {
            "concentration / 4": scaled(1 / 4, "concentration"),
            "concentration * 4": scaled(4, "concentration"),
            "spreads / 2": scaled(1 / 2, "rate_spread", "p_spread"),
            "spreads * 2": scaled(2, "rate_spread", "p_spread"),
            "no slope": replace(self, slope=0),
        }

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
