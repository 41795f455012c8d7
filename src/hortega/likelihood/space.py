"""The estimated parameters of a model, laid out as the columns of a matrix.

Shared parameters come first, then each random effect's value in each group. `values` are in
natural units. `free` points are unbounded: a bounded parameter is on a log or logit scale, and a
group's value is a standard normal under the prior. Both are (sample, parameter).

Slopes are taken in coordinates: a shared parameter's value, and a group's deviation from its
typical value, on the log scale if that is positive.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from hortega.core import triangular
from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.data.runs import Runs
from hortega.likelihood.axes import Axes
from hortega.likelihood.cells import NOWHERE, Cell, cells_of
from hortega.likelihood.effects import Effect, Level, correlation_names, is_positive
from hortega.likelihood.priors import Priors
from hortega.model.model import Condition, Model, RandomEffect
from hortega.model.priors import Prior

Owner = tuple[str, str | None]

ONE_SD = math.erfc(math.sqrt(0.5)) / 2

_UNCHANGED = Condition()


class Space:
    """The parameters that a model leaves to be estimated from a table.

    Attributes:
        names: Every column, as in `a`, `k[treated]`, `a_sd_study` and `a_by_study[Hu 2012]`.
        shared: How many columns come before the groups' values.
        owners: The parameter of each of those columns, and the cells that it is for, if not all.
        cells: The cell of each row.
        priors: The priors of those columns.
        by_condition: The parameters that are not the same in all cells.
        nominal: The model's own values, with every group at the typical one.
        effects: The random effects.
        levels: The same by label, with their correlations.
    """

    def __init__(self, model: Model, runs: Runs) -> None:
        self.model, self._runs = model, runs
        self.cells = cells_of(model, runs)
        seen = dict.fromkeys(name for name in runs.condition.levels if name is not None)
        self._conditions = seen | dict.fromkeys(model.conditions)
        self._strata = {name: [x for k, x in model.strata if k == name] for name, _ in model.strata}
        apart = [name for name in model.priors if name in {*model.differing, *self._strata}]
        self.by_condition = {*model.differing, *self._strata}
        found: dict[Owner, tuple[Prior, float | None]] = {
            (name, None): (prior, model.parameters.get(name))
            for name, prior in model.priors.items()
            if name not in apart
        }
        unseen = [Cell(name) for name in model.conditions if name not in seen]
        for place, cell in enumerate([*self.cells.levels, *unseen]):
            changes = self._changes(cell.condition)
            replaced = {*changes.parameters, *changes.expressions, *changes.priors}
            self.by_condition |= replaced
            is_seen = place < len(self.cells.levels)
            priors = {
                name: model.priors[name] for name in apart if is_seen and name not in replaced
            }
            for name, prior in (priors | {**changes.priors}).items():
                found[self._owner(name, cell)] = prior, self.fixed(name, cell.condition)
        self.owners: tuple[Owner, ...] = tuple(found)
        self._own = {owner: column for column, owner in enumerate(self.owners)}
        self.names = tuple(k if own is None else f"{k}[{own}]" for k, own in self.owners)
        self.shared = len(found)
        self.priors = Priors([prior for prior, _ in found.values()])
        self._constants: dict[float, int] = {}
        self.effects = tuple(map(self._add_effect, model.random_effects))
        self.levels = {effect.label: self._level(effect.label) for effect in self.effects}
        self._axes = Axes(self.priors)
        nominal = np.array([p.median if x is None else x for p, x in found.values()], dtype=float)
        self.nominal = self.with_typical_groups(nominal)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def places(self) -> dict[str, int]:
        """The column of each name."""
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def index(self) -> pd.Index:
        """The names, to label a table with."""
        return pd.Index(self.names, name="parameter")

    @cached_property
    def channels(self) -> Integers:
        """For each column, its place if all groups of an effect are counted as one."""
        sizes = [1] * self.shared + [len(effect.groups) for effect in self.effects]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def of_noise(self) -> Booleans:
        """Which columns change only how the data scatter, and not the typical curve."""
        felt = self.model.predictive_parameters
        quiet = [name not in felt for name, _ in self.owners]
        return np.pad(np.array(quiet, dtype=bool), (0, len(self) - self.shared))

    @property
    def spans(self) -> Floats:
        """For a free coordinate that is the logit of a bounded logarithm, its range, or else 0."""
        axes, spans = self._axes, np.zeros(len(self))
        spans[axes.logged] = axes.width[np.isin(axes.double, axes.logged), 0]
        return spans

    @property
    def spreads(self) -> list[int]:
        """The columns of the spreads that are estimated."""
        return [effect.spread for effect in self.effects if effect.spread < self.shared]

    @property
    def correlations(self) -> list[int]:
        """Likewise, those of the correlations."""
        rows = (row for level in self.levels.values() for row in level.correlations.values())
        return [row for row in rows if row < self.shared]

    def column(self, name: str, cell: Cell) -> int | None:
        """Where a parameter is, if it is estimated in a cell."""
        changes = self._changes(cell.condition)
        is_replaced = name in changes.parameters or name in changes.expressions
        is_fixed = is_replaced and name not in changes.priors
        return None if is_fixed else self._own.get(self._owner(name, cell))

    def fixed(self, name: str, condition: str | None) -> float:
        """The value that the model gives a parameter in a condition."""
        usual = self.model.parameters.get(name, math.nan)
        return self._changes(condition).parameters.get(name, usual)

    def extended(self, columns: Floats) -> Floats:
        """The shared rows of (parameter, sample), then what the effects need that is fixed."""
        if not self._constants:
            return columns[: self.shared]
        fixed = np.repeat(np.array([*self._constants])[:, None], columns.shape[1], axis=1)
        return np.concatenate([columns[: self.shared], fixed])

    def with_typical_groups(self, shared: Floats) -> Floats:
        """One set of all values, from the shared ones."""
        extended = self.extended(shared[:, None])[:, 0]
        return np.concatenate([shared, *(extended[e.typical] for e in self.effects)])

    def shared_values(self, free: Floats) -> tuple[Floats, Floats]:
        """For free (shared parameter, sample): the values, and the log prior density of `free`."""
        with np.errstate(all="ignore"):
            values, density = self._axes.values(free)
            density += self.priors.log_density(values)
        return values, np.where(density < np.inf, density, -np.inf)

    def shared_free(self, values: Floats) -> Floats:
        """The inverse of `shared_values`."""
        with np.errstate(all="ignore"):
            return self._axes.free(values)

    def shared_slopes(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """The same values, and the slopes of both in each one's own free coordinate."""
        with np.errstate(all="ignore"):
            values, stretch, widening = self._axes.slopes(free)
            return values, stretch, widening + stretch * self.priors.expansion(values)[1]

    def from_coordinates(self, coordinates: Floats) -> Floats:
        """The values (parameter, sample) at some coordinates."""
        extended, values = self.extended(coordinates), np.empty(coordinates.shape)
        values[: self.shared] = coordinates[: self.shared]
        for e in self.effects:
            values[e.columns] = e.apply(extended[e.typical], coordinates[e.columns])
        return values

    def to_coordinates(self, values: Floats) -> Floats:
        """The inverse of `from_coordinates`."""
        extended, coordinates = self.extended(values), np.array(values)
        for level in self.levels.values():
            coordinates[level.columns] = level.deviations(extended, values)
        return coordinates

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
                deviations = triangular.multiply(level.root(extended), free[level.columns])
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
                free[level.columns] = triangular.solve(level.root(extended), deviations)
        return free.T.reshape(np.shape(values))

    def log_prior(self, values: Floats) -> Floats:
        """The log prior density in natural units."""
        columns = np.atleast_2d(values).T
        density = self.priors.log_density(columns[: self.shared])
        with np.errstate(all="ignore"):
            if self.effects:
                density += _standard_normal(self.to_free(columns.T).T[self.shared :])
            for level in self.levels.values():
                widths = np.einsum("iis->is", level.root(self.extended(columns)))
                density -= level.columns.shape[1] * np.log(widths).sum(axis=0)
            for effect in (effect for effect in self.effects if effect.positive):
                density -= np.log(columns[effect.columns]).sum(axis=0)
        return np.where(np.isnan(density), -np.inf, density)

    def natural_gradient(self, values: Floats, gradient: Floats) -> Floats:
        """From one gradient in the coordinates to that in the values."""
        natural = gradient.copy()
        for effect in self.effects:
            own, estimated = gradient[effect.columns], effect.typical < self.shared
            typical = effect.typical[estimated]
            with np.errstate(all="ignore"):
                natural[effect.columns] = own * effect.axis_slope(values[effect.columns])
                np.subtract.at(
                    natural, typical, own[estimated] * effect.axis_slope(values[typical])
                )
        return natural

    def coordinate_slopes(self, free: Floats) -> Floats:
        """For free (parameter, sample): the slopes (sample, coordinate, parameter)."""
        values, stretch, _ = self._axes.slopes(free[: self.shared])
        shared, extended = np.arange(self.shared), self.extended(values)
        slopes = np.zeros((len(self), len(self), free.shape[1]))
        slopes[shared, shared] = stretch
        for level in self.levels.values():
            for row, slope in level.root_slopes(extended):
                if row < self.shared:
                    moved = triangular.multiply(slope, free[level.columns])
                    slopes[level.columns, row] += moved * stretch[row]
            for own, root in zip(level.columns, level.root(extended).swapaxes(0, 1), strict=True):
                slopes[level.columns, own] = root[:, None]
        return slopes.transpose(2, 0, 1)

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
        group: Mapping[str, str] | None = None,
        levels: tuple[tuple[str, str], ...] = (),
    ) -> dict[str, Floats]:
        """What a solver of `model.under(condition)` needs, for each sample.

        Args:
            group: The name of a group for each of some labels. Other labels are typical.
            levels: The level of each label that a parameter differs by.
        """
        columns = np.atleast_2d(values).T
        if condition is None and self.model.differing:
            named = ", ".join(self._conditions)
            raise InputError(f"'{self.model.differing[0]}' differs by condition. Choose: {named}.")
        if condition is not None and condition not in self._conditions:
            require_known(condition, self._conditions, "condition")
        version, members = self.model.under(condition), group or {}
        places = {name: self.column(name, Cell(condition, levels)) for name in version.priors}
        if lacking := [name for name, column in places.items() if column is None]:
            raise InputError(
                f"No data of '{Cell(condition, levels).name}' tell of '{min(lacking)}'."
            )
        found = {name: columns[column] for name, column in places.items()}
        for effect in self.effects:
            if (name := effect.parameter) in version.parameters and effect.label in members:
                member = effect.groups.index(members[effect.label])
                own = columns[effect.columns.start + member]
                home = self.extended(columns)[effect.typical[member]]
                found[name] = effect.rebased(
                    own, home, found.get(name, self.fixed(name, condition))
                )
        return found

    @cached_property
    def scales(self) -> Floats:
        """How wide the prior is along each free coordinate."""
        ends = np.array([prior.quantile([ONE_SD, 1 - ONE_SD]) for prior in self.priors]).reshape(
            -1, 2
        )
        widths = np.abs(np.diff(self._axes.free(ends), axis=1)[:, 0]) / 2
        return np.concatenate([widths, np.ones(len(self) - self.shared)])

    def _changes(self, condition: str | None) -> Condition:
        return _UNCHANGED if condition is None else self.model.conditions.get(condition, _UNCHANGED)

    def _owner(self, name: str, cell: Cell) -> Owner:
        is_own = name in self.model.differing or name in self._changes(cell.condition).priors
        return name, cell.part(is_own, self._strata.get(name, []))

    def _source(self, name: str, cell: Cell = NOWHERE) -> int:
        if (column := self.column(name, cell)) is not None:
            return column
        value = self.fixed(name, cell.condition)
        return self.shared + self._constants.setdefault(value, len(self._constants))

    def _add_effect(self, effect: RandomEffect) -> Effect:
        factor = self._runs.factor(effect.label)
        groups = factor.levels
        sources = [self._source(effect.parameter, cell) for cell in self.cells.levels]
        typical = np.array(sources)[self.cells.codes]
        placed = Effect(
            effect.parameter,
            effect.label,
            groups,
            slice(len(self), len(self) + len(groups)),
            is_positive(self.model, effect.parameter),
            typical[factor.firsts],
            self._source(effect.spread),
            bool((typical[factor.firsts][factor.codes] == typical).all()),
        )
        self.names += tuple(f"{placed.name}[{group}]" for group in groups)
        return placed

    def _level(self, label: str) -> Level:
        named = correlation_names(self.model, label).items()
        return Level(
            tuple(effect for effect in self.effects if effect.label == label),
            {pair: self._source(name) for pair, name in named if name in self.model.parameters},
        )

    def _with_fresh_groups(self, shared: Floats, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(self) - self.shared, shared.shape[1]))
        return self.with_groups(shared, np.concatenate([shared, normals]))


def _standard_normal(z: Floats) -> Floats:
    return np.asarray(-0.5 * (np.einsum("ij,ij->j", z, z) + len(z) * math.log(2 * math.pi)))
