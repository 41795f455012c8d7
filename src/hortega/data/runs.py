"""An experiment as arrays: what every analysis reads in place of the table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Floats, Integers

if TYPE_CHECKING:
    import pandas as pd

BELOW, EXACT, ABOVE = -1, 0, 1
"""Where the true value lies from the one in a row: censoring on the left, none, on the right."""

SERIES = "series"


@dataclass(frozen=True, eq=False)
class Factor[Level]:
    """A column of categories: the levels in order of appearance, and each row's place in them."""

    levels: tuple[Level, ...]
    codes: Integers

    @staticmethod
    def of(column: pd.Series) -> Factor[Any]:
        codes, levels = column.factorize(use_na_sentinel=False)
        return Factor(tuple(levels), _frozen(codes.astype(np.int64)))

    @cached_property
    def firsts(self) -> Integers:
        """The first row of each level."""
        return _frozen(np.unique(self.codes, return_index=True)[1])

    @cached_property
    def rows(self) -> list[Integers]:
        """The rows of each level, ascending."""
        order = _frozen(np.argsort(self.codes, kind="stable"))
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])

    @cached_property
    def _sorted(self) -> tuple[Integers, Integers]:
        sizes = np.bincount(self.codes)
        return np.argsort(self.codes, kind="stable"), np.cumsum(sizes) - sizes

    def sums(self, values: Floats, axis: int = 0) -> Floats:
        """For each level, the sum of its rows of an array."""
        order, starts = self._sorted
        return np.add.reduceat(values.take(order, axis), starts, axis)

    def of_levels(self, finer: Factor[Any]) -> Factor[Level] | None:
        """The level that each of another factor's levels lies in, if each lies in only one."""
        owners = self.codes[finer.firsts]
        return Factor(self.levels, owners) if (owners[finer.codes] == self.codes).all() else None

    def items(self) -> Iterator[tuple[Level, Integers]]:
        """Each level with its rows."""
        return zip(self.levels, self.rows, strict=True)


@dataclass(frozen=True, eq=False)
class Runs:
    """The rows of a table, and the runs that they fall into. Every array has one entry a row.

    A run is one trajectory: the rows that share a condition and a group of each label in `by`.

    Attributes:
        censoring: BELOW, EXACT or ABOVE.
        sd: The reported standard deviation, or NaN.
        n: How many values the row is the mean of.
        condition: Its one level is None if the table names no conditions.
        labels: The columns that put rows into groups, such as `study`.
        units: The unit of "time" and of each variable, where the table gave one.
        by: The labels whose groups follow trajectories of their own.
    """

    times: Floats
    values: Floats
    censoring: Integers
    sd: Floats
    n: Floats
    variable: Factor[str]
    condition: Factor[str | None]
    labels: Mapping[str, Factor[str]]
    units: Mapping[str, str]
    by: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, labels: Iterable[str], units: Mapping[str, str]) -> Runs:
        """With one run for each condition. `Observations.runs` keeps the result."""
        zeros = _frozen(np.zeros(len(table), dtype=np.int64))

        def numbers(name: str, usual: float) -> Floats:
            given = table[name].to_numpy(dtype=float) if name in table else zeros + usual
            return _frozen(np.where(np.isnan(given), usual, given))

        censoring = zeros
        if "censoring" in table:
            sides = table["censoring"].to_numpy()
            censoring = _frozen(np.select([sides == "left", sides == "right"], [BELOW, ABOVE]))
        return cls(
            times=numbers("time", np.nan),
            values=numbers("value", np.nan),
            censoring=censoring,
            sd=numbers("sd", np.nan),
            n=numbers("n", 1.0),
            variable=Factor.of(table["variable"]),
            condition=(
                Factor.of(table["condition"]) if "condition" in table else Factor((None,), zeros)
            ),
            labels={label: Factor.of(table[label]) for label in labels},
            units=dict(units),
        )

    def factor(self, label: str) -> Factor[Any]:
        """A label, the condition, the variable or the series: whatever a parameter may vary by."""
        if label == SERIES and label not in self.labels:
            return self.series
        fixed: dict[str, Factor[Any]] = {"condition": self.condition, "variable": self.variable}
        return fixed[label] if label in fixed else self.labels[label]

    @cached_property
    def time_codes(self) -> Integers:
        """Each row's place among the distinct times."""
        return _frozen(np.unique(self.times, return_inverse=True)[1])

    def follows(self, groups: Factor[Any]) -> bool:
        """Whether most rows are of a group that was measured at several times."""
        times = np.bincount(groups.codes[crossed(groups.codes, self.time_codes).firsts])
        return bool((times[groups.codes] > 1).mean() > 0.5)

    @cached_property
    def series(self) -> Factor[str]:
        """The rows that share a condition, and a group of each label that is followed in time."""
        parts: list[Factor[Any]] = [self.condition, *filter(self.follows, self.labels.values())]
        groups = crossed(*(part.codes for part in parts))
        names = (
            "/".join(filter(None, (part.levels[part.codes[row]] for part in parts))) or "all"
            for row in groups.firsts
        )
        return Factor(tuple(names), groups.codes)

    @cached_property
    def previous(self) -> Integers:
        """The row before, in a series of one variable. It is -1 if either shares its time."""
        lines = crossed(self.series.codes, self.variable.codes).codes
        moment, found = moments(lines, self.times), np.full(len(lines), -1)
        rows, alone = moment.firsts, np.bincount(moment.codes) == 1
        linked = alone[1:] & alone[:-1] & (lines[rows[1:]] == lines[rows[:-1]])
        found[rows[1:][linked]] = rows[:-1][linked]
        return _frozen(found)

    def split(self, labels: Iterable[str]) -> Runs:
        """The same rows, with a run for each condition and group of these labels."""
        return replace(self, by=tuple(dict.fromkeys(labels)))

    @cached_property
    def run(self) -> Factor[int]:
        """The run of each row."""
        return crossed(self.condition.codes, *(self.factor(label).codes for label in self.by))

    @cached_property
    def moment(self) -> Factor[int]:
        """The distinct pairs of run and time."""
        return moments(self.run.codes, self.times)


def moments(runs: Integers, times: Floats) -> Factor[int]:
    """The distinct pairs of a run and a time, numbered by run and then by time."""
    order = np.lexsort((times, runs))
    runs, times = runs[order], times[order]
    is_new = np.append(True, (runs[1:] != runs[:-1]) | (times[1:] != times[:-1]))
    codes = np.empty(len(order), dtype=np.int64)
    codes[order] = np.cumsum(is_new) - 1
    return Factor(tuple(range(is_new.sum())), _frozen(codes))


def crossed(first: Integers, *others: Integers) -> Factor[int]:
    """The combinations of several columns of codes that occur, in order of appearance."""
    import pandas as pd

    codes = pd.factorize(first)[0]
    for other in others:
        codes = pd.factorize(codes * (other.max(initial=0) + 1) + other)[0]
    return Factor(tuple(range(codes.max(initial=-1) + 1)), _frozen(codes.astype(np.int64)))


def _frozen[Array: np.ndarray](array: Array) -> Array:
    array.flags.writeable = False
    return array
