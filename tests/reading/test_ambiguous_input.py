"""Input that invites a wrong guess is read rightly, or refused with advice that works."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gmle_ppl as gp
from gmle_ppl import read_strata

TOWNS = pd.DataFrame({"g": list("abcde"), "y": [1, 0, 1, 1, 0]})


def predictor(cells, **options):
    areas = pd.DataFrame({"g": TOWNS.g, "z": cells})
    strata = read_strata(TOWNS, outcome="y", strata="g", areas=areas, **options)
    return list(strata.keys["z"]), strata.predictors


@pytest.mark.parametrize("code", [-666666666, -99, 999999, -123456789012])
def test_a_sentinel_in_a_predictor_is_named_and_the_advice_works(code):
    cells = [56510, 41200, code, 73000, 38900]
    with pytest.raises(ValueError, match=f"position 2: z '{code}' .*missing={code}"):
        predictor(cells)
    assert predictor(cells, missing=code) == ([56510, 41200, "(missing)", 73000, 38900], ("z",))


@pytest.mark.parametrize(
    "cells", [[1, 90, 240, 1200, 11_000], [60, 71, 85, 93, 99], [-1, 0, 1, 2, 9]]
)
def test_a_skewed_or_bounded_predictor_has_no_sentinel(cells):
    assert predictor(cells) == (cells, ("z",))


def test_a_code_for_no_outcome_does_not_blank_an_ordinary_value_of_a_predictor():
    assert predictor([-3, -1, 0, 2, 9], missing=[-1, 9])[0] == [-3, -1, 0, 2, 9]


@pytest.mark.parametrize(
    ("style", "sign"),
    [("{}%", 1), ("{} %", 1), ("${}", 1), ("{} €", 1), ("\u2212{}", -1), ("+{}", 1)],
)
def test_a_predictor_with_a_sign_on_every_cell_is_numbers(style, sign):
    numbers = [56.5, 41, 3.25, 70, 12]
    assert predictor([*map(style.format, numbers)]) == ([sign * n for n in numbers], ("z",))


def test_dollars_with_thousands_separators_are_numbers(saved):
    areas = saved("g,z\n" + "".join(f'{g},"$5{i},510"\n' for i, g in enumerate(TOWNS.g)))
    assert read_strata(TOWNS, outcome="y", strata="g", areas=areas).keys["z"][1] == 51510


@pytest.mark.parametrize(
    "cells",
    [
        ["12 km", "3 km", "40 km", "7 km", "9 km"],
        ["5%", "0.07", "9%", "12%", "3%"],
        ["$5", "€7", "$9", "$12", "$3"],
        ["<5", "8", "11", "6", "9"],
    ],
)
def test_a_predictor_that_nearly_reads_as_numbers_is_refused(cells):
    with pytest.raises(ValueError, match=r"position \d: z .* is not a number"):
        predictor(cells)


def test_a_word_for_no_value_can_be_named_and_bands_stay_categories():
    assert predictor(["(D)", 8, 11, 6, 9], missing="(D)") == (["(missing)", 8, 11, 6, 9], ("z",))
    for cells in (["18-29", "30-44", "45-64", "65+", "65+"], ["01", "02", "03", "04", "05"]):
        assert predictor(cells) == (cells, ())
    with pytest.raises(ValueError, match="both 'East' and 'EAST'"):
        predictor(["East", "West", "EAST", "West", "East"])


def test_a_frame_s_own_predictors_are_numbers_or_draw_a_note():
    frame = TOWNS[["g"]].assign(
        share=["5%", "7%", "9%", "2%", "1%"], income=[51, 42, -666666666, 70, 38], far=[*"1234?"]
    )
    strata = read_strata(TOWNS, outcome="y", strata="g", frame=frame)
    assert strata.keys["share"].tolist() == [5, 7, 9, 2, 1]
    assert ["missing=-666666666" in strata.notes[0], "far '?'" in strata.notes[1]] == [True, True]


SURVEYMONKEY = (
    "id,Sex,Voted,Why,\n,Response,Response,Duty,Habit\n1,F,Yes,Duty,\n2,M,No,,\n3,F,No,,Habit\n"
)
QUALTRICS = (
    "ResponseId,Sex,Voted\nResponse ID,What is your sex?,Did you vote in 2024?\n"
    '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
    "R_1,F,Yes\nR_2,M,No\nR_3,F,No\n"
)


@pytest.mark.parametrize(
    "text", [SURVEYMONKEY, QUALTRICS, "id,Sex,Voted\n,Response,Response\n1,F,Yes\n2,M,No\n3,F,No"]
)
def test_survey_platforms_exports_open(saved, text):
    for source in (saved(text), pd.read_csv(saved(text)), saved(text, "a.tsv", "utf-16")):
        strata = read_strata(source, outcome="Voted", strata="Sex")
        assert (strata.successes.tolist(), strata.trials.tolist()) == ([1, 0], [2, 1])
        assert strata.notes[0].startswith("Left out as further headers")


def test_an_export_with_a_footnote_loses_both(saved):
    strata = read_strata(saved(QUALTRICS + "\nSource: our panel\n"), outcome="Voted", strata="Sex")
    assert strata.labels.tolist() == ["F", "M"]


def test_any_other_second_header_opens_by_the_advice(saved):
    path = saved("id,Sex,Voted\nNumber,Your sex,Did you vote?\n1,F,Yes\n2,M,No\n3,F,No\n")
    with pytest.raises(ValueError, match=r"row 2: .*second header.*totals='drop'"):
        read_strata(path, outcome="Voted", strata="Sex")
    assert read_strata(path, outcome="Voted", strata="Sex", totals="drop").trials.sum() == 3


MARGINS = {
    "outcome": "y",
    "strata": ["sex", "age"],
    "frame": [
        pd.DataFrame({"sex": ["f", "m"], "size": ["50%", "50%"]}),
        pd.DataFrame({"age": [1, 2], "size": ["30%", "70%"]}),
    ],
}


def people_with(sex):
    return pd.DataFrame({"sex": ["f", sex, "m", "f"], "age": [1, 1, 2, 2], "y": 1, "w": 2.0})


def test_margins_in_per_cent_are_numbers_and_their_keys_are_recorded():
    strata = read_strata(people_with("m"), **MARGINS)
    assert strata.size.tolist() == pytest.approx([15, 35, 15, 35])
    assert strata.margins == (("sex",), ("age",))


def test_a_person_with_no_place_in_the_margins_is_set_aside_with_a_note():
    with pytest.raises(ValueError, match=r"sex = Refused, age = 1|sex = Refused .*missing="):
        read_strata(people_with("Refused"), **MARGINS)
    for sex, options in [(None, {}), ("Refused", {"missing": "Refused"})]:
        strata = read_strata(people_with(sex), **MARGINS, **options, weight="w")
        assert strata.notes[0] == "People set aside, whose sex is missing: 1."
        assert strata.trials.tolist() == [1, 1, 0, 1]
        assert strata.survey.stratum.tolist() == [0, -1, 3, 1]
    strata = read_strata(people_with("Refused"), **MARGINS, where={"sex": ["f", "m"]})
    assert strata.trials.tolist() == [1, 1, 0, 1]


def test_a_blank_key_that_a_full_frame_lacks_is_set_aside_only_if_named():
    rows, options = TOWNS.replace("e", None), {"outcome": "y", "strata": "g", "frame": TOWNS[["g"]]}
    with pytest.raises(ValueError, match=r"a blank is '\(missing\)'"):
        read_strata(rows, **options)
    assert read_strata(rows, **options, missing="(missing)").trials.tolist() == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("sites", ["ABC", [101, 102, 103]])
def test_arms_are_not_matched_on_a_number_that_their_sites_contradict(sites):
    first = pd.DataFrame({"id": [1, 2], "site": list(sites[:2]), "x": [3, 2], "k": [4, 3]})
    second = pd.DataFrame({"id": [1, 2], "site": list(sites[1:]), "x": [1, 0], "k": [4, 3]})
    with pytest.raises(ValueError, match=r"different values of 'site'.*strata="):
        gp.contrast(read_strata(first), read_strata(second), estimators=["naive"])
    arms = (read_strata(rows, strata="site") for rows in (first, second))
    assert gp.contrast(*arms, estimators=["naive"]).control.sample.trials.tolist() == [0, 4, 3]


@pytest.mark.parametrize("library", [pd, pl])
def test_partitions_that_differ_in_leading_zeros_stay_distinct(tmp_path, library):
    rows = library.DataFrame({"g": ["01", "001", "001"], "y": [1, 0, 1]})
    if library is pd:
        rows.to_parquet(tmp_path / "parts", partition_cols="g")
    else:
        rows.write_parquet(tmp_path / "parts", partition_by="g")
    strata = read_strata(tmp_path / "parts", outcome="y", strata="g")
    assert dict(zip(strata.labels, strata.trials, strict=True)) == {"01": 1, "001": 2}


def test_a_midnight_in_a_time_zone_is_that_day(tmp_path):
    day = pl.Series([datetime.datetime(2024, 3, 1)]).dt.replace_time_zone("Asia/Tokyo")
    rows = pl.DataFrame({"g": day, "y": 1})
    rows.write_parquet(tmp_path / "a.parquet")
    for source in (rows, rows.to_pandas(), tmp_path / "a.parquet"):
        assert read_strata(source, outcome="y", strata="g").labels.tolist() == ["2024-03-01"]


def test_a_single_precision_number_is_what_was_typed(tmp_path):
    rows = pd.DataFrame({"dose": np.float32([0.1, 0.1, 0.2]), "y": [1, 0, 1]})
    rows.to_stata(tmp_path / "a.dta", write_index=False)
    for source in (rows, pl.from_pandas(rows), tmp_path / "a.dta"):
        strata = read_strata(source, outcome="y", strata="dose", where={"dose": 0.1})
        assert (strata.keys["dose"].tolist(), strata.trials.tolist()) == ([0.1], [2])


@pytest.mark.parametrize("frame", [None, "g\n{1}\n{0}\n{2}\n"])
@pytest.mark.parametrize(
    "kind",
    [pd.CategoricalDtype(["low", "mid", "high"], ordered=True), pd.CategoricalDtype([30, 10, 20])],
)
def test_an_order_or_integer_codes_make_a_key_a_category(saved, kind, frame):
    rows = pd.DataFrame({"g": pd.Categorical.from_codes([1, 0, -1], dtype=kind), "y": 1})
    levels = kind.categories.tolist()
    frame = frame and saved(frame.format(*levels) + "(missing)\n")
    strata = read_strata(rows, outcome="y", strata="g", frame=frame)
    assert strata.categories["g"].tolist() == (levels if kind.ordered else [])
    assert strata.keys["g"].tolist() == [
        levels[1],
        levels[0],
        *levels[2:] * bool(frame),
        "(missing)",
    ]


def test_true_and_false_and_bands_keep_their_spelling():
    rows = pd.DataFrame({"g": [True, False], "band": pd.cut([1, np.nan], [0, 3]), "y": 1})
    strata = read_strata(rows, outcome="y", strata=["g", "band"])
    assert strata.labels.tolist() == ["True / (0, 3]", "False / (missing)"]
    assert list(strata.keys["g"]) == ["True", "False"]


def test_a_last_person_with_a_long_label_and_no_outcome_is_no_footnote(saved):
    path = saved("g,y\na,1\nb,0\nSouth West of England,\n")
    assert len(read_strata(path, outcome="y", strata="g")) == 3
