"""The design-based estimate of a weighted or clustered sample, as survey software gives it."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import DirectFit, quotient
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey, Variance
from gmle_ppl.target import Target

# A variance below this is rounding error.
_NO_VARIANCE = 1e-24


def has_survey(sample: Sample) -> bool:
    """Whether a sample has weights or clusters."""
    return isinstance(sample, Strata) and sample.survey is not None


class WeightedFit(DirectFit):
    """Hajek's weighted proportion, with a logit interval from its linearised variance."""

    kind = "weighted"
    remark = "design-based; logit interval"

    def __init__(self, sample: Sample) -> None:
        if not isinstance(sample, Strata) or sample.survey is None:
            raise ValueError("the weighted row needs strata read with weight= or cluster=")
        super().__init__(sample)
        self._survey: Survey = sample.survey

    def linearised(self, target: Target) -> tuple[FloatArray, Variance]:
        """Return each domain's estimate, which is NaN without respondents, and its variance."""
        stratum, outcome, weight = self._survey.respondents()
        domains = np.zeros(len(self.sample), np.int64) if target.domains is None else target.domains
        domain, count = domains[stratum], int(domains.max()) + 1
        mass = np.bincount(domain, weight, count)
        estimate = quotient(np.bincount(domain, weight * outcome, count), mass, np.nan)
        scores = weight * (outcome - estimate[domain]) / mass[domain]
        return estimate, self._survey.variance(scores, domain, count)

    def proportions(self, target: Target) -> tuple[FloatArray, FloatArray]:
        return self.linearised(target)[0], target.total(self.sample.outcome_counts[1])

    def bounds(self, target: Target, confidence_level: float) -> tuple[FloatArray, FloatArray]:
        estimate, (variance, freedom) = self.linearised(target)
        deviate = np.where(
            freedom > 0, stdtrit(freedom.clip(1), (1 + confidence_level) / 2), np.nan
        )
        margin = deviate * quotient(np.sqrt(variance), estimate * (1 - estimate), 0.0)
        ends = expit(logit(estimate) + np.array([-margin, margin]))
        # Where all clusters agree, as at 0 or 1, the logit interval would be a point.
        alike = (variance < _NO_VARIANCE) & (freedom > 0)
        low, high = np.where(alike, super().bounds(target, confidence_level), ends)
        return low, high
