"""Leave one stratum out, computed once for each distinct cell."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray
from gmle_ppl.bayes.mixing import states, thin
from gmle_ppl.bayes.problem import BayesSample, Problem, log_constants
from gmle_ppl.bayes.trace import DRAW

_MAX_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The expected log predictive density of a left-out stratum, summed over strata.

    Attributes
    ----------
    elpd, se
        The sum and its standard error, in which each cell counts as often as it occurs.
    effective_parameters
        How much better the fit predicts the strata that it saw.
    unreliable
        The number of strata whose Pareto k is too high for the estimate to be trusted.
    cells
        "elpd", "pareto_k" and "count" for one stratum of each cell.
    """

    elpd: float
    se: float
    effective_parameters: float
    unreliable: int
    cells: xr.Dataset

    def __repr__(self) -> str:
        return (
            f"<LeaveOneOut: elpd {self.elpd:.1f} (se {self.se:.1f}), "
            f"{self.effective_parameters:.1f} effective parameters, "
            f"{self.unreliable:,} strata with a high Pareto k>"
        )


def cell_log_likelihood(
    sample: BayesSample, problem: Problem, positions: FloatArray
) -> xr.DataArray:
    """Return the log-likelihood of one stratum in each cell, by chain, draw and cell."""
    positions = thin(positions, _MAX_DRAWS)
    values = np.array(
        [w.membership.peak + np.log(w.membership.total) for _, w in states(problem, positions)]
    )
    values += log_constants(sample, problem)
    if problem.truncated:
        values = values[:, :-1] - np.log(-np.expm1(values[:, -1:]))
    values = values.reshape(*positions.shape[:2], -1)
    dims = (*DRAW, "cell")
    coords = dict(zip(dims, map(np.arange, values.shape), strict=True))
    return xr.DataArray(values, coords, dims, name="cells")


def leave_one_out(log_likelihood: xr.DataArray, counts: FloatArray) -> LeaveOneOut:
    """Run ArviZ's PSIS-LOO on the distinct cells, then weight its results by their counts."""
    import arviz_stats

    # The likelihood's own mixing sets the relative efficiency; the components' would mislead.
    peak = log_likelihood.max(DRAW)
    likelihood = log_likelihood.copy(data=np.exp(log_likelihood - peak))
    tree = xr.DataTree.from_dict(
        {"posterior": likelihood.to_dataset(), "log_likelihood": log_likelihood.to_dataset()}
    )
    result = arviz_stats.loo(tree, pointwise=True)
    elpd, pareto_k = result.elpd_i.values, result.pareto_k.values
    total, units = float(counts @ elpd), counts.sum()
    fitted = np.log(likelihood.mean(DRAW).values) + peak.values
    columns = {"elpd": elpd, "pareto_k": pareto_k, "count": counts}
    return LeaveOneOut(
        elpd=total,
        se=float(np.sqrt(units * (counts @ (elpd - total / units) ** 2) / max(units - 1, 1))),
        effective_parameters=float(counts @ fitted - total),
        unreliable=int(counts[pareto_k > result.good_k].sum()),
        cells=xr.Dataset({name: ("cell", values) for name, values in columns.items()}),
    )
