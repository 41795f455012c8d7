"""Moving the typical values, spreads and correlations while every group's values stay.

The likelihood does not change, so this needs no solve. Taking turns with moves of the residuals
is the interweaving of Yu and Meng (2011).
"""

from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.engine.elementwise import apply, pull_back
from hortega.sampling import gaussians, tuning
from hortega.sampling.density import Hierarchy
from hortega.sampling.hamiltonian import Hamiltonian
from hortega.sampling.whitening import Whitening


class CentredMove:
    """Hamiltonian moves, in the metric of the gradients at some coordinates (coordinate, draw)."""

    def __init__(self, density: Hierarchy, coordinates: Floats) -> None:
        self._density, self._levels = density, [*density.nested, *density.crossed]
        points, rows = density.shared_points(coordinates[: density.shared]), density.centred
        gradients, effective = self._gradient(coordinates, points)[rows], points.shape[1]
        whitening = Whitening(points[rows], gradients, np.arange(len(rows)), effective, 0.0)
        self._motion = Hamiltonian(whitening, tuning.CENTRED_ANGLE, tuning.CENTRED_STEP, rows)

    def propose(self, coordinates: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """New coordinates, and the log of their Metropolis ratio."""
        points = self._density.shared_points(coordinates[: self._density.shared])
        ends, ratio = self._motion.propose(points, partial(self._gradient, coordinates), rng)
        moved, after = self._log_density(ends, coordinates)
        return moved, ratio + after - self._log_density(points, coordinates)[1]

    def _moved(self, values: Floats, coordinates: Floats) -> Floats:
        """The coordinates with other shared values, and the same values in the groups."""
        density, moved = self._density, coordinates.copy()
        moved[density.centred] = values[density.centred]
        old, new = coordinates[: density.shared], moved[: density.shared]
        shifts = np.where(density.logged[:, None], np.log(new / old), new - old)
        own, typical = density.absorbing
        moved[own] -= shifts[typical]
        return moved

    def _log_density(self, points: Floats, coordinates: Floats) -> tuple[Floats, Floats]:
        values, total = self._density.shared_values(points)
        moved = self._moved(values, coordinates)
        for level in self._levels:
            inputs = values[level.scatter, None], moved[level.columns]
            total += apply(gaussians.log_prior, level.shape, *inputs)[0][0].sum(axis=0)
        return moved, total

    def _gradient(self, coordinates: Floats, points: Floats) -> Floats:
        density, shared = self._density, self._density.shared
        values, stretch, prior = density.shared_slopes(points)
        moved, slopes = self._moved(values, coordinates), np.zeros(coordinates.shape)
        in_values = np.zeros(values.shape)
        for level in self._levels:
            inputs = values[level.scatter, None], moved[level.columns]
            found = pull_back(gaussians.log_prior, level.shape, inputs, [np.ones((1, 1, 1))])
            np.add.at(in_values, level.scatter, found[0][:, 0])
            slopes[level.columns] = found[1]
        own, typical = density.absorbing
        against = (typical == np.arange(shared)[:, None]) @ slopes[own]
        in_values[:shared] -= against / np.where(density.logged[:, None], values[:shared], 1.0)
        return np.asarray(prior + stretch * in_values[:shared])
