"""The variables of a solve in progress, which the driver and its parts share."""

from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from functools import partial

from sympy import Expr, Symbol

from hortega.engine.codegen.code import Code, Index, Slot, Slots
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least, where
from hortega.engine.symbolic.switches import END, START
from hortega.engine.symbolic.system import System
from hortega.engine.translation import Constants, Translator
from hortega.model.functions import TIME

# Past these sizes, repeating code costs more in compilation than it saves in running.
MOST_UNROLLED_STATES = 4
MOST_INLINED_OPERATIONS = 30


class Status(IntEnum):
    """How a sample's solve ended. STIFF and SINGULAR only pass it to another method."""

    SOLVED = 0
    STIFF = auto()
    SINGULAR = auto()
    BAD_START = auto()
    STEP_VANISHED = auto()
    TOO_MANY_STEPS = auto()
    CHATTERS = auto()
    ENDLESS_EVENTS = auto()
    NEVER_SETTLES = auto()
    NO_DERIVATIVE = auto()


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
        # What the caller fills in. `depth` is zero unless the tolerances follow the states.
        self.given = code.slots(4 + self.size + len(system.inputs))
        self.start, self.rtol, self.max_steps, self.depth = map(self.given.slot, range(4))
        self.given_atol = Slots(code, self.given.slot(4).offset, self.size)
        inputs = map(self.given.slot, range(4 + self.size, self.given.count))
        self.end = code.slot()
        self.t, self.t_new, self.dt, self.h, self.limit = (code.slot() for _ in range(5))
        self.y, self.y_new, self.f, self.f_new, self.atol = (
            code.slots(self.size) for _ in range(5)
        )
        self.lent = code.slots(self.size if system.order else 0)
        self.carried: list[Expr] = []
        self.running, self.status = code.slot(TRUTH), code.slot()

        self.variables: dict[Symbol, Slot] = {START: self.start, END: self.end}
        self.variables |= zip(system.inputs.values(), inputs, strict=True)
        self.variables |= {s: self.atol.slot(i) for i, s in enumerate(system.tolerances)}
        self.variables |= {s: self.y.slot(i) for i, s in enumerate(system.states)}
        for name in (*system.starts, *(switch.symbol for switch in system.switches)):
            if name not in self.variables:
                self.variables[name] = code.slot()
        self.constants = Constants(code, system.depends)
        self._time, self._source, self._target = code.slot(), code.cell(), code.cell()

    def carry(self, expressions: list[Expr]) -> None:
        """Have `rates` put these values after the slopes, so that the next step can reuse them."""
        self.carried = expressions
        self.f, self.f_new = (self.code.slots(self.size + len(expressions)) for _ in range(2))

    def accept_slopes(self, lanes: Callable[[], Lanes]) -> None:
        """Copy `f_new` to `f` in these lanes."""
        for i in self.code.range(0, self.f.count, unroll=self.compact):
            self.f.slot(i).set(self.f_new[i], only=lanes())

    def states(self) -> Iterator[Index]:
        """Loop over the states."""
        return self.code.range(0, self.size, unroll=self.compact)

    def sources(self, time: Lanes, y: Slots) -> dict[Symbol, Callable[[], Lanes]]:
        """How to fetch each symbol's value at one point."""
        states = {s: partial(y.__getitem__, i) for i, s in enumerate(self.system.states)}
        return {s: slot.get for s, slot in self.variables.items()} | states | {TIME: lambda: time}

    def held(self, time: Lanes, y: Slots, *, prepared: bool = True) -> Translator:
        """Evaluates rates and triggers, by default with the constants that `prepare` computed."""
        constants = self.constants if prepared else None
        return Translator(self.code, self.sources(time, y), self.system.definitions, constants)

    def written(self, time: Lanes, y: Slots) -> Translator:
        """Evaluates outputs and assignments, in which no switch is held."""
        return Translator(self.code, self.sources(time, y), self.system.written)

    def prepare(self) -> None:
        """Compute what stays constant until a parameter or switch changes."""
        self.code.call(self._prepare, last=True)

    def _prepare(self) -> None:
        evaluate = self.held(self.t.get(), self.y, prepared=False)
        for expression, slot in self.constants.slots.items():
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
        y, into = (Slots(self.code, c.get(), self.f.count) for c in (self._source, self._target))
        self._write_rates(self._time.get(), y, into)

    def _write_rates(self, time: Lanes, y: Slots, into: Slots) -> None:
        evaluate = self.held(time, y)
        for i, rate in enumerate(self.system.rates + self.carried):
            into[i] = evaluate(rate)

    def paces(
        self, expressions: list[Expr], time: Lanes, y: Slots, f: Slots
    ) -> list[tuple[Lanes, Lanes]]:
        """Each expression's value, and its rate of change along the solution."""
        gradients = [self.system.gradient(expression) for expression in expressions]
        evaluate, place = self.held(time, y), {s: i for i, s in enumerate(self.system.states)}
        found = []
        for expression, gradient in zip(expressions, gradients, strict=True):
            terms = [evaluate(d) * (1 if s == TIME else f[place[s]]) for s, d in gradient.items()]
            found.append((evaluate(expression), sum(terms, self.code.constant(0.0))))
        return found

    def aim(self, h: Lanes) -> None:
        """Try a step of about this size, but land on the limit if it is in reach."""
        t, limit = self.t.get(), self.limit.get()
        lands = t + 1.01 * h >= limit
        self.dt.set(where(lands, limit - t, h))
        self.t_new.set(where(lands, limit, t + h))

    def allowance(self, i: Index) -> Lanes:
        """The error that this step may make in one state."""
        return self.least(i) + self.rtol.get() * at_least(abs(self.y_new[i]), abs(self.y[i]))

    def least(self, i: Index) -> Lanes:
        """What it may make however small it is. A tangent is `lent` some of its state's."""
        return self.atol[i] + self.lent[i] if self.system.order else self.atol[i]

    def stop(self, lanes: Lanes, status: Status) -> None:
        """End the solve in those of these lanes that are still running."""
        running = self.running.get()
        self.status.set(float(status), only=lanes & running)
        self.running.set(running & ~lanes)
