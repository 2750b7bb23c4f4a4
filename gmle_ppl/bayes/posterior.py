"""The result of `fit_dp`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.bayes.drawn import DrawnFit, tails
from gmle_ppl.bayes.kernel.layout import RATE
from gmle_ppl.bayes.lots import Lots, Members
from gmle_ppl.bayes.predictive import PREDICTION, Replicator, compare_frequencies
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import Problem, data_totals
from gmle_ppl.bayes.record import Record
from gmle_ppl.bayes.sensitivity import compare_fits, neighbouring_priors
from gmle_ppl.bayes.settings import MIN_BULK_ESS, Settings, check_count
from gmle_ppl.bayes.targets import Plan, Targets, streams
from gmle_ppl.bayes.trace import by_draw, read_mixtures
from gmle_ppl.bayes.variables import Mixtures, draw_prior, log_priors, mixtures_at
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Check
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.regression.sizes import allowing_for_sizes
from gmle_ppl.target import Target

if TYPE_CHECKING:
    import pymc as pm

_MAX_ATOMS = 1_000_000
_MOST_REPLICATED = 50_000  # units
_QUICK_UNITS, _QUICK_DRAWS = 6_000, 60


class Posterior(DrawnFit):
    """Draws from the Dirichlet-process posterior, and what follows from them.

    Parameters
    ----------
    sample
        The data that were fitted, under the same specification.
    trace
        The DataTree that `fit_dp` made for them, perhaps read back from a file. Its "posterior"
        group holds "mean_p" and the learned hyperparameters.
    """

    kind = "posterior"

    def __init__(self, sample: Sample, trace: xr.DataTree) -> None:
        groups = set(trace.children)
        if not (
            {"posterior", "sample_stats"} <= groups
            and groups & {"unconstrained_posterior", "mixture"}
        ):
            raise ValueError(f"trace must come from fit_dp; its groups are {list(trace.children)}")
        super().__init__(sample, trace)
        self._attrs = trace["posterior"].attrs
        self.prior = DPPrior.from_json(self._attrs["prior"])
        totals = data_totals(sample)
        if not np.allclose(self._attrs.get("sample_totals", totals), totals, rtol=1e-12):
            raise ValueError("the trace was fitted to another sample")

    @classmethod
    def of_record(cls, problem: Problem, record: Record, sampler: str) -> "Posterior":
        """Return the result of a run, which keeps what was computed to judge it."""
        posterior = cls(problem.sample, record.trace(sampler))
        posterior._problem = problem
        posterior._targets.remember(record.plan, record.reading)
        return posterior

    @cached_property
    def _problem(self) -> Problem:
        return Problem(self.sample, self.prior, centred=bool(self._attrs.get("centred", True)))

    @cached_property
    def _mixtures(self) -> Mixtures:
        mixtures = read_mixtures(self._problem, self.trace)
        if mixtures.effect.shape[-1] != self._problem.layout.term_of.size:
            raise ValueError("the trace was fitted with other covariates")
        return mixtures

    @cached_property
    def _targets(self) -> Targets:
        informed = self._mean_p if self._attrs.get("informed") else None
        return Targets(self._problem, self._mixtures, int(self._attrs.get("seed", 0)), informed)

    def _is_own(self, target: Target, odds_ratio: float) -> bool:
        aim = self.sample.target
        plain = target.eta is None and target.domains is None and odds_ratio == 1
        return plain and target.at_hand == aim.at_hand and np.array_equal(target.shares, aim.shares)

    def _is_each_unit(self, target: Target) -> bool:
        domains = target.domains
        return target.at_hand and domains is not None and domains.max() + 1 == domains.size

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray:
        if self._is_own(target, odds_ratio):
            return self._mean_p[..., None]
        return self._targets.draws(target, odds_ratio)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        if (
            target.at_hand
            and target.eta is None
            and odds_ratio == 1
            and not self._is_own(target, 1)
        ):
            # One set of means for every target makes domains add up, whatever their noise.
            return target.average(self._targets.unit_means())
        if self._is_each_unit(target):
            return target.total(self._targets.each_unit(target.eta, odds_ratio, [])[0])
        return super().estimates(target, odds_ratio)

    @allowing_for_sizes
    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        if not self._is_each_unit(target):
            return super().ends(target, odds_ratio, confidence_level)
        low, high = self._targets.each_unit(target.eta, odds_ratio, tails(confidence_level))[1]
        return target.total(low), target.total(high)

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """R-hat, ESS and MCSE of mean p, and facts about the run. Only NUTS can diverge.

        With domains it also has the worst domain's, as "domain_r_hat" and so on.
        """
        atoms = self.trace["mixture" if self._changed else "unconstrained_posterior"]
        return {
            **super().diagnostics,
            "last_stick_weight": float(
                self.trace["sample_stats"].dataset["last_stick_weight"].values.mean()
            ),
            "components": atoms.sizes["component"],
        }

    @property
    def _changed(self) -> bool:
        return "mixture" in self.trace.children

    def _refuse_changed(self, what: str) -> None:
        if self._changed:
            raise ValueError(f"{what} is for the built-in model, and this fit is of a changed one")

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model, at the truncation that was sampled. First use imports PyMC."""
        from gmle_ppl.bayes.model import build_model

        self._refuse_changed("rebuilding the model")
        return build_model(self._problem, self.diagnostics["components"])

    @cached_property
    def mixing(self) -> xr.DataArray:
        """The posterior mean of G: weights over "atom", with coordinates "p" and "rate".

        It pools the atoms of the draws, thinned if there are over a million. With terms, it is the
        distribution over the strata at hand, shifts included, weighted as the target is.
        """
        problem = self._problem
        plan = Plan(problem, self.sample.target.replace(at_hand=bool(problem.layout.terms)))
        lots, components = plan.lots, self.diagnostics["components"]
        each = (
            np.minimum(lots.counts, components).sum()
            if lots.at_hand
            else lots.rows.size * components
        )
        mixtures = self._mixtures.thin(_MAX_ATOMS // each)

        def read(members: Members, *_: Any) -> FloatArray:
            weight = members.units * (plan.share / lots.counts)[members.lot]
            return np.array([weight, members.rate, members.p])

        parts = lots.scan(mixtures, streams(0, mixtures.shape[0]), read)
        weight, rate, p = np.hstack([part for chain in parts for part in chain])
        coords = {"rate": ("atom", rate), "p": ("atom", p)}
        return xr.DataArray(weight / weight.sum(), coords, "atom", name="weight")

    def effects(self) -> pd.DataFrame | None:
        layout, mixtures = self._problem.layout, self._mixtures.pooled()
        if not layout.terms:
            return None
        columns: dict[str, dict[tuple[str, Any], float]] = {}
        through_response: dict[str, FloatArray] = {}
        for (link, term), block in zip(layout.terms, layout.blocks, strict=True):
            name, shifts = (
                "response" if link == RATE else "p",
                term.shifts(mixtures.effect[:, block]),
            )
            if term.kind == "pooled":
                shifts = shifts - shifts.mean(axis=1, keepdims=True)
            if link == RATE:
                through_response[term.label] = mixtures.coupling * shifts
            else:
                shifts = shifts + through_response.get(term.label, 0)
            rows = [(term.label, level) for level in term.levels]
            columns.setdefault(name, {}).update(zip(rows, shifts.mean(axis=0), strict=True))
            columns.setdefault(f"{name}_sd", {}).update(zip(rows, shifts.std(axis=0), strict=True))
        rows = list({**columns.get("p", {}), **columns.get("response", {})})
        values = {
            name: [columns.get(name, {}).get(row, np.nan) for row in rows]
            for name in ("response", "response_sd", "p", "p_sd")
        }
        return pd.DataFrame(values, pd.MultiIndex.from_tuples(rows, names=["term", "level"]))

    def checks(self, seed: int) -> list[Check]:
        if getattr(self.sample, "exposure_estimated", False):
            reason = (
                "The sizes are sums over the people counted, so new counts cannot be simulated."
            )
            return [*super().checks(seed), Check(PREDICTION, "not run", reason)]
        replicator = Replicator(self._problem, _QUICK_UNITS, np.random.default_rng(seed))
        return [*super().checks(seed), replicator.check(self._mixtures.thin(_QUICK_DRAWS))]

    def prior_draws(self, draws: int = 1000, *, rng: Seed = None) -> FloatArray:
        """Return draws of mean p under the prior. A posterior much like them has learned little."""
        generator = np.random.default_rng(rng)
        return self._prior_mean_p(self._draw_prior(draws, generator), generator)[0]

    def _draw_prior(self, draws: int, rng: np.random.Generator) -> Mixtures:
        check_count("draws", draws)
        self._refuse_changed("drawing from the prior")
        positions = draw_prior(self._problem, self.diagnostics["components"], draws, rng)
        return mixtures_at(self._problem, positions[None])

    def _prior_mean_p(self, mixtures: Mixtures, rng: np.random.Generator) -> FloatArray:
        plan = Plan(self._problem.without_data(), self.sample.target)
        parts = plan.lots.scan(mixtures, [rng], lambda members, *_: plan.reduce(members).draws)
        return np.concatenate(parts[0]).T

    def predictive(self, draws: int = 1000, *, rng: Seed = None) -> xr.DataTree:
        """Return the trace with prior and predictive groups added, for ArviZ's plots.

        "observed_data", "prior_predictive" and "posterior_predictive" hold the "frequency" of up to
        20 likely outcomes and of the rest, in at most 50,000 random strata. "prior" holds "mean_p".
        The prior's groups are left out for a changed model.
        """
        check_count("draws", draws)
        generator, tree = np.random.default_rng(rng), self.trace.copy()
        replicator = Replicator(self._problem, _MOST_REPLICATED, generator)
        outcomes = replicator.likeliest(self._mixtures)
        tree["observed_data"] = replicator.observed(outcomes).to_dataset()
        sources = {"posterior": self._mixtures.thin(draws)}
        if not self._changed:
            sources["prior"] = self._draw_prior(draws, generator)
            prior = by_draw({"mean_p": self._prior_mean_p(sources["prior"], generator)})
            tree["prior"] = prior.assign_coords(chain=[0], draw=np.arange(draws))
        for name, mixtures in sources.items():
            tree[f"{name}_predictive"] = replicator.replicated(mixtures, outcomes).to_dataset()
        return tree

    def predictive_check(self, *, prior: bool = False, rng: Seed = None) -> pd.DataFrame:
        """Compare the observed frequencies with the posterior's predictions, or the `prior`'s.

        Returns
        -------
        DataFrame
            A row an outcome: observed, expected, the 95% range low to high, and p_value.
        """
        generator = np.random.default_rng(rng)
        replicator = Replicator(self._problem, _MOST_REPLICATED, generator)
        outcomes = replicator.likeliest(self._mixtures)
        mixtures = self._draw_prior(1000, generator) if prior else self._mixtures.thin(1000)
        replicated = replicator.replicated(mixtures, outcomes)
        return compare_frequencies(replicator.observed(outcomes), replicated)

    def _distinct_log_likelihood(self) -> tuple[FloatArray, IntArray]:
        problem, mixtures = self._problem, self._mixtures
        rows = np.arange(problem.columns.shape[1])
        refuse_above(self._mean_p.size * rows.size, MAX_MATRIX_ENTRIES, "log-likelihoods")
        values = Lots(problem, rows, np.ones(rows.size)).log_likelihood(mixtures.pooled())
        if problem.truncated:
            values = values[:, :-1] - np.log(-np.expm1(values[:, -1:]))
        return (values + problem.log_constants()).reshape(*mixtures.shape, -1), problem.row_of_unit

    def _log_prior(self) -> xr.Dataset:
        if self._changed:
            return self.trace["log_prior"].to_dataset()
        free = self.trace["unconstrained_posterior"].to_dataset()
        return free.copy(data=log_priors(free.data_vars))

    def sensitivity(
        self, priors: Mapping[str, DPPrior] | None = None, *, rng: Seed = None
    ) -> pd.DataFrame:
        """Refit under other `priors`: by default, five that vary the concentration or the base.

        Returns
        -------
        DataFrame
            A row a prior: estimate, the 95% interval low to high, converged, and the shift from
            this fit in its posterior standard deviations.
        """
        from gmle_ppl.bayes.adaptive import sample_adaptively

        self._refuse_changed("refitting under other priors")
        generator, fits = np.random.default_rng(rng), {}
        settings = Settings(4, None, None, None, MIN_BULK_ESS, None, False)
        for name, prior in (neighbouring_priors(self.prior) if priors is None else priors).items():
            problem = Problem(self.sample, prior)
            record = sample_adaptively(problem, settings, generator)
            fits[name] = self.of_record(problem, record, "gibbs-hmc")
        return compare_fits(self, fits)
