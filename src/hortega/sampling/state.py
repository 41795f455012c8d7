"""Where chains are, and the account that they keep of their work."""

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.sampling.density import Climbed, LogDensity


@dataclass(frozen=True)
class State:
    """Points with their values and their log density, `base` plus the sum of `terms`."""

    points: Floats
    values: Floats
    base: Floats
    terms: Floats

    def __len__(self) -> int:
        return len(self.base)

    def __getitem__(self, chains: Integers | slice) -> State:
        return State(*(part[..., chains] for part in self._parts))

    @staticmethod
    def joined(states: list[State]) -> State:
        parts = zip(*(state._parts for state in states), strict=True)
        return State(*(np.concatenate(part, axis=-1) for part in parts))

    def split(self, size: int) -> list[State]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    def log_density(self, power: float = 1.0) -> Floats:
        """With the terms raised to a power, as in tempering."""
        return np.asarray(self.base + power * self.terms.sum(axis=0))

    def possible(self) -> State:
        """The chains that have a density."""
        return self[np.flatnonzero(self.log_density() > -np.inf)]

    def resized(self, count: int) -> State:
        return self[np.resize(np.arange(len(self)), count)]

    def updated(self, accepted: Booleans, other: State) -> State:
        pairs = zip(other._parts, self._parts, strict=True)
        return State(*(np.where(accepted, new, old) for new, old in pairs))

    @property
    def _parts(self) -> tuple[Floats, ...]:
        return self.points, self.values, self.base, self.terms


@dataclass
class Tally:
    """Work done. `seconds` is reckoned from sizes, never from a clock, so that runs repeat."""

    solves: int = 0
    failures: int = 0
    seconds: float = 0.0
    example: tuple[LogDensity, Floats] | None = None

    def count(self, density: LogDensity, values: Floats, failed: Booleans) -> None:
        """One call of the likelihood."""
        self.solves += len(failed)
        self.seconds += density.costs.of_points(len(failed))
        if failed.any():
            self.failures += int(failed.sum())
            self.example = density, values[:, failed.argmax()].copy()

    def count_slopes(self, density: LogDensity, chains: int) -> None:
        """One call of its derivatives."""
        self.solves += chains
        self.seconds += density.costs.of_gradients(chains)

    def count_climb(self, density: LogDensity, climbed: Climbed) -> Floats:
        """An optimiser's work. Its values are handed on."""
        self.count_slopes(density, climbed.gradients)
        self.solves += climbed.points
        self.seconds += density.costs.of_points(climbed.points)
        return climbed.values

    def add(self, other: Tally) -> None:
        self.solves += other.solves
        self.failures += other.failures
        self.seconds += other.seconds
        self.example = self.example if other.example is None else other.example

    def explain(self) -> str | None:
        """Why the latest failure failed."""
        return self.example[0].explain(self.example[1]) if self.example else None


def drifts(before: Floats, after: Floats, chains: int, least: float) -> bool:
    """Whether the mean of any row has moved by `least` sds, and by more than chance."""
    sd = np.sqrt((before.var(axis=1) + after.var(axis=1)) / 2)
    limit = max(least, 3.3 * np.sqrt(2 / chains))
    return bool((np.abs(after.mean(axis=1) - before.mean(axis=1)) > limit * sd + 1e-9).any())
