"""What a survey's answers are worth, as the counts of a simple random sample in each stratum.

These set how far a model pools. The intervals then take the design's variance for each domain.
"""

from collections.abc import Sequence

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.survey import Survey
from gmle_ppl.grouping import group_index, label_of_each


def unit_weights(survey: Survey, strata: int, keys: Sequence[IntArray]) -> FloatArray:
    """Return the weight, on the scale of `Survey.respondents`, that is worth one observation.

    It is a stratum's typical weight times a design effect. `keys` number the strata's levels.
    Equal weights and one person a cluster make every person one observation.
    """
    stratum, outcome, weight = survey.respondents()
    if not stratum.size:
        return np.ones(strata)
    cluster, groupings = survey.cluster[survey.stratum >= 0], [*keys, np.arange(strata)]
    # A key such as the area absorbs some of the cluster effects that are to be measured. Residuals
    # that leave out the person's cluster are too large by as much, so their product is unbiased.
    within = apart = outcome - np.average(outcome, weights=weight)
    for codes in groupings:
        within = within - _shrunken_means(within, weight, codes, stratum, cluster)[0][stratum]
        apart = apart - _shrunken_means(apart, weight, codes, stratum, cluster)[1]

    # One scale for all would waste an oversampled group. The outcome's own effect on the weights
    # stays out of the scales, which would otherwise undo it.
    logs, typical = np.log(weight.clip(1e-300)), np.zeros(strata)
    logs = logs - _slope_within(logs, outcome, [codes[stratum] for codes in groupings]) * outcome
    for codes in groupings:
        rest = logs - typical[stratum]
        typical += _shrunken_means(rest - rest.mean(), np.ones(rest.size), codes, stratum, cluster)[
            0
        ]

    relative = weight / np.exp(typical[stratum])
    within, apart = (each - np.average(each, weights=relative) for each in (within, apart))
    claimed, independent = relative @ (within * apart), relative**2 @ (within * apart)
    if min(claimed, independent) <= 0:
        return np.exp(typical) * (relative @ relative) / relative.sum()
    variance = _covariance_of_sums(survey, relative * within, relative * apart)
    return np.exp(typical) * max(variance * (1 - 1 / weight.size), independent) / claimed


def design_effect(survey: Survey) -> float:
    """Return the weighted mean's variance over that of a simple random sample as large."""
    _, outcome, weight = survey.respondents()
    if np.unique(outcome).size < 2:
        return 1.0
    errors = outcome - np.average(outcome, weights=weight)
    scores = weight * errors / weight.sum()
    variance = max(_covariance_of_sums(survey, scores, scores), 0)
    return float(variance * (outcome.size - 1) / np.average(errors**2, weights=weight))


def _covariance_of_sums(survey: Survey, first: FloatArray, second: FloatArray) -> float:
    """With no degrees of freedom, the people of a cluster count as identical."""
    if survey.degrees_of_freedom()[0]:
        return float(survey.multipliers @ (survey.totals(first) * survey.totals(second)))
    cluster = survey.cluster[survey.stratum >= 0]
    return float(np.bincount(cluster, np.abs(first)) @ np.bincount(cluster, np.abs(second)))


def _slope_within(values: FloatArray, outcome: FloatArray, groups: Sequence[IntArray]) -> float:
    """Regress on the outcome within the strata, which come last, or else within the keys."""
    for chosen in (groups[-1:], groups[:-1]):
        rest = outcome - outcome.mean()
        for group in chosen:
            rest = rest - (np.bincount(group, rest) / np.bincount(group).clip(1))[group]
        if np.abs(rest).max() > 1e-9 * np.abs(outcome).max():
            return float(rest @ (values - values.mean()) / (rest @ outcome))
    return 0.0


def _shrunken_means(
    values: FloatArray, weight: FloatArray, codes: IntArray, stratum: IntArray, cluster: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Predict centred values from their level of `codes`: by stratum, and from other clusters."""
    piece = group_index([codes[stratum], cluster])
    level, levels = label_of_each(piece, codes[stratum]), int(codes.max()) + 1
    totals, masses = np.bincount(piece, weight * values), np.bincount(piece, weight)
    total, mass = np.bincount(level, totals, levels), np.bincount(level, masses, levels)
    other_totals, other_masses = total[level] - totals, mass[level] - masses
    # Two clusters of a level share only its effect, so their product estimates its variance.
    pairs = np.sum(masses * other_masses / mass[level])
    between = np.sum(totals * other_totals / mass[level]) / pairs if pairs > 0 else 0.0
    if between <= 1e-24:
        return np.zeros(codes.size), np.zeros(values.size)
    prior = np.maximum((totals @ totals / between - masses @ masses) / masses.sum(), 1e-12)
    return (total / (mass + prior))[codes], (other_totals / (other_masses + prior))[piece]
