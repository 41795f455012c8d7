"""The variables of a solve in progress, which the driver and its parts share."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

from sympy import Symbol

from hortega.engine.codegen.code import Code, Index, Slot, Slots
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least
from hortega.engine.symbolic.switches import END, START
from hortega.engine.symbolic.system import System
from hortega.engine.translation import Constants, Translator
from hortega.model.functions import TIME
import os

# Past these sizes, repeating code costs more in compilation than it saves in running.
MOST_UNROLLED_STATES = int(os.environ.get("XUNROLL", 4))
MOST_INLINED_OPERATIONS = int(os.environ.get("XINLINE", 40))


class Status(IntEnum):
    """How a sample's solve ended."""

    SOLVED = 0
    STIFF = 1
    BAD_START = 2
    STEP_VANISHED = 3
    TOO_MANY_STEPS = 4
    CHATTERS = 5
    ENDLESS_EVENTS = 6
    NEVER_SETTLES = 7


class Frame:
    """Each lane's sample: where it is, the step that it is trying, and how to evaluate its model.

    A step goes from `y` at `t`, with slope `f`, to `y_new` at `t_new`, with slope `f_new`.
    No lane ever reads another, so a sample's result does not depend on its neighbours.
    """

    def __init__(self, code: Code, system: System) -> None:
        self.code, self.system = code, system
        self.size = len(system.states)
        self.compact = self.size <= MOST_UNROLLED_STATES
        self.next_time = code.slot()
        self.inputs = code.slots(len(system.inputs))
        self.start, self.end, self.rtol = code.slot(), code.slot(), code.slot()
        self.t, self.t_new, self.dt, self.h, self.limit = (code.slot() for _ in range(5))
        self.y, self.y_new, self.f, self.f_new, self.atol = (
            code.slots(self.size) for _ in range(5)
        )
        self.running, self.status = code.slot(TRUTH), code.slot()

        self.variables: dict[Symbol, Slot] = {START: self.start, END: self.end}
        self.variables |= {s: self.inputs.slot(i) for i, s in enumerate(system.inputs.values())}
        self.variables |= {s: self.atol.slot(i) for i, s in enumerate(system.tolerances)}
        self.variables |= {s: self.y.slot(i) for i, s in enumerate(system.states)}
        for name in (*system.starts, *(switch.symbol for switch in system.switches)):
            if name not in self.variables:
                self.variables[name] = code.slot()
        self._constants = Constants(code, system.depends)
        self._time, self._source, self._target = code.slot(), code.cell(), code.cell()

    def states(self) -> Iterator[Index]:
        """Loop over the states."""
        return self.code.range(0, self.size, unroll=self.compact)

    def sources(self, time: Lanes, y: Slots) -> dict[Symbol, Callable[[], Lanes]]:
        """How to fetch each symbol's value at one point."""
        states = {s: partial(y.__getitem__, i) for i, s in enumerate(self.system.states)}
        return {s: slot.get for s, slot in self.variables.items()} | states | {TIME: lambda: time}

    def held(self, time: Lanes, y: Slots, *, prepared: bool = True) -> Translator:
        """Evaluates rates and triggers, by default with the constants that `prepare` computed."""
        constants = self._constants if prepared else None
        return Translator(self.code, self.sources(time, y), self.system.definitions, constants)

    def written(self, time: Lanes, y: Slots) -> Translator:
        """Evaluates outputs and assignments, in which no switch is held."""
        return Translator(self.code, self.sources(time, y), self.system.written)

    def prepare(self) -> None:
        """Compute what stays constant until a parameter or switch changes."""
        self.code.call(self._prepare, last=True)

    def _prepare(self) -> None:
        evaluate = self.held(self.t.get(), self.y, prepared=False)
        for expression, slot in self._constants.slots.items():
            slot.set(evaluate(expression))

    def rates(self, time: Lanes, y: Slots, into: Slots, *, often: bool = True) -> None:
        """Evaluate the equations."""
        if often and self.system.size <= MOST_INLINED_OPERATIONS:
            self._write_rates(time, y, into)
        else:
            self._time.set(time)
            self._source.set(y.offset)
            self._target.set(into.offset)
            self.code.call(self._shared_rates)

    def _shared_rates(self) -> None:
        y, into = (Slots(self.code, c.get(), self.size) for c in (self._source, self._target))
        self._write_rates(self._time.get(), y, into)

    def _write_rates(self, time: Lanes, y: Slots, into: Slots) -> None:
        evaluate = self.held(time, y)
        for i, rate in enumerate(self.system.rates):
            into[i] = evaluate(rate)

    def allowance(self, i: Index) -> Lanes:
        """The error that this step may make in one state."""
        return self.atol[i] + self.rtol.get() * at_least(abs(self.y_new[i]), abs(self.y[i]))

    def stop(self, lanes: Lanes, status: Status) -> None:
        """End the solve in those of these lanes that are still running."""
        running = self.running.get()
        self.status.set(float(status), only=lanes & running)
        self.running.set(running & ~lanes)
