"""Coordinates in which a hierarchical posterior is nearly a product.

Each group's likelihood is approximated by a Gaussian, whose centre follows the shared parameters
and whose width follows the noise. Times the group's prior, that gives an approximate conditional
posterior, and the group's coordinates are its standardised residuals from it. They are the
centred parametrisation where the group's data are strong and the non-centred one where they are
weak. The change of variables is exact: a poor approximation only slows the chains.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from hortega.core.arrays import Floats
from hortega.likelihood.problem import Problem
from hortega.sampling.bends import Bends
from hortega.sampling.targets import State, Tally, Target

STEP = 3e-4
LINEARISED_AT = 24  # points of the population


class Grouped(Target):
    """A posterior with a term for each group of the label that has the most groups.

    Points hold the outer coordinates (the shared parameters, then the effects of any other
    labels), and then the residuals by effect and group.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.space = space = problem.space
        label = max(space.effects, key=lambda effect: len(effect.groups)).label
        self.level = level = space.levels[label]
        self.effects, self.inner = level.effects, level.columns
        self.others = np.setdiff1d(np.arange(self.size), self.inner)
        self.outer, (depth, self.groups) = len(self.others), self.inner.shape
        self.overhead *= 2
        members = problem.rows.members[label]
        self._order = np.argsort(members, kind="stable")
        self._firsts = np.searchsorted(members[self._order], np.arange(self.groups))
        self._origin = np.zeros((self.outer, 1))
        self._precision = np.zeros((depth, depth, self.groups, 1))
        self._centre = np.zeros((depth, self.groups, 1))
        self._pull = np.zeros((depth, self.groups, 1))
        self._coupling = np.zeros((depth, self.groups, self.outer))
        self._stretch = np.zeros((self.groups, self.outer))
        self._bends: Bends | None = None

    def evaluate(self, points: Floats, tally: Tally) -> State:
        outer, shared = points[: self.outer], self.space.shared
        values, base = self.space.shared_values(outer[:shared])
        root, mean, prior = self._frame(outer, values)
        residuals, stretch = points[self.outer :].reshape(mean.shape), np.zeros(1)
        if self._bends:
            residuals, stretch = self._bends.raw(residuals, outer)
        deviations = mean + residuals
        for i in reversed(range(len(root))):
            deviations[i] -= sum(root[j][i] * deviations[j] for j in range(i + 1, len(root)))
            deviations[i] /= root[i][i]
        free = np.empty_like(points)
        free[self.others], free[self.inner] = (
            outer,
            (standard := self.level.standardise(prior, deviations)),
        )
        values = self.space.with_groups(values, free)
        pointwise, failed = self.problem.evaluate_rows(values.T)
        self.count(values, failed & (base > -np.inf), tally)
        terms = self._by_group(pointwise) + stretch
        for i, z in enumerate(standard):
            terms -= 0.5 * z * z + np.log(root[i][i] * prior[i, i])
        base -= 0.5 * (outer[shared:] ** 2).sum(axis=0)
        return State(points, values, base, np.where(terms < np.inf, terms, -np.inf))

    def locate(self, values: Floats) -> Floats:
        free = super().locate(values)
        root, mean, prior = self._frame(free[self.others], values)
        deviations, depth = self.level.scatter(prior, free[self.inner]), len(root)
        residuals = -mean
        for i in range(depth):
            residuals[i] += sum(root[j][i] * deviations[j] for j in range(i, depth))
        if self._bends:
            residuals = self._bends.standardised(residuals, free[self.others])
        return np.concatenate([free[self.others], *residuals])

    def refitted(
        self, state: State, tally: Tally, trail: State | None, effective: float
    ) -> Grouped:
        """Linearise about the population, and correct by a trail of `effective` draws, if any."""
        fitted = self._linearised(state, tally)
        if trail is not None:
            outer, raw = np.split(fitted.locate(trail.values), [self.outer])
            fitted._bends = Bends(
                raw.reshape(*self.inner.shape, -1), outer, fitted._coupling, effective
            )
        return fitted

    def _linearised(self, state: State, tally: Tally) -> Grouped:
        """Average the Gauss-Newton approximation of each group's likelihood over the population."""
        state = state[np.linspace(0, len(state) - 1, LINEARISED_AT).astype(np.int64)]
        outer, depth = state.points[: self.outer], len(self.effects)
        axes = np.array([effect.axis(state.values[effect.columns]) for effect in self.effects])
        spreads = self.space.extended(state.values)[[effect.spread for effect in self.effects]]
        steps = STEP * np.concatenate([self.space.scales[self.others], spreads.mean(axis=1)])
        free = np.zeros((self.size, 1 + len(steps), len(state)))
        free[self.others] = outer[:, None]
        free[self.others, 1 + np.arange(self.outer)] += steps[: self.outer, None]
        values = self.space.to_values(free.reshape(self.size, -1).T).T.reshape(free.shape)
        for i, effect in enumerate(self.effects, self.outer):
            values[effect.columns] = state.values[effect.columns, None]
            values[effect.columns, 1 + i] = effect.apply(state.values[effect.columns], steps[i])
        gradient, shift, stretch = self.slopes(values, steps[:, None], tally)

        information = np.array(
            [
                self._by_group(shift * shift[:, [i]] + 2 * stretch * stretch[:, [i]])
                for i in range(self.outer, self.outer + depth)
            ]
        )  # (effect, group, direction, point)
        importance = (shift[:, self.outer :] ** 2).sum(axis=1, keepdims=True) + 1e-100
        stretches = self._by_group(stretch[:, : self.outer] * importance)
        fitted = copy(self)
        fitted._bends = None
        fitted._origin = outer.mean(axis=1, keepdims=True)
        fitted._centre = axes.mean(axis=2, keepdims=True)
        fitted._stretch = (stretches / self._by_group(importance)).mean(axis=2)
        sharpness = fitted._sharpness(outer - fitted._origin)
        information = (information / sharpness[:, None]).mean(axis=3)
        fitted._coupling = information[..., : self.outer]
        fitted._precision = information[..., self.outer :].swapaxes(1, 2)[..., None]
        pull = self._by_group(gradient[:, self.outer :]).swapaxes(0, 1) / sharpness
        fitted._pull = np.where(np.isfinite(pull), pull, 0.0).mean(axis=2, keepdims=True)
        return fitted

    def _by_group(self, rows: Floats) -> Floats:
        return np.add.reduceat(rows[self._order], self._firsts, axis=0)

    def _sharpness(self, offsets: Floats) -> Floats:
        """How many times more precise each group's data are than at the origin."""
        return np.asarray(np.exp(-2 * np.minimum(np.maximum(self._stretch @ offsets, -10), 10)))

    def _frame(self, outer: Floats, values: Floats) -> tuple[list[list[Floats]], Floats, Floats]:
        """For the groups' deviations: L with LLᵀ their precision, Lᵀ mean, and the prior's root."""
        extended, offsets = self.space.extended(values), outer - self._origin
        typical = np.array([effect.axis(extended[effect.typical]) for effect in self.effects])
        prior = self.level.root(extended)
        inverse = self.level.standardise(prior, np.eye(len(prior))[..., None])
        precision = (inverse[:, :, None] * inverse[:, None]).sum(axis=0)
        sharpness = self._sharpness(offsets)
        pull = self._pull - self._coupling @ offsets
        mean = sharpness * (pull - (self._precision * (typical - self._centre)).sum(axis=1))
        # Cholesky and forward substitution by hand: the matrices are tiny, and there are many.
        root: list[list[Floats]] = []
        for i in range(len(self.effects)):
            row: list[Floats] = []
            root.append(row)
            for j in range(i + 1):
                entry = sharpness * self._precision[i, j] + precision[i, j]
                entry = entry - sum(row[k] * root[j][k] for k in range(j))
                row.append(entry / root[j][j] if j < i else np.sqrt(abs(entry)))
            mean[i] = (mean[i] - sum(row[j] * mean[j] for j in range(i))) / row[i]
        return root, mean, prior
