"""A batch as the kernels take it, and the checks that it passes on the way in."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sympy import Expr, log

from hortega.core.arrays import Floats, Integers, as_count, as_floats, ranges
from hortega.core.errors import InputError, require_known
from hortega.model.model import Model

TIGHTEST_RTOL = 1e-14

Values = Mapping[str, ArrayLike]
Statuses = NDArray[np.int8]


# By default a state keeps its relative accuracy down to this share of its largest size so far.
# Where its logarithm is wanted, that is the second.
DEPTH, GREAT_DEPTH = 1e-6, 1e-100


class Accuracy(NamedTuple):
    """`atol` has a number for each state, or is None to follow each state's scale."""

    rtol: float
    atol: tuple[float, ...] | None
    max_steps: int
    is_deep: bool = False


class Schedule(NamedTuple):
    """Rows of ascending times, of any lengths. Sample i uses row i % rows.

    Attributes:
        times: The rows one after another, each followed by a NaN.
        firsts: How many times come before each row, and then how many there are in all.
        settles: Whether some row ends at infinity.
    """

    times: Floats
    firsts: Integers
    settles: bool

    @classmethod
    def of(cls, times: Floats, lengths: Integers) -> Schedule:
        firsts = np.zeros(len(lengths) + 1, dtype=np.int64)
        np.cumsum(lengths, out=firsts[1:])
        return cls(np.insert(times, firsts[1:], np.nan), firsts, bool(np.isinf(times).any()))

    @classmethod
    def even(cls, times: Floats) -> Schedule:
        """From an array (row, time)."""
        count, length = times.shape
        rows = np.empty((count, length + 1))
        rows[:, :-1], rows[:, -1] = times, np.nan
        firsts = np.arange(0, times.size + 1, length)
        return cls(rows.ravel(), firsts, math.inf in times[:, -1].tolist())

    @property
    def rows(self) -> int:
        return len(self.firsts) - 1

    def lengths(self, samples: Integers) -> Integers:
        """How many times each of these samples has."""
        return np.diff(self.firsts)[samples % self.rows]

    def before(self, sample: int) -> int:
        """How many times all earlier samples have."""
        rounds, row = divmod(sample, self.rows)
        return rounds * (len(self.times) - self.rows) + self.firsts.item(row)

    def subset(self, samples: Integers) -> Schedule:
        if self.rows == 1:
            return self
        rows, lengths = samples % self.rows, self.lengths(samples)
        chosen = Schedule.of(self.times[ranges(self.firsts[rows] + rows, lengths)], lengths)
        # It chooses the method, which must not depend on a sample's neighbours.
        return chosen._replace(settles=self.settles)


class Task(NamedTuple):
    """Samples to solve.

    Attributes:
        fixed: A value for each of the solver's inputs.
        varied: Pairs of the places of some inputs and their values (input, sample), which take
            the place of the fixed ones.
    """

    samples: int
    start: float
    schedule: Schedule
    fixed: tuple[float, ...]
    varied: tuple[tuple[tuple[int, ...], Floats], ...]
    accuracy: Accuracy

    def subset(self, samples: Integers) -> Task:
        varied = tuple((places, values[:, samples]) for places, values in self.varied)
        schedule = self.schedule.subset(samples)
        return self._replace(samples=len(samples), schedule=schedule, varied=varied)

    def room(self, outputs: int) -> tuple[Floats, Statuses]:
        """Empty arrays for the values (output, each sample's times in turn) and the statuses."""
        size = self.schedule.before(self.samples)
        return np.empty((outputs, size)), np.empty(self.samples, np.int8)

    def spread(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the values' times belong to the marked samples."""
        return marked.repeat(self.schedule.lengths(np.arange(self.samples)))


def takes_logarithm(model: Model, outputs: Sequence[Expr]) -> bool:
    """Whether any of the outputs holds the logarithm of a state, or of a product of them."""
    reached = model.reach(*outputs)
    formulas = [*outputs, *(x for name, x in model.expressions.items() if name in reached)]
    inner = (node.args[0] for formula in formulas for node in formula.atoms(log))
    return not model.reach(*inner).isdisjoint(model.states)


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
    fixed, varied = {}, {}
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
    """Rows of ascending times that the model can be solved to."""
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
        if not is_whole_step(given, start).all():
            raise InputError(
                f"This model moves in steps of 1 from t = {start:g}, so ask only for those."
            )
        given = start + np.round(given - start)
    return given


def is_whole_step(times: Floats, start: float) -> NDArray[np.bool_]:
    """Which times a discrete model has a value at, rounding aside."""
    steps = np.where(np.isfinite(times), times - start, 0.5)
    return np.abs(steps - np.round(steps)) <= 1e-9
