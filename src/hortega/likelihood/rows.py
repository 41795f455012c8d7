"""From parameter values to the arguments of each row's noise, with as few solves as possible.

Rows that share a condition and their groups share one lane of the solver. A group that only
changes how things are measured, such as the default study factor, needs no lane of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.engine.formulas import Formulas
from hortega.engine.solver import Solver
from hortega.likelihood.space import Space
from hortega.model.algebra import constant
from hortega.model.functions import TIME, symbol
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments, Family, Noise

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Block:
    """The rows of one noise family. Their own columns are (row, 1), to broadcast over samples."""

    family: Family
    rows: Integers
    values: Floats
    n: Floats
    sem: Floats
    left: Integers
    right: Integers
    are_means: bool

    def of_means(self, given: Arguments) -> Arguments:
        """The arguments once each row's `n` and `sd` are taken into account."""
        return (
            self.family.of_mean(given, self.values, self.n, self.sem) if self.are_means else given
        )

    def prediction(self, given: Arguments) -> Floats:
        return np.asarray(given["prediction"])

    def width(self, given: Arguments) -> Floats:
        return np.asarray(self.family.width(self.of_means(given)))

    def log_likelihood(self, given: Arguments) -> Floats:
        """(row, sample), with the probability beyond its limit for a censored row."""
        given = self.of_means(given)
        density = self.family.log_density(self.values, given)
        for rows, upper in ((self.left, False), (self.right, True)):
            if rows.size:
                there = {key: x[rows] if np.ndim(x) == 2 else x for key, x in given.items()}
                density[rows] = self.family.log_tail(self.values[rows], there, upper=upper)
        return np.asarray(density)


class Rows:
    """Evaluates a table's rows for columns (parameter, sample) of a space."""

    def __init__(self, space: Space, table: pd.DataFrame, rtol: float, max_steps: int) -> None:
        self.count = len(table)
        groups = {effect.label: effect.groups for effect in space.effects}
        self.members = {label: _codes(table[label], names) for label, names in groups.items()}
        conditions = table["condition"].to_numpy() if "condition" in table else np.array([None])
        self.experiments = [
            _Experiment(
                space,
                condition,
                table,
                np.flatnonzero(np.broadcast_to(conditions == condition, self.count)),
                self.members,
                rtol=rtol,
                max_steps=max_steps,
            )
            for condition in dict.fromkeys(conditions)
        ]
        self._series = [series for e in self.experiments for series in e.series]
        self._parts: dict[str, list[int]] = {}
        for index, series in enumerate(self._series):
            self._parts.setdefault(series.family, []).append(index)
        n, sem = sampling(space.model, table)
        values = table["value"].to_numpy(dtype=float)
        censoring = table["censoring"].to_numpy() if "censoring" in table else np.full(len(n), "")
        self.blocks = []
        for family, parts in self._parts.items():
            rows = np.concatenate([self._series[index].rows for index in parts])
            left, right = (np.flatnonzero(censoring[rows] == side) for side in ("left", "right"))
            own = values[rows, None], n[rows, None], sem[rows, None]
            are_means = bool((n[rows] != 1).any() or sem[rows].any())
            self.blocks.append(Block(FAMILIES[family], rows, *own, left, right, are_means))

    @property
    def lanes(self) -> int:
        """How many solves one sample takes."""
        return sum(len(e.times) for e in self.experiments if e.solver)

    def arguments(self, columns: Floats) -> tuple[list[tuple[Block, Arguments]], Booleans]:
        """Each block with its arguments, and the samples for which a solve failed."""
        failed = np.zeros(columns.shape[1], dtype=bool)
        found = [given for e in self.experiments for given in e.arguments(columns, failed)]
        merged: list[tuple[Block, Arguments]] = []
        for block, parts in zip(self.blocks, self._parts.values(), strict=True):
            sizes = [len(self._series[index].rows) for index in parts]
            given = {
                key: _stacked([found[index][key] for index in parts], sizes, len(failed))
                for key in found[parts[0]]
            }
            if np.shape(given["prediction"]) != (shape := (len(block.rows), len(failed))):
                given["prediction"] = np.broadcast_to(given["prediction"], shape)
            merged.append((block, given))
        return merged, failed

    def explain(self, values: Floats) -> str | None:
        """Why one set of values cannot be solved, if it cannot."""
        for experiment in self.experiments:
            solution = experiment.solve(values[:, None]) if experiment.solver else None
            if solution is not None and solution.failed.any():
                return str(solution.explain(int(np.argmax(solution.failed))))
        return None


def sampling(model: Model, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """For each row: the number that divides the noise variance, and the error added to it.

    Where a variable has reported sds, they carry the spread between animals. The estimated noise
    is then what no number of animals averages away, and is not divided.
    """
    n = table["n"].fillna(1).to_numpy(dtype=float) if "n" in table else np.ones(len(table))
    if "sd" not in table:
        return n, np.zeros(len(table))
    counts = [v for v, x in model.observations.items() if FAMILIES[x.family].support == "counts"]
    reported = table["variable"][table["sd"].notna().to_numpy()]
    added = table["variable"].isin(set(reported) - set(counts)).to_numpy()
    sem = table["sd"].fillna(0).to_numpy(dtype=float) / np.sqrt(n)
    return np.where(added, 1.0, n), np.where(added, sem, 0.0)


class _Experiment:
    """The rows of one condition, and the solver that they share."""

    def __init__(
        self,
        space: Space,
        condition: str | None,
        table: pd.DataFrame,
        rows: Integers,
        members: Mapping[str, Integers],
        **options: Any,
    ) -> None:
        self.space, self.condition = space, condition
        self.model = model = space.model.under(condition)
        self.dynamic = set(model.dynamic_parameters)
        effects = [effect for effect in space.effects if effect.parameter in self.dynamic]
        labels = list(dict.fromkeys(effect.label for effect in effects))
        keys = np.array([np.zeros_like(rows), *(members[label][rows] for label in labels)])
        distinct, lanes = np.unique(keys, axis=1, return_inverse=True)
        self.members = dict(zip(labels, distinct[1:], strict=True))
        times = table["time"].to_numpy(dtype=float)[rows]
        self.times, places = _lane_times(lanes.ravel(), times)

        variables = table["variable"].to_numpy()[rows]
        self.series = []
        for variable in dict.fromkeys(variables):
            own = variables == variable
            labelled = {label: groups[rows[own]] for label, groups in members.items()}
            noise = model.observations[variable]
            self.series.append(_Series(model, noise, rows[own], places[own], times[own], labelled))
        moving = {*model.states, *(name for event in model.events for name in event.assignments)}
        needed = sorted(moving & {name for series in self.series for name in series.inputs})
        self.outputs = {name: index for index, name in enumerate(needed)}
        self.solver = (
            Solver(model, [symbol(name) for name in needed], **options) if needed else None
        )

    def solve(self, columns: Floats) -> Any:
        assert self.solver is not None
        count = len(self.times)
        varying = self.space.varying(columns, self.condition, self.members, self.dynamic)
        parameters = {name: values.T.ravel() for name, values in varying.items()}
        for name, index in self.space.columns(self.condition).items():
            if name in self.dynamic and name not in parameters:
                parameters[name] = columns[index] if count == 1 else columns[index].repeat(count)
        return self.solver.solve(self.times[0] if count == 1 else self.times, parameters)

    def arguments(self, columns: Floats, failed: Booleans) -> Iterator[Arguments]:
        """The arguments of each series. Marks the samples that fail in `failed`."""
        if self.solver:
            solution = self.solve(columns)
            failed |= solution.failed.reshape(-1, len(self.times)).any(axis=1)
            solved = solution.values.reshape(len(self.outputs), -1, self.times.size)
        estimated = self.space.columns(self.condition)
        shared = {name: columns[index] for name, index in estimated.items()}
        for series in self.series:
            known: dict[str, Any] = self.space.varying(
                columns, self.condition, series.members, series.inputs
            )
            for name in series.inputs:
                if name in self.outputs:
                    known[name] = solved[self.outputs[name]].T[series.places]
                elif name == TIME.name:
                    known[name] = series.times
                elif name not in known:
                    known[name] = shared[name] if name in shared else self.model.parameters[name]
            yield series.arguments(known)


class _Series:
    """The rows of one variable in one condition."""

    def __init__(
        self,
        model: Model,
        noise: Noise,
        rows: Integers,
        places: Integers,
        times: Floats,
        members: Mapping[str, Integers],
    ) -> None:
        self.family, self.rows, self.places = noise.family, rows, places
        self.times, self.members = times[:, None], members
        self.numbers, self.names, formulas = {}, {}, {}
        for key, expression in noise.arguments.items():
            while expression.is_Symbol and expression.name in model.expressions:
                expression = model.expressions[expression.name]
            if (number := constant(expression)) is not None:
                self.numbers[key] = number
            elif expression.is_Symbol:
                self.names[key] = expression.name
            else:
                formulas[key] = expression
        reached = model.reach(*formulas.values())
        definitions = {k: v for k, v in model.expressions.items() if k in reached}
        self.operands = [TIME.name, *sorted(reached - definitions.keys())] if formulas else []
        self.computed = list(formulas)
        if formulas:
            self.formulas = Formulas(self.operands, list(formulas.values()), definitions)
        self.inputs = {*self.names.values(), *self.operands}

    def arguments(self, known: Mapping[str, Any]) -> Arguments:
        given = self.numbers | {key: known[name] for key, name in self.names.items()}
        if self.computed:
            results = self.formulas(*(known[name] for name in self.operands))
            given.update(zip(self.computed, results, strict=True))
        return given


def _codes(column: pd.Series, names: tuple[str, ...]) -> Integers:
    positions = {name: index for index, name in enumerate(names)}
    return np.array([positions[name] for name in column], dtype=np.int64)


def _lane_times(lanes: Integers, times: Floats) -> tuple[Floats, Integers]:
    """Each lane's distinct times, padded with its last, and where each row's time is in them."""
    pairs, which = np.unique(np.array([lanes, times]), axis=1, return_inverse=True)
    owners = pairs[0].astype(np.int64)
    counts = np.bincount(owners)
    firsts = np.cumsum(counts) - counts
    padded = firsts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    places = owners * counts.max() + np.arange(len(owners)) - firsts[owners]
    return pairs[1][padded], places[which.ravel()]


def _stacked(parts: list[Any], sizes: list[int], samples: int) -> Any:
    """Several series' values of one argument as one array, no larger than it has to be."""
    first = parts[0]
    if len(parts) == 1 or (np.ndim(first) < 2 and all(part is first for part in parts)):
        return first
    if all(isinstance(part, float) for part in parts):
        return first if len(set(parts)) == 1 else np.repeat(parts, sizes)[:, None]
    whole, start = np.empty((sum(sizes), samples)), 0
    for part, size in zip(parts, sizes, strict=True):
        whole[start : start + size] = part
        start += size
    return whole
