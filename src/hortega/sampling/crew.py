"""The seeds, workers and budget of one calibration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from hortega.core.progress import Advance
from hortega.core.workers import Workers, is_cluster, spread
from hortega.sampling.moves import MoveStatistics, TransitionKernel
from hortega.sampling.targets import State, Tally

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

# The least work, in seconds a job, that pays for a thread and for a message to a cluster.
THREAD_JOB, CLUSTER_JOB = 0.005, 0.02
MOST_JOBS = 32


@dataclass
class Crew:
    """Hands out jobs. Each has a seed of its own, and is cut without regard to the workers."""

    seeds: np.random.SeedSequence
    workers: Workers
    budget: float
    advance: Advance
    tally: Tally = field(default_factory=Tally)

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        return self.tally.seconds / self.budget

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seeds.spawn(1)[0])

    def run(
        self,
        work: Callable[[Job, np.random.Generator, MoveStatistics], Outcome],
        jobs: Sequence[Job],
        seconds: float,
    ) -> tuple[list[Outcome], MoveStatistics]:
        """Do jobs of about `seconds` each, here if they are too small to send."""
        least = CLUSTER_JOB if is_cluster(self.workers) else THREAD_JOB
        workers = self.workers if len(jobs) > 1 and seconds > least else 1
        outcomes, total = [], MoveStatistics()
        seeded = zip(jobs, self.seeds.spawn(len(jobs)), strict=True)
        for outcome, record in spread(partial(_do, work), seeded, workers):
            outcomes.append(outcome)
            total.add(record)
            self.advance(record.tally.solves)
        self.tally.add(total.tally)
        return outcomes, total

    def stir(
        self,
        kernel: TransitionKernel,
        state: State,
        most: int,
        distance: float = np.inf,
        kept: int = 0,
    ) -> tuple[State, State, MoveStatistics]:
        """Sweep a population `most` times, or until it has travelled `distance`.

        With `kept`, also gives about that many of the populations on the way, and tries leaps.
        """
        target = kernel.target
        teams = int(np.clip(len(state) * target.cost / (8 * target.overhead), 1, MOST_JOBS))
        size = 16 * -(-len(state) // (16 * teams))
        jobs = [state[start : start + size] for start in range(0, len(state), size)]
        work = partial(_stir, kernel, most, kept * max(1, 256 // len(state)), distance)
        outcomes, record = self.run(work, jobs, min(most, 4) * size * target.cost)
        trail = State.joined([trail for _, trail in outcomes])
        return State.joined([state for state, _ in outcomes]), trail, record


def _do(
    work: Callable[[Job, np.random.Generator, MoveStatistics], Outcome],
    seeded: tuple[Job, np.random.SeedSequence],
) -> tuple[Outcome, MoveStatistics]:
    record = MoveStatistics()
    with np.errstate(all="ignore"):
        return work(seeded[0], np.random.default_rng(seeded[1]), record), record


def _stir(
    kernel: TransitionKernel,
    most: int,
    kept: int,
    distance: float,
    state: State,
    rng: np.random.Generator,
    record: MoveStatistics,
) -> tuple[State, State]:
    trail, gap = [], max(1, most // (2 * max(kept, 1)))
    for sweeps in range(1, most + 1):
        state = kernel.sweep(state, rng, record)
        if kept and sweeps > most // 3 and (most - sweeps) % gap == 0:
            trail.append(state)
        if sweeps * record.stride >= distance:
            break
    if kept:
        state = kernel.leap(state, max(1, most // 8), rng, record)[0]
    return state, State.joined(trail or [state])
