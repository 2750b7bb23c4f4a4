import pandas as pd
import pytest

import gmle_ppl as gp


@pytest.fixture(scope="session")
def small():
    return gp.compare(gp.Strata([1, 0, 2, 0], [2, 0, 5, 1]), posterior=False, rng=1)


@pytest.fixture
def saved(small, tmp_path):
    small.save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


@pytest.fixture
def round_trip(tmp_path):
    """Save and load a result, which must then print and tabulate as it did."""

    def again(result):
        result.save(tmp_path / "result.nc")
        loaded = gp.load(tmp_path / "result.nc")
        assert isinstance(loaded, type(result))
        assert repr(loaded) == repr(result)
        assert loaded.to_json() == result.to_json()
        pd.testing.assert_frame_equal(loaded.full_table, result.full_table, check_exact=True)
        return loaded

    return again
