"""Spread one profile's uncertainty over any domains and odds ratios.

A target's margin has two independent parts. One is sampling error at the fitted G: of each unit's
own value, and of the regression. The other is what the profile adds to that by letting G vary. A
domain has as much of the second as it moves when G goes to the profile's ends.
"""

from dataclasses import dataclass

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.cells import group_index, label_of_each
from gmle_ppl.regression.spread import Moments, beta_margins, under_odds_ratio
from gmle_ppl.target import Target
from gmle_ppl.terms.matrix import Covariance


@dataclass(frozen=True, eq=False)
class Parts:
    """A target's units, merged where a fit treats them alike, so that a million cost no more.

    `target` has a weight for each part, and `first` a unit of it. `concentration` is the sum of
    its units' squared shares of it.
    """

    target: Target
    first: IntArray
    concentration: FloatArray
    observed_share: FloatArray | None

    @classmethod
    def of(cls, target: Target, keys: list[IntArray], observed_share: FloatArray | None) -> "Parts":
        """Merge the units of one domain that agree in every key."""
        domains = target.domains
        index = group_index(keys if domains is None else [domains, *keys])
        first = label_of_each(index, np.arange(index.size))
        shares = np.bincount(index, target.shares)
        within = target.shares / shares.clip(1e-300)[index]
        weights = np.bincount(index, target.weights / (target.weights.max() or 1))
        if domains is not None:
            # A domain of no weight counts its units alike, and must go on doing so.
            weights = np.where(weights > 0, weights, 1e-150 * shares)
        merged = target.replace(
            weights=weights if weights.any() else shares,
            domains=None if domains is None else domains[first],
        )
        observed = None if observed_share is None else np.bincount(index, within * observed_share)
        return cls(merged, first, np.bincount(index, within * within), observed)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a fit knows of some function, with one entry for each of some `parts`.

    `sensitivity` is the change in a unit's mean when logit p shifts by 1, and `information` is the
    sum of the same times K. `covariance` is the regression's, whose rows are `cell_index`.
    """

    moments: Moments
    bounds: tuple[float, float]
    sensitivity: FloatArray
    information: float
    covariance: Covariance | None
    cell_index: IntArray
    parts: Parts

    def values(self, means: FloatArray, odds_ratio: float) -> tuple[FloatArray, FloatArray | float]:
        """The units' values under an odds ratio, and their slopes in the means."""
        if odds_ratio == 1 or self.parts.observed_share is None:
            return means, 1.0
        variance = np.minimum(self.moments.variance, means * (1 - means))
        return under_odds_ratio(Moments(means, variance), self.parts.observed_share, odds_ratio)

    def sampling_margins(
        self, target: Target, odds_ratio: float, level: float, *, shifts_known: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        """Each domain's estimate, and its margins below and above it at the fitted G."""
        values, slopes = self.values(self.moments.mean, odds_ratio)
        pulls = target.shares * slopes
        if self.covariance is None or shifts_known:
            variance = target.total(pulls * self.sensitivity) ** 2 / self.information
        else:
            effects = pulls * self.sensitivity
            variance = self.covariance.of_sums(effects, self.cell_index, target.domains)
        if target.at_hand:
            variance = variance + target.total(
                pulls**2 * self.parts.concentration * self.moments.variance
            )
        estimate = target.average(values)
        return estimate, beta_margins(estimate, variance, self.reach(target, odds_ratio), level)

    def reach(self, target: Target, odds_ratio: float) -> tuple[FloatArray, FloatArray]:
        """The least and the greatest value that each domain could take."""
        least, most = (
            self.values(np.full(target.weights.size, b), odds_ratio)[0] for b in self.bounds
        )
        return target.average(least).clip(*self.bounds), target.average(most).clip(*self.bounds)


def combined_ends(
    evidence: Evidence,
    profile_means: tuple[FloatArray, FloatArray],
    whole: Target,
    target: Target,
    odds_ratio: float,
    level: float,
) -> FloatArray:
    """Each domain's two ends, given the units' means at the ends of the profile of `whole`."""
    centre, explained = evidence.sampling_margins(whole, 1.0, level, shifts_known=True)
    profile = np.array([whole.average(means) for means in profile_means])
    signs = np.array([[-1.0], [1.0]])
    margins = np.maximum(signs * (profile - centre), 0)
    # The share of each squared margin that G's freedom accounts for.
    free = 1 - (explained / np.maximum(margins, 1e-150)) ** 2
    if whole.at_hand:
        free = np.maximum(free, 0)
    estimate, sampling = evidence.sampling_margins(target, odds_ratio, level)
    moves = np.array([target.average(evidence.values(m, odds_ratio)[0]) for m in profile_means])
    moves = (moves - estimate) * (margins > 0)
    # A domain may move against the whole, and then each end of the profile serves its other side.
    pushes = np.maximum(signs[:, None] * moves, 0) ** 2 * free
    added = np.where(free.min() < 0, pushes[[0, 1], [0, 1]], pushes.max(axis=1))
    ends = estimate + signs * np.sqrt(np.maximum(sampling**2 + added, 0))
    return np.clip(ends, *evidence.reach(target, odds_ratio))
