"""The options that apply to every table of one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Request:
    """Which columns make a stratum, which rows to keep, and what to do with doubtful totals."""

    strata: Sequence[str]
    where: Mapping[str, Any]
    totals: str | None
