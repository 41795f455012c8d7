"""The steps that a quadratic model of a cost proposes, for several dampings at once."""

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.arrow import Arrow

# A parameter is held at an edge by a spring this much stiffer than the curvature.
HOLD = 1e6
# An acceleration longer than this share of its step shows that the expansion has failed.
MOST_ACCELERATION = 0.5


class LocalModel:
    """One model for each of k problems. Dampings are (k, step), and steps (k, step, parameter).

    Args:
        pairs: Recent strides with their changes of gradient, (k, pair, 2, parameter), newest first.
        weights: What a damping of one adds to the curvature. Zero holds a parameter still.
        least, most: The box that a step must stay in.
    """

    def __init__(
        self,
        arrow: Arrow,
        gradient: Floats,
        curvature: Floats,
        pairs: Floats,
        weights: Floats,
        least: Floats,
        most: Floats,
    ) -> None:
        units = np.where(weights > 1e-300, 1 / np.sqrt(weights), 0.0)
        self._arrow, self._matrix = arrow, arrow.scaled(curvature, units)[:, None]
        self._units, self._pull = units[:, None], -(gradient * units)[:, None]
        self._box = least[:, None], most[:, None]
        pairs = pairs[:, pairs[:, :, 0].any(axis=(0, 2))].swapaxes(0, 1)
        self._strides = np.where(self._units > 0, pairs[:, :, :1] / self._units, 0.0)
        self._changes = pairs[:, :, 1:] * self._units
        self._curves_up = np.vecdot(self._strides, self._changes) > 0

    def steps(
        self, damping: Floats, secant: Booleans | bool = True
    ) -> tuple[Floats, Floats, Booleans]:
        """The steps, the gain that each promises with no box, and the parameters that it held.

        One that would leave the box is held at its edge, and the others make up for that.

        Args:
            secant: Which of the steps use the pairs.
        """
        shifts = damping[..., None]
        steps = self._solve(shifts, self._pull, secant)
        promise = np.vecdot(steps, self._pull + shifts * steps) / 2
        steps *= self._units
        inside = np.minimum(np.maximum(steps, self._box[0]), self._box[1])
        if not (held := inside != steps).any():
            return steps, promise, held
        springs = np.where(held, HOLD * inside / self._units, 0.0)
        moved = self._solve(shifts + HOLD * held, self._pull + springs, secant) * self._units
        return np.where(held, inside, moved).clip(*self._box), promise, held

    def accelerated(self, steps: Floats, bends: Floats, damping: Floats, held: Booleans) -> Floats:
        """With the geodesic acceleration that undoes their `bends` (Transtrum and Sethna 2012)."""
        more = self._solve(damping[..., None] + HOLD * held, -bends * self._units, False)
        more *= self._units * ~held
        sound = np.vecdot(more, more) < MOST_ACCELERATION**2 * np.vecdot(steps, steps)
        return np.where(sound[..., None], steps + more, steps)

    def _solve(self, shifts: Floats, pull: Floats, secant: Booleans | bool) -> Floats:
        """By the two loops of limited-memory BFGS (Nocedal 1980), about the model's own matrix."""
        if secant is False or not self._strides.size:
            return self._arrow.solve(self._matrix, shifts, pull)
        strides, shares = self._strides, []
        changes = self._changes + shifts * strides
        weights = np.where(self._curves_up & secant, 1 / np.vecdot(strides, changes), 0.0)
        terms = list(zip(strides, changes, weights, strict=True))
        for stride, change, weight in terms:
            shares.append(weight * np.vecdot(stride, pull))
            pull = pull - shares[-1][..., None] * change
        steps = self._arrow.solve(self._matrix, shifts, pull)
        for stride, change, weight in reversed(terms):
            steps += (shares.pop() - weight * np.vecdot(change, steps))[..., None] * stride
        return steps
