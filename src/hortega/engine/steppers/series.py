"""Arithmetic on power series, by the recurrences of automatic differentiation.

See Griewank and Walther, Evaluating Derivatives, section 13.2.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce

import sympy
from sympy import Expr

from hortega.engine.codegen import elementary
from hortega.engine.codegen.lanes import Lanes, where
from hortega.engine.frame import Frame
from hortega.engine.symbolic.calculus import slope_of
from hortega.engine.translation import Walk

# None is a coefficient that is zero in every lane, and costs nothing.
type Term = Lanes | None


class Series:
    """Coefficients, found an order at a time. `family` lists series in the order to extend."""

    def __init__(
        self, family: list[Series], first: Lanes, rule: Callable[[int], Term] | None = None
    ) -> None:
        self.family, self.first, self.rule = family, first, rule
        self.terms: list[Term] = [first]
        self._weighted: dict[int, Term] = {}
        if rule:
            family.append(self)

    def __getitem__(self, order: int) -> Term:
        return self.terms[order] if order < len(self.terms) else None

    def weighted(self, order: int) -> Term:
        """A coefficient times its order, as in the derivative."""
        if order not in self._weighted:
            self._weighted[order] = _times(self[order], order)
        return self._weighted[order]

    def __add__(self, other: Series) -> Series:
        return Series(self.family, self.first + other.first, lambda k: _sum((self[k], other[k])))

    def __neg__(self) -> Series:
        return Series(self.family, -self.first, lambda k: _times(self[k], -1.0))

    def __mul__(self, other: Series) -> Series:
        def product(k: int) -> Term:
            return _sum(_times(self[j], other[k - j]) for j in _oldest_first(k, 0))

        def square(k: int) -> Term:
            twice = _times(_cross(self, k, with_ends=True), 2.0)
            return twice if k % 2 else _sum((twice, _times(self[k // 2], self[k // 2])))

        return Series(self.family, self.first * other.first, square if other is self else product)

    def __truediv__(self, other: Series) -> Series:
        def rule(k: int) -> Term:
            taken = _sum(_times(other[j], result[k - j]) for j in _oldest_first(k, 1))
            return _times(_minus(self[k], taken), inverse)

        inverse = 1.0 / other.first
        result = Series(self.family, self.first * inverse, rule)
        return result

    def chained(self, first: Lanes, slope: Callable[[], Series]) -> Series:
        """A function of this series, given its value and the series of its slope."""

        def rule(k: int) -> Term:
            total = _sum(_times(self.weighted(j), slope()[k - j]) for j in _oldest_first(k, 1))
            return _times(total, 1 / k)

        return Series(self.family, first, rule)

    def log(self, first: Lanes) -> Series:
        def rule(k: int) -> Term:
            taken = _sum(
                _times(result.weighted(j), self[k - j]) for j in _oldest_first(k, 1) if j < k
            )
            return _times(_minus(self[k], _times(taken, 1 / k)), inverse)

        inverse = _inverse_or_zero(self.first)
        result = Series(self.family, first, rule)
        return result


class Expansion(Walk[Series]):
    """Evaluates expressions as series. Call `extend` once for each further order."""

    def __init__(self, frame: Frame) -> None:
        sources = frame.sources(frame.t.get(), frame.y)
        super().__init__(frame.code, sources, frame.system.definitions, frame.constants)
        self.family: list[Series] = []
        self._frame = frame

    def _first(self, node: Expr) -> Lanes | None:
        """The node's value, if the end of the last step has computed it already."""
        frame = self._frame
        return frame.f[frame.size + frame.carried.index(node)] if node in frame.carried else None

    def extend(self, order: int) -> None:
        for series in self.family:
            if series.rule:
                series.terms.append(series.rule(order))

    def lift(self, constant: Lanes) -> Series:
        return Series(self.family, constant)

    def lead(self, value: Series) -> Lanes:
        return value.first

    def select(self, condition: Lanes, chosen: Series, otherwise: Series) -> Series:
        def rule(k: int) -> Term:
            a, b = chosen[k], otherwise[k]
            if a is None and b is None:
                return None
            return where(condition, 0.0 if a is None else a, 0.0 if b is None else b)

        return Series(self.family, where(condition, chosen.first, otherwise.first), rule)

    def root(self, x: Series) -> Series:
        def rule(k: int) -> Term:
            middle = None if k % 2 else _times(result[k // 2], result[k // 2])
            taken = _sum((_times(_cross(result, k, with_ends=False), 2.0), middle))
            return _times(_minus(x[k], taken), inverse)

        result = Series(self.family, x.first.intrinsic("sqrt"), rule)
        inverse = 0.5 * _inverse_or_zero(result.first)
        return result

    def power(self, node: Expr, x: Series, exponent: Series) -> Series:
        if (first := self._first(node)) is None:
            first = elementary.power(x.first, exponent.first)
        # Unless the exponent varies, nothing reads the logarithm's own value.
        varies = self._frame.system.depends(node.exp)
        logarithm = x.log(elementary.log(x.first) if varies else x.first)
        result = (exponent * logarithm).chained(first, lambda: result)
        return result

    def smooth(self, node: Expr, x: Series) -> Series:
        if (first := self._first(node)) is None:
            first = elementary.function(self.code, type(node).__name__, x.first)
        if isinstance(node, sympy.log):
            return x.log(first)
        # The slope may mention the function itself, but only its earlier coefficients are read.
        self.known[node] = result = x.chained(first, lambda: slope)
        slope = self(slope_of(node))
        return result


def _inverse_or_zero(x: Lanes) -> Lanes:
    """A root has no series at zero. It is taken as flat, which holds while its argument rests."""
    return where(x.equals(0.0), 0.0, 1.0 / x)


def _oldest_first(k: int, least: int) -> list[int]:
    """The order in which to add products of coefficients j and k - j, so that few have to wait."""
    return sorted(range(least, k + 1), key=lambda j: max(j, k - j))


def _cross(x: Series, k: int, *, with_ends: bool) -> Term:
    """Half of the unlike products in coefficient k of a square."""
    return _sum(
        _times(x[j], x[k - j]) for j in reversed(range(0 if with_ends else 1, (k + 1) // 2))
    )


def _times(a: Term, b: Term | float) -> Term:
    return None if a is None or b is None else a * b


def _minus(a: Term, b: Term) -> Term:
    return a if b is None else -b if a is None else a - b


def _sum(terms: Iterable[Term]) -> Term:
    present = [term for term in terms if term is not None]
    return reduce(operator.add, present) if present else None
