"""Results as plain text and as CSV."""

import re
from collections.abc import Iterable
from io import StringIO
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from gmle_ppl.comparison.result import Result

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def result_text(result: "Result", *, with_notes: bool = True) -> str:
    """Return the heading, table and notes of a result, then those of its domains."""
    level = f"{100 * result.confidence_level:g}%"
    table = result.table.rename(columns={"low": f"{level} low", "high": f"{level} high"})
    decimals = 3 if (result.table["high"] - result.table["low"]).min() > 0.01 else 5
    lines = [*_printable(result.heading), "", table_text(table, decimals)]
    if with_notes and result.notes:
        lines += ["", *_printable(f"Note: {note}" for note in result.notes)]
    for domain in getattr(result, "domains", {}).values():
        if domain is not None:
            lines += ["", result_text(domain, with_notes=False)]
    return "\n".join(lines)


def table_text(frame: pd.DataFrame, decimals: int = 3) -> str:
    """Return a table with aligned columns, in which an outer label appears once for its rows."""
    flat = frame.reset_index()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in flat.items():
        table.add_column(Text(str(name)), justify="right" if column.dtype.kind in "if" else "left")
    cells = flat.map(lambda value: _cell(value, decimals))
    if frame.index.nlevels > 1:
        cells.iloc[flat.iloc[:, 0].duplicated().to_numpy(), 0] = ""
    for row in cells.itertuples(index=False):
        table.add_row(*map(Text, _printable(row)))
    output = StringIO()
    Console(file=output, width=200, color_system=None, force_jupyter=False).print(table)
    # Plain hyphens survive every terminal's encoding.
    return "\n".join(line.rstrip() for line in output.getvalue().replace("─", "-").splitlines())


def safe_csv(frame: pd.DataFrame) -> str:
    """Return CSV in which text that a spreadsheet would run as a formula starts with a quote."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{value}" if risky else value

    return frame.reset_index().map(inert).to_csv(index=False, lineterminator="\n")


def _cell(value: Any, decimals: int) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:z.{decimals}f}"
    return str(value)


def _printable(lines: Iterable[str]) -> list[str]:
    """Show control characters in users' text, so that a terminal cannot obey them."""
    return [_CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], line) for line in lines]
