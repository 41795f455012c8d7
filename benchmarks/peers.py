"""A model in the terms of other solvers, each used in its fastest documented way."""

from collections.abc import Callable, Mapping

import numpy as np
import sympy

import hortega as ht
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
