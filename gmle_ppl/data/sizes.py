"""What a domain's interval must allow for when the strata's sizes are sums of survey weights."""

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.survey import Survey
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.target import Target


def composition_variance(
    sample: Sample, target: Target, values: FloatArray, variance: FloatArray
) -> FloatArray:
    """Return what to add to each domain's `variance`, given each stratum's estimate in `values`.

    Without a frame, who happened to be drawn sets a domain's composition. The effective counts
    hold that error as if it were in the answers. Pooling shrinks the answers' error and not the
    composition's, so the share that pooling removed is put back.
    """
    assert sample.survey is not None
    assert target.domains is not None
    # A domain gets one answer, whether it is asked for alone or with the others.
    by = [number_levels(sample.keys[name])[0] for name in sample.spec.by]
    finest = group_index([target.domains, *by])
    departures = values - target.replace(domains=finest).average(values)[finest]
    mean, trials = target.average(values), target.total(sample.statistics["p"].exposure)
    kept = variance / (mean * (1 - mean) / trials.clip(1e-9)).clip(1e-300)
    return _make_up_variance(sample.survey, departures, finest, target.domains) * (1 - kept).clip(0)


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
