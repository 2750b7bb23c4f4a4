"""A user's PyMC model of the strata's p, as a row of a comparison."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.bayes.convergence import MIN_DOMAIN_ESS, Settings, diagnose_domains
from gmle_ppl.bayes.drawn import DRAW, STORED, DrawnFit, build_trace, judged_target
from gmle_ppl.bayes.targets import Members, Targets, UnitGroups
from gmle_ppl.data.sample import Sample

if TYPE_CHECKING:
    import pymc as pm

type Build = Callable[[Any], "pm.Model"]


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
        empty ones included. For `loo`, each observed variable needs one entry for every stratum,
        or for every one that is not empty, in order. Under a survey design the raw `successes`
        are refused; ``strata.statistics["p"]`` has the effective `total` and `exposure`.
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

    from gmle_ppl.bayes.nuts import run_nuts

    if sample.spec.target == "mixture" or sample.spec.min_rate or sample.spec.min_relative_rate:
        raise ValueError("a model of the strata's p has no G, and takes no floor on the rate")
    model = build(sample if sample.survey is None else _Surveyed(sample))
    if not isinstance(model, pm.Model) or "p" not in model.named_vars:
        raise ValueError('build must return a pm.Model with a variable named "p"')
    shape = tuple(map(int, model.eval_rv_shapes().get("p") or model["p"].shape.eval()))
    if shape != (len(sample),):
        raise ValueError(
            f'"p" needs one entry for each of {len(sample):,} strata; got shape {shape}'
        )
    groups = run_nuts(model, settings, np.random.default_rng(rng), target_accept)
    posterior, family = groups["posterior"], sample.statistics["p"].family
    low, high = sample.bounds["p"]
    if not ((posterior["p"] >= low) & (posterior["p"] <= high)).all():
        raise ValueError(f'"p" must lie between {low:g} and {high:g}, but some of its draws do not')
    if model.observed_RVs and not model.potentials:
        groups |= _log_likelihood(model, posterior, sample)
    targets = _StratumTargets(posterior)
    groups["sample_stats"].attrs |= diagnose_domains(
        targets.draws(judged_target(sample), 1), family
    )
    if "mean_p" in posterior:
        posterior = posterior.rename(mean_p="model_mean_p")
    groups["posterior"] = posterior.assign(mean_p=(DRAW, targets.draws(sample.target, 1)[..., 0]))
    return PyMCFit(
        sample, build_trace(groups, {"sampler": "nuts", "target_ess": settings.target_ess})
    )


class _Surveyed:
    """Strata under a survey design, without the raw outcomes, whose use would ignore the design."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def __len__(self) -> int:
        return len(self._sample)

    def __getattr__(self, name: str) -> Any:
        if name == "successes":
            raise ValueError(
                "strata.successes ignores the survey's weights and clusters; model the effective "
                'counts strata.statistics["p"].total and .exposure, which are fractional, in a '
                "pm.Potential"
            )
        return getattr(self._sample, name)


def _log_likelihood(
    model: "pm.Model", posterior: xr.Dataset, sample: Sample
) -> dict[str, xr.Dataset]:
    """Return the group "log_likelihood", unless an observed variable does not go by stratum.

    "strata" sums all the variables. "outcome" leaves out one whose data are the numbers observed.
    """
    from gmle_ppl.bayes.nuts import log_densities

    responses = sample.statistics["rate"].total
    places = {rows.size: rows for rows in (np.flatnonzero(responses), np.arange(len(sample)))}
    sums: dict[str, Any] = {}
    for name, term in log_densities(model, posterior, model.observed_RVs).items():
        if term.ndim != 3 or (rows := places.get(term.shape[2])) is None:
            return {}
        is_response = np.array_equal(model.rvs_to_values[model[name]].eval(), responses[rows])
        for part in ["strata"] if is_response else ["strata", "outcome"]:
            sums.setdefault(part, np.zeros(posterior["p"].shape, STORED))[..., rows] += term.values
    return {"log_likelihood": xr.Dataset({n: ((*DRAW, "stratum"), v) for n, v in sums.items()})}


class _StratumTargets(Targets):
    def __init__(self, posterior: xr.Dataset) -> None:
        shape = posterior["p"].shape
        super().__init__(shape[:2], np.arange(shape[2]))
        self._values = {str(name): v.values for name, v in posterior.items() if v.shape == shape}

    def stretches(self, groups: UnitGroups, chain: int) -> Iterator[Members]:
        draws, size = self.shape[1], groups.unit.size
        atoms = {
            name: values[chain][:, groups.unit].ravel() for name, values in self._values.items()
        }
        ends, group = np.arange(draws + 1) * size, np.tile(np.arange(size), draws)
        yield Members(ends, group, np.ones(group.size), atoms["p"], lambda: atoms)


class PyMCFit(DrawnFit):
    """The posterior of a user's model. An `eta` sees each variable with one entry a stratum."""

    kind = "pymc"

    @cached_property
    def targets(self) -> Targets:
        return _StratumTargets(self.trace["posterior"].to_dataset())

    def _distinct_log_likelihood(self, outcome_only: bool) -> tuple[FloatArray, IntArray]:
        name = "outcome" if outcome_only else "strata"
        if "log_likelihood" not in self.trace.children or name not in self.trace["log_likelihood"]:
            raise ValueError(
                "a stratum's log-likelihood needs a model that observes the outcome, without "
                "pm.Potential, and whose observed variables each have one entry for every stratum "
                "or for every one that is not empty"
            )
        values = self.trace["log_likelihood"].dataset[name].values
        return values.astype(float), np.arange(len(self.sample))
