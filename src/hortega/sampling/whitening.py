"""A map from nearly standard normal coordinates to a posterior's own, learnt from its draws."""

from collections.abc import Callable

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning

# Under `Skew`, the two halves of the central 90% differ by this share of the skew.
_LOPSIDED = (np.hypot(1.645, 1) - 1) / 1.645


class Skew:
    """x = centre + width (y + skew sqrt(1 + y²)), which has another slope in each tail."""

    def __init__(self, points: Floats, effective: float) -> None:
        low, middle, high = np.quantile(points, [0.05, 0.5, 0.95], axis=1, keepdims=True)
        self._width = (high - low) / (2 * 1.645) + 1e-12 * np.abs(middle) + 1e-150
        skew = (high + low - 2 * middle) / (2 * 1.645 * _LOPSIDED * self._width)
        skew *= skew**2 / (skew**2 + 4 / effective)  # what is mere chance is left out
        self._skew = skew.clip(-tuning.MOST_SKEW, tuning.MOST_SKEW)
        self._centre = middle - self._width * self._skew

    def bent(self, straight: Floats) -> tuple[Floats, Floats, Floats]:
        """The points, their slopes, and the slopes of the logarithms of those."""
        root = np.sqrt(1 + straight * straight)
        leaning = self._skew / root
        slope = 1 + leaning * straight
        points = self._centre + self._width * (straight + self._skew * root)
        return points, self._width * slope, leaning / (root * root * slope)

    def straight(self, points: Floats) -> Floats:
        x, rest = (points - self._centre) / self._width, 1 - self._skew**2
        return np.asarray((x - self._skew * np.sqrt(x * x + rest)) / rest)


class Whitening:
    """A skew and a full matrix for the `dense` coordinates, and a scale for each of the others.

    Args:
        points: Draws (coordinate, draw), worth `effective` independent ones.
        gradients: Those of the first few draws.
        share: How far to go by the draws, and not their gradients. Those alone give the width of
            each coordinate given any that are left out.

    Attributes:
        widest: The greatest sd that remains, in any direction of the dense coordinates.
    """

    def __init__(
        self, points: Floats, gradients: Floats, dense: Integers, effective: float, share: float
    ) -> None:
        self._dense, self._skew = dense, Skew(points[dense], effective)
        points, gradients, few = points.copy(), gradients.copy(), gradients.shape[1]
        points[dense] = self._skew.straight(points[dense])
        _, slopes, widening = self._skew.bent(points[dense, :few])
        gradients[dense] = gradients[dense] * slopes + widening
        self._centre = points.mean(axis=1, keepdims=True)
        self._scales = _scales(points - self._centre, _tamed(gradients), share)
        self._root, self.widest = _metric(points[dense], gradients[dense], effective, share)
        self._inverse = np.linalg.inv(self._root)

    def white(self, points: Floats) -> tuple[Floats, Floats]:
        """The inverse of `points`."""
        dense, white = self._dense, (points - self._centre) / self._scales
        straight = self._skew.straight(points[dense])
        white[dense] = self._inverse @ (straight - self._centre[dense])
        return white, np.log(self._skew.bent(straight)[1]).sum(axis=0)

    def points(self, white: Floats) -> tuple[Floats, Floats]:
        """The points, and the log of the Jacobian less a constant."""
        points, slopes, _ = self._points(white)
        return points, np.log(slopes).sum(axis=0)

    def gradient(self, white: Floats, of_points: Callable[[Floats], Floats]) -> Floats:
        """The gradient of a log density in the white coordinates."""
        points, slopes, widening = self._points(white)
        gradient = of_points(points)
        dense = self._root.T @ (gradient[self._dense] * slopes + widening)
        gradient *= self._scales
        gradient[self._dense] = dense
        return gradient

    def _points(self, white: Floats) -> tuple[Floats, Floats, Floats]:
        dense, points = self._dense, self._centre + self._scales * white
        straight = self._centre[dense] + self._root @ white[dense]
        points[dense], slopes, widening = self._skew.bent(straight)
        return points, slopes, widening


def _metric(
    points: Floats, gradients: Floats, effective: float, share: float
) -> tuple[Floats, float]:
    """A root of a covariance, and the greatest sd that remains once it is divided out.

    It is the geometric mean of the draws' covariance, with that `share`, and the inverse of their
    gradients'. At a half it minimises Fisher's divergence from a normal distribution, as nutpie
    does, and for a normal posterior it is then exact from any few points.
    """
    offsets, gradients = points - points.mean(axis=1, keepdims=True), _tamed(gradients)
    scales = _scales(offsets, gradients, share)
    ridge = tuning.RIDGE * len(points) / min(gradients.shape[1], effective)
    spread, sharpness = (
        x @ x.T / x.shape[1] + ridge * np.diag(_sd(x)[:, 0] ** 2)
        for x in (offsets / scales, gradients * scales)
    )
    balanced = _power(sharpness, 0.5) @ spread @ _power(sharpness, 0.5)
    root = scales * (_power(sharpness, -0.5) @ _power(balanced, share / 2))
    return root, float(np.linalg.eigvalsh(balanced)[-1] ** ((1 - share) / 2))


def _scales(offsets: Floats, gradients: Floats, share: float) -> Floats:
    return np.asarray(_sd(offsets) ** share / _sd(gradients) ** (1 - share))


def _tamed(gradients: Floats) -> Floats:
    """About their median, and with a draw on a cliff kept from deciding the scale."""
    gradients = np.where(np.abs(gradients) < 1e100, gradients, 0.0)
    gradients -= np.median(gradients, axis=1, keepdims=True)
    limit = 5 * np.quantile(np.abs(gradients), 0.8, axis=1, keepdims=True)
    return np.asarray(gradients.clip(-limit, limit))


def _sd(offsets: Floats) -> Floats:
    return np.asarray(np.sqrt((offsets * offsets).mean(axis=1, keepdims=True)) + 1e-8)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ axes.T)
