"""Two-stage samples with informative weights, from a population whose every outcome is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import gmle_ppl as gp

CLUSTER_SIZE = 60
DESIGN = {"weight": "wt", "cluster": "psu", "design_strata": "layer"}


@dataclass(frozen=True)
class Plan:
    """How a sample is drawn.

    `likeness` is the outcome's part, beside standard normal noise, in deciding who are neighbours.
    The rest are effects on the log chance of selection: of a person's outcome, of their cluster's
    mean outcome, and the spread of the effects of the keys' levels and of the areas.
    """

    clusters: int = 100
    people: int = 1500
    likeness: float = 0.5
    on_outcome: float = 0.7
    on_cluster: float = 0.0
    on_keys: float = 0.3
    on_areas: float = 0.3


class Population:
    """`cells` has keys, the area first, then N and X. Clusters lie within areas."""

    def __init__(self, cells, plan, rng):
        self.cells, self.plan = cells, plan
        self.keys = [name for name in cells if name not in ("N", "X")]
        self.codes = [pd.factorize(cells[name])[0] for name in self.keys]
        self.cell = np.repeat(np.arange(len(cells)), cells["N"])
        rank = np.arange(self.cell.size) - (cells["N"].cumsum() - cells["N"]).to_numpy()[self.cell]
        self.outcome = (rank < cells["X"].to_numpy()[self.cell]).astype(float)
        area = self.codes[0][self.cell]
        self.truth = self.outcome.mean()
        totals = cells.groupby(self.keys[0])[["X", "N"]].sum()
        self.area_truths = totals["X"] / totals["N"]

        # Neighbours are alike in their outcome and in the last key.
        last = self.codes[-1]
        place = plan.likeness * (self.outcome + rng.normal(size=last.max() + 1)[last][self.cell])
        order = np.lexsort([place + rng.normal(size=area.size), area])
        self.members = [
            cluster
            for people in np.split(order, np.bincount(area).cumsum()[:-1])
            for cluster in np.array_split(people, max(people.size // CLUSTER_SIZE, 1))
        ]
        effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in self.codes[1:])
        noise = 0.3 * rng.normal(size=area.size)
        self.appeal = np.exp(
            plan.on_outcome * self.outcome + plan.on_keys * effects[self.cell] + noise
        )
        area_effects = plan.on_areas * rng.normal(size=area.max() + 1)
        self.cluster_appeal = np.exp(
            [
                plan.on_cluster * self.outcome[people].mean() + area_effects[area[people[0]]]
                for people in self.members
            ]
        )

    def draw(self, rng):
        """Return one row a respondent. Each design stratum has five draws of a cluster."""
        plan, rows = self.plan, []
        chance = np.minimum(
            plan.people / plan.clusters / CLUSTER_SIZE * self.appeal / self.appeal.mean(), 1
        )
        layers = np.array_split(np.arange(len(self.members)), plan.clusters // 5)
        for layer, clusters in enumerate(layers):
            odds = self.cluster_appeal[clusters] / self.cluster_appeal[clusters].sum()
            for draw, pick in enumerate(rng.choice(clusters.size, 5, p=odds)):
                people = self.members[clusters[pick]]
                people = people[rng.random(people.size) < chance[people]]
                weight = 1 / (5 * odds[pick] * chance[people])
                labels = np.full((2, people.size), [[5 * layer + draw], [layer]])
                rows.append([people, weight, *labels])
        people, weight, cluster, layer = map(np.concatenate, zip(*rows, strict=True))
        keys = self.cells[self.keys].iloc[self.cell[people]].reset_index(drop=True)
        return keys.assign(y=self.outcome[people], wt=weight, psu=cluster, layer=layer)

    def read(self, rows, *, frame, design=DESIGN):
        """Count drawn rows into the population's cells or, without a `frame`, the ones seen."""
        sizes = {"frame": self.cells.drop(columns="X"), "size": "N"} if frame else {}
        return gp.read_strata(rows, outcome="y", strata=self.keys, **sizes, **design)


class EqualAllocation:
    """300 areas with 20 people drawn in each. The logit of p rises by 0.4 with log size."""

    keys = ("area",)

    def __init__(self, rng):
        logs, names = rng.normal(size=300), [f"area {i}" for i in range(300)]
        self.cells = pd.DataFrame({"area": names, "N": 2000 * np.exp(logs)})
        self.area_truths = pd.Series(expit(-0.5 + 0.4 * logs + 0.3 * rng.normal(size=300)), names)
        self.truth = np.average(self.area_truths, weights=self.cells["N"])

    def draw(self, rng):
        """Return one row a respondent."""
        people = self.cells.loc[self.cells.index.repeat(20)].reset_index(drop=True)
        outcome = rng.random(len(people)) < self.area_truths[people["area"]].to_numpy()
        return people[["area"]].assign(y=outcome, wt=people["N"] / 20)

    def read(self, rows, *, frame):
        """Count drawn rows into the areas, whose sizes come from the `frame` or the weights."""
        sizes = {"frame": self.cells, "size": "N"} if frame else {}
        return gp.read_strata(rows, outcome="y", strata="area", weight="wt", **sizes)
