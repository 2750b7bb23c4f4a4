"""Open any supported file or data frame as a table."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.column import Column, as_text, cells_of
from gmle_ppl.reading.delimited import read_delimited
from gmle_ppl.reading.layout import SEARCHED_ROWS, find_header, table_below
from gmle_ppl.reading.table import Table, fold, name_columns

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_READSTAT = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}


@dataclass(frozen=True)
class Source:
    """A path or a data frame, with the options that settle how to read it.

    `role` is "data" or "frame", and `sheet_option` is the keyword that picks its sheet.
    """

    data: Any
    role: str
    sheet_option: str
    sheet: str | None
    encoding: str | None
    decimal: str | None

    @property
    def file_name(self) -> str:
        """The file's name, or "" for a data frame."""
        return Path(self.data).name if isinstance(self.data, str | os.PathLike) else ""

    def open(self, expected: Collection[str], fractional: str | None) -> Table:
        """Read the table whose header holds the `expected` names."""
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        suffix = Path(self.file_name).suffix.lower()
        if self.sheet is not None and suffix not in _WORKBOOKS:
            raise ValueError(f"{self.sheet_option} is given, but the {self.role} is no workbook")
        if isinstance(self.data, str | os.PathLike):
            table = self._open_file(Path(self.data).expanduser(), suffix, expected, fractional)
        else:
            table = _from_data_frame(self.data, f"the {self.role}")
        if not len(table):
            raise table.error(f"there are no rows of data. {table.listing()}")
        return replace(table, decimal=self.decimal)

    def _open_file(
        self, path: Path, suffix: str, expected: Collection[str], fractional: str | None
    ) -> Table:
        try:
            if suffix in _WORKBOOKS:
                return self._read_workbook(path, expected)
            if suffix in _PARQUET:
                return _read_parquet(path)
            if suffix in _READSTAT:
                return _read_labelled(path, _READSTAT[suffix], self.encoding)
            return read_delimited(path, expected, fractional, self.encoding)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror or error}") from error

    def _read_workbook(self, path: Path, expected: Collection[str]) -> Table:
        calamine = _import_extra("python_calamine", path)
        with _unreadable_as(path, "a workbook", calamine.CalamineError):
            sheets = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
        grids = {name: cells.to_numpy() for name, cells in sheets.items() if not cells.empty}
        if not grids:
            raise ValueError(f"{path.name}: the file is empty")
        headers = {
            name: find_header(grid[:SEARCHED_ROWS].tolist(), expected)
            for name, grid in grids.items()
        }
        if self.sheet is None:
            most = max(header.known for header in headers.values())
            chosen = [name for name, header in headers.items() if header.known == most]
        else:
            chosen = [name for name in grids if fold(name) == fold(self.sheet)]
        if len(chosen) != 1:
            raise ValueError(
                f"{path.name}: choose one of the sheets {list(grids)} with {self.sheet_option}="
            )
        grid, index = grids[chosen[0]], headers[chosen[0]].index
        name = path.name if len(grids) == 1 else f"{path.name} (sheet {chosen[0]})"
        table = table_below(name, grid[index].tolist(), index, list(grid[index + 1 :].T))
        if self.sheet is None and len(grids) > 1:
            return table.noting(f"Read only sheet {chosen[0]} of the {len(grids)} in {path.name}.")
        return table


def _read_parquet(path: Path) -> Table:
    parquet = _import_extra("pyarrow.parquet", path)
    with _unreadable_as(path, "Parquet", import_module("pyarrow").ArrowException):
        rows = parquet.read_metadata(path).num_rows
        refuse_above(rows, MAX_STRATA, f"rows in {path.name}")
        return _numbered_from_one(_from_data_frame(pd.read_parquet(path), path.name))


def _read_labelled(path: Path, reader: str, encoding: str | None) -> Table:
    readstat = _import_extra("pyreadstat", path)
    read = getattr(readstat, reader)
    with _unreadable_as(path, "Stata or SPSS", readstat.ReadstatError, readstat.PyreadstatError):
        _, metadata = read(path, metadataonly=True, encoding=encoding)
        refuse_above(metadata.number_rows or 0, MAX_STRATA, f"rows in {path.name}")
        cells, metadata = read(path, encoding=encoding)
    return _numbered_from_one(_from_data_frame(cells, path.name, metadata.variable_value_labels))


def _from_data_frame(
    data: Any, name: str, value_labels: Mapping[str, Mapping[Any, str]] | None = None
) -> Table:
    if type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
        data = data.lazy().collect()
        series = [(column.name, pd.Series(column.to_numpy())) for column in data.get_columns()]
    elif isinstance(data, pd.DataFrame):
        # A groupby leaves the strata in the index.
        levels = [level for level in data.index.names if level is not None and level not in data]
        series = [*((level, data.index.get_level_values(level)) for level in levels), *data.items()]
    else:
        raise ValueError(
            f"{name} must be a path, or a pandas or polars data frame; got {type(data).__name__}"
        )
    refuse_above(len(data), MAX_STRATA, f"rows in {name}")
    columns = [
        Column(as_text(header), cells_of(cells), (value_labels or {}).get(header, {}))
        for header, cells in series
    ]
    return Table(name, name_columns(columns), np.arange(len(data)), row_word="row at position")


def _numbered_from_one(table: Table) -> Table:
    return replace(table, rows=table.rows + 1, row_word="row")


def _import_extra(module: str, path: Path) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f'reading {path.name} needs the files extra: run pip install ".[files]" in the '
            "project's folder, or save the table as CSV"
        ) from error


@contextmanager
def _unreadable_as(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ValueError(f"cannot read {path.name} as {kind}: {error}") from error
