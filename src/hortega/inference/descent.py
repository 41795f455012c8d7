"""Going downhill on a surface, from many starts at once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.least_squares import minimise
from hortega.inference.surface import Surface
from hortega.likelihood.problem import Scores

LONGEST_STEP = 2.0
COLD_DAMPING, WARM_DAMPING = 1e-2, 1e-5
SLOW_GAIN = 2.0  # for each block of groups
MOST_CELLS = 2**23  # of curvatures and slopes, for the starts that advance together


class Ends(NamedTuple):
    """Where some starts ended, the costs there, whether each came to rest, and after how long."""

    points: Floats
    costs: Floats
    converged: Booleans
    rounds: Integers

    @classmethod
    def joined(cls, parts: Iterable[Ends]) -> Ends:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def descend(
    surface: Surface,
    starts: Floats,
    *,
    warm: bool = True,
    free: ArrayLike = True,
    springs: ArrayLike = 0.0,
    anchors: ArrayLike = 0.0,
    **options: Any,
) -> Ends:
    """The further options are those of `minimise`.

    Args:
        warm: Whether the starts are near their minima already.
        springs: For each parameter, the curvature of a further cost that pulls it to its anchor.
    """
    arrow, ends = surface.arrow, []
    free, springs, anchors = (np.broadcast_to(x, starts.shape) for x in (free, springs, anchors))
    usual = {
        "lower": surface.bounds[0],
        "upper": surface.bounds[1],
        "tolerance": 0.0,
        "absolute": 1e-6,
        "first_damping": WARM_DAMPING if warm else COLD_DAMPING,
        "secant": SLOW_GAIN * max(1, len(arrow.own)),
        "longest": np.where(np.arange(surface.size) < surface.shared, LONGEST_STEP, np.inf),
    }
    # Only then is each residual a function of its own prediction alone.
    is_plain = not surface.space.effects and surface.problem.evaluator.previous.max() < 0
    together = max(1, MOST_CELLS // (arrow.length + surface.shared * len(surface.problem.data)))
    for first in range(0, len(starts), together):
        part = slice(first, first + together)
        walk = _Walk(surface, springs[part], anchors[part])
        found = minimise(
            walk.cost,
            walk.linearise,
            starts[part],
            free=free[part],
            arrow=arrow,
            bend=walk.bend if is_plain else None,
            **usual | options,
        )
        ends.append(Ends(found.points, found.costs, found.converged, found.rounds))
    return Ends.joined(ends)


class _Walk:
    """The surface with springs, which keeps each start's rows from where it was last linearised."""

    def __init__(self, surface: Surface, springs: Floats, anchors: Floats) -> None:
        self.surface, self.springs, self.anchors = surface, springs, anchors
        self.points, shape = np.zeros(anchors.shape), (len(anchors), len(surface.problem.data))
        self.predictions, self.widths = np.zeros((2, *shape))
        self.slopes = np.zeros((*shape, surface.shared))

    def cost(self, points: Floats, which: Integers) -> Floats:
        strain = np.vecdot(self.springs[which], (points - self.anchors[which]) ** 2) / 2
        return np.asarray(self.surface.cost(points) + strain)

    def linearise(self, points: Floats, which: Integers) -> tuple[Floats, Floats]:
        def keep(part: Integers, rows: Scores) -> None:
            own = which[part]
            self.points[own], self.slopes[own] = points[part], rows.scores[..., 0]
            self.predictions[own], self.widths[own] = rows.predictions, rows.widths

        gradient, curvature = self.surface.linearise(points, keep)
        curvature[:, self.surface.arrow.diagonal] += self.springs[which]
        return gradient + self.springs[which] * (points - self.anchors[which]), curvature

    def bend(self, steps: Floats, which: Integers) -> Floats:
        """The residuals are the predictions in units of the noise's present width."""
        surface, here = self.surface, self.points[which]
        values = surface.to_values((here[:, None] + steps).reshape(-1, surface.size))
        predicted = surface.problem.predict(values).reshape(*steps.shape[:2], -1)
        slopes = self.slopes[which] * surface.stretch(surface.to_values(here))[:, None]
        moved = (predicted - self.predictions[which, None]) / self.widths[which, None]
        missed = moved - steps @ slopes.swapaxes(1, 2)
        return np.asarray(np.where(np.isfinite(missed), missed, 0.0) @ slopes)
