"""One column of cells, and the distinct values that it holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import IntArray

type CellArray = NDArray[Any] | pd.api.extensions.ExtensionArray

MISSING_LEVEL = "(missing)"
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FLOATED_INTEGER = re.compile(r"-?(0|[1-9]\d*)(\.0|(\.\d+)?[eE]\+\d\d)")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?(e[-+]?\d+)?")


def cells_of(series: pd.Series | pd.Index) -> CellArray:
    """Return a pandas column's cells. Text stays in pandas' own array, which is quick to group."""
    return series.array if isinstance(series.dtype, pd.StringDtype) else series.to_numpy()


def factorize(cells: CellArray) -> tuple[IntArray, CellArray]:
    """Number distinct cells in order of first appearance, and list them."""
    if cells.dtype.kind in "iu" and np.all(cells[1:] > cells[:-1]):
        return np.arange(len(cells)), cells  # Numbered rows, which need no hashing.
    # Without a hint pandas makes room for every row to differ, which is slow when few do.
    return pd.factorize(cells, use_na_sentinel=False, size_hint=1024)


def plain_characters(text: str) -> str:
    """Turn full-width digits, typographic minus signs and no-break spaces into plain ones."""
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def as_text(cell: Any) -> str:
    """Spell a cell the same way whichever format stored it. A missing cell is empty."""
    if not isinstance(cell, str):
        cell = "" if pd.isna(cell) is True else str(cell)
    text = unicodedata.normalize("NFC", cell).strip()
    plain = plain_characters(text)
    if PLAIN_INTEGER.fullmatch(plain):
        return plain
    # Codes turn into floats as soon as one of them is missing, and R writes 100000 as 1e+05.
    if _FLOATED_INTEGER.fullmatch(plain) and (number := Decimal(plain)) == int(number):
        return str(int(number))
    return text


def as_token(cell: Any) -> str:
    """Reduce a value to a form in which ``1``, ``"1.0"`` and ``True`` are equal."""
    text = as_text(cell).casefold()
    if _NUMBER.fullmatch(text) and not PLAIN_INTEGER.fullmatch(text):
        return as_text(float(text.replace(",", ".")))
    return {"true": "1", "false": "0"}.get(text, text)


def as_list(values: Any) -> list[Any]:
    """Accept none, one or several values for an option."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


@dataclass(frozen=True, eq=False)
class Column:
    """Cells under a `header`. `value_labels` maps a Stata or SPSS code to its label."""

    header: str
    cells: CellArray
    value_labels: Mapping[Any, str] = field(default_factory=dict)

    @cached_property
    def holds_integers(self) -> bool:
        """Whether the cells are unlabelled integers, which need no cleaning."""
        return self.cells.dtype.kind in "iu" and not self.value_labels

    @cached_property
    def label_of_code(self) -> dict[str, str]:
        """Value labels by the code's text. Codes that share a label stay distinct."""
        uses = Counter(self.value_labels.values())
        return {
            as_text(code): as_text(label if uses[label] == 1 else f"{label} ({as_text(code)})")
            for code, label in self.value_labels.items()
        }

    @cached_property
    def distinct_cells(self) -> tuple[IntArray, CellArray]:
        """Each row's position among the distinct cells, and those cells as they were stored."""
        try:
            return factorize(self.cells)
        except TypeError:  # A data frame may hold lists, which cannot be hashed.
            return factorize(np.array(list(map(as_text, self.cells)), dtype=object))

    @cached_property
    def _factorized(self) -> tuple[IntArray, NDArray[Any]]:
        codes, distinct = self.distinct_cells
        if self.holds_integers or (not self.value_labels and _is_clean_text(distinct)):
            return codes, np.asarray(distinct)
        texts = [self.label_of_code.get(text, text) for text in map(as_text, distinct)]
        merged, levels = factorize(np.array(texts, dtype=object))
        return merged[codes], np.asarray(levels)

    @property
    def codes(self) -> IntArray:
        """For each row, the position of its value in `levels`."""
        return self._factorized[0]

    @property
    def levels(self) -> NDArray[Any]:
        """The distinct values: integers, or text with "" for a missing value."""
        return self._factorized[1]

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        """Which rows have no value."""
        if self.holds_integers or all(self.levels):
            return np.zeros(len(self.cells), dtype=bool)
        return (self.levels == "")[self.codes]

    def text(self, position: int) -> str:
        """Return one row's value, for a message."""
        return str(self.levels[self.codes[position]])

    def texts(self) -> NDArray[Any]:
        """Return each row's value as text, a missing one as its own level."""
        if self.holds_integers:
            return np.array(list(map(str, self.levels.tolist())), dtype=object)[self.codes]
        texts = self.levels[self.codes]
        texts[self.blank] = MISSING_LEVEL
        return texts

    @cached_property
    def values(self) -> NDArray[Any]:
        """Each row's value: integers if all are plain ones, or else text, so "007" survives."""
        if self.holds_integers:
            return np.asarray(self.cells)
        if all(map(PLAIN_INTEGER.fullmatch, self.levels)):
            return self.levels.astype(np.int64)[self.codes]
        return self.texts()

    def is_in(self, wanted: Iterable[Any]) -> NDArray[np.bool_]:
        """Mark the rows that hold one of `wanted`, given as a value, a label or a label's code."""
        tokens = {as_token(self.label_of_code.get(as_token(value), value)) for value in wanted}
        hits = np.array([as_token(level) in tokens for level in self.levels], dtype=bool)
        return hits.take(self.codes)

    def matches(self, pattern: re.Pattern[str], hints: Iterable[str]) -> NDArray[np.bool_]:
        """Mark the rows whose text matches. Every match must contain one of `hints`."""
        if not self.holds_integers:
            # One search of all the text is far quicker than a search for each level.
            everything = "\n".join(self.levels.tolist()).casefold()
            if any(hint in everything for hint in hints):
                return np.array([bool(pattern.search(text)) for text in self.levels])[self.codes]
        return np.zeros(len(self.cells), dtype=bool)

    def listing(self) -> str:
        """Name the first few values, for a message."""
        shown = ", ".join(f"'{level}'" for level in self.levels[:8])
        return shown + (", ..." if self.levels.size > 8 else "")


def _is_clean_text(cells: CellArray) -> bool:
    """Check in bulk that `as_text` would change nothing, as it is slow on a million labels."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string" or pd.isna(cells).any():
        return False
    texts = pd.Series(cells, dtype="str")
    return not (
        texts.str.endswith(".0").any()
        or (texts.str.strip() != texts).any()
        or texts.str.slice(-3, -2).eq("+").any()
        or any(plain_characters(text) != text for text in texts[~texts.str.isascii()].tolist())
    )
