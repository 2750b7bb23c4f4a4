"""Widen a model's domain intervals when the strata's sizes are only sums of survey weights."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.cells import group_index, label_of_each
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey
from gmle_ppl.fit import Fit
from gmle_ppl.interval import normal_deviate
from gmle_ppl.target import Target

type Ends[F] = Callable[[F, Target, float, float], tuple[FloatArray, FloatArray]]


def allowing_for_sizes[F: Fit](ends: Ends[F]) -> Ends[F]:
    """Decorate `Fit.ends`. Without a frame, who happened to be drawn sets a domain's make-up.

    The effective counts hold that error as if it were in the answers. Pooling shrinks the answers'
    error and not the make-up's, so the share that pooling removed is put back.
    """

    @wraps(ends)
    def widened(
        fit: F, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        low, high = ends(fit, target, odds_ratio, confidence_level)
        sample, domains = fit.sample, target.domains
        if not (isinstance(sample, Strata) and sample.survey and sample.survey.sizes_estimated):
            return low, high
        if domains is None or target.eta is not None or sample.target_name == "strata":
            return low, high
        values = fit.estimates(target.replace(at_hand=True, domains=np.arange(len(sample))), 1.0)
        # A domain gets one answer, whether it is asked for alone or with the others.
        by = [number_levels(sample.keys[name])[0] for name in sample.spec.by]
        finest = group_index([domains, *by])
        departures = values - target.replace(domains=finest).average(values)[finest]
        make_up = _make_up_variance(sample.survey, departures, finest, domains)

        squared_deviate, mean = normal_deviate(confidence_level) ** 2, target.average(values)
        unpooled = mean * (1 - mean) / target.total(sample.outcome_counts[1]).clip(1e-9)
        kept = ((high - low) / 2) ** 2 / (squared_deviate * unpooled).clip(1e-300)
        added = squared_deviate * make_up * (1 - kept).clip(0)
        estimate = fit.estimates(target, odds_ratio).clip(low, high)
        down, up = np.sqrt(np.square([estimate - low, high - estimate]) + added)
        return (estimate - down).clip(0, low), (estimate + up).clip(high, 1)

    return widened


def _make_up_variance(
    survey: Survey, departures: FloatArray, groups: IntArray, domains: IntArray
) -> FloatArray:
    """The variance of each domain's weighted mean of the strata's `departures` from their group.

    A small domain has too few clusters to show how clusters differ, so all share one estimate.
    """
    stratum, _, weight = survey.respondents()
    piece = group_index([groups[stratum], survey.cluster[survey.stratum >= 0]])
    totals, mass = np.bincount(piece, weight * departures[stratum]), np.bincount(piece, weight)
    group, domain = (label_of_each(piece, codes[stratum]) for codes in (groups, domains))
    expected = mass**2 @ (1 - mass / np.bincount(group, mass)[group])
    shares = mass / np.bincount(domain, mass)[domain]
    between = totals @ totals / expected if expected > 0 else 0.0
    return between * np.bincount(domain, shares**2, int(domains.max()) + 1).astype(float)
