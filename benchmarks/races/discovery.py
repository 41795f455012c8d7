"""A whole search for equations, against one ensemble of PySINDy on the same data."""

import warnings
from collections.abc import Iterator
from functools import partial

import hortega as ht
from benchmarks.measure import Row, seconds
from benchmarks.studies.discovery_tasks import BIOLOGY, HELD_OUT, Task


def ensemble(task: Task) -> None:
    import pysindy as ps

    times, values, _, _ = task.sample
    optimiser = ps.EnsembleOptimizer(ps.STLSQ(threshold=0.01), bagging=True, n_models=1000)
    model = ps.SINDy(optimizer=optimiser, feature_library=ps.PolynomialLibrary(2))
    model.fit(list(values), t=[times, times])


def search(table) -> None:
    assert ht.discover(table, seed=1, workers=1).model.equations


def races() -> Iterator[Row]:
    systems = {system.name: system for system in BIOLOGY + HELD_OUT}
    for name, points, noise in (
        ("predator and prey", 10, 0.05),
        ("grazing", 10, 0.2),
        ("two compartments", 100, 0.05),
    ):
        task = Task(systems[name], points, noise, seed=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield Row(
                f"Discover {name}: 2 variables, 2 runs of {points} points, {noise:.0%} noise",
                "PySINDy, one ensemble of 1,000",
                seconds(partial(search, task.table())),
                seconds(partial(ensemble, task), repeats=2),
                goal=1.0,
            )
