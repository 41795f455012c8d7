"""The layers that the figures of both papers are made of."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

import hortega as ht
from hortega.figures.panels import Band, Layer, Line, Panel, Points, draw_panels, grouped_points
from hortega.microglia.papers import measures
from hortega.microglia.papers.measures import CELLS, Curves
from hortega.report.parts import Picture

DAYS, COUNTS = "days after the stroke", "cells per mm²"


def panel(title: str, *layers: Iterable[Layer], ylabel: str = COUNTS) -> Panel:
    """Counts over days."""
    flat = [layer for some in layers for layer in some]
    return Panel(flat, title=title, xlabel=DAYS, ylabel=ylabel)


def picture(
    name: str, caption: str, panels: Sequence[Panel], columns: int | None = None
) -> Picture:
    """Panels as a figure of the report."""
    return Picture(draw_panels(panels, columns=columns), name, caption, caption)


def lines(curves: Curves, label: str = "", *, dashed: bool = False) -> list[Layer]:
    """Each cell type's curve, in its own colour."""
    return [
        Line(curves.times, curves.mean[cell], f"{cell} {label}".strip(), colour=i, dashed=dashed)
        for i, cell in enumerate(CELLS)
    ]


def bands(curves: Curves, sds: float = 2, until: float = 100) -> list[Layer]:
    """Each cell type's mean, with so many sds on either side."""
    shown, layers = curves.times <= until, list[Layer]()
    for i, cell in enumerate(CELLS):
        times, mean, half = (
            curves.times[shown],
            curves.mean[cell][shown],
            sds * curves.sd[cell][shown],
        )
        layers += [
            Band(times, mean - half, mean + half, colour=i),
            Line(times, mean, cell, colour=i),
        ]
    return layers


def points(
    data: ht.Observations, label: str = "mean", marker: int = 0, hollow: bool = False
) -> list[Layer]:
    """Each cell type's values, in its own colour."""
    means = data.mean()
    return [
        Points(means.index, means[cell], f"{cell} {label}", colour=i, marker=marker, hollow=hollow)
        for i, cell in enumerate(CELLS)
    ]


def held_out() -> list[Layer]:
    """The counts on day 35."""
    return points(measures.day_35(), "on day 35", marker=3)


def over_studies(name: str, caption: str, curves: Curves, means: ht.Observations) -> Picture:
    """Curves over the means, and beside that each over the counts of every study."""
    overview = panel("Means", lines(curves), points(means, hollow=True))
    return picture(name, caption, [overview, *(studies(cell, curves) for cell in CELLS)], 3)


def alike(panels: Sequence[Panel]) -> list[Panel]:
    """The panels on one vertical scale, so that they can be compared."""
    layers = [layer for each in panels for layer in each.layers]
    values = [x.y for x in layers if isinstance(x, Line | Points)]
    values += [edge for x in layers if isinstance(x, Band) for edge in (x.lower, x.upper)]
    low, high = min(np.asarray(x).min() for x in values), max(np.asarray(x).max() for x in values)
    margin = 0.05 * (high - low)
    return [replace(each, ylim=(low - margin, high + margin)) for each in panels]


def studies(cell: str, curves: Curves | None = None) -> Panel:
    """One cell type's counts by study, under a curve."""
    table = measures.counts().table
    rows, order = table[table["variable"] == cell], list(table["study"].unique())
    line = [Line(curves.times, curves.mean[cell], colour="#262626")] if curves else []
    return panel(
        cell, line, grouped_points(rows["time"], rows["value"], rows["study"], order=order)
    )
