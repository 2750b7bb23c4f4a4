"""The result of every GMLE method."""

from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Eta, FloatArray, Seed
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata_model import StrataModel
from gmle_ppl.fit import Check, Fit, Groups
from gmle_ppl.gmle import saved
from gmle_ppl.gmle.canonical import likelihood_gap
from gmle_ppl.gmle.exact import CERTIFIED_GAP
from gmle_ppl.gmle.frequencies import (
    cell_frequencies,
    frequency_check,
    outcome_frequencies,
    response_check,
)
from gmle_ppl.gmle.inference import Inference
from gmle_ppl.gmle.intervals import LikelihoodInterval, NoMixtureFitsError, profile_drop
from gmle_ppl.gmle.methods import PAPER_STEPS, Solved, default_inference, solve
from gmle_ppl.gmle.space import Ends, ParameterSpace
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.interval import check_level
from gmle_ppl.regression.sizes import allowing_for_sizes
from gmle_ppl.target import Target

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

IDENTIFIED_DROP = 0.25
_CLOSE_GAP = 0.1
# The strict identified range admits this loss a unit, which is as near to none as rounding allows.
_TIE_PER_UNIT = 1e-10
_FLOORS, _FLOOR_HALVINGS = 8, 6
_REMARKS = {
    "anchored": "penalised; profile interval",
    "em": f"the paper's recipe, {PAPER_STEPS:,} EM steps",
    "exact": "the unpenalised maximum",
}


class GMLEFit(Fit):
    """A fitted mixing distribution G, with the regression that shifts it. Made by `fit_gmle`.

    The estimate is the weighted mean of `posterior_means` (Theorem 2), except for truncated
    attempts, where it also counts the people who are not in the data.

    Attributes
    ----------
    method
        "anchored", "em" or "exact".
    layout, solver_weights
        The cells and the grid, and the weights on its atoms.
    """

    kind: ClassVar[str] = "gmle"

    def __init__(self, sample: Sample, solved: Solved) -> None:
        self.sample, self._solved = sample, solved
        self.method, self.layout, self.solver_weights = solved.method, solved.layout, solved.weights
        self.remark = _REMARKS[self.method] if solved.settled else "NOT CONVERGED"
        self._own = solved.inference

    @cached_property
    def _usual(self) -> Inference:
        """What intervals rest on: a smooth G on the whole grid, in the sample's full model."""
        return default_inference(self.sample, self._solved)

    @property
    def space(self) -> ParameterSpace:
        """The whole parameter space, over which intervals range."""
        return self._usual.space

    @cached_property
    def log_likelihood(self) -> float:
        """With all constants."""
        return self.layout.log_likelihood(self._own.stepped)

    @cached_property
    def _first_order_gap(self) -> float:
        # An EM step never lowers the likelihood, so the earlier bound still holds.
        likelihood, counts = self.layout.likelihood, self.layout.cells.counts
        both = (self.solver_weights, self._own.stepped)
        return min(likelihood_gap(likelihood, counts, weights) for weights in both)

    @cached_property
    def gap(self) -> float:
        """An upper bound on the log-likelihood still to be had on the grid."""
        if self._first_order_gap <= _CLOSE_GAP:
            return self._first_order_gap
        # Far from the maximum the first-order bound can be a hundred times too large.
        with one_blas_thread():
            best = self.layout.best
        shortfall = best.log_likelihood + best.gap - self.log_likelihood
        return min(self._first_order_gap, max(shortfall, 0.0))

    @property
    def converged(self) -> bool:
        """Whether a gap under 1e-4 proves that the method's objective is at its maximum.

        For "anchored" that includes the penalty. The paper's EM stops short on purpose.
        """
        if self.method == "anchored":
            return self._solved.settled
        return self._first_order_gap <= CERTIFIED_GAP

    @property
    def finished(self) -> bool:
        return self._solved.settled

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"log_likelihood": self.log_likelihood, "gap": self.gap, "converged": self.converged}

    @cached_property
    def mixing(self) -> "xr.DataArray":
        """The target population's parameters: weights along "atom", with a coordinate for each."""
        return self._own.mixing(self.sample.target).to_xarray()

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self._own.estimates(target, odds_ratio)

    @allowing_for_sizes
    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        low, high = self._usual.ends(target, odds_ratio, confidence_level)
        estimates = self.estimates(target, odds_ratio)
        return np.minimum(low, estimates), np.maximum(high, estimates)

    def effects(self) -> "pd.DataFrame | None":
        return self._own.effects()

    def cell_probabilities(self) -> FloatArray:
        """Return the fitted probability of each of ``sample.cells``, given its design."""
        likelihood = self._own.layout.likelihood
        return likelihood.mix(self.solver_weights) * np.exp(likelihood.log_scale)

    def predictive_check(self, *, rng: Seed = None) -> "pd.DataFrame":
        """Return the "observed" and "fitted" frequencies of the outcomes. Nothing is drawn."""
        outcomes = outcome_frequencies(self)
        return cell_frequencies(self) if outcomes is None else outcomes

    def assuming(
        self, *, min_rate: float | None = None, min_relative_rate: float | None = None
    ) -> "GMLEFit":
        """Return the default fit under a floor on response.

        Raises
        ------
        NoMixtureFitsError
            If the data reject the floor.
        """
        sample = self.sample.specify(min_rate=min_rate, min_relative_rate=min_relative_rate)
        if sample is self.sample:
            return self
        space = ParameterSpace(sample, self.space.regression, self.space.points)
        return GMLEFit(sample, solve(space, "anchored"))

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: Literal["profile", "cells"] = "profile",
        eta: Eta | None = None,
        target: str | None = None,
        min_rate: float = 0.0,
        min_relative_rate: float = 0.0,
        odds_ratio: float | tuple[float, float] | None = None,
        cells: Any = None,
    ) -> LikelihoodInterval:
        """Return the range of the mean of `eta` over all G that fit the data well enough.

        Parameters
        ----------
        confidence_level
            Between 0 and 1.
        method
            "profile" admits every value within a calibrated drop of the largest log-likelihood.
            "cells" is the paper's section 5: the mean under every G, with no covariates, that
            passes a chi-square test on cells.
        eta
            A function of the atoms. The default is the sample's target.
        target, min_rate, min_relative_rate, odds_ratio
            As in `compare`. Under a floor the interval need not hold this fit's estimate.
        cells
            For "cells", instead of the default rule. For `Strata`: a list of cells, each an (X, K)
            pair or a list of pairs; all other outcomes form one more cell. For `Attempts` the
            pairs are (outcome, attempts). For one-parameter models: cut points.

        Raises
        ------
        NoMixtureFitsError
            If the data reject every mixture on the cells, or reject a floor.
        """
        check_level(confidence_level)
        if method not in ("profile", "cells"):
            raise ValueError(f"method must be 'profile' or 'cells'; got {method!r}")
        if cells is not None and method != "cells":
            raise ValueError("cells applies to method='cells', not 'profile'")
        aim = self.sample.specify(target=target, odds_ratio=odds_ratio).target.replace(eta=eta)
        fit = self.assuming(min_rate=min_rate or None, min_relative_rate=min_relative_rate or None)
        if method == "cells":
            if aim.odds_ratio != (1, 1):
                raise ValueError("odds_ratio applies to method='profile', not 'cells'")
            return _between(
                fit.space.cell_ends(aim, confidence_level, cells), confidence_level, method
            )
        _, (low,), (high,) = fit.summarise(aim, confidence_level)
        ends = fit.space.ends(aim, profile_drop(confidence_level))
        estimate = fit.estimates(aim, 1.0)[0]
        stretch = max(ends[1].value - estimate, estimate - ends[2].value, 0.0)
        return _between(ends, confidence_level, method, (low, high), stretch)

    def identified_range(
        self, *, eta: Eta | None = None, min_rate: float = 0.0, drop: float = IDENTIFIED_DROP
    ) -> LikelihoodInterval:
        """Return the range of the mean of `eta` over fits that the data cannot tell apart.

        Those are the fits within `drop` of the largest log-likelihood. ``drop=0`` gives the range
        of the mean under G over the exact maximisers, which on real data is usually a point.
        """
        if not 0 <= drop < np.inf:
            raise ValueError(f"drop must be a number from 0; got {drop!r}")
        aim = self.sample.target.replace(eta=eta)
        aim = aim if drop else aim.replace(at_hand=False)
        space = self.assuming(min_rate=min_rate or None).space
        ends = space.ends(aim, max(drop, _TIE_PER_UNIT * len(self.sample)))
        return _between(ends, 0.0, "identified")

    def sensitivity(
        self,
        min_rates: ArrayLike | None = None,
        *,
        relative: bool = False,
        confidence_level: float = 0.95,
    ) -> "pd.DataFrame":
        """Return the interval, "low" and "high", for each floor on the response rate.

        The floors are values of `min_rate` or, if `relative`, of `min_relative_rate`. By default
        they run from 0 to about the highest that the data allow. "rejected" marks floors that the
        data contradict; their ends are NaN.
        """
        import pandas as pd

        if "rate" not in self.sample.parameters:
            raise ValueError(f"sensitivity needs a model with a rate, not {self.sample.model}")
        name = "min_relative_rate" if relative else "min_rate"
        if min_rates is None:
            min_rates = np.linspace(0, self._highest_floor(name), _FLOORS)
        floors = pd.Index(np.atleast_1d(np.asarray(min_rates, dtype=float)), name=name)
        rows = []
        for floor in floors:
            try:
                interval = self.assuming(**{name: floor or None}).interval(confidence_level)
                rows.append((interval.low, interval.high, False))
            except NoMixtureFitsError:
                rows.append((np.nan, np.nan, True))
        return pd.DataFrame(rows, floors, ["low", "high", "rejected"])

    def _highest_floor(self, name: str) -> float:
        """Halve the range of floors on a log scale, since the highest may be far below the mean."""
        high = 0.9 * (1.0 if name == "min_relative_rate" else self.expect(itemgetter("rate")))
        low, floor = high / 1000, high
        for _ in range(_FLOOR_HALVINGS + 1):
            sample = self.sample.specify(**{name: floor})
            try:
                with one_blas_thread():
                    ParameterSpace(sample, self.space.regression, self.space.points).check_floor()
            except NoMixtureFitsError:
                high = floor
            else:
                if (low := floor) == high:
                    break
            floor = (low * high) ** 0.5
        return low

    def checks(self, seed: int) -> list[Check]:
        if self.method != "anchored":
            return []
        proved = f"{'' if self.converged else 'not '}proved to be at its maximum"
        sentence = (
            f"The penalised objective is {proved}. The log-likelihood is "
            f"{self.log_likelihood:,.2f}, which is {self.gap:.1f} short of the largest."
        )
        checks = [Check("GMLE optimum", "pass" if self.converged else "fail", sentence)]
        if isinstance(self.sample, StrataModel):
            checks.append(response_check(self.sample, self._usual.response_misfit))
            # K's misfit is the likelier cause of the other, and one sentence on it is enough.
            if checks[-1].verdict != "pass":
                return checks
        return [*checks, frequency_check(self)]

    def to_groups(self) -> Groups:
        return saved.to_groups(self._solved)

    @classmethod
    def from_groups(cls, sample: Sample, groups: Groups) -> Self:
        return cls(sample, saved.from_groups(sample, groups))

    def __repr__(self) -> str:
        return (
            f"<GMLEFit ({self.method}): mean {self.sample.parameter} {self.estimate:.4g}, "
            f"log-likelihood {self.log_likelihood:.2f}, gap {self.gap:.2g}>"
        )


def _between(
    ends: Ends,
    confidence_level: float,
    method: str,
    widened: tuple[float, float] | None = None,
    stretch: float = 0.0,
) -> LikelihoodInterval:
    profile, low, high = ends
    first, second = map(float, widened or (low.value, high.value))
    mixings = (partial(profile.mixing, low), partial(profile.mixing, high))
    error = float(max(low.error, high.error))
    return LikelihoodInterval(
        first, second, confidence_level, method, error, float(stretch), mixings
    )
