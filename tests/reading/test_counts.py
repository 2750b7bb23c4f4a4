"""Stratum counts and frequency tables."""

import pandas as pd
import polars as pl
import pytest

from gmle_ppl import Strata, read_strata


def test_usual_names_match_in_any_case_and_other_columns_become_keys(saved):
    strata = read_strata(saved("state,age,X,K,Kappa,SIZE\nAL,1,1,2,4,10\nAL,2,0,0,3,20.5\n"))
    assert strata.successes.tolist() == [1, 0]
    assert strata.trials.tolist() == [2, 0]
    assert strata.invited.tolist() == [4, 3]
    assert strata.size.tolist() == [10, 20.5]
    assert strata.labels.tolist() == ["AL / 1", "AL / 2"]
    assert {name: values.tolist() for name, values in strata.keys.items()} == {
        "state": ["AL", "AL"],
        "age": [1, 2],
    }
    assert (strata.name, strata.notes) == ("counts.csv", ())


def test_n_is_used_only_when_named(saved):
    path = saved("x,k,N\n1,2,10\n0,1,30\n")
    assert read_strata(path).size is None
    assert "size='N'" in read_strata(path).notes[0]
    assert read_strata(path, size="N").size.tolist() == [10, 30]
    assert len(read_strata(path, count="n")) == 40
    assert read_strata(path, ignore="N").notes == ()


def test_ignoring_kappa_selects_the_poisson_model(saved):
    assert read_strata(saved("x,k,kappa\n1,2,4\n"), ignore="kappa").invited is None


def test_a_frequency_column_repeats_rows_and_says_so(saved):
    path = saved("x,k,Freq\n0,0,2\n0,1,0\n1,1,3\n")
    strata = read_strata(path)
    assert strata.trials.tolist() == [0, 0, 1, 1, 1]
    assert "5 in all" in strata.notes[0]


def test_a_named_column_is_not_also_taken_for_its_usual_role(saved):
    assert read_strata(saved("x,count\n1,3\n"), trials="count").trials.tolist() == [3]


def test_where_matches_text_to_numbers_and_reports_the_rows_kept(saved):
    strata = read_strata(saved("black,x,k\n0,bad,2\n1,1,3\n"), where={"Black": "1"})
    assert strata.trials.tolist() == [3]
    assert strata.notes == ("Kept 1 of 2 rows of counts.csv, where Black = 1.",)


def test_a_frame_adds_empty_strata_and_sizes_to_counts(saved):
    frame = pd.DataFrame({"town": ["a", "b"], "size": [5, 7]})
    strata = read_strata(saved("town,x,k\nb,1,2\n"), strata="town", frame=frame)
    assert (strata.trials.tolist(), strata.size.tolist()) == ([0, 2], [5, 7])


def test_with_a_frame_sizes_and_kappa_come_from_it(saved):
    frame = pd.DataFrame({"town": ["a", "b"], "asked": [5, 7]})
    strata = read_strata(saved("town,x,k\nb,1,2\n"), strata="town", frame=frame, invited="asked")
    assert strata.invited.tolist() == [5, 7]
    with pytest.raises(ValueError, match="sizes must be in the frame"):
        read_strata(saved("town,x,k,size\nb,1,2,9\n"), strata="town", frame=frame)


def test_repeated_descriptions_are_noted_when_strata_are_not_named(saved):
    strata = read_strata(saved("state,x,k\nAL,1,2\nAL,0,1\n"))
    assert len(strata) == 2
    assert "row 3 is a duplicate of row 2" in strata.notes[0]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"town": ["a", "b"], "x": [1.0, 0.0], "k": [2, 1]}),
        pd.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}).convert_dtypes(),
        pd.DataFrame({"town": ["a", "b"], "x": ["1", "0"], "k": [2, 1]}).astype("category"),
        pd.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}).set_index("town"),
        pl.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}),
        pl.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1], "tags": [[1], [2, 3]]}),
        pl.LazyFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}),
    ],
)
def test_data_frames(frame):
    strata = read_strata(frame)
    assert (strata.labels.tolist(), strata.successes.tolist()) == (["a", "b"], [1, 0])


def test_an_error_in_a_data_frame_names_the_position():
    with pytest.raises(ValueError, match="row at position 1: k is missing"):
        read_strata(pd.DataFrame({"x": [1, 0], "k": pd.array([2, None])}))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\n\nx,k\n1,2\n\n3,2\n", {}, r"row 6: successes \(3\) exceeds trials \(2\)"),
        ("x,k,count\n1,2,5\n3,2,1\n", {}, "row 3: successes"),
        ("x,k,count\n1,2,-5\n", {}, "row 2: count is negative"),
        ("x,k,count\n1,2,900000000\n", {}, "more than the limit"),
        ("x,k\n1,2\n1,many\n", {}, "row 3: k is 'many', which is not a number"),
        ("x,k\n1,2\n0.5,1\n", {}, "row 3: successes is not a whole number"),
        ("x,k\n1,2\n1\n", {}, "row 3: k is missing"),
        ("stratum,x,k\na,1,2\nb,0,1\na ,1,1\n", {}, "row 4: duplicate stratum.* a .*row 2"),
        ("x,successes,k\n1,1,2\n", {}, "successes is ambiguous"),
        ("x,k,k\n1,1,2\n", {"trials": "k"}, "'k' is ambiguous"),
        ("x,n\n1,2\n", {}, "no column holds trials.*The columns are: x, n"),
        ("x,k\n1,2\n", {"size": "pop"}, "size: there is no column 'pop'"),
        ("x,k\n1,2\n", {"ignore": "kapa"}, "ignore: there is no column 'kapa'"),
        ("x,k\n1,2\n", {"success": 1}, "success= needs outcome="),
        ("x,k\n1,2\n", {"sheet": "a"}, "no workbook"),
        ("arm,x,k\nA,1,2\n", {"where": {"arm": "B"}}, "no row has arm = B; it holds 'A'"),
    ],
)
def test_errors_name_the_row_and_cause(saved, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_strata(saved(text), **options)


def test_a_count_column_can_also_be_the_size():
    table = pd.DataFrame({"x": [1, 0], "k": [2, 1], "kappa": [4, 3]})
    strata = read_strata(table, size="kappa")
    assert strata.invited.tolist() == strata.size.tolist() == [4, 3]


@pytest.mark.parametrize(
    ("text", "covariates"),
    [
        ("state,age,x,k,K_full\nAL,1,1,2,9\nAL,2,0,3,8\nNY,1,1,4,7\n", ("state", "age")),
        ("state,X_full,x,k\nAL,5,1,2\nAL,6,0,3\n", ("state",)),
        ("state,x,k,votes\nAL,1,2,5\nAL,0,3,6\n", ("state",)),
        ("share,x,k\n0.5,1,2\n0.1,0,3\n", ()),
        ("state,x,k,verdict\nAL,1,2,high\nAL,0,3,high\n", ("state",)),
        (",town,x,k\n0,A,3,4\n1,B,2,3\n", ("town",)),
    ],
)
def test_only_columns_that_cannot_hold_the_answer_are_default_covariates(saved, text, covariates):
    assert read_strata(saved(text)).covariates == covariates


def test_a_row_number_names_no_stratum_and_numbers_stay_numbers(saved):
    strata = read_strata(saved(",town,icd,income,x,k\n0,A,7.1,1.5,3,4\n1,B,7.10,NA,2,3\n"))
    assert strata.labels.tolist() == ["A", "B"]
    assert strata.keys["icd"].tolist() == ["7.1", "7.10"]
    assert strata.keys["income"].tolist() == [1.5, "(missing)"]


def test_pandas_columns_are_never_paired_against_their_indexes():
    table = pd.DataFrame({"x": [1, 0, 2], "k": [2, 1, 4], "N": [9, 0, 5]}, index=list("abc"))
    for other in (table.N.sort_values(), table.N.reset_index(drop=True)):
        with pytest.raises(ValueError, match="align them"):
            Strata(table.x, table.k, size=other)
    with pytest.raises(ValueError, match="different orders"):
        Strata([1, 0, 2], [2, 1, 4], labels=list("cab"), size=table.N)
    assert read_strata(table.sort_values("N"), size="N").index.tolist() == ["c", "a"]
