"""A discrete mixing distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gmle_ppl._types import Atoms, Eta, FloatArray
from gmle_ppl.gmle.bands import Band
from gmle_ppl.samples.base import Sample

if TYPE_CHECKING:
    import xarray as xr


def evaluate_eta(eta: Eta, atoms: Atoms) -> FloatArray:
    """Return one value of `eta` for each atom. Some may be infinite, as 1 / 0 is."""
    shape = next(iter(atoms.values())).shape
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(eta(atoms), dtype=np.float64)
    except KeyError as error:
        raise ValueError(f"eta asks for {error}, but the parameters are {list(atoms)}") from error
    if values.shape not in (shape, ()):
        raise ValueError(f"eta must return one value an atom, shape {shape}; got {values.shape}")
    return np.broadcast_to(values, shape)


def finite_eta(eta: Eta, atoms: Atoms, needed: FloatArray | bool = True) -> FloatArray:
    """As `evaluate_eta`, but refuse a value that is not finite wherever `needed` is positive."""
    values = evaluate_eta(eta, atoms)
    finite = np.isfinite(values)
    if (bad := ~finite & (needed > 0)).any():
        where = ", ".join(f"{name} = {nodes[bad.argmax()]:g}" for name, nodes in atoms.items())
        raise ValueError(f"eta is {values[bad][0]} at {where}, so its mean has no finite value")
    return np.where(finite, values, 0)


@dataclass(frozen=True, eq=False)
class Mixing:
    """Weights on atoms, describing the target population."""

    atoms: Atoms
    weights: FloatArray

    @classmethod
    def of_population(
        cls, sample: Sample, bands: Sequence[Band], weights: Sequence[FloatArray]
    ) -> "Mixing":
        """Join the bands' weights by population share, and undo any truncation."""
        atoms = {
            name: np.concatenate([band.grid.atoms[name] for band in bands])
            for name in bands[0].grid.atoms
        }
        joined = np.concatenate([band.share * w for band, w in zip(bands, weights, strict=True)])
        if (inclusion := sample.inclusion(atoms)) is not None:
            joined = joined / inclusion
        return cls(atoms, joined / joined.sum())

    def expect(self, eta: Eta) -> float:
        """Return the mean of `eta`."""
        values = finite_eta(eta, self.atoms, self.weights)
        # Rounding must not carry a mean past the values it averages.
        return float(np.clip(self.weights @ values, values.min(), values.max()))

    def to_xarray(self) -> "xr.DataArray":
        """Return the positive weights along "atom", with a coordinate for each parameter."""
        import xarray as xr

        used = self.weights > 0
        coordinates = {name: ("atom", nodes[used]) for name, nodes in self.atoms.items()}
        return xr.DataArray(self.weights[used], coordinates, "atom", name="weight")
