"""From a table to Observations."""

from typing import Any

import pandas as pd

from hortega.core.errors import DataError
from hortega.data.observations import COLUMNS, Observations


def read_data(
    source: Any,
    *,
    time: str | None = None,
    study: str | None = None,
    condition: str | None = None,
    variables: Any = None,
) -> Observations:
    """Read a long or wide CSV file or DataFrame."""
    if isinstance(source, Observations):
        return source
    frame = (
        source.copy()
        if isinstance(source, pd.DataFrame)
        else pd.read_csv(source, sep=None, engine="python")
    )
    if frame.index.name:
        frame = frame.reset_index()
    units = {c.split(" (")[0]: c.split(" (")[1][:-1] for c in frame if " (" in c}
    frame = frame.rename(columns=lambda c: c.split(" (")[0])
    frame.index = pd.RangeIndex(2, len(frame) + 2, name="row")
    time = time or next((c for c in frame if c.lower() in ("time", "day", "t", "year")), None)
    if time is None:
        raise DataError("No column holds the time. Name it with time=.")
    frame = frame.rename(columns={time: "time", study: "study", condition: "condition"})
    if "variable" not in frame:
        names = variables or [
            c for c in frame.select_dtypes("number") if c not in (*COLUMNS, "ID", "mouse")
        ]
        frame = frame.melt([c for c in frame if c not in names], ignore_index=False)
    frame = frame.dropna(subset="value").sort_index(kind="stable")
    numbers = ("time", "value", "sd", "n")
    frame = frame.fillna({c: "" for c in frame if c not in numbers})
    frame = frame.astype({c: float if c in numbers else str for c in frame})
    return Observations(
        frame[[*(c for c in COLUMNS if c in frame), *(c for c in frame if c not in COLUMNS)]], units
    )
