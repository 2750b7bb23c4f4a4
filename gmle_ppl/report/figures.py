"""The report's figures, drawn without pyplot and embedded as PNG. They show only what is held."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gmle_ppl.fit import Check
from gmle_ppl.report import plots
from gmle_ppl.report.plots.sources import fits_of, two_fits

# Small enough that the lettering can still be read when the figure fills a phone's width.
_WIDTH, _HEIGHT = 4.8, 3.3
_DOTS_PER_INCH = 170


@dataclass(frozen=True)
class Picture:
    """An image as a data address, with its title and how to read it."""

    title: str
    caption: str
    source: str


def assumption_pictures(result: Any, ladder: pd.DataFrame, value: float | None) -> list[Picture]:
    """Draw the ladder and, where odds ratios apply, the way to the tipping point `value`."""
    caption = "The less that is assumed, the wider the interval."
    pictures = [_picture(partial(plots.ladder, result, table=ladder), "The ladder", caption)]
    if not hasattr(getattr(result, "treated", result).sample, "observed_share"):
        return pictures
    caption = "The answer if the unobserved differ from the observed in their own group."
    pictures.append(_picture(partial(plots.tipping_point, result, value), "Tipping point", caption))
    if result.arms:
        caption = "Each arm gets its own odds ratio. Thin lines give the estimate."
        draw = partial(plots.tipping_map, result, value)
        pictures.append(_picture(draw, "Two-way map", caption, height=4.2))
    return pictures


def effects_picture(effects: pd.DataFrame) -> Picture:
    """Draw each term's effects."""
    height = 1.2 + 0.4 * len(effects.index.unique("term"))
    caption = "A point is one level of a term, and the outermost are named."
    return _picture(partial(plots.effects, effects), "Effects", caption, height=min(height, 60))


def diagnostic_pictures(result: Any, checks: Sequence[Check]) -> list[Picture]:
    """Draw the data, the fits and the checks of one comparison."""
    caption = "Bubbles count the observed. If the line slopes, the unobserved probably differ too."
    pictures = [_picture(partial(plots.data, result), "The data", caption)]
    if fits_of(result, "mixing"):
        caption = "Each raw ratio is pulled toward those of similar strata, most where K is small."
        pictures.append(_picture(partial(plots.shrinkage, result), "Shrinkage", caption))
    pictures += _mixing_pictures(result)
    caption = "Observed frequencies should be near the fitted ones."
    pictures += [
        _picture(partial(plots.cell_frequencies, check.table), check.name, caption)
        for check in checks
        if check.table is not None and "observed" in check.table
    ]
    # ArviZ would double the time that a page takes, so its plots appear only when they can help.
    for name, fit, _ in fits_of(result, "trace"):
        if not fit.converged:
            caption = "The chains should overlap, with no drift."
            pictures.append(_picture(partial(plots.trace, fit), f"Trace of {name}", caption))
    return pictures


def _mixing_pictures(result: Any) -> list[Picture]:
    if not (rows := two_fits(result, "mixing")):
        return []
    # Drawn as a pair to share scales, but on separate figures, so that a phone can stack them.
    with matplotlib.style.context("default"):
        figures = [_new_figure(_HEIGHT) for _ in rows]
        axes = [figure.add_subplot() for figure in figures]
        if len(rows) > 1:
            plots.mixings(result, ax=axes)
        else:
            plots.mixing(result, ax=axes[0])
        sources = list(map(_data_address, figures))
    captions = [
        "How response and p vary together over the strata.",
        "The same scales. G is far less certain than its mean.",
    ]
    return list(map(Picture, [f"G by {row.name}" for row in rows], captions, sources))


def _picture(
    draw: Callable[..., Any], title: str, caption: str, height: float = _HEIGHT
) -> Picture:
    # The caller's own style, perhaps dark or set in TeX, is put aside and then restored.
    with matplotlib.style.context("default"):
        figure = _new_figure(height)
        draw(ax=figure.add_subplot())
        return Picture(title, caption, _data_address(figure))


def _new_figure(height: float) -> Figure:
    return FigureCanvasAgg(Figure((_WIDTH, height), _DOTS_PER_INCH, layout="constrained")).figure


def _data_address(figure: Figure) -> str:
    image = BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
