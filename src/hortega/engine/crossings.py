"""Cutting a step at the first moment that a switch flips, where that cannot be known ahead."""

from hortega.engine.codegen.code import Slots
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least, where
from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.stepper import Stepper

BISECTIONS = 48
# How well the slopes at its ends must predict the change in a margin over a step.
RESOLVED = 0.05
# Crossings in a row, each within this share of a step, mean that the switch cannot rest.
INSTANT, MOST_INSTANT_CROSSINGS = 1e-7, 60


class Crossings:
    def __init__(self, frame: Frame, stepper: Stepper) -> None:
        code, self.frame, self.stepper = frame.code, frame, stepper
        self.switches = [switch for switch in frame.system.switches if not switch.timed]
        self.crossed, self.doubtful = code.slot(TRUTH), code.slot(TRUTH)
        self._before, self._after, self._in_a_row = code.slot(), code.slot(), code.slot()
        self._probe = code.slots(frame.size)

    def begin(self, fresh: Lanes) -> None:
        self._in_a_row.set(0.0, only=fresh)

    def inspect(self) -> Lanes:
        """Note the lanes that crossed. Return those whose step is too long to be sure of."""
        self.frame.code.call(self._inspect)
        return self.doubtful.get()

    def _inspect(self) -> None:
        frame, dt = self.frame, self.frame.dt.get()
        self.crossed.set(self._flipped(frame.t_new.get(), frame.y_new))
        doubtful = frame.code.constant(False, TRUTH)
        margins = [margin for switch in self.switches for margin in switch.margins]
        starts = frame.paces(margins, frame.t.get(), frame.y, frame.f)
        ends = frame.paces(margins, frame.t_new.get(), frame.y_new, frame.f_new)
        for (g0, slope0), (g1, slope1) in zip(starts, ends, strict=True):
            rise0, rise1 = dt * slope0, dt * slope1
            # Either the margin is not resolved, or it turned back near enough to have crossed.
            unresolved = abs(g1 - g0 - 0.5 * (rise0 + rise1)) > RESOLVED * (abs(g0) + abs(g1))
            turned = (g0 * rise0 < 0.0) & (g1 * rise1 > 0.0) & (g0 * g1 > 0.0)
            near = (abs(g0) < abs(rise0)) | (abs(g1) < abs(rise1))
            doubtful |= unresolved | (turned & near)
        self.doubtful.set(doubtful & (dt > 1e-9 * self._horizon()))

    def _horizon(self) -> Lanes:
        frame = self.frame
        end = where(frame.end.get() < float("inf"), frame.end.get(), frame.t.get() + 1.0)
        return at_least(end - frame.start.get(), 1e-3 * abs(frame.t.get()))

    def _flipped(self, time: Lanes, y: Slots) -> Lanes:
        frame = self.frame
        evaluate, flipped = frame.held(time, y), frame.code.constant(False, TRUTH)
        for switch in self.switches:
            change = evaluate(switch.expression) - frame.variables[switch.symbol].get()
            flipped |= abs(change) > 0.0
        return flipped

    def locate(self, accepted: Lanes) -> None:
        """Bisect along the step's curve, and move `t_new` to just past the first crossing."""
        frame, before, after = self.frame, self._before, self._after
        self.crossed.set(self.crossed.get() & accepted)
        self._in_a_row.set(0.0, only=accepted & ~self.crossed.get())
        with frame.code.when(self.crossed.get()):
            before.set(0.0)
            after.set(1.0)
            for _ in frame.code.range(0, BISECTIONS):
                middle = 0.5 * (before.get() + after.get())
                self.stepper.interpolate(middle, self._probe)
                flipped = self._flipped(frame.t.get() + middle * frame.dt.get(), self._probe)
                before.set(middle, only=~flipped)
                after.set(middle, only=flipped)
            crossed, share = self.crossed.get(), after.get()
            frame.t_new.set(frame.t.get() + share * frame.dt.get(), only=crossed & (share < 1.0))
            count = where(share < INSTANT, self._in_a_row.get() + 1.0, 0.0)
            self._in_a_row.set(count, only=crossed)
            frame.stop(crossed & (count > MOST_INSTANT_CROSSINGS), Status.CHATTERS)

    def cut(self) -> None:
        """Move `y_new` to the crossing too. The curve is of no use after this."""
        frame = self.frame
        with frame.code.when(self.crossed.get()):
            self.stepper.interpolate(self._after.get(), self._probe)
            for i in frame.states():
                frame.y_new.slot(i).set(self._probe[i], only=self.crossed.get())
