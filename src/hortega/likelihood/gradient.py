"""The log-likelihood at given values, and its gradient."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Floats, as_floats
from hortega.core.errors import AnalysisError, InputError, SimulationError, require_known, warn
from hortega.likelihood.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

# Central differences err by STEP² from the curvature and by at most RTOL/STEP from the solver.
RTOL, STEP = 1e-11, 1e-5


def log_likelihood(
    model: Any, data: Any = None, parameters: Mapping[str, float] | None = None
) -> float:
    """The log-likelihood of the data at the nominal values, or with some of them replaced.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        parameters: Values by the names that a fit gives them, such as `k` or `k[treated]`.
    """
    problem, values = _settle(model, data, parameters)
    return float(_evaluate(problem, values[None])[0])


def log_likelihood_gradient(
    model: Any, data: Any = None, parameters: Mapping[str, float] | None = None
) -> pd.Series:
    """The slope of `log_likelihood` in each estimated parameter, in its natural units."""
    import pandas as pd

    problem, values = _settle(model, data, parameters)
    # A value of zero has no size of its own, so the prior lends it one.
    sizes = np.where(values != 0, np.abs(values), np.minimum(problem.space.scales, 1.0))
    steps = STEP * sizes
    moves = np.concatenate([np.zeros((1, len(values))), np.diag(steps), -np.diag(steps)])
    found = _evaluate(problem, values + moves)
    if not np.isfinite(found[0]):
        row = int(np.argmin(problem.pointwise(values)))
        raise AnalysisError(
            f"There is no gradient: {problem.describe_row(row)} is impossible here."
        )
    up, down = (found[1:].reshape(2, -1) - found[0]) / [steps, -steps]
    # On the edge of what can be evaluated, only one side has a slope.
    up, down = np.where(np.isfinite(up), up, down), np.where(np.isfinite(down), down, up)
    index = pd.Index(problem.space.names, name="parameter")
    return pd.Series((up + down) / 2, index, name="gradient")


def _settle(
    model: Any, data: Any, parameters: Mapping[str, float] | None
) -> tuple[Problem, Floats]:
    problem, given = Problem(model, data, rtol=RTOL), {}
    for name, value in dict(() if parameters is None else parameters).items():
        require_known(name, [*problem.space.names, *problem.model.parameters], "parameter")
        if (number := as_floats(value, name)).ndim or not np.isfinite(number):
            raise InputError(f"The value of '{name}' must be one finite number, not {value!r:.60}.")
        given[name] = float(number)
    warn(*problem.notes)
    if plain := {k: x for k, x in given.items() if k in problem.model.parameters}:
        # Through the model, a new value also reaches fixed parameters and each group's own.
        problem = Problem(problem.model.with_values(plain), problem.data, rtol=RTOL, as_given=True)
    nominal = zip(problem.space.names, problem.space.nominal, strict=True)
    return problem, np.array([given.get(name, value) for name, value in nominal])


def _evaluate(problem: Problem, values: Floats) -> Floats:
    found, failed = problem.evaluate(values)
    if failed[0]:
        raise SimulationError(str(problem.rows.explain(values[0])))
    return found
