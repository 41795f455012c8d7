"""Where each input of the template gets its value, for each row of the data.

All values of a sample are rows of one table: the estimates, the constants, and each varying
parameter's value in each combination of groups. Runs and rows then differ only in which of those
sources they read.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.runs import Runs, crossed
from hortega.likelihood.cells import NOWHERE, Cell
from hortega.likelihood.conditions import Binding, Template
from hortega.likelihood.effects import Effect
from hortega.likelihood.space import Space


@dataclass(frozen=True)
class _Varying:
    """A parameter's values in the combinations of groups and typical values that the rows have.

    Attributes:
        sources: For each combination. They are the groups' own columns if nothing else enters.
        typical: The source of each one's typical value.
        own, homes: For each effect, the source of each one's group, and of what it deviates from.
        combination: For each row of the data.
    """

    effects: tuple[Effect, ...]
    sources: Integers
    typical: Integers
    own: tuple[Integers, ...]
    homes: tuple[Integers, ...]
    combination: Integers
    is_derived: bool


class SourceTable:
    """The rows of the table. Asking for a new constant adds one, so ask for all before `fill`."""

    def __init__(self, space: Space, template: Template, runs: Runs) -> None:
        self.space, self._bindings, self._runs = space, template.bindings, runs
        self.count = len(space)
        self._constants: dict[float | None, int] = {}
        self._by_condition: dict[str, tuple[Integers, Mapping[str, np.ndarray]]] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)
        self._varying = {
            name: self._vary(tuple(e for e in space.effects if e.parameter == name))
            for name in dict.fromkeys(effect.parameter for effect in space.effects)
        }

    def constant(self, value: float) -> int:
        key = None if math.isnan(value) else value
        if key not in self._constants:
            self._constants[key] = self._reserve(1)[0]
        return self._constants[key]

    @property
    def constants(self) -> dict[int, float]:
        """The value of each source that has only one."""
        return {source: math.nan if x is None else x for x, source in self._constants.items()}

    def of(self, name: str, rows: Integers) -> Integers:
        """The source of one of the template's inputs, for these rows of the data."""
        cells = self.space.cells.codes[rows]
        usual, varying = self._resolved(name)
        found = usual[cells]
        for parameter, is_bound in varying.items():
            own, there = self._varying[parameter], is_bound[cells]
            found[there] = own.sources[own.combination[rows[there]]]
        return found

    def effects(self, name: str) -> list[Effect]:
        """The effects that reach an input."""
        return [effect for key in self._resolved(name)[1] for effect in self._varying[key].effects]

    def seed(self, effect: Effect, sources: Integers) -> Integers:
        """The sources of how these change with the deviation of their group in an effect."""
        moved = np.isin(sources, self._varying[effect.parameter].sources)
        return np.where(moved, sources if effect.positive else self.one, self.zero)

    def fill(self, table: Floats) -> None:
        """Work out the varying parameters, in a table that has the estimates and constants."""
        for varying in self._varying.values():
            if varying.is_derived:
                value = table[varying.typical]
                for effect, own, home in zip(
                    varying.effects, varying.own, varying.homes, strict=True
                ):
                    value = effect.rebased(table[own], table[home], value)
                table[varying.sources] = value

    def slopes(self) -> tuple[Integers, Integers, Integers, Integers]:
        """Each slope that is not zero: its source, its coordinate, and the sources of its ratio."""
        shared = np.arange(self.space.shared)
        parts = [np.array([shared, shared, 0 * shared + self.one, 0 * shared + self.one])]
        for varying in self._varying.values():
            sources, typical = varying.sources, varying.typical
            one = np.full(len(sources), self.one)
            above, below = (sources, typical) if varying.effects[0].positive else (one, one)
            parts.append(np.array([sources, typical, above, below])[:, typical < len(shared)])
            parts += [np.array([sources, own, above, one]) for own in varying.own]
        joined = np.concatenate(parts, axis=1)
        source, coordinate, above, below = joined[:, np.argsort(joined[0], kind="stable")]
        return source, coordinate, above, below

    def least_sizes(self) -> Floats:
        """For each source, a change that matters even where its value is near zero."""
        space, sizes = self.space, np.zeros(self.count)
        sizes[: space.shared] = space.priors.widths * ~space.priors.of_logarithm
        usual = space.extended(space.nominal[:, None])[:, 0]
        for varying in self._varying.values():
            if not (effect := varying.effects[0]).positive:
                sizes[varying.sources] = usual[effect.spread]
        return sizes

    def _reserve(self, count: int) -> Integers:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _source(self, binding: Binding, cell: Cell) -> int:
        if not isinstance(binding, str):
            return self.constant(binding)
        if (column := self.space.column(binding, cell)) is not None:
            return column
        return self.constant(self.space.fixed(binding, cell.condition))

    def _typical(self, name: str) -> Integers:
        """A parameter's source in each cell."""
        cells = self.space.cells.levels
        if name not in self.space.by_condition:
            return np.full(len(cells), self._source(name, NOWHERE))
        return np.array([self._source(name, cell) for cell in cells])

    def _resolved(self, name: str) -> tuple[Integers, Mapping[str, np.ndarray]]:
        """By cell: an input's typical source, and whether it is each varying parameter."""
        if name not in self._by_condition:
            cells, named = self.space.cells.levels, self.space.model.conditions
            if (given := self._bindings.get(name)) is None:
                usual = self._typical(name)
                varying = {name: np.ones(len(usual), bool)} if name in self._varying else {}
            else:
                bound = [given.get(c if c in named else None, math.nan) for c, _ in cells]
                usual = np.array(list(map(self._source, bound, cells, strict=True)))
                varying = {
                    k: np.array([x == k for x in bound]) for k in self._varying if k in bound
                }
            self._by_condition[name] = usual, varying
        return self._by_condition[name]

    def _vary(self, effects: tuple[Effect, ...]) -> _Varying:
        typical = self._typical(effects[0].parameter)
        groups = [self._runs.factor(effect.label) for effect in effects]
        by_row = typical[self.space.cells.codes]
        combinations = crossed(by_row, *(group.codes for group in groups))
        members = [group.codes[combinations.firsts] for group in groups]
        own = tuple(e.columns.start + group for e, group in zip(effects, members, strict=True))
        homes = tuple(by_row[g.firsts[group]] for g, group in zip(groups, members, strict=True))
        typical = by_row[combinations.firsts]
        is_derived = len(effects) > 1 or bool((homes[0] != typical).any())
        sources = self._reserve(len(typical)) if is_derived else own[0]
        return _Varying(effects, sources, typical, own, homes, combinations.codes, is_derived)
