"""A density that is learnt one coordinate at a time, given those before (Uria et al. 2013).

Each conditional is a mixture of logistic distributions, cut at the coordinate's walls. Bends that
are independent of each other then add to its size, where they multiply that of a joint mixture.
Points are (coordinate, sample) throughout.
"""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning
from hortega.sampling.density import Costs
from hortega.sampling.network import Batch, Networks, Singles
from hortega.sampling.proposal import Proposal

FAR = 1e4  # in sds: where a wall that is absent is taken to stand
FEATURES = 4  # that each coordinate gives the networks
EDGE = 1e-15  # how near a probability may come to 0 or 1

Array = NDArray[Any]


class Autoregressive(Proposal):
    """At first about the normal distribution of some points, within `walls` (2, coordinate).

    The networks model what a linear regression on the earlier coordinates leaves over.

    Args:
        spans: How far the logarithm of each value moves with its coordinate.
    """

    def __init__(
        self, points: Floats, walls: Floats, spans: Floats, rng: np.random.Generator
    ) -> None:
        self.size = size = len(points)
        covariance = np.cov(points).reshape(size, size)
        covariance += np.diag(1e-10 * np.diag(covariance) + 1e-200)
        self._order = order = _widest_first(covariance)
        self._centre = points.mean(axis=1, keepdims=True)[order]
        self._sds = np.sqrt(np.diag(covariance))[order, None]
        self._root = np.linalg.cholesky(covariance[np.ix_(order, order)])
        self._whiten, self._rests = np.linalg.inv(self._root), np.diag(self._root)[:, None]
        self._walls = (walls[:, order, None] - self._centre).clip(-FAR * self._sds, FAR * self._sds)
        offsets, self._spans = points[order] - self._centre, spans[order, None]
        self._ends = np.quantile([offsets, -offsets], tuning.END_QUANTILE, axis=2, keepdims=True)
        count = tuning.LOGISTICS
        first = np.r_[np.zeros(count), np.linspace(-1, 1, count), np.full(count, -1.0)]
        self._networks = Networks.constant(size, FEATURES, first, rng)
        point = 1e-6 * size * (0.5 + size / 200)
        self.costs = Costs(point, 1.2 * point, 1e-4 * (3 + size))

    def trained(
        self,
        points: Floats,
        heights: Floats,
        effective: float,
        steps: int,
        rng: np.random.Generator,
    ) -> Autoregressive:
        """Fitted further, to draws with their log densities, worth `effective` independent ones."""
        fitted, lasso = copy(self), min(tuning.LASSO / effective**0.5, tuning.MOST_LASSO)
        fitted._networks = self._networks.trained(self._batches(points, heights, rng), steps, lasso)
        return fitted

    def log_density(self, points: Floats) -> Floats:
        parts = np.array_split(points, 1 + points.size // 2**14, axis=1)
        return np.concatenate([self._total(self._conditionals(part)) for part in parts])

    def distance(self, steps: Floats) -> Floats:
        return np.asarray(((steps[self._order] / self._sds) ** 2).mean(axis=0) / 2)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._generated(rng.random((2, self.size, count)))

    def crank_nicolson(
        self, points: Floats, steps: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The step is taken in the noise that would have generated the points.

        For half of them, the same squared step goes into drawing a few coordinates' noise afresh.
        """
        from scipy.special import ndtr, ndtri

        conditionals = self._conditionals(points)
        noise = ndtri(conditionals.uniforms(rng).clip(EDGE, 1 - EDGE))
        lots = rng.random(points.shape)
        chosen = lots <= np.maximum(steps**2, lots.min(axis=0))
        steps = np.where(rng.random(len(steps)) < 0.5, steps, chosen)
        noise = np.sqrt(1 - steps**2) * noise + steps * rng.standard_normal(noise.shape)
        return self._generated(ndtr(noise)), self._total(conditionals)

    def _standardised(self, points: Floats) -> tuple[Singles, Floats]:
        """The networks' inputs, and each residual with its walls."""
        offsets = points[self._order] - self._centre
        residuals = self._whiten @ offsets
        places = np.stack([residuals, *(residuals + (self._walls - offsets) / self._rests)])
        return self._inputs(offsets, residuals, slice(None)), places

    def _conditionals(self, points: Floats) -> _Conditionals:
        inputs, places = self._standardised(points)
        return _Conditionals(self._networks(inputs).astype(float), places)

    def _total(self, conditionals: _Conditionals) -> Floats:
        return np.asarray(conditionals.log_density.sum(axis=0) - np.log(self._rests).sum())

    def _generated(self, uniforms: Floats) -> Floats:
        residuals, points = np.zeros(uniforms.shape)
        inputs = np.zeros((self.size, FEATURES, uniforms.shape[2]), np.float32)
        for row in range(self.size):
            expected, rest = self._root[row] @ residuals, self._rests[row]
            walls = (self._walls[:, row] - expected) / rest
            outputs = self._networks(inputs, row).astype(float)
            residuals[row] = _quantiles(outputs, walls, *uniforms[:, row])
            offsets = expected + rest * residuals[row]
            inputs[row] = self._inputs(offsets, residuals[row], row)
            points[self._order[row]] = self._centre[row] + offsets
        return np.asarray(points)

    def _batches(
        self, points: Floats, heights: Floats, rng: np.random.Generator
    ) -> Iterator[Batch]:
        while True:
            chosen = rng.integers(len(heights), size=tuning.TRAINING_BATCH)
            inputs, places = self._standardised(points[:, chosen])
            yield inputs, partial(_slopes, places.astype(np.float32), heights[chosen])

    def _inputs(self, offsets: Floats, residuals: Floats, rows: int | slice) -> Singles:
        """Rates often add, or their inverses do, so the networks see both beside the logarithm."""
        ends = self._spans[rows] * (np.array([offsets, -offsets]) - self._ends[:, rows])
        features = [offsets / self._sds[rows], residuals, *np.exp(ends.clip(-20, 2))]
        return np.stack(features, axis=-2).clip(-8, 8).astype(np.float32)


class _Conditionals:
    """Mixtures (coordinate, component, sample), at residuals between their walls."""

    def __init__(self, outputs: Array, places: Array) -> None:
        weights, centres, log_scales = _split(outputs)
        self.shares, total = _shares(weights)
        self.sharpness = np.exp(-log_scales)
        self.z, self.low, self.high = (places[:, :, None] - centres) * self.sharpness
        self.gap = (places[2] - places[1])[:, None] * self.sharpness
        self.below, self.over_low, self.under_high = map(
            _log_sigmoid, (self.z, -self.low, self.high)
        )
        self.inside = -np.expm1(-np.minimum(self.gap, 30))
        logs = weights + 2 * self.below - self.z - log_scales
        self.claims, found = _shares(logs - self.over_low - self.under_high - np.log(self.inside))
        self.log_density = found - total

    def uniforms(self, rng: np.random.Generator) -> Floats:
        """A draw of the noise that leads here: which component, and where within it."""
        lots = rng.random((2, len(self.z), 1, self.z.shape[2]))
        chosen = (self.claims.cumsum(axis=1)[:, :-1] < lots[0]).sum(axis=1, keepdims=True)
        choice = self.shares.cumsum(axis=1) - lots[1] * self.shares
        within = np.exp(self.below - self.under_high) * -np.expm1(self.low - self.z) / self.inside
        return np.array([np.take_along_axis(x, chosen, 1)[:, 0] for x in (choice, within)])


def _slopes(places: Array, heights: Floats, outputs: Array) -> Array:
    """Those in the outputs of the mean log density, less the variance of its error.

    The second term (Richter et al. 2020) uses the true `heights`, which are known but for a
    constant. It stops the networks from piling density on the very points that they were shown.
    """
    at = _Conditionals(outputs, places)
    along = 1 - 2 * np.exp(np.maximum(at.below, -30))
    low, high = 1 - np.exp(np.maximum(at.over_low, -30)), np.exp(np.maximum(at.under_high, -30)) - 1
    centres = -(along + low + high) * at.sharpness
    scales = at.gap * (1 / at.inside - 1) - 1 - (at.z * along + at.low * low + at.high * high)
    slopes = np.concatenate([at.claims - at.shares, at.claims * centres, at.claims * scales], 1)
    errors = heights - at.log_density.sum(axis=0)
    errors = (errors - np.median(errors)).clip(-tuning.HUBER, tuning.HUBER)
    weights = (1 + tuning.MATCHING * (errors - errors.mean())) / len(errors)
    return np.asarray(slopes.clip(-tuning.STEEPEST, tuning.STEEPEST) * weights.astype(slopes.dtype))


def _quantiles(outputs: Floats, walls: Floats, choice: Floats, within: Floats) -> Floats:
    """The residuals that some noise leads to, for one coordinate."""
    weights, centres, log_scales = _split(outputs)
    odds = np.exp(weights - weights.max(axis=0)).cumsum(axis=0)
    chosen = (odds[:-1] < choice * odds[-1]).sum(axis=0), np.arange(len(choice))
    centre, scale = centres[chosen], np.exp(log_scales[chosen])
    ends, within = (walls - centre) / scale, within.clip(EDGE, 1 - EDGE)
    below = np.log(np.array([1 - within, within])) + _log_sigmoid(ends)
    logit = np.logaddexp(*below) - np.logaddexp(*(below - ends))
    return np.asarray(centre + scale * logit)


def _split(outputs: Array) -> tuple[Array, Array, Array]:
    count = tuning.LOGISTICS
    log_scales = outputs[..., 2 * count :, :].clip(-12, 6)
    return outputs[..., :count, :], outputs[..., count : 2 * count, :], log_scales


def _shares(logs: Array) -> tuple[Array, Array]:
    top = logs.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logs - top, -30))
    total = odds.sum(axis=1, keepdims=True)
    return odds / total, (top + np.log(total))[:, 0]


def _log_sigmoid(x: Array) -> Array:
    return np.asarray(np.minimum(x, 0) - np.log(1 + np.exp(np.maximum(-np.abs(x), -30))))


def _widest_first(covariance: Floats) -> Integers:
    """An order in which what the data leave free comes before what they tie to it."""
    left, order = covariance.copy(), list[int]()
    for _ in covariance:
        widths = np.diag(left).copy()
        widths[order] = -1
        order.append(row := int(widths.argmax()))
        left -= np.outer(left[row], left[row]) / left[row, row]
    return np.array(order)
