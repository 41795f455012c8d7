"""The contract of a density that stands in for a posterior. Points are (coordinate, sample)."""

from abc import ABC, abstractmethod

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.density import Costs


class Proposal(ABC):
    """A normalised density that is cheap to draw from.

    Attributes:
        costs: Of a draw with its density, and of training on a point, if they are worth counting.
    """

    costs = Costs(0.0, 0.0, 0.0)

    @abstractmethod
    def log_density(self, points: Floats) -> Floats:
        """The log density of each point."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent points."""

    @abstractmethod
    def crank_nicolson(
        self, points: Floats, steps: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Move points reversibly under this density, and give the log density that they had.

        A step of 1 is a fresh draw, and a smaller one keeps part of the point (Cotter et al. 2013).
        """

    @abstractmethod
    def distance(self, steps: Floats) -> Floats:
        """Squared lengths, as a share of that between two draws."""
