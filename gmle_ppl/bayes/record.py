"""The draws of a run so far, with those of the target by which it is judged."""

from collections import defaultdict
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.convergence import diagnose, diagnose_domains
from gmle_ppl.bayes.drawn import judged_target
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.settings import Settings
from gmle_ppl.bayes.targets import Plan, Reading, gather, streams
from gmle_ppl.bayes.trace import build_trace, by_draw, position_groups, problem_attrs
from gmle_ppl.bayes.variables import mixtures_at


class Record:
    """Consecutive stretches of the same chains. `seed` fixes the draws of the units."""

    def __init__(self, problem: Problem, settings: Settings, seed: int) -> None:
        self._problem, self._settings, self._seed = problem, settings, seed
        self._streams = streams(seed, settings.chains)
        target = judged_target(problem.sample)
        self.plan = Plan(problem, target)
        self._domain_shares = np.zeros(self.plan.places.size)
        self._domain_shares[self.plan.places] = target.total(problem.sample.target.shares)
        self._stretches: list[list[Reading]] = [[] for _ in self._streams]
        self._columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._domain_diagnostics: dict[str, float] | None = None

    def __len__(self) -> int:
        return self.reading.draws.shape[1]

    def add(self, positions: FloatArray, **statistics: NDArray[Any]) -> None:
        """Append positions, by chain and draw, and the sampler's statistics at each."""
        mixtures = mixtures_at(self._problem, positions.astype(float))
        statistics |= {"positions": positions, "last_stick_weight": mixtures.weight[..., -1]}
        for name, values in statistics.items():
            self._columns[name].append(values)
        found = self.plan.lots.scan(
            mixtures, self._streams, lambda each, *_: self.plan.reduce(each), self._settings.cores
        )
        for chain, more in zip(self._stretches, found, strict=True):
            chain += more
        self.reading, self._domain_diagnostics = gather(self._stretches), None

    def column(self, name: str) -> NDArray[Any]:
        """Return the positions, or a statistic, by chain and draw."""
        return np.concatenate(self._columns[name], axis=1)

    def halved(self) -> "Record":
        """Return every second draw, counting back from the last."""
        record, kept = (
            Record(self._problem, self._settings, self._seed),
            np.s_[:, ~len(self) % 2 :: 2],
        )
        record.add(**{name: self.column(name)[kept] for name in self._columns})
        return record

    def diagnose(self) -> dict[str, float]:
        """Return the diagnostics of the target and of its worst domain."""
        return diagnose(self._mean_p) | self._diagnose_domains()

    def _diagnose_domains(self) -> dict[str, float]:
        if self._domain_diagnostics is None:
            self._domain_diagnostics = diagnose_domains(self.reading.draws)
        return self._domain_diagnostics

    @property
    def _mean_p(self) -> FloatArray:
        return self.reading.draws @ self._domain_shares

    def trace(self, sampler: str) -> xr.DataTree:
        """Return the run as a trace."""
        statistics = {name: self.column(name) for name in self._columns}
        groups = position_groups(self._problem, statistics.pop("positions").astype(float))
        groups["sample_stats"] = by_draw(statistics).assign_attrs(self._diagnose_domains())
        attrs = {"sampler": sampler, "seed": self._seed, "target_ess": self._settings.target_ess}
        return build_trace(groups, self._mean_p, **attrs, **problem_attrs(self._problem))
