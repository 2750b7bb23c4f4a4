"""One column of cells, and the distinct values that it holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import IntArray

MISSING_LEVEL = "(missing)"
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?(e[-+]?\d+)?")


def as_text(cell: Any) -> str:
    """Spell a cell the same way whichever format stored it. A missing cell is empty."""
    if not isinstance(cell, str):
        cell = "" if pd.isna(cell) is True else str(cell)
    text = unicodedata.normalize("NFC", cell).strip()
    # A column of codes turns into floats as soon as one of them is missing.
    return text[:-2] if text.endswith(".0") and PLAIN_INTEGER.fullmatch(text[:-2]) else text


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
    cells: NDArray[Any]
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
    def _factorized(self) -> tuple[IntArray, NDArray[Any]]:
        codes, distinct = pd.factorize(self.cells, use_na_sentinel=False)
        if self.holds_integers or (not self.value_labels and _is_clean_text(distinct)):
            return codes, distinct
        texts = [self.label_of_code.get(text, text) for text in map(as_text, distinct)]
        merged, levels = pd.factorize(np.array(texts, dtype=object))
        return merged[codes], levels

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
        if self.holds_integers:
            return np.zeros(self.cells.size, dtype=bool)
        return (self.levels == "")[self.codes]

    def text(self, position: int) -> str:
        """Return one row's value, for a message."""
        return str(self.levels[self.codes[position]])

    def texts(self) -> NDArray[Any]:
        """Return each row's value as text, a missing one as its own level."""
        if self.holds_integers:
            return np.array(list(map(str, self.levels.tolist())), dtype=object)[self.codes]
        return np.where(self.levels == "", MISSING_LEVEL, self.levels)[self.codes]

    def values(self) -> NDArray[Any]:
        """Return each row's value: integers if all are, so "007" stays text, or else text."""
        if self.holds_integers:
            return self.cells
        if all(map(PLAIN_INTEGER.fullmatch, self.levels)):
            return self.levels.astype(np.int64)[self.codes]
        return self.texts()

    def is_in(self, wanted: Iterable[Any]) -> NDArray[np.bool_]:
        """Mark the rows that hold one of `wanted`, given as a value, a label or a label's code."""
        tokens = {as_token(self.label_of_code.get(as_token(value), value)) for value in wanted}
        return np.array([as_token(level) in tokens for level in self.levels], bool)[self.codes]

    def matches(self, pattern: re.Pattern[str], hints: Iterable[str]) -> NDArray[np.bool_]:
        """Mark the rows whose text matches. Every match must contain one of `hints`."""
        if not self.holds_integers:
            # One search of all the text is far quicker than a search for each level.
            everything = "\n".join(self.levels).casefold()
            if any(hint in everything for hint in hints):
                return np.array([bool(pattern.search(text)) for text in self.levels])[self.codes]
        return np.zeros(self.cells.size, dtype=bool)

    def listing(self) -> str:
        """Name the first few values, for a message."""
        shown = ", ".join(f"'{level}'" for level in self.levels[:8])
        return shown + (", ..." if self.levels.size > 8 else "")


def _is_clean_text(cells: NDArray[Any]) -> bool:
    """Check in bulk that `as_text` would change nothing, as it is slow on a million labels."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        return False
    texts = cells.tolist()
    joined = "\n".join(texts) + "\n"
    return (
        ".0\n" not in joined
        and unicodedata.is_normalized("NFC", joined)
        and list(map(str.strip, texts)) == texts
    )
