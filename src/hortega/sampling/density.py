"""All that a sampler knows of what it samples.

A `point` is in free coordinates, which are unbounded, and its `values` are in natural units.
Arrays are (coordinate, chain) throughout, so that NumPy's inner loops are the long ones.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers


class LogDensity(ABC):
    """A prior that can be drawn from, times a likelihood that can fail. It must pickle.

    Attributes:
        size: How many coordinates there are.
        scales: How wide the prior is along each.
        nominal: The values that were stated, as a first guess.
        solves: How many solves one point takes.
    """

    size: int
    scales: Floats
    nominal: Floats
    solves: int

    @property
    @abstractmethod
    def timing(self) -> tuple[float, float]:
        """About how many seconds a point takes, and a call. They come from sizes, not a clock."""

    @property
    @abstractmethod
    def usual_steps(self) -> int | None:
        """About how many solver steps the nominal values take, or None if they fail."""

    @abstractmethod
    def limited(self, steps: int) -> Self:
        """The same density, with any solve that takes more steps counted as failed."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Values from the prior."""

    @abstractmethod
    def quantiles(self, coordinate: int, shares: Floats) -> Floats:
        """Values of a coordinate that has a prior of its own."""

    @abstractmethod
    def unpack(self, points: Floats) -> tuple[Floats, Floats]:
        """The values of points, and the log prior density of the points."""

    @abstractmethod
    def locate(self, values: Floats) -> Floats:
        """The points that have these values."""

    @abstractmethod
    def log_likelihood(self, values: Floats) -> tuple[Floats, Booleans]:
        """The log-likelihood, and the chains for which a solve failed."""

    @abstractmethod
    def information(self, points: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's gradient and Fisher's information, with the chains first."""

    @abstractmethod
    def explain(self, values: Floats) -> str | None:
        """Why one set of values is impossible, if it is."""


class Hierarchy(LogDensity):
    """A density whose likelihood is a product over the groups of one label.

    The groups' values are jointly normal about typical ones, on some axis. In a point they are
    standard normals under the prior.

    Attributes:
        shared: How many coordinates come before those of any group.
        inner: The coordinates of that label's groups, (effect, group).
        outer: All the others: the shared ones, and then the groups of other labels.
        spreads, correlations: The shared coordinates that say how groups scatter.
    """

    shared: int
    inner: Integers
    outer: Integers
    spreads: list[int]
    correlations: list[int]

    @abstractmethod
    def pooled(self) -> LogDensity:
        """The density of the shared coordinates if every group were typical."""

    @abstractmethod
    def shared_values(self, points: Floats) -> tuple[Floats, Floats]:
        """As `unpack`, for the shared coordinates alone."""

    @abstractmethod
    def with_groups(self, shared: Floats, points: Floats) -> Floats:
        """All values, given the shared ones and the points."""

    @abstractmethod
    def on_axes(self, values: Floats) -> Floats:
        """The inner values on their axes, (effect, group, chain)."""

    @abstractmethod
    def group_prior(self, shared: Floats) -> tuple[Floats, Floats]:
        """Their mean, and the Cholesky factor (effect, effect, chain) of their covariance."""

    @abstractmethod
    def by_group(self, values: Floats) -> tuple[Floats, Booleans]:
        """As `log_likelihood`, with a row for each group."""

    @abstractmethod
    def group_information(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each group's likelihood, along the outer coordinates and then its own inner axes.

        Returns:
            The gradient along the inner axes, (effect, group, chain).
            Their rows of Fisher's information, (effect, group, direction, chain).
            The slope of the log of the noise that blurs them, (group, outer, chain).
        """
