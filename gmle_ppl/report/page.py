"""A result as a self-contained HTML page, and as a short fragment for Jupyter."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from gmle_ppl import __version__
from gmle_ppl.comparison.checks import decimals, run_checks
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.comparison.result import Result
from gmle_ppl.report import prose
from gmle_ppl.saving.atomic import FilePath, check_writable, write_atomically

_LIBRARIES = ("numpy", "scipy", "numba", "pymc", "arviz")


def render_page(result: Result, path: FilePath | None = None) -> str:
    """Return the report, which loads nothing and runs no script, and write it to any `path`."""
    # Only the full page needs matplotlib.
    from gmle_ppl.report import figures, plots

    if not isinstance(result, Comparison | Contrast):
        raise ValueError(f"expected a result of compare or contrast; got {type(result).__name__}")
    if path is not None:
        check_writable(path)
    samples = result.arms if isinstance(result, Contrast) else {"": result}
    sections = []
    for name, part in samples.items():
        checks = run_checks(part)
        pictures = figures.detail_pictures(part, checks)
        sections.append({"name": name, "result": part, "checks": checks, "pictures": pictures})
    posterior = next(iter(samples.values())).posterior
    page = _render(
        "page.html",
        result=result,
        findings=prose.findings(result),
        assumptions=prose.assumptions(result),
        methods=prose.METHODS,
        colours=plots.COLOURS,
        headline=figures.headline_pictures(result),
        sections=sections,
        prior=None if posterior is None else posterior.prior,
        versions={
            "gmle_ppl": __version__,
            "Python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    )
    if path is not None:
        write_atomically(path, page.encode())
    return page


def render_summary(result: Result) -> str:
    """Return the heading, estimates, notes and domains. It draws nothing, so it is instant."""
    return _render("summary.html", result=result)


def _render(template: str, **context: Any) -> str:
    text = _environment().get_template(template).render(**context)
    # A file name can hold bytes that are not text, and UTF-8 has no way to write those.
    return text.encode(errors="replace").decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmle_ppl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["decimals"] = decimals
    environment.filters["fixed"] = lambda value, places: f"{value:z.{places}f}"
    environment.filters["count"] = lambda value: f"{value:,}"
    environment.filters["percent"] = lambda share: f"{100 * share:g}%"
    return environment
