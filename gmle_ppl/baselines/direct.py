"""What the estimators that fit no model share: a weighted proportion, and Wilson's interval."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from gmle_ppl._types import FloatArray
from gmle_ppl.data.sample import ProportionSample, Sample
from gmle_ppl.fit import Fit, Groups
from gmle_ppl.interval import normal_deviate
from gmle_ppl.target import Target, finite_eta, with_unobserved

_POINTS_FOR_ETA = 17


class DirectFit(Fit):
    """A weighted mean of the strata's own proportions.

    A subclass writes `stratum_weights` and `observations`. An `eta` treats each domain as one
    stratum with that mean as its p.
    """

    sample: ProportionSample

    uses_weights: ClassVar[bool] = True
    """False for a row that counts every person alike, whatever the survey's weights."""

    def __init__(self, sample: Sample) -> None:
        self.sample = checked_proportions(sample)
        successes, trials = self.sample.outcome_counts
        self._trials, self._ratios = trials * 1.0, quotient(successes, trials, 0.0)

    @abstractmethod
    def stratum_weights(self, target: Target) -> FloatArray:
        """Return the weight that the row gives each stratum, on any scale."""

    @abstractmethod
    def observations(self, target: Target) -> FloatArray:
        """Return the size of the simple random sample that each domain's estimate is worth."""

    def stratum_means(self, target: Target) -> FloatArray:
        """Return what the row takes each stratum's mean to be."""
        return self._ratios

    def correlation(self, target: Target) -> FloatArray:
        """Return the correlations of the domains' errors."""
        return np.eye(target.domain_index.max() + 1)

    def shares(self, target: Target) -> FloatArray:
        """Return each stratum's share of its domain's estimate."""
        weights = self.stratum_weights(target)
        return quotient(weights, by_unit(target, target.total(weights)), 0.0)

    def mean(self, target: Target, values: FloatArray | None = None) -> FloatArray:
        """Return each domain's estimate, or its mean of other `values`. NaN is no answer."""
        shares = self.shares(target)
        values = self.stratum_means(target) if values is None else values
        total = target.total(shares * np.where(shares > 0, values, 0))
        return quotient(total, target.total(shares), np.nan)

    def bounds(self, target: Target, confidence_level: float) -> tuple[FloatArray, FloatArray]:
        """Return the interval around `mean`."""
        survey = self.sample.survey
        tail, z = (1 + confidence_level) / 2, normal_deviate(confidence_level)
        if not self._averages_people(target):
            return self._interval(target, self.observations(target), confidence_level)
        people = target.total(self._trials)
        if survey is None:
            return self._interval(target, people, confidence_level)
        totals = survey.totals_of_means(target.domain_index, weighted=self.uses_weights)
        counted, freedom = (
            quotient(np.ones(1), people, np.nan),
            survey.degrees_of_freedom(target.domains),
        )
        shown = quotient(survey.covariance(totals, totals).clip(0), self.variance(target), np.nan)
        # The effective counts stand in for the cluster that the domain's own mean uses up.
        each = (freedom * np.where(np.isnan(shown), counted, shown) + counted) / (freedom + 1)
        deviate = stdtrit((freedom + 1) ** 2 / freedom.clip(1e-9), tail)
        return self._interval(target, (z / deviate) ** 2 / each, confidence_level)

    def _interval(
        self, target: Target, observations: FloatArray, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        """Wilson's for a proportion and Student's for a number, from so many `observations`."""
        mean = self.mean(target)
        if self.sample.binary:
            return wilson(mean.clip(0, 1), observations, normal_deviate(confidence_level))
        # One degree of freedom comes from the whole sample, so that one person has an interval.
        people = target.total(self.sample.trials.astype(float))
        variance = self.variance(target) + quotient(self.sample.family.variance(mean), people, 0.0)
        error = np.sqrt(quotient(variance, observations, np.nan))
        margin = stdtrit(people, (1 + confidence_level) / 2) * error
        return (mean - margin).clip(*self.value_range), (mean + margin).clip(*self.value_range)

    def _averages_people(self, target: Target) -> bool:
        """Whether the row is the mean over people, and so gains nothing from the strata."""
        return not self.uses_weights or self.sample.sizes_are_estimates(target)

    def variance(self, target: Target) -> FloatArray:
        """Return the variance of one person's outcome in each domain."""
        mean = self.mean(target)
        if self.sample.binary:
            return self.sample.family.variance(mean.clip(0, 1))
        squares = self.sample.stratum_variances + (self._ratios - by_unit(target, mean)) ** 2
        weights = self.shares(target) * (self._trials > 0)
        return quotient(target.total(np.nan_to_num(weights * squares)), target.total(weights), 0.0)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._eta(target, self.under_odds_ratio(target, self.mean(target), odds_ratio))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        bounds = self.bounds(target, confidence_level)
        low, high = (self.under_odds_ratio(target, end, odds_ratio) for end in bounds)
        if target.eta is None:
            return low, high
        values = [self._eta(target, p) for p in np.linspace(low, high, _POINTS_FOR_ETA)]
        values.append(self.estimates(target, odds_ratio))
        return np.min(values, axis=0), np.max(values, axis=0)

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        # An interval's width gives an error even where everybody gave one answer.
        low, high = self.ends(target, odds_ratio, 0.95)
        errors = (high - low) / (2 * normal_deviate(0.95))
        if not self._averages_people(target):
            return self.correlation(target) * np.outer(errors, errors)
        if (survey := self.sample.survey) is None:
            return np.diag(errors**2)
        totals = survey.totals_of_means(target.domain_index, weighted=self.uses_weights)
        found = survey.covariance(totals, totals, whole=True)
        return correlation_of(found) * np.outer(errors, errors)

    def under_odds_ratio(self, target: Target, p: FloatArray, odds_ratio: float) -> FloatArray:
        """Return each domain's proportion, if it would be `p` at an odds ratio of 1.

        A stratum's weight stands first for its own observed people, and then for unobserved ones.
        """
        if odds_ratio == 1:
            return p
        estimate, shares = self.mean(target), self.shares(target)
        ratios = np.nan_to_num(self.stratum_means(target))
        observed = np.minimum(target.shares * target.observed_share, shares)
        unobserved = target.replace(weights=shares - observed)
        # X / K varies more than p does, and a ratio of 0 or 1 has no odds to shift. So the
        # unobserved get ratios drawn toward their mean, until only the variance of p is left.
        mean = by_unit(target, unobserved.average(ratios))
        noise = quotient(self.within(target, estimate * (1 - estimate)), self._trials, 0.0)
        noise_share = quotient(
            unobserved.average(noise), unobserved.average((ratios - mean) ** 2), 1.0
        )
        steadied = mean + (ratios - mean) * by_unit(target, np.sqrt(1 - noise_share.clip(0, 1)))
        # To reach an end of the interval, every stratum goes the same part of the way to 0 or 1.
        down = by_unit(target, np.minimum(quotient(p, estimate, 1.0), 1))
        up = by_unit(target, np.minimum(quotient(1 - p, 1 - estimate, 1.0), 1))
        known, unknown = (1 - (1 - values * down) * up for values in (ratios, steadied))
        unknown = with_unobserved(unknown, 0.0, odds_ratio)
        found = target.total(observed * known + unobserved.weights * unknown).clip(0, 1)
        return np.where(np.isnan(p), np.nan, found)

    def within(self, target: Target, pooled: FloatArray) -> FloatArray:
        """Return each stratum's variance without bias, or nearly `pooled` as K nears 1."""
        squares = self._trials * self.sample.stratum_variances
        freedom = self._trials - 1
        lacking = (1 - freedom).clip(0, 1)
        return (squares * (freedom > 0) + lacking * by_unit(target, pooled)) / freedom.clip(1)

    def _eta(self, target: Target, p: FloatArray) -> FloatArray:
        return p if target.eta is None else eta_of_p(target, p)

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        return cls(sample)


def checked_proportions(sample: object) -> ProportionSample:
    """Return the sample, after refusing one of a kind that has no naive estimate."""
    if not isinstance(sample, ProportionSample):
        raise ValueError(f"expected Strata or Attempts; got {type(sample).__name__}")
    return sample


def eta_of_p(target: Target, p: FloatArray) -> FloatArray:
    """Return the target's `eta` at each p, and NaN where p is."""
    assert target.eta is not None
    values = finite_eta(target.eta, {"p": np.nan_to_num(p, nan=0.5)})
    return np.where(np.isnan(p), np.nan, values)


def by_unit(target: Target, values: NDArray[Any]) -> NDArray[Any]:
    """Give each unit its domain's value."""
    return values[target.domain_index]


def quotient(top: NDArray[Any], bottom: NDArray[Any], otherwise: float) -> FloatArray:
    """Divide where `bottom` is positive."""
    return np.divide(top, bottom, out=np.full(np.shape(bottom), otherwise), where=bottom > 0)


def correlation_of(covariance: FloatArray) -> FloatArray:
    """Return the correlations. An error with no variance goes with no other."""
    errors = np.sqrt(covariance.diagonal().clip(0))
    correlation = quotient(covariance, np.outer(errors, errors), 0.0).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def wilson(
    estimate: FloatArray, observations: FloatArray, z: float
) -> tuple[FloatArray, FloatArray]:
    """Return the ends of Wilson's score interval, or NaN without observations."""
    prior = quotient(np.array(z**2), observations, np.nan)
    centre = (estimate + prior / 2) / (1 + prior)
    half = np.sqrt(prior * estimate * (1 - estimate) + prior**2 / 4) / (1 + prior)
    return np.clip(centre - half, 0, estimate), np.clip(centre + half, estimate, 1)
