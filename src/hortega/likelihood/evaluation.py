"""The likelihood on lanes, and the one source of its derivatives.

One table holds everything for a chunk of samples: the sources, then the solver's outputs, and for
slopes the chain rule's factors and the outputs' tangents. The solver fills its parts for all runs
at once, and one kernel then takes every row from there to its log-likelihood.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from sympy import Expr, S

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.workers import checkpoint
from hortega.data.runs import Runs, crossed
from hortega.engine.solver import Solution
from hortega.engine.symbolic.definitions import internal
from hortega.engine.symbolic.tangents import Variation, leeway, tangent, with_tangents
from hortega.engine.task import Accuracy
from hortega.engine.terms import Formula, Layout, Terms, differentiated, new_table
from hortega.likelihood import densities
from hortega.likelihood.chain_rule import ChainRule
from hortega.likelihood.conditions import template_of
from hortega.likelihood.densities import Density, outer_formula
from hortega.likelihood.effects import Effect
from hortega.likelihood.links import BEFORE, with_links
from hortega.likelihood.means import sampling
from hortega.likelihood.sources import SourceTable
from hortega.likelihood.space import Space
from hortega.likelihood.trajectories import Trajectories
from hortega.model import functions
from hortega.model.algebra import constant
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Noise

CHUNK = 2**17  # numbers in one table: few enough to stay in the cache
# The share by which values are moved off a point where two switches coincide.
NUDGE = 1e-9


class Query(NamedTuple):
    """What to evaluate, by the names in `densities`.

    Attributes:
        by: None to sum over all rows, a label to sum the values by its groups, or ROWS.
    """

    values: tuple[str, ...]
    slopes: tuple[str, ...] = ()
    by: str | bool | None = None


ROWS = True


class Evaluation(NamedTuple):
    """The answer to a query.

    Attributes:
        values: (row or group, value, sample).
        slopes: (coordinate, slope, sample) or, by rows, (sample, row, channel, slope). A row's
            channels are the shared coordinates, and then that of its own group in each effect.
        failed: The samples for which a solve failed.
    """

    values: Floats
    slopes: Floats
    failed: Booleans


class Evaluator:
    """Evaluates the rows of an experiment for columns (parameter, sample) of a space.

    Args:
        along: An effect. Each row's arguments are then followed by their slopes in the deviation
            of the row's group, which give its `LOADINGS`.
        alone: Score each row by itself, even where its noise links it to the one before.

    Attributes:
        previous: For each row, the one that it is scored given, or else -1.
    """

    def __init__(
        self, space: Space, runs: Runs, along: Effect | None = None, *, alone: bool = False
    ) -> None:
        self.space, self.runs = space, runs
        template = template_of(space.model, runs.condition.levels)
        self.sources = sources = SourceTable(space, template, runs)
        model, self._given = template.model, dict[str, Callable[[Integers], Integers]]()
        dynamic = [*model.dynamic_parameters, *_assigned(model)]
        by = [effect.label for name in dynamic for effect in sources.effects(name)]
        by += [label for _, label in space.model.strata]
        noises = [model.observations[name] for name in runs.variable.levels]
        self._linked = [noise.is_linked and not alone for noise in noises]
        self._arguments = list(map(self._with_inputs, noises, self._linked, strict=True))
        self.moves_noise = False
        if along:
            model = self._along(along, model)
        read, self._arguments = with_links(
            model, _assigned(model), self._arguments, self._linked, bool(along)
        )
        self._definitions = {symbol(name): x for name, x in read.expressions.items()}
        defined = {*read.expressions, densities.BEFORE[0].name}
        self._operands = [sorted(read.reach(*arguments) - defined) for arguments in self._arguments]
        operands = {name.removeprefix(BEFORE) for names in self._operands for name in names}
        outputs = sorted(operands & {*model.states, *_assigned(model)})
        self.trajectories = (
            Trajectories(model, outputs, runs.split(by), self._bind, sources) if outputs else None
        )
        self._lay_out(noises, outputs)
        constants = sources.constants
        self._constant_rows, self._constants = np.array([*constants]), np.c_[[*constants.values()]]
        self._terms: dict[Query, Terms] = {}

    @property
    def solves(self) -> int:
        """How many solves one sample takes."""
        return len(self.trajectories.lengths) if self.trajectories else 0

    @property
    def read(self) -> Integers:
        """The rows of the table that a solve or a row of the data reads."""
        inputs = self.trajectories.inputs.values() if self.trajectories else ()
        return np.unique(np.concatenate([self._layout.operands, *inputs]))

    @cached_property
    def along(self) -> list[Evaluator]:
        """The evaluator along each effect."""
        return [Evaluator(self.space, self.runs, effect) for effect in self.space.effects]

    def __call__(self, query: Query, columns: Floats, accuracy: Accuracy) -> Evaluation:
        parts = list(self.chunks(query, columns, accuracy))
        if len(parts) == 1:
            return parts[0]
        values, slopes, failed = zip(*parts, strict=True)
        joined = np.concatenate(slopes, axis=0 if query.by is ROWS and query.slopes else 2)
        return Evaluation(np.concatenate(values, axis=2), joined, np.concatenate(failed))

    def chunks(self, query: Query, columns: Floats, accuracy: Accuracy) -> Iterator[Evaluation]:
        """The evaluation of a few samples at a time."""
        size = max(self._chain.height if query.slopes else self._height, len(self.runs.times))
        step = 16 * (CHUNK // (16 * size)) or max(1, min(16, 64 * CHUNK // size))
        for start in range(0, columns.shape[1] or 1, step):
            checkpoint()
            yield self._evaluate(query, columns[:, start : start + step], accuracy)

    def explain(self, values: Floats, accuracy: Accuracy, *, slopes: bool = False) -> str | None:
        """Why one set of values, or its slopes, cannot be solved, if it cannot."""
        for solution in self._table(values[:, None], accuracy, slopes)[1]:
            if solution.failed.any():
                return solution.explain(int(solution.failed.argmax()))
        return None

    def _evaluate(self, query: Query, columns: Floats, accuracy: Accuracy) -> Evaluation:
        table, solutions = self._table(columns, accuracy, bool(query.slopes))
        failed = _failed(solutions, columns.shape[1])
        if len(solutions) > 1 and (stuck := failed & ~_failed(solutions[:1], len(failed))).any():
            # Where two switches coincide the slopes differ by side, and those of one will do.
            moved, shares = columns[:, stuck], NUDGE * np.linspace(1, 2, len(columns))[:, None]
            moved += shares * np.where(moved, np.abs(moved), 1.0)
            table[:, stuck], solutions = self._table(moved, accuracy, slopes=True)
            failed[stuck] = _failed(solutions, moved.shape[1])
        if query not in self._terms:
            self._terms[query] = self._compile(query)
        return Evaluation(*self._terms[query](table), failed)

    def _table(
        self, columns: Floats, accuracy: Accuracy, slopes: bool
    ) -> tuple[Floats, list[Solution]]:
        count, solutions = self.sources.count, []
        table = new_table(self._chain.height if slopes else self._height, columns.shape[1])
        if not table.size:
            return table, []
        table[: len(columns)], table[self._constant_rows] = columns, self._constants
        self.sources.fill(table)
        if self.trajectories:
            solutions.append(
                self.trajectories.states.solve(table, table[count : self._height], accuracy)
            )
        if slopes:
            solutions += self._chain.fill(table, accuracy)
        return table, solutions

    def _bind(self, name: str, rows: Integers) -> Integers:
        return self._given[name](rows) if name in self._given else self.sources.of(name, rows)

    def _give(self, name: str, value: float) -> None:
        source = self.sources.constant(value)
        self._given[name] = partial(_everywhere, source)

    def _with_inputs(self, noise: Noise, linked: bool) -> list[Expr]:
        """The arguments, with inputs for those that are numbers, so that kernels are shared."""
        found = [noise.arguments[key] for key in FAMILIES[noise.family].arguments]
        found += [noise.options.get("memory", S.Zero)] * linked
        for place, expression in enumerate(found):
            if (number := constant(expression)) is not None:
                found[place] = internal(f"number{len(self._given)}")
                self._give(found[place].name, number)
        return found

    def _along(self, effect: Effect, model: Model) -> Model:
        sources, arguments = self.sources, [x for own in self._arguments for x in own]
        # All effects share one model of tangents, and so one kernel.
        wrt = [name for name in model.parameters if sources.effects(name)]
        own = [name for name in wrt if effect in sources.effects(name)]
        if {*model.dynamic_parameters, *_assigned(model)}.isdisjoint(own):
            definitions = {symbol(name): x for name, x in model.expressions.items()}
            vary = Variation(own, definitions, 1, "along")
            slopes = list(map(vary, arguments))
            added = {name.name: x for name, x in vary.added.items()}
            larger = replace(model, expressions={**model.expressions, **added})
        else:
            larger, slopes = with_tangents(model, arguments, wrt)
        for name in larger.parameters.keys() - model.parameters.keys():
            self._give(name, 0.0)
        for name in wrt:
            self._given[tangent(name).name] = partial(_seeds, sources, effect, name)
        # A deviation of one is a large one.
        self._give(leeway().name, 1.0 if effect.positive else 0.0)
        for own_arguments in self._arguments:
            moves, slopes = slopes[: len(own_arguments)], slopes[len(own_arguments) :]
            self.moves_noise |= any(move is not S.Zero for move in moves[1:])
            own_arguments += moves
        return larger

    def _lay_out(self, noises: Sequence[Noise], outputs: Sequence[str]) -> None:
        runs, places = self.runs, {name: place for place, name in enumerate(outputs)}
        moment = self.trajectories.moment if self.trajectories else runs.moment
        n, sem = sampling(self.space.model, runs)
        sides, order, operands = np.empty_like(runs.censoring), [], []
        for rows, noise in zip(runs.variable.rows, noises, strict=True):
            sides[rows] = noise.sides(runs.values[rows], runs.censoring[rows])
        self.previous = np.full(len(sides), -1)
        if any(self._linked):
            # A limit tells too little of its row's noise to carry on.
            is_usable = np.array(self._linked)[runs.variable.codes] & (sides[runs.previous] == 0)
            self.previous = np.where(is_usable, runs.previous, -1)
        earlier = np.where(self.previous < 0, np.arange(len(sides)), self.previous)

        def operand(name: str, rows: Integers) -> Integers:
            if name.startswith(BEFORE):
                return operand(name.removeprefix(BEFORE), earlier[rows])
            if name not in places:
                return self._bind(name, rows)
            # Until every source is known, an output counts down from -1.
            return -1 - places[name] * len(moment.levels) - moment.codes[rows]

        for rows, names in zip(runs.variable.rows, self._operands, strict=True):
            order.append(rows := rows[np.argsort(moment.codes[rows], kind="stable")])
            operands.append(np.array([operand(x, rows) for x in names], dtype=np.int64).T.ravel())
        self._order, joined = np.concatenate(order), np.concatenate(operands)
        self._height = self.sources.count + len(outputs) * len(moment.levels)
        variable, is_mean = runs.variable.codes, (n != 1) | (sem != 0)
        is_mean, follows = is_mean | is_mean[earlier], self.previous >= 0
        kinds = crossed(variable, sides + 1, 2 * is_mean + follows)
        found = [
            Density(
                noises[variable[row]].family,
                int(sides[row]),
                bool(is_mean[row]),
                self._linked[variable[row]],
                bool(follows[row]),
            )
            for row in kinds.firsts
        ]
        data = np.column_stack([runs.times, runs.values, n, sem])
        self._densities = sorted(set(found))
        outer = np.array([self._densities.index(density) for density in found])[kinds.codes]
        counts = np.array([len(names) for names in self._operands])[variable[self._order]]
        self._layout = Layout(
            np.column_stack([variable, outer])[self._order],
            np.append(0, np.cumsum(counts)),
            np.where(joined < 0, self.sources.count - 1 - joined, joined),
            (np.hstack([data, data[earlier]]) if any(self._linked) else data)[self._order],
        )

    def _compile(self, query: Query) -> Terms:
        inner = [
            self._inner(names, arguments, bool(query.slopes))
            for names, arguments in zip(self._operands, self._arguments, strict=True)
        ]
        outer = [outer_formula(x, query.values, query.slopes) for x in self._densities]
        if query.by is ROWS:
            targets = self._order
        elif isinstance(query.by, str):
            targets = self.runs.factor(query.by).codes[self._order]
        else:
            targets = np.zeros_like(self._order)
        if not query.slopes:
            return Terms(inner, outer, self._layout, targets)
        apart = query.by is ROWS
        return Terms(inner, outer, self._layout, targets, self._chain.links(apart), apart=apart)

    def _inner(self, names: Sequence[str], arguments: Sequence[Expr], slopes: bool) -> Formula:
        inputs = [symbol(name) for name in names]
        formula = differentiated(inputs, arguments, self._definitions, inputs if slopes else ())
        return replace(
            formula, definitions=((functions.TIME, densities.TIME), *formula.definitions)
        )

    @cached_property
    def _chain(self) -> ChainRule:
        return ChainRule(self.sources, self.trajectories, self._layout.operands, self._height)


def _everywhere(source: int, rows: Integers) -> Integers:
    return np.full(len(rows), source)


def _seeds(sources: SourceTable, effect: Effect, name: str, rows: Integers) -> Integers:
    return sources.seed(effect, sources.of(name, rows))


def _assigned(model: Model) -> list[str]:
    """The parameters that events change."""
    return [name for e in model.events for name in e.assignments if name in model.parameters]


def _failed(solutions: Sequence[Solution], samples: int) -> Booleans:
    failed = np.zeros(samples, dtype=bool)
    for solution in solutions:
        if np.count_nonzero(solution.failed):
            failed |= solution.failed.reshape(samples, -1).any(axis=1)
    return failed
