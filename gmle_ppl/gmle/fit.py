"""The result of every GMLE method."""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Eta, FloatArray
from gmle_ppl.gmle.bands import Band
from gmle_ppl.gmle.canonical import likelihood_gap
from gmle_ppl.gmle.em import em_step
from gmle_ppl.gmle.exact import CERTIFIED_GAP, maximise
from gmle_ppl.gmle.intervals import LikelihoodInterval, NoMixtureFitsError, ParameterSpace
from gmle_ppl.gmle.mixing import Mixing, finite_eta
from gmle_ppl.gmle.threads import one_blas_thread
from gmle_ppl.samples.base import Sample

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_CLOSE_GAP = 0.1


class GMLEFit:
    """A fitted mixing distribution G. Made by `fit_gmle`.

    G is the average of the units' posterior distributions under the solver's weights, which is one
    last EM step. So the estimate is the mean of `posterior_means` for every method (Theorem 2).

    Attributes
    ----------
    estimate
        The mean of the sample's target under G.
    log_likelihood
        With all constants.
    converged
        Whether a gap under 1e-4 proves that the method's objective, which for "anchored" includes
        the penalty, is at its maximum. The paper's EM stops before that on purpose.
    """

    def __init__(
        self,
        sample: Sample,
        method: str,
        bands: Sequence[Band],
        weights: Sequence[FloatArray],
        points: int,
        converged: bool | None,
    ) -> None:
        self.sample, self.method = sample, method
        self.bands, self.solver_weights, self.points = bands, weights, points
        self.log_likelihood = self._first_order_gap = 0.0
        population = []
        for band, before in zip(bands, weights, strict=True):
            likelihood, counts = band.likelihood, band.cells.counts
            after = em_step(likelihood, counts / counts.sum(), before)
            self.log_likelihood += likelihood.log_likelihood(counts, likelihood.mix(after))
            # An EM step never lowers the likelihood, so the earlier bound still holds.
            self._first_order_gap += min(
                likelihood_gap(likelihood, counts, w) for w in (before, after)
            )
            population.append(em_step(likelihood, band.cells.share / band.share, before))
        self.converged = self._first_order_gap <= CERTIFIED_GAP if converged is None else converged
        self.distribution = Mixing.of_population(sample, bands, population)
        self.estimate = self.expect(itemgetter(sample.target))

    @cached_property
    def gap(self) -> float:
        """An upper bound on the log-likelihood still to be had on the grid."""
        if self._first_order_gap <= _CLOSE_GAP:
            return self._first_order_gap
        # Far from the maximum the first-order bound can be a hundred times too large.
        with one_blas_thread():
            solutions = [maximise(band.likelihood, band.cells.counts) for band in self.bands]
        ceiling = sum(solution.log_likelihood + solution.gap for solution in solutions)
        return min(self._first_order_gap, max(ceiling - self.log_likelihood, 0.0))

    @cached_property
    def space(self) -> ParameterSpace:
        """The whole parameter space, over which intervals range."""
        return ParameterSpace(self.sample, self.points)

    @property
    def mixing(self) -> "xr.DataArray":
        """G: weights along "atom", with a coordinate for each parameter."""
        return self.distribution.to_xarray()

    def expect(self, eta: Eta) -> float:
        """Return the mean of ``eta(atoms)`` under G, where `atoms` maps parameters to arrays."""
        return self.distribution.expect(eta)

    def posterior_means(self, eta: Eta | None = None) -> FloatArray:
        """Return E[eta | the unit's data] for each unit in input order, empty ones included.

        The default `eta` is the sample's target.
        """
        means = [
            band.likelihood.mix(
                weights * finite_eta(self._or_target(eta), band.grid.atoms, weights)
            )
            / band.likelihood.mix(weights)
            for band, weights in zip(self.bands, self.solver_weights, strict=True)
        ]
        return np.concatenate(means)[self.sample.cell_index]

    def cell_probabilities(self) -> FloatArray:
        """Return the fitted probability of each of ``sample.cells``, given its design."""
        pairs = zip(self.bands, self.solver_weights, strict=True)
        return np.concatenate(
            [b.likelihood.mix(w) * np.exp(b.likelihood.log_scale) for b, w in pairs]
        )

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: Literal["profile", "cells"] = "profile",
        eta: Eta | None = None,
        min_rate: float = 0.0,
        cells: Any = None,
    ) -> LikelihoodInterval:
        """Return the range of the mean of `eta` over all G that fit the data well enough.

        Parameters
        ----------
        confidence_level
            Between 0 and 1.
        method
            "profile" admits every G within a calibrated drop of the largest log-likelihood, and
            without `min_rate` contains the estimate. "cells" is the paper's section 5: every G
            that passes a chi-square test on cells.
        eta
            A function of the atoms. The default is the sample's target.
        min_rate
            Assume that every unit's response "rate" is at least this.
        cells
            For "cells", instead of the default rule. For `Strata`: a list of cells, each an (X, K)
            pair or a list of pairs; all other outcomes form one more cell. For `Attempts` the
            pairs are (outcome, attempts). For one-parameter models: cut points.

        Raises
        ------
        NoMixtureFitsError
            If the data reject every mixture on the cells, or reject `min_rate`.
        """
        eta = self._or_target(eta)
        if method == "cells":
            return self.space.cells_interval(eta, confidence_level, min_rate, cells)
        if method != "profile":
            raise ValueError(f"method must be 'profile' or 'cells'; got {method!r}")
        if cells is not None:
            raise ValueError("cells applies to method='cells', not 'profile'")
        interval = self.space.profile_interval(eta, confidence_level, min_rate)
        # The estimate's own G may break the floor, so it has no claim to be inside.
        return interval if min_rate else interval.including(self.expect(eta), self.distribution)

    def identified_range(
        self, *, eta: Eta | None = None, min_rate: float = 0.0
    ) -> LikelihoodInterval:
        """Return the range of the mean of `eta` over all exact maximisers of the likelihood.

        It shows what the data cannot decide, and allows nothing for sampling error.
        """
        return self.space.identified_range(self._or_target(eta), min_rate)

    def sensitivity(
        self, min_rates: ArrayLike | None = None, *, confidence_level: float = 0.95
    ) -> "pd.DataFrame":
        """Return the profile interval, "low" and "high", for each floor on the response rate.

        The default floors run from 0 to the fitted mean rate. "rejected" marks floors that the
        data contradict; their ends are NaN.
        """
        import pandas as pd

        if "rate" not in self.sample.parameters:
            raise ValueError(f"sensitivity needs a model with a rate, not {self.sample.model}")
        if min_rates is None:
            min_rates = np.linspace(0, 0.9, 10) * self.expect(itemgetter("rate"))
        floors = pd.Index(np.atleast_1d(np.asarray(min_rates, dtype=float)), name="min_rate")
        rows = []
        for floor in floors:
            try:
                interval = self.confidence_interval(confidence_level, min_rate=floor)
                rows.append((interval.low, interval.high, False))
            except NoMixtureFitsError:
                rows.append((np.nan, np.nan, True))
        return pd.DataFrame(rows, floors, ["low", "high", "rejected"])

    def _or_target(self, eta: Eta | None) -> Eta:
        return itemgetter(self.sample.target) if eta is None else eta

    def __repr__(self) -> str:
        return (
            f"<GMLEFit ({self.method}): mean {self.sample.target} {self.estimate:.4g}, "
            f"log-likelihood {self.log_likelihood:.2f}, gap {self.gap:.2g}>"
        )
