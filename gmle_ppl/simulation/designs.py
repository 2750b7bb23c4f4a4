"""Ways to draw a sample whose true mean is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gmle_ppl._types import FloatArray
from gmle_ppl.baselines.direct import quotient
from gmle_ppl.baselines.naive import naive
from gmle_ppl.data.strata import Strata
from gmle_ppl.validation import Checker

type Parameters = Callable[[Generator, int], tuple[FloatArray, FloatArray]]
type Response = Callable[[Strata, Generator], ArrayLike]

_PAPER_STRATA = 1000
_DRAWS_FOR_TRUTH = 1_000_000


@dataclass(frozen=True)
class Design:
    """A `name`, a function ``draw(rng)`` that returns a sample, and the `truth` to estimate.

    Attributes
    ----------
    at_hand
        If the strata's p are drawn afresh, ``at_hand(rng)`` returns their mean in the sample that
        `draw` makes from the same `rng`. An interval for the strata at hand is judged against that.
    means
        ``means(rng)`` returns each stratum's true p in that sample, or NaN where it is not known.
        Domains and other targets are judged against their averages.
    actual
        Whether `means` are the actual shares among the strata's people, and not their chances.
    """

    name: str
    draw: Callable[[Generator], Any]
    truth: float
    at_hand: Callable[[Generator], float] | None = None
    means: Callable[[Generator], ArrayLike] | None = None
    actual: bool = False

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
        means = partial(_drawn_means, parameters, strata)
        return cls(name, draw, truth, partial(_mean_at_hand, means), means)

    @classmethod
    def thinned(
        cls, name: str, population: Strata, rate: float, *, response: Response | None = None
    ) -> "Design":
        """Keep each of a population's people with probability `rate`, as in the paper's section 6.

        The samples keep its keys and sizes, and the truth is its naive estimate. For selective
        response, ``response(population, rng)`` returns each stratum's relative rate. These are
        scaled so that a person's chance is `rate` on average, and none is taken above 1.
        """
        population.thin(rate, rng=0)  # Refuse now what would otherwise fail in every run.
        if population.from_people and population.size is None and population.invited is None:
            # People's rows stand for themselves, and must go on doing so when few are left.
            population = population.replace(size=population.trials)
        means = partial(_fixed, quotient(population.successes, population.trials, np.nan))
        draw = partial(_thin, population, rate, response)
        return cls(name, draw, naive(population).estimate, means=means, actual=True)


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


def _drawn_means(parameters: Parameters, strata: int, rng: Generator) -> FloatArray:
    return np.broadcast_to(parameters(rng, strata)[1], strata)


def _mean_at_hand(means: Callable[[Generator], FloatArray], rng: Generator) -> float:
    return float(np.mean(means(rng)))


def _fixed(means: FloatArray, rng: Generator) -> FloatArray:
    return means


def _thin(population: Strata, rate: float, response: Response | None, rng: Generator) -> Strata:
    if response is None:
        return population.thin(rate, rng=rng)
    check = Checker(len(population), "stratum", population.labels)
    relative = check.reals(response(population, rng), "response")
    check.refuse(relative < 0, "response is negative ({:g})", relative)
    if not (mean := np.average(relative, weights=population.trials)):
        raise ValueError("response is 0 in every stratum that has people")
    chances = np.minimum(rate * relative / mean, 1)
    successes = rng.binomial(population.successes, chances)
    trials = successes + rng.binomial(population.trials - population.successes, chances)
    return population.replace(successes=successes, trials=trials)
