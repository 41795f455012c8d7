"""Sorting the columns of numbers: values, their replicates, and their sd, SEM and n."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cache

from hortega.core.errors import DataError
from hortega.data.reader import words
from hortega.data.reader.cells import as_text
from hortega.data.reader.columns import Column
from hortega.data.reader.headings import Heading, fold
from hortega.data.reader.layout import Remarks
from hortega.data.reader.roles import Hints, Roles, matching

_OTHERWISE = "leave it out with ignore=, or list it in variables="
_COUNT = re.compile(r"(?i)(?:(?P<name>.+)[ _.])?count")
_NUMBERED = re.compile(r"(?P<stem>.+?)(?:[ _.]|(?<=\d)-)(?P<number>\d{1,3})")


@dataclass(eq=False)
class ValueColumn:
    """A column of values, with the columns that give its "sd", "sem" and "n"."""

    column: Column
    heading: Heading
    companions: dict[str, Column] = field(default_factory=dict)

    @property
    def cell(self) -> tuple[str, str, str]:
        """What replicates share: a variable, a condition and, if it is in the header, a time."""
        return self.heading.name, self.heading.condition, self.heading.time


def gather_series(roles: Roles, hints: Hints, remarks: Remarks) -> list[ValueColumn]:
    """The columns of values. Other numbers that are not their companions become labels."""
    columns = [ValueColumn(column, column.heading) for column in roles.measured]
    _name_unnamed(columns, remarks)
    _tell_units_apart(columns)
    _find_numbered_replicates(columns, hints)
    _find_counts(columns)
    kinds = _kinds(columns, roles, hints)
    values = [series for series in columns if kinds[series] in ("", "mean")]
    for series in values:
        keep_name = kinds[series] == "mean" or series.heading.replicate
        if not keep_name or not (series.heading.name or series.heading.time or len(values) > 1):
            name = series.heading.whole if series.heading.statistic else series.heading.name
            series.heading = replace(series.heading, name=name)
    _pair(kinds, values, remarks)
    values = _without_summaries(values, kinds, remarks)
    if others := [series.column.title for series in columns if kinds[series] == "other"]:
        remarks.notes.append(f"Statistics that are not used were left out: {', '.join(others)}.")
    return _chosen(values, roles, hints)


def _name_unnamed(columns: list[ValueColumn], remarks: Remarks) -> None:
    """Columns without a header continue the one on their left, as in Prism's tables."""
    before = None
    for series in columns:
        if not series.heading.text:
            if before is None or before.column.place != series.column.place - 1:
                raise DataError(
                    f"Column {series.column.title} has numbers but no header. Give it one, or "
                    f"leave it out with ignore='{series.column.place + 1}'."
                )
            series.heading = before.heading
            note = f"Unnamed columns after '{before.heading.text:.60}' were read as its replicates."
            remarks.notes.append(note)
        before = series


def _tell_units_apart(columns: list[ValueColumn]) -> None:
    """In "size (left)" and "size (right)", the brackets hold part of the name and not a unit."""
    units = defaultdict(set)
    for series in columns:
        if series.heading.name and series.heading.unit:
            units[series.heading.name].add(series.heading.unit)
    for series in columns:
        heading = series.heading
        if len(found := units[heading.name]) > 1 and heading.unit:
            if any(words.CONTROL.fullmatch(fold(unit)) for unit in found):
                series.heading = replace(heading, condition=heading.unit, unit="")
            else:
                series.heading = replace(heading, name=f"{heading.name} ({heading.unit})", unit="")


def _find_numbered_replicates(columns: list[ValueColumn], hints: Hints) -> None:
    """M1_1 and M1_2 are replicates, x_1 and x_2 are variables, and size_1, size_2 may be either."""
    stems: dict[str, list[tuple[int, ValueColumn]]] = defaultdict(list)
    for series in columns:
        if found := _NUMBERED.fullmatch(series.heading.name):
            stems[found["stem"]].append((int(found["number"]), series))
    names = {series.heading.name for series in columns}
    runs = {
        stem: members
        for stem, members in stems.items()
        if sorted({number for number, _ in members})
        == list(range(1, max(n for n, _ in members) + 1))
        and len(members) + (stem in names) > 1
        and not any(series.heading.name in hints.variables for _, series in members)
    }
    for stem, members in runs.items():
        repeated = stem in names and all(s.heading.name.endswith(f".{n}") for n, s in members)
        if stem not in hints.variables and not repeated:
            if len(stem) == 1:
                continue
            if len(runs) == 1 and not stem[-1].isdigit():
                if hints.variables:
                    continue
                listed = [series.heading.name for _, series in members[:3]]
                raise DataError(
                    f"The columns {', '.join(listed)} could be replicates of one variable, or "
                    f"different variables. Say which with variables=['{stem}'] or "
                    f"variables={listed}, adding any others."
                )
        for number, series in members:
            series.heading = replace(series.heading, name=stem, replicate=str(number))


def _find_counts(columns: list[ValueColumn]) -> None:
    """Beside "M1 mean" and "M1 std", as pandas aggregates, "M1 count" is n and not a variable."""
    given = {(fold(series.heading.name), series.heading.statistic) for series in columns}
    for series in columns:
        if found := _COUNT.fullmatch(series.heading.name):
            name = found["name"] or ""
            kinds = {kind for kind in ("mean", "sd", "sem") if (fold(name), kind) in given}
            if "mean" in kinds and len(kinds) > 1 and not series.heading.statistic:
                series.heading = replace(series.heading, name=name, statistic="n")


def _kinds(columns: list[ValueColumn], roles: Roles, hints: Hints) -> dict[ValueColumn, str]:
    """The statistic that each column holds, or "" if its header only looks like one."""
    names = Counter(fold(series.heading.name) for series in columns)
    has_mean = any(series.heading.statistic == "mean" for series in columns)

    @cache
    def summarised() -> bool:
        spreads = (s.heading.spread or "±" in as_text(s.column.sample[0]) for s in columns)
        return roles.variable is not None or has_mean or any(spreads)

    def kind_of(series: ValueColumn) -> str:
        heading, kind = series.heading, series.heading.statistic
        if heading.key in words.SAMPLE_SIZE:
            series.heading = replace(heading, name="")
            return "n"
        if kind in ("", "mean"):
            return kind
        if len(columns) == 1 or heading.whole in hints.variables or heading.whole == hints.value:
            return ""
        sample = series.column.sample
        if kind in ("sd", "sem"):
            if any("(" in as_text(cell) for cell in sample):
                return "mean"
            # Se and Sd may be a model's own names.
            return "" if heading.whole in ("Se", "Sd") and not has_mean else kind
        if heading.name and names[fold(heading.name)] == 1:
            return ""
        if kind == "error" and not (hints.variables or hints.value):
            raise DataError(
                f"Column {series.column.title} looks like an error bar, but of what kind is not "
                f"clear. Name it like 'M1 sd' or 'M1 sem', {_OTHERWISE}."
            )
        if kind != "n":
            return "other" if heading.name or has_mean or kind == "error" else ""
        counts = all(re.fullmatch(r"\d+(\.0*)?", as_text(cell)) for cell in sample)
        if heading.name:
            return kind if counts else ""
        return kind if summarised() or (heading.whole == "n" and counts) else ""

    return {series: kind_of(series) for series in columns}


def _pair(kinds: dict[ValueColumn, str], values: list[ValueColumn], remarks: Remarks) -> None:
    """Give each column of values its sd, SEM and n."""
    namesakes = defaultdict(list)
    for series in values:
        namesakes[fold(series.heading.name)].append(series)
    bare = Counter(kind for series, kind in kinds.items() if not series.heading.name)
    # The latest values of each condition and time, and under two empty names the latest of all.
    latest: dict[tuple[str, ...], list[ValueColumn]] = {}
    for series, kind in kinds.items():
        if kind in ("", "mean"):
            latest[series.cell[1:]] = latest["", ""] = [series]
        elif kind != "other":
            before = _free(latest.get(series.cell[1:], []), series, kind)
            if series.heading.name:
                near = namesakes.get(fold(series.heading.name), values)
                partners = _named_partners(series, _free(near, series, kind), kinds, remarks)
            elif bare[kind] > 1:
                partners = before
            elif kind == "n" or len(alike := _alike(values, series)) == 1:
                partners = _free(values, series, kind)
            else:
                # One sd after all of several variables could be the last one's, or everyone's.
                partners = [] if before == alike[-1:] and _several(alike) else before
            if not partners:
                raise DataError(
                    f"Column {series.column.title} looks like the {kind} of a variable, but of "
                    f"which is not clear. Name it like 'M1 {kind}', {_OTHERWISE}."
                )
            for partner in partners:
                partner.companions[kind] = series.column


def _alike(values: list[ValueColumn], companion: ValueColumn) -> list[ValueColumn]:
    """The values that are of a companion's condition and time, if it has either."""
    where = companion.cell[1:]
    return [series for series in values if series.cell[1:] == where or not any(where)]


def _free(values: list[ValueColumn], companion: ValueColumn, kind: str) -> list[ValueColumn]:
    return [series for series in _alike(values, companion) if kind not in series.companions]


def _named_partners(
    companion: ValueColumn, free: list[ValueColumn], kinds: dict[ValueColumn, str], remarks: Remarks
) -> list[ValueColumn]:
    """The values with a companion's name: exactly, else loosely, else the one that starts alike."""
    name, key = companion.heading.name, fold(companion.heading.name)
    found = [s for s in free if s.heading.name == name]
    found = found or [s for s in free if fold(s.heading.name) == key]
    if found:
        return [s for s in found if kinds[s] == "mean"] or found
    claimed = {fold(s.heading.name) for s in kinds if kinds[s] == kinds[companion]}
    keys = {s: fold(s.heading.name) for s in free if fold(s.heading.name) not in claimed}
    found = [s for s, own in keys.items() if own.startswith(key) or key.startswith(own)]
    if len(found) != 1:
        return []
    titles = f"{companion.column.title} was paired with {found[0].column.title}"
    remarks.notes.append(f"Column {titles}, whose name is nearly the same.")
    return found


def _several(values: list[ValueColumn]) -> bool:
    return len({series.cell for series in values if series.heading.name}) > 1


def _without_summaries(
    values: list[ValueColumn], kinds: dict[ValueColumn, str], remarks: Remarks
) -> list[ValueColumn]:
    """A mean beside its own replicates would count them twice."""
    raw = [series for series in values if kinds[series] != "mean"]
    cells = {series.cell for series in raw}
    several = len({series.heading.name for series in values}) > 1
    kept = []
    for at, series in enumerate(values):
        if kinds[series] == "mean":
            before = [s.cell for s in values[max(at - 2, 0) : at]]
            follows = not series.heading.name and len(before) == 2 and before[0] == before[1]
            if series.cell in cells or (follows and before[0] in cells):
                remarks.notes.append(f"Left out {series.column.title}: the replicates are used.")
                continue
            if not series.heading.name and several:
                series.heading = replace(series.heading, name=series.heading.whole)
        kept.append(series)
    return kept


def _chosen(values: list[ValueColumn], roles: Roles, hints: Hints) -> list[ValueColumn]:
    """The series that the hints ask for. In a long table, other numbers label the rows."""
    chosen = values
    if hints.value is not None:
        wanted = matching([series.column for series in values], hints.value)
        chosen = [series for series in values if series.column in wanted]
    elif roles.variable is not None:
        generic = [s for s in values if fold(s.heading.name) in (*words.VALUE, "")]
        chosen = [s for s in generic if fold(s.heading.name) == "value"] or generic or values
    if roles.variable is not None and len({series.heading.name for series in chosen}) > 1:
        titles = " and ".join(series.column.title for series in chosen[:6])
        raise DataError(f"The columns {titles} could each hold the values. Choose with value=.")
    kept = set(chosen)
    roles.labels += [series.column for series in values if series not in kept]
    if not chosen:
        raise DataError("No column of measurements was found. Name them with variables=.")
    return chosen
