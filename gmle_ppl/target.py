"""What is to be estimated: a weighted mean of some function of the units' parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmle_ppl._types import Atoms, Eta, FloatArray, IntArray
from gmle_ppl.families import Family


@dataclass(frozen=True, eq=False)
class Census:
    """What is known of a finite population: each unit's observed `share`, and its `mean`."""

    share: FloatArray
    mean: FloatArray
    family: Family


@dataclass(frozen=True, eq=False)
class Target:
    """The mean of `eta` over some units, in each of their domains.

    Attributes
    ----------
    weights
        One a unit, on any scale.
    at_hand
        True for the units in the data. False for the mean under G, over units yet to be drawn.
    eta
        A function of the parameters. None is the model's own target, such as p.
    odds_ratio
        The least and the greatest odds of success among a stratum's unobserved people, over the
        odds among its observed ones.
    domains
        Each unit's domain, numbered from 0 with none skipped. None makes one domain of all units.
    observed_share
        The share of each unit's people to whom the odds ratio does not apply.
    finite
        If given, the target is the actual mean among the people, whom `weights` count, and not
        the mean of their expectations.
    """

    weights: FloatArray
    at_hand: bool = True
    eta: Eta | None = None
    odds_ratio: tuple[float, float] = (1.0, 1.0)
    domains: IntArray | None = None
    observed_share: FloatArray | float = 0.0
    finite: Census | None = None

    def replace(self, **changes: Any) -> Self:
        """Return the target with other attributes."""
        same = all(getattr(self, name) is value for name, value in changes.items())
        return self if same else replace(self, **changes)

    @property
    def central_odds_ratio(self) -> float:
        """The odds ratio of the point estimate: the allowed value nearest to 1."""
        return float(np.clip(1.0, *self.odds_ratio))

    @cached_property
    def shares(self) -> FloatArray:
        """Each unit's share of its domain's weight. In a domain of no weight all count alike."""
        weights = self.weights / (self.weights.max() or 1)
        own: Any = 0 if self.domains is None else self.domains
        if not (totals := self.total(weights)).all():
            weights = np.where(totals[own] > 0, weights, 1)
            totals = self.total(weights)
        return np.divide(weights, totals[own], out=weights)

    @property
    def domain_index(self) -> IntArray:
        """Each unit's domain, which is 0 for all if there are no `domains`."""
        return np.zeros(self.weights.size, np.int64) if self.domains is None else self.domains

    def total(self, values: FloatArray) -> FloatArray:
        """Sum one value a unit within each domain."""
        return (
            np.array([values.sum()]) if self.domains is None else np.bincount(self.domains, values)
        )

    def average(self, values: FloatArray | float) -> FloatArray:
        """Return each domain's weighted mean of one value a unit."""
        return self.total(self.shares * values)

    @cached_property
    def unobserved(self) -> Self:
        """The mean of the expectations of the people whom a `finite` target has not seen."""
        assert self.finite is not None
        weights = self.weights * (1 - self.finite.share)
        return self.replace(weights=weights, observed_share=0.0, finite=None)


def checked_odds_ratio(odds_ratio: Any) -> tuple[float, float]:
    """Return a number, or a pair from low to high, as a pair."""
    try:
        low, high = np.broadcast_to(np.asarray(odds_ratio, dtype=float), 2).tolist()
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 <= low <= high:
        raise ValueError(
            "odds_ratio must be a number from 0, or a pair (low, high) such as (0.5, 2); "
            f"got {odds_ratio!r}"
        )
    return low, high


def with_unobserved(
    p: FloatArray, observed_share: FloatArray | float, odds_ratio: float
) -> FloatArray:
    """Return a stratum's proportion if its observed people have `p`, and the rest other odds."""
    if odds_ratio == 1:
        return p
    if odds_ratio in (0, np.inf):
        unobserved: Any = float(odds_ratio > 0)
    else:
        unobserved = odds_ratio * p / (1 + (odds_ratio - 1) * p)
    return observed_share * p + (1 - observed_share) * unobserved


def evaluate_eta(eta: Eta, atoms: Atoms) -> FloatArray:
    """Return one value of `eta` for each atom. Some may be infinite, as 1 / 0 is."""
    shape = next(iter(atoms.values())).shape
    if len(shape) > 1:
        flat = {name: values.ravel() for name, values in atoms.items()}
        return evaluate_eta(eta, flat).reshape(shape)
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(eta(atoms), dtype=np.float64)
    except KeyError as error:
        raise ValueError(f"eta asks for {error}, but the parameters are {list(atoms)}") from error
    if values.shape not in (shape, ()):
        raise ValueError(f"eta must return one value an atom, shape {shape}; got {values.shape}")
    return np.broadcast_to(values, shape)


def finite_eta(eta: Eta, atoms: Atoms, needed: FloatArray | bool = True) -> FloatArray:
    """Return `eta` at each atom, refusing a value that is not finite where `needed` is positive."""
    values = evaluate_eta(eta, atoms)
    finite = np.isfinite(values)
    if (bad := ~finite & (needed > 0)).any():
        where = ", ".join(f"{name} = {nodes[bad.argmax()]:g}" for name, nodes in atoms.items())
        raise ValueError(f"eta is {values[bad][0]} at {where}, so its mean has no finite value")
    return np.where(finite, values, 0)
