"""The figures of forecasts, of scenarios, and of models over their data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hortega.data.runs import EXACT
from hortega.engine.solver import Solver
from hortega.figures.panels import (
    MOST_GROUPS,
    Band,
    Layer,
    Line,
    Panel,
    Points,
    Rule,
    draw_panels,
    grouped_points,
)
from hortega.figures.style import first_of, with_unit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from hortega.core.arrays import Booleans
    from hortega.data.observations import Observations
    from hortega.model.model import Model
    from hortega.prediction.sources import Request

CURVE_POINTS = 400


def plot_bands(
    bands: Mapping[str, pd.DataFrame],
    centre: str,
    request: Request,
    data: Observations | None,
    further: Observations | None,
    title: str,
) -> Figure:
    """Nested bands by their labels, the widest first, over the data."""
    *_, inner = bands.values()
    panels = []
    for variable in inner["variable"].unique():
        layers: list[Layer] = []
        for label, band in bands.items():
            rows, faint = _rows(band, variable), band is not inner
            layers.append(Band(rows["time"], rows["lower"], rows["upper"], label, faint=faint))
        layers.append(Line(rows["time"], rows["centre"], centre))
        if data is not None:
            layers += _points(data, variable, _asked(data, request), next(iter(data.labels), None))
        if further is not None and len(rows := _rows(further.table, variable)):
            layers.append(
                Points(rows["time"], rows["value"], "not fitted", marker="D", hollow=True)
            )
        panels.append(_panel(data, layers, variable))
    return draw_panels(panels, title=title)


def plot_contrast(
    untreated: pd.DataFrame,
    treated: pd.DataFrame,
    changes: pd.DataFrame,
    width: str,
    data: Observations | None,
    title: str,
) -> Figure:
    """A row for each variable: both forecasts, then their difference."""

    def banded(rows: pd.DataFrame, centre: str, label: str, colour: int) -> list[Layer]:
        return [
            Band(rows["time"], rows["lower"], rows["upper"], colour=colour),
            Line(
                rows["time"], rows[centre], f"{label}, {width}", colour=colour, dashed=colour == 0
            ),
        ]

    panels = []
    for variable in changes["variable"].unique():
        both = banded(_rows(untreated, variable), "median", "untreated", 0)
        both += banded(_rows(treated, variable), "median", "treated", 1)
        change = banded(_rows(changes, variable), "difference", "treated − untreated", 2)
        panels.append(_panel(data, both, variable))
        panels.append(_panel(data, [Rule(y=0), *change], variable, "Change in "))
    return draw_panels(panels, title=title, columns=2)


def plot_models(models: Sequence[Model], data: Observations, title: str) -> Figure:
    """The first model's curve in each condition over the data, and those of the others dashed."""
    runs, first = data.runs, models[0]
    shown = list(runs.condition.items())[:MOST_GROUPS]
    labels = ("best model", "rival models") if models[1:] else ("equations",)
    layers: dict[str, list[Layer]] = {state: [] for state in first.states}
    for colour, (condition, rows) in enumerate(shown):
        for rank, model in enumerate(models):
            start, end = model.start_time, max(runs.times[rows].max(), model.start_time)
            steps = np.arange(start, end + 0.5) if model.discrete else None
            times = np.linspace(start, end, CURVE_POINTS) if steps is None else steps
            solution = Solver(model.under(condition)).solve(times)
            if solution.failed[0] and not rank:
                title = solution.explain(0)
            label = "" if colour else labels[rank > 0]
            for state, curve in zip(model.states, solution.values[:, 0], strict=True):
                layers[state].append(Line(times, curve, label, colour=colour, dashed=rank > 0))
    drawn, by = runs.condition.codes < len(shown), "condition" if data.conditions else None
    panels = [
        _panel(data, [*lines, *_points(data, state, drawn, by, MOST_GROUPS)], state)
        for state, lines in layers.items()
    ]
    return draw_panels(
        panels, title=first_of(title, MOST_GROUPS, len(data.conditions), "conditions")
    )


def _rows(table: pd.DataFrame, variable: str) -> pd.DataFrame:
    return table[table["variable"] == variable].sort_values("time", kind="stable")


def _panel(
    data: Observations | None, layers: list[Layer], variable: str, prefix: str = ""
) -> Panel:
    units = data.units if data else {}
    return Panel(
        layers,
        title=prefix + variable,
        xlabel=with_unit("time", units.get("time")),
        ylabel=units.get(variable, ""),
    )


def _asked(data: Observations, request: Request) -> Booleans:
    """The rows of a request's own condition and group."""
    runs, group, rows = data.runs, request.group, np.ones(len(data), dtype=bool)
    if len(runs.condition.levels) > 1:
        rows &= np.array(runs.condition.levels)[runs.condition.codes] == request.condition
    for label, factor in runs.labels.items():
        name = group.get(label) if isinstance(group, Mapping) else group
        if name is not None and str(name) in factor.levels:
            rows &= factor.codes == factor.levels.index(str(name))
    return rows


def _points(
    data: Observations, variable: str, among: Booleans, by: str | None, most: int | None = None
) -> list[Layer]:
    """A variable's values among some rows, with a colour for each group of a label."""
    runs = data.runs
    rows = among & (data.table["variable"] == variable).to_numpy()
    if not rows.any():
        return []
    factor = runs.factor(by) if by else None
    return grouped_points(
        runs.times[rows],
        runs.values[rows],
        np.array(factor.levels, dtype=object)[factor.codes[rows]] if factor else None,
        order=factor.levels[:most] if factor else None,
        hollow=runs.censoring[rows] != EXACT,
    )
