"""Leave one stratum out, computed once for each distinct cell."""

from dataclasses import dataclass

import arviz_stats
import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.special import logsumexp

from gmle_ppl._types import FloatArray, IntArray


@dataclass(kw_only=True, repr=False)
class LeaveOneOut(ELPDDataLOO):
    """ArviZ's result for the strata, whose `elpd` and `se` count every one of them.

    Attributes
    ----------
    effective_parameters
        How much better the fit predicts the strata that it saw.
    unreliable
        The number of strata whose Pareto k is too high for the estimate to be trusted.
    cells
        "elpd", "pareto_k" and "count" for one stratum of each cell.
    """

    effective_parameters: float
    unreliable: int
    cells: xr.Dataset


def leave_one_out(posterior: xr.Dataset, log_likelihood: FloatArray, cell: IntArray) -> LeaveOneOut:
    """Run PSIS on a log-likelihood by chain, draw and cell. `cell` has each stratum's."""
    values = xr.Dataset({"cells": (("chain", "draw", "cell"), log_likelihood)}, posterior.coords)
    tree = xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": values})
    found = arviz_stats.loo(tree, pointwise=True)
    elpd, pareto_k, counts = found.elpd_i.values, found.pareto_k.values, np.bincount(cell)
    fitted = logsumexp(log_likelihood, axis=(0, 1), b=1 / found.n_samples)
    parameters = float(counts @ (fitted - elpd))
    columns = {"elpd": elpd, "pareto_k": pareto_k, "count": counts}
    strata = {"stratum": np.arange(cell.size)}
    return LeaveOneOut(
        elpd=float(counts @ elpd),
        se=float(np.sqrt(cell.size * elpd[cell].var(ddof=int(cell.size > 1)))),
        p=parameters,
        n_samples=found.n_samples,
        n_data_points=cell.size,
        scale=found.scale,
        warning=found.warning,
        good_k=found.good_k,
        elpd_i=xr.DataArray(elpd[cell], strata),
        pareto_k=xr.DataArray(pareto_k[cell], strata),
        effective_parameters=parameters,
        unreliable=int(counts[pareto_k > found.good_k].sum()),
        cells=xr.Dataset({name: ("cell", values) for name, values in columns.items()}),
    )
