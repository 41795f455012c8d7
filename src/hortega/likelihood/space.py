"""The estimated parameters of a model, laid out as the columns of a matrix.

Shared parameters come first, then each random effect's value in each group. `values` are in
natural units. `free` points are unbounded: a bounded parameter is on a log or logit scale, and a
group's value is a standard normal under the prior. Both are (sample, parameter).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.likelihood.effects import Effect, Level, correlation_names, is_positive
from hortega.model.model import Model, RandomEffect
from hortega.model.priors import Prior

if TYPE_CHECKING:
    import pandas as pd

Group = str | Mapping[str, str] | None

ONE_SD = math.erfc(math.sqrt(0.5)) / 2


class Space:
    """The parameters that a model leaves to be estimated from a table.

    Attributes:
        names: Every column, as in `a`, `k[treated]`, `a_sd_study` and `a_by_study[Hu 2012]`.
        shared: How many columns come before the groups' values.
        priors: The priors of those columns.
        nominal: The model's own values, with every group at the typical one.
        effects: The random effects.
        levels: The same by label, with their correlations.
    """

    def __init__(self, model: Model, table: pd.DataFrame) -> None:
        self.model = model
        seen = list(table["condition"].unique()) if "condition" in table else []
        self._conditions: dict[str | None, Model] = {
            condition: model.under(condition) for condition in [None, *seen, *model.conditions]
        }
        self._columns: dict[str | None, dict[str, int]] = {}
        found: dict[str, tuple[Prior, float]] = {}
        positions: dict[str, int] = {}
        for condition, version in self._conditions.items():
            own = set(model.differing) if condition in seen else set()
            if condition is not None and condition in model.conditions:
                own |= model.conditions[condition].priors.keys()
            self._columns[condition] = columns = {}
            for name, prior in version.priors.items():
                if name in own or name not in model.differing:
                    key = f"{name}[{condition}]" if name in own else name
                    found.setdefault(key, (prior, version.parameters.get(name, prior.median)))
                    columns[name] = positions.setdefault(key, len(positions))
        self.names = tuple(found)
        self.shared = len(found)
        self.priors = tuple(prior for prior, _ in found.values())
        self._constants: list[float] = []
        self.effects = tuple(self._add_effect(effect, table) for effect in model.random_effects)
        self.levels = {effect.label: self._level(effect.label) for effect in self.effects}
        self._axes = _Axes(self.priors)
        nominal = np.array([value for _, value in found.values()], dtype=float)
        extended = self.extended(nominal[:, None])[:, 0]
        self.nominal = np.concatenate([nominal, *(extended[e.typical] for e in self.effects)])

    def __len__(self) -> int:
        return len(self.names)

    def extended(self, columns: Floats) -> Floats:
        """The shared rows of (parameter, sample), then what the effects need that is fixed."""
        fixed = np.repeat(np.array(self._constants)[:, None], columns.shape[1], axis=1)
        return np.concatenate([columns[: self.shared], fixed])

    def shared_values(self, free: Floats) -> tuple[Floats, Floats]:
        """For free (shared parameter, sample): the values, and the log prior density of `free`."""
        with np.errstate(all="ignore"):
            values, density = self._axes.values(free)
            for prior, column in zip(self.priors, values, strict=True):
                density += prior.log_density(column)
        return values, np.where(density < np.inf, density, -np.inf)

    def unpack(self, free: Floats) -> tuple[Floats, Floats]:
        """The values of free points, and their log prior density in free space."""
        columns = np.atleast_2d(free).T
        shared, density = self.shared_values(columns[: self.shared])
        if not self.effects:
            return shared.T, density
        values = self.with_groups(shared, columns)
        return values.T, density + _standard_normal(columns[self.shared :])

    def with_groups(self, shared: Floats, free: Floats) -> Floats:
        """All values (parameter, sample), given the shared ones and the free points."""
        extended, values = self.extended(shared), np.empty(free.shape)
        values[: self.shared] = shared
        with np.errstate(all="ignore"):
            for level in self.levels.values():
                deviations = level.scatter(level.root(extended), free[level.columns])
                values[level.columns] = level.values(extended, deviations)
        return values

    def to_values(self, free: Floats) -> Floats:
        """Free points in natural units."""
        return self.unpack(free)[0].reshape(np.shape(free))

    def log_prior_free(self, free: Floats) -> Floats:
        """The log prior density of free points, the Jacobian included."""
        return self.unpack(free)[1]

    def to_free(self, values: Floats) -> Floats:
        """Values as free points. One on a bound or beyond it is moved just inside."""
        columns = np.atleast_2d(values).T
        free, extended = np.empty(columns.shape), self.extended(columns)
        with np.errstate(all="ignore"):
            free[: self.shared] = self._axes.free(columns[: self.shared])
            for level in self.levels.values():
                deviations = level.deviations(extended, columns)
                free[level.columns] = level.standardise(level.root(extended), deviations)
        return free.T.reshape(np.shape(values))

    def log_prior(self, values: Floats) -> Floats:
        """The log prior density in natural units."""
        columns = np.atleast_2d(values).T
        density = np.zeros(columns.shape[1])
        with np.errstate(all="ignore"):
            for prior, column in zip(self.priors, columns, strict=False):
                density += prior.log_density(column)
            if self.effects:
                density += _standard_normal(self.to_free(columns.T).T[self.shared :])
            for level in self.levels.values():
                widths = np.einsum("iis->is", level.root(self.extended(columns)))
                density -= level.columns.shape[1] * np.log(widths).sum(axis=0)
            for effect in (effect for effect in self.effects if effect.positive):
                density -= np.log(columns[effect.columns]).sum(axis=0)
        return np.where(np.isnan(density), -np.inf, density)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Values drawn from the prior."""
        shared = np.array([prior.quantile(rng.random(count)) for prior in self.priors])
        return self._with_fresh_groups(shared.reshape(-1, count), rng).T

    def carry(self, source: Space, values: Floats, rng: np.random.Generator) -> Floats:
        """Values of another space in this one. What it lacks is drawn given what it has."""
        known = dict(zip(source.names, np.atleast_2d(values).T, strict=True))
        columns = self.draw(len(np.atleast_2d(values)), rng).T
        for index, name in enumerate(self.names[: self.shared]):
            columns[index] = known.get(name, columns[index])
        columns = self._with_fresh_groups(columns[: self.shared], rng)
        theirs = source.extended(np.atleast_2d(values).T)
        ours = self.extended(columns)
        for effect in self.effects:
            for other in (other for other in source.effects if other.name == effect.name):
                homes = dict(zip(other.groups, other.typical, strict=True))
                for index, group in enumerate(effect.groups):
                    if group in homes:
                        value, home = known[f"{effect.name}[{group}]"], theirs[homes[group]]
                        columns[effect.columns.start + index] = effect.rebased(
                            value, home, ours[effect.typical[index]]
                        )
        return columns.T

    def parameters(
        self,
        values: Floats,
        condition: str | None = None,
        group: Group = None,
        fresh: np.random.Generator | None = None,
    ) -> dict[str, Floats]:
        """What a solver of `model.under(condition)` needs, for each sample.

        Args:
            group: A group's name, or a name for each of some labels. Other labels are typical.
            fresh: A generator with which to draw new groups for those other labels instead.
        """
        columns = np.atleast_2d(values).T
        if condition is None and self.model.differing:
            named = ", ".join(name for name in self._conditions if name is not None)
            raise InputError(f"'{self.model.differing[0]}' differs by condition. Choose: {named}.")
        if condition is not None:
            require_known(condition, [name for name in self._conditions if name], "condition")
        if lacking := self._conditions[condition].priors.keys() - self._columns[condition].keys():
            raise InputError(f"No data of condition '{condition}' tell of '{min(lacking)}'.")
        members = self._members(group)
        found = {name: columns[index] for name, index in self._columns[condition].items()}
        for name, value in self.varying(columns, condition, members).items():
            found[name] = value[0]
        for label, level in self.levels.items():
            if fresh is not None and label not in members:
                normals = fresh.standard_normal((len(level.effects), 1, columns.shape[1]))
                deviations = level.scatter(level.root(self.extended(columns)), normals)[:, 0]
                for effect, deviation in zip(level.effects, deviations, strict=True):
                    if (name := effect.parameter) in self._conditions[condition].parameters:
                        typical = np.asarray(found.get(name, self._fixed(name, condition)))
                        found[name] = effect.apply(typical, deviation)
        return found

    def columns(self, condition: str | None) -> Mapping[str, int]:
        """The column of each parameter that is estimated in a condition."""
        return self._columns[condition]

    def varying(
        self,
        columns: Floats,
        condition: str | None,
        members: Mapping[str, Integers],
        names: Iterable[str] | None = None,
    ) -> dict[str, Floats]:
        """Each varying parameter (member, sample), given each member's group under each label."""
        found: dict[str, Floats] = {}
        for effect in self._effects_under(condition):
            name = effect.parameter
            if effect.label not in members or (names is not None and name not in names):
                continue
            groups = members[effect.label]
            own = columns[effect.columns][groups]
            if name in found or len(self._conditions) > 1:
                index = self._columns[condition].get(name)
                typical = self._fixed(name, condition) if index is None else columns[index]
                home = self.extended(columns)[effect.typical[groups]]
                own = effect.rebased(own, home, found.get(name, typical))
            found[name] = own
        return found

    @cached_property
    def scales(self) -> Floats:
        """How wide the prior is along each free coordinate."""
        ends = np.array([prior.quantile([ONE_SD, 1 - ONE_SD]) for prior in self.priors]).reshape(
            -1, 2
        )
        widths = np.abs(np.diff(self._axes.free(ends), axis=1)[:, 0]) / 2
        return np.concatenate([widths, np.ones(len(self) - self.shared)])

    def _effects_under(self, condition: str | None) -> list[Effect]:
        return [e for e in self.effects if e.parameter in self._conditions[condition].parameters]

    def _fixed(self, name: str, condition: str | None) -> float:
        return self._conditions[condition].parameters.get(name, self.model.parameters[name])

    def _source(self, name: str, condition: str | None) -> int:
        if name in self._columns[condition]:
            return self._columns[condition][name]
        if (value := self._fixed(name, condition)) not in self._constants:
            self._constants.append(value)
        return self.shared + self._constants.index(value)

    def _add_effect(self, effect: RandomEffect, table: pd.DataFrame) -> Effect:
        first = table.drop_duplicates(effect.label)
        groups = tuple(first[effect.label])
        homes = first["condition"] if "condition" in table else [None] * len(groups)
        placed = Effect(
            effect.parameter,
            effect.label,
            groups,
            slice(len(self), len(self) + len(groups)),
            is_positive(self.model, effect.parameter),
            np.array([self._source(effect.parameter, home) for home in homes]),
            self._source(effect.spread, None),
        )
        self.names += tuple(f"{placed.name}[{group}]" for group in groups)
        return placed

    def _level(self, label: str) -> Level:
        named = correlation_names(self.model, label).items()
        return Level(
            tuple(effect for effect in self.effects if effect.label == label),
            {
                pair: self._source(name, None)
                for pair, name in named
                if name in self.model.parameters
            },
        )

    def _with_fresh_groups(self, shared: Floats, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(self) - self.shared, shared.shape[1]))
        return self.with_groups(shared, np.concatenate([shared, normals]))

    def _members(self, group: Group) -> dict[str, Integers]:
        if group is None:
            return {}
        groups = {effect.label: effect.groups for effect in self.effects}
        if not groups:
            raise InputError("Nothing in this model varies by group, so there is none to choose.")
        if not isinstance(group, Mapping):
            require_known(
                str(group), [name for names in groups.values() for name in names], "group"
            )
            labels = [label for label, names in groups.items() if str(group) in names]
            if len(labels) > 1:
                raise InputError(
                    f"'{group}' is both a {labels[0]} and a {labels[1]}. "
                    f"Say which, as in group={{'{labels[0]}': '{group}'}}."
                )
            group = {labels[0]: group}
        for label, name in group.items():
            require_known(label, groups, "label that a parameter varies by")
            require_known(str(name), groups[label], label)
        return {label: np.array([groups[label].index(str(name))]) for label, name in group.items()}


def _standard_normal(z: Floats) -> Floats:
    return np.asarray(-0.5 * (np.einsum("ij,ij->j", z, z) + len(z) * math.log(2 * math.pi)))


class _Axes:
    """The maps from the real line onto the supports of priors, for (parameter, sample) arrays."""

    def __init__(self, priors: tuple[Prior, ...]) -> None:
        low, high = np.array([prior.support for prior in priors]).reshape(-1, 2).T
        below, above = np.isfinite(low), np.isfinite(high)
        # A scale parameter is logged first, whatever its bounds, so that products stay straight.
        logged = np.array([prior.family.startswith("log") for prior in priors], dtype=bool)
        self.logged = np.flatnonzero(logged := logged & above & (low > 0))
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

    def free(self, values: Floats) -> Floats:
        free = np.array(values, dtype=float)
        free[self.logged] = np.log(np.maximum(free[self.logged], 1e-300))
        free[self.single] = np.log(np.maximum(self.side * (free[self.single] - self.bound), 1e-300))
        share = np.clip((free[self.double] - self.low) / self.width, 1e-15, 1 - 1e-15)
        free[self.double] = np.log(share) - np.log1p(-share)
        return free
