"""Run estimators on a sample, and gather their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmle_ppl.baselines.direct import quotient
from gmle_ppl.comparison.domains import find_domains, stacked
from gmle_ppl.comparison.registry import Estimator
from gmle_ppl.comparison.reported import ReportedFit, fit_of
from gmle_ppl.comparison.result import Comparison, estimates_table
from gmle_ppl.data.sample import ProportionSample
from gmle_ppl.fit import Fit, Summary
from gmle_ppl.progress import progress_bar
from gmle_ppl.target import Target

_UNITS_WORTH_A_BAR = 1000


@dataclass(frozen=True)
class _Row:
    fit: Fit
    summaries: list[Summary]
    misfits: list[str]


def run_estimators(
    sample: ProportionSample,
    estimators: Mapping[str, Estimator],
    confidence_level: float,
    seed: int,
    options: Mapping[str, Any],
) -> Comparison:
    """Return their comparison. An estimator gets those of the `options` it takes."""
    domains = find_domains(sample)
    targets = [sample.target, *([sample.target.replace(domains=domains[0])] if domains else [])]
    shown = options["progress"] and len(sample) > _UNITS_WORTH_A_BAR
    rows: dict[str, _Row] = {}
    for number, (name, estimator) in enumerate(estimators.items(), 1):
        with_bar = shown and "progress" not in estimator.options
        with progress_bar(f"Row {number} of {len(estimators)}", None, enabled=with_bar):
            rows[name] = _run(estimator, sample, targets, confidence_level, seed, options)
    domain_rows = None
    if domains:
        trials, successes = (
            targets[1].total(c.astype(float)) for c in (sample.trials, sample.totals)
        )
        counts = {
            "strata": np.bincount(domains[0]),
            "observations": trials.astype(np.int64),
            "raw_proportion": quotient(successes, trials, np.nan),
        }
        columns = {
            name: {
                **row.summaries[1]._asdict(),
                "remark": _domain_remarks(row, trials > 0),
                **counts,
            }
            for name, row in rows.items()
        }
        domain_rows = stacked(domains[1], columns)
    return Comparison(
        sample=sample,
        fits={name: row.fit for name, row in rows.items()},
        methods={name: estimator.name for name, estimator in estimators.items()},
        table=estimates_table({n: (row.summaries[0], row.fit.remark) for n, row in rows.items()}),
        misfits=_misfits(rows, estimators),
        domain_rows=domain_rows,
        confidence_level=confidence_level,
        seed=seed,
    )


def _run(
    estimator: Estimator,
    sample: ProportionSample,
    targets: list[Target],
    confidence_level: float,
    seed: int,
    options: Mapping[str, Any],
) -> _Row:
    def ask(part: Any) -> Any:
        # Every row starts from the seed, so that none depends on which others were chosen.
        own = {name: options[name] for name in estimator.options}
        return estimator(part, np.random.default_rng(seed), **own)

    def row_of(fit: Fit) -> _Row:
        summaries = [fit.summarise(target, confidence_level) for target in targets]
        checks = fit.checks(seed)
        return _Row(fit, summaries, [check.sentence for check in checks if check.misfit])

    try:
        return row_of(fit_of(ask, sample, confidence_level))
    except Exception as error:
        # The package's own estimators raise only for input that no row should be given for.
        if estimator.name:
            raise
        return row_of(ReportedFit.failure(sample, error))


def _misfits(rows: Mapping[str, _Row], estimators: Mapping[str, Estimator]) -> tuple[str, ...]:
    """Give each sentence once. A user's row has a model of its own, so its sentences name it."""
    lines = {line: line for n, row in rows.items() if estimators[n].name for line in row.misfits}
    for name, row in rows.items():
        for line in row.misfits:
            lines.setdefault(line, f"In the row {name}: {line}")
    return tuple(lines.values())


def _domain_remarks(row: _Row, observed: Any) -> Any:
    unanswered = np.isnan(row.summaries[1].estimate) & observed
    trouble = unanswered | (not row.fit.finished)
    remarks = np.where(observed, "", "no observations").astype(object)
    remarks[trouble] = row.fit.remark
    return remarks
