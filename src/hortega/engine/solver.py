"""Many solves of one model: the engine as the analyses see it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sympy import Expr

from hortega.core.arrays import Booleans, Floats, as_count, as_floats
from hortega.core.errors import InputError, ModelError, require_known
from hortega.core.workers import Workers, count_workers, is_cluster, spread
from hortega.engine.codegen import compiler
from hortega.engine.failures import describe
from hortega.engine.frame import Status
from hortega.engine.kernel import Accuracy, Kernel, Task, kernel_for
from hortega.engine.methods import SUCCESSORS, Method, first_method
from hortega.engine.symbolic.settling import before_and_after
from hortega.engine.symbolic.system import SEED, Structure
from hortega.model.functions import symbol
from hortega.model.model import MAX_STATES, Model

MOST_VALUES = 2_000_000_000
TIGHTEST_RTOL = 1e-14

Values = Mapping[str, ArrayLike]
Statuses = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Solution:
    """Outputs as (output, sample, time), NaN for the samples that failed."""

    values: Floats
    failed: Booleans
    explain: Callable[[int], str] = field(repr=False)


class Solver:
    """Solves one model for batches of parameters. It pickles, and threads may share it."""

    def __init__(
        self,
        model: Model,
        outputs: Sequence[Expr] | None = None,
        *,
        rtol: float = 1e-6,
        atol: ArrayLike | None = None,
        max_steps: int = 1_000_000,
    ) -> None:
        if len(model.equations) > MAX_STATES:
            raise ModelError(
                f"The model has {len(model.equations):,} states; the limit is {MAX_STATES:,}."
            )
        self.model = model
        self.outputs = tuple(map(symbol, model.equations) if outputs is None else outputs)
        self.accuracy = _accuracy(rtol, atol, max_steps, len(model.equations))
        self._settler: Solver | None = None
        if model.steady_start:
            before, self._settled, model = before_and_after(model)
            settled = [symbol(name) for name in self._settled]
            self._settler = Solver(before, settled, rtol=rtol, atol=atol, max_steps=max_steps)
        self._structure = Structure.of(model, self.outputs)

    def solve(
        self,
        times: ArrayLike,
        parameters: Values | None = None,
        initial: Values | None = None,
        workers: Workers = 1,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        """Solve at ascending `times`, which are one row or a row for each sample in turn.

        A value is a number or one number for each sample. A time of inf is the steady state.
        In discrete time, process noise is drawn only if `rng` is given.
        """
        model = self.model
        fixed, varied, count = self._inputs(parameters or {}, initial or {})
        # To the kernel, a start of NaN means that none was given.
        unusable = [np.isnan(varied[n] if n in varied else fixed[n]) for n in initial or ()]
        settled = None
        if self._settler:
            settled = self._settler.solve([math.inf], parameters, initial, workers)
            varied |= zip(self._settled, settled.values[:, :, 0], strict=True)
            unusable.append(settled.failed)
        if rng is not None and model.process_noise:
            varied[SEED.name] = rng.random(count)
        task = Task(model.start_time, self._rows(times), fixed, varied, self.accuracy)
        values, statuses = self._solve(task, count, workers)
        for samples in unusable:
            statuses[np.broadcast_to(samples, count)] = Status.BAD_START
        failed = statuses.astype(np.bool_)
        if failed.any():
            values[:, failed] = np.nan
        return Solution(values, failed, partial(self._explain, task, settled))

    def _inputs(
        self, parameters: Values, initial: Values
    ) -> tuple[dict[str, float], dict[str, Floats], int]:
        fixed, varied = dict(self.model.parameters), {}
        for given, known, kind in (
            (parameters, self.model.parameters, "parameter"),
            (initial, self.model.equations, "state"),
        ):
            for name, value in given.items():
                if name not in known:
                    require_known(name, known, kind)
                array = as_floats(value, name)
                if array.ndim > 1:
                    raise InputError(
                        f"{name} must be a number or a flat list, not of shape {array.shape}."
                    )
                if array.ndim:
                    varied[name] = array
                else:
                    fixed[name] = float(array)
        counts = {len(array) for array in varied.values()}
        if len(counts) > 1:
            lengths = ", ".join(f"{name} has {len(array):,}" for name, array in varied.items())
            raise InputError(f"Every list of values needs one for each sample, but {lengths}.")
        return fixed, varied, counts.pop() if counts else 1

    def _rows(self, times: ArrayLike) -> Floats:
        given, start = as_floats(times, "times"), self.model.start_time
        if not given.size or given.ndim > 2:
            raise InputError("times must be a list of at least one time.")
        given = given.reshape(-1, given.shape[-1] if given.ndim else 1)
        rows = np.empty((len(given), given.shape[1] + 1))
        rows[:, :-1], rows[:, -1] = given, np.nan
        if not (given.min() >= start):
            raise InputError(
                f"The model starts at t = {start:g}, so it has no value at t = {given.min():g}."
            )
        if (given[:, 1:] < given[:, :-1]).any():
            raise InputError("times must be in ascending order.")
        if self.model.discrete:
            steps = np.round(given - start)
            if not np.allclose(steps, given - start, rtol=0, atol=1e-9) or np.isinf(steps).any():
                raise InputError(
                    f"This model moves in steps of 1 from t = {start:g}, so ask only for those."
                )
            rows[:, :-1] = start + steps
        return rows

    def _first_method(self, task: Task) -> Method:
        settles = task.times[:, -2].max() == math.inf
        return first_method(task.accuracy.rtol, discrete=self.model.discrete, settles=settles)

    def _kernel(self, method: Method) -> Kernel:
        return kernel_for(self._structure, method, compiler.host())

    def _solve(self, task: Task, count: int, workers: Workers) -> tuple[Floats, Statuses]:
        shape = (len(self.outputs), count, task.times.shape[1] - 1)
        if math.prod(shape) > MOST_VALUES:
            raise InputError(
                f"That is {math.prod(shape):,} values; the limit for one call is "
                f"{MOST_VALUES:,}. Ask for fewer samples, times or outputs."
            )
        values, statuses = np.empty(shape), np.empty(count, np.int8)
        if is_cluster(workers):
            pieces = _pieces(count, count_workers(workers), least=1)
            parts = ((_subset(task, np.arange(p.start, p.stop)), len(p)) for p in pieces)
            for piece, solved in zip(pieces, spread(self._solve_part, parts, workers), strict=True):
                values[:, piece.start : piece.stop], statuses[piece.start : piece.stop] = solved
            return values, statuses
        self._run(self._first_method(task), task, values, statuses, workers)
        for status, method in SUCCESSORS.items() if statuses.any() else ():
            if len(again := np.flatnonzero(statuses == status)) == count:
                self._run(method, task, values, statuses, workers)
            elif len(again):
                some, their_statuses = np.empty((shape[0], len(again), shape[2])), statuses[again]
                self._run(method, _subset(task, again), some, their_statuses, workers)
                values[:, again], statuses[again] = some, their_statuses
        return values, statuses

    def _solve_part(self, part: tuple[Task, int]) -> tuple[Floats, Statuses]:
        return self._solve(*part, workers=1)

    def _run(
        self, method: Method, task: Task, values: Floats, statuses: Statuses, workers: Workers
    ) -> None:
        kernel, count = self._kernel(method), len(statuses)
        least = kernel.least_for_a_thread()
        threads = 1 if count < 2 * least and workers in (1, None) else count_workers(workers)
        if threads == 1 or count < 2 * least:
            kernel.run(task, range(count), values, statuses)
        else:
            run = partial(kernel.run, task, values=values, statuses=statuses)
            for _ in spread(run, _pieces(count, threads, least), threads):
                pass

    def _explain(self, task: Task, settled: Solution | None, sample: int) -> str:
        if settled and settled.failed[sample]:
            return f"Before the start, on the way to the steady state: {settled.explain(sample)}"
        one = _subset(task, np.array([sample]))
        values, statuses = (
            np.empty((len(self.outputs), 1, one.times.shape[1] - 1)),
            np.empty(1, np.int8),
        )
        method: Method | None = self._first_method(task)
        while method:
            kernel = self._kernel(method)
            space = kernel.run(one, range(1), values, statuses)
            method = SUCCESSORS.get(Status(statuses[0]))
        return describe(Status(statuses[0]), kernel, space, self.accuracy)


def _accuracy(rtol: float, atol: ArrayLike | None, max_steps: int, states: int) -> Accuracy:
    relative = as_floats(rtol, "rtol")
    if relative.ndim or not TIGHTEST_RTOL <= float(relative) < 1:
        raise InputError(f"rtol must be at least {TIGHTEST_RTOL:g} and below 1, not {rtol}.")
    absolute = None if atol is None else as_floats(atol, "atol")
    if absolute is not None and not (
        absolute.shape in ((), (states,)) and ((absolute >= 0) & (absolute < math.inf)).all()
    ):
        raise InputError(f"atol must be 0 or more: one number, or one for each state.")
    return Accuracy(float(relative), absolute, as_count(max_steps, "max_steps", most=2**53))


def _pieces(count: int, workers: int, least: int) -> list[range]:
    """A few pieces for each worker, so that none waits long for the slowest."""
    size = max(least, -(-count // (4 * workers)))
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def _subset(task: Task, samples: NDArray[np.intp]) -> Task:
    times = task.times if len(task.times) == 1 else task.times[samples % len(task.times)]
    return replace(task, times=times, varied={k: v[samples] for k, v in task.varied.items()})
