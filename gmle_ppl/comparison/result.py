"""The result of an analysis: a fit for each row, and all that can be read from those fits."""

import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmle_ppl._types import Seed
from gmle_ppl._version import __version__
from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.comparison.assumptions import (
    CURVE_RATIOS,
    OddsRatios,
    assumptions_in_force,
    climb,
    crossings,
)
from gmle_ppl.comparison.differences import Domains
from gmle_ppl.comparison.domains import DomainFit, find_domains, stacked
from gmle_ppl.comparison.registry import ESTIMATORS, OWN_DESCRIPTION
from gmle_ppl.comparison.reported import ReportedFit
from gmle_ppl.fit import Fit, Summary
from gmle_ppl.interval import Estimate, check_level
from gmle_ppl.model import model_of
from gmle_ppl.solvers.layout import NoMixtureFitsError
from gmle_ppl.target import Target

COLUMNS = ["estimate", "low", "high", "remark"]
_TARGETS = {
    "population": "population proportion, sum(N p) / sum(N)",
    "finite": "actual proportion among the N people",
    "strata": "mean of p over strata",
    "mixture": "mean of p under G, over strata yet to be drawn",
    "": "mean of p over all people",
}


def whole_seed(rng: Seed) -> int:
    """Return a number that reproduces a run, and can be printed with it."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng must be a whole number from 0, or a generator; got {rng!r}"
        ) from None
    return int(rng) if isinstance(rng, Integral) else int(generator.integers(2**32))


def estimates_table(rows: Mapping[str, tuple[Summary, str]]) -> pd.DataFrame:
    """Tabulate each estimator's one estimate and interval, and its remark."""
    return pd.DataFrame(
        [(*np.concatenate(summary), remark) for summary, remark in rows.values()],
        pd.Index(list(rows), name="estimator"),
        COLUMNS,
    )


def strict_json(plain: Any) -> str:
    """Return JSON in which a number that is not finite is null."""
    text = json.dumps(plain, default=lambda value: np.asarray(value).tolist())
    return json.dumps(json.loads(text, parse_constant=lambda name: None), indent=2)


def specification_lines(facts: Mapping[str, Any]) -> list[str]:
    """Return a heading's lines on the terms and the assumptions, where there are any."""
    terms = [f"Terms: {' + '.join(map(str, facts['terms']))}"] if facts["terms"] else []
    return [*terms, *(f"Assuming: {sentence}" for sentence in facts["assumptions"])]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """The estimates of one quantity by several methods. Made by `compare`.

    Attributes
    ----------
    table
        A row for each estimator, with its "estimate", "low", "high" and "remark".
    sample
        The data, with the choices that were made in its `spec`.
    fits
        The fit behind each row.
    methods
        Each row's name in the registry of estimators, or "" for a user's function.
    misfits
        A sentence for each check on which the data contradict a model.
    confidence_level
        Of every interval.
    seed
        Pass it as `rng` to get the same result again.
    whole, label
        For one of `domains`, the result that it is part of, and its label there.
    """

    table: pd.DataFrame
    sample: Any
    fits: Mapping[str, Fit]
    methods: Mapping[str, str]
    misfits: tuple[str, ...] = ()
    confidence_level: float
    seed: int
    whole: Self | None = None
    label: Hashable = None
    # `domain_table`, each row's `ladder` once it is known, and the row that `led_by` chose.
    domain_rows: pd.DataFrame | None = None
    ladders: dict[str, pd.DataFrame] = field(default_factory=dict)
    preferred: str | None = None

    def __post_init__(self) -> None:
        if self.domain_rows is not None and self.sample.spec.by:
            for row, fit in self.fits.items():
                if isinstance(fit, ReportedFit) and self.domain_target.domains is not None:
                    answers = self.domain_rows.xs(row, level="estimator")[COLUMNS[:3]]
                    fit.keep_domains(self.domain_target.domains, answers.to_numpy(float).T)

    def row_of(self, method: str) -> str | None:
        """Return the first row made by the estimator of this name, whatever its label."""
        return next((row for row, name in self.methods.items() if name == method), None)

    def _fit_by(self, method: str) -> Any:
        return self.fits.get(self.row_of(method) or method)

    @property
    def gmle(self) -> Any:
        """The default GMLE's fit, or None if it is not a row."""
        return self._fit_by("gmle")

    @property
    def gmle_em(self) -> Any:
        """The fit by the paper's recipe, or None if it is not a row."""
        return self._fit_by("gmle_em")

    @property
    def posterior(self) -> Any:
        """The Dirichlet-process posterior, or None if it is not a row."""
        return self._fit_by("posterior")

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """Each term's effects on response and on p, on their links, or None without terms."""
        tables = (self.fits[row].effects() for row in (self.leading, *self.fits))
        return next((table for table in tables if table is not None), None)

    @property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest value that the estimated quantity could take."""
        return self.fits[self.leading].value_range

    def describe(self, row: str) -> str:
        """Return a sentence on a row's method."""
        name = self.methods[row]
        return ESTIMATORS[name].description if name in ESTIMATORS else OWN_DESCRIPTION

    def colour(self, row: str) -> str | None:
        """Return a row's colour in plots, or None for an estimator of the user's."""
        name = self.methods[row]
        return ESTIMATORS[name].colour if name in ESTIMATORS else None

    @property
    def leading(self) -> str:
        """The row to quote: the GMLE, or else the posterior or MRP, or else the first to answer."""
        answered = [row for row in self.table.index if row not in self.failed] or self.table.index
        precedence = {name: estimator.precedence for name, estimator in ESTIMATORS.items()}
        return self.preferred or max(answered, key=lambda row: precedence.get(self.methods[row], 0))

    def led_by(self, estimator: str | None) -> Self:
        """Return the same result with this row as `leading`. None changes nothing."""
        if estimator is None:
            return self
        if estimator not in (rows := [row for row in self.table.index if row not in self.failed]):
            raise ValueError(f"the leading row must be among {rows}; got {estimator!r}")
        return replace(self, preferred=estimator)

    @property
    def arms(self) -> Mapping[str, Any]:
        """A contrast's two comparisons by name. A comparison has none."""
        return {}

    @property
    def null_value(self) -> float | None:
        """The value that means no effect. A comparison has none."""
        return None

    @property
    def domain_name(self) -> str:
        """The keys that define the domains, or "" if there are none."""
        return " / ".join(map(str, self.sample.spec.by))

    @property
    def domain_table(self) -> pd.DataFrame:
        """The rows of every domain, with its numbers of strata and observations."""
        if self.domain_rows is None:
            raise ValueError("this result has no domains; pass by= to get them")
        return self.domain_rows

    @cached_property
    def domains(self) -> Any:
        """With `by`, each domain's own result by its label, from the one joint fit.

        It also has `difference`, `differences` and `ranks`.
        """
        return Domains(self, self._labels, self._domain)

    @cached_property
    def _labels(self) -> list[Hashable]:
        if self.domain_rows is None:
            return []
        return self.domain_rows.index.get_level_values("domain")[:: len(self.table)].tolist()

    def _domain(self, number: int, label: Hashable) -> Self:
        rows = len(self.table)
        table = self.domain_table.iloc[number * rows : (number + 1) * rows]
        table = table[COLUMNS].set_axis(self.table.index)
        return self._view(
            number, table=table, domain_rows=None, ladders={}, whole=self, label=label
        )

    def _view(self, number: int, **shared: Any) -> Self:
        rows = np.flatnonzero(self.domain_target.domains == number)
        name = f"{self.domain_name} = {shared['label']}"
        name = f"{self.sample.name}, {name}" if self.sample.name else name
        part = self.sample.part(rows, name)

        def narrowed(row: str, fit: Fit) -> Fit:
            if not isinstance(fit, ReportedFit):
                return DomainFit(fit, rows, part)
            estimate, low, high, remark = shared["table"].loc[row]
            answer = Estimate(low, high, self.confidence_level, estimate)
            return ReportedFit(part, answer, remark=remark, converged=fit.converged)

        fits = {row: narrowed(row, fit) for row, fit in self.fits.items()}
        return replace(self, sample=part, fits=fits, **shared)

    @property
    def full_table(self) -> pd.DataFrame:
        """Every row of the result, as CSV output holds them."""
        if self.domain_rows is None:
            return self.table
        overall = pd.concat({"(all)": self.table.assign(**self._counts)}, names=["domain"])
        return pd.concat([overall, self.domain_rows])

    @property
    def assumptions(self) -> list[str]:
        """The stated assumptions on response that are in force, in words."""
        return assumptions_in_force(self.sample.spec)

    @property
    def facts(self) -> dict[str, Any]:
        """The heading's content, as plain values."""
        sample, joint = self.sample, (self.whole or self).sample
        return {
            "name": sample.name,
            "outcome": sample.outcome,
            "model": sample.model,
            "target": _TARGETS[sample.target_name].replace(
                "proportion", "proportion" if sample.binary else "mean"
            ),
            **self._counts,
            "empty_share": sample.empty_share,
            "empty_population_share": sample.empty_population_share,
            "terms": self._terms,
            "assumptions": self.assumptions,
            "design_effect": joint.design_effect,
        }

    @property
    def _terms(self) -> list[str]:
        return model_of((self.whole or self).sample).terms.labels

    @property
    def heading(self) -> list[str]:
        """Lines that describe the data, and name the target, the terms and any assumption."""
        facts = self.facts
        unit, empty = ("strata", "empty") if self.sample.units == "strata" else ("people", "silent")
        size = f"{facts['strata']:,} {unit}, {facts['empty_share']:.1%} {empty}"
        if np.ptp(self.sample.target.weights) > 0:
            size += f" (holding {facts['empty_population_share']:.1%} of the population)"
        lines = [
            facts["name"],
            f"{size}; {facts['observations']:,} observations; {facts['model']}",
            f"Target: {facts['target']}",
            *specification_lines(facts),
        ]
        if facts["design_effect"] is not None:
            scope = "" if self.whole is None else ", over all domains"
            lines.append(f"Survey design effect{scope}: {facts['design_effect']:.2f}")
        return [line for line in lines if line]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, not used or counted as non-response."""
        notes, sample = list(self.sample.notes), self.sample
        if sample.spec.by and sample.spec.covariates == () and 1 < len(self._labels) < len(sample):
            notes.append(
                f"Not among the terms: {', '.join(map(str, sample.spec.by))}. So the model-based "
                "rows shrink each domain toward the others, and their intervals may be too short."
            )
        return tuple(notes)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """Evidence on whether each computation finished, as plain values."""
        return {
            row: {**fit.diagnostics, "converged": bool(fit.converged)}
            for row, fit in self.fits.items()
            if fit.diagnostics or not fit.converged
        }

    @property
    def converged(self) -> bool:
        """Whether every row's computation finished. The paper's EM is not expected to."""
        return all(fit.finished for fit in self.fits.values())

    @property
    def failed(self) -> list[str]:
        """The rows whose function raised an error, which is in their remark."""
        missing = (self.whole or self).table["estimate"].isna()
        return [row for row, fit in self.fits.items() if missing[row] and not fit.finished]

    @property
    def _counts(self) -> dict[str, Any]:
        """The columns that `domain_table` has beyond `table`, for the whole data."""
        observations = int(self.sample.trials.sum())
        return {
            "strata": len(self.sample),
            "observations": observations,
            "raw_proportion": float(self.sample.totals.sum()) / (observations or np.nan),
        }

    def ladder(self, estimator: str | None = None, *, floors: bool = True) -> pd.DataFrame:
        """Return the "estimate", "low" and "high" under each assumption, weakest first.

        The rungs are Manski's bounds, a range of odds ratios, ignorable response within strata,
        and up to two floors on the relative response rate that the data allow. Each interval lies
        within the one before.

        Parameters
        ----------
        estimator
            A row of the table. The default is `leading`.
        floors
            False leaves out the floors, which are the only rungs that need a new fit.
        """
        row = self.find_row(estimator)
        if floors and row in self.ladders:
            return self.ladders[row]
        rungs = self._rungs(self._fitted_row(row), self.whole is not None, floors)
        table = self._own_table(list(rungs.values()), pd.Index(list(rungs), name="assumption"))
        if floors:
            self.ladders[row] = table
        return table

    @property
    def shown_ladder(self) -> pd.DataFrame | None:
        """The leading row's `ladder` as far as it needs no new fit, or None if it has none."""
        if self._is_bare(self.leading):
            return None
        table = self.ladder(floors=self.leading in self.ladders).dropna()
        return table if len(table) > 1 else None

    def domain_ladder(self, estimator: str | None = None) -> pd.DataFrame:
        """Return every domain's `ladder` in one table."""
        labels = self._domain_labels()
        rungs = self._rungs(self._fitted_row(estimator), True, True)
        return stacked(labels, {name: rung._asdict() for name, rung in rungs.items()}, "assumption")

    def interval(self, confidence_level: float = 0.95, estimator: str | None = None) -> Estimate:
        """Return a row, by default `leading`, at any confidence level."""
        check_level(confidence_level)
        joint, row = self.whole or self, self.find_row(estimator)
        summary = joint.fits[row].summarise(joint._target(self.whole is not None), confidence_level)
        estimate, low, high = (float(column[self._number]) for column in summary)
        return Estimate(low, high, confidence_level, estimate)

    def odds_ratio_curve(
        self, estimator: str | None = None, ratios: ArrayLike = CURVE_RATIOS
    ) -> pd.DataFrame:
        """Return the "estimate", "low" and "high" at some odds ratios, by default a wide range."""
        index = pd.Index(np.atleast_1d(np.asarray(ratios, dtype=float)), name="odds_ratio")
        if not np.all((index > 0) & (index < np.inf)):
            raise ValueError(f"ratios must be positive and finite; got {ratios!r}")
        curve = self._curve(self._fitted_row(estimator), self.whole is not None, "both", index)
        return self._own_table(curve, index)

    def tipping_point(self, value: float, estimator: str | None = None) -> Estimate:
        """Return the `odds_ratio` at which the estimate would be `value`.

        From `low` to `high` the interval would hold the value. 0 or infinity means that no odds
        ratio moves the estimate, or that end, so far. `estimator` is a row, by default `leading`.
        """
        return self._tipping_point(value, estimator, "both")

    def domain_tipping_points(self, value: float, estimator: str | None = None) -> pd.DataFrame:
        """Return every domain's `tipping_point`, as "estimate", "low" and "high"."""
        return self._tipping_table(value, estimator, "both")

    def _tipping_table(self, value: float, estimator: str | None, arm: str) -> pd.DataFrame:
        index = pd.Index(self._domain_labels(), name="domain", tupleize_cols=False)
        return pd.DataFrame(self._tipping(value, estimator, True, arm)._asdict(), index)

    def _tipping_point(self, value: float, estimator: str | None, arm: str) -> Estimate:
        points = self._tipping(value, estimator, self.whole is not None, arm)
        estimate, low, high = (float(column[self._number]) for column in points)
        return Estimate(low, high, self.confidence_level, estimate)

    def _tipping(self, value: float, estimator: str | None, by_domain: bool, arm: str) -> Summary:
        if not (isinstance(value, Real) and np.isfinite(value)):
            raise ValueError(f"a tipping point needs a finite number to reach; got {value!r}")
        curve = np.array(self._curve(self._fitted_row(estimator), by_domain, arm, CURVE_RATIOS))
        # The high end is the first to rise to the value, and the low end the last.
        return Summary(*(crossings(curve[:, column], value) for column in (0, 2, 1)))

    def _curve(self, row: str, by_domain: bool, arm: str, ratios: Any) -> list[Summary]:
        if self.sample.units != "strata":
            raise ValueError(f"an odds ratio needs Strata, not {self.sample.model}")
        if not self.sample.binary:
            raise ValueError(
                "odds ratios and tipping points have no meaning for a number or a lead"
            )
        joint = self.whole or self
        points = ((joint.fits[row], by_domain, (ratio, ratio), arm) for ratio in ratios.tolist())
        return [joint._remembered(point, partial(joint._assuming, *point)) for point in points]

    def _rungs(self, row: str, by_domain: bool, floors: bool) -> dict[str, Summary]:
        joint = self.whole or self

        def rung(odds_ratio: OddsRatios, floor: float) -> Summary | None:
            fit = joint._remembered(("floor", row, floor), partial(joint._floored, row, floor))
            return None if fit is None else joint._assuming(fit, by_domain, odds_ratio, "both")

        key = "ladder", row, by_domain, floors
        return joint._remembered(key, lambda: climb(joint.sample, rung, floors=floors))

    def _floored(self, row: str, floor: float) -> Fit | None:
        """Return a row's fit under a floor on the relative rate, if it and the data allow one."""
        try:
            return self.fits[row].assuming(min_relative_rate=floor) if floor else self.fits[row]
        except NoMixtureFitsError:
            return None

    def _assuming(self, fit: Any, by_domain: bool, odds_ratio: OddsRatios, arm: str) -> Summary:
        """Return a fit's summary under these odds ratios in place of those in force."""
        target = self._target(by_domain).replace(odds_ratio=odds_ratio)
        return fit.summarise(target, self.confidence_level)

    def _target(self, by_domain: bool) -> Target:
        return self.domain_target if by_domain else self.sample.target

    @cached_property
    def domain_target(self) -> Target:
        """The target in each of the domains, for a fit's `summarise`."""
        if (found := find_domains(self.sample)) is None or self.domain_rows is None:
            raise ValueError("this result has no jointly fitted domains; pass by= to get them")
        return self.sample.target.replace(domains=found[0])

    def _is_bare(self, row: str) -> bool:
        """Whether a row is numbers alone, which hold only under the assumptions in force."""
        return isinstance(self.fits[row], ReportedFit)

    def _domain_labels(self) -> list[Hashable]:
        if self.domain_rows is None or not self.sample.spec.by:
            raise ValueError("this result has no jointly fitted domains; pass by= to get them")
        return self._labels

    @cached_property
    def _number(self) -> int:
        """This result's place among the domains of the fit that it reads."""
        return 0 if self.whole is None else self.whole._labels.index(self.label)

    def _own_table(self, summaries: list[Summary], index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(np.array(summaries)[..., self._number], index, COLUMNS[:3])

    def find_row(self, estimator: str | None) -> str:
        """Return the row that a keyword `estimator` means: itself, or `leading` for None."""
        if estimator is not None and estimator not in self.table.index:
            raise ValueError(f"estimator must be among {list(self.table.index)}; got {estimator!r}")
        return self.leading if estimator is None else estimator

    def _fitted_row(self, estimator: str | None) -> str:
        if self._is_bare(row := self.find_row(estimator)):
            raise ValueError(
                f"the row {row!r} has no fit to the sample, so its assumptions cannot be varied; "
                "use a row such as 'gmle', or have its function return a fit"
            )
        return row

    @cached_property
    def _memory(self) -> dict[Hashable, Any]:
        return {}

    def _remembered[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values."""
        return {
            "data": self.facts,
            "estimates": self.table.to_dict("index"),
            "confidence_level": self.confidence_level,
            "diagnostics": self.diagnostics,
            "converged": self.converged,
            "misfits": list(self.misfits),
            "notes": list(self.notes),
            "seed": self.seed,
            "version": __version__,
            "domains": self._domain_dicts(),
        }

    def _domain_dicts(self) -> list[dict[str, Any]]:
        if self.domain_rows is None:
            return []
        rows = self.table.index.tolist()
        counts = self.domain_rows.drop(columns=COLUMNS).iloc[:: len(rows)].to_dict("records")
        estimates = iter(self.domain_rows[COLUMNS].to_dict("records"))
        return [
            {"domain": str(label), "data": data, "estimates": {r: next(estimates) for r in rows}}
            for label, data in zip(self._labels, counts, strict=True)
        ]

    def to_json(self) -> str:
        """Return `to_dict` as strict JSON, in which a number that is not finite is null."""
        return strict_json(self.to_dict())

    def to_csv(self) -> str:
        """Return `full_table` as CSV in which no label can act as a spreadsheet formula."""
        from gmle_ppl.report.tables import safe_csv

        return safe_csv(self.full_table)

    def to_html(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        outcome: str | None = None,
        leading: str | None = None,
        tipping_point: float | None = None,
    ) -> str:
        """Return a self-contained report, and write it to `path` if one is given.

        The report fits nothing, so its ladder has floors only if `ladder` has been called.

        Parameters
        ----------
        title
            The page's heading. The default names the outcome and the domains.
        outcome
            What a success is, in the reader's words, such as "voted".
        leading
            The row that gives the answer, the domains and the assumptions.
        tipping_point
            A value whose tipping point to show. A contrast's default is no effect.
        """
        from gmle_ppl.comparison.findings import Findings
        from gmle_ppl.report.page import render_page

        if path is not None:
            check_writable(path)
        page = render_page(Findings.of(self.led_by(leading), tipping_point), title, outcome)
        if path is not None:
            write_atomically(path, page.encode())
        return page

    def save(self, path: FilePath) -> None:
        """Write everything, trace included, to one netCDF file that `load` opens."""
        from gmle_ppl.saving import save

        save(self, path)

    def __repr__(self) -> str:
        from gmle_ppl.report.tables import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from gmle_ppl.report.page import render_summary

        return render_summary(self)
