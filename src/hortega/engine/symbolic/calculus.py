"""Sparse derivatives that keep named expressions named, so that their size stays linear."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import sympy
from sympy import Add, Expr, Mul, S, Symbol

from hortega.engine.symbolic.definitions import internal
from hortega.engine.symbolic.switches import Corner, IsHuge, IsZero, branches
from hortega.model.algebra import difference, substitute
from hortega.model.functions import SMOOTH_FUNCTIONS, Absolute, Maximum, Minimum, Where
from hortega.model.tracing import Polygamma, Special

Gradient = dict[Symbol, Expr]

_X = internal("x")


class Calculus:
    """Gradients, from those of some symbols. Tell it of each definition, in order.

    With `limits`, a function that has levelled off has no slope, even if that of its argument is
    infinite. A dose of zero in 1/(1 + (K/dose)^n) needs that.
    """

    def __init__(self, seeds: Mapping[Symbol, Gradient], prefix: str, limits: bool = True) -> None:
        self._limits = limits
        self._known: dict[Expr, Gradient] = dict(seeds)
        self._prefix = prefix

    def define(self, name: Symbol, expression: Expr) -> dict[Symbol, Expr]:
        """Learn a definition, and return the new ones that its derivatives need."""
        added = {}
        self._known[name] = {}
        for variable, slope in self.gradient(expression).items():
            if not slope.is_Atom:
                named = internal(f"{self._prefix}`{name.name}`{variable.name}")
                added[named], slope = slope, named
            self._known[name][variable] = slope
        return added

    def gradient(self, expression: Expr) -> Gradient:
        """The derivatives that are not zero by structure."""
        if isinstance(expression, Absolute | Minimum | Maximum):
            expression = branches(expression, Corner)
        if expression not in self._known:
            inner = [self.gradient(argument) for argument in expression.args]
            terms = defaultdict(list)
            for place, gradient in enumerate(inner):
                for variable, slope in gradient.items():
                    if (term := _chain(expression, place, slope)) is not S.Zero:
                        if self._limits and (level := _has_levelled(expression, place)) is not None:
                            term = Where(level, 0, term)
                        terms[variable].append(term)
            self._known[expression] = {v: _join(Add, parts) for v, parts in terms.items()}
        return self._known[expression]


def slope_of(node: Expr) -> Expr:
    """The derivative of a smooth function, at the node's argument."""
    if isinstance(node, sympy.gamma):
        return _join(Mul, [node, Polygamma(0, node.args[0])])
    return substitute(_slope_of(node.func), {_X: node.args[0]})


@cache
def _slope_of(function: type[Expr]) -> Expr:
    return function(_X).fdiff()


def _join(operation: type[Expr], parts: list[Expr]) -> Expr:
    # Simplifying would cost more than the whole compilation saves.
    kept = [part for part in parts if part is not operation.identity]
    return operation(*kept, evaluate=False)


def _has_levelled(node: Expr, place: int) -> Expr | None:
    """The condition under which a node no longer feels an argument, if there is one."""
    if isinstance(node, sympy.exp) or (node.is_Pow and place):
        return IsZero(node)
    may_fall = node.is_Pow and not (node.exp.is_Number and float(node.exp) > 0)
    return IsHuge(node.args[0]) if may_fall or isinstance(node, sympy.tanh | sympy.atan) else None


def _chain(node: Expr, place: int, slope: Expr) -> Expr:
    """What a change of `slope` in one argument does to the node."""
    arguments = node.args
    x = arguments[place]
    if node.is_Add:
        return slope
    if node.is_Mul:
        return _join(Mul, [*arguments[:place], slope, *arguments[place + 1 :]])
    if isinstance(node, Where):
        # Selected, not multiplied by zero: the branch not taken may be NaN.
        choices = (S.Zero, slope) if place == 2 else (slope, S.Zero)
        return Where(arguments[0], *choices) if place else S.Zero
    if node.is_Pow and place:
        # The limit of x^n log(x) at x = 0.
        outer = Where(IsZero(node), 0, _join(Mul, [node, sympy.log(node.base, evaluate=False)]))
    elif node.is_Pow:
        lower = node.exp - 1 if node.exp.is_Number else difference(node.exp, S.One)
        outer = _join(Mul, [node.exp, x if lower is S.One else sympy.Pow(x, lower, evaluate=False)])
        # The slope of sqrt(x) is infinite at 0, but nothing changes if x does not.
        if not (node.exp.is_Integer or slope is S.One):
            outer = Where(IsZero(slope), 0, outer)
    elif isinstance(node, Special):
        outer = node.slope(place)
    elif isinstance(node, SMOOTH_FUNCTIONS):
        outer = slope_of(node)
    else:
        return S.Zero
    return _join(Mul, [outer, slope])
