"""The PyMC model."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from gmle_ppl import priors
from gmle_ppl.bayes.convergence import MODEL_COMPONENTS, check_count
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.layout import RATE, P
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE, DPPrior
from gmle_ppl.bayes.problem import Problem, Regression, data_totals
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates
from gmle_ppl.families import Family, Normal
from gmle_ppl.model import model_of

type Base = Callable[[int], tuple[Any, Any]]

# A coordinate survives PyMC's model transforms, such as `pm.do`, and an attribute does not.
_ORIGIN = "gmle_ppl"
_CUMULANTS = {at.BINOMIAL: pt.softplus, at.POISSON: pt.exp, at.NORMAL: lambda t: t**2 / 2}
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

    ``model["mean_p"]`` is the target, which for the strata at hand depends on their data.
    "prior_mean_p" is the same without the data, so ``pm.draw`` of it follows the prior. "weight",
    "rate_link" and "p_link" are G's atoms.

    Parameters
    ----------
    sample, prior, components, covariates, target, min_rate, min_relative_rate
        As for `fit_dp`. The number of components is fixed here.
    base
        Another base measure. ``base(components)`` is called inside the model, and returns the
        atoms' link(rate) and link(p) as two tensors of that length.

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
    problem = Problem(model_of(sample), DPPrior() if prior is None else prior)
    return build_model(problem, components, base)


def build_model(problem: Problem, components: int, base: Base | None = None) -> pm.Model:
    """Return the truncated stick-breaking mixture on cells, non-centred throughout."""
    coords: dict[str, Any] = {
        "stick": np.arange(components - 1),
        "component": np.arange(components),
    }
    coords |= {"hyperparameter": HYPERPARAMETERS, _ORIGIN: [_describe(problem)]}
    with pm.Model(coords=coords) as model:
        mean, sd = problem.form.prior
        forms, hyper = mean + sd * pm.Normal("hyper_z", dims="hyperparameter"), {}
        for j, name in enumerate(HYPERPARAMETERS if base is None else HYPERPARAMETERS[:1]):
            form = pt.minimum(forms[j], problem.form.ceiling) if j == at.CONCENTRATION else forms[j]
            hyper[name] = pm.Deterministic(name, pt.exp(form) if name in POSITIVE else form)

        # Minus a Gumbel is the log of an exponential, which makes each stick Beta(1, alpha).
        log_stick = pm.CustomDist("log_stick", dist=_log_exponential, dims="stick")
        decay = pt.exp(log_stick) / hyper["concentration"]
        log_remaining = pt.concatenate([[0.0], -pt.cumsum(decay)])
        log_weight = log_remaining + pt.concatenate([pt.log1mexp(-decay), [0.0]])
        weight = pm.Deterministic("weight", pt.exp(log_weight), dims="component")
        if base is None:
            z, e = (pm.Normal(name, dims="component") for name in ("rate_z", "p_z"))
            rate_link = hyper["rate_centre"] + hyper["rate_spread"] * z
            p_link = hyper["p_centre"] + hyper["slope"] * z + hyper["p_spread"] * e
        else:
            rate_link, p_link = (pt.broadcast_to(link, [components]) for link in base(components))
        rate_link = pm.Deterministic("rate_link", rate_link, dims="component")
        p_link = pm.Deterministic("p_link", p_link, dims="component")
        poisson = problem.form.families[RATE] == at.POISSON
        pm.Deterministic("rate", (pt.exp if poisson else pt.sigmoid)(rate_link), dims="component")
        pm.Deterministic("p", _mean(problem.outcome.family, p_link), dims="component")

        if problem.has_terms:
            effects, offsets = zip(*map(_regression, problem.regressions), strict=True)
            pm.Deterministic("effect", pt.concatenate(effects))
            rate_link, p_link = rate_link + offsets[RATE][:, None], p_link + offsets[P][:, None]
        log_joint = pt.log(weight + 1e-300) + _log_kernel(problem, rate_link, p_link)
        log_cell = pt.logsumexp(log_joint, axis=1)
        counts = problem.columns[at.COUNT]
        pm.Potential("cells", pt.dot(counts, log_cell))
        if problem.form.truncated:
            pm.Potential("truncation", -counts.sum() * pt.log1mexp(log_cell[-1]))
        p, target = _mean(problem.outcome.family, p_link), problem.sample.target
        membership = pt.exp(log_joint - log_cell[:, None]) if target.at_hand else weight
        score = pm.Normal("population_z") if target.at_hand else 0
        pm.Deterministic("mean_p", _target(problem, membership, p, score))
        pm.Deterministic("prior_mean_p", _target(problem, weight, p, score))
    if base is None:
        model.as_built = (problem, _density_graph(model), set(model.named_vars))
    return model


def _log_exponential(size: Any) -> Any:
    return -pm.Gumbel.dist(0, 1, size=size)


def _mean(family: Family, link: Any) -> Any:
    return family.centre + family.scale * link if isinstance(family, Normal) else pt.sigmoid(link)


def _regression(regression: Regression) -> tuple[Any, Any]:
    """Return one link's effects, and its rows' offsets."""
    if not regression.terms:
        return pt.zeros(0), pt.zeros(1)
    (mean, sd), (spread_z, effect_z) = regression.prior, regression.variables

    def tails(size: Any) -> Any:
        student = pm.StudentT.dist(priors.TAIL_DEGREES, size=size)
        return pt.where(regression.heavy, student, pm.Normal.dist(size=size))

    spread = pt.exp(mean + sd * pm.Normal(spread_z, shape=mean.size))[regression.term_of]
    effect = spread * pm.CustomDist(effect_z, dist=tails, shape=regression.term_of.size)
    entries = regression.loadings.tocoo()
    levels = pt.zeros(entries.shape[0])[entries.row].inc(entries.data * effect[entries.col])
    return effect, levels[0] + levels[regression.codes.astype(np.int64)].sum(axis=0)


def _log_kernel(problem: Problem, rate_link: Any, p_link: Any) -> Any:
    """The log-likelihood without its constants, cells by components."""
    table = problem.columns[..., None]
    links = pt.maximum(rate_link, table[at.FLOOR]) if problem.form.floored else rate_link, p_link
    return sum(
        table[at.TOTAL + link] * t - table[at.EXPOSURE + link] * _CUMULANTS[family](t)
        for link, (t, family) in enumerate(zip(links, problem.form.families, strict=True))
    )


def _target(problem: Problem, membership: Any, p: Any, score: Any) -> Any:
    """Given G, the mean over the strata at hand has independent terms, and is taken as normal."""
    shares = problem.sample.target.shares
    share, squares = (np.bincount(problem.row_of_unit, shares**power) for power in (1, 2))
    mean = (membership * p).sum(axis=-1, keepdims=True)
    variance = (membership * (p - mean) ** 2).sum(axis=-1)
    spread = pt.sqrt((squares * variance).sum() + 1e-30)
    return pt.clip((share * mean[..., 0]).sum() + spread * score, *problem.sample.bounds["p"])


def _describe(problem: Problem) -> str:
    choices = {name: getattr(problem.sample.spec, name) for name in _CHOICES}
    totals = problem.totals.tolist()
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
    return Problem(model_of(built), own_prior)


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
