"""Reading a million rows, beside pandas.read_csv, which only parses them.

By default both parse on every core, so the race is run that way too.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.accuracy import side_by_side
from benchmarks.measure import Row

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
            reads = partial(ht.read_data, path), partial(pd.read_csv, path, **options)
            for count in sorted({1, len(os.sched_getaffinity(0))}):
                with on_cores(count):
                    took = side_by_side(*reads, rounds=3)
                work = f"Read a million rows, {name}, {count} core{'s' * (count > 1)}"
                yield Row(work, "pandas.read_csv", *took, goal=1 / 3)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        # pandas counts the cores only once, so it must be told.
        with pd.option_context("mode.max_threads", count):
            yield
    finally:
        os.sched_setaffinity(0, cores)
