"""Sums of many small terms and their slopes, with a sample in each lane.

A term is an outer formula of an inner one: a density of its arguments, which are in turn a
formula of some rows of a table (row, sample). Terms share their formulas, so the code grows with
the number of formulas and not of terms. Slopes are carried back to whatever the table's rows
depend on, which the caller describes as `Links`.
"""

import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from sympy import Expr, S, Symbol

from hortega.core.arrays import Floats, Integers
from hortega.engine.codegen import compiler
from hortega.engine.codegen.code import WORD, Code, Index, Slots
from hortega.engine.codegen.compiler import address_of
from hortega.engine.codegen.lanes import REAL, TRUTH, WHOLE, Lanes, where
from hortega.engine.symbolic.calculus import Calculus
from hortega.engine.symbolic.definitions import Dependence, in_order, internal
from hortega.engine.symbolic.switches import rewriter, with_lookups
from hortega.engine.translation import Constants, Translator

WIDTH = 8  # lanes, on every processor


def datum(place: int) -> Symbol:
    """One of a term's own numbers, which both of its formulas may use."""
    return internal(f"datum{place}")


def argument(place: int) -> Symbol:
    """A value of the inner formula, as the outer one knows it."""
    return internal(f"argument{place}")


@dataclass(frozen=True)
class Formula:
    """Expressions of some inputs.

    Attributes:
        slopes: For each slope that is carried, its weight on the change of each input.
        steady: Inputs that seldom change from term to term. What depends only on them is reused.
    """

    inputs: tuple[Symbol, ...]
    values: tuple[Expr, ...]
    slopes: tuple[tuple[Expr, ...], ...] = ()
    definitions: tuple[tuple[Symbol, Expr], ...] = ()
    steady: tuple[Symbol, ...] = ()


def differentiated(
    inputs: Sequence[Symbol],
    values: Sequence[Expr],
    definitions: Mapping[Symbol, Expr],
    moving: Collection[Symbol],
) -> Formula:
    """A formula with the slopes of its values in the `moving` inputs."""
    plain, calculus = rewriter(with_lookups), Calculus({s: {s: S.One} for s in moving}, "term")
    needed, values = {}, [plain(value) for value in values]
    for name in in_order(definitions, values):
        needed[name] = plain(definitions[name])
        needed |= calculus.define(name, needed[name]) if moving else {}
    gradients = [calculus.gradient(value) for value in values] if moving else []
    slopes = tuple(tuple(gradient.get(s, S.Zero) for s in inputs) for gradient in gradients)
    return Formula(tuple(inputs), tuple(values), slopes, tuple(needed.items()))


class Layout(NamedTuple):
    """The terms, in the order in which to evaluate them.

    Attributes:
        formulas: (term, 2): the places of its inner and its outer formula.
        firsts: Where each term's operands begin, and then where the last one's end.
        operands: The row of the table for each input of each term's inner formula.
        data: (term, datum).
    """

    formulas: Integers
    firsts: Integers
    operands: Integers
    data: Floats


class Links(NamedTuple):
    """The slopes of the table's rows in some coordinates, as a sparse matrix.

    Attributes:
        firsts: Where each row's entries begin, and then where the last one's end.
        entries: (entry, 3): a coordinate, and the two rows whose product is the slope in it.
    """

    firsts: Integers
    entries: Integers
    coordinates: int


def new_table(rows: int, samples: int) -> Floats:
    """An empty table. Lanes after the last sample read past its end, so it has room there."""
    return np.empty(rows * samples + WIDTH)[: rows * samples].reshape(rows, samples)


class Terms:
    """Compiled terms. Each adds its values to one of some sums, which `targets` names.

    Slopes are summed over all terms or, if `apart`, kept for each target, which is then one term's.
    """

    def __init__(
        self,
        inner: Sequence[Formula],
        outer: Sequence[Formula],
        layout: Layout,
        targets: Integers,
        links: Links | None = None,
        *,
        apart: bool = False,
    ) -> None:
        self._formulas = tuple(inner), tuple(outer), layout.data.shape[1], apart
        self._coordinates, self._apart = links.coordinates if links else 0, apart
        self._values, self._slopes = len(outer[0].values), len(outer[0].slopes)
        self._count, self._targets = len(targets), int(targets.max()) + 1
        arrays = (*layout, targets, *(links[:2] if links else (targets, targets)))
        self._arrays = [np.ascontiguousarray(array) for array in arrays]

    def __getstate__(self) -> dict[str, object]:
        """Another process compiles for its own processor."""
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> tuple[compiler.Program, list[int]]:
        fixed = [self._count, self._coordinates * self._slopes, *map(address_of, self._arrays)]
        return _program(*self._formulas, compiler.host()), fixed

    def __call__(self, table: Floats) -> tuple[Floats, Floats]:
        """The sums (target, value, sample) for a `new_table`, and the slopes.

        Those are (coordinate, slope, sample) or, if apart, (sample, target, coordinate, slope).
        """
        (program, fixed), samples = self._compiled, table.shape[1]
        room, count = samples + -samples % WIDTH, self._targets * self._values
        sums = np.zeros((count + self._coordinates * self._slopes, room))
        shape = self._coordinates, self._slopes
        if self._apart:
            slopes = np.empty((samples, self._targets, *shape))
            apart = address_of(slopes), slopes.strides[0]
        else:
            slopes, apart = sums[count:].reshape(*shape, room)[..., :samples], (0, 0)
        space, address = program.workspace()
        first = address_of(sums)
        job = (address_of(table), samples, room, first, first + count * room * WORD, *apart, *fixed)
        struct.pack_into(f"{len(job)}q", space.data, 0, *job)
        program.call(address)
        return sums[:count].reshape(self._targets, self._values, room)[..., :samples], slopes


@lru_cache(maxsize=256)
def _program(
    inner: tuple[Formula, ...],
    outer: tuple[Formula, ...],
    data: int,
    apart: bool,
    target: compiler.Processor,
) -> compiler.Program:
    code = Code(target.register, WIDTH // target.register)
    _Writer(code, inner, outer, data).write(apart)
    return compiler.Program(code, target)


class _Writer:
    def __init__(
        self, code: Code, inner: Sequence[Formula], outer: Sequence[Formula], data: int
    ) -> None:
        self.code = code
        job = [code.cell() for _ in range(16)]
        self.table, self.samples, self.room, self.sums, self.slope_sums = job[:5]
        self.apart, self.apart_stride, self.count, self.slope_count = job[5:9]
        self.formulas, self.firsts, self.operands, self.term_data, self.targets = job[9:14]
        self.link_firsts, self.links = job[14:]
        self.sample, self.valid, self.data = code.cell(), code.slot(TRUTH), code.slots(data)
        self.inputs = code.slots(max(len(formula.inputs) for formula in inner))
        self.arguments = code.slots(max(len(formula.values) for formula in inner))
        self.values, self.carried = code.slots(len(outer[0].values)), len(outer[0].slopes)
        # Both by input, and then by slope.
        self.inner_slopes = code.slots(
            self.inputs.count * self.arguments.count * bool(self.carried)
        )
        self.outer_slopes = code.slots(self.arguments.count * self.carried)
        self.inner = [
            self._routine(x, self.inputs, self.arguments, self.inner_slopes, self.arguments.count)
            for x in inner
        ]
        self.outer = [
            self._routine(x, self.arguments, self.values, self.outer_slopes, self.carried)
            for x in outer
        ]

    def write(self, apart: bool) -> None:
        code = self.code
        for block in code.range(0, self.room.get() / WIDTH):
            self.sample.set(block * WIDTH)
            for lane in code.each(code.constant(True, TRUTH)):
                self.valid.lane(lane).set(self.sample.get() + lane < self.samples.get())
            for term in code.range(0, self.count.get()):
                first, last = (self._entry(self.firsts.get(), term + i) for i in (0, 1))
                self._load(term, first, last)
                for routines, place in ((self.inner, 0), (self.outer, 1)):
                    self._choose(self._entry(self.formulas.get(), 2 * term + place), routines, 0)
                target = self._entry(self.targets.get(), term)
                for i in range(self.values.count):
                    self._add(self.sums.get(), target * self.values.count + i, self.values[i])
                if self.carried:
                    self._carry(first, last)
                if apart:
                    self._set_apart(target)

    def _entry(self, array: Lanes, index: Index, kind: str = WHOLE) -> Lanes:
        return self.code.read(array + index * WORD, kind)

    def _row(self, row: Lanes) -> Lanes:
        """The address of a row of the table, at this block's first sample."""
        return self.table.get() + (row * self.samples.get() + self.sample.get()) * WORD

    def _sum(self, sums: Lanes, index: Index) -> Lanes:
        return sums + (index * self.room.get() + self.sample.get()) * WORD

    def _add(self, sums: Lanes, index: Index, value: Lanes) -> None:
        address = self._sum(sums, index)
        self.code.write(address, self.code.read(address, vector=True) + value)

    def _load(self, term: Index, first: Lanes, last: Lanes) -> None:
        code = self.code
        for i in range(self.data.count):
            self.data[i] = self._entry(self.term_data.get(), term * self.data.count + i, REAL)
        for operand in code.range(first, last):
            address = self._row(self._entry(self.operands.get(), operand))
            # Spare lanes repeat the first, so that no loop waits for them.
            own = code.read(address, vector=True)
            self.inputs[operand - first] = where(self.valid.get(), own, code.read(address))

    def _choose(self, place: Lanes, routines: Sequence[Callable[[], None]], first: int) -> None:
        if not (half := len(routines) // 2):
            return self.code.call(routines[0])
        with self.code.when(place < first + half):
            self._choose(place, routines[:half], first)
        with self.code.when(place >= first + half):
            return self._choose(place, routines[half:], first + half)

    def _routine(
        self, formula: Formula, inputs: Slots, values: Slots, slopes: Slots, stride: int
    ) -> Callable[[], None]:
        code, definitions = self.code, dict(formula.definitions)
        sources = {datum(i): partial(self.data.__getitem__, i) for i in range(self.data.count)}
        sources |= {s: partial(inputs.__getitem__, i) for i, s in enumerate(formula.inputs)}
        constants, seen, ready = None, code.slots(len(formula.steady)), code.slot(TRUTH)
        if formula.steady:
            constants = Constants(code, Dependence(sources.keys() - set(formula.steady)))
            for name, expression in formula.definitions:
                constants.depends.define(name, expression)

        def prepare() -> None:
            assert constants is not None
            evaluate = Translator(code, sources, definitions)
            for expression, slot in constants.slots.items():
                slot.set(evaluate(expression))
            for i, name in enumerate(formula.steady):
                seen[i] = sources[name]()
            ready.set(True)

        def routine() -> None:
            if constants:
                stale = ~ready.get()
                for i, name in enumerate(formula.steady):
                    stale |= seen[i].differs(sources[name]())
                with code.when(stale):
                    code.call(prepare, last=True)
            evaluate = Translator(code, sources, definitions, constants)
            for i in range(values.count):
                values[i] = evaluate(formula.values[i]) if i < len(formula.values) else math.nan
            count = len(formula.inputs) if inputs is self.inputs else inputs.count
            for place in code.range(0, count * stride) if self.carried else ():
                slopes[place] = 0.0
            for i, weights in enumerate(formula.slopes):
                for j, weight in enumerate(weights):
                    if weight is not S.Zero:
                        slopes[j * stride + i] = evaluate(weight)

        return routine

    def _carry(self, first: Lanes, last: Lanes) -> None:
        """The chain rule, from the outer formula to each operand and on along its links."""
        code, width, carried = self.code, self.arguments.count, range(self.carried)
        for place in range(self.outer_slopes.count):
            # It is 0 * inf, as where a value lies infinitely far inside a tail.
            slope = self.outer_slopes[place]
            self.outer_slopes[place] = where(slope.equals(slope), slope, 0.0)
        for operand in code.range(first, last):
            row = self._entry(self.operands.get(), operand)
            begin, end = (self._entry(self.link_firsts.get(), row + i) for i in (0, 1))
            with code.when(begin < end):
                inner = [self.inner_slopes[(operand - first) * width + j] for j in range(width)]
                weights = [
                    sum(
                        _times(self.outer_slopes[j * self.carried + i], x)
                        for j, x in enumerate(inner)
                    )
                    for i in carried
                ]
                for link in code.range(begin, end):
                    to, a, b = (self._entry(self.links.get(), 3 * link + i) for i in range(3))
                    slope = code.read(self._row(a), vector=True) * code.read(
                        self._row(b), vector=True
                    )
                    for i, weight in enumerate(weights):
                        self._add(
                            self.slope_sums.get(), to * self.carried + i, _times(slope, weight)
                        )

    def _set_apart(self, target: Lanes) -> None:
        """Move the slopes so far to the target's own place."""
        code, count = self.code, self.slope_count.get()
        for lane in code.each(self.valid.get()):
            start = self.apart.get() + (self.sample.get() + lane) * self.apart_stride.get()
            for place in code.range(0, count):
                value = code.read(self._sum(self.slope_sums.get(), place) + lane * WORD)
                code.write(start + (target * count + place) * WORD, value)
        for place in code.range(0, count):
            code.write(self._sum(self.slope_sums.get(), place), code.constant(0.0))


def _times(a: Lanes, b: Lanes | float) -> Lanes:
    """A product in which zero wins: what does not move changes nothing, however steep the slope."""
    b = a.listing.constant(b)
    return where(a.equals(0.0) | b.equals(0.0), 0.0, a * b)
