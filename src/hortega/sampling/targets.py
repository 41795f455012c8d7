"""What the sampler moves through, and the account that it keeps of its work."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture


@dataclass(frozen=True)
class State:
    """Points with their natural values and their log density, `base` plus the sum of `terms`."""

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

    def log_density(self, heat: float = 1.0) -> Floats:
        return np.asarray(self.base + heat * self.terms.sum(axis=0))

    def updated(self, accepted: Booleans, other: State) -> State:
        pairs = zip(other._parts, self._parts, strict=True)
        return State(*(np.where(accepted, new, old) for new, old in pairs))

    @property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.points, self.values, self.base, self.terms


@dataclass
class Tally:
    """Work done. `seconds` is reckoned from sizes, never from a clock, so that runs repeat."""

    solves: int = 0
    failures: int = 0
    seconds: float = 0.0
    example: tuple[LogDensity, Floats] | None = None

    def add(self, other: Tally) -> None:
        self.solves += other.solves
        self.failures += other.failures
        self.seconds += other.seconds
        self.example = self.example if other.example is None else other.example

    def explain(self) -> str | None:
        """Why the latest failure failed."""
        return self.example[0].explain(self.example[1]) if self.example else None


class Target:
    """The posterior in free coordinates. Its one term is the log-likelihood.

    With a `reference`, the base is that density and the term is what the posterior adds to it.

    Attributes:
        outer: How many of the coordinates are moved together. Here that is all.
        groups: How many groups have further coordinates of their own.
        inner: Which of the values are theirs, as (effect, group).
        cost, overhead: About how many seconds a point takes, and a call.
    """

    groups = 0
    inner: Integers = np.zeros((0, 0), dtype=np.int64)

    def __init__(self, density: LogDensity, reference: StudentMixture | None = None) -> None:
        self.density, self.reference = density, reference
        self.size = self.outer = density.size
        self.cost, self.overhead = density.timing

    def evaluate(self, points: Floats, tally: Tally) -> State:
        values, log_prior = self.density.unpack(points)
        log_likelihood, failed = self.density.log_likelihood(values)
        self.count(values, failed & (log_prior > -np.inf), tally)
        if self.reference is None:
            return State(points, values, log_prior, log_likelihood[None])
        base = self.reference.log_density(points)
        return State(points, values, base, (log_prior + log_likelihood - base)[None])

    def locate(self, values: Floats) -> Floats:
        """The points that have these values."""
        return self.density.locate(values)

    def count(self, values: Floats, failed: Booleans, tally: Tally) -> None:
        tally.solves += len(failed)
        tally.seconds += self.overhead + self.cost * len(failed)
        if failed.any():
            tally.failures += int(failed.sum())
            tally.example = self.density, values[:, failed.argmax()].copy()

    def count_slopes(self, values: Floats, directions: int, tally: Tally) -> None:
        """Each direction of a derivative counts as one more solve."""
        self.count(values, np.zeros(values.shape[1] * (1 + directions), dtype=bool), tally)
