"""Finding the table in a sheet: its header, its columns, and the titles and notes around it."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans
from hortega.core.errors import DataError
from hortega.data.reader.cells import Cell, Notation, as_text, is_measurement, is_missing, is_number
from hortega.data.reader.columns import Column
from hortega.data.reader.headings import Heading, fold, read_heading, split_time, spreads_named
from hortega.data.reader.sheets import HEAD_ROWS, Rows, Sheet
from hortega.data.reader.times import has_time_unit, is_time, time_unit
from hortega.data.reader.words import CONTROL, DOSE_RECORD, SUMMARY, TOTAL, VARIABLE, is_label_name

MOST_NOTE_ROWS = 200
_NOTE = re.compile(r"(?i)(notes?|sources?|legend|abbreviations?)\b|[*†‡]|#\D")
_UNIT = re.compile(r"[(\[].*[)\]]|%|.*\w/\w.*|.*[²³µμ°].*|\w?[mnpk]?[gLlM]|a\.?u\.?|cells|mm3?")


@dataclass
class Remarks:
    """What reading decided (`notes`), and what it left out that may have mattered (`warnings`).

    `spreads` holds what the titles and notes around the table say of ±: "sd", "sem" or both.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    spreads: set[str] = field(default_factory=set)

    def heed(self, row: list[Cell]) -> None:
        """Learn from a title or a note, such as "Values are means ± SEM"."""
        self.spreads |= spreads_named(" ".join(filter(None, map(as_text, row))))

    def left_out(self, rows: list[int], cause: str, *, serious: bool) -> None:
        """Record that rows are not part of the observations."""
        if rows:
            more = f" and {len(rows) - 8:,} more" if len(rows) > 8 else ""
            listed = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:8]))}{more}"
            (self.warnings if serious else self.notes).append(f"Left out {listed}: {cause}.")


def find_header(head: Rows, time: str | None = None) -> int | None:
    """The position of the row that names the time, or else of the first that spans the table."""
    filled = [_count(row) for row in head]
    candidates = [at for at, count in enumerate(filled) if count > 1 and any(filled[at + 1 :])]
    best: tuple[int, bool, int] | None = None
    for at in candidates:
        row = head[at]
        if _heads_times(head, at, time):
            rank = (filled[at], not any(as_text(cell)[:1].isdigit() for cell in row), -at)
            best = max(best or rank, rank)
        elif best and filled[at] * 2 >= best[0] and _is_data(row) and not _is_pair(row):
            break
    if best:
        return -best[2]
    widths = [filled[at] for at, row in enumerate(head) if filled[at] > 1 and _is_data(row)]
    if not widths:
        return None
    usual = Counter(widths).most_common(1)[0][0]
    for at in candidates:
        below = head[at + 1] if any(map(is_measurement, head[at + 1])) else []
        if filled[at] >= usual or (filled[at] == usual - 1 and below):
            return at
    return None


def read_columns(sheet: Sheet, time: str | None, remarks: Remarks) -> tuple[list[Column], int]:
    """The columns that have any cell filled, without empty rows, and the header's width."""
    head = sheet.head
    if not any(map(_count, head)):
        raise DataError("The table is empty.")
    at = find_header(head, time) if sheet.header_rows is None else sheet.header_rows - 1
    if at is None:
        raise DataError(
            f"No table was found in the first {HEAD_ROWS} rows. It needs a header that names at "
            "least two columns, such as 'time' and a variable, and rows of numbers below it."
        )
    first, last = _header_rows(head, at, fixed=sheet.header_rows is not None)
    headings = _headings([row for row in head[first : last + 1] if _count(row)], remarks)
    above = [place for place in range(first) if _count(head[place])]
    for place in above:
        remarks.heed(head[place])
    serious = any(sum(map(is_number, head[place])) > 1 for place in above)
    remarks.left_out([place + 1 for place in above], "above the header", serious=serious)

    body = sheet.body(last + 1)
    width = len(headings)
    headings += [Heading("")] * (body.shape[1] - len(headings))
    columns = [Column(place, headings[place], body[place]) for place in range(body.shape[1])]
    columns = _only(columns, np.logical_or.reduce([c.present for c in columns]), remarks)
    if not columns:
        raise DataError("The table has a header, but no rows below it.")
    return columns, width


def without_notes(
    columns: list[Column], time: Column | None, sheet: Sheet, remarks: Remarks
) -> list[Column]:
    """The columns without notes or totals below the table, or comments within it."""
    if sheet.header_rows is not None:
        return columns
    rows = columns[0].cells.index
    notes = []
    for row in range(len(rows) - 1, max(len(rows) - 1 - MOST_NOTE_ROWS, 0), -1):
        if not _is_note(columns, time, row, spaced=sheet.delimiter == " "):
            break
        notes.append(row)
    if not (first := columns[0]).numeric and first.heading.key != "variable":
        codes, distinct = first.distinct
        if comments := [p for p, cell in enumerate(distinct) if str(cell)[:2] == "# "]:
            notes += np.flatnonzero(np.isin(codes, comments))[:MOST_NOTE_ROWS].tolist()
    for row in notes:
        remarks.heed([column.cell(row) for column in columns if not column.numeric])
    keep = np.ones(len(rows), dtype=bool)
    keep[notes] = False
    numbered = {row for row in notes if any(is_measurement(c.cell(row)) for c in columns)}
    remarks.left_out(sorted(rows[row] for row in {*notes} - numbered), "notes", serious=False)
    remarks.left_out(sorted(rows[row] for row in numbered), "totals or notes", serious=True)
    return _only(columns, keep, remarks)


def _is_note(columns: list[Column], time: Column | None, row: int, *, spaced: bool) -> bool:
    """Whether a row at the foot of a table is a note or a total. If in doubt, it is data."""
    filled = [column for column in columns if column.present[row]]
    cells = [column.cell(row) for column in filled] or [""]
    opening, numbers = as_text(cells[0]), sum(map(is_measurement, cells))
    prose = numbers * 2 < len(cells)
    if time is not None and not is_time(time.cell(row)):
        apart = (np.diff(time.cells.index[max(row - 10, 0) : row + 1]) > 1).any()
        if SUMMARY.fullmatch(fold(opening)) or _NOTE.match(opening) or (prose and apart):
            return True
    elif TOTAL.fullmatch(fold(opening)):
        # A variable may be called "total", and a group too if it has other rows.
        codes = filled[0].distinct[0]
        return filled[0].heading.key not in VARIABLE and (codes == codes[row]).sum() == 1
    elif time is not None:
        return spaced and prose and bool(_NOTE.match(opening))
    return not numbers or (len(cells) == 1 and not is_number(cells[0]))


def without_dose_records(columns: list[Column], remarks: Remarks) -> list[Column]:
    """In a NONMEM data set, the rows whose DV is a measurement, without the flags that say so."""
    flags = [column for column in columns if column.heading.key in ("evid", "mdv")]
    if not flags or not any(column.heading.key == "dv" for column in columns):
        return columns
    other = np.logical_or.reduce([np.abs(flag.numbers(Notation("."))) > 0 for flag in flags])
    cause = "EVID or MDV marks them as no measurement. Doses belong in the model"
    remarks.left_out(flags[0].cells.index[other].tolist(), cause, serious=True)
    if other.all():
        raise DataError("EVID or MDV marks every row as no measurement.")
    rest = [c for c in columns if c not in flags and c.heading.key not in DOSE_RECORD]
    return _only(rest, ~other, remarks)


def with_times_on_top(columns: list[Column]) -> list[Column]:
    """The columns with times taken from their headers, if at least two headers give one."""
    first = columns[0].heading.text
    bare = [float(c.heading.text) for c in columns if re.fullmatch(r"\d+(\.\d+)?", c.heading.text)]
    if is_number(first) or first in columns[0].sample or bare != sorted(bare):
        return columns  # The first row is data: the table has no header.
    mangled = [c.heading.name for c in columns if re.fullmatch(r"X\d[\d.]*", c.heading.name)]
    # R puts an X before a header that is a number, but X1, X2, X3 are more often names.
    by_r = mangled != [f"X{number + 1}" for number in range(len(mangled))]
    timed = []
    for column in columns:
        heading = column.heading
        name, time = split_time(heading.name)
        if heading.name in mangled and by_r:
            name, time = "", heading.name[1:]
        elif heading.name and is_time(heading.name) and not has_time_unit(heading.name):
            name, time = (
                "",
                f"{heading.name} {heading.unit * bool(time_unit(heading.unit))}".strip(),
            )
        if time and not heading.time:
            unit = "" if time_unit(heading.unit) else heading.unit
            whole = heading.whole.replace(heading.name, name, 1).strip(" _")
            heading = replace(heading, name=name, whole=whole, time=time, unit=unit)
        timed.append(replace(column, heading=heading) if time else column)
    return timed if sum(bool(column.heading.time) for column in timed) > 1 else columns


def turned(columns: list[Column]) -> tuple[list[Column], Column] | None:
    """A table with times on top and rows such as "M1 sd", as columns and their time column."""
    names, timed = columns[0], columns[1:]
    if names.heading.time or not all(c.heading.time and not c.heading.whole for c in timed):
        return None
    if not any(read_heading(as_text(cell)).statistic in ("sd", "sem") for cell in names.sample):
        return None

    def column(place: int, text: str, cells: list[Cell], row: int) -> Column:
        return Column(place, read_heading(text), pd.Series(cells, [row] * len(cells), dtype=object))

    rows = [
        column(at + 1, as_text(names.cell(at)), [c.cell(at) for c in timed], row)
        for at, row in enumerate(names.cells.index)
    ]
    corner = names.heading.text if names.heading.time_rank is not None else "time"
    time = column(0, corner, [c.heading.time for c in timed], names.cells.index[0])
    time = replace(time, across=True)
    return [time, *(row for row in rows if row.present.any())], time


def _only(columns: list[Column], keep: Booleans, remarks: Remarks) -> list[Column]:
    if not np.all(keep):
        columns = [column.only(keep) for column in columns]
    empty = [column.title for column in columns if column.heading.text and not column.present.any()]
    if empty:
        remarks.notes.append(f"Columns with no values were left out: {', '.join(empty[:12])}.")
    return [column for column in columns if column.present.any()]


def _count(row: list[Cell]) -> int:
    return len(row) - row.count("")


def _at(row: list[Cell], place: int) -> Cell:
    return row[place] if place < len(row) else ""


def _is_data(row: list[Cell]) -> bool:
    return any(is_measurement(cell) or has_time_unit(cell) for cell in row)


def _is_pair(row: list[Cell]) -> bool:
    """Whether a row is like "Mice, 6", as instruments write above a table."""
    return _count(row) == 2 and not is_time(next(cell for cell in row if cell != ""))


def _heads_times(head: Rows, at: int, time: str | None) -> bool:
    """Whether a row has the name of time, with a time under it within the next few rows."""
    below = [row for row in head[at + 1 : at + 9] if _count(row)][:4]
    for place, cell in enumerate(head[at]):
        named = isinstance(cell, str) and (cell[:1].isalpha() or cell[:1] in ("#", "(") or time)
        if named and any(is_time(_at(row, place)) for row in below):
            heading = read_heading(str(cell))
            hinted = time and fold(time) in (heading.key, fold(heading.text))
            if heading.time_rank is not None or hinted:
                return True
    return False


def _header_rows(head: Rows, at: int, *, fixed: bool) -> tuple[int, int]:
    """The first and last row of the header, which may have groups above it and details below."""
    if fixed:
        return 0, at
    start = next(place for place, cell in enumerate(head[at]) if cell != "")
    first = last = at
    if at and _count(above := head[at - 1]) and len(above) <= len(head[at]):
        places = [place for place, cell in enumerate(above) if cell != ""]
        keys = [fold(as_text(cell)) for cell in head[at] if cell != ""]
        repeated = len(set(keys)) < len(keys) and len(places) > 1 and not _is_pair(above[:2])
        first -= places[0] > start or repeated
    while last < at + 2 and last + 2 < len(head) and _is_detail(head[last + 1], head[at], start):
        last += 1
    return first, last


def _is_detail(row: list[Cell], header: list[Cell], start: int) -> bool:
    """Whether a row under the header gives units, statistics or the numbers of replicates."""
    cells = [as_text(cell) for cell in row if not is_missing(cell)]
    counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 4]
    if _at(row, start) == "" and len(counts) == len(cells) > 1 and counts[:2] == [1, 2]:
        counting = all(after in (1, before + 1) for before, after in pairwise(counts))
        return counting and _count(header) <= len(cells)
    if _at(row, start) == "" and cells and all(map(has_time_unit, cells)):
        return len(cells) > 1
    if not cells or any(is_measurement(cell) or has_time_unit(cell) for cell in cells[:1]):
        return False
    if any(map(is_measurement, cells)):
        return False
    return len(cells) > 1 or _at(row, start) == "" or bool(_UNIT.fullmatch(cells[0]))


def _headings(rows: Rows, remarks: Remarks) -> list[Heading]:
    """One heading per column from the rows of the header."""
    width = max(map(len, rows), default=0)
    texts = [[as_text(_at(row, place)) for place in range(width)] for row in rows] or [[]]
    if texts[0] and texts[0][0].startswith("#") and len(texts[0][0]) > 1:
        texts[0][0] = texts[0][0].lstrip("# ")
    units = [""] * width
    if len(texts) > 1 and _are_units(texts[-1], texts[-2]):
        units = [
            re.sub(r"[()\[\]]", "", unit) if not is_missing(unit) else "" for unit in texts.pop()
        ]
    names = texts.pop()
    conditions, times = [""] * width, [""] * width
    for upper in reversed(texts):
        spans = list(accumulate(upper, _latest))
        pairs = [(span, name) for span, name in zip(spans, names, strict=True) if span and name]
        summarised = {span for span, name in pairs if name.casefold() == "mean"}
        # Over "Mean, SD" stands a variable's name, but over "M1, SD" a caption or a group.
        leading = dict(reversed(pairs))
        named = summarised | {span for span, name in leading.items() if _is_part(name)}
        parts = sum(_is_part(name) for _, name in pairs)
        controlled = any(CONTROL.fullmatch(fold(name)) for _, name in pairs)
        groups = len(set(pairs)) > len({name for _, name in pairs})
        for place, (span, name) in enumerate(zip(spans, names, strict=True)):
            if not name:
                names[place] = upper[place]
            elif not span or is_label_name(fold(name)) or read_heading(name).time_rank == 0:
                continue
            elif has_time_unit(span) or (is_number(span) and groups):
                times[place] = span
            elif name in ("count", "size") and span in summarised:  # As pandas aggregates.
                names[place] = f"{span} n"
            elif span in named and _is_part(name) and (parts > 1 or not is_number(name)):
                bare = name.isdecimal() or re.fullmatch(r"[Yy]\d+", name)
                names[place] = f"{span} rep {name.lstrip('Yy')}" if bare else f"{span} {name}"
            elif is_time(name):
                names[place] = f"{name} {span}" if time_unit(span) else name
                if read_heading(span).time_rank is not None:
                    names[place] = f"{name} {read_heading(span).time_unit}".strip()
                else:
                    names[place], times[place] = span, name
            elif controlled:
                names[place], conditions[place] = span, name
            elif groups or CONTROL.fullmatch(fold(span)):
                conditions[place] = span
            elif upper[place]:
                remarks.heed([span])
                remarks.notes.append(f"'{span:.60}' was taken for a caption above the header.")
    return [
        replace(heading, unit=heading.unit or unit, condition=condition, time=time)
        for heading, unit, condition, time in zip(
            map(read_heading, names), units, conditions, times, strict=True
        )
    ]


def _latest(before: str, cell: str) -> str:
    return cell or before


def _is_part(name: str) -> bool:
    """Whether a header, such as "SD" or "rep 2", needs the one above it to mean anything."""
    heading = read_heading(name)
    alone = not heading.name and bool(heading.statistic or heading.replicate)
    return alone or bool(re.fullmatch(r"[Yy]?[1-9]\d?", name))


def _are_units(row: list[str], above: list[str]) -> bool:
    cells = [cell for cell in row if not is_missing(cell)]
    if any(_is_part(cell) and cell != "min" for cell in cells) or any(map(has_time_unit, cells)):
        return False
    if any(_at(list(above), place) == "" for place, cell in enumerate(row) if not is_missing(cell)):
        return False
    names = [name for name in above if name]
    timed = any(read_heading(name).time_rank is not None for name in names)
    written = all(_UNIT.fullmatch(cell) or time_unit(cell) for cell in cells)
    return written or (timed and len(set(names)) == len(names))
