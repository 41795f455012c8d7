"""What the sampler moves through, and the account that it keeps of its work.

Arrays are (coordinate, chain) throughout, so that NumPy's inner loops are the long ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.likelihood.problem import Problem
from hortega.likelihood.rows import Rows
from hortega.sampling.mixture import Mixture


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
    example: tuple[Rows, Floats] | None = None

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

    def __init__(self, problem: Problem, reference: Mixture | None = None) -> None:
        self.problem, self.reference = problem, reference
        self.size = self.outer = len(problem.space)
        rows, states = problem.rows, len(problem.model.states)
        solve = 0.1 + (0.01 + 0.012 * states**1.3) * (problem.usual_steps or 64)
        self.cost = 1e-6 * (0.03 * rows.count + 0.06 * self.size + solve * rows.lanes)
        self.overhead = 1e-6 * (150 + 10 * problem.space.shared + 150 * len(rows.experiments))

    def evaluate(self, points: Floats, tally: Tally) -> State:
        values, log_prior = self.problem.space.unpack(points.T)
        log_likelihood, failed = self.problem.evaluate(values)
        self.count(values.T, failed & (log_prior > -np.inf), tally)
        if self.reference is None:
            return State(points, values.T, log_prior, log_likelihood[None])
        base = self.reference.log_density(points)
        return State(points, values.T, base, (log_prior + log_likelihood - base)[None])

    def locate(self, values: Floats) -> Floats:
        """The points that have these values."""
        return self.problem.space.to_free(values.T).T

    def count(self, values: Floats, failed: Booleans, tally: Tally) -> None:
        tally.solves += len(failed)
        tally.seconds += self.overhead + self.cost * len(failed)
        if failed.any():
            tally.failures += int(failed.sum())
            tally.example = self.problem.rows, values[:, failed.argmax()].copy()

    def slopes(self, values: Floats, steps: Floats, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """Forward differences, for values (parameter, 1 + direction, point) `steps` apart.

        Returns, each as (row, direction, point): the slope of the log-likelihood; that of the
        prediction in units of the noise; and, for a direction that moves no prediction, that of
        the log of the noise. The last two make up the Fisher information.
        """
        flat = values.reshape(len(values), -1)
        self.count(flat, np.zeros(flat.shape[1], dtype=bool), tally)
        density, centre, width = self.problem.moments(flat.T).reshape(3, -1, *values.shape[1:])
        shift = (centre[:, 1:] - centre[:, :1]) / width[:, :1]
        shift = np.where(np.isfinite(shift), shift, 0.0)
        stretch = np.log(width[:, 1:] / width[:, :1])
        stretch = np.where(np.isfinite(stretch) & ~shift.any(axis=0), stretch, 0.0)
        gradient = density[:, 1:] - density[:, :1]
        return gradient / steps, shift / steps, stretch / steps
