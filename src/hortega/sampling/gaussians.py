"""The algebra of one group whose likelihood is taken for Gaussian, written for `elementwise`.

A group's total x is its parent's, plus its own deviation Lz for standard normals z. Its message
(P, h) stands for a likelihood exp(h'x - x'Px/2). Then z is normal with precision I + L'PL = RR',
and its residual R'(z - mean) is standard normal. A message is P's lower triangle and then h.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hortega.core import triangular

Vector = list[Any]


class Shape(NamedTuple):
    """The effects of one label.

    Attributes:
        size: How many parameters vary by any of the nested labels.
        axes: Which of them each effect moves.
        correlated: The pairs of effects, (later, earlier), that have a correlation.
    """

    size: int
    axes: tuple[int, ...]
    correlated: tuple[tuple[int, int], ...]

    def root(self, scatter: Vector) -> list[Vector]:
        """L, from the spreads and then the correlations."""
        count = len(self.axes)
        partials = dict(zip(self.correlated, scatter[count:], strict=True))
        return triangular.from_correlations(scatter[:count], partials)


def deviations(
    shape: Shape, fixed: Vector, moving: Vector, scatter: Vector, parent: Vector, residuals: Vector
) -> tuple[Vector, Vector, Vector]:
    """A group's deviations and totals, and the log prior density of its residuals."""
    group = _Conditional(shape, fixed, moving, scatter, parent)
    z = [a + b for a, b in zip(group.centre, residuals, strict=True)]
    for i in reversed(range(len(z))):
        z[i] = z[i] - sum(group.factor[j][i] * z[j] for j in range(i + 1, len(z)))
        z[i] = z[i] * group.inverses[i]
    own = [_dot(row, z) for row in group.root]
    return own, _totals(shape, parent, own), [np.log(math.prod(group.inverses)) - 0.5 * _dot(z, z)]


def residuals(
    shape: Shape, fixed: Vector, moving: Vector, scatter: Vector, parent: Vector, own: Vector
) -> tuple[Vector, Vector]:
    """The inverse of `deviations`, with the totals."""
    group = _Conditional(shape, fixed, moving, scatter, parent)
    z = _forward(group.root, own)
    count = len(z)
    found = [sum(group.factor[j][i] * z[j] for j in range(i, count)) for i in range(count)]
    return [a - b for a, b in zip(found, group.centre, strict=True)], _totals(shape, parent, own)


def message(shape: Shape, fixed: Vector, moving: Vector, scatter: Vector) -> tuple[Vector]:
    """What a group tells its parent, once its own deviation is integrated out."""
    group = _Conditional(shape, fixed, moving, scatter, [0.0] * shape.size)
    lost = [group.whitened(row) for row in group.precision]
    pairs = ((i, j) for i in range(shape.size) for j in range(i + 1))
    precision = [group.precision[i][j] - _dot(lost[i], lost[j]) for i, j in pairs]
    pull = [h - _dot(row, group.centre) for h, row in zip(group.pull, lost, strict=True)]
    return (precision + pull,)


def log_prior(shape: Shape, scatter: Vector, own: Vector) -> tuple[Vector]:
    """The log density of a group's deviations, less its constant."""
    root = shape.root(scatter)
    z = _forward(root, own)
    return ([-0.5 * _dot(z, z) - np.log(math.prod(row[-1] for row in root))],)


class _Conditional:
    """The distribution of z, given the parent's totals.

    A message is `moving` or, if there is a `fixed` one, that with `moving` added to its h and the
    whole multiplied by the exponential of the last entry.
    """

    def __init__(
        self, shape: Shape, fixed: Vector, moving: Vector, scatter: Vector, parent: Vector
    ) -> None:
        size, self._axes, self.root = shape.size, shape.axes, shape.root(scatter)
        if fixed:
            sharpness, shifts = np.exp(moving[-1]), [0.0] * (len(fixed) - size) + moving[:-1]
            moving = [sharpness * (a + b) for a, b in zip(fixed, shifts, strict=True)]
        self.pull = moving[-size:]
        self.precision = [
            [moving[max(i, j) * (max(i, j) + 1) // 2 + min(i, j)] for j in range(size)]
            for i in range(size)
        ]
        seen = [self._in_normals(row) for row in self.precision]
        self.factor: list[Vector] = []
        self.inverses: Vector = []
        for i, column in enumerate(zip(*seen, strict=True)):
            entries = self._in_normals(list(column))
            row = _forward(self.factor, entries[:i], self.inverses)
            self.factor.append([*row, np.sqrt(1 + entries[i] - _dot(row, row))])
            self.inverses.append(1 / self.factor[i][i])
        pulls = [h - _dot(row, parent) for h, row in zip(self.pull, self.precision, strict=True)]
        self.centre = self.whitened(pulls)

    def whitened(self, slopes: Vector) -> Vector:
        """Slopes in the totals, as slopes in the residuals."""
        return _forward(self.factor, self._in_normals(slopes), self.inverses)

    def _in_normals(self, slopes: Vector) -> Vector:
        axes, root = self._axes, self.root
        return [
            sum(root[j][i] * slopes[axes[j]] for j in range(i, len(axes))) for i in range(len(axes))
        ]


def _totals(shape: Shape, parent: Vector, own: Vector) -> Vector:
    added = dict(zip(shape.axes, own, strict=True))
    return [x + added.get(axis, 0.0) for axis, x in enumerate(parent)]


def _dot(left: Vector, right: Vector) -> Any:
    return sum(a * b for a, b in zip(left, right, strict=False))


def _forward(lower: list[Vector], right: Vector, inverses: Vector | None = None) -> Vector:
    """Solve a lower triangular system, whose diagonal may be inverted already."""
    found: Vector = []
    for i, (row, entry) in enumerate(zip(lower, right, strict=True)):
        found.append((entry - _dot(row, found)) * (1 / row[i] if inverses is None else inverses[i]))
    return found
