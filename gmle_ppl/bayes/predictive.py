"""Simulate data from G, and compare the frequencies of their outcomes with the observed ones."""

from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.bayes.drawn import DRAW
from gmle_ppl.bayes.problem import Mixtures, Problem
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.families import Binomial, Geometric

_MOST_UNITS = 50_000
_LISTED = 20
_DRAWS_TO_RANK = 12
_LARGEST = 255  # a larger count is never listed


class Replicator:
    """New data for the same units, or for a random 50,000 of them.

    An outcome ignores size and kappa. Its code is ``first * 256 + second``: for strata K and X, and
    for attempts the calls and the outcome, or 2 if there is none.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._rng, sample = problem, rng, problem.sample
        count, most = len(sample), _MOST_UNITS
        self._units = np.arange(count) if count <= most else rng.choice(count, most, replace=False)
        self._rows, self._row = np.unique(problem.row_of_unit[self._units], return_inverse=True)
        response, outcome = (data.select(self._units) for data in sample.statistics.values())
        self._response, self._attempts = response, isinstance(response.family, Geometric)
        # Effective counts, measurements and outcomes of only some respondents have no such table.
        self._with_outcome = isinstance(outcome.family, Binomial) and sample.survey is None
        self._with_outcome &= np.array_equal(outcome.exposure, response.total)
        if self._attempts:
            self._observed = _encode(response.exposure, np.where(response.total, outcome.total, 2))
        else:
            self._observed = _encode(response.total, outcome.total * self._with_outcome)

    def likeliest(self, mixtures: Mixtures) -> IntArray:
        """Return up to 20 outcomes that the fit expects at least twice.

        Listing the most frequent instead would pick out lucky ones, and make a good fit look bad.
        """
        draws = mixtures.thin(_DRAWS_TO_RANK).pooled()
        codes = np.concatenate([self._simulate(draws.select([i])) for i in range(draws.shape[0])])
        codes, counts = np.unique(codes, return_counts=True)
        counts[codes >= _encode(np.array(_LARGEST), np.array(0))] = 0
        ranking = np.argsort(-counts, kind="stable")[:_LISTED]
        return np.sort(codes[ranking[: max(np.count_nonzero(counts >= 2 * draws.shape[0]), 1)]])

    def observed(self, outcomes: IntArray) -> xr.DataArray:
        """Return the frequency of each outcome, and of all the others."""
        coords = {"outcome": [*map(self._label, outcomes), "other"]}
        return xr.DataArray(_frequencies(self._observed, outcomes)[0], coords, name="frequency")

    def replicated(self, mixtures: Mixtures, outcomes: IntArray) -> xr.DataArray:
        """Return such frequencies by chain and draw, in new data."""
        draws, length = mixtures.pooled(), max(100_000 // self._units.size, 1)
        parts = [
            _frequencies(self._simulate(draws.select(slice(start, start + length))), outcomes)
            for start in range(0, draws.shape[0], length)
        ]
        coords = dict(zip(DRAW, map(np.arange, mixtures.shape), strict=True))
        values = np.concatenate(parts).reshape(*mixtures.shape, -1)
        return xr.DataArray(values, {**coords, **self.observed(outcomes).coords}, name="frequency")

    def _label(self, code: int) -> str:
        first, second = divmod(int(code), _LARGEST + 1)
        if self._attempts:
            return "no response" if second == 2 else f"{second} at attempt {first}"
        return f"{second} of {first}" if self._with_outcome else f"{first} observed"

    def _simulate(self, mixtures: Mixtures) -> IntArray:
        """Return the outcomes' codes, draws by units."""
        problem, family, rng = self._problem, self._response.family, self._rng
        weight, floor = mixtures.weight, problem.floors[self._rows][self._row]
        inclusion = family.inclusion(family.mean(np.maximum(mixtures.rate_link, floor[0])))
        bounds = (weight if inclusion is None else weight * inclusion).cumsum(axis=1)
        picks = rng.random((len(weight), self._row.size)) * bounds[:, -1:]
        atom = np.array([np.searchsorted(*pair) for pair in zip(bounds, picks, strict=True)])
        rate_link, p_link = (
            np.take_along_axis(links, atom, axis=1) + offsets[:, self._row]
            for links, offsets in zip(
                mixtures[1:3], problem.offsets(mixtures.effect, self._rows), strict=True
            )
        )
        rate, outcome = family.mean(np.maximum(rate_link, floor)), problem.outcome.family
        if self._attempts:
            rate, most = rate.clip(1e-12, 1 - 1e-12), cast(Attempts, problem.sample).max_attempts
            reach = family.inclusion(rate)
            uniform = rng.random(rate.shape) * (1 if reach is None else reach)
            calls = np.floor(np.log1p(-uniform) / np.log1p(-rate)) + 1
            answer = np.where(calls <= most, rng.binomial(1, outcome.mean(p_link)), 2)
            return _encode(calls.clip(max=most), answer)
        trials = family.simulate(self._response.exposure, rate, rng)
        if not self._with_outcome:
            return _encode(trials, np.zeros(1))
        return _encode(trials, outcome.simulate(trials, outcome.mean(p_link), rng))


def compare_frequencies(observed: xr.DataArray, replicated: xr.DataArray) -> pd.DataFrame:
    """Set each observed frequency beside the mean, 95% range and tail chance of its replicates."""
    seen, draws = observed.values, replicated.values.reshape(-1, observed.size)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    tail = np.minimum((draws <= seen).mean(axis=0), (draws >= seen).mean(axis=0))
    columns = {"observed": seen, "expected": draws.mean(axis=0), "low": low, "high": high}
    index = observed.get_index("outcome")
    return pd.DataFrame({**columns, "p_value": np.minimum(2 * tail, 1)}, index)


def _encode(first: NDArray[Any], second: NDArray[Any]) -> IntArray:
    return (np.minimum(first, _LARGEST) * (_LARGEST + 1) + np.minimum(second, _LARGEST)).astype(int)


def _frequencies(codes: IntArray, outcomes: IntArray) -> IntArray:
    places, codes = np.full((_LARGEST + 1) ** 2, outcomes.size), np.atleast_2d(codes)
    places[outcomes] = np.arange(outcomes.size)
    return np.array([np.bincount(row, minlength=outcomes.size + 1) for row in places[codes]])
