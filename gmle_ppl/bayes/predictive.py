"""Simulate data from G, and compare their cell frequencies with the observed ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.bayes.kernel.state import Mixture
from gmle_ppl.bayes.mixing import states
from gmle_ppl.bayes.problem import BayesSample, Problem, log_constants
from gmle_ppl.bayes.trace import DRAW
from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.cells import group_index

_LISTED = 20


class _Outcomes(NamedTuple):
    """The most common outcomes. Each is a cell without its size or its kappa."""

    labels: list[str]
    observed: FloatArray
    successes: FloatArray
    trials: FloatArray
    attempts: FloatArray | None


def replicate_frequencies(
    sample: BayesSample, problem: Problem, positions: FloatArray, rng: np.random.Generator
) -> xr.Dataset:
    """Return "frequency", by chain, draw and outcome, in new data with the same design."""
    outcomes = _common_outcomes(sample)
    table, units, possible = _tabulate(sample, problem, outcomes)
    constants = np.where(possible, log_constants(sample, table), -np.inf)
    frequencies = []
    for _, work in states(table, positions):
        chances = np.exp(work.membership.peak + constants) * work.membership.total
        if problem.truncated:
            chances /= _response_chance(work.mixture, problem.exposure[-1])
        chances = chances.reshape(units.size, -1)
        chances = np.column_stack([chances, (1 - chances.sum(axis=1)).clip(0)])
        frequencies.append(rng.multinomial(units, chances / chances.sum(axis=1)[:, None]).sum(0))
    values = np.reshape(frequencies, (*positions.shape[:2], -1))
    coords = dict(zip(DRAW, map(np.arange, values.shape[:2]), strict=True))
    return xr.Dataset(
        {"frequency": ((*DRAW, "outcome"), values)}, {**coords, "outcome": outcomes.labels}
    )


def observed_frequencies(sample: BayesSample) -> xr.Dataset:
    """Return "frequency" by outcome."""
    outcomes = _common_outcomes(sample)
    frequency = outcomes.observed.astype(np.int64)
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


def _common_outcomes(sample: BayesSample) -> _Outcomes:
    keys = [sample.trials, sample.successes]
    if isinstance(sample, Attempts):
        keys.append(sample.attempts)
    _, first, counts = np.unique(group_index(keys), return_index=True, return_counts=True)
    listed = np.sort(np.argsort(-counts, kind="stable")[:_LISTED])
    trials, successes, *attempts = (key[first[listed]] for key in keys)
    if attempts:
        labels = [
            f"{x} at attempt {a}" if k else "no response"
            for k, x, a in zip(trials, successes, attempts[0], strict=True)
        ]
    else:
        labels = [f"{x} of {k}" for k, x in zip(trials, successes, strict=True)]
    observed = np.append(counts[listed], len(sample) - counts[listed].sum())
    return _Outcomes(
        [*labels, "other"],
        observed,
        1.0 * successes,
        1.0 * trials,
        1.0 * attempts[0] if attempts else None,
    )


def _tabulate(
    sample: BayesSample, problem: Problem, outcomes: _Outcomes
) -> tuple[Problem, IntArray, np.ndarray]:
    """Make a cell of every outcome under every design, which is a size group and an exposure.

    Return those cells, the units with each design, and which of the cells can occur.
    """
    listed = outcomes.trials.size
    if outcomes.attempts is None:
        design = group_index([problem.group, problem.exposure.astype(np.float32)])
        first = np.unique(design, return_index=True)[1]
        units = np.bincount(design, problem.counts).round().astype(np.int64)
        exposure, group = (
            problem.exposure[first].repeat(listed),
            problem.group[first].repeat(listed),
        )
    else:
        units, exposure, group = (
            np.array([len(sample)]),
            outcomes.attempts,
            np.zeros(listed, np.int64),
        )
    trials = np.tile(outcomes.trials, units.size)
    possible = problem.poisson | (trials <= exposure)
    table = problem._replace(
        successes=np.tile(outcomes.successes, units.size) * possible,
        trials=trials * possible,
        exposure=exposure,
        counts=np.ones(trials.size),
        share=np.zeros(trials.size),
        group=group,
    )
    return table, units, possible


def _response_chance(mixture: Mixture, max_attempts: float) -> float:
    return np.exp(mixture.log_weight) @ -np.expm1(-max_attempts * mixture.rate_normaliser[0])
