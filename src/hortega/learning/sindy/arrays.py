"""Arrays of values, as PySINDy takes them, in place of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import as_floats
from hortega.core.errors import InputError
from hortega.data.observations import Observations, as_names
from hortega.data.reader.reading import read_data
from hortega.learning.trajectories import Trajectory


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
        tables.append(Trajectory("", condition, clock, values).table(names))
    return Observations(pd.concat(tables))
