"""What a survey's answers are worth, as the counts of a simple random sample in each stratum."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.survey import Survey
from gmle_ppl.grouping import group_index, label_of_each

# A group gets half its own scale when its people, times their squared log weight, reach this.
_HALF_OWN_SCALE = 100.0
# Strata that all but decide the outcome must still leave some observations.
_LEAST_UNEXPLAINED = 0.05
_TAIL = 0.975


def effective_counts(
    survey: Survey, strata: int, keys: Sequence[IntArray]
) -> tuple[FloatArray, FloatArray]:
    """Return X and K such that X / K is a stratum's weighted proportion and K is its worth.

    A person counts for their weight, over a typical weight, over a design effect. `keys` number
    the strata's levels. Equal weights, known sizes and one person a cluster give the raw counts.
    """
    stratum, outcome, weight = survey.respondents()
    if not stratum.size:
        return np.zeros(strata), np.zeros(strata)
    cluster = survey.cluster[survey.stratum >= 0]
    groupings = [group_index([key[stratum]]) for key in (*keys, np.arange(strata))]
    overall = within = outcome - np.average(outcome, weights=weight)
    for group in groupings:
        within = within - _from_other_clusters(within, weight, group, cluster)
    within = within - np.average(within, weights=weight)

    # The models take sizes as known. If they are not, differences between strata are error too.
    error = overall if survey.sizes_estimated else within
    clustering = max(_inflation(survey, error, within), 1)
    typical = _typical_weight(weight, groupings, clustering)
    # Weights cost more, or less, than their spread suggests if they go with the rarer outcome.
    squares = weight * within**2
    weighting = np.average(weight / typical, weights=squares * typical) if squares.any() else 1
    worth = weight / typical / (clustering * weighting)
    return np.bincount(stratum, worth * outcome, strata), np.bincount(stratum, worth, strata)


def design_effect(survey: Survey) -> float:
    """Return the weighted proportion's variance over that of a simple random sample as large."""
    _, outcome, weight = survey.respondents()
    if np.unique(outcome).size < 2:
        return 1.0
    mean = np.average(outcome, weights=weight)
    variance = _variance_of_sum(survey, weight * (outcome - mean) / weight.sum())[0]
    return float(variance * (outcome.size - 1) / (mean * (1 - mean)))


def _variance_of_sum(survey: Survey, scores: FloatArray) -> tuple[float, float]:
    """With its degrees of freedom. If there are none, people in a cluster count as identical."""
    (freedom,) = survey.degrees_of_freedom(np.zeros(scores.size, np.int64), 1)
    if freedom:
        return survey.variance(scores), freedom
    totals = np.bincount(survey.cluster[survey.stratum >= 0], np.abs(scores))
    return float(totals @ totals), np.inf


def _inflation(survey: Survey, error: FloatArray, within: FloatArray) -> float:
    """The squared width of an interval under the design, over that for independent people."""
    weight = survey.respondents()[2]
    squares, people = weight**2, weight.size
    independent = max(squares @ within**2, _LEAST_UNEXPLAINED * squares @ error**2)
    if not independent:
        return 1.0
    variance, freedom = _variance_of_sum(survey, weight * error)
    doubt = stdtrit(freedom, _TAIL) / stdtrit(people - 1, _TAIL)
    return float(variance / independent * (people - 1) / people * doubt**2)


def _from_other_clusters(
    residual: FloatArray, weight: FloatArray, group: IntArray, cluster: IntArray
) -> FloatArray:
    """Predict each residual by its group's shrunken mean, leaving out the person's own cluster.

    Otherwise a key such as the area would absorb the very cluster effects that are to be measured.
    """
    piece = group_index([group, cluster])
    owner = label_of_each(piece, group)
    totals, masses = np.bincount(piece, weight * residual), np.bincount(piece, weight)
    mass = np.bincount(owner, masses)[owner]
    other_totals, other_masses = np.bincount(owner, totals)[owner] - totals, mass - masses
    # Two clusters of a group share only its effect, so their product estimates its variance.
    pairs = np.sum(masses * other_masses / mass)
    between = np.sum(totals * other_totals / mass) / pairs if pairs > 0 else 0.0
    if between <= 0:
        return np.zeros(residual.size)
    noise = np.maximum((totals @ totals - between * masses @ masses) / masses.sum(), 1e-12)
    return (other_totals / (other_masses + noise / between))[piece]


def _typical_weight(
    weight: FloatArray, groupings: Sequence[IntArray], clustering: float
) -> FloatArray:
    """The weight that counts as one observation in each person's stratum.

    One scale for all would waste an oversampled group. A scale for each would undo the weights
    wherever a model pools groups. So a group gets its own as far as it is large and unusual.
    """
    typical = np.ones(weight.size)
    for group in groupings:
        people, relative = np.bincount(group), weight / typical
        excess = np.log(np.bincount(group, relative) / people / relative.mean())
        evidence = people / clustering * excess**2
        typical *= np.exp(excess * evidence / (evidence + _HALF_OWN_SCALE))[group]
    return typical * (weight @ weight) / (weight @ typical)
