"""The people of a weighted or clustered sample, and what their answers are worth."""

from dataclasses import dataclass

from gmle_ppl._types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Survey:
    """One entry a person with an outcome.

    Attributes
    ----------
    stratum
        The position of the person's stratum, or -1 for one outside the strata at hand, who still
        belongs to the design.
    outcome, weight
        0 or 1, and a positive number on any scale.
    cluster, design_stratum
        Numbers from 0. No cluster lies in two design strata.
    sizes_estimated
        Whether the strata's sizes are sums of these weights, and not known from a frame.
    """

    stratum: IntArray
    outcome: FloatArray
    weight: FloatArray
    cluster: IntArray
    design_stratum: IntArray
    sizes_estimated: bool
