"""The figure of a table of observations."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hortega.data.runs import EXACT, Runs
from hortega.figures.panels import MOST_GROUPS, MOST_PANELS, Panel, draw_panels, grouped_points
from hortega.figures.style import with_unit


def plot_observations(runs: Runs) -> Figure:
    """A panel per variable, coloured by the first grouping that a legend can hold."""
    groupings = map(runs.factor, ("condition", *runs.labels))
    by = next((factor for factor in groupings if 1 < len(factor.levels) <= MOST_GROUPS), None)
    order: Any = list(by.levels) if by else None
    has_sd, is_limit = np.isfinite(runs.sd).any(), runs.censoring != EXACT
    panels = [
        Panel(
            grouped_points(
                runs.times[rows],
                runs.values[rows],
                np.array(order, dtype=object)[by.codes[rows]] if by else None,
                order=order,
                error=runs.sd[rows] if has_sd else None,
                hollow=is_limit[rows],
            )
            if place < MOST_PANELS
            else [],
            xlabel=with_unit("time", runs.units.get("time")),
            ylabel=with_unit(variable, runs.units.get(variable)),
            log_y=None,
        )
        for place, (variable, rows) in enumerate(runs.variable.items())
    ]
    marks = {"Bars are ± one sd.": has_sd, "Hollow points are limits.": is_limit.any()}
    return draw_panels(panels, title=" ".join(text for text, shown in marks.items() if shown))
