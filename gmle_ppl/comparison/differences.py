"""A result's domains, and how they compare: their differences and their ranks."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import blas, cholesky
from scipy.special import stdtr, stdtrit

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.baselines.direct import DirectFit, quotient
from gmle_ppl.baselines.naive import CollapseFit
from gmle_ppl.comparison.measures import (
    MEASURES,
    EndsAt,
    Measure,
    combined_ends,
    find_measure,
    quantile_ends,
)
from gmle_ppl.data.survey import Columns
from gmle_ppl.fit import Answer, Fit, Summary
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.interval import normal_deviate
from gmle_ppl.limits import refuse_above
from gmle_ppl.target import Target

MOST_COMPARED = 5000
"""The most domains that can be compared. Their covariance grows as the square of their number."""

_PAIRS_AT_ONCE = 1000
_DRAWS = 1000
# Domains that add up to a known total have a singular correlation.
_RIDGE = 1e-8
_DIFFERENCE = MEASURES["difference"]


class Domains(Mapping[Hashable, Any]):
    """Each domain's own result by its label, and the comparisons between them."""

    def __init__(
        self, result: Any, labels: list[Hashable], view: Callable[[int, Hashable], Any]
    ) -> None:
        self._result, self._view = result, view
        self._numbers = {label: number for number, label in enumerate(labels)}
        self._views: dict[Hashable, Any] = {}
        self._rows: dict[str, _Row] = {}

    def __getitem__(self, label: Hashable) -> Any:
        if label not in self._views:
            self._views[label] = self._view(self._numbers[label], label)
        return self._views[label]

    def __contains__(self, label: object) -> bool:
        return label in self._numbers

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<Results for {len(self):,} domains, by label>"

    def difference(
        self, a: Hashable, b: Hashable = None, *, measure: str = "difference"
    ) -> pd.DataFrame:
        """Return one domain against another, or against the whole, in a table like `table`.

        `measure` is "difference", "ratio" or "odds_ratio", of `a` to `b`.
        """
        rows = {name: self._row(name) for name in self._result.table.index}
        first, second = self._number(a), len(self) if b is None else self._number(b)
        if first == second:
            raise ValueError(f"a difference needs two domains; got {a!r} twice")
        pair, function = (np.array([first]), np.array([second])), self._measure(measure)
        cells = [(*row.compare(function, *pair)[:, 0], row.remark) for row in rows.values()]
        return pd.DataFrame(cells, self._result.table.index, [*Summary._fields, "remark"])

    def differences(
        self, estimator: str | None = None, *, pairs: bool = False, measure: str = "difference"
    ) -> pd.DataFrame:
        """Return one row's `difference` of every domain from the whole, or of all their `pairs`.

        The intervals hold one at a time. The column "differs" allows for all the comparisons in
        the table, by Holm's method. `estimator` is by default the `leading` row.
        """
        row, function, index = self._row(estimator), self._measure(measure), self._index
        first, second = np.arange(len(self)), np.full(len(self), len(self))
        if pairs:
            first, second = np.triu_indices(len(self), 1)
            index = pd.MultiIndex([index, index], [first, second], names=["domain", "against"])
        gaps = row.compare(_DIFFERENCE, first, second)
        found = gaps if function is _DIFFERENCE else row.compare(function, first, second)
        differs = _holm(row.p_values(gaps, first, second), 1 - row.level)
        return pd.DataFrame(found.T, index, Summary._fields).assign(differs=differs)

    def ranks(self, estimator: str | None = None) -> pd.DataFrame:
        """Return each domain's "rank", where 1 is the highest, with its "low" and "high" ends.

        Each interval holds for its own domain, and not for all at once. A domain without an
        estimate has no rank. `estimator` is by default the `leading` row.
        """
        row = self._row(estimator)
        rank = pd.Series(row.estimates[:-1]).rank(method="min", ascending=False).to_numpy()
        low, high = row.rank_ends(self._result.seed)
        columns = {"rank": rank, "low": np.minimum(low, rank), "high": np.maximum(high, rank)}
        return pd.DataFrame(columns, self._index).astype("Int64")

    @property
    def _index(self) -> pd.Index:
        return pd.Index(list(self), name="domain", tupleize_cols=False)

    def _measure(self, name: str) -> Measure:
        measure = find_measure(name)
        if name == "odds_ratio" and self._result.value_range != measure.domain:
            raise ValueError("measure='odds_ratio' has no meaning for a number, lead or contrast")
        return measure

    def _number(self, label: Hashable) -> int:
        if label not in self:
            raise ValueError(f"there is no domain {label!r}; the first are {list(self)[:10]}")
        return self._numbers[label]

    def _row(self, estimator: str | None) -> "_Row":
        result, target = self._result, self._result.domain_target
        refuse_above(len(self), MOST_COMPARED, "domains to compare")
        if (name := result.find_row(estimator)) not in self._rows:
            pooled = next(iter(result.arms.values()), result).fits[name].pools_strata
            self._rows[name] = _Row(result.fits[name], target, result.confidence_level, pooled)
        return self._rows[name]


@dataclass(frozen=True, eq=False)
class _Joint:
    """A fit's answers at one odds ratio, for the domains and then for the whole."""

    parts: Answer
    whole: Answer
    shares: FloatArray
    level: float

    @cached_property
    def estimates(self) -> FloatArray:
        return np.append(self.parts.estimates, self.whole.estimates)

    @cached_property
    def ends(self) -> FloatArray:
        return np.hstack([self.parts.ends(self.level), self.whole.ends(self.level)])

    @cached_property
    def draws(self) -> FloatArray | None:
        if self.parts.draws is None:
            return None
        # The whole's own draws need not share the strata's own errors with these.
        draws = np.concatenate(self.parts.draws)
        whole = self.whole.estimates + (draws - self.parts.estimates) @ self.shares
        return np.column_stack([draws, whole])

    @cached_property
    def errors(self) -> FloatArray:
        own: Any = self.parts.covariance, self.whole.covariance
        return np.sqrt(np.append(own[0].diagonal(), own[1]).clip(0))

    @cached_property
    def correlation(self) -> FloatArray | None:
        if self.parts.covariance is None:
            return None
        fit, ratio = self.parts.fit, self.parts.odds_ratio
        totals = [fit.design_totals(each.target, ratio) for each in (self.parts, self.whole)]
        if totals[0] is not None and fit.sample.survey and fit.sample.target.finite is None:
            # The domains' shares of the whole are estimates too, which only the design can show.
            both = Columns.of(sparse.hstack(totals))
            joint = fit.sample.survey.covariance(both, both, whole=True)
            joint = np.nan_to_num(joint, posinf=0, neginf=0)
        else:
            parts = np.nan_to_num(self.parts.covariance, posinf=0, neginf=0)
            cross = parts @ self.shares
            joint = np.block([[parts, cross[:, None]], [cross, cross @ self.shares]])
        inverse = quotient(np.array(1.0), np.sqrt(joint.diagonal().clip(0)), 0.0)
        joint *= inverse
        joint *= inverse[:, None]
        np.fill_diagonal(joint, 1)
        return joint

    def ends_at(self, entries: IntArray, shift: FloatArray | float = 0.0) -> EndsAt:
        """Return some entries' intervals as they grow in a straight line with z."""
        estimates, ends = self.estimates[entries] + shift, self.ends[:, None, entries] + shift
        bounds = self.parts.fit.value_range
        return lambda fractions: (estimates + fractions * (ends - estimates)).clip(*bounds)


class _Row:
    """One fit's domains, numbered from 0, and the whole, which has the next number.

    Within a range of odds ratios each domain may have its own. So a comparison is least with its
    first domain at the `least` ratio and all the others at the `greatest`.
    """

    def __init__(self, fit: Fit, target: Target, level: float, pooled: bool) -> None:
        whole, self.level, self._pooled = target.replace(domains=None), level, pooled
        weights = target.total(_weights_in_whole(fit, whole))
        self._shares, (low, high) = weights / weights.sum(), target.odds_ratio
        ratios = low, target.central_odds_ratio, high
        self.estimates = np.hstack([fit.answer(t, ratios[1]).estimates for t in (target, whole)])
        fit = interval_source(fit)
        joints = {
            r: _Joint(fit.answer(target, r), fit.answer(whole, r), self._shares, level)
            for r in ratios
        }
        self.least, self.central, self.greatest = (joints[ratio] for ratio in ratios)
        self._freedom = np.append(fit.degrees_of_freedom(target), fit.degrees_of_freedom(whole))

    @property
    def remark(self) -> str:
        """Say where the intervals come from."""
        if self.least.draws is not None:
            return "from the draws"
        if self.least.correlation is None:
            return "no interval, since the row has no draws or covariance"
        return "from the domains' covariance"

    @np.errstate(invalid="ignore")  # A contrast's ratio may be infinite, and then has no interval.
    def compare(self, measure: Measure, first: IntArray, second: IntArray) -> FloatArray:
        """Return the measure's estimates, lower ends and upper ends, for pairs of entries."""
        found = np.empty((3, first.size))
        found[0] = measure(self.estimates[first], self.estimates[second])
        for start in range(0, first.size, _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            found[1:, part] = self._ends(measure, first[part], second[part], self.least)
            if self.greatest is not self.least:
                found[2, part] = self._ends(measure, first[part], second[part], self.greatest)[1]
        estimate, low, high = found
        np.copyto(low, estimate, where=estimate < low)
        np.copyto(high, estimate, where=estimate > high)
        return found

    def _ends(self, measure: Measure, a: IntArray, b: IntArray, ours: _Joint) -> FloatArray:
        theirs = self.greatest if ours is self.least else self.least
        # The whole holds the first domain too, at that domain's own odds ratio.
        held = self._shares[a] * (b == self._shares.size)
        if ours.draws is not None and theirs.draws is not None:
            others = theirs.draws[:, b] + held * (ours.draws[:, a] - theirs.draws[:, a])
            return quantile_ends(measure(ours.draws[:, a], others), self.level)
        if ours.correlation is None:
            return np.full((2, a.size), np.nan)
        shift, correlation = held * (ours.estimates - theirs.estimates)[a], ours.correlation[a, b]
        ends = combined_ends(measure, ours.ends_at(a), theirs.ends_at(b, shift), correlation)
        if measure is not _DIFFERENCE or self._freedom[-1] == np.inf:
            return ends
        # A variance from the design alone gets the survey's usual interval, unless it is 0.
        x, y = ours.errors[a], theirs.errors[b]
        error = np.sqrt((x**2 + y**2 - 2 * correlation * x * y).clip(0))
        margin = stdtrit(self._pair_freedom(a, b), (1 + self.level) / 2) * error
        usual = ours.estimates[a] - theirs.estimates[b] - shift + np.array([-margin, margin])
        return np.where(np.isclose(x * y, 0, atol=1e-8 * (x + y) ** 2), ends, usual)

    def _pair_freedom(self, a: IntArray, b: IntArray) -> FloatArray | float:
        """Return Satterthwaite's degrees of freedom, but no more than the whole design has."""
        if (most := self._freedom[-1]) == np.inf:
            return np.inf
        x, y = self.central.errors[a] ** 2, self.central.errors[b] ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.fmin((x + y) ** 2 / (x**2 / self._freedom[a] + y**2 / self._freedom[b]), most)

    def p_values(self, gaps: FloatArray, a: IntArray, b: IntArray) -> FloatArray:
        """Return the two-sided p-value that each difference's interval implies, or NaN."""
        estimate, low, high = gaps
        freedom = self._pair_freedom(a, b)
        margin = np.where(estimate > 0, estimate - low, high - estimate)
        deviate = stdtrit(freedom, (1 + self.level) / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(freedom, -deviate * np.abs(estimate / margin))

    @np.errstate(invalid="ignore")
    def rank_ends(self, seed: int) -> FloatArray:
        """Return the best and the worst rank of each domain, among those with an estimate."""
        ranked = np.flatnonzero(~np.isnan(self.estimates[:-1]))
        ends = np.full((2, self._shares.size), np.nan)
        if self.least.draws is not None and self.greatest.draws is not None:
            drawn = self.least.draws[:, ranked], self.greatest.draws[:, ranked]
        elif self.least.correlation is None or not ranked.size:
            return ends
        elif self._pooled:
            drawn = self._simulated(ranked, self.least.correlation, seed)
        else:
            # Estimates that are not pooled lie further apart than the truth, and so would draws
            # around them. A domain is known to be only below those that are clearly above it.
            a, b = (ranked[each] for each in np.triu_indices(ranked.size, 1))
            _, low, high = self.compare(_DIFFERENCE, a, b)
            higher, lower = np.append(a[low > 0], b[high < 0]), np.append(b[low > 0], a[high < 0])
            ends[0] = 1 + np.bincount(lower, minlength=ends.shape[1])
            ends[1] = ranked.size - np.bincount(higher, minlength=ends.shape[1])
            return ends
        best = _ranks(drawn[1], drawn[0])
        worst = best if self.greatest is self.least else _ranks(drawn[0], drawn[1])
        ends[:, ranked] = quantile_ends(best, self.level)[0], quantile_ends(worst, self.level)[1]
        return ends

    def _simulated(
        self, ranked: IntArray, correlation: FloatArray, seed: int
    ) -> tuple[FloatArray, FloatArray]:
        """Draw at the least and greatest odds ratios, with this correlation and the intervals."""
        matrix = correlation[np.ix_(ranked, ranked)]
        np.fill_diagonal(matrix, 1 + _RIDGE)
        factor = cholesky(matrix.T, lower=True, overwrite_a=True)
        noise = np.random.default_rng(seed).standard_normal((_DRAWS, ranked.size))
        fractions = blas.dtrmm(1 / normal_deviate(self.level), factor, noise.T, lower=True).T
        drawn: dict[_Joint, Any] = {
            joint: np.where(fractions < 0, *joint.ends_at(ranked)(np.abs(fractions)))
            for joint in {self.least, self.greatest}
        }
        return drawn[self.least], drawn[self.greatest]


@singledispatch
def interval_source(fit: Fit) -> Fit:
    """Return the fit whose intervals a row shows, stretched to hold the row's own estimates."""
    return fit


@interval_source.register
def _(fit: GMLEFit) -> Fit:
    return fit if fit.method == "anchored" else GMLEFit.of_space(fit.space)


def _weights_in_whole(fit: Fit, whole: Target) -> FloatArray:
    """Return the weight of each stratum in a fit's estimate for the whole."""
    if isinstance(fit, CollapseFit):
        return fit.sample.trials.astype(float)
    return fit.stratum_weights(whole) if isinstance(fit, DirectFit) else whole.shares


def _ranks(own: FloatArray, others: FloatArray) -> FloatArray:
    """Rank each domain's `own` draw among the `others`' draws of the same number."""
    not_above = np.empty(own.shape)
    # Searching in order is several times quicker.
    for found, ours, theirs in zip(not_above, own, np.sort(others), strict=True):
        order = ours.argsort()
        found[order] = theirs.searchsorted(ours[order], "right")
    return 1 + own.shape[1] - not_above - (others > own)


def _holm(p_values: FloatArray, alpha: float) -> np.ndarray:
    """Return which hypotheses are rejected, with a chance `alpha` of any false rejection."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    rejected = np.zeros(p_values.size, bool)
    rejected[order] = np.cumprod(p_values[order] * np.arange(order.size, 0, -1) <= alpha)
    return rejected
