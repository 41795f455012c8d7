"""Runs in wide form: the mean of each variable at each time, which is what a regression reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, as_floats
from hortega.core.errors import DataError, require_known
from hortega.data.observations import as_names
from hortega.data.runs import EXACT, Runs

# Labelled groups are runs of their own if this share of the values is in groups long enough.
FOLLOWED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One run: values (time, variable) at ascending times, with NaN where one is missing."""

    name: str
    condition: str | None
    times: Floats
    values: Floats

    @property
    def complete(self) -> Booleans:
        """At which times every variable has a value."""
        return np.asarray(~np.isnan(self.values).any(axis=1))

    @property
    def first(self) -> tuple[float, Floats]:
        """The earliest time at which every variable has a value, and those values."""
        index = self.complete.argmax()
        return float(self.times[index]), self.values[index]

    def of(self, index: int) -> tuple[Floats, Floats]:
        """The times at which one variable was measured, and its values."""
        measured = ~np.isnan(self.values[:, index])
        return self.times[measured], self.values[measured, index]

    @contextmanager
    def about(self, variable: str) -> Iterator[None]:
        """Name the variable and this run in a complaint about its points."""
        try:
            yield
        except DataError as error:
            place = f"{variable} in {self.name}" if self.name else variable
            raise DataError(f"Too few points for {place}: {error}.") from None

    def table(self, variables: Sequence[str]) -> pd.DataFrame:
        """In the form of `Observations.table`."""
        columns, rows = np.nonzero(~np.isnan(self.values.T))
        table = {
            "time": self.times[rows],
            "variable": np.array(variables, dtype=object)[columns],
            "value": self.values[rows, columns],
        }
        label = {} if self.condition is None else {"condition": self.condition}
        return pd.DataFrame(table | label, index=rows + 1)


def trajectories(runs: Runs, keep: Booleans | None = None) -> list[Trajectory]:
    """Each run that has rows to keep, in order of appearance, with its replicates averaged."""
    width, found = len(runs.variable.levels), []
    factors = {label: runs.factor(label) for label in ("condition", *runs.by)}
    kept = runs.run.rows if keep is None else [rows[keep[rows]] for rows in runs.run.rows]
    for rows in sorted(filter(len, kept), key=lambda rows: rows[0]):
        times, places = np.unique(runs.times[rows], return_inverse=True)
        cells, size = places * width + runs.variable.codes[rows], len(times) * width
        with np.errstate(invalid="ignore"):
            means = np.bincount(cells, runs.values[rows], size) / np.bincount(cells, minlength=size)
        levels = {label: own.levels[own.codes[rows[0]]] for label, own in factors.items()}
        name = ", ".join(f"{label} '{x}'" for label, x in levels.items() if x is not None)
        found.append(Trajectory(name, levels["condition"], times, means.reshape(-1, width)))
    return found


def followed(
    runs: Runs, by: str | Sequence[str] | None, least: int, omit_times: Any = ()
) -> tuple[list[Trajectory], list[str]]:
    """The trajectories with `least` complete times, and what had to be done to get them.

    Conditions are always apart, and so are the groups of the labels `by`. By default those are
    the finest groups that were each followed for so long.
    """
    wanted, exact, notes = ~omitted(runs, omit_times), runs.censoring == EXACT, []
    if censored := np.count_nonzero(wanted & ~exact):
        notes.append(f"{censored} values beyond a limit of detection are left out.")
    for labels in _groupings(runs) if by is None else [as_names(by)]:
        for label in labels:
            require_known(label, runs.labels, "label column")
        found = trajectories(runs.split(labels), wanted & exact)
        long = [run for run in found if run.complete.sum() >= least]
        if _size(long) >= FOLLOWED_SHARE * _size(found):
            break
    if not long:
        raise DataError(
            f"Too few points: a run needs {least} times at which every variable was measured, and "
            f"the longest has {max((run.complete.sum() for run in found), default=0)}. "
            "`discover` can use variables that were measured at different times."
        )
    if short := [run.name for run in found if run.complete.sum() < least]:
        listed = "; ".join(short[:5]) + ("; ..." if len(short) > 5 else "")
        notes.append(f"Runs with under {least} complete times are left out: {listed}.")
    return long, notes


def omitted(runs: Runs, omit_times: Any) -> Booleans:
    """Which rows are at one of these times. A fold of the data may well have none."""
    unwanted = as_floats(omit_times, "omit_times").ravel()
    return np.asarray(np.isclose(runs.times[:, None], unwanted, rtol=1e-12, atol=0).any(axis=1))


def _groupings(runs: Runs) -> list[list[str]]:
    """The ways to tell runs apart, from the finest to none."""
    singles = sorted(runs.labels, key=lambda label: -len(runs.labels[label].levels))
    return [*([singles] if len(singles) > 1 else []), *([label] for label in singles), []]


def _size(runs: Sequence[Trajectory]) -> int:
    return sum(int(np.count_nonzero(~np.isnan(run.values))) for run in runs)
