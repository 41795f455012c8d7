"""The families that priors come from, before any truncation.

SciPy is imported only for arrays and the rarer families, because every command parses a model.
The densities are also traced onto lanes, arguments and all: see `tracing.py`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hortega.model.tracing import special

Values = Any  # a float or an array of them


class Distribution(ABC):
    """A continuous distribution. Its methods are only asked about values within its support."""

    support: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def log_density(self, x: Values) -> Values: ...

    @abstractmethod
    def tail(self, x: Values, upper: bool) -> Values:
        """The probability below x, or above it. Each keeps its digits where it is tiny."""

    @abstractmethod
    def quantile(self, p: Values, upper: bool) -> Values:
        """The inverse of `tail`."""


@dataclass
class Symmetric(Distribution):
    """A shifted and stretched copy of a standard shape, whose upper tail mirrors the lower."""

    centre: float
    scale: float

    @abstractmethod
    def _log_density(self, z: Values) -> Values: ...

    @abstractmethod
    def _cdf(self, z: Values) -> Values: ...

    @abstractmethod
    def _quantile(self, p: Values) -> Values: ...

    def log_density(self, x: Values) -> Values:
        return self._log_density((x - self.centre) / self.scale) - np.log(self.scale)

    def tail(self, x: Values, upper: bool) -> Values:
        return self._cdf((x - self.centre) / (-self.scale if upper else self.scale))

    def quantile(self, p: Values, upper: bool) -> Values:
        return self.centre + (-self.scale if upper else self.scale) * self._quantile(p)


class Normal(Symmetric):
    def _log_density(self, z: Values) -> Values:
        return -0.5 * (z * z + math.log(2 * math.pi))

    def _cdf(self, z: Values) -> Values:
        return special.ndtr(z) if np.ndim(z) else math.erfc(-z / math.sqrt(2)) / 2

    def _quantile(self, p: Values) -> Values:
        from statistics import NormalDist

        return special.ndtri(p) if np.ndim(p) or not 0 < p < 1 else NormalDist().inv_cdf(p)


class Laplace(Symmetric):
    def _log_density(self, z: Values) -> Values:
        return -np.abs(z) - math.log(2)

    def _cdf(self, z: Values) -> Values:
        beyond = np.exp(-np.abs(z)) / 2
        return np.where(z < 0, beyond, 1 - beyond)

    def _quantile(self, p: Values) -> Values:
        return np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p))


class Cauchy(Symmetric):
    def _log_density(self, z: Values) -> Values:
        return -np.log1p(z * z) - math.log(math.pi)

    def _cdf(self, z: Values) -> Values:
        return np.arctan2(1, -z) / math.pi

    def _quantile(self, p: Values) -> Values:
        return np.sign(p - 0.5) / np.tan(math.pi * np.minimum(p, 1 - p))


class Uniform(Distribution):
    def __init__(self, low: float, high: float) -> None:
        self.support = (low, high)
        self.width = high - low

    def log_density(self, x: Values) -> Values:
        return 0 * x - np.log(self.width)

    def tail(self, x: Values, upper: bool) -> Values:
        return abs(x - self.support[upper]) / self.width

    def quantile(self, p: Values, upper: bool) -> Values:
        return self.support[upper] + p * (-self.width if upper else self.width)


@dataclass
class Exponentiated(Distribution):
    """The distribution of unit * exp(y), given that of y."""

    logarithm: Distribution
    unit: float
    support: tuple[float, float] = (0.0, math.inf)

    def log_density(self, x: Values) -> Values:
        log_x = np.log(x)
        density = self.logarithm.log_density(log_x - np.log(self.unit)) - log_x
        return np.where(x > 0, density, -np.inf)

    def tail(self, x: Values, upper: bool) -> Values:
        return self.logarithm.tail(np.log(x) - np.log(self.unit), upper)

    def quantile(self, p: Values, upper: bool) -> Values:
        return self.unit * np.exp(self.logarithm.quantile(p, upper))


@dataclass
class Gamma(Distribution):
    shape: float
    rate: float
    support = (0.0, math.inf)

    def log_density(self, x: Values) -> Values:
        constant = np.log(self.rate) - special.gammaln(self.shape)
        return special.xlogy(self.shape - 1, self.rate * x) - self.rate * x + constant

    def tail(self, x: Values, upper: bool) -> Values:
        function = special.gammaincc if upper else special.gammainc
        return function(self.shape, self.rate * x)

    def quantile(self, p: Values, upper: bool) -> Values:
        function = special.gammainccinv if upper else special.gammaincinv
        return function(self.shape, p) / self.rate


@dataclass
class Weibull(Distribution):
    shape: float
    scale: float
    support = (0.0, math.inf)

    def log_density(self, x: Values) -> Values:
        z = x / self.scale
        return special.xlogy(self.shape - 1, z) - z**self.shape + np.log(self.shape / self.scale)

    def tail(self, x: Values, upper: bool) -> Values:
        hazard = np.power(x / self.scale, self.shape)
        return np.exp(-hazard) if upper else -np.expm1(-hazard)

    def quantile(self, p: Values, upper: bool) -> Values:
        return self.scale * (-np.log(p) if upper else -np.log1p(-p)) ** (1 / self.shape)


@dataclass
class Beta(Distribution):
    a: float
    b: float
    support = (0.0, 1.0)

    def log_density(self, x: Values) -> Values:
        kernel = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x)
        return kernel - special.betaln(self.a, self.b)

    def tail(self, x: Values, upper: bool) -> Values:
        return (special.betaincc if upper else special.betainc)(self.a, self.b, x)

    def quantile(self, p: Values, upper: bool) -> Values:
        return (special.betainccinv if upper else special.betaincinv)(self.a, self.b, p)


@dataclass(frozen=True)
class PriorFamily:
    """How a prior is written, and the distribution that it stands for.

    Attributes:
        arguments: The names of the arguments, in order.
        build: The distribution for given arguments.
        signed: The arguments that need not be positive.
        least: A truncation that is part of the family.
    """

    arguments: tuple[str, ...]
    build: Callable[..., Distribution]
    signed: tuple[str, ...] = ()
    least: float = -math.inf


def _log_uniform(low: float, high: float) -> Distribution:
    return Exponentiated(Uniform(np.log(low), np.log(high)), 1.0, (low, high))


PRIOR_FAMILIES = {
    "normal": PriorFamily(("mean", "sd"), Normal, signed=("mean",)),
    "lognormal": PriorFamily(("median", "sd_of_log"), lambda m, s: Exponentiated(Normal(0, s), m)),
    "uniform": PriorFamily(("lo", "hi"), Uniform, signed=("lo", "hi")),
    "loguniform": PriorFamily(("lo", "hi"), _log_uniform),
    "halfnormal": PriorFamily(("sd",), lambda sd: Normal(0, sd), least=0.0),
    "halfcauchy": PriorFamily(("scale",), lambda scale: Cauchy(0, scale), least=0.0),
    "gamma": PriorFamily(("shape", "rate"), Gamma),
    "exponential": PriorFamily(("rate",), lambda rate: Weibull(1, 1 / rate)),
    "weibull": PriorFamily(("shape", "scale"), Weibull),
    "beta": PriorFamily(("a", "b"), Beta),
    "cauchy": PriorFamily(("median", "scale"), Cauchy, signed=("median",)),
    "laplace": PriorFamily(("median", "scale"), Laplace, signed=("median",)),
    "loglaplace": PriorFamily(
        ("median", "scale_of_log"), lambda m, s: Exponentiated(Laplace(0, s), m)
    ),
}
