"""Options that several commands share."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

EXAMPLES = {
    "tel-aviv": "tel_aviv_style",
    "flights": "flights",
    "flights-by-route": "flights_by_route",
}
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_MEASURE: dict[str, Any] = {
    "type": click.Choice(["difference", "ratio", "odds_ratio"]),
    "default": "difference",
    "show_default": True,
}

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _column(name: str, text: str) -> Decorator:
    return click.option(name, metavar="COLUMN", help=text)


def _several(name: str, metavar: str, text: str, **options: Any) -> Decorator:
    text = f"{text} May be repeated."
    return click.option(name, metavar=metavar, multiple=True, help=text, **options)


def _split(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> Any:
    return [name for entry in entries for name in entry.split(",")] or None


def _names(name: str, metavar: str, text: str) -> Decorator:
    return _several(name, metavar, f"{text} Commas go between names.", callback=_split)


def _ratios(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        low, high = (*map(float, text.split(",")),) * (1 if "," in text else 2)
    except ValueError:
        raise click.BadParameter(f"give a number, or two as in 0.5,2; got {text!r}") from None
    return low, high


def _fraction(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else float(Fraction(text))
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter(f"give a number, as in 0.05 or 4/80; got {text!r}") from None


def _odds_ratio(name: str, text: str) -> Decorator:
    return click.option(name, metavar="RATIO|LOW,HIGH", callback=_ratios, help=text)


def _conditions(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> Any:
    conditions: dict[str, list[str]] = {}
    for entry in entries:
        column, equals, value = entry.partition("=")
        if not equals:
            raise click.UsageError(f"--where needs COLUMN=VALUE; got {entry!r}")
        conditions.setdefault(column, []).append(value)
    return conditions or None


reading = _together(
    _column("--successes", "X, or with commas one for each category. [default: successes or x]"),
    _column("--trials", "K. [default: trials or k]"),
    _column("--invited", "kappa, which selects Model (i). [default: invited or kappa]"),
    _column("--size", "Population sizes, which weight the target. [default: size]"),
    _column("--count", "How many strata or people each row stands for. [default: count]"),
    _names("--strata", "COLUMNS", "What identifies a stratum."),
    _column("--outcome", "Each person's answer, if the rows are people."),
    click.option(
        "--family",
        type=click.Choice(["binomial", "categorical", "ordinal", "normal"]),
        help="The kind of outcome. [default: binomial]",
    ),
    _names("--categories", "VALUES", "The outcome's categories, in order."),
    _column("--responded", "Who responded, if the rows are invitees."),
    _several("--frame", "FILE", "A list of every stratum, or one margin of it.", type=INPUT),
    click.option("--areas", type=INPUT, help="A file of predictors, joined by key."),
    _column("--weight", "Each person's survey weight."),
    _names("--cluster", "COLUMNS", "Each person's cluster in a survey design."),
    _names("--design-strata", "COLUMNS", "The strata in which clusters were drawn."),
    _names("--replicates", "COLUMNS", "Replicate weights, such as 'brr_*'."),
    click.option(
        "--replicate-factor",
        metavar="NUMBER",
        callback=_fraction,
        help="The replicates' variance factor, such as 1/32.",
    ),
    _several("--success", "VALUE", "An outcome that counts as a success."),
    _several("--failure", "VALUE", "An outcome that counts as a failure."),
    _several("--missing", "VALUE", "A value that means no answer."),
    _several("--where", "COLUMN=VALUE", "Keep only these rows.", callback=_conditions),
    _names("--ignore", "COLUMNS", "Read as if these columns were absent."),
    click.option(
        "--totals", type=click.Choice(["drop", "keep"]), help="For a doubtful totals row."
    ),
    click.option("--sheet", help="The sheet of a workbook."),
    _several("--frame-sheet", "TEXT", "The sheet that holds the frame."),
    click.option("--areas-sheet", help="The sheet that holds the areas."),
    click.option("--encoding", help="The text encoding. [default: detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if unclear."),
)
call_backs = _together(
    _column("--attempts", "The calls made to each person, if the rows are call-backs."),
    click.option(
        "--max-attempts", type=click.IntRange(1), help="The most calls anybody could get."
    ),
    click.option("--truncated", is_flag=True, default=None, help="Only respondents are listed."),
)
source = _together(
    click.argument("file", type=INPUT, required=False),
    click.option(
        "--example",
        type=click.Choice(list(EXAMPLES)),
        help="Instead of FILE. The tel-aviv data are synthetic.",
    ),
)
estimators = _names("--estimators", "NAMES", "The rows, such as naive,mrp,gmle.")
run = _together(
    click.option("--seed", type=click.IntRange(0), help="Reproduces a run."),
    click.option("--format", "form", type=click.Choice(["table", "json", "csv"]), default="table"),
)
analysis = _together(
    _names("--by", "COLUMNS", "Also estimate each domain."),
    estimators,
    click.option(
        "--target",
        type=click.Choice(["population", "finite", "strata", "mixture"]),
        help="What to average over. [default: population if there are sizes]",
    ),
    click.option(
        "--covariates",
        metavar="COLUMNS|FORMULA",
        help="'none' is the paper's model. [default: what identifies the strata]",
    ),
    _odds_ratio("--odds-ratio", "Of the unobserved against the observed. 0,inf assumes nothing."),
    click.option("--min-rate", type=float, help="Assume that no response rate is lower."),
    click.option("--min-relative-rate", type=float, help="The same, as a share of that predicted."),
    click.option("--posterior/--no-posterior", default=True, help="Include the posterior row."),
    click.option(
        "--level", "confidence_level", default=0.95, show_default=True, help="Confidence level."
    ),
)
output = _together(
    click.option("--ladder", is_flag=True, help="Also show the interval under each assumption."),
    click.option(
        "--tipping-point",
        type=float,
        metavar="VALUE",
        help="Also show the odds ratio that gives it.",
    ),
    _several("--difference", "A B", "Also show one domain against another.", nargs=2),
    _several("--lead", "A B", "Also show one category's share less another's.", nargs=2),
    click.option("--differences", is_flag=True, help="Also show each domain against the whole."),
    click.option("--domain-measure", **_MEASURE, help="Of one domain against another."),
    click.option("--ranks", is_flag=True, help="Also show the domains' ranks."),
    run,
    click.option("--report", type=_OUTPUT, help="Also write an HTML report."),
    click.option("--title", help="The report's heading."),
    click.option("--outcome-label", help="What the report calls a success, such as 'voted'."),
    click.option("--leading", metavar="NAME", help="The row to quote. [default: gmle]"),
    click.option("--save", type=_OUTPUT, help="Also write everything to a netCDF file."),
)
arms = _together(
    _column("--treatment", "Each person's arm, if one FILE holds both."),
    _several("--treated", "VALUE", "A value of that column that means treated."),
    _several("--control", "VALUE", "A value that means control."),
    click.option("--measure", **_MEASURE),
    _odds_ratio("--treated-odds-ratio", "Instead of --odds-ratio, in that arm."),
    _odds_ratio("--control-odds-ratio", "Instead of --odds-ratio, in that arm."),
    click.option(
        "--arm",
        type=click.Choice(["both", "treated", "control"]),
        default="both",
        help="Whose odds ratio the tipping point moves. [default: both, in opposite ways]",
    ),
)
study = _together(
    run,
    click.option("--posterior/--no-posterior", default=False, help="Add the posterior (slow)."),
    click.option("--jobs", type=click.IntRange(1), help="Worker processes. [default: all cores]"),
)
