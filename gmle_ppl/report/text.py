"""Results as plain text and as CSV."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich.cells import cell_len

from gmle_ppl.comparison.checks import decimals
from gmle_ppl.report.tables import ENDS, domain_summary, fixed, percent

# Controls, line separators, overrides of the writing direction, and bytes that are not text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: object) -> str:
    """Spell out the characters in users' text that a terminal or a browser would obey."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


def result_text(result: Any) -> str:
    """Return a result's heading, table, misfit, domains and notes."""
    named = {end: f"{percent(result.confidence_level)} {end}" for end in ENDS}
    blocks = [
        _lines(result.heading),
        table_text(result.table.rename(columns=named), decimals(result.table)),
        _lines([f"Misfit: {sentence}" for sentence in result.misfits]),
    ]
    if result.domains:
        domains = domain_summary(result)
        lead = domains.lead.set_axis([result.leading, *named.values()], axis=1)
        flat = pd.concat([domains.counts, lead, domains.others], axis=1)
        blocks.append(table_text(flat.rename_axis(domains.name), domains.places))
    blocks.append(_lines([f"Note: {note}" for note in result.notes]))
    return "\n\n".join(filter(None, blocks))


def table_text(frame: pd.DataFrame, decimals: int = 3) -> str:
    """Return a table with aligned columns, in which an outer label appears once for its rows."""
    flat = _flat(frame)
    columns = []
    for place, (name, column) in enumerate(flat.items()):
        cells = [fixed(x, decimals) if isinstance(x, float) else x for x in column.tolist()]
        if place == 0 and frame.index.nlevels > 1:
            cells = ["" if seen else x for x, seen in zip(cells, column.duplicated(), strict=True)]
        numeric = column.dtype.kind in "iuf" and place >= frame.index.nlevels
        columns.append(_aligned([printable(cell) for cell in (name, *cells)], right=numeric))
    header, *rows = map("  ".join, zip(*columns, strict=True))
    return "\n".join(line.rstrip() for line in (header, "-" * cell_len(header), *rows))


def safe_csv(frame: pd.DataFrame) -> str:
    """Return CSV in which text that a spreadsheet would run as a formula starts with a quote."""

    def inert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

    flat = _flat(frame).rename(columns=inert)
    return flat.map(inert).to_csv(index=False, lineterminator="\n")


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the labels columns. A column of text cannot hold stray bytes, so they go first."""
    labelled = frame.rename(index=lambda x: printable(x) if isinstance(x, str) else x)
    return labelled.reset_index(allow_duplicates=True)


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))


def _aligned(cells: Sequence[str], *, right: bool) -> list[str]:
    """Pad cells to one width on a terminal, where some letters take two places."""
    widths = [cell_len(cell) for cell in cells]
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
