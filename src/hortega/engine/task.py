"""A batch as the kernels take it, and the checks that it passes on the way in."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hortega.core.arrays import Floats, as_count, as_floats
from hortega.core.errors import InputError, require_known
from hortega.model.model import Model

TIGHTEST_RTOL = 1e-14

Values = Mapping[str, ArrayLike]
Statuses = NDArray[np.int8]


class Accuracy(NamedTuple):
    """`atol` has a number for each state, or is None to follow each state's scale."""

    rtol: float
    atol: tuple[float, ...] | None
    max_steps: int


class Task(NamedTuple):
    """Samples to solve. `times` has a NaN after each row; sample i uses row i % rows."""

    samples: int
    start: float
    times: Floats
    fixed: Mapping[str, float]
    varied: Mapping[str, Floats]
    accuracy: Accuracy

    def subset(self, samples: NDArray[np.intp]) -> "Task":
        times = self.times if len(self.times) == 1 else self.times[samples % len(self.times)]
        varied = {name: values[samples] for name, values in self.varied.items()}
        return self._replace(samples=len(samples), times=times, varied=varied)

    def room(self, outputs: int) -> tuple[Floats, Statuses]:
        """Empty arrays for the values and the statuses."""
        shape = outputs, self.samples, self.times.shape[1] - 1
        return np.empty(shape), np.empty(self.samples, np.int8)


def checked_accuracy(model: Model, rtol: float, atol: ArrayLike | None, max_steps: int) -> Accuracy:
    relative, states = as_floats(rtol, "rtol"), len(model.equations)
    if relative.ndim or not TIGHTEST_RTOL <= float(relative) < 1:
        raise InputError(f"rtol must be at least {TIGHTEST_RTOL:g} and below 1, not {rtol}.")
    each = None
    if atol is not None:
        sizes = as_floats(atol, "atol")
        if sizes.shape not in ((), (states,)) or not ((sizes >= 0) & (sizes < math.inf)).all():
            raise InputError("atol must be 0 or more: one number, or one for each state.")
        each = tuple(np.broadcast_to(sizes, states).tolist())
    return Accuracy(float(relative), each, as_count(max_steps, "max_steps", most=2**53))


def checked_inputs(
    model: Model, parameters: Values, initial: Values
) -> tuple[int, dict[str, float], dict[str, Floats]]:
    """The number of samples, the values that all share, and those that each has its own of."""
    fixed, varied = dict(model.parameters), {}
    for given, known, kind in (
        (parameters, model.parameters, "parameter"),
        (initial, model.equations, "state"),
    ):
        for name, value in given.items():
            if name not in known:
                require_known(name, known, kind)
            array = as_floats(value, name)
            if array.ndim > 1:
                raise InputError(f"{name} must be a number or a flat list, not {array.shape}.")
            if array.ndim:
                varied[name] = array
            else:
                fixed[name] = float(array)
    counts = {len(array) for array in varied.values()}
    if len(counts) > 1:
        lengths = ", ".join(f"{name} has {len(array):,}" for name, array in varied.items())
        raise InputError(f"Every list of values needs one for each sample, but {lengths}.")
    return counts.pop() if counts else 1, fixed, varied


def checked_times(model: Model, times: ArrayLike) -> Floats:
    """Rows of ascending times, each followed by a NaN."""
    given, start = as_floats(times, "times"), model.start_time
    if not given.size or given.ndim > 2:
        raise InputError("times must be a list of at least one time.")
    given = given.reshape(-1, given.shape[-1] if given.ndim else 1)
    if np.count_nonzero(given >= start) < given.size:
        raise InputError(
            f"The model starts at t = {start:g}, so it has no value at t = {given.min():g}."
        )
    if np.count_nonzero(given[:, 1:] < given[:, :-1]):
        raise InputError("times must be in ascending order.")
    if model.discrete:
        steps = np.round(given - start)
        if np.isinf(steps).any() or not np.allclose(steps, given - start, rtol=0, atol=1e-9):
            raise InputError(
                f"This model moves in steps of 1 from t = {start:g}, so ask only for those."
            )
        given = start + steps
    rows = np.empty((len(given), given.shape[1] + 1))
    rows[:, :-1], rows[:, -1] = given, np.nan
    return rows
