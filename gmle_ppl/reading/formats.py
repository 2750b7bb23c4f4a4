"""Workbooks, Parquet, statistical packages' files and data frames, each through its library."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.column import Cells, Column, as_text, cells_of, fold
from gmle_ppl.reading.layout import SEARCHED_ROWS, find_header, table_below
from gmle_ppl.reading.table import Table, name_columns

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LABELLED = {
    ".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}  # fmt: skip
_DATE_FORMAT = re.compile(r"%-?[td]|.*(DATE|TIME|YY|8601)")


def read_workbook(path: Path, expected: Collection[Any], sheet: str | None, option: str) -> Table:
    """Read `sheet`, or else the one with the most `expected` names."""
    calamine = _import_extra("python_calamine", path)
    is_ods = path.suffix.lower() == ".ods"  # calamine cannot see merged cells there.
    with (
        _unreadable(path, "a workbook", calamine.CalamineError),
        calamine.CalamineWorkbook.from_path(path) as book,
    ):
        load = partial(book.get_sheet_by_name, load_merged_cells=not is_ods)
        sheets = {name: load(name) for name in book.sheet_names}
    sheets = {name: cells for name, cells in sheets.items() if cells.height}
    if not sheets:
        raise ValueError(f"{path.name}: the file is empty")
    headers = {
        name: find_header(cells.to_python(skip_empty_area=False, nrows=SEARCHED_ROWS), expected)
        for name, cells in sheets.items()
    }
    most = max(header.known for header in headers.values())
    chosen = [
        name
        for name, header in headers.items()
        if (header.known == most if sheet is None else fold(name) == fold(sheet))
    ]
    if len(chosen) != 1:
        raise ValueError(f"{path.name}: choose one of the sheets {list(sheets)} with {option}=")
    cells, place = sheets[chosen[0]], headers[chosen[0]].place
    grid = np.array(cells.to_python(skip_empty_area=False), dtype=object)
    merged = set()
    for (top, left), (bottom, right) in () if is_ods else cells.merged_cell_ranges:
        # A value merged down one column holds for each row; a wider block is a title or a remark.
        if left == right and top < len(grid) and left < grid.shape[1]:
            grid[top : (bottom if top > place else min(bottom, place)) + 1, left] = grid[top, left]
            merged |= {left} if top > place else set()
    columns = [
        replace(Column.of(grid[place + 1 :, index], as_text(header)), merged=index in merged)
        for index, header in enumerate(grid[place])
    ]
    name = path.name if len(sheets) == 1 else f"{path.name} (sheet {chosen[0]})"
    table = table_below(name, place, columns, len(grid) - place - 1)
    if sheet is None and len(sheets) > 1:
        table.note(f"Read only sheet {chosen[0]} of the {len(sheets)} in {path.name}.")
    return table


def read_parquet(path: Path) -> Table:
    """Open a Parquet file, or a folder of them."""
    _import_extra("pyarrow.parquet", path)
    guarded = partial(_unreadable, path, "Parquet", import_module("pyarrow").ArrowException)
    with guarded():
        data = import_module("pyarrow.dataset").dataset(path.resolve(), partitioning="hive")
        length = data.count_rows()

    def read(name: str) -> Cells:
        with guarded():
            column = data.to_table([name])[name]
            if re.match("date|timestamp", str(column.type)):
                column = column.cast("string")  # Python's dates end with the year 9999.
            return cells_of(column.to_pandas(integer_object_nulls=True))

    names = [name for name in data.schema.names if not name.startswith("__index_level_")]
    return _table(path.name, [Column(as_text(n), partial(read, n)) for n in names], length)


def read_labelled(path: Path, wanted: Collection[Any] | None, encoding: str | None) -> Table:
    """Open a Stata, SPSS or SAS file. One pass reads the `wanted` columns, or all, but no dates."""
    readstat = _import_extra("pyreadstat", path)
    kind = LABELLED[path.suffix.lower()]
    options: dict[str, Any] = {} if kind in ("por", "xport") else {"user_missing": True}
    if encoding is not None and kind != "por":
        options["encoding"] = re.sub(r"(?i)^latin[-_ ]", "latin", encoding)  # iconv's spelling

    @cache
    def load(*names: str) -> Any:
        errors = (readstat.ReadstatError, readstat.PyreadstatError, UnicodeError, OverflowError)
        with _unreadable(path, "Stata, SPSS or SAS", *errors):
            read = getattr(readstat, f"read_{kind}")
            return read(path, usecols=list(names) or None, metadataonly=not names, **options)

    about = load()[1]
    refuse_above(about.number_rows or 0, MAX_STRATA, f"rows in {path.name}")
    folded = set(map(fold, about.column_names if wanted is None else wanted))
    is_date = {n: _DATE_FORMAT.match(f or "") for n, f in about.original_variable_types.items()}
    bulk = [name for name in about.column_names if fold(name) in folded and not is_date.get(name)]
    cells, found = load(*bulk or about.column_names[:1])

    def column(name: str) -> Column:
        # Stata's .a to .z arrive as bare letters.
        letters = {letter: f".{letter}" for letter in found.missing_user_values.get(name, ())}
        labels = about.variable_value_labels.get(name, {})
        ranges = [(span["lo"], span["hi"]) for span in found.missing_ranges.get(name, ())]

        def read() -> Cells:
            values = (cells if name in cells else load(name)[0])[name]
            return cells_of(values.replace(letters) if letters else values)

        labels = {letters.get(code, code): label for code, label in labels.items()}
        return Column(as_text(name), read, labels, ranges + [(c, c) for c in letters.values()])

    return _table(path.name, list(map(column, about.column_names)), len(cells))


def from_data_frame(data: Any, name: str) -> Table:
    """Wrap a pandas or polars data frame."""
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
        data = data.lazy().collect()
        columns = [Column(as_text(c.name), partial(_polars_cells, c)) for c in data.get_columns()]
    elif isinstance(data, pd.DataFrame):
        # A groupby leaves the strata in the index.
        levels = [level for level in data.index.names if level is not None and level not in data]
        series = [*((level, data.index.get_level_values(level)) for level in levels), *data.items()]
        columns = [Column(as_text(header), partial(cells_of, cells)) for header, cells in series]
    else:
        raise ValueError(
            f"{name} must be a path, or a pandas or polars data frame; got {type(data).__name__}"
        )
    table = _table(name, columns, len(data))
    index = np.asarray(data.index) if isinstance(data, pd.DataFrame) else None
    return replace(table, rows=table.rows - 1, row_word="row at position", index=index)


def _polars_cells(column: Any) -> Cells:
    # As floats, which gaps would make them, integers above 2^53 merge.
    gappy = column.dtype.is_integer() and column.has_nulls()
    return cells_of(pd.Series((column.cast(str) if gappy else column).to_numpy()))


def _table(name: str, columns: list[Column], length: int) -> Table:
    refuse_above(length, MAX_STRATA, f"rows in {name}")
    return Table(name, name_columns(columns), np.arange(1, length + 1))


def _import_extra(module: str, path: Path) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f'reading {path.name} needs the files extra: run pip install ".[files]" in the '
            "project's folder, or save the table as CSV"
        ) from error


@contextmanager
def _unreadable(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        about_text = isinstance(error, UnicodeError) or "encoding" in str(error)
        fix = ". Name its encoding, such as encoding='latin-1'." if about_text else ""
        raise ValueError(f"cannot read {path.name} as {kind}: {error}{fix}") from error
