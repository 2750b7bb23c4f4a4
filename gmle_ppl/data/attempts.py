"""Repeated interview attempts: the censored and truncated cases of the paper's section 2.1."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmle_ppl.data.sample import ProportionSample
from gmle_ppl.families import Binomial, Geometric, Statistic, TruncatedGeometric
from gmle_ppl.validation import Checker, as_column, check_same_order, read_only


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

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        calls = TruncatedGeometric(self.max_attempts) if self.truncated else Geometric()
        return {
            "rate": Statistic(calls, self.trials, self.attempts),
            "p": Statistic(Binomial(), self.successes, self.trials),
        }
