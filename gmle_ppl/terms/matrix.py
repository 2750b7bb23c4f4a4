"""A model matrix, and the covariance of its coefficients, with the largest key kept sparse."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.limits import MAX_MATRIX_ENTRIES, refuse_above
from gmle_ppl.terms.term import Term

INTERCEPT_SPREAD = 10.0


def column_blocks(terms: Sequence[Term]) -> dict[Term, slice]:
    """Each term's columns, from the left. Pooled terms come first, the widest at the front."""
    order = sorted(terms, key=lambda term: (term.basis is not None, -term.width))
    edges = np.cumsum([0, *(term.width for term in order)]).tolist()
    return dict(zip(order, (slice(*ends) for ends in pairwise(edges)), strict=True))


class ModelMatrix:
    """One row for each of some `units`. Columns are the terms', `extra` ones, and a constant.

    The widest pooled term is the lead. Its block of the precision is diagonal, so thousands of
    areas cost no more than their rows. `blocks` gives each term's columns, in the order of `terms`.
    """

    def __init__(
        self, terms: Sequence[Term], units: IntArray, extra: Sequence[FloatArray] = ()
    ) -> None:
        blocks = column_blocks(terms)
        self.blocks = [blocks[term] for term in terms]
        pooled = [term for term in blocks if term.basis is None]
        self.lead = pooled[0].width if pooled else 0
        self.split = sum(term.width for term in pooled)
        self.width = sum(term.width for term in terms) + len(extra) + 1
        self.extra = slice(self.width - len(extra) - 1, self.width - 1)
        refuse_above(units.size * (self.width - self.split), MAX_MATRIX_ENTRIES, "predictor values")
        columns = np.array([blocks[t].start + t.codes[units] for t in pooled], dtype=np.int64)
        self.indicators = sparse.csr_array(
            (np.ones(columns.size), columns.T.ravel(), np.arange(units.size + 1) * len(pooled)),
            shape=(units.size, self.split),
        )
        self._transposed = self.indicators.T.tocsr()
        bases = [t.basis[t.codes[units]] for t in blocks if t.basis is not None]
        self.dense = np.column_stack([*bases, *extra, np.ones(units.size)])

    def times(self, coefficients: FloatArray) -> FloatArray:
        """Return ``X @ coefficients``."""
        shifts = self.dense @ coefficients[self.split :]
        return shifts + self.indicators @ coefficients[: self.split] if self.split else shifts

    def pull(self, values: FloatArray) -> FloatArray:
        """Return ``values @ X``."""
        return np.concatenate(
            [self._transposed @ values if self.split else [], values @ self.dense]
        )

    def spreads(self, of_terms: Sequence[float], of_extra: Sequence[float] = ()) -> FloatArray:
        """Lay out each coefficient's prior standard deviation."""
        spreads = np.full(self.width, INTERCEPT_SPREAD)
        spreads[self.extra] = of_extra
        for block, spread in zip(self.blocks, of_terms, strict=True):
            spreads[block] = spread
        return spreads

    def gram(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return ``X.T @ diag(weights) @ X`` as the lead's diagonal, and all the other columns."""
        weighted = self.dense * weights[:, None]
        lead, split = self.lead, self.split
        columns = np.empty((self.width, self.width - lead))
        columns[split:, split - lead :] = self.dense.T @ weighted
        if not split:
            return np.zeros(0), columns
        rows = self._transposed
        scaled = sparse.csr_array((weights[rows.indices], rows.indices, rows.indptr), rows.shape)
        pooled = scaled @ self.indicators
        columns[:split, : split - lead] = pooled[:, lead:].toarray()
        columns[:split, split - lead :] = rows @ weighted
        columns[split:, : split - lead] = columns[lead:split, split - lead :].T
        return pooled.diagonal()[:lead], columns


class Covariance:
    """The inverse of ``X.T @ diag(weights) @ X + diag(spreads ** -2)``."""

    def __init__(self, matrix: ModelMatrix, weights: FloatArray, spreads: FloatArray) -> None:
        self.matrix, lead = matrix, matrix.lead
        diagonal, columns = matrix.gram(weights)
        self._lead = 1 / (diagonal + spreads[:lead] ** -2)
        self._loadings = columns[:lead] * self._lead[:, None]
        complement = columns[lead:] - columns[:lead].T @ self._loadings
        self._rest = np.linalg.inv(complement + np.diag(spreads[lead:] ** -2))

    def times(self, vector: FloatArray) -> FloatArray:
        """Multiply by the covariance."""
        first, second = np.split(vector, [self.matrix.lead])
        rest = self._rest @ (second - first @ self._loadings)
        return np.concatenate([first * self._lead - self._loadings @ rest, rest])

    def diagonal(self) -> FloatArray:
        """Each coefficient's variance."""
        through_rest = np.vecdot(self._loadings @ self._rest, self._loadings)
        return np.concatenate([self._lead + through_rest, self._rest.diagonal()])

    def block(self, columns: slice) -> FloatArray:
        """The covariance of some coefficients that are not the lead's."""
        inner = slice(columns.start - self.matrix.lead, columns.stop - self.matrix.lead)
        return self._rest[inner, inner]

    def of_sums(self, values: FloatArray, rows: IntArray, groups: IntArray | None) -> FloatArray:
        """The variance of each group's sum of `values` times the linear predictor of `rows`."""
        matrix, lead = self.matrix, self.matrix.lead
        if groups is None:
            gradient = matrix.pull(np.bincount(rows, values, len(matrix.dense)))
            return np.array([gradient @ self.times(gradient)])
        shape = (int(groups.max()) + 1, len(matrix.dense))
        sums = sparse.csr_array((values, (groups, rows)), shape)
        pooled = sums @ matrix.indicators
        first = pooled[:, :lead]
        second = np.hstack([pooled[:, lead:].toarray(), sums @ matrix.dense])
        second -= first @ self._loadings
        return first**2 @ self._lead + np.vecdot(second @ self._rest, second)
