"""An explicit Runge-Kutta pair, for models whose series are too large or do not exist."""

from hortega.engine.codegen.code import Index
from hortega.engine.codegen.elementary import rough_power
from hortega.engine.codegen.lanes import Lanes, dot
from hortega.engine.frame import Frame
from hortega.engine.steppers.stepper import Explicit
from hortega.engine.steppers.tableaus import ExplicitTableau


class RungeKutta(Explicit):
    def __init__(self, frame: Frame, tableau: ExplicitTableau) -> None:
        super().__init__(frame, tableau.order, curve_terms=3)
        code, self.tableau = frame.code, tableau
        self.slopes = [frame.f, *(code.slots(frame.size) for _ in tableau.stages[:-1]), frame.f_new]
        self.point, self.error = code.slots(frame.size), code.slot()

    def first_step(self, span: Lanes) -> Lanes:
        # A bold guess: one rejection corrects it, where a timid one takes several steps to grow.
        return 0.4 * span / rough_power(self.frame.rtol.get(), -1 / self.order)

    def attempt(self) -> Lanes:
        frame, tableau = self.frame, self.tableau
        frame.aim(frame.h.get())
        for place, weights in enumerate(tableau.stages, start=1):
            point = frame.y_new if place == len(tableau.stages) else self.point
            for i in frame.states():
                mean = dot(weights, [slope[i] for slope in self.slopes[:place]])
                point[i] = frame.y[i] + frame.dt.get() * mean
            frame.rates(frame.t.get() + sum(weights) * frame.dt.get(), point, self.slopes[place])
        self.error.set(0.0)
        for i in frame.states():
            error = dot(tableau.error, [slope[i] for slope in self.slopes]) / frame.allowance(i)
            self.error.set(self.error.get() + (error * frame.dt.get()) * (error * frame.dt.get()))
        return self.error.get()

    def fit_curve(self) -> None:
        frame = self.frame
        for i in frame.states():
            dt, rise = frame.dt.get(), frame.y_new[i] - frame.y[i]
            bend = dt * frame.f[i] - rise
            last = dt * dot(self.tableau.curve, [slope[i] for slope in self.slopes])
            terms = bend, rise - dt * frame.f_new[i] - bend, last
            for target, term in zip(self.curve, terms, strict=True):
                target[i] = term

    def strain(self, i: Index) -> tuple[Lanes, Lanes]:
        """Two slopes at the step's end give the fastest decay rate (Hairer and Wanner, IV.2)."""
        frame = self.frame
        scale = 1.0 / frame.allowance(i)
        turn = (frame.f_new[i] - self.slopes[-2][i]) * frame.dt.get() * scale
        gap = (frame.y_new[i] - self.point[i]) * self.tableau.stiff_beyond * scale
        return turn * turn, gap * gap
