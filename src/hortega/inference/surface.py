"""A likelihood or posterior as a cost, with the gradient and curvature that an optimiser needs.

Points are (sample, parameter), in the order of the space's names. A parameter that cannot be
negative is on the log scale, any other in units of its prior's width, and a group's value is its
deviation from the typical one. Bounds stay bounds, so that an optimum can lie on one.
"""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import InputError
from hortega.core.least_squares import Minima, minimise
from hortega.inference.laplace import LaplaceApproximation
from hortega.likelihood.problem import MOST_STEPS, Problem

MOST_GROUP_VALUES = 600
OPEN_RANGE = 12 * np.log(10)  # an open end is followed for twelve decades
LONGEST_STEP = 2.0
MOST_CORRELATION = 0.999  # at 1 the effects have no density


class Surface:
    """Minus the log-likelihood of a problem or, with `priors`, minus its log posterior.

    Random effects are integrated out: their joint maximum with the spread would always be at a
    spread of zero.
    """

    def __init__(self, problem: Problem, *, priors: bool = False) -> None:
        self.problem, self.space, self.with_priors = problem, problem.space, priors
        space = problem.space
        self.shared, self.size = space.shared, len(space)
        self.logged = np.array([prior.support[0] >= 0 for prior in space.priors], dtype=bool)
        low, middle, high = np.array([p.quantile([0.16, 0.5, 0.84]) for p in space.priors]).T
        self.centre, self.unit = middle, np.where(self.logged, 1.0, (high - low) / 2)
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

    def require_small(self) -> None:
        """Refuse more groups than dense matrices can take."""
        if (count := self.size - self.shared) > MOST_GROUP_VALUES:
            raise InputError(
                f"The random effects have {count:,} values, over the limit of "
                f"{MOST_GROUP_VALUES} for maximising a likelihood. Use calibrate."
            )

    def to_values(self, points: Floats) -> Floats:
        """Points in natural units."""
        shared = points[:, : self.shared]
        with np.errstate(all="ignore"):
            values = np.where(
                self.logged, self.centre * np.exp(shared), self.centre + self.unit * shared
            )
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

    def cost(self, points: Floats, which: Integers | None = None) -> Floats:
        """The cost of each point: not finite where the model cannot be solved."""
        values = self.to_values(points)
        if self.space.effects:
            with np.errstate(all="ignore"):
                parts = self.problem.parts(np.arange(len(points)))
                cost = np.concatenate(
                    [LaplaceApproximation(self.problem, values[i], points[i]).cost() for i in parts]
                )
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

    def linearise(self, points: Floats, which: Integers | None = None) -> tuple[Floats, Floats]:
        """The gradient of the cost, and Fisher's information as its curvature."""
        values, shared = self.to_values(points), np.arange(self.shared)
        with np.errstate(all="ignore"):
            if self.space.effects:
                parts = self.problem.parts(np.arange(len(points)))
                found = [
                    LaplaceApproximation(self.problem, values[i], points[i]).linearise()
                    for i in parts
                ]
                gradient, curvature = map(np.concatenate, zip(*found, strict=True))
            else:
                gradient, curvature = self.problem.information(values)
                gradient = -gradient
            stretch = np.ones(points.shape)
            stretch[:, shared] = self.stretch(values[:, shared])
            gradient *= stretch
            curvature *= stretch[:, :, None] * stretch[:, None]
        if self.with_priors:
            _, slope, bend = np.nan_to_num(self.log_priors(points), posinf=0.0, neginf=0.0)
            gradient[:, shared] -= slope
            curvature[:, shared, shared] += np.maximum(-bend, 0.0)
        return gradient, curvature

    def descend(self, starts: Floats, **options: Any) -> Minima:
        """Go downhill from each start. The options are those of `minimise`."""
        usual = {"lower": self.bounds[0], "upper": self.bounds[1], "tolerance": 0.0, "secant": 0.05}
        longest = np.where(np.arange(self.size) < self.shared, LONGEST_STEP, np.inf)
        return minimise(self.cost, self.linearise, starts, **usual | options, longest=longest)

    def _along_axes(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            straight = (values - self.centre) / self.unit
            return np.asarray(np.where(self.logged, np.log(values / self.centre), straight))

    def stretch(self, values: Floats) -> Floats:
        """The slope of each shared value along its axis."""
        return np.where(self.logged, values, self.unit)
