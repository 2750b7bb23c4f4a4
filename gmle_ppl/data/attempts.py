"""Repeated interview attempts: the censored and truncated cases of the paper's section 2.1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl._types import Atoms, FloatArray, IntArray
from gmle_ppl.data.cells import Cells, collapse_units
from gmle_ppl.data.densities import log_sequence
from gmle_ppl.data.grid import Grid
from gmle_ppl.data.partition import Partition, checked_outcomes, least_count
from gmle_ppl.data.proportions import ProportionSample
from gmle_ppl.validation import Checker, as_column, check_same_order, read_only

LOWEST_TRUNCATED_RATE = 1e-4
"""People who can never respond leave no trace in truncated data, so the rate needs a floor."""


class Attempts(ProportionSample):
    """People who were each called until they answered, at most `max_attempts` times.

    Each call succeeds with the person's own probability "rate". The target is the mean, over
    everybody, of the probability "p" of outcome 1.

    Parameters
    ----------
    attempts
        The calls made to each person: `max_attempts` for one who never answered.
    outcomes
        0 or 1, or missing (None or NaN) for a person who never answered.
    max_attempts
        The most calls that anybody could get.
    truncated
        True if people who never answered are absent from the data. The fit then describes the
        respondents, and is reweighted by the inverse of the chance of answering.

    Examples
    --------
    >>> Attempts([1, 2, 3, 3], [1, 0, 1, None], max_attempts=3).empty_share
    0.25
    """

    units = "people"

    def __init__(
        self, attempts: ArrayLike, outcomes: Any, max_attempts: int, *, truncated: bool = False
    ) -> None:
        check_same_order(attempts=attempts, outcomes=outcomes)
        check = Checker(as_column(attempts, "attempts").size, "person")
        if not (np.ndim(max_attempts) == 0 and max_attempts >= 1 and max_attempts % 1 == 0):
            raise ValueError(f"max_attempts must be a whole number from 1; got {max_attempts!r}")
        self.max_attempts = int(max_attempts)
        self.truncated = bool(truncated)
        self.model = f"repeated attempts, {'truncated' if truncated else 'censored'}"
        self.attempts = check.counts(attempts, "attempts")
        check.refuse(
            (self.attempts < 1) | (self.attempts > self.max_attempts),
            f"attempts ({{}}) must be from 1 to max_attempts ({self.max_attempts})",
            self.attempts,
        )
        self.outcomes = check.reals(outcomes, "outcomes", allow_missing=True)
        silent = np.isnan(self.outcomes)
        check.refuse(
            ~silent & ~np.isin(self.outcomes, [0, 1]),
            "the outcome must be 0, 1 or missing; got {:g}",
            self.outcomes,
        )
        if truncated:
            check.refuse(silent, "the outcome is missing, but truncated data hold only respondents")
        check.refuse(
            silent & (self.attempts < self.max_attempts),
            f"the outcome is missing after only {{}} of {self.max_attempts} attempts",
            self.attempts,
        )
        if silent.all():
            raise ValueError("there are no observations: every outcome is missing")
        self.trials = read_only((~silent).astype(np.int64))
        self.successes = read_only((self.outcomes == 1).astype(np.int64))

    def find_cells(self) -> tuple[Cells, IntArray]:
        columns = {"invited": self.attempts, "trials": self.trials, "successes": self.successes}
        return collapse_units(columns)

    def default_grid(self, cells: Cells, points: int) -> Grid:
        return self._reachable(super().default_grid(cells, points), LOWEST_TRUNCATED_RATE)

    def recipe_grid(self, cells: Cells, points: int) -> Grid:
        return self._reachable(super().recipe_grid(cells, points), 1 / (points - 1))

    def _reachable(self, grid: Grid, lowest: float) -> Grid:
        return grid.with_rate_floor(lowest) if self.truncated else grid

    def inclusion(self, atoms: Atoms) -> FloatArray | None:
        if not self.truncated:
            return None
        if atoms["rate"].min() <= 0:
            raise ValueError("with truncated data every rate on the grid must be above 0")
        return 1 - (1 - atoms["rate"]) ** self.max_attempts

    def log_factors(self, cells: Cells, grid: Grid) -> list[FloatArray]:
        response = log_sequence(cells["trials"], cells["invited"], grid.axes["rate"])
        if (answers := self.inclusion(grid.axes)) is not None:
            response -= np.log(answers)
        return [response, log_sequence(cells["successes"], cells["trials"], grid.axes["p"])]

    def partition(self, cells: Cells, grid: Grid, chosen: Any) -> Partition:
        """Give each common outcome a cell, or use lists of (outcome, attempts); pool the rest."""
        if chosen is None:
            answered = cells.select(
                (cells["trials"] > 0) & (cells.counts >= least_count(len(self)))
            )
            groups = [
                [pair] for pair in zip(answered["successes"], answered["invited"], strict=True)
            ]
        else:
            groups = checked_outcomes(chosen, "(outcome, attempts)")
        probabilities, counts = [], []
        for group in groups or [[(1, 1)]]:
            outcome, calls = np.array(group, dtype=float).T
            if outcome.max() > 1 or calls.min() < 1 or calls.max() > self.max_attempts:
                raise ValueError(f"cells holds an impossible (outcome, attempts) pair in {group}")
            columns = {"invited": calls, "trials": np.ones(calls.size), "successes": outcome}
            response, answer = self.log_factors(collapse_units(columns)[0], grid)
            probabilities.append((np.exp(response).T @ np.exp(answer)).ravel())
            counts.append(
                sum(np.sum((self.outcomes == z) & (self.attempts == k)) for z, k in group)
            )
        return Partition.with_rest(probabilities, counts, len(self))
