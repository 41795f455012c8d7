"""A compiled solver for one model and one method, and the calling of it."""

import struct
from functools import lru_cache, partial

from hortega.core.arrays import Floats
from hortega.core.workers import checkpoint
from hortega.engine.codegen.code import Code, Index, Slot, Slots
from hortega.engine.codegen.compiler import Processor, Program, address_of
from hortega.engine.driver import PAUSED, Driver
from hortega.engine.methods import Method, affordable, stepper_for
from hortega.engine.symbolic.system import Structure, System
from hortega.engine.task import DEPTH, GREAT_DEPTH, Statuses, Task

# Workspace words swept in one native call: some tens of milliseconds, so that Ctrl-C is prompt.
WORK_PER_CALL = 30_000_000
# And in about two milliseconds, which is what repays starting a thread.
WORK_PER_THREAD = 4_000_000


class Kernel:
    def __init__(self, system: System, method: Method, target: Processor) -> None:
        method = affordable(method, system)
        code = Code(target.register, _registers(system))
        self.frame = Driver(code, system, partial(stepper_for, method)).frame
        self.program = Program(code, target)
        usual_steps = 200 if method is Method.ROSENBROCK else 10
        self.least_for_a_thread = code.width * (1 + WORK_PER_THREAD // (usual_steps * code.words))
        self._offsets = [self.frame.variables[s].offset for s in system.inputs.values()]

    def view(self, space: Floats, variable: Slot | Slots) -> Floats:
        """A variable of the workspace, as (lane, row)."""
        rows, first = variable.count if isinstance(variable, Slots) else 1, variable.offset
        assert isinstance(first, int)
        width = self.program.width
        return space[first : first + rows * width].reshape(rows, width).T

    def run(self, task: Task, values: Floats, statuses: Statuses, samples: range) -> Floats:
        """Solve these samples into their places in the arrays. Returns the workspace."""
        space, address = self.program.workspace()
        rtol, atol, max_steps, is_deep = task.accuracy
        depth = GREAT_DEPTH if is_deep else DEPTH
        self.view(space, self.frame.given)[:] = [
            *(task.start, rtol, max_steps, depth * rtol if atol is None else 0),
            *(atol or [0] * self.frame.size),
            *task.fixed,
        ]
        columns: list[Index] = []
        for places, array in task.varied:
            first, (row, stride) = address_of(array), array.strides
            for index, place in enumerate(places):
                columns += self._offsets[place], first + index * row, stride
        schedule = task.schedule
        job = (
            *(1 + WORK_PER_CALL // len(space), samples.start, samples.stop),
            *(address_of(schedule.times), address_of(schedule.firsts), schedule.rows),
            *(address_of(values), values.strides[0], address_of(statuses)),
            *(len(columns) // 3, *columns),
        )
        struct.pack_into(f"{len(job)}q", space.data, 0, *job)
        while self.program.call(address) == PAUSED:
            checkpoint()
        return space


@lru_cache(maxsize=256)
def kernel_for(structure: Structure, method: Method, target: Processor) -> Kernel:
    return Kernel(System(structure), method, target)


def _registers(system: System) -> int:
    """A small model needs more lanes in flight to hide latency; a large one has work enough."""
    return 2 if system.size + 10 * len(system.states) <= 300 else 1
