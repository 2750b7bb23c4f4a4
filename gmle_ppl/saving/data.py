"""The schema of data and of tables.

Every name in a file is written out here or in the two modules above. The names of a sample's
columns and options are those of its public constructor.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from gmle_ppl.data.answers import AnsweredStrata, Answers
from gmle_ppl.data.attempts import Attempts
from gmle_ppl.data.categories import CategoricalStrata, Lead, Split
from gmle_ppl.data.numbers import NumericStrata
from gmle_ppl.data.sample import Sample
from gmle_ppl.data.strata import Strata
from gmle_ppl.data.survey import Survey
from gmle_ppl.families import Normal
from gmle_ppl.fit import Groups
from gmle_ppl.saving.netcdf import as_variable


class Kind(NamedTuple):
    """A class of sample, with the arguments that are `columns` and those that are `options`."""

    sample: Any
    columns: tuple[str, ...]
    options: tuple[str, ...]


_FRAME = ("trials", "invited", "size", "labels", "index")
_DESCRIPTION = ("covariates", "predictors", "categories", "margins", "from_people", "outcome")
# A subclass comes before its parent.
KINDS = {
    "lead": Kind(Lead, _FRAME, _DESCRIPTION),
    "numbers": Kind(NumericStrata, _FRAME, _DESCRIPTION),
    "categories": Kind(CategoricalStrata, _FRAME, _DESCRIPTION),
    "split": Kind(Split, ("successes", "remaining", *_FRAME), _DESCRIPTION),
    "strata": Kind(Strata, ("successes", *_FRAME), _DESCRIPTION),
    "attempts": Kind(Attempts, ("attempts", "outcomes"), ("max_attempts", "truncated")),
}
_WORDS = ("name", "notes")
_CHOICES = ("target", "covariates", "by", "min_rate", "min_relative_rate", "odds_ratio")
_SURVEY_COLUMNS = ("stratum", "outcome", "weight", "cluster", "design_stratum", "replicates")
_SURVEY_OPTIONS = ("sizes_estimated", "replicate_factor")
_ANSWER_COLUMNS, _ANSWER_OPTIONS = ("stratum", "value", "people"), ("categories", "ordered")
NORMAL_SETTINGS = ("centre", "scale", "sd", "bounds", "tail")
_EFFECTIVE = ("effective_successes", "effective_trials")


def picked(source: object, names: tuple[str, ...]) -> dict[str, Any]:
    """Return some attributes by name, apart from those that are None."""
    return {name: value for name in names if (value := getattr(source, name)) is not None}


def arrays(group: xr.Dataset) -> dict[Any, Any]:
    """Return a group's variables as arrays that cannot be changed."""
    found = {name: variable.values for name, variable in group.variables.items()}
    for values in found.values():
        values.flags.writeable = False
    return found


def sample_to_groups(sample: Sample) -> Groups:
    """Return the data, their survey design if they have one, and the analyst's choices."""
    name = next((name for name, kind in KINDS.items() if isinstance(sample, kind.sample)), None)
    if name is None:
        raise ValueError(f"only Strata and Attempts can be saved; got {type(sample).__name__}")
    columns, groups = picked(sample, KINDS[name].columns), {}
    columns |= {f"key_{number}": values for number, values in enumerate(sample.keys.values())}
    # The fits rest on these two, whatever a later version would derive from the same data.
    if isinstance(sample, Strata) and sample.spec.odds_ratio != (1, 1):
        columns["observed_share"] = sample.observed_share
    if isinstance(sample, Strata) and sample.survey is not None:
        if not isinstance(sample, CategoricalStrata):
            columns |= zip(_EFFECTIVE, sample.outcome_counts, strict=True)
        people = picked(sample.survey, _SURVEY_COLUMNS)
        groups["/survey"] = xr.Dataset(
            {n: (("person", "replicate")[: values.ndim], values) for n, values in people.items()},
            attrs=picked(sample.survey, _SURVEY_OPTIONS),
        )
    if isinstance(sample, AnsweredStrata):
        answers = {n: ("answer", v) for n, v in picked(sample.answers, _ANSWER_COLUMNS).items()}
        groups["/answers"] = xr.Dataset(answers, attrs=picked(sample.answers, _ANSWER_OPTIONS))
    if isinstance(sample, NumericStrata):
        groups["/link"] = xr.Dataset(attrs=picked(sample.modelled_family, NORMAL_SETTINGS))
    attrs = {
        "kind": name,
        "keys": list(sample.keys),
        **picked(sample, _WORDS + KINDS[name].options),
    }
    data = xr.Dataset({name: as_variable("unit", v) for name, v in columns.items()}, attrs=attrs)
    return {"/": data, "/choices": xr.Dataset(attrs=picked(sample.spec, _CHOICES)), **groups}


def sample_from_groups(groups: Groups) -> Any:
    """Invert `sample_to_groups`."""
    columns, attrs = arrays(groups["/"]), groups["/"].attrs
    kind, stored = KINDS[attrs["kind"]], columns | attrs
    given = {name: stored[name] for name in kind.columns + kind.options + _WORDS if name in stored}
    if attrs["keys"]:
        given["keys"] = {key: columns[f"key_{number}"] for number, key in enumerate(attrs["keys"])}
    if "/survey" in groups:
        given["survey"] = Survey(**arrays(groups["/survey"]), **groups["/survey"].attrs)
    if "/answers" in groups:
        given["answers"] = Answers(**arrays(groups["/answers"]), **groups["/answers"].attrs)
    counts = tuple(columns[name] for name in _EFFECTIVE if name in columns)
    choices = groups["/choices"].attrs
    sample = make_sample(attrs["kind"], given, choices, counts, columns.get("observed_share"))
    if "/link" in groups:
        vars(sample)["modelled_family"] = Normal(**groups["/link"].attrs)
    return sample


def make_sample(
    kind: str,
    given: Mapping[str, Any],
    choices: Mapping[str, Any],
    effective_counts: Any = (),
    observed_share: Any = None,
) -> Any:
    """Return a sample from its constructor's arguments, with what was derived from them then."""
    sample = KINDS[kind].sample(**{name: v for name, v in given.items() if name not in _WORDS})
    words = {"name": given.get("name", ""), "notes": tuple(given.get("notes", ()))}
    sample = sample.specify(**choices)._with(**words)
    if effective_counts:
        vars(sample)["outcome_counts"] = effective_counts
    if observed_share is not None:
        vars(sample)["observed_share"] = observed_share
    return sample


def tables_to_groups(tables: Mapping[str, pd.DataFrame | None]) -> dict[str, xr.Dataset]:
    """Return a group for each table that exists: columns as variables, the index as coordinates."""
    groups = {}
    for path, table in tables.items():
        if table is None:
            continue
        flat, levels = table.reset_index(), table.index.nlevels
        dimension = str(flat.columns[0]) if levels == 1 else "row"
        parts = [
            (str(name), as_variable(dimension, each.to_numpy())) for name, each in flat.items()
        ]
        attrs = {"index": list(table.index.names), "dtypes": flat.dtypes.astype(str).to_dict()}
        groups[path] = xr.Dataset(
            dict(parts[levels:]), xr.Coordinates(dict(parts[:levels]), {}), attrs
        )
    return groups


def table_at(groups: Groups, path: str) -> Any:
    """Return one table of `tables_to_groups`, or None if there is none."""
    if path not in groups:
        return None
    group = groups[path]
    index, dtypes = group.attrs["index"], group.attrs["dtypes"]
    columns = {name: pd.Series(group[str(name)].values, dtype=d) for name, d in dtypes.items()}
    return pd.DataFrame(columns).set_index(list(dtypes)[: len(index)]).rename_axis(index)
