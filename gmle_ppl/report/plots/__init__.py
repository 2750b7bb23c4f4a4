"""Plots of results, fits and studies.

Each takes `ax` and returns the Axes that it drew on. Without `ax` it opens a pyplot figure. An
estimator has the same colour, from `COLOURS`, in every plot.
"""

from gmle_ppl.report.plots.assumptions import ladder, tipping_map, tipping_point
from gmle_ppl.report.plots.chains import rank, trace
from gmle_ppl.report.plots.densities import uncertainty
from gmle_ppl.report.plots.distributions import mixing, mixings
from gmle_ppl.report.plots.frequencies import cell_frequencies
from gmle_ppl.report.plots.intervals import domains, estimates
from gmle_ppl.report.plots.sensitivity import prior_sensitivity, response_floor
from gmle_ppl.report.plots.strata import data, shrinkage
from gmle_ppl.report.plots.studies import study
from gmle_ppl.report.plots.style import COLOURS
from gmle_ppl.report.plots.terms import effects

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
    "tipping_map",
    "tipping_point",
    "trace",
    "uncertainty",
]
