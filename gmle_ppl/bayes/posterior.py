"""The result of `fit_dp`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.bayes.convergence import MIN_BULK_ESS, Settings, check_count
from gmle_ppl.bayes.drawn import DrawnFit, by_draw
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, P
from gmle_ppl.bayes.predictive import Replicator, compare_frequencies
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import Mixtures, Problem, data_totals
from gmle_ppl.bayes.targets import Members, Targets
from gmle_ppl.bayes.units import Allocator, InformedTargets, MixtureTargets, unit_groups
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import DesignCorrection
from gmle_ppl.gmle.fit import design_of, space_of
from gmle_ppl.intervals.design import needs_design
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.model import Model, model_of
from gmle_ppl.target import Target
from gmle_ppl.terms.matrix import effects_table

if TYPE_CHECKING:
    import pymc as pm

_MAX_ATOMS = 1_000_000


class Posterior(DrawnFit):
    """Draws from the Dirichlet-process posterior, and what follows from them.

    Parameters
    ----------
    sample
        The data that were fitted, under the same specification. Or their `Model`, which may carry
        stored terms and cells, with floors on the rate.
    trace
        The DataTree that `fit_dp` made for them, perhaps read back from a file.

    Notes
    -----
    A trace has these groups, whose variables start with the dimensions chain and draw.

    "posterior"
        "mean_p" and the learned hyperparameters. Its attributes are "prior", as `DPPrior.to_json`
        writes it, and "sampler". It may also have "seed", which fixes the units' draws,
        "target_ess", "data_sums", by which it knows its sample, "changed", 1 for an altered PyMC
        model, and "informed", 1 if that had evidence on "mean_p" itself.
    "mixture"
        "weight", "rate_link" and "p_link" by component, and "effect" by coefficient: those of the
        response's terms in order, and then the outcome's, without any term that the prior leaves
        out. A unit's link is its atom's plus the sum of its terms. If the attribute "centred" is 1,
        that sum is less its mean over the units, weighted by the response's exposure.
    "sample_stats"
        What the sampler recorded, if anything. Attributes hold the worst domain's diagnostics.
    "log_prior"
        The log prior density of each free variable. Only ArviZ reads it, and it may be absent.
    """

    kind = "posterior"
    pools_strata = True

    def __init__(self, sample: Sample | Model, trace: xr.DataTree) -> None:
        if not {"posterior", "sample_stats", "mixture"} <= set(trace.children):
            raise ValueError(f"trace must come from fit_dp; its groups are {list(trace.children)}")
        self._model = sample if isinstance(sample, Model) else model_of(sample)
        super().__init__(self._model.sample, trace)
        self._attrs = trace["posterior"].attrs
        self.prior = DPPrior.from_json(self._attrs["prior"])
        totals = data_totals(self.sample)
        if not np.allclose(self._attrs.get("data_sums", totals), totals, rtol=1e-12):
            raise ValueError("the trace was fitted to another sample")

    @classmethod
    def sampled(cls, problem: Problem, settings: Settings, rng: np.random.Generator) -> "Posterior":
        """Run the compiled sampler, and keep what was computed to judge it."""
        from gmle_ppl.bayes.sampling import run_chains

        run = run_chains(problem, settings, rng)
        posterior = cls(problem.model, run.trace())
        posterior.problem = problem
        posterior.targets.remember(run.groups, run.reading)
        return posterior

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self.trace)

    @cached_property
    def problem(self) -> Problem:
        """The model and the prior as arrays. Its `model` has the terms and the cells."""
        return Problem(self._model, self.prior, centred=self.trace["mixture"].attrs["centred"])

    @cached_property
    def _mixtures(self) -> Mixtures:
        stored = self.trace["mixture"].dataset
        mixtures = Mixtures(*(stored[name].values.astype(float) for name in Mixtures._fields))
        if mixtures.effect.shape[-1] != sum(each.term_of.size for each in self.problem.regressions):
            raise ValueError("the trace was fitted with other covariates")
        return mixtures

    @cached_property
    def targets(self) -> Targets:
        plain = MixtureTargets(self.problem, self._mixtures, int(self._attrs.get("seed", 0)))
        return InformedTargets(plain, self._mean_p) if self._attrs.get("informed") else plain

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """R-hat, ESS and MCSE of mean p, and facts about the run. Only NUTS can diverge.

        With domains it also has the worst domain's, as "domain_r_hat" and so on.
        """
        weight = self.trace["mixture"].dataset["weight"].values
        last = {"last_stick_weight": float(weight[..., -1].mean()), "components": weight.shape[-1]}
        return super().diagnostics | last

    def _refuse_changed(self, what: str) -> None:
        if self._attrs.get("changed"):
            raise ValueError(f"{what} is for the built-in model, and this fit is of a changed one")

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model, at the truncation that was sampled. First use imports PyMC."""
        from gmle_ppl.bayes.model import build_model

        self._refuse_changed("rebuilding the model")
        return build_model(self.problem, self.diagnostics["components"])

    @cached_property
    def mixing(self) -> xr.DataArray:
        """The posterior mean of G: weights over "atom", with coordinates "p" and "rate".

        It pools the atoms of the draws, thinned if there are over a million. With terms, it is the
        distribution over the strata at hand, offsets included, weighted as the target is.
        """
        problem, components = self.problem, self.diagnostics["components"]
        groups = unit_groups(problem, self.sample.target.replace(at_hand=problem.has_terms))[0]
        each = np.minimum(groups.counts if groups.at_hand else [components], components).sum()

        def read(members: Members) -> FloatArray:
            weight = members.units * (groups.share / groups.counts)[members.group]
            return np.array([weight, members.others()["rate"], members.p])

        parts = MixtureTargets(problem, self._mixtures.thin(_MAX_ATOMS // each), 0).scan(
            groups, read
        )
        weight, rate, p = np.hstack([part for chain in parts for part in chain])
        coords = {"rate": ("atom", rate), "p": ("atom", p)}
        return xr.DataArray(weight / weight.sum(), coords, "atom", name="weight")

    def design(self, target: Target, odds_ratio: float) -> DesignCorrection | None:
        needed = needs_design(self.sample, target)
        return design_of(space_of(self.sample), target, odds_ratio) if needed else None

    def effects(self) -> pd.DataFrame | None:
        found, problem = {}, self.problem
        links = problem.regressions, problem.effects(self._mixtures.pooled().effect)
        for name, regression, draws in zip(("response", "p"), *links, strict=True):
            for place, term in enumerate(regression.terms):
                effects = term.effects(draws[:, regression.term_of == place])
                effects -= (term.kind == "pooled") * effects.mean(axis=1, keepdims=True)
                found[name, term] = np.array([effects.mean(axis=0), effects.std(axis=0)])
        return effects_table(found) if found else None

    def prior_draws(self, draws: int = 1000, *, rng: Seed = None) -> FloatArray:
        """Return draws of mean p under the prior. A posterior much like them has learned little."""
        generator = np.random.default_rng(rng)
        return self._prior_mean_p(self._draw_prior(draws, generator), generator)[0]

    def _draw_prior(self, draws: int, rng: np.random.Generator) -> Mixtures:
        check_count("draws", draws)
        self._refuse_changed("drawing from the prior")
        positions = self.problem.draw_prior(self.diagnostics["components"], draws, rng)
        return self.problem.mixtures(positions[None])

    def _prior_mean_p(self, mixtures: Mixtures, rng: np.random.Generator) -> FloatArray:
        without_data = MixtureTargets(self.problem, mixtures, int(rng.integers(2**31)), links=())
        return without_data.draws(self.sample.target, 1)[..., 0]

    def predictive(self, draws: int = 1000, *, rng: Seed = None) -> xr.DataTree:
        """Return the trace with prior and predictive groups added, for ArviZ's plots.

        "observed_data", "prior_predictive" and "posterior_predictive" hold the "frequency" of up to
        20 likely outcomes and of the rest, in at most 50,000 random strata. "prior" holds "mean_p".
        The prior's groups are left out for a changed model.
        """
        check_count("draws", draws)
        generator, tree = np.random.default_rng(rng), self.trace.copy()
        replicator = Replicator(self.problem, generator)
        outcomes = replicator.likeliest(self._mixtures)
        tree["observed_data"] = replicator.observed(outcomes).to_dataset()
        sources = {"posterior": self._mixtures.thin(draws)}
        if not self._attrs.get("changed"):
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
        replicator = Replicator(self.problem, generator)
        outcomes = replicator.likeliest(self._mixtures)
        mixtures = self._draw_prior(1000, generator) if prior else self._mixtures.thin(1000)
        replicated = replicator.replicated(mixtures, outcomes)
        return compare_frequencies(replicator.observed(outcomes), replicated)

    def _distinct_log_likelihood(self, outcome_only: bool) -> tuple[FloatArray, IntArray]:
        problem, mixtures = self.problem, self._mixtures.pooled()
        rows, cells = np.arange(problem.columns.shape[1]), len(problem.cells)
        refuse_above(self._mean_p.size * rows.size, MAX_MATRIX_ENTRIES, "log-likelihoods")

        def of_links(*links: int) -> FloatArray:
            components, nobody = mixtures.weight.shape[-1], np.zeros(rows.size)
            return Allocator(problem, components, rows, nobody, links).log_likelihood(mixtures)

        response, outcome, values = problem.response, problem.outcome, of_links(RATE, P)
        constant = outcome.family.constant(outcome.total, outcome.exposure)
        if problem.form.families[P] == at.NORMAL:
            constant += outcome.family.log_likelihood(outcome.total, outcome.exposure, np.zeros(1))
        if outcome_only:
            values -= of_links(RATE)
        else:
            constant += response.family.constant(response.total, response.exposure)
            values -= np.log(-np.expm1(values[:, -1:])) if problem.form.truncated else 0
        return (values[:, :cells] + constant).reshape(*self._mean_p.shape, -1), problem.row_of_unit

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
        self._refuse_changed("refitting under other priors")
        generator, fits, rows = np.random.default_rng(rng), {"as fitted": self}, {}
        settings = Settings(4, None, None, None, MIN_BULK_ESS, None, False)
        for name, prior in (self.prior.neighbours() if priors is None else priors).items():
            fits[name] = self.sampled(Problem(self._model, prior), settings, generator)
        for name, fit in fits.items():
            interval = fit.credible_interval()
            shift = (fit.estimate - self.estimate) / np.std(self.draws)
            rows[name] = fit.estimate, interval.low, interval.high, shift, fit.converged
        columns = ["estimate", "low", "high", "shift", "converged"]
        return pd.DataFrame(rows.values(), pd.Index(rows, name="prior"), columns)
