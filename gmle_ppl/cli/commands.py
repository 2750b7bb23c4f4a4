"""The commands."""

import io
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import gmle_ppl as gp
from gmle_ppl.cli import options
from gmle_ppl.cli.inputs import covariates_of, input_files, load_arms, load_sample, take_keywords
from gmle_ppl.cli.output import Output, print_table


class _Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        # A label that the output's encoding lacks is spelt out, as it is on standard error.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ValueError, OSError) as error:
            # Advice names keywords, which here are options.
            flags = {each.name: each.opts[0] for each in self.params if each.opts[0][0] == "-"}
            keyword = rf"(?<![\w'\"-])({'|'.join(map(str, flags))})="
            advice = re.sub(keyword, lambda found: f"{flags[found[1]]}=", str(error))
            raise click.ClickException(advice) from error


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gp.__version__)
def main() -> None:
    """Estimate a mean proportion from fine strata, many of them empty."""


main.command_class = _Command


@main.command()
@options.source
@click.option("--thin", type=float, help="First keep each observation with this probability.")
@options.analysis
@options.output
@options.reading
@options.call_backs
def compare(
    file: Path | None, example: str | None, thin: float | None, seed: int | None, **given: Any
) -> None:
    """Set the naive, collapsed, GMLE and posterior estimates side by side."""
    from gmle_ppl.comparison.result import whole_seed

    output, choices = Output(**take_keywords(given, Output)), take_keywords(given, gp.compare)
    output.check(input_files(file, reading=given), choices, given["family"])
    if given["attempts"] is not None and (thin, output.tipping_point) != (None, None):
        raise click.UsageError("--thin and --tipping-point do not apply to call-back data")
    sample, seed = load_sample(file, example, given), whole_seed(seed)
    if thin is not None:
        sample = sample.thin(thin, rng=seed)
    choices["covariates"] = covariates_of(choices["covariates"], sample)
    output.deliver(gp.compare(sample, **choices, rng=seed))


@main.command()
@click.argument("file", type=options.INPUT)
@click.argument("control_file", type=options.INPUT, required=False)
@options.arms
@options.analysis
@options.output
@options.reading
def contrast(file: Path, control_file: Path | None, seed: int | None, **given: Any) -> None:
    """Set treated against control, over the same strata.

    FILE holds both arms if --treatment is given, and otherwise the treated one.
    """
    # These name values in the file, and not the arms that `contrast` takes.
    levels = {name: given.pop(name) for name in ("treated", "control")}
    output, choices = Output(**take_keywords(given, Output)), take_keywords(given, gp.contrast)
    output.check(input_files(file, control_file, reading=given), choices, given["family"])
    choices["odds_ratio"] = {
        arm: given.pop(f"{arm}_odds_ratio") or choices["odds_ratio"] for arm in levels
    }
    treated, control = load_arms(file, control_file, given | levels)
    choices["covariates"] = covariates_of(choices["covariates"], treated)
    output.deliver(gp.contrast(treated, control, **choices, rng=seed))


@main.command()
@options.source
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
@options.estimators
@options.study
@options.reading
def check(
    file: Path | None,
    example: str | None,
    rates: tuple[float, ...],
    repetitions: int,
    estimators: list[str] | None,
    seed: int | None,
    form: str,
    posterior: bool,
    jobs: int | None,
    **reading: Any,
) -> None:
    """Thin the data, and show how each estimator holds up."""
    strata = _described(load_sample(file, example, reading))
    table = gp.thinning_check(
        strata,
        rates,
        repetitions=repetitions,
        estimators=estimators,
        posterior=posterior,
        rng=seed,
        n_jobs=jobs or -1,
    )
    print_table(table, form)


@main.command("cross-validate")
@options.source
@click.option(
    "--covariates",
    "candidates",
    metavar="COLUMNS|FORMULA",
    multiple=True,
    help="A set of covariates to score with each estimator. May be repeated.",
)
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True)
@options.estimators
@options.run
@options.reading
def cross_validate(
    file: Path | None,
    example: str | None,
    candidates: tuple[str, ...],
    folds: int,
    estimators: list[str] | None,
    seed: int | None,
    form: str,
    **reading: Any,
) -> None:
    """Score estimators, by default mrp and gmle, on the outcomes of held-out people."""
    from gmle_ppl.comparison.registry import chosen_estimators

    def with_covariates(estimator: Any, text: str, sample: Any, rng: Any) -> Any:
        return estimator(sample.specify(covariates=covariates_of(text, sample)), rng)

    chosen = chosen_estimators(estimators or ["mrp", "gmle"])
    rows = {
        f"{name}: {text}": partial(with_covariates, estimator, text)
        for name, estimator in chosen.items()
        for text in candidates
    }
    strata = _described(load_sample(file, example, reading))
    print_table(gp.cross_validate(strata, rows or chosen, folds=folds, rng=seed), form)


def _described(sample: Any) -> Any:
    """Print a sample's name and notes on standard error, beside a table that has no heading."""
    from gmle_ppl.report.tables import printable

    for line in (sample.name, *sample.notes):
        click.echo(printable(line), err=True)
    return sample


@main.command()
@click.option("--table", "tables", type=click.IntRange(1, 5), multiple=True, help="[default: all]")
@click.option("--repetitions", type=click.IntRange(1), help="[default: the paper's 50, or 25]")
@options.study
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
        print_table(results, form)
        return
    for number in tables:
        click.echo(f"{TITLES[number]}\n")
        rows = results.loc[number].rename(lambda name: name.split(": ")[-1], level="design")
        print_table(rows.dropna(axis=1, how="all"), form)
        click.echo(f"{FOOTNOTES[number]}\n" if number in FOOTNOTES else "")
    click.echo("gmle_em is the paper's GMLE; gmle is this package's default, which is penalised.")
    click.echo("z is our mean minus the published one, in combined Monte Carlo errors.")
