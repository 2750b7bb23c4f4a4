"""Run chains until mean p has converged, widening the truncation and the moves as needed."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.chain import Chain, default_leaps, starting_position
from gmle_ppl.bayes.convergence import diagnose
from gmle_ppl.bayes.kernel.compiling import compile_notice
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.settings import (
    FIRST_COMPONENTS,
    MAX_R_HAT,
    MIN_TAIL_ESS,
    Settings,
    wider_truncation,
)
from gmle_ppl.progress import progress_bar

_TUNE = 150
_FIRST_DRAWS = 320
_MAX_DRAWS = 20_000
_MAX_STORED = 25_000_000  # numbers, over all chains
_BUDGET = 10**11  # likelihood terms, over all chains
_BLOCK_COST = 5 * 10**7  # Python regains control, and so hears Ctrl-C, after this many terms
_UNSETTLED_R_HAT = 1.05
_STICKY_ESS_SHARE = 0.15
_MAX_LEAPS = 1000


@dataclass(frozen=True)
class Draws:
    """Positions and statistics, each chains by draws by entries."""

    positions: FloatArray
    statistics: FloatArray

    def __len__(self) -> int:
        return self.positions.shape[1]

    @classmethod
    def join(cls, parts: list["Draws"]) -> "Draws":
        """Put consecutive stretches of the same chains end to end."""
        return cls(
            np.concatenate([part.positions for part in parts], axis=1),
            np.concatenate([part.statistics for part in parts], axis=1),
        )

    @property
    def last_stick_weight(self) -> float:
        """The mean weight of the last component."""
        return float(np.exp(self.statistics[..., 1]).mean())


class _Ensemble:
    """Chains that advance together, and the work they have done."""

    def __init__(self, chains: list[Chain], pool: Executor, report: Callable[[int], None]) -> None:
        self.chains = chains
        self._pool = pool
        self._report = report
        self._spent = 0

    @property
    def affordable(self) -> int:
        """The draws a chain that the rest of the budget pays for."""
        return (_BUDGET - self._spent) // sum(chain.cost for chain in self.chains)

    def run(self, draws: int, *, tuning: bool = False) -> Draws:
        cost = self.chains[0].cost
        block, parts = max(_BLOCK_COST // cost, 1), []
        for start in range(0, draws, block):
            length = min(block, draws - start)
            results = self._pool.map(partial(Chain.run, draws=length, tuning=tuning), self.chains)
            parts.append(Draws(*map(np.stack, zip(*results, strict=True))))
            self._report(length)
        self._spent += draws * cost * len(self.chains)
        return Draws.join(parts)


def sample_adaptively(problem: Problem, settings: Settings, rng: np.random.Generator) -> Draws:
    """Return the kept draws of the compiled sampler. They do not depend on the number of cores."""
    components = settings.components or FIRST_COMPONENTS
    chains = [
        Chain(problem, starting_position(problem, components, stream), stream)
        for stream in rng.spawn(settings.chains)
    ]
    with compile_notice(settings.progress):
        # Compiling in the main thread, and not in a worker, lets Ctrl-C stop it.
        chains[0].run(0, tuning=False)
    threads = min(settings.cores or os.cpu_count() or 1, settings.chains)
    with (
        ThreadPoolExecutor(threads) as pool,
        progress_bar("Sampling the posterior", None, enabled=settings.progress) as report,
    ):
        return _sample(_Ensemble(chains, pool, report), settings)


def _sample(ensemble: _Ensemble, settings: Settings) -> Draws:
    tune = _TUNE if settings.tune is None else settings.tune
    while True:
        if tune:
            warm_up = ensemble.run(tune, tuning=True)
            settled = Draws(warm_up.positions[:, tune // 2 :], warm_up.statistics[:, tune // 2 :])
            if _widen(ensemble, settled, settings):
                continue
        kept = ensemble.run(settings.draws or _FIRST_DRAWS)
        while not _widen(ensemble, kept, settings):
            more = 0 if settings.draws else _draws_wanted(ensemble, kept, settings)
            if more is None:
                break
            if more == 0:
                return kept
            kept = Draws.join([kept, ensemble.run(more)])


def _widen(ensemble: _Ensemble, draws: Draws, settings: Settings) -> bool:
    """Add components if the last stick carries weight, and say whether any were added."""
    components = ensemble.chains[0].components
    wider = wider_truncation(components, draws.last_stick_weight)
    if settings.components or wider <= components:
        return False
    if ensemble.affordable < 2 * (_TUNE + _FIRST_DRAWS):
        return False
    for chain in ensemble.chains:
        chain.widen(wider)
    return True


def _draws_wanted(ensemble: _Ensemble, kept: Draws, settings: Settings) -> int | None:
    """Return how many draws to add, or None for a fresh start. Slow chains get longer moves."""
    found = diagnose(kept.statistics[..., 0])
    shortfall = max(
        settings.target_ess / found["ess_bulk"],
        MIN_TAIL_ESS / found["ess_tail"],
        (found["r_hat"] - 1) / (MAX_R_HAT - 1),
    )
    if shortfall < 1:
        return 0
    unsettled = found["r_hat"] > _UNSETTLED_R_HAT
    leaps = ensemble.chains[0].leaps
    sticky = found["ess_bulk"] < _STICKY_ESS_SHARE * kept.statistics[..., 0].size
    cut_short = leaps < default_leaps(ensemble.chains[0].problem)
    if (unsettled or (sticky and cut_short)) and leaps < _MAX_LEAPS:
        for chain in ensemble.chains:
            chain.leaps = min(2 * leaps, _MAX_LEAPS)
        if unsettled and ensemble.affordable > 10 * len(kept):
            return None
    room = min(_MAX_DRAWS, _MAX_STORED // kept.positions[:, 0].size) - len(kept)
    wanted = ceil(len(kept) * np.clip(1.15 * shortfall - 1, 0.25, 3))
    return max(min(wanted, room, ensemble.affordable), 0)
