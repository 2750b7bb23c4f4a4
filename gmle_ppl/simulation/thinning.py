"""The paper's section 6 experiment, on the user's own data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gmle_ppl._types import Seed
from gmle_ppl.comparison.registry import Choice, default_names
from gmle_ppl.data.strata import Strata
from gmle_ppl.gmle.fitting import fit_gmle
from gmle_ppl.simulation.designs import Design
from gmle_ppl.simulation.study import run_study


def thinning_check(
    strata: Strata,
    rates: Sequence[float] = (0.5, 0.25, 0.1),
    *,
    repetitions: int = 25,
    estimators: Choice | None = None,
    posterior: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Discard observations at random, and see how far each estimator drifts.

    The "benchmark" is the naive estimate on the whole data if no stratum is empty, as in the paper,
    and otherwise the default GMLE on the whole data. So the check shows what further empty strata
    do; it cannot show a bias that the whole data already have. `estimators` is as in `compare`.

    Returns one row for each rate and estimator: the expected "empty_share", the "benchmark", and
    the estimates' "mean", "bias", "bias_mcse", "spread", "rmse" and "failures".
    """
    if not isinstance(strata, Strata):
        raise ValueError(f"strata must be Strata; got {type(strata).__name__}")
    rates = list(dict.fromkeys(np.atleast_1d(rates).tolist()))
    designs = [Design.thinned(str(rate), strata, rate) for rate in rates]
    if strata.empty_share > 0:
        benchmark = fit_gmle(strata).estimate
        designs = [replace(design, truth=benchmark) for design in designs]
    study = run_study(
        designs,
        default_names(strata, posterior=posterior) if estimators is None else estimators,
        repetitions=repetitions,
        intervals=False,
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
    )
    study = study.rename(design="rate", truth="benchmark").assign_coords(rate=rates)
    study["empty_share"] = "rate", [np.mean((1 - rate) ** strata.trials) for rate in rates]
    columns = [
        "empty_share",
        "benchmark",
        "mean",
        "bias",
        "bias_mcse",
        "spread",
        "rmse",
        "failures",
    ]
    return study[columns].to_dataframe(["rate", "estimator"])
