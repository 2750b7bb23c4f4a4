"""Decide which column plays which part."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gmle_ppl.reading.column import fold
from gmle_ppl.reading.table import Table

USUAL_NAMES = {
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


def usual_names(named: Mapping[str, Any]) -> list[Any]:
    """List the names under which the columns for some roles may appear."""
    lists = [USUAL_NAMES.get(role, ()) if name is None else [name] for role, name in named.items()]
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
        found = [name for name in free if fold(table[name].header) in USUAL_NAMES.get(role, ())]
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
