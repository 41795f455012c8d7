"""The figure of a table of observations."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from hortega.figures.panels import MOST_GROUPS, MOST_PANELS, Panel, draw_panels, grouped_points
from hortega.figures.style import with_unit


def plot_observations(
    table: pd.DataFrame, units: Mapping[str, str], labels: Sequence[str]
) -> Figure:
    """A panel per variable, coloured by the first grouping that a legend can hold."""
    groupings = [column for column in ("condition", *labels) if column in table]
    by = next((column for column in groupings if 1 < table[column].nunique() <= MOST_GROUPS), None)
    order = list(table[by].unique()) if by else None
    panels = [
        Panel(
            grouped_points(
                rows["time"],
                rows["value"],
                rows[by] if by else None,
                order=order,
                error=rows.get("sd"),
                hollow=rows["censoring"] != "" if "censoring" in rows else False,
            )
            if place < MOST_PANELS
            else [],
            xlabel=with_unit("time", units.get("time")),
            ylabel=with_unit(str(variable), units.get(str(variable))),
            log_y=None,
        )
        for place, (variable, rows) in enumerate(table.groupby("variable", sort=False))
    ]
    marks = {"sd": "Bars are ± one sd.", "censoring": "Hollow points are limits."}
    return draw_panels(panels, title=" ".join(text for key, text in marks.items() if key in table))
