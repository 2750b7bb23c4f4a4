"""One column of cells, and the one form in which its values are spelled and matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmle_ppl._types import IntArray
from gmle_ppl.validation import MISSING_LEVEL

type Cells = NDArray[Any] | pd.api.extensions.ExtensionArray
type Mask = NDArray[np.bool_]

MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", MISSING_LEVEL}
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FLOATED_INTEGER = re.compile(r"-?(0|[1-9]\d*)(\.0|(\.\d+)?[eE]\+\d\d)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.0+)?")
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,]\d+)?(e[-+]?\d{1,2})?")
_SIGNS_OF_UNTIDINESS = (" \n", "\n ", "\n\n", "\t", ".0\n", "+", ":", "\u2212")


def cells_of(values: Any) -> Cells:
    """Return a pandas column's cells, without turning nullable integers into floats."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
    return values.to_numpy() if plain else values.array


def factorize(cells: Cells) -> tuple[IntArray, Cells]:
    """Number distinct cells in order of first appearance, and list them."""
    if cells.dtype == np.int64 and np.all(cells[1:] > cells[:-1]):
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
    if moment := _MOMENT.fullmatch(text):
        return f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    return text


def fold(name: Any) -> str:
    """Reduce text to the form in which letter case, spacing and the kind of dash do not matter."""
    return " ".join(plain_characters(as_text(name)).casefold().replace("\u2013", "-").split())


def as_token(cell: Any) -> str:
    """Fold a value, so that ``1``, ``"01"``, ``"1.0"`` and ``True`` are equal too."""
    text = fold(cell)
    if _NUMBER.fullmatch(text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return {"true": "1", "false": "0", MISSING_LEVEL: ""}.get(text, text)


def as_list(values: Any) -> list[Any]:
    """Accept none, one or several values for an option."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def suggestion(value: Any, choices: Iterable[Any]) -> str:
    """Point to the nearest of `choices`, if one is near."""
    spellings = {fold(choice): choice for choice in choices}
    near = get_close_matches(fold(value), spellings, 1, 0.75)
    return f" (did you mean '{spellings[near[0]]}'?)" if near else ""


@dataclass(frozen=True, eq=False)
class Column:
    """The cells under a `header`, which are `read` only when first needed.

    Stata and SPSS files give codes `value_labels`, and declare some `missing_ranges`. `merged`
    says that a workbook's cells span rows.
    """

    header: str
    read: Callable[[], Cells]
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    missing_ranges: Sequence[tuple[Any, Any]] = ()
    merged: bool = False

    @classmethod
    def of(cls, cells: Cells, header: str = "") -> "Column":
        """Wrap cells that are at hand."""
        return cls(header, lambda: cells)

    def take(self, rows: NDArray[Any]) -> "Column":
        """Return the rows picked by a mask or by positions."""
        return replace(self, read=lambda: self.cells[rows])

    @cached_property
    def cells(self) -> Cells:
        return self.read()

    @cached_property
    def holds_integers(self) -> bool:
        """Whether the cells are unlabelled integers without gaps, which need no cleaning."""
        cells = self.cells
        return isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and not self.value_labels

    @cached_property
    def stored(self) -> tuple[IntArray, Cells]:
        """Each row's position among the distinct cells, and those cells as they were stored."""
        try:
            return factorize(self.cells)
        except (TypeError, NotImplementedError):  # Lists cannot be hashed.
            return factorize(np.array(list(map(as_text, self.cells)), dtype=object))

    @cached_property
    def _label_of_code(self) -> dict[str, str]:
        uses = Counter(self.value_labels.values())  # Codes that share a label stay distinct.
        return {
            as_text(code): as_text(label if uses[label] == 1 else f"{label} ({as_text(code)})")
            for code, label in self.value_labels.items()
        }

    @cached_property
    def _spelled(self) -> tuple[IntArray, NDArray[Any]]:
        codes, distinct = self.stored
        if self.holds_integers:
            return codes, np.asarray(distinct)
        if not self.value_labels and _is_tidy(texts := np.asarray(distinct, dtype=object)):
            return codes, texts
        spelled = [self._label_of_code.get(text, text) for text in map(as_text, distinct)]
        merged, levels = factorize(np.array(spelled, dtype=object))
        return merged[codes], np.asarray(levels)

    @property
    def codes(self) -> IntArray:
        """For each row, the position of its value in `levels`."""
        return self._spelled[0]

    @property
    def levels(self) -> NDArray[Any]:
        """The distinct values: integers, or text with "" for a missing value."""
        return self._spelled[1]

    def spellings(self, *, coded: bool = False) -> list[str]:
        """Return the levels as text: labelled ones by their label or, if `coded`, their code."""
        code_of = {label: code for code, label in self._label_of_code.items()} if coded else {}
        return [code_of.get(text, text) for text in map(str, self.levels.tolist())]

    @cached_property
    def blank(self) -> Mask:
        """Which rows have no value."""
        if self.holds_integers:
            return np.zeros(len(self.cells), dtype=bool)
        return (self.levels == "")[self.codes]

    @cached_property
    def declared_missing(self) -> Mask:
        """Which rows have a code that the file itself declares missing."""
        codes, distinct = self.stored
        hits = np.zeros(len(distinct), dtype=bool)
        for low, high in self.missing_ranges:
            hits |= [
                isinstance(c, str) == isinstance(low, str) and low <= c <= high for c in distinct
            ]
        return hits[codes]

    @cached_property
    def absent(self) -> Mask:
        """Which rows are blank, hold a word such as NA, or are declared missing."""
        words = [text.lower() in MISSING_WORDS for text in self.spellings()]
        return np.array(words)[self.codes] | self.declared_missing

    def text(self, position: int) -> str:
        """Return one row's value, for a message."""
        return str(self.levels[self.codes[position]])

    def texts(self) -> NDArray[Any]:
        """Return each row's value as text, a missing one as its own level."""
        levels = np.array(self.spellings(), dtype=object) if self.holds_integers else self.levels
        return np.where(levels == "", MISSING_LEVEL, levels)[self.codes]

    @cached_property
    def _forms(self) -> list[tuple[Callable[[Any], str], NDArray[Any]]]:
        forms = [(fold, False), (as_token, False), *[(as_token, True)] * bool(self.value_labels)]
        return [(f, np.array([*map(f, self.spellings(coded=c))], dtype=object)) for f, c in forms]

    def levels_called(self, values: Iterable[Any]) -> Mask:
        """Mark the levels that `values` name. A label outranks a code, and "007" outranks 7."""
        hits = np.zeros(self.levels.size, dtype=bool)
        labels = set(map(as_token, self._label_of_code.values()))
        for value in values:
            tried = self._forms[:2] if as_token(value) in labels else self._forms
            hits |= next((m for form, texts in tried if (m := texts == form(value)).any()), False)
        return hits

    def is_in(self, values: Iterable[Any]) -> Mask:
        """Mark the rows that hold one of `values`."""
        return self.levels_called(values)[self.codes]

    def listing(self) -> str:
        """Name the first few values, for a message."""
        shown = ", ".join(f"'{level}'" for level in self.levels[:8])
        return shown + (", ..." if self.levels.size > 8 else "")


def _is_tidy(cells: NDArray[Any]) -> bool:
    """Check in bulk that `as_text` would change nothing, as it is slow on a million labels."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        return False
    text = "\n".join(["", *filter(None, cells.tolist()), ""])
    untidy = any(sign in text for sign in _SIGNS_OF_UNTIDINESS) or "\r" in text
    return not untidy and text.count("\n") <= cells.size + 1 and text == plain_characters(text)
