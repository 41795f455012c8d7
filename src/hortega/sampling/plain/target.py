"""What the moves move through."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.state import State, Tally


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
