"""The options of one call. `read_strata` describes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gmle_ppl.reading.column import as_list

_OF_PEOPLE = ("responded", "success", "failure", "missing", "weight", "cluster", "design_strata")


@dataclass(kw_only=True)
class Request:
    """Options that agree with one another. Those that may hold several values become lists."""

    successes: str | None = None
    trials: str | None = None
    invited: str | None = None
    size: str | None = None
    strata: Any = None
    count: str | None = None
    outcome: str | None = None
    responded: str | None = None
    frame: Any = None
    areas: Any = None
    weight: str | None = None
    cluster: Any = None
    design_strata: Any = None
    success: Any = None
    failure: Any = None
    missing: Any = None
    where: Any = None
    ignore: Any = None
    totals: str | None = None
    sheet: str | None = None
    frame_sheet: Any = None
    areas_sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for option in ("strata", "cluster", "design_strata", "ignore", *_OF_PEOPLE[1:4]):
            setattr(self, option, list(dict.fromkeys(as_list(getattr(self, option)))))
        self.frame_sheet, self.where = as_list(self.frame_sheet), self.where or {}
        if not isinstance(self.frame, list | tuple):
            self.frame = [] if self.frame is None else [self.frame]
        if not isinstance(self.where, Mapping):
            raise ValueError(f"where must map columns to values; got {self.where!r}")
        if self.totals not in (None, "drop", "keep"):
            raise ValueError(f"totals must be 'drop' or 'keep'; got {self.totals!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if self.outcome is None:
            self._refuse(_OF_PEOPLE, "needs outcome=, the column of each person's answer")
        else:
            self._refuse(
                ["successes", "trials"],
                "is for stratum counts, and outcome= for rows of people; give only one",
            )
        if self.responded is not None:
            self._refuse(["invited"], "is not needed: responded= counts the invitees")
        if self.has_design:
            self._refuse(["count"], "cannot go with a survey design, which needs a row a person")
        if not self.frame:
            self._refuse(["frame_sheet"], "needs frame=")
        elif len(self.frame_sheet) not in (0, len(self.frame)):
            raise ValueError(f"frame_sheet needs a name for each of {len(self.frame)} tables")
        if self.areas is None:
            self._refuse(["areas_sheet"], "needs areas=")

    @property
    def has_design(self) -> bool:
        """Whether people have weights, clusters or design strata."""
        return bool(self.weight is not None or self.cluster or self.design_strata)

    def named(self, *roles: str) -> dict[str, Any]:
        """Return the column named for each of `roles`, or None where the user named none."""
        return {role: getattr(self, role) for role in roles}

    def _refuse(self, options: Any, problem: str) -> None:
        for option in options:
            if as_list(getattr(self, option)):
                raise ValueError(f"{option}= {problem}")
