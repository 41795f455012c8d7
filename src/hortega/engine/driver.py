"""The one loop that every kernel runs: fill the lanes, step them, record, and fill them again."""

import math
from collections.abc import Callable

from hortega.engine.batch import Batch, Job
from hortega.engine.codegen.code import Code
from hortega.engine.codegen.lanes import TRUTH, Lanes, at_least, where
from hortega.engine.control import Controller
from hortega.engine.crossings import Crossings
from hortega.engine.events import SAME_MOMENT, Events
from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.stepper import Stepper
from hortega.engine.symbolic.system import System
from hortega.engine.translation import Translator

PAUSED, FINISHED = 1, 0

# Filling lanes costs about a step, so it waits until idle lanes have wasted this many.
WASTED_STEPS = 3
# A squared error that makes the controller halve the step, near enough, at any order.
DOUBT = 1e3


class Driver:
    """Traces a whole kernel into `code`. Parts that the model has no use for are left out."""

    def __init__(self, code: Code, system: System, method: Callable[[Frame], Stepper]) -> None:
        self.code, self.system = code, system
        self.job = Job(code, len(system.inputs))
        self.frame = frame = Frame(code, system)
        self.stepper = method(frame)
        self.batch = Batch(frame, self.job)
        self.events = Events(frame) if system.events or system.switches else None
        watched = any(not switch.timed for switch in system.switches)
        self.controller = Controller(frame, self.stepper.order, wary=watched)
        self.crossings = Crossings(frame, self.stepper) if watched else None
        self.steps, self.accepted = code.slot(), code.slot(TRUTH)
        self._run()

    def _run(self) -> None:
        code, frame, job, wasted = self.code, self.frame, self.job, self.code.cell()
        for _ in code.range(0, job.budget.get()):
            idle = (~frame.running.get()).flags().intrinsic("ctpop")
            wasted.set(wasted.get() + idle)
            worthwhile = (wasted.get() > WASTED_STEPS * code.width) & (
                job.sample.get() < job.count.get()
            )
            with code.when(idle.equals(code.width) | worthwhile):
                wasted.set(0)
                self.batch.retire()
                with code.when(job.sample.get() >= job.count.get()):
                    code.leave(FINISHED)
                self.batch.load()
                self._begin()
            self._step()
        code.leave(PAUSED)

    def _begin(self) -> None:
        frame, fresh = self.frame, self.batch.fresh.get
        frame.running.set(frame.running.get() | fresh())
        for slot in (frame.status, self.steps):
            slot.set(0.0, only=fresh())
        frame.t.set(frame.start.get(), only=fresh())
        frame.limit.set(frame.end.get(), only=fresh())
        self.code.call(self._set_starts)
        self.controller.begin(fresh(), self.stepper.first_step(frame.end.get() - frame.start.get()))
        self.stepper.begin(fresh())
        if self.crossings:
            self.crossings.begin(fresh())
        self._resume(fresh(), starting=True)
        frame.stop(frame.t.get() >= frame.end.get(), Status.SOLVED)

    def _set_starts(self) -> None:
        frame, system, fresh = self.frame, self.system, self.batch.fresh.get()
        evaluate = Translator(
            self.code, frame.sources(frame.start.get(), frame.y), system.written | system.starts
        )
        for name in system.starts:
            frame.variables[name].set(value := evaluate(name), only=fresh)
            if name in system.counters.values():
                frame.stop(fresh & ~(abs(value) < math.inf), Status.BAD_START)
        for i in frame.states():
            frame.stop(fresh & ~(abs(frame.y[i]) < math.inf), Status.BAD_START)

    def _resume(self, lanes: Lanes, *, starting: bool) -> None:
        """Make ready to step from a point that no step led smoothly to."""
        jumps = self.events and self.events.jumps
        self.accepted.set(lanes)
        if jumps and self.events:
            if starting:
                self.events.look_back(lanes)
            # The slopes in hand are those of the step's end, which a crossing may have cut off.
            self._restart()
        if self.events:
            self.events.settle(lanes, starting=starting)
        self._restart()
        if jumps:
            jumps.leave(self._restart)

    def _restart(self) -> None:
        frame = self.frame
        frame.prepare()
        if not self.system.discrete:
            frame.rates(frame.t.get(), frame.y, frame.f_new, often=False)
            frame.accept_slopes(self.accepted.get)

    def _step(self) -> None:
        frame, accepted = self.frame, self.accepted
        error = self.stepper.attempt()
        if self.crossings:
            error = where(self.crossings.inspect(), at_least(error, DOUBT), error)
        accepted.set(frame.running.get() & (error <= 1.0))
        self.steps.set(self.steps.get() + 1.0)
        if self.system.discrete:
            frame.stop(~accepted.get(), Status.STEP_VANISHED)
        else:
            self.controller.adapt(error, accepted.get())
        self.stepper.review(accepted.get(), self.steps.get())
        self._record_along_step()
        self._advance()
        frame.stop(frame.t.get() >= frame.end.get(), Status.SOLVED)
        frame.stop(self.steps.get() >= frame.max_steps.get(), Status.TOO_MANY_STEPS)

    def _due(self) -> Lanes:
        """An output at the very end of a step waits for the next, to come after any event."""
        frame, end = self.frame, self.frame.t_new.get()
        before = end - SAME_MOMENT * abs(end) if self.system.events else end
        return self.accepted.get() & (frame.next_time.get() < before)

    def _record_along_step(self) -> None:
        code, frame, batch = self.code, self.frame, self.batch
        needs_curve = self._due() | self.crossings.crossed.get() if self.crossings else self._due()
        with code.when(needs_curve):
            self.stepper.fit_curve()
        if self.crossings:
            self.crossings.locate(self.accepted.get())
        with code.loop() as proceed:
            batch.due.set(self._due())
            proceed(batch.due.get())
            share = (frame.next_time.get() - frame.t.get()) / frame.dt.get()
            self.stepper.interpolate(at_least(share, 0.0), batch.point)
            batch.record()

    def _advance(self) -> None:
        frame, accepted = self.frame, self.accepted.get
        if self.crossings:
            self.crossings.cut()
        frame.t.set(frame.t_new.get(), only=accepted())
        for i in frame.states():
            frame.y.slot(i).set(frame.y_new[i], only=accepted())
        frame.accept_slopes(accepted)
        self.controller.follow()
        if self.events:
            arrived = frame.t.get().equals(frame.limit.get()) | self.system.discrete
            if self.crossings:
                arrived |= self.crossings.crossed.get()
            with self.code.when(here := accepted() & frame.running.get() & arrived):
                self._resume(here, starting=False)
