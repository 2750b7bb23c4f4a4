"""The report's figures, drawn without pyplot and embedded as PNG."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from operator import itemgetter
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gmle_ppl.comparison.checks import PREDICTION, PRIOR_SENSITIVITY, Check
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.result import Result
from gmle_ppl.report import plots

# Small enough that the lettering can still be read when the figure fills a phone's width.
_SIZE = (4.8, 3.3)
_DOTS_PER_INCH = 170
_MANY_CELLS = 1000


@dataclass(frozen=True)
class Picture:
    """An image as a data address, with its title and how to read it."""

    title: str
    caption: str
    source: str


def headline_pictures(result: Result) -> list[Picture]:
    """Draw the estimates, and the evidence behind their intervals."""
    shown = "The profile likelihood is the best fit that any G gives each value."
    if "posterior" in result.table.index:
        shown += " Where it is flat, the posterior's shape comes from the prior."
    return [
        _picture(plots.estimates, result, "Estimates", "Each estimate with its interval."),
        _picture(plots.uncertainty, result, "What the data can tell", shown),
    ]


def detail_pictures(result: Comparison, checks: Sequence[Check]) -> list[Picture]:
    """Draw the data, the fits and the diagnostics of one sample."""
    floors = None
    if len(result.sample.cells) > _MANY_CELLS:
        floors = np.array([0, 0.05, 0.2, 0.5]) * result.gmle.expect(itemgetter("rate"))
    pictures = [
        _picture(
            plots.data,
            result,
            "The data",
            "Bubbles count the observed. If the line slopes, the unobserved probably differ too.",
        ),
        _picture(
            plots.shrinkage,
            result,
            "Shrinkage",
            "Each raw ratio is pulled toward those of similar strata, most where K is small.",
        ),
        *_mixing_pictures(result),
        _picture(
            plots.cell_frequencies,
            result,
            "Fit of the GMLE",
            "Observed frequencies should be near the fitted ones.",
        ),
        _picture(
            partial(plots.response_floor, min_rates=floors),
            result,
            "Sensitivity to a response floor",
            "The interval if you can assume that nobody responds less than a given amount.",
        ),
    ]
    if (posterior := result.posterior) is None:
        return pictures
    tables = {check.name: check.table for check in checks}
    caption = "Observed frequencies should mostly lie within the 95% predictive ranges."
    pictures.append(_picture(plots.cell_frequencies, tables[PREDICTION], PREDICTION, caption))
    if (priors := tables[PRIOR_SENSITIVITY]) is not None:
        caption = "The posterior, refitted with one part of the prior changed at a time."
        pictures.append(_picture(plots.prior_sensitivity, priors, PRIOR_SENSITIVITY, caption))
    # ArviZ would double the time that a page takes, so its plots appear only when they can help.
    if posterior.converged:
        return pictures
    return [
        *pictures,
        _picture(plots.trace, result, "Trace", "The chains should overlap, with no drift."),
        _picture(plots.rank, result, "Ranks", "The chains should stay within the grey envelope."),
    ]


def _mixing_pictures(result: Comparison) -> list[Picture]:
    # Drawn as a pair to share scales, but on separate figures, so that a phone can stack them.
    with matplotlib.style.context("default"):
        figures = [_new_figure(), _new_figure()]
        plots.mixings(result, ax=[figure.add_subplot() for figure in figures])
        first, second = map(_data_address, figures)
    other = "the paper's recipe" if result.posterior is None else "the posterior"
    return [
        Picture("G by the default GMLE", "The joint distribution of response and p.", first),
        Picture(f"G by {other}", "The same scales. G is far less certain than its mean.", second),
    ]


def _picture(plot: Callable[..., Any], source: object, title: str, caption: str) -> Picture:
    # The caller's own style, perhaps dark or set in TeX, is put aside and then restored.
    with matplotlib.style.context("default"):
        figure = _new_figure()
        plot(source, ax=figure.add_subplot())
        return Picture(title, caption, _data_address(figure))


def _new_figure() -> Figure:
    return FigureCanvasAgg(Figure(_SIZE, _DOTS_PER_INCH, layout="constrained")).figure


def _data_address(figure: Figure) -> str:
    image = BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
