"""What one G says of any target: estimates, and intervals that use the whole parameter space."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.data.proportions import ProportionSample
from gmle_ppl.gmle.em import em_step
from gmle_ppl.gmle.estimand import cell_moments
from gmle_ppl.gmle.frequencies import response_doubt, response_misfit
from gmle_ppl.gmle.intervals import profile_drop
from gmle_ppl.gmle.layout import Layout
from gmle_ppl.gmle.margins import Evidence, Parts, combined_ends
from gmle_ppl.gmle.mixing import Mixing
from gmle_ppl.gmle.space import ParameterSpace
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.regression.spread import Moments
from gmle_ppl.target import Target
from gmle_ppl.terms.matrix import INTERCEPT_SPREAD, Covariance

if TYPE_CHECKING:
    import pandas as pd


class Inference:
    """`weights` fitted to the `pools` of a `space`, applied to each of its cells unpooled."""

    def __init__(self, space: ParameterSpace, pools: Layout, weights: FloatArray) -> None:
        self.space, self.pools, self.weights = space, pools, weights
        self.sample = space.sample
        unpooled = pools.cells is space.cells
        self.layout = pools if unpooled else Layout(space.sample, space.cells, pools.grid)
        self._moments: dict[tuple[Any, bool], tuple[Moments, tuple[float, float]]] = {}

    @cached_property
    def stepped(self) -> FloatArray:
        """G: the average of the units' posteriors, which is one more EM step."""
        counts = self.pools.cells.counts
        return em_step(self.pools.likelihood, counts / counts.sum(), self.weights)

    def moments(self, eta: Eta | None, at_hand: bool) -> tuple[Moments, tuple[float, float]]:
        """Each cell's moments of `eta`, given its data if `at_hand`, and the bounds of `eta`."""
        if eta is not None or (None, at_hand) not in self._moments:
            weights = self.weights if at_hand else self.stepped
            inclusion = None if at_hand else self.sample.inclusion(self.layout.grid.atoms)
            if inclusion is not None:
                weights = weights / inclusion / (weights / inclusion).sum()
            with one_blas_thread():
                found = cell_moments(self.layout, weights, eta, at_hand)
            if eta is not None:
                return found
            self._moments[None, at_hand] = found
        return self._moments[None, at_hand]

    def mixing(self, target: Target) -> Mixing:
        """The parameters of the target's population."""
        shares = np.bincount(self.sample.cell_index, target.shares)
        weights = self.weights if target.at_hand else self.stepped
        return Mixing.of_population(self.layout, weights, shares, target.at_hand)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        """Each domain's estimate."""
        moments, bounds = self.moments(target.eta, target.at_hand)
        if odds_ratio == 1:
            return target.average(moments.mean[self.sample.cell_index]).clip(*bounds)
        evidence = self._evidence(target)
        values = evidence.values(evidence.moments.mean, odds_ratio)[0]
        return evidence.parts.target.average(values).clip(*bounds)

    def ends(self, target: Target, odds_ratio: float, confidence_level: float) -> FloatArray:
        """Each domain's lower end, then its upper end."""
        profile, *ends = self.space.ends(
            target.replace(domains=None), profile_drop(confidence_level)
        )
        evidence = self._evidence(target, profile.index)
        target, first = evidence.parts.target, evidence.parts.first
        whole, means, pools = (
            target.replace(domains=None),
            evidence.moments.mean,
            profile.index[first],
        )
        # Each unit keeps its departure from its pool.
        pooled = np.bincount(pools, whole.shares * means) / profile.shares.clip(1e-300)
        low, high = (np.clip(means + (end.means - pooled)[pools], *evidence.bounds) for end in ends)
        arguments = (evidence, (low, high), whole)
        found = combined_ends(*arguments, target, odds_ratio, confidence_level)
        seen = self.sample.trials[first] > 0 if isinstance(self.sample, ProportionSample) else None
        if seen is None or seen.all() or not (doubt := response_doubt(self.response_misfit)):
            return found
        # The bound that is valid under any model of K: empty strata may take any value.
        observed = target.replace(weights=target.weights * seen)
        share = target.average(seen.astype(float))
        bound = share * combined_ends(*arguments, observed, odds_ratio, confidence_level)
        bound += (1 - share) * np.array(evidence.bounds)[:, None]
        outer = np.array([np.minimum(bound[0], found[0]), np.maximum(bound[1], found[1])])
        return np.clip(found + doubt * (outer - found), *evidence.bounds)

    @cached_property
    def response_misfit(self) -> float:
        """See `frequencies.response_misfit`."""
        with one_blas_thread():
            return response_misfit(self.space.without_floor)

    def effects(self) -> "pd.DataFrame | None":
        """Each term's shifts."""
        regression = self.space.regression
        return None if regression is None else regression.effects(self._information)

    @cached_property
    def _linear(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Under the best linear rule for p in each cell: p (1 - p), its part not yet learned from
        the cell's own data, and the variance that remains. Unlike G's own, these need no grid.
        """
        posterior, prior = (self.moments(None, at_hand)[0] for at_hand in (True, False))
        noise = np.maximum(posterior.mean * (1 - posterior.mean) - posterior.variance, 1e-12)
        typical = np.maximum(prior.mean * (1 - prior.mean) - prior.variance, 1e-12)
        unlearned = 1 / (1 + self.layout.cells["trials"] * prior.variance / typical)
        return noise, unlearned, prior.variance * noise / typical * unlearned

    @property
    def _information(self) -> FloatArray:
        noise, unlearned, _ = self._linear
        return self.layout.cells.counts * self.layout.cells["trials"] * noise * unlearned

    @cached_property
    def _covariance(self) -> Covariance | None:
        regression = self.space.regression
        return None if regression is None else regression.covariance(self._information)

    def _evidence(self, target: Target, *keys: IntArray) -> Evidence:
        """Merge units that share a cell and any other `keys`, and say what is known of each."""
        (mean, variance), bounds = self.moments(target.eta, target.at_hand)
        sensitivity, information = np.zeros(mean.size), 1.0
        if isinstance(self.sample, ProportionSample):
            noise, unlearned, remaining = self._linear
            sensitivity = noise * unlearned if target.at_hand else noise
            information = float(self._information.sum()) + INTERCEPT_SPREAD**-2
            if target.eta is not None:
                sensitivity = sensitivity * self._slope_on_p(target, variance)
            elif target.at_hand:
                variance = np.maximum(variance, remaining)
        if target.eta is not None and target.odds_ratio != (1, 1):
            raise ValueError("odds_ratio applies to the proportion itself, not to another eta")
        observed_share = getattr(self.sample, "observed_share", None)
        parts = Parts.of(target, [self.sample.cell_index, *keys], observed_share)
        index = self.sample.cell_index[parts.first]
        moments = Moments(mean[index], variance[index])
        return Evidence(
            moments, bounds, sensitivity[index], information, self._covariance, index, parts
        )

    def _slope_on_p(self, target: Target, variance: FloatArray) -> FloatArray:
        """The regression of eta on p within each cell, from the variance of their sum."""
        eta: Any = target.eta
        of_p = self.moments(None, target.at_hand)[0].variance
        of_sum = self.moments(lambda atoms: eta(atoms) + atoms["p"], target.at_hand)[0].variance
        return (of_sum - variance - of_p) / (2 * of_p + 1e-12)
