"""Independent proposals for a whole hierarchy, with the leaves integrated out by sampling.

This is particle independent Metropolis-Hastings (Andrieu et al. 2010). Each leaf gets several
draws, whose mean weight estimates its likelihood without bias, and keeps one of them. The draws
come in opposite pairs, which cancels the error that a skewed leaf would cause.
"""

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling.hierarchy.proposals import GroupProposals
from hortega.sampling.hierarchy.residuals import Residuals
from hortega.sampling.mixture import SkewedMixture
from hortega.sampling.state import State, Tally


@dataclass(frozen=True)
class Particles:
    """Draws of the coordinates `above` the leaves from a mixture, with `pairs` for each leaf."""

    target: Residuals
    above: Integers
    mixture: SkewedMixture
    leaves: GroupProposals
    pairs: int

    def draw(
        self, count: int, rng: np.random.Generator, tally: Tally, *, beside: State | None = None
    ) -> tuple[State, Floats]:
        """Fresh states and their log weights. Any chains `beside` them come first, as they are."""
        columns, known = self.target.density.nested[-1].columns, len(beside or ())
        above, total = self.mixture.draw(count, rng), known + count
        white = self.leaves.draw(self.pairs * total, rng)
        if beside:
            above = np.hstack([beside.points[self.above], above])
            white[..., :known] = self.leaves.white(beside.points[columns])
        points = np.empty((self.target.density.size, 2 * self.pairs * total))
        points[self.above] = np.tile(above, 2 * self.pairs)
        points[columns] = self.leaves.placed(np.concatenate([white, -white], axis=2))
        tried = self.target.evaluate(points, tally)
        logs = tried.terms - np.tile(self.leaves.log_density(white), 2)
        logs = logs.reshape(len(logs), -1, total)  # (leaf, particle, state)
        top = np.fmax(logs.max(axis=1), -1e100)
        sums = np.exp(logs - top[:, None]).cumsum(axis=1)
        chosen = (sums < sums[:, -1:] * rng.random(top.shape)[:, None]).sum(axis=1)
        chosen[:, :known] = 0
        places, state = chosen * total + np.arange(total), tried[np.arange(total)]
        state.points[columns] = tried.points[columns[..., None], places]
        state.values[columns] = tried.values[columns[..., None], places]
        state.terms[...] = np.take_along_axis(tried.terms, places, axis=1)
        weights = state.base + (top + np.log(sums[:, -1] / (2 * self.pairs))).sum(axis=0)
        return state, np.nan_to_num(
            weights - self.mixture.log_density(above), nan=-np.inf, neginf=-np.inf
        )
