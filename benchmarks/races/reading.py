"""Reading a million rows, beside pandas.read_csv, which only parses them."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.measure import Row, seconds

ROWS = 1_000_000


def tables() -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    """Each table, with the options that pandas needs to write and to read it."""
    rng = np.random.default_rng(0)
    day, counts = rng.integers(0, 30, ROWS), rng.lognormal(5, 1, (3, ROWS))
    study = rng.choice([f"Lab {number}" for number in range(50)], ROWS)
    variable = rng.choice(["M1", "M2"], ROWS)
    long = pd.DataFrame({"study": study, "day": day, "variable": variable, "value": counts[0]})
    wide = pd.DataFrame({"Time (days)": day, "A": counts[0], "B": counts[1], "C": counts[2]}).round(
        2
    )
    written = counts[0].round(1).astype(str).astype(object)
    written[::100], written[1::100] = "<10", "n.d."
    yield "long", long, {}
    yield "wide", wide, {}
    yield "two columns", wide.iloc[:, :2], {}
    yield "decimal commas", wide.assign(mouse=np.arange(ROWS) // 30), {"sep": ";", "decimal": ","}
    yield "written cells", wide.assign(A=written, **{"Time (days)": "Day " + day.astype(str)}), {}


def races() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "counts.csv"
        for name, table, options in tables():
            table.to_csv(path, index=False, **options)
            ours = seconds(partial(ht.read_data, path))
            theirs = seconds(partial(pd.read_csv, path, **options))
            yield Row(f"Read a million rows, {name}", "pandas.read_csv", ours, theirs, goal=1 / 3)
