"""Measurements over time, as one long table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, as_floats
from hortega.core.errors import DataError, require_known
from hortega.core.results import Result
from hortega.data.export import csv_text
from hortega.data.runs import Runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The columns with a fixed meaning, in the order shown. Any further column is a label.
COLUMNS = ("time", "variable", "value", "study", "condition", "sd", "n", "censoring")
NOT_LABELS = ("time", "variable", "value", "condition", "sd", "n", "censoring")

Names = str | Iterable[str]


class Observations(Result):
    """Measurements over time. Make them with `read_data`.

    Attributes:
        units: The unit of "time" and of each variable, where the table gave one.
        name: What messages call the data: the file's name, if there was a file.
        origin: If the times were dates, the one that is time 0, in ISO form.
        headers: What the columns `study` and `condition` were called in the file.
        notes: What the reader decided about the table, in sentences.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        units: Mapping[str, str] | None = None,
        *,
        name: str = "data",
        origin: str | None = None,
        headers: Mapping[str, str] | None = None,
        notes: tuple[str, ...] = (),
        warnings: tuple[str, ...] = (),
    ) -> None:
        super().__init__(warnings=warnings)
        self._table = table
        self.units = dict(units or {})
        self.name = name
        self.origin = origin
        self.headers = dict(headers or {})
        self.notes = notes

    @property
    def table(self) -> pd.DataFrame:
        """One row per value, indexed by the number of the row that it came from.

        The columns are `time`, `variable` and `value`, then where given `study`, `condition`,
        `sd`, `n`, `censoring` ("left" for below `value`, "right" for above it) and other labels.
        """
        return self._table

    @cached_property
    def runs(self) -> Runs:
        """The table as arrays, for the analyses."""
        return Runs.of(self.table, self.labels, self.units)

    @property
    def variables(self) -> tuple[str, ...]:
        """What was measured, in order of appearance."""
        return tuple(self.table["variable"].unique())

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that put rows into groups, such as `study`, apart from `condition`."""
        return tuple(column for column in self.table.columns if column not in NOT_LABELS)

    @property
    def conditions(self) -> tuple[str, ...]:
        """The experimental conditions, in order of appearance. There may be none."""
        return tuple(self.table["condition"].unique()) if "condition" in self.table else ()

    @property
    def headline(self) -> str:
        """How much was measured, and when."""
        times = self.table["time"]
        span = f"{times.min():g} to {times.max():g} {self.units.get('time', '')}".rstrip()
        groups = [c for c in ("condition", *self.labels) if c in self.table]
        counts = "".join(f"; {c}: {self.table[c].nunique():,} distinct" for c in groups)
        names = ", ".join(self.variables[:12]) + (", ..." if len(self.variables) > 12 else "")
        when = (
            f"{times.nunique():,} times ({span})"
            if times.nunique() > 1
            else f"time {times.max():g}"
        )
        return f"{len(self):,} value{'s' * (len(self) > 1)} of {names} at {when}{counts}."

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(f"Note: {note}" for note in self.notes)])

    def __len__(self) -> int:
        return len(self.table)

    def mean(self) -> pd.DataFrame:
        """The plain mean at each time, with a column per variable.

        Several conditions are kept apart, as an outer level of the index. A censored value
        counts as its limit.
        """
        keys = ["condition", "time"] if len(self.conditions) > 1 else ["time"]
        means = self.table.pivot_table("value", keys, "variable", aggfunc="mean")
        return means[list(self.variables)].rename_axis(columns=None)

    def averaged(self) -> Observations:
        """One value per time, variable and condition: the plain mean, without labels, sd or n."""
        keys = [key for key in ("condition", "variable", "time") if key in self.table]
        rows = self.table.assign(row=self.table.index)
        censoring = rows.get("censoring", "")
        rows = rows.assign(left=censoring == "left", right=censoring == "right")
        means = rows.groupby(keys, sort=False, as_index=False).agg(
            value=("value", "mean"),
            row=("row", "first"),
            left=("left", "any"),
            right=("right", "any"),
        )
        means = means.set_index("row").sort_values("time", kind="stable")
        if (unbounded := means["left"] & means["right"]).any():
            row = means[unbounded].iloc[0]
            raise DataError(
                f"{row['variable']} at time {row['time']:g} has values both below and above the "
                "limits of measurement, so nothing is known of its mean."
            )
        if (means["left"] | means["right"]).any():
            # A mean that includes a limit is itself a limit, on the same side.
            means["censoring"] = np.select([means["left"], means["right"]], ["left", "right"], "")
        return self.with_table(means[[column for column in COLUMNS if column in means]])

    def without(
        self,
        *,
        times: ArrayLike = (),
        studies: Names = (),
        conditions: Names = (),
        variables: Names = (),
        **labels: Any,
    ) -> Observations:
        """Leave out the rows that match any of the arguments, as in `without(times=5)`.

        Other label columns go by their own names: `without(mouse="M32")`.
        """
        leave = np.zeros(len(self), dtype=bool)
        for time in as_floats(times, "times").ravel():
            leave |= self._at(time)
        chosen = {"study": studies, "condition": conditions, "variable": variables}
        for column, given in [*chosen.items(), *labels.items()]:
            if names := as_names(given):
                require_known(column, self.table.columns, "column")
                known = self.table[column].astype(str)
                for name in names:
                    require_known(name, known.unique(), column)
                leave |= known.isin(names).to_numpy()
        return self.subset(~leave)

    def subset(self, mask: ArrayLike) -> Observations:
        """The rows of `table` where `mask` is true."""
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != (len(self),):
            raise DataError(f"The mask must hold true or false for each of the {len(self)} rows.")
        if not keep.any():
            raise DataError("No observations would be left.")
        return self.with_table(self.table[keep])

    def to_csv(self) -> str:
        """The table as long CSV with its units, which `read_data` reads back to the same table."""
        table = self.table.reset_index(drop=True)
        if any(variable in self.units for variable in self.variables):
            table["unit"] = table["variable"].map(self.units)
        if "time" in self.units:
            table = table.rename(columns={"time": f"time ({self.units['time']})"})
        return csv_text(table)

    def plot(self) -> Figure:
        """Each variable over time, with its values coloured by group."""
        from hortega.data.plotting import plot_observations

        return plot_observations(self.runs)

    def _at(self, time: float) -> Booleans:
        times = self.table["time"].to_numpy()
        found = np.isclose(times, time, rtol=1e-12, atol=0)
        if not found.any():
            nearest = times[np.argmin(np.abs(times - time))]
            raise DataError(f"Nothing was measured at time {time:g}; the nearest is {nearest:g}.")
        return found

    def with_table(self, table: pd.DataFrame) -> Observations:
        """Other rows in the form of `table`, with all that is known of these."""
        return Observations(
            table,
            self.units,
            name=self.name,
            origin=self.origin,
            headers=self.headers,
            notes=self.notes,
            warnings=self.warnings,
        )


def as_names(given: Any) -> list[str]:
    """One name or several, as a list of text."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in given] if several else [str(given)]
