"""Frames as they are published, and tables of areas."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import gmle_ppl as gp
from gmle_ppl import read_strata
from gmle_ppl.raking import rake

ROWS = pd.DataFrame({"g": ["a", "a", "b"], "y": [1, 0, 1]})


def framed(frame, rows=ROWS, **options):
    return read_strata(rows, **{"outcome": "y", "strata": "g", "frame": frame} | options)


def test_a_finer_frame_is_added_up_and_keeps_only_whole_strata_s_keys(saved):
    strata = framed(saved("g,sex,coast,N\na,m,1,50\na,f,1,52\nb,m,0,7\nb,f,0,9\n"), size="N")
    assert (strata.size.tolist(), list(strata.keys)) == ([102, 16], ["g", "coast"])
    assert strata.notes == ("The 4 rows of counts.csv were added up into 2 strata, over sex.",)


def test_a_frame_of_people_with_weights_is_added_up():
    people = pd.DataFrame({"id": range(5), "g": list("abaca"), "w": [1.5, 2.25, 1.5, 4, 8]})
    assert framed(people, size="w").size.tolist() == [11, 2.25, 4]


def test_a_row_that_was_pasted_twice_is_not_added_up(saved):
    with pytest.raises(ValueError, match="row 5: duplicate stratum"):
        framed(saved("g,N\na,10\nb,25\nc,31\na,10\n"), size="N")


def test_sizes_that_were_not_named_or_are_too_small_draw_a_note(saved):
    assert "size='Freq'" in framed(saved("g,Freq\na,100\nb,900\n")).notes[0]
    notes = read_strata(saved("g,x,k,size\na,1,5,2\nb,0,1,90\n")).notes
    assert "more observations than their size: 1" in notes[0]
    assert read_strata(saved("g,x,k,size\na,1,5,1\nb,0,3,1\n")).notes == ()


def test_where_may_name_a_level_or_a_column_that_only_the_frame_has():
    frame = pd.DataFrame({"g": list("abc"), "side": ["E", "W", "E"], "size": [5, 7, 9]})
    for where in ({"g": ["a", "c"]}, {"side": "E"}):
        strata = framed(frame, where=where)
        assert (strata.labels.tolist(), strata.trials.tolist()) == (["a", "c"], [2, 0])
        assert strata.notes[0].startswith("Kept 2 of 3 rows of the data")
    with pytest.raises(ValueError, match="g = b is not in the frame"):
        framed(frame.drop(1), where={"side": "E"})


@pytest.mark.parametrize("where", [None, {"g": "South"}, {"g": 2}])
def test_labelled_keys_match_a_coded_frame(tmp_path, where):
    path, labels = tmp_path / "a.dta", {"g": {1: "North", 2: "South"}}
    pyreadstat.write_dta(ROWS.assign(g=[1, 1, 2]), path, variable_value_labels=labels)
    strata = framed(pd.DataFrame({"g": [2, 1, 3]}), path, where=where)
    assert strata.trials.tolist() == ([1] if where else [1, 2, 0])


def test_other_spellings_match_where_they_can_mean_only_one_level(saved):
    strata = framed(saved("g\n01003\n01001\n"), ROWS.assign(g=[1001, 1001, 1003]))
    assert (strata.labels.tolist(), strata.trials.tolist()) == (["01003", "01001"], [1, 2])
    rows = ROWS.assign(g=["NEW  york", "New York", "18\u201329"])
    assert framed(saved("g\nNew York\n18-29\n"), rows).trials.tolist() == [2, 1]
    with pytest.raises(ValueError, match="g = 7 is not in"):
        framed(saved("g\n07\n007\n"), ROWS.assign(g=7))
    with pytest.raises(ValueError, match="did you mean 'Genève'"):
        framed(saved("g\nGenève\n"), ROWS.assign(g="Geneve"))


def test_a_date_is_one_key_from_every_source(saved, tmp_path):
    day, book = datetime.date(2024, 3, 1), openpyxl.Workbook()
    for row in (["g", "y"], [day, 1]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    stamped = pd.DataFrame({"g": pd.to_datetime([day]), "y": 1})
    stamped.to_parquet(tmp_path / "a.parquet")
    pyreadstat.write_dta(stamped.assign(g=[day]), tmp_path / "a.dta")
    sources = [stamped, pl.DataFrame({"g": [day], "y": 1}), pl.from_pandas(stamped)]
    sources += [saved("g,y\n2024-03-01,1\n"), *tmp_path.glob("a.*")]
    for rows, frame in zip(sources, [*sources[1:], sources[0]], strict=True):
        assert framed(frame, rows).labels.tolist() == ["2024-03-01"]


def test_keys_are_compared_as_tuples():
    rows = pd.DataFrame({"g": ["x / y", "x", "x"], "h": ["z", "y / z", "y / z"], "y": 1})
    assert framed(rows[["g", "h"]][1::-1], rows, strata=["g", "h"]).trials.tolist() == [2, 1]


def test_raking_meets_the_margins_and_keeps_the_odds_ratio():
    codes = [np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])]
    cells, gap = rake(np.array([4.0, 1, 2, 3]), codes, [np.array([30, 70]), np.array([45, 55])])
    assert gap < 1e-8
    assert [cells[0] + cells[1], cells[0] + cells[2]] == pytest.approx([30, 45])
    assert cells[0] * cells[3] / (cells[1] * cells[2]) == pytest.approx(6)


SEX = pd.DataFrame({"sex": ["f", "m", "Total"], "size": [520, 480, 1000]})
AGE = pd.DataFrame({"age": [1, 2, 3], "size": [25.0, 35.0, 40.0]})
MIXED = pd.DataFrame({"sex": list("ffmm"), "age": [1, 2, 1, 2], "y": [1, 0, 1, 0]})


def test_cells_from_margins_meet_them_and_take_their_association_from_the_sample():
    rows = MIXED.loc[MIXED.index.repeat([400, 100, 100, 400])]
    strata = framed([SEX, AGE], rows, strata=["sex", "age"])
    size = strata.size.reshape(2, 3)
    assert strata.trials.tolist() == [400, 100, 0, 100, 400, 0]
    assert [*size.sum(axis=1), *size.sum(axis=0)] == pytest.approx([520, 480, 250, 350, 400])
    # The sample's odds ratio is 16, and smoothing moves it a little towards 1.
    assert 15 < size[0, 0] * size[1, 1] / (size[0, 1] * size[1, 0]) < 16
    assert "by raking" in strata.notes[1]
    assert "totals differ" in strata.notes[2]
    assert len(framed([SEX, AGE], MIXED, strata=["sex", "age"])) == 6


def test_margins_that_share_a_key_invent_no_combination():
    by_sex = pd.DataFrame({"sex": list("ffm"), "age": [1, 2, 2], "size": [25, 35, 40]})
    by_g = pd.DataFrame({"g": list("aab"), "age": ["1", "2", "2"], "size": [25, 45, 30]})
    rows = pd.DataFrame({"sex": ["f"], "age": 1, "g": "a", "y": 1})
    strata = framed([by_sex, by_g], rows, strata=["sex", "age", "g"])
    assert strata.size.tolist() == pytest.approx([25, 21, 14, 24, 16])
    with pytest.raises(ValueError, match="contradict"):
        framed([by_sex, by_g.assign(size=[60, 25, 14])], rows, strata=["sex", "age", "g"])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        ([SEX, AGE.iloc[1:]], {}, "age = 1 is not in"),
        ([SEX, AGE[["age"]]], {}, "margin 2 needs size="),
        ([SEX, AGE.rename(columns={"age": "years"})], {}, "margin 2 has none of the strata"),
        ([SEX, AGE], {"where": {"sex": "f"}}, "every margin"),
    ],
)
def test_faulty_margins(frame, options, message):
    with pytest.raises(ValueError, match=message):
        framed(frame, MIXED, strata=["sex", "age"], **options)


def test_areas_become_covariates_and_other_columns_do_not(saved):
    frame = pd.DataFrame({"g": list("abc"), "size": [5, 7, 9], "truth": [0.1, 0.2, 0.4]})
    areas = saved("G;side;income\nz;E;1\nC;E;2,5\nb;W;\na;W;1.200,5\n")
    strata = framed(frame, areas=areas)
    assert (strata.covariates, strata.predictors) == (("g", "side", "income"), ("income",))
    assert strata.keys["income"].tolist() == [1200.5, "(missing)", 2.5]
    assert strata.keys["truth"].dtype == float
    assert strata.notes == ("Areas with no income in counts.csv: 1, kept without it.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g,z\na,1\n", "row at position 2: the area g = b is not in"),
        ("g,z\na,1\nb,2\na,3\n", "row 4: duplicate area"),
        ("state,z\na,1\n", r"joined on one of \['g'\]"),
        ("g\na\nb\n", "no predictors"),
        ("g,z\na,1\nb,2%\nc,3\n", "row 3: z '2%' is not a number"),
    ],
)
def test_faulty_areas(saved, text, message):
    with pytest.raises(ValueError, match=message):
        framed(None, areas=saved(text))


def test_the_example_with_areas():
    strata = gp.datasets.flights_by_route()
    assert (strata.trials.sum(), strata.size.sum(), strata.notes) == (3000, 327_346, ())
    assert strata.covariates == ("carrier", "dest", "month", "distance")
    assert strata.keys["late_in_all"].sum() == gp.datasets.flights().successes.sum()
