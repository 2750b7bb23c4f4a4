"""NUTS, by nutpie: for models that the compiled sampler does not cover, and as a check on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr

from gmle_ppl.bayes.convergence import diagnose_domains
from gmle_ppl.bayes.drawn import DRAW, judged_target
from gmle_ppl.bayes.model import build_model, informs_target
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.record import Record
from gmle_ppl.bayes.settings import MODEL_COMPONENTS, Settings, wider_truncation
from gmle_ppl.bayes.targets import Targets
from gmle_ppl.bayes.trace import (
    MIXTURE_DIMENSIONS,
    STORED,
    build_trace,
    problem_attrs,
    read_mixtures,
)
from gmle_ppl.bayes.variables import DIMENSIONS, Mixtures, join_variables

_DRAWS = 1000
_STATISTICS = ["diverging", "energy", "n_steps"]
MIXTURE_ACCEPT = 0.99


def run_nuts(
    model: pm.Model, settings: Settings, rng: np.random.Generator, target_accept: float
) -> dict[str, xr.Dataset]:
    """Return the groups "posterior" and "sample_stats"."""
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
    return {
        "posterior": posterior[
            [name for name in posterior if name in model.named_vars]
        ].drop_attrs(),
        "sample_stats": trace["sample_stats"].to_dataset()[_STATISTICS].drop_attrs(),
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


def sample_nuts(problem: Problem, settings: Settings, rng: np.random.Generator) -> Record:
    """Sample the built-in model, again with more components while the last stick has weight."""
    components = settings.components or MODEL_COMPONENTS
    while True:
        groups = run_nuts(build_model(problem, components), settings, rng, MIXTURE_ACCEPT)
        wider = wider_truncation(components, groups["posterior"]["weight"].values[..., -1].mean())
        if settings.components or wider <= components:
            break
        components = wider
    record = Record(problem, settings, int(rng.integers(2**31)))
    statistics = {name: groups["sample_stats"][name].values for name in _STATISTICS}
    record.add(join_variables(groups["posterior"]).astype(STORED), **statistics)
    return record


def sample_changed(
    problem: Problem, model: pm.Model, settings: Settings, rng: np.random.Generator
) -> xr.DataTree:
    """Return the trace of a model that was extended or altered, with its G under "mixture"."""
    needed = Mixtures._fields if problem.layout.terms else Mixtures._fields[:3]
    if missing := [name for name in (*needed, "mean_p") if name not in model.named_vars]:
        raise ValueError(f"the model no longer has {missing}, which the results are drawn from")
    groups = run_nuts(model, settings, rng, MIXTURE_ACCEPT)
    posterior, shape = groups["posterior"], groups["posterior"]["mean_p"].shape
    values = {"effect": np.zeros(0), "coupling": np.zeros(1)}
    for name in needed:  # one that `pm.do` has fixed is not in the trace
        values[name] = posterior[name].values if name in posterior else model[name].eval()
    mixture = {}
    for name, dimension in zip(Mixtures._fields, MIXTURE_DIMENSIONS, strict=True):
        each = (
            values[name].reshape(*shape, -1) if name in posterior else np.atleast_1d(values[name])
        )
        mixture[name] = (
            (*DRAW, dimension),
            np.broadcast_to(each, (*shape, each.shape[-1])).astype(STORED),
        )
    groups["mixture"] = xr.Dataset(mixture)
    groups["log_prior"] = log_densities(model, posterior, model.free_RVs)
    switching = [n for n, v in posterior.items() if n in DIMENSIONS or "component" in v.dims]
    groups["posterior"] = posterior.drop_vars(switching)

    mixtures, sample, seed = (
        read_mixtures(problem, groups),
        problem.sample,
        int(rng.integers(2**31)),
    )
    informed = posterior["mean_p"].values if informs_target(model) else None
    targets = Targets(problem, mixtures, seed, informed)
    mean_p = targets.draws(sample.target, 1)[..., 0] if informed is None else informed
    statistics = groups["sample_stats"].assign(last_stick_weight=(DRAW, mixtures.weight[..., -1]))
    groups["sample_stats"] = statistics.assign_attrs(
        diagnose_domains(targets.draws(judged_target(sample), 1))
    )
    attrs = {"seed": seed, "target_ess": settings.target_ess, "informed": int(informed is not None)}
    return build_trace(groups, mean_p, sampler="nuts", **attrs, **problem_attrs(problem))
