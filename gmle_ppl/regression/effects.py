"""Each term's effects on the two links, as a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.terms.matrix import Covariance
from gmle_ppl.terms.term import Term

if TYPE_CHECKING:
    import pandas as pd

type Effects = dict[str, FloatArray]
"""For each term's label, a row of shifts by level and a row of their standard deviations."""


def link_effects(
    terms: Sequence[Term],
    coefficients: FloatArray,
    covariance: Covariance,
    response: Effects | None = None,
) -> Effects:
    """Each level's shift from its term's mean, with what the coupling carries from `response`."""
    matrix, effects = covariance.matrix, {}
    variances, coupling = covariance.diagonal(), np.zeros(matrix.width)
    coupling[matrix.extra] = 1
    with_coupling = covariance.times(coupling)
    for term, block in zip(terms, matrix.blocks, strict=True):
        mean, variance = np.zeros(matrix.width), variances[block]
        if term.basis is None:
            mean[block] = 1 / term.width
        else:
            variance = np.vecdot(term.basis @ covariance.block(block), term.basis)
        with_mean = covariance.times(mean)
        carried = response[term.label][0] if response and term.label in response else 0.0
        shifts = term.shifts(coefficients[block]) - mean @ coefficients
        shifts += carried * (coupling @ coefficients)
        variance = variance + mean @ with_mean - 2 * term.shifts(with_mean[block])
        cross = term.shifts(with_coupling[block]) - mean @ with_coupling
        variance += carried * (2 * cross + carried * (coupling @ with_coupling))
        effects[term.label] = np.array([shifts, np.sqrt(variance.clip(0))])
    return effects


def effects_table(terms: Sequence[Term], response: Effects, outcome: Effects) -> "pd.DataFrame":
    """Lay both links out as `Fit.effects` does. The outcome has all the `terms`."""
    import pandas as pd

    values = [np.vstack([response.get(name, own * np.nan), own]) for name, own in outcome.items()]
    rows = [(term.label, level) for term in terms for level in term.levels]
    index = pd.MultiIndex.from_tuples(rows, names=["term", "level"])
    return pd.DataFrame(np.hstack(values).T, index, ["response", "response_sd", "p", "p_sd"])
