"""Solving a model for draws of its parameters, each as far as it goes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.core.workers import Workers
from hortega.engine.solver import Solver
from hortega.engine.symbolic.system import SEED
from hortega.model.algebra import constant
from hortega.model.model import Model
from hortega.prediction.sources import Request, stream


def solve_expressions(
    model: Model,
    expressions: Iterable[Expr],
    parameters: Mapping[str, Floats],
    request: Request,
    **accuracy: Any,
) -> dict[Expr, Any]:
    """Each expression at the request's times, as a number or an array within (sample, time)."""
    moving = {name for event in model.events for name in event.assignments}
    known: dict[Expr, Any] = {}
    for expression in expressions:
        if (number := constant(expression)) is not None:
            known[expression] = number
        elif expression.is_Symbol and expression.name in parameters.keys() - moving:
            known[expression] = parameters[expression.name][:, None]
        else:
            known[expression] = None
    if outputs := [expression for expression, value in known.items() if value is None]:
        if model.process_noise:
            # As a parameter, a path's seed goes with it when it is solved again.
            model = replace(model, parameters={**model.parameters, SEED.name: math.nan})
            parameters = {
                **parameters,
                SEED.name: stream(request.seed, "process").random(request.draws),
            }
        solve = _between_steps if model.discrete else _as_far_as_possible
        values = solve(
            Solver(model, outputs, **accuracy), request.times, parameters, request.workers
        )
        known.update(zip(outputs, values, strict=True))
    return known


def _between_steps(
    solver: Solver, times: Floats, parameters: Mapping[str, Floats], workers: Workers
) -> Floats:
    """The outputs of a discrete model, with a straight line from one step to the next."""
    start = solver.model.start_time
    below, above = np.floor(times - start + 1e-9), np.ceil(times - start - 1e-9)
    if np.array_equal(below, above):
        return _as_far_as_possible(solver, times, parameters, workers)
    steps, places = np.unique([below, above], return_inverse=True)
    values = _as_far_as_possible(solver, start + steps, parameters, workers)
    first, second = (values[:, :, place] for place in places.reshape(2, -1))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(first + (times - start - below) * (second - first))


def _as_far_as_possible(
    solver: Solver, times: Floats, parameters: Mapping[str, Floats], workers: Workers
) -> Floats:
    """Outputs (output, sample, time), in which a draw that fails late keeps its earlier values.

    Without them the early bands would lack just the draws that grow fastest.
    """
    solution = solver.solve(times, parameters, workers=workers)
    values, rows, places = solution.values, np.flatnonzero(solution.failed), np.arange(len(times))
    reached, missed = np.full(len(rows), -1), np.full(len(rows), len(times) - 1)
    while (going := missed - reached > 1).any():
        rows, reached, missed = rows[going], reached[going], missed[going]
        last = (reached + missed)[:, None] // 2
        own = {name: x[rows] for name, x in parameters.items()}
        again = solver.solve(times[np.minimum(places, last)], own, workers=workers)
        solved = ~again.failed
        values[:, rows[solved]] = np.where(places <= last, again.values, np.nan)[:, solved]
        reached, missed = (
            np.where(solved, last[:, 0], reached),
            np.where(solved, missed, last[:, 0]),
        )
    return values
