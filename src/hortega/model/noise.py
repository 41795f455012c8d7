"""How measurements scatter about a prediction: the noise families of `observe` lines.

A family works on `Arguments`: arrays that broadcast together, under the keys "prediction",
"scale" and the names of its options. Impossible arguments give NaN or -inf, so callers silence
NumPy's floating-point warnings. All but `draw` are also traced onto lanes (see `tracing.py`), so
they use only ufuncs, `np.where` and `special`, and never branch on a value.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from sympy import Expr, Float

from hortega.model.algebra import constant
from hortega.model.tracing import special

Array = Any  # a float or an array of floats
Arguments = Mapping[str, Array]
Score = Mapping[str, Array]
"""Weights on the changes of the arguments. Fisher's information is a sum of their squares."""
Support = Literal["real", "positive", "non-negative", "counts"]
# Options that say how the rows of a table are scored, and not how one measurement scatters.
ROW_OPTIONS = ("memory", "sem", "pooling", "upper")


class Row(NamedTuple):
    """A measured value, and the arguments of its distribution."""

    y: Array
    given: Arguments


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

    @property
    def is_linked(self) -> bool:
        """Whether a value depends on the one before it in its series."""
        return "memory" in self.options or bool(FAMILIES[self.family].direction)

    @property
    def upper(self) -> float:
        """The greatest value that can be measured."""
        return self.number("upper", math.inf)

    def number(self, option: str, usual: float) -> float:
        """One of the `ROW_OPTIONS` that are numbers."""
        given = constant(self.options[option]) if option in self.options else None
        return usual if given is None else given

    def sides(self, y: Array, censoring: Array) -> Array:
        """The side by which each value is scored, given the one that its table states."""
        ends = 1 * (y >= self.upper) - (FAMILIES[self.family].censors_zero & (y == 0))
        return np.where(censoring == 0, ends, censoring)


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A distribution of measurements.

    Attributes:
        scale: What the second argument means, or None if there is none.
        options: The keyword options, with their defaults.
        support: The values that it can produce.
        censors_zero: Whether zero stands for every value below it, and so has a mass of its own.
        direction: 1 if a series can only rise from value to value, and -1 if it can only fall.
        row_options: Which of the `ROW_OPTIONS` it takes.
    """

    scale: str | None
    options: Mapping[str, float] = field(default_factory=dict)
    support: Support = "real"
    censors_zero: bool = False
    direction: int = 0
    row_options: tuple[str, ...] = ()

    @property
    def arguments(self) -> tuple[str, ...]:
        """The keys of its `Arguments`."""
        return "prediction", *["scale"] * (self.scale is not None), *self.options

    def log_likelihood(self, y: Array, given: Arguments, side: int = 0) -> Array:
        """As `log_density`, or the tail below or above `y` for a `side` of -1 or 1."""
        return self.log_tail(y, given, upper=side > 0) if side else self.log_density(y, given)

    def after(self, row: Row, before: Row, elapsed: Array) -> Row:
        """What is left to chance in a row, given the one before it in its series."""
        return row

    @abstractmethod
    def log_density(self, y: Array, given: Arguments) -> Array:
        """The log density of `y`, or the log probability of a count."""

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
    def scores(self, given: Arguments) -> list[Score]:
        """What an uncensored measurement tells of the arguments: first of the prediction."""

    @abstractmethod
    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        """The arguments for a mean of `n` values near `y`, with a further standard error."""


class _Normal:
    def log_density(self, z: Array, given: Arguments) -> Array:
        return -0.5 * (z * z + math.log(2 * math.pi))

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return special.log_ndtr(z)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.standard_normal(_shape(given))

    def information(self, given: Arguments) -> Array:
        return 1.0

    def spread_scores(self, given: Arguments) -> list[Score]:
        return [{"log_scale": math.sqrt(2)}]


class _Laplace:
    def log_density(self, z: Array, given: Arguments) -> Array:
        return -np.abs(z) - math.log(2)

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-np.abs(z))))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.laplace(size=_shape(given))

    def information(self, given: Arguments) -> Array:
        return 1.0

    def spread_scores(self, given: Arguments) -> list[Score]:
        return [{"log_scale": 1.0}]


class _Student:
    def log_density(self, z: Array, given: Arguments) -> Array:
        df, gammaln = given["df"], special.gammaln
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(math.pi * df)
        return constant - (df + 1) / 2 * np.log(1 + z * z / df)

    def log_cdf(self, z: Array, given: Arguments) -> Array:
        return np.log(special.stdtr(given["df"], z))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return rng.standard_t(_positive(given["df"]), size=_shape(given))

    def information(self, given: Arguments) -> Array:
        return (given["df"] + 1) / (given["df"] + 3)

    def spread_scores(self, given: Arguments) -> list[Score]:
        """The Cholesky factor of the information of Lange, Little and Taylor (1989)."""
        df = given["df"]
        first = np.sqrt(2 * df / (df + 3))
        shared = -2 / ((df + 1) * (df + 3) * first)
        whole = (special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)) / 4
        whole = whole - (df + 5) / (2 * df * (df + 1) * (df + 3))
        rest = np.sqrt(np.maximum(whole - shared * shared, 0.0))
        return [{"log_scale": first, "df": shared}, {"df": rest}]


@dataclass(frozen=True, kw_only=True)
class _Additive(Family):
    """Symmetric noise that is added on an axis. Subclasses bend the axis."""

    shape: _Normal | _Laplace | _Student
    row_options: tuple[str, ...] = ROW_OPTIONS

    def gap(self, y: Array, given: Arguments) -> Array:
        """How far `y` lies above the prediction, along the axis."""
        return y - given["prediction"]

    def moved(self, gap: Array, given: Arguments) -> Array:
        """The value that lies `gap` above the prediction."""
        return given["prediction"] + gap

    def log_slope(self, y: Array, given: Arguments) -> Array:
        """The log of how much the axis is stretched at `y`."""
        return 0.0

    def bending(self, y: Array, given: Arguments) -> Score:
        """The slope of `log_slope` in each option."""
        return {}

    def after(self, row: Row, before: Row, elapsed: Array) -> Row:
        """The gaps, in units of their scales, are a first-order autoregression in time."""
        kept, scale = np.exp(-elapsed / _positive(row.given["memory"])), row.given["scale"]
        drift = kept * scale * self.gap(*before) / before.given["scale"]
        return Row(row.y, {**row.given, "scale": scale * np.sqrt(1 - kept * kept), "drift": drift})

    def _surprise(self, y: Array, given: Arguments) -> Array:
        return self.gap(y, given) - given["drift"] if "drift" in given else self.gap(y, given)

    def log_density(self, y: Array, given: Arguments) -> Array:
        z = self._surprise(y, given) / given["scale"]
        stretch = self.log_slope(y, given) - np.log(given["scale"])
        return self.shape.log_density(z, given) + stretch

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        z = self._surprise(y, given) / _positive(given["scale"])
        return self.shape.log_cdf(-z if upper else z, given)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        return self.moved(given["scale"] * self.shape.draw(given, rng), given)

    def width(self, given: Arguments) -> Array:
        slope = np.exp(self.log_slope(np.abs(given["prediction"]), given))
        return given["scale"] / (slope * np.sqrt(self.shape.information(given)))

    def scores(self, given: Arguments) -> list[Score]:
        """An option that bends the axis counts by how it scales noise of the usual size."""
        usual = self.moved(given["scale"], {**given, "prediction": np.abs(given["prediction"])})
        bending = {key: -slope for key, slope in self.bending(usual, given).items()}
        log_scale = {"scale": 1 / given["scale"], **bending}
        first, *others = map(dict, self.shape.spread_scores(given))
        weight = first.pop("log_scale")
        first |= {key: weight * slope for key, slope in log_scale.items()}
        location = {"prediction": 1 / self.width(given)}
        if "drift" in given:
            location["drift"] = np.sqrt(self.shape.information(given)) / given["scale"]
        return [location, first, *others]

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

    def bending(self, y: Array, given: Arguments) -> Score:
        return {"knee": y * y / (given["knee"] * (y * y + given["knee"] ** 2))}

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

    def bending(self, y: Array, given: Arguments) -> Score:
        level = given["level"]
        return {"power": np.log(y / level), "level": (1 - given["power"]) / level}

    @staticmethod
    def _raised(y: Array, given: Arguments) -> Array:
        # A model may predict below zero, so the axis carries on there as its mirror image.
        return np.copysign(np.power(np.abs(y) / given["level"], given["power"]), y)


class _Gamma(Family):
    def log_density(self, y: Array, given: Arguments) -> Array:
        shape = _positive(given["scale"]) ** -2
        x = shape * y / given["prediction"]
        return shape * np.log(x) - x - np.log(y) - special.gammaln(shape)

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        shape = _positive(given["scale"]) ** -2
        tail = special.gammaincc if upper else special.gammainc
        return np.log(tail(shape, shape * y / given["prediction"]))

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        shape = _positive(given["scale"]) ** -2
        return np.maximum(given["prediction"], 0.0) * rng.gamma(shape, size=_shape(given)) / shape

    def width(self, given: Arguments) -> Array:
        return given["scale"] * given["prediction"]

    def scores(self, given: Arguments) -> list[Score]:
        shape = given["scale"] ** -2
        of_shape = np.sqrt(np.maximum(special.polygamma(1, shape) - 1 / shape, 0.0))
        return [
            {"prediction": 1 / self.width(given)},
            {"scale": 2 * shape * of_shape / given["scale"]},
        ]

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        scale = np.sqrt(given["scale"] ** 2 / n + np.where(sem > 0, sem / y, 0.0) ** 2)
        return {**given, "scale": np.copysign(scale, given["scale"])}


class _Counts(Family):
    """Poisson counts or, with a scale, negative binomial. A mean of n is scored by its total."""

    def log_density(self, y: Array, given: Arguments) -> Array:
        n, mean, size = self._totals(given)
        count = np.rint(n * y)
        common = special.xlogy(count, mean) - special.gammaln(count + 1)
        if size is None:
            return common - mean
        ways = special.gammaln(count + size) - special.gammaln(size) - count * np.log(size)
        return common + ways - (count + size) * np.log1p(mean / size)

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        n, mean, size = self._totals(given)
        first_above = np.ceil(n * y) if upper else np.floor(n * y) + 1
        if size is None:
            tail = (special.gammainc if upper else special.gammaincc)(first_above, mean)
        elif upper:
            tail = special.betainc(first_above, size, mean / (mean + size))
        else:
            tail = special.betainc(size, first_above, size / (mean + size))
        return np.where(first_above > 0, np.log(tail), 0.0 if upper else -np.inf)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        n, mean, size = self._totals(given)
        rate = mean if size is None else mean * rng.gamma(size, size=_shape(given)) / size
        # NumPy refuses NaN, and rates so large that the noise is below rounding anyway.
        usual = rate < 1e18
        return np.where(usual, rng.poisson(np.where(usual, rate, 0.0), _shape(given)), rate) / n

    def width(self, given: Arguments) -> Array:
        n, mean, size = self._totals(given)
        return np.sqrt(mean if size is None else mean + mean**2 / size) / n

    def scores(self, given: Arguments) -> list[Score]:
        """That of the size has no closed form, and is taken from the change in the variance."""
        _, mean, size = self._totals(given)
        of_size = {} if size is None else {"scale": mean / (mean + size) / given["scale"] / 2**0.5}
        return [{"prediction": 1 / self.width(given)}, of_size]

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        return {**given, "n": n}

    def _totals(self, given: Arguments) -> tuple[Array, Array, Array | None]:
        n = given.get("n", 1.0)
        size = None if self.scale is None else n * _positive(given["scale"])
        return n, n * np.maximum(given["prediction"], 0.0), size


class _Cumulative(_Counts):
    """Running totals of counts whose variance is a multiple of their mean, as is that of a sum."""

    def after(self, row: Row, before: Row, elapsed: Array) -> Row:
        increase = row.given["prediction"] - before.given["prediction"]
        return Row(row.y - before.y, {**row.given, "prediction": increase})

    def _totals(self, given: Arguments) -> tuple[Array, Array, Array | None]:
        # On a plateau, an increase is lost in the solver's error.
        n = given.get("n", 1.0)
        mean = n * np.maximum(given["prediction"], 1e-9)
        return n, mean, mean / _positive(given["scale"])


class _Survivors(Family):
    """Those who are left of a cohort, in units in which all of it is the `whole`."""

    def after(self, row: Row, before: Row, elapsed: Array) -> Row:
        given, left = row.given, np.maximum(before.y, 1e-9)
        kept = given["prediction"] / np.maximum(before.given["prediction"], 1e-300)
        at_risk = given["scale"] * left / given["whole"]
        return Row(row.y, {"prediction": left * kept, "scale": at_risk, "whole": left})

    def log_density(self, y: Array, given: Arguments) -> Array:
        n, k, p = self._trials(y, given)
        ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return ways + k * np.log(p) + (n - k) * np.log1p(-p)

    def log_tail(self, y: Array, given: Arguments, *, upper: bool) -> Array:
        n, k, p = self._trials(y, given)
        k, p = (k, p) if upper else (n - k, 1 - p)
        return np.where(k > 0, np.log(special.betainc(np.maximum(k, 1), n - k + 1, p)), 0.0)

    def draw(self, given: Arguments, rng: np.random.Generator) -> Array:
        n, _, p = self._trials(0.0, given)
        counts = rng.binomial(np.nan_to_num(n).astype(int), np.nan_to_num(p), _shape(given))
        return counts * given["whole"] / n + 0 * p

    def width(self, given: Arguments) -> Array:
        p = self._trials(0.0, given)[2]
        return given["whole"] * np.sqrt(p * (1 - p) / given["scale"])

    def scores(self, given: Arguments) -> list[Score]:
        return [{"prediction": 1 / self.width(given)}]

    def of_mean(self, given: Arguments, y: Array, n: Array, sem: Array) -> Arguments:
        return given

    def _trials(self, y: Array, given: Arguments) -> tuple[Array, Array, Array]:
        """How many might be left, how many are, and the chance of each."""
        # A curve above the whole fits as badly as one below it, or nothing would hold a start down.
        share = 1 - np.abs(1 - given["prediction"] / given["whole"])
        chance = np.minimum(np.maximum(share, 1e-300), 1 - 1e-9)
        return np.rint(given["scale"]), np.rint(y * given["scale"] / given["whole"]), chance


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
        censors_zero=True,
    ),
    "gamma": _Gamma(scale="cv", support="positive"),
    "poisson": _Counts(scale=None, support="counts"),
    "negbinomial": _Counts(scale="phi", support="counts"),
    "cumulative": _Cumulative(scale="dispersion", support="counts", direction=1),
    "survivors": _Survivors(scale="cohort", options={"whole": 1.0}, support="counts", direction=-1),
}
