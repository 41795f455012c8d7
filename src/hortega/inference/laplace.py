"""Random effects integrated out by Laplace's method, with Fisher's information as the curvature.

The groups' deviations are d = Lz for standard normals z. If A'A is the data's Fisher
information on z, with a row of A for each score of each value, then minus the log-likelihood is

    -log p(data | d) + z'z/2 + log det(I + A'A)/2

at the d for which that is least. A holds first derivatives, so its slopes are second ones.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from hortega.core import triangular
from hortega.core.arrays import Floats
from hortega.likelihood.densities import LOG_LIKELIHOOD, SCORES
from hortega.likelihood.evaluation import ROWS, Query
from hortega.likelihood.problem import Problem


class LaplaceApproximation:
    """At values (sample, parameter), whose groups' deviations are those of `coordinates`."""

    def __init__(self, problem: Problem, values: Floats, coordinates: Floats) -> None:
        self.problem, self.values, space = problem, values, problem.space
        self._groups, self._members = len(space) - space.shared, problem.members - space.shared
        self._extended, count = space.extended(values.T), len(space.effects)
        # L for all effects, which is zero between labels.
        self._root, self._normals = np.zeros((count, count, len(values))), np.zeros(values.T.shape)
        self._effects = {}
        for label, level in space.levels.items():
            own = self._effects[label] = space.channels[level.columns[:, 0]] - space.shared
            self._root[np.ix_(own, own)] = root = level.root(self._extended)
            self._normals[level.columns] = triangular.solve(root, coordinates.T[level.columns])

    def cost(self) -> Floats:
        standardised = self._standardised(self.problem.loadings(self.values)[0])
        volume = np.linalg.slogdet(self._precision(standardised))[1]
        fit = self.problem.log_likelihood(self.values)
        return np.asarray((volume + (self._normals**2).sum(axis=0)) / 2 - fit)

    def linearise(self) -> tuple[Floats, Floats]:
        """The cost's gradient in the space's coordinates, and its curvature."""
        problem, space = self.problem, self.problem.space
        _, slopes, failed = problem.answer(Query((), (LOG_LIKELIHOOD, *SCORES), ROWS), self.values)
        loadings, bends = problem.loadings(self.values, slopes=True)
        standardised = np.nan_to_num(self._standardised(loadings)).clip(-1e6, 1e6)
        covariance = np.linalg.inv(self._precision(standardised))
        # The slope of the determinant's term in each entry of A.
        weights = np.zeros_like(standardised)
        for (i, own), (j, other) in product(enumerate(self._members), repeat=2):
            weights[i] += covariance[:, own, other, None] * standardised[j]
        pull = np.einsum("ijs,jsrk,isrck->src", self._root, weights, bends, optimize=True)
        gradient = problem.spread(pull - slopes[..., 0]).sum(axis=1)
        gradient[failed] = np.nan

        moves = np.zeros((len(space), len(space), len(self.values)))  # of z, in each coordinate
        curvature = problem.fisher(slopes[..., 1:])
        for label, level in space.levels.items():
            own, columns = self._effects[label], level.columns
            root = self._root[np.ix_(own, own)]
            inverse = triangular.solve(root, np.eye(len(own))[..., None])
            moves[columns[:, None], columns] = inverse[:, :, None]
            in_root = np.einsum("isrk,jsrk->ijs", loadings[own], weights[own])
            for row, slope in level.root_slopes(self._extended):
                if row < space.shared:
                    moved = triangular.multiply(slope, self._normals[columns])
                    moves[columns, row] -= triangular.solve(root, moved)
                    gradient[:, row] += (in_root * slope).sum(axis=(0, 1))
        moves = moves[space.shared :].T
        gradient += (moves @ self._normals[space.shared :].T[..., None])[..., 0]
        curvature += moves @ moves.swapaxes(1, 2)
        for effect in (effect for effect in space.effects if effect.spread < space.shared):
            own = np.arange(len(space))[effect.columns] - space.shared
            learnt = ((1 - covariance[:, own, own]) ** 2).sum(axis=1)
            curvature[:, effect.spread, effect.spread] += (
                learnt / self.values[:, effect.spread] ** 2
            )
        return gradient, curvature

    def _standardised(self, loadings: Floats) -> Floats:
        """A, as (effect, sample, row, score), from the loadings on the deviations."""
        return np.asarray(np.einsum("isrk,ijs->jsrk", loadings, self._root))

    def _precision(self, standardised: Floats) -> Floats:
        """I + A'A."""
        count, groups = len(self.values), self._groups
        first = np.arange(count)[:, None] * groups**2
        matrix = np.tile(np.eye(groups).ravel(), count)
        for (rows, left), (columns, right) in product(
            zip(self._members, standardised, strict=True), repeat=2
        ):
            cells = first + rows * groups + columns
            matrix += np.bincount(cells.ravel(), (left * right).sum(axis=2).ravel(), len(matrix))
        return matrix.reshape(count, groups, groups)
