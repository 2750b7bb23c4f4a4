"""The results of a simulation study."""

import xarray as xr
from matplotlib.axes import Axes

from gmle_ppl.report.plots import style
from gmle_ppl.report.plots.intervals import draw_intervals
from gmle_ppl.report.plots.sources import require

_METRICS = {
    "rmse": "root mean squared error",
    "bias": "bias",
    "mean": "mean estimate",
    "spread": "standard deviation",
    "coverage": "coverage",
    "width": "interval width",
}


def study(results: xr.Dataset, *, metric: str = "rmse", ax: Axes | None = None) -> Axes:
    """Plot one summary of a study for each design and estimator, with two Monte Carlo errors.

    Parameters
    ----------
    results
        From `simulation.run_study`, or a selection of its designs and estimators.
    metric
        "rmse", "bias", "mean", "spread", "coverage" or "width". Estimators without intervals are
        left out of the last two.
    ax
        Where to draw.
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {list(_METRICS)}; got {metric!r}")
    require(results, xr.Dataset, "the Dataset that run_study returns")
    if metric not in results or set(results[metric].dims) != {"design", "estimator"}:
        raise ValueError(f"results must hold {metric!r} by design and estimator, as run_study's do")
    value, margin = results[metric], 2 * results[f"{metric}_mcse"]
    ends = xr.Dataset({"estimate": value, "low": value - margin, "high": value + margin})
    if metric != "bias" and metric != "mean":
        ends = ends.clip(0, 1 if metric == "coverage" else None)
    names = value.dropna("estimator", how="all")["estimator"].values.tolist()
    if not names:
        raise ValueError(f"no estimator in this study has a {metric}")
    designs = results["design"].values
    ax = style.prepared(ax, style.size_for_rows(len(designs), len(names)))
    looks = style.looks({name: style.COLOURS.get(name) for name in results["estimator"].values})
    entries = []
    for name, offset in zip(names, style.row_offsets(len(names)), strict=True):
        rows = [row + offset for row in range(len(designs))]
        table = ends.sel(estimator=name).to_dataframe()
        entries.append((draw_intervals(ax, table, rows, looks[name]), name))
    if metric in ("bias", "rmse", "spread", "width"):
        ax.axvline(0, color=style.INK, linewidth=0.8)
    style.shade_alternate_rows(ax, len(designs))
    style.label_rows(ax, designs)
    style.legend_above(ax, entries)
    ax.set_xlabel(f"{_METRICS[metric]}, with two Monte Carlo errors")
    return ax
