"""A key as the terms see it: its levels, and the numbers that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.data.keys import find_key, number_levels
from gmle_ppl.data.sample import Sample
from gmle_ppl.grouping import group_index, label_of_each
from gmle_ppl.validation import MISSING_LEVEL


@dataclass(frozen=True, eq=False)
class Variable:
    """A key, or a function of keys. `codes` give each stratum's place among the `levels`.

    Whole numbers may be ages or mere codes, so they are a `kind` between a category and a
    measurement. `numbers` has a row for each level, which is NaN for a blank. An ordered category
    has its ranks there, and any other category has None.
    """

    name: str
    kind: Literal["category", "whole", "measurement"]
    codes: IntArray
    levels: Sequence[Any]
    numbers: FloatArray | None = None

    @property
    def values(self) -> Any:
        """A key's value in each stratum, as a formula's functions take it."""
        if self.kind != "category" and self.numbers is not None:
            return self.numbers[self.codes, 0]
        known = (None if level == MISSING_LEVEL else level for level in self.levels)
        return np.fromiter(known, dtype=object)[self.codes]


class Request(NamedTuple):
    """An interaction of some `variables`, which varies with `groups` if it stood before a bar.

    It is `implied` if it comes from `by` or a key's name, and was not written in a formula.
    """

    variables: tuple[Variable, ...]
    groups: tuple[Variable, ...] = ()
    implied: bool = False


def amounts_of(sample: Sample) -> dict[str, FloatArray]:
    """Return those of "size" and "kappa" that can serve as predictors."""
    # A size that sums its own people's weights would leak their answers into the predictors.
    size = None if sample.exposure_estimated else sample.size
    kappa = None if sample.invited is None else sample.invited.clip(1).astype(float)
    return {name: each for name, each in (("size", size), ("kappa", kappa)) if each is not None}


def variable_of(sample: Sample, key: str) -> Variable:
    """Decide what a name stands for. It is the same in a list, in a formula and in `by`."""
    import pandas as pd

    if key not in sample.keys and key in (amounts := amounts_of(sample)):
        codes, levels = number_levels(amounts[key])
        return Variable(key, "measurement", codes, levels, np.array(levels)[:, None])
    key = find_key(sample.keys, key, "covariates")
    name, (codes, levels) = str(key), number_levels(sample.keys[key])
    if key in sample.categories:
        ranks = pd.Index(sample.categories[key], dtype=object).get_indexer(levels)
        if ranks.max() < 0:
            return Variable(name, "category", codes, levels)
        numbers = np.where(ranks < 0, np.nan, ranks)
        order = np.argsort(numbers, kind="stable")
        levels = [levels[place] for place in order]
        return Variable(name, "category", np.argsort(order)[codes], levels, numbers[order, None])
    known = [np.nan if level == MISSING_LEVEL else level for level in levels]
    if text := [level for level in known if not isinstance(level, Real | Decimal)]:
        if key in sample.predictors:
            raise ValueError(f"the predictor {name!r} must hold numbers; got {text[0]!r}")
        return Variable(name, "category", codes, levels)
    numbers = np.array(known, dtype=float)[:, None]
    if np.isinf(numbers).any():
        raise ValueError(
            f"the covariate {name!r} has an infinite value; mend it, or make the key a Categorical"
        )
    measures = key in sample.predictors or np.any(np.nan_to_num(numbers) % 1)
    return Variable(name, "measurement" if measures else "whole", codes, levels, numbers)


def crossed(variables: Sequence[Variable]) -> tuple[IntArray, Sequence[Any], IntArray]:
    """Return the codes and levels of the combinations that occur, and a stratum in each."""
    alone = len(variables) == 1
    codes = variables[0].codes if alone else group_index([each.codes for each in variables])
    example = label_of_each(codes, np.arange(codes.size))
    if alone:
        return codes, variables[0].levels, example
    levels = [" / ".join(str(v.levels[v.codes[unit]]) for v in variables) for unit in example]
    return codes, levels, example
