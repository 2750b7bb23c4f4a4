"""Multilevel regression and post-stratification: the GMLE's terms, with G at a point."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Fit
from gmle_ppl.gmle.normal_fit import NormalFit, fit_point
from gmle_ppl.intervals.delta import Expansion, Linearised, Parts
from gmle_ppl.model import model_of
from gmle_ppl.solvers.values import Moments
from gmle_ppl.target import Target, finite_eta

if TYPE_CHECKING:
    import pandas as pd

# Slopes are taken over these steps of the link. A long one gives a function with jumps a slope too.
_STEP, _STEP_FOR_ETA = 1e-4, 0.5


class MRPFit(Fit):
    """A regression of the outcome alone, with normal effects. Made by `fit_mrp`."""

    kind: ClassVar[str] = "mrp"
    pools_strata = True

    def __init__(self, regression: NormalFit) -> None:
        self.sample, self._regression = regression.model.sample, regression
        self.remark = "the same terms, by Laplace" if regression.converged else "NOT CONVERGED"

    @property
    def converged(self) -> bool:
        return self._regression.converged

    @cached_property
    def _link(self) -> FloatArray:
        return self._regression.intercepts + self._regression.offsets[0]

    def _values(self, target: Target, link: FloatArray) -> FloatArray:
        means = self._regression.cells.outcome.family.mean(link)
        return means if target.eta is None else finite_eta(target.eta, {"p": means})

    def _linearised(self, target: Target, odds_ratio: float) -> tuple[Linearised, Expansion]:
        step = _STEP if target.eta is None else _STEP_FOR_ETA
        below, values, above = (self._values(target, self._link + x) for x in (-step, 0, step))
        slopes, none = (above - below) / (2 * step), np.zeros(values.size)
        bounds = self.sample.bounds["p"]
        if target.eta is not None:
            span = np.concatenate([self._values(target, np.linspace(-8, 8, 161)), below, above])
            bounds = span.min(), span.max()
        parts = Parts(target, self._regression.model.cell_index)
        linearised = Linearised(parts, parts.target, Moments(values, none), bounds, odds_ratio)
        return linearised, Expansion(values, none, slopes[None], self._regression.covariance)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._linearised(target, odds_ratio)[0].estimates

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        linearised, expansion = self._linearised(target, odds_ratio)
        low, high = linearised.ends(expansion, confidence_level)
        return low, high

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        linearised, expansion = self._linearised(target, odds_ratio)
        return linearised.covariance(expansion)

    def effects(self) -> "pd.DataFrame | None":
        return self._regression.effects()


def fit_mrp(sample: Sample) -> MRPFit:
    """Regress the outcome on the sample's terms, with no model of response."""
    if not isinstance(sample, Strata):
        raise ValueError(f"mrp needs Strata; got {type(sample).__name__}")
    return MRPFit(fit_point(model_of(sample)))
