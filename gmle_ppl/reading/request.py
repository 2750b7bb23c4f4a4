"""The options of one call, which `read_strata` describes, and the column that plays each part."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gmle_ppl.reading.table import Table, fold

_USUAL_NAMES = {
    "successes": ("successes", "x"),
    "trials": ("trials", "k"),
    "invited": ("invited", "kappa"),
    "size": ("size",),
    "count": ("count", "counts", "frequency", "freq"),
    "strata": ("stratum", "strata", "label", "labels"),
}
_WEIGHT = r".*(weight|wgh?t).*|.*wt[_\d]*|wt.*|[pi]?w"
# Too ambiguous to use unasked, and too likely to matter to pass over in silence.
_HINTS = {
    "invited": ("kappa", "the number invited in each stratum"),
    "size": (r"n|pop.*|sizes?|freq.*|counts?|total|people|persons|value|0", "population sizes"),
    "count": (r"n|_freq|n(um)?_strata|number|multiplicity|weight|wt", "how often each row occurs"),
    "weight": (_WEIGHT, "survey weights"),
}
_OF_PEOPLE = ("responded", "success", "failure", "weight", "cluster", "design_strata", "replicates")
_FAMILIES = ("binomial", "categorical", "ordinal", "normal")
_SEVERAL = (
    "strata", "cluster", "design_strata", "replicates", "success", "failure", "missing", "ignore",
    "categories",
)  # fmt: skip
_USUAL_FACTORS = (
    "With R replicates it is 1/R for balanced repeated replication, 1/(R(1-rho)^2) for Fay's "
    "method, 4/R for the successive differences of the ACS and CPS, (R-1)/R for the jackknife JK1, "
    "and for the paired jackknife 1 with one replicate a stratum or 1/2 with two. The survey's "
    "documentation says which."
)


def as_list(values: Any) -> list[Any]:
    """Accept none, one or several values for an option."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


@dataclass(kw_only=True)
class Request:
    """Options that agree with one another, and the `notes` that the call's tables share.

    Options that may hold several values become lists.
    """

    family: str = "binomial"
    categories: Any = None
    successes: Any = None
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
    replicates: Any = None
    replicate_factor: Any = None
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
    notes: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        for option in _SEVERAL:
            vars(self)[option] = list(dict.fromkeys(as_list(vars(self)[option])))
        self.frame_sheet, self.where = as_list(self.frame_sheet), self.where or {}
        if not isinstance(self.frame, list | tuple):
            self.frame = [] if self.frame is None else [self.frame]
        if not isinstance(self.where, Mapping):
            raise ValueError(f"where must map columns to values; got {self.where!r}")
        if self.totals not in (None, "drop", "keep"):
            raise ValueError(f"totals must be 'drop' or 'keep'; got {self.totals!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        self._check_family()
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
        if not self.replicates:
            self._refuse(["replicate_factor"], "needs replicates=")
        elif self.weight is None:
            raise ValueError("replicates= needs weight=, the column of full-sample weights")
        elif not 0 < (self.replicate_factor or 0) < math.inf:
            raise ValueError(f"replicates= needs a positive replicate_factor=. {_USUAL_FACTORS}")
        else:
            self._refuse(["cluster", "design_strata"], "is not needed: replicates= hold the design")
        if not self.frame:
            self._refuse(["frame_sheet"], "needs frame=")
        elif len(self.frame_sheet) not in (0, len(self.frame)):
            raise ValueError(f"frame_sheet needs a name for each of {len(self.frame)} tables")
        if self.areas is None:
            self._refuse(["areas_sheet"], "needs areas=")

    def _check_family(self) -> None:
        if self.family not in _FAMILIES:
            raise ValueError(f"family must be one of {list(_FAMILIES)}; got {self.family!r}")
        meaningless, columns = f"has no meaning for family={self.family!r}", as_list(self.successes)
        if self.family != "binomial":
            self._refuse(["success", "failure"], meaningless)
        if self.family == "normal" and self.outcome is None:
            raise ValueError("family='normal' needs one row a person, and their number in outcome=")
        if self.family in ("binomial", "normal"):
            self._refuse(["categories"], f"{meaningless}; pass family='categorical' or 'ordinal'")
            if len(columns) > 1:
                raise ValueError(
                    "several columns of successes need family='categorical' or 'ordinal'"
                )
            self.successes = next(iter(columns), None)
        elif self.outcome is None:
            self._refuse(["categories"], "is for outcome=; list the columns in successes=")
            self.successes = columns

    @property
    def ordered(self) -> bool:
        """Whether the outcome's categories have an order."""
        return self.family == "ordinal"

    @property
    def has_design(self) -> bool:
        """Whether people have weights, clusters or design strata."""
        return bool(self.weight is not None or self.cluster or self.design_strata)

    def named(self, *roles: str) -> dict[str, Any]:
        """Return the column named for each of `roles`, or None where the user named none."""
        return {role: vars(self)[role] for role in roles}

    def _refuse(self, options: Any, problem: str) -> None:
        for option in options:
            if as_list(vars(self)[option]):
                raise ValueError(f"{option}= {problem}")


def usual_names(named: Mapping[str, Any]) -> list[Any]:
    """List the names under which the columns for some roles may appear."""
    lists = [
        _USUAL_NAMES.get(role, ()) if name is None else as_list(name)
        for role, name in named.items()
    ]
    return [name for names in lists for name in names]


def assign_roles(
    table: Table, named: Mapping[str, Any], taken: Collection[str] = ()
) -> dict[str, str]:
    """Find each role's column: the one named, or else a free one with a usual name, if any."""
    roles = {role: table.find(name, role) for role, name in named.items() if name is not None}
    for role in (role for role, name in named.items() if name is None):
        # A count such as kappa can be the population size as well.
        used = [name for other, name in roles.items() if other != "size" or role == "count"]
        free = table.others([*taken, *used])
        found = [name for name in free if fold(table[name].header) in _USUAL_NAMES.get(role, ())]
        if len(found) > 1:
            raise table.error(
                f"{role} is ambiguous between the columns {found}. Name one with {role}=, or "
                "rename the other."
            )
        if found:
            roles[role] = found[0]
    return roles


def suggests(name: str, role: str) -> bool:
    """Whether a column's name hints that it fills `role`."""
    return bool(re.fullmatch(_HINTS[role][0], fold(name)))


def note_unused(table: Table, open_roles: Sequence[str], used: Collection[str]) -> None:
    """Note each unused column whose name suggests that it fills one of `open_roles`."""
    for name in table.others(used):
        hints = [role for role in open_roles if suggests(name, role)]
        if uses := [f"{role}='{name}' if it holds {_HINTS[role][1]}" for role in hints]:
            table.note(f"Column {name} of {table.name} was not used. Pass {', or '.join(uses)}.")


def numbers_rows(table: Table, name: str) -> bool:
    """Whether a column is the unnamed row number that pandas or R writes, which means nothing."""
    unnamed = re.fullmatch(r"|Unnamed: \d+", table[name].header)
    return bool(unnamed and table[name].matches(r"\d*").all())
