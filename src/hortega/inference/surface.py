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
from hortega.likelihood.problem import MOST_STEPS, Problem

MOST_GROUP_VALUES = 600
OPEN_RANGE = 12 * np.log(10)  # an open end is followed for twelve decades
STEP, GROUP_STEP = 1e-6, 1e-3
LONGEST_STEP = 2.0
MOST_CORRELATION = 0.999  # at 1 the effects have no density
CELLS = 2**22  # slopes held at once


class Surface:
    """Minus the log-likelihood of a problem or, with `priors`, minus its log posterior.

    Random effects are integrated out by Laplace's method, with Fisher's information as the
    curvature. Their joint maximum with the spread would always be at a spread of zero.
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
        for index, name in enumerate(space.names[: self.shared]):
            if name in problem.model.reach(*shapes) and np.isinf(supports[1, index]):
                supports[1, index] = space.priors[index].quantile(1 - 1e-12)
        linked = [at for level in space.levels.values() for at in level.correlations.values()]
        self.correlations = [at for at in linked if at < self.shared]
        limit = MOST_CORRELATION
        supports[:, self.correlations] = supports[:, self.correlations].clip(-limit, limit)
        ends = self._along_axes(supports)
        self.stated = np.zeros((2, self.size), dtype=bool)
        self.stated[:, : self.shared] = np.isfinite(ends)
        self.open_ends = np.full((2, self.size), np.inf) * [[-1], [1]]
        self.open_ends[:, : self.shared] = np.where(self.logged, OPEN_RANGE, 1e8) * [[-1], [1]]
        self.bounds = self.open_ends.copy()
        self.bounds[self.stated] = ends[np.isfinite(ends)]
        self.supports, self.of_noise = supports, of_noise(problem)
        usual = space.extended(space.nominal[:, None])[:, 0]
        self._group_units = np.array(
            [1.0 if e.positive else usual[e.spread] for e in space.effects]
        )
        # The column that each row's slope belongs to, for each effect.
        self._columns = [e.columns.start + problem.rows.members[e.label] for e in space.effects]

    def solved(self, rtol: float, max_steps: int = MOST_STEPS) -> Surface:
        """The same surface, from a solver with other limits."""
        other = copy(self)
        other.problem = with_tolerance(self.problem, rtol, max_steps)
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
        if not self.space.effects:
            cost = -self.problem.log_likelihood(self.to_values(points))
        else:
            cost = np.concatenate([self._marginal_cost(part) for part in self._parts(points)])
        return cost - self.log_priors(points).sum(axis=1) if self.with_priors else cost

    def log_priors(self, points: Floats) -> Floats:
        """Each shared parameter's log prior density; that of its log, under a log family."""
        values = np.clip(self.to_values(points)[:, : self.shared], *self.supports).T
        return np.column_stack(
            [
                prior.log_density(x) + (np.log(x) if prior.family.startswith("log") else 0.0)
                for prior, x in zip(self.space.priors, values, strict=True)
            ]
        )

    def linearise(self, points: Floats, which: Integers | None = None) -> tuple[Floats, Floats]:
        """The gradient of the cost, and Fisher's information as its curvature."""
        with np.errstate(all="ignore"):
            parts = [self._linearised(part) for part in self._parts(points)]
            gradient, curvature = (np.concatenate(x) for x in zip(*parts, strict=True))
            if self.with_priors:
                shared, step = np.arange(self.shared), 1e-4
                inside = np.clip(points, self.bounds[0] + step, self.bounds[1] - step)
                below, here, above = (self.log_priors(inside + x) for x in (-step, 0, step))
                gradient[:, shared] -= (above - below) / (2 * step)
                curvature[:, shared, shared] += np.maximum((2 * here - above - below) / step**2, 0)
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

    def _parts(self, points: Floats) -> list[Floats]:
        cells = len(points) * self.size * self.problem.rows.count
        return np.array_split(points, min(len(points), 1 + cells // CELLS))

    def _features(self, points: Floats) -> Floats:
        """(feature, sample, row): the log-likelihood, the prediction, the width of the noise, and
        for each effect the change in the prediction, in widths, for one unit of its normal.

        A row belongs to one group of an effect, so one solve moves all of its groups at once.
        """
        moved = np.repeat(points[None], 1 + len(self.space.effects), axis=0)
        steps = GROUP_STEP * self._group_units[:, None]
        for index, effect in enumerate(self.space.effects):
            moved[1 + index, :, effect.columns] += steps[index, :, None]
        found = self.problem.moments(self.to_values(moved.reshape(-1, self.size))).swapaxes(1, 2)
        found = found.reshape(3, len(moved), len(points), -1)
        own = found[:, 0]
        slopes = (found[1, 1:] - own[1]) / steps[..., None]
        for members, root in self._roots(points):
            slopes[members] = np.einsum("isr,ijs->jsr", slopes[members], root)
        return np.concatenate([own, np.where(own[2] > 0, slopes / own[2], 0.0)])

    def _spreads(self, points: Floats) -> Floats:
        extended = self.space.extended(self.to_values(points).T)
        return extended[[effect.spread for effect in self.space.effects]]

    def _roots(self, points: Floats) -> list[tuple[list[int], Floats]]:
        """For each label, which effects are its own, and the root of their covariance."""
        space = self.space
        extended = space.extended(self.to_values(points).T)
        return [
            ([i for i, e in enumerate(space.effects) if e.label == label], level.root(extended))
            for label, level in space.levels.items()
        ]

    def _normals(self, points: Floats) -> Floats:
        """The standard normals that the groups' deviations stand for, (sample, group value)."""
        normals = np.empty_like(points.T)
        for level, (_, root) in zip(self.space.levels.values(), self._roots(points), strict=True):
            normals[level.columns] = level.standardise(root, points.T[level.columns])
        return normals[self.shared :].T

    def _group_information(self, loadings: Floats) -> Floats:
        """I + AᵀA, where A holds each row's loading on the standardised value of its groups."""
        count, groups = loadings.shape[1], self.size - self.shared
        first = np.arange(count)[:, None] * groups**2
        matrix = np.tile(np.eye(groups).ravel(), count)
        for rows, left in zip(self._columns, loadings, strict=True):
            for columns, right in zip(self._columns, loadings, strict=True):
                cells = first + (rows - self.shared) * groups + (columns - self.shared)
                matrix += np.bincount(cells.ravel(), (left * right).ravel(), len(matrix))
        return matrix.reshape(count, groups, groups)

    def _marginal_cost(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            features = self._features(points)
            cost = np.linalg.slogdet(self._group_information(features[3:]))[1] / 2
            cost += (self._normals(points) ** 2).sum(axis=1) / 2
        return np.asarray(cost - features[0].sum(axis=1))

    def _linearised(self, points: Floats) -> tuple[Floats, Floats]:
        effects, count, rows = self.space.effects, len(points), np.arange(self.problem.rows.count)
        # Slopes of the groups' loadings are second differences, which need a longer step.
        size = np.abs(self.to_values(points)[:, : self.shared]) / self.unit
        steps = np.where(self.logged, 1.0, np.clip(size, 1e-3, 1.0)) * STEP * (10 if effects else 1)
        steps *= np.where(points[:, : self.shared] + steps > self.bounds[1, : self.shared], -1, 1)
        spreads = self._spreads(points)
        steps = np.hstack([steps, np.tile(10 * STEP * self._group_units, (count, 1))])
        moved = np.repeat(points[:, None], 1 + steps.shape[1], axis=1)
        for index, column in enumerate([*range(self.shared), *(e.columns for e in effects)]):
            moved[:, 1 + index, column].T[...] += steps[:, index]
        features = self._features(moved.reshape(-1, self.size)).reshape(
            -1, *moved.shape[:2], len(rows)
        )
        here = features[:, :, 0]
        slopes = (features[:, :, 1:] - here[:, :, None]) / steps[..., None]

        def scattered(compact: Floats) -> Floats:
            """Slopes by direction as slopes by parameter."""
            if not effects:
                return compact
            full = np.zeros((count, self.size, len(rows)))
            full[:, : self.shared] = compact[:, : self.shared]
            for index, columns in enumerate(self._columns):
                full[:, columns, rows] = compact[:, self.shared + index]
            return full

        width = np.where(here[2] > 0, here[2], np.inf)[:, None]
        location, scale = scattered(slopes[1] / width), slopes[2, :, : self.shared] / width
        curvature = location @ location.swapaxes(1, 2)
        curvature[:, : self.shared, : self.shared] += 2 * scale @ scale.swapaxes(1, 2)
        # A forward difference errs by half the step times the curvature, which a sloppy model
        # would magnify along its flat directions.
        pull = -slopes[0] - steps[..., None] / 2 * (slopes[1] / width) ** 2
        if not effects:
            return pull.sum(axis=2), curvature
        information = self._group_information(np.nan_to_num(here[3:]).clip(-1e6, 1e6))
        covariance = np.linalg.inv(information)
        for index, columns in enumerate(self._columns):
            for other, loading in zip(self._columns, here[3:], strict=True):
                weight = covariance[:, columns - self.shared, other - self.shared] * loading
                pull += weight[:, None] * slopes[3 + index]
        gradient = scattered(pull).sum(axis=2)
        normals = self._normals(moved.reshape(-1, self.size)).reshape(*moved.shape[:2], -1)
        compact = (normals[:, 1:] - normals[:, :1]) / steps[..., None]
        full = np.zeros((count, self.size, normals.shape[2]))
        full[:, : self.shared] = compact[:, : self.shared]
        for index, effect in enumerate(effects):
            for cells in self.space.levels[effect.label].columns - self.shared:
                own = np.arange(self.size)[effect.columns]
                full[:, own, cells] = compact[:, self.shared + index, cells]
        gradient += (full @ normals[:, 0, :, None])[..., 0]
        curvature += full @ full.swapaxes(1, 2)
        for effect, spread in zip(effects, spreads[..., None], strict=True):
            if (at := effect.spread) < self.shared:
                own = np.arange(self.size)[effect.columns] - self.shared
                rate = 1.0 if self.logged[at] else self.unit[at] / spread
                curvature[:, at, at] += ((rate * (1 - covariance[:, own, own])) ** 2).sum(axis=1)
        return gradient, curvature


def of_noise(problem: Problem) -> Booleans:
    """Which columns change only how the data scatter, and not the typical curve."""
    model, space = problem.model, problem.space
    felt = set(model.dynamic_parameters)
    for version in (model, *map(model.under, model.conditions)):
        felt |= version.reach(*(noise.prediction for noise in model.observations.values()))
    quiet = np.zeros(len(space), dtype=bool)
    for condition in (None, *problem.data.conditions):
        for name, column in space.columns(condition).items():
            quiet[column] = name not in felt
    return quiet


def with_tolerance(problem: Problem, rtol: float, max_steps: int = MOST_STEPS) -> Problem:
    """The same problem, from a solver with other limits."""
    other = copy(problem)
    other.rtol = rtol
    return other.limited(max_steps)
