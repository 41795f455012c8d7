"""The look of every figure, and the blank canvas that each starts from.

Figures are laid out from the lengths of their labels. Matplotlib's layout engines measure by
drawing everything an extra time, which would double the cost of a report.
"""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats

# Okabe and Ito's palette, with wine for its yellow, which is faint on white. Groups differ by
# marker as well as by colour, so that they can be told apart in grey print too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "p", "<", ">", "h")
INK = "#262626"
GREY = "#767676"

FONT = 10.0
SMALL_FONT = 9.0
WIDTH = 7.0
DOTS_PER_INCH = 150
LONGEST_LABEL = 36

_CHARACTER = 0.08  # inches, generous for the small font
_LINE = 0.2
_exporting = threading.Lock()


def colour(index: int) -> str:
    """The colour of the index-th series."""
    return COLOURS[index % len(COLOURS)]


def drawable(values: ArrayLike) -> Floats:
    """An array in which what cannot be drawn is NaN, which leaves a gap."""
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    return np.where(np.abs(array) < 1e300, array, np.nan)


def with_unit(name: str, unit: str | None) -> str:
    """An axis label such as "time (days)"."""
    return f"{name} ({unit})" if unit else name


def first_of(title: str, shown: int, total: int, things: str) -> str:
    """A title that owns up to showing only a part, if it does."""
    part = f"the first {shown} of {total} {things}"
    return title if shown >= total else f"{title} ({part})" if title else part.capitalize()


def shorten(text: object, length: int = LONGEST_LABEL) -> str:
    """One printable line. The middle is cut, since similar names tend to differ at an end."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    half = (length - 1) // 2
    return line if len(line) <= length else f"{line[:half]}…{line[-half:]}"


class PlainNumbers(Formatter):
    """Tick labels with as many digits as tell them apart, and no offset or mathtext."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        for digits in range(5, 16):
            labels = [f"{value + 0.0:.{digits}g}" for value in values]
            if len(set(labels)) == len(set(values)):
                break
        tidy = (label.replace("e+", "e").replace("e0", "e") for label in labels)
        return [label.replace("e-0", "e-").replace("-", "−") for label in tidy]


class Canvas(Figure):
    """A Matplotlib figure that lays itself out, shows in a notebook, and keeps all text literal."""

    grid: Sequence[Axes] = ()
    columns = 1
    header = 0.0
    colour_bar: Axes | None = None
    _arranged = False

    def draw(self, renderer: RendererBase) -> None:
        if not self._arranged:
            self._arranged = True
            self._arrange()
            for text in self.findobj(Text):
                text.set_parse_math(False)
                text.set_usetex(False)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return export(self, "png")

    def _arrange(self) -> None:
        width, height = self.get_size_inches()
        rows = math.ceil(len(self.grid) / self.columns)
        across = [_reach(axes.yaxis) for axes in self.grid]
        down = [_reach(axes.xaxis) for axes in self.grid]
        left = max(across) + (0.28 if any(axes.get_ylabel() for axes in self.grid) else 0.05)
        below = max(down) + (0.28 if any(axes.get_xlabel() for axes in self.grid) else 0.05)
        above = 0.32 if any(axes.get_title("left") for axes in self.grid) else 0.1
        cell_width = (width - (1.1 if self.colour_bar else 0.05)) / self.columns
        cell_height = (height - self.header) / rows
        wide = max(cell_width - left - 0.2, 0.3)
        high = max(cell_height - below - above, 0.3)
        for index, axes in enumerate(self.grid):
            row, column = divmod(index, self.columns)
            x, y = column * cell_width + left, (rows - 1 - row) * cell_height + below
            axes.set_position((x / width, y / height, wide / width, high / height))
            axes.yaxis.set_label_coords(-(across[index] + 0.05) / wide, 0.5)
            axes.xaxis.set_label_coords(0.5, -(down[index] + 0.03) / high)
        if self.colour_bar:
            long = min(high, 3)
            box = (1 - 1.1 / width, (below + high - long) / height, 0.14 / width, long / height)
            self.colour_bar.set_position(box)


def canvas(
    count: int = 1, *, columns: int | None = None, height: float | None = None
) -> tuple[Canvas, list[Axes]]:
    """A figure of `count` styled panels, each `height` inches high with its labels."""
    columns = columns or (count if count < 3 else 2 if count <= 6 else 3)
    rows = math.ceil(count / columns)
    height = height or (3.6 if count == 1 else 3.0 if rows == 1 else 2.4)
    figure = Canvas(figsize=(WIDTH, rows * height), facecolor="white")
    figure.set_layout_engine("none")
    FigureCanvasAgg(figure)
    figure.columns = columns
    figure.grid = panels = [figure.add_axes((0.1, 0.1, 0.8, 0.8)) for _ in range(count)]
    for axes in panels:
        for side, spine in axes.spines.items():
            spine.set(visible=side in ("left", "bottom"), edgecolor=GREY)
        axes.tick_params(labelsize=SMALL_FONT, length=3, color=GREY, labelcolor=INK)
        for axis, bins in ((axes.xaxis, (7, 5, 3)[min(columns, 3) - 1]), (axes.yaxis, 5)):
            axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(PlainNumbers())
    return figure, panels


def label_axes(axes: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> None:
    """Name a panel and its axes, cutting what would not fit."""
    room = 76 // getattr(axes.figure, "columns", 1)
    axes.set_title(shorten(title, room - 4), loc="left", y=1.0, size=FONT, weight="bold", color=INK)
    axes.set_xlabel(shorten(xlabel, room), size=FONT, color=INK)
    axes.set_ylabel(shorten(ylabel), size=FONT, color=INK)


def use_log_scale(axes: Axes, which: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, with plain labels. Call it once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    room = 6 if which == "y" else (8, 5, 3)[min(getattr(axes.figure, "columns", 1), 3) - 1]
    if high > 10 * low:
        halves = 2 * math.log10(high / low) <= room
        axis.set_major_locator(LogLocator(subs=(1.0, 3.0) if halves else (1.0,), numticks=room + 1))
    else:
        axis.set_major_locator(MaxNLocator(min(room, 4), steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PlainNumbers())
    axis.set_minor_locator(NullLocator())


def add_header(figure: Canvas, title: str = "", keys: Mapping[str, Artist] | None = None) -> Canvas:
    """Make room above the panels for a title and a legend, and put them there."""
    lines = textwrap.wrap(shorten(title, 200), 70)
    names = [shorten(name, 76) for name in keys or ()]
    widest = max(map(len, names), default=0) * _CHARACTER * 0.9 + 0.55
    columns = max(1, int(WIDTH / widest))
    title_height = 0.24 * len(lines) + 0.05 * bool(lines)
    figure.header = title_height + _LINE * math.ceil(len(names) / columns) + 0.08 * bool(names)
    height = figure.get_figheight() + figure.header
    figure.set_figheight(height)
    if lines:
        figure.text(0.01, 1 - 0.07 / height, "\n".join(lines), va="top", size=FONT + 1, color=INK)
    if keys:
        legend = figure.legend(
            list(keys.values()),
            ["-"] * len(names),
            loc="upper center",
            bbox_to_anchor=(0.5, 1 - title_height / height),
            ncols=columns,
            frameon=False,
            fontsize=SMALL_FONT,
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
            borderaxespad=0.1,
        )
        # Set afterwards, since Matplotlib hides a label that starts with an underscore.
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, color=INK)
    return figure


def export(figure: Figure, kind: Literal["svg", "png"]) -> bytes:
    """The figure as a file's content, the same each time. In SVG, text stays editable text."""
    options: dict[str, Any] = (
        {"metadata": {"Date": None, "Creator": None, "Format": None, "Type": None}}
        if kind == "svg"
        else {"pil_kwargs": {"compress_level": 1}}
    )
    stream = io.BytesIO()
    # Matplotlib offers these only as global settings, hence the lock.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "hortega", "savefig.bbox": None}
    with _exporting, matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(stream, format=kind, dpi=DOTS_PER_INCH, **options)
    return stream.getvalue()


def _reach(axis: Axis) -> float:
    """How many inches an axis's tick labels extend from it."""
    low, high = sorted(axis.get_view_interval())
    places = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(places)
    shown = [label for place, label in zip(places, labels, strict=True) if low <= place <= high]
    length = max(map(len, shown), default=0) * _CHARACTER
    if axis.axes.yaxis is axis:
        return length + 0.1
    turn = math.radians(axis.get_tick_params().get("rotation", 0))
    return length * abs(math.sin(turn)) + 0.25 if shown else 0.05
