"""Plots of results, fits and studies.

Each takes `ax` and returns the Axes that it drew on. Without `ax` it opens a pyplot figure. An
estimator has the same colour, from `COLOURS`, in every plot.
"""

from gmle_ppl.report.plots.assumptions import (
    ladder,
    prior_sensitivity,
    response_floor,
    tipping_map,
    tipping_point,
)
from gmle_ppl.report.plots.distributions import mixing, mixings
from gmle_ppl.report.plots.intervals import domains, effects, estimates, study, study_by_size
from gmle_ppl.report.plots.posterior import rank, trace, uncertainty
from gmle_ppl.report.plots.strata import cell_frequencies, data, shrinkage
from gmle_ppl.report.plots.style import COLOURS

__all__ = [
    "COLOURS",
    "cell_frequencies",
    "data",
    "domains",
    "effects",
    "estimates",
    "ladder",
    "mixing",
    "mixings",
    "prior_sensitivity",
    "rank",
    "response_floor",
    "shrinkage",
    "study",
    "study_by_size",
    "tipping_map",
    "tipping_point",
    "trace",
    "uncertainty",
]
