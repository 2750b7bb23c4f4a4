"""The package's estimators in the form that a study calls: ``estimator(sample, rng)``."""

from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from gmle_ppl.comparison.baselines import Estimate, collapse, naive
from gmle_ppl.gmle.fitting import fit_gmle

type Estimator = Callable[[Any, Generator], Any]


def _gmle_with_interval(sample: Any, rng: Generator) -> Estimate:
    fit = fit_gmle(sample)
    return Estimate.within(fit.confidence_interval(), fit.estimate)


def _posterior(sample: Any, rng: Generator) -> Estimate:
    from gmle_ppl.bayes import fit_dp

    posterior = fit_dp(sample, rng=rng)
    return Estimate.within(posterior.credible_interval(), posterior.estimate)


ESTIMATORS: dict[str, Estimator] = {
    "naive": lambda sample, rng: naive(sample),
    "collapse": lambda sample, rng: collapse(sample),
    "gmle": _gmle_with_interval,
    "gmle_point": lambda sample, rng: fit_gmle(sample).estimate,
    "gmle_em": lambda sample, rng: fit_gmle(sample, method="em").estimate,
    "gmle_exact": lambda sample, rng: fit_gmle(sample, method="exact").estimate,
    "posterior": _posterior,
}
"""Estimators by name. "gmle_point" is "gmle" without its interval, which takes most of the time."""


def point_estimators(posterior: bool) -> dict[str, Estimator]:
    """Return the rows of a comparison, under their usual names, without the GMLE's interval."""
    names = ["naive", "collapse", "gmle", "gmle_em"] + (["posterior"] if posterior else [])
    return {name: ESTIMATORS["gmle_point" if name == "gmle" else name] for name in names}
