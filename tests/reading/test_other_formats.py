"""Excel, Parquet, Stata and SPSS."""

import sys

import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from gmle_ppl import read_strata


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_cover_sheet_title_margin_and_total(tmp_path):
    rows = [[], ["Survey"], [None, "Town", "X", "K", "Size"], [None, "007", 1, 2, 1.234]]
    rows += [[], [None, "NA", "0", 3.0, 5], [None, "Total", 1, 5, 6.234]]
    strata = read_strata(save_workbook(tmp_path / "a.XLSX", cover=[["Read me"]], data=rows))
    assert strata.labels.tolist() == ["007", "NA"]
    assert (strata.trials.tolist(), strata.size.tolist()) == ([2, 3], [1.234, 5])
    assert "sheet data" in strata.notes[0]
    assert "row 7" in strata.notes[1]


def test_two_possible_sheets_need_a_choice(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", one=[["x", "k"], [1, 2]], two=[["x", "k"], [1, 3]])
    with pytest.raises(ValueError, match="sheet="):
        read_strata(path)
    assert read_strata(path, sheet="Two").trials.tolist() == [3]


def test_people_and_frame_in_one_workbook(tmp_path):
    path = save_workbook(
        tmp_path / "a.xlsx", people=[["town", "y"], [1, True]], towns=[["town"], [1], [2]]
    )
    strata = read_strata(path, outcome="y", strata="town", frame=path, frame_sheet="towns")
    assert strata.successes.tolist() == [1, 0]


def test_parquet(tmp_path):
    pd.DataFrame({"town": ["a", "b"], "x": [1, 0], "k": [2, 1]}).to_parquet(tmp_path / "a.parquet")
    assert read_strata(tmp_path / "a.parquet").trials.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("name", "write"), [("a.dta", pyreadstat.write_dta), ("a.sav", pyreadstat.write_sav)]
)
@pytest.mark.parametrize(
    "coding",
    [{"missing": -1}, {"success": "yes", "missing": "Refused"}, {"success": 2, "missing": ["-1"]}],
)
def test_value_labels_name_strata_and_outcomes(tmp_path, name, write, coding):
    rows = pd.DataFrame({"town": [1, 1, 1, 2, 2], "vote": [2, 2, 1, -1, 1]})
    labels = {"town": {1: "North", 2: "South"}, "vote": {1: "No", 2: "Yes", -1: "Refused"}}
    write(rows, tmp_path / name, variable_value_labels=labels)
    strata = read_strata(tmp_path / name, outcome="vote", strata="town", **coding)
    assert strata.labels.tolist() == ["North", "South"]
    assert (strata.successes.tolist(), strata.trials.tolist()) == ([2, 0], [3, 1])


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta", "a.sav"])
def test_a_damaged_file_is_a_value_error(saved, name):
    with pytest.raises(ValueError, match=f"cannot read {name} as"):
        read_strata(saved("x,k\n1,2\n", name))


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.xlsx", "python_calamine"), ("a.parquet", "pyarrow.dataset"), ("a.dta", "pyreadstat")],
)
def test_a_missing_extra_says_how_to_install_it(saved, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r'pip install "\.\[files\]"'):
        read_strata(saved("", name))


@pytest.mark.parametrize(
    ("name", "write", "unsure", "declared"),
    [
        ("a.sav", pyreadstat.write_sav, 8, {"missing_ranges": {"y": [8]}}),
        ("a.dta", pyreadstat.write_dta, "a", {"missing_user_values": {"y": ["a"]}}),
    ],
)
def test_a_declared_missing_value_is_missing_unless_named(tmp_path, name, write, unsure, declared):
    rows = pd.DataFrame({"g": 1, "y": [1, 2, unsure, unsure, 1]})
    labels = {"y": {1: "Yes", 2: "No", unsure: "DK"}}
    write(rows, tmp_path / name, variable_value_labels=labels, **declared)
    for failure, trials in [(None, 3), (["No", "DK"], 5), ([2, ".a" if unsure == "a" else 8], 5)]:
        strata = read_strata(tmp_path / name, outcome="y", strata="g", failure=failure)
        assert (strata.successes[0], strata.trials[0]) == (2, trials)


def test_a_label_that_looks_like_a_code_is_the_label(tmp_path):
    rows, labels = pd.DataFrame({"kids": [1, 2, 2, 3], "y": 1}), {1: "0", 2: "1", 3: "2"}
    pyreadstat.write_dta(rows, tmp_path / "a.dta", variable_value_labels={"kids": labels})
    strata = read_strata(tmp_path / "a.dta", outcome="y", strata="kids", where={"kids": "1"})
    assert (strata.labels.tolist(), strata.trials.tolist()) == ([1], [2])


def test_a_merged_key_holds_for_each_row_and_a_merged_count_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in ([], [None, "state", "age", "x", "k"], [None, "AL", 1, 1, 2], [None, None, 2, 0, 3]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(path := tmp_path / "a.xlsx")
    assert read_strata(path).labels.tolist() == ["AL / 1", "AL / 2"]
    book.active.merge_cells("E3:E4")
    book.save(path)
    with pytest.raises(ValueError, match="k has cells merged"):
        read_strata(path)


def test_long_integer_keys_stay_distinct_beside_a_gap(tmp_path):
    ids = [2**53, 2**53 + 1, None]
    rows = pl.DataFrame({"g": ids, "y": 1})
    rows.write_parquet(tmp_path / "a.parquet")
    nullable = pd.DataFrame({"g": pd.array(ids, "Int64"), "y": 1})
    for source in (rows, nullable, tmp_path / "a.parquet"):
        assert read_strata(source, outcome="y", strata="g").keys["g"].tolist()[:2] == ids[:2]


def test_an_awkward_column_that_is_not_used_does_no_harm(tmp_path, saved):
    rows = pd.DataFrame({"g": ["a", "b"], "y": [1, 0], "x": [1, 0], "k": [2, 1]})
    far = pl.Series([10**8, 0], dtype=pl.Int32).cast(pl.Date)
    awkward = pl.from_pandas(rows).with_columns(born=far, tags=pl.Series([[1], [2, 3]]))
    awkward.write_parquet(tmp_path / "a.parquet")
    pyreadstat.write_dta(rows.assign(born=1e9), tmp_path / "a.dta", variable_format={"born": "%td"})
    text = saved(rows.assign(essay="word " * 50_000).to_csv(index=False))
    for source in (tmp_path / "a.parquet", tmp_path / "a.dta", text, awkward):
        assert read_strata(source, outcome="y", strata="g").successes.tolist() == [1, 0]
        assert read_strata(source, strata="g").trials.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.xpt", pyreadstat.write_xport),
        ("a.por", pyreadstat.write_por),
        ("a.sas7bdat", pyreadstat.write_sas7bdat),
        ("folder", lambda rows, path: rows.to_parquet(path, partition_cols="G")),
    ],
)
def test_further_formats(tmp_path, name, write):
    write(pd.DataFrame({"G": ["a", "a", "b"], "Y": [1.0, 0.0, 1.0]}), tmp_path / name)
    strata = read_strata(tmp_path / name, outcome="y", strata="g")
    assert (strata.labels.tolist(), strata.trials.tolist()) == (["a", "b"], [2, 1])


def test_latin_1_in_a_stata_file_is_named_as_the_fault(tmp_path):
    path = tmp_path / "a.dta"
    pd.DataFrame({"g": ["TromsX"], "y": [1]}).to_stata(path, version=118, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"TromsX", "Tromsø".encode("latin-1")))
    with pytest.raises(ValueError, match=r"a\.dta.*encoding="):
        read_strata(path, outcome="y", strata="g")
    assert read_strata(path, outcome="y", strata="g", encoding="latin-1").labels[0] == "Tromsø"
