"""A GMLE fit as one netCDF group: every band's grid and weights, end to end."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray
from gmle_ppl.gmle.bands import Band
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.samples.base import Sample
from gmle_ppl.samples.grid import Grid
from gmle_ppl.saving.values import from_text, to_text

_SCALARS = ("estimate", "log_likelihood", "gap")


def fit_to_dataset(fit: GMLEFit) -> xr.Dataset:
    """Return the solver's weights and the atoms along "atom", and the axes' nodes along "node"."""
    grids = [band.grid for band in fit.bands]
    atoms = {
        name: ("atom", np.concatenate([grid.atoms[name] for grid in grids]))
        for name in grids[0].atoms
    }
    details = {
        "method": fit.method,
        "points": fit.points,
        "converged": fit.converged,
        **{name: getattr(fit, name) for name in _SCALARS},
        "parameters": list(atoms),
        "axes": [{name: nodes.size for name, nodes in grid.axes.items()} for grid in grids],
    }
    variables = {
        "weight": ("atom", np.concatenate(fit.solver_weights)),
        "nodes": ("node", np.concatenate([n for grid in grids for n in grid.axes.values()])),
    }
    return xr.Dataset(variables | atoms, attrs={"details": to_text(details)})


def fit_from_dataset(dataset: xr.Dataset, sample: Sample) -> GMLEFit:
    """Invert `fit_to_dataset`. Only the likelihood is evaluated again; nothing is refitted."""
    details = from_text(dataset.attrs["details"])
    layouts = details["axes"]
    sizes = [int(np.prod(list(layout.values()))) for layout in layouts]
    nodes = iter(_pieces(dataset["nodes"], [n for layout in layouts for n in layout.values()]))
    atoms = {name: _pieces(dataset[name], sizes) for name in details["parameters"]}
    bands = []
    for number, (cells, layout) in enumerate(zip(sample.cells.by_band(), layouts, strict=True)):
        axes = {name: next(nodes) for name in layout}
        grid = Grid(axes, {name: pieces[number] for name, pieces in atoms.items()})
        bands.append(Band.on_grid(sample, cells, grid))
    weights = _pieces(dataset["weight"], sizes)
    fit = GMLEFit(
        sample, details["method"], bands, weights, details["points"], details["converged"]
    )
    # Another machine would round these differently.
    for name in _SCALARS:
        setattr(fit, name, details[name])
    return fit


def _pieces(joined: xr.DataArray, sizes: Sequence[int]) -> list[FloatArray]:
    return np.split(joined.values, np.cumsum(sizes)[:-1])
