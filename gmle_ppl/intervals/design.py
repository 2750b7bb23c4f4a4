"""The variance that a model's estimates have under the design that drew the people.

To first order an estimate is a weighted sum of the people's outcomes. The model's variance holds
the noise of that sum, which is swapped here for the design's, domain by domain. If the strata's
sizes come from the same people, their error joins it.
"""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.keys import number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.survey import Columns, indicators
from gmle_ppl.grouping import group_index
from gmle_ppl.interval import normal_deviate
from gmle_ppl.intervals.delta import Expansion, Linearised, Parts
from gmle_ppl.solvers.values import Moments
from gmle_ppl.target import Target

_TINY = 1e-300


class SizeVariance:
    """What a model's variance lacks when respondents stand for themselves, with no design.

    `asked` expands the target's function in each cell, and `cell_index` is each stratum's cell.
    Each domain's variance loses the first row of `swap` and gains the second.
    """

    def __init__(
        self,
        sample: Sample,
        target: Target,
        odds_ratio: float,
        cell_index: IntArray,
        asked: Expansion,
    ) -> None:
        self._sample, self._target, self._asked, self._cell = sample, target, asked, cell_index
        parts = Parts(target, cell_index, [np.arange(cell_index.size)])
        moments, unbounded = Moments(asked.mean, asked.variance), (-np.inf, np.inf)
        self._linearised = Linearised(parts, parts.target, moments, unbounded, odds_ratio)
        values, slopes = np.broadcast_arrays(*self._linearised.values(asked.mean[parts.cell]))
        order = np.argsort(parts.first)
        self._slopes = slopes[order]
        departures = values[order] - target.average(values[order])[target.domain_index]
        self._departures = departures * sample.sizes_are_estimates(target)

    @cached_property
    def swap(self) -> FloatArray:
        """The variance to take from the model's, and the variance to add."""
        target, shares = self._target, self._target.shares
        unknown = self._slopes**2 * self._asked.variance[self._cell] * (1 - shares)
        people = target.total(self._sample.observed_weight).clip(1)
        added = target.average(self._departures**2 + unknown) / people
        return np.array([0 * added, added])

    @property
    def degrees_of_freedom(self) -> FloatArray:
        """Those of each domain's variance."""
        return np.full(self.swap.shape[1], np.inf)

    @cached_property
    def _model_variance(self) -> FloatArray:
        return np.maximum(self._linearised.variance(self._asked), self.swap[0]).clip(_TINY)

    def _claimed(self, variance: FloatArray) -> FloatArray:
        """A row that claims less variance than stage 1 holds that much less of its noise."""
        return np.minimum(variance, self._model_variance) / self._model_variance

    def ends(self, centre: FloatArray, ends: FloatArray, confidence_level: float) -> FloatArray:
        """Correct the model's intervals, which lie around `centre`."""
        z, margins = normal_deviate(confidence_level), ends - centre
        before = np.maximum((ends[1] - ends[0]) ** 2 / 4, _TINY)
        deviates = stdtrit(self.degrees_of_freedom, (1 + confidence_level) / 2)
        after = (
            before / z**2 - self.swap[0] * self._claimed(before / z**2) + self.swap[1]
        ) * deviates**2
        # Scaling keeps an interval's skew as it shrinks, but would exaggerate it as it grows.
        squares = margins**2 * np.minimum(after / before, 1) + np.maximum(after - before, 0)
        return centre + np.array([[-1], [1]]) * np.sqrt(squares)

    def covariance(self, covariance: FloatArray) -> FloatArray:
        """Correct the model's covariance."""
        return covariance + np.diag(self.swap[1])

    def draws(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Correct draws, by chain, draw and domain."""
        return draws + np.sqrt(self.swap[1]) * rng.standard_normal(draws.shape)

    def standard_totals(self) -> Columns | None:
        """Return the survey's totals of each domain's scores, over its standard error."""
        return None


class DesignVariance(SizeVariance):
    """The same under a survey design. `outcome` expands each cell's mean, given its data."""

    def __init__(
        self,
        sample: Sample,
        target: Target,
        odds_ratio: float,
        cell_index: IntArray,
        asked: Expansion,
        outcome: Expansion,
    ) -> None:
        super().__init__(sample, target, odds_ratio, cell_index, asked)
        assert sample.modelled_survey is not None
        assert outcome.covariance is not None
        self._survey = sample.modelled_survey
        stratum, answers, weight = self._survey.respondents()
        seen, self._stratum = np.unique(stratum, return_inverse=True)
        self._cluster = self._survey.cluster[self._survey.stratum >= 0]
        cell, self._domain = cell_index[seen], target.domain_index[seen]
        mean, unknown, matrix = (
            outcome.mean[cell],
            outcome.variance[cell],
            outcome.covariance.matrix,
        )
        of_terms = matrix.sums(indicators(cell, matrix.rows), outcome.gradient[: matrix.links])
        in_lead, narrow = outcome.covariance.factors(of_terms, outcome.gradient[:, cell].T)
        their_lead, their_narrow = outcome.covariance.factors(*self._linearised.gradient(asked))

        # An outcome moves an estimate by their posterior covariance, times the outcome's precision.
        family, spread = sample.statistics[sample.parameter].family, np.sqrt(unknown)
        noise = (family.variance(mean - spread) + family.variance(mean + spread)) / 2
        within = weight / sample.observed_weight[stratum]
        precision = within * (sample.effective_people[seen] / noise.clip(1e-12))[self._stratum]
        link, self._domains = matrix.links - 1, int(target.domain_index.max()) + 1
        in_p = asked.gradient[link, cell] / outcome.gradient[link, cell].clip(_TINY)
        own = (target.shares * self._slopes)[seen] * in_p * unknown * target.at_hand
        near = indicators(self._domain, self._domains, own) + in_lead @ their_lead.T
        self._influence = Columns(near, narrow, their_narrow.T)

        residuals = indicators(
            self._stratum, seen.size, precision * (answers - mean[self._stratum])
        )
        by_stratum = self._survey.totals(residuals)
        domain, share = self._domain[self._stratum], within * target.shares[stratum]
        of_sizes = indicators(domain, self._domains, share * self._departures[stratum])
        near = by_stratum @ near + self._survey.totals(of_sizes)
        self._totals = Columns(near, by_stratum @ narrow, their_narrow.T)

        piece = group_index([domain, self._cluster])
        cluster_share = np.bincount(piece, share)[piece]
        # A domain's own mean hides part of the error in its composition: with one cluster, all.
        expected = self._between_clusters() * share * cluster_share
        self._hidden, self._of_sizes = (
            np.bincount(domain, expected * part, self._domains)
            for part in (cluster_share, 1 - cluster_share)
        )

        # Residuals miss the noise that the fit has absorbed, so that part stays as the model has
        # it. A cluster's leverage is how far the fit follows a change in all its outcomes.
        clusters = indicators(self._cluster, int(self._cluster.max()) + 1, precision).T
        weights = (clusters @ indicators(self._stratum, seen.size)).tocsr()
        variance = weights**2 @ unknown + ((weights @ in_lead) ** 2).sum(axis=1)
        variance += ((weights @ narrow) ** 2).sum(axis=1)
        leverage = (variance / weights.sum(axis=1).clip(_TINY))[self._cluster]
        # The error of estimated sizes brings back all that the domain's own mean did not absorb.
        absorbed = np.minimum(leverage, cluster_share if sample.sizes_are_estimates(target) else 1)
        self._shown = np.bincount(self._stratum, precision * (1 - absorbed))

    def _between_clusters(self) -> float:
        """The variance that composition gives a cluster's mean. All domains share one estimate."""
        sample, (stratum, _, weight) = self._sample, self._survey.respondents()
        # A domain gets one answer, whether it is asked for alone or with the others.
        by = [number_levels(sample.keys[name])[0] for name in sample.spec.by]
        finest = self._target.replace(domains=group_index([self._target.domain_index, *by]))
        departures = self._departures - finest.average(self._departures)[finest.domain_index]
        group = finest.domain_index[stratum]
        piece = group_index([group, self._cluster])
        totals, mass = np.bincount(piece, weight * departures[stratum]), np.bincount(piece, weight)
        expected = weight @ (mass[piece] * (1 - mass[piece] / np.bincount(group, weight)[group]))
        return float(totals @ totals / expected) if expected > 1e-12 else 0.0

    @cached_property
    def swap(self) -> FloatArray:
        noise = self._influence.products(self._shown, self._influence)
        design = self._totals.products(self._survey.multipliers, self._totals)
        return np.array([noise, design + self._hidden]).clip(0)

    @cached_property
    def degrees_of_freedom(self) -> FloatArray:
        """Satterthwaite's, for a variance of three parts: the domain's, others' and the model's."""
        near, left, right = self._influence
        on_own = near[np.arange(len(left)), self._domain] + np.vecdot(left, right.T[self._domain])
        noise, own = self.swap[0], np.bincount(self._domain, self._shown * on_own**2, self._domains)
        of_domain = self._survey.degrees_of_freedom(self._target.domains).clip(1)
        of_all = self._survey.degrees_of_freedom().clip(1)
        whole = self._model_variance + self._of_sizes + self._hidden
        own, others = (own + self._of_sizes) / whole, (noise - own) / whole
        return 1 / np.maximum(own**2 / of_domain + others**2 / of_all, 1e-12)

    def covariance(self, covariance: FloatArray) -> FloatArray:
        claimed = np.sqrt(self._claimed(covariance.diagonal()))
        noise = self._influence.products(self._shown, self._influence, whole=True)
        design = self._totals.products(self._survey.multipliers, self._totals, whole=True)
        return covariance - noise * np.outer(claimed, claimed) + design + np.diag(self._hidden)

    def draws(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        centre = draws.mean(axis=(0, 1), dtype=float)
        errors = (draws - centre).reshape(-1, centre.size)
        before = errors.T @ errors / len(errors)
        after = self.covariance(before)
        errors = errors @ (_power(before, -0.5) @ _power(after, 0.5))
        errors *= np.sqrt(after.diagonal().clip(0)) / errors.std(axis=0).clip(_TINY)
        freedom = np.median(self.degrees_of_freedom)
        errors *= np.sqrt(freedom / rng.chisquare(freedom, (len(errors), 1)))
        return centre + errors.reshape(draws.shape)

    def standard_totals(self) -> Columns:
        variance = self._model_variance - self.swap[0] + self.swap[1]
        return self._totals.scaled(variance.clip(_TINY) ** -0.5)


def needs_design(sample: Sample, target: Target) -> bool:
    """Whether a model's variance for a target needs a correction."""
    return sample.modelled_survey is not None or sample.sizes_are_estimates(target)


def design_variance(
    sample: Sample,
    target: Target,
    odds_ratio: float,
    cell_index: IntArray,
    asked: Expansion,
    outcome: Expansion,
) -> SizeVariance:
    """Return the correction, for a target that `needs_design`."""
    if sample.modelled_survey is None:
        return SizeVariance(sample, target, odds_ratio, cell_index, asked)
    return DesignVariance(sample, target, odds_ratio, cell_index, asked, outcome)


def _power(covariance: FloatArray, power: float) -> FloatArray:
    """Raise a covariance to a power, in the directions in which it has any variance."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * abs(values[-1])
    return vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T
