"""Strata whose outcome is one of several categories, and the binary strata that follow."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.answers import AnsweredStrata
from gmle_ppl.data.numbers import NumericStrata
from gmle_ppl.data.specification import Specification
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey
from gmle_ppl.validation import read_only


class Split(Strata):
    """One category against the later ones. Its response is the whole K, as in every split.

    The outcome's trials are the people `remaining`, who chose no earlier category.
    """

    binary = False

    def __init__(self, remaining: ArrayLike, **options: Any) -> None:
        super().__init__(**options)
        self.remaining = read_only(np.array(remaining))

    @cached_property
    def outcome_counts(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return super().outcome_counts if self.survey else (self.successes, self.remaining)


class Lead(NumericStrata):
    """One category's share less another's: the mean of a score of 1, 0 or -1."""

    limits = (-1.0, 1.0)
    shared_variance = 0.0


class CategoricalStrata(AnsweredStrata):
    """Strata with a category for each person. ``read_strata(family="categorical")`` makes them."""

    @property
    def family_name(self) -> str:  # type: ignore[override]
        return "ordinal" if self.answers.ordered else "categorical"

    @cached_property
    def outcome_counts(self) -> NoReturn:
        raise ValueError(
            f"this needs one outcome, and family={self.family_name!r} has several. Use compare, "
            "or take one category with strata.category(name)"
        )

    @cached_property
    def unit_weight(self) -> FloatArray:
        """Effective counts depend on the outcome, so each category and split finds its own."""
        return np.ones(len(self))

    def specify(self, **choices: Any) -> Self:
        spec = self.category(self.answers.categories[0]).specify(**choices).spec
        self.check_specification(spec)
        return self._with(spec=spec)

    def check_specification(self, spec: Specification) -> None:
        if spec.odds_ratio != (1, 1):
            raise ValueError(
                f"odds_ratio has no meaning for family={self.family_name!r}, whose shares must add "
                "to 1. Each category's own result has a ladder and a tipping point"
            )

    def position(self, name: Hashable) -> int:
        """Return a category's place among them all."""
        if name not in (names := self.answers.categories):
            raise ValueError(f"there is no category {name!r}; they are {list(names)}")
        return names.index(name)

    @cached_property
    def counts(self) -> IntArray:
        """The people who chose each category, categories by strata."""
        return self._table(self.answers.people).astype(np.int64)

    def _table(self, amounts: NDArray[Any]) -> FloatArray:
        answers, shape = self.answers, (len(self.answers.categories), len(self))
        cell = answers.value * len(self) + answers.stratum
        return np.bincount(cell, amounts, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The categories' positions, in the order of splitting: their own, or the commonest first.

        Ties go by the first stratum in which two differ. Those that differ in none share a group,
        so that neither a name nor a column's place can matter.
        """
        keys = np.column_stack([self.counts.sum(axis=1), self.counts])
        keys = -np.hstack([keys, self._table(self.answer_weights)])
        order = range(len(keys))
        ranked = order if self.answers.ordered else sorted(order, key=lambda c: keys[c].tolist())
        return [list(same) for _, same in groupby(ranked, lambda c: keys[c].tobytes())]

    def category(self, name: Hashable) -> Strata:
        """Return the binary strata of one category against all the others."""
        position = self.position(name)
        survey = self._scored_survey(np.arange(len(self.counts)) == position)
        outcome = f"{self.outcome} = {name}" if self.outcome else str(name)
        return self._binary(Strata, self.counts[position], survey=survey, outcome=outcome)

    def lead(self, first: Hashable, second: Hashable) -> Lead:
        """Return the strata whose mean is one category's share less another's."""
        scores = self.scores(first) - self.scores(second)
        if not scores.any():
            raise ValueError(f"a difference needs two categories; got {first!r} twice")
        answers = replace(self.answers, value=scores[self.answers.value], categories=())
        survey, outcome = self._scored_survey(scores), f"{first} less {second}"
        name = f"{self.name}, {outcome}" if self.name else outcome
        return self.recast(Lead, answers=answers, survey=survey, outcome=outcome, name=name)

    def scores(self, name: Hashable) -> FloatArray:
        """Return 1 for one category and 0 for each of the others."""
        return np.eye(len(self.counts))[self.position(name)]

    def splits(self) -> list[Strata]:
        """Return each of `groups` but the last, against those that follow it."""
        splits, left = [], np.ones(len(self.counts), dtype=bool)
        for group in self.groups[:-1]:
            chosen = np.isin(np.arange(left.size), group)
            successes, survey = self.counts[chosen].sum(axis=0), self._scored_survey(chosen, left)
            if left.all():
                splits.append(self._binary(Strata, successes, survey=survey))
            else:
                remaining = self.counts[left].sum(axis=0)
                splits.append(self._binary(Split, successes, survey=survey, remaining=remaining))
            left = left & ~chosen
        return splits

    def _binary(self, kind: type[Strata], successes: IntArray, **changes: Any) -> Strata:
        return self.recast(kind, drop="answers", successes=successes, **changes)

    def _scored_survey(self, scores: NDArray[Any], left: Any = None) -> Survey | None:
        """The design with a score for each category. Those not `left` stay in it, unanswered."""
        if self.survey is None:
            return None
        codes, stratum = self.survey.outcome.astype(np.int64), self.survey.stratum
        stratum = stratum if left is None else np.where(left[codes], stratum, -1)
        return replace(self.survey, stratum=stratum, outcome=scores[codes].astype(float))
