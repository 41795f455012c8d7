"""All that a sampler knows of what it samples.

A `point` is in free coordinates, which are unbounded, and its `values` are in natural units.
Arrays are (coordinate, chain) throughout, so that NumPy's inner loops are the long ones.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.data.runs import Factor
from hortega.sampling.gaussians import Shape


class Costs(NamedTuple):
    """About how many seconds a point takes, its gradient, and a call. They come from sizes."""

    point: float
    gradient: float
    call: float

    def of_points(self, count: int) -> float:
        return self.call + count * self.point

    def of_gradients(self, count: int) -> float:
        return 2 * self.call + count * self.gradient


class Climbed(NamedTuple):
    """Values, and the gradients and the other points that it took to reach them."""

    values: Floats
    gradients: int
    points: int


class LogDensity(ABC):
    """A prior that can be drawn from, times a likelihood that can fail. It must pickle.

    Attributes:
        size: How many coordinates there are.
        scales: How wide the prior is along each.
        nominal: The values that were stated, as a first guess.
        solves: How many solves one point takes.
        spans: For a coordinate that is the logit of a bounded logarithm, its range, or else 0.
        sprawls: Whether the curves depend on a value whose prior spans many decades.
    """

    size: int
    scales: Floats
    nominal: Floats
    solves: int
    spans: Floats
    sprawls: bool

    @property
    @abstractmethod
    def costs(self) -> Costs:
        """What it takes to evaluate."""

    @property
    @abstractmethod
    def searching_steps(self) -> int:
        """A limit on solver steps that keeps the prior's wild corners from stalling a search."""

    @abstractmethod
    def limited(self, steps: int, loosening: float = 1.0) -> Self:
        """The same density, with longer solves counted as failed, and perhaps less accurate."""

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
    def optima(self, count: int, nominal: bool, rng: np.random.Generator) -> Climbed:
        """Where an optimiser ends, from draws of the prior and perhaps the `nominal` values."""

    @abstractmethod
    def climbed(self, values: Floats) -> Climbed:
        """Where it ends from these values."""

    @abstractmethod
    def pulled(self, values: Floats, rng: np.random.Generator) -> Climbed:
        """The optima near some values, when each is pulled some way in a direction of its own."""

    @abstractmethod
    def explain(self, values: Floats) -> str | None:
        """Why one set of values is impossible, if it is."""


class Level(NamedTuple):
    """The effects of one label, which are jointly normal.

    Attributes:
        columns: The coordinates of its groups, (effect, group).
        scatter: Where its spreads and then its correlations are among the shared values.
        children: Its group for each group of the next finer label.
        leaves: Its group for each group of the finest.
    """

    shape: Shape
    columns: Integers
    scatter: Integers
    children: Factor[str] | None
    leaves: Factor[str]


class Hierarchy(LogDensity):
    """A density whose likelihood is a product over the groups of its finest label, the leaves.

    Its own methods take `coordinates`: the shared values, and then each group's deviation from the
    typical value. In a point, the deviations are standard normals under the prior.

    Attributes:
        shared: How many coordinates come before those of any group.
        nested: Labels whose groups each lie within one group of the label before.
        crossed: Any other labels.
        logged: Which shared values are positive, and so are best seen on the log scale.
        spreads, correlations: The shared coordinates that say how groups scatter.
        locations: The other shared coordinates, apart from those of the noise.
        light_tails: For each shared value that lets the noise have outliers, one that does not.
        centred: Shared coordinates that the likelihood does not feel, if the groups' values stay.
        absorbing: The deviations that must then move against one of those, and against which.
        may_jump: Whether the likelihood can be discontinuous.
    """

    shared: int
    may_jump: bool
    nested: list[Level]
    crossed: list[Level]
    logged: Booleans
    spreads: list[int]
    correlations: list[int]
    locations: Integers
    light_tails: dict[int, float]
    centred: Integers
    absorbing: tuple[Integers, Integers]

    @property
    def leaves(self) -> int:
        return int(self.nested[-1].columns.shape[1])

    @abstractmethod
    def pooled(self) -> LogDensity:
        """The density of the shared coordinates if every group were typical."""

    @abstractmethod
    def thinned(self, leaves: int) -> Hierarchy:
        """The same model on the data of about so many leaves, with the same shared coordinates."""

    @abstractmethod
    def shared_values(self, points: Floats) -> tuple[Floats, Floats]:
        """As `unpack`, for the shared coordinates. Any fixed scatter follows their values."""

    @abstractmethod
    def shared_points(self, values: Floats) -> Floats:
        """The inverse of `shared_values`."""

    @abstractmethod
    def shared_slopes(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The same values, the slope of each in its own coordinate, and the log prior's."""

    @abstractmethod
    def natural(self, coordinates: Floats) -> Floats:
        """The values at these coordinates."""

    @abstractmethod
    def coordinates(self, values: Floats) -> Floats:
        """The inverse of `natural`."""

    @abstractmethod
    def by_group(self, coordinates: Floats) -> tuple[Floats, Booleans]:
        """As `log_likelihood`, with a row for each leaf."""

    @abstractmethod
    def slopes(self, coordinates: Floats) -> Floats:
        """The log-likelihood's gradient, as accurate as a proposal needs it."""

    @abstractmethod
    def group_information(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """Each leaf's likelihood, along its totals and then the shared and crossed coordinates.

        A total is the sum of a parameter's deviations in the nested labels.

        Returns:
            The gradient along the totals, (total, leaf, chain).
            Their rows of Fisher's information, (total, leaf, direction, chain).
            The slope of the log of the noise that blurs them, (leaf, direction, chain).
        """
