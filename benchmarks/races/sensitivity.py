"""Sobol' indices of the time integrals of a model's states, from the model to the numbers."""

from collections.abc import Iterator

import numpy as np

import hortega as ht
from benchmarks import models, peers
from benchmarks.measure import Row, seconds
from hortega.engine.solver import Solver
from hortega.model.functions import symbol
from hortega.sensitivity.responses import choose_responses

SAMPLES = 32_768


def races() -> Iterator[Row]:
    for name in ("microglia", "Gompertz with a drug"):
        yield from _race(name, *models.small()[name])


def _race(name: str, model: ht.Model, until: float) -> Iterator[Row]:
    from SALib.analyze import sobol as analyze
    from SALib.sample import sobol as sample
    from scipy.stats import sobol_indices, uniform

    def ours(samples: int = SAMPLES, seed: int = 1) -> np.ndarray:
        found = ht.sobol(model, until, samples=samples, seed=seed, workers=1)
        tolerance.append(found.settings["rtol"])
        return found.by_output["total"].to_numpy().reshape(len(model.states), -1)

    tolerance: list[float] = []
    truth, names = ours(8 * SAMPLES, seed=2), list(model.dynamic_parameters)
    bounds = [sorted([0.8 * model.parameters[n], 1.2 * model.parameters[n]]) for n in names]
    ours_error = np.abs(ours() - truth).max()
    solve = _heyoka_as_exact(model, until, tolerance[-1])

    def integrals(points: np.ndarray) -> np.ndarray:
        return solve(dict(zip(names, points, strict=True)))

    def scipy() -> np.ndarray:
        ranges = [uniform(low, high - low) for low, high in bounds]
        return sobol_indices(func=integrals, n=SAMPLES, dists=ranges, rng=1).total_order

    def salib() -> np.ndarray:
        problem = {"num_vars": len(names), "names": names, "bounds": bounds}
        points = sample.sample(problem, SAMPLES, calc_second_order=False, seed=1)
        found = [analyze.analyze(problem, y, calc_second_order=False) for y in integrals(points.T)]
        return np.array([indices["ST"] for indices in found])

    time = seconds(ours)
    for peer, work, goal, repeats in [("SciPy", scipy, 2, 3), ("SALib", salib, 10, 1)]:
        found: list[np.ndarray] = []
        theirs = seconds(lambda work=work, found=found: found.append(work()), repeats)
        errors = f"{ours_error:.0e} against {np.abs(found[0] - truth).max():.0e}"
        note = f"largest error of a total index {errors}" + "; no intervals" * (peer == "SciPy")
        yield Row(
            f"Sobol, {name}, N = {SAMPLES:,}", f"{peer} with heyoka", time, theirs, goal, note
        )


def _heyoka_as_exact(model: ht.Model, until: float, rtol: float):
    """heyoka at the loosest tolerance at which it solves as exactly as our solver does."""
    responses = choose_responses(
        model,
        {name: symbol(name) for name in model.states},
        until=until,
        times=None,
        over_time=False,
    )
    extended, times, batch = responses.model, responses.times, models.scattered(model, 256)
    exact, ours = (
        Solver(extended, responses.expressions, rtol=tolerance).solve(times, batch).values[..., 0]
        for tolerance in (1e-12, rtol)
    )
    for tolerance in 10.0 ** -np.arange(1, 13):
        solver = peers.heyoka_batches(extended, tolerance)

        def solve(parameters: peers.Batch, solver: peers.Solve = solver) -> np.ndarray:
            return solver(parameters, times)[len(model.states) :, :, 0]

        if np.abs(solve(batch) / exact - 1).max() <= 2 * np.abs(ours / exact - 1).max():
            break
    return solve
