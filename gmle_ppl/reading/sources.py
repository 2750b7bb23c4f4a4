"""Open any supported file or data frame as a table."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gmle_ppl.reading import formats
from gmle_ppl.reading.delimited import read_delimited
from gmle_ppl.reading.layout import without_remarks
from gmle_ppl.reading.request import Request
from gmle_ppl.reading.table import Table

type Names = Sequence[Any]

_SHEET_OPTIONS = {"data": "sheet", "frame": "frame_sheet", "areas": "areas_sheet"}


def file_name(source: Any) -> str:
    """Return the file's name, or "" for a data frame."""
    return Path(source).name if isinstance(source, str | os.PathLike) else ""


@dataclass
class Opener:
    """Opens the tables of one call, so that they share its options and its notes."""

    request: Request
    notes: list[str] = field(default_factory=list)

    def open(self, source: Any, role: str, sheet: Any, names: Names, amounts: Names) -> Table:
        """Read the "data", "frame" or "areas", whose header holds `names` and `amounts`."""
        expected = [*names, *amounts, *self.request.where]
        option, encoding = _SHEET_OPTIONS[role], self.request.encoding
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        suffix = path.suffix.lower() if path else ""
        if sheet is not None and suffix not in formats.WORKBOOKS:
            raise ValueError(f"{option} is given, but the {role} is no workbook")
        typed = True
        try:
            if path is None:
                table, typed = formats.from_data_frame(source, f"the {role}"), False
            elif suffix in (".parquet", ".pq") or path.is_dir():
                table = formats.read_parquet(path)
            elif suffix in formats.LABELLED:
                of_people = role == "data" and self.request.outcome is not None
                table = formats.read_labelled(path, expected if of_people else None, encoding)
            elif suffix in formats.WORKBOOKS:
                table, typed = formats.read_workbook(path, expected, sheet, option), False
            else:
                amounts_as_parsed = () if self.request.decimal == "," else amounts
                table, typed = read_delimited(path, expected, amounts_as_parsed, encoding), False
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ValueError(f"cannot read {path}: {reason}") from error
        self.notes += table.notes
        table = replace(table, decimal=self.request.decimal, notes=self.notes)
        if len(table) and table.columns and not typed:
            used = [found for name in expected for found in table.candidates(name)]
            numeric = any(map(table.candidates, amounts))
            table = without_remarks(table, used, numeric, self.request.totals)
        if not len(table):
            raise table.error(f"there are no rows of data. {table.listing()}")
        return table
