"""The shares of several categories, from fits to a chain of binary splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.survey import Columns
from gmle_ppl.fit import Answer, Check, Fit
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.interval import normal_deviate
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.target import Target, with_unobserved

_STEP = 1e-6


class Chain:
    """One estimator's `fits` to each of some `groups` of categories against the later ones.

    The categories of one group have the same data, so they share alike. `people` is the number
    who chose each category.
    """

    def __init__(self, fits: Sequence[Fit], groups: list[list[int]], people: Sequence[int]) -> None:
        self.fits, self.groups, self.people = fits, groups, people
        self._values: dict[bool, list[FloatArray]] = {}
        self._checks: dict[int, list[Check]] = {}

    def values(self, at_hand: bool) -> list[FloatArray]:
        """Return each split's p in each stratum."""
        if at_hand not in self._values:
            units = [np.arange(len(fit.sample)) for fit in self.fits]
            self._values[at_hand] = [
                fit.estimates(Target(np.ones(each.size), at_hand, domains=each), 1.0)
                for fit, each in zip(self.fits, units, strict=True)
            ]
        return self._values[at_hand]

    def checks(self, seed: int) -> list[Check]:
        """Return the first split's checks. It has everybody, and all splits have one response."""
        if seed not in self._checks:
            self._checks[seed] = self.fits[0].checks(seed) if self.fits else []
        return self._checks[seed]


class _Error(NamedTuple):
    """One split's part in the domains' errors: `slopes`, domains by parts, times an `answer`'s."""

    answer: Answer
    slopes: sparse.csr_array


class ChainFit(Fit):
    """The mean of a score for each category: one category's share, or one's less another's.

    A stratum's share is a product of the splits' p. The splits rest on different answers, so an
    interval adds their margins in quadrature. Only a survey's design correlates their errors.
    """

    kind: ClassVar[str] = "chain"
    pools_strata = True

    def __init__(self, sample: Sample, chain: Chain, scores: FloatArray) -> None:
        self.sample, self.chain, self.scores = sample, chain, scores
        worst = sorted(chain.fits, key=lambda fit: fit.finished)
        self.remark = worst[0].remark if worst else "the categories have the same data"

    def _stratum_values(
        self, target: Target, odds_ratio: float
    ) -> tuple[FloatArray, list[FloatArray]]:
        """Return each stratum's mean score, and its slope in each split's p."""
        if target.eta is not None:
            raise ValueError("eta needs a binary outcome; take strata.category(name)")
        *scores, last = (self.scores[group].mean() for group in self.chain.groups)
        value = np.full(len(self.sample), last)
        slopes: list[FloatArray] = []
        for score, p in zip(scores[::-1], self.chain.values(target.at_hand)[::-1], strict=True):
            slopes = [score - value, *(slope * (1 - p) for slope in slopes)]
            value = p * score + (1 - p) * value
        if odds_ratio == 1:
            return value, slopes
        value, above = (
            with_unobserved(value + step, target.observed_share, odds_ratio) for step in (0, _STEP)
        )
        return value, [slope * (above - value) / _STEP for slope in slopes]

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return target.average(self._stratum_values(target, odds_ratio)[0])

    def _errors(self, target: Target, odds_ratio: float) -> Iterator[_Error]:
        """A target's weights are positive, so a domain has a part for each sign of the slope."""
        domains, by_split = target.domain_index, self._stratum_values(target, odds_ratio)[1]
        for fit, slope in zip(self.chain.fits, by_split, strict=True):
            if not slope.any():
                continue
            part = group_index([domains, slope < 0])
            sums, owner = np.bincount(part, target.shares * slope), label_of_each(part, domains)
            weights, parts = target.weights * np.abs(slope), part if part.any() else None
            asked = Target(weights, target.at_hand, domains=parts)
            slopes = sparse.csr_array((sums, (owner, np.arange(sums.size))))
            yield _Error(fit.answer(asked, 1.0), slopes)

    def _group_errors(self, target: Target, odds_ratio: float) -> Iterator[FloatArray]:
        """The standard errors from not knowing how a group divides, under Jeffreys's prior."""
        for group in self.chain.groups:
            if spread := self.scores[group].std():
                members = np.isin(np.arange(self.scores.size), group).astype(float)
                most = ChainFit(self.sample, self.chain, members).ends(target, odds_ratio, 0.95)[1]
                yield most * spread / np.sqrt(len(group) * (self.chain.people[group[0]] + 0.5) + 1)

    def _size_variance(self, target: Target, odds_ratio: float) -> FloatArray:
        """The variance from sizes that the sample itself gave, unless a split allows for it."""
        sample, splits = self.sample, (each.answer for each in self._errors(target, odds_ratio))
        if not sample.sizes_are_estimates(target) or any(
            each.fit.sample.sizes_are_estimates(each.target) for each in splits
        ):
            return target.average(0.0)
        values = self._stratum_values(target, odds_ratio)[0]
        if sample.survey is None:
            squares = (values - target.average(values)[target.domain_index]) ** 2
            return target.average(squares) / target.total(sample.observed_weight).clip(1)
        survey = replace(sample.survey, outcome=values[sample.survey.stratum])
        totals = survey.totals_of_means(target.domain_index)
        return survey.covariance(totals, totals).clip(0)

    def _between_splits(
        self, errors: Sequence[_Error], scales: Sequence[FloatArray], *, whole: bool = False
    ) -> FloatArray | float:
        """What the splits' shared clusters add to a variance, given the scale of each's errors."""
        survey = self.sample.survey
        totals = [
            own.times((slopes * scale).T)
            for (answer, slopes), scale in zip(errors, scales, strict=True)
            if (own := answer.standard_totals) is not None
        ]
        if survey is None or len(totals) < 2:
            return 0.0
        joint, *apart = (
            survey.covariance(x, x, whole=whole) for x in (Columns.sum(totals), *totals)
        )
        return joint - sum(apart)

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        estimates, z = self.estimates(target, odds_ratio), normal_deviate(confidence_level)
        squares = np.zeros((2, estimates.size))
        squares += sum((z * error) ** 2 for error in self._group_errors(target, odds_ratio))
        squares += z**2 * self._size_variance(target, odds_ratio)
        errors, by_split = list(self._errors(target, odds_ratio)), []
        for answer, slopes in errors:
            margins = np.abs(answer.ends(confidence_level) - answer.estimates)
            # Where a slope is negative, the split's upper end gives the lower one.
            margins = np.where(slopes.sum(axis=0) < 0, margins[::-1], margins)
            by_split.append(margins)
            correlation: Any = sparse.eye_array(slopes.shape[1])
            if slopes.shape[1] > estimates.size:
                sd = np.sqrt((covariance := _covariance(answer)).diagonal()).clip(1e-150)
                correlation = covariance / np.outer(sd, sd)
            for side, margin in zip(squares, margins, strict=True):
                side += ((slopes * margin) * ((slopes * margin) @ correlation)).sum(axis=1)
        for number, side in enumerate(squares):
            side += self._between_splits(errors, [margins[number] for margins in by_split])
        low, high = estimates + np.array([[-1], [1]]) * np.sqrt(squares.clip(0))
        return low.clip(*self.value_range), high.clip(*self.value_range)

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        errors = list(self._errors(target, odds_ratio))
        parts = [slopes @ _covariance(answer) @ slopes.T for answer, slopes in errors]
        scales = [np.sqrt(_covariance(answer).diagonal().clip(0)) for answer, _ in errors]
        parts.append(self._between_splits(errors, scales, whole=True))
        parts += [np.outer(error, error) for error in self._group_errors(target, odds_ratio)]
        return sum(parts, np.diag(self._size_variance(target, odds_ratio)))

    def assuming(self, **floors: Any) -> "ChainFit | None":
        fits: Any = [fit.assuming(**floors) for fit in self.chain.fits]
        if None in fits:
            return None
        chain = Chain(fits, self.chain.groups, self.chain.people)
        return ChainFit(self.sample.specify(**floors), chain, self.scores)

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.chain.fits)

    @property
    def finished(self) -> bool:
        return all(fit.finished for fit in self.chain.fits)

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        splits = [fit.diagnostics for fit in self.chain.fits]
        return {"splits": splits} if any(splits) else {}

    def checks(self, seed: int) -> list[Check]:
        return self.chain.checks(seed)


def _covariance(answer: Answer) -> FloatArray:
    refuse_above(answer.estimates.size**2, MAX_MATRIX_ENTRIES, "covariances between domains")
    assert answer.covariance is not None
    return answer.covariance
