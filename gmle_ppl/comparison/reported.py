"""Make a fit of whatever a user's function returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeGuard

import numpy as np
import pandas as pd
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.comparison.domains import in_stratum_order
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Answer, Fit, Groups
from gmle_ppl.interval import Estimate, Interval, normal_deviate
from gmle_ppl.target import Target, finite_eta, with_unobserved
from gmle_ppl.validation import Checker

type Ask = Callable[[Any], Any]


class ValuesFit(Fit):
    """Each stratum's mean among its observed people: one value a stratum, or draws by strata."""

    kind = "values"

    def __init__(self, sample: Sample, values: FloatArray) -> None:
        if values.ndim > 3 or values.shape[-1] != len(sample) or not values.size:
            raise ValueError(
                f"an array needs a value for each of the {len(sample):,} {sample.units}, or draws "
                f"by {sample.units}; got shape {values.shape}. (estimate, low, high) is a tuple"
            )
        self.sample, self.values = sample, np.array(values, ndmin=3)
        least, greatest = self.value_range
        wrong = ~np.isfinite(self.values) | (self.values < least) | (self.values > greatest)
        Checker(len(sample), "stratum", sample.labels).refuse(
            wrong.any(axis=(0, 1)),
            f"the value must be a number from {least:g} to {greatest:g}; got {{:g}}",
            np.where(wrong, self.values, -np.inf).max(axis=(0, 1)),
        )
        draws = self.values[..., 0].size
        if draws > 1 and sample.spec.target == "mixture":
            raise ValueError('draws of the strata at hand cannot answer for target="mixture"')
        self.remark = f"from {draws:,} draws" if draws > 1 else "from its stratum values"

    def _means(self, target: Target, odds_ratio: float) -> FloatArray:
        values = with_unobserved(self.values, target.observed_share, odds_ratio)
        if target.eta is not None:
            values = finite_eta(target.eta, {self.sample.parameter: values})
        units = np.arange(len(self.sample))
        domains = np.zeros_like(units) if target.domains is None else target.domains
        means = values.reshape(-1, units.size) @ sparse.csr_array((target.shares, (units, domains)))
        return means.reshape(*values.shape[:2], -1)

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray | None:
        return self._means(target, odds_ratio) if self.values[..., 0].size > 1 else None

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._means(target, odds_ratio).mean(axis=(0, 1))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        if (draws := self.target_draws(target, odds_ratio)) is None:
            unknown = target.average(np.nan)
            return unknown, unknown
        tail = (1 - confidence_level) / 2
        low, high = np.quantile(draws, [tail, 1 - tail], axis=(0, 1))
        return low, high

    def to_groups(self) -> Groups:
        import xarray as xr

        return {"/": xr.Dataset({"values": (("chain", "draw", "stratum"), self.values)})}

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        return cls(sample, groups["/"]["values"].to_numpy())


class ReportedFit(Fit):
    """A bare `answer` for the sample's own target. Any other target gets NaN.

    Given the function that answered, ``ask(sample)``, it has domains too, by asking about each
    one's strata. At another confidence level each side of the interval is scaled as a normal one.
    """

    sample: Any

    def __init__(
        self,
        sample: Sample,
        answer: Estimate,
        *,
        remark: str = "",
        converged: bool = True,
        diagnostics: dict[str, Any] | None = None,
        ask: Ask | None = None,
    ) -> None:
        self.sample, self.reported, self.remark = sample, answer, remark
        self._converged, self._diagnostics, self._ask = converged, diagnostics or {}, ask
        self._by_domain: dict[bytes, FloatArray] = {}

    @classmethod
    def failure(cls, sample: Sample, error: Exception) -> "ReportedFit":
        """Return the fit of a function that raised."""
        nothing = Estimate(np.nan, np.nan, 0.95, np.nan)
        return cls(sample, nothing, remark=f"FAILED: {error_text(error)}", converged=False)

    @property
    def converged(self) -> bool:
        return self._converged

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._diagnostics

    def answer(self, target: Target, odds_ratio: float) -> Answer:
        # The function saw the target in the sample, so its numbers need nothing added.
        return Answer(self, target.replace(finite=None), odds_ratio)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._answers(target, odds_ratio)[0]

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        estimate, low, high = self._answers(target, odds_ratio)
        if confidence_level == self.reported.confidence_level:
            return low, high
        scale = normal_deviate(confidence_level) / normal_deviate(self.reported.confidence_level)
        return estimate + scale * (low - estimate), estimate + scale * (high - estimate)

    def _answers(self, target: Target, odds_ratio: float) -> FloatArray:
        own, domains = self.sample.target, target.domains
        unknown = np.full((3, 1 if domains is None else domains.max() + 1), np.nan)
        if target.eta is not None or odds_ratio not in (*own.odds_ratio, own.central_odds_ratio):
            return unknown
        if domains is None:
            return np.array([[self.reported.estimate], [self.reported.low], [self.reported.high]])
        if (key := domains.tobytes()) not in self._by_domain:
            if self._ask is None or self.sample.units != "strata":
                return unknown
            for code, rows in pd.Series(domains).groupby(domains).indices.items():
                if self.sample.trials[rows].any():
                    unknown[:, code] = self._ask_about(self.sample.select(rows))
            self._by_domain[key] = unknown
        return self._by_domain[key]

    def keep_domains(self, domains: IntArray, answers: FloatArray) -> None:
        """Keep the domains' estimates, lows and highs, for when the function is gone."""
        self._by_domain[domains.tobytes()] = answers

    def _ask_about(self, part: Sample) -> tuple[float, float, float]:
        assert self._ask is not None
        try:
            answer = as_estimate(self._ask(part), self.reported.confidence_level)
        except Exception as error:  # One domain must not cost the others; the remark tells.
            if "failed_domain" not in self._diagnostics:
                self._diagnostics["failed_domain"] = error_text(error)
                self.remark += f"; FAILED in some domains: {error_text(error)}"
            return np.nan, np.nan, np.nan
        return answer.estimate, answer.low, answer.high

    def __getstate__(self) -> dict[str, Any]:
        # The function may be a lambda, which would keep the whole result from being pickled.
        return vars(self) | {"_ask": None}


def ignorable[S: Sample](sample: S) -> S:
    """Return the sample under the choices at which a stratum's estimate is its expected mean."""
    return sample.specify(odds_ratio=1, target="population" if sample.target.finite else None)


def answer_of(ask: Ask, sample: Any) -> Any:
    """Call an estimator, and make a fit of any stratum values that it returns."""
    if not _are_values(outcome := ask(sample)):
        return outcome
    # The function may have applied the odds ratio or the finite target, as the fit is about to.
    if (plain := ignorable(sample)) is not sample:
        outcome = ask(plain)
    if isinstance(outcome, pd.Series) and not outcome.index.equals(pd.RangeIndex(len(outcome))):
        outcome = in_stratum_order(outcome, sample, "the estimator's answer")
    return ValuesFit(sample, np.asarray(outcome, dtype=float))


def _are_values(outcome: Any) -> bool:
    match outcome:
        case tuple() | Fit() | object(estimate=_):
            return False
    return np.ndim(outcome) > 0


def fit_of(ask: Ask, sample: Sample, confidence_level: float) -> Fit:
    """Call an estimator, and return its answer as a fit to `sample`."""
    outcome = answer_of(ask, sample)
    if has_strata_of(outcome, sample) and _same_target(outcome.sample, sample):
        return outcome
    answer, remark = as_estimate(outcome, confidence_level), "as its function returned it"
    finished = True
    if isinstance(outcome, Fit):
        remark = "; ".join(filter(None, [outcome.remark, "for its own strata or target"]))
        finished = outcome.finished
    elif answer.confidence_level != confidence_level:
        remark += f", a {100 * answer.confidence_level:g}% interval"
        answer = replace(answer, confidence_level=confidence_level)
    remark += "; rerun on each domain alone" * bool(sample.spec.by)
    return ReportedFit(sample, answer, remark=remark, converged=finished, ask=ask)


def has_strata_of(outcome: Any, sample: object) -> TypeGuard[Fit]:
    """Return whether an estimator gave a fit whose strata lie in the order of the sample's."""
    # A study's design may draw anything at all.
    if not (isinstance(outcome, Fit) and isinstance(sample, Sample)):
        return False
    own = outcome.sample
    return len(own) == len(sample) and all(
        pd.Series(own.keys[name]).equals(pd.Series(sample.keys[name]))
        for name in sample.spec.by
        if name in own.keys
    )


def _same_target(own: Sample, sample: Sample) -> bool:
    # Only strata have a choice of target, which could contradict that of the comparison.
    if {own.units, sample.units} != {"strata"}:
        return True
    first, second = own.target, sample.target
    alike = (first.at_hand, first.odds_ratio) == (second.at_hand, second.odds_ratio)
    return alike and np.allclose(first.shares, second.shares, rtol=1e-9, atol=0)


def as_estimate(outcome: Any, confidence_level: float, *, interval: bool = True) -> Estimate:
    """Read a number, a triple, a fit, or an object with `estimate` and perhaps `low` and `high`."""
    if isinstance(outcome, Fit):
        outcome = outcome.interval(confidence_level) if interval else outcome.estimate
    numbers: Any
    match outcome:
        case object(estimate=estimate, low=low, high=high):
            numbers = estimate, low, high
        case object(estimate=estimate):
            numbers = estimate, np.nan, np.nan
        case tuple():
            numbers = outcome
        case str():
            numbers = ()
        case _:
            numbers = outcome, np.nan, np.nan
    try:
        estimate, low, high = map(float, numbers)
    except (TypeError, ValueError):
        raise ValueError(
            "an estimator must return a number, (estimate, low, high), an Estimate, a fit or an "
            f"array of stratum values; got {outcome!r:.60}"
        ) from None
    if not np.isfinite(estimate):
        raise ValueError(f"the estimate is {estimate}")
    if low > high:
        raise ValueError(f"the order is (estimate, low, high); got {(estimate, low, high)}")
    level = outcome.confidence_level if isinstance(outcome, Interval) else confidence_level
    return Estimate(low, high, level, estimate)


def error_text(error: Exception) -> str:
    """Return an exception's type and message."""
    return f"{type(error).__name__}: {error}"
