"""The likelihood of each cell at each atom, stored whole or as two factors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gmle_ppl._types import FloatArray, IntArray

# Entries this far below their row's largest count as 0, which keeps products clear of underflow.
_LOG_NEGLIGIBLE = -230.0


class Likelihood(ABC):
    """A matrix L, cells by atoms, with each row scaled to a largest entry of 1.

    `log_scale` restores the rows, `best_atoms` holds each row's largest entry, and `layout` is the
    shape of the grid, where neighbouring atoms are alike.
    """

    log_scale: FloatArray
    best_atoms: IntArray
    layout: tuple[int, ...]

    @property
    def atoms(self) -> int:
        """The number of columns."""
        return int(np.prod(self.layout))

    @abstractmethod
    def mix(self, weights: FloatArray) -> FloatArray:
        """Return ``L @ weights``."""

    @abstractmethod
    def mix_squares(self, weights: FloatArray) -> FloatArray:
        """Return ``L**2 @ weights``."""

    @abstractmethod
    def pull(self, values: FloatArray) -> FloatArray:
        """Return ``values @ L``."""

    @abstractmethod
    def columns(self, atoms: IntArray) -> FloatArray:
        """Return ``L[:, atoms]``."""

    @property
    @abstractmethod
    def matrix(self) -> FloatArray:
        """The whole of L."""

    def posteriors(self, weights: FloatArray, on_last_axis: bool) -> FloatArray:
        """Return each cell's posterior over the atoms, or over the nodes of the last axis."""
        joint = self._last_axis(weights) if on_last_axis else self.matrix * weights
        return joint / joint.sum(axis=1, keepdims=True)

    def _last_axis(self, weights: FloatArray) -> FloatArray:
        return self.matrix * weights

    @abstractmethod
    def pull_scaled(self, values: FloatArray, factors: FloatArray, axis: int) -> FloatArray:
        """As `pull`, after multiplying L by `factors`, which are cells by the nodes of `axis`."""

    def em_stepper(self, shares: FloatArray) -> Callable[[FloatArray, int], None]:
        """Return a function that takes some EM steps, changing the weights in place."""

        def advance(weights: FloatArray, steps: int) -> None:
            for _ in range(steps):
                weights *= self.pull(shares / self.mix(weights))

        return advance

    def log_likelihood(self, counts: FloatArray, fitted: FloatArray) -> float:
        """Return the log-likelihood, given ``fitted = mix(weights)``."""
        return float(counts @ (np.log(fitted) + self.log_scale))


class DenseLikelihood(Likelihood):
    """Any matrix."""

    def __init__(self, matrix: FloatArray, log_scale: FloatArray | float = 0.0) -> None:
        self.best_atoms = matrix.argmax(axis=1)
        largest = matrix[np.arange(len(matrix)), self.best_atoms]
        self._matrix = matrix if np.all(largest == 1) else matrix / largest[:, None]
        self.log_scale = log_scale + np.log(largest)
        self.layout = matrix.shape[1:]

    @property
    def matrix(self) -> FloatArray:
        return self._matrix

    def mix(self, weights: FloatArray) -> FloatArray:
        return self._matrix @ weights

    def mix_squares(self, weights: FloatArray) -> FloatArray:
        return self._matrix**2 @ weights

    def pull(self, values: FloatArray) -> FloatArray:
        return values @ self._matrix

    def pull_scaled(self, values: FloatArray, factors: FloatArray, axis: int) -> FloatArray:
        return values @ (self._matrix * factors)

    def columns(self, atoms: IntArray) -> FloatArray:
        return self._matrix.take(atoms, axis=1)


class FactoredLikelihood(Likelihood):
    """``L[j, (a, b)] = first[j, a] * second[j, b]``, which is never formed unless asked for."""

    def __init__(self, first: FloatArray, second: FloatArray, log_scale: FloatArray) -> None:
        self._first, self._second = first, second
        self.log_scale = log_scale
        self.layout = (first.shape[1], second.shape[1])
        self.best_atoms = first.argmax(axis=1) * second.shape[1] + second.argmax(axis=1)

    @cached_property
    def matrix(self) -> FloatArray:
        return (self._first[:, :, None] * self._second[:, None, :]).reshape(len(self._first), -1)

    def mix(self, weights: FloatArray) -> FloatArray:
        return np.vecdot(self._first.dot(weights.reshape(self.layout)), self._second)

    def mix_squares(self, weights: FloatArray) -> FloatArray:
        return np.vecdot(self._first**2 @ weights.reshape(self.layout), self._second**2)

    def pull(self, values: FloatArray) -> FloatArray:
        return (self._first.T * values).dot(self._second).ravel()

    def pull_scaled(self, values: FloatArray, factors: FloatArray, axis: int) -> FloatArray:
        pair = [self._first, self._second]
        pair[axis] = pair[axis] * factors
        return (pair[0].T * values).dot(pair[1]).ravel()

    def _last_axis(self, weights: FloatArray) -> FloatArray:
        return self._first.dot(weights.reshape(self.layout)) * self._second

    def columns(self, atoms: IntArray) -> FloatArray:
        rows, columns = np.divmod(atoms, self.layout[1])
        return self._first.take(rows, axis=1) * self._second.take(columns, axis=1)

    def em_stepper(self, shares: FloatArray) -> Callable[[FloatArray, int], None]:
        # Cells share rows of each factor, so they are entries in a small two-way table.
        (first, rows), (second, columns) = _distinct_rows(self._first), _distinct_rows(self._second)
        table_work = len(first) * (self.layout[0] + len(second))
        if table_work > shares.size * self.layout[0]:
            return super().em_stepper(shares)
        table = np.zeros((len(first), len(second)))
        np.add.at(table, (rows, columns), shares)
        vacant = (table == 0).astype(float)
        first_t, second_t = first.T.copy(), second.T.copy()

        def advance(weights: FloatArray, steps: int) -> None:
            square = weights.reshape(self.layout)
            # At this size a step is mostly NumPy's overhead, so nothing is allocated in the loop.
            half, ratios, factor = first @ square, np.empty(table.shape), np.empty(self.layout)
            for _ in range(steps):
                first.dot(square, half).dot(second_t, ratios)
                np.divide(table, np.add(ratios, vacant, ratios), ratios)
                np.multiply(square, first_t.dot(ratios.dot(second, half), factor), square)

        return advance


def _distinct_rows(matrix: FloatArray) -> tuple[FloatArray, IntArray]:
    whole_rows = np.ascontiguousarray(matrix).view(np.dtype((np.void, 8 * matrix.shape[1])))
    _, positions, inverse = np.unique(whole_rows.ravel(), return_index=True, return_inverse=True)
    return matrix[positions], inverse


def from_log_factors(log_factors: Sequence[FloatArray]) -> Likelihood:
    """Build a likelihood from one or two matrices of logarithms, cells by nodes."""
    largest = [factor.max(axis=1) for factor in log_factors]
    factors = []
    for factor, top in zip(log_factors, largest, strict=True):
        relative = factor - top[:, None]
        factors.append(
            np.exp(relative, out=np.zeros(factor.shape), where=relative > _LOG_NEGLIGIBLE)
        )
    if len(factors) == 1:
        return DenseLikelihood(factors[0], largest[0])
    return FactoredLikelihood(factors[0], factors[1], largest[0] + largest[1])
