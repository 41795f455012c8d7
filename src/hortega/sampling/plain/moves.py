"""Metropolis-Hastings moves that need no gradient, from a proposal and an archive of points."""

from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.density import Costs
from hortega.sampling.kernel import Kernel
from hortega.sampling.plain.target import Target
from hortega.sampling.proposal import Proposal
from hortega.sampling.state import State, Tally

STEPS = np.array([*tuning.PROPOSAL_STEPS, *tuning.DIFFERENCE_STEPS])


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

    def odds(self, greed: float) -> Floats:
        """How often to try each step from now on: mostly the best, but every one sometimes."""
        merit = (self.travelled / (self.tried + 1) + 1e-12) ** greed * (first_odds() > 0)
        return np.asarray(tuning.TRUST * merit / merit.sum() + (1 - tuning.TRUST) * first_odds())


def first_odds() -> Floats:
    return np.asarray(np.divide(tuning.FIRST_ODDS, sum(tuning.FIRST_ODDS)))


@dataclass(frozen=True)
class Ladder(Kernel):
    """Moves on base + `power` x terms: draws from the proposal, and the steps of the ladder."""

    target: Target
    proposal: Proposal
    archive: Floats
    odds: Floats
    power: float = 1.0
    batch: int = 0

    @property
    def costs(self) -> Costs:
        """Those of the target and the proposal together."""
        return Costs(*np.add(self.target.density.costs, self.proposal.costs).tolist())

    def state_at(self, values: Floats, tally: Tally) -> State:
        return self.target.state_at(values, tally)

    def proposals(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        tally.seconds += self.proposal.costs.of_points(count)
        pool = State.joined([state, self.target.evaluate(self.proposal.draw(count, rng), tally)])
        return pool, pool.log_density(self.power) - self.proposal.log_density(pool.points)

    def step(
        self,
        state: State,
        rng: np.random.Generator,
        tally: Tally,
        record: MoveStatistics | None = None,
    ) -> State:
        """Move each chain by one of the ladder's steps."""
        here, uniforms = state.points, rng.random((5, len(state)))
        tally.seconds += 1.5 * self.proposal.costs.of_points(len(state))
        rungs = np.searchsorted(np.cumsum(self.odds[:-1]), uniforms[0])
        within, steps = rungs < len(tuning.PROPOSAL_STEPS), STEPS[rungs]
        nearby, density = self.proposal.crank_nicolson(here, np.minimum(steps, 1.0), rng)
        first, second = (uniforms[1:3] * self.archive.shape[1]).astype(np.int64)
        alone = rungs == len(STEPS) - 1
        moving = ~alone | (np.arange(len(here))[:, None] == (uniforms[4] * len(here)).astype(int))
        lengths = moving * (steps * (0.5 + uniforms[3]) * 2.38 / np.sqrt(2 * moving.sum(axis=0)))
        differences = self.archive[:, first] - self.archive[:, second]
        there = np.where(within, nearby, here + lengths * differences)
        new = self.target.evaluate(there, tally)
        ratio = new.log_density(self.power) - state.log_density(self.power)
        ratio += np.where(within, density - self.proposal.log_density(there), 0.0)
        accepted = ratio + rng.standard_exponential(len(state)) > 0
        if record:
            jumps = np.where(accepted, np.minimum(self.proposal.distance(there - here), 2.0), 0.0)
            record.tried += np.bincount(rungs, minlength=len(STEPS))
            record.travelled += np.bincount(rungs, jumps, minlength=len(STEPS))
        return state.updated(accepted, new)
