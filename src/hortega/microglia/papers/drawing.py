"""The layers that the figures of both papers are made of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import hortega as ht
from hortega.figures.panels import Band, Layer, Line, Panel, Points, draw_panels, grouped_points
from hortega.microglia import study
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
    return Picture(draw_panels(panels, columns=columns), name, caption, caption.partition(". ")[0])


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


def points(data: ht.Observations, label: str = "mean", marker: int = 0) -> list[Layer]:
    """Each cell type's values, in its own colour."""
    means = data.mean()
    return [
        Points(means.index, means[cell], f"{cell} {label}", colour=i, marker=marker)
        for i, cell in enumerate(CELLS)
    ]


def held_out() -> list[Layer]:
    """The counts on day 35."""
    return points(study.validation(), "on day 35", marker=3)


def studies(cell: str, curves: Curves | None = None) -> Panel:
    """One cell type's counts by study, under a curve."""
    table = study.data().table
    rows, order = table[table["variable"] == cell], list(study.studies().index)
    line = [Line(curves.times, curves.mean[cell], colour="#262626")] if curves else []
    return panel(
        cell, line, grouped_points(rows["time"], rows["value"], rows["study"], order=order)
    )
