"""The contract between an estimator and everything that shows, saves or studies its answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from gmle_ppl._types import Eta, FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.interval import Estimate, check_level
from gmle_ppl.target import Target

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Verdict = Literal["pass", "caution", "fail", "not run"]
type Groups = Mapping[str, "xr.Dataset"]
"""Datasets by path. "/" is the fit's own node, and "/name" lies below it."""


@dataclass(frozen=True)
class Check:
    """A diagnostic's `name`, its `verdict`, a `sentence` of evidence, and perhaps a `table`.

    "fail" means that a computation did not finish, so its row should not be used. "caution" means
    that the numbers are right but lean on an assumption. `misfit` marks a check that the data
    contradict the model, which is printed with the estimates.
    """

    name: str
    verdict: Verdict
    sentence: str
    table: "pd.DataFrame | None" = field(default=None, repr=False, compare=False)
    misfit: bool = False


class Summary(NamedTuple):
    """Estimates and the ends of their intervals, one entry a domain. NaN is no answer."""

    estimate: FloatArray
    low: FloatArray
    high: FloatArray


class Fit(ABC):
    """What an estimator has learned from a sample. It answers for any target.

    A subclass writes `estimates` and `ends`. Every other member has a default.
    """

    sample: Sample

    kind: ClassVar[str] = ""
    """The name under which `to_groups` is saved. Without one, only the fit's numbers are."""

    remark: str = ""
    """A few words for the table."""

    mixing: Any = None
    """G, as weights along "atom" with a coordinate for each parameter. None if there is no G."""

    trace: Any = None
    """The ArviZ DataTree of a fit that was sampled, and otherwise None."""

    prior: Any = None
    """The `DPPrior` of a Dirichlet-process posterior, and otherwise None."""

    @abstractmethod
    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        """Return each domain's estimate, at this one value in place of the target's odds ratio."""

    @abstractmethod
    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return each domain's interval, at this one value in place of the target's odds ratio."""

    def summarise(self, target: Target | None = None, confidence_level: float = 0.95) -> Summary:
        """Return each domain's estimate, and an interval that spans the target's odds ratios."""
        check_level(confidence_level)
        target = self.sample.target if target is None else target
        ends = [self.ends(target, ratio, confidence_level) for ratio in set(target.odds_ratio)]
        return Summary(
            self.estimates(target, target.central_odds_ratio),
            reduce(np.minimum, (low for low, _ in ends)),
            reduce(np.maximum, (high for _, high in ends)),
        )

    @cached_property
    def estimate(self) -> float:
        """The estimate of the sample's target."""
        return self.expect(None)

    def expect(self, eta: Eta | None) -> float:
        """Estimate the mean of ``eta(atoms)``, where `atoms` maps parameters to arrays."""
        target = self.sample.target.replace(eta=eta)
        return float(self.estimates(target, target.central_odds_ratio)[0])

    def interval(self, confidence_level: float = 0.95, *, eta: Eta | None = None) -> Estimate:
        """Return the estimate and interval for the mean of `eta`: by default, of the target."""
        summary = self.summarise(self.sample.target.replace(eta=eta), confidence_level)
        estimate, low, high = (float(values[0]) for values in summary)
        return Estimate(low, high, confidence_level, estimate)

    def posterior_means(self, eta: Eta | None = None) -> FloatArray:
        """Estimate `eta`, by default p, in each unit in input order, empty ones included."""
        target = self._each_unit(eta)
        return self.estimates(target, target.central_odds_ratio)

    def stratum_table(
        self, confidence_level: float = 0.95, *, eta: Eta | None = None
    ) -> "pd.DataFrame":
        """Return each unit's "estimate", "low" and "high" for `eta`, by default p."""
        import pandas as pd

        summary = self.summarise(self._each_unit(eta), confidence_level)
        return pd.DataFrame(summary._asdict(), self.sample.labels)

    def _each_unit(self, eta: Eta | None) -> Target:
        units = np.arange(len(self.sample))
        return self.sample.target.replace(eta=eta, at_hand=True, domains=units)

    @property
    def converged(self) -> bool:
        """Whether the computation finished as it should."""
        return True

    @property
    def finished(self) -> bool:
        """Whether the row can be used: it converged, or its method stops short on purpose."""
        return self.converged

    @property
    def diagnostics(self) -> dict[str, Any]:
        """Evidence on the computation, as plain values."""
        return {}

    def checks(self, seed: int) -> list[Check]:
        """Return the checks that are quick enough to run with every comparison."""
        return []

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray | None:
        """Return posterior draws, chains by draws by domains, or None if the fit has none."""
        return None

    def effects(self) -> "pd.DataFrame | None":
        """Return each term's shifts in the two links, or None if the fit has no terms.

        Rows are indexed by "term" and "level". Columns are "response", "response_sd", "p" and
        "p_sd", with NaN where a term is not in a link. Shifts are from their term's mean, and
        those of p include what the coupling carries over from the response.
        """
        return None

    def to_groups(self) -> Groups:
        """Return what `from_groups` needs, apart from the sample."""
        return {}

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        """Invert `to_groups`, without fitting anything."""
        raise ValueError(f"a {cls.__name__} has no saved form")
