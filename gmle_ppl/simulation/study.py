"""Run estimators over designs, and summarise their errors."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import get_active_backend

from gmle_ppl._types import FloatArray, Seed
from gmle_ppl.baselines.direct import quotient
from gmle_ppl.comparison.domains import find_domains, with_domains
from gmle_ppl.comparison.registry import Choice, Estimator, chosen_estimators
from gmle_ppl.comparison.reported import (
    ReportedFit,
    answer_of,
    as_estimate,
    error_text,
    has_strata_of,
)
from gmle_ppl.comparison.result import whole_seed
from gmle_ppl.fit import Fit
from gmle_ppl.limits import MAX_RUNS, refuse_above
from gmle_ppl.progress import progress_bar
from gmle_ppl.simulation.designs import Design
from gmle_ppl.target import Target

_MOST_RUNS_PER_TASK, _TASKS_PER_DESIGN = 10, 20
_LEVEL = 0.95
_COLUMNS = ("estimate", "low", "high", "to_cover", "to_estimate")
_SCORES = ("rmse", "coverage", "width", "answered")


def run_study(
    designs: Sequence[Design],
    estimators: Choice = ("naive", "collapse", "gmle", "gmle_em"),
    *,
    by: str | Sequence[str] | None = None,
    repetitions: int = 50,
    intervals: bool = True,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Apply every estimator to the same `repetitions` samples from every design.

    Parameters
    ----------
    designs
        What to draw, and the truth.
    estimators
        Names from `ESTIMATORS`, or a mapping to names or functions, as in `compare`. A function
        that returns a fit to another target, such as "finite", is judged against that target.
    by
        Keys that define domains, as in `compare`. The designs need `means`.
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
        "low", "high"; "to_cover", the value of the run's own target; "to_estimate", which is the
        design's truth unless that target is finite or the estimator's own; and "error", the
        message of a failed run. Summaries use the runs that succeeded, and a warning reports the
        others.

        With `by`: "domain_rmse", "domain_coverage" and "domain_width", over the domains that got
        an answer, and "domain_answered", their share, each with its Monte Carlo error. By domain
        too: "rmse_by_domain" and the like, and the mean "observations".
    """
    chosen = chosen_estimators(estimators)
    names = [design.name for design in designs]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a study needs designs with distinct names; got {names}")
    if not isinstance(repetitions, Integral) or repetitions < 1:
        raise ValueError(f"repetitions must be a whole number, at least 1; got {repetitions!r}")
    refuse_above(repetitions * len(names), MAX_RUNS, "runs")
    if by is not None and (lacking := [design.name for design in designs if design.means is None]):
        raise ValueError(f"by needs each stratum's true mean, and {lacking[0]!r} has no means")
    entropy = whole_seed(rng)
    for design in designs if by is not None else ():
        # Refuse now a key that would otherwise fail in every run.
        with_domains(design.draw(np.random.default_rng(entropy)), by)
    # Wrapped, lambdas reach the workers of a backend that uses plain pickle.
    runners = (
        wrap_non_picklable_objects(partial(_run, design, chosen, by, intervals, entropy))
        for design in designs
    )
    step = int(np.clip(repetitions // _TASKS_PER_DESIGN, 1, _MOST_RUNS_PER_TASK))
    tasks = (
        delayed(runner)(range(first, min(first + step, repetitions)))
        for runner in runners
        for first in range(0, repetitions, step)
    )
    values, errors, by_domain = [], [], []
    with progress_bar("Simulating", repetitions * len(names), enabled=progress) as advance:
        for task_values, task_errors, task_domains in _in_parallel(tasks, n_jobs):
            values.append(task_values)
            errors += task_errors
            by_domain += task_domains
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
    _summarise(runs)
    for i, name in enumerate(_SCORES if by is not None else (), len(_COLUMNS)):
        _add_mean(runs, f"domain_{name}", xr.DataArray(columns[..., i], dims=dims))
    if by_domain:
        runs = runs.merge(_each_domain(by_domain), join="left")
    return runs.transpose("design", "estimator", ...)


def _in_parallel(tasks: Iterator[Any], n_jobs: int | None) -> Iterable[Any]:
    """Yield results as they arrive or, from a backend that cannot, when all have."""
    streams = get_active_backend()[0].supports_return_generator
    return Parallel(n_jobs, return_as="generator" if streams else "list")(tasks)


@dataclass(frozen=True)
class _Draw:
    """One sample from a design, and what is true of it."""

    design: Design
    by: str | Sequence[str] | None
    seed: np.random.SeedSequence

    @cached_property
    def sample(self) -> Any:
        return with_domains(self.design.draw(np.random.default_rng(self.seed)), self.by)

    @cached_property
    def domains(self) -> Any:
        return find_domains(self.sample)

    def true_values(self, target: Target) -> FloatArray:
        """Return a target's value in each domain, over the strata whose means are known."""
        if self.design.means is None:
            raise ValueError(f"{self.design.name!r} has no means, which this target's truth needs")
        rng = np.random.default_rng(self.seed)
        means = np.asarray(self.design.means(rng), dtype=float)
        if means.shape != target.weights.shape:
            raise ValueError(f"means has shape {means.shape} for {target.weights.size:,} strata")
        known, means = ~np.isnan(means), np.nan_to_num(means)
        if (census := target.finite) is not None and not self.design.actual:
            # The unobserved get outcomes too, from a stream that the sample did not use.
            others: Any = np.rint(target.weights * (1 - census.share)).astype(np.int64)
            rng = np.random.Generator(np.random.PCG64(self.seed).jumped())
            totals = census.family.simulate(others, means, rng)
            means = census.share * census.mean + (1 - census.share) * totals / others.clip(1)
        return quotient(target.average(means), target.average(known * 1.0), np.nan)

    def truths(self, asked: Any) -> tuple[float, float]:
        """Return "to_cover" and "to_estimate", for an answer about the sample `asked`."""
        design = self.design
        if (design.at_hand, design.means) == (None, None) and asked is self.sample:
            return design.truth, design.truth
        target, usual = asked.target, self.sample.target
        same = target.finite is None and np.array_equal(target.shares, usual.shares)
        if not target.at_hand or (same and design.at_hand is None and design.means is None):
            return design.truth, design.truth
        if same and design.at_hand is not None:
            return design.at_hand(np.random.default_rng(self.seed)), design.truth
        (value,) = self.true_values(target)
        return value, design.truth if same else value


def _run(
    design: Design,
    estimators: dict[str, Estimator],
    by: str | Sequence[str] | None,
    intervals: bool,
    entropy: int,
    repetitions: range,
) -> tuple[FloatArray, list[str], list[pd.DataFrame]]:
    """Return each run's `_COLUMNS` and `_SCORES`, the errors, and the domains' own scores."""
    values = np.full((len(repetitions), len(estimators), len(_COLUMNS + _SCORES)), np.nan)
    errors, by_domain = [], []
    for row, repetition in zip(values, repetitions, strict=True):
        # Keyed by name, a design draws the same samples whatever else the study holds.
        seed = np.random.SeedSequence(entropy, spawn_key=(crc32(design.name.encode()), repetition))
        for_sample, for_estimator = seed.spawn(2)
        draw, outcomes = _Draw(design, by, for_sample), []
        for result, (name, estimator) in zip(row, estimators.items(), strict=True):
            ask = partial(_ask, estimator, for_estimator)
            wanted = intervals and estimator.studied_with_interval
            try:
                # Fits that are kept together share the work that they have in common.
                outcomes.append(outcome := answer_of(ask, draw.sample))
                answer = as_estimate(outcome, _LEVEL, interval=wanted)
                fit = outcome if has_strata_of(outcome, draw.sample) else None
                truths = draw.truths(draw.sample if fit is None else fit.sample)
                if by is not None:
                    fit = fit or ReportedFit(draw.sample, answer, ask=ask)
                    scores = _domain_scores(draw, fit, wanted)
                    result[len(_COLUMNS) :] = scores[list(_SCORES)].mean()
                    by_domain.append(scores.assign(design=design.name, estimator=name))
                result[: len(_COLUMNS)] = answer.estimate, answer.low, answer.high, *truths
                errors.append("")
            except Exception as error:  # One bad run must not cost the study; it is reported.
                errors.append(error_text(error))
    return values, errors, by_domain


def _ask(estimator: Estimator, seed: np.random.SeedSequence, sample: Any) -> Any:
    return estimator(sample, np.random.default_rng(seed))


def _domain_scores(draw: _Draw, fit: Fit, intervals: bool) -> pd.DataFrame:
    """Score each domain whose truth is known. "rmse" is still a square."""
    codes, labels = draw.domains
    target = fit.sample.target.replace(domains=codes)
    truth = draw.true_values(target)
    if intervals:
        estimate, low, high = fit.summarise(target, _LEVEL)
    else:
        estimate = fit.answer(target, target.central_odds_ratio).estimates
        low = high = np.full_like(truth, np.nan)
    scores = {
        "domain": list(map(str, labels)),
        "rmse": (estimate - truth) ** 2,
        "coverage": np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high)),
        "width": high - low,
        "answered": np.isfinite(estimate) * 1.0,
        "observations": np.bincount(codes, draw.sample.trials),
    }
    return pd.DataFrame(scores)[~np.isnan(truth)]


def _each_domain(scores: list[pd.DataFrame]) -> xr.Dataset:
    runs = pd.concat(scores)
    means = runs.groupby(["design", "estimator", "domain"], sort=False)[list(_SCORES)].mean()
    means["rmse"] **= 0.5
    sizes = runs.groupby(["design", "domain"], sort=False)["observations"].mean()
    return means.add_suffix("_by_domain").to_xarray().assign(observations=sizes.to_xarray())


def _add_mean(runs: xr.Dataset, name: str, values: xr.DataArray) -> None:
    """Add the mean over repetitions and its Monte Carlo error. An RMSE is given its squares."""
    count = values.count("repetition")
    mean = values.sum("repetition", min_count=1) / count
    squares = ((values - mean) ** 2).sum("repetition", min_count=2)
    error = np.sqrt(squares / ((count - 1) * count))
    if name.endswith("rmse"):
        mean, error = mean**0.5, error / (2 * mean**0.5)
    runs[name], runs[f"{name}_mcse"] = mean, error


def _summarise(runs: xr.Dataset) -> None:
    error = runs["estimate"] - runs["to_estimate"]
    covered = (runs["low"] <= runs["to_cover"]) & (runs["to_cover"] <= runs["high"])
    _add_mean(runs, "mean", runs["estimate"])
    _add_mean(runs, "bias", error)
    _add_mean(runs, "width", runs["high"] - runs["low"])
    _add_mean(runs, "coverage", covered.where(runs["low"].notnull()))
    _add_mean(runs, "rmse", error**2)
    count = runs["estimate"].count("repetition")
    runs["spread"] = runs["mean_mcse"] * np.sqrt(count)
    runs["spread_mcse"] = runs["spread"] / np.sqrt(2 * (count - 1).clip(1))
    runs["failures"] = (runs["error"] != "").sum("repetition")
