"""What a page is made of. All text is plain, and is escaped when the page is rendered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from hortega.model.model import Model

Tone = Literal["good", "caution", "bad"]


@dataclass(frozen=True)
class Text:
    """A paragraph, with an optional opening in bold. A `tone` sets it apart as a verdict."""

    text: str
    _: KW_ONLY
    lead: str = ""
    tone: Tone | None = None


@dataclass(frozen=True)
class Items:
    """A list of sentences."""

    items: Sequence[str]
    _: KW_ONLY
    numbered: bool = False


@dataclass(frozen=True)
class CodeBlock:
    """Text shown as typed, such as a model or a command."""

    text: str


@dataclass(frozen=True)
class EquationBlock:
    """A model's equations, typeset. With `values`, numbers stand in place of its parameters."""

    model: Model
    _: KW_ONLY
    values: bool = False


class Picture:
    """A figure, shown in the page and saved as figures/`name`.svg and .png.

    `alt` says what the figure shows to a reader who cannot see it.
    """

    def __init__(self, figure: Figure, name: str, caption: str, alt: str) -> None:
        from hortega.figures.style import export

        self.name, self.caption, self.alt = name, caption, alt
        self.svg, self.png = export(figure, "svg"), export(figure, "png")


@dataclass(frozen=True, eq=False)
class TableBlock:
    """Numbers, of which the page shows the first `rows` and `name`.csv holds all, unrounded.

    With no name there is no file, and with `rows=0` there is only the file. `shown` is a
    digest to show in place of the table. `tones` colours cells by their text.
    """

    table: pd.DataFrame
    name: str | None = None
    caption: str = ""
    _: KW_ONLY
    rows: int = 30
    shown: pd.DataFrame | None = None
    tones: Mapping[str, Tone] = field(default_factory=dict)


@dataclass(frozen=True)
class File:
    """Any other file for the folder, such as a model. The page links to it."""

    name: str
    content: str | bytes
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading and what comes under it, further sections included. A string is a paragraph."""

    title: str
    parts: Sequence[Part]


Part = str | Text | Items | CodeBlock | EquationBlock | Picture | TableBlock | File | Section


@dataclass(frozen=True)
class Page:
    """A whole report."""

    title: str
    sections: Sequence[Section]
    subtitle: str = ""


def walk(parts: Sequence[Part]) -> Iterator[Part]:
    """Every part, in reading order."""
    for part in parts:
        yield part
        if isinstance(part, Section):
            yield from walk(part.parts)
