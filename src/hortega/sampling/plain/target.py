"""What the moves move through."""

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.state import State, Tally

NEAR_WALL = 1 - 1e-12


@dataclass(frozen=True)
class Target:
    """The posterior in free coordinates. Its base is the prior, and its one term the likelihood.

    With a `reference`, the base is that density and the term is what the posterior adds to it.
    """

    density: LogDensity
    reference: StudentMixture | None = None

    def evaluate(self, points: Floats, tally: Tally) -> State:
        values, log_prior = self.density.unpack(points)
        log_likelihood, failed = self.density.log_likelihood(values)
        tally.count(self.density, values, failed & (log_prior > -np.inf))
        if self.reference is None:
            return State(points, values, log_prior, log_likelihood[None])
        base = self.reference.log_density(points)
        return State(points, values, base, (log_prior + log_likelihood - base)[None])

    def state_at(self, values: Floats, tally: Tally) -> State:
        return self.evaluate(self.density.locate(values), tally)


@dataclass(frozen=True)
class Walled(Target):
    """The same posterior, with each bounded logarithm between walls and no longer stretched.

    Products of parameters then make straight ridges all the way to the walls.
    """

    @property
    def walls(self) -> Floats:
        """(2, coordinate)."""
        return np.where(self.density.spans, 2.0, np.inf) * [[-1], [1]]

    @property
    def spans(self) -> Floats:
        """How far the logarithm of each value moves with its coordinate, if it is one."""
        return np.where(self.density.spans, self.density.spans / 4, 1.0)

    def free(self, points: Floats) -> tuple[Floats, Floats]:
        """The density's own points, and the slope of each coordinate."""
        walled, free, slopes = self.density.spans > 0, points.copy(), np.ones(points.shape)
        halves = (points[walled] / 2).clip(-NEAR_WALL, NEAR_WALL)
        free[walled], slopes[walled] = 2 * np.arctanh(halves), 1 / (1 - halves * halves)
        return free, slopes

    def evaluate(self, points: Floats, tally: Tally) -> State:
        (free, slopes), (low, high) = self.free(points), self.walls[..., None]
        state, inside = super().evaluate(free, tally), ((low < points) & (points < high)).all(0)
        base = np.where(inside, state.base + np.log(slopes).sum(axis=0), -np.inf)
        return State(points, state.values, base, state.terms)

    def state_at(self, values: Floats, tally: Tally) -> State:
        points, walled = self.density.locate(values), self.density.spans > 0
        points[walled] = 2 * np.tanh(points[walled] / 2).clip(-NEAR_WALL, NEAR_WALL)
        return self.evaluate(points, tally)
