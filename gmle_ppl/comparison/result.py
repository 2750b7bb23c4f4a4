"""What a comparison and a contrast share: a table, domains, and analyses of the assumptions."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmle_ppl._types import Seed
from gmle_ppl._version import __version__
from gmle_ppl.comparison.domains import DomainViews, stacked
from gmle_ppl.comparison.ladder import OddsRatios, climb
from gmle_ppl.comparison.registry import ESTIMATORS, OWN_DESCRIPTION, Estimator
from gmle_ppl.comparison.tipping import CURVE_RATIOS, crossings
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Summary
from gmle_ppl.interval import Estimate, check_level

COLUMNS = ["estimate", "low", "high", "remark"]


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseResult(ABC):
    """Estimates by several methods.

    Attributes
    ----------
    table
        A row for each estimator, with its "estimate", "low", "high" and "remark".
    confidence_level
        Of every interval.
    seed
        Pass it as `rng` to get the same result again.
    domain_rows
        `domain_table`, or None without domains.
    ladders
        Each row's `ladder`, once it has been computed.
    whole, label
        For one domain, the result that it is part of, and its label there.
    preferred
        The row that `led_by` chose, if any.
    """

    table: pd.DataFrame
    confidence_level: float
    seed: int
    domain_rows: pd.DataFrame | None = None
    ladders: dict[str, pd.DataFrame] = field(default_factory=dict)
    whole: Self | None = None
    label: Hashable = None
    preferred: str | None = None

    if TYPE_CHECKING:
        # A comparison has these as fields, and a contrast takes them from its arms.
        @property
        def methods(self) -> Mapping[str, str]: ...
        @property
        def misfits(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def heading(self) -> list[str]:
        """Lines that describe the data, and name the target, the terms and any assumption."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What was left out, not used or counted as non-response."""

    @property
    @abstractmethod
    def assumptions(self) -> list[str]:
        """The stated assumptions on response that are in force, in words."""

    @property
    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The heading's content, as plain values."""

    @property
    @abstractmethod
    def diagnostics(self) -> dict[str, Any]:
        """Evidence on whether each computation finished, as plain values."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether every row's computation finished. The paper's EM is not expected to."""

    @property
    @abstractmethod
    def failed(self) -> list[str]:
        """The rows whose function raised an error, which is in their remark."""

    @property
    @abstractmethod
    def _sample(self) -> Sample:
        """The data, or those of one arm."""

    @property
    @abstractmethod
    def _counts(self) -> dict[str, Any]:
        """The columns that `domain_table` has beyond `table`, for the whole data."""

    @abstractmethod
    def _is_bare(self, row: str) -> bool:
        """Whether a row is numbers alone, which hold only under the assumptions in force."""

    @abstractmethod
    def _summary(
        self, row: str, by_domain: bool, odds_ratio: OddsRatios, floor: float
    ) -> Summary | None:
        """Return a row under other assumptions, or None if it cannot take that relative floor."""

    @abstractmethod
    def _at_level(self, row: str, by_domain: bool, confidence_level: float) -> Summary:
        """Return a row under the assumptions in force."""

    @abstractmethod
    def _tilted(self, row: str, by_domain: bool, odds_ratio: float, arm: str) -> Summary:
        """Return a row at one point of `odds_ratio_curve`."""

    @abstractmethod
    def _view(self, number: int, **shared: Any) -> Self:
        """Return one domain's result, given the fields that every result has."""

    def _estimator(self, row: str) -> Estimator | None:
        return ESTIMATORS.get(self.methods[row])

    def describe(self, row: str) -> str:
        """Return a sentence on a row's method."""
        return getattr(self._estimator(row), "description", OWN_DESCRIPTION)

    def colour(self, row: str) -> str | None:
        """Return a row's colour in plots, or None for an estimator of the user's."""
        return getattr(self._estimator(row), "colour", None)

    @property
    def leading(self) -> str:
        """The row to quote: the GMLE, or else the posterior or MRP, or else the first to answer."""
        answered = [row for row in self.table.index if row not in self.failed] or self.table.index
        usual = max(answered, key=lambda row: getattr(self._estimator(row), "precedence", 0))
        return self.preferred or usual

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
        return " / ".join(map(str, self._sample.spec.by))

    @property
    def domain_table(self) -> pd.DataFrame:
        """The rows of every domain, with its numbers of strata and observations."""
        if self.domain_rows is None:
            raise ValueError("this result has no domains; pass by= to get them")
        return self.domain_rows

    @cached_property
    def _labels(self) -> list[Hashable]:
        if self.domain_rows is None:
            return []
        return self.domain_rows.index.get_level_values("domain")[:: len(self.table)].tolist()

    @cached_property
    def domains(self) -> Mapping[Hashable, Self | None]:
        """With `by`, each domain's own result, from the one joint fit."""
        return DomainViews(self._labels, self._domain)

    def _domain(self, number: int, label: Hashable) -> Self:
        rows = len(self.table)
        table = self.domain_table.iloc[number * rows : (number + 1) * rows]
        table = table[COLUMNS].set_axis(self.table.index)
        return self._view(
            number, table=table, domain_rows=None, ladders={}, whole=self, label=label
        )

    @property
    def full_table(self) -> pd.DataFrame:
        """Every row of the result, as CSV output holds them."""
        if self.domain_rows is None:
            return self.table
        overall = pd.concat({"(all)": self.table.assign(**self._counts)}, names=["domain"])
        return pd.concat([overall, self.domain_rows])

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
        row = self._row(estimator)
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
        joint, row = self.whole or self, self._row(estimator)
        summary = joint._at_level(row, self.whole is not None, confidence_level)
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
        if not isinstance(self._sample, Strata):
            raise ValueError(f"an odds ratio needs Strata, not {self._sample.model}")
        joint = self.whole or self
        points = ((row, by_domain, ratio, arm) for ratio in ratios.tolist())
        return [joint._remembered(point, partial(joint._tilted, *point)) for point in points]

    def _rungs(self, row: str, by_domain: bool, floors: bool) -> dict[str, Summary]:
        joint = self.whole or self
        return joint._remembered(
            ("ladder", row, by_domain, floors),
            lambda: climb(
                joint._sample, lambda *rung: joint._summary(row, by_domain, *rung), floors=floors
            ),
        )

    def _domain_labels(self) -> list[Hashable]:
        if self.domain_rows is None or not self._sample.spec.by:
            raise ValueError("this result has no jointly fitted domains; pass by= to get them")
        return self._labels

    @cached_property
    def _number(self) -> int:
        """This result's place among the domains of the fit that it reads."""
        return 0 if self.whole is None else self.whole._labels.index(self.label)

    def _own_table(self, summaries: list[Summary], index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(np.array(summaries)[..., self._number], index, COLUMNS[:3])

    def _row(self, estimator: str | None) -> str:
        if estimator is not None and estimator not in self.table.index:
            raise ValueError(f"estimator must be among {list(self.table.index)}; got {estimator!r}")
        return self.leading if estimator is None else estimator

    def _fitted_row(self, estimator: str | None) -> str:
        if self._is_bare(row := self._row(estimator)):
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
