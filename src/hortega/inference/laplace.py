"""Random effects integrated out by Laplace's method, with Fisher's information as the curvature.

The groups' deviations are d = Lz for standard normals z. If A holds the change of each row's
prediction, in widths of its noise, for one unit of each z, then minus the log-likelihood is

    -log p(data | d) + z'z/2 + log det(I + A'A)/2

at the d for which that is least. A holds first derivatives, so its slopes are second ones.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from hortega.core import triangular
from hortega.core.arrays import Floats
from hortega.likelihood.densities import LOG_LIKELIHOOD, SCORES, WIDTH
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
        rows = self.problem.answer(Query((LOG_LIKELIHOOD, WIDTH), by=ROWS), self.values).values
        loadings = self.problem.loadings(self.values)[0] * _inverse(rows[:, 1].T)
        volume = np.linalg.slogdet(self._precision(self._standardised(loadings)))[1]
        return np.asarray((volume + (self._normals**2).sum(axis=0)) / 2 - rows[:, 0].sum(axis=0))

    def linearise(self) -> tuple[Floats, Floats]:
        """The cost's gradient in the space's coordinates, and its curvature."""
        problem, space = self.problem, self.problem.space
        query = Query((WIDTH,), (LOG_LIKELIHOOD, WIDTH, *SCORES), ROWS)
        widths, slopes, failed = problem.answer(query, self.values)
        sharpness = _inverse(widths[:, 0].T)
        loadings, bends = problem.loadings(self.values, slopes=True)
        loadings = loadings * sharpness
        standardised = np.nan_to_num(self._standardised(loadings)).clip(-1e6, 1e6)
        covariance = np.linalg.inv(self._precision(standardised))
        # The slope of the determinant's term in each entry of A.
        weights = np.zeros_like(standardised)
        for (i, own), (j, other) in product(enumerate(self._members), repeat=2):
            weights[i] += covariance[:, own, other] * standardised[j]
        widening = np.where(sharpness[..., None] > 0, slopes[..., 1], 0.0)
        changes = (bends - loadings[..., None] * widening) * sharpness[..., None]
        pull = np.einsum("ijs,jsr,isrc->src", self._root, weights, changes, optimize=True)
        gradient = problem.spread(pull - slopes[..., 0]).sum(axis=1)
        gradient[failed] = np.nan

        moves = np.zeros((len(space), len(space), len(self.values)))  # of z, in each coordinate
        curvature = problem.fisher(slopes[..., 2:])
        for label, level in space.levels.items():
            own, columns = self._effects[label], level.columns
            root = self._root[np.ix_(own, own)]
            inverse = triangular.solve(root, np.eye(len(own))[..., None])
            moves[columns[:, None], columns] = inverse[:, :, None]
            in_root = np.einsum("isr,jsr->ijs", loadings[own], weights[own])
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
        """A, as (effect, sample, row), from the loadings on the deviations."""
        return np.asarray(np.einsum("isr,ijs->jsr", loadings, self._root))

    def _precision(self, standardised: Floats) -> Floats:
        """I + A'A."""
        count, groups = len(self.values), self._groups
        first = np.arange(count)[:, None] * groups**2
        matrix = np.tile(np.eye(groups).ravel(), count)
        for (rows, left), (columns, right) in product(
            zip(self._members, standardised, strict=True), repeat=2
        ):
            cells = first + rows * groups + columns
            matrix += np.bincount(cells.ravel(), (left * right).ravel(), len(matrix))
        return matrix.reshape(count, groups, groups)


def _inverse(widths: Floats) -> Floats:
    """A prediction of zero can be known without error, and then tells nothing."""
    return np.where(widths > 0, 1 / widths, 0.0)
