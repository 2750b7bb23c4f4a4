"""Domains: parts of the strata, each answered from the one joint fit."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import Eta, FloatArray, IntArray
from gmle_ppl.data.keys import find_key, number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Answer, Fit
from gmle_ppl.grouping import group_index
from gmle_ppl.interval import Estimate
from gmle_ppl.limits import MAX_DOMAINS, refuse_above
from gmle_ppl.target import Target

# What describes the joint fit, and so is the same for all its domains.
_JOINT = ("log_likelihood", "gap", "method", "problems")


def with_domains(sample: Any, by: Any) -> Any:
    """Return the sample with `by` in its specification, as a new key if it names none."""
    if by is None:
        return sample
    if sample.units != "strata":
        raise ValueError("by needs Strata; for Attempts, compare each group's own sample")
    names = [by] if isinstance(by, str) else by
    if (
        isinstance(names, list | tuple)
        and names
        and all(isinstance(name, str) for name in names)
        and (isinstance(by, str) or len(by) != len(sample) or set(by) <= set(sample.keys))
    ):
        return sample.specify(
            by=tuple(dict.fromkeys(find_key(sample.keys, n, "by") for n in names))
        )
    values = in_stratum_order(by, sample, "by") if isinstance(by, pd.Series) else by
    if isinstance(values, set | Mapping) or np.shape(values) != (len(sample),):
        raise ValueError(
            f"by needs one value for each of the {len(sample):,} strata (those of size 0 are left "
            f"out); got shape {np.shape(values)}. Naming a column in keys avoids this."
        )
    named = isinstance(by, pd.Series | pd.Index) and isinstance(by.name, str) and by.name
    name = by.name if named else "domain"
    codes = number_levels(np.asarray(values, dtype=object))[0]
    while name in sample.keys:
        if np.array_equal(number_levels(sample.keys[name])[0], codes) and all(
            pd.Series(sample.keys[name]).astype(str) == pd.Series(values).astype(str)
        ):
            return sample.specify(by=(name,))
        name += "_"
    return sample.replace(keys={**sample.keys, name: values}).specify(by=(name,))


def in_stratum_order(by: pd.Series, strata: Any, what: str) -> Any:
    """Return a Series's values in the order of the strata, by their index or their labels."""
    index = strata.index
    if index is not None and by.index.equals(pd.Index(index)):
        return by.to_numpy()
    orders = []
    if by.index.is_unique:
        names = [names for names in (index, strata.labels) if names is not None]
        orders = [by.index.get_indexer(pd.Index(each)) for each in names]
        orders = [order for order in orders if order.min() >= 0]
        in_place = by.index.equals(pd.RangeIndex(len(strata)))
        if index is None and in_place:
            orders.append(np.arange(len(strata)))
    if not orders or not all(
        by.iloc[order].array.equals(by.iloc[orders[0]].array) for order in orders
    ):
        raise ValueError(
            f"{what} is a Series whose index does not say which stratum each value belongs to. Use "
            "its to_numpy() if the values are in the order of the strata"
        )
    return by.to_numpy()[orders[0]]


def find_domains(sample: Sample) -> tuple[IntArray, list[Hashable]] | None:
    """Return each stratum's domain and the domains' labels, or None without `by`."""
    if not sample.spec.by:
        return None
    coded = [number_levels(sample.keys[name]) for name in sample.spec.by]
    codes, labels = coded[0]
    if len(coded) > 1:
        codes = group_index([codes for codes, _ in coded])
        refuse_above(int(codes.max()) + 1, MAX_DOMAINS, "domains")
        first = np.unique(codes, return_index=True)[1]
        parts = [[levels[each[unit]] for each, levels in coded] for unit in first]
        labels = [" / ".join(map(str, part)) for part in parts]
        # Quotes tell ("x / y", "z") from ("x", "y / z").
        uses = Counter(labels)
        labels = [
            label if uses[label] == 1 else " / ".join(map(repr, part))
            for label, part in zip(labels, parts, strict=True)
        ]
    refuse_above(len(labels), MAX_DOMAINS, "domains")
    return codes, labels


def stacked(
    labels: Sequence[Hashable], rows: Mapping[str, Mapping[str, Any]], level: str = "estimator"
) -> pd.DataFrame:
    """Return one table, by domain and then by row, from each row's columns of domains' values."""
    index = pd.MultiIndex(
        [pd.Index(labels, tupleize_cols=False), list(rows)],
        np.indices((len(labels), len(rows))).reshape(2, -1),
        names=["domain", level],
    )
    names = next(iter(rows.values()))
    columns = {n: np.stack([row[n] for row in rows.values()], axis=1).ravel() for n in names}
    return pd.DataFrame(columns, index)


class DomainFit(Fit):
    """The `whole` fit, answering for the strata at some `rows`, which make up `sample`."""

    def __init__(self, whole: Fit, rows: IntArray, sample: Sample) -> None:
        self.whole, self.rows, self.sample, self.remark = whole, rows, sample, whole.remark
        self.trace, self.prior, self.pools_strata = whole.trace, whole.prior, whole.pools_strata

    @property
    def mixing(self) -> Any:
        return self.whole.mixing

    def _lifted(self, target: Target) -> Target:
        """The same target among all the strata. The others form a last domain."""
        codes = np.zeros(self.rows.size, np.int64) if target.domains is None else target.domains
        joint = self.whole.sample.target
        weights = np.array(joint.weights)
        domains = np.full(weights.size, codes.max() + 1)
        weights[self.rows], domains[self.rows] = target.weights, codes
        return joint.replace(
            weights=weights,
            domains=domains,
            at_hand=target.at_hand,
            eta=target.eta,
            odds_ratio=target.odds_ratio,
        )

    @property
    def _own(self) -> slice:
        return slice(-1 if self.rows.size < len(self.whole.sample) else None)

    def answer(self, target: Target, odds_ratio: float) -> Answer:
        return replace(self.whole.answer(self._lifted(target), odds_ratio), domains=self._own)

    def estimates(self, target: Target, odds_ratio: float) -> FloatArray:
        return self.whole.estimates(self._lifted(target), odds_ratio)[self._own]

    def ends(
        self, target: Target, odds_ratio: float, confidence_level: float
    ) -> tuple[FloatArray, FloatArray]:
        low, high = self.whole.ends(self._lifted(target), odds_ratio, confidence_level)
        return low[self._own], high[self._own]

    def target_draws(self, target: Target, odds_ratio: float) -> FloatArray | None:
        draws = self.whole.target_draws(self._lifted(target), odds_ratio)
        return None if draws is None else draws[..., self._own]

    def covariance(self, target: Target, odds_ratio: float) -> FloatArray | None:
        found = self.whole.covariance(self._lifted(target), odds_ratio)
        return None if found is None else found[self._own, self._own]

    def degrees_of_freedom(self, target: Target) -> FloatArray:
        return self.whole.degrees_of_freedom(self._lifted(target))[self._own]

    @property
    def value_range(self) -> tuple[float, float]:
        return self.whole.value_range

    @property
    def draws(self) -> FloatArray | None:
        """The domain's own mean p, chains by draws, or None if the fit has no draws."""
        target = self.sample.target
        draws = self.answer(target, target.central_odds_ratio).draws
        return None if draws is None else draws[..., 0]

    def confidence_interval(
        self, confidence_level: float = 0.95, *, eta: Eta | None = None
    ) -> Estimate:
        """Return `interval`, under the name that the whole fit gives it."""
        return self.interval(confidence_level, eta=eta)

    credible_interval = confidence_interval

    @property
    def converged(self) -> bool:
        return self.whole.converged

    @property
    def finished(self) -> bool:
        return self.whole.finished

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self.whole.diagnostics

    def effects(self) -> pd.DataFrame | None:
        return self.whole.effects()

    def __getattr__(self, name: str) -> Any:
        if name in _JOINT:
            return getattr(self.whole, name)
        raise AttributeError(f"a domain's fit has no {name!r}; the joint fit is its .whole")

    def __repr__(self) -> str:
        return f"<{self.sample.name}: {self.estimate:.4g}, from {self.whole!r}>"


def check_same_domains(treated: Sample, control: Sample) -> None:
    """Refuse aligned arms that put a stratum in different domains."""
    first, second = find_domains(treated), find_domains(control)
    if first is None and second is None:
        return
    if first is None or second is None or first[1] != second[1] or (first[0] != second[0]).any():
        raise ValueError("by must give each stratum the same domain in both arms")
