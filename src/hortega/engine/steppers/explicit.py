"""Explicit Runge-Kutta pairs, which give up on a sample once it proves stiff."""

from collections.abc import Sequence

from hortega.engine.codegen.code import Slots
from hortega.engine.codegen.elementary import rough_power
from hortega.engine.codegen.lanes import Lanes, at_least, dot, where
from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.stepper import Stepper
from hortega.engine.steppers.tableaus import ExplicitTableau

# Stiffness is worth a change of method when this many steps show it, with this many still to go.
STIFF_STEPS = 6
STEPS_TO_GO = 300


class Explicit(Stepper):
    def __init__(self, frame: Frame, tableau: ExplicitTableau) -> None:
        super().__init__(frame, tableau.order, 2 + len(tableau.curve))
        code, self.tableau = frame.code, tableau
        inner = [code.slots(frame.size) for _ in tableau.stages[:-1]]
        extra = [code.slots(frame.size) for _ in tableau.curve_stages]
        self.slopes = [frame.f, *inner, frame.f_new, *extra]
        self.point, self.spare = code.slots(frame.size), code.slots(frame.size)
        self.sums = code.slots(2)
        self.evidence = code.slot()

    def first_step(self, span: Lanes) -> Lanes:
        # A bold guess: one rejection corrects it, where a timid one takes several steps to grow.
        return 0.4 * span / rough_power(self.frame.rtol.get(), -1 / self.order)

    def attempt(self) -> Lanes:
        frame, tableau, sums = self.frame, self.tableau, self.sums
        for place, weights in enumerate(tableau.stages, start=1):
            last = place == len(tableau.stages)
            self._stage(weights, frame.y_new if last else self.point, self.slopes[place])
        sums[0] = sums[1] = 0.0
        for i in frame.states():
            # The product with zero lets a slope that is not finite at the end reject the step.
            scale = frame.dt.get() / (frame.allowance(i) + 0.0 * frame.f_new[i])
            for place, weights in enumerate(tableau.errors):
                error = dot(weights, [slope[i] for slope in self.slopes[: len(weights)]]) * scale
                sums[place] += error * error
        if len(tableau.errors) == 1:
            return sums[0]
        return sums[0] * (sums[0] / (sums[0] + 0.01 * sums[1] + 1e-300))

    def _stage(
        self, weights: Sequence[float], point: Slots, slope: Slots, often: bool = True
    ) -> None:
        frame, node = self.frame, sum(weights)
        for i in frame.states():
            mean = dot(weights, [earlier[i] for earlier in self.slopes[: len(weights)]])
            point[i] = frame.y[i] + frame.dt.get() * mean
        at_end = abs(node - 1) < 1e-9
        time = frame.t_new.get() if at_end else frame.t.get() + node * frame.dt.get()
        frame.rates(time, point, slope, often=often)

    def fit_curve(self) -> None:
        frame, tableau = self.frame, self.tableau
        for weights in tableau.curve_stages:
            self._stage(weights, self.spare, self.slopes[len(weights)])
        for i in frame.states():
            dt, rise = frame.dt.get(), frame.y_new[i] - frame.y[i]
            slopes = [slope[i] for slope in self.slopes]
            bend = dt * frame.f[i] - rise
            terms = [bend, rise - dt * frame.f_new[i] - bend]
            terms += [dt * dot(weights, slopes) for weights in tableau.curve]
            for target, term in zip(self.curve, terms, strict=True):
                target[i] = term

    def begin(self, fresh: Lanes) -> None:
        self.evidence.set(0.0, only=fresh)

    def review(self, accepted: Lanes, steps: Lanes) -> None:
        """Two slopes at the step's end give the fastest decay rate (Hairer and Wanner, IV.2)."""
        frame, sums, dt = self.frame, self.sums, self.frame.dt.get()
        long_way = frame.end.get() - frame.t.get() > STEPS_TO_GO * dt
        judged = accepted & long_way & (steps > STIFF_STEPS)
        with frame.code.when(judged):
            sums[0] = sums[1] = 0.0
            for i in frame.states():
                scale = 1.0 / frame.allowance(i)
                turn = (frame.f_new[i] - self.slopes[len(self.tableau.stages) - 1][i]) * scale
                gap = (frame.y_new[i] - self.point[i]) * scale
                sums[0] += turn * turn
                sums[1] += gap * gap
            limited = sums[0] * dt * dt > self.tableau.stiff_beyond**2 * sums[1]
            evidence = at_least(self.evidence.get() + where(limited, 1.0, -1.0), 0.0)
            self.evidence.set(evidence, only=judged)
            frame.stop(judged & (evidence >= STIFF_STEPS), Status.STIFF)
