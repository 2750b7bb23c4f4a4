"""Separated text as people save it."""

import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmle_ppl import read_strata
from gmle_ppl.reading import files

CLEAN = "stratum,x,k\nZürich,1,2\nNA,0,0\n007,1200,2500\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in [";", "\t", "|", ", ", "   "]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", ",\n", "\n\n", "\n,,\n", "\n  \n"]),
        "Successes x and trials k, by stratum\n\n" + CLEAN,
        '"A title\non two lines"\nExported,2024-01-02\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "\nSource: our survey\n",
        CLEAN.replace("stratum,x,k", " Stratum ,X ,K "),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace("1200,2500", '"1,200","2,500"'),
        CLEAN.replace("1200,2500", "1200.0,2.5E+03"),
        CLEAN.replace(",", ";").replace("1200;2500", "1.200;2\u00a0500"),
    ],
)
def test_the_way_a_file_is_saved_does_not_matter(saved, text):
    strata = read_strata(saved(text))
    assert strata.labels.tolist() == ["Zürich", "NA", "007"]
    assert strata.successes.tolist() == [1, 0, 1200]
    assert strata.trials.tolist() == [2, 0, 2500]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_are_detected(saved, encoding):
    assert read_strata(saved(CLEAN, encoding=encoding)).labels[0] == "Zürich"


def test_an_encoding_can_be_named(saved):
    path = saved("stratum,x,k\nרמלה,1,2\n", encoding="cp1255")
    assert read_strata(path, encoding="cp1255").labels.tolist() == ["רמלה"]
    with pytest.raises(ValueError, match="encoding="):
        read_strata(path, encoding="utf-8")


@pytest.mark.parametrize("label", ["007", "7.10", "é"])
def test_an_odd_label_far_down_a_column_of_integers_stays_text(saved, label):
    rows = "".join(f"{number},0,1\n" for number in range(300_000))
    labels = read_strata(saved(f"stratum,x,k\n{rows}{label},1,1\n")).labels
    assert (labels[7], labels[-1]) == ("7", label)


def test_labels_that_look_like_numbers_stay_text_below_a_word(saved):
    rows = "".join(f"{number}.10,0,1\n" for number in range(300_000))
    assert read_strata(saved(f"stratum,x,k\nfirst,1,1\n{rows}")).labels[-1] == "299999.10"


@pytest.mark.parametrize(
    ("cells", "sizes"),
    [
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["12,5", "1,234"], [12.5, 1.234]),
        (["1'234", "12,34,567"], [1234, 1234567]),
    ],
)
def test_one_clear_number_settles_the_decimal_mark(saved, cells, sizes):
    path = saved("x;k;size\n" + "".join(f"1;2;{cell}\n" for cell in cells))
    assert read_strata(path).size.tolist() == sizes


def test_an_ambiguous_number_needs_the_decimal_mark(saved):
    path = saved("x;k;size\n1;2;300\n0;1;1.234\n")
    with pytest.raises(ValueError, match=r"row 3: size '1.234' could be 1.234 or 1234"):
        read_strata(path)
    assert read_strata(path, decimal=",").size.tolist() == [300, 1234]
    assert read_strata(path, decimal=".").size.tolist() == [300, 1.234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (",,\n,,\n", "empty"),
        ("x,k\n", "no rows of data"),
        ("x,k\n1,2\n1,2,500\n", "row 3: '500' lies beyond the last named column"),
        ("Title\nx,k\n" + "1,2\n" * 300 + "1,2,500\n", "row 303: 3 cells"),
        ('town,x,k\na,1,2\n"b,1,2\nc,1,2\n', "row 3: a quote is not closed"),
    ],
)
def test_broken_files_are_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_strata(saved(text))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip"])
def test_compressed_text_is_read_and_damage_is_refused(tmp_path, name):
    path = tmp_path / name
    pd.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}).to_csv(path, index=False)
    assert read_strata(path).trials.tolist() == [2, 1]
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(ValueError, match="cannot read"):
        read_strata(path)


def test_a_file_that_does_not_exist_is_a_value_error(tmp_path):
    with pytest.raises(ValueError, match=r"cannot read .*absent\.csv"):
        read_strata(tmp_path / "absent.csv")


def test_too_many_rows_are_refused_before_parsing(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_STRATA", 3)
    with pytest.raises(ValueError, match="more than the limit of 3"):
        read_strata(saved("x,k\n" + '"never parsed\n' * 5))


LABELS = st.text('0123456789abNé,;|" \n', min_size=1, max_size=6).map(str.strip).filter(bool)
COUNTS = st.tuples(st.integers(0, 10**6), st.integers(1, 10**6))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    rows=st.dictionaries(LABELS, COUNTS, min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    style=st.sampled_from(["{}", "{:,}", "{:.1f}"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, separator, quoting, style):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    rows = {"first": (0, 1), **{label: (x, x + more) for label, (x, more) in rows.items()}}
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerow(["stratum", "x", "k"])
        writer.writerows([label, *map(style.format, counts)] for label, counts in rows.items())
    strata = read_strata(path, totals="keep")
    assert strata.labels.tolist() == list(rows)
    assert list(zip(strata.successes, strata.trials, strict=True)) == list(rows.values())


def test_a_guessed_code_page_is_named_in_a_note(saved):
    path = saved("town,x,k\nTromsø,1,2\n", encoding="cp1252")
    assert "encoding of counts.csv was guessed" in read_strata(path).notes[0]
    assert read_strata(path, encoding="cp1252").notes == read_strata(saved(CLEAN)).notes == ()


def test_ditto_marks_swallow_no_rows(saved):
    path = saved('g\tby\ty\na\tAnn\t1\na\t"\t0\nb\tBo\t1\nb\t"\t0\n')
    with pytest.raises(ValueError, match="row 3: a quote joins 3 rows"):
        read_strata(path, outcome="y", strata="g")
