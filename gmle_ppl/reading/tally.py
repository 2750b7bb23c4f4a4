"""Counts for each stratum, on their way from a table to a sample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.reading.keys import key_values, label_rows
from gmle_ppl.reading.numbers import read_numbers
from gmle_ppl.reading.table import Table


@dataclass(frozen=True)
class Tally:
    """One stratum for each row of `table`.

    `amounts` and `survey` are arguments of `Strata` and of `Survey`. The columns in `strata`
    identify a stratum, and those in `keys` describe it.
    """

    table: Table
    amounts: dict[str, NDArray[Any]]
    strata: Sequence[str]
    keys: Sequence[str]
    covariates: Sequence[str]
    predictors: Sequence[str] = ()
    area_keys: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    survey: dict[str, Any] | None = None
    name: str = ""
    outcome: str = ""
    from_people: bool = False
    repeats_rows: bool = False

    def moved(self, places: IntArray, table: Table) -> "Tally":
        """Add the counts up in the rows of another table. `places` gives each stratum's row."""
        amounts = {r: np.bincount(places, v, len(table)) for r, v in self.amounts.items()}
        survey = self.survey and self.survey | {
            "stratum": np.append(places, -1)[self.survey["stratum"]]
        }
        return replace(self, table=table, amounts=amounts, survey=survey)

    def build[S](self, strata: Callable[..., S], survey: Callable[..., Any]) -> S:
        """Make a sample with the classes `strata` and `survey`, blaming any fault on its row."""
        table, keys = self.table, {}
        for key in self.keys:
            try:
                keys[key] = key_values(table, key)
            except ValueError as error:
                if key in self.covariates:
                    raise
                table.note(f"Column {key} was not kept as a key: {error}")
        size, trials = self.amounts.get("size"), self.amounts["trials"]
        if (
            size is not None
            and np.all(size == np.floor(size))
            and size.clip(0, 2**53).sum() > trials.sum()
        ):
            over = np.flatnonzero((trials > size) & (size > 0))
            if over.size:
                table.note(
                    f"Strata with more observations than their size: {over.size:,}, the first in "
                    f"{table.name}, {table.row(over[0])}. Check the sizes if they are head counts."
                )
        with table.blamed():
            return strata(
                **self.amounts,
                labels=label_rows(table, self.strata),
                keys={**keys, **self.area_keys},
                index=None if table.index is None else table.index[table.rows],
                covariates=self.covariates,
                predictors=self.predictors,
                survey=self.survey and survey(**self.survey),
                from_people=self.from_people,
                name=self.name,
                outcome=self.outcome,
                notes=table.notes,
            )


def read_amounts(table: Table, roles: Mapping[str, str]) -> dict[str, NDArray[Any]]:
    """Read the columns in `roles` as numbers."""
    return {role: read_numbers(table, name, whole=role != "size") for role, name in roles.items()}
