"""Run chains until the target has converged, widening the truncation and the moves as needed."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from math import ceil

import numpy as np

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.chain import Chain, default_leaps, starting_position
from gmle_ppl.bayes.convergence import shortfalls
from gmle_ppl.bayes.kernel.compiling import compile_notice
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.record import Record
from gmle_ppl.bayes.settings import FIRST_COMPONENTS, Settings, wider_truncation
from gmle_ppl.bayes.trace import STORED
from gmle_ppl.bayes.variables import mixtures_at
from gmle_ppl.progress import progress_bar

_TUNE = 100
_FIRST_DRAWS = 300
_MOST_UNTHINNED = 2300
_CHEAP_DRAW = 100_000  # likelihood terms
_MAX_DRAWS = 20_000
_MAX_STORED = 50_000_000  # numbers, over all chains
_MAX_ODDS = 100_000_000  # entries of the tables of all chains
_BUDGET = 2 * 10**11  # likelihood terms, over all chains
_BLOCK_COST = 10**8  # Python regains control, and so hears Ctrl-C, after this many terms
_UNSETTLED_R_HAT = 1.05
_STICKY_ESS_SHARE = 0.15
_MAX_LEAPS = 1000


class _Ensemble:
    """Chains that advance together, and the work they have done."""

    def __init__(self, chains: list[Chain], pool: Executor, report: Callable[[int], None]) -> None:
        self.chains, self.problem = chains, chains[0].problem
        self._pool = pool
        self._report = report
        self._spent = 0
        self.stride = 1

    @property
    def affordable(self) -> int:
        """The draws a chain that the rest of the budget pays for."""
        return (_BUDGET - self._spent) // (self.stride * len(self.chains) * self.chains[0].cost)

    def run(self, draws: int, *, tuning: bool = False) -> dict[str, FloatArray]:
        """Return "positions" and "acceptance_rate", by chain and draw."""
        cost, stride = self.chains[0].cost, 1 if tuning else self.stride
        block, parts = max(_BLOCK_COST // cost, 1), []
        for start in range(0, draws * stride, block):
            length = min(block, draws * stride - start)
            results = self._pool.map(partial(Chain.run, draws=length, tuning=tuning), self.chains)
            parts.append(
                np.array([found[(-start - 1) % stride :: stride] for found in results], STORED)
            )
            self._report(length)
        self._spent += draws * stride * cost * len(self.chains)
        found = np.concatenate(parts, axis=1)
        return {"positions": found[..., :-1], "acceptance_rate": found[..., -1]}


def sample_adaptively(problem: Problem, settings: Settings, rng: np.random.Generator) -> Record:
    """Return the kept draws of the compiled sampler. They do not depend on the number of cores."""
    components = settings.components or FIRST_COMPONENTS
    chains = [
        Chain(problem, starting_position(problem, components, stream), stream)
        for stream in rng.spawn(settings.chains)
    ]
    new_record = partial(Record, problem, settings, int(rng.integers(2**31)))
    with compile_notice(settings.progress):
        # Compiling in the main thread, and not in a worker, lets Ctrl-C stop it.
        chains[0].run(0, tuning=False)
    threads = min(settings.cores or os.cpu_count() or 1, settings.chains)
    with (
        ThreadPoolExecutor(threads) as pool,
        progress_bar("Sampling the posterior", None, enabled=settings.progress) as report,
    ):
        return _sample(_Ensemble(chains, pool, report), settings, new_record)


def _sample(ensemble: _Ensemble, settings: Settings, new_record: Callable[[], Record]) -> Record:
    tune = _TUNE if settings.tune is None else settings.tune
    while True:
        if any(_tune(ensemble, draws, settings) for draws in (tune // 2, -(-tune // 2)) if draws):
            continue
        record, ensemble.stride = new_record(), 1
        more: int | None = settings.draws or _FIRST_DRAWS
        while more:
            record.add(**ensemble.run(more))
            if _widen(ensemble, record.column("last_stick_weight").mean(), settings):
                break
            more = 0 if settings.draws else _draws_wanted(ensemble, record, settings)
            if more == 0:
                return record
            small = ensemble.stride == 1 and ensemble.chains[0].cost < _CHEAP_DRAW
            if more and small and (len(record) + more) * settings.chains > _MOST_UNTHINNED:
                # Half of such draws say nearly as much, and small data should make a small file.
                record, more, ensemble.stride = record.halved(), -(-more // 2), 2


def _tune(ensemble: _Ensemble, draws: int, settings: Settings) -> bool:
    """Tune, and say whether components were added, which calls for tuning again."""
    settled = ensemble.run(draws, tuning=True)["positions"][:, draws // 2 :]
    last_stick_weight = mixtures_at(ensemble.problem, settled).weight[..., -1].mean()
    return _widen(ensemble, last_stick_weight, settings)


def _widen(ensemble: _Ensemble, last_stick_weight: float, settings: Settings) -> bool:
    """Add components if the last stick carries weight, and say whether any were added."""
    components = ensemble.chains[0].components
    room = _MAX_ODDS // (len(ensemble.problem.cells) * settings.chains)
    wider = min(wider_truncation(components, last_stick_weight), room)
    if settings.components or wider <= components:
        return False
    if ensemble.affordable < 2 * (_TUNE + _FIRST_DRAWS):
        return False
    for chain in ensemble.chains:
        chain.widen(wider)
    return True


def _draws_wanted(ensemble: _Ensemble, record: Record, settings: Settings) -> int | None:
    """Return how many draws to add, or None for a fresh start. Slow chains get longer moves."""
    found, kept = record.diagnose(), len(record)
    shortfall = max(shortfalls(found, settings.target_ess).values())
    if shortfall < 1:
        return 0
    unsettled = max(found["r_hat"], found.get("domain_r_hat", 1)) > _UNSETTLED_R_HAT
    leaps = ensemble.chains[0].leaps
    least = min(found["ess_bulk"], found.get("domain_ess_bulk", np.inf))
    sticky = least < _STICKY_ESS_SHARE * kept * ensemble.stride * settings.chains
    cut_short = leaps < default_leaps(ensemble.problem)
    if (unsettled or (sticky and cut_short)) and leaps < _MAX_LEAPS:
        for chain in ensemble.chains:
            chain.leaps = min(2 * leaps, _MAX_LEAPS)
        if unsettled and ensemble.affordable > 10 * kept:
            return None
    stored = settings.chains * ensemble.chains[0].position.size
    room = min(_MAX_DRAWS // ensemble.stride, _MAX_STORED // stored) - kept
    wanted = ceil(kept * np.clip(1.1 * shortfall - 1, 0.2, 1))
    return max(min(wanted, room, ensemble.affordable), 0)
