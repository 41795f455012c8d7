"""A compiled solver for one model and one method, and the calling of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from hortega.core.arrays import Floats
from hortega.core.workers import checkpoint
from hortega.engine.codegen.code import Code, Slot, Slots
from hortega.engine.codegen.compiler import Program, Target, address_of
from hortega.engine.control import DEPTH
from hortega.engine.driver import PAUSED, Driver
from hortega.engine.methods import Method, affordable, stepper_for
from hortega.engine.symbolic.system import Structure, System

# Workspace words swept in one native call: some tens of milliseconds, so that Ctrl-C is prompt.
WORK_PER_CALL = 30_000_000


@dataclass(frozen=True)
class Accuracy:
    """`atol` is one number, one for each state, or None to follow each state's scale."""

    rtol: float
    atol: float | Floats | None
    max_steps: int


@dataclass(frozen=True)
class Task:
    """Samples to solve. `times` has a NaN after each row; sample i uses row i % rows."""

    start: float
    times: Floats
    fixed: Mapping[str, float]
    varied: Mapping[str, Floats]
    accuracy: Accuracy


class Kernel:
    def __init__(self, system: System, method: Method, target: Target) -> None:
        self.method = method = affordable(method, system)
        code = Code(target.register, _registers(system))
        self.driver = Driver(code, system, partial(stepper_for, method))
        self.program = Program(code, target)
        self.width = code.width
        self._inputs = {name: place for place, name in enumerate(system.inputs)}

    def least_for_a_thread(self) -> int:
        """How many samples take about a millisecond, which repays starting a thread."""
        steps = 200 if self.method is Method.ROSENBROCK else 10
        return self.width * (1 + 2_000_000 // (steps * self.program.words))

    def view(self, space: Floats, variable: Slot | Slots) -> Floats:
        """A variable of the workspace, as (row, lane)."""
        rows = variable.count if isinstance(variable, Slots) else 1
        first: int = variable.offset  # type: ignore[assignment]
        return space[first : first + rows * self.width].reshape(rows, self.width)

    def run(self, task: Task, samples: range, values: Floats, statuses: NDArray[np.int8]) -> Floats:
        """Solve these samples into their places in the arrays. Returns the workspace."""
        driver, frame, accuracy = self.driver, self.driver.frame, task.accuracy
        space, address = self.program.workspace()
        view = partial(self.view, space)
        inputs = [task.fixed.get(name, np.nan) for name in self._inputs]
        view(frame.inputs).T[:] = inputs
        view(frame.start)[:] = task.start
        view(frame.rtol)[:] = accuracy.rtol
        view(driver.max_steps)[:] = accuracy.max_steps
        if accuracy.atol is None:
            view(driver.controller.following)[:] = DEPTH * accuracy.rtol
        else:
            view(driver.controller.given_atol).T[:] = accuracy.atol
        columns = np.array(
            [
                (frame.inputs.offset + self._inputs[name] * self.width, address_of(a), a.strides[0])
                for name, a in task.varied.items()
            ],
            dtype=np.int64,
        )
        rows, length = task.times.shape
        job = space.view(np.int64)
        job[:10] = (
            *(samples.start, samples.stop, address_of(columns), len(columns)),
            *(address_of(task.times), rows, length - 1),
            *(address_of(values), values.strides[0], address_of(statuses)),
        )
        while True:
            job[10] = 1 + WORK_PER_CALL // len(space)
            if self.program.call(address) != PAUSED:
                return space
            checkpoint()


@lru_cache(maxsize=256)
def kernel_for(structure: Structure, method: Method, target: Target) -> Kernel:
    return Kernel(System(structure), method, target)


def _registers(system: System) -> int:
    """A small model needs many lanes in flight to hide latency; a large one has work enough."""
    if "XREG" in os.environ:
        return int(os.environ["XREG"])
    work = system.size + 10 * len(system.states)
    return 2 if work <= 300 else 1
