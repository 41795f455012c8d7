"""NumPy code as expressions, so that a density is written once for arrays and for lanes.

A function written with ufuncs, `np.where` and `special` gives an array when it is handed arrays,
and the expression of that same calculation when it is handed `Traced` values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import sympy
from numpy.lib.mixins import NDArrayOperatorsMixin
from sympy import Expr, Function, S

from hortega.model import algebra as a
from hortega.model import functions as f


class Special(Function):
    """A function that densities need and models lack. Its first `counts` arguments are whole."""

    counts: ClassVar[int] = 0

    def slope(self, place: int) -> Expr:
        """The derivative in one argument."""
        raise NotImplementedError


class Log1p(Special):
    def slope(self, place: int) -> Expr:
        return a.quotient(S.One, a.total(S.One, self.args[0]))


class LogGamma(Special):
    def slope(self, place: int) -> Expr:
        return Polygamma(0, self.args[0])


class Polygamma(Special):
    counts = 1

    def slope(self, place: int) -> Expr:
        return Polygamma(self.args[0] + 1, self.args[1])


class _LogTail(Special):
    """The log of a probability or, if its first argument is n > 0, the slope in argument n."""

    counts = 1

    def slope(self, place: int) -> Expr:
        return self.func(place, *self.args[1:])


class LogNormalTail(_LogTail):
    """(z): of a standard normal below z."""


class LogStudentTail(_LogTail):
    """(df, z): of Student's t below z."""


class LogLowerGamma(_LogTail):
    """(a, x): the regularised lower incomplete gamma function."""


class LogUpperGamma(_LogTail):
    """(a, x): its complement."""


class LogIncompleteBeta(_LogTail):
    """(a, b, x): the regularised incomplete beta function."""


class Traced(NDArrayOperatorsMixin):
    """An expression that passes for an array."""

    def __init__(self, expression: Expr) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return _applied(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return _applied(function.__name__, *operands)

    def __bool__(self) -> bool:
        raise TypeError("A traced value is neither true nor false: use np.where.")


def expression_of(value: Any) -> Expr:
    """A traced value or a number, as an expression."""
    return value.expression if isinstance(value, Traced) else a.tidy_number(float(value))


class _SpecialFunctions:
    """`scipy.special`, which is imported only for arrays, since that takes longer than a fit."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_special, name)


def _special(name: str, *operands: Any) -> Any:
    if any(isinstance(operand, Traced) for operand in operands):
        return _applied(name, *operands)
    import scipy.special

    return getattr(scipy.special, name)(*operands)


special = _SpecialFunctions()


def _applied(name: str, *operands: Any) -> Traced:
    return Traced(_RULES[name](*map(expression_of, operands)))


def _log(x: Expr) -> Expr:
    """Tails are computed as logarithms, which keep their digits far beyond where they underflow."""
    return x.args[0] if isinstance(x, sympy.exp) else a.call(sympy.log, x)


def _probability(tail: type[_LogTail]) -> Callable[..., Expr]:
    return lambda *operands: sympy.exp(tail(0, *operands), evaluate=False)


def _unless_zero(x: Expr, logarithm: Expr) -> Expr:
    return f.Where(x, a.product(x, logarithm), 0)


_RULES: dict[str, Callable[..., Expr]] = {
    "add": a.total,
    "subtract": a.difference,
    "multiply": a.product,
    "divide": a.quotient,
    "negative": a.negative,
    "power": a.power,
    "sqrt": lambda x: a.power(x, S.Half),
    "exp": partial(a.call, sympy.exp),
    "log": _log,
    "log1p": Log1p,
    "arcsinh": partial(a.call, sympy.asinh),
    "sinh": partial(a.call, sympy.sinh),
    "absolute": partial(a.call, f.Absolute),
    "maximum": partial(a.call, f.Maximum),
    "minimum": partial(a.call, f.Minimum),
    "copysign": lambda x, y: f.Where(f.Less(y, 0), a.negative(x), x),  # of an x that is positive
    "floor": f.Floor,
    "ceil": a.ceiling,
    "rint": lambda x: f.Floor(a.total(x, S.Half)),
    "less": partial(a.compare, "<"),
    "less_equal": partial(a.compare, "<="),
    "greater": partial(a.compare, ">"),
    "greater_equal": partial(a.compare, ">="),
    "bitwise_and": partial(a.call, f.And),
    "where": partial(a.call, f.Where),
    "xlogy": lambda x, y: _unless_zero(x, _log(y)),
    "xlog1py": lambda x, y: _unless_zero(x, Log1p(y)),
    "gammaln": LogGamma,
    "betaln": lambda x, y: a.total(LogGamma(x), LogGamma(y), a.negative(LogGamma(a.total(x, y)))),
    "polygamma": Polygamma,
    "log_ndtr": partial(LogNormalTail, 0),
    "stdtr": _probability(LogStudentTail),
    "gammainc": _probability(LogLowerGamma),
    "gammaincc": _probability(LogUpperGamma),
    "betainc": _probability(LogIncompleteBeta),
}
