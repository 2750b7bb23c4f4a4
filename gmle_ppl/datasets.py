"""Example data that ship with the package. data/README.md gives their sources."""

from pathlib import Path

import pandas as pd

from gmle_ppl.data.strata import Strata
from gmle_ppl.reading.readers import read_strata

__all__ = ["flights", "flights_by_route", "nhefs", "tel_aviv_style"]

# A wheel holds the folder inside the package; a checkout holds it alongside.
_FOLDERS = (Path(__file__).parent / "examples", Path(__file__).parent.parent / "data")


def _path(name: str) -> Path:
    return next(folder for folder in _FOLDERS if folder.is_dir()) / name


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(_path(name))


def tel_aviv_style() -> Strata:
    """Return 156 *synthetic* strata made to match the figures in the paper's section 6."""
    table = _read("tel_aviv_style_synthetic.csv")
    return Strata(
        table["successes"],
        table["trials"],
        labels=table["area"],
        name="Tel-Aviv-style home ownership (synthetic)",
        outcome="owns their home",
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
        outcome="at least 15 minutes late",
    )


def flights_by_route() -> Strata:
    """Return a simple random sample of 3,000 of New York's 2013 flights (nycflights13, CC0).

    The strata are carrier by "dest" by month, `size` counts all their flights that arrived, and a
    destination's distance is an area predictor. The key "late_in_all" is the truth: how many of a
    stratum's flights were at least 15 minutes late. It is no covariate.
    """
    return read_strata(
        _path("flights_sample.csv"),
        outcome="late",
        strata=["carrier", "dest", "month"],
        frame=_path("flights_frame.csv"),
        size="N",
        areas=_path("flights_destinations.csv"),
    ).replace(name="A sample of New York's flights in 2013", outcome="at least 15 minutes late")


def nhefs() -> pd.DataFrame:
    """Return 1,629 smokers from NHEFS (NCHS; Hernan and Robins's extract), one row each.

    "qsmk" marks those who quit, and "death" those who had died by 1992.
    """
    return _read("nhefs.csv")
