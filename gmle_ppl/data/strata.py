"""Strata with random sample sizes: the paper's Models (i) and (ii)."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmle_ppl._types import FloatArray, IntArray, Seed
from gmle_ppl.data.effective import design_effect, unit_weights
from gmle_ppl.data.keys import find_key, number_levels, split_categorical
from gmle_ppl.data.sample import ProportionSample, Sample
from gmle_ppl.data.specification import Specification
from gmle_ppl.data.survey import Survey
from gmle_ppl.families import Binomial, Poisson, Statistic
from gmle_ppl.target import Census, Target
from gmle_ppl.validation import Checker, as_column, check_same_order, read_only

_COLUMNS = ("successes", "trials", "invited", "size", "labels", "index")
# Sums and squares of sizes beyond this would overflow.
_EXTREME_SIZE = 1e100
_OVERFULL = "Strata with more observations than their size"


class Strata(ProportionSample):
    """Counts from fine strata, some of which may be empty.

    Parameters
    ----------
    successes, trials
        X and K for each stratum: X ~ Binomial(K, p).
    invited
        kappa, for each stratum or for all. It selects Model (i), K ~ Binomial(kappa, rate).
        Without it the model is (ii), K ~ Poisson(rate).
    size
        Population sizes N. The target becomes sum(N p) / sum(N), and in Model (ii)
        K ~ Poisson(N rate). Strata of size 0 are left out and counted in `notes`.
    labels
        A name for each stratum, used in errors and output.
    keys
        Columns that describe the strata: the covariates, and what ``compare(by=...)`` may name.
        A pandas Categorical is a category even if it holds numbers, and keeps any order.
    index
        The pandas index by which a later ``by=`` is aligned. By default that of the columns.
    covariates
        The keys to use as covariates by default, if not all of them.
    predictors
        The keys that measure something, and so get a slope and not an effect for each value.
    categories
        The same as a Categorical says, for plain columns: the keys that are categories, each with
        its levels in order, or with an empty list if they have no order.
    margins
        The keys of each margin, if the sizes were raked to margins and not given cell by cell.
    survey
        The people behind the counts, if they have weights or clusters. `read_strata` makes it.
    from_people
        Whether the counts were made from one row a person.
    name, outcome, notes
        Where the data came from, what a success is, and remarks to print with every result.

    Examples
    --------
    >>> Strata([1, 0, 2], [2, 0, 5]).trials
    array([2, 0, 5])
    """

    units = "strata"

    def __init__(
        self,
        successes: ArrayLike,
        trials: ArrayLike,
        invited: ArrayLike | None = None,
        size: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        *,
        keys: Mapping[str, ArrayLike] | None = None,
        index: ArrayLike | None = None,
        covariates: Sequence[str] | None = None,
        predictors: Sequence[str] = (),
        categories: Mapping[str, ArrayLike] | None = None,
        margins: Sequence[tuple[str, ...]] = (),
        survey: Survey | None = None,
        from_people: bool = False,
        name: str = "",
        outcome: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        length = as_column(successes, "successes").size
        counts = {"successes": successes, "trials": trials, "invited": invited, "size": size}
        shared = check_same_order(**counts, labels=labels)
        columns = {} if keys is None else {key: _in_order(v, shared) for key, v in keys.items()}
        named = {f"keys[{key!r}]": values for key, values in columns.items()}
        shared = check_same_order(**counts, labels=labels, **named)
        self.labels = None if labels is None else _names(labels, "labels", length)
        self.keys, self.categories = {}, {}
        for key, column in columns.items():
            values, order = split_categorical(column)
            self.keys[key] = _names(values, key, length)
            if (order := (categories or {}).get(key) if order is None else order) is not None:
                self.categories[key] = _names(order, key, np.size(order))
        index = shared if index is None else index
        self.index = None if index is None else _names(index, "index", length)
        usual = self.keys if covariates is None else covariates
        self.covariates = tuple(find_key(self.keys, key, "covariates") for key in usual)
        self.predictors = tuple(find_key(self.keys, key, "predictors") for key in predictors)
        self.margins = tuple(map(tuple, margins))
        self.survey, self.from_people = survey, from_people
        self.name, self.outcome = name, outcome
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
            if not 1 / _EXTREME_SIZE < self.size.max() < _EXTREME_SIZE:
                self.size = read_only(self.size / self.size.max())
        self.model = "Model (ii), post-stratified" if invited is None else "Model (i), non-response"
        if not self.trials.any():
            raise ValueError("there are no observations: trials is 0 in every stratum")
        kept = (note for note in self.notes if not str(note).startswith(_OVERFULL))
        self.notes = (*kept, *self._overfull())

    def _overfull(self) -> list[str]:
        """A note on any strata whose head count is less than their observations."""
        if self.size is None or self.exposure_estimated:
            return []
        over = np.flatnonzero(self.trials > self.size)
        if not over.size or self.size.sum() <= self.trials.sum():
            return []
        first = f"at index {over[0]}" if self.labels is None else f"'{self.labels[over[0]]}'"
        return [f"{_OVERFULL}: {over.size:,}, the first {first}. They count as wholly observed."]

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
            self.labels = np.arange(len(self)) if self.index is None else self.index
        vars(self).update(self._columns(~unpopulated))

    def _columns(self, rows: slice | NDArray[Any]) -> dict[str, Any]:
        columns = {name: a for name, a in vars(self).items() if name in _COLUMNS}
        places, kept = np.full(len(self), -1), np.arange(len(self))[rows]
        places[kept] = np.arange(kept.size)
        return {
            **{name: None if a is None else read_only(a[rows]) for name, a in columns.items()},
            "keys": {name: read_only(values[rows]) for name, values in self.keys.items()},
            **self.people_on(places),
        }

    def people_on(self, places: IntArray) -> dict[str, Any]:
        """Return the arguments that list people, with each stratum at its new place, or -1."""
        return {"survey": self.survey and self.survey.renumbered(places)}

    def replace(self, **changes: Any) -> "Strata":
        """Return strata made with some other arguments, under the same specification."""
        return self.recast(Strata, **changes)

    def recast[S: Sample](self, kind: type[S], drop: str = "", **changes: Any) -> S:
        """As `replace`, but make strata of another `kind`, which may `drop` an argument."""
        names = [name for name in self._given if name not in ("model", "spec", drop)]
        return kind(**{name: vars(self)[name] for name in names} | changes)._with(spec=self.spec)

    def select(self, rows: slice | NDArray[Any], *, name: str | None = None) -> "Strata":
        """Return the strata picked by a mask, a slice or positions."""
        return self.replace(**self._columns(rows), name=self.name if name is None else name)

    def part(self, rows: NDArray[Any], name: str) -> "Strata":
        """Return a domain's strata. Unlike those of `select`, they may all be empty."""
        return self._with(**self._columns(rows), name=name)

    def thin(self, rate: float, *, rng: Seed = None) -> "Strata":
        """Keep each observation with probability `rate`, as in the paper's section 6.

        `invited` and `size` stay as they are, so thinning acts as further non-response.
        """
        check_thinning_rate(rate)
        if self.survey is not None:
            raise ValueError("thinning needs strata without survey weights or clusters")
        note = f"Thinned: each observation was kept with probability {rate:g}."
        kept = self._thinned(rate, np.random.default_rng(rng))
        return self.replace(**kept, notes=(*self.notes, note))

    def _thinned(self, rate: float, rng: np.random.Generator) -> dict[str, Any]:
        successes = rng.binomial(self.successes, rate)
        failures = rng.binomial(self.trials - self.successes, rate)
        return {"successes": successes, "trials": successes + failures}

    @classmethod
    def from_respondents(
        cls, rows: Any, *, outcome: str, strata: str | Sequence[str], **options: Any
    ) -> "Strata":
        """Count strata from a data frame with one row for each respondent or invitee.

        `outcome` and `strata` name columns. The options are those of `read_strata`: `frame` lists
        every stratum, including the empty ones, and `size`, `responded`, `success` and `missing`
        are the other usual ones.
        """
        from gmle_ppl.reading.readers import read_strata  # The readers import this module.

        return read_strata(rows, outcome=outcome, strata=strata, **options)

    def check_specification(self, spec: Specification) -> None:
        if spec.target == "population" and self._people is None:
            raise ValueError('target="population" needs each stratum\'s size')
        if spec.target == "finite":
            if self.survey is not None and self.survey.sizes_estimated:
                raise ValueError(
                    'target="finite" needs head counts, and sums of weights are not; give a frame'
                )
            people = self.invited if self.size is None else self.size
            if people is None or not _as_head_counts(self.trials, people):
                raise ValueError(
                    'target="finite" needs the number of people in each stratum, as size or invited'
                    + ("" if people is None else "; these sizes are too small to be head counts")
                )

    @property
    def target_name(self) -> str:
        """The target in force: "population", "finite", "strata" or "mixture"."""
        weighted = self.size is not None or self.from_people
        return self.spec.target or ("population" if weighted else "strata")

    @property
    def _people(self) -> NDArray[Any] | None:
        """Each stratum's population. Respondents with no frame stand for themselves."""
        known = (self.size, self.invited, self.trials if self.from_people else None)
        return next((people for people in known if people is not None), None)

    @cached_property
    def target(self) -> Target:
        name, finite = self.target_name, None
        people = {"strata": None, "mixture": self.size}.get(name, self._people)
        weights = np.ones(len(self)) if people is None else np.asarray(people, dtype=float)
        if name == "finite":
            seen = self.outcome_counts[0] / np.maximum(self.outcome_counts[1], 1e-300)
            finite = Census(_observed_share(self.trials, weights), seen, self.family)
        return Target(
            weights,
            at_hand=name != "mixture",
            odds_ratio=self.spec.odds_ratio,
            observed_share=self.observed_share,
            finite=finite,
        )

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        return {"rate": self.response, "p": Statistic(Binomial(), *self.outcome_counts)}

    @cached_property
    def response(self) -> Statistic:
        """K, with those invited or the size as its exposure."""
        if self.invited is not None:
            return Statistic(Binomial(), self.trials, self.invited)
        size = np.ones(len(self)) if self.size is None else self.size
        if self.exposure_estimated:
            # K over a sum of its own weights would only leak the answers that they go with.
            size = self.trials.clip(1).astype(float)
        return Statistic(Poisson(), self.trials, size)

    @cached_property
    def observed_share(self) -> FloatArray:
        """The share of each stratum's people who were observed: of kappa, or of a head count."""
        people = self.size if self.invited is None else self.invited
        if people is None or self.exposure_estimated:
            return np.zeros(len(self))
        return _observed_share(self.trials, people)

    @cached_property
    def outcome_counts(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """X and K as evidence on p. Under a survey design they are effective, so fractional."""
        if self.survey is None:
            return self.successes, self.trials
        stratum, outcome, weight = self.survey.respondents()
        totals = np.bincount(stratum, weight * outcome, len(self))
        return totals / self.unit_weight, self.observed_weight / self.unit_weight

    @property
    def effective_people(self) -> NDArray[Any]:
        return self.outcome_counts[1]

    @cached_property
    def unit_weight(self) -> FloatArray:
        if self.survey is None:
            return np.ones(len(self))
        keys = [number_levels(self.keys[name])[0] for name in self.covariates]
        return unit_weights(self.survey, len(self), keys)

    def sizes_are_estimates(self, target: Target) -> bool:
        weighed = self.survey is not None and self.survey.sizes_estimated
        if not (weighed or (self.from_people and self.size is None)):
            return False
        # Two arms are standardised to sizes that they share, whose error leaves their contrast.
        own = self.size if weighed and self.invited is not None else self.observed_weight
        return self.target_name != "strata" and np.allclose(
            target.shares, target.replace(weights=own).shares, rtol=1e-9, atol=0
        )

    @cached_property
    def observed_weight(self) -> FloatArray:
        if self.survey is None:
            return self.trials.astype(float)
        stratum, _, weight = self.survey.respondents()
        return np.bincount(stratum, weight, len(self)).astype(float)

    @cached_property
    def design_effect(self) -> float | None:
        """The weighted estimate's variance over a simple random sample's. None without a survey."""
        return None if self.survey is None else design_effect(self.survey)

    def __repr__(self) -> str:
        source = f"{self.name}; " if self.name else ""
        return (
            f"<Strata: {source}{len(self):,} strata, {self.empty_share:.0%} empty, "
            f"{self.trials.sum():,} observations; {self.model}>"
        )


def check_thinning_rate(rate: float) -> None:
    """Raise ``ValueError`` unless `rate` is a chance of keeping an observation."""
    if not 0 < rate <= 1:
        raise ValueError(f"the thinning rate must be above 0 and at most 1; got {rate!r}")


def _as_head_counts(trials: IntArray, people: NDArray[Any]) -> float:
    """From 0 to 1: how far sizes count people, and are not shares or thousands.

    A frame and a sample may disagree on a few people. Sizes that leave no room for half of the
    observations count nobody.
    """
    inside = np.minimum(trials, people).sum()
    return float(max(2 - trials.sum() / inside, 0)) if inside else 1.0


def _observed_share(trials: IntArray, people: NDArray[Any]) -> FloatArray:
    shares = np.minimum(trials / np.maximum(people, 1e-300), 1)
    return shares * _as_head_counts(trials, people)


def _in_order(values: Any, index: NDArray[Any] | None) -> Any:
    """Put a Series in the order of the counts' index, if it has the same labels once each."""
    if index is None or not hasattr(values, "iloc") or not values.index.is_unique:
        return values
    order = values.index.get_indexer(index)
    return values.iloc[order] if np.array_equal(np.sort(order), np.arange(len(values))) else values


def _names(values: Any, name: str, length: int) -> NDArray[Any]:
    if isinstance(values, set | str):
        raise ValueError(f"{name} must list one value for each stratum, in order")
    column = np.array(values) if hasattr(values, "dtype") else np.fromiter(values, dtype=object)
    if column.shape != (length,):
        raise ValueError(f"{name} has shape {column.shape}, but there are {length:,} strata")
    return read_only(column)
