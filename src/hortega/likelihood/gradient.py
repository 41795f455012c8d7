"""The log-likelihood at given values, and its gradient."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, as_floats
from hortega.core.errors import AnalysisError, InputError, SimulationError, require_known, warn
from hortega.likelihood.evaluation import Evaluator
from hortega.likelihood.preparation import prepare
from hortega.likelihood.problem import Problem
from hortega.likelihood.space import Space

# One evaluation is cheap, and a likelihood with little noise magnifies the solver's error.
RTOL = 1e-11

Given = Mapping[str, float] | None


def log_likelihood(
    model: Any, data: Any = None, parameters: Given = None, *, rtol: float = RTOL
) -> float:
    """The log-likelihood of the data at the nominal values, or with some of them replaced.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        parameters: Values by the names that a fit gives them, such as `k` or `k[treated]`.
        rtol: The relative tolerance of the solver.
    """
    return likelihood_at(*_settle(model, data, parameters, rtol))


def log_likelihood_gradient(
    model: Any, data: Any = None, parameters: Given = None, *, rtol: float = RTOL
) -> pd.Series:
    """The exact slope of `log_likelihood` in each estimated parameter, in its natural units."""
    return gradient_at(*_settle(model, data, parameters, rtol))


def values_of(space: Space, parameters: Given) -> Floats:
    """The nominal values of what is estimated, with some of them replaced."""
    values, places = space.nominal.copy(), space.places
    for name, value in () if parameters is None else parameters.items():
        if name not in places:
            require_known(name, places, "estimated parameter")
        values[places[name]] = _number(name, value)
    return values


def likelihood_at(problem: Problem, values: Floats) -> float:
    """The log-likelihood of one set of values, or an error if they cannot be solved."""
    found, failed = problem.evaluate(values)
    if failed[0]:
        raise SimulationError(str(problem.explain(values)))
    return float(found[0])


def gradient_at(problem: Problem, values: Floats) -> pd.Series:
    """Its gradient, or an error that says why there is none."""
    gradient = problem.space.natural_gradient(values, problem.gradient(values)[1][0])
    if not np.isfinite(gradient).all():
        if likelihood_at(problem, values) == -math.inf:
            row = int(np.argmin(problem.pointwise(values)))
            cause = f"{problem.describe_row(row)} is impossible here."
        else:
            name = problem.space.names[int(np.isfinite(gradient).argmin())]
            cause = problem.explain(values, slopes=True) or f"the slope in {name} is not finite."
        raise AnalysisError(f"There is no gradient: {cause}")
    return pd.Series(gradient, problem.space.index, name="gradient", copy=False)


def _number(name: str, value: Any) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return value
    if (number := as_floats(value, name)).ndim or not np.isfinite(number):
        raise InputError(f"The value of '{name}' must be one finite number, not {value!r:.60}.")
    return float(number)


def _settle(model: Any, data: Any, parameters: Given, rtol: float) -> tuple[Problem, Floats]:
    problem, given = prepare(model, data, rtol=rtol), {}
    known = {**problem.space.places, **problem.model.parameters}
    for name, value in dict(() if parameters is None else parameters).items():
        if name not in known:
            require_known(name, known, "parameter")
        given[name] = _number(name, value)
    warn(*problem.notes)
    if plain := {k: x for k, x in given.items() if k in problem.model.parameters}:
        # Through the model, a new value also reaches fixed parameters and each group's own.
        space = Space(problem.model.with_values(plain), problem.data.runs)
        problem = replace(problem, evaluator=Evaluator(space, problem.data.runs))
    estimated = {name: x for name, x in given.items() if name in problem.space.places}
    return problem, values_of(problem.space, estimated)
