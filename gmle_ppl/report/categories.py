"""A result with several categories, as text and as a page of stacked shares."""

from typing import Any

import pandas as pd

from gmle_ppl.comparison.checks import decimals, run_checks
from gmle_ppl.comparison.findings import SHARE
from gmle_ppl.report import tables
from gmle_ppl.report.page import render


def categories_text(result: Any) -> str:
    """Return the heading, the table, any misfit, the leading row's domains, and the notes."""
    domains = ""
    if result.first.domains:
        shares = _by_domain(result).xs("estimate", axis=1, level=1)
        name = f"{result.first.domain_name}, by {result.leading}"
        counts = tables.domain_summary(result.first).counts["observations"]
        domains = tables.table_text(pd.concat([counts, shares], axis=1).rename_axis(name))
    return tables.text_around(result, result.first.confidence_level, domains)


def render_categories(result: Any, title: str | None, outcome: str | None) -> str:
    """Return the report, which loads nothing and runs no script."""
    from matplotlib import colormaps, colors

    first, count = result.first, len(result.categories)
    if result.sample.answers.ordered or count > colormaps["tab10"].N:
        shades = colormaps["viridis"].resampled(count)(range(count))
    else:
        shades = colormaps["tab10"](range(count))
    outcome = outcome or result.sample.outcome
    named = f"Estimated shares of “{outcome}”" if outcome else "Estimated shares"
    overall = result.table.xs(result.leading, level="estimator")
    domains = _by_domain(result) if first.domains else None
    return render(
        "categories.html",
        result=result,
        title=title or named + (f", by {first.domain_name}" if first.domains else ""),
        shades=list(map(colors.to_hex, shades)),
        overall=overall,
        domains=domains,
        places=decimals(overall),
        share=SHARE,
        checks=run_checks(first, refit=False),
    )


def _by_domain(result: Any) -> pd.DataFrame:
    """The leading row, with a row a domain, and columns by category and then by end."""
    parts = [tables.domain_summary(part).lead for part in result.categories.values()]
    return pd.concat(parts, axis=1, keys=list(result.categories))
