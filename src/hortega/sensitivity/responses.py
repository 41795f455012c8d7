"""The numbers whose variance is shared out: integrals of outputs, or their values at times."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr, S

from hortega.core.arrays import Floats, as_floats
from hortega.core.errors import InputError
from hortega.model.algebra import number, product, total
from hortega.model.functions import symbol
from hortega.model.model import At, Model

GRID_TIMES = 50


@dataclass(frozen=True)
class Responses:
    """What to solve. Response k is output k // len(times) at time k % len(times)."""

    model: Model
    names: tuple[str, ...]
    expressions: tuple[Expr, ...]
    times: Floats
    integrated: bool = False

    def describe(self, response: int) -> str:
        """One response, in words."""
        output, time = divmod(response, len(self.times))
        if self.integrated:
            return f"the integral of {self.names[output]}"
        return f"{self.names[output]} at t = {self.times[time]:g}"


def choose_responses(
    model: Model,
    outputs: dict[str, Expr],
    *,
    until: float | None,
    times: ArrayLike | None,
    over_time: bool,
) -> Responses:
    """Integrals up to `until`, values on a grid up to it, or values at `times`."""
    start = model.start_time
    if until is not None and times is not None:
        raise InputError("Give until, for integrals over time, or times, for values; not both.")
    if until is None:
        if times is None and model.states:
            raise InputError("Give until, for integrals over time, or times, for values at them.")
        grid = np.unique(as_floats(start if times is None else times, "times"))
        if not grid.size or not (grid >= start).all():
            raise InputError(
                f"times must be one or more numbers from the start, t = {start:g}, on."
            )
    else:
        end = as_floats(until, "until")
        if end.ndim or not start < end < np.inf:
            raise InputError(f"until must be one finite time after the start, t = {start:g}.")
        grid = end[None]
    if model.discrete and (np.isfinite(grid) & (grid - start != np.round(grid - start))).any():
        raise InputError(f"This model moves in steps of 1 from t = {start:g}; ask for such times.")

    if until is not None and not over_time:
        return _integrals(model, outputs, grid)
    if until is not None:
        steps = np.linspace(0, grid[0] - start, GRID_TIMES + 1)[1:]
        grid = start + (np.unique(np.ceil(steps.round(9))) if model.discrete else steps)
    return Responses(model, tuple(outputs), tuple(outputs.values()), grid)


def _integrals(model: Model, outputs: dict[str, Expr], end: Floats) -> Responses:
    """Add a state that accumulates each output, so that the solver controls its error too."""
    taken = {*model.states, *model.expressions, *model.parameters}
    mark = "∫"
    while any(name.startswith(mark) for name in taken):
        mark += "∫"
    weight = S.One
    if model.steady_start:
        # An integral never settles, so it is switched on only once the rest has.
        weight = symbol(mark)
        switch = At(number(model.start_time), {mark: S.One})
        model = replace(
            model, parameters={**model.parameters, mark: 0.0}, events=(*model.events, switch)
        )
    totals = {f"{mark}{name}": output for name, output in outputs.items()}
    equations = {
        name: total(symbol(name), output) if model.discrete else product(weight, output)
        for name, output in totals.items()
    }
    extended = replace(
        model,
        equations={**model.equations, **equations},
        starts={**model.starts, **dict.fromkeys(totals, S.Zero)},
    )
    return Responses(extended, tuple(outputs), tuple(map(symbol, totals)), end, integrated=True)
