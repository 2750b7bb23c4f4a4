"""Strata with random sample sizes: the paper's Models (i) and (ii)."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.samples.axes import rate_axis
from gmle_ppl.samples.base import Parameter
from gmle_ppl.samples.binomial import binomial_neighbourhoods
from gmle_ppl.samples.cells import Cells, collapse_units, count_pools, scale_pools
from gmle_ppl.samples.densities import log_binomial, log_poisson
from gmle_ppl.samples.grid import Grid
from gmle_ppl.samples.partition import Partition, checked_outcomes, least_count
from gmle_ppl.samples.proportions import RESPONSE_COVER, ProportionSample, rate_parameter
from gmle_ppl.samples.recipe import poisson_pair_grid
from gmle_ppl.samples.sizes import bin_sizes, varies_with_invited
from gmle_ppl.samples.strata_partition import LARGEST_LISTED, chosen_table, default_table
from gmle_ppl.validation import Checker, as_column, check_same_order, read_only


class Strata(ProportionSample):
    """Counts from fine strata, some of which may be empty.

    Parameters
    ----------
    successes, trials
        X and K for each stratum: X ~ Binomial(K, p).
    invited
        kappa, for each stratum or for all. It selects Model (i), K ~ Binomial(kappa, rate).
        If kappa is widely spread, or G clearly varies with it, each band of kappa has its own G.
        Without it the model is (ii), K ~ Poisson(rate).
    size
        Population sizes N. The target becomes sum(N p) / sum(N), and in Model (ii)
        K ~ Poisson(N rate). Strata of size 0 are left out and counted in `notes`.
    labels
        A name for each stratum, used in errors and output.
    keys
        Columns that describe the strata, for ``compare(by=...)``.
    name, notes
        Where the data came from, and remarks to print with every result.

    Examples
    --------
    >>> Strata([1, 0, 2], [2, 0, 5]).trials
    array([2, 0, 5])
    """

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
        check_same_order(
            successes=successes, trials=trials, invited=invited, size=size, labels=labels
        )
        columns = () if keys is None else keys.items()
        self.labels = None if labels is None else _names(labels, "labels", length)
        self.keys = {key: _names(values, key, length) for key, values in columns}
        self.name = name
        self.notes = (notes,) if isinstance(notes, str) else tuple(notes)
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
        self.model = "Model (ii), post-stratified" if invited is None else "Model (i), non-response"
        if not self.trials.any():
            raise ValueError("there are no observations: trials is 0 in every stratum")
        self._varies_with_invited = (
            self.invited is not None
            and self.size is None
            and varies_with_invited(self.successes, self.trials, self.invited)
        )
        if self._varies_with_invited:
            self.model += ", G varying with kappa"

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

    def select(self, rows: slice | NDArray[Any], *, name: str | None = None) -> "Strata":
        """Return the strata picked by a mask, a slice or positions."""
        return Strata(
            **self._columns(rows), name=self.name if name is None else name, notes=self.notes
        )

    def thin(self, rate: float, *, rng: Seed = None) -> "Strata":
        """Keep each observation with probability `rate`, as in the paper's section 6.

        `invited` and `size` stay as they are, so thinning acts as further non-response.
        """
        check_thinning_rate(rate)
        generator = np.random.default_rng(rng)
        successes = generator.binomial(self.successes, rate)
        trials = successes + generator.binomial(self.trials - self.successes, rate)
        return Strata(
            **{**self._columns(slice(None)), "successes": successes, "trials": trials},
            name=self.name,
            notes=(*self.notes, f"Thinned: each observation was kept with probability {rate:g}."),
        )

    @classmethod
    def from_respondents(
        cls, rows: Any, *, outcome: str, strata: str | Sequence[str], **options: Any
    ) -> "Strata":
        """Count strata from a data frame with one row for each respondent or invitee.

        `outcome` and `strata` name columns. The options are those of `read_strata`: `frame` lists
        every stratum, including the empty ones, and `size`, `responded`, `success` and `missing`
        are the other usual ones.
        """
        from gmle_ppl.reading import read_strata

        return read_strata(rows, outcome=outcome, strata=strata, **options)

    def find_cells(self) -> tuple[Cells, IntArray]:
        columns: dict[str, NDArray[Any]] = {"trials": self.trials, "successes": self.successes}
        if self.invited is not None:
            columns = {"invited": self.invited, **columns}
        if self.size is not None:
            size = self.size
        elif self.invited is not None and self._varies_with_invited:
            size = self.invited.clip(1).astype(float)
        else:
            return collapse_units(columns, neighbourhoods=_neighbourhoods)
        bins, bands = bin_sizes(size, self.size)
        return collapse_units(
            {"size": (np.bincount(bins, size) / np.bincount(bins).clip(1))[bins], **columns},
            keys=[bins, *columns.values()],
            size=self.size,
            band=bands,
            neighbourhoods=_neighbourhoods,
        )

    def _response_parameter(self, cells: Cells) -> Parameter:
        if self.invited is not None:
            return super()._response_parameter(cells)
        return rate_parameter(cells["trials"], _exposure(cells), cells.counts, 0.6)

    def _response_axis(self, cells: Cells, centre: float, points: int) -> FloatArray:
        if self.invited is not None:
            return super()._response_axis(cells, centre, points)
        return rate_axis(cells["trials"], _exposure(cells), centre, points, RESPONSE_COVER)

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        if self.invited is not None:
            return super().recipe_grid(cells, points)
        grid = poisson_pair_grid(cells, _exposure(cells), points)
        return self.default_grid(cells, points) if grid is None else grid

    def for_intervals(self) -> "Strata":
        if self.invited is not None or self.trials.max() > 1:
            return self
        return _FirstObservations(**self._columns(slice(None)))

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        successes, trials, axes = cells["successes"], cells["trials"], grid.axes
        if "success_rate" in axes:
            return [
                log_poisson(successes, _exposure(cells), axes["success_rate"]),
                log_poisson(trials - successes, _exposure(cells), axes["failure_rate"]),
            ]
        if self.invited is None:
            response = log_poisson(trials, _exposure(cells), axes["rate"])
        else:
            response = log_binomial(trials, cells["invited"], axes["rate"])
        return [response, log_binomial(successes, trials, axes["p"])]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Return one table for Model (ii), and one for each kappa for Model (i)."""
        rate, p = grid.axes.values()
        outcomes = None if chosen is None else checked_outcomes(chosen, "(X, K)")
        least = least_count(len(self))
        units = np.flatnonzero(self.units_in(cells))
        if self.invited is None:
            groups = [(units, np.inf, partial(_poisson_response, cells, rate))]
        else:
            units = units[np.argsort(self.invited[units])]
            kappas, starts = np.unique(self.invited[units], return_index=True)
            groups = [
                (group, kappa, partial(_binomial_response, kappa, rate))
                for kappa, group in zip(kappas, np.split(units, starts[1:]), strict=True)
            ]
        tables = []
        for group, kappa, response in groups:
            x, k = self.successes[group], self.trials[group]
            if outcomes is not None:
                tables.append(chosen_table(x, k, kappa, response, p, outcomes))
            elif group.size >= 2 * least:
                top = int(min(k.max() if np.isinf(kappa) else kappa, LARGEST_LISTED))
                tables.append(default_table(x, k, top, response, p, least))
        whole = Partition.with_rest(np.ones(len(grid)), [units.size], units.size)
        return Partition.stack(tables or [whole])

    def __repr__(self) -> str:
        source = f"{self.name}; " if self.name else ""
        return (
            f"<Strata: {source}{len(self):,} strata, {self.empty_share:.0%} empty, "
            f"{self.trials.sum():,} observations; {self.model}>"
        )


class _FirstObservations(Strata):
    """Model (ii) with K = 1 read as "at least 1".

    When no K exceeds 1, nothing shows how p varies with response. The full Poisson likelihood would
    still infer from the lack of larger K that all rates are equal, and give too narrow an interval.
    """

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        response, outcome = super().log_factors(cells, grid)
        seen = cells["trials"] > 0
        expected = np.outer(_exposure(cells)[seen], grid.axes["rate"])
        response[seen] = np.log(-np.expm1(-expected), out=response[seen], where=expected > 0)
        return [response, outcome]


def check_thinning_rate(rate: float) -> None:
    """Raise ``ValueError`` unless `rate` is a chance of keeping an observation."""
    if not 0 < rate <= 1:
        raise ValueError(f"the thinning rate must be above 0 and at most 1; got {rate!r}")


def _exposure(cells: Cells) -> FloatArray:
    return cells["size"] if "size" in cells else np.ones(len(cells))


def _binomial_response(kappa: int, rate: FloatArray, trials: FloatArray) -> FloatArray:
    return np.exp(log_binomial(trials, np.full(trials.size, float(kappa)), rate))


def _poisson_response(cells: Cells, rate: FloatArray, trials: FloatArray) -> FloatArray:
    """The chance of each K, averaged over the exposures in a band."""
    exposures, bins = np.unique(_exposure(cells).astype(np.float32), return_inverse=True)
    chances = [np.exp(log_poisson(trials, np.full(trials.size, float(e)), rate)) for e in exposures]
    return np.average(chances, axis=0, weights=np.bincount(bins, cells.counts))


def _neighbourhoods(columns: Mapping[str, FloatArray], resolution: float) -> list[NDArray[Any]]:
    keys = binomial_neighbourhoods(columns, resolution)
    if "invited" in columns:
        keys.insert(0, count_pools(columns["invited"] - columns["trials"], resolution))
    if "size" in columns:
        keys.insert(0, scale_pools(columns["size"], resolution)[0])
    return keys


def _names(values: Any, name: str, length: int) -> NDArray[Any]:
    if isinstance(values, set | str):
        raise ValueError(f"{name} must list one value for each stratum, in order")
    column = np.array(values) if hasattr(values, "dtype") else np.fromiter(values, dtype=object)
    if column.shape != (length,):
        raise ValueError(f"{name} has shape {column.shape}, but there are {length:,} strata")
    return read_only(column)
