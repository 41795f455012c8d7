"""How time grows with conditions and with states: `python -m benchmarks.studies.growth`."""

import os
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks import models
from benchmarks.measure import seconds
from hortega.likelihood.preparation import prepare

SAMPLES = 64
CHANGES = {
    "a start each": "x(0)[c{i}] = {share}*a",
    "an estimate each": "k[c{i}] ~ lognormal({share}, 1)",
}


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def conditions(change: str, count: int) -> list[float]:
    """Seconds to prepare a problem, and then for a batch of likelihoods and of gradients."""
    lines = ["x' = -k*x; x(0) = a; a ~ lognormal(5, 1); k ~ lognormal(0.5, 1)"]
    lines += [change.format(i=i, share=1 + i / count) for i in range(count)]
    rows = [(f"c{i}", t, 5 * 0.6**t) for i in range(count) for t in (1, 2, 3, 4 + i / count)]
    data = ht.read_data(pd.DataFrame(rows, columns=["condition", "time", "x"]))
    model = ht.parse_model("\n".join(lines))
    problem = prepare(model, data)
    values = np.tile(problem.space.nominal, (SAMPLES, 1))
    works = partial(prepare, model, data), partial(problem.evaluate, values)
    return [seconds(work) for work in (*works, partial(problem.gradient, values))]


def states(count: int) -> list[float]:
    """Seconds for a stiff model's first solve and first gradient, with no kernel kept."""
    model = models.brusselator(count // 2).estimating([])
    name, state = next(iter(model.parameters)), model.states[0]
    model = model.with_lines(f"{name} ~ lognormal(1, 1)\nobserve y ~ normal({state}, 1)")
    data = {"time": [5, 10], "y": [1, 1]}
    with patch.dict(os.environ, HORTEGA_CACHE=""):
        return [
            once(partial(ht.simulate, model, [10])),
            once(partial(ht.log_likelihood_gradient, model, data, rtol=1e-6)),
        ]


def main() -> None:
    print(f"| Conditions | Prepare, s | {SAMPLES} likelihoods, s | {SAMPLES} gradients, s |")
    for name, change in CHANGES.items():
        for count in (50, 500, 5000):
            times = (f"{took:.2g}" for took in conditions(change, count))
            print("|", " | ".join([f"{count:,}, with {name}", *times]), "|", flush=True)
    print("| States | First solve, s | First gradient, s |")
    for count in (100, 250, 500, 1000):
        print(
            "|", " | ".join([f"{count:,}", *(f"{t:.2g}" for t in states(count))]), "|", flush=True
        )


if __name__ == "__main__":
    main()
