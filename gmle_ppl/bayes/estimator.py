"""A user's PyMC model of the strata's p, as a row of a comparison."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.bayes.convergence import diagnose_domains
from gmle_ppl.bayes.drawn import (
    DRAW,
    DrawnFit,
    judged_target,
    observed_share,
    unit_values,
)
from gmle_ppl.bayes.settings import MIN_DOMAIN_ESS, Settings
from gmle_ppl.bayes.trace import STORED, build_trace
from gmle_ppl.data.sample import Sample
from gmle_ppl.target import Target

if TYPE_CHECKING:
    import pymc as pm

type Build = Callable[[Sample], "pm.Model"]


def pymc_estimator(
    build: Build,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float = 0.9,
) -> Callable[[Sample, Seed], "PyMCFit"]:
    """Turn a PyMC model into an estimator, ``(strata, rng) -> fit``, sampled by NUTS.

    Parameters
    ----------
    build
        ``build(strata)`` returns a ``pm.Model`` with a variable "p" that has one entry a stratum,
        empty ones included. For `loo`, its observed variables need one entry a stratum too.
    draws, tune, chains, cores, target_accept
        For nutpie. `draws` and `tune` count for each chain.
    """
    if not callable(build):
        raise ValueError(f"build must be a function from strata to a PyMC model; got {build!r}")
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1; got {target_accept!r}")
    settings = Settings(chains, draws, tune, None, MIN_DOMAIN_ESS, cores, False)
    return partial(_fit, build, settings, target_accept)


def _fit(
    build: Build, settings: Settings, target_accept: float, sample: Sample, rng: Seed = None
) -> "PyMCFit":
    import pymc as pm

    from gmle_ppl.bayes.nuts import log_densities, run_nuts

    if sample.spec.target == "mixture" or sample.spec.min_rate or sample.spec.min_relative_rate:
        raise ValueError("a model of the strata's p has no G, and takes no floor on the rate")
    model = build(sample)
    if not isinstance(model, pm.Model) or "p" not in model.named_vars:
        raise ValueError('build must return a pm.Model with a variable named "p"')
    if (shape := model.eval_rv_shapes().get("p") or tuple(model["p"].shape.eval())) != (
        len(sample),
    ):
        shape = tuple(map(int, shape))
        raise ValueError(
            f'"p" needs one entry for each of {len(sample):,} strata; got shape {shape}'
        )
    groups = run_nuts(model, settings, np.random.default_rng(rng), target_accept)
    posterior = groups["posterior"]
    if not ((posterior["p"] >= 0) & (posterior["p"] <= 1)).all():
        raise ValueError('"p" must be a proportion, but some of its draws lie outside 0 to 1')
    groups["log_prior"] = log_densities(model, posterior, model.free_RVs).astype(STORED)
    if model.observed_RVs and not model.potentials:
        terms = log_densities(model, posterior, model.observed_RVs).values()
        by_stratum = [term.values for term in terms if term.shape[2:] == (len(sample),)]
        if by_stratum:
            values = np.sum(by_stratum, axis=0).astype(STORED)
            groups["log_likelihood"] = xr.Dataset({"strata": ((*DRAW, "stratum"), values)})
    domains = _target_draws(sample, posterior, judged_target(sample), 1)
    groups["sample_stats"] = groups["sample_stats"].assign_attrs(diagnose_domains(domains))
    if "mean_p" in posterior:
        groups["posterior"] = posterior.rename(mean_p="model_mean_p")
    mean_p = _target_draws(sample, posterior, sample.target, 1)[..., 0]
    return PyMCFit(
        sample, build_trace(groups, mean_p, sampler="nuts", target_ess=settings.target_ess)
    )


def _target_draws(
    sample: Sample, posterior: xr.Dataset, target: Target, odds_ratio: float
) -> FloatArray:
    shape, units = posterior["p"].shape, np.arange(len(sample))
    atoms = {str(name): v.values.ravel() for name, v in posterior.items() if v.shape == shape}
    observed = np.tile(observed_share(sample), shape[0] * shape[1])
    values = unit_values(atoms, observed, target.eta, odds_ratio).reshape(-1, units.size)
    domains = np.zeros_like(units) if target.domains is None else target.domains
    return (values @ sparse.csr_array((target.shares, (units, domains)))).reshape(*shape[:2], -1)


class PyMCFit(DrawnFit):
    """The posterior of a user's model. An `eta` sees each variable with one entry a stratum."""

    kind = "pymc"

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray:
        return _target_draws(self.sample, self.trace["posterior"].to_dataset(), target, odds_ratio)

    def _distinct_log_likelihood(self) -> tuple[FloatArray, IntArray]:
        if "log_likelihood" not in self.trace.children:
            raise ValueError(
                "a stratum's log-likelihood needs observed variables with one entry a stratum, "
                "and a model without pm.Potential"
            )
        values = self.trace["log_likelihood"].dataset["strata"].values
        return values.astype(float), np.arange(len(self.sample))

    def _log_prior(self) -> xr.Dataset:
        return self.trace["log_prior"].to_dataset().astype(float)
