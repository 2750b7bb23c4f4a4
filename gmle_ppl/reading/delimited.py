"""CSV, TSV and other separated text."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pandas as pd

from gmle_ppl.limits import MAX_STRATA, refuse_above
from gmle_ppl.reading.column import PLAIN_INTEGER, CellArray, cells_of
from gmle_ppl.reading.layout import SEARCHED_ROWS, find_header, table_below
from gmle_ppl.reading.numbers import shows_decimal_point
from gmle_ppl.reading.table import Table, fold

_SEPARATORS = ",;\t| "
_CHUNK_BYTES = 1 << 24
_SCAN_BYTES = 1 << 17  # Small enough to stay in the processor's cache.
_IF_NOT_TEXT = (
    "Unpack a compressed file, and give Excel, Stata, SPSS or Parquet its usual extension."
)
_WORD = re.compile(r"[^\d.+-]|^$")


def read_delimited(
    path: Path, expected: Collection[str], fractional: str | None, encoding: str | None
) -> Table:
    """Read the table whose header holds the `expected` names; one column may be `fractional`."""
    content = _read_as_utf8(path, encoding)
    try:
        separator, top, header_index, header_lines = _find_separator(content, expected)
    except csv.Error as error:
        raise ValueError(f"{path.name}: {error}; look for a quote that is never closed") from None
    if not content.strip(_SEPARATORS.encode() + b"\n"):
        raise ValueError(f"{path.name}: the file is empty")
    header, sample = top[header_index], top[header_index + 1 :]
    width = max(map(len, [header, *sample]))

    # Forcing text is lossless but slow, so pandas infers the columns that it cannot misread.
    kinds = {}
    padded = _has_padded_number(content, separator)
    for place, name in enumerate(header):
        cells = [row[place].strip() for row in sample if place < len(row)]
        if not padded and all(map(PLAIN_INTEGER.fullmatch, cells)):
            kinds[place] = "i"
        elif fractional and fold(name) == fold(fractional) and shows_decimal_point(cells):
            kinds[place] = "f"
        elif any(map(_WORD.search, cells)):
            kinds[place] = "T"
    body = content.split(b"\n", header_lines)[header_lines:] or [b""]
    try:
        columns = _parse(body[0], separator, width, kinds)
    except pd.errors.ParserError as error:
        raise _explain(error, path.name, header_index) from None
    table = table_below(path.name, header, header_index, columns)
    return replace(table, comma_separated=separator == ",")


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    chunks, lines = [], 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            chunks.append(chunk)
            lines += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            refuse_above(lines - 1, MAX_STRATA, f"or more rows in {path.name}")
    data = b"".join(chunks)
    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise ValueError(f"{path.name} is not text. {_IF_NOT_TEXT}")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name}: {error}. If it is text, name its encoding=. {_IF_NOT_TEXT}"
        ) from None
    # pandas would cut a cell short at a NUL.
    return text.removeprefix("\ufeff").replace("\0", "").encode().rstrip()


def _find_separator(
    content: bytes, expected: Collection[str]
) -> tuple[str, list[list[str]], int, int]:
    """Return the separator that best reveals the header, the top rows, and the header's place.

    The place is given as an index among rows and as the number of lines through its end.
    """
    trials = []
    for separator in _SEPARATORS:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
        reader = csv.reader(
            islice(lines, SEARCHED_ROWS), delimiter=separator, skipinitialspace=True
        )
        rows, line_ends = [], []
        for row in reader:
            rows.append(row)
            line_ends.append(reader.line_num)
        header = find_header(rows, expected)
        # Spaces also split a title into words that look like column names, so they come last.
        rank = (header.known > 0, separator != " ", header.known, header.width)
        trials.append((rank, (separator, rows, header.index, (line_ends or [0])[header.index])))
    return max(trials, key=lambda trial: trial[0])[1]


def _has_padded_number(content: bytes, separator: str) -> bool:
    """Whether a cell starts like 007 or +7, and so would lose that start as an integer."""
    characters = np.frombuffer(content, np.uint8)
    for start in range(0, characters.size, _SCAN_BYTES):
        block = characters[start : start + _SCAN_BYTES + 2]
        before, this, following = block[:-2], block[1:-1], block[2:]
        # Line ends, spaces and quotes are the characters up to '"'.
        opens_cell = (before == ord(separator)) | (before <= ord('"'))
        is_padding = (this == ord("0")) | (this == ord("+"))
        if (opens_cell & is_padding & (following - ord("0") < 10)).any():
            return True
    return False


def _parse(body: bytes, separator: str, width: int, kinds: dict[int, str]) -> list[CellArray]:
    """Infer the columns in `kinds`, and read again as text any that is not of that NumPy kind."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            header=None,
            names=range(width),
            dtype={place: object for place in range(width) if place not in kinds},
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    held = {
        place: kind
        for place, kind in kinds.items()
        if isinstance(frame[place].dtype, pd.StringDtype) or frame[place].dtype.kind == kind
    }
    if held != kinds:
        return _parse(body, separator, width, held)
    return [cells_of(frame[place]) for place in range(width)]


def _explain(error: Exception, name: str, header_index: int) -> ValueError:
    """Restate a parser error, whose rows count from below the header."""
    if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
        return ValueError(
            f"{name}, row {int(found[1]) + header_index + 1}: {found[2]} cells are more than the "
            "header has. If a value holds the separator, put the value in quotes."
        )
    if found := re.search(r"string starting at row (\d+)", str(error)):
        return ValueError(f"{name}, row {int(found[1]) + header_index + 2}: a quote is not closed")
    return ValueError(f"{name}: {error}")
