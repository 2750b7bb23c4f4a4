"""The page's figures, drawn without pyplot and embedded as PNG."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gmle_ppl.comparison.findings import Diagnosis, Findings, quantity_of
from gmle_ppl.report.plots import assumptions, distributions, intervals, posterior, strata
from gmle_ppl.report.plots.sources import looks_of, target_label

# Small enough that the lettering can still be read when the figure fills a phone's width.
_WIDTH, _HEIGHT = 4.8, 3.3
_DOTS_PER_INCH = 170


class Picture(NamedTuple):
    """An image as a data address, with its title and how to read it."""

    title: str
    caption: str
    source: str


def assumption_pictures(findings: Findings) -> Iterator[Picture]:
    """Draw the answer against the odds ratio, and for a contrast against one for each arm."""
    result, tipping = findings.result, findings.tipping
    if tipping is None:
        return
    colour, quantity = looks_of(result)[result.leading]["color"], quantity_of(result)
    ax = assumptions.draw_tipping(result, tipping, colour, _axes())
    if quantity.unit:
        ax.yaxis.set_major_formatter(lambda y, _: f"{round(y * 10**quantity.power, 9):zg}")
        ax.set_ylabel(f"{ax.get_ylabel()},\nin {quantity.unit}")
    caption = "The answer if the unobserved differ from the observed in their own group."
    yield _picture(ax, "Hidden differences", caption)
    if findings.tipping_map is not None and tipping.value is not None:
        table = findings.tipping_map * 10**quantity.power
        ax = assumptions.draw_map(table, tipping.value * 10**quantity.power, colour, _axes(4.2))
        caption = "Each arm gets its own odds ratio. Thin lines give the estimate."
        yield _picture(ax, "Two-way map", caption)


def model_pictures(found: Diagnosis) -> Iterator[Picture]:
    """Draw the data, the fits and the checks of one comparison."""
    sample, looks = found.result.sample, looks_of(found.result)
    caption = "Bubbles count the observed. If the line slopes, the unobserved probably differ too."
    yield _picture(strata.data(sample, ax=_axes()), "The data", caption)
    if found.effects is not None:
        height = min(1.2 + 0.4 * len(found.effects.index.unique("term")), 60)
        caption = "A point is one level of a term, and the outermost are named."
        ax = intervals.effects(found.effects, ax=_axes(height))
        if not sample.binary:
            ax.set_xlabel("effect on the link")
        yield _picture(ax, "Effects", caption)
    if found.mixings:
        # They share scales, but are separate figures so that a phone can stack them.
        axes = [_axes() for _ in found.mixings]
        distributions.draw_mixings(found.mixings, looks, sample, axes)
        caption = "How response and p vary together. G is far less certain than its mean."
        for row, ax in zip(found.mixings, axes, strict=True):
            yield _picture(ax, f"G by {row}", caption)
        caption = "Each raw ratio moves toward those of similar strata, most where K is small."
        ax = strata.draw_shrinkage(sample, found.unit_means, looks, _axes())
        yield _picture(ax, "Shrinkage", caption)
    for check in found.checks:
        if check.table is not None and "observed" in check.table:
            ax = strata.cell_frequencies(check.table, ax=_axes())
            yield _picture(ax, check.name, "Observed frequencies should be near the fitted ones.")
    # ArviZ would double the time that a page takes, so its plots appear only when they can help.
    for row, draws in found.unsettled_draws.items():
        ax = posterior.draw_trace(draws, target_label(found.result), _axes())
        yield _picture(ax, f"Trace of {row}", "The chains should overlap, with no drift.")


def _axes(height: float = _HEIGHT) -> Axes:
    figure = Figure((_WIDTH, height), _DOTS_PER_INCH, layout="constrained")
    return FigureCanvasAgg(figure).figure.add_subplot()


def _picture(ax: Any, title: str, caption: str) -> Picture:
    image = BytesIO()
    ax.figure.savefig(image, format="png", metadata={"Software": None})
    return Picture(title, caption, f"data:image/png;base64,{b64encode(image.getvalue()).decode()}")
