"""The cells of a text file, a workbook or a DataFrame, before any meaning is given to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.errors import DataError
from hortega.data.reader.cells import Cell, are_clean, decimal_mark
from hortega.data.reader.columns import as_cell

MOST_BYTES = 500_000_000
MOST_ROWS = 10_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 100_000_000
HEAD_ROWS = 100

Rows = list[list[Cell]]


@dataclass(frozen=True)
class Sheet:
    """A grid of cells.

    Attributes:
        head: The first rows, in which the header is looked for. They may differ in length.
        body: Gives the rows from a position on, indexed by row number, with columns numbered
            from 0.
        delimiter: What separates the cells of a text file. A space stands for any number of them.
        header_rows: How many rows are the header, where that is known.
    """

    head: Rows
    body: Callable[[int], pd.DataFrame]
    delimiter: str = ""
    header_rows: int | None = None


def require_size(rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    sizes = {"rows": (rows, MOST_ROWS), "columns": (columns, MOST_COLUMNS)}
    for kind, (size, limit) in (sizes | {"cells": (rows * columns, MOST_CELLS)}).items():
        if size > limit:
            raise DataError(f"The table has {size:,} {kind}, over the limit of {limit:,}.")


def head_of(rows: Sequence[Sequence[Any]]) -> Rows:
    """The first rows, as clean cells."""
    require_size(1, max(map(len, rows[:HEAD_ROWS]), default=0))
    head = map(list, rows[:HEAD_ROWS])
    return [row if are_clean(row) else [as_cell(cell) for cell in row] for row in head]


def first_mark(head: Rows) -> str | None:
    """The decimal mark that the top left corner of a table proves."""
    return decimal_mark(cell for row in head for cell in row[:50])


def frame_of(rows: Sequence[Sequence[Any]], start: int) -> pd.DataFrame:
    """Rows that stand from position `start` on in their file, with short ones padded."""
    width = max(map(len, rows), default=0)
    require_size(len(rows), width)
    padded = [row if len(row) == width else [*row, *[""] * (width - len(row))] for row in rows]
    return pd.DataFrame(padded, index=range(start + 1, start + 1 + len(rows)), dtype=object)


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """A DataFrame. Messages number its rows by its index if that is whole numbers, else from 0."""
    require_size(*frame.shape)
    levels = frame.columns.nlevels
    names: list[Any] = [name if levels > 1 else (name,) for name in frame.columns]
    columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
    index = frame.index
    if index.name != "row" and not (isinstance(index, pd.RangeIndex) and index.name is None):
        names[:0] = [(*[""] * (levels - 1), name) for name in index.names]
        columns[:0] = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    numbered = index.dtype.kind in "iu" and index.name in (None, "row")
    rows = index if numbered else pd.RangeIndex(len(frame))
    cells = {place: _hashable(column).array for place, column in enumerate(columns)}
    body = pd.DataFrame(cells, index=rows, copy=False)
    head = head_of([*zip(*names, strict=True), *body.head(HEAD_ROWS).astype(object).to_numpy()])
    return Sheet(head, lambda start: body.iloc[start - levels :], header_rows=levels)


def _hashable(column: pd.Series[Any]) -> pd.Series[Any]:
    """A column of objects as plain cells, so that True is not taken for 1 nor a list met later."""
    if column.dtype != np.dtype(object) or pd.api.types.infer_dtype(column) == "string":
        return column
    return pd.Series([as_cell(cell) for cell in column], dtype=object)
