"""Take from a plot's argument the part that it draws, or say what was expected."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.gmle.fit import GMLEFit

if TYPE_CHECKING:
    from gmle_ppl.bayes import Posterior

_ROWS = {"anchored": "gmle", "em": "gmle_em", "exact": "gmle_exact"}


def require(source: object, kind: type, expected: str) -> Any:
    """Return `source` if it is of this `kind`."""
    if not isinstance(source, kind):
        hint = "; pass one arm, such as result.treated" if isinstance(source, Contrast) else ""
        raise ValueError(f"this plot needs {expected}; got {type(source).__name__}{hint}")
    return source


def require_columns(table: pd.DataFrame, columns: list[str], maker: str) -> None:
    """Refuse a table that lacks some of the `columns` which `maker` gives it."""
    if not set(columns) <= set(table):
        raise ValueError(f"this plot needs a table from {maker}; got the columns {list(table)}")


def gmle_of(source: object) -> GMLEFit:
    """Return a fit, or a comparison's default GMLE."""
    if isinstance(source, Comparison):
        return source.gmle
    return require(source, GMLEFit, "a result of compare or fit_gmle")


def posterior_of(source: object) -> "Posterior":
    """Return a posterior, or a comparison's."""
    from gmle_ppl.bayes import Posterior

    if isinstance(source, Comparison):
        if source.posterior is None:
            raise ValueError("this plot needs the posterior, which posterior=False left out")
        return source.posterior
    return require(source, Posterior, "a result of compare or fit_dp")


def fits_of(source: object) -> dict[str, Any]:
    """Return a comparison's default GMLE and posterior, or one fit, by the name of its row."""
    if isinstance(source, Comparison):
        fits = {"gmle": source.gmle, "posterior": source.posterior}
        return {name: fit for name, fit in fits.items() if fit is not None}
    if isinstance(source, GMLEFit):
        return {_ROWS[source.method]: source}
    from gmle_ppl.bayes import Posterior

    return {"posterior": require(source, Posterior, "a result of compare, fit_gmle or fit_dp")}


def first_fit(source: object) -> tuple[str, Any]:
    """Return a fit, or a comparison's default GMLE, after the name of its row."""
    return next(iter(fits_of(source).items()))


def target_label(source: Any) -> str:
    """Name, for an axis, what a result or a fit estimates."""
    if isinstance(source, Contrast):
        return "treated minus control"
    sample = source.sample
    return f"mean {sample.target}" if sample.size is None else "population proportion"


def rate_label(sample: Any) -> str:
    """Name, for an axis, the response parameter of a sample."""
    if "invited" in sample.cells:
        return "chance of a response"
    return "expected K" if sample.size is None else "expected K per unit of size"
