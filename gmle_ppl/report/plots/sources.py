"""Take from a plot's argument the part that it draws, or say what was expected."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from gmle_ppl.comparison.categories import CategoryComparison
from gmle_ppl.comparison.findings import usable_fits
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.fit import Fit
from gmle_ppl.gmle.fit import GMLEFit
from gmle_ppl.report.plots import style

_NEEDS: dict[str, tuple[Callable[[Fit], bool], str]] = {
    "estimate": (lambda fit: True, "a row with an estimate"),
    "mixing": (lambda fit: fit.mixing is not None, "a row with a G, such as the GMLE"),
    "gmle": (lambda fit: isinstance(fit, GMLEFit), "a row fitted by the GMLE"),
    "effects": (lambda fit: fit.effects() is not None, "a fit with terms, such as keys or size"),
    "trace": (lambda fit: fit.trace is not None, "a posterior, which posterior=False leaves out"),
    "prior": (lambda fit: fit.prior is not None, "the posterior, which posterior=False leaves out"),
}
_MEASURES = {
    "difference": "treated minus control",
    "ratio": "treated over control",
    "odds_ratio": "odds ratio of treated to control",
}


def require(source: object, kind: Any = Comparison, what: str = "compare or contrast") -> Any:
    """Return `source` if it is of this `kind`, which `what` makes."""
    if isinstance(source, CategoryComparison):
        raise ValueError("this plot needs one category, such as result.categories[name]")
    if not isinstance(source, kind):
        raise ValueError(f"this plot needs a result of {what}; got {type(source).__name__}")
    return source


def require_columns(table: pd.DataFrame, columns: list[str], maker: str) -> None:
    """Refuse a table that lacks some of the `columns` which `maker` gives it."""
    if not set(columns) <= set(table):
        raise ValueError(f"this plot needs a table from {maker}; got the columns {list(table)}")


def looks_of(source: object) -> dict[str, style.Look]:
    """Return the look of each of a result's rows, or of a lone fit, by name."""
    if isinstance(source, Fit):
        return {name: style.look(name) for name in fits_of(source)}
    result = require(source)
    return style.looks({name: result.colour(name) for name in result.table.index})


def fits_of(source: object, *, whole: bool = True) -> dict[str, Any]:
    """Return a comparison's fits by row, the leading one first, or a lone fit by its method.

    A domain shares G, chains and effects with the `whole` result.
    """
    if isinstance(source, Fit):
        method = f"gmle_{source.method}" if isinstance(source, GMLEFit) else ""
        return {method if method in style.COLOURS else source.kind or "fit": source}
    result = require(source, Comparison, "compare, or a fit")
    if result.arms:
        raise ValueError("this plot needs one arm of a contrast, such as result.treated")
    return usable_fits(result.whole if whole and result.whole else result)


def first_fit(source: object, need: str) -> tuple[str, Any]:
    """Return the first of `fits_of` that meets a `need`, or say what is missing."""
    meets, words = _NEEDS[need]
    for name, fit in fits_of(source).items():
        if meets(fit):
            return name, fit
    raise ValueError(f"this plot needs {words}")


def target_label(source: Any) -> str:
    """Name, for an axis, what a result or a fit estimates."""
    if not isinstance(source, Fit) and source.arms:
        return _MEASURES[source.measure]
    sample = source.sample
    is_population = sample.units == "strata" and sample.target_name == "population"
    noun = "proportion" if sample.binary else "mean"
    return f"population {noun}" if is_population else f"mean {sample.parameter}"


def rate_label(sample: Any) -> str:
    """Name, for an axis, the parameter "rate" of a sample."""
    if sample.units == "strata" and sample.invited is None:
        return "expected K" if sample.size is None else "expected K per unit of size"
    return "chance of a response" if sample.parameter == "p" else "rate"
