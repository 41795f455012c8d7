"""A column of a table, read as labels, measurements or times.

Each distinct cell is read once, and a column that is already numeric is not read at all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import DataError
from hortega.data.export import unprotect
from hortega.data.reader import cells as cell_forms
from hortega.data.reader.cells import BadCell, Cell, Measurement, Notation, as_text, is_missing
from hortega.data.reader.headings import Heading
from hortega.data.reader.times import SECONDS, Moment, common_unit, read_moment

SAMPLED_CELLS = 200
SHOWN_CELLS = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REPEATED = "repeats the header. Make one table of all rows, with a column that names their group"


class Labels(NamedTuple):
    """A column of text, as its distinct values and each row's place among them."""

    codes: NDArray[np.integer]
    names: list[str]

    def take(self, rows: Integers | slice) -> Any:
        """Some rows, as an array for a DataFrame."""
        return pd.Index(self.names, dtype=str).array.take(self.codes[rows])


class Times(NamedTuple):
    """A column of times, with a note on how they were read and, for dates, the one that is 0."""

    values: Floats
    unit: str
    note: str = ""
    origin: str | None = None


class Measurements(NamedTuple):
    """A column of `Measurement`, in which a part that no cell has is None."""

    value: Floats
    spread: Floats | None = None
    n: Floats | None = None
    side: Floats | None = None
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Column:
    """One column below the header. `cells` is indexed by the numbers of the rows in the file."""

    place: int
    heading: Heading
    cells: pd.Series[Any]
    # Whether these are the header's own cells, which give the times of a table's columns.
    across: bool = False

    @property
    def title(self) -> str:
        """What a message calls the column."""
        return f"'{self.heading.text:.60}'" if self.heading.text else f"number {self.place + 1}"

    @property
    def numeric(self) -> bool:
        """Whether the cells are stored as numbers."""
        return self.cells.dtype.kind in "fiu"

    @cached_property
    def distinct(self) -> tuple[Integers, list[Cell]]:
        """Each row's place among the distinct cells, and those cells, cleaned."""
        codes, found = pd.factorize(self.cells.array)
        cells = np.asarray(found, dtype=object).tolist()
        if not cell_forms.are_clean(cells):
            cells = [as_cell(cell) for cell in cells]
        if (codes < 0).any():
            codes = np.where(codes < 0, len(cells), codes)
            cells.append("")
        return codes, cells

    @cached_property
    def sample(self) -> list[Cell]:
        """The first cells that are not missing, from which the column's kind is judged."""
        first = self.present[:SAMPLED_CELLS]
        cells = self.cells.iloc[
            np.flatnonzero(first if first.all() else self.present)[:SAMPLED_CELLS]
        ]
        return [as_cell(cell) for cell in cells.tolist()]

    @cached_property
    def present(self) -> Booleans:
        """Which cells hold something other than a mark for a missing value."""
        if self.numeric:
            return ~np.asarray(pd.isna(self.cells.array))
        codes, cells = self.distinct
        return ~np.array(cell_forms.are_missing(cells), dtype=bool)[codes]

    def share(self, test: Callable[[Cell], bool]) -> float:
        """The fraction of the sample that passes a test."""
        return sum(map(test, self.sample)) / max(len(self.sample), 1)

    def cell(self, row: int) -> Cell:
        """The cell at a position."""
        return as_cell(self.cells.iloc[row])

    def only(self, rows: Booleans) -> Column:
        """The column with only some of its rows."""
        return replace(self, cells=self.cells[rows])

    def filled_down(self) -> Column:
        """The column with each empty cell given the value above it."""
        codes, cells = self.distinct
        filled = np.array([cell != "" for cell in cells])[codes]
        source = np.maximum.accumulate(np.where(filled, np.arange(len(codes)), 0))
        return replace(self, cells=self.cells.iloc[source].set_axis(self.cells.index))

    def refuse(self, rows: Booleans, cause: str | Callable[[int], str]) -> None:
        """If any of `rows` is true, raise an error that names the first few of those cells."""
        if not (bad := np.flatnonzero(rows)).size:
            return
        lines = []
        for row in bad[:SHOWN_CELLS]:
            text = as_text(self.cell(row))
            place = f"Row {self.cells.index[row]}, column {self.title}"
            lines.append(
                f"{'In the header' if self.across else place}: "
                f"{f'{text[:60]!r}' if text else 'the empty cell'} "
                f"{cause if isinstance(cause, str) else cause(row)}."
            )
        if len(bad) > SHOWN_CELLS:
            lines.append(f"The column has {len(bad) - SHOWN_CELLS:,} more such cells.")
        raise DataError("\n".join(lines))

    def text(self) -> Labels:
        """The column as labels."""
        codes, cells = self.distinct
        texts = [c if type(c) is str and c[:1] != "'" else unprotect(as_text(c)) for c in cells]
        merged, names = pd.factorize(np.array(texts, dtype=object))
        return Labels(merged.astype(np.int32)[codes], names.tolist())

    def measurements(self, notation: Notation, heading: Heading) -> Measurements:
        """The column as values, NaN where missing."""
        if self.numeric:
            found = Measurements(self.cells.to_numpy(dtype=float, na_value=np.nan))
        else:
            found = self._written_measurements(self._own(notation), heading)
        self.refuse(np.isinf(found.value), "is not a finite number")
        return found

    def numbers(self, notation: Notation) -> Floats:
        """The column as plain numbers, NaN where missing."""
        found = self.measurements(notation, self.heading)
        if found.spread is not None:
            self.refuse(~np.isnan(found.spread), "must be a plain number")
        if found.side is not None:
            self.refuse(found.side != 0, "must be a plain number")
        return found.value

    def times(self, notation: Notation, unit: str, wanted: str) -> Times:
        """The column as times. Bare numbers are in `unit`, or else in `wanted`."""
        unit = unit or wanted
        if self.numeric:
            return Times(_convert(self.numbers(notation), unit, wanted or unit), wanted or unit)
        notation = self._own(notation)
        codes, cells = self.distinct
        values, others = _plain_numbers(cells, notation)
        moments = self._read(others, lambda text: read_moment(text, notation, unit))
        target = wanted or unit or common_unit(list(moments.values()))
        units = np.full(len(cells), "", dtype=object)
        for place, moment in moments.items():
            values[place], units[place] = moment.value, moment.unit
        self.refuse(np.isinf(values)[codes], "is not a finite time")
        note = self._check_units(moments, values, units, unit, target)
        # Day-1, Day-3, Day-7 run forwards. Beside Day0 or Day 3, Day-1 is before the start.
        if sum(m.hyphenated for m in moments.values()) == np.count_nonzero(~np.isnan(values)) > 0:
            values = np.abs(values)
            note += f" The sign in '{cells[min(moments)]}' was read as a hyphen, not a minus."
        origin = None
        if (dates := units == "date").any():
            origin = (_EPOCH + timedelta(seconds=values[dates].min())).isoformat()
            values, units[dates] = values - values[dates].min(), "s"
        for own in set(units):
            values[units == own] = _convert(values[units == own], own or unit or target, target)
        return Times(values[codes], target, note.strip(), origin)

    def _check_units(
        self, moments: dict[int, Moment], values: Floats, units: Any, unit: str, target: str
    ) -> str:
        """Refuse times whose units cannot be brought together, and say how the others were."""
        codes, cells = self.distinct
        written = {moment.unit for moment in moments.values()} - {""}
        if written and target not in SECONDS:
            self.refuse((units != "")[codes], f"cannot be converted to {target}")
        if "date" in written:
            self.refuse(
                ((units != "date") & ~np.isnan(values))[codes], "is not a date as others are"
            )
            return f"Dates were counted in {target} from {cells[int(np.nanargmin(values))]}."
        counted = len(written) == 1 and all(m.counted for m in moments.values() if m.unit)
        if written and not unit and not counted:
            self.refuse(
                ((units == "") & (np.abs(values) > 0))[codes],
                f"has no unit, while other times are in {', '.join(sorted(written))}. "
                "Give the unit of bare numbers with time_unit=",
            )
        others = ", ".join(sorted(written - {target}))
        return f"Times in {others} were converted to {target}." if others else ""

    def _written_measurements(self, notation: Notation, heading: Heading) -> Measurements:
        codes, cells = self.distinct
        values, others = _plain_numbers(cells, notation)
        brackets = bool(heading.spread)
        read = self._read(others, lambda text: notation.measurement(text, brackets=brackets))
        if not read:
            return Measurements(values[codes])
        parts = np.tile(Measurement(math.nan), (len(cells), 1))
        parts[:, 0] = values
        parts[list(read)] = [measurement for measurement, _ in read.values()]
        units = {place: unit for place, (_, unit) in read.items() if unit}
        unit = heading.unit or next(iter(units.values()), "")
        # Without a unit in the header, a word after some numbers is a remark, not a unit.
        agreed = heading.unit or len(units) == np.isfinite(parts[:, 0]).sum()
        if strays := [place for place, own in units.items() if own != unit or not agreed]:
            cause = "has a unit or remark that the column does not share"
            self.refuse(np.isin(codes, strays), cause)
        value, spread, n, side = parts.T
        return Measurements(
            value[codes],
            None if np.isnan(spread).all() else spread[codes],
            None if np.isnan(n).all() else n[codes],
            side[codes] if side.any() else None,
            unit,
        )

    def _read[Reading](
        self, places: list[int], read: Callable[[str], Reading]
    ) -> dict[int, Reading]:
        """Read some of the distinct cells, or refuse all those that cannot be read."""
        codes, cells = self.distinct
        found, causes = {}, {}
        for place in places:
            try:
                found[place] = read(str(cells[place]))
            except BadCell as cause:
                causes[place] = _REPEATED if cells[place] == self.heading.text else str(cause)
        if causes:
            self.refuse(np.isin(codes, list(causes)), lambda row: causes[codes[row]])
        return found

    def _own(self, notation: Notation) -> Notation:
        """Doubt a point also where 1.300 stands among whole numbers such as 375."""
        if notation.mark or notation.doubtful_points:
            return notation
        texts = [cell for cell in self.sample if isinstance(cell, str)]
        padded = any(text.endswith("0") and cell_forms.is_ambiguous(text) for text in texts)
        whole = any(as_text(cell).isdecimal() and float(cell) for cell in self.sample)
        return notation._replace(doubtful_points=padded and whole)


def as_cell(value: Any) -> Cell:
    """Any value of a workbook or DataFrame, as clean text or a float."""
    if isinstance(value, str):
        return cell_forms.clean(value)
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else float(value)
    if (
        isinstance(value, int | np.integer)
        and not isinstance(value, bool)
        and abs(int(value)) < 2**53
    ):
        return float(value)
    if hasattr(value, "total_seconds") and value is not pd.NaT:
        return f"{value.total_seconds() / SECONDS['hours']!r} h"
    return "" if value is None or value is pd.NA or value is pd.NaT else as_cell(str(value))


def _plain_numbers(cells: list[Cell], notation: Notation) -> tuple[Floats, list[int]]:
    """The values of the cells that need no thought, and the places of those that do."""
    points = notation.mark == "." or not (notation.mark or notation.doubtful_points)
    commas = notation.mark == ","
    values, others = [], []
    for place, cell in enumerate(cells):
        value = math.nan
        if not isinstance(cell, str) or ("_" not in cell and (points or "." not in cell)):
            try:  # noqa: SIM105 (suppress would double the time of this loop)
                value = float(cell.replace(",", ".") if commas and isinstance(cell, str) else cell)
            except ValueError:
                pass
        if value != value and not is_missing(cell):
            others.append(place)
        values.append(value)
    return np.array(values), others


def _convert(times: Floats, unit: str, target: str) -> Floats:
    if unit == target:
        return times
    if unit not in SECONDS or target not in SECONDS:
        raise DataError(f"Times in {unit} cannot be converted to {target}.")
    if (np.abs(times) > 1e290).any():
        raise DataError(f"Some times are too large to convert to {target}.")
    return times * SECONDS[unit] / SECONDS[target]
