"""Make a fit of whatever a user's function returns."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Answer, Fit
from gmle_ppl.interval import Estimate, normal_deviate
from gmle_ppl.target import Target


class ReportedFit(Fit):
    """A bare `answer` for the sample's own target. Any other target gets NaN.

    Given the function that answered, ``ask(sample)``, it has domains too, by asking about each
    one's strata. At another confidence level each side of the interval is scaled as a normal one.
    """

    def __init__(
        self,
        sample: Sample,
        answer: Estimate,
        *,
        remark: str = "",
        converged: bool = True,
        diagnostics: dict[str, Any] | None = None,
        ask: Callable[[Sample], Any] | None = None,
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
        aim, domains = self.sample.target, target.domains
        unknown = np.full((3, 1 if domains is None else domains.max() + 1), np.nan)
        if target.eta is not None or odds_ratio not in (*aim.odds_ratio, aim.central_odds_ratio):
            return unknown
        if domains is None:
            return np.array([[self.reported.estimate], [self.reported.low], [self.reported.high]])
        if (key := domains.tobytes()) not in self._by_domain:
            if self._ask is None or not isinstance(self.sample, Strata):
                return unknown
            for code, rows in pd.Series(domains).groupby(domains).indices.items():
                if self.sample.trials[rows].any():
                    unknown[:, code] = self._ask_about(self.sample.select(rows))
            self._by_domain[key] = unknown
        return self._by_domain[key]

    def keep_domains(self, domains: IntArray, answers: FloatArray) -> None:
        """Keep the domains' estimates, lows and highs, for when the function is gone."""
        self._by_domain[domains.tobytes()] = answers

    def _ask_about(self, part: Strata) -> tuple[float, float, float]:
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


def fit_of(ask: Callable[[Sample], Any], sample: Sample, confidence_level: float) -> Fit:
    """Call a user's function, and return its answer as a fit to `sample`."""
    outcome = ask(sample)
    if isinstance(outcome, Fit) and _asks_the_same(outcome.sample, sample):
        return outcome
    answer, remark = as_estimate(outcome, confidence_level), "as its function returned it"
    if isinstance(outcome, Fit):
        remark = "; ".join(filter(None, [outcome.remark, "for its own strata or target"]))
        return ReportedFit(sample, answer, remark=remark, converged=outcome.finished, ask=ask)
    if answer.confidence_level != confidence_level:
        remark += f", a {100 * answer.confidence_level:g}% interval"
        answer = replace(answer, confidence_level=confidence_level)
    return ReportedFit(sample, answer, remark=remark, ask=ask)


def _asks_the_same(own: Sample, sample: Sample) -> bool:
    """Whether a fit to `own` may be given the target and the domains of `sample`."""
    if len(own) != len(sample):
        return False
    # Only strata have a target, and keys, that could contradict those of the comparison.
    if not (isinstance(own, Strata) and isinstance(sample, Strata)):
        return True
    first, second, keys, wanted = own.target, sample.target, own.keys, sample.keys
    return (
        (first.at_hand, first.odds_ratio) == (second.at_hand, second.odds_ratio)
        and np.allclose(first.shares, second.shares, rtol=1e-9, atol=0)
        and all(
            pd.Series(keys[name]).equals(pd.Series(wanted[name]))
            for name in sample.spec.by
            if name in keys
        )
    )


def as_estimate(outcome: Any, confidence_level: float, *, interval: bool = True) -> Estimate:
    """Read a number, a triple, a fit, or an object with `estimate` and perhaps `low` and `high`."""
    if isinstance(outcome, Fit):
        outcome = outcome.interval(confidence_level) if interval else outcome.estimate
    numbers = outcome
    if hasattr(outcome, "estimate"):
        numbers = [outcome.estimate, *(getattr(outcome, end, np.nan) for end in ("low", "high"))]
    elif isinstance(outcome, Real) or getattr(outcome, "ndim", None) == 0:
        numbers = [outcome, np.nan, np.nan]
    try:
        estimate, low, high = map(float, () if isinstance(numbers, str) else numbers)
    except (TypeError, ValueError):
        raise ValueError(
            "an estimator must return a number, (estimate, low, high), an Estimate or a fit; "
            f"got {outcome!r:.60}"
        ) from None
    if not np.isfinite(estimate):
        raise ValueError(f"the estimate is {estimate}")
    if low > high:
        raise ValueError(f"the order is (estimate, low, high); got {(estimate, low, high)}")
    return Estimate(low, high, getattr(outcome, "confidence_level", confidence_level), estimate)


def error_text(error: Exception) -> str:
    """Return an exception's type and message."""
    return f"{type(error).__name__}: {error}"
