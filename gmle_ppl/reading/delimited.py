"""CSV, TSV and other separated text, plain or compressed."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from gmle_ppl.limits import MAX_STRATA, MAX_TEXT_BYTES, refuse_above
from gmle_ppl.reading.column import Cells, Column, as_text, cells_of, fold
from gmle_ppl.reading.layout import SEARCHED_ROWS, find_header, table_below
from gmle_ppl.reading.table import Table

_SEPARATORS = ",;\t| "
_CHUNK_BYTES = 1 << 24
_IF_NOT_TEXT = "Give a compressed, Excel, Stata, SPSS, SAS or Parquet file its usual extension."


def read_delimited(
    path: Path, expected: Collection[Any], amounts: Collection[Any], encoding: str | None
) -> Table:
    """Read the table whose header holds the `expected` names. Those in `amounts` hold numbers."""
    text, notes = _read_text(path, encoding)
    if not text.strip(_SEPARATORS + "\n"):
        raise ValueError(f"{path.name}: the file is empty")
    separator, top, place, lines = _find_separator(text, expected)
    body = b"".join(text.encode().split(b"\n", lines)[lines:])
    width = max(map(len, top[place:]))

    def parse(**options: Any) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(body), sep=separator, header=None, names=range(width), na_filter=False,
                skip_blank_lines=False, skipinitialspace=True, **options,
            )  # fmt: skip

    try:
        parsed = parse()
    except pd.errors.ParserError as error:
        raise _explain(error, path.name, place) from None
    if len(parsed) <= body.count(b"\n"):
        _refuse_ditto_marks(text, separator, len(top[place]), path.name)
    padded = _has_padded_number(body, separator)

    def read(index: int, header: str) -> Cells:
        """Take pandas' numbers where they lose nothing, since reading them as text is slow."""
        cells: Any = cells_of(parsed[index])
        if isinstance(cells.dtype, pd.StringDtype) or (cells.dtype.kind == "i" and not padded):
            return cells
        if cells.dtype.kind == "f" and fold(header) in map(fold, amounts):
            # Only 1.000 to 999.999 could have had a thousands separator.
            fractions = cells[cells > np.floor(cells)]
            if np.any((fractions < 1) | (fractions > 1000) | (fractions != fractions.round(3))):
                return cells
        return cells_of(parse(usecols=[index], dtype=object)[index])

    headers = [*map(as_text, top[place]), *[""] * (width - len(top[place]))]
    columns = [Column(header, partial(read, i, header)) for i, header in enumerate(headers)]
    last_lines = filter(str.strip, text.rsplit("\n", SEARCHED_ROWS)[:0:-1])
    return replace(
        table_below(path.name, place, columns, len(parsed)),
        comma_separated=separator == ",",
        bare_lines=len(list(takewhile(lambda line: separator not in line, last_lines))),
        notes=notes,
    )


def _read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    openers: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}
    data, lines = bytearray(), 0
    with openers.get(path.suffix.lower(), open)(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            lines += chunk.count(b"\n")
            refuse_above(lines - 1, MAX_STRATA, f"or more rows in {path.name}")
            refuse_above(len(data), MAX_TEXT_BYTES, f"or more bytes in {path.name}")
    used = encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if used is None:
        raise ValueError(f"{path.name} is not text. {_IF_NOT_TEXT}")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), used).read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name}: {error}. If it is text, name its encoding=. {_IF_NOT_TEXT}"
        ) from None
    sure = encoding or text.isascii() or codecs.lookup(used).name.startswith("utf")
    note = f"The encoding of {path.name} was guessed: {used}. If labels look wrong, pass encoding=."
    # pandas would cut a cell short at a NUL.
    return text.removeprefix("\ufeff").replace("\0", "").rstrip(" \n"), [] if sure else [note]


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
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, line_ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        known, width, place = find_header(rows, expected)
        # Spaces also split a title into words that look like column names, so they come last.
        rank = (known > 0, separator != " ", known, width)
        trials.append((rank, (separator, list(rows), place, line_ends[place])))
    return max(trials, key=lambda trial: trial[0])[1]


def _has_padded_number(body: bytes, separator: str) -> bool:
    """Whether a cell starts like 007 or +7, and so would lose that start as an integer."""
    characters = np.frombuffer(b"\n" + body, np.uint8)
    before, this, following = characters[:-2], characters[1:-1], characters[2:]
    # Line ends, spaces and quotes are the characters up to '"'.
    opens_cell = (before == ord(separator)) | (before <= ord('"'))
    is_padding = (this == ord("0")) | (this == ord("+"))
    return bool((opens_cell & is_padding & (following - ord("0") < 10)).any())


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


def _explain(error: Exception, name: str, header_place: int) -> ValueError:
    """Restate a parser error, whose rows count from below the header."""
    if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
        return ValueError(
            f"{name}, row {int(found[1]) + header_place + 1}: {found[2]} cells are more than the "
            "header has. If a value holds the separator, put the value in quotes."
        )
    if found := re.search(r"string starting at row (\d+)", str(error)):
        return ValueError(f"{name}, row {int(found[1]) + header_place + 2}: a quote is not closed")
    return ValueError(f"{name}: {error}")
