"""Run the compiled sampler until the target has converged, widening the truncation as needed."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.chain import Chain, Start
from gmle_ppl.bayes.convergence import (
    FIRST_COMPONENTS,
    Settings,
    agree,
    diagnose,
    diagnose_domains,
    shortfalls,
    wider_truncation,
)
from gmle_ppl.bayes.drawn import DRAW, STORED, build_trace, by_draw, judged_target
from gmle_ppl.bayes.kernel import layout as at
from gmle_ppl.bayes.kernel.compiling import compile_notice
from gmle_ppl.bayes.prior import HYPERPARAMETERS, POSITIVE
from gmle_ppl.bayes.problem import Mixtures, Problem
from gmle_ppl.bayes.targets import Reading
from gmle_ppl.bayes.units import Allocator, unit_groups, unit_stream
from gmle_ppl.progress import progress_bar

_TUNE = 70
_FIRST_DRAWS = 300
_MAX_DRAWS = 20_000
_MAX_STORED = 50_000_000  # numbers, over all chains
_BUDGET = 2 * 10**11  # likelihood terms, over all chains
_BLOCK_COST = 10**8  # Python regains control, and so hears Ctrl-C, after this many terms


def mixture_trace(
    problem: Problem, groups: Mapping[str, xr.Dataset], mixtures: Mixtures, attrs: Mapping[str, Any]
) -> xr.DataTree:
    """Return a run's groups and attributes as the trace that `Posterior` describes."""
    mixture = {
        name: ((*DRAW, "coefficient" if name == "effect" else "component"), values.astype(STORED))
        for name, values in mixtures._asdict().items()
    }
    attrs = {**attrs, "prior": problem.prior.to_json(), "data_sums": problem.totals}
    return build_trace({**groups, "mixture": xr.Dataset(mixture, attrs={"centred": 1})}, attrs)


def run_chains(problem: Problem, settings: Settings, rng: np.random.Generator) -> "Run":
    """Run the compiled sampler. Its draws do not depend on the number of cores."""
    components, cells = settings.components or FIRST_COMPONENTS, len(problem.cells)
    # A draw passes four times over a table of the cells.
    least = settings.chains * (_TUNE + _FIRST_DRAWS) * 4 * cells * (at.ODDS + components)
    if least > _BUDGET and not settings.draws:
        raise ValueError(
            f"the posterior of {cells:,} distinct strata would take more than a few minutes; "
            "leave it out with posterior=False, or use fewer covariates"
        )
    start, seed = Start(problem), int(rng.integers(2**31))
    chains = [Chain(start, components, stream) for stream in rng.spawn(settings.chains)]
    with compile_notice(settings.progress):
        # Compiling in the main thread, and not in a worker, lets Ctrl-C stop it.
        chains[0].run(0, tuning=False)
    with (
        ThreadPoolExecutor(min(settings.cores or os.cpu_count() or 1, settings.chains)) as pool,
        progress_bar("Sampling the posterior", None, enabled=settings.progress) as report,
    ):
        run = Run(chains, settings, seed, pool, report)
        while not (run.tune() and run.sample()):
            pass
    return run


class Run:
    """Chains that advance together, with their kept draws and those of the judged target."""

    def __init__(
        self,
        chains: list[Chain],
        settings: Settings,
        seed: int,
        pool: Executor,
        report: Callable[[int], None],
    ) -> None:
        self._chains, self._problem, self._settings = chains, chains[0].problem, settings
        self._seed, self._pool, self._report, self._spent = seed, pool, report, 0
        target = judged_target(self._problem.sample)
        self.groups, places = unit_groups(self._problem, target)
        self._shares = np.zeros(places.size)
        self._shares[places] = target.total(self._problem.sample.target.shares)

    @property
    def _draws_left(self) -> int:
        return (_BUDGET - self._spent) // (len(self._chains) * self._chains[0].cost)

    def _advance[T](self, draws: int, step: Callable[[int, int], T]) -> list[list[T]]:
        """Call ``step(chain, draws)`` in blocks, and return its results by chain and block."""
        chains, cost = len(self._chains), self._chains[0].cost
        block, parts = max(_BLOCK_COST // cost, 1), []
        for start in range(0, draws, block):
            length = min(block, draws - start)
            parts.append(list(self._pool.map(step, range(chains), [length] * chains)))
            self._report(length)
        self._spent += draws * cost * chains
        return [list(chain) for chain in zip(*parts, strict=True)]

    def tune(self) -> bool:
        """Tune, and return False if components were added, which calls for tuning again."""
        tune = _TUNE if self._settings.tune is None else self._settings.tune
        if not tune:
            return True
        parts = self._advance(tune, lambda i, draws: self._chains[i].run(draws, tuning=True))
        settled = np.array([np.concatenate(chain)[tune // 2 :, :-1] for chain in parts])
        return not self._widen(self._problem.mixtures(settled))

    def _widen(self, mixtures: Mixtures) -> bool:
        """Add components if the last stick carries weight, and say whether any were added."""
        components, settings = self._chains[0].components, self._settings
        wider = wider_truncation(components, mixtures.weight[..., -1].mean())
        if settings.components or wider == components:
            return False
        if self._draws_left * components < wider * (_TUNE + _FIRST_DRAWS):
            return False
        for chain in self._chains:
            chain.widen(wider)
        return True

    def sample(self) -> bool:
        """Draw until the target has converged, and return False if the run must start again."""
        problem, settings = self._problem, self._settings
        chains, groups = self._chains, self.groups
        rows, components = problem.row_of_unit[groups.unit], chains[0].components
        allocators = [Allocator(problem, components, rows, groups.counts) for _ in chains]
        streams = [unit_stream(self._seed, chain) for chain in range(len(chains))]
        readings: list[list[Reading]] = [[] for _ in chains]

        def step(chain: int, draws: int) -> FloatArray:
            found = chains[chain].run(draws, tuning=False)
            mixtures = self._stored(found)
            members = allocators[chain].stretches(mixtures, streams[chain], groups.at_hand)
            readings[chain] += map(groups.read, members)
            return found

        self._kept = np.empty((len(chains), 0, chains[0].position.size + 1))
        more = settings.draws or _FIRST_DRAWS
        while more > 0:
            found = np.array([np.concatenate(chain) for chain in self._advance(more, step)])
            if self._widen(problem.mixtures(found[..., :-1])):
                return False
            self._kept, self.reading = np.hstack([self._kept, found]), Reading.join(readings)
            family, mean_p = problem.outcome.family, self.reading.draws @ self._shares
            self._domains = diagnose_domains(self.reading.draws, family)
            diagnostics = ({} if agree(mean_p, family) else diagnose(mean_p)) | self._domains
            shortfall = max(shortfalls(diagnostics, settings.target_ess).values(), default=0)
            if settings.draws or shortfall < 1:
                break
            kept = self._kept.shape[1]
            room = min(_MAX_DRAWS, _MAX_STORED // self._kept[:, 0].size) - kept
            more = min(ceil(kept * np.clip(1.1 * shortfall - 1, 0.15, 0.5)), room, self._draws_left)
        return True

    def _stored(self, draws: FloatArray) -> Mixtures:
        """Return the mixtures as a trace holds them, so that it gives the units the same draws."""
        mixtures = self._problem.mixtures(draws[..., :-1])
        return Mixtures(*(values.astype(STORED).astype(float) for values in mixtures))

    def trace(self) -> xr.DataTree:
        """Return the kept draws."""
        problem, positions = self._problem, self._kept[..., :-1]
        hypers = zip(HYPERPARAMETERS, problem.hyperparameters(positions), strict=True)
        learned = {
            name: np.exp(values) if name in POSITIVE else values
            for (name, values), sd in zip(hypers, problem.form.prior[at.SD], strict=True)
            if sd
        }
        statistics = by_draw({"acceptance_rate": self._kept[..., -1].astype(STORED)})
        groups = {
            "posterior": by_draw({"mean_p": self.reading.draws @ self._shares, **learned}),
            "sample_stats": statistics.assign_attrs(self._domains),
            "log_prior": by_draw(problem.log_priors(positions)).astype(STORED),
        }
        attrs = {"sampler": "gibbs-hmc", "seed": self._seed}
        attrs["target_ess"] = self._settings.target_ess
        return mixture_trace(problem, groups, self._stored(self._kept), attrs)
