"""Numbers read off each draw of a curve: its peak, its area, and when it overtakes another."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.results import Result
from hortega.prediction.summaries import percent, summarise

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# A grid is fine enough when straight lines miss the curves by less than this share of their range.
GRID_ERROR = 1e-4
FIRST_POINTS, MOST_POINTS, MOST_HALVINGS = 65, 2000, 14


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Quantity(Result):
    """Numbers derived from a forecast, with their uncertainty.

    Attributes:
        draws: Each number's value in each draw; NaN where it has none, or the draw failed.
        probability: The share of the draws that did not fail in which the event happens.
    """

    draws: Mapping[str, Floats]
    probability: float = 1.0
    level: float = 0.95
    remark: str = ""

    @cached_property
    def table(self) -> pd.DataFrame:
        """By quantity: its mean, sd, median and interval, over the draws in which it happens."""
        import pandas as pd

        columns = summarise(np.column_stack(list(self.draws.values())), self.level)
        index = pd.Index(list(self.draws), name="quantity")
        return pd.DataFrame({**columns, "probability": self.probability}, index=index)

    @property
    def headline(self) -> str:
        """Each median with its interval."""
        lines = [
            f"The {name} is {row['median']:.4g} ({percent(self.level)} interval "
            f"{row['lower']:.4g} to {row['upper']:.4g})."
            for name, row in self.table.dropna(subset="median").iterrows()
        ]
        return " ".join([*lines, self.remark]).strip()

    def plot(self) -> Figure:
        """The distribution of each number."""
        from hortega.figures.distributions import draw_distributions

        found = {name: x[np.isfinite(x)] for name, x in self.draws.items()}
        return draw_distributions(found, label="forecast")


def fine_grid(times: Floats, curves: Callable[[Floats], Floats]) -> Floats:
    """Times over the same span between which `curves` (variable, sample, time) are straight.

    Intervals are halved only where they need it, so doses and sharp peaks cost few points.
    """
    grid = np.union1d(
        np.linspace(times[0], times[-1], FIRST_POINTS), times[:: 1 + len(times) // 256]
    )
    for _ in range(MOST_HALVINGS):
        middles = (grid[:-1] + grid[1:]) / 2
        both = np.union1d(grid, middles)
        if len(both) != len(grid) + len(middles):
            break
        values = curves(both)
        with np.errstate(all="ignore"):
            miss = np.abs(values[..., 1::2] - (values[..., :-1:2] + values[..., 2::2]) / 2)
            size = np.ptp(values, axis=2) + 1e-3 * np.abs(values).max(axis=2)
            errors = np.nan_to_num(miss / size[..., None]).max(axis=(0, 1))
        worst = np.argsort(-errors)[: MOST_POINTS - len(grid)]
        worst = worst[errors[worst] > GRID_ERROR]
        if not worst.size:
            break
        grid = np.union1d(grid, middles[worst])
    return grid


def peak(times: Floats, curves: Floats, *, smooth: bool) -> tuple[Floats, Floats]:
    """The greatest value of each curve, and its time."""
    rows, top = np.arange(len(curves)), curves.argmax(axis=1)
    height, when = curves[rows, top], times[top]
    if smooth and len(times) > 2:
        # The slope falls through zero between the middles of the intervals on either side.
        at = np.clip(top, 1, len(times) - 2)
        left, right = times[at] - times[at - 1], times[at + 1] - times[at]
        rise = (curves[rows, at] - curves[rows, at - 1]) / left
        fall = (curves[rows, at] - curves[rows, at + 1]) / right
        with np.errstate(all="ignore"):
            vertex = times[at] - left / 2 + (left + right) / 2 * rise / (rise + fall)
        when = np.where((at == top) & np.isfinite(vertex), vertex, when)
    return height, np.where(np.isnan(height), np.nan, when)


def crossing(times: Floats, lead: Floats, *, smooth: bool) -> Floats:
    """When each curve first turns positive after having been negative; NaN if it never does."""
    ahead = (lead > 0) & np.logical_or.accumulate(lead < 0, axis=1)
    rows, after = np.arange(len(lead)), ahead.argmax(axis=1)
    when = times[after]
    if smooth:
        with np.errstate(all="ignore"):
            share = lead[rows, after] / (lead[rows, after] - lead[rows, after - 1])
            when = when - share * (when - times[after - 1])
    return np.where(ahead[rows, after], when, np.nan)
