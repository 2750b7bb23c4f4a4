"""Decide which column plays which part."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gmle_ppl.reading.table import Table, fold

USUAL_NAMES = {
    "successes": ("successes", "x"),
    "trials": ("trials", "k"),
    "invited": ("invited", "kappa"),
    "size": ("size",),
    "count": ("count", "counts", "frequency", "freq"),
    "strata": ("stratum", "strata", "label", "labels"),
}
# Too ambiguous to use unasked, and too likely to matter to pass over in silence.
_SUGGESTIVE_NAMES = {
    "invited": ("kappa",),
    "size": ("n", "pop", "population", "population size", "size", "sizes"),
    "count": ("n", "_freq", "n_strata", "num_strata", "number", "multiplicity", "weight", "wt"),
}
_MEANINGS = {
    "invited": "the number invited in each stratum",
    "size": "population sizes",
    "count": "the number of times each row occurs",
}


def expected_names(named: Mapping[str, Any], others: Sequence[Any]) -> list[str]:
    """List the names that a header row is likely to hold."""
    names = list(others)
    for role, name in named.items():
        names += USUAL_NAMES.get(role, ()) if name is None else [name]
    return list(map(str, names))


def assign_roles(
    table: Table, named: Mapping[str, Any], taken: Collection[str] = ()
) -> dict[str, str]:
    """Find each role's column: the one named, or else a free one with a usual name, if any."""
    roles = {role: table.find(name, role) for role, name in named.items() if name is not None}
    for role in (role for role, name in named.items() if name is None):
        # A count such as kappa can be the population size as well.
        used = [name for other, name in roles.items() if other != "size" or role == "count"]
        found = _called(table, USUAL_NAMES.get(role, ()), [*taken, *used])
        if len(found) > 1:
            raise table.error(
                f"{role} is ambiguous between the columns {found}. Name one with {role}=, or "
                "rename the other."
            )
        if found:
            roles[role] = found[0]
    return roles


def note_unused(table: Table, open_roles: Sequence[str], used: Collection[str]) -> Table:
    """Note each unused column whose name suggests that it fills one of `open_roles`."""
    hints: dict[str, list[str]] = {}
    for role in open_roles:
        for name in _called(table, _SUGGESTIVE_NAMES[role], used):
            hints.setdefault(name, []).append(f"{role}='{name}' if it holds {_MEANINGS[role]}")
    for name, uses in hints.items():
        table = table.noting(
            f"Column {name} of {table.name} was not used. Pass {', or '.join(uses)}."
        )
    return table


def _called(table: Table, names: Collection[str], taken: Collection[str]) -> list[str]:
    return [name for name in table.others(taken) if fold(table[name].header) in names]
