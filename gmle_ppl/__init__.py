"""Estimate a mean proportion from fine strata, many of them empty.

Names load on first use, so that importing the package, or asking the command for help, is quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Attempts": "samples.attempts",
    "BinomialCounts": "samples.binomial",
    "CustomSample": "samples.custom",
    "NormalMeans": "samples.normal",
    "PoissonCounts": "samples.poisson",
    "Strata": "samples.strata",
    "read_strata": "reading",
    "fit_gmle": "gmle.fitting",
    "solve_weights": "gmle.exact",
    "fit_dp": "bayes",
    "DPPrior": "bayes",
    "naive": "comparison.baselines",
    "collapse": "comparison.baselines",
    "compare": "comparison.compare",
    "contrast": "comparison.contrast",
    "thinning_check": "simulation.thinning",
    "load": "saving",
}
_SUBMODULES = {"datasets": "datasets", "plots": "report.plots", "simulation": "simulation"}

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{_SUBMODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
