"""The people of a weighted or clustered sample, and the variance that their design implies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.grouping import label_of_each

type Matrix = Any
"""A NumPy array or a SciPy sparse array."""

# Published replicate weights are rounded, which hides their exact rank. R allows the same.
_RANK_TOLERANCE = 1e-5


class Columns(NamedTuple):
    """The matrix ``near + left @ right``, a column a domain. Thousands of columns stay cheap.

    `near` is what a domain takes from its own people. The rest is of low rank.
    """

    near: Matrix
    left: FloatArray
    right: FloatArray

    @classmethod
    def of(cls, near: Matrix) -> "Columns":
        """Return a matrix with no part of low rank."""
        rows, columns = near.shape
        return cls(sparse.csr_array(near), np.zeros((rows, 0)), np.zeros((0, columns)))

    def scaled(self, factors: FloatArray) -> "Columns":
        """Multiply each column by its factor."""
        return self.times(sparse.diags_array(factors))

    def times(self, matrix: Matrix) -> "Columns":
        """Multiply on the right by a sparse matrix."""
        return Columns(self.near @ matrix, self.left, self.right @ matrix)

    @classmethod
    def sum(cls, parts: Sequence["Columns"]) -> "Columns":
        """Add matrices of one shape."""
        near, left, right = zip(*parts, strict=True)
        return cls(sum(near), np.hstack(left), np.vstack(right))

    def products(self, weights: FloatArray, other: "Columns", *, whole: bool = False) -> FloatArray:
        """Return each column's weighted inner product with its like in `other`, or with all."""
        near, left = sparse.diags_array(weights) @ self.near, weights[:, None] * self.left
        by_right = (other.near.T @ left).T + np.linalg.multi_dot([left.T, other.left, other.right])
        pairs = [(near, other.near), (self.right, by_right), ((near.T @ other.left).T, other.right)]
        return np.sum([dense(a.T @ b if whole else (a * b).sum(axis=0)) for a, b in pairs], axis=0)


@dataclass(frozen=True, eq=False)
class Survey:
    """One entry a person in the design.

    Attributes
    ----------
    stratum
        The position of the person's stratum, or -1 for one outside the strata at hand or with no
        outcome, who still belongs to the design.
    outcome, weight
        A number, and a positive number on any scale.
    cluster, design_stratum
        Numbers from 0. No cluster lies in two design strata.
    sizes_estimated
        Whether the strata's sizes are sums of these weights, and not known from a frame.
    replicates
        The full replicate weights, people by replicates, on the scale of `weight`.
    replicate_factor
        What multiplies the sum of the replicate estimates' squared deviations to give a variance.
    """

    stratum: IntArray
    outcome: FloatArray
    weight: FloatArray
    cluster: IntArray
    design_stratum: IntArray
    sizes_estimated: bool
    replicates: FloatArray | None = None
    replicate_factor: float = 0.0

    def renumbered(self, places: IntArray) -> "Survey":
        """Return the same people on other strata. `places` gives each stratum's place, or -1."""
        return replace(self, stratum=np.append(places, -1)[self.stratum])

    def shares_design(self, other: "Survey") -> bool:
        """Whether two surveys are different people of one design, as arms read together are."""
        fields = ("cluster", "design_stratum", "replicates")
        alike = all(np.array_equal(vars(self)[name], vars(other)[name]) for name in fields)
        return alike and not np.any((self.stratum >= 0) & (other.stratum >= 0))

    def respondents(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """Return the stratum, outcome and weight of those in the strata. No weight exceeds 1."""
        inside = self.stratum >= 0
        weight = self.weight[inside]
        return self.stratum[inside], self.outcome[inside], weight / weight.max(initial=0)

    def totals(self, scores: Matrix) -> Matrix:
        """Reduce scores, `respondents` by estimates, to the totals that `covariance` takes.

        A score is a person's part in an estimate's error. The totals are those of the clusters and
        design strata, or else each replicate's departure from the full sample.
        """
        return self._form[0] @ scores

    def totals_of_means(self, domains: IntArray, *, weighted: bool = True) -> Columns:
        """Return the `totals` for the mean in each of the strata's `domains`."""
        stratum, outcome, weight = self.respondents()
        domain, count = domains[stratum], int(domains.max()) + 1
        weight = weight if weighted else np.ones(weight.size)
        share = weight / np.bincount(domain, weight)[domain]
        errors = outcome - np.bincount(domain, share * outcome)[domain]
        totals = self.totals(indicators(domain, count, share * errors))
        if self.replicates is None:
            return Columns.of(totals)
        # A replicate's mean has its own denominator. One that holds none of a domain is left out.
        mass = 1 + dense(self.totals(indicators(domain, count, share)))
        return Columns.of(dense(totals) / np.where(mass > 1e-9, mass, np.inf))

    def covariance(self, first: Columns, second: Columns, *, whole: bool = False) -> FloatArray:
        """Return the covariance of each column of some `totals` with its like, or with all."""
        return first.products(self.multipliers, second, whole=whole)

    @property
    def multipliers(self) -> FloatArray:
        """What multiplies the square of each of the `totals` in a variance."""
        return self._form[1]

    @cached_property
    def _form(self) -> tuple[sparse.csr_array, FloatArray]:
        """The map to the totals, and what multiplies the square of each."""
        inside = self.stratum >= 0
        if self.replicates is not None:
            changes = self.replicates[inside].T / self.weight[inside] - 1
            return sparse.csr_array(changes), np.full(len(changes), self.replicate_factor)
        # Clusters count as drawn with replacement within design strata.
        layer = label_of_each(self.cluster, self.design_stratum)
        drawn = np.bincount(layer, np.bincount(self.cluster) > 0)
        sums = [
            indicators(self.cluster[inside], layer.size).T,
            indicators(self.design_stratum[inside], drawn.size).T,
        ]
        others = (drawn - 1).clip(1)
        return sparse.vstack(sums, format="csr"), np.append((drawn / others)[layer], -1 / others)

    def degrees_of_freedom(self, domains: IntArray | None = None) -> FloatArray:
        """Count the clusters that hold some of each domain, less the design strata that do.

        `domains` are those of the strata. With replicates the count is at most their rank less 1.
        """
        inside, held = self.stratum >= 0, []
        stratum, count = self.stratum[inside], 1 if domains is None else int(domains.max()) + 1
        domain = 0 if domains is None else domains[stratum]
        for codes in (self.cluster[inside], self.design_stratum[inside]):
            pairs = np.unique(codes * count + domain)
            held.append(np.bincount(pairs % count, minlength=count))
        return np.minimum(held[0] - held[1], self._replicate_freedom).astype(float)

    @cached_property
    def _replicate_freedom(self) -> float:
        if self.replicates is None:
            return np.inf
        return np.linalg.matrix_rank(self.replicates, rtol=_RANK_TOLERANCE) - 1.0


def indicators(codes: IntArray, columns: int, values: FloatArray | float = 1.0) -> sparse.csr_array:
    """Return a matrix with a row for each code, which holds its value in the code's column."""
    entries = np.broadcast_to(values, codes.shape).astype(float)
    return sparse.csr_array((entries, codes, np.arange(codes.size + 1)), (codes.size, columns))


def dense(matrix: Matrix) -> FloatArray:
    """Return a NumPy array."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
