"""Choosing step sizes, and the absolute tolerance that follows each state's own scale."""

from hortega.engine.codegen.elementary import rough_power
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least, at_most, where
from hortega.engine.frame import Frame, Status
from hortega.engine.rounding import gross_rates
from hortega.engine.symbolic.tangents import leeway

SAFETY = 0.9
LEAST_FACTOR, GREATEST_FACTOR = 0.1, 8.0
WARY_START, WARY_FACTOR = 1e-3, 2.0
TINY = 1e-290
EPSILON = 2.0**-52
REJECTIONS_AT_ZERO = 8


class Controller:
    def __init__(self, frame: Frame, order: int, *, wary: bool) -> None:
        """A `wary` controller feels its way, so that no step spans a whole swing of a switch."""
        self.wary = wary
        code, self.frame, self.order = frame.code, frame, order
        self.greatest_factor, self.rejections_at_zero = code.slot(), code.slot()
        self._rejected, self._again = code.slot(TRUTH), code.slot(TRUTH)
        self._leaving_zero, self._largest = code.slot(TRUTH), code.slot()

    def begin(self, fresh: Lanes, h: Lanes) -> None:
        frame = self.frame
        frame.h.set(h * (WARY_START if self.wary else 1), only=fresh)
        self.greatest_factor.set(GREATEST_FACTOR, only=fresh)
        self.rejections_at_zero.set(0.0, only=fresh)
        for i in frame.states():
            frame.atol.slot(i).set(frame.given_atol[i] + TINY, only=fresh)
        self.follow()

    def follow(self) -> None:
        """Let the tolerances grow with the states."""
        frame = self.frame
        for i in frame.states():
            frame.atol[i] = at_least(frame.atol[i], frame.depth.get() * abs(frame.y[i]))
        size = frame.system.base_size
        for order in range(frame.system.order):
            share, below = frame.variables[leeway(order + 1)], size << order
            for i in frame.code.range(0, below, unroll=frame.compact):
                frame.lent[i + below] = share.get() * (
                    frame.least(i) + frame.rtol.get() * abs(frame.y[i])
                )

    def adapt(self, error: Lanes, accepted: Lanes) -> None:
        """Set the next step size from the squared error. A NaN counts as a huge one."""
        frame, dt = self.frame, self.frame.dt.get()
        factor = SAFETY * rough_power(abs(error), -0.5 / self.order)
        h = dt * at_most(at_least(factor, LEAST_FACTOR), self.greatest_factor.get())
        # A step that was cut short to land somewhere says little about the next one.
        landed = accepted & frame.t_new.get().equals(frame.limit.get())
        frame.h.set(where(landed, at_least(h, frame.h.get()), h))
        rejected = frame.running.get() & ~accepted
        self._rejected.set(rejected)
        self._again.set(rejected & self.greatest_factor.get().equals(1.0))
        growth = WARY_FACTOR if self.wary else GREATEST_FACTOR
        self.greatest_factor.set(where(accepted, growth, 1.0))
        vanished = frame.h.get() < 4 * EPSILON * abs(frame.t.get()) + 1e-200
        frame.stop(vanished, Status.STEP_VANISHED)
        with frame.code.when(self._rejected.get()):
            with frame.code.when(self._again.get()):
                frame.code.call(self._allow_for_rounding)
            self._give_zeros_a_scale()

    def _allow_for_rounding(self) -> None:
        """A state that has only ever been the rounding error of its rate has no digits to keep."""
        frame = self.frame
        elapsed = frame.t_new.get() - frame.start.get()
        span = at_most(frame.end.get() - frame.start.get(), 1e6 * elapsed)
        gross = frame.code.slots(frame.size)
        for place, rate in enumerate(gross_rates(frame)):
            gross[place] = rate
        for i in frame.states():
            noise = EPSILON * gross[i]
            only_noise = frame.atol[i] < 1e3 * noise * elapsed * frame.depth.get()
            lanes = self._again.get() & only_noise & (abs(frame.f[i]) < 1e3 * noise)
            frame.atol.slot(i).set(at_least(frame.atol[i], noise * span), only=lanes)

    def _give_zeros_a_scale(self) -> None:
        """A state that leaves zero at a corner has a relative error that no step
        size reduces. Only then does it borrow a scale: the rounding error of the largest state."""
        frame, leaving, largest = self.frame, self._leaving_zero, self._largest
        leaving.set(False)
        for i in frame.states():
            leaving.set(leaving.get() | (frame.y[i].equals(0.0) & frame.y_new[i].differs(0.0)))
        rejected = self._rejected.get()
        count = self.rejections_at_zero.get() + where(rejected & leaving.get(), 1.0, 0.0)
        self.rejections_at_zero.set(count)
        stuck = rejected & leaving.get() & (count >= REJECTIONS_AT_ZERO)
        crawling = rejected & (frame.h.get() < 1e-11 * (frame.t.get() - frame.start.get()))
        with frame.code.when(stuck | crawling):
            largest.set(1e-80)
            for i in frame.code.range(0, frame.size):
                largest.set(at_least(largest.get(), abs(frame.y[i])))
            for i in frame.code.range(0, frame.size):
                borrowed = at_least(frame.atol[i], 4 * EPSILON * largest.get())
                frame.atol.slot(i).set(borrowed, only=crawling | (stuck & frame.y[i].equals(0.0)))
