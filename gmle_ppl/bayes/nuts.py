"""NUTS, by nutpie: for models that the compiled sampler does not cover, and as a check on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr

from gmle_ppl.bayes.convergence import (
    MODEL_COMPONENTS,
    Settings,
    diagnose_domains,
    wider_truncation,
)
from gmle_ppl.bayes.drawn import STORED, judged_target
from gmle_ppl.bayes.model import build_model, informs_target
from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.bayes.problem import Mixtures, Problem
from gmle_ppl.bayes.sampling import mixture_trace

_DRAWS = 1000
_STATISTICS = ["diverging", "energy", "n_steps"]
MIXTURE_ACCEPT = 0.99


def run_nuts(
    model: pm.Model, settings: Settings, rng: np.random.Generator, target_accept: float
) -> dict[str, xr.Dataset]:
    """Return the groups "posterior", "sample_stats" and "log_prior"."""
    # A blocking run swallows Ctrl-C, and pads its trace with NaN.
    run = nutpie.sample(
        nutpie.compile_pymc_model(model),
        draws=settings.draws or _DRAWS,
        tune=_DRAWS if settings.tune is None else max(settings.tune, 1),
        chains=settings.chains,
        cores=settings.cores,
        seed=int(rng.integers(2**31)),
        target_accept=target_accept,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = run.wait()
    except BaseException:
        run.cancel()
        raise
    posterior = trace["posterior"].to_dataset()
    posterior = posterior[[name for name in posterior if name in model.named_vars]].drop_attrs()
    return {
        "posterior": posterior,
        "sample_stats": trace["sample_stats"].to_dataset()[_STATISTICS].drop_attrs(),
        "log_prior": log_densities(model, posterior, model.free_RVs).astype(STORED),
    }


def log_densities(model: pm.Model, posterior: xr.Dataset, variables: Sequence[Any]) -> xr.Dataset:
    """Return the log density of each entry of some free or observed variables, at each draw."""
    tree = xr.DataTree.from_dict({"posterior": posterior})
    observed = variables[0] in model.observed_RVs
    compute = pm.stats.compute_log_likelihood if observed else pm.stats.compute_log_prior
    names = [variable.name for variable in variables]
    found = compute(
        tree, var_names=names, model=model, extend_inferencedata=False, progressbar=False
    )
    return found.drop_attrs()


def sample_nuts(
    problem: Problem, changed: pm.Model | None, settings: Settings, rng: np.random.Generator
) -> Posterior:
    """Sample a `changed` model, or the built-in one with as many components as it needs."""
    model = changed or build_model(problem, settings.components or MODEL_COMPONENTS)
    needed = Mixtures._fields[: 3 + problem.has_terms]
    if missing := [name for name in (*needed, "mean_p") if name not in model.named_vars]:
        raise ValueError(f"the model no longer has {missing}, which the results are drawn from")
    while True:
        groups = run_nuts(model, settings, rng, MIXTURE_ACCEPT)
        draws, values = groups["posterior"], dict.fromkeys(Mixtures._fields, np.zeros(0))
        # A variable that `pm.do` has fixed is not in the trace.
        values |= {n: draws[n].values if n in draws else model[n].eval() for n in needed}
        shape = draws["mean_p"].shape
        mixtures = Mixtures(*(np.broadcast_to(v, (*shape, v.shape[-1])) for v in values.values()))
        components = mixtures.weight.shape[-1]
        wider = wider_truncation(components, mixtures.weight[..., -1].mean())
        if settings.components or wider == components:
            break
        model = build_model(problem, wider)

    own = [*problem.sizes(components), "effect", "prior_mean_p", "population_z"]
    groups["posterior"] = draws.drop_vars(own, errors="ignore").drop_dims("component")
    informed = informs_target(model)
    attrs = {"sampler": "nuts", "seed": int(rng.integers(2**31)), "target_ess": settings.target_ess}
    attrs |= {"changed": int(changed is not None), "informed": int(informed)}
    posterior = Posterior(problem.model, mixture_trace(problem, groups, mixtures, attrs))
    posterior.model, trace, sample = model, posterior.trace, problem.sample
    if not informed:
        trace["posterior"].dataset["mean_p"].values = posterior.targets.draws(sample.target, 1)[
            ..., 0
        ]
    domains = posterior.targets.draws(judged_target(sample), 1)
    trace["sample_stats"].attrs |= diagnose_domains(domains, problem.outcome.family)
    return posterior
