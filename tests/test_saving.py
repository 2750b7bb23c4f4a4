import os
import stat
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gmle_ppl as gp
from gmle_ppl.saving.values import column_from_variable, column_to_variable

FIXTURE = Path(__file__).parent / "fixtures" / "format_1.nc"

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


@pytest.fixture(scope="module")
def small():
    return gp.compare(gp.Strata([1, 0, 2, 0], [2, 0, 5, 1]), posterior=False, rng=1)


@pytest.fixture
def saved(small, tmp_path):
    small.save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


def round_trip(result, folder):
    result.save(folder / "result.nc")
    loaded = gp.load(folder / "result.nc")
    assert type(loaded) is type(result)
    assert loaded.to_json() == result.to_json()
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.full_table, result.full_table, check_exact=True)
    return loaded


def assert_same_fits(loaded, result):
    for name in ("gmle", "gmle_em"):
        ours, theirs = getattr(loaded, name), getattr(result, name)
        xr.testing.assert_allclose(ours.mixing, theirs.mixing, rtol=1e-12)
        np.testing.assert_allclose(ours.posterior_means(), theirs.posterior_means(), rtol=1e-12)


def test_a_posterior_comes_back_with_its_trace(tmp_path):
    result = gp.compare(gp.datasets.tel_aviv_style().thin(0.2, rng=1), rng=2**80)
    loaded = round_trip(result, tmp_path)
    assert_same_fits(loaded, result)
    xr.testing.assert_identical(loaded.posterior.trace, result.posterior.trace)
    assert loaded.posterior.prior == result.posterior.prior
    np.testing.assert_array_equal(
        loaded.posterior.posterior_means(), result.posterior.posterior_means()
    )
    assert loaded.gmle.confidence_interval().low == pytest.approx(result.table.loc["gmle", "low"])
    round_trip(loaded, tmp_path)


@pytest.mark.parametrize(
    "sample",
    [
        gp.Strata([1, 0, 2, 0], [2, 0, 5, 1], invited=[2, 3, 5, 5]),
        gp.Strata([1, 0, 2, 0, 1], [2, 0, 5, 1, 1], size=[10, 35.5, 400, 90, 0]),
        gp.Attempts([1, 2, 3, 3], [1, 0, 1, None], 3),
        gp.Attempts([1, 2, 3, 1], [1, 0, 1, 0], 3, truncated=True),
    ],
    ids=["invited", "sizes", "censored", "truncated"],
)
def test_every_model_comes_back_whole(sample, tmp_path):
    result = gp.compare(sample, posterior=False, confidence_level=0.8)
    loaded = round_trip(result, tmp_path)
    assert_same_fits(loaded, result)
    np.testing.assert_array_equal(loaded.sample.successes, sample.successes)


def test_domains_keep_their_labels_and_order_and_an_empty_one_stays_empty(tmp_path):
    keys = {"a/b": [10, 10, 2, 2, 7], "": list("vwxyz")}
    sample = gp.Strata([1, 0, 2, 0, 0], [2, 0, 5, 1, 0], keys=keys, notes=["é" * 100_000])
    result = gp.compare(sample, by="a/b", posterior=False)
    loaded = round_trip(result, tmp_path)
    assert list(loaded.domains) == [2, 7, 10]
    assert loaded.domains[7] is None
    assert {key: list(values) for key, values in loaded.sample.keys.items()} == keys
    assert_same_fits(loaded.domains[10], result.domains[10])


def test_a_contrast_comes_back_with_both_arms(tmp_path):
    result = gp.contrast(gp.Strata([2, 1, 0], [2, 2, 0]), gp.Strata([1, 0, 1], [2, 2, 1]), rng=1)
    loaded = round_trip(result, tmp_path)
    np.testing.assert_array_equal(loaded.difference_draws, result.difference_draws)
    assert_same_fits(loaded.control, result.control)


def test_labels_keys_and_notes_keep_their_types(tmp_path):
    ones = np.ones(len(ODD_VALUES), int)
    sample = gp.Strata(ones, 2 * ones, labels=ODD_VALUES, keys={3: ODD_VALUES}, notes=ODD_VALUES)
    gp.compare(sample, posterior=False).save(tmp_path / "result.nc")
    loaded = gp.load(tmp_path / "result.nc").sample
    for values in (loaded.labels, loaded.keys[3], loaded.notes):
        assert list(map(repr, values)) == list(map(repr, ODD_VALUES))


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
    restored = column_from_variable(column_to_variable(column, "unit"))
    np.testing.assert_array_equal(restored, column, strict=True)


def test_a_label_of_the_users_own_class_is_kept_as_text():
    labels = np.array([Enum("Region", "NORTH").NORTH, np.int8(3)], dtype=object)
    assert column_from_variable(column_to_variable(labels, "unit")).tolist() == ["Region.NORTH", 3]


def test_later_changes_to_cells_and_grids_leave_a_saved_result_alone(tmp_path, monkeypatch):
    result = gp.compare(gp.Strata([1, 0, 2, 0], [2, 0, 5, 1], size=[9, 30, 80, 9]), posterior=False)
    result.save(tmp_path / "result.nc")
    for rule in ("find_cells", "default_grid", "recipe_grid"):
        monkeypatch.setattr(gp.Strata, rule, None)
    assert_same_fits(gp.load(tmp_path / "result.nc"), result)


def test_the_first_format_still_loads():
    # fixtures/make_format_1.py wrote the file.
    result = gp.load(FIXTURE)
    assert result.sample.trials.tolist() == [2, 0, 5, 1, 3, 0]
    assert result.sample.labels[2] == ("south", 1)
    assert [label for label, part in result.domains.items() if part] == ["north", "south"]
    # The table was stored; these come from the stored weights and draws.
    stored = result.table["estimate"]
    for name in ("gmle", "gmle_em"):
        assert getattr(result, name).posterior_means().mean() == pytest.approx(stored[name])
    assert result.posterior.estimate == pytest.approx(stored["posterior"])
    assert result.posterior.expect(lambda atoms: atoms["p"]) == pytest.approx(stored["posterior"])


def test_a_newer_format_asks_for_an_upgrade(saved):
    with h5netcdf.File(saved, "a") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        gp.load(saved)


def test_a_file_with_a_part_missing_is_called_damaged(saved):
    with h5netcdf.File(saved, "a") as file:
        file["gmle"].attrs["details"] = "[]"
    with pytest.raises(ValueError, match="is damaged"):
        gp.load(saved)


@pytest.mark.parametrize("kind", ["empty", "text", "cut short", "other netCDF"])
def test_a_foreign_file_is_refused_by_name(saved, kind):
    contents = {
        "empty": b"",
        "text": b"successes,trials\n1,2\n",
        "cut short": saved.read_bytes()[:5000],
        "other netCDF": xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(engine="h5netcdf"),
    }
    saved.write_bytes(contents[kind])
    with pytest.raises(ValueError, match=r"result\.nc is not a saved result"):
        gp.load(saved)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(small, saved, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    for path in (saved, saved.with_name("new.nc")):
        with pytest.raises(type(failure)):
            replace(small, seed=2).save(path)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_over_a_file_keeps_its_links_and_permissions(small, saved):
    saved.chmod(0o640)
    link = saved.with_name("link.nc")
    link.symlink_to(saved)
    replace(small, seed=2).save(link)
    assert link.is_symlink()
    assert gp.load(saved).seed == 2
    assert stat.S_IMODE(saved.stat().st_mode) == 0o640


def test_a_path_that_cannot_be_a_file_is_refused(small, tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        small.save(tmp_path / "absent" / "result.nc")
    with pytest.raises(ValueError, match="not an ordinary file"):
        small.save(tmp_path)
