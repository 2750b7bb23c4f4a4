"""Multilevel regression and post-stratification as it is usually run: a baseline."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from gmle_ppl._types import FloatArray
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Fit, Groups
from gmle_ppl.regression.glmm import Counts, LinkFit, fit_link
from gmle_ppl.regression.saved import link_from_dataset, link_to_dataset
from gmle_ppl.regression.sizes import allowing_for_sizes
from gmle_ppl.regression.spread import Moments, beta_margins, under_odds_ratio
from gmle_ppl.target import Target, finite_eta
from gmle_ppl.terms.matrix import Covariance, ModelMatrix
from gmle_ppl.terms.term import Term

_SLOPE_SPREAD = 2.5
_STEP = 0.5


class MRPFit(Fit):
    """Random intercepts for the keys and slopes for the predictors. Made by `fit_mrp`."""

    kind: ClassVar[str] = "mrp"
    sample: Strata

    def __init__(self, sample: Strata, link: LinkFit) -> None:
        self.sample, self._link = sample, link
        self.remark = "random intercepts, by Laplace" if link.converged else "NOT CONVERGED"
        self._matrix = ModelMatrix(_usual_terms(sample), sample.cells.first)
        self._logit = self._matrix.times(link.coefficients)

    @property
    def converged(self) -> bool:
        return self._link.converged

    @cached_property
    def _covariance(self) -> Covariance:
        cells, p = self.sample.cells, expit(self._logit)
        spreads = self._matrix.spreads(self._link.spreads.tolist())
        return Covariance(self._matrix, cells.counts * cells["trials"] * p * (1 - p), spreads)

    def _values(self, target: Target, odds_ratio: float, shift: float = 0.0) -> FloatArray:
        p = expit(self._logit + shift)[self.sample.cell_index]
        if target.eta is not None:
            return finite_eta(target.eta, {"p": p})
        return under_odds_ratio(Moments(p, 0 * p), self.sample.observed_share, odds_ratio)[0]

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return target.average(self._values(target, odds_ratio))

    @allowing_for_sizes
    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        # A long step gives a slope to a function with jumps, too.
        step = 1e-3 if target.eta is None else _STEP
        below, above = (self._values(target, odds_ratio, shift) for shift in (-step, step))
        slopes = target.shares * (above - below) / (2 * step)
        variance = self._covariance.of_sums(slopes, self.sample.cell_index, target.domains)
        bounds = (0.0, 1.0)
        if target.eta is not None:
            values = finite_eta(target.eta, {"p": expit(np.linspace(-8, 8, 161))})
            bounds = (min(values.min(), below.min()), max(values.max(), above.max()))
        estimate = self.estimates(target, odds_ratio)
        down, up = beta_margins(estimate, variance, bounds, confidence_level)
        return estimate - down, estimate + up

    def to_groups(self) -> Groups:
        return {"/": link_to_dataset(self._link)}

    @classmethod
    def from_groups(cls, sample: Strata, groups: Groups) -> Self:  # type: ignore[override]
        return cls(sample, link_from_dataset(groups["/"]))


def fit_mrp(sample: Strata) -> MRPFit:
    """Regress the outcome on the sample's covariates, with no model of response."""
    if not isinstance(sample, Strata):
        raise ValueError(f"mrp needs Strata; got {type(sample).__name__}")
    cells, terms = sample.cells, _usual_terms(sample)
    seen = cells["trials"] > 0
    counts = Counts(cells["successes"][seen], cells["trials"][seen], cells.counts[seen])
    link = fit_link(ModelMatrix(terms, cells.first[seen]), terms, counts, overdispersed=False)
    return MRPFit(sample, link)


def _usual_terms(sample: Strata) -> list[Term]:
    priors = {"pooled": (0.3, np.inf), "slope": (_SLOPE_SPREAD, 0.0)}
    return [
        replace(term, scale=priors[term.kind][0], doubt=priors[term.kind][1])
        for term in sample.design.outcome
        if term.kind in priors
    ]
