"""A result with several categories, as text and as a page of stacked shares."""

from typing import Any

import numpy as np
import pandas as pd

from gmle_ppl.comparison.checks import decimals, run_checks
from gmle_ppl.comparison.findings import SHARE
from gmle_ppl.report import tables
from gmle_ppl.report.page import render

# Okabe and Ito's colour-blind-safe palette.
_SHADES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")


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
    ordered, shades = result.sample.answers.ordered, list(_SHADES)
    if ordered or count > len(shades):
        shades = list(map(colors.to_hex, colormaps["viridis"].resampled(count)(range(count))))
    outcome = outcome or result.sample.outcome
    named = f"Estimated shares of “{outcome}”" if outcome else "Estimated shares"
    overall = result.table.xs(result.leading, level="estimator")
    domains = order = None
    if first.domains:
        domains = _by_domain(result)
        scores = np.arange(count).clip(max=count if ordered else 1)
        order = np.argsort(domains.xs("estimate", axis=1, level=1).to_numpy() @ scores)
    return render(
        "categories.html",
        result=result,
        title=title or named + (f", by {first.domain_name}" if first.domains else ""),
        shades=shades,
        overall=overall,
        domains=domains,
        order=order,
        places=decimals(overall),
        share=SHARE,
        checks=run_checks(first, refit=False),
    )


def _by_domain(result: Any) -> pd.DataFrame:
    """The leading row, with a row a domain, and columns by category and then by end."""
    parts = [tables.domain_summary(part).lead for part in result.categories.values()]
    return pd.concat(parts, axis=1, keys=list(result.categories))
