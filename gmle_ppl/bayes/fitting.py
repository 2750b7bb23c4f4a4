"""Fit the Dirichlet-process posterior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl._types import Seed
from gmle_ppl.bayes.convergence import MIN_BULK_ESS, Settings
from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.specification import Covariates
from gmle_ppl.model import model_of

if TYPE_CHECKING:
    import pymc as pm


def fit_dp(
    sample: Sample,
    *,
    prior: DPPrior | None = None,
    covariates: Covariates = None,
    target: str | None = None,
    min_rate: float | None = None,
    min_relative_rate: float | None = None,
    model: "pm.Model | None" = None,
    sampler: str = "auto",
    rng: Seed = None,
    progress: bool = False,
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    components: int | None = None,
    target_ess: int = MIN_BULK_ESS,
    cores: int | None = None,
) -> Posterior:
    """Sample the posterior of mean p under a stick-breaking Dirichlet-process prior on G.

    Parameters
    ----------
    sample
        `Strata` or `Attempts`.
    prior
        The concentration and base measure. The default is ``DPPrior()``.
    covariates, target, min_rate, min_relative_rate
        As for `compare`. None leaves the sample's own choice.
    model
        A model from `dp_model`. If anything was added to it or replaced, NUTS samples it.
    sampler
        "auto" alternates Gibbs sweeps with Hamiltonian moves, in compiled code. "nuts" gives the
        same PyMC model to NUTS, as a slower, independent check.
    rng
        A seed or generator. The same seed gives the same draws on any number of cores.
    progress
        Whether to show a bar, and a notice when compiling, on standard error.
    chains, draws, tune
        `draws` and `tune` count for each chain. Without `draws`, "auto" samples until mean p has
        converged or its budget is spent, and "nuts" takes 1,000.
    components
        Where to truncate the sticks. By default it grows from 20, as far as 256, while the last
        stick holds 1% of the weight.
    target_ess
        The effective number of draws of mean p at which "auto" stops, and which `converged` asks.
    cores
        The most chains to run at once. The default uses every core.

    Returns
    -------
    Posterior
        Check its `converged`: a run that fails a diagnostic is returned, not raised.

    Examples
    --------
    >>> from gmle_ppl import Strata
    >>> fit_dp(Strata([1, 0, 2, 0], [2, 0, 5, 1]), rng=1).converged
    True
    """
    if sampler not in ("auto", "nuts"):
        raise ValueError(f"sampler must be 'auto' or 'nuts'; got {sampler!r}")
    settings = Settings(chains, draws, tune, components, target_ess, cores, progress)
    generator = np.random.default_rng(rng)
    sample = sample.specify(
        covariates=covariates, target=target, min_rate=min_rate, min_relative_rate=min_relative_rate
    )
    if model is None:
        problem = Problem(model_of(sample), DPPrior() if prior is None else prior)
    else:
        from gmle_ppl.bayes.model import is_as_built, problem_of

        problem, built = problem_of(model, sample, prior), len(model.coords["component"])
        if components not in (None, built):
            raise ValueError(f"the model has {built} components; give components= to dp_model")
        settings, model = replace(settings, components=built), None if is_as_built(model) else model
    if sampler == "nuts" or model is not None:
        from gmle_ppl.bayes.nuts import sample_nuts

        return sample_nuts(problem, model, settings, generator)
    return Posterior.sampled(problem, settings, generator)
