"""What is believed of a parameter before the data are seen."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hortega.core.errors import ModelError, suggest
from hortega.model.distributions import PRIOR_FAMILIES, Distribution, Values

WIDE_SD_OF_LOG = 2.3  # one sd is a factor of ten
WIDE_RELATIVE_SD = 10.0


def number_text(value: float) -> str:
    """The shortest model text that reads back as exactly this number."""
    text = repr(float(value)).removesuffix(".0")
    return text if math.isfinite(value) else f"{text}()"


@dataclass(frozen=True)
class Prior:
    """A distribution from one of the prior families, cut off at `lower` and `upper`."""

    family: str
    arguments: tuple[float, ...]
    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", tuple(map(float, self.arguments)))
        if (family := PRIOR_FAMILIES.get(self.family)) is None:
            hint = suggest(self.family, PRIOR_FAMILIES)
            raise ModelError(f"There is no prior called '{self.family}'.{hint}")
        form = f"{self.family}({', '.join(family.arguments)})"
        if len(self.arguments) != len(family.arguments):
            raise ModelError(f"Write this prior as {form}.")
        for name, value in zip(family.arguments, self.arguments, strict=True):
            if not math.isfinite(value) or (value <= 0 and name not in family.signed):
                wanted = "finite" if name in family.signed else "positive"
                raise ModelError(f"In {form}, {name} must be a {wanted} number, not {value:g}.")
        if family.arguments == ("lo", "hi") and self.arguments[0] >= self.arguments[1]:
            raise ModelError(f"In {form}, lo must be below hi.")
        if not self.lower < self.upper:
            raise ModelError("The prior's lower= must be below its upper=.")
        if not (self.support[0] < self.support[1] and abs(self._window[2]) > 0):
            raise ModelError(f"{self} has no probability between its bounds.")

    @cached_property
    def _whole(self) -> Distribution:
        return PRIOR_FAMILIES[self.family].build(*self.arguments)

    @cached_property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that the prior allows."""
        low, high = self._whole.support
        return max(low, self.lower, PRIOR_FAMILIES[self.family].least), min(high, self.upper)

    @cached_property
    def _window(self) -> tuple[bool, float, float]:
        """The tail that keeps its digits here, its value at the lower bound, and its change."""
        if self.support == self._whole.support:
            return False, 0.0, 1.0
        with np.errstate(all="ignore"):
            upper = bool(self._whole.tail(self.support[0], False) >= 0.5)
            first, last = (float(self._whole.tail(bound, upper)) for bound in self.support)
        return upper, first, last - first

    @property
    def median(self) -> float:
        """The value with half of the probability on either side."""
        return float(self.quantile(0.5))

    @property
    def terms(self) -> tuple[float, ...]:
        """All that `truncated_log_density` needs to know of the prior, beside its family."""
        return *self.support, math.log(abs(self._window[2])), *self.arguments

    def log_density(self, x: ArrayLike) -> NDArray[np.float64]:
        """The log of the normalised density: minus infinity outside the support."""
        with np.errstate(all="ignore"):
            return np.asarray(truncated_log_density(self.family, np.asarray(x, float), *self.terms))

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        """The probability of a value below x."""
        upper, first, change = self._window
        with np.errstate(all="ignore"):
            tail = self._whole.tail(np.clip(np.asarray(x, dtype=float), *self.support), upper)
        return np.asarray(np.clip((tail - first) / change, 0.0, 1.0) + 0.0)

    def quantile(self, u: ArrayLike) -> NDArray[np.float64]:
        """The value below which lies the share u of the probability."""
        upper, first, change = self._window
        with np.errstate(all="ignore"):
            values = self._whole.quantile(first + change * np.asarray(u, dtype=float), upper)
        return np.asarray(np.clip(values, *self.support))

    def __str__(self) -> str:
        parts = [number_text(value) for value in self.arguments]
        bounds = {"lower": self.lower, "upper": self.upper}
        parts += [f"{name}={number_text(x)}" for name, x in bounds.items() if math.isfinite(x)]
        return f"{self.family}({', '.join(parts)})"


def truncated_log_density(
    family: str, x: Values, low: Values, high: Values, log_mass: Values, *arguments: Values
) -> Values:
    """For arrays and for traced values."""
    density = PRIOR_FAMILIES[family].build(*arguments).log_density(x) - log_mass
    return np.where((x >= low) & (x <= high) & (np.abs(x) < np.inf), density, -np.inf)


def wide_prior(value: float) -> Prior:
    """A prior that says little more than the size of `value`, which is its median.

    A positive value stays positive, and lies within a factor of 100 with probability 95%. Any
    other value shows that the parameter has no such bound, so it may take either sign.
    """
    if value > 0:
        return Prior("lognormal", (value, WIDE_SD_OF_LOG))
    return Prior("normal", (value, float(f"{WIDE_RELATIVE_SD * (abs(value) or 1.0):.3g}")))
