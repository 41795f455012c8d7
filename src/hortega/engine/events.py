"""What happens between steps: switches flip, and events fire until none is left."""

import math

from hortega.engine.codegen.lanes import TRUTH, Lanes, at_most, where
from hortega.engine.control import EPSILON
from hortega.engine.frame import Frame, Status
from hortega.engine.jumps import Jumps
from hortega.engine.symbolic.switches import Switch
from hortega.engine.translation import Translator
from hortega.model.functions import Less, symbol

# Times this close are the same moment: a dose at 3 * 0.1 comes before a measurement at 0.3.
SAME_MOMENT = 8 * EPSILON
LONGEST_CASCADE = 10_000
MOST_WAITING = 32


class Events:
    def __init__(self, frame: Frame) -> None:
        code, self.frame, self.events = frame.code, frame, frame.system.events
        self.here, self.fresh = code.slot(TRUTH), code.slot(TRUTH)
        self._true = [code.slot(TRUTH) for _ in self.events]
        self._pending = code.slots(len(self.events))
        # An event that is triggered again while it waits keeps the values of each time, in a stack.
        depths = [
            MOST_WAITING if e.early_values and len(self.events) > 1 else 1 for e in self.events
        ]
        self._values = [
            code.slots(len(e.assignments) * depth)
            for e, depth in zip(self.events, depths, strict=True)
        ]
        self.jumps = (
            Jumps(frame, self.here) if frame.system.order and frame.system.switches else None
        )
        self._chosen, self._cascade = code.slot(), code.slot()

    def look_back(self, here: Lanes) -> None:
        """Set the switches as they were just before the start, so that any that flips at it shows.

        A dose at the very start then has the slope of one that comes a little later.
        """
        frame, start = self.frame, self.frame.start.get()
        self.here.set(here)
        frame.t.set(start - (8.0 * SAME_MOMENT * abs(start) + 1e-100), only=here)
        frame.dt.set(0.0, only=here)
        frame.code.call(self._refresh)
        frame.t.set(frame.start.get(), only=self.here.get())

    def settle(self, here: Lanes, *, starting: bool) -> None:
        """Bring these lanes' switches, events and limit up to date with their time and state."""
        self.here.set(here)
        self.fresh.set(here if starting else False)
        if jumps := self.jumps:
            for routine in (jumps.note, self._refresh, jumps.enter):
                self.frame.code.call(routine)
        self.frame.code.call(self._settle if self.events else self._refresh)

    def _settle(self) -> None:
        frame, code = self.frame, self.frame.code
        self._cascade.set(0.0)
        with code.loop() as proceed:
            code.call(self._refresh)
            self._queue()
            self._choose()
            proceed(self._chosen.get() >= 0.0)
            for place in range(len(self.events)):
                self._fire(place)
            self._cascade.set(self._cascade.get() + 1.0)
            endless = (self._chosen.get() >= 0.0) & (self._cascade.get() > LONGEST_CASCADE)
            frame.stop(endless, Status.ENDLESS_EVENTS)
            self.here.set(self.here.get() & ~endless)

    def _refresh(self) -> None:
        frame, system = self.frame, self.frame.system
        slopes = {s: system.time_slope(s.margins[0]) for s in system.switches if s.timed}
        now = frame.held(frame.t.get(), frame.y, prepared=False)
        at_zero = frame.held(frame.code.constant(0.0), frame.y, prepared=False)
        limit = frame.end.get()
        for switch in system.switches:
            if switch.timed:
                value, moment = self._timed(switch, at_zero, at_zero(slopes[switch]))
                limit = at_most(limit, moment)
            else:
                value = now(switch.expression)
            frame.variables[switch.symbol].set(value, only=self.here.get())
        frame.limit.set(limit, only=self.here.get())

    def _timed(self, switch: Switch, at_zero: Translator, slope: Lanes) -> tuple[Lanes, Lanes]:
        """The switch's value now, and when it will next flip."""
        root = -at_zero(switch.margins[0]) / slope
        rising, blur = slope > 0.0, SAME_MOMENT * abs(root)
        # At the root itself, 't >= 3' has flipped and 't > 3' has not.
        late = ~rising if isinstance(switch.expression, Less) else rising
        moment = where(late, root + 3.0 * blur + 1e-100, root)
        past = self.frame.t.get() >= moment - blur
        flips = abs(root) < math.inf
        value = where(flips, where(past ^ rising, 1.0, 0.0), at_zero(switch.expression))
        return value, where(flips & ~past, moment, math.inf)

    def _queue(self) -> None:
        frame, here, fresh = self.frame, self.here.get(), self.fresh.get()
        evaluate = frame.held(frame.t.get(), frame.y, prepared=False)
        for place, event in enumerate(self.events):
            true = evaluate.holds(event.trigger)
            was = where(fresh, not event.at_start, self._true[place].get())
            turned = here & true & ~was
            dropped = fresh if event.persistent else fresh | ~true
            pending = where(dropped, 0.0, self._pending[place]) + where(turned, 1.0, 0.0)
            self._pending.slot(place).set(pending, only=here)
            self._true[place].set(true, only=here)
            if event.early_values:
                with frame.code.when(turned):
                    self._shift(place, turned, up=True)
                    self._evaluate(place, turned)
                    frame.stop(turned & (pending > MOST_WAITING), Status.ENDLESS_EVENTS)
        self.fresh.set(False)

    def _choose(self) -> None:
        """The pending event of highest priority, the first among equals, or -1."""
        frame = self.frame
        evaluate = frame.written(frame.t.get(), frame.y)
        chosen, highest = frame.code.constant(-1.0), frame.code.constant(-math.inf)
        for place, event in enumerate(self.events):
            lowest = frame.code.constant(-math.inf)
            priority = lowest if event.priority is None else evaluate(event.priority)
            pending = self.here.get() & (self._pending[place] > 0.0)
            better = pending & ((chosen < 0.0) | (priority > highest))
            chosen, highest = where(better, float(place), chosen), where(better, priority, highest)
        self._chosen.set(chosen)

    def _evaluate(self, place: int, lanes: Lanes) -> None:
        evaluate = self.frame.written(self.frame.t.get(), self.frame.y)
        for i, expression in enumerate(self.events[place].assignments.values()):
            self._values[place].slot(i).set(evaluate(expression), only=lanes)

    def _shift(self, place: int, lanes: Lanes, *, up: bool) -> None:
        """Make room on an event's stack of values, or drop the top of it."""
        values, width = self._values[place], len(self.events[place].assignments)
        for i in self.frame.code.range(0, values.count - width) if values.count > width else ():
            target = values.count - 1 - i if up else i
            values.slot(target).set(values[target - width if up else target + width], only=lanes)

    def _fire(self, place: int) -> None:
        frame, event = self.frame, self.events[place]
        lanes = self._chosen.get().equals(float(place))
        with frame.code.when(lanes):
            if not event.early_values:
                self._evaluate(place, lanes)
            for i, name in enumerate(event.assignments):
                frame.variables[symbol(name)].set(self._values[place][i], only=lanes)
            self._shift(place, lanes, up=False)
            self._pending.slot(place).set(self._pending[place] - 1.0, only=lanes)
            if place in frame.system.counters:
                # The next repeat may be due already.
                self._true[place].set(False, only=lanes)
