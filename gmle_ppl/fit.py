"""The contract between an estimator and everything that shows, saves or studies its answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from gmle_ppl._types import Eta, FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.survey import Columns, Matrix
from gmle_ppl.interval import Estimate, check_level, normal_deviate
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


class DesignCorrection(Protocol):
    """What the sampling design changes in a model's errors. See `gmle_ppl.intervals.design`."""

    @property
    def degrees_of_freedom(self) -> FloatArray:
        """Those of each domain's variance."""

    def ends(self, centre: FloatArray, ends: FloatArray, confidence_level: float) -> FloatArray:
        """Correct the model's intervals, which lie around `centre`."""

    def covariance(self, covariance: FloatArray) -> FloatArray:
        """Correct the model's covariance."""

    def draws(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Correct draws, by chain, draw and domain."""

    def standard_totals(self) -> Columns | None:
        """Return the survey's totals of each domain's scores, over its standard error."""


class Fit(ABC):
    """What an estimator has learned from a sample. It answers for any target.

    A subclass writes `estimates` and `ends`. Every other member has a default.
    """

    sample: Sample

    kind: ClassVar[str] = ""
    """The name under which `to_groups` is saved. Without one, only the fit's numbers are."""

    remark: str = ""
    """A few words for the table."""

    pools_strata: bool = False
    """Whether a stratum's estimate borrows from others through a model."""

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

    def answer(self, target: Target, odds_ratio: float) -> "Answer":
        """Return what the fit says of a target. Only this honours ``target="finite"``."""
        return Answer(self, target, odds_ratio)

    def summarise(self, target: Target | None = None, confidence_level: float = 0.95) -> Summary:
        """Return each domain's estimate, and an interval that spans the target's odds ratios."""
        check_level(confidence_level)
        target = self.sample.target if target is None else target
        central = target.central_odds_ratio
        answers = {ratio: self.answer(target, ratio) for ratio in {*target.odds_ratio, central}}
        ends = [answers[ratio].ends(confidence_level) for ratio in set(target.odds_ratio)]
        return Summary(
            answers[central].estimates,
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
        return float(self.answer(target, target.central_odds_ratio).estimates[0])

    def interval(self, confidence_level: float = 0.95, *, eta: Eta | None = None) -> Estimate:
        """Return the estimate and interval for the mean of `eta`: by default, of the target."""
        summary = self.summarise(self.sample.target.replace(eta=eta), confidence_level)
        estimate, low, high = (float(values[0]) for values in summary)
        return Estimate(low, high, confidence_level, estimate)

    def posterior_means(self, eta: Eta | None = None) -> FloatArray:
        """Estimate `eta`, by default p, in each unit in input order, empty ones included."""
        target = self._each_unit(eta)
        return self.answer(target, target.central_odds_ratio).estimates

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
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest value of what the fit estimates."""
        return self.sample.bounds[self.sample.parameter]

    def assuming(
        self, *, min_rate: float | None = None, min_relative_rate: float | None = None
    ) -> "Fit | None":
        """Return the fit under a floor on response, or None if the method takes none."""
        return None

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

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray | None:
        """Return the covariance of the domains' errors, or None if it is not known."""
        draws = self.target_draws(target, odds_ratio)
        return None if draws is None else np.atleast_2d(np.cov(np.concatenate(draws).T))

    def degrees_of_freedom(self, target: Target) -> FloatArray:
        """Return those of each domain's variance, for Student's t. With 0 there is no interval."""
        if (design := self.design(target, 1.0)) is not None:
            return design.degrees_of_freedom
        return np.full(target.domain_index.max() + 1, np.inf)

    def design(self, target: Target, odds_ratio: float) -> DesignCorrection | None:
        """Return the correction that an `Answer` makes for the sampling design, if it needs one."""
        return None

    def design_totals(self, target: Target, odds_ratio: float) -> Matrix | None:
        """Return the survey's totals of each domain's error, if they alone give its variance."""
        return None

    def effects(self) -> "pd.DataFrame | None":
        """Return each term's effects on the two links, or None if the fit has no terms.

        Rows are indexed by "term" and "level". Columns are "response", "response_sd", "p" and
        "p_sd", with NaN where a term is not in a link. A key's effects are from their mean.
        """
        return None

    def to_groups(self) -> Groups:
        """Return what `from_groups` needs, apart from the sample."""
        return {}

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        """Invert `to_groups`, without fitting anything."""
        raise ValueError(f"a {cls.__name__} has no saved form")


@dataclass(frozen=True, eq=False)
class Answer:
    """What a fit says of one target at one odds ratio, by domain. Each part is found when needed.

    A finite target counts the observed people as they are, takes the fit's word for the expected
    outcome of the others, and adds the noise of their actual outcomes. That is done here, for
    every estimator. `domains` picks those to report.
    """

    fit: Fit
    target: Target
    odds_ratio: float
    domains: slice = field(default_factory=lambda: slice(None))

    @cached_property
    def _asked(self) -> tuple[Target, FloatArray | float, FloatArray | float]:
        """The target to ask the fit about, and the line from its value to the answer."""
        target, census = self.target, self.target.finite
        if census is None or target.eta is not None or not target.at_hand:
            return target, 0.0, 1.0
        known = target.average(census.share * census.mean)
        return target.unobserved, known, target.average(1 - census.share)

    @cached_property
    def _expected(self) -> FloatArray:
        return self.fit.estimates(self._asked[0], self.odds_ratio)

    @cached_property
    def _noise(self) -> FloatArray | float:
        """The variance of the unobserved people's actual mean around its expectation."""
        asked, census = self._asked[0], self.target.finite
        if asked is self.target or census is None:
            return 0.0
        people = asked.total(asked.weights)
        variance = census.family.variance(self._expected.clip(*census.family.bounds))
        return variance / np.where(people > 0, people, np.inf)

    @cached_property
    def _design(self) -> DesignCorrection | None:
        return self.fit.design(self._asked[0], self.odds_ratio)

    @cached_property
    def standard_totals(self) -> Columns | None:
        """Those of the design, which give the correlation with other answers from one survey."""
        if self._design is None or (totals := self._design.standard_totals()) is None:
            return None
        return Columns(totals.near[:, self.domains], totals.left, totals.right[:, self.domains])

    @property
    def _shared(self) -> float:
        """The variance of an error that a model does not see, and that all domains share."""
        return self.fit.sample.shared_variance * (self.fit.pools_strata and self.target.eta is None)

    def _whole(self, values: FloatArray) -> FloatArray:
        asked, known, rest = self._asked
        if asked is not self.target and self.target.finite is not None:
            values = known + np.where(
                rest > 0, rest * values.clip(*self.target.finite.family.bounds), 0
            )
        return values[..., self.domains]

    @cached_property
    def estimates(self) -> FloatArray:
        """One a domain."""
        return self._whole(self._expected)

    def ends(self, confidence_level: float) -> FloatArray:
        """Return the lower ends, and then the upper ends."""
        asked, z = self._asked[0], normal_deviate(confidence_level)
        ends = np.array(self.fit.ends(asked, self.odds_ratio, confidence_level))
        added = self._noise + self._shared
        if self._design is None and not np.any(added):
            return self._whole(ends)
        centre = self._expected.clip(*ends)
        if self._design is not None:
            ends = self._design.ends(centre, ends, confidence_level)
        ends = centre + np.array([[-1], [1]]) * np.sqrt((ends - centre) ** 2 + z**2 * added)
        ends = ends if asked.eta else ends.clip(*self.fit.value_range)
        return self._whole(ends)

    @cached_property
    def draws(self) -> FloatArray | None:
        """Posterior draws, chains by draws by domains, if the fit has them."""
        draws = self.fit.target_draws(self._asked[0], self.odds_ratio)
        if draws is None:
            return None
        # The data choose the stream, so that a fit repeats itself and two arms differ.
        rng = np.random.default_rng(draws[0, 0].astype(float).view(np.uint64))
        if self._design is not None:
            draws = self._design.draws(draws, rng)
            draws = draws if self.target.eta else draws.clip(*self.fit.value_range)
        if np.any(self._noise) or self._shared:
            draws = draws + np.sqrt(self._noise) * rng.standard_normal(draws.shape)
            draws += np.sqrt(self._shared) * rng.standard_normal((*draws.shape[:-1], 1))
        return self._whole(draws)

    @cached_property
    def covariance(self) -> FloatArray | None:
        """The covariance of the domains' errors, if the fit knows it."""
        asked, _, rest = self._asked
        found = self.fit.covariance(asked, self.odds_ratio)
        if found is None:
            return None
        if self._design is not None:
            found = self._design.covariance(found)
        found = (found + np.eye(len(found)) * self._noise + self._shared) * np.outer(rest, rest)
        return found[self.domains, self.domains]
