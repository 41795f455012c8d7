"""Stiff batches, published models and a large sparse model, against libRoadRunner."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import hortega as ht
from benchmarks import models, peers
from benchmarks.accuracy import first, ladder, loosest, ours, side_by_side
from benchmarks.measure import Row, suites
from benchmarks.races.engine import compile_seconds
from hortega.engine.solver import Solver

TARGET = 2e-5
CHECKED = 32


def races() -> Iterator[Row]:
    for name, (model, end) in models.stiff().items():
        yield _race(name, model, end, samples=2048, goal=20)
    for path in sorted((suites() / "petab-benchmarks").glob("*/*.yaml")):
        yield _race(path.stem.split("_")[0], *_published(ht.read_petab(path)), samples=1024, goal=5)
    large = models.brusselator(50)
    yield _race("Brusselator, 100 states", large, 10, samples=64, goal=2)
    theirs = peers.diffrax_compile_seconds(large, 10, stiff=True)
    yield Row("compile Brusselator, 100 states", "diffrax", compile_seconds(large, 10), theirs, 1)


def _published(problem) -> tuple[ht.Model, float]:
    """The problem's last condition, from its stated starts, up to its last measurement."""
    table = problem.data.table
    model = problem.model.under(table["condition"].iloc[-1] if "condition" in table else None)
    times = table["time"][np.isfinite(table["time"])]
    return replace(model, steady_start=False, observations={}), times.max() if len(times) else 100


def _race(name: str, model: ht.Model, end: float, samples: int, goal: float) -> Row:
    # The peer would have to reload the model to let a parameter move a start.
    fixed = model.reach(*model.starts.values(), *(x for e in model.events for x in e.expressions))
    fixed |= {name for event in model.events for name in event.assignments}
    names = [name for name in model.dynamic_parameters if name not in fixed]
    times = np.linspace(0, end, 11)
    # Crauste's model blows up for some samples, so those are left out for both.
    drawn = models.scattered(model, 4 * samples, names)
    solvable = ~Solver(model, rtol=1e-9).solve(times, drawn).failed
    batch = {name: values[solvable][:samples] for name, values in drawn.items()}
    few = first(batch, CHECKED)
    size = np.abs(ours(model, 1e-6)(few, times)).max(axis=(1, 2))
    least = size[size > 0].min()
    truth = peers.roadrunner_loop(model, 1e-12, 1e-13 * least)(few, times)
    tried = (peers.roadrunner_loop(model, rtol, rtol * least) for rtol in ladder(TARGET, 2))
    theirs = loosest(tried, batch, times, truth, TARGET)
    with warnings.catch_warnings(action="ignore"):
        mine = loosest(
            (ours(model, rtol) for rtol in ladder(TARGET, 2)), batch, times, truth, TARGET
        )
    took = side_by_side(partial(mine, batch, times), partial(theirs, few, times), rounds=3)
    note = f"{took[0] / samples * 1e6:.1f} µs a solve"
    return Row(
        f"{name}, error {TARGET:g}",
        "libRoadRunner",
        took[0],
        took[1] * samples / CHECKED,
        goal,
        note,
    )
