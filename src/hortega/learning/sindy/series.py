"""Observations as separate runs, each with one value of a variable at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, as_count, as_floats
from hortega.core.errors import DataError, InputError, require_known
from hortega.data.observations import Observations, as_names
from hortega.data.reader.reading import read_data

# Labelled groups are runs of their own if this share of the values is in groups long enough.
FOLLOWED_SHARE = 0.9
MOST_DEGREE = 20


@dataclass(frozen=True, eq=False)
class Series:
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


def as_observations(
    data: Any, times: Any = None, names: Sequence[str] | None = None
) -> Observations:
    """Whatever `read_data` takes, or an array (time, variable), or a list of such runs.

    For arrays, `times` is the step, the times, or a list of times for each run.
    """
    if not isinstance(data, np.ndarray | list | tuple):
        if times is not None or names is not None:
            raise InputError("times= and names= go with arrays. A table names its own columns.")
        return read_data(data)
    if times is None:
        raise InputError("An array needs times=: the step between its rows, or their times.")
    several = not isinstance(data, np.ndarray) and len(data) > 0 and np.ndim(data[0]) > 0
    runs = [as_floats(run, "data") for run in (data if several else [data])]
    each = isinstance(times, list | tuple) and len(times) > 0 and np.ndim(times[0]) > 0
    clocks = list(times) if each else [times] * len(runs)
    if len(clocks) != len(runs):
        raise InputError(f"There are {len(runs)} runs, but times for {len(clocks)}.")
    tables = []
    for number, (run, given) in enumerate(zip(runs, clocks, strict=True), start=1):
        if run.ndim not in (1, 2) or not run.size or np.isinf(run).any():
            raise InputError("A run must be an array (time, variable) of finite numbers or NaN.")
        values, clock = run.reshape(len(run), -1), as_floats(given, "times")
        clock = clock * np.arange(len(run)) if clock.ndim == 0 else clock
        names = [f"x{i}" for i in range(values.shape[1])] if names is None else as_names(names)
        if clock.shape != (len(run),) or not np.isfinite(clock).all():
            raise InputError(f"A run of {len(run)} rows needs {len(run)} finite times.")
        if len(set(names)) != values.shape[1] or len(names) != values.shape[1]:
            raise InputError(f"A run of {values.shape[1]} columns needs as many distinct names.")
        condition = f"run {number}" if len(runs) > 1 else None
        tables.append(long_table(Series("", condition, clock, values), names))
    return Observations(pd.concat(tables))


def long_table(run: Series, variables: Sequence[str]) -> pd.DataFrame:
    """A run in the form of `Observations.table`."""
    columns, rows = np.nonzero(~np.isnan(run.values.T))
    table = {
        "time": run.times[rows],
        "variable": np.array(variables, dtype=object)[columns],
        "value": run.values[rows, columns],
    }
    label = {} if run.condition is None else {"condition": run.condition}
    return pd.DataFrame(table | label, index=rows + 1)


def split_series(
    data: Observations, by: str | Sequence[str] | None, least: int, omit_times: Any = ()
) -> tuple[list[Series], list[str]]:
    """The runs in the data, and what had to be done to get them.

    Conditions are always apart, and so are the groups of the label columns `by`. By default those
    are the finest groups that were each followed over `least` times. Within a run, the values at
    one time are averaged.
    """
    table, notes = data.table[~omitted(data, omit_times)], []
    if "censoring" in table and (censored := table["censoring"] != "").any():
        table = table[~censored.to_numpy()]
        notes.append(f"{censored.sum()} values beyond a limit of detection are left out.")
    choices = _groupings(data) if by is None else [as_names(by)]
    for labels in choices:
        for label in labels:
            require_known(label, data.labels, "label column")
        runs = _runs(table, data.variables, labels)
        long = [run for run in runs if run.complete.sum() >= least]
        if _size(long) >= FOLLOWED_SHARE * _size(runs):
            break
    if not long:
        raise DataError(
            f"Too few points: a run needs {least} times at which every variable was measured, and "
            f"the longest has {max((run.complete.sum() for run in runs), default=0)}. "
            "`discover` can use variables that were measured at different times."
        )
    if short := [run.name for run in runs if run not in long]:
        listed = "; ".join(short[:5]) + ("; ..." if len(short) > 5 else "")
        notes.append(f"Runs with under {least} complete times are left out: {listed}.")
    return long, notes


def omitted(data: Observations, omit_times: Any) -> Booleans:
    """Which rows are at one of these times. A fold of the data may well have none."""
    times = data.table["time"].to_numpy()[:, None]
    unwanted = as_floats(omit_times, "omit_times").ravel()
    return np.asarray(np.isclose(times, unwanted, rtol=1e-12, atol=0).any(axis=1))


def first_values(runs: Sequence[Series]) -> tuple[float, dict[str | None, Floats]]:
    """The time at which a model of the runs starts, and each condition's first values."""
    firsts: dict[str | None, list[tuple[float, Floats]]] = {}
    for run in runs:
        firsts.setdefault(run.condition, []).append(run.first)
    begins = {condition: min(time for time, _ in found) for condition, found in firsts.items()}
    start = min(begins.values())
    starts = {
        condition: np.mean([x for time, x in firsts[condition] if time == begins[condition]], 0)
        for condition in sorted(begins, key=begins.__getitem__)
    }
    return start, starts


def per_variable(degree: Any, variables: Sequence[str], name: str) -> dict[str, int]:
    """A polynomial's degree for each variable, from one for all or a mapping."""
    given = degree if isinstance(degree, Mapping) else dict.fromkeys(variables, degree)
    for variable in given:
        require_known(variable, variables, "variable")
    if missing := [variable for variable in variables if variable not in given]:
        raise InputError(f"{name} gives no degree for {', '.join(missing)}.")
    return {variable: as_count(given[variable], name, 1, MOST_DEGREE) for variable in variables}


def _groupings(data: Observations) -> list[list[str]]:
    """The ways to tell runs apart, from the finest to none."""
    singles = sorted(data.labels, key=lambda label: -data.table[label].nunique())
    return [*([singles] if len(singles) > 1 else []), *([label] for label in singles), []]


def _runs(table: pd.DataFrame, variables: Sequence[str], labels: Sequence[str]) -> list[Series]:
    keys = [key for key in ("condition", *labels) if key in table]
    groups = (
        table.groupby(keys, sort=False, dropna=False).ngroup() if keys else np.zeros(len(table))
    )
    times, values = table["time"].to_numpy(float), table["value"].to_numpy(float)
    columns = pd.Index(variables).get_indexer(pd.Index(table["variable"]))
    texts = {key: table[key].to_numpy() for key in keys}
    order = np.argsort(np.asarray(groups), kind="stable")
    runs = []
    for rows in np.split(order, np.flatnonzero(np.diff(np.asarray(groups)[order])) + 1):
        if not rows.size:
            continue
        distinct, positions = np.unique(times[rows], return_inverse=True)
        cells, size = positions * len(variables) + columns[rows], distinct.size * len(variables)
        with np.errstate(invalid="ignore"):
            means = np.bincount(cells, values[rows], size) / np.bincount(cells, minlength=size)
        named = {key: str(text[rows[0]]) for key, text in texts.items()}
        name = ", ".join(f"{key} '{text}'" for key, text in named.items())
        runs.append(
            Series(name, named.get("condition"), distinct, means.reshape(distinct.size, -1))
        )
    return runs


def _size(runs: Sequence[Series]) -> int:
    return sum(int(np.count_nonzero(~np.isnan(run.values))) for run in runs)
