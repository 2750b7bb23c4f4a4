import csv
from io import StringIO

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import gmle_ppl as gp
from gmle_ppl.comparison.findings import Tipping
from gmle_ppl.report import prose
from gmle_ppl.report.tables import Scale, safe_csv, table_text

HALF = gp.Strata([500], [1000], invited=2000, size=[2000], outcome="vote")


def test_domains_print_as_one_table(poll):
    lines = repr(poll).splitlines()
    header = next(line for line in lines if line.startswith("county"))
    # collapse only repeats the raw column.
    assert " ".join(header.split()) == "county observations raw gmle 95% low 95% high mrp"
    rows = [line.split()[1:] for line in lines if line.startswith("County ")]
    assert len(rows) == 200
    unseen = poll.domain_table.loc["County 0"].loc["gmle", ["estimate", "low", "high"]]
    assert rows[0][:5] == ["0", "0", *(f"{x:.3f}" for x in unseen)]


def test_missing_numbers_print_as_blanks(own_rows):
    text = repr(own_rows)
    assert "nan" not in text.split()
    assert "ZeroDivisionError" in next(line for line in text.splitlines() if "broken" in line)


def test_text_and_html_round_alike():
    rare = gp.compare(gp.Strata([1234], [10**7]), estimators=["collapse"])
    assert " 0.000123 " in repr(rare)
    assert ">0.000123<" in rare._repr_html_()
    assert "0.0123%" in prose.answer(rare)


def test_wide_letters_keep_the_columns_in_line():
    lines = table_text(pd.DataFrame({"p": [0.5, 0.25]}, ["東京", "Oslo"])).splitlines()
    assert len(set(map(cell_len, lines))) == 1


@given(st.text('=+-@ \t\r\n\x1b\x9b\u202e\udcff,"a1', max_size=6))
def test_no_label_can_act_in_a_terminal_or_a_spreadsheet(label):
    frame = pd.DataFrame([[-0.5]], pd.Index([label], object), pd.Index([f"{label}x"], object))
    header, row = csv.reader(StringIO(safe_csv(frame)))
    for cell in (header[1], row[0]):
        assert cell.isprintable()
        assert not cell.lstrip().startswith(tuple("=+-@"))
    assert row[1] == "-0.5"
    assert [line.isprintable() for line in table_text(frame).split("\n")] == [True] * 3


@given(st.lists(st.floats(-1e3, 1e3).map(lambda x: round(x, 9)), min_size=1, max_size=5))
def test_a_scale_holds_every_finite_value(values):
    scale = Scale.spanning(values, [float("nan"), float("inf")])
    assert scale.start < scale.stop
    assert scale.start - 1e-9 <= min(values) <= max(values) <= scale.stop + 1e-9


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({}, ["whole population", "“vote” is an estimated 50.0%", "are like those who were."]),
        ({"target": "strata"}, ["In the average group,"]),
        ({"odds_ratio": 4}, ["65.0%", "have 4 times the odds"]),
        ({"odds_ratio": (0.5, 2)}, ["have 0.5 to 2 times the odds"]),
        ({"odds_ratio": (0, float("inf"))}, ["assuming nothing about"]),
        ({"min_relative_rate": 0.25}, ["and that no response rate is under 25%"]),
    ],
)
def test_the_answer_states_the_target_and_the_assumptions(options, phrases):
    sentence = prose.answer(gp.compare(HALF, estimators=["naive"], **options), "vote")
    assert all(phrase in sentence for phrase in phrases), sentence


@pytest.mark.parametrize(
    ("measure", "phrase"),
    [
        ("difference", "30.0 percentage points lower with treatment than without"),
        ("ratio", "is an estimated 0.40 times as high with treatment as without"),
        ("odds_ratio", "are an estimated 0.25 times as high"),
    ],
)
def test_the_answer_gives_a_contrasts_direction(measure, phrase):
    result = gp.contrast(HALF.replace(successes=[200]), HALF, measure=measure, estimators=["naive"])
    assert phrase in prose.answer(result)


@pytest.mark.parametrize(
    ("recorded", "name"),
    [("y = 1", "y"), ("voted = Yes", "voted"), ("y = 0", "y = 0"), ("y = 1 or 2", "y = 1 or 2")],
)
def test_an_outcome_loses_its_value_only_if_that_means_yes(recorded, name):
    result = gp.compare(HALF.replace(outcome=recorded), estimators=["naive"])
    assert prose.outcome_name(result) == name


def test_a_surveys_answer_names_its_design():
    people = pd.DataFrame({"y": [0, 1] * 4, "g": list("aabb") * 2, "w": [1, 2] * 4})
    strata = gp.read_strata(people, outcome="y", strata="g", weight="w")
    assert "survey's design" in prose.answer(gp.compare(strata, estimators=["weighted"]))


def test_a_value_out_of_reach_is_said_to_be():
    result = gp.compare(HALF, estimators=["naive"])
    assert (
        prose.tipping(result, Tipping.of(result, 0.9))
        == "No odds ratio brings the estimate to 90%."
    )
    assert "would need 4.0" in prose.tipping(result, Tipping.of(result, 0.65))
