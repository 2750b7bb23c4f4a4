"""Multilevel regression and post-stratification: the GMLE's terms, with G at a point."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import DesignCorrection, Fit
from gmle_ppl.gmle.normal_fit import NormalFit, fit_point
from gmle_ppl.intervals.delta import Expansion, Linearised, Parts
from gmle_ppl.intervals.design import design_variance, needs_design
from gmle_ppl.model import Model, model_of
from gmle_ppl.priors import KEY_SPREAD
from gmle_ppl.solvers.values import Moments
from gmle_ppl.target import Target, finite_eta
from gmle_ppl.terms.term import Term
from gmle_ppl.terms.variable import crossed, variable_of

if TYPE_CHECKING:
    import pandas as pd

# Slopes are taken over these steps of the link. A long one gives a function with jumps a slope too.
_STEP, _STEP_FOR_ETA = 1e-4, 0.5


class MRPFit(Fit):
    """A regression of the outcome alone, with normal effects. Made by `fit_mrp`.

    Its estimates come from each cell's `link`, and `cell_index` is each unit's cell. A saved fit
    has its `effects` in place of the `regression`, which is fitted again for a new interval.
    """

    kind: ClassVar[str] = "mrp"
    pools_strata = True

    def __init__(
        self,
        sample: Sample,
        link: FloatArray,
        cell_index: IntArray,
        converged: bool,
        regression: NormalFit | None = None,
        effects: "pd.DataFrame | None" = None,
    ) -> None:
        self.sample, self.link, self.cell_index = sample, link, cell_index
        self._converged, self._regression, self._effects = converged, regression, effects
        self.remark = "the same terms, by Laplace" if converged else "NOT CONVERGED"

    @classmethod
    def of_model(cls, model: Model) -> "MRPFit":
        """Fit a model's outcome."""
        regression = fit_point(model)
        link = regression.intercepts + regression.offsets[0]
        return cls(model.sample, link, model.cell_index, regression.converged, regression)

    @property
    def converged(self) -> bool:
        return self._converged

    @cached_property
    def _refitted(self) -> "MRPFit":
        return fit_mrp(self.sample)

    def _values(self, target: Target, link: FloatArray) -> FloatArray:
        means = self.sample.statistics[self.sample.parameter].family.mean(link)
        return means if target.eta is None else finite_eta(target.eta, {"p": means})

    def _linearised(self, target: Target, odds_ratio: float) -> tuple[Linearised, Expansion]:
        step = _STEP if target.eta is None else _STEP_FOR_ETA
        below, values, above = (self._values(target, self.link + x) for x in (-step, 0, step))
        slopes, none = (above - below) / (2 * step), np.zeros(values.size)
        bounds = self.sample.bounds["p"]
        if target.eta is not None:
            span = np.concatenate([self._values(target, np.linspace(-8, 8, 161)), below, above])
            bounds = span.min(), span.max()
        parts = Parts(target, self.cell_index)
        linearised = Linearised(parts, parts.target, Moments(values, none), bounds, odds_ratio)
        covariance = None if self._regression is None else self._regression.covariance
        return linearised, Expansion(values, none, slopes[None], covariance)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._linearised(target, odds_ratio)[0].estimates

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        if self._regression is None:
            low, high = self._refitted.ends(target, odds_ratio, confidence_level)
            estimates = self.estimates(target, odds_ratio)
            return np.minimum(low, estimates), np.maximum(high, estimates)
        linearised, expansion = self._linearised(target, odds_ratio)
        low, high = linearised.ends(expansion, confidence_level)
        return low, high

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        if self._regression is None:
            return self._refitted.covariance(target, odds_ratio)
        linearised, expansion = self._linearised(target, odds_ratio)
        return linearised.covariance(expansion)

    def design(self, target: Target, odds_ratio: float) -> DesignCorrection | None:
        if not needs_design(self.sample, target):
            return None
        if self._regression is None:
            return self._refitted.design(target, odds_ratio)
        asked, outcome = (self._linearised(each, 1)[1] for each in (target, self.sample.target))
        return design_variance(self.sample, target, odds_ratio, self.cell_index, asked, outcome)

    def effects(self) -> "pd.DataFrame | None":
        return self._effects if self._regression is None else self._regression.effects()


def fit_mrp(sample: Sample) -> MRPFit:
    """Regress the outcome on the sample's terms, with no model of response."""
    if not isinstance(sample, Strata):
        raise ValueError(f"mrp needs Strata; got {type(sample).__name__}")
    model = model_of(sample)
    by = [variable_of(sample, name) for name in sample.spec.by if sample.spec.covariates != ()]
    codes, levels, _ = crossed(tuple(by)) if by else (None, (), None)
    if codes is not None and len(levels) == len(sample) not in [
        t.width for t in model.terms.outcome
    ]:
        # Where each domain is one stratum, the GMLE leaves its effect to G. Here it needs a term.
        own = Term(":".join(sample.spec.by), "pooled", codes, levels, None, KEY_SPREAD)
        model = Model(sample, replace(model.terms, outcome=(own, *model.terms.outcome)))
    return MRPFit.of_model(model)
