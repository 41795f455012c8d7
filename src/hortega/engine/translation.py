"""SymPy expressions, written out as operations on lanes."""

import math
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Protocol, Self

import sympy
from sympy import Expr, Symbol

from hortega.core.errors import ModelError
from hortega.engine.codegen import elementary, special
from hortega.engine.codegen.code import Code, Slot, Table
from hortega.engine.codegen.lanes import REAL, TRUTH, WHOLE, Lanes, at_most, where
from hortega.engine.symbolic.definitions import Dependence, in_order, is_simple_power
from hortega.engine.symbolic.switches import Corner, Gaussian, IsHuge, IsZero, Lookup, Segment
from hortega.model import functions as fn
from hortega.model.tracing import Special

CONDITIONS: dict[type, Callable[..., Lanes]] = {
    Corner: operator.lt,
    IsZero: lambda x: x.equals(0.0),
    IsHuge: lambda x: abs(x) > 1e150,
    fn.Less: operator.lt,
    fn.LessEqual: operator.le,
    fn.Equal: Lanes.equals,
}


class Arithmetic(Protocol):
    def __add__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


Sources = Mapping[Symbol, Callable[[], Lanes]]


class Constants:
    """The parts of expressions that do not change within a step, each computed ahead in a slot."""

    def __init__(self, code: Code, depends: Dependence) -> None:
        self.code = code
        self.depends = depends
        self.slots: dict[Expr, Slot] = {}

    def get(self, expression: Expr) -> Lanes:
        if expression not in self.slots:
            self.slots[expression] = self.code.slot()
        return self.slots[expression].get()


class Walk[Value: Arithmetic](ABC):
    """Evaluates expressions in some kind of number. Whatever recurs is computed once."""

    def __init__(
        self,
        code: Code,
        sources: Sources,
        definitions: Mapping[Symbol, Expr],
        constants: Constants | None = None,
    ) -> None:
        self.code = code
        self.known: dict[Expr, Value] = {}
        self._products: dict[object, Value] = {}
        self._sources = sources
        self._constants = constants
        self._waiting = {k: v for k, v in definitions.items() if not self._ahead(k)}

    @abstractmethod
    def lift(self, constant: Lanes) -> Value:
        """Lanes as this kind of number."""

    @abstractmethod
    def lead(self, value: Value) -> Lanes:
        """The lanes that conditions are tested on."""

    @abstractmethod
    def select(self, condition: Lanes, chosen: Value, otherwise: Value) -> Value: ...

    @abstractmethod
    def root(self, x: Value) -> Value: ...

    @abstractmethod
    def power(self, node: Expr, x: Value, exponent: Value) -> Value: ...

    @abstractmethod
    def smooth(self, node: Expr, x: Value) -> Value:
        """The node's function, at the value of its argument."""

    def __call__(self, expression: Expr) -> Value:
        """The expression's value."""
        self._define(expression)
        return self._value(expression)

    def holds(self, expression: Expr) -> Lanes:
        """Whether the expression is true, which is to say not zero."""
        self._define(expression)
        return self._truth(expression)

    def _define(self, expression: Expr) -> None:
        # In order, and not by recursion, because a chain of definitions may be very long.
        for name in in_order(self._waiting, [expression]):
            self.known[name] = self._value(self._waiting.pop(name))

    def _ahead(self, node: Expr) -> bool:
        return self._constants is not None and not self._constants.depends(node)

    def _value(self, node: Expr) -> Value:
        if node not in self.known:
            self.known[node] = self._compute(node)
        return self.known[node]

    def _lead(self, node: Expr) -> Lanes:
        return self.lead(self._value(node))

    def _truth(self, node: Expr) -> Lanes:
        if type(node) in CONDITIONS:
            return CONDITIONS[type(node)](*map(self._lead, node.args))
        if isinstance(node, fn.And | fn.Or):
            both = isinstance(node, fn.And)
            join = operator.and_ if both else operator.or_
            return reduce(join, map(self._truth, node.args), self.code.constant(both, TRUTH))
        if isinstance(node, fn.Not):
            return ~self._truth(node.args[0])
        return self._lead(node).differs(0.0)

    def _compute(self, node: Expr) -> Value:
        if node.is_Atom and not node.is_Symbol:
            return self.lift(self.code.constant(float(node) if node.is_extended_real else math.nan))
        if node in self._sources:
            return self.lift(self._sources[node]())
        if self._constants and self._ahead(node):
            return self.lift(self._constants.get(node))
        if node.is_Add or node.is_Mul:
            return self._combine(node)
        if node.is_Pow:
            return self._power(*node.args)
        if isinstance(node, fn.Where):
            return self.select(self._truth(node.args[0]), *map(self._value, node.args[1:]))
        if isinstance(node, fn.Minimum | fn.Maximum):
            beats = operator.lt if isinstance(node, fn.Minimum) else operator.gt
            best, *rivals = map(self._value, node.args)
            for rival in rivals:
                lead = self.lead(rival)
                best = self.select(beats(lead, self.lead(best)) | lead.differs(lead), rival, best)
            return best
        if isinstance(node, fn.Absolute):
            x = self._value(node.args[0])
            return self.select(self.lead(x) < 0.0, -x, x)
        if isinstance(node, fn.SMOOTH_FUNCTIONS):
            return self.smooth(node, self._value(node.args[0]))
        return self.lift(self._without_series(node))

    def _without_series(self, node: Expr) -> Lanes:
        """What is piecewise constant, or is never asked for its series."""
        code = self.code
        if isinstance(node, (*CONDITIONS, fn.And, fn.Or, fn.Not)):
            return where(self._truth(node), 1.0, 0.0)
        if isinstance(node, fn.Floor):
            return self._lead(node.args[0]).intrinsic("floor")
        if isinstance(node, Segment | Lookup):
            table = Table(code, [float(value) for value in node.args[1]], REAL)
            read = _segment if isinstance(node, Segment) else _entry
            return code.lanewise(lambda x: read(table, x), self._lead(node.args[0]))
        if isinstance(node, Gaussian):
            return elementary.gaussian(code, *map(self._lead, node.args))
        if isinstance(node, Special):
            counts = map(int, node.args[: node.counts])
            operands = map(self._lead, node.args[node.counts :])
            return special.FUNCTIONS[type(node).__name__](code, *counts, *operands)
        if node.is_Symbol:
            raise ModelError(f"'{node.name}' is not defined in the model.")
        raise ModelError(f"The function {type(node).__name__} is not supported.")

    def _combine(self, node: Expr) -> Value:
        """A sum or product, with its constant parts gathered into one."""
        varying = [part for part in node.args if not self._ahead(part)]
        fixed = [part for part in node.args if self._ahead(part)]
        constant = [node.func(*fixed, evaluate=False)] if len(fixed) > 1 else fixed
        if node.is_Add:
            return reduce(operator.add, map(self._value, varying + constant))
        # The varying part is often shared, as x*y is between the equations of x and of y.
        key = frozenset(Counter(varying).items())
        if key not in self._products:
            self._products[key] = self._product(varying)
        value = self._products[key]
        if constant == [sympy.S.NegativeOne]:
            return -value
        return value * self._value(constant[0]) if constant else value

    def _product(self, factors: Sequence[Expr]) -> Value:
        """With one division at most, since that is by far the slowest operation."""
        above, below = [], []
        for factor in factors:
            if factor.is_Pow and _is_negative(factor.exp):
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._value(factor))
        value: Value = reduce(operator.mul, above or [self._value(sympy.S.One)])
        return value / reduce(operator.mul, below) if below else value

    def _power(self, base: Expr, exponent: Expr) -> Value:
        x = self._value(base)
        if not is_simple_power(exponent):
            return self.power(sympy.Pow(base, exponent, evaluate=False), x, self._value(exponent))
        size = abs(float(exponent))
        factors = [_whole_power(x, int(size))] if size >= 1 else []
        factors += [] if size.is_integer() else [self.root(x)]
        value: Value = reduce(operator.mul, factors)
        return self._value(sympy.S.One) / value if _is_negative(exponent) else value


class Translator(Walk[Lanes]):
    """Evaluates expressions at one point."""

    def lift(self, constant: Lanes) -> Lanes:
        return constant

    def lead(self, value: Lanes) -> Lanes:
        return value

    def select(self, condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
        return where(condition, chosen, otherwise)

    def root(self, x: Lanes) -> Lanes:
        return x.intrinsic("sqrt")

    def power(self, node: Expr, x: Lanes, exponent: Lanes) -> Lanes:
        return elementary.power(x, exponent)

    def smooth(self, node: Expr, x: Lanes) -> Lanes:
        return elementary.function(self.code, type(node).__name__, x)


def _is_negative(exponent: Expr) -> bool:
    return bool(exponent.is_Number and float(exponent) < 0)


def _whole_power[Value: Arithmetic](base: Value, exponent: int) -> Value:
    """By repeated squaring."""
    if exponent == 1:
        return base
    root = _whole_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _segment(knots: Table, x: Lanes) -> Lanes:
    """A binary search without branches."""
    count, found = len(knots.values), knots.code.constant(0, WHOLE, False)
    for bit in reversed(range(count.bit_length())):
        trial = at_most(found + (1 << bit), count)
        found = where(knots.fetch(trial - 1) <= x, trial, found)
    return found.cast("sitofp", REAL)


def _entry(table: Table, index: Lanes) -> Lanes:
    return table.fetch(index.cast("fptosi", WHOLE))
