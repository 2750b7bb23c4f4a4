"""A format-1 file as today's classes. Its numbers stay as they were, and nothing is refitted."""

from typing import Any

import pandas as pd

from gmle_ppl.baselines.naive import CollapseFit, NaiveFit
from gmle_ppl.comparison.contrast import ARMS
from gmle_ppl.data.strata import Strata
from gmle_ppl.fit import Fit, Groups
from gmle_ppl.saving.format_1.gmle import BandedGMLEFit
from gmle_ppl.saving.format_1.units import Banding, agree, read_sample, require
from gmle_ppl.saving.netcdf import below
from gmle_ppl.saving.results import Classes
from gmle_ppl.saving.values import from_text


def migrate(groups: Groups, classes: Classes) -> Any:
    """Return the comparison or contrast that the groups hold."""
    details = from_text(groups["/"].attrs["details"])
    table = groups["/estimates"].to_dataframe().astype({"remark": str})
    table = table.set_axis(table.index.astype(str))
    shared = {"table": table, **{name: details[name] for name in ("confidence_level", "seed")}}
    if groups["/"].attrs["kind"] == "Contrast":
        treated, control = (migrate(below(groups, arm), classes) for arm in ARMS)
        gaps = treated.table["estimate"] - control.table["estimate"]
        require(agree(table["estimate"], gaps), "the contrast and its arms")
        return classes.contrast(treated=treated, control=control, **shared)

    sample, banding = read_sample(groups["/sample"])
    fits: dict[str, Fit] = {"naive": NaiveFit(sample), "collapse": CollapseFit(sample)}
    for row in ("gmle", "gmle_em"):
        fits[row] = BandedGMLEFit(sample, groups[f"/{row}"], banding, table.loc[row, "remark"])
    if "/trace" in groups:
        from gmle_ppl.saving.format_1.posterior import read_posterior

        fits["posterior"] = read_posterior(sample, below(groups, "trace"), banding)
    _check_table(table, fits)
    parts = (below(groups, f"domain_{number}") for number in range(len(details["domains"])))
    domains = [migrate(part, classes) if part else None for part in parts]
    return classes.comparison(
        sample=sample,
        fits=fits,
        methods={row: row for row in fits},
        separate_domains=dict(zip(details["domains"], domains, strict=True)) or None,
        earlier_facts=_facts(sample, banding),
        **shared,
    )


def _check_table(table: pd.DataFrame, fits: dict[str, Fit]) -> None:
    require(list(table.index) == list(fits), "the table's rows and the fits")
    for row, fit in fits.items():
        again = fit.estimates(fit.sample.target, 1.0)[0]
        require(agree([table.loc[row, "estimate"], fit.estimate], again), f"the table and {row}")


def _facts(sample: Any, banding: Banding) -> dict[str, Any]:
    """The words that were printed with the numbers."""
    if not isinstance(sample, Strata):
        return {"terms": []}
    if sample.size is not None:
        return {"terms": [], "target": "population proportion, sum(N p) / sum(N)"}
    model = sample.model + ", G varying with kappa" * ("size" in banding.cells)
    return {"terms": [], "target": "mean of p over strata", "model": model}
