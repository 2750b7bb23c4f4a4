"""The PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gmle_ppl.bayes.kernel.state import variable_sizes
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.trace import DIMENSIONS


def build_model(problem: Problem, components: int) -> pm.Model:
    """Return the truncated stick-breaking mixture on cells, non-centred throughout.

    The model keeps its arrays as ``model.problem``, from which `GibbsHMC` reads data and prior.
    """
    sizes = {name: size for name, size in variable_sizes(problem, components).items() if size}
    coords: dict[str, Any] = {DIMENSIONS[name]: np.arange(size) for name, size in sizes.items()}
    with pm.Model(coords={**coords, "hyperparameter": HYPERPARAMETERS}) as model:
        free = {
            name: pm.Normal(name, dims=DIMENSIONS[name]) for name in sizes if name != "log_stick"
        }
        # Minus a Gumbel is the log of an exponential, which makes each stick Beta(1, alpha).
        log_stick = pm.CustomDist("log_stick", dist=_log_exponential, dims="stick")
        ceilings = np.where(np.array(HYPERPARAMETERS) == "concentration", problem.ceiling, np.inf)
        normal_form = pt.minimum(problem.hyper_mean + problem.hyper_sd * free["hyper_z"], ceilings)
        hyper = {
            name: pm.Deterministic(
                name, pt.exp(normal_form[j]) if name in POSITIVE else normal_form[j]
            )
            for j, name in enumerate(HYPERPARAMETERS)
        }

        decay = pt.exp(log_stick) / hyper["concentration"]
        log_remaining = pt.concatenate([[0.0], -pt.cumsum(decay)])
        log_weight = log_remaining + pt.concatenate([pt.log1mexp(-decay), [0.0]])
        weight = pm.Deterministic("weight", pt.exp(log_weight), dims="component")

        rate_link = hyper["rate_centre"] + hyper["rate_spread"] * free["rate_z"]
        p_link = (
            hyper["p_centre"] + hyper["slope"] * free["rate_z"] + hyper["p_spread"] * free["p_z"]
        )
        pm.Deterministic(
            "rate",
            pt.exp(rate_link) if problem.poisson else pt.sigmoid(rate_link),
            dims="component",
        )
        p = pm.Deterministic("p", pt.sigmoid(p_link), dims="component")
        if "p_size_z" in free:
            basis = problem.size_basis[problem.group]
            rate_link = rate_link + pt.dot(basis, free["rate_size_z"])[:, None]
            p_link = p_link + pt.dot(basis, free["p_size_z"])[:, None]

        log_joint = log_weight + _log_kernel(problem, rate_link, p_link)
        log_cell = pt.logsumexp(log_joint, axis=1)
        pm.Potential("cells", pt.dot(problem.counts, log_cell))
        if problem.truncated:
            pm.Potential("truncation", -problem.counts.sum() * pt.log1mexp(log_cell[-1]))

        if problem.sized:
            membership = pt.exp(log_joint - log_cell[:, None])
            target = _population_mean(problem, membership, pt.sigmoid(p_link), free["population_z"])
        else:
            target = pt.dot(weight, p)
        pm.Deterministic("mean_p", target)
    model.problem = problem
    return model


def _log_exponential(size: Any) -> Any:
    return -pm.Gumbel.dist(0, 1, size=size)


def _log_kernel(problem: Problem, rate_link: Any, p_link: Any) -> Any:
    """The log-likelihood without its constants, cells by components."""
    successes, trials = problem.successes[:, None], problem.trials[:, None]
    normaliser = pt.exp(rate_link) if problem.poisson else pt.softplus(rate_link)
    response = trials * rate_link - problem.exposure[:, None] * normaliser
    return response + successes * p_link - trials * pt.softplus(p_link)


def _population_mean(problem: Problem, membership: Any, p: Any, score: Any) -> Any:
    """sum(N p) / sum(N): given G, a sum of independent terms, which is taken to be normal."""
    mean = (membership * p).sum(axis=1)
    variance = (membership * (p - mean[:, None]) ** 2).sum(axis=1)
    spread = pt.sqrt(pt.dot(problem.share**2 / problem.counts, variance))
    return pt.clip(pt.dot(problem.share, mean) + spread * score[0], 0, 1)
