"""Ways to draw a sample whose true mean is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.naive import naive
from gmle_ppl.data.strata import Strata

type Parameters = Callable[[Generator, int], tuple[FloatArray, FloatArray]]

_PAPER_STRATA = 1000
_DRAWS_FOR_TRUTH = 1_000_000


@dataclass(frozen=True)
class Design:
    """A `name`, a function ``draw(rng)`` that returns a sample, and the `truth` to estimate.

    If the strata's p are drawn afresh, ``at_hand(rng)`` returns their mean in the sample that
    `draw` makes from the same `rng`. An interval for the strata at hand is judged against that.
    """

    name: str
    draw: Callable[[Generator], Any]
    truth: float
    at_hand: Callable[[Generator], float] | None = None

    @classmethod
    def from_parameters(
        cls,
        name: str,
        parameters: Parameters,
        strata: int,
        *,
        invited: int | None = None,
        truth: float | None = None,
    ) -> "Design":
        """Draw strata whose ``(rate, p)`` come from ``parameters(rng, strata)``.

        `invited` selects Model (i). Without `truth`, the mean of p over a million draws is used.
        """
        if truth is None:
            truth = float(np.mean(parameters(np.random.default_rng(0), _DRAWS_FOR_TRUTH)[1]))
        draw = partial(_draw_strata, parameters, strata, invited)
        return cls(name, draw, truth, partial(_mean_at_hand, parameters, strata))

    @classmethod
    def thinned(cls, name: str, population: Strata, rate: float) -> "Design":
        """Thin real strata, as in the paper's section 6. The truth is their naive estimate."""
        population.thin(rate, rng=0)  # Refuse now what would otherwise fail in every run.
        return cls(name, partial(_thin, population, rate), naive(population).estimate)


def paper_designs(table: int | None = None) -> list[Design]:
    """Return the designs of the paper's Tables 1 to 4: all 14, or those of one `table`."""
    rows: list[tuple[int, str, ArrayLike, ArrayLike, int | None]] = [
        (1, "(2, 0.4), (1, 0.6)", [2, 1], [0.4, 0.6], None),
        (1, "(2, 0.2), (1, 0.8)", [2, 1], [0.2, 0.8], None),
        (1, "(2, 0.2), (0.5, 0.8)", [2, 0.5], [0.2, 0.8], None),
    ]
    rows += [(2, f"p = {p}", [[0.5, 1], [0.5, 2]], [p, 1 - p], None) for p in (0.4, 0.3, 0.2)]
    for delta in (0.3, 0.2, 0.1):
        pair = [0.5 - delta, 0.5 + delta]
        rows.append((3, f"delta = {delta}", pair, pair, 4))
    ranges = [[0.1, 0.6], [0.4, 0.9]]
    rows += [(4, f"kappa = {kappa}", ranges, ranges, kappa) for kappa in range(1, 6)]
    if table not in (None, 1, 2, 3, 4):
        raise ValueError(f"table must be 1, 2, 3 or 4; got {table!r}")
    return [
        Design.from_parameters(
            f"Table {number}: {label}",
            partial(_two_halves, rates, proportions),
            _PAPER_STRATA,
            invited=invited,
            truth=0.5,
        )
        for number, label, rates, proportions, invited in rows
        if table in (None, number)
    ]


def _two_halves(
    rates: ArrayLike, proportions: ArrayLike, rng: Generator, strata: int
) -> tuple[FloatArray, FloatArray]:
    """Half the strata are of each type. A type's value is a number or a uniform range."""

    def draw(types: ArrayLike) -> FloatArray:
        ranges = np.reshape(types, (2, -1))[np.arange(strata) * 2 // strata]
        return rng.uniform(ranges[:, 0], ranges[:, -1])

    return draw(rates), draw(proportions)


def _draw_strata(
    parameters: Parameters, strata: int, invited: int | None, rng: Generator
) -> Strata:
    rate, p = parameters(rng, strata)
    trials = rng.poisson(rate, strata) if invited is None else rng.binomial(invited, rate, strata)
    return Strata(rng.binomial(trials, p), trials, invited)


def _mean_at_hand(parameters: Parameters, strata: int, rng: Generator) -> float:
    return float(np.mean(parameters(rng, strata)[1]))


def _thin(population: Strata, rate: float, rng: Generator) -> Strata:
    return population.thin(rate, rng=rng)
