"""A result as a self-contained HTML page, and as a short fragment for Jupyter."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
from markupsafe import Markup

from gmle_ppl._version import __version__
from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.comparison.checks import decimals, run_checks
from gmle_ppl.comparison.result import BaseResult
from gmle_ppl.report import prose, tables
from gmle_ppl.report.text import printable

_LIBRARIES = ("numpy", "scipy", "numba", "pymc", "arviz")


def render_page(
    result: BaseResult, path: FilePath | None = None, tipping_point: float | None = None
) -> str:
    """Return the report, which loads nothing and runs no script, and write it to any `path`.

    `tipping_point` is a value whose tipping point to show. A contrast's default is no effect.
    """
    # Only the full page needs matplotlib.
    from gmle_ppl.report import figures
    from gmle_ppl.report.plots.sources import fits_of, looks_of

    if path is not None:
        check_writable(path)
    ladder = result.shown_ladder
    value = getattr(result, "null_value", None) if tipping_point is None else tipping_point
    # A domain's model, and so its diagnostics, are those of the joint fit.
    joint: Any = result.whole or result
    parts = []
    for name, part in (joint.arms or {"": joint}).items():
        checks, effects = run_checks(part, refit=False), part.effects
        parts.append(
            {
                "name": name,
                "result": part,
                "checks": checks,
                "pictures": figures.diagnostic_pictures(part, checks),
                "effects": effects,
                "effects_picture": None if effects is None else figures.effects_picture(effects),
            }
        )
    page = _render(
        "page.html",
        result=result,
        prose=prose,
        colours={name: look["color"] for name, look in looks_of(result).items()},
        ladder=ladder,
        assumed=[] if ladder is None else figures.assumption_pictures(result, ladder, value),
        tipping=""
        if value is None or (ladder is None and tipping_point is None)
        else prose.tipping(result, value),
        tipping_point=tipping_point,
        parts=parts,
        priors={row.name: row.fit.prior for row in fits_of(parts[0]["result"], "prior")},
        versions={
            "gmle_ppl": __version__,
            "Python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    )
    if path is not None:
        write_atomically(path, page.encode())
    return page


def render_summary(result: BaseResult) -> str:
    """Return the heading, estimates, misfit, domains and notes. It draws nothing."""
    return _render("summary.html", result=result)


def _render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmle_ppl.report"),
        autoescape=True,
        # Every value passes through here, so no template can forget to make it printable.
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        decimals=decimals,
        domain_summary=tables.domain_summary,
        effect_ranges=tables.effect_ranges,
        scale_for=tables.Scale.spanning,
    )
    environment.filters.update(fixed=tables.fixed, percent=tables.percent, count="{:,}".format)
    environment.tests["known"] = lambda value: value == value
    return environment
