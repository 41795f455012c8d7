"""A Rosenbrock method for stiff samples. It has no Newton iteration, so lanes keep in step."""

import math

from hortega.engine.codegen.code import Slots
from hortega.engine.codegen.elementary import rough_power
from hortega.engine.codegen.lanes import TRUTH, Lanes, dot, where
from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.sparse_lu import SparseLU
from hortega.engine.steppers.stepper import Stepper
from hortega.engine.steppers.tableaus import RosenbrockTableau
from hortega.model.functions import TIME

# A state is at rest when its net rate is this share of the gross flows that make it up.
AT_REST = 1e-12
STEPS_AT_REST = 3
MOST_STEPS_TO_SETTLE = 100_000
LONGEST_WAIT = 1e60


class Rosenbrock(Stepper):
    """With `settles`, a lane whose end is infinite is solved once it has come to rest.

    With tangents the Jacobian is block triangular, and every block on its diagonal is the states'
    own. So only that one is factored, and the `couplings` below it are substituted forwards.
    """

    def __init__(self, frame: Frame, tableau: RosenbrockTableau, *, settles: bool) -> None:
        super().__init__(frame, tableau.order, len(tableau.curve))
        code, system = frame.code, frame.system
        self.tableau, self.settles = tableau, settles
        column = {state: j for j, state in enumerate(system.states)}
        gradients = [system.gradient(rate) for rate in system.rates]
        size = system.base_size
        slopes = {
            (i, column[state]): slope
            for i, gradient in enumerate(gradients)
            for state, slope in gradient.items()
            if state != TIME
        }
        self.jacobian = {(i, j): slope for (i, j), slope in slopes.items() if i < size}
        self.couplings = {
            (i, j): (slope, code.slot())
            for (i, j), slope in slopes.items()
            if i // size > j // size
        }
        self.time_slopes = {i: g[TIME] for i, g in enumerate(gradients) if TIME in g}
        self.matrix = SparseLU(code, size, self.jacobian)
        self.work = code.slots(frame.size)
        self.blocks = range(0, frame.size, size or 1)
        self.increments = [code.slots(frame.size) for _ in tableau.nodes]
        self.drift, self.gross = code.slots(frame.size), code.slots(frame.size)
        self.inverse_dt, self.rested, self.resting = code.slot(), code.slot(), code.slot(TRUTH)
        self.sums = code.slots(2)

    def first_step(self, span: Lanes) -> Lanes:
        return 1e-6 * where(span < math.inf, span, 1.0)

    def attempt(self) -> Lanes:
        frame, code, tableau = self.frame, self.frame.code, self.tableau
        work, point = self.work, frame.y_new
        frame.aim(frame.h.get())
        self.inverse_dt.set(1.0 / frame.dt.get())
        code.call(self._factor)
        for stage, node in enumerate(tableau.nodes):
            if stage:
                frame.rates(frame.t.get() + node * frame.dt.get(), point, work)
            for i in frame.states():
                value = work[i] if stage else frame.f[i]
                if stage:
                    earlier = [increment[i] for increment in self.increments[:stage]]
                    value += dot(tableau.couplings[stage - 1], earlier) * self.inverse_dt.get()
                if self.time_slopes and tableau.time_weights[stage]:
                    value += tableau.time_weights[stage] * self.drift[i]
                work[i] = value
            if frame.compact:
                self._solve()
            else:
                code.call(self._solve)
            for i in frame.states():
                self.increments[stage][i] = work[i]
                if stage < len(tableau.stages):
                    earlier = [increment[i] for increment in self.increments[: stage + 1]]
                    point[i] = frame.y[i] + dot(tableau.stages[stage], earlier)
                else:
                    point[i] += self.increments[stage][i]
        frame.rates(frame.t_new.get(), point, frame.f_new)
        return self._error()

    def _factor(self) -> None:
        frame, matrix = self.frame, self.matrix
        evaluate = frame.held(frame.t.get(), frame.y)
        diagonal = self.inverse_dt.get() * (1 / self.tableau.gamma)
        for place in frame.code.range(0, matrix.entries.count, unroll=frame.compact):
            matrix.entries[place] = 0.0
        for i in range(matrix.size):
            matrix.entries[matrix.place[i, i]] = diagonal
        for place in frame.states() if self.settles else ():
            self.gross[place] = 0.0
        for (i, j), expression in self.jacobian.items():
            slope = _finite(evaluate(expression))
            matrix.entries[matrix.place[i, j]] = diagonal - slope if i == j else -slope
            for first in self.blocks:
                self._add_flow(first + i, first + j, slope)
        for (i, j), (expression, slot) in self.couplings.items():
            slot.set(slope := _finite(evaluate(expression)))
            self._add_flow(i, j, slope)
        for i, expression in self.time_slopes.items():
            self.drift[i] = _finite(evaluate(expression)) * frame.dt.get()
        matrix.factor(self.work)

    def _add_flow(self, i: int, j: int, slope: Lanes) -> None:
        if self.settles:
            frame = self.frame
            self.gross[i] += abs(slope) * (AT_REST * abs(frame.y[j]) + 0.01 * frame.atol[j])

    def _solve(self) -> None:
        work, size = self.work, self.matrix.size
        for first in self.blocks:
            for (i, j), (_, slot) in self.couplings.items():
                if first <= i < first + size:
                    work[i] += slot.get() * work[j]
            self.matrix.solve(Slots(work.code, work.slot(first).offset, size))

    def _error(self) -> Lanes:
        """The curve's error counts too: a stiff state can end in the right place by a wrong way."""
        frame, sums = self.frame, self.sums
        sums[0] = sums[1] = 0.0
        for i in frame.states():
            scale = 1.0 / (frame.allowance(i) + 0.0 * frame.f_new[i])
            increments = [increment[i] for increment in self.increments]
            terms = [dot(weights, increments) for weights in self.tableau.curve]
            for place, error in enumerate((increments[-1] * scale, terms[-1] * scale)):
                sums[place] += error * error
            for target, term in zip(self.curve, terms, strict=True):
                target[i] = term
        # The last term peaks at 1/16 of its size, and the error is one order higher still.
        margin = 32.0 * rough_power(frame.rtol.get(), -1 / self.order)
        return sums[0] + sums[1] / (margin * margin)

    def begin(self, fresh: Lanes) -> None:
        self.rested.set(0.0, only=fresh)

    def review(self, accepted: Lanes, steps: Lanes) -> None:
        if not self.settles:
            return
        frame = self.frame
        waiting = (
            accepted & frame.limit.get().equals(math.inf) & frame.next_time.get().equals(math.inf)
        )
        self.resting.set(waiting)
        # Rounding can keep a rate from vanishing. It is enough, then, that ages change nothing.
        ages = frame.dt.get() > 1e12 + frame.t.get() - frame.start.get()
        for i in frame.states():
            unchanged = ages & (abs(frame.y_new[i] - frame.y[i]) <= 1e-3 * frame.allowance(i))
            self.resting.set(self.resting.get() & ((abs(frame.f[i]) <= self.gross[i]) | unchanged))
        self.rested.set(where(self.resting.get(), self.rested.get() + 1.0, 0.0), only=accepted)
        frame.stop(self.rested.get() >= STEPS_AT_REST, Status.SOLVED)
        hopeless = (frame.t.get() > LONGEST_WAIT) | (steps > MOST_STEPS_TO_SETTLE)
        frame.stop(waiting & hopeless, Status.NEVER_SETTLES)


def _finite(slope: Lanes) -> Lanes:
    """sqrt(x) has no slope at 0. Any number will do there: the error estimate guards the step."""
    return where(abs(slope) < math.inf, slope, 0.0)
