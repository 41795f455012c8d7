"""How a model's outputs change with its parameters and starts: exact forward sensitivities."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from hortega.core.arrays import Booleans, Floats, as_floats
from hortega.core.errors import InputError, SimulationError, require_known
from hortega.core.workers import Workers
from hortega.engine.simulation import choose_outputs, in_condition, to_dataset
from hortega.engine.solver import Solver
from hortega.engine.symbolic.tangents import tangent, with_tangents
from hortega.engine.task import Values, checked_inputs
from hortega.model.functions import symbol
from hortega.model.model import Model

if TYPE_CHECKING:
    import xarray as xr


class Slopes(NamedTuple):
    """A `Solution` with the slopes of its values. A sample that failed is NaN in both."""

    values: Floats
    slopes: Floats
    failed: Booleans
    explain: Callable[[int], str]


class SensitivitySolver:
    """A `Solver` that also gives the slopes of its outputs in `wrt`.

    `wrt` names parameters, or states, whose starts must then be given in `initial`. `atol` is one
    number, or one for each state and then one for each state's slope.
    """

    def __init__(
        self,
        model: Model,
        wrt: Sequence[str],
        outputs: Sequence[Expr] | None = None,
        *,
        rtol: float = 1e-6,
        atol: ArrayLike | None = None,
        max_steps: int = 1_000_000,
    ) -> None:
        self.model, self.wrt = model, tuple(wrt)
        outputs = list(map(symbol, model.equations)) if outputs is None else outputs
        larger, slopes = with_tangents(model, outputs, wrt)
        self._solver = Solver(
            larger, [*outputs, *slopes], rtol=rtol, atol=atol, max_steps=max_steps
        )
        self._tangents = {name: tangent(name).name for name in (*wrt, *model.equations)}

    def solve(
        self,
        times: ArrayLike,
        parameters: Values | None = None,
        initial: Values | None = None,
        workers: Workers = 1,
    ) -> Slopes:
        """As `Solver.solve`, with slopes (output, wrt, sample, time)."""
        count, size = checked_inputs(self.model, parameters or {}, initial or {})[0], len(self.wrt)
        if np.ndim(times) == 2:
            times = np.take(times, range(count), axis=0, mode="wrap")
        parameters, initial = (
            {name: np.tile(x, size) if np.ndim(x) else x for name, x in (given or {}).items()}
            for given in (parameters, initial)
        )
        axes = {name: np.equal(self.wrt, name).repeat(count).astype(float) for name in self.wrt}
        found = self.along(axes, times, parameters, initial, workers)
        lost = found.failed.reshape(size, count)
        values = found.values[:, :count]
        slopes = found.slopes.reshape(len(values), size, count, values.shape[2])
        failed = lost.any(axis=0)
        values[:, failed] = slopes[:, :, failed] = np.nan

        def explain(sample: int) -> str:
            first = int(lost[:, sample].argmax())
            why = found.explain(first * count + sample)
            return f"There is no derivative in {self.wrt[first]}. {why}"

        return Slopes(values, slopes, np.asarray(failed), explain)

    def along(
        self,
        direction: Values,
        times: ArrayLike,
        parameters: Values | None = None,
        initial: Values | None = None,
        workers: Workers = 1,
    ) -> Slopes:
        """With slopes (output, sample, time), as each sample's `wrt` move along its `direction`."""
        parameters, initial = dict(parameters or {}), dict(initial or {})
        # A start that is given no longer follows the parameters.
        initial |= {self._tangents[name]: direction.get(name, 0.0) for name in initial}
        parameters |= {self._tangents[k]: x for k, x in direction.items() if k not in initial}
        values, failed, explain = self._solver.solve(times, parameters, initial, workers)
        return Slopes(values[: len(values) // 2], values[len(values) // 2 :], failed, explain)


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
    found = SensitivitySolver(model, wrt, expressions, rtol=rtol).solve(ordered, workers=workers)
    if found.failed[0]:
        raise SimulationError(found.explain(0))
    slopes = dict(zip(names, found.slopes[:, :, 0, places], strict=True))
    return to_dataset(slopes, asked, along=("parameter", wrt))
