"""A model in the terms of other solvers, each used in its fastest documented way."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import sympy

import hortega as ht
from benchmarks.measure import seconds
from hortega.model.algebra import substitute
from hortega.model.functions import TIME, symbol

Batch = Mapping[str, np.ndarray]
# Takes the parameters and times; gives (state, sample, time).
Solve = Callable[[Batch, np.ndarray], np.ndarray]


def rates_function(model: ht.Model, module: object) -> Callable[..., list]:
    """f(t, states, parameters), with the functions of another library."""
    rates = list(model.equations.values())
    named = {symbol(name): value for name, value in model.expressions.items()}
    for _ in named:
        rates = [substitute(rate, named) for rate in rates]
    arguments = TIME, [*map(symbol, model.states)], [*map(symbol, model.dynamic_parameters)]
    functions = {name: getattr(module, name) for name in ("exp", "log", "sin", "cos", "sqrt")}
    return sympy.lambdify(arguments, rates, [functions, "math"], cse=True)


def starts(model: ht.Model) -> np.ndarray:
    return ht.simulate(model, [model.start_time]).values[:, 0, 0].copy()


def heyoka_batches(model: ht.Model, tolerance: float, lanes: int = 32) -> Solve:
    import heyoka

    names, first = model.dynamic_parameters, np.repeat(starts(model)[:, None], lanes, axis=1)
    states = [heyoka.expression(f"x{i}") for i in range(len(first))]
    rates = rates_function(model, heyoka)(
        heyoka.time, states, [heyoka.par[i] for i in range(len(names))]
    )
    system = list(zip(states, rates, strict=True))
    integrator = heyoka.taylor_adaptive_batch(system, first, tol=tolerance, fast_math=True)
    state, parameters = integrator.state, integrator.pars

    def solve(batch: Batch, times: np.ndarray) -> np.ndarray:
        blocks = np.array([batch[name] for name in names]).reshape(len(names), -1, lanes)
        values = np.empty((blocks.shape[1], len(times), len(first), lanes))
        grid = np.repeat(times[:, None], lanes, axis=1)
        for block, out in enumerate(values):
            integrator.set_time(0.0)
            state[:], parameters[:] = first, blocks[:, block]
            if len(times) == 1:
                integrator.propagate_until(times[0])
                out[0] = state
            else:
                out[:] = integrator.propagate_grid(grid)[1]
        return values.transpose(2, 0, 3, 1).reshape(len(first), -1, len(times))

    return solve


def odeint_loop(model: ht.Model, tolerance: float) -> Solve:
    import math

    from scipy.integrate import odeint

    rates, first = rates_function(model, math), starts(model)

    def solve(batch: Batch, times: np.ndarray) -> np.ndarray:
        grid = np.concatenate([[0], times])
        options = {"rtol": tolerance, "atol": tolerance * 1e-3, "tfirst": True, "mxstep": 10**6}
        rows = np.array([batch[name] for name in model.dynamic_parameters]).T.tolist()
        runs = [odeint(rates, first, grid, (row,), **options)[1:] for row in rows]
        return np.transpose(runs, (2, 0, 1))

    return solve


def roadrunner_loop(model: ht.Model, tolerance: float, absolute: float) -> Solve:
    """libRoadRunner on the model as exported to SBML, with CVODE. Times must begin at 0."""
    import roadrunner

    with tempfile.TemporaryDirectory() as folder:
        ht.write_sbml(model, path := Path(folder, "model.xml"))
        runner = roadrunner.RoadRunner(str(path))
    runner.timeCourseSelections = list(model.states)
    integrator, ids = runner.integrator, runner.model.getGlobalParameterIds()
    integrator.relative_tolerance, integrator.absolute_tolerance = tolerance, absolute
    integrator.maximum_num_steps = 10**6

    def solve(batch: Batch, times: np.ndarray) -> np.ndarray:
        places = np.array([ids.index(name) for name in batch], dtype=np.int32)
        runs = []
        for row in np.array(list(batch.values())).T.copy():
            runner.reset()
            runner.model.setGlobalParameterValues(places, row)
            runs.append(np.array(runner.simulate(times=list(times))))
        return np.transpose(runs, (2, 0, 1))

    return solve


def diffrax_compile_seconds(model: ht.Model, end: float, *, stiff: bool) -> float:
    """The time to trace and compile a batch solve, with JAX already started."""
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    rates, first = rates_function(model, jax.numpy), starts(model)
    term = diffrax.ODETerm(lambda t, y, p: jax.numpy.stack(rates(t, y, p)))
    method = diffrax.Kvaerno5() if stiff else diffrax.Tsit5()
    control = diffrax.PIDController(rtol=1e-6, atol=1e-9)

    def solve(p):
        return diffrax.diffeqsolve(
            term, method, 0, end, None, first, p, stepsize_controller=control
        ).ys

    jax.jit(lambda x: x + 1)(first)
    batch = np.ones((1024, len(model.dynamic_parameters)))
    return seconds(lambda: jax.jit(jax.vmap(solve)).lower(batch).compile(), repeats=1)
