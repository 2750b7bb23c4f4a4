"""The result for an outcome with several categories: an ordinary comparison for each."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gmle_ppl._types import FloatArray
from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.baselines.direct import DirectFit
from gmle_ppl.comparison.chain import Chain, ChainFit
from gmle_ppl.comparison.registry import Estimator
from gmle_ppl.comparison.result import Comparison, strict_json
from gmle_ppl.comparison.running import run_estimators
from gmle_ppl.data.categories import CategoricalStrata
from gmle_ppl.model import model_of


class Categories(Mapping[Hashable, Comparison]):
    """Each category's own result by its label, and the difference of any two."""

    def __init__(self, sample: CategoricalStrata, parts: Mapping[Hashable, Comparison]) -> None:
        self._sample, self._parts = sample, parts

    def __getitem__(self, label: Hashable) -> Comparison:
        return self._parts[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"<Results for the categories {list(self)}, by label>"

    def difference(self, a: Hashable, b: Hashable) -> Comparison:
        """Return one category's share less another's, as a comparison with the same domains.

        A user's own estimator has no row, since it answers for one category at a time.
        """
        lead, rows = self._sample.lead(a, b), {}
        first, scores = self[a], self._sample.scores(a) - self._sample.scores(b)
        for row, fit in first.fits.items():
            if isinstance(fit, ChainFit):
                rows[row] = _from_chain(first.methods[row], fit.chain, scores)
            elif isinstance(fit, DirectFit) and first.methods[row]:
                rows[row] = Estimator(first.methods[row], partial(_direct, type(fit)))
        if not rows:
            raise ValueError("a difference of categories needs one of the package's own rows")
        result = run_estimators(lead, rows, first.confidence_level, first.seed, {"progress": False})
        return result.led_by(first.preferred if first.preferred in rows else None)


def _direct(kind: Any, sample: Any, rng: object) -> DirectFit:
    return kind(sample)


def _from_chain(name: str, chain: Chain, scores: FloatArray) -> Estimator:
    return Estimator(name, lambda sample, rng: ChainFit(sample, chain, scores))


@dataclass(frozen=True, eq=False, repr=False)
class CategoryComparison:
    """The shares of an outcome's categories by several methods. Made by `compare`.

    Attributes
    ----------
    sample
        The data, with the choices that were made in its `spec`.
    categories
        Each category's `Comparison` by its label. ``categories.difference(a, b)`` is one too.
    """

    sample: CategoricalStrata
    categories: Categories

    @classmethod
    def of(
        cls,
        sample: CategoricalStrata,
        estimators: Mapping[str, Estimator],
        confidence_level: float,
        seed: int,
        options: Mapping[str, Any],
    ) -> Self:
        """Fit the models to the chain of splits, and the other estimators to each category."""
        splits, chains = sample.splits(), {}
        views = {label: sample.category(label) for label in sample.answers.categories}
        _held = [model_of(split) for split in splits]  # Rows share a model while it is held.
        for row, estimator in estimators.items():
            if estimator.chained:
                own = {name: options[name] for name in estimator.options}
                streams = np.random.default_rng(seed).spawn(len(splits))
                fits = [estimator(*pair, **own) for pair in zip(splits, streams, strict=True)]
                chains[row] = Chain(fits, sample.groups, sample.counts.sum(axis=1).tolist())
        parts = {}
        for label, view in views.items():
            rows = dict(estimators) | {
                row: _from_chain(estimators[row].name, chain, sample.scores(label))
                for row, chain in chains.items()
            }
            parts[label] = run_estimators(view, rows, confidence_level, seed, options)
        return cls(sample, Categories(sample, parts))

    @property
    def first(self) -> Comparison:
        """The first category's result, which has the rows, domains, level and seed of them all."""
        return next(iter(self.categories.values()))

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, keys=pd.Index(list(self.categories)), names=["category"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each category and estimator, with its "estimate", "low" and "high"."""
        return self._stacked([part.table for part in self.categories.values()])

    @cached_property
    def domain_table(self) -> pd.DataFrame:
        """The same by category, domain and estimator."""
        return self._stacked([part.domain_table for part in self.categories.values()])

    @property
    def full_table(self) -> pd.DataFrame:
        """Every row of the result, as CSV output holds them."""
        return self._stacked([part.full_table for part in self.categories.values()])

    @property
    def leading(self) -> str:
        """The row to quote."""
        return self.first.leading

    def led_by(self, estimator: str | None) -> Self:
        """Return the same result with this row as `leading`. None changes nothing."""
        parts = {label: part.led_by(estimator) for label, part in self.categories.items()}
        return replace(self, categories=Categories(self.sample, parts))

    @property
    def heading(self) -> list[str]:
        """Lines that describe the data, and name the target, the terms and any assumption."""
        return [line for line in self.first.heading if not line.startswith("Survey design effect")]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, not used or counted as non-response."""
        return self.first.notes

    @property
    def misfits(self) -> tuple[str, ...]:
        """A sentence for each check on which the data contradict a model."""
        return tuple(dict.fromkeys(x for part in self.categories.values() for x in part.misfits))

    @property
    def converged(self) -> bool:
        """Whether every row's computation finished."""
        return all(part.converged for part in self.categories.values())

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values, with each category's own under "categories"."""
        parts = [{"category": str(c), **part.to_dict()} for c, part in self.categories.items()]
        return {"family": self.sample.family_name, "converged": self.converged, "categories": parts}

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
    ) -> str:
        """Return a report of stacked shares, and write it to any `path`. See `Comparison`."""
        from gmle_ppl.report.categories import render_categories

        if path is not None:
            check_writable(path)
        page = render_categories(self.led_by(leading), title, outcome)
        if path is not None:
            write_atomically(path, page.encode())
        return page

    def save(self, path: FilePath) -> None:
        """Write everything, traces included, to one netCDF file that `load` opens."""
        from gmle_ppl.saving import save

        save(self, path)

    def __repr__(self) -> str:
        from gmle_ppl.report.categories import categories_text

        return categories_text(self)
