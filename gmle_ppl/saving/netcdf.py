"""Any datasets as an ordinary netCDF file. What netCDF cannot hold is JSON that keeps its types."""

import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from urllib.parse import quote, unquote
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from gmle_ppl.fit import Groups

# Compression has a fixed cost of a few kilobytes a variable.
_LEAST_COMPRESSED_BYTES = 4096
_LARGEST_CHUNK_BYTES = 2**24
_COMPRESSED = {"zlib": True, "complevel": 1, "shuffle": True}
# Text compresses only if it is padded to the longest.
_LONGEST_PADDED = 256
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
# netCDF's rule for names, less the space, which parts the names in a list of coordinates.
_NAME = re.compile(r"[^\W_][^/% ]*")
# netCDF and xarray give other names, and any attribute of a variable, meanings of their own.
_NATIVE_ATTRIBUTE = re.compile(r"(?!json_|coordinates$)[a-z][a-z0-9_]*")


def _array_parts(array: NDArray[Any]) -> list[Any]:
    return [_dtype_name(array), array.shape, *array.ravel().tolist()]


def _array(dtype: str, shape: tuple[int, ...], *items: Any) -> NDArray[Any]:
    return np.fromiter(items, dtype).reshape(shape)


def _timestamp_parts(value: pd.Timestamp) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _text(value: Any) -> list[str]:
    return [str(value)]


# Each value is stored as {tag: arguments}. Here are the tag's class, the function that gives the
# arguments, and the one that takes them. A subclass comes before its parent.
_TAGS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "tuple": (tuple, list, lambda *items: items),
    "dict": (Mapping, lambda value: list(map(list, value.items())), lambda *items: dict(items)),
    "frozenset": (frozenset, list, lambda *items: frozenset(items)),
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
    "na": (type(pd.NA), lambda value: [], lambda: pd.NA),
    "nat": (type(pd.NaT), lambda value: [], lambda: pd.NaT),
    "timestamp": (pd.Timestamp, _timestamp_parts, lambda at, tz: pd.Timestamp(at, tz=tz)),
    "datetime": (datetime, _text, datetime.fromisoformat),
    "date": (date, _text, date.fromisoformat),
    "time": (time, _text, time.fromisoformat),
    "duration": (pd.Timedelta, _text, pd.Timedelta),
    "timedelta": (timedelta, lambda t: [t.days, t.seconds, t.microseconds], timedelta),
    "datetime64": (np.datetime64, _text, np.datetime64),
    "period": (pd.Period, lambda value: [str(value), value.freqstr], pd.Period),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    "decimal": (Decimal, _text, Decimal),
    "fraction": (Fraction, _text, Fraction),
    "uuid": (UUID, _text, UUID),
    "range": (range, lambda value: [value.start, value.stop, value.step], range),
    "array": (np.ndarray, _array_parts, _array),
}
_READERS = {tag: read for tag, (_, _, read) in _TAGS.items()}


def to_json(value: Any) -> str:
    """Return ASCII JSON. An object of a class of the user's own is kept as its text."""
    return json.dumps(_plain(value))


def from_json(text: str | bytes, readers: Mapping[str, Callable[..., Any]] = {}) -> Any:
    """Invert `to_json`. `readers` are for the further tags of an earlier format."""

    def typed(tagged: dict[str, list[Any]]) -> Any:
        ((tag, parts),) = tagged.items()
        return (readers.get(tag) or _READERS[tag])(*parts)

    return json.loads(text, object_hook=typed)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(_plain, value))
    for tag, (kind, write, _) in _TAGS.items():
        if isinstance(value, kind):
            return {tag: _plain(write(value))}
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return _plain(value.item())
    return str(value)


def to_netcdf(groups: Groups) -> bytes:
    """Return a file that holds the groups."""
    encoded = {
        path: recoded(group, _escaped, _encode_variable, _encode_attrs(group.attrs))
        for path, group in groups.items()
    }
    return bytes(xr.DataTree.from_dict(encoded).to_netcdf(engine="h5netcdf"))


def open_netcdf(content: bytes) -> dict[str, xr.Dataset]:
    """Return a file's groups as they are stored. `decode` makes each what was written."""
    opened = xr.open_groups(content, engine="h5netcdf", phony_dims="sort", decode_times=False)
    try:
        return {path: group.load().drop_encoding() for path, group in opened.items()}
    finally:
        opened["/"].close()


def decode(group: xr.Dataset) -> xr.Dataset:
    """Return a stored group with its names, values and attributes as they were."""
    plain = recoded(group, _unescaped, _decode_variable, _decode_attrs(group.attrs))
    return xr.Dataset(plain.data_vars, plain.coords.variables, plain.attrs)


def recoded(
    group: xr.Dataset,
    rename: Callable[[Any], str],
    convert: Callable[[xr.Variable], xr.Variable],
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """Return a group with other names, variables and attributes."""
    coordinates, variables = (
        {rename(name): convert(group.variables[name]) for name in names}
        for names in (group.coords, group.data_vars)
    )
    # With indexes, a group would inherit its parent's and not store its own.
    return xr.Dataset(variables, xr.Coordinates(coordinates, indexes={}), attrs)


def as_variable(dimensions: Any, values: Any, attrs: Any = None) -> xr.Variable:
    """Return a variable of these very values. Otherwise xarray would infer dates among them."""
    return xr.Variable(dimensions, values, attrs, fastpath=True)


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


def _escaped(name: Hashable) -> str:
    text = str(name)
    allowed = _NAME.fullmatch(text) and text.isprintable()
    return text if allowed and unicodedata.is_normalized("NFC", text) else f"x%{quote(text, '')}"


def _unescaped(name: Any) -> str:
    return unquote(name[2:]) if name.startswith("x%") else name


def _dtype_name(array: NDArray[Any]) -> str:
    return array.dtype.str if array.dtype.kind in "biufmMSU" else "object"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not _UNWRITABLE.search(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is int and abs(value) < 2**63)


def _encode_variable(variable: xr.Variable) -> xr.Variable:
    values = variable.values
    encoding: dict[str, Any] = {}
    attrs = {"json_attributes": to_json(variable.attrs)} if variable.attrs else {}
    if not (values.dtype.kind in "biu" or values.dtype in (np.float32, np.float64)):
        attrs["python_type"], items = _dtype_name(values), values.ravel().tolist()
        numbers = len(set(map(type, items))) == 1 and all(map(_is_number, items))
        if not (numbers or all(map(_is_text, items))):
            attrs["entries"], items = "json", list(map(to_json, items))
        values = np.array(items, None if numbers else object).reshape(values.shape)
        if not numbers and max(map(len, items), default=np.inf) <= _LONGEST_PADDED:
            encoding["dtype"] = "S1"
    padded, compressible = "dtype" in encoding, values.dtype != object
    if values.nbytes >= _LEAST_COMPRESSED_BYTES and (padded or compressible):
        # The default chunks are small and padded, which undoes most of the gain.
        whole = values.nbytes <= _LARGEST_CHUNK_BYTES and not padded
        encoding |= _COMPRESSED | ({"chunksizes": values.shape} if whole else {})
    stored = as_variable(list(map(_escaped, variable.dims)), values, attrs)
    stored.encoding = encoding
    return stored


def _decode_variable(variable: xr.Variable) -> xr.Variable:
    values, attrs = variable.values, variable.attrs
    if "python_type" in attrs:
        items = values.ravel().tolist()
        items = from_json(f"[{','.join(items)}]") if "entries" in attrs else items
        values = _array(attrs["python_type"], values.shape, *items)
    own = from_json(attrs.get("json_attributes", "null"))
    return as_variable(list(map(_unescaped, variable.dims)), values, own)


def _encode_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in attrs.items():
        if _NATIVE_ATTRIBUTE.fullmatch(str(name)) and (
            _is_number(value) or (_is_text(value) and value)
        ):
            stored[name] = str(value) if isinstance(value, str) else value
        else:
            stored[f"json_{_escaped(name)}"] = to_json(value)
    return stored


def _decode_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    found = {}
    for name, value in attrs.items():
        if name.startswith("json_"):
            found[_unescaped(name.removeprefix("json_"))] = from_json(value)
        else:
            found[name] = value.item() if isinstance(value, np.generic) else value
    return found
