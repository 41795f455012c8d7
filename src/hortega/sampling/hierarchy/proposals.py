"""Proposals for the groups of one level, learnt from draws. Arrays are (effect, group, chain)."""

import math

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.density import Level


class GroupProposals:
    """A Student distribution for each group. Few draws leave it near the standard one."""

    def __init__(self, draws: Floats, effective: float, df: float = tuning.GROUP_DF) -> None:
        self._size, self._df = (size := len(draws)), df
        trust = effective / (effective + 10 * size)
        mean = draws.mean(axis=2, keepdims=True)
        offsets = (draws - mean).swapaxes(0, 1)
        covariance = offsets @ offsets.swapaxes(1, 2) / draws.shape[2]
        covariance = trust * covariance + (1 - trust) * np.eye(size)
        self._centre, self._root = trust * mean, np.linalg.cholesky(covariance * (df - 1) / df)
        self._inverse = np.linalg.inv(self._root)
        height = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df / 2)
        self._heights = height - np.log(np.einsum("gii->gi", self._root)).sum(1, keepdims=True)

    @classmethod
    def standard(cls, level: Level) -> GroupProposals:
        return cls(np.zeros((*level.columns.shape, 1)), 0)

    def propose(self, here: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Fresh draws or Crank-Nicolson steps, and what to add to the log Metropolis ratios."""
        df, white = self._df, self.white(here)
        shortening = (rng.random(here.shape[1:]) - tuning.GROUP_FRESH) / (1 - tuning.GROUP_FRESH)
        steps, near = tuning.GROUP_SHORTEST ** np.maximum(shortening, 0), shortening > 0
        variance = (df + near * (white * white).sum(axis=0)) / rng.chisquare(df + near * self._size)
        moved = np.sqrt(1 - steps * steps) * white
        moved += steps * np.sqrt(variance) * rng.standard_normal(here.shape)
        return self.placed(moved), self.log_density(white) - self.log_density(moved)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws in the white coordinates, which are symmetric about zero."""
        df, shape = self._df, (*self._centre.shape[:2], count)
        return rng.standard_normal(shape) * np.sqrt(df / rng.chisquare(df, shape[1:]))

    def log_density(self, white: Floats) -> Floats:
        """That of the placed points, relative to a standard normal's at zero: (group, chain)."""
        df, distance = self._df, np.einsum("igc,igc->gc", white, white)
        return np.asarray(self._heights - (df + self._size) / 2 * np.log(1 + distance / df))

    def white(self, points: Floats) -> Floats:
        return _times(self._inverse, points - self._centre)

    def placed(self, white: Floats) -> Floats:
        return np.asarray(self._centre + _times(self._root, white))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors.swapaxes(0, 1)).swapaxes(0, 1))
