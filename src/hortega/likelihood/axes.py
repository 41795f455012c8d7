"""The maps from the real line onto the supports of priors."""

import numpy as np

from hortega.core.arrays import Floats
from hortega.likelihood.priors import Priors


class Axes:
    """A log for a support with one end, and a logit for two. Arrays are (parameter, sample)."""

    def __init__(self, priors: Priors) -> None:
        low, high = np.array([prior.support for prior in priors]).reshape(-1, 2).T
        below, above = np.isfinite(low), np.isfinite(high)
        # A scale parameter is logged first, whatever its bounds, so that products stay straight.
        self.logged = np.flatnonzero(logged := priors.of_logarithm & above & (low > 0))
        low[logged], high[logged] = np.log(low[logged]), np.log(high[logged])
        self.single = np.flatnonzero(below != above)
        self.bound = np.asarray(np.where(below, low, high))[self.single, None]
        self.side = (2.0 * below - 1)[self.single, None]
        self.double = np.flatnonzero(below & above)
        self.low, self.width = low[self.double, None], (high - low)[self.double, None]
        self.log_width = float(np.log(self.width).sum())

    def values(self, free: Floats) -> tuple[Floats, Floats]:
        """The values, and the log of the Jacobian."""
        values = np.array(free, dtype=float, order="C")
        stretch = np.full(free.shape[1], self.log_width)
        if self.single.size:
            part = values[self.single]
            stretch += part.sum(axis=0)
            values[self.single] = self.bound + self.side * np.exp(part)
        if self.double.size:
            part = values[self.double]
            inverse = 1 + np.exp(-part)
            stretch -= (part + 2 * np.log(inverse)).sum(axis=0)
            values[self.double] = self.low + self.width / inverse
        if self.logged.size:
            part = values[self.logged]
            stretch += part.sum(axis=0)
            values[self.logged] = np.exp(part)
        return values, stretch

    def slopes(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """The values, and in each one's own coordinate its slope and that of the log Jacobian."""
        values, slopes, widening = self.values(free)[0], np.ones(free.shape), np.zeros(free.shape)
        if self.single.size:
            slopes[self.single], widening[self.single] = self.side * np.exp(free[self.single]), 1.0
        if self.double.size:
            part = free[self.double]
            slopes[self.double] = self.width / (2 + 2 * np.cosh(part))
            widening[self.double] = -np.tanh(part / 2)
        if self.logged.size:
            widening[self.logged] += slopes[self.logged]
            slopes[self.logged] *= values[self.logged]
        return values, slopes, widening

    def free(self, values: Floats) -> Floats:
        free = np.array(values, dtype=float)
        free[self.logged] = np.log(np.maximum(free[self.logged], 1e-300))
        free[self.single] = np.log(np.maximum(self.side * (free[self.single] - self.bound), 1e-300))
        share = np.clip((free[self.double] - self.low) / self.width, 1e-15, 1 - 1e-15)
        free[self.double] = np.log(share) - np.log1p(-share)
        return free
