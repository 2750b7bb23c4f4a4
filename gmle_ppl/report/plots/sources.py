"""Take from a plot's argument the part that it draws, or say what was expected.

A fit is chosen by what it offers, never by its name or class, so users' own rows are drawn too.
"""

from typing import Any, NamedTuple

import pandas as pd

from gmle_ppl.comparison.result import BaseResult
from gmle_ppl.fit import Fit
from gmle_ppl.report.plots import style

_NEEDS = {
    "mixing": "a row with a mixing distribution, such as the GMLE",
    "identified_range": "a row fitted by the GMLE",
    "trace": "a posterior, which posterior=False leaves out",
    "prior": "a Dirichlet-process posterior, which posterior=False leaves out",
}
_MEASURES = {
    "difference": "treated minus control",
    "ratio": "treated over control",
    "odds_ratio": "odds ratio of treated to control",
}


class Row(NamedTuple):
    """A fit, with the name and the look of its row."""

    name: str
    fit: Any
    look: style.Look


def offers(fit: object, member: str) -> bool:
    """Whether a fit has a member. Unlike ``hasattr``, this does not compute it."""
    if member in ("mixing", "trace", "prior"):
        return getattr(fit, member) is not None
    return member in dir(fit)


def require(source: object, kind: type, expected: str) -> Any:
    """Return `source` if it is of this `kind`."""
    if not isinstance(source, kind):
        raise ValueError(f"this plot needs {expected}; got {type(source).__name__}")
    return source


def require_columns(table: pd.DataFrame, columns: list[str], maker: str) -> None:
    """Refuse a table that lacks some of the `columns` which `maker` gives it."""
    if not set(columns) <= set(table):
        raise ValueError(f"this plot needs a table from {maker}; got the columns {list(table)}")


def result_of(source: object) -> Any:
    """Return a comparison or a contrast."""
    return require(source, BaseResult, "a result of compare or contrast")


def one_sample(source: object) -> Any:
    """Return anything but a contrast."""
    if isinstance(source, BaseResult) and source.arms:
        raise ValueError("this plot needs one arm of a contrast, such as result.treated")
    return source


def looks_of(result: BaseResult) -> dict[str, style.Look]:
    """Return the look of each of a result's rows."""
    return style.looks({name: result.colour(name) for name in result.table.index})


def fits_of(source: object, member: str, *, whole: bool = True) -> list[Row]:
    """Return a comparison's rows that offer a `member`, the leading one first, or a lone fit.

    A domain shares G, chains and effects with the `whole` result.
    """
    if isinstance(source, Fit):
        method = f"{source.kind}_{getattr(source, 'method', '')}"
        name = method if method in style.COLOURS else source.kind or "fit"
        rows = [Row(name, source, style.look(name))]
    else:
        result = require(one_sample(source), BaseResult, "a result of compare, or a fit")
        result = result.whole if whole and result.whole else result
        looks = looks_of(result)
        rows = [Row(n, fit, looks[n]) for n, fit in result.fits.items() if n not in result.failed]
        rows.sort(key=lambda row: row.name != result.leading)
    return [row for row in rows if offers(row.fit, member)]


def first_fit(source: object, member: str) -> Row:
    """Return the first of `fits_of`, or say what is missing."""
    if not (rows := fits_of(source, member)):
        raise ValueError(f"this plot needs {_NEEDS.get(member, 'a row with an estimate')}")
    return rows[0]


def two_fits(source: object, member: str) -> list[Row]:
    """Return the first of `fits_of`, and the one that differs most: sampled if it is not."""
    rows = fits_of(source, member)
    rest = sorted(rows[1:], key=lambda r: offers(r.fit, "trace") == offers(rows[0].fit, "trace"))
    return rows[:1] + rest[:1]


def target_label(source: Any) -> str:
    """Name, for an axis, what a result or a fit estimates."""
    if hasattr(source, "measure"):
        return _MEASURES[source.measure]
    sample = source.sample
    is_population = getattr(sample, "target_name", "") == "population"
    return "population proportion" if is_population else f"mean {sample.parameter}"


def rate_label(sample: Any) -> str:
    """Name, for an axis, the response parameter of a sample."""
    if "invited" in sample.cells:
        return "chance of a response"
    return "expected K" if sample.size is None else "expected K per unit of size"
