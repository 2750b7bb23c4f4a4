"""Fit both links of a design, and give each cell its shifts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.data.proportions import exposure, responses
from gmle_ppl.data.sample import Sample
from gmle_ppl.regression.effects import effects_table, link_effects
from gmle_ppl.regression.glmm import Counts, LinkFit, fit_link
from gmle_ppl.terms.matrix import Covariance, ModelMatrix

if TYPE_CHECKING:
    import pandas as pd

# The prior standard deviation of the slope of logit p on a stratum's own response effect.
_SELECTION = 0.7
# A normal effect of variance v flattens a logistic curve by about sqrt(1 + 0.346 v).
_FLATTENING = 0.346


@dataclass(frozen=True, eq=False)
class Regression:
    """The fitted links of a sample's design.

    Each describes the mean over strata. The shifts are for strata of one effect, as G needs them.
    """

    sample: Sample
    response: LinkFit
    outcome: LinkFit

    @property
    def converged(self) -> bool:
        """Whether both links settled."""
        return self.response.converged and self.outcome.converged

    @cached_property
    def _response(self) -> "_Response":
        return _Response(self.sample, self.response)

    @cached_property
    def matrix(self) -> ModelMatrix:
        """The model matrix of p, with a row for each cell. Its one extra column is a."""
        sample = self.sample
        return ModelMatrix(sample.design.outcome, sample.cells.first, [self._response.shift])

    @cached_property
    def shifts(self) -> dict[str, FloatArray]:
        """The columns "rate_shift" and "p_shift" of the sample's cells, which average 0."""
        link = self.matrix.times(self.outcome.coefficients) * _steepening(self.outcome)
        return {"rate_shift": self._response.shift, "p_shift": _centred(link, self.sample)}

    def covariance(self, information: FloatArray) -> Covariance:
        """The covariance of p's coefficients, given what each cell tells of its own shift."""
        spreads = self.matrix.spreads(self.outcome.wide_spreads.tolist(), [_coupling(self.sample)])
        return Covariance(self.matrix, information, spreads * _steepening(self.outcome))

    def effects(self, information: FloatArray) -> "pd.DataFrame":
        """Tabulate each term's shifts, as `Fit.effects` does."""
        design, link = self.sample.design, self._response
        response = link_effects(design.response, self.response.coefficients, link.covariance)
        response = {label: rows * link.steepening for label, rows in response.items()}
        coefficients = self.outcome.coefficients * _steepening(self.outcome)
        outcome = link_effects(design.outcome, coefficients, self.covariance(information), response)
        return effects_table(design.outcome, response, outcome)


class _Response:
    """The regression of K, and what it says of each cell."""

    def __init__(self, sample: Sample, fit: LinkFit | None = None) -> None:
        cells, terms = sample.cells, sample.design.response
        poisson = "invited" not in cells
        # The intercept's prior is wide, but not wide enough for any unit of size.
        self._unit = np.average(exposure(cells), weights=cells.counts) if poisson else 1.0
        self._counts = Counts(responses(cells), exposure(cells) / self._unit, cells.counts, poisson)
        self._matrix = ModelMatrix(terms, cells.first)
        self.fit = fit or fit_link(self._matrix, terms, self._counts)
        self._link = self._matrix.times(self.fit.coefficients)
        self.steepening = 1.0 if poisson else _steepening(self.fit)
        self.shift = _centred(self._link, sample) * self.steepening

    @property
    def rate(self) -> FloatArray:
        """The rate that each cell's terms predict."""
        return self._counts.rate(self._link) / self._unit

    @property
    def own_effect(self) -> FloatArray:
        """Each cell's estimated departure from that rate, on the scale of the link."""
        residual, variance, _ = self._counts.moments(self._link)
        precision = variance + self.fit.residual_spread**-2
        return np.log1p(residual / precision) if self._counts.poisson else residual / precision

    @property
    def covariance(self) -> Covariance:
        """Of the coefficients."""
        _, variance, growth = self._counts.moments(self._link)
        weights = self._counts.copies * variance / (1 + growth * self.fit.residual_spread**2)
        return Covariance(
            self._matrix, weights, self._matrix.spreads(self.fit.wide_spreads.tolist())
        )


def fit_regression(sample: Sample) -> Regression | None:
    """Return the sample's regression, or None if its design has no terms."""
    if not sample.design.outcome:
        return None
    if (known := sample.memo.get("regression")) is not None:
        return known
    cells, terms, response = sample.cells, sample.design.outcome, _Response(sample)
    seen = cells["trials"] > 0
    # Those seen in a sparse stratum are its readier responders. Without their own effect as a
    # predictor, that selection would pass for an effect of size.
    matrix = ModelMatrix(
        terms, cells.first[seen], [response.shift[seen], response.own_effect[seen]]
    )
    counts = Counts(cells["successes"][seen], cells["trials"][seen], cells.counts[seen])
    fit = fit_link(matrix, terms, counts, [_coupling(sample), _SELECTION])
    # G takes over the selection.
    outcome = replace(fit, coefficients=np.delete(fit.coefficients, -2))
    regression = sample.memo["regression"] = Regression(sample, response.fit, outcome)
    return regression


def rate_floors(sample: Sample) -> FloatArray | None:
    """Return the least rate that the specification allows each unit, or None if it sets none."""
    spec = sample.spec
    if not spec.min_relative_rate:
        return np.full(len(sample), float(spec.min_rate)) if spec.min_rate else None
    floors = np.maximum(spec.min_relative_rate * _Response(sample).rate, spec.min_rate)
    return floors[sample.cell_index]


def _coupling(sample: Sample) -> float:
    return max(sample.design.coupling, 1e-6)


def _steepening(fit: LinkFit) -> float:
    return float(np.sqrt(1 + _FLATTENING * fit.residual_spread**2))


def _centred(link: FloatArray, sample: Sample) -> FloatArray:
    return link - np.average(link, weights=sample.cells.counts)
