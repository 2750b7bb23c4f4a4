"""Respondent and invitee rows, with and without a frame."""

import re
from collections import Counter

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmle_ppl import read_strata

FRAME = "town,age,region,N\nb,1,East,35\na,1,West,10\na,2,West,20\nc,1,East,0\n"


def test_a_frame_gives_order_empty_strata_sizes_and_keys(saved):
    rows = pl.DataFrame({"Town": ["a", "b", "a"], "age": [1.0, 1.0, 1.0], "y": [True, None, False]})
    strata = read_strata(rows, outcome="y", strata=["town", "age"], frame=saved(FRAME), size="N")
    assert strata.labels.tolist() == ["b / 1", "a / 1", "a / 2"]
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([0, 1, 0], [0, 2, 0])
    assert strata.size.tolist() == [35, 10, 20]
    assert strata.keys["region"].tolist() == ["East", "West", "West"]
    assert strata.invited is None
    assert strata.notes[0] == "Missing outcomes (y), counted as non-response: 1."
    assert "size 0 left out: 1" in strata.notes[1]


def test_where_also_narrows_the_frame(saved):
    rows = pd.DataFrame({"town": ["a", "b"], "age": [1, 1], "y": [1, 0]})
    options = {"strata": ["town", "age"], "frame": saved(FRAME), "where": {"town": "a"}}
    assert read_strata(rows, outcome="y", **options).labels.tolist() == ["a / 1", "a / 2"]


def test_without_a_frame_a_note_says_that_empty_strata_are_unseen(saved):
    strata = read_strata(saved("town,y,size\na,1,4\na,0,2\n"), outcome="y", strata="town")
    assert strata.size is None
    assert any("Empty strata cannot be seen" in note for note in strata.notes)


@pytest.mark.parametrize(
    ("answers", "coding"),
    [
        ([1, 1, 0, None], {}),
        (["Yes", " yes", "NO", "NA"], {}),
        (["TRUE", "true", "False", ""], {}),
        ([1.0, 1.0, 0.0, -1.0], {"missing": ["-1"], "success": "1"}),
        ([0, 0, 1, -1], {"missing": -1, "success": 0}),
        (["Voted", "Voted", "Abstained", None], {"success": "voted"}),
        (["A", "B", "C", "?"], {"success": ["A", "B"], "missing": "?"}),
        (["A", "B", "C", None], {"failure": "C", "success": ["A", "B"]}),
        (["NA", "NA", "EU", ""], {"success": "NA"}),
    ],
)
def test_outcome_codings(answers, coding):
    rows = pd.DataFrame({"town": "a", "y": answers})
    strata = read_strata(rows, outcome="y", strata="town", **coding)
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([2], [3])


def test_invitees_give_the_binomial_model_and_hide_unseen_outcomes(saved):
    path = saved("town,got,y\na,yes,1\na,no,1\na,yes,\nb,no,refused\n,yes,0\nb,,\n")
    strata = read_strata(path, outcome="y", strata="town", responded="got")
    assert strata.labels.tolist() == ["a", "b", "(missing)"]
    assert strata.invited.tolist() == [3, 2, 1]
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([1, 0, 0], [1, 0, 1])
    assert [note.rpartition(": ")[2][0] for note in strata.notes] == ["1", "1", "1", "2"]


def test_a_code_is_one_stratum_however_it_is_written(saved):
    path = saved("town,y\n100000,1\n1e+05,0\n100000.0,\u22121\n\uff1100000,1\n")
    strata = read_strata(path, outcome="y", strata="town", missing=-1)
    assert (strata.labels.tolist(), strata.trials.tolist()) == ([100000], [3])


def test_keys_that_differ_only_in_case_are_pointed_out(saved):
    strata = read_strata(saved("town,y\nBern,1\nBERN,0\n"), outcome="y", strata="town")
    assert strata.notes[0] == "In town, 'Bern' and 'BERN' are different strata."


def test_a_last_row_with_no_outcome_is_a_person_unless_it_is_a_footnote(saved):
    path = saved("town,y\na,1\n\nNew York,\n\nCollected by our field team\n")
    strata = read_strata(path, outcome="y", strata="town")
    assert strata.labels.tolist() == ["a", "New York"]
    assert strata.notes[0].endswith("row 6: Collected by our field team")


def test_a_count_column_weights_people(saved):
    strata = read_strata(saved("town,y,count\na,1,3\na,0,4\nb,1,0\n"), outcome="y", strata="town")
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([3, 0], [7, 0])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("town,y\na,1\na,0\na,2\n", {}, "row 4: y '2' is a third outcome value"),
        ("town,y\na,1\na,2\na,2\n", {}, "row 3: y '2' is a third outcome value"),
        ("town,y\na,1\na,9\na,9\na,0\n", {"success": 1}, "row 3: y '9' is a third"),
        ("town,y\na,A\na,C\na,B\na,B\n", {"success": "A"}, "row 3: y 'C' is a third"),
        ("town,y\na,A\na,B\na,C\n", {"success": "A", "failure": "B"}, "or add it to success="),
        ("town,y\na,A\na,B\n", {}, "success=; the column holds 'A', 'B'"),
        ("town,y\na,A\na,B\n", {"success": "Z"}, "y is never 'Z'"),
        ("town,y\na,1\n", {"success": 1, "missing": 1}, "in two of"),
        ("town,y,got\na,1,maybe\n", {"responded": "got"}, "row 2: got 'maybe' is neither"),
        ("town,y,N\na,1,5\na,0,6\n", {"size": "N"}, "row 3: N is 6 here but 5 in row 2"),
        ("town,y\na,1\n", {"trials": "y"}, "give only one"),
    ],
)
def test_errors_name_the_row_and_cause(saved, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_strata(saved(text), outcome="y", strata="town", **options)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ("town\na\n", "rows.csv, row 4: the stratum town = b is not in frame.csv"),
        ("town\na\nb\na\n", "frame.csv, row 4: duplicate stratum"),
        ("town,size\nb,5\na,-1\n", "frame.csv, row 3: .*size is negative"),
        ("town,kappa\nb,5\na,1\n", r"frame.csv, row 3: .*trials \(2\) exceeds invited"),
    ],
)
def test_errors_against_the_frame(saved, frame, message):
    rows = saved("town,y\na,1\na,0\nb,1\n", "rows.csv")
    with pytest.raises(ValueError, match=message):
        read_strata(rows, outcome="y", strata="town", frame=saved(frame, "frame.csv"))


PERSON = st.tuples(
    st.sampled_from(["a", "NA", "007", "7", None]),
    st.sampled_from([1, 2, None]),
    st.booleans(),
    st.sampled_from([0, 1, None]),
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(people=st.lists(PERSON, max_size=30), as_file=st.booleans())
def test_every_invitee_is_counted_in_their_own_stratum(tmp_path_factory, people, as_file):
    people = [*people, ("a", 1, True, 1)]
    rows = pd.DataFrame(people, columns=["town", "age", "got", "y"])
    if as_file:
        rows.to_csv(path := tmp_path_factory.getbasetemp() / "people.csv", index=False)
        rows = path
    strata = read_strata(rows, outcome="y", strata=["town", "age"], responded="got")
    invited, trials, successes = Counter(), Counter(), Counter()
    for town, age, got, y in people:
        label = f"{town or '(missing)'} / {age or '(missing)'}"
        invited[label] += 1
        trials[label] += got and y is not None
        successes[label] += got and y == 1
    assert strata.labels.tolist() == list(invited)
    assert strata.invited.tolist() == list(invited.values())
    assert strata.trials.tolist() == list(trials.values())
    assert strata.successes.tolist() == list(successes.values())


@pytest.mark.parametrize("failure", [None, "Disagree"])
def test_a_misspelt_value_is_an_error_with_the_nearest_match(failure):
    rows = pd.DataFrame({"g": "a", "y": ["Agree", "Strongly agree", "Strongly agree"]})
    with pytest.raises(ValueError, match="did you mean 'Strongly agree'"):
        read_strata(
            rows, outcome="y", strata="g", success=["Agree", "Strongly agre"], failure=failure
        )


TOWNS = ["a", "Total knee replacement", "All", "All Saints", "Sum", "Grand total hip", "town", ""]


@settings(max_examples=60)
@given(
    people=st.lists(
        st.tuples(st.sampled_from(TOWNS), st.sampled_from(["0", "1", "", "NA"]), st.booleans())
    ),
    footer=st.sampled_from(["", "Source: our survey", "(9 rows)"]),
)
def test_people_read_and_people_reported_add_up_to_the_file(tmp_path_factory, people, footer):
    people = [("a", "1", True), *people]
    path = tmp_path_factory.getbasetemp() / "everybody.csv"
    path.write_text("\n".join(["town,y,adult", *(f"{t},{y},{a}" for t, y, a in people), footer]))
    strata = read_strata(path, outcome="y", strata="town", where={"adult": True})
    notes = " ".join(strata.notes)
    kept, rows = map(int, re.search(r"Kept (\d+) of (\d+)", notes).groups())
    silent = sum(map(int, re.findall(r"non-response: (\d+)", notes)))
    assert strata.trials.sum() + silent + rows - kept == len(people)
    assert strata.successes.sum() == sum(y == "1" and adult for _, y, adult in people)
