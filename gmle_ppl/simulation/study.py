"""Run estimators over designs, and summarise their errors."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from zlib import crc32

import numpy as np
import xarray as xr
from joblib import Parallel, delayed

from gmle_ppl._types import FloatArray, Seed
from gmle_ppl.comparison.result import whole_seed
from gmle_ppl.limits import MAX_RUNS, refuse_above
from gmle_ppl.progress import progress_bar
from gmle_ppl.simulation.designs import Design
from gmle_ppl.simulation.estimators import ESTIMATORS, Estimator

_RUNS_PER_TASK = 10


def run_study(
    designs: Sequence[Design],
    estimators: Sequence[str] | Mapping[str, Estimator] = ("naive", "collapse", "gmle", "gmle_em"),
    *,
    repetitions: int = 50,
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
        Names from `ESTIMATORS`, or a mapping from names to functions ``estimator(sample, rng)``.
        A function returns a number, or an object with `estimate` and perhaps `low` and `high`.
    repetitions
        Samples from each design.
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
        "low", "high" and "error", which is the message of a failed run. Summaries use the runs
        that succeeded, and a warning reports the others.
    """
    chosen = dict(estimators) if isinstance(estimators, Mapping) else _by_name(estimators)
    names = [design.name for design in designs]
    if not names or not chosen or len(set(names)) < len(names):
        raise ValueError(f"a study needs estimators, and designs with distinct names; got {names}")
    if not isinstance(repetitions, Integral) or repetitions < 1:
        raise ValueError(f"repetitions must be a whole number, at least 1; got {repetitions!r}")
    refuse_above(repetitions * len(names), MAX_RUNS, "runs")
    entropy = whole_seed(rng)
    tasks = (
        delayed(_run)(
            design, chosen, entropy, range(first, min(first + _RUNS_PER_TASK, repetitions))
        )
        for design in designs
        for first in range(0, repetitions, _RUNS_PER_TASK)
    )
    values, errors = [], []
    with progress_bar("Simulating", repetitions * len(names), enabled=progress) as advance:
        for task_values, task_errors in Parallel(n_jobs, return_as="generator")(tasks):
            values.append(task_values)
            errors += task_errors
            advance(len(task_values))
    shape = (len(names), repetitions, len(chosen))
    dims = ("design", "repetition", "estimator")
    columns = np.concatenate(values).reshape(*shape, 3)
    runs = xr.Dataset(
        {name: (dims, columns[..., i]) for i, name in enumerate(("estimate", "low", "high"))},
        {"design": names, "estimator": list(chosen)},
    )
    runs["error"] = dims, np.array(errors, dtype=object).reshape(shape)
    runs["truth"] = "design", [design.truth for design in designs]
    if failed := [error for error in errors if error]:
        warnings.warn(f"{len(failed)} runs failed; the first with {failed[0]}", stacklevel=2)
    return _summarised(runs).transpose("design", "estimator", "repetition")


def _by_name(names: Sequence[str]) -> dict[str, Estimator]:
    names = [names] if isinstance(names, str) else names
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise ValueError(f"unknown estimators {unknown}; choose from {list(ESTIMATORS)}")
    return {name: ESTIMATORS[name] for name in names}


def _run(
    design: Design, estimators: Mapping[str, Estimator], entropy: int, repetitions: range
) -> tuple[FloatArray, list[str]]:
    values = np.full((len(repetitions), len(estimators), 3), np.nan)
    errors = []
    for row, repetition in zip(values, repetitions, strict=True):
        # Keyed by name, a design draws the same samples whatever else the study holds.
        seed = np.random.SeedSequence(entropy, spawn_key=(crc32(design.name.encode()), repetition))
        for_sample, for_estimator = seed.spawn(2)
        sample = None
        for result, estimator in zip(row, estimators.values(), strict=True):
            try:
                if sample is None:
                    sample = design.draw(np.random.default_rng(for_sample))
                outcome = estimator(sample, np.random.default_rng(for_estimator))
                estimate = float(outcome.estimate if hasattr(outcome, "estimate") else outcome)
                if not np.isfinite(estimate):
                    raise ValueError(f"the estimate is {estimate}")
                result[:] = estimate, *(getattr(outcome, end, np.nan) for end in ("low", "high"))
                errors.append("")
            except Exception as error:  # One bad run must not cost the study; it is reported.
                errors.append(f"{type(error).__name__}: {error}")
    return values, errors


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
    covered = (runs["low"] <= runs["truth"]) & (runs["truth"] <= runs["high"])
    with_error("coverage", covered.where(runs["low"].notnull()))
    with_error("rmse", error**2)
    runs["rmse"] = np.sqrt(runs["rmse"])
    runs["rmse_mcse"] = runs["rmse_mcse"] / (2 * runs["rmse"])
    runs["spread"] = runs["mean_mcse"] * np.sqrt(count)
    runs["spread_mcse"] = runs["spread"] / np.sqrt(2 * (count - 1).clip(1))
    runs["failures"] = (runs["error"] != "").sum("repetition")
    return runs
