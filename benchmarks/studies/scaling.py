"""Time and memory of every public function and command, cold and warm, at three sizes.

    python -m benchmarks.studies.scaling [NAME ...]

Each measurement is a process of its own, on one thread. Cold is the whole process with an empty
kernel cache: starting Python, imports, compiling and the work. Warm is a second call in that
process or, for a command, a second process with the cache filled. The baseline for the large
input is ten times the usual one. Nothing was tuned on this model.
"""

import inspect
import itertools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import hortega as ht
from benchmarks.__main__ import ONE_THREAD
from benchmarks.measure import seconds

SIZES = 1, 5, 50  # small, usual and ten times that. A size is also a number of studies.
MODEL = """
T' = s - d*T - b*T*V
V' = b*T*V - c*V
T(0) = 100
V(0) = 2
s ~ lognormal(10, 0.5)
d ~ lognormal(0.1, 0.5)
b ~ lognormal(0.012, 0.5)
c ~ lognormal(0.4, 0.5)
"""
TIMES = np.arange(1.0, 16)


def functions(size: int) -> dict[str, Callable[[], object]]:
    """The data have 30 rows for each unit of size, and other counts grow in step."""
    model, data = cache(lambda: ht.parse_model(MODEL)), cache(lambda: ht.read_data("data.csv"))
    fit, seeded = cache(lambda: ht.load("fit.nc")), {"seed": 1, "workers": 1}
    grid, names = np.linspace(0, 30, 20 * size), (f"out{n}" for n in itertools.count())
    chain = "\n".join(
        f"x{i}' = x{i // 2} - k{i}*x{i}\nx{i}(0) = 1\nk{i} = 2" for i in range(4 * size)
    )
    plain = cache(
        lambda: ht.parse_model(MODEL + "observe V ~ normal(V, 2)\nobserve T ~ normal(T, 2)")
    )
    return {
        "read_data": lambda: ht.read_data("large.csv"),
        "parse_model": lambda: ht.parse_model(chain),
        "read_model": lambda: ht.read_model("chain.xml"),
        "write_sbml": lambda: ht.write_sbml(ht.parse_model(chain), "chain.xml", overwrite=True),
        "write_petab": lambda: ht.write_petab(plain(), data(), "petab", overwrite=True),
        "read_petab": lambda: ht.read_petab("petab/problem.yaml").log_likelihood(),
        "simulate": lambda: ht.simulate(
            model(), TIMES, {"c": np.linspace(0.2, 1, 20_000 * size)}, workers=1
        ),
        "derivatives": lambda: ht.derivatives(model(), grid),
        "sobol": lambda: ht.sobol(model(), until=15, samples=5000 * size, **seeded),
        "log_likelihood": lambda: ht.log_likelihood(model(), data()),
        "log_likelihood_gradient": lambda: ht.log_likelihood_gradient(model(), data()),
        "optimise": lambda: ht.optimise(plain(), data(), **seeded),
        "calibrate": lambda: ht.calibrate(model(), data(), **seeded),
        "load": lambda: ht.load("fit.nc"),
        "identify": lambda: ht.identify(plain(), data(), **seeded),
        "forecast": lambda: ht.forecast(fit(), grid, **seeded).table,
        "scenario": lambda: ht.scenario(fit(), grid, "at t = 5: b = b/2", **seeded).table,
        "check": lambda: ht.check(fit(), seed=1),
        "influence": lambda: ht.influence(fit(), **seeded),
        "compare": lambda: ht.compare({"one": fit()}, method="loo", **seeded),
        "design": lambda: ht.design(fit(), grid, **seeded),
        "proxy_data": lambda: ht.proxy_data(data(), seed=1),
        "sindy": lambda: ht.sindy(data()),
        "ensemble_sindy": lambda: ht.ensemble_sindy(data(), members=200 * size, **seeded),
        "dbn": lambda: ht.dbn(data(), seed=1),
        "discover": lambda: ht.discover(data(), **seeded),
        "run": lambda: ht.run(data(), model(), out=next(names), **seeded),
    }


def commands(size: int) -> dict[str, str]:
    seeded = "--seed 1 --workers 1"
    return {
        "hortega data": "large.csv",
        "hortega simulate": f"model.ode --times {','.join(map(str, range(20 * size)))}",
        "hortega sensitivity": f"model.ode --until 15 --samples {5000 * size} {seeded}",
        "hortega fit": f"data.csv model.ode {seeded}",
        "hortega identify": f"data.csv model.ode {seeded}",
        "hortega forecast": f"fit.nc --until 30 --draws {1000 * size} {seeded}",
        "hortega discover": f"data.csv {seeded}",
        "hortega compare": f"fit.nc --method loo {seeded}",
        "hortega design": f"fit.nc --until 30 {seeded}",
        "hortega export": "model.ode --out model.xml --overwrite",
        "hortega run": f"data.csv model.ode --out results {seeded}",
    } | (
        {f"hortega {n}": f"--out {n} {seeded}" for n in ("demo", "reproduce")}
        if size == SIZES[1]
        else {}
    )


def write_inputs(size: int) -> None:
    import pandas as pd

    model, rng = ht.parse_model(MODEL), np.random.default_rng(size)
    truth = ht.simulate(model, TIMES).table
    studies = {f"study {i}": truth * rng.lognormal(0, 0.1) for i in range(size)}
    table = pd.concat(studies, names=["study"])
    table = (table * rng.lognormal(0, 0.1, table.shape)).round(3).reset_index()
    table.to_csv("data.csv", index=False)
    pd.concat([table] * 500).to_csv("large.csv", index=False)
    Path("model.ode").write_text(MODEL)
    ht.calibrate(model, table, seed=1).save("fit.nc")
    for name in ("write_sbml", "write_petab"):
        functions(size)[name]()


def process(arguments: list[str], folder: str, kernels: str) -> tuple[float, float, str]:
    """A Python process's seconds, peak megabytes and last line."""
    root = str(Path(__file__).parents[2])
    environment = os.environ | ONE_THREAD | {"HORTEGA_CACHE": kernels, "PYTHONPATH": root}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        took, child.returncode = time.perf_counter() - start, status
        output.seek(0)
        printed = output.read()
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{printed[-2000:]}")
    return took, usage.ru_maxrss / 1024, printed.strip().rpartition("\n")[2]


def measure(name: str, size: int, folder: str) -> tuple[float, float, float]:
    """Cold and warm seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as kernels:
        if name in commands(size):
            arguments = ["-m", *name.split(), *commands(size)[name].split()]
            (cold, peak, _), (warm, _, _) = (process(arguments, folder, kernels) for _ in range(2))
            return cold, warm, peak
        total, peak, warm = process(
            ["-m", __spec__.name, "--twice", name, str(size)], folder, kernels
        )
        return total - float(warm), float(warm), peak


def main(chosen: list[str]) -> None:
    public = {name for name in ht.__all__ if inspect.isfunction(getattr(ht, name))}
    if missing := public - functions(1).keys():
        raise SystemExit(f"No measurement is defined for: {', '.join(sorted(missing))}.")
    print("| Work | Cold, s | Warm, s | Peak, MB | Growth in time |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: tempfile.mkdtemp(dir=scratch) for size in SIZES}
        for size, folder in folders.items():
            process(["-m", __spec__.name, "--inputs", str(size)], folder, scratch)
        for name in chosen or [*functions(1), *commands(SIZES[1])]:
            sizes = [size for size in SIZES if name in functions(size) | commands(size)]
            cold, warm, peak = np.transpose([measure(name, size, folders[size]) for size in sizes])
            times = (
                " / ".join(f"{x:.2g}" if x < 10 else f"{x:.0f}" for x in row)
                for row in (cold, warm, peak)
            )
            growth = f"{warm[-1] / warm[-2]:.1f}" if len(sizes) > 1 else ""
            print(f"| `{name}` | {' | '.join(times)} | {growth} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    match sys.argv[1:]:
        case ["--inputs", size]:
            write_inputs(int(size))
        case ["--twice", name, size]:
            work = functions(int(size))[name]
            work()
            print(seconds(work, repeats=1))
        case names:
            main(names)
