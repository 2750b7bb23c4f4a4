"""Turn a command's options into samples, and into the keywords of `compare`."""

from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import click

import gmle_ppl as gp
from gmle_ppl.cli.options import EXAMPLES


def take_keywords(options: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """Remove from `options` those that `function` has as keywords, and return them."""
    return {name: options.pop(name) for name in signature(function).parameters if name in options}


def input_files(*files: Path | None, reading: Mapping[str, Any]) -> list[Path]:
    """Return every file that a command reads."""
    return [path for path in (*files, *reading["frame"], reading["areas"]) if path is not None]


def load_sample(file: Path | None, example: str | None, reading: Mapping[str, Any]) -> Any:
    """Return an example, or the strata or call-backs in a file."""
    given = _given(reading)
    if (file is None) == (example is None):
        raise click.UsageError("give either FILE or --example")
    if example is not None:
        if given:
            raise click.UsageError(
                f"{_flag(next(iter(given)))} applies to a FILE, not to --example"
            )
        return getattr(gp.datasets, EXAMPLES[example])()
    if given.keys() & {"attempts", "max_attempts", "truncated"}:
        return _read(gp.read_attempts, file, given, "call-back data")
    return _read(gp.read_strata, file, given, "strata")


def load_arms(file: Path, other: Path | None, reading: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the treated and the control arm, from one file or from one each."""
    given = _given(reading)
    if (other is None) == ("treatment" not in given):
        raise click.UsageError("give either one FILE and --treatment, or a file for each arm")
    if other is None:
        return _read(gp.read_arms, file, given, "arms in one file")
    treated, control = (_read(gp.read_strata, path, given, "two files") for path in (file, other))
    return treated, control


def covariates_of(text: str | None, sample: Any) -> str | list[str] | None:
    """Read ``--covariates``, in which "none" is the empty list unless a key has that name."""
    is_none = text is not None and text.lower() in ("", "none")
    return [] if is_none and "none" not in {str(key).lower() for key in sample.keys} else text


def _given(reading: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in reading.items() if value not in (None, ())}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _read(reader: Callable[..., Any], file: Path | None, given: dict[str, Any], what: str) -> Any:
    _, *parameters = signature(reader).parameters.values()
    if all(each.kind != each.VAR_KEYWORD for each in parameters):
        for name in given.keys() - {each.name for each in parameters}:
            raise click.UsageError(f"{_flag(name)} does not apply to {what}")
    for each in parameters:
        if each.default is each.empty and each.kind != each.VAR_KEYWORD and each.name not in given:
            raise click.UsageError(f"{_flag(each.name)} is needed for {what}")
    if len(given.get("frame_sheet", ())) == 1:
        given = given | {"frame_sheet": given["frame_sheet"][0]}
    if "successes" in given and given.get("family") in ("categorical", "ordinal"):
        given = given | {"successes": given["successes"].split(",")}
    return reader(file, **given)
