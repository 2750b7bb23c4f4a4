"""Real populations with areas and known truth, and samples drawn from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import gmle_ppl as gp
from benchmarks.designs import reference_table
from gmle_ppl.simulation import Design

# Each file's table of area predictors. Priors were chosen on the first half alone.
TUNED_ON = {
    "bh_troops_oil": "bh_troops_oil_states",
    "cps_turnout_2004": "cps_turnout_states",
    "acs_puma": "acs_puma_areas",
    "cces06_items": "cces06_states",
}
HELD_OUT = {
    "bh_unnamed": "bh_unnamed_states",
    "cps_turnout_2008": "cps_turnout_states",
    "ces20": "ces20_states",
    "brfss_king": None,
    "vius_trucks": None,
}
_MOST_OUTCOMES = 4
_LEVEL_EFFECT = 0.25


@dataclass(frozen=True)
class Population:
    """Cells with `keys` (the area first), area `predictors`, sizes and true proportions."""

    name: str
    keys: pd.DataFrame
    predictors: pd.DataFrame
    size: np.ndarray
    p: np.ndarray

    @property
    def areas(self):
        return pd.factorize(self.keys.iloc[:, 0], sort=True)[0]

    @property
    def area_truth(self):
        return np.bincount(self.areas, self.size * self.p) / np.bincount(self.areas, self.size)

    @property
    def truth(self):
        return np.average(self.p, weights=self.size)

    def design(self, people, *, selective=False, with_predictors=False):
        """Samples of about so many `people`, without replacement."""
        extra = self.predictors if with_predictors else self.predictors[[]]
        everybody = gp.Strata(
            np.rint(self.size * self.p),
            self.size,
            size=self.size,
            keys=self.keys.join(extra),
            predictors=[name for name, column in extra.items() if column.dtype.kind == "f"],
        )
        response = self._selective if selective else None
        return Design.thinned(self.name, everybody, people / self.size.sum(), response=response)

    def draw(self, people, rng, **options):
        return self.design(people, **options).draw(rng)

    def _selective(self, everybody, rng):
        """The log rate of response is a random effect for each key's level, plus the cell's p."""
        codes = [pd.factorize(column)[0] for _, column in self.keys.items()]
        return np.exp(self.p + sum(rng.normal(0, _LEVEL_EFFECT, c.max() + 1)[c] for c in codes))


def populations(files):
    """One population for each outcome of each file, and at most four a file."""
    for name, areas in files.items():
        table = reference_table(f"populations/{name}")
        keys = table.iloc[:, : table.columns.get_loc("N")]
        predictors = keys[[]]
        if areas is not None:
            known = reference_table(f"populations/{areas}")
            if "year" in known:
                known = known[known.pop("year") == int(name[-4:])]
            predictors = keys.iloc[:, :1].merge(known, how="left").iloc[:, 1:]
        outcomes = [column for column in table if column.startswith("X")]
        for outcome in outcomes[:: -(-len(outcomes) // _MOST_OUTCOMES)]:
            size = table["N"].to_numpy(float)
            label = f"{name} {outcome[2:]}".strip()
            yield Population(label, keys, predictors, size, table[outcome].to_numpy() / size)
