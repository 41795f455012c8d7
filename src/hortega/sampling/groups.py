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

from hortega.core import triangular
from hortega.core.arrays import Floats
from hortega.sampling.bends import Bends
from hortega.sampling.density import Hierarchy
from hortega.sampling.targets import State, Tally, Target

LINEARISED_AT = 24  # points of the population


class Grouped(Target):
    """A posterior with a term for each group of the label that has the most groups.

    Points hold the outer coordinates (the shared parameters, then the effects of any other
    labels), and then the residuals by effect and group.
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__(hierarchy)
        self.hierarchy, self.inner, self.others = hierarchy, hierarchy.inner, hierarchy.outer
        self.outer, (depth, self.groups) = len(self.others), self.inner.shape
        self.overhead *= 2
        self._origin = np.zeros((self.outer, 1))
        self._precision = np.zeros((depth, depth, self.groups, 1))
        self._centre = np.zeros((depth, self.groups, 1))
        self._pull = np.zeros((depth, self.groups, 1))
        self._coupling = np.zeros((depth, self.groups, self.outer))
        self._stretch = np.zeros((self.groups, self.outer))
        self._bends: Bends | None = None

    def evaluate(self, points: Floats, tally: Tally) -> State:
        outer, shared = points[: self.outer], self.hierarchy.shared
        values, base = self.hierarchy.shared_values(outer[:shared])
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
            (standard := triangular.solve(prior, deviations)),
        )
        values = self.hierarchy.with_groups(values, free)
        terms, failed = self.hierarchy.by_group(values)
        self.count(values, failed & (base > -np.inf), tally)
        terms += stretch
        for i, z in enumerate(standard):
            terms -= 0.5 * z * z + np.log(root[i][i] * prior[i, i])
        base -= 0.5 * (outer[shared:] ** 2).sum(axis=0)
        return State(points, values, base, np.where(terms < np.inf, terms, -np.inf))

    def locate(self, values: Floats) -> Floats:
        free = super().locate(values)
        root, mean, prior = self._frame(free[self.others], values)
        deviations, depth = triangular.multiply(prior, free[self.inner]), len(root)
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
        outer, axes = state.points[: self.outer], self.hierarchy.on_axes(state.values)
        gradient, information, stretch = self.hierarchy.group_information(state.values)
        self.count_slopes(state.values, information.shape[2], tally)
        fitted = copy(self)
        fitted._bends = None
        fitted._origin = outer.mean(axis=1, keepdims=True)
        fitted._centre = axes.mean(axis=2, keepdims=True)
        fitted._stretch = stretch.mean(axis=2)
        sharpness = fitted._sharpness(outer - fitted._origin)
        information = (information / sharpness[:, None]).mean(axis=3)
        fitted._coupling = information[..., : self.outer]
        fitted._precision = information[..., self.outer :].swapaxes(1, 2)[..., None]
        pull = gradient / sharpness
        fitted._pull = np.where(np.isfinite(pull), pull, 0.0).mean(axis=2, keepdims=True)
        return fitted

    def _sharpness(self, offsets: Floats) -> Floats:
        """How many times more precise each group's data are than at the origin."""
        return np.asarray(np.exp(-2 * np.minimum(np.maximum(self._stretch @ offsets, -10), 10)))

    def _frame(self, outer: Floats, values: Floats) -> tuple[list[list[Floats]], Floats, Floats]:
        """For the groups' deviations: L with LLᵀ their precision, Lᵀ mean, and the prior's root."""
        (typical, prior), offsets = self.hierarchy.group_prior(values), outer - self._origin
        inverse = triangular.solve(prior, np.eye(len(prior))[..., None])
        precision = (inverse[:, :, None] * inverse[:, None]).sum(axis=0)
        sharpness = self._sharpness(offsets)
        pull = self._pull - self._coupling @ offsets
        mean = sharpness * (pull - (self._precision * (typical - self._centre)).sum(axis=1))
        # Cholesky and forward substitution by hand: the matrices are tiny, and there are many.
        root: list[list[Floats]] = []
        for i in range(len(prior)):
            row: list[Floats] = []
            root.append(row)
            for j in range(i + 1):
                entry = sharpness * self._precision[i, j] + precision[i, j]
                entry = entry - sum(row[k] * root[j][k] for k in range(j))
                row.append(entry / root[j][j] if j < i else np.sqrt(abs(entry)))
            mean[i] = (mean[i] - sum(row[j] * mean[j] for j in range(i))) / row[i]
        return root, mean, prior
