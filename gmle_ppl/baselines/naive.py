"""The two estimators that the GMLE is meant to improve on."""

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import DirectFit, by_unit, eta_of_p, quotient, wilson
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
    uses_weights = False

    def stratum_weights(self, target: Target) -> FloatArray:
        return target.shares * by_unit(target, target.total(self._trials) > 0)

    def stratum_means(self, target: Target) -> FloatArray:
        counts = (self.sample.totals, self.sample.trials)
        successes, trials = (target.total(column.astype(float)) for column in counts)
        return by_unit(target, quotient(successes, trials, np.nan))

    def observations(self, target: Target) -> FloatArray:
        return target.total(self._trials)

    def variance(self, target: Target) -> FloatArray:
        return super().variance(
            target if self.sample.binary else target.replace(weights=self._trials)
        )


class NaiveFit(DirectFit):
    """The mean of X / K over the strata that are not empty."""

    kind = "naive"

    def __init__(self, sample: ProportionSample) -> None:
        super().__init__(sample)
        if not isinstance(sample, Strata):
            self.remark = "ignores those who never answered"
        elif empty := np.count_nonzero(self._trials == 0):
            self.remark = f"ignores the empty strata ({empty:,})"
        else:
            self.remark = "no stratum is empty"

    def stratum_weights(self, target: Target) -> FloatArray:
        return target.shares * (self._trials > 0)

    def observations(self, target: Target) -> FloatArray:
        shares, variance = self.shares(target), self.variance(target)
        leverage = quotient(shares**2, self._trials, 0.0)
        # What the estimate would be worth if every stratum had the same p.
        alike = quotient(np.array(1.0), target.total(leverage), 0.0)
        pooled = variance * quotient(alike, alike - 1, 1.0)
        # Stratifying leaves the variance within strata. One observation shows none of it, and
        # one degree of freedom is given to there being no gain, so a few strata cannot claim much.
        within = target.total(leverage * self.within(target, pooled)) * alike
        spread = target.total(leverage**2 / np.maximum(self._trials - 1, 1)) * alike**2
        left = (quotient(within, pooled, 1.0) + spread) / (1 + spread)
        observations = alike / np.where(alike > 0, left, 1)
        if not target.at_hand:
            between = self._between(target, self._ratios)
            observations = np.fmin(observations, quotient(variance, between, np.inf))
        return observations

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        if target.eta is None:
            return super().estimates(target, odds_ratio)
        return self.mean(target, self._values(target, self._ratios, odds_ratio))

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        if target.eta is None:
            return super().ends(target, odds_ratio, confidence_level)
        # Each stratum's own interval, carried through eta, gives its error on either side.
        if not self.sample.binary:
            raise ValueError("the naive interval for eta needs a binary outcome")
        z = normal_deviate(confidence_level)
        points = (self._ratios, *np.nan_to_num(wilson(self._ratios, self._trials, z)))
        values = np.array([self._values(target, p, odds_ratio) for p in points])
        below, above = (
            target.total(
                np.where(self._trials > 0, self.shares(target) * (end - values[0]), 0) ** 2
            )
            for end in (values.min(axis=0), values.max(axis=0))
        )
        between = 0 if target.at_hand else z**2 * self._between(target, values[0])
        estimate = self.mean(target, values[0])
        return estimate - np.sqrt(np.fmax(below, between)), estimate + np.sqrt(
            np.fmax(above, between)
        )

    def _between(self, target: Target, values: FloatArray) -> FloatArray:
        """The variance of the mean of `values`, if the strata are themselves drawn at random."""
        shares = self.shares(target)
        errors = shares * np.where(
            shares > 0, values - by_unit(target, self.mean(target, values)), 0
        )
        strata = target.total((shares > 0).astype(float))
        return target.total(errors**2) * strata / np.maximum(strata - 1, 1)

    def _values(self, target: Target, p: FloatArray, odds_ratio: float) -> FloatArray:
        return eta_of_p(target, with_unobserved(p, target.observed_share, odds_ratio))
