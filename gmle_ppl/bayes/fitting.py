"""Fit the Dirichlet-process posterior."""

import numpy as np

from gmle_ppl._types import Seed
from gmle_ppl.bayes.adaptive import sample_adaptively
from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import BayesSample, build_problem
from gmle_ppl.bayes.settings import MIN_BULK_ESS, Settings
from gmle_ppl.bayes.trace import build_trace


def fit_dp(
    sample: BayesSample,
    *,
    prior: DPPrior | None = None,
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
        Where to truncate the sticks. By default it grows from 32, as far as 256, while the last
        stick holds 1% of the weight.
    target_ess
        The effective number of draws of mean p at which "auto" stops.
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
    prior = DPPrior() if prior is None else prior
    problem = build_problem(sample, prior)
    settings = Settings(chains, draws, tune, components, target_ess, cores, progress)
    generator = np.random.default_rng(rng)
    if sampler == "nuts":
        from gmle_ppl.bayes.nuts import sample_nuts

        return Posterior(sample, sample_nuts(problem, prior, settings, generator))
    kept = sample_adaptively(problem, settings, generator)
    mean_p, log_last_stick_weight, acceptance_rate = np.moveaxis(kept.statistics, -1, 0)
    trace = build_trace(
        problem,
        prior,
        "gibbs-hmc",
        positions=kept.positions,
        mean_p=mean_p,
        last_stick_weight=np.exp(log_last_stick_weight),
        sample_stats={"acceptance_rate": acceptance_rate},
    )
    return Posterior(sample, trace)
