"""The solves behind a table of data: all runs of all samples as one task of one solver."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hortega.core.arrays import Floats, Integers, ranges
from hortega.data.runs import Runs, crossed, moments
from hortega.engine.solver import Solution, Solver
from hortega.engine.symbolic.tangents import leeway, order_of, tangent, with_tangents
from hortega.engine.task import Accuracy, Schedule, Task
from hortega.likelihood.sources import SourceTable
from hortega.model.functions import symbol
from hortega.model.model import Model

Bind = Callable[[str, Integers], Integers]
"""The source of an input for some rows of the data."""


@dataclass(frozen=True)
class Solves:
    """The solves that one sample takes, each on a lane.

    Attributes:
        sources: (input, solve), for the inputs at `places`, which are not the same constant in all.
    """

    solver: Solver
    task: Task
    places: tuple[int, ...]
    sources: Integers

    @classmethod
    def of(
        cls,
        solver: Solver,
        schedule: Schedule,
        count: int,
        inputs: Mapping[str, Integers],
        constants: Mapping[int, float],
    ) -> Solves:
        fixed = {
            name: constants[sources[0]]
            for name, sources in inputs.items()
            if sources[0] in constants and (sources == sources[0]).all()
        }
        varied = [name for name in inputs if name not in fixed]
        sources = np.array([inputs[name] for name in varied], np.int64).reshape(-1, count)
        return cls(solver, solver.task(schedule, fixed), solver.places(varied), sources)

    @cached_property
    def size(self) -> int:
        """How many values one sample gives."""
        return len(self.solver.outputs) * self.task.schedule.before(self.sources.shape[1])

    def solve(self, table: Floats, into: Floats, accuracy: Accuracy) -> Solution:
        """Fill `into`, which is (output and moment, sample). Lanes go by sample and then solve."""
        samples, task = table.shape[1], self.task
        count = samples * self.sources.shape[1]
        inputs = table.take(self.sources, axis=0).swapaxes(1, 2).reshape(len(self.places), count)
        varied = ((self.places, inputs),)
        solution = self.solver.run(
            Task(count, task.start, task.schedule, task.fixed, varied, accuracy)
        )
        by_sample = solution.values.reshape(len(solution.values), samples, -1)
        into.reshape(len(by_sample), -1, samples)[...] = by_sample.swapaxes(1, 2)
        return solution


class Trajectories:
    """The distinct solves that some runs need. Runs that differ only in their noise share one.

    Attributes:
        moment: For each row of the data, its place among the times of all trajectories.
        lengths: How many times each trajectory has.
        inputs: The source of each input, for each trajectory.
    """

    def __init__(
        self, model: Model, outputs: Sequence[str], runs: Runs, bind: Bind, sources: SourceTable
    ) -> None:
        self.model, self.outputs, self._sources = model, tuple(outputs), sources
        names = [*model.dynamic_parameters, *outputs]
        # No equation mentions these: a tangent that only moves an event, and the leeway.
        names += [*(tangent(name).name for name in names), leeway().name]
        names = [name for name in dict.fromkeys(names) if name in model.parameters]
        by_run = {name: bind(name, runs.run.firsts) for name in names}
        differing = [x for x in by_run.values() if (x != x[0]).any()]
        distinct = crossed(np.zeros_like(runs.run.firsts), *differing)
        self.inputs = {name: x[distinct.firsts] for name, x in by_run.items()}
        trajectory = distinct.codes[runs.run.codes]
        self.moment = moments(trajectory, runs.times)
        self.lengths = np.bincount(trajectory[self.moment.firsts])
        times, start = runs.times[self.moment.firsts], model.start_time
        times = start + np.round(times - start) if model.discrete else times
        self._schedule = Schedule.of(times, self.lengths)

    @cached_property
    def states(self) -> Solves:
        solver = Solver(self.model, [symbol(name) for name in self.outputs])
        return Solves.of(
            solver, self._schedule, len(self.lengths), self.inputs, self._sources.constants
        )

    @cached_property
    def directions(self) -> tuple[Integers, Integers]:
        """The trajectory and the source of each tangent: all that is estimated and can move it."""
        count = self._sources.count
        pairs = [np.arange(len(x)) * count + x for x in self.inputs.values()]
        trajectory, source = np.divmod(np.unique(np.array(pairs, dtype=np.int64)), count)
        moves = ~np.isin(source, list(self._sources.constants))
        return trajectory[moves], source[moves]

    def tangents(self, leeways: int) -> Solves:
        """The outputs' slopes. The table has the sources' leeways from row `leeways` on."""
        (trajectory, source), sources = self.directions, self._sources
        inputs = {name: x[trajectory] for name, x in self.inputs.items()}
        wrt = [name for name, x in inputs.items() if (x == source).any()]
        order = order_of(self.model.parameters) + 1
        for name in wrt:
            seeds = np.where(inputs[name] == source, sources.one, sources.zero)
            inputs[tangent(name, order).name] = seeds
        inputs[leeway(order).name] = leeways + source
        solver = Solver(*with_tangents(self.model, [symbol(name) for name in self.outputs], wrt))
        return Solves.of(
            solver, self._schedule.subset(trajectory), len(source), inputs, sources.constants
        )

    def tangents_of(self, places: Integers) -> tuple[Integers, Integers, Integers]:
        """For values of `states`: how many tangents each has, their places, and their sources."""
        trajectory, source = self.directions
        output, moment = np.divmod(places, self.lengths.sum())
        owner = np.repeat(np.arange(len(self.lengths)), self.lengths)[moment]
        each = np.bincount(trajectory, minlength=len(self.lengths))
        counts = each[owner]
        lanes = ranges((np.cumsum(each) - each)[owner], counts)
        lengths = self.lengths[trajectory]
        within = output * lengths.sum() + moment - self._schedule.firsts[owner]
        return counts, within.repeat(counts) + (np.cumsum(lengths) - lengths)[lanes], source[lanes]
