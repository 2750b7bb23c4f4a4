"""Print a result, and write its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import click

from gmle_ppl.atomic import check_writable
from gmle_ppl.progress import progress_bar

_CATEGORIES = ("categorical", "ordinal")


@dataclass(frozen=True)
class Output:
    """What a command was asked to give."""

    form: str
    report: Path | None
    title: str | None
    outcome_label: str | None
    leading: str | None
    save: Path | None
    ladder: bool
    tipping_point: float | None
    difference: tuple[tuple[str, str], ...]
    differences: bool
    domain_measure: str
    ranks: bool
    lead: tuple[tuple[str, str], ...]
    arm: str = "both"

    def check(self, inputs: Sequence[Path], choices: Mapping[str, Any], family: str | None) -> None:
        """Refuse, before any long work, what cannot be given or would destroy a file."""
        from gmle_ppl.comparison.registry import ESTIMATORS

        if self.leading not in (None, *(rows := list(choices["estimators"] or ESTIMATORS))):
            raise click.UsageError(f"--leading must be among {rows}; got {self.leading!r}")
        if (self.difference or self.differences or self.ranks) and not choices["by"]:
            raise click.UsageError("--difference, --differences and --ranks need --by")
        if self.domain_measure != "difference" and not (self.difference or self.differences):
            raise click.UsageError("--domain-measure needs --difference or --differences")
        if self.lead and family not in _CATEGORIES:
            raise click.UsageError("--lead needs --family categorical or ordinal")
        if self.tipping_point is not None and family == "normal":
            raise click.UsageError("--tipping-point has no meaning for --family normal")
        taken = {path.resolve() for path in inputs}
        for path in filter(None, (self.report, self.save)):
            if path.resolve() in taken:
                raise click.UsageError(f"{path} is already an input or an output of this command")
            taken.add(check_writable(path))
        if self.report is None and (self.title or self.outcome_label):
            raise click.UsageError("--title and --outcome-label need --report")
        if self.tipping_point is not None and not isfinite(self.tipping_point):
            raise click.UsageError("--tipping-point needs a finite number")

    def deliver(self, result: Any) -> None:
        """Print the result, and write its files even if nobody is reading."""
        result = result.led_by(self.leading)
        wanted = self.ladder or self.tipping_point is not None
        with progress_bar("Varying the assumptions", None, enabled=wanted):
            several = result.sample.family_name in _CATEGORIES
            analyses = self._by_category(result) if several else self._analyses(result)
        try:
            self._print(result, analyses)
        finally:
            if self.save is not None:
                result.save(self.save)
            if self.report is not None:
                words: dict[str, Any] = {"title": self.title, "outcome": self.outcome_label}
                words |= {} if several else {"tipping_point": self.tipping_point}
                result.to_html(self.report, **words)

    def _by_category(self, result: Any) -> dict[str, tuple[str, Any]]:
        """Return each category's `_analyses` in shared tables, and any leads."""
        import pandas as pd

        parts, labels = result.categories, {str(label): label for label in result.categories}
        each = [self._analyses(part) for part in parts.values()]
        analyses = {
            key: (title, pd.concat([own[key][1] for own in each], keys=labels, names=["category"]))
            for key, (title, _) in each[0].items()
        }
        if self.lead:
            tables = {
                (a, b): parts.difference(labels.get(a, a), labels.get(b, b)).full_table
                for a, b in self.lead
            }
            table = pd.concat(tables, names=["category", "less"])
            analyses["lead"] = "One category's share less another's", table
        return analyses

    def _analyses(self, result: Any) -> dict[str, tuple[str, Any]]:
        """Return each table that was asked for, with its title, by its key in JSON."""
        import pandas as pd

        row, analyses = result.leading, {}
        if self.ladder:
            analyses["ladder"] = f"The {row} row under each assumption", result.ladder()
            if result.domains:
                analyses["domain_ladder"] = "The same in each domain", result.domain_ladder()
        if (value := self.tipping_point) is not None:
            arm = {} if self.arm == "both" else {"arm": self.arm}
            point = result.tipping_point(value, **arm)
            ratios = {"estimate": point.estimate, "low": point.low, "high": point.high}
            analyses["tipping_point"] = (
                f"The odds ratio at which the {row} row, or its interval's end, gives the value",
                pd.DataFrame(ratios, pd.Index([value], name="value")),
            )
            if result.domains:
                points = result.domain_tipping_points(value, **arm)
                analyses["domain_tipping_points"] = "The same in each domain", points
        return analyses | self._between_domains(result)

    def _between_domains(self, result: Any) -> dict[str, tuple[str, Any]]:
        import pandas as pd

        domains, measure, analyses = result.domains, self.domain_measure, {}
        words, labels = measure.replace("_", " "), {str(label): label for label in domains}
        if self.difference:
            tables = {
                (a, b): domains.difference(labels.get(a, a), labels.get(b, b), measure=measure)
                for a, b in self.difference
            }
            table = pd.concat(tables, names=["domain", "against"])
            analyses["difference"] = f"The {words} of one domain against another", table
        if self.differences:
            title = f"The {words} of each domain against the whole, by the {result.leading} row"
            analyses["differences"] = title, domains.differences(measure=measure)
        if self.ranks:
            title = f"The domains' ranks by the {result.leading} row; 1 is the highest"
            analyses["ranks"] = title, domains.ranks().sort_values("rank", kind="stable")
        return analyses

    def _print(self, result: Any, analyses: dict[str, tuple[str, Any]]) -> None:
        from gmle_ppl.comparison.checks import decimals
        from gmle_ppl.comparison.result import strict_json
        from gmle_ppl.report.tables import printable, table_text

        if self.form == "json":
            tables = {key: _records(table) for key, (_, table) in analyses.items()}
            click.echo(strict_json(result.to_dict() | tables))
        else:
            # CSV has no place for what is not in its one table, and that must not be lost.
            aside = self.form == "csv"
            for line in (*result.heading, *result.misfits, *result.notes) * aside:
                click.echo(printable(line), err=True)
            click.echo((result.to_csv() if aside else repr(result)).rstrip("\n"))
            for title, table in analyses.values():
                click.echo(f"\n{title}:\n\n{table_text(table, decimals(result.table))}", err=aside)
        if not result.converged:
            click.echo("Warning: a diagnostic failed; see the remarks.", err=True)


def print_table(table: Any, form: str) -> None:
    """Print a data frame as a table, JSON or CSV."""
    from gmle_ppl.report.tables import safe_csv, table_text

    if form == "json":
        click.echo(table.reset_index().to_json(orient="records", indent=2))
    else:
        click.echo((table_text(table) if form == "table" else safe_csv(table)).rstrip("\n"))


def _records(table: Any) -> list[dict[str, Any]]:
    """Return a table's rows. Infinity is the text "inf", since null would mean no answer."""
    flat = table.reset_index()
    if "domain" in flat:
        flat["domain"] = flat["domain"].map(str)
    plain = flat.astype(object).where(flat.notna(), None)
    return plain.replace(float("inf"), "inf").to_dict("records")
