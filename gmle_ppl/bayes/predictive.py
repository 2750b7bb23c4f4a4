"""Simulate data from G, and compare their cell frequencies with the observed ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.mixing import states, thin
from gmle_ppl.bayes.problem import BayesSample, Problem, log_constants
from gmle_ppl.bayes.trace import DRAW
from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.cells import group_index

_CANDIDATES = 100
_LISTED = 20
_DRAWS_TO_RANK = 40


class Outcomes(NamedTuple):
    """Outcomes and how often each was observed. Unlike a cell, one ignores size and kappa.

    `attempts` is 0 for strata.
    """

    observed: IntArray
    trials: IntArray
    successes: IntArray
    attempts: IntArray

    def select(self, rows: IntArray) -> "Outcomes":
        """Return some of the outcomes."""
        return Outcomes(*(column[rows] for column in self))

    @property
    def labels(self) -> list[str]:
        """A name for each outcome, then one for all the others."""
        rows = zip(self.trials, self.successes, self.attempts, strict=True)
        return [*(_label(*row) for row in rows), "other"]


def _label(trials: int, successes: int, attempts: int) -> str:
    if attempts == 0:
        return f"{successes} of {trials}"
    return f"{successes} at attempt {attempts}" if trials else "no response"


def likeliest_outcomes(sample: BayesSample, problem: Problem, positions: FloatArray) -> Outcomes:
    """Return up to 20 observed outcomes that the fit expects at least twice.

    Listing the most frequent instead would pick out lucky ones, and make a good fit look bad.
    """
    attempts = sample.attempts if isinstance(sample, Attempts) else np.zeros_like(sample.trials)
    keys = [sample.trials, sample.successes, attempts]
    _, first, counts = np.unique(group_index(keys), return_index=True, return_counts=True)
    outcomes = Outcomes(counts, *(key[first].astype(np.int64) for key in keys))
    outcomes = outcomes.select(np.sort(np.argsort(-counts, kind="stable")[:_CANDIDATES]))
    draws = _chances(sample, problem, thin(positions, _DRAWS_TO_RANK), outcomes)
    expected = np.mean([units @ chances[:, :-1] for units, chances in draws], axis=0)
    ranking = np.argsort(-expected)[:_LISTED]
    return outcomes.select(np.sort(ranking[: max(np.count_nonzero(expected >= 2), 1)]))


def replicate_frequencies(
    sample: BayesSample,
    problem: Problem,
    positions: FloatArray,
    outcomes: Outcomes,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Return "frequency", by chain, draw and outcome, in new data with the same design."""
    draws = _chances(sample, problem, positions, outcomes)
    frequencies = [rng.multinomial(units, chances).sum(axis=0) for units, chances in draws]
    values = np.reshape(frequencies, (*positions.shape[:2], -1))
    coords = dict(zip(DRAW, map(np.arange, values.shape[:2]), strict=True))
    return xr.Dataset(
        {"frequency": ((*DRAW, "outcome"), values)}, {**coords, "outcome": outcomes.labels}
    )


def observed_frequencies(sample: BayesSample, outcomes: Outcomes) -> xr.Dataset:
    """Return "frequency" by outcome."""
    frequency = np.append(outcomes.observed, len(sample) - outcomes.observed.sum())
    return xr.Dataset({"frequency": ("outcome", frequency)}, {"outcome": outcomes.labels})


def compare_frequencies(observed: xr.DataArray, replicated: xr.DataArray) -> pd.DataFrame:
    """Set each observed frequency beside the mean, 95% range and tail chance of its replicates."""
    low, high = replicated.quantile([0.025, 0.975], DRAW).values
    tail = np.minimum((replicated <= observed).mean(DRAW), (replicated >= observed).mean(DRAW))
    columns = {
        "observed": observed.values,
        "expected": replicated.mean(DRAW).values,
        "low": low,
        "high": high,
        "p_value": np.minimum(2 * np.asarray(tail), 1),
    }
    return pd.DataFrame(columns, index=observed.get_index("outcome"))


def _chances(
    sample: BayesSample, problem: Problem, positions: FloatArray, outcomes: Outcomes
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield, for each position, the units of each design and their chances of each outcome."""
    units, group, exposure = _designs(problem, outcomes)
    trials = np.tile(outcomes.trials, units.size).astype(float)
    possible = problem.poisson | (trials <= exposure)
    table = problem._replace(
        successes=np.tile(outcomes.successes, units.size).astype(float) * possible,
        trials=trials * possible,
        exposure=exposure,
        counts=np.ones(trials.size),
        share=np.zeros(trials.size),
        group=group,
    )
    constants = np.where(possible, log_constants(sample, table), -np.inf)
    for _, work in states(table, positions):
        chances = np.exp(work.membership.peak + constants) * work.membership.total
        if problem.truncated:
            responding = -np.expm1(-problem.exposure[-1] * work.mixture.rate_normaliser[0])
            chances /= np.exp(work.mixture.log_weight) @ responding
        chances = chances.reshape(units.size, -1)
        chances = np.column_stack([chances, (1 - chances.sum(axis=1)).clip(0)])
        yield units, chances / chances.sum(axis=1, keepdims=True)


def _designs(problem: Problem, outcomes: Outcomes) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the units of each design, then the size group and exposure by design and outcome."""
    listed = outcomes.trials.size
    if outcomes.attempts.any():
        people = np.array([round(problem.counts.sum())])
        return people, np.zeros(listed, np.int64), outcomes.attempts.astype(float)
    design = group_index([problem.group, problem.exposure.astype(np.float32)])
    first = np.unique(design, return_index=True)[1].repeat(listed)
    units = np.bincount(design, problem.counts).round().astype(np.int64)
    return units, problem.group[first], problem.exposure[first]
