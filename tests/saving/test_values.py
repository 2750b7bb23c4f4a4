"""Whatever goes into a file comes back with its type."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gmle_ppl as gp
from gmle_ppl.saving.data import table_at, tables_to_groups
from gmle_ppl.saving.netcdf import as_variable, decode, from_json, open_netcdf, to_json, to_netcdf

ODD_VALUES = [
    *[
        "",
        "a/b",
        "nul\0",
        "תל אביב",
        "\udcff",
        "NaN",
        2**70,
        -1.5,
        float("inf"),
        True,
        None,
        b"\xff",
    ],
    *[("NY", (1, None)), frozenset({1}), Decimal("1.10"), Fraction(1, 3), UUID(int=7)],
    *[date(2020, 2, 29), datetime(2020, 1, 1, 9, tzinfo=UTC), time(9, 30), timedelta(2, 3, 4)],
    *[pd.Timestamp("2020-01-01 00:00:00.000000001", tz="Asia/Jerusalem"), pd.Timedelta(1, "ns")],
    *[pd.Period("2020Q1"), pd.Interval(18, 30, "left"), pd.NA, pd.NaT, np.datetime64("2020-01")],
]


def through_a_file(dataset):
    return decode(open_netcdf(to_netcdf({"/": dataset}))["/"])


def test_labels_keys_and_notes_keep_their_types(tmp_path):
    ones = np.ones(len(ODD_VALUES), int)
    keys = {3: ODD_VALUES, "a/b": [datetime(2020, 1, 1)] * ones.size, "": ["x" * 300] * ones.size}
    sample = gp.Strata(
        ones, 2 * ones, labels=ODD_VALUES, keys=keys, covariates=[], notes=ODD_VALUES
    )
    gp.compare(sample, estimators=["naive"]).save(tmp_path / "result.nc")
    loaded = gp.load(tmp_path / "result.nc").sample
    for values in (loaded.labels, loaded.notes):
        assert list(map(repr, values)) == list(map(repr, ODD_VALUES))
    assert repr({name: list(values) for name, values in loaded.keys.items()}) == repr(keys)


@pytest.mark.parametrize(
    "column",
    [
        np.array(["a", "תל"]),
        np.array([b"a", b"\xfe"]),
        np.array([True, False]),
        np.array([0.1, np.nan], np.float32),
        np.array([2**64 - 1, 0], np.uint64),
        np.array(["2020-01-01T00:00:00.000000001", "NaT"], "M8[ns]"),
        np.array(["2020-01-01", "NaT"], "M8[D]"),
        np.array([1, 2], "m8[s]"),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_column_keeps_its_dtype(column):
    restored = through_a_file(xr.Dataset({"column": as_variable("unit", column)}))
    np.testing.assert_array_equal(restored["column"].values, column, strict=True)


@settings(max_examples=15)
@given(st.lists(st.text(), min_size=1, max_size=3), st.text(min_size=1))
def test_any_text_can_be_a_value_a_name_or_an_attribute(texts, name):
    variable = f"of {name}", np.array(texts, dtype=object), {name: texts[0]}
    dataset = xr.Dataset({name: variable}, attrs={name: texts[0], "json": name})
    xr.testing.assert_identical(through_a_file(dataset), dataset)


@settings(max_examples=15)
@given(st.text(min_size=1))
@example("λ")
@example("e\u0301 ")
@example("x%41")
def test_every_stored_name_is_one_that_netcdf_allows(name):
    dataset = xr.Dataset({name: (f"{name}s", [1.0])}, attrs={name: 1})
    stored = open_netcdf(to_netcdf({"/": dataset}))["/"]
    # The grammar of names in netCDF's specification of its file format.
    for each in (*stored.variables, *stored.dims, *stored.attrs):
        assert re.fullmatch(r"[\w\x80-\U0010ffff][^\x00-\x1f/\x7f]*(?<! )", each)
        assert unicodedata.is_normalized("NFC", each)
    assert ("λ" in stored) == (name == "λ")
    xr.testing.assert_identical(decode(stored), dataset)


def test_a_table_keeps_its_index_and_dtypes():
    index = pd.MultiIndex.from_tuples([(("a", 1), 2.5), (("b", 2), 0.5)], names=["pair", None])
    table = pd.DataFrame({"n": [1, 2], 0: ["x", None], "ok": [True, False]}, index)
    for each in (table, table.droplevel(1), table.reset_index(drop=True), table.droplevel(0)[:0]):
        stored = through_a_file(tables_to_groups({"/": each})["/"])
        pd.testing.assert_frame_equal(table_at({"/": stored}, "/"), each)


def test_a_label_of_the_users_own_class_is_kept_as_text():
    assert from_json(to_json([Enum("Region", "NORTH").NORTH, np.int8(3)])) == ["Region.NORTH", 3]
