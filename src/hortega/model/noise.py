"""How measurements scatter about a prediction: the noise families of `observe` lines.

A family works on `Arguments`: arrays that broadcast together, under the keys "prediction",
"scale" and the names of its options. Impossible arguments give NaN or -inf, so callers silence
NumPy's floating-point warnings.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from sympy import Expr, Float

Array = Any  # a float or an array of floats
Arguments = Mapping[str, Array]
Support = Literal["real", "positive", "non-negative", "counts"]


@dataclass(frozen=True)
class Noise:
    """The right-hand side of an `observe` line. `options` holds only those that were written."""

    family: str
    prediction: Expr
    scale: Expr | None = None
    options: Mapping[str, Expr] = field(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Expr]:
        """Every expression that the family needs, the defaults of its options included."""
        defaults = {name: Float(value) for name, value in FAMILIES[self.family].options.items()}
        scale = {} if self.scale is None else {"scale": self.scale}
        return {"prediction": self.prediction, **scale, **defaults, **self.options}


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A distribution of measurements.

    Attributes:
        scale: What the second argument means, or None if there is none.
        options: The keyword options, with their defaults.
        support: The values that it can produce.
    """

    scale: str | None
    options: Mapping[str, float] = field(default_factory=dict)
    support: Support = "real"

    @abstractmethod
    def log_density(self, y: Array, given: Arguments) -> Array:
        """The log density of `y`, or its log probability where `y` has mass of its own."""

    @abstractmethod
    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        """The log probability of a value at or below `y`, or at or above it."""

    @abstractmethod
    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        """One measurement for each element of the arguments."""

    @abstractmethod
    def width(self, given: Arguments) -> Array:
        """The sd of the normal noise that would tell as much about the prediction."""

    @abstractmethod
    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        """The arguments for a mean of `n` values near `y`, with a further standard error."""


class _Normal:
    def log_density(self, z: Array, given: Arguments) -> Array:
        return -0.5 * (z * z + math.log(2 * math.pi))

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return _special().log_ndtr(z)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.standard_normal(_shape(given))

    def information(self, given: Arguments) -> Array:
        return 1.0


class _Laplace:
    def log_density(self, z: Array, given: Arguments) -> Array:
        return -np.abs(z) - math.log(2)

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-np.abs(z))))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.laplace(size=_shape(given))

    def information(self, given: Arguments) -> Array:
        return 1.0


class _Student:
    def log_density(self, z: Array, given: Arguments) -> Array:
        df, gammaln = given["df"], _special().gammaln
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(math.pi * df)
        return constant - (df + 1) / 2 * np.log(1 + z * z / df)

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return np.log(_special().stdtr(given["df"], z))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.standard_t(_positive(given["df"]), size=_shape(given))

    def information(self, given: Arguments) -> Array:
        return (given["df"] + 1) / (given["df"] + 3)


@dataclass(frozen=True, kw_only=True)
class _Additive(Family):
    """Symmetric noise that is added on an axis. Subclasses bend the axis."""

    shape: _Normal | _Laplace | _Student

    def gap(self, y: Array, given: Arguments) -> Array:
        """How far `y` lies above the prediction, along the axis."""
        return y - given["prediction"]

    def moved(self, gap: Array, given: Arguments) -> Array:
        """The value that lies `gap` above the prediction."""
        return given["prediction"] + gap

    def log_slope(self, y: Array, given: Arguments) -> Array:
        """The log of how much the axis is stretched at `y`."""
        return 0.0

    def log_density(self, y: Array, given: Arguments) -> Array:
        z = self.gap(y, given) / given["scale"]
        stretch = self.log_slope(y, given) - np.log(given["scale"])
        return self.shape.log_density(z, given) + stretch

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        z = self.gap(y, given) / _positive(given["scale"])
        return self.shape.log_cdf(-z if upper else z, given)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return self.moved(given["scale"] * self.shape.draw(given, rng), given)

    def width(self, given: Arguments) -> Array:
        slope = np.exp(self.log_slope(np.abs(given["prediction"]), given))
        return given["scale"] / (slope * np.sqrt(self.shape.information(given)))

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        # The delta method carries the error onto the axis, whose slope has no bound at zero.
        error = np.where(sem > 0, sem * np.exp(self.log_slope(np.maximum(y, sem), given)), 0.0)
        scale = np.sqrt(given["scale"] ** 2 / n + error**2)
        return {**given, "scale": np.copysign(scale, given["scale"])}


class _Logarithmic(_Additive):
    def gap(self, y: Array, given: Arguments) -> Array:
        return np.log(y) - np.log(np.maximum(given["prediction"], 0.0))

    def moved(self, gap: Array, given: Arguments) -> Array:
        return np.maximum(given["prediction"], 0.0) * np.exp(gap)

    def log_slope(self, y: Array, given: Arguments) -> Array:
        return -np.log(y)


class _Arcsinh(_Additive):
    """Noise added to asinh(y/knee) of both sides: even below the knee, and proportional above it.

    The axis has slope 1 at zero, so the scale is in the data's unit there.
    """

    def gap(self, y: Array, given: Arguments) -> Array:
        knee = given["knee"]
        return knee * (np.arcsinh(y / knee) - np.arcsinh(given["prediction"] / knee))

    def moved(self, gap: Array, given: Arguments) -> Array:
        knee = given["knee"]
        return knee * np.sinh(np.arcsinh(given["prediction"] / knee) + gap / knee)

    def log_slope(self, y: Array, given: Arguments) -> Array:
        ratio = y / given["knee"]
        return -0.5 * np.log(1 + ratio * ratio)

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        return super().of_mean(given, np.abs(y), n, sem)


class _BoxCox(_Additive):
    """Noise added to (y/level)^power of both sides (Carroll and Ruppert 1984).

    The axis has slope 1 at `level`, so the scale is in the data's unit there. Whatever the noise
    would carry below zero is measured as zero, which gives zeros a probability of their own.
    """

    def gap(self, y: Array, given: Arguments) -> Array:
        unit = given["level"] / _positive(given["power"])
        return unit * (self._raised(y, given) - self._raised(given["prediction"], given))

    def moved(self, gap: Array, given: Arguments) -> Array:
        raised = self._raised(given["prediction"], given) + gap * given["power"] / given["level"]
        return given["level"] * np.maximum(raised, 0.0) ** (1 / given["power"])

    def log_slope(self, y: Array, given: Arguments) -> Array:
        return (given["power"] - 1) * np.log(np.maximum(y / given["level"], 1e-300))

    def log_density(self, y: Array, given: Arguments) -> Array:
        density = np.asarray(super().log_density(y, given))
        if np.any(y == 0):
            zero = np.broadcast_to(y == 0, density.shape)
            there = {key: np.broadcast_to(value, zero.shape)[zero] for key, value in given.items()}
            density[zero] = self.log_tail(0.0, there, upper=False)
        return density

    @staticmethod
    def _raised(y: Array, given: Arguments) -> Array:
        # A model may predict below zero, so the axis carries on there as its mirror image.
        return np.copysign(np.exp(given["power"] * np.log(np.abs(y) / given["level"])), y)


class _Gamma(Family):
    def log_density(self, y: Array, given: Arguments) -> Array:
        shape = _positive(given["scale"]) ** -2
        x = shape * y / given["prediction"]
        return shape * np.log(x) - x - np.log(y) - _special().gammaln(shape)

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        shape = _positive(given["scale"]) ** -2
        tail = _special().gammaincc if upper else _special().gammainc
        return np.log(tail(shape, shape * y / given["prediction"]))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        shape = _positive(given["scale"]) ** -2
        return np.maximum(given["prediction"], 0.0) * rng.gamma(shape, size=_shape(given)) / shape

    def width(self, given: Arguments) -> Array:
        return given["scale"] * given["prediction"]

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        scale = np.sqrt(given["scale"] ** 2 / n + np.where(sem > 0, sem / y, 0.0) ** 2)
        return {**given, "scale": np.copysign(scale, given["scale"])}


class _Counts(Family):
    """Poisson counts or, with a scale, negative binomial. A mean of n is scored by its total."""

    def log_density(self, y: Array, given: Arguments) -> Array:
        special, (n, mean, size) = _special(), self._totals(given)
        count = np.rint(n * y)
        common = special.xlogy(count, mean) - special.gammaln(count + 1)
        if size is None:
            return common - mean
        ways = special.gammaln(count + size) - special.gammaln(size) - count * np.log(size)
        return common + ways - (count + size) * np.log1p(mean / size)

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        special, (n, mean, size) = _special(), self._totals(given)
        first_above = np.ceil(n * y) if upper else np.floor(n * y) + 1
        if size is None:
            tail = (special.gammainc if upper else special.gammaincc)(first_above, mean)
        elif upper:
            tail = special.betainc(first_above, size, mean / (mean + size))
        else:
            tail = special.betainc(size, first_above, size / (mean + size))
        return np.log(np.where(first_above > 0, tail, float(upper)))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        n, mean, size = self._totals(given)
        rate = mean if size is None else mean * rng.gamma(size, size=_shape(given)) / size
        # NumPy refuses NaN, and rates so large that the noise is below rounding anyway.
        usual = rate < 1e18
        return np.where(usual, rng.poisson(np.where(usual, rate, 0.0), _shape(given)), rate) / n

    def width(self, given: Arguments) -> Array:
        n, mean, size = self._totals(given)
        return np.sqrt(mean if size is None else mean + mean**2 / size) / n

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        return {**given, "n": n}

    def _totals(self, given: Arguments) -> tuple[Array, Array, Array | None]:
        n = given.get("n", 1.0)
        size = None if self.scale is None else n * _positive(given["scale"])
        return n, n * np.maximum(given["prediction"], 0.0), size


def _special() -> Any:
    import scipy.special

    return scipy.special


def _shape(given: Arguments) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(value) for value in given.values()))


def _positive(value: Array) -> Array:
    return np.where(value > 0, value, np.nan)


FAMILIES: Mapping[str, Family] = {
    "normal": _Additive(shape=_Normal(), scale="sd"),
    "lognormal": _Logarithmic(shape=_Normal(), scale="sd_of_log", support="positive"),
    "student": _Additive(shape=_Student(), scale="scale", options={"df": 4.0}),
    "laplace": _Additive(shape=_Laplace(), scale="scale"),
    "loglaplace": _Logarithmic(shape=_Laplace(), scale="scale_of_log", support="positive"),
    "arcsinh": _Arcsinh(shape=_Normal(), scale="sd_at_zero", options={"knee": 1.0}),
    "boxcox": _BoxCox(
        shape=_Student(),
        scale="scale",
        options={"power": 0.5, "level": 1.0, "df": 4.0},
        support="non-negative",
    ),
    "gamma": _Gamma(scale="cv", support="positive"),
    "poisson": _Counts(scale=None, support="counts"),
    "negbinomial": _Counts(scale="phi", support="counts"),
}
