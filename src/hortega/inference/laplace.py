"""Random effects integrated out by Laplace's method, with Fisher's information as the curvature.

The groups' deviations are d = Lz for standard normals z. If A'A is the data's Fisher
information on z, with a row of A for each score of each value, then minus the log-likelihood is

    -log p(data | d) + z'z/2 + log det(I + A'A)/2

at the d for which that is least. A holds first derivatives, so its slopes are second ones.
"""

from itertools import product

import numpy as np

from hortega.core import triangular
from hortega.core.arrays import Floats
from hortega.core.arrow import Arrow
from hortega.likelihood.problem import Problem


class LaplaceApproximation:
    """At values (sample, parameter), whose groups' deviations are those of `coordinates`.

    Args:
        arrow: The layout of the curvature. No row of the data may touch two of its blocks.
    """

    def __init__(self, problem: Problem, arrow: Arrow, values: Floats, coordinates: Floats) -> None:
        self.problem, self.arrow, self.values, space = problem, arrow, values, problem.space
        self._groups = arrow.without(space.shared)
        self._members = problem.members - space.shared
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
        volume = self._groups.log_determinant(self._precision(standardised))
        fit = self.problem.log_likelihood(self.values)
        return np.asarray((volume + (self._normals**2).sum(axis=0)) / 2 - fit)

    def linearise(self) -> tuple[Floats, Floats]:
        """The cost's gradient in the space's coordinates, and its curvature."""
        problem, space, arrow = self.problem, self.problem.space, self.arrow
        rows = problem.scores(self.values)
        curvature = arrow.gram(rows.scores, problem.members)
        loadings, bends = problem.loadings(self.values, slopes=True)
        standardised = np.nan_to_num(self._standardised(loadings)).clip(-1e6, 1e6)
        covariance = self._groups.inverse(self._precision(standardised))
        # The slope of the determinant's term in each entry of A.
        weights = np.zeros_like(standardised)
        for (i, own), (j, other) in product(enumerate(self._members), repeat=2):
            weights[i] += covariance[:, self._groups.cells(own, other), None] * standardised[j]
        on_loadings = np.einsum("ijs,jsrk->isrk", self._root, weights)
        pull = np.einsum("isrk,isrck->src", on_loadings, bends)
        gradient = arrow.totals(pull - rows.slopes, problem.members)

        for label, level in space.levels.items():
            own, normals = self._effects[label], self._normals[level.columns]
            root = self._root[np.ix_(own, own)]
            # The slopes of z: (channel, effect, group, sample).
            moves = np.zeros((space.shared + len(own), *normals.shape))
            inverse = triangular.solve(root, np.eye(len(own))[..., None])
            moves[space.shared :] = inverse.swapaxes(0, 1)[:, :, None]
            in_root = np.einsum("isrk,jsrk->ijs", loadings[own], weights[own])
            for row, slope in level.root_slopes(self._extended):
                if row < space.shared:
                    moves[row] -= triangular.solve(root, triangular.multiply(slope, normals))
                    gradient[:, row] += (in_root * slope).sum(axis=(0, 1))
            gradient += arrow.totals((moves * normals).sum(axis=1).T, level.columns)
            curvature += arrow.gram(moves.transpose(3, 2, 0, 1), level.columns)
        for effect in (effect for effect in space.effects if effect.spread < space.shared):
            own = np.arange(len(space))[effect.columns] - space.shared
            learnt = ((1 - covariance[:, self._groups.diagonal[own]]) ** 2).sum(axis=1)
            curvature[:, arrow.diagonal[effect.spread]] += (
                learnt / self.values[:, effect.spread] ** 2
            )
        return gradient, curvature

    def _standardised(self, loadings: Floats) -> Floats:
        """A, as (effect, sample, row, score), from the loadings on the deviations."""
        return np.asarray(np.einsum("isrk,ijs->jsrk", loadings, self._root))

    def _precision(self, standardised: Floats) -> Floats:
        """I + A'A."""
        matrix = self._groups.gram(standardised.transpose(1, 2, 0, 3), self._members)
        matrix[:, self._groups.diagonal] += 1
        return matrix
