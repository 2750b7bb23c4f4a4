"""The result of every GMLE method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Eta, FloatArray, Seed
from gmle_ppl.data.counts import CustomSample
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Check, DesignCorrection, Fit
from gmle_ppl.gmle.custom import CustomSpace
from gmle_ppl.gmle.frequencies import (
    cell_frequencies,
    frequency_check,
    outcome_frequencies,
    response_check,
    response_misfit,
)
from gmle_ppl.gmle.mixture import Mixture
from gmle_ppl.gmle.normal_fit import fit_normal
from gmle_ppl.gmle.recipe import PAPER_STEPS
from gmle_ppl.gmle.space import Ends, ParameterSpace
from gmle_ppl.interval import Interval, check_level
from gmle_ppl.intervals.delta import Linearised, Parts, Profiled
from gmle_ppl.intervals.design import design_variance, needs_design
from gmle_ppl.intervals.profile import profile_drop
from gmle_ppl.model import Model, model_of, shared
from gmle_ppl.solvers.canonical import likelihood_gap
from gmle_ppl.solvers.exact import CERTIFIED_GAP
from gmle_ppl.solvers.layout import NoMixtureFitsError
from gmle_ppl.solvers.mixing import Mixing
from gmle_ppl.solvers.threads import one_blas_thread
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


type IntervalMethod = Callable[[GMLEFit, Target, float], tuple[float, float]]


def default_points(sample: Sample) -> int:
    """Return the number of base nodes on each axis of the default grid."""
    return 300 if len(sample.bounds) == 1 else 40


def space_of(sample: Sample, points: int | None = None) -> ParameterSpace:
    """Return the sample's parameter space, which all its fits at one resolution share."""
    if isinstance(sample, CustomSample):
        return shared(sample, "space", lambda: CustomSpace(sample))
    count = points or default_points(sample)
    return shared(
        sample, count, lambda: ParameterSpace(sample, fit_normal(model_of(sample)), count)
    )


def design_of(space: ParameterSpace, target: Target, odds_ratio: float) -> DesignCorrection:
    """Return the design's correction for any fit of the model, as stage 1 linearises it."""
    asked, outcome = space.expansion(target.eta, target.at_hand), space.expansion(None, True)
    return design_variance(space.sample, target, odds_ratio, space.cell_index, asked, outcome)


@dataclass(frozen=True)
class LikelihoodInterval(Interval):
    """An interval with the two mixing distributions at the ends of its profile.

    `error` bounds the numerical error of those ends on the grid. `stretch` is how far the estimate
    lies outside them, which should be 0 unless the fit is the paper's recipe.
    """

    method: str
    error: float
    stretch: float
    ends: tuple[Callable[[], Mixing], ...] = field(repr=False, compare=False)

    @property
    def low_mixing(self) -> "xr.DataArray | None":
        """The distribution at the lower end of the profile, or None for a rule of your own."""
        return self.ends[0]().to_xarray() if self.ends else None

    @property
    def high_mixing(self) -> "xr.DataArray | None":
        """The distribution at its upper end."""
        return self.ends[1]().to_xarray() if self.ends else None

    def including(self, value: float, mixing: Mixing) -> "LikelihoodInterval":
        """Stretch the interval, if need be, to the `value` that `mixing` gives."""
        if value < self.low:
            return replace(self, low=value, ends=(lambda: mixing, self.ends[1]))
        if value > self.high:
            return replace(self, high=value, ends=(self.ends[0], lambda: mixing))
        return self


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
    pools_strata = True

    def __init__(
        self,
        sample: Sample,
        method: str,
        mixture: Mixture,
        finished: bool,
        space: ParameterSpace | None = None,
        effects: "pd.DataFrame | None" = None,
    ) -> None:
        self.sample, self.method, self.mixture = sample, method, mixture
        self.layout, self.solver_weights = mixture.pools, mixture.weights
        self._finished, self._space, self._effects = finished, space, effects
        self.remark = _REMARKS[method] if finished else "NOT CONVERGED"

    @classmethod
    def of_space(cls, space: ParameterSpace) -> "GMLEFit":
        """Return the default fit."""
        mixture, gap = space.default
        return cls(
            space.sample, "anchored", mixture, space.converged and gap <= CERTIFIED_GAP, space
        )

    @classmethod
    def of_model(cls, model: Model) -> "GMLEFit":
        """Return the default fit of a model whose terms were given, and not built from the keys."""
        return cls.of_space(
            ParameterSpace(model.sample, fit_normal(model), default_points(model.sample))
        )

    @cached_property
    def space(self) -> ParameterSpace:
        """The whole parameter space, over which every method's intervals range."""
        if self._space is not None and self._space.points >= default_points(self.sample):
            return self._space
        return space_of(self.sample)

    @cached_property
    def log_likelihood(self) -> float:
        """With all constants."""
        return self.layout.log_likelihood(self.mixture.stepped)

    @cached_property
    def _first_order_gap(self) -> float:
        # An EM step never lowers the likelihood, so the earlier bound still holds.
        likelihood, counts = self.layout.likelihood, self.layout.cells.counts
        both = (self.solver_weights, self.mixture.stepped)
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
            return self._finished
        return self._first_order_gap <= CERTIFIED_GAP

    @property
    def finished(self) -> bool:
        return self._finished

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"log_likelihood": self.log_likelihood, "gap": self.gap, "converged": self.converged}

    @cached_property
    def mixing(self) -> "xr.DataArray":
        """The target population's parameters: weights along "atom", with a coordinate for each."""
        return self.mixture.mixing(self.sample.target).to_xarray()

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self.mixture.estimates(target, odds_ratio)

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        profiled, linearised = self._profiled(target, odds_ratio, confidence_level)
        ends, own = profiled.ends(linearised), linearised.target
        if self._misfit:
            # Move toward the bound that holds under any law of K: empty strata may take any value.
            seen = self.sample.statistics["rate"].total[linearised.parts.first] > 0
            observed = replace(linearised, target=own.replace(weights=own.weights * seen))
            share, bounds = own.average(seen.astype(float)), np.array(linearised.bounds)[:, None]
            bound = share * profiled.ends(observed) + (1 - share) * bounds
            outer = np.array([np.minimum(bound[0], ends[0]), np.maximum(bound[1], ends[1])])
            ends = np.clip(ends + self._misfit * (outer - ends), *bounds)
        # Every method has the default's interval, which must hold the method's own estimate.
        estimates = self.estimates(target, odds_ratio)
        return np.minimum(ends[0], estimates), np.maximum(ends[1], estimates)

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray:
        profiled, linearised = self._profiled(target, odds_ratio, 0.95)
        return profiled.covariance(linearised)

    def design(self, target: Target, odds_ratio: float) -> DesignCorrection | None:
        needed = needs_design(self.sample, target)
        return design_of(self.space, target, odds_ratio) if needed else None

    def _profiled(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[Profiled, Linearised]:
        """Expand a target around the default fit, beside the profile of its whole."""
        space = self.space
        profile, *ends = space.ends(target.replace(domains=None), profile_drop(confidence_level))
        parts = Parts(target, space.cell_index, [profile.index])
        moments, bounds = space.default[0].moments(target.eta, target.at_hand)
        whole = Linearised(parts, parts.target.replace(domains=None), moments, bounds)
        # Each unit keeps its departure from its pool.
        means, pools = moments.mean[parts.cell], profile.index[parts.first]
        pooled = np.bincount(pools, whole.target.shares * means) / profile.shares.clip(1e-300)
        at_ends = np.array([means + (end.means - pooled)[pools] for end in ends]).clip(*bounds)
        expansion = space.expansion(target.eta, target.at_hand)
        profiled = Profiled(whole, expansion, at_ends, confidence_level)
        return profiled, replace(whole, target=parts.target, odds_ratio=odds_ratio)

    @cached_property
    def _misfit(self) -> float:
        with one_blas_thread():
            return response_misfit(self.sample, self.space.without_floor)

    def effects(self) -> "pd.DataFrame | None":
        # A saved fit has its effects, but no space.
        if self._space is None or not self.mixture.cells.have_offsets:
            return self._effects
        return self._space.effects()

    def cell_probabilities(self) -> FloatArray:
        """Return the fitted probability of each of ``mixture.cells``, given its exposures."""
        likelihood = self.mixture.layout.likelihood
        return likelihood.mix(self.mixture.weights) * np.exp(likelihood.log_scale)

    def predictive_check(self, *, rng: Seed = None) -> "pd.DataFrame":
        """Return the "observed" and "fitted" frequencies of the outcomes. Nothing is drawn."""
        outcomes = outcome_frequencies(self.sample, self.mixture)
        return cell_frequencies(self.sample, self.mixture) if outcomes is None else outcomes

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
        return GMLEFit.of_space(replace(self.space, sample=sample))

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: "str | IntervalMethod" = "profile",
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
            passes a chi-square test on cells. A function ``method(fit, target, level)`` returns
            the two ends by a rule of your own.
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
        if not (callable(method) or method in ("profile", "cells")):
            raise ValueError(f"method must be 'profile' or 'cells'; got {method!r}")
        if cells is not None and method != "cells":
            raise ValueError("cells applies to method='cells', not to another")
        asked = self.sample.specify(target=target, odds_ratio=odds_ratio).target.replace(eta=eta)
        fit = self.assuming(min_rate=min_rate or None, min_relative_rate=min_relative_rate or None)
        if callable(method):
            low, high = map(float, method(fit, asked, confidence_level))
            return LikelihoodInterval(low, high, confidence_level, method.__name__, 0.0, 0.0, ())
        if method == "cells":
            if asked.odds_ratio != (1, 1):
                raise ValueError("odds_ratio applies to method='profile', not 'cells'")
            if asked.finite:
                raise ValueError("target='finite' applies to method='profile', not 'cells'")
            return _between(
                fit.space.cell_ends(asked, confidence_level, cells), confidence_level, method
            )
        _, (low,), (high,) = fit.summarise(asked, confidence_level)
        ends = fit.space.ends(asked, profile_drop(confidence_level))
        estimate = fit.estimates(asked, 1.0)[0]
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
        target = self.sample.target.replace(eta=eta)
        target = target if drop else target.replace(at_hand=False)
        space = self.assuming(min_rate=min_rate or None).space
        ends = space.ends(target, max(drop, _TIE_PER_UNIT * len(self.sample)))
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

        if "rate" not in self.sample.statistics:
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
                    replace(self.space, sample=sample).check_floor()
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
        checks += response_check(self.sample, self._misfit)
        # K's misfit is the likelier cause of the other, and one sentence on it is enough.
        if len(checks) > 1 and checks[-1].verdict != "pass":
            return checks
        return [*checks, frequency_check(self.sample, self.mixture)]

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
