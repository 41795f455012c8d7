"""The figures of forecasts and scenarios."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hortega.data.units import read_beside
from hortega.figures.panels import (
    Band,
    Layer,
    Line,
    Panel,
    Points,
    Rule,
    draw_panels,
    grouped_points,
)
from hortega.figures.style import with_unit
from hortega.prediction.forecasting import SUBJECTS, Forecast
from hortega.prediction.summaries import percent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from hortega.prediction.scenarios import Scenario


def plot_forecast(forecasts: Sequence[Forecast], method: str, further: Any) -> Figure:
    """Nested bands, the widest first, over the data."""
    first = forecasts[0]
    width = percent(first.level) if method == "quantile" else "mean ± 2 sd"
    bands = [forecast.band(method) for forecast in forecasts]
    others = None if further is None else read_beside(further, first.data).table
    panels = []
    for variable in first.paths:
        layers: list[Layer] = []
        for forecast, band in zip(forecasts, bands, strict=True):
            rows, label = _rows(band, variable), f"{SUBJECTS[forecast.kind]}, {width}"
            faint = forecast.kind != "curve"
            layers.append(Band(rows["time"], rows["lower"], rows["upper"], label, faint=faint))
        layers.append(Line(rows["time"], rows["centre"], "mean" if method == "sd" else "median"))
        layers += _measured(first, variable)
        if others is not None and len(rows := _rows(others, variable)):
            layers.append(
                Points(rows["time"], rows["value"], "not fitted", marker="D", hollow=True)
            )
        panels.append(_panel(first, layers, variable))
    return draw_panels(panels, title=f"Forecast of {first.subject}")


def plot_scenario(scenario: Scenario) -> Figure:
    """A row for each variable: both forecasts, then their difference."""
    width, panels = percent(scenario.treated.level), []

    def banded(rows: pd.DataFrame, centre: str, label: str, colour: int) -> list[Layer]:
        return [
            Band(rows["time"], rows["lower"], rows["upper"], colour=colour),
            Line(
                rows["time"], rows[centre], f"{label}, {width}", colour=colour, dashed=colour == 0
            ),
        ]

    for variable in scenario.differences:
        both = banded(_rows(scenario.untreated.table, variable), "median", "untreated", 0)
        both += banded(_rows(scenario.treated.table, variable), "median", "treated", 1)
        change = banded(_rows(scenario.table, variable), "difference", "treated − untreated", 2)
        panels.append(_panel(scenario.treated, both, variable))
        panels.append(_panel(scenario.treated, [Rule(y=0), *change], variable, "Change in "))
    request = scenario.treated.request
    return draw_panels(
        panels, title=f"Scenario: {request.intervention or request.condition}", columns=2
    )


def _rows(table: pd.DataFrame, variable: str) -> pd.DataFrame:
    return table[table["variable"] == variable].sort_values("time", kind="stable")


def _panel(forecast: Forecast, layers: list[Layer], variable: str, prefix: str = "") -> Panel:
    units = forecast.data.units if forecast.data else {}
    return Panel(
        layers,
        title=prefix + variable,
        xlabel=with_unit("time", units.get("time")),
        ylabel=units.get(variable, ""),
    )


def _measured(forecast: Forecast, variable: str) -> list[Layer]:
    """The data of the forecast's own condition and group."""
    if forecast.data is None:
        return []
    data, request = forecast.data, forecast.request
    rows = _rows(data.table, variable)
    if len(data.conditions) > 1:
        rows = rows[rows["condition"] == request.condition]
    for label in data.labels:
        name = request.group.get(label) if isinstance(request.group, dict) else request.group
        if name is not None and (data.table[label] == str(name)).any():
            rows = rows[rows[label] == str(name)]
    if rows.empty:
        return []
    colouring = next(iter(data.labels), None)
    return grouped_points(
        rows["time"],
        rows["value"],
        rows[colouring] if colouring else None,
        order=list(data.table[colouring].unique()) if colouring else None,
        hollow=rows["censoring"] != "" if "censoring" in rows else False,
    )
