"""A sample as netCDF groups: its units, and the cells that the estimators saw."""

from typing import Any

import xarray as xr

from gmle_ppl.samples.attempts import Attempts
from gmle_ppl.samples.cells import Cells
from gmle_ppl.samples.proportions import ProportionSample
from gmle_ppl.samples.strata import Strata
from gmle_ppl.saving.values import column_from_variable, column_to_variable, from_text, to_text

# For each model: its class, then the constructor's columns and its other arguments.
_MODELS: dict[str, tuple[type[ProportionSample], tuple[str, ...], tuple[str, ...]]] = {
    "Strata": (Strata, ("successes", "trials", "invited", "size", "labels"), ()),
    "Attempts": (Attempts, ("attempts", "outcomes"), ("max_attempts", "truncated")),
}


def sample_to_dataset(sample: ProportionSample) -> xr.Dataset:
    """Return the sample's columns along "unit", and its cells along "cell"."""
    model = next((name for name, (kind, *_) in _MODELS.items() if isinstance(sample, kind)), None)
    if model is None:
        raise ValueError(f"only Strata and Attempts can be saved; got {type(sample).__name__}")
    _, column_names, option_names = _MODELS[model]
    keys, cells = getattr(sample, "keys", {}), sample.cells
    columns = {name: getattr(sample, name) for name in column_names}
    columns |= {f"key_{number}": values for number, values in enumerate(keys.values())}
    columns["cell_index"] = sample.cell_index
    by_cell = {**cells.columns, "counts": cells.counts, "share": cells.share, "band": cells.band}
    details = {
        "options": {name: getattr(sample, name) for name in option_names},
        "name": sample.name,
        "notes": sample.notes,
        "keys": list(keys),
        "cell_columns": list(cells.columns),
        "resolution": cells.resolution,
    }
    return xr.Dataset(
        {name: column_to_variable(c, "unit") for name, c in columns.items() if c is not None}
        | {f"cell_{name}": xr.Variable("cell", values) for name, values in by_cell.items()},
        attrs={"model": model, "details": to_text(details)},
    )


def sample_from_dataset(dataset: xr.Dataset) -> ProportionSample:
    """Invert `sample_to_dataset`. The constructor checks the data again."""
    kind, column_names, _ = _MODELS[dataset.attrs["model"]]
    details = from_text(dataset.attrs["details"])

    def column(name: str) -> Any:
        return column_from_variable(dataset.variables[name])

    arguments = {name: column(name) for name in column_names if name in dataset}
    if details["keys"]:
        arguments["keys"] = {key: column(f"key_{n}") for n, key in enumerate(details["keys"])}
    sample = kind(**arguments, **details["options"])
    sample.name, sample.notes = details["name"], details["notes"]
    cells = Cells(
        {name: column(f"cell_{name}") for name in details["cell_columns"]},
        column("cell_counts"),
        column("cell_share"),
        column("cell_band"),
        details["resolution"],
    )
    # The stored weights belong to these cells, however a later version would pool the units.
    sample._collapsed = cells, column("cell_index")
    return sample
