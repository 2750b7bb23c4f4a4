"""Strata with random sample sizes: the paper's Models (i) and (ii)."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.samples.cells import Cells, collapse_units
from gmle_ppl.samples.checks import Checker, as_column, read_only
from gmle_ppl.samples.sizes import bin_sizes


class Strata:
    """Counts from fine strata, some of which may be empty."""

    def __init__(
        self,
        successes: ArrayLike,
        trials: ArrayLike,
        invited: ArrayLike | None = None,
        size: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        *,
        keys: Mapping[str, ArrayLike] | None = None,
        name: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        length = as_column(successes, "successes").size
        self.labels = None if labels is None else _names(labels, "labels", length)
        self.keys = {key: _names(values, key, length) for key, values in (keys or {}).items()}
        self.name = name
        self.notes = tuple(notes)
        check = Checker(length, "stratum", self.labels)
        self.successes = check.counts(successes, "successes")
        self.trials = check.counts(trials, "trials")
        check.at_most(self.successes, self.trials, "successes", "trials")
        self.invited = None if invited is None else check.counts(invited, "invited")
        if self.invited is not None:
            check.at_most(self.trials, self.invited, "trials", "invited")
        self.size = None if size is None else check.reals(size, "size")
        if self.size is not None:
            check.refuse(self.size < 0, "size is negative ({:g})", self.size)
            self._leave_out(self.size == 0)
        if not self.trials.any():
            raise ValueError("there are no observations: trials is 0 in every stratum")

    def _leave_out(self, unpopulated: NDArray[np.bool_]) -> None:
        if not unpopulated.any():
            return
        if unpopulated.all():
            raise ValueError("size is 0 in every stratum")
        self.notes += (
            f"Strata of size 0 left out: {unpopulated.sum():,}, "
            f"with {self.trials[unpopulated].sum():,} observations.",
        )
        if self.labels is None:
            self.labels = np.arange(len(self))
        vars(self).update(self._columns(~unpopulated))

    def _columns(self, rows: slice | NDArray[Any]) -> dict[str, Any]:
        names = ("successes", "trials", "invited", "size", "labels")
        columns = {name: getattr(self, name) for name in names}
        return {
            **{name: None if a is None else read_only(a[rows]) for name, a in columns.items()},
            "keys": {name: read_only(values[rows]) for name, values in self.keys.items()},
        }

    def __len__(self) -> int:
        return self.trials.size

    @cached_property
    def _collapsed(self) -> tuple[Cells, IntArray]:
        columns: dict[str, NDArray[Any]] = {"trials": self.trials, "successes": self.successes}
        if self.invited is not None:
            columns = {"invited": self.invited, **columns}
        if self.size is None:
            return collapse_units(columns)
        bins, bands = bin_sizes(self.size)
        return collapse_units(
            {"size": self.size, **columns},
            keys=[bins, *columns.values()],
            size=self.size,
            band=bands,
        )

    @property
    def cells(self) -> Cells:
        return self._collapsed[0]

    @property
    def cell_index(self) -> IntArray:
        return self._collapsed[1]

    def thin(self, rate: float, *, rng: Seed = None) -> "Strata":
        generator = np.random.default_rng(rng)
        successes = generator.binomial(self.successes, rate)
        trials = successes + generator.binomial(self.trials - self.successes, rate)
        return Strata(successes, trials, self.invited, self.size, self.labels, keys=self.keys)

    @classmethod
    def from_respondents(cls, rows: Any, **options: Any) -> "Strata":
        from gmle_ppl.reading import tally_respondents

        return tally_respondents(rows, **options)


def _names(values: Any, name: str, length: int) -> NDArray[Any]:
    column = np.array(values) if hasattr(values, "dtype") else np.fromiter(values, dtype=object)
    if column.shape != (length,):
        raise ValueError(f"{name} has shape {column.shape}, but there are {length:,} strata")
    return read_only(column)
