"""Example data that ship with the package. data/README.md gives their sources."""

from pathlib import Path

import pandas as pd

from gmle_ppl.samples.strata import Strata

__all__ = ["flights", "nhefs", "tel_aviv_style"]

# A wheel holds the folder inside the package; a checkout holds it alongside.
_FOLDERS = (Path(__file__).parent / "data", Path(__file__).parent.parent / "data")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(next(folder for folder in _FOLDERS if folder.is_dir()) / name)


def tel_aviv_style() -> Strata:
    """Return 156 *synthetic* strata made to match the figures in the paper's section 6."""
    table = _read("tel_aviv_style_synthetic.csv")
    return Strata(
        table["successes"],
        table["trials"],
        labels=table["area"],
        name="Tel-Aviv-style home ownership (synthetic)",
    )


def flights() -> Strata:
    """Return New York's 2013 flight numbers (nycflights13, CC0) as strata of Model (i).

    `invited` flights were scheduled, `trials` have a recorded delay, and `successes` arrived at
    least 15 minutes late.
    """
    table = _read("flights_2013.csv")
    return Strata(
        table["successes"],
        table["trials"],
        table["invited"],
        labels=table["carrier"] + table["flight"].astype(str),
        keys={"carrier": table["carrier"]},
        name="Late arrivals by flight number, New York 2013",
    )


def nhefs() -> pd.DataFrame:
    """Return 1,629 smokers from NHEFS (NCHS; Hernan and Robins's extract), one row each.

    "qsmk" marks those who quit, and "death" those who had died by 1992.
    """
    return _read("nhefs.csv")
