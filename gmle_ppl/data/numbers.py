"""Strata whose outcome is a number, and the normal model's view of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gmle_ppl import priors
from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.answers import AnsweredStrata, Answers
from gmle_ppl.data.effective import unit_weights
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.specification import Specification
from gmle_ppl.data.survey import Survey
from gmle_ppl.families import Normal, Statistic
from gmle_ppl.limits import MAX_STRATA, refuse_above

# Of n values, sqrt(n) / 3 are capped at each end: about 1% of a poll, and ever fewer of a census.
_CAPPED_PER_ROOT = 1 / 3
# On the logit one person's outcome has a standard deviation of about 2, which the priors expect.
_LINKS_PER_SD = 2.0


class NumericStrata(AnsweredStrata):
    """Strata with a number for each person. ``read_strata(family="normal")`` makes them.

    The direct estimators average the numbers as they are. The models take a stratum's mean to be
    normal, so they see the extremes capped, and the mean excess added to everybody.
    """

    family_name = "normal"
    limits = (-np.inf, np.inf)
    """The least and the greatest value that anybody could have."""

    def check_specification(self, spec: Specification) -> None:
        if spec.odds_ratio != (1, 1):
            raise ValueError("odds_ratio has no meaning for family='normal': a number has no odds")
        super().check_specification(spec)

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {"rate": self.response.family.bounds, "p": self.limits}

    @cached_property
    def family(self) -> Normal:  # type: ignore[override]
        centre, sd = self._moments(self.answers.value)
        within = np.sqrt(self._within_sd(self._capped) ** 2 + self._hidden_variance)
        return Normal(centre, sd or 1, float(within), self.limits)

    @cached_property
    def totals(self) -> FloatArray:
        answers = self.answers
        return np.bincount(answers.stratum, answers.people * answers.value, len(self))

    @cached_property
    def outcome_counts(self) -> tuple[FloatArray, FloatArray]:
        worth = self.observed_weight / self.unit_weight
        return self._means(self.answers.value) * worth, worth

    @cached_property
    def stratum_variances(self) -> FloatArray:
        return self._means(self._residuals(self.answers.value) ** 2)

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        family = self.modelled_family
        precision = self.effective_people * (family.scale / family.sd) ** 2
        links = family.link(self._means(self._capped))
        return {"rate": self.response, "p": Statistic(family, precision * links, precision)}

    @cached_property
    def modelled_family(self) -> Normal:
        """The law of the capped values, in units that the priors suit."""
        values = self._capped
        centre, sd = self._moments(values)
        scale, within = (sd or 1) / _LINKS_PER_SD, self._within_sd(values) or 1
        tail = np.abs(values - centre).max(initial=0) / (sd or 1)
        return Normal(centre, scale, within, tail=float(tail))

    @cached_property
    def _hidden_variance(self) -> float:
        """The variance of one person's value that capping takes away."""
        raw, capped = (self._moments(each)[1] for each in (self.answers.value, self._capped))
        return max(raw**2 - capped**2, 0.0)

    @cached_property
    def shared_variance(self) -> float:  # type: ignore[override]
        """The part of a mean's variance that capping hides from the models."""
        concentration = self._population_weights**2 @ (1 / self.answers.people.clip(1))
        return float(self._hidden_variance * max(1 / self.effective_people.sum(), concentration))

    @cached_property
    def modelled_survey(self) -> Survey:
        """Numbers vary more in some domains than in others, which only residuals can show."""
        if self.survey is not None:
            outcome = np.full(self.survey.stratum.size, self.family.centre)
            outcome[self.survey.stratum >= 0] = self._capped
            return replace(self.survey, outcome=outcome)
        refuse_above(int(self.trials.sum()), MAX_STRATA, "people with a number")
        each = np.repeat(np.arange(self._capped.size), self.answers.people)
        own = np.arange(each.size)
        return Survey(
            self.answers.stratum[each], self._capped[each], np.ones(each.size), own, 0 * own, False
        )

    @cached_property
    def unit_weight(self) -> FloatArray:
        if self.survey is None:
            return np.ones(len(self))
        survey = self.modelled_survey
        keys = [number_levels(self.keys[name])[0] for name in self.covariates]
        return unit_weights(
            replace(survey, outcome=self.family.link(survey.outcome)), len(self), keys
        )

    @cached_property
    def _capped(self) -> FloatArray:
        """Cap the values that are extreme both in the sample and in their own stratum."""
        answers = self.answers
        overall = _caps(answers, np.zeros_like(answers.stratum), np.floor)
        own = _caps(answers, answers.stratum, np.ceil)
        capped = answers.value.clip(np.fmin(overall[0], own[0]), np.fmax(overall[1], own[1]))
        return capped + self._population_weights @ (answers.value - capped)

    @cached_property
    def _population_weights(self) -> FloatArray:
        """The share of the population that each answer stands for.

        A stratum's size over its weight would be too noisy, so both get a prior number of people.
        """
        stratum, weights = self.answers.stratum, self.answer_weights
        if self.size is not None:
            weights = weights * self.trials.sum() / weights.sum()
            expected = self.size * self.trials.sum() / self.size.sum()
            prior, seen = priors.STRATUM_SPREAD.median**-2, np.bincount(stratum, weights, len(self))
            weights = weights * ((expected + prior) / (seen + prior))[stratum]
        return weights / weights.sum()

    def _means(self, values: FloatArray) -> FloatArray:
        """Each stratum's weighted mean of one value an answer, and 0 if it has none."""
        stratum, weights = self.answers.stratum, self.answer_weights
        mass = np.bincount(stratum, weights, len(self))
        return np.bincount(stratum, weights * values, len(self)) / np.where(mass > 0, mass, 1)

    def _residuals(self, values: FloatArray) -> FloatArray:
        return values - self._means(values)[self.answers.stratum]

    def _moments(self, values: FloatArray) -> tuple[float, float]:
        weights = self.answer_weights / (self.answer_weights.sum() or 1)
        mean = float(weights @ values)
        return mean, float(np.sqrt(weights @ (values - mean) ** 2))

    def _within_sd(self, values: FloatArray) -> float:
        """The pooled standard deviation within strata. The whole's adds a degree of freedom."""
        variances, freedom = self._means(self._residuals(values) ** 2), (self.trials - 1).clip(0)
        squares = self.trials @ variances + self._moments(values)[1] ** 2
        return float(np.sqrt(squares / (freedom.sum() + 1)))


def _caps(answers: Answers, group: IntArray, rounding: Callable[[Any], Any]) -> FloatArray:
    """Return the lowest and the highest value left uncapped in each answer's group, or NaN."""
    order, people = np.lexsort([answers.value, group]), np.bincount(group, answers.people)
    capped, ends = rounding(np.sqrt(people) * _CAPPED_PER_ROOT), people.cumsum()
    ranks = np.array([ends - people + capped + 1, ends - capped])
    places = np.searchsorted(answers.people[order].cumsum(), ranks).clip(max=order.size - 1)
    return np.where(capped < people, answers.value[order][places], np.nan)[:, group]
