"""SymPy expressions, written out as operations on lanes."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import sympy
from sympy import Expr, Symbol

from hortega.core.errors import ModelError
from hortega.engine.codegen import elementary
from hortega.engine.codegen.code import Code, Slot, Table
from hortega.engine.codegen.lanes import REAL, TRUTH, WHOLE, Lanes, at_least, at_most, where
from hortega.engine.symbolic.definitions import Dependence, in_order
from hortega.engine.symbolic.switches import Gaussian, Lookup, Segment
from hortega.model import functions as fn

LARGEST_WHOLE_POWER = 64

CONDITIONS: dict[type, Callable[[Lanes, Lanes], Lanes]] = {
    fn.Less: operator.lt,
    fn.LessEqual: operator.le,
    fn.Equal: Lanes.equals,
}
FUNCTIONS: dict[type, Callable[..., Lanes]] = {
    sympy.exp: elementary.exp,
    sympy.log: elementary.log,
    sympy.tanh: elementary.tanh,
    fn.Absolute: abs,
    fn.Floor: lambda x: x.intrinsic("floor"),
    fn.Minimum: lambda *xs: reduce(lambda a, b: where(b.equals(b), at_most(a, b), b), xs),
    fn.Maximum: lambda *xs: reduce(lambda a, b: where(b.equals(b), at_least(a, b), b), xs),
}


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


class Translator:
    """Evaluates expressions at one point. Whatever recurs among them is computed once."""

    def __init__(
        self,
        code: Code,
        sources: Mapping[Symbol, Callable[[], Lanes]],
        definitions: Mapping[Symbol, Expr],
        constants: Constants | None = None,
    ) -> None:
        self._code = code
        self._sources = sources
        self._waiting = dict(definitions)
        self._constants = constants
        self._known: dict[Expr, Lanes] = {}
        if constants:
            self._waiting = {k: v for k, v in definitions.items() if constants.depends(k)}

    def __call__(self, expression: Expr) -> Lanes:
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
            self._known[name] = self._value(self._waiting.pop(name))

    def _value(self, node: Expr) -> Lanes:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _truth(self, node: Expr) -> Lanes:
        if type(node) in CONDITIONS:
            return CONDITIONS[type(node)](*map(self._value, node.args))
        if isinstance(node, fn.And | fn.Or):
            both = isinstance(node, fn.And)
            join = operator.and_ if both else operator.or_
            return reduce(join, map(self._truth, node.args), self._code.constant(both, TRUTH))
        if isinstance(node, fn.Not):
            return ~self._truth(node.args[0])
        return self._value(node).differs(0.0)

    def _compute(self, node: Expr) -> Lanes:
        code, constants = self._code, self._constants
        if node.is_Atom and not node.is_Symbol:
            return code.constant(float(node) if node.is_extended_real else math.nan)
        if node in self._sources:
            return self._sources[node]()
        if constants and not constants.depends(node):
            return constants.get(node)
        if node.is_Add or node.is_Mul:
            parts = list(node.args)
            if constants and len(fixed := [p for p in parts if not constants.depends(p)]) > 1:
                parts = [node.func(*fixed, evaluate=False), *filter(constants.depends, parts)]
            return (
                self._product(parts)
                if node.is_Mul
                else reduce(operator.add, map(self._value, parts))
            )
        if node.is_Pow:
            return self._power(*node.args)
        if isinstance(node, (*CONDITIONS, fn.And, fn.Or, fn.Not)):
            return where(self._truth(node), 1.0, 0.0)
        if isinstance(node, fn.Where):
            return where(self._truth(node.args[0]), *map(self._value, node.args[1:]))
        if isinstance(node, Segment | Lookup):
            table = Table(code, [float(value) for value in node.args[1]], REAL)
            read = _segment if isinstance(node, Segment) else _entry
            return code.lanewise(lambda x: read(table, x), self._value(node.args[0]))
        return self._function(node, [self._value(argument) for argument in node.args])

    def _function(self, node: Expr, arguments: list[Lanes]) -> Lanes:
        code = self._code
        if type(node) in FUNCTIONS:
            return FUNCTIONS[type(node)](*arguments)
        if isinstance(node, sympy.sin | sympy.cos):
            return elementary.sine(code, arguments[0], cosine=isinstance(node, sympy.cos))
        if isinstance(node, sympy.tan):
            return elementary.sine(code, *arguments) / elementary.sine(
                code, *arguments, cosine=True
            )
        if isinstance(node, Gaussian):
            return elementary.gaussian(code, *arguments)
        if isinstance(node, fn.SMOOTH_FUNCTIONS):
            name = "tgamma" if isinstance(node, sympy.gamma) else type(node).__name__
            return code.lanewise(lambda x: code.library(name, x), arguments[0])
        if node.is_Symbol:
            raise ModelError(f"'{node.name}' is not defined in the model.")
        raise ModelError(f"The function {type(node).__name__} is not supported.")

    def _product(self, factors: Sequence[Expr]) -> Lanes:
        """With one division at most, since that is by far the slowest operation."""
        above, below, negative = [], [], False
        for factor in factors:
            ahead = self._constants and not self._constants.depends(factor)
            if factor is sympy.S.NegativeOne:
                negative = not negative
            elif factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative and not ahead:
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._value(factor))
        value: Lanes = reduce(operator.mul, above or [self._code.constant(1.0)])
        if below:
            value = value / reduce(operator.mul, below)
        return -value if negative else value

    def _power(self, base: Expr, exponent: Expr) -> Lanes:
        x = self._value(base)
        size = abs(float(exponent)) if exponent.is_Number else math.nan
        if not (0 < size <= LARGEST_WHOLE_POWER and (2 * size).is_integer()):
            return elementary.power(x, self._value(exponent))
        factors = [elementary.whole_power(x, int(size))] if size >= 1 else []
        factors += [] if size.is_integer() else [x.intrinsic("sqrt")]
        value: Lanes = reduce(operator.mul, factors)
        return 1.0 / value if exponent.is_negative else value


def _segment(knots: Table, x: Lanes) -> Lanes:
    """A binary search without branches."""
    count, found = len(knots.values), knots.code.constant(0, WHOLE, False)
    for bit in reversed(range(count.bit_length())):
        trial = at_most(found + (1 << bit), count)
        found = where(knots.fetch(trial - 1) <= x, trial, found)
    return found.cast("sitofp", REAL)


def _entry(table: Table, index: Lanes) -> Lanes:
    return table.fetch(index.cast("fptosi", WHOLE))
