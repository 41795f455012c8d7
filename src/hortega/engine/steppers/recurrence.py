"""Discrete time, in which the equations give the next value outright."""

from hortega.engine.codegen.lanes import Lanes
from hortega.engine.frame import Frame
from hortega.engine.steppers.stepper import Stepper


class Recurrence(Stepper):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame, order=1, curve_terms=0)
        self.error = frame.code.slot()

    def first_step(self, span: Lanes) -> Lanes:
        return self.frame.code.constant(1.0)

    def attempt(self) -> Lanes:
        frame = self.frame
        frame.aim(frame.h.get())
        frame.rates(frame.t.get(), frame.y, frame.y_new)
        self.error.set(0.0)
        for i in frame.states():
            # Zero, or NaN if a value is not finite.
            self.error.set(self.error.get() + 0.0 * frame.y_new[i])
        return self.error.get()
