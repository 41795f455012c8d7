"""Finding the discontinuities in a model, so that no step has one inside it.

Each condition that can change is replaced by a symbol, which is held through a step. The
equations are then smooth, and the step is cut where the condition and its symbol part ways.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import sympy
from sympy import Expr, Function, S, Symbol, Tuple

from hortega.engine.symbolic.definitions import Dependence, Depends, internal
from hortega.model.algebra import constant, difference, negative, number, product, total
from hortega.model.functions import (
    Absolute,
    And,
    Equal,
    Floor,
    Interpolate,
    Less,
    LessEqual,
    Maximum,
    Minimum,
    Where,
)

START, END = internal("start"), internal("end")

# A rise or fall in time is sharp if this many of its time constants fit in the run.
SHARP = 60
SLIVER = S(1e-12)


class Segment(Function):
    """Segment(x, knots) counts the knots that are not above x."""


class Lookup(Function):
    """Lookup(index, values) is one of a tuple of numbers."""


class Gaussian(Function):
    """Gaussian(seed, counter) is a standard normal number that its arguments fix."""


class Corner(Function):
    """Corner(a, b) is a < b at a corner. Where it depends on the states it is left to the step
    control, and is no switch: a state may rest on a corner, and would flip one without end."""


class IsHuge(Function):
    """Whether a number's square overflows, or nearly. Like `IsZero`, it is never a switch."""


class IsZero(Function):
    """A guard against 0 * inf, which is never a switch."""


@dataclass(frozen=True)
class Switch:
    """A piecewise constant expression, and the symbol that holds its value through a step."""

    symbol: Symbol
    expression: Expr
    # If it flips when a linear function of time changes sign, the moment is known in advance.
    timed: bool
    # A landmark only makes a step end somewhere. Nothing reads its value.
    landmark: bool

    @property
    def margins(self) -> tuple[Expr, ...]:
        """Smooth expressions that cross zero where the switch flips."""
        x, *others = self.expression.args
        if isinstance(self.expression, Less | LessEqual):
            return (difference(x, others[0]),)
        if isinstance(self.expression, Floor):
            above = difference(x, self.symbol)
            return above, difference(above, S.One)
        return ()

    @property
    def knots(self) -> tuple[Expr, ...]:
        """For the segment of a table, the like for its two ends. Only slopes jump there."""
        if not isinstance(self.expression, Segment):
            return ()
        x, knots = self.expression.args
        ends = Tuple(knots[0], *knots), Tuple(*knots, knots[-1])
        return tuple(difference(x, Lookup(self.symbol, end)) for end in ends)


def rewriter(
    rule: Callable[[Expr], Expr], leaves: Mapping[Expr, Expr] | None = None
) -> Callable[[Expr], Expr]:
    """A function that applies `rule` once to each node of an expression, from the leaves up."""
    known = dict(leaves or {})

    def rewrite(node: Expr) -> Expr:
        if node.is_Atom or isinstance(node, Tuple):
            return known.get(node, node)
        if node not in known:
            arguments = tuple(map(rewrite, node.args))
            same = arguments == node.args
            known[node] = rule(node if same else node.func(*arguments, evaluate=False))
        return known[node]

    return rewrite


def with_lookups(node: Expr) -> Expr:
    """An interpolation as the straight line of its current segment."""
    if not isinstance(node, Interpolate):
        return node
    if (value := constant(node)) is not None:
        return number(value)
    x, knots, values = node.args[0], node.args[1::2], node.args[2::2]
    points = pairwise(zip(map(float, knots), map(float, values), strict=True))
    slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in points]
    segment = Segment(x, Tuple(*knots))
    level, slope, origin = (
        Lookup(segment, Tuple(*column))
        for column in ((values[0], *values), (0, *slopes, 0), (knots[0], *knots))
    )
    return total(level, product(slope, difference(x, origin)))


def branches(corner: Expr, less: Callable[[Expr, Expr], Expr]) -> Expr:
    """An absolute value, minimum or maximum as a choice by one comparison."""
    *others, last = corner.args
    if isinstance(corner, Absolute):
        return Where(less(last, S.Zero), negative(last), last)
    if not others:
        return last
    rest = others[0] if len(others) == 1 else corner.func(*others)
    return Where(less(rest, last), *((rest, last) if isinstance(corner, Minimum) else (last, rest)))


class SwitchFinder:
    """Rewrites expressions through `hold`, and collects their switches, inner ones first."""

    def __init__(
        self,
        depends: Dependence,
        time_slope: Callable[[Expr], Expr],
        tolerances: Mapping[Symbol, Expr],
    ) -> None:
        self.switches: dict[Expr, Switch] = {}
        self.hold = rewriter(self._rule)
        self._depends = depends
        self._time_slope = time_slope
        self._tolerances = tolerances

    def _rule(self, node: Expr) -> Expr:
        depends = self._depends(node)
        if depends == Depends.NOT_AT_ALL:
            return node
        if isinstance(node, Less | LessEqual | Floor | Segment):
            return self._held(node)
        if isinstance(node, Equal):
            return self._equal(*node.args, timed=self._is_linear_in_time(node))
        if depends != Depends.ON_STATE:
            return self._shape_in_time(node)
        if node.is_Pow and not (node.exp.is_Number and float(node.exp).is_integer()):
            # A state that rounding takes just below zero must not turn its root into NaN.
            return sympy.Pow(self._not_below_zero(node.base), node.exp, evaluate=False)
        return node

    def _is_linear_in_time(self, comparison: Expr) -> bool:
        return max(map(self._depends, comparison.args)) == Depends.LINEARLY_ON_TIME

    def _equal(self, a: Expr, b: Expr, *, timed: bool) -> Expr:
        """A moving state is hardly ever exactly on a value, so it gets a sliver to be found in."""
        if timed:
            return And(self._held(LessEqual(a, b)), self._held(LessEqual(b, a)))
        widths = (self._tolerances.get(side, product(SLIVER, Absolute(side))) for side in (a, b))
        width = total(*widths)
        return And(*(self._held(LessEqual(x, total(y, width))) for x, y in ((a, b), (b, a))))

    def _not_below_zero(self, base: Expr) -> Expr:
        if base in self._tolerances:
            negligible = Less(product(S(-10), self._tolerances[base]), base)
            return Where(negligible, Maximum(base, 0), base)
        return product(*map(self._not_below_zero, base.args)) if base.is_Mul else base

    def _held(self, node: Expr, *, landmark: bool = False) -> Symbol:
        if node not in self.switches:
            timed = isinstance(node, Less | LessEqual) and self._is_linear_in_time(node)
            self.switches[node] = Switch(
                internal(f"held{len(self.switches)}"), node, timed, landmark
            )
        return self.switches[node].symbol

    def _shape_in_time(self, node: Expr) -> Expr:
        """Stop at corners, and in the middle of bumps that a long step might not notice."""
        x = node.args[0]
        if isinstance(node, Corner):
            return self._rule(Less(*node.args))
        if isinstance(node, Absolute | Minimum | Maximum):
            return self.hold(branches(node, Less))
        if self._depends(x) == Depends.LINEARLY_ON_TIME:
            if node.is_Pow and node.exp.is_Number and float(node.exp) % 2 == 0:
                self._mark(x, S.One)
            elif isinstance(node, sympy.exp | sympy.tanh | sympy.cosh):
                widths = product(Absolute(self._time_slope(x)), difference(END, START))
                self._mark(x, Less(SHARP, widths))
        return node

    def _mark(self, x: Expr, wanted: Expr) -> None:
        """End a step where x crosses zero, in the samples where that is wanted."""
        self._held(LessEqual(x, Where(wanted, 0, S.NaN)), landmark=True)
