"""Figures of named things: bars with intervals, and heat maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hortega.figures import style
from hortega.figures.panels import draw_panels

MOST_NAMES = 40


def draw_bars(
    names: Sequence[object],
    values: ArrayLike | Mapping[str, ArrayLike],
    *,
    intervals: tuple[ArrayLike, ArrayLike]
    | Mapping[str, tuple[ArrayLike, ArrayLike]]
    | None = None,
    xlabel: str = "",
    title: str = "",
    dots: bool = False,
    log: bool = False,
    reference: float | None = None,
) -> style.Canvas:
    """Horizontal bars, the first name on top, or `dots` where zero is no natural base.

    `values` is one array, or several by label; `intervals` holds (lower, upper) to match.
    """
    series = values if isinstance(values, Mapping) else {"": values}
    ranges = intervals if isinstance(intervals, Mapping) else {"": intervals}
    count = min(len(names), MOST_NAMES)
    title = style.first_of(title, count, len(names), "rows")
    figure, (axes,) = style.canvas(height=0.8 + max(count, 2) * (0.12 + 0.11 * len(series)))
    thickness = 0.76 / max(len(series), 1)
    keys: dict[str, Artist] = {}
    for index, (label, numbers) in enumerate(series.items()):
        x = style.drawable(numbers)[:count]
        y = np.arange(count) + (index - (len(series) - 1) / 2) * thickness
        ink = style.colour(index)
        if dots or log:
            marker = style.MARKERS[index % len(style.MARKERS)]
            keys[label] = axes.plot(x, y, color=ink, marker=marker, ls="", ms=6, zorder=3)[0]
        else:
            half = thickness / 2
            boxes = [
                [(0, at - half), (end, at - half), (end, at + half), (0, at + half)]
                for end, at in zip(np.where(np.isfinite(x), x, 0), y, strict=True)
            ]
            keys[label] = bars = axes.add_collection(PolyCollection(boxes, facecolors=ink, lw=0))
            bars.sticky_edges.x.append(0)
        if (bounds := ranges.get(label)) is not None:
            lower, upper = (style.drawable(bound)[:count] for bound in bounds)
            axes.hlines(y, lower, upper, color=ink if dots or log else style.INK, lw=1.3)
    if reference is not None:
        axes.axvline(reference, color=style.GREY, lw=1, ls=":")
    axes.autoscale_view()
    _name_rows(axes, names[:count])
    if log:
        style.use_log_scale(axes, "x")
    style.label_axes(axes, xlabel=xlabel)
    return style.add_header(figure, title, {name: key for name, key in keys.items() if name})


def draw_heat_map(
    values: ArrayLike,
    rows: Sequence[object],
    columns: Sequence[object],
    *,
    label: str = "",
    xlabel: str = "",
    ylabel: str = "",
    title: str = "",
    limits: tuple[float, float] | None = None,
    diverging: bool = False,
) -> style.Canvas:
    """A (row, column) matrix in colour, with its numbers written in where they fit."""
    if not (len(rows) and len(columns)):
        return draw_panels([], title=title)
    title = style.first_of(title, MOST_NAMES, len(rows), "rows")
    rows = rows[:MOST_NAMES]
    cells = np.ma.masked_invalid(style.drawable(values)[:MOST_NAMES])
    known = cells.compressed() if cells.count() else np.zeros(1)
    largest = np.abs(known).max() or 1.0
    low, high = limits or ((-largest, largest) if diverging else (min(known.min(), 0), largest))
    step = max(1, -(-len(columns) // 20))
    names = [style.shorten(name) for name in columns[::step]]
    longest = max(map(len, names), default=0)
    upright = (longest + 1) * len(names) > 55
    height = 1.0 + 0.28 * max(len(rows), 3) + 0.08 * longest * upright
    figure, (axes,) = style.canvas(height=height)
    shades = "RdBu_r" if diverging else "Blues"
    image = axes.imshow(cells, shades, aspect="auto", interpolation="none", vmin=low, vmax=high)
    _name_rows(axes, rows)
    axes.set_xticks(range(0, len(columns), step), names)
    axes.tick_params("x", rotation=90 * upright)
    if len(columns) <= 10 and cells.size <= 120:
        centred: dict[str, Any] = {"ha": "center", "va": "center", "size": style.SMALL_FONT - 1}
        for row, column in np.argwhere(~np.ma.getmaskarray(cells)):
            value = cells[row, column]
            dark = abs(value) > 0.6 * high if diverging else value - low > 0.6 * (high - low)
            text = f"{value:z.2f}" if 0.1 <= largest < 10 else f"{value:.3g}"
            axes.text(column, row, text, color="white" if dark else style.INK, **centred)
    figure.colour_bar = figure.add_axes((0.9, 0.1, 0.02, 0.8))
    bar = figure.colorbar(
        image, cax=figure.colour_bar, ticks=MaxNLocator(4), format=style.PlainNumbers()
    )
    bar.set_label(style.shorten(label), size=style.SMALL_FONT)
    bar.ax.tick_params(labelsize=style.SMALL_FONT)
    style.label_axes(axes, xlabel=xlabel, ylabel=ylabel)
    return style.add_header(figure, title)


def _name_rows(axes: Axes, names: Sequence[object]) -> None:
    axes.set_yticks(range(len(names)), [style.shorten(name) for name in names])
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.tick_params("y", length=0)
