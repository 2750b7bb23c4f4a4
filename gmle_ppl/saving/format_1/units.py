"""The sample of a format-1 file, and the cells that its fits belong to."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gmle_ppl._types import FloatArray, IntArray
from gmle_ppl.cells import Cells
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.strata import Strata
from gmle_ppl.saving.values import from_text

_COLUMNS = ("successes", "trials", "invited", "size", "labels", "attempts", "outcomes")


class Banding(NamedTuple):
    """The `cells`, each unit's cell, and each cell's band and share of the population.

    Each band of similar sizes, or of similar kappa, had a G of its own.
    """

    cells: Cells
    cell_index: IntArray
    band: IntArray
    share: FloatArray


def require(consistent: Any, parts: str) -> None:
    """Refuse a file that contradicts itself. Without a checksum, nothing else shows damage."""
    if not np.all(consistent):
        raise ValueError(f"{parts} disagree")


def agree(first: Any, second: Any) -> bool:
    """Whether two computations of the same numbers differ only by rounding."""
    return np.allclose(first, second, rtol=1e-9, atol=1e-12)


def read_sample(dataset: xr.Dataset) -> tuple[Strata | Attempts, Banding]:
    """Return the sample, specified as the earlier version fitted it, and its cells."""
    details = from_text(dataset.attrs["details"])

    def column(name: str) -> Any:
        variable = dataset.variables[name]
        if "json_list_of" not in variable.attrs:
            return variable.values
        return np.fromiter(from_text(variable.values.tobytes()), variable.attrs["json_list_of"])

    arguments = {name: column(name) for name in _COLUMNS if name in dataset}
    sample: Any
    if dataset.attrs["model"] == "Attempts":
        sample = Attempts(**arguments, **details["options"])
    else:
        keys = {key: column(f"key_{number}") for number, key in enumerate(details["keys"])}
        # Without bands, intervals were for the mean under G. Keys were never covariates.
        target = None if "size" in details["cell_columns"] else "mixture"
        sample = Strata(**arguments, keys=keys, covariates=()).specify(target=target)
    sample = sample._with(name=details["name"], notes=details["notes"])

    columns = {name: column(f"cell_{name}") for name in details["cell_columns"]}
    if "size" in columns and "invited" not in columns:
        columns["exposure"] = columns["size"]
    index, counts, share = map(column, ("cell_index", "cell_counts", "cell_share"))
    require((index >= 0) & (index < counts.size), "the units and their cells")
    totals = [(np.ones(index.size), counts), (sample.target.shares, share)] + [
        (getattr(sample, name), columns[name] * counts)
        for name in ("successes", "trials", "invited")
        if getattr(sample, name, None) is not None
    ]
    require([agree(np.bincount(index, a), b) for a, b in totals], "the units and their cells")
    cells = Cells(columns, counts, np.unique(index, return_index=True)[1], details["resolution"])
    return sample, Banding(cells, index, column("cell_band"), share)
