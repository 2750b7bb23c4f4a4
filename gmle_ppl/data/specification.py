"""The analyst's choices, which travel with a sample so that every estimator honours them."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from gmle_ppl.target import checked_odds_ratio

TARGETS = ("population", "finite", "strata", "mixture")

type Covariates = str | Sequence[str] | None


@dataclass(frozen=True)
class Specification:
    """What to estimate, from which predictors, under which assumptions. See `compare`.

    `by` names the keys that define domains, which join the predictors.
    """

    target: str | None = None
    covariates: Covariates = None
    by: tuple[str, ...] = ()
    min_rate: float = 0.0
    min_relative_rate: float = 0.0
    odds_ratio: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        if self.target is not None and self.target not in TARGETS:
            raise ValueError(f"target must be one of {list(TARGETS)}; got {self.target!r}")
        if not (isinstance(self.min_rate, Real) and 0 <= self.min_rate < np.inf):
            raise ValueError(f"min_rate must be a number from 0; got {self.min_rate!r}")
        if not (isinstance(self.min_relative_rate, Real) and 0 <= self.min_relative_rate <= 1):
            raise ValueError(
                f"min_relative_rate must be from 0 to 1; got {self.min_relative_rate!r}"
            )
        if not (self.covariates is None or isinstance(self.covariates, str)):
            object.__setattr__(self, "covariates", tuple(self.covariates))
        object.__setattr__(self, "by", tuple(self.by))
        object.__setattr__(self, "odds_ratio", checked_odds_ratio(self.odds_ratio))
