"""A file is written whole or not at all, and is refused if it is not as it was written."""

import errno
import os
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gmle_ppl as gp
from gmle_ppl.atomic import check_writable
from gmle_ppl.saving import file


@pytest.fixture
def no_parsing(monkeypatch):
    monkeypatch.setattr(file, "open_netcdf", lambda content: pytest.fail("HDF5 read the file"))


def test_xarray_opens_the_file_by_itself(small, saved):
    with xr.open_datatree(saved) as tree:
        table = tree["estimates"].to_dataset().to_dataframe()
        assert table.to_dict() == small.table.to_dict()
        assert tree["data/trials"].values.tolist() == [2, 0, 5, 1]
        assert list(tree["fits"]) == list(small.fits)


def test_any_label_leaves_xarray_an_ordinary_table(tmp_path):
    places = ["São\xa0Paulo", "a\tb", ("c", 1)]
    sample = gp.Strata([1, 0, 2], [2, 1, 5], labels=places, keys={"λ": [*places[:2], "c"]})
    gp.compare(sample, estimators=["naive"], by="λ").save(tmp_path / "result.nc")
    with xr.open_datatree(tmp_path / "result.nc") as tree:
        assert sorted(tree["domains"].to_dataset().to_dataframe()["domain"]) == sorted(
            sample.keys["λ"]
        )
        assert len(tree["data"].to_dataset().to_dataframe()) == 3


def test_a_flipped_bit_is_found_before_parsing(saved, no_parsing):
    content, rng = saved.read_bytes(), np.random.default_rng(1)
    for place in [0, *rng.integers(len(content), size=200), *range(-81, 0, 8), -1]:
        changed = bytearray(content)
        changed[place] ^= 1 << rng.integers(8)
        saved.write_bytes(changed)
        with pytest.raises(ValueError, match="damaged"):
            gp.load(saved)


def test_zeroed_bytes_are_found_before_parsing(saved, no_parsing):
    content = saved.read_bytes()
    saved.write_bytes(content[:512] + bytes(512) + content[1024:])
    with pytest.raises(ValueError, match="checksum does not match"):
        gp.load(saved)


def test_a_file_that_lost_its_checksum_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-81])
    with pytest.raises(ValueError, match="damaged"):
        gp.load(saved)


def test_a_newer_format_asks_for_an_upgrade(small, saved, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(file, "FORMAT_VERSION", 4)
        small.save(saved)
    with pytest.raises(ValueError, match=r"format version 4.*upgrade"):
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


def test_a_new_file_has_the_usual_permissions(saved):
    saved.with_name("plain").write_text("")
    assert saved.stat().st_mode == saved.with_name("plain").stat().st_mode


def test_a_read_only_folder_is_found_before_there_is_anything_to_write(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    check_writable(tmp_path / "result.nc")
    assert list(tmp_path.iterdir()) == []
    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(ValueError, match=r"cannot write .*result\.nc: Read-only file system"):
        check_writable(tmp_path / "result.nc")
