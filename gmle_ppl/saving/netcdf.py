"""Any datasets as the bytes of one netCDF file, with whatever netCDF cannot hold kept as JSON."""

from collections.abc import Hashable, Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import xarray as xr

from gmle_ppl.fit import Groups
from gmle_ppl.saving.values import from_text, to_text

# Compression has a fixed cost of a few kilobytes a variable.
_LEAST_COMPRESSED_BYTES = 4096
_LARGEST_CHUNK_BYTES = 2**24
_COMPRESSED = {"zlib": True, "complevel": 1, "shuffle": True}
# Every text in a variable is padded to the longest.
_LONGEST_TEXT = 256
# Other attributes go into JSON, since netCDF and xarray give many names a meaning of their own.
_NATIVE_ATTRS = ("format", "format_version", "version", "kind", "model", "sampler")


def to_netcdf(groups: Groups) -> bytes:
    """Return a file that holds the groups."""
    tree = xr.DataTree.from_dict({path: _encode(group) for path, group in groups.items()})
    return bytes(tree.to_netcdf(engine="h5netcdf"))


def open_netcdf(content: bytes) -> dict[str, xr.Dataset]:
    """Return a file's groups as they are stored. `decode` makes each what was written."""
    opened = xr.open_groups(content, engine="h5netcdf", phony_dims="sort", decode_times=False)
    try:
        return {path: group.load().drop_encoding() for path, group in opened.items()}
    finally:
        opened["/"].close()


def below(groups: Groups, name: str) -> dict[str, xr.Dataset]:
    """Return the groups at and under `name`, with paths that start there."""
    return {
        path.removeprefix(f"/{name}") or "/": dataset
        for path, dataset in groups.items()
        if f"{path}/".startswith(f"/{name}/")
    }


def under(name: str, groups: Groups) -> dict[str, xr.Dataset]:
    """Invert `below`."""
    return {f"/{name}/{path.lstrip('/')}".rstrip("/"): group for path, group in groups.items()}


def _encode(dataset: xr.Dataset) -> xr.Dataset:
    coordinates, variables = (
        {_quoted(name): _encode_variable(dataset.variables[name]) for name in names}
        for names in (dataset.coords, dataset.data_vars)
    )
    return xr.Dataset(variables, _without_indexes(coordinates), _encode_attrs(dataset.attrs))


def decode(dataset: xr.Dataset) -> xr.Dataset:
    """Return a stored group with its names, values and attributes as they were."""
    coordinates, variables = (
        {unquote(str(name)): _decode_variable(dataset.variables[name]) for name in names}
        for names in (dataset.coords, dataset.data_vars)
    )
    return xr.Dataset(variables, coordinates, _decode_attrs(dataset.attrs))


def _without_indexes(coordinates: Mapping[str, xr.Variable]) -> xr.Coordinates:
    # A group would inherit its parent's indexes, and not store its own.
    return xr.Coordinates(coordinates, indexes={})


def _quoted(name: Hashable) -> str:
    return quote(str(name), safe="()[]:")


def _encode_variable(variable: xr.Variable) -> xr.Variable:
    values, attrs = variable.values, _encode_attrs(variable.attrs)
    dimensions = list(map(_quoted, variable.dims))
    encoding: dict[str, Any] = {}
    if values.dtype.kind in "OU" and values.size and all(map(_is_text, values.flat)):
        attrs["text_as"], encoding["dtype"] = values.dtype.str, "S1"
    elif not (values.dtype.kind in "biu" or values.dtype in (np.float32, np.float64)):
        values = np.frombuffer(to_text((variable.dims, values)).encode(), np.uint8)
        attrs["json_of"], dimensions = "dimensions and values", [f"bytes_{values.size}"]
    if values.nbytes >= _LEAST_COMPRESSED_BYTES:
        # The default chunks are small and padded, which undoes most of the gain.
        whole = values.nbytes <= _LARGEST_CHUNK_BYTES and "dtype" not in encoding
        encoding |= _COMPRESSED | ({"chunksizes": values.shape} if whole else {})
    return xr.Variable(dimensions, values, attrs, encoding)


def _decode_variable(variable: xr.Variable) -> xr.Variable:
    attrs, values = _decode_attrs(variable.attrs), variable.values
    if attrs.pop("json_of", None):
        dimensions, values = from_text(values.tobytes())
    else:
        dimensions = [unquote(str(name)) for name in variable.dims]
        values = values.astype(attrs.pop("text_as", values.dtype), copy=False)
    return as_variable(dimensions, values, attrs)


def as_variable(dimensions: Any, values: Any, attrs: Any = None) -> xr.Variable:
    """Return a variable of these very values. Otherwise xarray would infer dates among them."""
    return xr.Variable(dimensions, values, attrs, fastpath=True)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= _LONGEST_TEXT and value.isprintable()


def _encode_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    native = {
        name: value
        for name, value in attrs.items()
        if name in _NATIVE_ATTRS and (type(value) is int or (_is_text(value) and value))
    }
    rest = {name: value for name, value in attrs.items() if name not in native}
    return native | ({"json": to_text(rest)} if rest else {})


def _decode_attrs(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    native = {k: v.item() if isinstance(v, np.generic) else v for k, v in attrs.items()}
    rest = from_text(native.pop("json")) if "json" in native else {}
    return native | rest
