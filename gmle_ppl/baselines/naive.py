"""The two estimators that the GMLE is meant to improve on."""

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import (
    DirectFit,
    by_unit,
    eta_of_p,
    quotient,
    wilson,
)
from gmle_ppl.data.sample import ProportionSample
from gmle_ppl.data.strata import Strata
from gmle_ppl.interval import Estimate, normal_deviate
from gmle_ppl.target import Target, with_unobserved


def naive(sample: ProportionSample, *, confidence_level: float = 0.95) -> Estimate:
    """Average X / K over the strata that are not empty, weighted by size if there is one.

    The interval is Wilson's, at the sample size that matches the post-stratified variance. It
    allows for sampling error, and not for the empty strata being unlike the rest.

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> naive(Strata([1, 0, 3], [2, 0, 3])).estimate
    0.75
    """
    return NaiveFit(sample).interval(confidence_level)


def collapse(sample: ProportionSample, *, confidence_level: float = 0.95) -> Estimate:
    """Pool all strata into one: sum(X) / sum(K), with Wilson's interval.

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> collapse(Strata([1, 0, 3], [2, 0, 3])).estimate
    0.8
    """
    return CollapseFit(sample).interval(confidence_level)


class CollapseFit(DirectFit):
    """All successes over all observations."""

    kind = "collapse"
    remark = "pools all observations"

    def proportions(self, target: Target) -> tuple[FloatArray, FloatArray]:
        successes, trials = (
            target.total(column.astype(float))
            for column in (self.sample.successes, self.sample.trials)
        )
        return quotient(successes, trials, np.nan), target.total(
            self.sample.outcome_counts[1] * 1.0
        )


class NaiveFit(DirectFit):
    """The mean of X / K over the strata that are not empty."""

    kind = "naive"

    def __init__(self, sample: ProportionSample) -> None:
        super().__init__(sample)
        successes, trials = self.sample.outcome_counts
        self._trials = trials * 1.0
        self._ratios = quotient(successes, trials, 0.0).clip(0, 1)
        if not isinstance(sample, Strata):
            self.remark = "ignores those who never answered"
        elif empty := np.count_nonzero(trials == 0):
            self.remark = f"ignores the empty strata ({empty:,})"
        else:
            self.remark = "no stratum is empty"

    def proportions(self, target: Target) -> tuple[FloatArray, FloatArray]:
        shares, estimate = self._shares(target), self._mean(target, self._ratios)
        leverage = quotient(shares**2, self._trials, 0.0)
        # What the estimate would be worth if every stratum had the same p.
        alike = quotient(np.array(1.0), target.total(leverage), 0.0)
        pooled = estimate * (1 - estimate) * quotient(alike, alike - 1, 1.0)
        # Stratifying leaves the variance within strata. One observation shows none of it, and
        # one degree of freedom is given to there being no gain, so a few strata cannot claim much.
        within = target.total(leverage * self._within(target, pooled)) * alike
        spread = target.total(leverage**2 / np.maximum(self._trials - 1, 1)) * alike**2
        left = (quotient(within, pooled, 1.0) + spread) / (1 + spread)
        observations = alike / np.where(alike > 0, left, 1)
        if not target.at_hand:
            between = self._between(target, self._ratios)
            observations = np.fmin(
                observations, quotient(estimate * (1 - estimate), between, np.inf)
            )
        return estimate, observations

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        if target.eta is None:
            return self.shifted(target, self._mean(target, self._ratios), odds_ratio)
        return self._mean(target, self._values(target, self._ratios, odds_ratio))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        if target.eta is None:
            return super().ends(target, odds_ratio, confidence_level)
        # Each stratum's own interval, carried through eta, gives its error on either side.
        z = normal_deviate(confidence_level)
        points = (self._ratios, *np.nan_to_num(wilson(self._ratios, self._trials, z)))
        values = np.array([self._values(target, p, odds_ratio) for p in points])
        below, above = (
            target.total(
                np.where(self._trials > 0, self._shares(target) * (end - values[0]), 0) ** 2
            )
            for end in (values.min(axis=0), values.max(axis=0))
        )
        between = 0 if target.at_hand else z**2 * self._between(target, values[0])
        estimate = self._mean(target, values[0])
        return estimate - np.sqrt(np.fmax(below, between)), estimate + np.sqrt(
            np.fmax(above, between)
        )

    def shifted(self, target: Target, p: FloatArray, odds_ratio: float) -> FloatArray:
        if odds_ratio == 1:
            return p
        estimate = self._mean(target, self._ratios)
        ratios = np.where(self._trials > 0, self._ratios, by_unit(target, estimate))
        unobserved = target.replace(weights=target.shares * (1 - target.observed_share))
        if not unobserved.weights.any():
            return p
        # X / K varies more than p does, and a ratio of 0 or 1 has no odds to shift. So the
        # unobserved get ratios drawn toward their mean, until only the variance of p is left.
        mean = by_unit(target, unobserved.average(ratios))
        noise = quotient(self._within(target, estimate * (1 - estimate)), self._trials, 0.0)
        noise_share = quotient(
            unobserved.average(noise), unobserved.average((ratios - mean) ** 2), 1.0
        )
        steadied = mean + (ratios - mean) * by_unit(target, np.sqrt(1 - noise_share.clip(0, 1)))
        # To reach an end of the interval, every stratum goes the same part of the way to 0 or 1.
        down = by_unit(target, np.minimum(quotient(p, estimate, 1.0), 1))
        up = by_unit(target, np.minimum(quotient(1 - p, 1 - estimate, 1.0), 1))
        known, unknown = (1 - (1 - values * down) * up for values in (ratios, steadied))
        unknown = with_unobserved(unknown, np.zeros(1), odds_ratio)
        return target.average(target.observed_share * known + (1 - target.observed_share) * unknown)

    def _shares(self, target: Target) -> FloatArray:
        """Each stratum's share of its domain, among those that are not empty."""
        weights = target.shares * (self._trials > 0)
        return quotient(weights, by_unit(target, target.total(weights)), 0.0)

    def _mean(self, target: Target, values: FloatArray) -> FloatArray:
        shares = self._shares(target)
        total = target.total(shares * np.where(shares > 0, values, 0))
        return quotient(total, target.total(shares), np.nan)

    def _within(self, target: Target, pooled: FloatArray) -> FloatArray:
        """An unbiased estimate of each p (1 - p), which tends to `pooled` as K falls to 1."""
        squares = self._trials * self._ratios * (1 - self._ratios)
        freedom = self._trials - 1
        lacking = (1 - freedom).clip(0, 1)
        return (squares * (freedom > 0) + lacking * by_unit(target, pooled)) / freedom.clip(1)

    def _between(self, target: Target, values: FloatArray) -> FloatArray:
        """The variance of the mean of `values`, if the strata are themselves drawn at random."""
        shares = self._shares(target)
        errors = shares * np.where(
            shares > 0, values - by_unit(target, self._mean(target, values)), 0
        )
        strata = target.total((shares > 0).astype(float))
        return target.total(errors**2) * strata / np.maximum(strata - 1, 1)

    def _values(self, target: Target, p: FloatArray, odds_ratio: float) -> FloatArray:
        return eta_of_p(target, with_unobserved(p, target.observed_share, odds_ratio))
