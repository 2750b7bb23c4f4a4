"""NUTS on the PyMC model: a check that shares no code with the compiled sampler."""

import numpy as np
import nutpie
import xarray as xr

from gmle_ppl.bayes.model import build_model
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.bayes.problem import Problem
from gmle_ppl.bayes.settings import FIRST_COMPONENTS, Settings, wider_truncation
from gmle_ppl.bayes.trace import build_trace, read_positions

_DRAWS = 1000
_TARGET_ACCEPT = 0.95


def sample_nuts(
    problem: Problem, prior: DPPrior, settings: Settings, rng: np.random.Generator
) -> xr.DataTree:
    """Return a trace from nutpie, rerun with more components while the last stick has weight."""
    components = settings.components or FIRST_COMPONENTS
    while True:
        run = nutpie.sample(
            nutpie.compile_pymc_model(build_model(problem, components)),
            draws=settings.draws or _DRAWS,
            tune=_DRAWS if settings.tune is None else max(settings.tune, 1),
            chains=settings.chains,
            cores=settings.cores,
            seed=int(rng.integers(2**31)),
            target_accept=_TARGET_ACCEPT,
            save_warmup=False,
            progress_bar=False,
        )
        last_stick_weight = run.posterior["weight"].values[..., -1]
        wider = wider_truncation(components, last_stick_weight.mean())
        if settings.components or wider <= components:
            break
        components = wider
    return build_trace(
        problem,
        prior,
        "nuts",
        positions=read_positions(problem, run.posterior),
        mean_p=run.posterior["mean_p"].values,
        last_stick_weight=last_stick_weight,
        sample_stats={
            name: run.sample_stats[name].values for name in ("diverging", "energy", "n_steps")
        },
    )
