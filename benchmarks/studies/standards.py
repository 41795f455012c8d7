"""How many cases of the public SBML and PEtab test suites pass.

    HORTEGA_SUITES=FOLDER python -m benchmarks.studies.standards [sbml] [petab] [benchmarks]

The folder holds sbml-suite, petab-suite and petab-benchmarks.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import hortega as ht
from benchmarks.races.likelihood import DISTANCES, near_nominal, problems
from hortega.likelihood.preparation import prepare


def sbml_case(folder: Path, rtol: float = 1e-6) -> bool:
    """Whether a case of the SBML test suite is within the tolerances of its settings file."""
    lines = (folder / f"{folder.name}-settings.txt").read_text().splitlines()
    settings = {key: rest.strip() for key, _, rest in (line.partition(":") for line in lines)}
    listed = {key: settings[key].replace(",", " ").split() for key in settings}
    outputs = [
        next(
            (f"{kind}({name})" for kind in ("amount", "concentration") if name in listed[kind]),
            name,
        )
        for name in listed["variables"]
    ]
    model = ht.read_model(max(folder.glob("*-sbml-l*.xml")))
    # The suite also lists parameters and compartments as amounts.
    outputs = [
        output if output in {*model.states, *model.expressions} else name
        for output, name in zip(outputs, listed["variables"], strict=True)
    ]
    start, duration = float(settings["start"]), float(settings["duration"])
    times = np.linspace(start, start + duration, int(settings["steps"]) + 1)
    found = ht.simulate(model, times, outputs=outputs, rtol=rtol, workers=1).values[:, 0].T
    table = pd.read_csv(folder / f"{folder.name}-results.csv", skipinitialspace=True)
    expected = table.iloc[:, 1:].to_numpy(dtype=float)
    tolerances = float(settings["relative"]), float(settings["absolute"])
    return bool(np.allclose(found, expected, *tolerances, equal_nan=True))


def petab_case(folder: Path) -> bool:
    """Whether a PEtab test case gives its likelihood, simulations and prior, and its gradient."""
    problem = ht.read_petab(folder / f"_{folder.name}.yaml")
    solution = yaml.safe_load((folder / f"_{folder.name}_solution.yaml").read_text())
    expected = pd.concat(pd.read_csv(folder / f, sep="\t") for f in solution["simulation_files"])
    found = problem.simulations()["simulation"].to_numpy()
    errors = [
        abs(problem.log_likelihood() - solution["llh"]) / solution["tol_llh"],
        np.abs(found - expected["simulation"].to_numpy()).max() / solution["tol_simulations"],
    ]
    if "log_prior" in solution:
        errors.append(abs(problem.log_prior() - sum(solution["log_prior"].values())) / 1e-10)
    if problem.model.priors:
        errors.append(gradient_error(problem) / 1e-6)
    return all(error <= 1 for error in errors)


def benchmark_errors(folder: Path) -> Iterator[tuple[str, float]]:
    """How far each benchmark problem's log-likelihood is from the recomputed reference."""
    for row in pd.read_csv(folder / "reference.csv").itertuples():
        problem = ht.read_petab(folder / row.problem / f"{row.problem}.yaml")
        yield row.problem, problem.log_likelihood() - row.llh_recomputed


def simulation_error(problem, folder: Path) -> float:
    """The largest gap to a published simulation table, as a share of its observable's size."""
    config = yaml.safe_load((folder / f"{folder.name}.yaml").read_text())
    files = *config["problems"][0]["measurement_files"], f"simulatedData_{folder.name}.tsv"
    measured, published = (pd.read_csv(folder / f, sep="\t", dtype={"time": float}) for f in files)
    measured["found"] = problem.simulations()["simulation"].to_numpy()
    published = published.rename(columns={"simulationCondition": "simulationConditionId"})
    for table in (measured, published):  # some published tables lengthen or shorten the ids
        table["observableId"] = table["observableId"].str.replace(
            "^observable_|__.*", "", regex=True
        )
    keys = ["observableId", "simulationConditionId", "time"]
    keys += [k for k in ["observableParameters"] if k in published and published[k].notna().any()]
    both = measured.merge(published.drop_duplicates(keys), "left", keys)
    sizes = both["simulation"].abs().groupby(both["observableId"]).transform("max")
    gaps = (both["found"] - both["simulation"]).abs() / sizes.where(sizes > 0, 1)
    return float(gaps.max(skipna=False))


def gradient_error(problem, directions: int | None = None) -> float:
    """The largest gap to central differences of the sixth order, over the largest slope.

    Slopes are by the logarithm of each parameter, or along some random directions in those.
    """
    exact, rng = prepare(problem, rtol=1e-13), np.random.default_rng(0)
    names, rough = exact.space.names, exact.solved(1e-6)
    points = np.array([[point[name] for name in names] for point in near_nominal(problem.model)])
    first = int(np.isfinite(rough.log_likelihood(points)).argmax())
    point, step = points[first], DISTANCES[first] / 30
    gradient = problem.log_likelihood_gradient(dict(zip(names, point, strict=True))).to_numpy()
    axes = np.eye(len(names)) if directions is None else rng.normal(size=(directions, len(names)))
    axes = axes * np.where(point, point, 1) / np.linalg.norm(axes, axis=1, keepdims=True)
    moved = point + step * np.array([1, -1, 2, -2, 3, -3])[:, None, None] * axes
    found = exact.log_likelihood(moved.reshape(-1, len(names))).reshape(6, -1)
    expected = np.array([45, -45, -9, 9, 1, -1]) / 60 @ found / step
    # The differences have an error too, which is all there is where nothing has any effect.
    gap = np.abs(axes @ gradient - expected).max() - exact.rtol * np.abs(found).max() / abs(step)
    return float(gap / np.abs(expected).max()) if gap > 0 else 0.0


def tally(title: str, folders: list[Path], check) -> None:
    counts: Counter[str] = Counter()
    for folder in folders:
        try:
            verdict, detail = "pass" if check(folder) else "wrong", ""
        except ht.HortegaError as error:
            verdict, detail = "refused" if isinstance(error, ht.ModelError) else "failed", error
        counts[verdict] += 1
        if verdict != "pass":
            print(f"  {folder.name}: {verdict} {detail}", flush=True)
    print(f"{title}: {dict(counts)}", flush=True)


def main() -> None:
    suites = Path(os.environ["HORTEGA_SUITES"])
    chosen = sys.argv[1:] or ["sbml", "petab", "benchmarks", "gradients"]
    if "sbml" in chosen:
        tally("SBML", sorted((suites / "sbml-suite").glob("[0-9]*")), sbml_case)
    for version in ("v1", "v2") if "petab" in chosen else ():
        folders = sorted((suites / "petab-suite" / version).glob("[0-9]*"))
        tally(f"PEtab {version}", folders, petab_case)
    if "benchmarks" in chosen:
        for name, error in benchmark_errors(suites / "petab-benchmarks"):
            print(f"{name}: log-likelihood off by {error:.1e}", flush=True)
    for path in problems() if "gradients" in chosen else ():
        print(f"{path.stem}: gradient off by {gradient_error(ht.read_petab(path)):.1e}", flush=True)


if __name__ == "__main__":
    main()
