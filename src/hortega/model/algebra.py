"""Building expressions that stay as they were written.

SymPy's own operators simplify as they go. That is slow, it reorders terms, and it is unsafe in
floating point: exp(-500.0*(t - 3)) becomes 2.8e651*exp(-500.0*t), and 9^9^9 is worked out in full.
These builders only tidy signs and whole numbers, in a way that printing and parsing preserve.
"""

import copyreg
import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy
from sympy import Add, Expr, Float, Integer, Mul, Pow, S

from hortega.model import functions as f

MAX_DEPTH = 100
MAX_TERMS = 500_000
LARGEST_INTEGER = 2**53
LARGEST_WHOLE_POWER = 1000

PI = Float(math.pi)
# log(1000)/log(10) is just below 3, and floor(log10(1000)) must not be 2.
LOG_MARGIN = Float(2e-14)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except ValueError, OverflowError:
        return math.inf if x >= 0 else math.nan


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    **{kind: getattr(np, kind.__name__, _gamma) for kind in f.SMOOTH_FUNCTIONS},
    Add: lambda *terms: sum(terms),
    Mul: lambda *factors: math.prod(factors),
    Pow: np.power,
    f.Where: lambda condition, a, b: a if condition else b,
    f.Less: np.less,
    f.LessEqual: np.less_equal,
    f.Equal: np.equal,
    f.And: lambda *conditions: all(conditions),
    f.Or: lambda *conditions: any(conditions),
    f.Not: np.logical_not,
    f.Minimum: lambda *values: np.min(values),
    f.Maximum: lambda *values: np.max(values),
    f.Absolute: abs,
    f.Floor: np.floor,
    f.Interpolate: lambda x, *points: np.interp(x, points[::2], points[1::2]),
}


def _unsimplified(expression: Expr) -> tuple[Any, ...]:
    return partial(expression.func, evaluate=False), expression.args


# Unpickling would otherwise simplify, and a worker would solve other equations than it was sent.
for _kind in _ARITHMETIC:
    copyreg.pickle(_kind, _unsimplified)


@lru_cache(maxsize=2**14)
def constant(expression: Expr) -> float | None:
    """The value of an expression that mentions no name, or else None."""
    if not expression.args:
        return None if expression.is_Symbol else float(expression)
    values = []
    for argument in expression.args:
        if (value := constant(argument)) is None:
            return None
        values.append(value)
    with np.errstate(all="ignore"):
        if expression.is_Mul:  # divide where the text divides, so that 0.3/0.1 rounds as usual
            value = 1.0
            for factor, size in zip(expression.args, values, strict=True):
                below = divisor(factor)
                value = value * size if below is None else np.divide(value, constant(below) or 0)
            return float(value)
        return float(_ARITHMETIC[expression.func](*values))


@lru_cache(maxsize=2**14)
def extent(expression: Expr) -> tuple[int, int]:
    """How deeply an expression nests, and how many terms it has when written out."""
    parts = [extent(argument) for argument in expression.args]
    return 1 + max((depth for depth, _ in parts), default=0), 1 + sum(size for _, size in parts)


def number(value: float) -> Expr:
    """A number as an expression: exact if it is a Python int that a float can hold."""
    if isinstance(value, int) and abs(value) <= LARGEST_INTEGER:
        return Integer(value)
    return Float(float(value))


def tidy_number(value: float) -> Expr:
    """A number as an expression, without a decimal point if it is whole."""
    return number(int(value) if abs(value) < 1e15 and value == int(value) else value)


def is_negative(expression: Expr) -> bool:
    """Whether the expression is written with a minus sign in front."""
    first = expression.args[0] if expression.is_Mul else expression
    return bool(first.is_Number and (first.p if first.is_Rational else float(first)) < 0)


def divisor(factor: Expr) -> Expr | None:
    """What a factor of a product divides by, if it is a division."""
    if factor.is_Pow and factor.args[1] is S.NegativeOne:
        return factor.args[0]
    return Integer(factor.q) if factor.is_Rational and factor.p == 1 and factor.q > 1 else None


def _node(kind: Any, *arguments: Expr) -> Expr:
    # The same as kind(*arguments, evaluate=False), without checks that take ten times as long.
    node = Expr.__new__(kind, *arguments)
    if kind in (Add, Mul, Pow):
        node.is_commutative = True
    value = None if any(argument.is_Symbol for argument in arguments) else constant(node)
    return node if value is None or math.isfinite(value) else number(value)


def total(*terms: Expr) -> Expr:
    """The sum of the terms, in their order."""
    return _node(Add, *terms) if len(terms) > 1 else terms[0] if terms else S.Zero


def product(*factors: Expr) -> Expr:
    """The product of the factors, in their order, with any sign in front."""
    negative = False
    kept: list[Expr] = []
    for factor in (part for whole in factors for part in Mul.make_args(whole)):
        if is_negative(factor):
            negative, factor = not negative, -factor
        if factor.is_Rational and len(kept) == 1 and kept[0].is_Rational:
            factor *= kept.pop()
            if max(factor.p, factor.q) > LARGEST_INTEGER:
                factor = number(float(factor))
        if factor is not S.One:
            kept.append(factor)
    if negative:
        kept = [-kept[0], *kept[1:]] if kept and kept[0].is_Number else [S.NegativeOne, *kept]
    return _node(Mul, *kept) if len(kept) > 1 else kept[0] if kept else S.One


def negative(expression: Expr) -> Expr:
    return product(S.NegativeOne, expression)


def difference(a: Expr, b: Expr) -> Expr:
    return total(a, negative(b))


def power(base: Expr, exponent: Expr) -> Expr:
    """A power. That of two numbers is worked out, in floating point, unless it is a square root."""
    if exponent is S.NegativeOne and base.is_Rational and base is not S.Zero:
        return 1 / base
    if exponent.is_Rational and abs(exponent.p) > LARGEST_WHOLE_POWER:
        exponent = number(float(exponent))
    node = _node(Pow, base, exponent)
    value = constant(node)
    if value is None or exponent is S.NegativeOne or exponent is S.Half:
        return node
    return tidy_number(value)


def quotient(a: Expr, b: Expr) -> Expr:
    return product(a, power(b, S.NegativeOne))


def call(function: Any, *arguments: Expr) -> Expr:
    """One of the functions that a model may contain, applied to its arguments."""
    # A number that serves as a condition becomes a comparison, whose jumps the solver can find.
    if function in (f.And, f.Or, f.Not):
        arguments = tuple(map(truth, arguments))
    elif function is f.Where:
        arguments = (truth(arguments[0]), *arguments[1:])
    elif function is f.Floor and _needs_margin(arguments[0]):
        arguments = (total(*Add.make_args(arguments[0]), LOG_MARGIN),)
    if function in (f.And, f.Or) and len(arguments) < 2:
        return arguments[0] if arguments else Integer(int(function is f.And))
    if function in (f.Minimum, f.Maximum) and len(arguments) == 1:
        return arguments[0]
    return _node(function, *arguments)


def _needs_margin(expression: Expr) -> bool:
    """Whether a term is a logarithm to some base, and the margin is not there yet."""
    terms = Add.make_args(expression)
    below = (divisor(factor) for term in terms for factor in Mul.make_args(term))
    return LOG_MARGIN not in terms and any(isinstance(factor, sympy.log) for factor in below)


def truth(expression: Expr) -> Expr:
    """1 where the expression is not 0, and 0 where it is."""
    if isinstance(expression, f.Less | f.LessEqual | f.Equal | f.And | f.Or | f.Not):
        return expression
    if (value := constant(expression)) is not None:
        return Integer(int(value != 0))
    return compare("!=", expression, S.Zero)


def compare(relation: str, a: Expr, b: Expr) -> Expr:
    """The condition a < b, or likewise with <=, >, >=, == or !=."""
    if relation in ("==", "!="):
        return call(f.Equal, a, b) if relation == "==" else call(f.Not, call(f.Equal, a, b))
    sides = (a, b) if relation.startswith("<") else (b, a)
    return call(f.LessEqual if relation.endswith("=") else f.Less, *sides)


def logarithm(x: Expr, base: Expr | None = None) -> Expr:
    natural = call(sympy.log, x)
    return natural if base is None else quotient(natural, call(sympy.log, base))


def ceiling(x: Expr) -> Expr:
    return negative(call(f.Floor, negative(x)))


def modulo(a: Expr, b: Expr) -> Expr:
    """The remainder of a/b, with the sign of b."""
    return difference(a, product(b, call(f.Floor, quotient(a, b))))


def factorial(x: Expr) -> Expr:
    return call(sympy.gamma, total(x, S.One))


def factorial_of(gamma: Expr) -> Expr:
    """The x for which a gamma function is the factorial of x."""
    (x,) = gamma.args
    return total(*x.args[:-1]) if x.is_Add and x.args[-1] is S.One else difference(x, S.One)


def sign(x: Expr) -> Expr:
    return difference(compare(">", x, S.Zero), compare("<", x, S.Zero))


def rebuild(kind: Any, *arguments: Expr) -> Expr:
    """A sum, product, power or function of the given SymPy class."""
    builders: dict[Any, Callable[..., Expr]] = {Add: total, Mul: product, Pow: power}
    return builders[kind](*arguments) if kind in builders else call(kind, *arguments)


def substitute(expression: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """The expression with some of its parts replaced, and nothing simplified."""
    done = dict(replacements)

    def visit(node: Expr) -> Expr:
        if node not in done:
            parts = tuple(visit(argument) for argument in node.args)
            done[node] = node if parts == node.args else rebuild(node.func, *parts)
        return done[node]

    return visit(expression)
