"""A figure of a discovered model solved over the data that it came from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hortega.data.observations import Observations
from hortega.engine.solver import Solver
from hortega.figures.panels import Layer, Line, Panel, draw_panels, grouped_points
from hortega.figures.style import with_unit
from hortega.model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_solutions(model: Model, data: Observations) -> Figure:
    """A panel for each variable, with a curve for each condition."""
    table, conditions = data.table, data.conditions[:12]
    start, end = model.start_time, table["time"].max()
    times = np.arange(start, end + 0.5) if model.discrete else np.linspace(start, end, 400)
    solutions = [Solver(model.under(c)).solve(times) for c in conditions or [None]]
    panels = []
    for index, state in enumerate(model.states):
        rows = table[table["variable"] == state]
        layers: list[Layer] = [
            Line(times, found.values[index, 0], "" if conditions else "equations", colour=colour)
            for colour, found in enumerate(solutions)
        ]
        layers += grouped_points(
            rows["time"], rows["value"], rows.get("condition"), order=data.conditions or None
        )
        xlabel, ylabel = (with_unit(name, data.units.get(name)) for name in ("time", state))
        panels.append(Panel(layers, xlabel=xlabel, ylabel=ylabel))
    failures = [found.explain(0) for found in solutions if found.failed[0]]
    return draw_panels(panels, title=failures[0] if failures else "")
