"""Deciding what each column is: the time, a label, or measurements."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hortega.core.errors import DataError, suggest
from hortega.data.reader import words
from hortega.data.reader.cells import as_text, is_meant_as_measurement, is_number
from hortega.data.reader.columns import Column
from hortega.data.reader.headings import fold
from hortega.data.reader.layout import Remarks
from hortega.data.reader.times import has_time_unit, is_date, is_time

DETAIL_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user said of the columns. `variables` maps each one's name to its new name."""

    time: str | None = None
    study: str | None = None
    condition: list[str] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)
    value: str | None = None
    labels: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)


@dataclass
class Roles:
    """The columns by role. `variable` names each row's variable, in a long table."""

    measured: list[Column] = field(default_factory=list)
    variable: Column | None = None
    study: Column | None = None
    conditions: list[Column] = field(default_factory=list)
    labels: list[Column] = field(default_factory=list)
    unit: Column | None = None
    time_unit: Column | None = None
    censoring: Column | None = None

    def filled_down(self) -> Roles:
        """The same roles, with each empty label given the one above it."""
        return replace(
            self,
            variable=self.variable and self.variable.filled_down(),
            study=self.study and self.study.filled_down(),
            conditions=[column.filled_down() for column in self.conditions],
            labels=[column.filled_down() for column in self.labels],
        )


def matching(columns: Iterable[Column], name: str) -> list[Column]:
    """The columns that a name stands for: exactly, else loosely, else by a number from 1."""
    columns = list(columns)
    for exact in (True, False):
        same = (lambda text: text) if exact else fold
        found = [
            column
            for column in columns
            if same(name) in map(same, (column.heading.text, column.heading.whole))
            or (column.heading.name and same(name) == same(column.heading.name))
        ]
        if found and name:
            return found
    return [column for column in columns if name == str(column.place + 1)]


def named(columns: list[Column], name: str, option: str) -> Column:
    """The one column that a hint names."""
    found = matching(columns, name)
    found = [column for column in found if column.heading.text == name] or found
    if not found:
        known = [column.heading.text for column in columns if column.heading.text]
        raise DataError(f"{option}='{name}' names no column with values.{suggest(name, known)}")
    if len(found) > 1:
        raise DataError(f"{option}='{name}' fits several columns. Give its number, counted from 1.")
    return found[0]


def choose_time(columns: list[Column], hints: Hints) -> Column | None:
    """The column of times, or None if they are not in a column."""
    if hints.time is not None:
        return named(columns, hints.time, "time")
    claimed = [*hints.variables, *hints.labels, *hints.condition, hints.study, hints.value]
    free = [c for c in columns if not any(name and matching([c], name) == [c] for name in claimed)]
    if is_own_format(columns):
        return columns[0]
    ranked = [(c.heading.time_rank, c) for c in free if c.heading.time_rank is not None]
    # "Day" may head a column of names, in a table whose times run across the top.
    on_top = sum(is_time(column.heading.name) for column in columns) > 1
    ranked = [(rank, c) for rank, c in ranked if c.share(is_time) or not on_top]
    best = min((rank for rank, _ in ranked), default=None)
    found = [column for rank, column in ranked if rank == best]
    if best is None or best > 1:
        written = [c for c in free if c.share(has_time_unit) > 0.5 and not _is_label(c)]
        found = written or found or [column for column in free if column.share(is_date) > 0.5]
    if len(found) > 1:
        titles = " and ".join(column.title for column in found[:6])
        raise DataError(f"The columns {titles} could each be the time. Choose one with time=.")
    return found[0] if found else None


def unnamed_time(columns: list[Column]) -> Column:
    """A first column without a header, if it alone can be the time."""
    first = columns[0]
    if is_number(first.heading.text) or _repeats_header(first):
        raise DataError("The table has no header. Add a first row that names the columns.")
    if not first.heading.text and [c for c in columns if _rises(c)] == [first]:
        steps = np.diff([float(cell) for cell in first.sample])
        if (steps != 1).any():
            return first
    titles = ", ".join(column.title for column in columns[:12])
    raise DataError(f"No column was recognised as the time, among {titles}. Name it with time=.")


def _repeats_header(column: Column) -> bool:
    return column.heading.text in column.sample


def is_own_format(columns: list[Column]) -> bool:
    """Whether the table starts as `Observations.to_csv` writes it."""
    return [column.heading.whole for column in columns[:3]] == ["time", "variable", "value"]


def assign_roles(
    columns: list[Column], time: Column | None, hints: Hints, remarks: Remarks
) -> Roles:
    """Give every column but the time a role, from the hints first and then from its looks."""
    roles = Roles()
    free = [column for column in columns if column is not time]

    def take(name: str, option: str) -> Column:
        column = named(columns, name, option)
        if column not in free:
            raise DataError(f"{option}='{name}' names a column that already has another role.")
        free.remove(column)
        return column

    def find(keys: Iterable[str], *, text: bool = False) -> Column | None:
        for key in keys:
            for column in free:
                fits = column.heading.key == key and not (text and _is_measured(column))
                if fits and column not in wanted:
                    free.remove(column)
                    return column
        return None

    roles.study = None if hints.study is None else take(hints.study, "study")
    roles.conditions = [take(name, "condition") for name in hints.condition]
    roles.labels = [take(name, "labels") for name in hints.labels]
    wanted = [column for name in hints.variables for column in matching(free, name)]
    if len(hints.variables) == len(wanted) == 1 and not _is_measured(wanted[0]):
        roles.variable = take(next(iter(hints.variables)), "variables")
    if hints.value is not None:
        wanted.append(named(free, hints.value, "value"))
    roles.study = roles.study or find(words.STUDY[:3]) or find(words.STUDY, text=True)
    roles.unit = find(words.UNIT, text=True)
    roles.time_unit = find(words.TIME_UNIT)
    roles.censoring = find(words.CENSORING)
    roles.variable = roles.variable or find(["variable"])

    # Each trip through pandas or R may have put another column of row numbers in front.
    indices = list(takewhile(_is_index, columns))
    text = []
    for column in free:
        if column in wanted or column.heading.time:
            roles.measured.append(column)
        elif column in indices:
            continue
        elif _is_measured(column) and not _is_label(column) and not _is_other_time(column):
            roles.measured.append(column)
        else:
            text.append(column)
    if not roles.measured:  # The error that follows then names the cells that are not numbers.
        roles.measured = [column for column in text if _is_spoilt(column)]
        text = [column for column in text if column not in roles.measured]
    groups = [roles.study, *filter(_is_label, [*roles.labels, *text])]
    details = _details([c for c in roles.measured if c not in wanted], groups, time, roles.measured)
    roles.measured = [column for column in roles.measured if column not in details]
    if details:
        titles = ", ".join(column.title for column in details[:12])
        remarks.notes.append(f"Taken for labels, as they never change within a group: {titles}.")

    if roles.variable is None and (found := _variable_column(text, roles.measured, hints)):
        roles.variable = found
        text.remove(found)
    if not roles.conditions:
        exact = [column for column in text if column.heading.key == "condition"]
        roles.conditions = exact[:1] or [column for column in text if _is_condition(column)]
        text = [column for column in text if column not in roles.conditions]
        if roles.conditions and not exact:
            titles = " and ".join(column.title for column in roles.conditions)
            remarks.notes.append(f"Conditions were taken from {titles}; labels= would undo that.")
    for column in text:
        if _is_spoilt(column):
            remarks.warnings.append(
                f"Column {column.title} has some numbers but mostly text, so it was taken for a "
                "label. If it is a variable, name it in variables= to see the cells to correct."
            )
    kept = roles.conditions if len(roles.conditions) > 1 else []
    roles.labels = sorted([*roles.labels, *text, *details, *kept], key=lambda c: c.place)
    return roles


def _is_measured(column: Column) -> bool:
    return column.numeric or column.share(is_meant_as_measurement) >= 0.5


def _is_spoilt(text: Column) -> bool:
    """Whether a column that is mostly text may be meant as a variable."""
    return not _is_label(text) and not _is_other_time(text) and text.share(is_number) > 0


def _is_label(column: Column) -> bool:
    return words.is_label_name(column.heading.key)


def _is_other_time(column: Column) -> bool:
    heading = column.heading
    return heading.time_rank in (0, 2) or (heading.time_rank == 1 and bool(heading.time_unit))


def _rises(column: Column) -> bool:
    try:
        return bool((np.diff([float(cell) for cell in column.sample]) >= 0).all())
    except ValueError:
        return False


def _is_index(column: Column) -> bool:
    """Whether a first column holds the row numbers that pandas or R wrote."""
    texts = [as_text(cell) for cell in column.sample]
    if column.heading.text == "X":  # What R calls the column when it reads its own file back.
        return len(texts) > 3 and texts == [str(number + 1) for number in range(len(texts))]
    return column.heading.key in words.INDEX and all(text.isdigit() for text in texts)


def _details(
    candidates: list[Column],
    groups: list[Column | None],
    time: Column | None,
    measured: list[Column],
) -> list[Column]:
    """Columns such as age or dose that describe a study or an animal, and do not follow time."""
    if time is None:
        return []

    def codes(column: Column) -> NDArray[np.intp]:
        return pd.factorize(column.cells.iloc[:DETAIL_ROWS])[0]

    plain = [c for c in candidates if not c.heading.statistic and not c.heading.replicate]
    plain = [c for c in plain if c.heading.text and c.heading.key not in words.SAMPLE_SIZE]
    found: list[Column] = []
    times = codes(time)
    for group in [codes(group) for group in groups if group]:
        for column in plain:
            rows = column.present[:DETAIL_ROWS]
            count = len(np.unique(group[rows]))
            steps = len(np.unique((group + 1j * times)[rows])) - count
            constant = len(np.unique((group + 1j * codes(column))[rows])) == count
            if constant and count > 1 and steps > 2 and column not in found:
                found.append(column)
    return found if len(found) < len([c for c in measured if not c.heading.statistic]) else []


def _variable_column(text: list[Column], measured: list[Column], hints: Hints) -> Column | None:
    """The column that names each row's variable, if the values' own headers do not."""
    names = {c.heading.name for c in measured if c.heading.key not in words.SAMPLE_SIZE} - {""}
    written = {fold(name) for name in names}
    # Beside a column called "value", other numbers describe the rows.
    names = {name for name in names if fold(name) in words.PLAIN_VALUE} or names
    if len(names) > 1 and hints.value is None:
        return None
    generic = hints.value is not None or all(fold(name) in words.VALUE for name in names)
    options = [c for c in text if not (_is_label(c) or c.share(is_time) or _is_condition(c))]
    for key in words.VARIABLE:
        for column in options:
            if column.heading.key == key and (generic or len(set(column.sample)) > 1):
                return column
    unnamed = hints.value is not None or written <= {"value"}
    return options[0] if unnamed and len(options) == 1 else None


def _is_condition(column: Column) -> bool:
    levels = {fold(as_text(cell)) for cell in column.sample}
    if any(words.CONTROL.fullmatch(level) for level in levels):
        return len(levels) > 1 or bool(words.CONDITION.fullmatch(column.heading.key))
    if column.heading.key == "group":
        # Groups that are only numbered or lettered are more often batches than treatments.
        return not all(re.fullmatch(r"(group|g)? ?(\d+|[a-z])", level) for level in levels)
    return bool(words.CONDITION.fullmatch(column.heading.key))
