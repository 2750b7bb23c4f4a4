"""Put the two arms of a study on one list of strata."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl._types import IntArray
from gmle_ppl.data.strata import Strata
from gmle_ppl.reading.keys import combine_codes, match_rows
from gmle_ppl.reading.table import Column
from gmle_ppl.validation import Checker


def aligned_arms(treated: Strata, control: Strata) -> tuple[Strata, Strata]:
    """Return the arms on one list of strata, with one set of sizes and of keys."""
    for name, arm in (("treated", treated), ("control", control)):
        if not isinstance(arm, Strata):
            raise ValueError(f"{name} must be Strata; got {type(arm).__name__}")
    if (treated.size is None) != (control.size is None):
        raise ValueError("only one arm has sizes; give both the same, so that they share a target")
    shared = [key for key in treated.keys if key in control.keys]
    # A column with one value in each arm tells no strata apart. It may name the arm.
    shared = [key for key in shared if _varies(treated.keys[key]) or _varies(control.keys[key])]
    # Two files name their rows by different columns if different ones tell the rows apart.
    naming = {*treated.covariates, *control.covariates} - {*treated.predictors, *control.predictors}
    identifying = [key for key in shared if key in naming]
    places = _places(treated, control, identifying)
    _check_keys(treated, control, places, [*identifying, *_other_names(treated, control, shared)])
    in_order = np.array_equal(places, np.arange(len(treated)))
    # `read_arms` has given both arms the whole study's people already.
    pooled = (
        _own_people(treated)
        and _own_people(control)
        and not _is_whole_study(treated, control, places)
    )
    if pooled or not in_order:
        treated, control = _on_all_strata(treated, control, places, identifying, pooled=pooled)
    if treated.size is not None and control.size is not None:
        Checker(len(treated), "stratum", treated.labels).refuse(
            ~np.isclose(treated.size, control.size, rtol=1e-9, atol=0),
            "the arms give different sizes ({:g} and {:g})",
            treated.size,
            control.size,
        )
    return treated, control


def _varies(values: Any) -> bool:
    return Column.of(values).levels.size > 1


def _distinct(columns: Sequence[Any]) -> bool:
    return combine_codes([Column.of(each).codes for each in columns])[-1] + 1 == len(columns[0])


def _match(listed: Sequence[Any], seen: Sequence[Any]) -> IntArray:
    return match_rows([*map(Column.of, listed)], [*map(Column.of, seen)])


def _places(treated: Strata, control: Strata, identifying: Sequence[str]) -> IntArray:
    """Return the position of each control stratum among the treated, or -1."""
    first, second = ([arm.keys[key] for key in identifying] for arm in (treated, control))
    if identifying and _distinct(first) and _distinct(second):
        return _match(first, second)
    if treated.labels is not None and control.labels is not None:
        if np.array_equal(treated.labels, control.labels):
            return np.arange(len(control))
        for arm in (treated, control):
            Checker(len(arm), "stratum", arm.labels).refuse(
                pd.Index(Column.of(arm.labels).codes).duplicated(),
                "the label appears twice, so the arms cannot be matched",
            )
        return _match([treated.labels], [control.labels])
    if len(treated) != len(control):
        raise ValueError(
            f"treated has {len(treated):,} strata and control has {len(control):,}; list the same "
            "strata in both arms, with 0 where an arm has no observations, or label them"
        )
    return np.arange(len(control))


def _counts_rows(values: Any) -> bool:
    return any(np.array_equal(values, np.arange(len(values)) + start) for start in (0, 1))


def _other_names(treated: Strata, control: Strata, shared: Sequence[str]) -> list[str]:
    """Return the further keys that also name the strata, and so must agree where arms are matched.

    Numbers may be results, which differ by arm. They are names if most are in both arms.
    """
    others = [key for key in shared if key not in {*treated.covariates, *control.covariates}]
    # A column that counts the rows from 0 or 1 names nothing.
    others = [key for key in others if not _counts_rows(control.keys[key])]
    words = [key for key in others if all(isinstance(v, str) for v in treated.keys[key])]
    names = []
    for keys in filter(None, [words, *([key] for key in others)]):
        first, second = ([arm.keys[key] for key in keys] for arm in (treated, control))
        if _distinct(first) and _distinct(second):
            names += keys * bool(keys[0] in words or np.mean(_match(first, second) >= 0) >= 0.5)
    return names


def _check_keys(
    treated: Strata, control: Strata, places: IntArray, identifying: Sequence[str]
) -> None:
    """Refuse a match that two strata share, or that the keys or the labels contradict."""
    check, matched = Checker(len(control), "stratum", control.labels), places >= 0
    check.refuse(
        matched & pd.Index(places).duplicated(), "two control strata match one treated stratum"
    )
    for key in identifying:
        own, other = treated.keys[key], control.keys[key]
        differs = matched & (_match([own], [other]) != _match([own], [own])[places])
        if differs.any():
            raise ValueError(
                f"the arms give one stratum different values of {key!r} "
                f"({own[places[differs][0]]} and {other[differs][0]}); a key must describe the "
                "stratum, and not the arm. Name the columns that identify a stratum with strata=, "
                "and leave out the other with ignore="
            )
    if treated.labels is None or control.labels is None or matched.any():
        return
    if (_match([treated.labels], [control.labels]) >= 0).any():
        raise ValueError(f"the arms share labels, but no values of the keys {list(identifying)}")


def _on_all_strata(
    treated: Strata, control: Strata, places: IntArray, identifying: Sequence[str], *, pooled: bool
) -> tuple[Strata, Strata]:
    """List the treated arm's strata, then those that only the control arm has.

    If `pooled`, a stratum's people are those of both arms, since each could have been in either.
    """
    extra = places < 0
    length = len(treated) + int(extra.sum())
    places = np.where(extra, len(treated) + np.cumsum(extra) - 1, places)

    def merged(first: Any, second: Any) -> Any:
        alike = first.dtype.kind == second.dtype.kind
        return np.concatenate([first, second[extra]], dtype=None if alike else object)

    def summed(first: Any, second: Any) -> Any:
        return np.pad(first, (0, length - len(treated))) + np.bincount(places, second, length)

    population = {}
    if pooled:
        people = [arm.trials if arm.invited is None else arm.invited for arm in (treated, control)]
        population["invited"] = summed(*people)
        population["size"] = summed(
            *(people if treated.size is None else (treated.size, control.size))
        )

    def extended(arm: Strata, own: IntArray, other: Strata, others: IntArray) -> Strata:
        def placed(values: Any, elsewhere: Any = None) -> Any:
            kind = values.dtype if elsewhere is None or elsewhere.dtype == values.dtype else object
            column = np.zeros(length, kind)
            if elsewhere is not None:
                column[others] = elsewhere
            column[own] = values
            return column

        added = length - len(arm)
        # The keys that matched the strata get one spelling. Any other is kept if it is complete.
        keys = {
            key: merged(treated.keys[key], control.keys[key])
            if key in identifying
            else placed(values, other.keys.get(key))
            for key, values in arm.keys.items()
            if not added or (key in other.keys and (_varies(values) or _varies(other.keys[key])))
        }
        survey = arm.survey and arm.survey.renumbered(own)
        note = [f"Strata listed only in the other arm, so empty here: {added:,}."] if added else []
        labelled = treated.labels is not None and control.labels is not None
        amounts = population or {
            "invited": None if arm.invited is None else placed(arm.invited),
            "size": None if arm.size is None else placed(arm.size, other.size),
        }
        return arm.replace(
            successes=placed(arm.successes),
            trials=placed(arm.trials),
            **amounts,
            labels=merged(treated.labels, control.labels) if labelled else None,
            index=None,
            keys=keys,
            covariates=[key for key in arm.covariates if key in keys],
            predictors=[key for key in arm.predictors if key in keys],
            survey=survey,
            notes=[*arm.notes, *note],
        )

    listed = np.arange(len(treated))
    return extended(treated, listed, control, places), extended(control, places, treated, listed)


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
