"""Batches of small models against heyoka, one solve against odeint, compiling against diffrax."""

import os
from collections.abc import Iterator
from functools import cache, partial
from unittest.mock import patch

import numpy as np

import hortega as ht
from benchmarks import models, peers
from benchmarks.accuracy import first, ladder, loosest, ours, side_by_side
from benchmarks.measure import Row, seconds
from hortega.engine.kernel import kernel_for

SAMPLES = 32_768


def races() -> Iterator[Row]:
    for name, (model, end) in models.small().items():
        yield from _batches(name, model, end)
    model, end = models.small()["microglia"]
    yield _one_solve(model, end)
    yield _threads(model, end)
    for name in ("microglia", "Lotka-Volterra", "toggle switch"):
        model, end = models.small()[name]
        theirs = peers.diffrax_compile_seconds(model, end, stiff=False)
        yield Row(f"compile {name}", "diffrax", compile_seconds(model, end), theirs, goal=4)


def compile_seconds(model: ht.Model, end: float) -> float:
    """The first call for a model, with no kernel in memory or on disk."""

    def cold() -> None:
        kernel_for.cache_clear()
        ht.simulate(model, [end])

    with patch.dict(os.environ, HORTEGA_CACHE=""):
        return seconds(cold, repeats=2)


def _batches(name: str, model: ht.Model, end: float) -> Iterator[Row]:
    batch, heyoka = models.scattered(model, SAMPLES), cache(partial(peers.heyoka_batches, model))
    cases = [(1e-6, 15, 3), (1e-6, 1, 3), (1e-10, 1, 1)]
    for target, count, goal in cases:
        times = np.linspace(0, end, count) if count > 1 else np.array([end], float)
        truth = heyoka(1e-16)(first(batch, 1024), times)
        # heyoka's tolerance only sets its order, which rises by one for each factor of e^2.
        orders = (heyoka(float(np.exp(1 - 2 * order))) for order in range(3, 17))
        theirs = loosest(orders, batch, times, truth, target)
        mine = loosest((ours(model, rtol) for rtol in ladder(target)), batch, times, truth, target)
        took = side_by_side(partial(mine, batch, times), partial(theirs, batch, times), rounds=3)
        outputs = f"{count} times" if count > 1 else "end only"
        note = f"{took[0] / SAMPLES * 1e6:.2f} µs a solve"
        yield Row(f"{name}, {outputs}, error {target:g}", "heyoka", *took, goal=goal, note=note)


def _one_solve(model: ht.Model, end: float) -> Row:
    times, nominal = (
        np.arange(1.0, end + 1),
        {k: np.array([v]) for k, v in model.parameters.items()},
    )
    truth = peers.odeint_loop(model, 1e-13)(nominal, times)
    theirs = loosest(
        (peers.odeint_loop(model, rtol) for rtol in ladder(1e-6)), nominal, times, truth, 1e-6
    )
    took = side_by_side(
        lambda: ht.simulate(model, times), lambda: theirs(nominal, times), rounds=500
    )
    return Row("one warm solve, microglia", "SciPy odeint", *took)


def _threads(model: ht.Model, end: float) -> Row:
    batch, times = models.scattered(model, 1_000_000), np.array([end], float)
    took = side_by_side(*(partial(ours(model, 1e-6, count), batch, times) for count in (2, 1)))
    return Row("a million solves on two threads", "one thread", *took, goal=1.8)
