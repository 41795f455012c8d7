"""The Metropolis-Hastings moves. A kernel never changes, so each leaves its target invariant."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.workers import checkpoint
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.targets import State, Tally, Target

# The ladder of steps: within the mixture (1 is a fresh draw), and then along the difference of two
# archived points, in units of the best such step for a normal target (ter Braak and Vrugt 2008).
MIXTURE_STEPS = np.array([1.0, 0.7, 0.35, 0.15, 0.05])
DIFFERENCE_STEPS = np.array([4.0, 1.0, 0.3, 0.06])
STEPS = np.concatenate([MIXTURE_STEPS, DIFFERENCE_STEPS])
FIRST_ODDS = np.array([0.45, 0.1, 0.1, 0.05, 0.05, 0.05, 0.1, 0.05, 0.05])
DIFFERENCE_ODDS = np.array([0, 0, 0, 0, 0, 0.4, 0.4, 0.15, 0.05])
RESIDUAL_DF = 10.0


@dataclass
class MoveStatistics:
    """How often each step of the ladder was tried, and how far it carried the chains."""

    tally: Tally = field(default_factory=Tally)
    tried: Floats = field(default_factory=lambda: np.zeros(len(STEPS)))
    travelled: Floats = field(default_factory=lambda: np.zeros(len(STEPS)))
    leaps: int = 0
    landed: int = 0

    def add(self, other: MoveStatistics) -> None:
        self.tally.add(other.tally)
        self.tried, self.travelled = self.tried + other.tried, self.travelled + other.travelled
        self.leaps, self.landed = self.leaps + other.leaps, self.landed + other.landed

    @property
    def acceptance(self) -> float:
        """The share of leaps that were accepted."""
        return self.landed / max(self.leaps, 1)

    @property
    def stride(self) -> float:
        """The mean squared step, as a share of that between two independent draws."""
        return float(self.travelled.sum() / max(self.tried.sum(), 1))

    def odds(self) -> Floats:
        """How often to try each step from now on: mostly the best, but every one sometimes."""
        merit = (self.travelled / (self.tried + 1) + 1e-12) ** 3
        return np.asarray(0.8 * merit / merit.sum() + 0.2 * FIRST_ODDS)


@dataclass(frozen=True)
class TransitionKernel:
    """Moves on base + `heat` x terms, given a mixture and an archive of outer coordinates."""

    target: Target
    mixture: StudentMixture
    archive: Floats
    odds: Floats
    heat: float = 1.0

    @property
    def calls(self) -> int:
        """How many times a sweep evaluates each chain."""
        return 2 if self.target.groups else 1

    def sweep(self, state: State, rng: np.random.Generator, record: MoveStatistics) -> State:
        """Move each chain's outer coordinates, and then its groups."""
        checkpoint()
        state = self._step(state, rng, record)
        return regroup(self.target, state, rng, record.tally) if self.target.groups else state

    def leap(
        self, state: State, count: int, rng: np.random.Generator, record: MoveStatistics
    ) -> tuple[State, Floats]:
        """Take `count` independence steps, and give the values (parameter, chain, step) visited.

        The proposals do not depend on the chains, so all of them are solved in one batch.
        """
        checkpoint()
        chains, outer = len(state), self.target.outer
        points = self.mixture.draw(chains * count, rng)
        if self.target.groups:
            shape = self.target.size - outer, chains * count
            points = np.concatenate([points, rng.standard_t(RESIDUAL_DF, shape)])
        pool = State.joined([state, self.target.evaluate(points, record.tally)])
        weights = pool.log_density(self.heat) - self.mixture.log_density(pool.points[:outer])
        weights -= _residual_density(pool.points[outer:]).sum(axis=0)
        bars = (weights + rng.standard_exponential(len(weights))).tolist()
        heights, taken = weights.tolist(), []
        for chain in range(chains):
            height, first = heights[chain], chains + chain * count
            for index in range(first, first + count):
                if bars[index] > height:
                    height = heights[index]
                    taken.append(index)
        record.leaps += chains * count
        record.landed += len(taken)
        visited = np.repeat(np.arange(chains), count)
        visited[np.array(taken, dtype=np.int64) - chains] = taken
        visited = np.maximum.accumulate(visited.reshape(chains, count), axis=1)
        return pool[visited[:, -1]], pool.values[:, visited]

    def _step(self, state: State, rng: np.random.Generator, record: MoveStatistics) -> State:
        outer, count = self.target.outer, len(state)
        here, uniforms = state.points[:outer], rng.random((4, count))
        rungs = np.searchsorted(np.cumsum(self.odds[:-1]), uniforms[0])
        within, steps = rungs < len(MIXTURE_STEPS), STEPS[rungs]
        wandered, density = self.mixture.wander(here, np.minimum(steps, 1.0), rng)
        first, second = (uniforms[1:3] * self.archive.shape[1]).astype(np.int64)
        lengths = steps * (0.5 + uniforms[3]) * (2.38 / np.sqrt(2 * outer))
        differences = self.archive[:, first] - self.archive[:, second]
        there = np.where(within, wandered, here + lengths * differences)
        proposal = self.target.evaluate(np.concatenate([there, state.points[outer:]]), record.tally)
        ratio = proposal.log_density(self.heat) - state.log_density(self.heat)
        ratio += np.where(within, density - self.mixture.log_density(there), 0.0)
        accepted = ratio + rng.standard_exponential(count) > 0
        distance = np.where(accepted, np.minimum(self.mixture.distance(there - here), 2.0), 0.0)
        record.tried += np.bincount(rungs, minlength=len(STEPS))
        record.travelled += np.bincount(rungs, distance, minlength=len(STEPS))
        return state.updated(accepted, proposal)


def regroup(target: Target, state: State, rng: np.random.Generator, tally: Tally) -> State:
    """Groups are independent given the outer coordinates, so each accepts for it"""
    outer, shape = target.outer, state.terms.shape
    here = state.points[outer:].reshape(-1, *shape)
    noise, choice = rng.standard_t(RESIDUAL_DF, here.shape), rng.random(shape)
    fresh = choice > 0.25  # the others walk, by steps from 0.07 to 4
    there = np.where(fresh, noise, here + 4 * np.exp(-16 * choice) * noise)
    points = np.concatenate([state.points[:outer], there.reshape(-1, len(state))])
    proposal = target.evaluate(points, tally)
    correction = (_residual_density(here) - _residual_density(there)).sum(axis=0)
    ratio = proposal.terms - state.terms + fresh * correction
    accepted = ratio + rng.standard_exponential(shape) > 0
    points[outer:] = np.where(accepted, there, here).reshape(-1, len(state))
    values, inner = proposal.values, target.inner
    values[inner] = np.where(accepted, values[inner], state.values[inner])
    return State(points, values, state.base, np.where(accepted, proposal.terms, state.terms))


def _residual_density(residuals: Floats) -> Floats:
    return np.asarray(-(RESIDUAL_DF + 1) / 2 * np.log(1 + residuals * residuals / RESIDUAL_DF))
