import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmle_ppl as gp
from gmle_ppl.grouping import group_index, size_steps
from gmle_ppl.model import model_of


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([1, 3], [2, 2]), r"stratum 'b': successes \(3\) exceeds trials \(2\)"),
        (([1, 1], [2, 3], [2, 2]), r"stratum 'b': trials \(3\) exceeds invited \(2\)"),
        (([1, -1], [2, 2]), "stratum 'b': successes is negative"),
        (([1, 1], [2, 2.5]), r"stratum 'b': trials is not a whole number \(2.5\)"),
        (([1, np.nan], [2, 2]), "stratum 'b': successes is missing"),
        (([1, None], [2, 2]), "stratum 'b': successes is missing"),
        ((pd.array([1, None], dtype="Int8"), [2, 2]), "stratum 'b': successes is missing"),
        ((np.ma.array([1, 1], mask=[0, 1]), [2, 2]), "stratum 'b': successes is missing"),
        (([1, "x"], [2, 2]), r"stratum 'b': successes is not a number \('x'\)"),
        (([1, 1], [2, np.inf]), "stratum 'b': trials is infinite"),
        (([1, 1], [2, 10**30]), "stratum 'b': trials .* above the limit"),
        (([1, 1], [2, 2], None, [5, -1]), "stratum 'b': size is negative"),
        (([1, 1], [2]), "trials has length 1, not 2"),
        (([0, 0], [0, 0]), "no observations"),
    ],
)
def test_bad_counts_are_named(columns, message):
    with pytest.raises(ValueError, match=message):
        gp.Strata(*columns, labels=["a", "b"])


def test_too_many_strata_are_refused_before_any_copy():
    huge = np.broadcast_to(np.int8(1), 10**10)
    with pytest.raises(ValueError, match="limit"):
        gp.Strata(huge, huge)


def test_series_that_list_strata_in_different_orders_are_refused():
    successes, trials = pd.Series({"a": 1, "b": 0}), pd.Series({"b": 5, "a": 2})
    with pytest.raises(ValueError, match="different orders"):
        gp.Strata(successes, trials)


def test_arrays_are_read_only_copies():
    successes = np.array([1, 0])
    strata = gp.Strata(successes, [2, 0])
    successes[0] = 2
    assert strata.successes[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        strata.trials[0] = 5


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int16", "float32", "object"])
def test_storage_type_does_not_matter(dtype):
    successes, trials = [127, 100, 0, 3], [127, 120, 0, 126]
    narrow = gp.Strata(pd.Series(successes, dtype=dtype), pd.Series(trials, dtype=dtype))
    expected = gp.compare(gp.Strata(successes, trials), posterior=False).table
    pd.testing.assert_frame_equal(gp.compare(narrow, posterior=False).table, expected)


def test_strata_of_size_zero_are_left_out_and_counted():
    strata = gp.Strata([1, 1, 0], [2, 3, 0], size=[10, 0, 5], keys={"region": ["n", "s", "e"]})
    assert strata.labels.tolist() == [0, 2]
    assert strata.keys["region"].tolist() == ["n", "e"]
    assert "left out: 1, with 3 observations" in strata.notes[0]
    assert strata.empty_population_share == pytest.approx(1 / 3)


def test_thinning_is_binomial():
    strata = gp.Strata([30] * 4000, [100] * 4000)
    thinned = strata.thin(0.2, rng=1)
    assert thinned.successes.mean() == pytest.approx(6, abs=4 * np.sqrt(30 * 0.16 / 4000))
    assert thinned.trials.mean() == pytest.approx(20, abs=4 * np.sqrt(100 * 0.16 / 4000))
    assert np.array_equal(thinned.trials, strata.thin(0.2, rng=1).trials)
    with pytest.raises(ValueError, match="thinning rate"):
        strata.thin(1.5)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 7, 10**9])] * 3), min_size=1))
def test_groups_match_numpy(rows):
    expected = np.unique(rows, axis=0, return_inverse=True)[1]
    assert np.array_equal(group_index(list(np.array(rows).T)), expected)


def test_cells_reproduce_the_rows(paper_strata):
    model = model_of(paper_strata)
    cells, index = model.cells, model.cell_index
    assert np.array_equal(cells["p"].total[index], paper_strata.successes)
    assert np.array_equal(cells["p"].exposure[index], paper_strata.trials)
    assert cells.counts.sum() == 1000


def test_pooled_cells_keep_the_mean():
    rng = np.random.default_rng(0)
    trials = rng.poisson(rng.lognormal(6, 0.7, 50_000))
    strata = gp.Strata(rng.binomial(trials, rng.beta(2, 5, trials.size)), trials)
    cells = model_of(strata).cells
    assert cells.resolution > 0
    assert len(cells) <= 4000
    pooled_mean = np.average(cells["p"].total / cells["p"].exposure, weights=cells.counts)
    assert pooled_mean == pytest.approx(gp.naive(strata).estimate, abs=1e-4)


@given(st.lists(st.floats(1e-3, 1e9), min_size=1))
def test_sizes_on_one_step_are_within_19_percent(sizes):
    size = np.array(sizes)
    steps = size_steps(size)
    for step in np.unique(steps):
        assert size[steps == step].max() / size[steps == step].min() <= 2**0.25 * (1 + 1e-8)


def test_a_sample_is_frozen_and_its_subsets_inherit_its_model():
    strata = gp.Strata([1, 0, 2], [2, 1, 5], size=[3, 4, 9]).specify(target="strata")
    with pytest.raises(AttributeError, match="frozen"):
        strata.size = None
    assert strata.select(slice(2)).target_name == strata.thin(0.9, rng=1).target_name == "strata"


def test_a_reordered_key_is_aligned_by_its_index_and_a_foreign_one_refused():
    table = pd.DataFrame({"x": [1, 0, 2], "k": [2, 0, 5], "region": list("nse")})
    strata = gp.Strata(table["x"], table["k"], keys={"region": table["region"].sort_values()})
    assert strata.keys["region"].tolist() == list("nse")
    with pytest.raises(ValueError, match="different indexes"):
        gp.Strata(table["x"], table["k"], keys={"region": table["region"].set_axis([1, 2, 3])})
