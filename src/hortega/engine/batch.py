"""Moving samples between the caller's arrays and the lanes."""

import math

from hortega.engine.codegen.code import WORD, Code, Slot
from hortega.engine.codegen.lanes import TRUTH, WHOLE, Lanes
from hortega.engine.frame import Frame


class Job:
    """The first words of the workspace, where the caller describes its arrays by address.

    Attributes:
        budget: How many steps to take before returning, so that the caller can be interrupted.
        sample: The next sample to begin, up to `count`.
        times, firsts, rows: The `Schedule`.
        values: The outputs, each sample's times in turn, with `plane` bytes for each output.
        statuses: One byte for each sample.
        columns: For each input that varies: its offset in the workspace, address and stride.
    """

    def __init__(self, code: Code, inputs: int) -> None:
        self.budget, self.sample, self.count = code.cell(), code.cell(), code.cell()
        self.times, self.firsts, self.rows = code.cell(), code.cell(), code.cell()
        self.values, self.plane, self.statuses = code.cell(), code.cell(), code.cell()
        self.column_count, *self.columns = (code.cell() for _ in range(1 + 3 * inputs))


class Batch:
    def __init__(self, frame: Frame, job: Job) -> None:
        code, self.frame, self.job = frame.code, frame, job
        self.occupied, self.fresh = code.slot(TRUTH), code.slot(TRUTH)
        self.due, self.point = code.slot(TRUTH), code.slots(frame.size)
        self._sample, self._clock, self._target = (code.slot(WHOLE) for _ in range(3))
        self._outputs = code.slots(len(frame.system.outputs))

    def load(self) -> None:
        """Give each idle lane the next sample, and mark it as fresh."""
        frame, code, job = self.frame, self.frame.code, self.job
        first, count, rows = job.sample.get(), job.count.get(), job.rows.get()
        firsts = job.firsts.get()
        each_round = code.read(firsts + rows * WORD, WHOLE)
        self.fresh.set(False)
        for lane in code.each(~frame.running.get()):
            sample = job.sample.get()
            with code.when(sample < count):
                job.sample.set(sample + 1)
                self.fresh.lane(lane).set(True)
                self._sample.lane(lane).set(sample)
                row = sample - (rounds := sample / rows) * rows
                begin, end = (code.read(firsts + (row + i) * WORD, WHOLE) for i in (0, 1))
                clock = job.times.get() + (begin + row) * WORD
                self._clock.lane(lane).set(clock)
                self._target.lane(lane).set(job.values.get() + (rounds * each_round + begin) * WORD)
                frame.next_time.lane(lane).set(code.read(clock))
                frame.end.lane(lane).set(code.read(clock + (end - begin - 1) * WORD))
        for column in code.range(0, job.column_count.get()):
            entry = column * 3 + job.columns[0].offset
            offset, address, stride = (Slot(code, entry + i, WHOLE, False).get() for i in range(3))
            # Usually every lane is taking its turn from one plain array, which is a single copy.
            together = (job.sample.get() - first).equals(code.width) & stride.equals(WORD)
            with code.when(together):
                Slot(code, offset).set(code.read(address + first * WORD, vector=True))
            with code.when(~together):
                for lane in code.each(self.fresh.get()):
                    value = code.read(address + self._sample.lane(lane).get() * stride)
                    Slot(code, offset).lane(lane).set(value)
        self.occupied.set(self.occupied.get() | self.fresh.get())

    def record(self) -> None:
        """Write the outputs at `point` for the lanes that are `due`, and advance their times."""
        self.frame.code.call(self._record)

    def _record(self) -> None:
        frame, code = self.frame, self.frame.code
        evaluate = frame.written(frame.next_time.get(), self.point)
        for i, output in enumerate(frame.system.outputs):
            self._outputs[i] = evaluate(output)
        plane, outputs = self.job.plane.get(), self._outputs
        for lane in code.each(self.due.get()):
            target, clock = self._target.lane(lane).get(), self._clock.lane(lane).get() + WORD
            for place in code.range(0, outputs.count, unroll=outputs.count <= 8):
                code.write(target + plane * place, outputs.slot(place).lane(lane).get())
            self._target.lane(lane).set(target + WORD)
            self._clock.lane(lane).set(clock)
            frame.next_time.lane(lane).set(code.read(clock))

    def retire(self) -> None:
        """Write the last outputs and the status of each lane that has stopped."""
        frame, code = self.frame, self.frame.code
        for i in frame.states():
            self.point[i] = frame.y[i]
        with code.loop() as proceed:
            self.due.set(
                self._stopped()
                & frame.status.get().equals(0.0)
                & (frame.next_time.get() <= math.inf)
            )
            proceed(self.due.get())
            self.record()
        for lane in code.each(self._stopped()):
            status = frame.status.lane(lane).get().cast("fptosi", "i8")
            code.write(self.job.statuses.get() + self._sample.lane(lane).get(), status, align=1)
        self.occupied.set(frame.running.get())

    def _stopped(self) -> Lanes:
        return self.occupied.get() & ~self.frame.running.get()
