"""How often `discover` and PySINDy predict a run that they have not seen.

python -m benchmarks.studies.discovery [grid] [sparse] [noise] [--seeds N] [--cache FILE]
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.studies.discovery_peer import best_coefficients, simulate
from benchmarks.studies.discovery_tasks import BIOLOGY, HELD_OUT, Task, odebench

FIRST_SEED = 1000  # lower ones were used in development
BINS = [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1]


def ours(task: Task) -> dict:
    system = task.system
    found = ht.discover(task.table(), degree=system.degree, seed=1, workers=1)
    present = found.inclusion["coefficient"].to_numpy().reshape(system.coefficients.shape) != 0

    def predict(start, times):
        try:
            initial = dict(zip(system.variables, start, strict=True))
            run = ht.simulate(found.model, times, initial=initial)
        except ht.SimulationError:
            return np.nan
        return np.column_stack([run[name] for name in system.variables])

    return {
        "hortega": task.succeeds(present, predict),
        "exact": np.array_equal(present, system.coefficients != 0),
        "probability": found.inclusion["probability"].to_numpy(),
        "present": system.coefficients.ravel() != 0,
    }


def theirs(task: Task, cache: Path | None) -> bool:
    """PySINDy's side, which takes most of the time and does not change with Hortega."""
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if task.key not in known:
        found = best_coefficients(task)
        known[task.key] = task.succeeds(
            found != 0, lambda start, times: simulate(task.system, found[None], start, times)[0]
        )
        if cache:
            cache.write_text(json.dumps(known))
    return known[task.key]


def compare(suites: dict, points, noises, seeds: range, peer=None) -> pd.DataFrame:
    tasks = [
        (name, Task(system, count, noise, seed))
        for name, systems in suites.items()
        for system in systems
        for count in points
        for noise in noises
        for seed in seeds
    ]
    return pd.DataFrame(
        {"suite": name, "system": task.system.name, "points": task.points, "noise": task.noise}
        | ours(task)
        | ({"PySINDy": peer(task)} if peer else {})
        for name, task in tasks
    )


def successes(results: pd.DataFrame, by: list[str]) -> str:
    columns = ["tasks", "hortega", *results.filter(["PySINDy"]), "exact"]
    counts = results.assign(tasks=1).groupby(by)[columns].sum()
    return counts.rename(columns={"exact": "exact terms"}).to_string()


def reliability(results: pd.DataFrame) -> str:
    """For terms given about the same probability, how often they are in the true equations."""
    terms = pd.DataFrame({key: np.concatenate(results[key]) for key in ("probability", "present")})
    groups = terms.groupby(pd.cut(terms["probability"], BINS, include_lowest=True), observed=True)
    return groups.mean().round(3).assign(terms=groups.size()).rename_axis(None).to_string()


def pure_noise(repeats: int) -> str:
    """Values about a constant level, where any term is a false one."""
    rows = []
    for variables in (1, 2, 3):
        for level in (0, 10):
            for seed in range(FIRST_SEED, FIRST_SEED + repeats):
                values = np.random.default_rng([seed, variables, level]).normal(
                    level, 1, (20, variables)
                )
                table = pd.DataFrame(values, columns=list("xyz"[:variables]))
                table = table.assign(
                    time=np.tile(np.arange(10), 2), condition=np.repeat(["a", "b"], 10)
                )
                found = ht.discover(table, seed=1, workers=1)
                sure = found.inclusion["probability"].max() >= 0.9
                rows.append(
                    {"variables": variables, "sets": 1, "dynamics": found.dynamic, "at 90%": sure}
                )
    return pd.DataFrame(rows).groupby("variables").sum().to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["grid", "sparse", "noise"])
    parser.add_argument("--seeds", type=int, default=1, help="repeats of the grid")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps PySINDy's outcomes")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ht.HortegaWarning)
    biology = {"biology": BIOLOGY, "held out": HELD_OUT}
    if "grid" in options.parts:
        seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
        suites = {"ODEBench": odebench(), **biology}
        peer = partial(theirs, cache=options.cache)
        results = compare(suites, (10, 20, 100), (0.01, 0.05, 0.2), seeds, peer)
        for by in (["noise", "points"], ["noise", "suite"], ["noise"]):
            print(successes(results, by), end="\n\n")
        print(reliability(results), end="\n\n", flush=True)
    if "sparse" in options.parts:
        seeds = range(FIRST_SEED, FIRST_SEED + 5 * options.seeds)
        results = compare(biology, (10,), (0.05, 0.2), seeds)
        for by in (["noise", "suite"], ["noise", "system"]):
            print(successes(results, by), end="\n\n")
        print(reliability(results), end="\n\n", flush=True)
    if "noise" in options.parts:
        print(pure_noise(25 * options.seeds))


if __name__ == "__main__":
    main()
