"""`simulate`: a model's trajectories, for one set of parameters or for many."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from hortega.core.arrays import Booleans, Floats, as_floats, choose_seed
from hortega.core.errors import InputError, SimulationError, quietly, require_known, suggest, warn
from hortega.core.names import unused_name
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.engine.solver import Solver
from hortega.engine.task import Values
from hortega.model.functions import symbol
from hortega.model.model import Model

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

MOST_CURVES_DRAWN = 100
MOST_PANELS = 12


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run(Result):
    """Simulated trajectories. `run["x"]` is a DataArray over time, or over sample and time.

    Attributes:
        times: The times, in the order asked for.
        variables: The names of the outputs.
        values: The outputs as (variable, sample, time), NaN where a sample failed.
        failed: For each sample, whether its solve failed.
        batch: Whether any parameter or start was given for each sample.
    """

    times: Floats
    variables: tuple[str, ...]
    values: Floats
    failed: Booleans
    batch: bool
    model: Model
    parameters: Values
    initial: Values

    def __getitem__(self, name: str) -> xr.DataArray:
        if name in self.variables:
            values = self.values[self.variables.index(name)]
        else:
            require_known(name, (*self.variables, *self.model.expressions), "output")
            values = self._rerun(name)
        values = values if self.batch else values[0]
        array = _labelled(self.times.tobytes(), values.shape).copy(deep=False, data=values)
        array.name = name
        return array

    def _rerun(self, name: str) -> Floats:
        """A named expression is computed only when asked for, so that batches stay light."""
        options: dict[str, Any] = {**self.settings, "condition": None}
        options["outputs"] = [name, *self.variables]
        with quietly():
            run = simulate(
                self.model, self.times, self.parameters, self.initial, seed=self.seed, **options
            )
        if not np.allclose(run.values[1:], self.values, rtol=1e-9, atol=0, equal_nan=True):
            raise InputError(
                f"The arrays behind this run have changed, so '{name}' can no longer be worked "
                "out for it. Name it in the outputs of simulate."
            )
        return np.asarray(run.values[0])

    def to_xarray(self) -> xr.Dataset:
        """All outputs. A dimension gains an underscore if a variable has taken its name."""
        values = self.values if self.batch else self.values[:, 0]
        return to_dataset(dict(zip(self.variables, values, strict=True)), self.times)

    @property
    def headline(self) -> str:
        samples = f"{len(self.failed):,} samples of " if self.batch else ""
        span = f"from t = {self.times.min():g} to {self.times.max():g}"
        return f"Simulation of {samples}{self.model.name}, {span}."

    @cached_property
    def table(self) -> pd.DataFrame:
        """A column for each output, indexed by time, or by sample and time."""
        import pandas as pd

        index: pd.Index = pd.Index(self.times, name=unused_name("time", self.variables))
        if self.batch:
            samples = pd.RangeIndex(len(self.failed), name=unused_name("sample", self.variables))
            index = pd.MultiIndex.from_product([samples, index])
        columns = self.values.reshape(len(self.variables), len(index)).T
        return pd.DataFrame(columns, index=index, columns=list(self.variables))

    def plot(self) -> Figure:
        """Each output over time, for the first hundred samples."""
        from hortega.figures.panels import Line, Panel, draw_panels

        order = np.argsort(self.times)
        shown = self.values[:MOST_PANELS, :MOST_CURVES_DRAWN, order]
        return draw_panels(
            [
                Panel([Line(self.times[order], curves, colour=i)], xlabel="time", ylabel=name)
                for i, (name, curves) in enumerate(zip(self.variables, shown, strict=False))
            ]
        )


def simulate(
    model: Model,
    times: ArrayLike,
    parameters: Values | None = None,
    initial: Values | None = None,
    *,
    condition: str | None = None,
    outputs: Sequence[str] | None = None,
    rtol: float = 1e-6,
    atol: ArrayLike | None = None,
    max_steps: int = 1_000_000,
    seed: int | None = None,
    workers: Workers = None,
) -> Run:
    """Solve a model from its start to the given times, which may come in any order.

    Args:
        model: From `read_model`, `parse_model` or a discovery.
        times: The times to report. `inf` is the steady state.
        parameters: Values in place of the nominal ones. An array gives one for each sample.
        initial: Starts in place of the model's, likewise.
        condition: The experimental condition to follow.
        outputs: Names or expressions to report. The default is the states.
        rtol: The relative error allowed in each step.
        atol: The absolute error allowed. By default it follows the scale of each state.
        max_steps: The most steps that one sample may take.
        seed: For the process noise of a discrete model.
        workers: A number of threads, or a Dask client. The default is every core.

    A single simulation that fails raises `SimulationError`. In a batch, failed samples hold NaN,
    are marked in `failed`, and are warned about.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"simulate needs a Model from read_model or parse_model, not {model!r:.60}."
        )
    model, warnings = in_condition(model, condition, parameters or ())
    given = _finite(parameters, "parameter"), _finite(initial, "start of")
    asked = as_floats(times, "times").flatten()
    order = np.argsort(asked) if np.count_nonzero(asked[1:] < asked[:-1]) else None
    names, expressions = choose_outputs(model, outputs)
    seed = choose_seed(seed) if model.process_noise else None
    solver = Solver(model, expressions, rtol=rtol, atol=atol, max_steps=max_steps)
    rng = None if seed is None else np.random.default_rng(seed)
    solution = solver.solve(asked if order is None else asked[order], *given, workers, rng)

    values, failed = solution.values, solution.failed
    batch = any(value.ndim for part in given for value in part.values())
    if np.count_nonzero(failed):
        cause = solution.explain(first := int(failed.argmax()))
        if not batch:
            raise SimulationError(cause)
        counted = f"{failed.sum():,} of {len(failed):,} samples failed, and hold NaN."
        warnings += warn(f"{counted} Sample {first}: {cause}")
    if order is not None:
        values = values[:, :, np.argsort(order)]
    values.flags.writeable = failed.flags.writeable = False
    return Run(
        times=asked,
        variables=names,
        values=values,
        failed=failed,
        batch=batch,
        model=model,
        parameters=given[0],
        initial=given[1],
        seed=seed,
        settings={"condition": condition, "rtol": rtol, "atol": atol, "max_steps": max_steps},
        warnings=warnings,
    )


def in_condition(
    model: Model, condition: str | None, given: Collection[str] = ()
) -> tuple[Model, tuple[str, ...]]:
    """The model under a condition, and any warning. `given` names the values that a caller sets."""
    chosen = model.under(condition)
    if model.conditions:
        missing = [k for k, v in chosen.parameters.items() if math.isnan(v) and k not in given]
        if missing := [k for k in missing if k in chosen.dynamic_parameters]:
            raise InputError(
                f"'{missing[0]}' has a value only in some conditions, so name one as condition."
                + suggest(condition or "", model.conditions)
            )
    if condition is None or condition in model.conditions:
        return chosen, ()
    hint = suggest(condition, model.conditions) if model.conditions else ""
    return chosen, warn(
        f"The model sets nothing for '{condition}', so its usual values apply.{hint}"
    )


def to_dataset(
    arrays: Mapping[str, Floats], times: Floats, along: tuple[str, Sequence[str]] = ("sample", ())
) -> xr.Dataset:
    """Arrays over time, or `along` another dimension with its labels and over time."""
    import xarray as xr

    dims = unused_name(along[0], arrays), unused_name("time", arrays)
    variables = {name: (dims[-values.ndim :], values) for name, values in arrays.items()}
    return xr.Dataset(
        variables, coords={dims[1]: times} | ({dims[0]: list(along[1])} if along[1] else {})
    )


@lru_cache(maxsize=8)
def _labelled(times: bytes, shape: tuple[int, ...]) -> xr.DataArray:
    """A template to copy, because building an index takes longer than a solve."""
    import xarray as xr

    dims = ("sample", "time")[-len(shape) :]
    return xr.DataArray(np.broadcast_to(0.0, shape), {"time": np.frombuffer(times)}, dims)


def _finite(values: Values | None, kind: str) -> dict[str, Floats]:
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise InputError(f"Give values by name, as in {{'k': 0.5}}, not as {values!r:.60}.")
    arrays = {name: as_floats(value, f"The {kind} {name}") for name, value in values.items()}
    for name, array in arrays.items():
        if not (finite := np.isfinite(array)).all():
            sample = f" in sample {finite.argmin()}" if array.ndim else ""
            raise InputError(
                f"The {kind} {name} is {array[~finite][0]}{sample}; it must be finite."
            )
    return arrays


def choose_outputs(
    model: Model, outputs: Sequence[str] | None
) -> tuple[tuple[str, ...], list[Expr]]:
    """The names and expressions of the outputs asked for. By default they are the states."""
    if outputs is None and model.equations:
        return model.states, [symbol(name) for name in model.states]
    from hortega.model.parser import parse_expression

    names = (outputs,) if isinstance(outputs, str) else tuple(outputs or model.expressions)
    known = {*model.equations, *model.expressions, *model.parameters}
    return names, [symbol(n) if n in known else parse_expression(n, known) for n in names]
