"""From a table as people keep it to Observations."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.errors import DataError, require_known, warn
from hortega.core.storage import PathLike, read_bytes
from hortega.data.observations import Observations, as_names
from hortega.data.reader import layout, roles, times
from hortega.data.reader.assembly import FILL_DOWN, LongTable, assemble
from hortega.data.reader.cells import Notation, clean, decimal_mark
from hortega.data.reader.columns import Column, Times
from hortega.data.reader.delimited import text_sheet
from hortega.data.reader.series import gather_series
from hortega.data.reader.sheets import MOST_BYTES, Sheet, first_mark, frame_sheet
from hortega.data.reader.workbooks import OLD_EXCEL, ZIP, workbook_sheet

Names = str | Iterable[str] | None


def read_data(
    source: PathLike | pd.DataFrame | Mapping[str, Any] | Observations,
    *,
    time: str | None = None,
    time_unit: str | None = None,
    study: str | None = None,
    condition: Names = None,
    variables: Names | Mapping[str, str] = None,
    value: str | None = None,
    labels: Names = None,
    ignore: Names = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    fill_down: bool = False,
) -> Observations:
    """Read measurements over time from a table: long, wide, or with times across the top.

    Most tables need no options. A table with two readings is refused, with the option that
    settles it. A column is named by its header, in any case, or by its number from 1.

    Args:
        source: A CSV, TSV, space-separated or Excel file, a DataFrame, or a dict of columns.
        time: The column of times.
        time_unit: The unit to give times in, and that of bare numbers if the header has none.
        study: The column that names each row's study.
        condition: The column of experimental conditions, or several to combine.
        variables: The variables to keep, or a mapping from them to new names. For a long table
            it may instead be the column that names each row's variable.
        value: In a long table, the column of values.
        labels: Columns that label the rows, although they may look like something else.
        ignore: Columns to leave out.
        sheet: A workbook's sheet, by name or by position from 0.
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of a text file, such as "cp1250".
        fill_down: Whether an empty time or label repeats the one above it.
    """
    hints = roles.Hints(
        time=_text(time),
        study=_text(study),
        condition=_texts(condition),
        variables=dict(
            zip(_texts(variables), _texts(variables.values()), strict=True)
            if isinstance(variables, Mapping)
            else ((name, name) for name in _texts(variables))
        ),
        value=_text(value),
        labels=_texts(labels),
        ignore=_texts(ignore),
    )
    if isinstance(source, Observations):
        if hints != roles.Hints() or time_unit:
            raise DataError("These observations are already read; pass the options with the file.")
        return source
    if decimal is not None:
        require_known(decimal, ".,", "decimal mark")
    if time_unit is not None and times.time_unit(str(time_unit)) is None:
        require_known(time_unit, times.SECONDS, "time unit")
    name = Path(source).name if isinstance(source, str | os.PathLike) else "data"
    remarks = layout.Remarks()
    try:
        cells = _open(source, sheet, encoding, remarks)
        unit = times.time_unit(time_unit or "") or ""
        table, units, origin, headers = _understand(cells, hints, unit, decimal, fill_down, remarks)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    warnings = warn(*(f"{name}: {warning}" for warning in remarks.warnings))
    return Observations(
        table,
        units,
        name=name,
        origin=origin,
        headers=headers,
        notes=tuple(dict.fromkeys(remarks.notes)),
        warnings=warnings,
    )


def _text(hint: Any) -> str | None:
    return None if hint is None else clean(str(hint))


def _texts(hint: Any) -> list[str]:
    return [] if hint is None else [clean(name) for name in as_names(hint)]


def _open(
    source: Any, sheet: str | int | None, encoding: str | None, remarks: layout.Remarks
) -> Sheet:
    if isinstance(source, str | os.PathLike):
        content = read_bytes(source, MOST_BYTES)
        if content.startswith((ZIP, OLD_EXCEL)):
            return workbook_sheet(content, sheet, remarks)
        if sheet is not None:
            raise DataError("sheet= was given, but this is not a workbook.")
        return text_sheet(content, encoding, remarks)
    if isinstance(source, Mapping):
        try:
            source = pd.DataFrame(dict(source))
        except (ValueError, TypeError) as error:
            raise DataError(f"These columns do not make a table: {error}.") from None
    if not isinstance(source, pd.DataFrame):
        raise DataError(f"Give a file's path or a DataFrame, not {type(source).__name__}.")
    return frame_sheet(source)


def _understand(
    sheet: Sheet,
    hints: roles.Hints,
    unit: str,
    decimal: str | None,
    fill_down: bool,
    remarks: layout.Remarks,
) -> tuple[pd.DataFrame, dict[str, str], str | None, dict[str, str]]:
    columns, time = _table(sheet, hints, remarks)
    found = roles.assign_roles(columns, time, hints, remarks)
    if fill_down:
        time = time and time.filled_down()
        found = found.filled_down()
    series = gather_series(found, hints, remarks)
    numbers = [column for column in [time, *found.measured] if column]
    notation = Notation(
        decimal or _decimal_mark(sheet, numbers), decimal is not None, sheet.delimiter == ";"
    )
    long = LongTable(series, notation, remarks)
    clock = _times(long, time, found, notation, unit, remarks)
    names_column = found.variable and roles.matching(
        [found.variable], next(iter(hints.variables), "")
    )
    table, units = assemble(long, clock.values, found, {} if names_column else hints.variables)
    if table.empty:
        raise DataError("The table has no values.")
    headers = {"study": found.study.heading.text} if found.study else {}
    if len(found.conditions) == 1:
        headers["condition"] = found.conditions[0].heading.text
    return table, ({"time": clock.unit} if clock.unit else {}) | units, clock.origin, headers


def _table(
    sheet: Sheet, hints: roles.Hints, remarks: layout.Remarks
) -> tuple[list[Column], Column | None]:
    """The columns without notes, and the time column, which is None if the times are on top."""
    columns, named = layout.read_columns(sheet, hints.time, remarks)
    ignored = [roles.named(columns, name, "ignore") for name in hints.ignore]
    columns = [column for column in columns if column not in ignored]
    if not columns:
        raise DataError("Every column is ignored.")
    time = roles.choose_time(columns, hints)
    if time is None:
        columns = layout.with_times_on_top(columns)
        if not any(column.heading.time for column in columns):
            time = roles.unnamed_time(columns)
    elif any(column.heading.time for column in columns):
        raise DataError(f"Times stand both in column {time.title} and in the header.")
    columns = layout.without_notes(columns, time, sheet, remarks)
    for column in columns:
        if column.place >= named:
            column.refuse(
                column.present,
                "lies beyond the header's last column. Has a separator slipped into a cell, "
                "or is a header missing? A number with a comma needs quotes in a CSV file",
            )
    columns = layout.without_dose_records(columns, remarks)
    if time is None:
        return layout.turned(columns) or (columns, None)
    if (kept := next((c for c in columns if c.place == time.place), None)) is None:
        raise DataError(f"Column {time.title} has no times.")
    return columns, kept


def _decimal_mark(sheet: Sheet, columns: list[Column]) -> str | None:
    """The mark that the first rows prove, or else the rest."""
    rest = (cell for column in columns if not column.numeric for cell in column.distinct[1])
    return first_mark(sheet.head) or decimal_mark(rest)


def _times(
    long: LongTable,
    column: Column | None,
    found: roles.Roles,
    notation: Notation,
    wanted: str,
    remarks: layout.Remarks,
) -> Times:
    """The time of each value."""
    if column is None:
        for one in long.series:
            if not one.heading.time:
                raise DataError(
                    f"Times run across the top, but column {one.column.title} has none. "
                    "Name it in labels= or ignore=."
                )
        written = pd.Series([one.heading.time for one in long.series], dtype=object)
        corners = [c.heading for c in [found.variable, found.study, *found.labels] if c]
        unit = next((h.time_unit for h in corners if h.time_rank is not None), "")
        header = Column(0, replace(long.series[0].heading, text=""), written, across=True)
        clock = header.times(notation, unit, wanted)
        moments = long.of_series(clock.values)
    else:
        if found.time_unit is not None:
            pairs = zip(
                column.text().take(slice(None)),
                found.time_unit.text().take(slice(None)),
                strict=True,
            )
            joined = [f"{time} {unit}" if time else "" for time, unit in pairs]
            column = replace(column, cells=pd.Series(joined, column.cells.index, dtype=object))
        clock = column.times(notation, column.heading.time_unit, wanted)
        column.refuse(np.isnan(clock.values) & long.used, f"gives no time. {FILL_DOWN}")
        moments = long.of_rows(clock.values)
    if clock.note:
        remarks.notes.append(clock.note)
    return clock._replace(values=moments)
