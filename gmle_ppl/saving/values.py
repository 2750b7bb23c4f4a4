"""Python values as JSON that keeps their types and can run no code."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl.cells import Cells
from gmle_ppl.data.specification import Specification
from gmle_ppl.data.survey import Survey
from gmle_ppl.fit import Check
from gmle_ppl.interval import Estimate
from gmle_ppl.target import Target
from gmle_ppl.terms.term import Design, Term

type Shelve = Callable[[NDArray[Any]], str | None]
"""Store an array outside the JSON and return its name, or return None to leave it inside."""


class _Codec(NamedTuple):
    kind: type
    write: Callable[[Any], list[Any]]
    read: Callable[..., Any]


def _timestamp_parts(value: pd.Timestamp) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _array_parts(array: NDArray[Any]) -> list[Any]:
    dtype = array.dtype.str if array.dtype.kind in "biufmMSU" else "object"
    return [dtype, array.shape, *array.ravel().tolist()]


def _array(dtype: str, shape: tuple[int, ...], *items: Any) -> NDArray[Any]:
    return np.fromiter(items, dtype).reshape(shape)


def _frame_parts(frame: pd.DataFrame) -> list[Any]:
    columns = [(column.to_numpy(), str(column.dtype)) for _, column in frame.items()]
    return [frame.index, frame.columns, *columns]


def _frame(index: pd.Index, names: pd.Index, *columns: tuple[NDArray[Any], str]) -> pd.DataFrame:
    series = {n: pd.Series(values, dtype=dtype) for n, (values, dtype) in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)


def _index_parts(index: pd.Index) -> list[Any]:
    levels = map(index.get_level_values, range(index.nlevels))
    return [(level.to_numpy(), str(level.dtype), level.name) for level in levels]


def _index(*parts: tuple[NDArray[Any], str, Any]) -> pd.Index:
    levels = [pd.Index(values, dtype, name=name) for values, dtype, name in parts]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _by_fields(kind: Any) -> _Codec:
    return _Codec(
        kind,
        lambda value: [(field.name, getattr(value, field.name)) for field in fields(kind)],
        lambda *items: kind(**dict(items)),
    )


# A subclass comes before its parent. Each value is stored as {tag: the arguments of `read`}.
_CODECS = {
    "tuple": _Codec(tuple, list, lambda *items: items),
    "list": _Codec(list, list, lambda *items: list(items)),
    "dict": _Codec(Mapping, lambda value: list(value.items()), lambda *items: dict(items)),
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
    "range": _Codec(range, lambda value: [value.start, value.stop, value.step], range),
    "array": _Codec(np.ndarray, _array_parts, _array),
    "index": _Codec(pd.Index, _index_parts, _index),
    "frame": _Codec(pd.DataFrame, _frame_parts, _frame),
    "cells": _by_fields(Cells),
    "check": _by_fields(Check),
    "design": _by_fields(Design),
    "estimate": _by_fields(Estimate),
    "specification": _by_fields(Specification),
    "survey": _by_fields(Survey),
    "target": _by_fields(Target),
    "term": _by_fields(Term),
}


def to_text(value: Any, shelve: Shelve = lambda array: None) -> str:
    """Return ASCII JSON. An object of a class of the user's own is kept as its text."""
    return json.dumps(_plain(value, shelve))


def from_text(text: str | bytes, shelved: Mapping[Any, NDArray[Any]] | None = None) -> Any:
    """Invert `to_text`, given the arrays that were `shelved`."""

    def typed(tagged: dict[str, list[Any]]) -> Any:
        ((tag, parts),) = tagged.items()
        return (shelved or {})[parts[0]] if tag == "variable" else _CODECS[tag].read(*parts)

    return json.loads(text, object_hook=typed)


def _plain(value: Any, shelve: Shelve) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and (name := shelve(value)):
        return {"variable": [name]}
    for tag, codec in _CODECS.items():
        if isinstance(value, codec.kind):
            return {tag: [_plain(part, shelve) for part in codec.write(value)]}
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return _plain(value.item(), shelve)
    return str(value)
