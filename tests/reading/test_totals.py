"""A totals row never becomes a stratum unannounced."""

import pandas as pd
import pytest

from gmle_ppl import read_strata

BODY = "town,x,k\na,1,4\nb,2,5\nc,0,3\n"


@pytest.mark.parametrize(
    "text",
    [
        BODY + "Total,3,12\n",
        BODY + "\nGRAND TOTAL:,,12\n",
        BODY + "All towns,3,12\n",
        BODY + ",3,12\n",
        "town,x,k,size\na,1,4,20\nb,2,5,30\nc,0,3,40\n,3,12,30\n",
        "town,x,k\nTotal,3,12\na,1,4\nb,2,5\nc,0,3\n",
        "town,x,k\na,1,4\nb,2,5\nSubtotal,3,9\nc,0,3\nSubtotal,0,3\nTotal,3,12\n",
        "x,k\n1,4\n2,5\n0,3\nTotal,12\n",
        "x,k,count\n1,4,1\n2,5,1\n0,3,1\nTotal,,3\n",
    ],
)
def test_a_sure_total_is_left_out_with_a_note(saved, text):
    strata = read_strata(saved(text))
    assert strata.trials.tolist() == [4, 5, 3]
    assert strata.notes[0].startswith("Left out as totals")


@pytest.mark.parametrize(
    "text", [BODY + "Nation,3,12\n", BODY + "Total,3,13\n", "x,k\n1,4\n2,5\n0,3\n3,12\n"]
)
def test_a_doubtful_total_needs_a_decision(saved, text):
    path = saved(text)
    with pytest.raises(ValueError, match=r"row 5: .*totals='drop'"):
        read_strata(path)
    assert len(read_strata(path, totals="drop")) == 3
    assert len(read_strata(path, totals="keep")) == 4


def test_names_that_resemble_totals_are_strata(saved):
    assert len(read_strata(saved(BODY + "All Saints,1,1\nTotalan,1,1\n"))) == 5


def test_totals_are_left_out_of_people_and_of_their_frame(saved):
    rows = saved("town,y\na,1\na,1\nb,0\nTotal,2\n")
    frame = saved("town,size\na,10\nb,20\nc,5\n,35\n", "frame.csv")
    strata = read_strata(rows, outcome="y", strata="town", frame=frame)
    assert strata.trials.tolist() == [2, 1, 0]


def test_a_person_without_a_key_is_not_taken_for_a_total():
    rows = pd.DataFrame({"town": ["a", "b", None], "y": [1, 0, 1]})
    assert read_strata(rows, outcome="y", strata="town").trials.sum() == 3
