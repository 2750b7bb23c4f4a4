"""Put the two arms of a study on one list of strata."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import IntArray
from gmle_ppl.data.strata import Strata
from gmle_ppl.reading.keys import is_first, match_levels, match_rows, tell_apart
from gmle_ppl.reading.table import Column, Table
from gmle_ppl.validation import Checker


def aligned_arms(treated: Strata, control: Strata) -> tuple[Strata, Strata]:
    """Return the arms on one list of strata, with one set of sizes and of keys."""
    for name, arm in (("treated", treated), ("control", control)):
        if not isinstance(arm, Strata):
            raise ValueError(f"{name} must be Strata; got {type(arm).__name__}")
    if (treated.size is None) != (control.size is None):
        raise ValueError("only one arm has sizes; give both the same, so that they share a target")
    first, second = _keys_of(treated), _keys_of(control)
    shared = [key for key in treated.keys if key in control.keys]
    # A column with one value in each arm tells no strata apart. It may name the arm.
    shared = [key for key in shared if first[key].codes.any() or second[key].codes.any()]
    # Two files name their rows by different columns if different ones tell the rows apart.
    naming = {*treated.covariates, *control.covariates} - {*treated.predictors, *control.predictors}
    identifying = [key for key in shared if key in naming]
    places = _places(treated, control, _match(first, second, identifying))
    others = [key for key in shared if key not in {*treated.covariates, *control.covariates}]
    for key in [*identifying, *_other_names(first, second, others)]:
        differs = (places >= 0) & (
            match_levels(first[key], second[key]) != first[key].codes[places]
        )
        if differs.any():
            position = int(differs.argmax())
            raise ValueError(
                f"the arms give one stratum different values of {key!r} "
                f"({first[key].text(places[position])} and {second[key].text(position)}). "
                "Name the columns that identify a stratum with strata=, and leave out one that "
                "describes the arm with ignore=."
            )
    in_order = np.array_equal(places, np.arange(len(treated)))
    # `read_arms` has given both arms the whole study's people already.
    pooled = (
        _own_people(treated)
        and _own_people(control)
        and not _is_whole_study(treated, control, places)
    )
    if pooled or not in_order:
        treated, control = _on_all_strata(treated, control, places, identifying, shared, pooled)
    if treated.size is not None and control.size is not None:
        Checker(len(treated), "stratum", treated.labels).refuse(
            ~np.isclose(treated.size, control.size, rtol=1e-9, atol=0),
            "the arms give different sizes ({:g} and {:g})",
            treated.size,
            control.size,
        )
    return treated, control


def _keys_of(arm: Strata) -> Table:
    columns = {key: Column.of(values) for key, values in arm.keys.items()}
    return Table(arm.name, columns, np.arange(len(arm)))


def _match(first: Table, second: Table, keys: Sequence[str]) -> IntArray | None:
    """Return each row of `second` among those of `first`, or -1, if `keys` tell rows apart."""
    if not (keys and tell_apart(first, keys) and tell_apart(second, keys)):
        return None
    return match_rows([first[key] for key in keys], [second[key] for key in keys])


def _places(treated: Strata, control: Strata, by_keys: IntArray | None) -> IntArray:
    """Return each control stratum's place among the treated, or -1: by keys, labels or order."""
    places, check = by_keys, Checker(len(control), "stratum", control.labels)
    if treated.labels is not None and control.labels is not None:
        first, second = Column.of(treated.labels), Column.of(control.labels)
        if places is None and not np.array_equal(treated.labels, control.labels):
            for arm, labels in ((treated, first), (control, second)):
                Checker(len(arm), "stratum", arm.labels).refuse(
                    ~is_first(labels.codes), "the label appears twice, so arms cannot be matched"
                )
            places = match_levels(first, second)
        elif places is not None and places.max() < 0:
            check.refuse(match_levels(first, second) >= 0, "the arms share this label, but no keys")
    if places is None and len(treated) != len(control):
        raise ValueError(
            f"treated has {len(treated):,} strata and control has {len(control):,}; list the same "
            "strata in both arms, with 0 where an arm has no observations, or label them"
        )
    places = np.arange(len(control)) if places is None else places
    twice = (places >= 0) & pd.Index(places).duplicated()
    check.refuse(twice, "two control strata match one treated stratum")
    return places


def _other_names(first: Table, second: Table, others: Sequence[str]) -> list[str]:
    """Return those of `others` that also name the strata, and so must agree between the arms.

    Numbers may be results, or just count the rows. Otherwise they are names if the arms share most.
    """
    words = [key for key in others if not first[key].matches(r"[-+.e\d]*|.missing.").all()]
    names = words if _match(first, second, words) is not None else []
    for key in others:
        places = _match(first, second, [key])
        counts_rows = any(np.array_equal(second[key].cells, second.rows + n) for n in (0, 1))
        if places is not None and not counts_rows and np.mean(places >= 0) >= 0.5:
            names.append(key)
    return names


def _on_all_strata(
    treated: Strata,
    control: Strata,
    places: IntArray,
    identifying: Sequence[str],
    shared: Sequence[str],
    pooled: bool,
) -> tuple[Strata, Strata]:
    """List the treated arm's strata, then those that only the control arm has.

    If `pooled`, a stratum's people are those of both arms, since each could have been in either.
    """
    length = len(treated) + np.count_nonzero(places < 0)
    places = np.where(places < 0, len(treated) + np.cumsum(places < 0) - 1, places)
    arms, rows = (treated, control), (np.arange(len(treated)), places)

    def filled(columns: Sequence[Any], leading: int) -> Any:
        """Take a column of the `leading` arm, and the other arm's values where it has none."""
        sides = [leading, 1 - leading][: 1 if rows[leading].size == length else 2]
        both = pd.concat([pd.Series(columns[side], rows[side]) for side in sides])
        return both[~both.index.duplicated()].sort_index().array

    def summed(columns: Sequence[Any]) -> Any:
        return np.bincount(np.concatenate(rows), np.concatenate(columns), length)

    def extended(side: int) -> Strata:
        arm, added = arms[side], length - len(arms[side])
        counts = {"trials": arm.trials, "invited": arm.invited}
        counts |= {"successes": arm.successes} if arm.binary else {}
        amounts = {
            r: np.bincount(rows[side], v, length) for r, v in counts.items() if v is not None
        }
        sizes = [each.size for each in arms]
        if pooled:
            amounts["invited"] = summed(
                [a.trials if a.invited is None else a.invited for a in arms]
            )
            amounts["size"] = amounts["invited"] if arm.size is None else summed(sizes)
        elif arm.size is not None:
            amounts["size"] = filled(sizes, side)
        # The keys that matched the strata get one spelling. Any other is kept if it is complete.
        keys = {
            key: filled([each.keys.get(key) for each in arms], 0 if key in identifying else side)
            for key in (shared if added else arm.keys)
        }
        labels = [each.labels for each in arms]
        note = [f"Strata listed only in the other arm, so empty here: {added:,}."] if added else []
        return arm.replace(
            **amounts,
            labels=None if any(each is None for each in labels) else filled(labels, 0),
            index=None,
            keys=keys,
            covariates=[key for key in arm.covariates if key in keys],
            predictors=[key for key in arm.predictors if key in keys],
            **arm.people_on(rows[side]),
            notes=[*arm.notes, *note],
        )

    return extended(0), extended(1)


def _own_people(arm: Strata) -> bool:
    """Whether an arm's sizes, if it has any, only count or weigh the people in its own rows."""
    if not arm.from_people or arm.size is None:
        return arm.from_people
    if arm.survey is not None:
        return arm.survey.sizes_estimated
    return arm.invited is not None and np.array_equal(arm.size, arm.invited)


def _is_whole_study(treated: Strata, control: Strata, places: IntArray) -> bool:
    """Whether both arms have one set of sizes, with room in each stratum for both arms' answers."""
    if treated.size is None or control.size is None or places.min() < 0:
        return False
    answers = treated.trials[places] + control.trials
    has_room = control.invited is None or bool(np.all(answers <= control.invited))
    return has_room and np.array_equal(treated.size[places], control.size)
