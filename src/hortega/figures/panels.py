"""Figures of lines, bands and points, in one panel or several.

    draw_panels([Panel([Band(t, low, high, "95%"), Line(t, median), Points(x, y)], title="cells")])

Layers with the same label share one entry in the legend. A layer's `colour` is an index into the
palette, or a Matplotlib colour.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats
from hortega.figures import style
from hortega.figures.style import drawable

MOST_PANELS = 24
MOST_GROUPS = 12
MOST_POINTS = 20_000
MOST_CURVES = 200
_WIDEST = 8  # how many times the range of the lines and points a band may span
_MANY = 1500  # Above this, marks are stored as pixels, which keeps an SVG file small.


@dataclass(frozen=True)
class Line:
    """A curve or, if `y` is (curve, x), a bundle of thin ones."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    _: KW_ONLY
    colour: int | str = 0
    dashed: bool = False
    marked: bool = False

    def draw(self, axes: Axes) -> Artist:
        x, y = drawable(self.x), drawable(self.y)
        look: dict[str, Any] = {"color": _ink(self.colour), "ls": "--" if self.dashed else "-"}
        if y.ndim == 1:
            marker = "o" if self.marked or len(x) == 1 else ""
            return axes.plot(x, y, lw=1.7, marker=marker, ms=4, **look)[0]
        curves = np.stack(np.broadcast_arrays(x, y[:MOST_CURVES]), axis=-1)
        alpha = float(np.clip(2 / np.sqrt(max(len(curves), 1)), 0.15, 0.8))
        many = curves.size > 20 * _MANY
        axes.add_collection(
            LineCollection(list(curves), lw=0.8, alpha=alpha, rasterized=many, zorder=1.5, **look)
        )
        axes.autoscale_view()
        return Line2D([], [], lw=0.8, **look)


@dataclass(frozen=True)
class Band:
    """The area between two curves. Of two nested bands, make the outer one `faint`."""

    x: ArrayLike
    lower: ArrayLike
    upper: ArrayLike
    label: str = ""
    _: KW_ONLY
    colour: int | str = 0
    faint: bool = False

    def draw(self, axes: Axes) -> Artist:
        x, lower, upper = drawable(self.x), drawable(self.lower), drawable(self.upper)
        alpha = 0.13 if self.faint else 0.3
        if len(x) == 1:
            return axes.vlines(x, lower, upper, color=_ink(self.colour), alpha=alpha, lw=12)
        return axes.fill_between(x, lower, upper, color=_ink(self.colour), alpha=alpha, lw=0)


@dataclass(frozen=True)
class Points:
    """Measurements. `error` is a half-width, or (below, above); `hollow` marks some of them."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    _: KW_ONLY
    colour: int | str = style.INK
    marker: int | str = 0
    error: ArrayLike | None = None
    hollow: ArrayLike = False

    def draw(self, axes: Axes) -> Artist:
        x, y = drawable(self.x), drawable(self.y)
        shown = np.arange(len(x))
        if len(x) > MOST_POINTS:
            shown = np.random.default_rng(0).choice(len(x), MOST_POINTS, replace=False)
            shown = np.append(shown, [np.nan_to_num(y).argmin(), np.nan_to_num(y).argmax()])
        ink, many = _ink(self.colour), len(shown) > _MANY
        if self.error is not None:
            below, above = np.broadcast_to(drawable(self.error), (2, len(x)))
            barred = shown[np.isfinite(below + above)[shown]][:_MANY]
            ends = np.stack([y - below, y + above, np.full(len(x), np.nan)], axis=1)[barred]
            axes.plot(x[barred].repeat(3), ends.ravel(), color=ink, lw=0.8, alpha=0.6)
        marker = self.marker
        look: dict[str, Any] = {
            "marker": marker
            if isinstance(marker, str)
            else style.MARKERS[marker % len(style.MARKERS)],
            "ms": 2 if many else 3 if len(shown) > 150 else 5,
            "alpha": 0.5 if len(shown) > 150 else 0.9,
            "color": ink,
            "ls": "",
            "rasterized": many,
            "zorder": 3,
        }
        hollow = np.broadcast_to(np.asarray(self.hollow, dtype=bool), x.shape)[shown]
        key = axes.plot(x[shown[~hollow]], y[shown[~hollow]], mew=0, **look)[0]
        if hollow.any():
            rings = axes.plot(x[shown[hollow]], y[shown[hollow]], mfc="white", **look)[0]
            return rings if hollow.all() else key
        return key


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A reference line across the panel, at `x` or at `y`."""

    x: float | None = None
    y: float = 0.0
    label: str = ""
    colour: int | str = style.GREY

    def draw(self, axes: Axes) -> Artist:
        look: dict[str, Any] = {"color": _ink(self.colour), "lw": 1, "ls": ":", "zorder": 1}
        return axes.axhline(self.y, **look) if self.x is None else axes.axvline(self.x, **look)


Layer = Line | Band | Points | Rule


@dataclass(frozen=True)
class Panel:
    """One pair of axes. With `log_y=None` the scale is logarithmic if the values call for it."""

    layers: Sequence[Layer]
    _: KW_ONLY
    title: str = ""
    xlabel: str = ""
    ylabel: str = ""
    log_x: bool = False
    log_y: bool | None = False
    ylim: tuple[float | None, float | None] | None = None


def grouped_points(
    x: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None,
    *,
    order: Sequence[str] | None = None,
    error: ArrayLike | None = None,
    hollow: ArrayLike = False,
    label: str = "measured",
) -> list[Layer]:
    """Points with a colour and a marker for each group, unless there are too many to tell apart.

    Give every panel the same `order`, of all the groups, so that each keeps its colour.
    """
    names = np.asarray([] if groups is None else groups, dtype=object)
    order = list(dict.fromkeys(names) if order is None else order)
    if groups is None or len(order) > MOST_GROUPS:
        return [Points(x, y, label, error=error, hollow=hollow)]
    return [
        Points(
            drawable(x)[rows],
            drawable(y)[rows],
            str(name),
            colour=index,
            marker=index,
            error=None if error is None else drawable(error)[..., rows],
            hollow=np.broadcast_to(hollow, rows.shape)[rows],
        )
        for index, name in enumerate(order)
        if (rows := names == name).any()
    ]


def draw_panels(
    panels: Sequence[Panel],
    *,
    title: str = "",
    columns: int | None = None,
    height: float | None = None,
) -> style.Canvas:
    """Draw panels in a grid under one legend. Past `MOST_PANELS`, the title says what is shown."""
    title = style.first_of(title, MOST_PANELS, len(panels), "panels")
    panels = panels[:MOST_PANELS] or [Panel([], title="Nothing to draw")]
    figure, grid = style.canvas(len(panels), columns=columns, height=height)
    keys: dict[str, Artist] = {}
    for panel, axes in zip(panels, grid, strict=True):
        for layer in panel.layers:
            key = layer.draw(axes)
            if layer.label:
                keys.setdefault(layer.label, key)
        style.label_axes(axes, panel.title, panel.xlabel, panel.ylabel)
        if panel.log_x:
            style.use_log_scale(axes, "x")
        if panel.log_y or (panel.log_y is None and _spans_decades(panel)):
            style.use_log_scale(axes, "y")
        elif not panel.ylim:
            _keep_points_readable(panel, axes)
        if panel.ylim:
            axes.set_ylim(*panel.ylim)
    return style.add_header(figure, title, keys)


def _spans_decades(panel: Panel) -> bool:
    """Whether all is positive, and a linear scale would press most of it against the axis."""
    values = _heights(panel)
    return bool(len(values) and values.min() > 0 and values.max() > 300 * np.median(values))


def _keep_points_readable(panel: Panel, axes: Axes) -> None:
    """Let a band that grows without bound run off the panel, and say so."""
    if not any(isinstance(layer, Points) for layer in panel.layers):
        return
    values = _heights(panel)
    bands = [drawable(x) for b in panel.layers if isinstance(b, Band) for x in (b.lower, b.upper)]
    edges, span = np.concatenate([values, *bands]), np.ptp(values) if len(values) > 2 else 0
    if span and np.nanmax(edges) - np.nanmin(edges) > _WIDEST * span:
        bottom = max(np.nanmin(edges), values.min() - span)
        top = min(np.nanmax(edges), values.max() + span)
        axes.set_ylim(bottom - 0.1 * span, top + 0.1 * span)
        note = "band runs off the scale"
        axes.text(0.02, 0.98, note, transform=axes.transAxes, va="top", size=8, color=style.INK)


def _heights(panel: Panel) -> Floats:
    """The values of the lines and points."""
    parts = [
        drawable(layer.y).ravel() for layer in panel.layers if isinstance(layer, Line | Points)
    ]
    values: Floats = np.concatenate([[], *parts])
    return values[np.isfinite(values)]


def _ink(colour: int | str) -> str:
    return colour if isinstance(colour, str) else style.colour(colour)
