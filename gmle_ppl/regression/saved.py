"""A fitted link as a dataset."""

from typing import TYPE_CHECKING

from gmle_ppl.regression.glmm import LinkFit

if TYPE_CHECKING:
    import xarray as xr


def link_to_dataset(fit: LinkFit) -> "xr.Dataset":
    """Return the coefficients, in the order of `ModelMatrix`, and the terms' spreads."""
    import xarray as xr

    return xr.Dataset(
        {
            "coefficients": ("column", fit.coefficients),
            "spreads": ("term", fit.spreads),
            "wide_spreads": ("term", fit.wide_spreads),
        },
        attrs={"residual_spread": fit.residual_spread, "converged": int(fit.converged)},
    )


def link_from_dataset(dataset: "xr.Dataset") -> LinkFit:
    """Invert `link_to_dataset`."""
    return LinkFit(
        dataset["coefficients"].values,
        dataset["spreads"].values,
        dataset["wide_spreads"].values,
        float(dataset.attrs["residual_spread"]),
        bool(dataset.attrs["converged"]),
    )
