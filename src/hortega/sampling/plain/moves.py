"""Metropolis-Hastings moves that need no gradient, from a mixture and an archive of points."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.kernel import Kernel
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.plain.target import Target
from hortega.sampling.state import State, Tally

# The ladder of steps: within the mixture (1 is a fresh draw), and then along the difference of two
# archived points, in units of the best such step for a normal target (ter Braak and Vrugt 2008).
MIXTURE_STEPS = np.array([1.0, 0.7, 0.35, 0.15, 0.05])
DIFFERENCE_STEPS = np.array([4.0, 1.0, 0.3, 0.06])
STEPS = np.concatenate([MIXTURE_STEPS, DIFFERENCE_STEPS])
FIRST_ODDS = np.array([0.45, 0.1, 0.1, 0.05, 0.05, 0.05, 0.1, 0.05, 0.05])


@dataclass
class MoveStatistics:
    """How often each step of the ladder was tried, and how far it carried the chains."""

    tried: Floats = field(default_factory=lambda: np.zeros(len(STEPS)))
    travelled: Floats = field(default_factory=lambda: np.zeros(len(STEPS)))
    drawn: int = 0
    accepted: int = 0

    def __add__(self, other: MoveStatistics) -> MoveStatistics:
        return MoveStatistics(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def acceptance(self) -> float:
        """The share of independent draws that were accepted."""
        return self.accepted / max(self.drawn, 1)

    @property
    def jump(self) -> float:
        """The mean squared step, as a share of that between two independent draws."""
        return float(self.travelled.sum() / max(self.tried.sum(), 1))

    def odds(self) -> Floats:
        """How often to try each step from now on: mostly the best, but every one sometimes."""
        merit = (self.travelled / (self.tried + 1) + 1e-12) ** 3
        return np.asarray(0.8 * merit / merit.sum() + 0.2 * FIRST_ODDS)


@dataclass(frozen=True)
class MixtureKernel(Kernel):
    """Moves on base + `power` x terms: draws from the mixture, and the steps of the ladder."""

    target: Target
    mixture: StudentMixture
    archive: Floats
    odds: Floats
    power: float = 1.0
    batch: int = 0

    def state_at(self, values: Floats, tally: Tally) -> State:
        return self.target.state_at(values, tally)

    def proposals(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        pool = State.joined([state, self.target.evaluate(self.mixture.draw(count, rng), tally)])
        return pool, pool.log_density(self.power) - self.mixture.log_density(pool.points)

    def step(
        self,
        state: State,
        rng: np.random.Generator,
        tally: Tally,
        record: MoveStatistics | None = None,
    ) -> State:
        """Move each chain by one of the ladder's steps."""
        here, uniforms = state.points, rng.random((4, len(state)))
        rungs = np.searchsorted(np.cumsum(self.odds[:-1]), uniforms[0])
        within, steps = rungs < len(MIXTURE_STEPS), STEPS[rungs]
        nearby, density = self.mixture.crank_nicolson(here, np.minimum(steps, 1.0), rng)
        first, second = (uniforms[1:3] * self.archive.shape[1]).astype(np.int64)
        lengths = steps * (0.5 + uniforms[3]) * (2.38 / np.sqrt(2 * len(here)))
        differences = self.archive[:, first] - self.archive[:, second]
        there = np.where(within, nearby, here + lengths * differences)
        proposal = self.target.evaluate(there, tally)
        ratio = proposal.log_density(self.power) - state.log_density(self.power)
        ratio += np.where(within, density - self.mixture.log_density(there), 0.0)
        accepted = ratio + rng.standard_exponential(len(state)) > 0
        if record:
            jumps = np.where(accepted, np.minimum(self.mixture.distance(there - here), 2.0), 0.0)
            record.tried += np.bincount(rungs, minlength=len(STEPS))
            record.travelled += np.bincount(rungs, jumps, minlength=len(STEPS))
        return state.updated(accepted, proposal)
