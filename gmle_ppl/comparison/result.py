"""What a comparison and a contrast share: a table of estimates, and its text forms."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl import __version__
from gmle_ppl._types import Seed
from gmle_ppl.comparison.baselines import Estimate


def whole_seed(rng: Seed) -> int:
    """Return a number that reproduces a run, and can be printed with it."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng must be a whole number from 0, or a generator; got {rng!r}"
        ) from None
    return int(rng) if isinstance(rng, Integral) else int(generator.integers(2**32))


def estimates_table(rows: Mapping[str, tuple[Estimate, str]]) -> pd.DataFrame:
    """Tabulate each estimator's estimate, interval and remark."""
    return pd.DataFrame(
        [(row.estimate, row.low, row.high, remark) for row, remark in rows.values()],
        pd.Index(list(rows), name="estimator"),
        ["estimate", "low", "high", "remark"],
    )


class Result(ABC):
    """Estimates by several methods.

    Attributes
    ----------
    table
        Rows "naive", "collapse", "gmle", "gmle_em" and, unless left out, "posterior". Columns
        "estimate", "low", "high" and "remark".
    confidence_level
        Of every interval.
    seed
        Pass it as `rng` to get the same result again.
    """

    table: pd.DataFrame
    confidence_level: float
    seed: int

    @property
    @abstractmethod
    def heading(self) -> list[str]:
        """Lines that describe the data and name the target."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What was left out, not used or counted as non-response."""

    @property
    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The heading's content, as plain values."""

    @property
    @abstractmethod
    def diagnostics(self) -> dict[str, Any]:
        """Evidence on whether each computation finished, as plain values."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the default GMLE and the posterior passed every diagnostic."""

    @property
    def full_table(self) -> pd.DataFrame:
        """Every row of the result, as CSV output holds them."""
        return self.table

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values."""
        return {
            "data": self.facts,
            "estimates": self.table.to_dict("index"),
            "confidence_level": self.confidence_level,
            "diagnostics": self.diagnostics,
            "converged": self.converged,
            "notes": list(self.notes),
            "seed": self.seed,
            "version": __version__,
        }

    def to_json(self) -> str:
        """Return `to_dict` as strict JSON, in which a number that is not finite is null."""
        plain = json.loads(json.dumps(self.to_dict()), parse_constant=lambda name: None)
        return json.dumps(plain, indent=2)

    def to_csv(self) -> str:
        """Return `full_table` as CSV in which no label can act as a spreadsheet formula."""
        from gmle_ppl.report.text import safe_csv

        return safe_csv(self.full_table)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return a self-contained report, and write it to `path` if one is given."""
        from gmle_ppl.report.page import render_page

        return render_page(self, path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything, trace included, to one netCDF file that `load` opens."""
        from gmle_ppl.saving import save

        save(self, path)

    def __repr__(self) -> str:
        from gmle_ppl.report.text import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from gmle_ppl.report.page import render_summary

        return render_summary(self)
