"""Stacking the columns into the long table."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import DataError, suggest
from hortega.data.observations import COLUMNS
from hortega.data.reader.cells import Notation
from hortega.data.reader.columns import Column, Labels, Measurements
from hortega.data.reader.headings import fold, read_heading
from hortega.data.reader.layout import Remarks
from hortega.data.reader.roles import Roles
from hortega.data.reader.series import ValueColumn

_SIDES = {"left": -1, "below": -1, "<": -1, "right": 1, "above": 1, ">": 1}
_SIDES |= dict.fromkeys(["", "none", "no", "false", "0", "na"], 0)
FEWEST_FOLLOWED = 5  # rows. Fewer could hardly show that the values of a column belong together.
MISSING_CODES = (-999, -9999, -99999)
FILL_DOWN = "Fill it in or, if it repeats the cell above, pass fill_down=True"


class LongTable:
    """The values of all series, row by row, and a way to line anything else up with them."""

    def __init__(self, series: list[ValueColumn], notation: Notation, remarks: Remarks) -> None:
        self.series = series
        self.remarks = remarks
        self.parts = [_measurements(one, notation, remarks) for one in series]
        self.numbers = series[0].column.cells.index
        present = [~np.isnan(part.value) for part in self.parts]
        self.used: Booleans = np.logical_or.reduce(present)
        self._present = None if np.all(present) else np.column_stack(present).ravel()
        self.values = self._flat(np.column_stack([part.value for part in self.parts]))
        remarks.left_out(self.numbers[~self.used].tolist(), "no values", serious=True)
        if missing := self.used.sum() * len(series) - len(self.values):
            remarks.notes.append(f"Cells that are empty or marked as missing: {missing:,}.")

    def of_rows[Number: np.generic](self, numbers: NDArray[Number]) -> NDArray[Number]:
        """A number of each row, for each value."""
        return self._flat(numbers if len(self.series) == 1 else numbers.repeat(len(self.series)))

    def of_series[Number: np.generic](self, numbers: NDArray[Number]) -> NDArray[Number]:
        """A number of each series, for each value."""
        # Repeating bytes is many times faster than np.tile for so short a pattern.
        return self._flat(np.frombuffer(numbers.tobytes() * len(self.numbers), numbers.dtype))

    def by_row(self, text: Labels) -> Labels:
        """Labels of the rows, for each value."""
        return Labels(self.of_rows(text.codes), text.names)

    def by_series(self, names: Sequence[str]) -> Labels:
        """Labels of the series, for each value."""
        codes, distinct = pd.factorize(np.array(names, dtype=object))
        return Labels(self.of_series(codes.astype(np.int16)), list(distinct))

    def required(self, column: Column, role: str) -> Labels:
        """A label that every value must have."""
        text = column.text()
        if "" in text.names:
            empty = (text.codes == text.names.index("")) & self.used
            column.refuse(empty, f"gives no {role}. {FILL_DOWN}")
        return self.by_row(_one_spelling(text, column, self.remarks, merge=role != "variable"))

    def optional(self, part: str, absent: float = np.nan) -> Floats | None:
        """The sd, n or side of each value, if any series has them."""
        columns = [getattr(one, part) for one in self.parts]
        if all(column is None for column in columns):
            return None
        filler = np.full(len(self.numbers), absent)
        return self._flat(np.column_stack([filler if one is None else one for one in columns]))

    def _flat[Number: np.generic](self, grid: NDArray[Number]) -> NDArray[Number]:
        return grid.ravel() if self._present is None else grid.ravel()[self._present]


def _side_by_side(long: LongTable) -> list[tuple[str, Labels]]:
    """A label for replicates in columns, each of which may be one well that was followed."""
    seen, names = Counter[tuple[str, str]](), []
    for heading in (one.heading for one in long.series):
        seen[key := (heading.name, heading.condition)] += 1
        names.append(f"{heading.condition} {heading.replicate or seen[key]}".strip())
    is_timed = any(one.heading.time for one in long.series)
    is_followed = max(seen.values()) > 1 and long.used.sum() >= FEWEST_FOLLOWED and not is_timed
    return [("replicate", long.by_series(names))] if is_followed else []


def assemble(
    long: LongTable, times: Floats, roles: Roles, wanted: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table and the variables' units. `wanted` chooses variables and gives their names."""
    if not long.values.size:
        raise DataError("The table has no values.")
    variable, units = _variables(long, roles)
    found: dict[str, Any] = {"time": times, "variable": variable, "value": long.values}
    if roles.study:
        found["study"] = long.required(roles.study, "study")
    conditions = [long.required(column, "condition") for column in roles.conditions]
    if any(one.heading.condition for one in long.series):
        conditions.append(long.by_series([one.heading.condition or "other" for one in long.series]))
    if conditions:
        found["condition"] = _joined(conditions)
    found["sd"], found["n"] = long.optional("spread"), long.optional("n")
    found["censoring"] = _censoring(long, roles.censoring)
    labels = [
        (column.heading.text or "label", long.by_row(column.text())) for column in roles.labels
    ]
    for subject in dict.fromkeys(one.heading.subject for one in long.series if one.heading.subject):
        # Mouse 1 of one condition is not mouse 1 of another.
        names = [f"{one.heading.condition} {one.heading.replicate}".strip() for one in long.series]
        labels.append((subject, long.by_series(names)))
    labels += _side_by_side(long) if not any(x.heading.subject for x in long.series) else []
    for name, text in labels:
        if text.names[text.codes[0]] == "" and (text.codes == text.codes[0]).all():
            continue
        while name in found or name in COLUMNS:
            name += " label"
        found[name] = text

    keep: Integers | slice = slice(None)
    if wanted:
        new_names = _renamed(variable.names, long.series, roles, wanted)
        keep = np.flatnonzero(
            np.array([name in new_names for name in variable.names])[variable.codes]
        )
        found["variable"] = Labels(variable.codes, [new_names.get(n, n) for n in variable.names])
        units = {new_names[name]: unit for name, unit in units.items() if name in new_names}
    table = {
        name: column.take(keep) if isinstance(column, Labels) else column[keep]
        for name, column in found.items()
        if column is not None
    }
    for name in ("sd", "n"):
        if name in table and np.isnan(table[name]).all():
            del table[name]
    index = pd.Index(long.of_rows(long.numbers.to_numpy())[keep], name="row", copy=False)
    return pd.DataFrame(table, index=index, copy=False), units


def _one_spelling(text: Labels, column: Column, remarks: Remarks, *, merge: bool) -> Labels:
    """Make one label of "control", "Control" and "control.", but not of the genotypes AA and Aa."""
    spellings = defaultdict(list)
    for place, name in enumerate(text.names):
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(place)
    if len(spellings) == len(text.names):
        return text
    names, counts = list(text.names), np.bincount(text.codes, minlength=len(text.names))
    for key, places in spellings.items():
        if len(places) > 1:
            listed = f"In column {column.title}, " + " and ".join(f"'{names[p]}'" for p in places)
            if merge and len(key) > 3 and column.heading.key != "genotype":
                usual = names[max(places, key=lambda place: counts[place])]
                remarks.notes.append(f"{listed} were all read as '{usual}'.")
                for place in places:
                    names[place] = usual
            else:
                remarks.warnings.append(f"{listed} look alike, and were kept apart.")
    return Labels(text.codes, names)


def _measurements(series: ValueColumn, notation: Notation, remarks: Remarks) -> Measurements:
    """A series with its companions, and with any SEM turned into an sd."""
    read = series.column.measurements(notation, series.heading)
    extra = {kind: column.numbers(notation) for kind, column in series.companions.items()}
    for kind, numbers in extra.items():
        if kind == "n":
            bad = (numbers < 1) | (numbers % 1 > 0)
            series.companions[kind].refuse(
                bad & ~np.isnan(read.value), "is not a count of 1 or more"
            )
        else:
            series.companions[kind].refuse(numbers < 0, f"is negative, which no {kind} can be")
    n = _either(extra.get("n"), read.n)
    spread = series.heading.spread
    if read.spread is not None and not spread:
        spread = _unstated_spread(series.column, remarks)
    written_sem = spread == "sem"
    sd = _either(extra.get("sd"), None if written_sem else read.spread)
    sem = _either(extra.get("sem"), read.spread if written_sem else None)
    if sem is not None:
        sd = _either(sd, sem if n is None else sem * np.sqrt(np.nan_to_num(n, nan=1)))
        remarks.notes.append(
            "A standard error became an sd: times √n, or as it is where n is not given."
        )
    values = _without_codes(read.value, series.column, remarks)
    return Measurements(values, sd, n, read.side, read.unit or series.heading.unit)


def _unstated_spread(column: Column, remarks: Remarks) -> str:
    """What follows ± in a column whose header does not say."""
    if len(remarks.spreads) > 1:
        raise DataError(
            f"The notes speak of both ± SD and ± SEM. End the header of column {column.title} "
            "with the one that it holds."
        )
    if not remarks.spreads:
        remarks.notes.append(
            "What follows ± was read as an sd; '± SEM' in the header would change that."
        )
    return next(iter(remarks.spreads), "sd")


def _without_codes(values: Floats, column: Column, remarks: Remarks) -> Floats:
    """In a column with no other negative number, -999 and the like stand for a missing value."""
    negative = values < 0
    if not negative.any() or not np.isin(values[negative], MISSING_CODES).all():
        return values
    remarks.warnings.append(
        f"In column {column.title}, {values[negative][0]:g} was read as missing."
    )
    return np.where(negative, np.nan, values)


def _either(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return second if first is None else first
    return np.where(np.isnan(first), second, first)


def _variables(long: LongTable, roles: Roles) -> tuple[Labels, dict[str, str]]:
    """Each value's variable, and the units of the variables."""
    if roles.variable is None:
        variable = long.by_series([one.heading.name or "value" for one in long.series])
        pairs = zip(long.series, long.parts, strict=True)
        units = {one.heading.name or "value": part.unit for one, part in pairs if part.unit}
    else:
        variable = long.required(roles.variable, "variable")
        unit = next((part.unit for part in long.parts if part.unit), "")
        units = {name: unit for name in variable.names if unit and name}
        if any(one.heading.time for one in long.series):
            variable, units = _split_units(variable, units)
    if roles.unit is not None:
        written = long.by_row(roles.unit.text())
        seen: dict[str, str] = {}
        for pair in pd.unique(variable.codes.astype(int) * len(written.names) + written.codes):
            name, unit = (
                variable.names[pair // len(written.names)],
                written.names[pair % len(written.names)],
            )
            if unit and seen.setdefault(name, unit) != unit:
                raise DataError(
                    f"Column {roles.unit.title} gives {name} in both {seen[name]} and {unit}. "
                    "Convert the values to one unit."
                )
        units |= seen
    if "time" in units:
        del units["time"]
    return variable, units


def _split_units(variable: Labels, units: dict[str, str]) -> tuple[Labels, dict[str, str]]:
    """With times across the top, the names of rows carry units as headers do."""
    headings = [read_heading(name) for name in variable.names]
    names = [heading.whole for heading in headings]
    if len(set(names)) < len(names):
        return variable, units
    own = {h.whole: h.unit or units.get(h.text, "") for h in headings}
    return Labels(variable.codes, names), {name: unit for name, unit in own.items() if unit}


def _renamed(
    names: list[str], series: list[ValueColumn], roles: Roles, wanted: Mapping[str, str]
) -> dict[str, str]:
    """For each variable that was asked for, its new name."""
    known = {name: name for name in names}
    if roles.variable is None:
        for one in series:
            own = one.heading.name or "value"
            known = {one.heading.text: own, one.heading.whole: own} | known
    loose = {fold(text): name for text, name in known.items()}
    renamed = {}
    for asked, new in wanted.items():
        if (name := known.get(asked, loose.get(fold(asked)))) is None:
            raise DataError(f"variables: there is no variable '{asked}'.{suggest(asked, names)}")
        renamed[name] = name if new == asked and fold(asked) != fold(name) else new
    return renamed


def _joined(texts: list[Labels]) -> Labels:
    joined = texts[0]
    for text in texts[1:]:
        codes, pairs = pd.factorize(joined.codes.astype(int) * len(text.names) + text.codes)
        parts = [divmod(pair, len(text.names)) for pair in pairs]
        joined = Labels(codes, [f"{joined.names[a]}_{text.names[b]}" for a, b in parts])
    return joined


def _censoring(long: LongTable, column: Column | None) -> Labels | None:
    sides = long.optional("side", absent=0)
    if column is not None:
        text = column.text()
        stated = np.array([_SIDES.get(name.casefold(), np.nan) for name in text.names])[text.codes]
        column.refuse(np.isnan(stated), "must be left (below the value), right (above) or empty")
        stated = long.of_rows(stated)
        sides = stated if sides is None else np.where(sides, sides, stated)
    if sides is None or not sides.any():
        return None
    return Labels(sides.astype(int) + 1, ["left", "", "right"])
