"""The people of a weighted or clustered sample, and the variance that their design implies."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.grouping import group_index, label_of_each


class Variance(NamedTuple):
    """A variance and its degrees of freedom, one entry a domain."""

    value: FloatArray
    freedom: FloatArray


@dataclass(frozen=True, eq=False)
class Survey:
    """One entry a person in the design.

    Attributes
    ----------
    stratum
        The position of the person's stratum, or -1 for one outside the strata at hand or with no
        outcome, who still belongs to the design.
    outcome, weight
        0 or 1, and a positive number on any scale.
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

    def respondents(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """Return the stratum, outcome and weight of those in the strata. No weight exceeds 1."""
        inside = self.stratum >= 0
        weight = self.weight[inside]
        return self.stratum[inside], self.outcome[inside], weight / weight.max(initial=0)

    def variance(self, scores: FloatArray, domain: IntArray, domains: int) -> Variance:
        """Return the variance of each domain's sum of `scores`, given for `respondents`.

        Clusters count as drawn with replacement within design strata. The degrees of freedom are
        the clusters that hold some of the domain, less the design strata that do.
        """
        if not scores.size:
            return Variance(np.zeros(domains), np.zeros(domains))
        layer_of = label_of_each(self.cluster, self.design_stratum)
        drawn = np.bincount(layer_of[np.bincount(self.cluster) > 0])
        cluster = self.cluster[self.stratum >= 0]

        pieces = group_index([domain, cluster])
        totals = np.bincount(pieces, scores)
        domain, layer = label_of_each(pieces, domain), layer_of[label_of_each(pieces, cluster)]
        groups = group_index([domain, layer])
        present, count = np.bincount(groups), drawn[label_of_each(groups, layer)]
        mean = np.bincount(groups, totals) / count
        # A cluster with nobody from the domain has a total of 0.
        squares = np.bincount(groups, (totals - mean[groups]) ** 2) + (count - present) * mean**2
        domain = label_of_each(groups, domain)
        return Variance(
            np.bincount(domain, squares * count / (count - 1).clip(1), domains).astype(float),
            np.bincount(domain, present - 1, domains).astype(float),
        )
