"""Raking: respondents weighted to the population's margins. A baseline."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.baselines.direct import DirectFit, by_unit, correlation_of, quotient
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import indicators
from gmle_ppl.grouping import group_index
from gmle_ppl.model import model_of
from gmle_ppl.raking import rake
from gmle_ppl.target import Target

_MISS_WORTH_A_REMARK = 0.01
# Each margin's columns add up to the same constant, so the normal equations are singular.
_RIDGE = 1e-9
_ENTRIES_AT_ONCE = 2_000_000


class RakingFit(DirectFit):
    """The respondents' mean, weighted to the given margins, or else to each categorical term's.

    A level with no respondent cannot be matched, so its strata are left out of every margin.
    A saved fit gives each stratum's level in its `margins`, and the weights to `start` from.
    """

    kind = "raking"

    def __init__(
        self, sample: Sample, margins: list[IntArray] | None = None, start: FloatArray | None = None
    ) -> None:
        if not isinstance(sample, Strata):
            raise ValueError(f"raking needs Strata; got {type(sample).__name__}")
        super().__init__(sample)
        self.margins = _margins_of(sample) if margins is None else margins
        self.start = sample.observed_weight if start is None else start
        trials, terms = self._trials, self.margins
        margins = terms or [np.zeros(len(sample), np.int64)]
        answered = [np.bincount(codes, trials) > 0 for codes in margins]
        reached = np.all([seen[codes] for seen, codes in zip(answered, margins, strict=True)], 0)
        totals = [np.bincount(codes, sample.target.shares * reached) for codes in margins]
        self._seen = np.flatnonzero(trials)
        self._margins = [codes[self._seen] for codes in margins]
        self._levels = sum(map(np.count_nonzero, answered)) - len(margins)
        weights, gap = rake(self.start[self._seen], self._margins, totals)
        self._person_weights = np.zeros(len(sample))
        self._person_weights[self._seen] = weights / trials[self._seen]
        self.remark = f"to {len(terms)} margin{'s' * (len(terms) != 1)}"
        if not terms:
            self.remark = "no categorical term to rake to, so all observations are pooled"
        if unmatched := sum(np.count_nonzero(~seen) for seen in answered):
            self.remark += f"; ignores the empty levels ({unmatched:,})"
        if gap > _MISS_WORTH_A_REMARK:
            self.remark += f"; misses one by {gap:.0%}"

    def stratum_weights(self, target: Target) -> FloatArray:
        return self._person_weights * self._trials

    def observations(self, target: Target) -> FloatArray:
        weights, trials = self._person_weights, self._trials
        total = target.total(weights * trials)
        kish = quotient(total**2, target.total(weights**2 * trials), 0.0)
        variance = self._residual_products(target).clip(0)
        left = quotient(variance * kish, total**2 * self.variance(target), 1.0)
        # Fitting the margins uses up degrees of freedom; one more is given to there being no gain.
        kept = max(1 - self._levels / trials.sum(), 0.0)
        freedom = (kish - 1).clip(0)
        return kish * (freedom * kept + 1) / (freedom * left + 1)

    def correlation(self, target: Target) -> FloatArray:
        return correlation_of(self._residual_products(target, whole=True))

    def _residual_products(self, target: Target, *, whole: bool = False) -> FloatArray:
        """Sum (weight * residual)^2 over people for each domain, or the products for each pair.

        The residuals are those of a domain's deviations from its mean, which are 0 outside it,
        after weighted regression on the margins' indicators: the usual linearisation.
        """
        trials, weights = self._trials, self._person_weights
        mean, seen = by_unit(target, np.nan_to_num(self.mean(target))), self._seen
        own = self.sample.stratum_variances + (self._ratios - mean) ** 2
        squares = target.total(weights**2 * trials * own)
        levels, solve, outer = self._regression
        deviations = (weights * trials * (self._ratios - mean))[seen]
        by_domain = indicators(target.domain_index[seen], squares.size, deviations)
        right = (levels @ by_domain).tocsc()
        cross = (levels * weights[seen] @ by_domain).tocsc()
        if whole:
            slopes = solve(right.toarray())
            products = slopes.T @ (outer @ slopes - 2 * cross.toarray())
            return np.diag(squares) + (products + products.T) / 2
        step = max(_ENTRIES_AT_ONCE // levels.shape[0], 1)
        for first in range(0, squares.size, step):
            part = slice(first, first + step)
            slopes = solve(right[:, part].toarray())
            squares[part] += (slopes * (outer @ slopes - 2 * cross[:, part].toarray())).sum(axis=0)
        return squares

    @cached_property
    def _regression(self) -> tuple[Any, Any, Any]:
        """The indicators, levels by strata; a solver for X'WX; and X'WWX."""
        from scipy.sparse.linalg import splu

        blocks = [indicators(codes, int(codes.max()) + 1).T for codes in self._margins]
        levels = sparse.vstack(blocks, format="csr")
        weights, trials = self._person_weights[self._seen], self._trials[self._seen]
        inner = levels * (weights * trials) @ levels.T
        diagonal = inner.diagonal()
        inner = inner + sparse.diags_array(np.where(diagonal > 0, _RIDGE * diagonal, 1))
        factors = splu(inner.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return levels, factors.solve, levels * (weights**2 * trials) @ levels.T

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_regression"}


def _margins_of(strata: Strata) -> list[IntArray]:
    """Each stratum's level in the margins that gave the sizes, or else in each pooled term."""
    if not strata.margins:
        return [term.codes for term in model_of(strata).terms.outcome if term.kind == "pooled"]
    return [
        group_index([number_levels(strata.keys[name])[0] for name in names])
        for names in strata.margins
    ]
