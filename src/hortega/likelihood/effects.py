"""Random effects: how the groups' values scatter about the typical ones.

Indices of typical values, spreads and correlations are rows of `Space.extended`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from hortega.core import triangular
from hortega.core.arrays import Floats, Integers
from hortega.model.model import Condition, Model

# A prior that gives less than this to negative values describes a positive quantity.
NEGLIGIBLE_BELOW_ZERO = 0.05


def is_positive(model: Model, name: str) -> bool:
    """Whether a parameter is positive in every condition, and so varies on the log scale."""
    parts: list[Model | Condition] = [model, *model.conditions.values()]
    return all(
        part.priors[name].cdf(0.0) < NEGLIGIBLE_BELOW_ZERO
        if name in part.priors
        else part.parameters[name] > 0
        for part in parts
        if not math.isnan(part.parameters.get(name, math.nan))
    )


def correlation_names(model: Model, label: str) -> dict[tuple[int, int], str]:
    """The parameter that may correlate each two effects of a label, by (later, earlier)."""
    effects = [effect for effect in model.random_effects if effect.label == label]
    found = {}
    for first, second in combinations(range(len(effects)), 2):
        usual = effects[first].correlation(effects[second])
        other = effects[second].correlation(effects[first])
        found[second, first] = other if other in model.parameters else usual
    return found


@dataclass(frozen=True, eq=False)
class Effect:
    """One parameter's value in each group: that of the first condition it was measured in."""

    parameter: str
    label: str
    groups: tuple[str, ...]
    columns: slice
    positive: bool
    typical: Integers  # for each group
    spread: int
    is_settled: bool = True  # whether each group has that typical value in all its rows

    @property
    def name(self) -> str:
        return f"{self.parameter}_by_{self.label}"

    def apply(self, typical: Floats, deviation: Floats) -> Floats:
        """The value that lies `deviation` from a typical one."""
        return typical * np.exp(deviation) if self.positive else typical + deviation

    def axis(self, value: Floats) -> Floats:
        """A value on the scale on which the groups are normal."""
        return np.log(value) if self.positive else value

    def axis_slope(self, value: Floats) -> Floats:
        """The slope of `axis`."""
        return 1 / value if self.positive else np.ones_like(value)

    def rebased(self, value: Floats, old: Floats, new: Any) -> Floats:
        """The value that deviates from `new` as `value` does from `old`."""
        return np.asarray(value * (new / old) if self.positive else value + (new - old))


@dataclass(frozen=True)
class Level:
    """The effects of one label, which are jointly normal. Arrays are (effect, group, sample).

    Correlations are partial ones, as `triangular.from_correlations` takes them.
    """

    effects: tuple[Effect, ...]
    correlations: Mapping[tuple[int, int], int]

    @cached_property
    def columns(self) -> Integers:
        """(effect, group)."""
        return np.array([np.arange(e.columns.start, e.columns.stop) for e in self.effects])

    def root(self, extended: Floats) -> Floats:
        """The Cholesky factor of the effects' covariance, (effect, effect, sample)."""
        root = np.zeros((len(self.effects), len(self.effects), extended.shape[1]))
        spreads = [extended[effect.spread] for effect in self.effects]
        partials = {pair: extended[row] for pair, row in self.correlations.items()}
        for i, row in enumerate(triangular.from_correlations(spreads, partials)):
            for j, entry in enumerate(row):
                root[i, j] = entry
        return root

    def root_slopes(self, extended: Floats) -> list[tuple[int, Floats]]:
        """The row of each spread and correlation, with the slope of `root` in it."""
        root, found = self.root(extended), []
        for i, effect in enumerate(self.effects):
            slope, left = np.zeros_like(root), extended[effect.spread]
            slope[i] = root[i] / left
            found.append((effect.spread, slope))
            for j in (j for j in range(i) if (i, j) in self.correlations):
                partial, slope = extended[self.correlations[i, j]], np.zeros_like(root)
                rest = (1 - partial) * (1 + partial)
                slope[i, j], slope[i, j + 1 :] = left, -partial / rest * root[i, j + 1 :]
                found.append((self.correlations[i, j], slope))
                left = left * np.sqrt(rest)
        return found

    def values(self, extended: Floats, deviations: Floats) -> Floats:
        """The groups' values in natural units."""
        pairs = zip(self.effects, deviations, strict=True)
        return np.array([effect.apply(extended[effect.typical], gap) for effect, gap in pairs])

    def deviations(self, extended: Floats, columns: Floats) -> Floats:
        """How far the groups in values (parameter, sample) are from typical."""
        return np.array(
            [e.axis(columns[e.columns]) - e.axis(extended[e.typical]) for e in self.effects]
        )
