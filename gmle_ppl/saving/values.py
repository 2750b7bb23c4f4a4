"""Labels and other Python values as JSON that keeps their types and can run no code."""

import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray


class _Codec(NamedTuple):
    kind: type
    write: Callable[[Any], list[Any]]
    read: Callable[..., Any]


def _timestamp_parts(value: pd.Timestamp) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


# A subclass comes before its parent. Each value is stored as {tag: the arguments of `read`}.
_CODECS = {
    "tuple": _Codec(tuple, list, lambda *items: items),
    "list": _Codec(list, list, lambda *items: list(items)),
    "dict": _Codec(dict, lambda value: list(value.items()), lambda *items: dict(items)),
    "frozenset": _Codec(frozenset, list, lambda *items: frozenset(items)),
    "bytes": _Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "na": _Codec(type(pd.NA), lambda value: [], lambda: pd.NA),
    "nat": _Codec(type(pd.NaT), lambda value: [], lambda: pd.NaT),
    "timestamp": _Codec(pd.Timestamp, _timestamp_parts, lambda at, tz: pd.Timestamp(at, tz=tz)),
    "datetime": _Codec(datetime, lambda value: [value.isoformat()], datetime.fromisoformat),
    "date": _Codec(date, lambda value: [value.isoformat()], date.fromisoformat),
    "time": _Codec(time, lambda value: [value.isoformat()], time.fromisoformat),
    "duration": _Codec(pd.Timedelta, lambda value: [str(value)], pd.Timedelta),
    "timedelta": _Codec(timedelta, lambda t: [t.days, t.seconds, t.microseconds], timedelta),
    "datetime64": _Codec(np.datetime64, lambda value: [str(value)], np.datetime64),
    "period": _Codec(pd.Period, lambda value: [str(value), value.freqstr], pd.Period),
    "interval": _Codec(pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    "decimal": _Codec(Decimal, lambda value: [str(value)], Decimal),
    "fraction": _Codec(Fraction, lambda value: list(value.as_integer_ratio()), Fraction),
    "uuid": _Codec(UUID, lambda value: [str(value)], UUID),
}


def to_text(value: Any) -> str:
    """Return ASCII JSON. An object of a class of the user's own is kept as its text."""
    return json.dumps(_plain(value))


def from_text(text: str | bytes) -> Any:
    """Invert `to_text`."""
    return json.loads(text, object_hook=_typed)


def column_to_variable(column: NDArray[Any], dimension: str) -> xr.Variable:
    """Return numbers as they are, along `dimension`, and other values as the bytes of JSON."""
    if column.dtype.kind in "iu" or column.dtype == np.float64:
        return xr.Variable(dimension, column)
    text = to_text(column.tolist()).encode()
    attrs = {"json_list_of": column.dtype.str if column.dtype.kind in "bfmMSU" else "object"}
    return xr.Variable(f"bytes_{len(text)}", np.frombuffer(text, np.uint8), attrs)


def column_from_variable(variable: xr.Variable) -> NDArray[Any]:
    """Invert `column_to_variable`."""
    if "json_list_of" not in variable.attrs:
        return variable.values
    return np.fromiter(from_text(variable.values.tobytes()), variable.attrs["json_list_of"])


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    for tag, codec in _CODECS.items():
        if isinstance(value, codec.kind):
            return {tag: [_plain(part) for part in codec.write(value)]}
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return _plain(value.item())
    return str(value)


def _typed(tagged: dict[str, list[Any]]) -> Any:
    ((tag, parts),) = tagged.items()
    return _CODECS[tag].read(*parts)
