"""Run estimators over designs, and summarise their errors."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any
from zlib import crc32

import numpy as np
import xarray as xr
from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import get_active_backend

from gmle_ppl._types import FloatArray, Seed
from gmle_ppl.comparison.registry import Choice, Estimator, chosen_estimators
from gmle_ppl.comparison.reported import as_estimate, error_text
from gmle_ppl.comparison.result import whole_seed
from gmle_ppl.limits import MAX_RUNS, refuse_above
from gmle_ppl.progress import progress_bar
from gmle_ppl.simulation.designs import Design

_RUNS_PER_TASK = 10
_LEVEL = 0.95
_COLUMNS = ("estimate", "low", "high", "to_cover")


def run_study(
    designs: Sequence[Design],
    estimators: Choice = ("naive", "collapse", "gmle", "gmle_em"),
    *,
    repetitions: int = 50,
    intervals: bool = True,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Apply every estimator to the same `repetitions` samples from every design.

    Parameters
    ----------
    designs
        What to draw, and the truth.
    estimators
        Names from `ESTIMATORS`, or a mapping to names or functions, as in `compare`.
    repetitions
        Samples from each design.
    intervals
        False spares the fits their 95% intervals, which take most of the time. "gmle_point",
        "gmle_em" and "gmle_exact" never get one here.
    rng
        Every run gets its own seed from this, so results do not depend on the number of workers.
    n_jobs
        Workers, as in joblib. ``joblib.parallel_config(backend="dask")`` runs on a cluster.
    progress
        Show a bar on a terminal.

    Returns
    -------
    xarray.Dataset
        By design and estimator: "mean", "bias", "spread", "rmse", "coverage" and "width", each with
        a Monte Carlo error such as "bias_mcse", and "failures". By repetition too: "estimate",
        "low", "high", "to_cover", which is the truth or the design's mean at hand, and "error",
        the message of a failed run. Summaries use the runs that succeeded, and a warning reports
        the others.
    """
    chosen = chosen_estimators(estimators)
    names = [design.name for design in designs]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a study needs designs with distinct names; got {names}")
    if not isinstance(repetitions, Integral) or repetitions < 1:
        raise ValueError(f"repetitions must be a whole number, at least 1; got {repetitions!r}")
    refuse_above(repetitions * len(names), MAX_RUNS, "runs")
    entropy = whole_seed(rng)
    # Wrapped, lambdas reach the workers of a backend that uses plain pickle.
    runners = (
        wrap_non_picklable_objects(partial(_run, design, [*chosen.values()], intervals, entropy))
        for design in designs
    )
    tasks = (
        delayed(runner)(range(first, min(first + _RUNS_PER_TASK, repetitions)))
        for runner in runners
        for first in range(0, repetitions, _RUNS_PER_TASK)
    )
    values, errors = [], []
    with progress_bar("Simulating", repetitions * len(names), enabled=progress) as advance:
        for task_values, task_errors in _in_parallel(tasks, n_jobs):
            values.append(task_values)
            errors += task_errors
            advance(len(task_values))
    shape = (len(names), repetitions, len(chosen))
    dims = ("design", "repetition", "estimator")
    columns = np.concatenate(values).reshape(*shape, -1)
    runs = xr.Dataset(
        {name: (dims, columns[..., i]) for i, name in enumerate(_COLUMNS)},
        {"design": names, "estimator": list(chosen)},
    )
    runs["error"] = dims, np.array(errors, dtype=object).reshape(shape)
    runs["truth"] = "design", [design.truth for design in designs]
    if failed := [error for error in errors if error]:
        warnings.warn(f"{len(failed)} runs failed; the first with {failed[0]}", stacklevel=2)
    return _summarised(runs).transpose("design", "estimator", "repetition")


def _in_parallel(tasks: Iterator[Any], n_jobs: int | None) -> Iterable[Any]:
    """Yield results as they arrive or, from a backend that cannot, when all have."""
    streams = get_active_backend()[0].supports_return_generator
    return Parallel(n_jobs, return_as="generator" if streams else "list")(tasks)


def _run(
    design: Design,
    estimators: Sequence[Estimator],
    intervals: bool,
    entropy: int,
    repetitions: range,
) -> tuple[FloatArray, list[str]]:
    """Return each run's `_COLUMNS`, by repetition and estimator, and the errors."""
    values = np.full((len(repetitions), len(estimators), len(_COLUMNS)), np.nan)
    errors = []
    for row, repetition in zip(values, repetitions, strict=True):
        # Keyed by name, a design draws the same samples whatever else the study holds.
        seed = np.random.SeedSequence(entropy, spawn_key=(crc32(design.name.encode()), repetition))
        for_sample, for_estimator = seed.spawn(2)
        drawn = None
        for result, estimator in zip(row, estimators, strict=True):
            try:
                sample, aim = drawn = drawn or _draw(design, for_sample)
                outcome = estimator(sample, np.random.default_rng(for_estimator))
                wanted = intervals and estimator.studied_with_interval
                answer = as_estimate(outcome, _LEVEL, interval=wanted)
                result[:] = answer.estimate, answer.low, answer.high, aim
                errors.append("")
            except Exception as error:  # One bad run must not cost the study; it is reported.
                errors.append(error_text(error))
    return values, errors


def _draw(design: Design, seed: np.random.SeedSequence) -> tuple[Any, float]:
    """Return a sample, and the value that an interval from it is meant to hold."""
    sample = design.draw(np.random.default_rng(seed))
    if design.at_hand is None or not sample.target.at_hand:
        return sample, design.truth
    return sample, design.at_hand(np.random.default_rng(seed))


def _summarised(runs: xr.Dataset) -> xr.Dataset:
    def with_error(name: str, values: xr.DataArray) -> xr.DataArray:
        count = values.count("repetition")
        runs[name] = values.sum("repetition", min_count=1) / count
        squares = ((values - runs[name]) ** 2).sum("repetition", min_count=2)
        runs[f"{name}_mcse"] = np.sqrt(squares / ((count - 1) * count))
        return count

    error = runs["estimate"] - runs["truth"]
    count = with_error("mean", runs["estimate"])
    with_error("bias", error)
    with_error("width", runs["high"] - runs["low"])
    covered = (runs["low"] <= runs["to_cover"]) & (runs["to_cover"] <= runs["high"])
    with_error("coverage", covered.where(runs["low"].notnull()))
    with_error("rmse", error**2)
    runs["rmse"] = np.sqrt(runs["rmse"])
    runs["rmse_mcse"] = runs["rmse_mcse"] / (2 * runs["rmse"])
    runs["spread"] = runs["mean_mcse"] * np.sqrt(count)
    runs["spread_mcse"] = runs["spread"] / np.sqrt(2 * (count - 1).clip(1))
    runs["failures"] = (runs["error"] != "").sum("repetition")
    return runs
