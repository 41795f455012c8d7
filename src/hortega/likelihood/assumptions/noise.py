"""The noise of a variable that has no `observe` line, and the size of any that was left open."""

import math
from collections.abc import Iterator

import numpy as np
import sympy

from hortega.core.arrays import Floats, Integers, rounded
from hortega.core.names import unused_name
from hortega.data.design import Unit
from hortega.data.ranges import range_of
from hortega.data.runs import Runs
from hortega.likelihood.assumptions.groups import Grouping
from hortega.likelihood.assumptions.scales import best_power, log_levels
from hortega.likelihood.means import best_pooling
from hortega.model.functions import names_in, symbol
from hortega.model.model import Model, RandomEffect
from hortega.model.noise import FAMILIES
from hortega.model.printer import name_text
from hortega.model.priors import Prior

# Tails from as heavy as a finite variance allows to normal (Juárez and Steel 2010).
DEGREES_OF_FREEDOM = Prior("gamma", (2, 0.1), lower=3)
# From noise in proportion to the value (near 0), through that of counts (1/2), to additive (1).
POWER = Prior("uniform", (0.01, 1))
DISPERSION = Prior("lognormal", (1, 3), lower=1e-3)
LONG_SERIES = 12  # rows, from which a drift can be told from chance


def undefined(model: Model, variable: str) -> set[str]:
    """The names in the scale of a variable's noise that nothing defines."""
    scale = model.observations[variable].scale
    return set() if scale is None else names_in(scale) - _names(model)


def scale_priors(model: Model, runs: Runs) -> list[str]:
    """Density 1/scale, which favours no unit, between limits far beyond any likely noise."""
    ranges: dict[str, list[float]] = {}
    measured = dict(runs.variable.items())
    for variable, noise in model.observations.items():
        for name in sorted(undefined(model, variable)):
            family, size = FAMILIES[noise.family], _size(runs.values[measured[variable]])
            absolute, relative = [1e-5 * size, 100 * size], [1e-5, 10.0]
            if family.support == "counts":
                limits = [0.01, 1e4]
            elif noise.scale != symbol(name):
                limits = absolute + relative
            else:
                limits = relative if family.support == "positive" else absolute
            ranges.setdefault(name, []).extend(limits)
    return [
        f"{name_text(name)} ~ {Prior('loguniform', (rounded(min(ends)), rounded(max(ends))))}"
        for name, ends in ranges.items()
    ]


class DefaultNoise:
    """Student noise whose growth with the value is estimated, and factors for some units.

    Attributes:
        lines: What has been written so far. The variables share all but their scales.
    """

    def __init__(self, model: Model, runs: Runs, groups: Grouping) -> None:
        self.model, self.runs, self.groups = model, runs, groups
        self.lines: list[str] = []
        self._taken = _names(model).union(*(undefined(model, v) for v in model.observations))
        self._written: dict[str, str] = {}

    def write(self, variable: str, rows: Integers, *, totals: bool, same_units: bool) -> None:
        """The noise of one variable.

        Args:
            totals: Whether its values are running totals of counts.
            same_units: Whether they are means of the same animals at every time.
        """
        name, values = name_text(variable), self.runs.values[rows]
        low, high = range_of(self.runs, variable)
        is_signed = low < 0 or self._is_logarithm(variable)
        centre = "*".join([*map(self._factor, [] if is_signed else self.groups.scaled), name])
        if totals:
            dispersion = self._estimated(f"dispersion_{variable}", DISPERSION)
            self.lines.append(f"observe {name} ~ cumulative({centre}, {dispersion})")
            return
        size, options = _size(values), [f"df={self._estimated('noise_df', DEGREES_OF_FREEDOM)}"]
        if is_signed:
            shifts = (f" + {rounded(size)!r}*{self._shift(unit)}" for unit in self.groups.scaled)
            cv = self._estimated("noise_cv", Prior("halfnormal", (0.3,)))
            scale = f"sqrt({self._scale(variable, size)}^2 + ({cv}*{name})^2)"
            family, centre = "student", centre + "".join(shifts)
        else:
            # At the geometric mean, the scale is nearly independent of the power.
            level = rounded(np.exp(np.log(values[values > 0]).mean())) if values.any() else 1.0
            options[:0] = f"power={self._estimated('noise_power', POWER)}", f"level={level!r}"
            family, scale = "boxcox", self._scale(variable, min(size, level))
            options += [f"upper={high:g}"] * (high < math.inf)
        options += self._of_series(rows, same_units)
        self.lines.append(f"observe {name} ~ {family}({', '.join([centre, scale, *options])})")

    def write_survivors(self, variable: str, cohort: int, whole: float) -> None:
        """The noise of what is left of one group."""
        name = name_text(variable)
        self.lines.append(f"observe {name} ~ survivors({name}, {cohort}, whole={whole:.15g})")

    def _of_series(self, rows: Integers, same_units: bool) -> Iterator[str]:
        runs = self.runs
        if same_units:
            yield "sem=0"
        elif pooling := best_pooling(runs, rows):
            yield f"pooling={pooling:g}"
        later = rows[runs.previous[rows] >= 0]
        steps = runs.times[later] - runs.times[runs.previous[later]]
        is_long = len(rows) >= LONG_SERIES * (len(rows) - len(later))
        if len(steps := steps[np.isfinite(steps)]) and (is_long or self.groups.drifting):
            step, most = rounded(np.median(steps) / 2), rounded(100 * steps.sum())
            prior = Prior("lognormal", (step, 2), upper=most)
            yield f"memory={self._estimated('noise_memory', prior)}"

    def _is_logarithm(self, variable: str) -> bool:
        definition = self.model.expressions.get(variable, symbol(variable))
        return any(isinstance(factor, sympy.log) for factor in sympy.Mul.make_args(definition))

    def _scale(self, variable: str, size: float) -> str:
        prior = Prior("lognormal", (rounded(size / 4), 2), lower=rounded(size * 1e-4))
        return self._estimated(f"sigma_{variable}", prior)

    def _factor(self, unit: Unit) -> str:
        """Log-normal or, if the groups' levels call for it, normal on a power axis.

        A log-normal factor turns one study that reports very little into a forecast that the next
        may report enormously much. But only the logarithm serves factors that span decades.
        """
        if (key := f"{unit.label}_factor") not in self._written:
            logs = log_levels(self.runs, unit.groups)
            width = rounded(max(1.0, 1.5 * float(logs.std())), 2)
            if power := best_power(logs):
                # This is 1 + power*effect, bent near zero to stay positive.
                base = f"0.99 + {power}*{self._effect(f'{unit.label}_effect', 0, unit, width)}"
                self._defined(key, f"(({base} + sqrt(({base})^2 + 0.04))/2)^(1/{power})")
            else:
                self._effect(key, 1, unit, width)
        return self._written[key]

    def _shift(self, unit: Unit) -> str:
        key = f"{unit.label}_shift"
        return self._written.get(key) or self._effect(key, 0, unit, 1.0)

    def _effect(self, key: str, typical: int, unit: Unit, width: float) -> str:
        spread = name_text(RandomEffect(unused_name(key, self._taken), unit.label).spread)
        name = self._defined(key, typical)
        self.lines.append(f"{name} varies by {name_text(unit.label)}")
        self.lines.append(f"{spread} ~ {Prior('halfnormal', (width,))}")
        return name

    def _estimated(self, key: str, prior: Prior) -> str:
        return self._defined(key, prior, "~")

    def _defined(self, key: str, value: object, sign: str = "=") -> str:
        """The name under which something was written, after writing it if it was not yet."""
        if key not in self._written:
            self._taken.add(name := unused_name(key, self._taken))
            self._written[key] = name_text(name)
            self.lines.append(f"{self._written[key]} {sign} {value}")
        return self._written[key]


def _names(model: Model) -> set[str]:
    return {*model.states, *model.expressions, *model.parameters}


def _size(values: Floats) -> float:
    """How much the values vary or, if they do not, how large they are."""
    largest = float(np.abs(values).max())
    spread = float(np.std(values / largest)) * largest if largest else 1.0
    return spread if spread > 1e-12 * largest else largest
