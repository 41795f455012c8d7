"""Figures of draws: prior against posterior, and pairs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats
from hortega.figures import style
from hortega.figures.panels import Band, Layer, Line, Panel, Rule, draw_panels

MOST_PAIRS = 8
_BINS = 48


def draw_distributions(
    draws: Mapping[str, ArrayLike],
    priors: Mapping[str, Callable[[Floats], ArrayLike]] | None = None,
    *,
    marks: Mapping[str, float] | None = None,
    label: str = "posterior",
    mark_label: str = "nominal",
    title: str = "",
) -> style.Canvas:
    """The density of each name's draws, over its prior, which is given as a *log* density."""
    panels = []
    for name, values in draws.items():
        scaled, log = _on_best_scale(values)
        low, high = _extent(scaled, margin=0.25)
        edges = np.linspace(low, high, 2 * _BINS + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        x = np.exp(centres) if log else centres
        density = _smooth(np.histogram(scaled, edges)[0] / max(len(scaled), 1) / np.diff(edges))
        layers: list[Layer] = []
        if priors and name in priors:
            with np.errstate(all="ignore"):
                prior = np.exp(priors[name](x)) * (x if log else 1)
            density = np.where(prior == 0, 0, density)
            layers.append(Line(x, prior, "prior", colour=style.GREY, dashed=True))
        layers += [Band(x, 0 * x, density, label), Line(x, density)]
        if marks and name in marks:
            layers.append(Rule(x=marks[name], label=mark_label, colour=1))
        top = 1.25 * float(density.max()) or 1.0
        panels.append(Panel(layers, title=name, log_x=log, ylim=(0, top)))
    figure = draw_panels(panels, title=title, columns=min(max(len(panels), 1), 3), height=1.7)
    for axes in figure.grid:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return figure


def draw_pairs(draws: Mapping[str, ArrayLike], *, title: str = "") -> style.Canvas:
    """The joint density of every two names' draws, darker where there are more.

    All cells are one image on one pair of axes, which draws many times faster than a grid of axes.
    """
    if len(draws) < 2:
        return draw_distributions(draws, title=title)
    title = style.first_of(title, MOST_PAIRS, len(draws), "parameters")
    names = list(draws)[:MOST_PAIRS]
    count = len(names) - 1
    matrix = np.array([style.drawable(draws[name]).ravel() for name in names])
    matrix = matrix[:, np.isfinite(matrix).all(axis=0)]
    shares, ticks = zip(*map(_within_cell, matrix), strict=True)
    image = np.zeros((count, _BINS, count, _BINS))
    figure, (axes,) = style.canvas(height=min(6.6, 2.6 + count))
    for row in range(count):
        for column in range(row + 1):
            pair = shares[row + 1], shares[column]
            counts = np.histogram2d(*pair, bins=_BINS, range=[(0, 1), (0, 1)])[0]
            density = np.apply_along_axis(_smooth, 1, np.apply_along_axis(_smooth, 0, counts))
            image[count - 1 - row, :, column] = (density / (density.max() or 1)) ** 0.6
    axes.imshow(
        np.ma.masked_less(image.reshape(count * _BINS, -1), 0.04),
        "Blues",
        extent=(0, count, 0, count),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    lines = np.arange(1, count + 1)
    axes.hlines(lines, 0, count + 1 - lines, color="#cccccc", lw=0.8, clip_on=False)
    axes.vlines(lines, 0, count + 1 - lines, color="#cccccc", lw=0.8, clip_on=False)
    for axis, order in ((axes.xaxis, range(count)), (axes.yaxis, range(count, 0, -1))):
        marks = {cell + at: text for cell, k in enumerate(order) for at, text in ticks[k].items()}
        axis.set_ticks(list(marks), list(marks.values()))
    axes.tick_params(labelsize=style.SMALL_FONT - 1)
    axes.tick_params("x", rotation=90 * (count > 3))
    look: dict[str, Any] = {"size": style.SMALL_FONT, "weight": "bold", "color": style.INK}
    for cell in range(count):
        # Each name stands on the diagonal: over its column, and beside its row.
        axes.text(cell + 0.06, count - cell + 0.06, style.shorten(names[cell], 24), **look)
    axes.text(count + 0.06, 0.06, style.shorten(names[-1], 11), **look)
    axes.set(xlim=(0, count + max(0.2, count / 5)), ylim=(0, count + 0.06 * (count + 1)))
    axes.spines["left"].set_bounds(0, count)
    axes.spines["bottom"].set_bounds(0, count)
    return style.add_header(figure, title)


def _within_cell(values: Floats) -> tuple[Floats, dict[float, str]]:
    """Draws as shares of a cell's side, and that side's ticks."""
    scaled, log = _on_best_scale(values)
    low, high = _extent(scaled, margin=0.08)
    if log:
        ends = np.exp(low + (high - low) * np.array([0.25, 0.75]))
        numbers = np.array([float(f"{end:.0e}") for end in ends])
    else:
        numbers = np.asarray(MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(low, high))
    places = ((np.log(numbers) if log else numbers) - low) / (high - low)
    labels = style.PlainNumbers().format_ticks(list(numbers))
    ticks = {at: text for at, text in zip(places, labels, strict=True) if 0.08 < at < 0.92}
    return (scaled - low) / (high - low), ticks


def _on_best_scale(values: ArrayLike) -> tuple[Floats, bool]:
    """The finite draws, as logarithms if they are positive and skewed over decades."""
    flat = style.drawable(values).ravel()
    flat = flat[np.isfinite(flat)]
    if len(flat) and flat.min() > 0:
        median, high = np.quantile(flat, [0.5, 0.995])
        if high > 8 * median:
            return np.log(flat), True
    return flat, False


def _extent(values: Floats, margin: float) -> tuple[float, float]:
    low, high = np.quantile(values, [0.002, 0.998]) if len(values) else (0.0, 1.0)
    room = margin * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1.0
    return float(low - room), float(high + room)


def _smooth(counts: Floats) -> Floats:
    return np.convolve(counts, np.array([1, 6, 15, 20, 15, 6, 1]) / 64, mode="same")
