"""The look that the plots share, set on each Axes so that matplotlib's own settings stay put."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from gmle_ppl._types import FloatArray
from gmle_ppl.comparison.registry import ESTIMATORS
from gmle_ppl.report.tables import printable

COLOURS = {name: estimator.colour for name, estimator in ESTIMATORS.items()}
"""A colour for each estimator, from Okabe and Ito's and Paul Tol's colour-blind-safe palettes."""

type Look = dict[str, Any]

FIGURE_SIZE = (6.0, 3.7)
INK, FAINT = "#222222", "#B8B8B8"
# Markers differ too, for readers of a grey print. The rows that are quoted get the plainest.
_RANKED = sorted(ESTIMATORS.values(), key=lambda estimator: -estimator.precedence)
_MARKERS = dict(zip(dict.fromkeys(each.colour for each in _RANKED), cycle("oDh^sdp<>")))
_OTHER_LOOKS = [("#000000", "P"), ("#44AA99", "X"), ("#332288", "v"), ("#D55E00", "*")]
_LONGEST_LABEL, _WRAPPED_LINE = 42, 26
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(size: tuple[float, float], columns: int = 1) -> Any:
    """Open a pyplot figure. Only this imports pyplot, which chooses a backend."""
    import matplotlib.pyplot as plt

    return plt.subplots(1, columns, figsize=size, layout="constrained")[1]


def prepared(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Return `ax`, or new Axes, with the shared look."""
    if ax is None:
        ax = new_axes(size)
    elif not isinstance(ax, Axes):
        raise ValueError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return ax


def looks(colours: Mapping[str, str | None]) -> dict[str, Look]:
    """Give each row a colour and a marker. One with no colour, or another row's, gets a spare."""
    spare = cycle(_OTHER_LOOKS)
    found: dict[str, Look] = {}
    for name, colour in colours.items():
        is_free = colour is not None and all(look["color"] != colour for look in found.values())
        shade, marker = (colour, _MARKERS.get(str(colour), "o")) if is_free else next(spare)
        found[name] = {"color": shade, "marker": marker}
    return found


def look(estimator: str) -> Look:
    """The colour and marker of an estimator."""
    return looks({estimator: COLOURS.get(estimator)})[estimator]


def label_rows(ax: Axes, labels: Iterable[object], *, wrapped: bool = False) -> None:
    """Name rows 0, 1, ... from the top. The labels are shown as text, never as mathematics."""
    names = [
        "\n".join(wrap(printable(label), _WRAPPED_LINE, max_lines=3)) if wrapped else short(label)
        for label in labels
    ]
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#E8E8E8")


def size_for_rows(rows: int, series: int) -> tuple[float, float]:
    """A figure size that leaves room for each series in each row."""
    return 6.8, min(1.3 + rows * max(0.19, 0.1 * series + 0.06), 200)


def row_offsets(series: int) -> FloatArray:
    """Shifts that set several series side by side within one row."""
    return (np.arange(series) - (series - 1) / 2) * min(0.25, 0.75 / series)


def shade_alternate_rows(ax: Axes, rows: int) -> None:
    """Help the eye to keep each row's series together."""
    for row in range(0, rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", linewidth=0, zorder=0)


def legend_above(ax: Axes, entries: Iterable[tuple[Artist | Any, object]] | None = None) -> None:
    """Put the legend over the Axes, where it hides no data."""
    if entries is None:
        entries = zip(*ax.get_legend_handles_labels(), strict=True)
    handles, labels = zip(*entries, strict=True)
    names = [short(label) for label in labels]
    legend = ax.legend(
        handles,
        names,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(names) if sum(len(name) + 5 for name in names) < 66 else 2,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        columnspacing=1.1,
        handlelength=1.5,
        handletextpad=0.5,
    )
    for text in legend.get_texts():
        text.update(LITERAL)


def log_count_axis(ax: Axes, least: float, most: float) -> None:
    """Give the horizontal axis a log scale that is labelled with plain numbers."""
    ax.set_xscale("log")
    ax.set_xlim(least / 1.6, most * 1.6)
    ax.xaxis.set_major_locator(LogLocator(subs=[1, 3] if most < 300 * least else [1]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def bubble_areas(weights: Any, largest: float = 260.0) -> FloatArray:
    """Marker areas in proportion to the weights, but never too small to see."""
    weights = np.asarray(weights, dtype=float)
    # Among many bubbles, or equal ones, the largest area would only blot the others out.
    scale = min(largest / weights.max(), 12 * largest / weights.sum())
    return np.maximum(scale * weights, 4 if weights.size > 100 else 12)


def short(label: object, longest: int = _LONGEST_LABEL) -> str:
    """A label on one line, cut if it is long."""
    text = printable(label)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
