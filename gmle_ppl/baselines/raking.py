"""Raking: respondents weighted to the population's margins. A baseline."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import DirectFit, by_unit, quotient
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.model import model_of
from gmle_ppl.raking import rake
from gmle_ppl.target import Target

_MISS_WORTH_A_REMARK = 0.01
# Each margin's columns add up to the same constant, so the normal equations are singular.
_RIDGE = 1e-9
_ENTRIES_AT_ONCE = 2_000_000


class RakingFit(DirectFit):
    """The respondents' mean, weighted to the target's margins on every categorical term.

    A level with no respondent cannot be matched, so its strata are left out of every margin.
    """

    kind = "raking"

    def __init__(self, sample: Sample) -> None:
        if not isinstance(sample, Strata):
            raise ValueError(f"raking needs Strata; got {type(sample).__name__}")
        super().__init__(sample)
        trials = self.sample.outcome_counts[1] * 1.0
        terms = [term for term in model_of(sample).terms.outcome if term.kind == "pooled"]
        margins = [term.codes for term in terms] or [np.zeros(len(sample), np.int64)]
        answered = [np.bincount(codes, trials) > 0 for codes in margins]
        reached = np.all([seen[codes] for seen, codes in zip(answered, margins, strict=True)], 0)
        totals = [np.bincount(codes, sample.target.shares * reached) for codes in margins]
        self._seen = np.flatnonzero(trials)
        self._margins = [codes[self._seen] for codes in margins]
        self._levels = sum(map(np.count_nonzero, answered)) - len(margins)
        weights, gap = rake(trials[self._seen], self._margins, totals)
        self._person_weights = np.zeros(len(sample))
        self._person_weights[self._seen] = weights / trials[self._seen]
        self.remark = f"to {len(terms)} margin{'s' * (len(terms) != 1)}"
        if not terms:
            self.remark = "no categorical term to rake to, so all observations are pooled"
        if unmatched := sum(np.count_nonzero(~seen) for seen in answered):
            self.remark += f"; ignores the empty levels ({unmatched:,})"
        if gap > _MISS_WORTH_A_REMARK:
            self.remark += f"; misses one by {gap:.0%}"

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._eta(target, self.shifted(target, self._means(target), odds_ratio))

    def _means(self, target: Target) -> FloatArray:
        successes, trials = (
            target.total(self._person_weights * count) for count in self.sample.outcome_counts
        )
        return quotient(successes, trials, np.nan).clip(0, 1)

    def proportions(self, target: Target) -> tuple[FloatArray, FloatArray]:
        weights, trials, estimate = (
            self._person_weights,
            self.sample.outcome_counts[1],
            self._means(target),
        )
        total = target.total(weights * trials)
        kish = quotient(total**2, target.total(weights**2 * trials), 0.0)
        variance = self._residual_squares(target, np.nan_to_num(estimate)).clip(0)
        left = quotient(variance * kish, total**2 * estimate * (1 - estimate), 1.0)
        # Fitting the margins uses up degrees of freedom; one more is given to there being no gain.
        kept = max(1 - self._levels / trials.sum(), 0.0)
        freedom = (kish - 1).clip(0)
        return estimate, kish * (freedom * kept + 1) / (freedom * left + 1)

    def _residual_squares(self, target: Target, estimate: FloatArray) -> FloatArray:
        """Sum (weight * residual)^2 over people, for each domain.

        The residuals are those of a domain's deviations from its mean, which are 0 outside it,
        after weighted regression on the margins' indicators: the usual linearisation.
        """
        (successes, trials), weights = self.sample.outcome_counts, self._person_weights
        mean = by_unit(target, estimate)
        squares = target.total(weights**2 * (successes * (1 - 2 * mean) + trials * mean**2))
        indicators, solve, outer = self._regression
        seen, domains = self._seen, by_unit(target, np.arange(estimate.size))
        deviations = sparse.csc_array(
            ((weights * (successes - trials * mean))[seen], (np.arange(seen.size), domains[seen])),
            (seen.size, estimate.size),
        )
        right = (indicators @ deviations).tocsc()
        cross = (indicators * weights[seen] @ deviations).tocsc()
        step = max(_ENTRIES_AT_ONCE // indicators.shape[0], 1)
        for first in range(0, estimate.size, step):
            part = slice(first, first + step)
            slopes = solve(right[:, part].toarray())
            squares[part] += (slopes * (outer @ slopes - 2 * cross[:, part].toarray())).sum(axis=0)
        return squares

    @cached_property
    def _regression(self) -> tuple[Any, Any, Any]:
        """The indicators, levels by strata; a solver for X'WX; and X'WWX."""
        from scipy.sparse.linalg import splu

        strata = np.arange(self._seen.size)
        indicators = sparse.vstack(
            [sparse.csr_array((np.ones(strata.size), (codes, strata))) for codes in self._margins]
        ).tocsr()
        weights, trials = (
            self._person_weights[self._seen],
            self.sample.outcome_counts[1][self._seen],
        )
        inner = indicators * (weights * trials) @ indicators.T
        diagonal = inner.diagonal()
        inner = inner + sparse.diags_array(np.where(diagonal > 0, _RIDGE * diagonal, 1))
        factors = splu(inner.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return indicators, factors.solve, indicators * (weights**2 * trials) @ indicators.T

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_regression"}
