"""The Taylor method, which for a small model takes the fewest operations at any accuracy.

The last terms of the series choose the step, as in Jorba and Zou (2005). Those terms cannot see a
corner or a gap in the series, so the step is then checked against the equations at its far end.
"""

import math

from hortega.engine.codegen.code import Index, Slots
from hortega.engine.codegen.elementary import rough_power
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_most, where
from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.series import Expansion
from hortega.engine.steppers.stepper import Explicit
from hortega.model.functions import TIME

SAFETY = 0.88
# Stability, not accuracy, is what limits a step whose last terms alternate and shrink this slowly.
STIFF_RATIO = 0.4
# The squared error reported for a failed check, which cuts the step to about a third.
FAILED = 1e4


class Taylor(Explicit):
    def __init__(self, frame: Frame, degree: int) -> None:
        super().__init__(frame, order=5, curve_terms=degree)
        frame.carry(frame.system.costly)
        self.degree, code = degree, frame.code
        self.share, self.fits, self.sums = code.slot(), code.slot(TRUTH), code.slots(2)
        self.slope = code.slots(frame.size)

    def first_step(self, span: Lanes) -> Lanes:
        return span

    def attempt(self) -> Lanes:
        """The series is in units of `h`, which here is only an upper bound on the step."""
        frame = self.frame
        self._expand()
        self._choose_step()
        for i in frame.states():
            frame.y_new[i], self.slope[i] = self._horner(i, self.share.get())
        frame.rates(frame.t_new.get(), frame.y_new, frame.f_new, often=False)
        self.fits.set(True)
        for i in frame.states():
            defect = frame.dt.get() * frame.f_new[i] - self.share.get() * self.slope[i]
            self.fits.set(self.fits.get() & (abs(defect) < self.degree * frame.allowance(i)))
        return where(self.fits.get(), 0.0, FAILED)

    def _expand(self) -> None:
        frame, system = self.frame, self.frame.system
        t, h = frame.t.get(), frame.h.get()
        expand = Expansion(frame)
        expand.known[TIME] = expand.lift(t)
        expand.known[TIME].terms.append(h)
        states = [expand.lift(frame.y[i]) for i in range(frame.size)]
        expand.known.update(zip(system.states, states, strict=True))
        rates = [expand(rate) for rate in system.rates]
        for k in range(1, self.degree + 1):
            factor, slopes = h * (1 / k), [rate[k - 1] for rate in rates]
            for i, (state, slope) in enumerate(zip(states, slopes, strict=True)):
                state.terms.append(term := None if slope is None else slope * factor)
                self.curve[k - 1][i] = 0.0 if term is None else term
            if k < self.degree:
                expand.extend(k)

    def _choose_step(self) -> None:
        frame, sums = self.frame, self.sums
        sums[0] = sums[1] = 0.0
        for i in frame.states():
            size = abs(frame.y[i]) + abs(self.curve[0][i]) * (1 / 16)
            # A state that rests at zero has no scale yet, and is left to the check.
            scale = where(size > 0.0, 1.0 / (frame.least(i) + frame.rtol.get() * size), 0.0)
            for place in (0, 1):
                sums[place] += abs(self.curve[-1 - place][i]) * scale
        last, earlier = (rough_power(sums[p], -1 / (self.degree - p)) for p in (0, 1))
        frame.stop(~(sums[0] + sums[1] < math.inf), Status.SINGULAR)
        h = frame.h.get()
        frame.aim(h * at_most(SAFETY * at_most(last, earlier), 1.0))
        self.share.set(frame.dt.get() / h)

    def _horner(self, i: Index, x: Lanes) -> tuple[Lanes, Lanes]:
        """The polynomial and its derivative."""
        value, slope = self.curve[-1][i] * x + self.curve[-2][i], self.curve[-1][i]
        for terms in (*reversed(self.curve[:-2]), self.frame.y):
            value, slope = value * x + terms[i], slope * x + value
        return value, slope

    def interpolate(self, share: Lanes, into: Slots) -> None:
        x = share * self.share.get()
        for i in self.frame.states():
            into[i], _ = self._horner(i, x)

    def strain(self, i: Index) -> tuple[Lanes, Lanes]:
        scale = 1.0 / self.frame.allowance(i)
        last, earlier = self.curve[-1][i] * scale, self.curve[-2][i] * scale
        return -last * earlier * self.share.get(), STIFF_RATIO * earlier * earlier
