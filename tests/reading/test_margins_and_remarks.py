"""Margins are found by arithmetic, and remarks never become strata."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmle_ppl import read_strata

PEOPLE = pd.DataFrame({"region": ["N", "N", "S"], "sex": ["f", "m", "f"], "y": [1, 0, 1]})
CELLS = pd.DataFrame(
    {"region": list("NNSSWW"), "sex": list("fmfmfm"), "N": [410, 590, 130, 171, 80, 77]}
)


def with_margins(cells, keys, labels):
    for key, label in zip(keys, labels, strict=True):
        others = [other for other in keys if other != key]
        sums = cells.drop(columns=key).groupby(others or (lambda _: 0), as_index=not others).sum()
        cells = pd.concat([cells, sums.assign(**{key: label})], ignore_index=True)
    return cells


def test_people_whose_stratum_is_called_total_something_are_all_kept():
    names = ["Total knee replacement", "Total hip replacement", "Hernia", "Cataract"]
    rows = pd.DataFrame({"surgery": names * 3, "y": ["yes"] * 6 + ["no"] * 6})
    strata = read_strata(rows, outcome="y", strata="surgery")
    assert (strata.labels.tolist(), strata.trials.tolist()) == (names, [3] * 4)


@pytest.mark.parametrize("name", ["All Saints", "Total knee replacement", "Springfield"])
def test_a_stratum_with_half_the_population_is_never_dropped_unasked(saved, name):
    rows = pd.DataFrame({"parish": ["a"], "y": [1]})
    frame = saved(f"parish,N\na,200\nb,300\n{name},500\n")
    options = {"outcome": "y", "strata": "parish", "frame": frame, "size": "N"}
    with pytest.raises(ValueError, match=f"row 4: parish = {name} .*totals='keep'"):
        read_strata(rows, **options)
    assert read_strata(rows, **options, totals="keep").size.tolist() == [200, 300, 500]


@pytest.mark.parametrize("label", ["All", "Total", "Kaikki", "999", ""])
@pytest.mark.parametrize("strata", [["region", "sex"], ["region"]])
def test_a_crosstab_with_margins_reads_as_the_clean_table(label, strata):
    crossed = pd.crosstab(CELLS.region, CELLS.sex, CELLS.N, aggfunc="sum", margins=True)
    frame = crossed.stack().reset_index(name="N").replace("All", label)
    read = read_strata(PEOPLE, outcome="y", strata=strata, frame=frame, size="N")
    assert read.size.tolist() == CELLS.groupby(strata).N.sum().tolist()
    assert "Left out as totals: the frame, row at position 2 and 5 more." in read.notes


def test_margins_of_counts_are_found_beside_names_and_nested_keys():
    cells = CELLS.assign(k=CELLS.N // 10, x=CELLS.N // 30)
    table = with_margins(cells, ["region", "sex"], ["Suomi", "0"])
    table.insert(0, "coast", table.region.map({"N": "yes", "S": "no", "W": "no"}))
    table.insert(3, "sex name", table.sex.map({"f": "women", "m": "men", "0": "both"}))
    assert read_strata(table, size="N").trials.tolist() == cells.k.tolist()


def test_a_frequency_table_of_people_loses_its_margins():
    rows = pd.DataFrame({"town": list("aaabbbb"), "y": [1, 0, 0, 1, 1, 1, 0]})
    table = pd.crosstab(rows.town, rows.y, margins=True).stack().reset_index(name="count")
    strata = read_strata(table, outcome="y", strata="town")
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([1, 3], [3, 4])


def test_a_margin_that_was_rounded_is_found_and_one_with_a_slip_is_refused():
    frame = with_margins(CELLS, ["region", "sex"], ["X", "0"]).query("region != 'X'")
    options = {"outcome": "y", "strata": ["region", "sex"], "size": "N"}
    frame.loc[frame.sex == "0", "N"] += [1, 0, -1]
    assert len(read_strata(PEOPLE, frame=frame, **options)) == 6
    frame.loc[0, "N"] = 140
    with pytest.raises(ValueError, match="sex = 0 may be a total"):
        read_strata(PEOPLE, frame=frame, **options)


def test_a_margin_that_is_asked_for_is_read():
    frame = with_margins(CELLS, ["region", "sex"], ["All", "All"])
    options = {"strata": "region", "frame": frame, "size": "N", "where": {"sex": "All"}}
    strata = read_strata(PEOPLE.drop(columns="sex"), outcome="y", **options)
    assert strata.size.tolist() == [1000, 301, 157]


@pytest.mark.parametrize("line", ["Source: Census 2020", "(4 rows)", "town", "Total"])
def test_a_remark_under_a_list_of_strata_is_no_stratum(saved, line):
    rows, frame = pd.DataFrame({"town": ["a"], "y": [1]}), saved(f"town\na\nb\nc\nd\n{line}\n")
    options = {"outcome": "y", "strata": "town", "frame": frame}
    assert len(read_strata(rows, **options, totals="drop")) == 4
    if line == "town":
        assert "repeated header" in read_strata(rows, **options).notes[0]
    else:
        with pytest.raises(ValueError, match="row 6"):
            read_strata(rows, **options)


@pytest.mark.parametrize(
    "line", ["Source: Census 2020", "(4 rows)", "town,y", "END", ",\nSource: ONS,", "Total,2"]
)
def test_a_remark_under_people_is_left_out_with_a_note(saved, line):
    strata = read_strata(saved(f"town,y\na,1\na,0\nb,1\nb\n{line}\n"), outcome="y", strata="town")
    assert (strata.labels.tolist(), strata.trials.tolist()) == (["a", "b"], [2, 1])
    assert strata.notes[0].startswith("Left out")


@pytest.mark.parametrize("line", ["# second wave", "Source: ONS,", "Total,"])
def test_a_remark_among_people_is_an_error(saved, line):
    with pytest.raises(ValueError, match=r"row 3: .*totals='keep'"):
        read_strata(saved(f"town,y\na,1\n{line}\nb,0\n"), outcome="y", strata="town")


def test_a_caption_with_a_separator_is_no_stratum(saved):
    frame = saved("region,N\nN,10\nS,25\nSource: Census, 2020\n")
    options = {"outcome": "y", "strata": "region", "frame": frame, "size": "N"}
    with pytest.raises(ValueError, match="row 4: region 'Source: Census' looks like a remark"):
        read_strata(PEOPLE, **options)
    assert read_strata(PEOPLE, **options, totals="drop").size.tolist() == [10, 25]


@pytest.mark.parametrize("size", [None, "B01"])
def test_a_second_header_row_is_an_error(saved, size):
    frame = saved("GEO_ID,B01\nGeography,Estimate!!Total\n04US01,52\n04US02,7\n04US04,71\n")
    rows = pd.DataFrame({"GEO_ID": ["04US02"], "y": [1]})
    with pytest.raises(ValueError, match="row 2"):
        read_strata(rows, outcome="y", strata="GEO_ID", frame=frame, size=size)


@settings(max_examples=60)
@given(
    shape=st.lists(st.integers(2, 4), min_size=1, max_size=3),
    labels=st.lists(st.sampled_from(["All", "Total", "Yhteensä", "0", ""]), min_size=3, max_size=3),
    most=st.sampled_from([3, 30, 3000]),
    seed=st.integers(0, 10**6),
)
def test_adding_margins_changes_nothing_or_is_an_error(shape, labels, most, seed):
    rng, keys = np.random.default_rng(seed), list("abc")[: len(shape)]
    index = pd.MultiIndex.from_product([list("pqrs")[:levels] for levels in shape], names=keys)
    trials = rng.integers(1, most, len(index))
    clean = pd.DataFrame({"x": rng.binomial(trials, 0.4), "k": trials}, index).reset_index()
    table = with_margins(clean, keys, labels[: len(keys)]).sample(frac=1, random_state=seed)
    try:
        strata = read_strata(table, strata=keys)
    except ValueError as error:
        refusal = str(error)
    else:
        read = pd.DataFrame({**strata.keys, "x": strata.successes, "k": strata.trials})
        assert sorted(read.to_numpy().tolist()) == clean.to_numpy().tolist()
        return
    assert "totals=" in refusal
    assert most < 3000 or len(shape) == 1  # Large sums in several groups leave no doubt.
