"""The seeds, workers, budget and progress of one calibration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hortega.core.progress import Advance
from hortega.core.workers import Workers, checkpoint, is_cluster, spread
from hortega.sampling import tuning
from hortega.sampling.state import Tally

type Work[Job, Outcome] = Callable[[Job, np.random.Generator, Tally], Outcome]


@dataclass
class Scheduler:
    """Hands out jobs. Each has a seed of its own, and is cut without regard to the workers.

    Attributes:
        budget: The seconds of `tally` after which to give up.
        advance: Is told of each further share of the work that is done.
    """

    seeds: np.random.SeedSequence
    workers: Workers
    budget: float
    advance: Advance
    tally: Tally = field(default_factory=Tally)
    _end: float = np.inf
    _shown: float = 0.0

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        return self.tally.seconds / self.budget

    @property
    def left(self) -> float:
        return self.budget - self.tally.seconds

    def expect(self, seconds: float) -> None:
        """Say how much more work is likely to be needed. Until then, that is the whole budget."""
        self._end = self.tally.seconds + seconds

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seeds.spawn(1)[0])

    def run[Job, Outcome](
        self, work: Work[Job, Outcome], jobs: Sequence[Job], seconds: float
    ) -> list[Outcome]:
        """Do jobs of about `seconds` each, here if they are too small to send."""
        least = tuning.CLUSTER_JOB if is_cluster(self.workers) else tuning.THREAD_JOB
        workers = self.workers if len(jobs) > 1 and seconds > least else 1
        outcomes, seeded = [], zip(jobs, self.seeds.spawn(len(jobs)), strict=True)
        for outcome, tally in spread(partial(_do, work), seeded, workers):
            checkpoint()
            outcomes.append(outcome)
            self.tally.add(tally)
            done = min(self.tally.seconds / min(self._end, self.budget), 1.0)
            self.advance(done - self._shown)
            self._shown = done
        return outcomes


def _do[Job, Outcome](
    work: Work[Job, Outcome], seeded: tuple[Job, np.random.SeedSequence]
) -> tuple[Outcome, Tally]:
    tally = Tally()
    with np.errstate(all="ignore"):
        return work(seeded[0], np.random.default_rng(seeded[1]), tally), tally
