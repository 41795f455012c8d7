"""A likelihood or posterior as a cost, with the gradient and curvature that an optimiser needs.

Points are (sample, parameter), in the order of the space's names. A parameter that cannot be
negative is on the log scale, any other in units of its prior's width, and a group's value is its
deviation from the typical one. Bounds stay bounds, so that an optimum can lie on one.
"""

from collections.abc import Callable
from copy import copy

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.inference.grouping import arrow_of
from hortega.inference.laplace import LaplaceApproximation
from hortega.likelihood.problem import MOST_STEPS, Problem, Scores

MOST_TIED = 600  # values of random effects that form one dense matrix
OPEN_RANGE = 12 * np.log(10)  # an open end is followed for twelve decades
VAGUE = 2.5  # a prior with a wider sd along its axis spans many decades
MOST_CORRELATION = 0.999  # at 1 the effects have no density

Keep = Callable[[Integers, Scores], None]


class Surface:
    """Minus the log-likelihood of a problem or, with `priors`, minus its log posterior.

    Random effects are integrated out: their joint maximum with the spread would always be at a
    spread of zero.
    """

    def __init__(self, problem: Problem, *, priors: bool = False) -> None:
        self.problem, self.space, self.with_priors = problem, problem.space, priors
        space = problem.space
        self.shared, self.size = space.shared, len(space)
        self.arrow = arrow_of(problem)
        self.logged = np.array([prior.support[0] >= 0 for prior in space.priors], dtype=bool)
        low, middle, high = np.array([p.quantile([0.16, 0.5, 0.84]) for p in space.priors]).T
        self.centre, self.unit = middle, np.where(self.logged, 1.0, (high - low) / 2)
        widths = np.diff(self._along_axes(np.array([low, high])), axis=0)[0] / 2
        self.vague = np.pad(widths > VAGUE, (0, self.size - self.shared))
        supports = np.array([prior.support for prior in space.priors]).T
        # Degrees of freedom run to where the density loses its digits, and nothing changes there.
        shapes = [
            x for noise in problem.model.observations.values() for x in noise.options.values()
        ]
        of_shape = problem.model.reach(*shapes)
        for index, (name, _) in enumerate(space.owners):
            if name in of_shape and np.isinf(supports[1, index]):
                supports[1, index] = space.priors[index].quantile(1 - 1e-12)
        linked, limit = space.correlations, MOST_CORRELATION
        supports[:, linked] = supports[:, linked].clip(-limit, limit)
        ends = self._along_axes(supports)
        self.stated = np.zeros((2, self.size), dtype=bool)
        self.stated[:, : self.shared] = np.isfinite(ends)
        self.open_ends = np.full((2, self.size), np.inf) * [[-1], [1]]
        self.open_ends[:, : self.shared] = np.where(self.logged, OPEN_RANGE, 1e8) * [[-1], [1]]
        self.bounds = self.open_ends.copy()
        self.bounds[self.stated] = ends[np.isfinite(ends)]
        self.supports, self.of_noise = supports, space.of_noise

    def solved(self, rtol: float, max_steps: int = MOST_STEPS) -> Surface:
        """The same surface, from a solver with other limits."""
        other = copy(self)
        other.problem = self.problem.solved(rtol, max_steps)
        return other

    def holding(self, point: Floats, held: Booleans, released: Booleans) -> Surface:
        """The same surface with some columns held at a point, and others free of their bounds."""
        other = copy(self)
        other.bounds = np.where(held, point, np.where(released, self.open_ends, self.bounds))
        other.stated = self.stated & ~held & ~released
        return other

    @property
    def sprawls(self) -> bool:
        """Whether the curve depends on a parameter whose prior spans many decades."""
        return bool((self.vague & ~self.of_noise).any())

    @property
    def tied(self) -> int:
        """How many values of random effects are in the border and in the largest block."""
        return len(self.arrow.border) - self.shared + int(self.arrow.own.shape[1])

    def to_values(self, points: Floats) -> Floats:
        """Points in natural units."""
        shared = points[:, : self.shared]
        with np.errstate(all="ignore"):
            values = np.where(
                self.logged, self.centre * np.exp(shared), self.centre + self.unit * shared
            )
            if not self.space.effects:
                return np.asarray(values)
            extended = self.space.extended(values.T)
            groups = [
                e.apply(extended[e.typical].T, points[:, e.columns]) for e in self.space.effects
            ]
        return np.hstack([values, *groups])

    def to_points(self, values: Floats) -> Floats:
        """Values as points, within the bounds."""
        extended = self.space.extended(values.T)
        groups = [
            e.axis(values[:, e.columns]) - e.axis(extended[e.typical].T) for e in self.space.effects
        ]
        points = np.hstack([self._along_axes(values[:, : self.shared]), *groups])
        return np.asarray(np.clip(points, *self.bounds))

    def cost(self, points: Floats) -> Floats:
        """The cost of each point: not finite where the model cannot be solved."""
        values = self.to_values(points)
        if self.space.effects:
            with np.errstate(all="ignore"):
                parts = self.problem.parts(np.arange(len(points)))
                cost = np.concatenate([self._integral(values[i], points[i]).cost() for i in parts])
        else:
            cost = -self.problem.log_likelihood(values)
        return cost - self.log_priors(points)[0].sum(axis=1) if self.with_priors else cost

    def log_priors(self, points: Floats) -> Floats:
        """Each shared parameter's log prior density, or that of its log under a log family.

        With its first and second derivative along its axis, as (3, sample, parameter).
        """
        values = np.clip(self.to_values(points)[:, : self.shared], *self.supports)
        density, slope, bend = self.space.priors.expansion(values.T).swapaxes(1, 2)
        of_log, stretch = self.space.priors.of_logarithm, self.stretch(values)
        with np.errstate(all="ignore"):
            bend = bend * stretch**2 + np.where(self.logged, slope * stretch, 0.0)
            return np.array(
                [density + np.where(of_log, np.log(values), 0.0), slope * stretch + of_log, bend]
            )

    def linearise(self, points: Floats, keep: Keep | None = None) -> tuple[Floats, Floats]:
        """The gradient of the cost, and Fisher's information as its curvature, by `arrow`.

        Args:
            keep: Without random effects, is handed some places among the points and their rows.
        """
        problem, arrow, found = self.problem, self.arrow, []
        values, shared = self.to_values(points), np.arange(self.shared)
        with np.errstate(all="ignore"):
            for part in problem.parts(np.arange(len(points))):
                if self.space.effects:
                    found.append(self._integral(values[part], points[part]).linearise())
                    continue
                rows = problem.scores(values[part])
                found.append((-rows.slopes.sum(axis=1), arrow.gram(rows.scores, problem.members)))
                if keep:
                    keep(part, rows)
            gradient, curvature = map(np.concatenate, zip(*found, strict=True))
            stretch = np.ones(points.shape)
            stretch[:, shared] = self.stretch(values[:, shared])
            gradient, curvature = gradient * stretch, arrow.scaled(curvature, stretch)
        if self.with_priors:
            _, slope, bend = np.nan_to_num(self.log_priors(points), posinf=0.0, neginf=0.0)
            gradient[:, shared] -= slope
            curvature[:, arrow.diagonal[shared]] += np.maximum(-bend, 0.0)
        return gradient, curvature

    def _integral(self, values: Floats, points: Floats) -> LaplaceApproximation:
        return LaplaceApproximation(self.problem, self.arrow, values, points)

    def _along_axes(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            straight = (values - self.centre) / self.unit
            return np.asarray(np.where(self.logged, np.log(values / self.centre), straight))

    def stretch(self, values: Floats) -> Floats:
        """The slope of each shared value along its axis."""
        return np.where(self.logged, values, self.unit)
