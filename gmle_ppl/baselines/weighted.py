"""The design-based estimate of a weighted or clustered sample, as survey software gives it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import DirectFit, quotient
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Columns, Matrix, Survey
from gmle_ppl.fit import Answer, Fit
from gmle_ppl.target import Target

# A variance below this share of one person's is rounding error.
_NO_VARIANCE = 1e-15
_STEP = 1e-6


def has_survey(sample: Sample) -> bool:
    """Whether a sample has weights or clusters."""
    return isinstance(sample, Strata) and sample.survey is not None


class WeightedFit(DirectFit):
    """Hajek's weighted mean, with an interval on the link's scale from the design's variance."""

    kind = "weighted"
    remark = "design-based; crude, by the weights alone"

    def __init__(self, sample: Sample) -> None:
        if not isinstance(sample, Strata) or sample.survey is None:
            raise ValueError("the weighted row needs strata read with weight= or cluster=")
        super().__init__(sample)
        self._survey: Survey = sample.survey
        self._weights, self._family = sample.observed_weight, sample.family

    def stratum_weights(self, target: Target) -> FloatArray:
        return self._weights

    def observations(self, target: Target) -> FloatArray:
        return target.total(self._trials)

    def degrees_of_freedom(self, target: Target) -> FloatArray:
        return self._survey.degrees_of_freedom(target.domains)

    def _totals(self, target: Target) -> Columns:
        return self._survey.totals_of_means(target.domain_index)

    def bounds(self, target: Target, confidence_level: float) -> tuple[FloatArray, FloatArray]:
        family, estimate, totals = self._family, self.mean(target), self._totals(target)
        variance = self._survey.covariance(totals, totals).clip(0)
        freedom, link = self.degrees_of_freedom(target), family.link(estimate)
        deviate = np.where(freedom > 0, stdtrit(freedom, (1 + confidence_level) / 2), np.nan)
        slope = (family.mean(link + _STEP) - family.mean(link - _STEP)) / (2 * _STEP)
        margin = deviate * quotient(np.sqrt(variance), slope, 0.0)
        ends = family.mean(link + np.array([-margin, margin]))
        # Where all clusters agree, as at 0 or 1, the logit interval would be a point.
        alike = ((variance <= _NO_VARIANCE * family.variance(estimate)) | (slope == 0)) & (
            freedom > 0
        )
        low, high = np.where(alike, super().bounds(target, confidence_level), ends).clip(
            *family.bounds
        )
        return low, high

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        totals, slopes = self._totals(target), self._slopes(target, odds_ratio)
        return self._survey.covariance(totals, totals, whole=True) * np.outer(slopes, slopes)

    def design_totals(self, target: Target, odds_ratio: float) -> Matrix:
        return self._totals(target).scaled(self._slopes(target, odds_ratio)).near

    def _slopes(self, target: Target, odds_ratio: float) -> FloatArray:
        """Those of each domain's estimate in its weighted mean, or NaN if it has no variance."""
        estimate = self.mean(target)
        step = _STEP * np.maximum(np.abs(estimate), 1)
        below, above = (np.clip(estimate + x, *self._family.bounds) for x in (-step, step))
        at_below, at_above = (
            self._eta(target, self.under_odds_ratio(target, p, odds_ratio)) for p in (below, above)
        )
        known = self.degrees_of_freedom(target) > 0
        return np.where(known, (at_above - at_below) / (above - below), np.nan)


def arms_correlation(arms: Sequence[Fit], target: Target) -> FloatArray | float:
    """Return the correlation of two arms' errors in each domain, from the clusters they share.

    A row that fits no model takes that of the arms' weighted means.
    """
    first, second = (arm.sample.survey for arm in arms)
    if first is None or second is None or not first.shares_design(second):
        return 0.0
    totals, plain = [], target.replace(observed_share=0.0, odds_ratio=(1, 1), finite=None)
    for arm, survey in zip(arms, (first, second), strict=True):
        own = arm.answer(plain, 1.0).standard_totals
        if own is None:
            own = survey.totals_of_means(target.domain_index)
            variance = survey.covariance(own, own)
            own = own.scaled(np.where(variance > _NO_VARIANCE, variance, np.inf) ** -0.5)
        totals.append(own)
    return first.covariance(*totals).clip(-1, 1)


def usual_ends(
    first: Answer,
    second: Answer,
    correlation: FloatArray | float,
    freedom: FloatArray,
    confidence_level: float,
    otherwise: FloatArray,
) -> FloatArray:
    """Return survey software's interval for a difference, where the design gives both variances."""
    if np.isinf(freedom).any() or first.covariance is None or second.covariance is None:
        return otherwise
    x, y = first.covariance.diagonal().clip(0), second.covariance.diagonal().clip(0)
    error = np.sqrt((x + y - 2 * correlation * np.sqrt(x * y)).clip(0))
    margin = stdtrit(freedom.clip(1), (1 + confidence_level) / 2) * error
    ends = first.estimates - second.estimates + np.array([-margin, margin])
    span = np.ptp(first.fit.value_range)
    return np.where(np.minimum(x, y) > _NO_VARIANCE, ends.clip(-span, span), otherwise)
