"""The two estimators that the GMLE is meant to improve on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gmle_ppl.interval import Interval, check_level
from gmle_ppl.samples.proportions import ProportionSample


@dataclass(frozen=True)
class Estimate(Interval):
    """A point `estimate` with its interval from `low` to `high`."""

    estimate: float

    @classmethod
    def within(cls, interval: Interval, estimate: float) -> "Estimate":
        """Pair an interval with its estimate."""
        return cls(interval.low, interval.high, interval.confidence_level, estimate)


def naive(sample: ProportionSample, *, confidence_level: float = 0.95) -> Estimate:
    """Average X / K over the strata that are not empty, weighted by size if there is one.

    The interval is Wilson's, at the sample size that matches the variance between strata. It
    allows for sampling error, not for bias from the empty strata.

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> naive(Strata([1, 0, 3], [2, 0, 3])).estimate
    0.75
    """
    check_proportions(sample)
    seen = sample.trials > 0
    trials = sample.trials[seen]
    ratios = sample.successes[seen] / trials
    weights = np.ones(ratios.size) if sample.size is None else sample.size[seen]
    estimate = float(np.average(ratios, weights=weights))
    squares = (weights / weights.sum()) ** 2
    observations = float(1 / (squares / trials).sum())
    variance = float(squares @ (ratios - estimate) ** 2) * ratios.size / max(ratios.size - 1, 1)
    if variance > 0 and 0 < estimate < 1:
        observations = min(observations, estimate * (1 - estimate) / variance)
    return _wilson(estimate, observations, confidence_level)


def collapse(sample: ProportionSample, *, confidence_level: float = 0.95) -> Estimate:
    """Pool all strata into one: sum(X) / sum(K), with Wilson's interval.

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> collapse(Strata([1, 0, 3], [2, 0, 3])).estimate
    0.8
    """
    check_proportions(sample)
    observations = int(sample.trials.sum())
    return _wilson(int(sample.successes.sum()) / observations, observations, confidence_level)


def check_proportions(sample: object) -> None:
    """Raise ``ValueError`` unless the sample is of a kind that has naive estimates."""
    if not isinstance(sample, ProportionSample):
        raise ValueError(f"expected Strata or Attempts; got {type(sample).__name__}")


def _wilson(estimate: float, observations: float, confidence_level: float) -> Estimate:
    check_level(confidence_level)
    pull = ndtri((1 + confidence_level) / 2) ** 2 / observations
    centre = (estimate + pull / 2) / (1 + pull)
    half = np.sqrt(pull * estimate * (1 - estimate) + pull**2 / 4) / (1 + pull)
    low, high = np.clip([centre - half, centre + half], [0, estimate], [estimate, 1]).tolist()
    return Estimate(low, high, confidence_level, estimate)
