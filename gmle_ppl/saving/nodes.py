"""Samples and tables as datasets."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.saving.netcdf import as_variable
from gmle_ppl.saving.values import from_text, to_text

MODELS: dict[str, Any] = {"Strata": Strata, "Attempts": Attempts}

# The fits belong to these, whatever a later version's rules would derive from the same data.
_DERIVED = ("_collapsed", "design", "aim", "outcome_counts", "observed_share")
# A variable costs as much time and space as this many numbers do in JSON.
_LARGEST_INLINE = 400


def sample_to_dataset(sample: Sample) -> xr.Dataset:
    """Return the constructor's arguments, the specification, and what follows from them."""
    model = next((name for name, kind in MODELS.items() if isinstance(sample, kind)), None)
    if model is None:
        raise ValueError(f"only Strata and Attempts can be saved; got {type(sample).__name__}")
    _, *arguments = inspect.signature(MODELS[model].__init__).parameters
    given = {name: getattr(sample, name) for name in arguments}
    columns = {name: values for name, values in given.items() if isinstance(values, np.ndarray)}
    columns |= {f"key_{n}": values for n, values in enumerate(given.get("keys", {}).values())}
    variables = {name: as_variable("unit", values) for name, values in columns.items()}
    names = {id(values): name for name, values in columns.items()}

    def shelve(array: NDArray[Any]) -> str | None:
        if id(array) not in names and (
            array.size > _LARGEST_INLINE or array.shape == (len(sample),)
        ):
            name = names[id(array)] = f"derived_{len(variables) - len(columns)}"
            dimensions = ["unit" if n == len(sample) else f"length_{n}" for n in array.shape]
            variables[name] = as_variable(
                dimensions[:1] + [f"{name}_{n}" for n in range(1, array.ndim)], array
            )
        return names.get(id(array))

    derived = {name: getattr(sample, name) for name in _DERIVED if hasattr(sample, name)}
    guesses = {name: (each.centre, each.spread) for name, each in sample.parameters.items()}
    text = to_text((given, sample.spec, derived, guesses), shelve)
    return xr.Dataset(variables, attrs={"model": model, "parts": text})


def sample_from_dataset(dataset: xr.Dataset) -> Any:
    """Invert `sample_to_dataset`."""
    arrays = {name: variable.values for name, variable in dataset.variables.items()}
    for array in arrays.values():
        array.flags.writeable = False
    given, spec, derived, guesses = from_text(dataset.attrs["parts"], arrays)
    sample = with_derived(MODELS[dataset.attrs["model"]](**given)._with(spec=spec), derived)
    # A trace is measured from these centres.
    parameters = {
        name: replace(sample.parameters[name], centre=centre, spread=spread)
        for name, (centre, spread) in guesses.items()
    }
    return with_derived(sample, derived | {"parameters": parameters})


def with_derived[S: Sample](sample: S, derived: Mapping[str, Any]) -> S:
    """Return a copy of the sample in which some cached properties are already known."""
    sample = sample._with()
    vars(sample).update(derived)
    return sample


def table_to_dataset(table: pd.DataFrame) -> xr.Dataset:
    """Return a variable for each column, and a coordinate for each level of the index."""
    flat, levels = table.reset_index(), table.index.nlevels
    dimension = flat.columns[0] if levels == 1 else "row"
    parts = [(name, as_variable(dimension, column.to_numpy())) for name, column in flat.items()]
    attrs = {"index": list(table.index.names), "dtypes": flat.dtypes.astype(str).to_dict()}
    return xr.Dataset(dict(parts[levels:]), xr.Coordinates(dict(parts[:levels]), {}), attrs)


def table_from_dataset(dataset: xr.Dataset) -> pd.DataFrame:
    """Invert `table_to_dataset`."""
    index, dtypes = dataset.attrs["index"], dataset.attrs["dtypes"]
    columns = {name: pd.Series(dataset[name].values, dtype=dtype) for name, dtype in dtypes.items()}
    return pd.DataFrame(columns).set_index(list(dtypes)[: len(index)]).rename_axis(index)
