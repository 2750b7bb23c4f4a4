"""Open a file or a data frame as a table, each format through its library."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial
from importlib import import_module
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from gmle_ppl.limits import MAX_STRATA, MAX_TEXT_BYTES, refuse_above
from gmle_ppl.reading.layout import (
    SEARCHED_ROWS,
    below_headers,
    find_header,
    table_below,
    without_remarks,
)
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Cells, Column, Table, as_text, cells_of, fold

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_LABELLED = {
    ".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}  # fmt: skip
_DATE_FORMAT = re.compile(r"%-?[td]|.*(DATE|TIME|YY|8601)")
_SEPARATORS = ",;\t| "
_CHUNK_BYTES = 1 << 24
_NEEDS_EXTRA = 'needs the files extra: run pip install ".[files]", or save the table as CSV'
_IF_NOT_TEXT = "Give a compressed, Excel, Stata, SPSS, SAS or Parquet file its usual extension."


def file_name(source: Any) -> str:
    """Return the file's name, or "" for a data frame."""
    return Path(source).name if isinstance(source, str | os.PathLike) else ""


def open_table(source: Any, role: str, sheet: Any, names: Sequence[Any], request: Request) -> Table:
    """Read the "data", "frame" or "areas", whose header holds some of `names`."""
    expected = [*names, *request.where]
    of_people = role == "data" and request.outcome is not None
    option = "sheet" if role == "data" else f"{role}_sheet"
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    suffix = path.suffix.lower() if path else ""
    if sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError(f"{option} is given, but the {role} is no workbook")
    try:
        if path is None:
            table = _from_data_frame(source, f"the {role}")
        elif suffix in (".parquet", ".pq") or path.is_dir():
            table = _read_parquet(path)
        elif suffix in _LABELLED:
            wanted = [*expected, *request.replicates] if of_people else ["*"]
            table = _read_labelled(path, wanted, request.encoding)
        elif suffix in _WORKBOOKS:
            table = _read_workbook(path, expected, sheet, option)
        else:
            table = _read_delimited(path, expected, request)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    except ImportError as error:
        raise ValueError(f"reading {file_name(source)} {_NEEDS_EXTRA}") from error
    refuse_above(len(table), MAX_STRATA, f"rows in {table.name}")
    request.notes += table.notes
    table = replace(table, decimal=request.decimal, notes=request.notes)
    if len(table) and table.columns:
        used = [found for name in expected for found in table.candidates(name)]
        table = without_remarks(below_headers(table, used, request), used, of_people, request)
    if not len(table):
        raise table.error(f"there are no rows of data. {table.listing()}")
    return table


def _read_delimited(path: Path, expected: Collection[Any], request: Request) -> Table:
    """Read separated text, so that no code loses a leading zero and "NA" stays a name."""
    text = _read_text(path, request)
    separator, top, place, lines = _find_separator(text, expected)
    body = b"".join(text.encode().split(b"\n", lines)[lines:])
    headers = [*top[place], *[""] * (max(map(len, top[place:])) - len(top[place]))]

    @cache
    def parse(dtype: type | None) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body), sep=separator, header=None, names=range(len(headers)), dtype=dtype,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True, low_memory=False,
        )  # fmt: skip

    try:
        length = len(parse(None))
    except pd.errors.ParserError as error:
        raise ValueError(f"{path.name}, {_explain(error, place + 1)}") from None
    if length <= body.count(b"\n"):
        _refuse_ditto_marks(text, separator, len(top[place]), path.name)
    padded = _has_padded_number(body, separator)
    amounts = [request.size or "size", request.weight, *request.replicates]

    def read(index: int) -> Cells:
        """Take pandas' numbers where they lose nothing, since reading them as text is slow."""
        cells: Any = cells_of(parse(None)[index])
        exact = isinstance(cells.dtype, pd.StringDtype) or (cells.dtype.kind == "i" and not padded)
        if cells.dtype.kind == "f" and _is_among(headers[index], amounts):
            # Only 1.000 to 999.999 could have had a thousands separator.
            odd = (cells < 1) | (cells > 1000) | (cells != cells.round(3))
            exact = request.decimal != "," and np.any(odd & (cells > np.floor(cells)))
        return cells if exact else cells_of(parse(str)[index])

    columns = [Column(as_text(header), partial(read, i)) for i, header in enumerate(headers)]
    last_lines = filter(str.strip, text.rsplit("\n", SEARCHED_ROWS)[:0:-1])
    return replace(
        table_below(path.name, place, columns, length),
        comma_separated=separator == ",",
        bare_lines=len(list(takewhile(lambda line: separator not in line, last_lines))),
    )


def _has_padded_number(body: bytes, separator: str) -> bool:
    """Whether a cell starts like 007 or +7, and so would lose that start as an integer."""
    text = np.frombuffer(b"\n" + body, np.uint8)
    # Line ends, spaces and quotes are the characters up to '"'.
    opens_cell = (text[:-2] == ord(separator)) | (text[:-2] <= ord('"'))
    is_padding = (text[1:-1] == ord("0")) | (text[1:-1] == ord("+"))
    return bool((opens_cell & is_padding & (text[2:] - ord("0") < 10)).any())


def _is_among(name: str, patterns: Collection[Any]) -> bool:
    return any(fnmatchcase(fold(name), fold(pattern)) for pattern in patterns)


def _read_text(path: Path, request: Request) -> str:
    openers: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
    data, lines = bytearray(), 0
    with openers.get(path.suffix.lower(), open)(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            lines += chunk.count(b"\n")
            refuse_above(lines - 1, MAX_STRATA, f"or more rows in {path.name}")
            refuse_above(len(data), MAX_TEXT_BYTES, f"or more bytes in {path.name}")
    used = request.encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if used is None:
        raise ValueError(f"{path.name} is not text. {_IF_NOT_TEXT}")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), used).read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name}: {error}. If it is text, name its encoding=. {_IF_NOT_TEXT}"
        ) from None
    if not (request.encoding or text.isascii() or used.lower().startswith("utf")):
        request.notes.append(
            f"The encoding of {path.name} was guessed: {used}. If that is wrong, pass encoding=."
        )
    if not text.strip(_SEPARATORS + "\n"):
        raise ValueError(f"{path.name}: the file is empty")
    # pandas would cut a cell short at a NUL.
    return text.removeprefix("\ufeff").replace("\0", "").rstrip(" \n")


def _open_zip(path: Path, _mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise ValueError(f"{path.name} must hold one file; it holds {names[:8]}. Unpack it.")
        return archive.open(names[0])


def _find_separator(text: str, expected: Collection[Any]) -> tuple[str, list[list[str]], int, int]:
    """Return the separator that best reveals the header, the top rows, and the header's place.

    The place is given as an index among rows and as the number of lines through its end.
    """
    lines = list(islice(io.StringIO(text[: csv.field_size_limit()]), SEARCHED_ROWS))
    trials = []
    for separator in (mark for mark in _SEPARATORS if mark == "," or mark in "".join(lines)):
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, line_ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        known, width, place = find_header(rows, expected)
        # Spaces also split a title into words that look like column names, so they come last.
        rank = (known > 0, separator != " ", known, width)
        trials.append((rank, (separator, list(rows), place, line_ends[place])))
    return max(trials, key=lambda trial: trial[0])[1]


def _refuse_ditto_marks(text: str, separator: str, width: int, name: str) -> None:
    """Refuse a quoted cell that spans lines, if each of those lines is a whole row by itself."""
    for cell in re.finditer(rf'(?<![^\n{re.escape(separator)} ])"(?:[^"]++|"")*+"', text):
        if "\n" in cell[0]:
            start, end = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
            lines = text[start : end if end > 0 else None].split("\n")
            if width > 1 and all(line.count(separator) == width - 1 for line in lines if line):
                raise ValueError(
                    f"{name}, row {text.count('\n', 0, start) + 1}: a quote joins {len(lines)} "
                    "rows into one. If it is a ditto mark, write the value in its place."
                )


def _explain(error: Exception, header_row: int) -> str:
    """Restate a parser error, whose rows count from below the header."""
    if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
        fix = "If a value holds the separator, put the value in quotes."
        return f"row {int(found[1]) + header_row}: {found[2]} cells exceed the header's. {fix}"
    found = re.search(r"string starting at row (\d+)", str(error))
    return f"row {int(found[1]) + header_row + 1}: a quote is not closed" if found else str(error)


def _read_workbook(path: Path, expected: Collection[Any], sheet: str | None, option: str) -> Table:
    """Read `sheet`, or else the one with the most `expected` names."""
    calamine = import_module("python_calamine")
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
    most = max(headers.values())[0]
    chosen = [
        n for n in sheets if (headers[n][0] == most if sheet is None else fold(n) == fold(sheet))
    ]
    if len(chosen) != 1:
        raise ValueError(f"{path.name}: choose one of the sheets {list(sheets)} with {option}=")
    cells, place = sheets[chosen[0]], headers[chosen[0]][2]
    grid = np.array(cells.to_python(skip_empty_area=False), dtype=object)
    merged = set()
    for (top, left), (bottom, right) in () if is_ods else cells.merged_cell_ranges:
        # A value merged down one column holds for each row; a wider block is a title or a remark.
        if left == right and top < len(grid) and left < grid.shape[1]:
            grid[top : (bottom if top > place else min(bottom, place)) + 1, left] = grid[top, left]
            merged |= {left} if top > place else set()
    columns = [
        replace(Column.of(grid[place + 1 :, index], header), merged=index in merged)
        for index, header in enumerate(grid[place])
    ]
    name = path.name if len(sheets) == 1 else f"{path.name} (sheet {chosen[0]})"
    table = table_below(name, place, columns, len(grid) - place - 1)
    if sheet is None and len(sheets) > 1:
        table.note(f"Read only sheet {chosen[0]} of the {len(sheets)} in {path.name}.")
    return table


def _read_parquet(path: Path) -> Table:
    """Open a Parquet file, or a folder of them."""
    arrow, datasets = import_module("pyarrow"), import_module("pyarrow.dataset")
    guarded = partial(_unreadable, path, "Parquet", arrow.ArrowException)
    with guarded():
        data = datasets.dataset(root := path.resolve())
        # A folder such as g=01 gives a value as text. Left to infer its type, pyarrow reads 1.
        keys = re.findall(r"/([^/=]+)=", "".join(data.files[:1]).removeprefix(root.as_posix()))
        types = dict(zip(data.schema.names, data.schema.types, strict=True))
        schema = arrow.schema([(key, types.get(key, arrow.string())) for key in keys])
        data = datasets.dataset(root, partitioning=datasets.partitioning(schema, flavor="hive"))
        length = data.count_rows()

    def read(name: str) -> Cells:
        with guarded():
            column = data.to_table([name])[name]
            if re.match("date|timestamp", str(column.type)):
                column = column.cast("string")  # Python's dates end with the year 9999.
            return cells_of(column.to_pandas(integer_object_nulls=True))

    names = [name for name in data.schema.names if not name.startswith("__index_level_")]
    return Table.of(path.name, [Column(as_text(n), partial(read, n)) for n in names], length)


def _read_labelled(path: Path, wanted: Collection[Any], encoding: str | None) -> Table:
    """Open a Stata, SPSS or SAS file. One pass reads the `wanted` columns, apart from dates."""
    readstat = import_module("pyreadstat")
    kind = _LABELLED[path.suffix.lower()]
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
    is_date = {n: _DATE_FORMAT.match(f or "") for n, f in about.original_variable_types.items()}
    bulk = [n for n in about.column_names if _is_among(n, wanted) and not is_date.get(n)]
    cells, found = load(*bulk or about.column_names[:1])

    def column(name: str) -> Column:
        # Stata's .a to .z arrive as bare letters.
        letters = {letter: f".{letter}" for letter in found.missing_user_values.get(name, ())}
        labels = about.variable_value_labels.get(name, {})
        ranges = [(span["lo"], span["hi"]) for span in found.missing_ranges.get(name, ())]

        def read() -> Cells:
            values = (cells if name in cells else load(name)[0])[name]
            if about.readstat_variable_types[name] == "float" and not is_date.get(name):
                numbers = pd.to_numeric(values, errors="coerce").astype(np.float32)
                values = values.mask(numbers.notna(), cells_of(numbers))
            return cells_of(values.replace(letters) if letters else values)

        labels = {letters.get(code, code): label for code, label in labels.items()}
        return Column(as_text(name), read, labels, ranges + [(c, c) for c in letters.values()])

    return Table.of(path.name, list(map(column, about.column_names)), len(cells))


def _from_data_frame(data: Any, name: str) -> Table:
    """Wrap a pandas or polars data frame."""
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        # A groupby leaves the strata in the index.
        levels = [level for level in data.index.names if level is not None and level not in data]
        series = [*((level, data.index.get_level_values(level)) for level in levels), *data.items()]
        columns = [Column.of(cells, header) for header, cells in series]
        index = np.asarray(data.index)
    elif type(data).__module__.startswith("polars") and "Frame" in type(data).__name__:
        data, index = data.lazy().collect(), None
        columns = [Column(as_text(c.name), partial(_polars_cells, c)) for c in data.get_columns()]
    else:
        raise ValueError(
            f"{name} must be a path, or a pandas or polars data frame; got {type(data).__name__}"
        )
    return replace(Table.of(name, columns, len(data), 0), row_word="row at position", index=index)


def _polars_cells(column: Any) -> Cells:
    polars = import_module("polars")
    if column.dtype == polars.Enum:
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    # NumPy would drop a time zone, and make floats of integers with gaps, merging the longest.
    lossy = column.dtype == polars.Datetime or (column.dtype.is_integer() and column.has_nulls())
    return cells_of(pd.Series((column.cast(str) if lossy else column).to_numpy()))


@contextmanager
def _unreadable(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        about_text = isinstance(error, UnicodeError) or "encoding" in str(error)
        fix = ". Name its encoding, such as encoding='latin-1'." if about_text else ""
        raise ValueError(f"cannot read {path.name} as {kind}: {error}{fix}") from error
