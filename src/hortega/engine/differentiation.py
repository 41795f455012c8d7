"""`derivatives`: how a model's outputs change with its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import as_floats
from hortega.core.errors import InputError, SimulationError, require_known
from hortega.core.workers import Workers
from hortega.engine.simulation import choose_outputs, in_condition, to_dataset
from hortega.engine.solver import Solver
from hortega.engine.symbolic.tangents import tangent, with_tangents
from hortega.model.model import Model

if TYPE_CHECKING:
    import xarray as xr


def derivatives(
    model: Model,
    times: ArrayLike,
    parameters: Sequence[str] | None = None,
    *,
    condition: str | None = None,
    outputs: Sequence[str] | None = None,
    rtol: float = 1e-8,
    workers: Workers = None,
) -> xr.Dataset:
    """The derivative of each output in each parameter, over (parameter, time).

    The derivatives are solved for along with the states, at the nominal values (see
    `Model.with_values`), through doses, events and steady states. `parameters` names those
    wanted; the default is all that can change a trajectory. The rest is as for `simulate`.
    """
    model, _ = in_condition(model, condition)
    wrt = (
        [parameters]
        if isinstance(parameters, str)
        else list(parameters or model.dynamic_parameters)
    )
    if not wrt:
        raise InputError("The model has no parameter that could change its trajectory.")
    for name in wrt:
        require_known(name, model.parameters, "parameter")
    names, expressions = choose_outputs(model, outputs)
    asked = as_floats(times, "times").flatten()
    ordered, places = np.unique(asked, return_inverse=True)
    directions = {tangent(name).name: np.equal(wrt, name).astype(float) for name in wrt}
    solver = Solver(*with_tangents(model, expressions, wrt), rtol=rtol)
    solution = solver.solve(ordered, directions, workers=workers)
    if solution.failed.any():
        first = int(solution.failed.argmax())
        raise SimulationError(f"There is no derivative in {wrt[first]}. {solution.explain(first)}")
    slopes = dict(zip(names, solution.values[:, :, places], strict=True))
    return to_dataset(slopes, asked, along=("parameter", wrt))
