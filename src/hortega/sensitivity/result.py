"""The outcome of a Sobol' analysis, as tables and figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, as_count, as_floats
from hortega.core.errors import InputError
from hortega.core.results import Result
from hortega.model.priors import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = {"total": "total", "first": "first order"}
MOST_LINES = 6


@dataclass(frozen=True)
class Shares:
    """Indices and their 95% half-widths, as (first or total, parameter, output, time)."""

    estimate: Floats
    margin: Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sensitivity(Result):
    """Sobol' indices. `first` is a parameter's share of the variance by itself, and `total`
    includes its interactions; the columns ending in `_low` and `_high` are 95% intervals.

    Attributes:
        ranges: The distribution of each varied parameter.
        not_varied: The parameters left out because their value is 0.
        outputs: The names of the outputs.
        times: The times of the values, or the end of the integrals.
        integrated: Whether integrals were analysed.
        variances: The variance of each (output, time).
        shares: The arrays behind the tables.
        runs: How many times the model was run.
        failed: How many of those runs failed.
    """

    ranges: Mapping[str, Prior]
    not_varied: tuple[str, ...]
    outputs: tuple[str, ...]
    times: Floats
    integrated: bool
    variances: Floats
    shares: Mapping[str, Shares]
    runs: int
    failed: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter, the most influential first: the indices generalized over all outputs."""
        return self._frame("all").sort_values("total", ascending=False, kind="stable")

    @cached_property
    def by_output(self) -> pd.DataFrame:
        """By output and parameter: the indices of each output, generalized over its times."""
        return self._frame("output", output=self.outputs)

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """By time and parameter: the indices at each time, generalized over the outputs."""
        return self._frame("time", time=self._value_times())

    @cached_property
    def by_output_and_time(self) -> pd.DataFrame:
        """By output, time and parameter: the indices of each single value."""
        return self._frame("each", output=self.outputs, time=self._value_times())

    def most_sensitive(self, count: int | None = None, *, share: float = 0.9) -> list[str]:
        """The `count` most influential parameters, or the fewest with `share` of the total indices.

        `model.estimating(names)` then gives a model in which only those are estimated.
        """
        totals = self.table["total"].clip(lower=0).cumsum()
        if count is None:
            fraction = as_floats(share, "share")
            if fraction.ndim or not 0 < fraction <= 1:
                raise InputError(f"share must be above 0 and at most 1, not {share!r}.")
            count = int((totals < fraction * totals.iloc[-1]).sum()) + 1
        return list(self.table.index[: as_count(count, "count")])

    @property
    def headline(self) -> str:
        """Which parameters matter most, and to what."""
        subject = ", ".join(self.outputs[:6]) + (", ..." if len(self.outputs) > 6 else "")
        if self.integrated:
            subject += f" integrated up to t = {self.times[0]:g}"
        elif len(self.times) == 1:
            subject += f" at t = {self.times[0]:g}"
        else:
            subject += f" from t = {self.times[0]:g} to {self.times[-1]:g}"
        leading = self.table["total"][self.most_sensitive()[:8]]
        listed = ", ".join(f"{name} ({total:.2f})" for name, total in leading.items())
        failed = f", of which {self.failed:,} failed" if self.failed else ""
        return (
            f"The parameters that matter most for {subject}, by total Sobol index: {listed}. "
            f"From {self.runs:,} runs{failed}."
        )

    def plot(self) -> Figure:
        """The indices as bars or, for an analysis with `over_time`, as curves."""
        if self.settings["over_time"] and len(self.times) > 1:
            return self.plot_over_time()
        from hortega.figures.charts import draw_bars

        table = self.table
        return draw_bars(
            list(table.index),
            {label: table[kind] for kind, label in KINDS.items()},
            intervals={
                label: (table[f"{k}_low"], table[f"{k}_high"]) for k, label in KINDS.items()
            },
            xlabel="share of the variance (Sobol index, with 95% interval)",
        )

    def plot_over_time(self) -> Figure:
        """For each output, the total indices of the most influential parameters over time."""
        from hortega.figures.panels import Band, Layer, Line, Panel, draw_panels

        times, each = self._value_times(), self.shares["each"]
        peaks = np.nan_to_num(each.estimate[1]).max(axis=(1, 2))
        shown = np.argsort(-peaks, kind="stable")[:MOST_LINES]
        names = list(self.ranges)
        panels = []
        for place, output in enumerate(self.outputs):
            layers: list[Layer] = []
            for colour, which in enumerate(shown):
                total, margin = each.estimate[1, which, place], each.margin[1, which, place]
                layers.append(Band(times, total - margin, total + margin, colour=colour))
                layers.append(
                    Line(times, total, names[which], colour=colour, marked=len(times) < 12)
                )
            panels.append(
                Panel(layers, title=output, xlabel="time", ylabel="total index", ylim=(0, None))
            )
        hidden = f"The {MOST_LINES} of {len(names)} parameters with the highest peaks"
        return draw_panels(panels, title=hidden if len(names) > MOST_LINES else "")

    def _value_times(self) -> Floats:
        if self.integrated:
            raise InputError("Integrals were analysed. For indices in time, pass over_time=True.")
        return self.times

    def _frame(self, pooling: str, **levels: Any) -> pd.DataFrame:
        shares = self.shares[pooling]
        columns: dict[str, Floats] = {}
        for kind, estimate, margin in zip(
            ("first", "total"), shares.estimate, shares.margin, strict=True
        ):
            ends = {"": estimate, "_low": estimate - margin, "_high": estimate + margin}
            columns |= {kind + end: np.moveaxis(x, 0, -1).ravel() for end, x in ends.items()}
        names = pd.Index(list(self.ranges), name="parameter")
        if not levels:
            return pd.DataFrame(columns, names)
        index = pd.MultiIndex.from_product([*levels.values(), names], names=[*levels, "parameter"])
        return pd.DataFrame(columns, index)
