"""Many solves of one model: the engine as the analyses see it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import InputError, ModelError
from hortega.core.workers import Workers, count_workers, is_cluster, spread
from hortega.engine.codegen import compiler
from hortega.engine.failures import describe
from hortega.engine.frame import Status
from hortega.engine.kernel import Kernel, kernel_for
from hortega.engine.methods import SUCCESSORS, Method, first_method
from hortega.engine.symbolic.settling import before_and_after
from hortega.engine.symbolic.system import SEED, Structure
from hortega.engine.symbolic.tangents import order_of
from hortega.engine.task import (
    Schedule,
    Statuses,
    Task,
    Values,
    checked_accuracy,
    checked_inputs,
    checked_times,
    takes_logarithm,
)
from hortega.model.algebra import constant
from hortega.model.functions import symbol
from hortega.model.model import MAX_STATES, Model

MOST_VALUES = 1_000_000_000
PIECES_PER_WORKER = 16

_FOREVER = Schedule.even(np.array([[math.inf]]))


class Solution(NamedTuple):
    """Outputs, NaN for the samples that failed, and why each did."""

    values: Floats
    failed: Booleans
    explain: Callable[[int], str]


class Solver:
    """Solves one model for batches of parameters. It pickles, and threads may share it.

    Args:
        deep: Keep the states' relative accuracy however far they fall, as a logarithm does anyway.
    """

    def __init__(
        self,
        model: Model,
        outputs: Sequence[Expr] | None = None,
        *,
        rtol: float = 1e-6,
        atol: ArrayLike | None = None,
        max_steps: int = 1_000_000,
        deep: bool = False,
    ) -> None:
        if (states := len(model.equations) >> order_of(model.parameters)) > MAX_STATES:
            raise ModelError(f"Solving this takes {states:,} states; the limit is {MAX_STATES:,}.")
        self.model = model
        self.outputs = tuple(map(symbol, model.equations) if outputs is None else outputs)
        is_deep = deep or takes_logarithm(model, self.outputs)
        self.accuracy = checked_accuracy(model, rtol, atol, max_steps)._replace(is_deep=is_deep)
        self._settler: Solver | None = None
        if model.steady_start:
            before, self._settled, model = before_and_after(model)
            settled = [symbol(name) for name in self._settled]
            self._settler = Solver(before, settled, rtol=rtol, atol=atol, max_steps=max_steps)
        self._structure = Structure.of(model, self.outputs)
        self._usual: dict[str, Any] = {**model.parameters, SEED.name: math.nan}
        for name in model.equations:
            # To the kernel, a start of NaN means that none was given.
            self._usual[name] = (
                constant(start) if (start := model.starts[name]).is_Number else math.nan
            )
        self._kernels: dict[Method, Kernel] = {}

    def __getstate__(self) -> dict[str, object]:
        """Another process compiles for its own processor."""
        return {**vars(self), "_kernels": {}}

    def solve(
        self,
        times: ArrayLike,
        parameters: Values | None = None,
        initial: Values | None = None,
        workers: Workers = 1,
        rng: np.random.Generator | None = None,
    ) -> Solution:
        """Solve at ascending `times`, which are one row or a row for each sample in turn.

        Values come back as (output, sample, time).
        A value is a number or one number for each sample. A time of inf is the steady state.
        In discrete time, process noise is drawn only if `rng` is given.
        """
        model, rows = self.model, checked_times(self.model, times)
        count, fixed, varied = checked_inputs(model, parameters or {}, initial or {})
        if (size := len(self.outputs) * count * rows.shape[1]) > MOST_VALUES:
            raise InputError(
                f"That is {size:,} values, and the limit for one call is {MOST_VALUES:,}. "
                "Ask for fewer samples, times or outputs."
            )
        if rng is not None and model.process_noise:
            varied[SEED.name] = rng.random(count)
        task = self.task(Schedule.even(rows), fixed)
        if varied:
            blocks = tuple(((self._places[name],), x[None]) for name, x in varied.items())
            task = task._replace(samples=count, varied=blocks)
        values, failed, explain = self.run(task, workers)
        values = values.reshape(len(values), count, rows.shape[1])
        for name in initial or ():
            if (unusable := np.isnan(varied[name] if name in varied else fixed[name])).any():
                failed |= unusable
                values[:, failed] = np.nan
        return Solution(values, failed, explain)

    def places(self, names: Iterable[str]) -> tuple[int, ...]:
        """Where parameters and starts are among the inputs of a task."""
        return tuple(self._places[name] for name in names)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._usual)}

    def task(self, schedule: Schedule, fixed: Mapping[str, float]) -> Task:
        """A task of one sample, with the model's own values apart from these."""
        values = tuple({**self._usual, **fixed}.values())
        return Task(1, self.model.start_time, schedule, values, (), self.accuracy)

    def run(self, task: Task, workers: Workers = 1) -> Solution:
        """Solve a task, unchecked. Values come back as (output, each sample's times in turn)."""
        settled = None
        if self._settler:
            settled = self._settler.run(task._replace(schedule=_FOREVER), workers)
            handed = self.places(self._settled)
            kept = [_without(handed, *block) for block in task.varied]
            task = task._replace(varied=(*kept, (handed, settled.values)))
        values, statuses = (self._ship if is_cluster(workers) else self._solve)(task, workers)
        failed = statuses.astype(np.bool_)
        if settled:
            failed |= settled.failed
        if np.count_nonzero(failed):
            values[:, task.spread(failed)] = np.nan
        return Solution(values, failed, partial(self._explain, task, settled))

    def _ship(self, task: Task, cluster: Workers) -> tuple[Floats, Statuses]:
        values, statuses = task.room(len(self.outputs))
        pieces = _pieces(task.samples, count_workers(cluster), least=1)
        parts = (task.subset(np.arange(piece.start, piece.stop)) for piece in pieces)
        for piece, solved in zip(pieces, spread(self._solve, parts, cluster), strict=True):
            first, last = map(task.schedule.before, (piece.start, piece.stop))
            values[:, first:last], statuses[piece.start : piece.stop] = solved
        return values, statuses

    def _solve(
        self, task: Task, workers: Workers = 1, method: Method | None = None
    ) -> tuple[Floats, Statuses]:
        """Solve with one method, and hand the samples that it gives up to their next."""
        kernel = self._kernel(task, method)
        values, statuses = task.room(len(self.outputs))
        threads = 1 if task.samples == 1 and workers is None else count_workers(workers)
        if (
            threads == 1
            or len(pieces := _pieces(task.samples, threads, kernel.least_for_a_thread)) < 2
        ):
            kernel.run(task, values, statuses, range(task.samples))
        else:
            for _ in spread(partial(kernel.run, task, values, statuses), pieces, threads):
                pass
        for status, successor in SUCCESSORS.items() if np.count_nonzero(statuses) else ():
            if (count := np.count_nonzero(again := statuses == status)) == task.samples:
                return self._solve(task, workers, successor)
            if count:
                solved = self._solve(task.subset(np.flatnonzero(again)), workers, successor)
                values[:, task.spread(again)], statuses[again] = solved
        return values, statuses

    def _kernel(self, task: Task, method: Method | None) -> Kernel:
        if method is None:
            settles = task.schedule.settles
            method = first_method(task.accuracy.rtol, discrete=self.model.discrete, settles=settles)
        if method not in self._kernels:
            self._kernels[method] = kernel_for(self._structure, method, compiler.host())
        return self._kernels[method]

    def _explain(self, task: Task, settled: Solution | None, sample: int) -> str:
        """Solve the sample again by itself, and read what its lane was left holding."""
        if settled and settled.failed[sample]:
            return f"Before the start, on the way to the steady state: {settled.explain(sample)}"
        one, method = task.subset(np.array([sample])), None
        values, statuses = one.room(len(self.outputs))
        while True:
            kernel = self._kernel(task, method)
            space = kernel.run(one, values, statuses, range(1))
            if (method := SUCCESSORS.get(status := Status(statuses[0]))) is None:
                return describe(status, kernel, space, task.accuracy)


def _without(
    unwanted: tuple[int, ...], places: tuple[int, ...], values: Floats
) -> tuple[tuple[int, ...], Floats]:
    dropped = set(unwanted)
    kept = [index for index, place in enumerate(places) if place not in dropped]
    return tuple(places[i] for i in kept), values if len(kept) == len(places) else values[kept]


def _pieces(count: int, workers: int, least: int) -> list[range]:
    """Several pieces for each worker, so that none waits long for the slowest."""
    size = max(least, -(-count // (PIECES_PER_WORKER * workers)))
    return [range(first, min(first + size, count)) for first in range(0, count, size)]
