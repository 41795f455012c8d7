"""What all results share: where they came from, and how they show themselves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SHOWN_ROWS = 40


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    """An immutable outcome of an analysis, with the seed, settings and warnings behind it."""

    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    @abstractmethod
    def headline(self) -> str:
        """The finding, in a sentence or a few lines of plain text."""

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The main numbers."""

    @abstractmethod
    def plot(self) -> Figure:
        """The main figure."""

    def __repr__(self) -> str:
        table = self.table.to_string(max_rows=SHOWN_ROWS, float_format="{:.4g}".format)
        return "\n".join([self.headline, table, *(f"Warning: {text}" for text in self.warnings)])

    def _repr_html_(self) -> str:
        table = self.table.to_html(max_rows=SHOWN_ROWS, float_format="{:.4g}".format, border=0)
        notes = "".join(f"<p><b>Warning:</b> {escape(text)}</p>" for text in self.warnings)
        headline = f'<p style="white-space: pre-wrap">{escape(self.headline)}</p>'
        # The classes stop notebooks from typesetting a name such as $a_b$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{headline}{table}{notes}</div>'
