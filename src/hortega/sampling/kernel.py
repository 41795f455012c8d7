"""What every kernel has: cycles of independent proposals, in one batch, and one local step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.state import State, Tally


class Kernel(ABC):
    """Moves that never change, and so leave their target invariant.

    Independent proposals are solved many steps ahead, so they cost no time in Python. They stick
    where they are too thin, and the local step frees them.

    Attributes:
        batch: How many independent proposals come before each local step.
    """

    batch: int

    @abstractmethod
    def proposals(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        """The chains and then `count` proposals, with the log of each one's importance weight."""

    @abstractmethod
    def step(self, state: State, rng: np.random.Generator, tally: Tally) -> State:
        """Move each chain from where it is."""

    @abstractmethod
    def state_at(self, values: Floats, tally: Tally) -> State:
        """Chains that have these natural values."""

    def natural(self, values: Floats) -> Floats:
        """A state's values in natural units."""
        return values

    def independent(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats, int]:
        """Take `count` independence steps.

        Returns:
            The last state, the values (value, chain, step) on the way, and how many were accepted.
        """
        chains = len(state)
        pool, weights = self.proposals(state, chains * count, rng, tally)
        bars = (weights + rng.standard_exponential(len(weights))).tolist()
        heights, taken = weights.tolist(), []
        for chain in range(chains):
            height, first = heights[chain], chains + chain * count
            for index in range(first, first + count):
                if bars[index] > height:
                    height = heights[index]
                    taken.append(index)
        visited = np.repeat(np.arange(chains), count)
        visited[np.array(taken, dtype=np.int64) - chains] = taken
        visited = np.maximum.accumulate(visited.reshape(chains, count), axis=1)
        return pool[visited[:, -1]], pool.values[:, visited], len(taken)

    def advance(
        self, state: State, count: int, thin: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        """Every `thin`-th of the next steps, until there are `count`: (value, chain, draw)."""
        kept, left = [], count * thin
        while left:
            if batch := min(self.batch, left - 1):
                state, visited, _ = self.independent(state, batch, rng, tally)
                kept.append(visited[..., (left - 1) % thin :: thin].copy())
            state = self.step(state, rng, tally)
            left -= batch + 1
            if left % thin == 0:
                kept.append(state.values[..., None])
        draws = np.concatenate(kept, axis=2)
        return state, self.natural(draws.reshape(len(draws), -1)).reshape(draws.shape)


@dataclass(frozen=True)
class Choice(Kernel):
    """Each move is that of one of some kernels, by lot. A chain sticks only where all are poor."""

    kernels: Sequence[Kernel]
    batch: int

    def proposals(
        self, state: State, count: int, rng: np.random.Generator, tally: Tally
    ) -> tuple[State, Floats]:
        return self._any(rng).proposals(state, count, rng, tally)

    def step(self, state: State, rng: np.random.Generator, tally: Tally) -> State:
        return self._any(rng).step(state, rng, tally)

    def state_at(self, values: Floats, tally: Tally) -> State:
        return self.kernels[0].state_at(values, tally)

    def _any(self, rng: np.random.Generator) -> Kernel:
        return self.kernels[int(rng.integers(len(self.kernels)))]
