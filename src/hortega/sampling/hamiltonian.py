"""Hamiltonian Monte Carlo with many chains in step.

A trajectory begins and ends with motion, so its gradients are all its own, and they need not be
accurate: the density alone decides whether it is accepted.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning
from hortega.sampling.whitening import Whitening

Gradient = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Hamiltonian:
    """Trajectories of a `duration`, in steps of about `step`, in the coordinates of a whitening.

    Attributes:
        rows: The coordinates that move given the others, or None for all. When all move, the
            motion under a standard normal is solved exactly, and only the rest is integrated
            (Shahbaba et al. 2014). That allows longer steps than leapfrogs do.
    """

    whitening: Whitening
    duration: float
    step: float
    rows: Integers | None = None
    most: int = tuning.MOST_LEAPFROGS

    @property
    def leapfrogs(self) -> int:
        return min(math.ceil(self.duration / self.step - 0.3) or 1, self.most)

    def propose(
        self, points: Floats, gradient: Gradient, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Where trajectories end, and what to add to the log of their Metropolis ratio."""
        points, rows = points.copy(), slice(None) if self.rows is None else self.rows
        steps = np.where(rng.random(points.shape[1]) < tuning.SHORT_STEPS, tuning.SHORTENING, 1.0)
        steps *= min(self.duration / self.leapfrogs, 1.2 * self.step)

        def along_rows(moved: Floats) -> Floats:
            points[rows] = moved
            return gradient(points)[rows]

        start, before = self.whitening.white(points[rows])
        force = partial(self.whitening.gradient, of_points=along_rows)
        end, lost = integrate(start, force, steps, self.leapfrogs, rng, turning=self.rows is None)
        points[rows], after = self.whitening.points(end)
        return points, lost + after - before


def integrate(
    position: Floats,
    gradient: Gradient,
    steps: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    turning: bool,
) -> tuple[Floats, Floats]:
    """Where `count` steps end from a fresh momentum, and the kinetic energy lost on the way."""
    # The position and the momentum are one complex number, which the exact motion turns.
    phase = position + 1j * rng.standard_normal(position.shape)
    before, half = (phase.imag**2).sum(axis=0), np.exp(-0.5j * steps)
    for index in range(count + 1):
        share = 1 if 0 < index < count else 0.5
        if turning:
            phase *= half * half if share == 1 else half
        else:
            phase.real += share * steps * phase.imag
        if index < count:
            force = gradient(phase.real) + phase.real if turning else gradient(phase.real)
            # Where a solve fails, the trajectory coasts.
            phase.imag += steps * np.where(np.abs(force) < 1e100, force, 0.0)
    return phase.real, (before - (phase.imag**2).sum(axis=0)) / 2
