"""The result of `fit_dp`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import Eta, FloatArray, Seed
from gmle_ppl.bayes import settings
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.bayes.kernel.state import draw_prior
from gmle_ppl.bayes.loo import LeaveOneOut, cell_log_likelihood, leave_one_out
from gmle_ppl.bayes.mixing import cell_means, pooled_atoms, prior_mean_p, thin
from gmle_ppl.bayes.predictive import (
    compare_frequencies,
    likeliest_outcomes,
    observed_frequencies,
    replicate_frequencies,
)
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import BayesSample, build_problem
from gmle_ppl.bayes.sensitivity import compare_fits, neighbouring_priors
from gmle_ppl.bayes.trace import DRAW, describes, read_positions
from gmle_ppl.interval import Interval, check_level

if TYPE_CHECKING:
    import pymc as pm


class Posterior:
    """Draws from the Dirichlet-process posterior, and what follows from them.

    Parameters
    ----------
    sample
        The data that were fitted.
    trace
        The DataTree that `fit_dp` made for them, perhaps read back from a file. Its "posterior"
        group holds "mean_p" and the learned hyperparameters.
    """

    def __init__(self, sample: BayesSample, trace: xr.DataTree) -> None:
        if not {"posterior", "sample_stats", "unconstrained_posterior"} <= set(trace.children):
            raise ValueError(f"trace must come from fit_dp; its groups are {list(trace.children)}")
        self.sample = sample
        self.trace = trace
        self.prior = DPPrior.from_json(trace["posterior"].attrs["prior"])
        self._problem = build_problem(sample, self.prior)
        if not describes(trace, self._problem):
            raise ValueError("the trace was fitted to another sample")

    @property
    def draws(self) -> FloatArray:
        """Mean p, chains by draws."""
        return self.trace["posterior"].dataset["mean_p"].values

    @property
    def estimate(self) -> float:
        """The posterior mean of mean p."""
        return float(self.draws.mean())

    def credible_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return the equal-tailed interval for mean p."""
        check_level(confidence_level)
        tail = (1 - confidence_level) / 2
        low, high = np.quantile(self.draws, [tail, 1 - tail])
        return Interval(float(low), float(high), confidence_level)

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """R-hat, ESS and MCSE of mean p, and facts about the run. Only NUTS can diverge."""
        stats = self.trace["sample_stats"].dataset
        return {
            **diagnose(self.draws),
            "divergences": int(stats["diverging"].values.sum()) if "diverging" in stats else 0,
            "last_stick_weight": float(stats["last_stick_weight"].values.mean()),
            "sampler": str(self.trace["posterior"].attrs["sampler"]),
            "chains": self.draws.shape[0],
            "draws": self.draws.shape[1],
            "components": self.trace["unconstrained_posterior"].sizes["component"],
        }

    @property
    def problems(self) -> tuple[str, ...]:
        """A short phrase for each diagnostic that failed."""
        found = self.diagnostics
        verdicts = {
            "R-hat is {r_hat:.3f}": found["r_hat"] < settings.MAX_R_HAT,
            "only {ess_bulk:.0f} effective draws": found["ess_bulk"] > settings.MIN_BULK_ESS,
            "only {ess_tail:.0f} effective tail draws": found["ess_tail"] > settings.MIN_TAIL_ESS,
            "divergences: {divergences}": found["divergences"] == 0,
            "the last stick holds {last_stick_weight:.1%}": (
                found["last_stick_weight"] < settings.MAX_LAST_STICK_WEIGHT
            ),
        }
        return tuple(phrase.format(**found) for phrase, passed in verdicts.items() if not passed)

    @property
    def converged(self) -> bool:
        """Whether every diagnostic passed."""
        return not self.problems

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model, at the truncation that was sampled. First use imports PyMC."""
        from gmle_ppl.bayes.model import build_model

        return build_model(self._problem, self.diagnostics["components"])

    @property
    def _positions(self) -> FloatArray:
        return read_positions(self._problem, self.trace["unconstrained_posterior"])

    @cached_property
    def mixing(self) -> xr.DataArray:
        """The posterior mean of G: weights over "atom", with coordinates "p" and "rate".

        It pools the atoms of the draws, thinned if there are over a million. With sizes, the
        weights are shares of the population.
        """
        return pooled_atoms(self._problem, self._positions)

    def expect(self, eta: Eta) -> float:
        """Return the posterior mean of E_G eta, where `eta` takes a mapping with "p" and "rate"."""
        atoms = {name: self.mixing[name].values for name in ("rate", "p")}
        values = np.asarray(eta(atoms), dtype=float)
        if values.shape not in ((), self.mixing.shape):
            raise ValueError(f"eta must give one value an atom; got shape {values.shape}")
        return float(np.sum(self.mixing.values * values))

    def posterior_means(self) -> FloatArray:
        """Return the posterior mean of each stratum's p, in input order, empty ones included."""
        return cell_means(self._problem, self._positions)[self.sample.cell_index]

    def prior_draws(self, draws: int = 1000, *, rng: Seed = None) -> FloatArray:
        """Return draws of mean p under the prior. A posterior much like them has learned little."""
        return prior_mean_p(self._problem, self._draw_prior(draws, rng))

    def _draw_prior(self, draws: int, rng: Seed) -> FloatArray:
        settings.check_count("draws", draws)
        components = self.diagnostics["components"]
        return draw_prior(self._problem, components, draws, np.random.default_rng(rng))[None]

    def predictive(self, draws: int = 1000, *, rng: Seed = None) -> xr.DataTree:
        """Return the trace with prior and predictive groups added, for ArviZ's plots.

        "observed_data", "prior_predictive" and "posterior_predictive" hold the "frequency" of up to
        20 likely outcomes and of the rest. "prior" holds "mean_p".
        """
        generator = np.random.default_rng(rng)
        from_prior = self._draw_prior(draws, generator)
        sources = {
            "prior_predictive": from_prior,
            "posterior_predictive": thin(self._positions, draws),
        }
        outcomes = likeliest_outcomes(self.sample, self._problem, self._positions)
        tree = self.trace.copy()
        for name, positions in sources.items():
            tree[name] = replicate_frequencies(
                self.sample, self._problem, positions, outcomes, generator
            )
        tree["observed_data"] = observed_frequencies(self.sample, outcomes)
        tree["prior"] = xr.Dataset(
            {"mean_p": (DRAW, prior_mean_p(self._problem, from_prior)[None])},
            {"chain": [0], "draw": np.arange(draws)},
        )
        return tree

    def predictive_check(self, *, prior: bool = False, rng: Seed = None) -> pd.DataFrame:
        """Compare the observed frequencies with the posterior's predictions, or the `prior`'s.

        Returns
        -------
        DataFrame
            A row an outcome: observed, expected, the 95% range low to high, and p_value.
        """
        tree = self.predictive(rng=rng)
        replicated = tree["prior_predictive" if prior else "posterior_predictive"]
        return compare_frequencies(
            tree["observed_data"].dataset["frequency"], replicated.dataset["frequency"]
        )

    def log_likelihood(self) -> xr.DataArray:
        """Return one stratum's log-likelihood in each cell, for at most about 4,000 draws."""
        return cell_log_likelihood(self.sample, self._problem, self._positions)

    def loo(self) -> LeaveOneOut:
        """Return PSIS leave-one-stratum-out cross-validation. First use imports ArviZ."""
        return leave_one_out(self.log_likelihood(), self.sample.cells.counts)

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
        from gmle_ppl.bayes.fitting import fit_dp

        generator = np.random.default_rng(rng)
        priors = neighbouring_priors(self.prior) if priors is None else priors
        fits = {name: fit_dp(self.sample, prior=p, rng=generator) for name, p in priors.items()}
        return compare_fits(self, fits)

    def __reduce__(self) -> tuple[Any, ...]:
        # A cached PyMC model does not pickle, and everything cached follows from these two.
        return Posterior, (self.sample, self.trace)

    def __repr__(self) -> str:
        interval, found = self.credible_interval(), self.diagnostics
        verdict = "converged" if self.converged else f"not converged: {', '.join(self.problems)}"
        return (
            f"<Posterior: mean p {self.estimate:.3f}, 95% interval {interval.low:.3f} to "
            f"{interval.high:.3f}; {found['chains']} chains of {found['draws']:,} draws; {verdict}>"
        )
