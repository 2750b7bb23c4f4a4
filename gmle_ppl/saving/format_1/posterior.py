"""A posterior of format 1. Its model is today's, with one smooth term of size in each link."""

from typing import Any

import numpy as np
import xarray as xr

from gmle_ppl.bayes.posterior import Posterior
from gmle_ppl.bayes.prior import DPPrior
from gmle_ppl.fit import Groups
from gmle_ppl.saving.format_1.units import Banding
from gmle_ppl.saving.nodes import with_derived
from gmle_ppl.terms.term import Design, Term

_GROUPS_PER_DOUBLING = 2
_NEGLIGIBLE_VARIANCE = 1e-3


def read_posterior(sample: Any, trace: Groups, banding: Banding) -> Posterior:
    """Return the posterior, with its draws renamed, and a sample that has its cells and terms."""
    groups = {path: group.copy() for path, group in trace.items()}
    free, design = groups["/unconstrained_posterior"], Design()
    if "rate_size_z" in free:
        term = _size_term(banding, DPPrior.from_json(groups["/posterior"].attrs["prior"]))
        design = Design((term,), (term,))
        effects = np.concatenate([free["rate_size_z"], free["p_size_z"]], axis=-1)
        zeros = np.zeros((*effects.shape[:2], 2))
        parts = {"coupling": zeros[..., :1], "term": zeros, "effect": effects}
        for name, (dimension, values) in zip(
            ("coupling_z", "spread_z", "effect_z"), parts.items(), strict=True
        ):
            free[name] = ("chain", "draw", dimension), values
    dropped = ["rate_size_z", "p_size_z", "population_z"]
    groups["/unconstrained_posterior"] = free.drop_vars(dropped, errors="ignore")
    groups["/posterior"].attrs["centred"] = 0
    del groups["/posterior"].attrs["data_totals"]
    derived = {"design": design, "_collapsed": (banding.cells, banding.cell_index)}
    return Posterior(with_derived(sample, derived), xr.DataTree.from_dict(groups))


def _size_term(banding: Banding, prior: DPPrior) -> Term:
    """The Gaussian process in log size, factored exactly as it was when the draws were made."""
    size, counts = banding.cells["size"], banding.cells.counts
    depth = (_GROUPS_PER_DOUBLING * np.log2(size.max() / size) + 1e-9).astype(np.int64)
    group = np.unique(depth, return_inverse=True)[1]
    levels = np.bincount(group, counts * np.log(size)) / np.bincount(group, counts)
    log_size = levels - levels.mean()
    covariance = prior.size_slope**2 * np.outer(log_size, log_size)
    covariance += prior.size_bend**2 * np.exp(-(np.subtract.outer(log_size, log_size) ** 2) / 2)
    centring = np.eye(levels.size) - np.bincount(group, banding.share)
    variances, directions = np.linalg.eigh(centring @ covariance @ centring.T)
    kept = variances > _NEGLIGIBLE_VARIANCE
    basis = directions[:, kept] * np.sqrt(variances[kept])
    basis = basis * np.where(basis[:1] < 0, -1, 1)
    return Term(
        "size", "slope", group[banding.cell_index], np.exp(levels).tolist(), basis, 1.0, 0.0
    )
