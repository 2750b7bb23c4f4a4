"""Excel, Parquet, Stata and SPSS."""

import sys

import openpyxl
import pandas as pd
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
    [("a.xlsx", "python_calamine"), ("a.parquet", "pyarrow.parquet"), ("a.dta", "pyreadstat")],
)
def test_a_missing_extra_says_how_to_install_it(saved, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r'pip install "\.\[files\]"'):
        read_strata(saved("", name))
