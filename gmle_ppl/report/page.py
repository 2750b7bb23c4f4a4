"""A result as a self-contained HTML page, and as a short fragment for Jupyter."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup

from gmle_ppl._version import __version__
from gmle_ppl.comparison.checks import decimals
from gmle_ppl.comparison.findings import Findings, quantity_of
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.report import prose, tables

_LIBRARIES = ("numpy", "scipy", "numba", "pymc", "arviz")


def render_page(findings: Findings, title: str | None = None, outcome: str | None = None) -> str:
    """Return the report, which loads nothing and runs no script."""
    # Only the full page needs matplotlib.
    import matplotlib.style

    from gmle_ppl.report import figures
    from gmle_ppl.report.plots.sources import looks_of

    result, outcome = findings.result, outcome or prose.outcome_name(findings.result)
    # The caller's own style, perhaps dark or set in TeX, is put aside and then restored.
    with matplotlib.style.context("default"):
        return render(
            "page.html",
            result=result,
            findings=findings,
            title=title or prose.title(result, outcome),
            outcome=outcome,
            figures=figures,
            colours={name: look["color"] for name, look in looks_of(result).items()},
        )


def render_summary(result: Comparison) -> str:
    """Return the heading, estimates, misfit, domains and notes. It draws nothing."""
    return _environment().get_template("summary.html").render(result=result)


def render(template: str, **context: Any) -> str:
    """Return a whole page, which names the versions that wrote it."""
    versions = {"gmle_ppl": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    return _environment().get_template(template).render(versions=versions, **context)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmle_ppl.report"),
        autoescape=True,
        # Every value passes through here, so no template can forget to make it printable.
        finalize=lambda value: value if isinstance(value, Markup) else tables.printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        decimals=decimals,
        domain_summary=tables.domain_summary,
        prose=prose,
        quantity_of=quantity_of,
        scale_for=tables.Scale.spanning,
    )
    environment.filters.update(fixed=tables.fixed, percent=tables.percent, count="{:,}".format)
    environment.tests["known"] = lambda value: value == value
    return environment
