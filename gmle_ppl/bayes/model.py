"""The PyMC model."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, P
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE, DPPrior
from gmle_ppl.bayes.problem import Problem, data_totals
from gmle_ppl.bayes.settings import MODEL_COMPONENTS, check_count
from gmle_ppl.bayes.variables import DIMENSIONS, variable_sizes
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates

type Base = Callable[[int], tuple[Any, Any]]

# A coordinate survives PyMC's model transforms, such as `pm.do`, and an attribute does not.
_ORIGIN = "gmle_ppl"
_CHOICES = ("target", "covariates", "by", "min_rate", "min_relative_rate")


def dp_model(
    sample: Sample,
    *,
    prior: DPPrior | None = None,
    components: int = MODEL_COMPONENTS,
    base: Base | None = None,
    covariates: Covariates = None,
    target: str | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
) -> pm.Model:
    """Return the posterior's PyMC model, unsampled, to extend and give to ``fit_dp(model=)``.

    ``model["mean_p"]`` is the target. "weight", "rate_link" and "p_link" are G's atoms.

    Parameters
    ----------
    sample, prior, components, covariates, target, min_rate, min_relative_rate
        As for `fit_dp`. The number of components is fixed here.
    base
        Another base measure. ``base(components)`` is called inside the model, and returns the
        atoms' link(rate) and logit(p) as two tensors of that length.

    Examples
    --------
    >>> import pymc as pm
    >>> from gmle_ppl import Strata
    >>> with dp_model(Strata([1, 0, 2], [2, 0, 5])) as model:
    ...     census = pm.Normal("census", model["mean_p"], 0.01, observed=0.43)
    """
    check_count("components", components)
    sample = sample.specify(
        covariates=covariates, target=target, min_rate=min_rate, min_relative_rate=min_relative_rate
    )
    return build_model(Problem(sample, DPPrior() if prior is None else prior), components, base)


def build_model(problem: Problem, components: int, base: Base | None = None) -> pm.Model:
    """Return the truncated stick-breaking mixture on cells, non-centred throughout."""
    sizes = variable_sizes(problem, components)
    coords: dict[str, Any] = {DIMENSIONS[name]: np.arange(size) for name, size in sizes.items()}
    coords |= {"hyperparameter": HYPERPARAMETERS, _ORIGIN: [_describe(problem)]}
    own = ("log_stick",) if base is None else ("log_stick", "rate_z", "p_z")
    with pm.Model(coords=coords) as model:
        free = {name: pm.Normal(name, dims=DIMENSIONS[name]) for name in sizes if name not in own}
        # Minus a Gumbel is the log of an exponential, which makes each stick Beta(1, alpha).
        log_stick = pm.CustomDist("log_stick", dist=_log_exponential, dims="stick")
        mean, sd = problem.priors.normal
        forms = mean[: at.HYPERS] + sd[: at.HYPERS] * free["hyper_z"]
        hyper = {}
        for j, name in enumerate(HYPERPARAMETERS if base is None else HYPERPARAMETERS[:1]):
            form = (
                pt.minimum(forms[j], problem.priors.ceiling) if j == at.CONCENTRATION else forms[j]
            )
            hyper[name] = pm.Deterministic(name, pt.exp(form) if name in POSITIVE else form)

        decay = pt.exp(log_stick) / hyper["concentration"]
        log_remaining = pt.concatenate([[0.0], -pt.cumsum(decay)])
        log_weight = log_remaining + pt.concatenate([pt.log1mexp(-decay), [0.0]])
        weight = pm.Deterministic("weight", pt.exp(log_weight), dims="component")
        if base is None:
            z, e = free["rate_z"], free["p_z"]
            rate_link = hyper["rate_centre"] + hyper["rate_spread"] * z
            p_link = hyper["p_centre"] + hyper["slope"] * z + hyper["p_spread"] * e
        else:
            rate_link, p_link = (pt.broadcast_to(link, [components]) for link in base(components))
        rate_link = pm.Deterministic("rate_link", rate_link, dims="component")
        p_link = pm.Deterministic("p_link", p_link, dims="component")
        rate = pt.exp(rate_link) if problem.form.poisson else pt.sigmoid(rate_link)
        pm.Deterministic("rate", rate, dims="component")
        pm.Deterministic("p", pt.sigmoid(p_link), dims="component")

        if problem.layout.terms:
            rate_shift, p_shift = _shifts(problem, free)
            rate_link, p_link = rate_link + rate_shift[:, None], p_link + p_shift[:, None]
        log_joint = pt.log(weight + 1e-300) + _log_kernel(problem, rate_link, p_link)
        log_cell = pt.logsumexp(log_joint, axis=1)
        counts = problem.columns[at.COUNT]
        pm.Potential("cells", pt.dot(counts, log_cell))
        if problem.truncated:
            pm.Potential("truncation", -counts.sum() * pt.log1mexp(log_cell[-1]))
        membership = pt.exp(log_joint - log_cell[:, None])
        pm.Deterministic("mean_p", _target(problem, weight, membership, pt.sigmoid(p_link)))
    if base is None:
        model.as_built = (problem, _density_graph(model), set(model.named_vars))
    return model


def _log_exponential(size: Any) -> Any:
    return -pm.Gumbel.dist(0, 1, size=size)


def _shifts(problem: Problem, free: dict[str, Any]) -> tuple[Any, Any]:
    layout, (mean, sd) = problem.layout, problem.priors.normal
    coupling = pm.Deterministic("coupling", sd[at.COUPLING] * free["coupling_z"][0])
    spread = pt.exp(mean[at.SPREADS :] + sd[at.SPREADS :] * free["spread_z"])
    spread = pm.Deterministic("spread", spread, dims="term")
    effect = pm.Deterministic(
        "effect", spread[layout.term_of] * free["effect_z"], dims="coefficient"
    )
    link, level, column = layout.places.T.astype(np.int64)
    levels = pt.zeros(2 * layout.levels)[link * layout.levels + level]
    levels = pt.inc_subtensor(levels, layout.loading * effect[column])
    rate_shift, p_shift = (
        levels[start] + levels[start + layout.codes.astype(np.int64)].sum(axis=0)
        for start in (0, layout.levels)
    )
    return rate_shift, p_shift + coupling * rate_shift


def _log_kernel(problem: Problem, rate_link: Any, p_link: Any) -> Any:
    """The log-likelihood without its constants, cells by components."""
    table = problem.columns[..., None]
    if problem.floors.any():
        rate_link = pt.maximum(rate_link, table[at.FLOOR])
    normaliser = pt.exp(rate_link) if problem.form.poisson else pt.softplus(rate_link)
    response = table[at.EVENTS + RATE] * rate_link - table[at.CHANCES + RATE] * normaliser
    return response + table[at.EVENTS + P] * p_link - table[at.CHANCES + P] * pt.softplus(p_link)


def _target(problem: Problem, weight: Any, membership: Any, p: Any) -> Any:
    """Given G, the mean over the strata at hand has independent terms, and is taken as normal."""
    aim = problem.sample.target
    share, squares = (np.bincount(problem.row_of_unit, aim.shares**power) for power in (1, 2))
    if not aim.at_hand:
        return pt.dot(pt.dot(share, p) if problem.layout.terms else p, weight)
    mean = (membership * p).sum(axis=1)
    variance = (membership * (p - mean[:, None]) ** 2).sum(axis=1)
    spread = pt.sqrt(pt.dot(squares, variance) + 1e-30)
    return pt.clip(pt.dot(share, mean) + spread * pm.Normal("population_z"), 0, 1)


def _describe(problem: Problem) -> str:
    choices = {name: getattr(problem.sample.spec, name) for name in _CHOICES}
    totals = data_totals(problem.sample).tolist()
    return json.dumps({"prior": problem.prior.to_json(), "totals": totals, "choices": choices})


def problem_of(model: pm.Model, sample: Sample, prior: DPPrior | None) -> Problem:
    """Return the problem that a model of this sample was built for, refusing any conflict."""
    if not isinstance(model, pm.Model) or _ORIGIN not in model.coords:
        raise ValueError("model must come from dp_model; pymc_estimator takes any other PyMC model")
    origin = json.loads(str(model.coords[_ORIGIN][0]))
    if not np.allclose(origin["totals"], data_totals(sample), rtol=1e-12):
        raise ValueError("the model was built for another sample")
    own_prior = DPPrior.from_json(origin["prior"])
    if prior not in (None, own_prior):
        raise ValueError("the model has its own prior; give prior= to dp_model")
    built = sample.specify(**origin["choices"])
    for name, value in origin["choices"].items():
        asked = getattr(sample.spec, name)
        wanted = list(asked) if isinstance(asked, tuple) else asked
        if asked != getattr(Sample.spec, name) and wanted != value:
            raise ValueError(f"the model was built with {name}={value!r}, not {asked!r}")
    return Problem(built, own_prior)


def _density_graph(model: pm.Model) -> list[Any]:
    """Everything on which the model's density depends."""
    roots = [*model.basic_RVs, *model.potentials]
    graph = [(v, v.owner and tuple(v.owner.inputs)) for v in ancestors(roots)]
    return [*graph, *(model.rvs_to_transforms.get(v) for v in roots), len(roots)]


def has_built_density(model: pm.Model) -> bool:
    """Whether the compiled sampler accounts for every variable and term of the model."""
    return hasattr(model, "as_built") and _density_graph(model) == model.as_built[1]


def is_as_built(model: pm.Model) -> bool:
    """Whether, besides, the model has nothing more to record."""
    return has_built_density(model) and set(model.named_vars) == model.as_built[2]


def informs_target(model: pm.Model) -> bool:
    """Whether a term of the model is evidence on the strata at hand, beyond what it says of G."""
    if "population_z" not in model.named_vars:
        return False
    score = model["population_z"]
    return score in ancestors([v for v in (*model.basic_RVs, *model.potentials) if v is not score])
