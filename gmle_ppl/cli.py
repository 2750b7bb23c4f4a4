"""The ``gmle-ppl`` command. Each command imports what it needs, so that ``--help`` is quick."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gmle_ppl as gp

if TYPE_CHECKING:
    import pandas as pd

    from gmle_ppl.comparison.result import Result
    from gmle_ppl.samples.strata import Strata

_EXAMPLES = {"tel-aviv": "tel_aviv_style", "flights": "flights"}
_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _column(name: str, text: str) -> Decorator:
    return click.option(name, metavar="COLUMN", help=text)


def _several(name: str, metavar: str, text: str) -> Decorator:
    return click.option(name, metavar=metavar, multiple=True, help=f"{text} May be repeated.")


_reading_options = _together(
    _column("--successes", "X. [default: successes or x]"),
    _column("--trials", "K. [default: trials or k]"),
    _column("--invited", "kappa, which selects Model (i). [default: invited or kappa]"),
    _column("--size", "Population sizes, which weight the target. [default: size]"),
    _column("--count", "How many strata or people each row stands for. [default: count]"),
    _several("--strata", "COLUMNS", "What identifies a stratum, with commas between."),
    _column("--outcome", "Each person's answer, if the rows are people."),
    _column("--responded", "Who responded, if the rows are invitees."),
    click.option("--frame", type=_INPUT, help="A file that lists every stratum."),
    _several("--success", "VALUE", "An outcome that counts as a success."),
    _several("--failure", "VALUE", "An outcome that counts as a failure."),
    _several("--missing", "VALUE", "An outcome that means no answer."),
    _several("--where", "COLUMN=VALUE", "Keep only these rows."),
    _several("--ignore", "COLUMNS", "Read as if these columns were absent."),
    click.option(
        "--totals", type=click.Choice(["drop", "keep"]), help="For a doubtful totals row."
    ),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--frame-sheet", help="The sheet that holds the frame."),
    click.option("--encoding", help="The text encoding. [default: detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if unclear."),
)
_source = _together(
    click.argument("file", type=_INPUT, required=False),
    click.option(
        "--example",
        type=click.Choice(list(_EXAMPLES)),
        help="Instead of FILE. The tel-aviv data are synthetic.",
    ),
)
_run_options = _together(
    click.option("--seed", type=click.IntRange(0), help="Reproduces a run."),
    click.option("--format", "form", type=click.Choice(["table", "json", "csv"]), default="table"),
)
_result_options = _together(
    _run_options,
    click.option("--posterior/--no-posterior", default=True, help="Include the posterior row."),
    click.option("--level", default=0.95, show_default=True, help="Confidence level."),
    click.option("--report", type=_OUTPUT, help="Also write an HTML report."),
    click.option("--save", type=_OUTPUT, help="Also write everything to a netCDF file."),
)
_study_options = _together(
    _run_options,
    click.option("--posterior/--no-posterior", default=False, help="Add the posterior (slow)."),
    click.option("--jobs", type=click.IntRange(1), help="Worker processes. [default: all cores]"),
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gp.__version__)
def main() -> None:
    """Estimate a mean proportion from fine strata, many of them empty."""


@main.command()
@_source
@click.option("--thin", type=float, help="First keep each observation with this probability.")
@click.option("--by", metavar="COLUMNS", help="Also fit each domain alone. Commas join columns.")
@_result_options
@_reading_options
def compare(
    file: Path | None,
    example: str | None,
    thin: float | None,
    by: str | None,
    seed: int | None,
    form: str,
    posterior: bool,
    level: float,
    report: Path | None,
    save: Path | None,
    **reading: Any,
) -> None:
    """Set the naive, collapsed, GMLE and posterior estimates side by side."""
    from gmle_ppl.comparison.result import whole_seed

    _check_outputs([report, save], [file, reading["frame"]])
    strata, seed = _load(file, example, reading), whole_seed(seed)
    if thin is not None:
        strata = strata.thin(thin, rng=seed)
    result = gp.compare(
        strata,
        by=None if by is None else by.split(","),
        posterior=posterior,
        confidence_level=level,
        rng=seed,
    )
    _deliver(result, form, report, save)


@main.command()
@click.argument("treated", type=_INPUT)
@click.argument("control", type=_INPUT)
@_result_options
@_reading_options
def contrast(
    treated: Path,
    control: Path,
    seed: int | None,
    form: str,
    posterior: bool,
    level: float,
    report: Path | None,
    save: Path | None,
    **reading: Any,
) -> None:
    """Estimate TREATED minus CONTROL, over the same strata."""
    _check_outputs([report, save], [treated, control, reading["frame"]])
    arms = (_load(file, None, reading) for file in (treated, control))
    result = gp.contrast(*arms, posterior=posterior, confidence_level=level, rng=seed)
    _deliver(result, form, report, save)


@main.command()
@_source
@click.option(
    "--rate",
    "rates",
    type=float,
    multiple=True,
    default=(0.5, 0.25, 0.1),
    show_default=True,
    help="A thinning rate. May be repeated.",
)
@click.option("--repetitions", type=click.IntRange(1), default=25, show_default=True)
@_study_options
@_reading_options
def check(
    file: Path | None,
    example: str | None,
    rates: tuple[float, ...],
    repetitions: int,
    seed: int | None,
    form: str,
    posterior: bool,
    jobs: int | None,
    **reading: Any,
) -> None:
    """Thin the data, and show how each estimator holds up."""
    strata = _load(file, example, reading)
    for line in (strata.name, *strata.notes):
        click.echo(line, err=True)
    table = gp.thinning_check(
        strata, rates, repetitions=repetitions, posterior=posterior, rng=seed, n_jobs=jobs or -1
    )
    _print_table(table, form)


@main.command()
@click.option("--table", "tables", type=click.IntRange(1, 5), multiple=True, help="[default: all]")
@click.option("--repetitions", type=click.IntRange(1), help="[default: the paper's 50, or 25]")
@_study_options
def reproduce(
    tables: tuple[int, ...],
    repetitions: int | None,
    seed: int | None,
    form: str,
    posterior: bool,
    jobs: int | None,
) -> None:
    """Rerun the paper's tables beside its published values."""
    from gmle_ppl.simulation.tables import FOOTNOTES, TITLES

    tables = tuple(dict.fromkeys(tables or TITLES))
    results = gp.simulation.reproduce(
        tables,
        repetitions=repetitions,
        posterior=posterior,
        rng=seed,
        n_jobs=jobs or -1,
        progress=True,
    )
    if form != "table":
        _print_table(results, form)
        return
    for number in tables:
        click.echo(f"{TITLES[number]}\n")
        rows = results.loc[number].rename(lambda name: name.split(": ")[-1], level="design")
        _print_table(rows.dropna(axis=1, how="all"), form)
        click.echo(f"{FOOTNOTES[number]}\n" if number in FOOTNOTES else "")
    click.echo("gmle_em is the paper's GMLE; gmle is this package's default, which is penalised.")
    click.echo("z is our mean minus the published one, in combined Monte Carlo errors.")


def _load(file: Path | None, example: str | None, reading: dict[str, Any]) -> "Strata":
    options = {name: value for name, value in reading.items() if value not in (None, ())}
    if (file is None) == (example is None):
        raise click.UsageError("give either FILE or --example")
    if example is not None:
        if options:
            raise click.UsageError(f"--{next(iter(options))} applies to a FILE, not to --example")
        return getattr(gp.datasets, _EXAMPLES[example])()
    for name in options.keys() & {"strata", "ignore"}:
        options[name] = [column for entry in options[name] for column in entry.split(",")]
    if "where" in options:
        conditions: dict[str, list[str]] = {}
        for condition in options["where"]:
            column, equals, value = condition.partition("=")
            if not equals:
                raise click.UsageError(f"--where needs COLUMN=VALUE; got {condition!r}")
            conditions.setdefault(column, []).append(value)
        options["where"] = conditions
    try:
        return gp.read_strata(file, **options)
    except ValueError as error:
        # The reader's advice names keywords, which here are options.
        keyword = rf"(?<![\w'\"-])({'|'.join(reading)})="
        advice = re.sub(keyword, lambda found: f"--{found[0].replace('_', '-')}", str(error))
        raise click.ClickException(advice) from error


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse, before any long work, a path that cannot be written or would destroy another."""
    taken = {path.resolve() for path in inputs if path is not None}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise click.UsageError(f"{path} is already an input or an output of this command")
        if not path.parent.is_dir():
            raise click.UsageError(f"the folder {path.parent} does not exist")
        taken.add(path.resolve())


def _deliver(result: "Result", form: str, report: Path | None, save: Path | None) -> None:
    if form == "csv":
        # CSV has no place for these, and they must not be lost.
        for line in (*result.heading, *result.notes):
            click.echo(line, err=True)
    text = {"table": result.__repr__, "json": result.to_json, "csv": result.to_csv}[form]()
    click.echo(text.rstrip("\n"))
    if not result.converged:
        click.echo("Warning: a diagnostic failed; see the remarks.", err=True)
    if save is not None:
        result.save(save)
    if report is not None:
        result.to_html(report)


def _print_table(table: "pd.DataFrame", form: str) -> None:
    from gmle_ppl.report.text import safe_csv, table_text

    if form == "json":
        click.echo(table.reset_index().to_json(orient="records", indent=2))
    else:
        click.echo((table_text(table) if form == "table" else safe_csv(table)).rstrip("\n"))
