"""The building blocks of model expressions that SymPy lacks, or handles too cleverly.

Every expression is a number: a condition is 1 where it holds and 0 where it does not. Unlike
SymPy's Piecewise, relations, Min and Max, these stay as written and cost nothing to build.
"""

import sympy
from sympy import Expr, Function, Symbol

TIME = Symbol("t")


def symbol(name: str) -> Symbol:
    """The symbol of a state, expression or parameter. It carries no assumptions."""
    return Symbol(name)


def names_in(*expressions: Expr) -> set[str]:
    """The names that the expressions mention directly, apart from time."""
    return {s.name for e in expressions for s in e.free_symbols if s != TIME}


class Where(Function):
    """Where(condition, a, b) is a where the condition is not 0, and b elsewhere."""

    nargs = 3


class Less(Function):
    """Less(a, b) is a < b."""

    nargs = 2


class LessEqual(Function):
    """LessEqual(a, b) is a <= b."""

    nargs = 2


class Equal(Function):
    """Equal(a, b) is a == b."""

    nargs = 2


class And(Function):
    """1 where no argument is 0."""


class Or(Function):
    """1 where some argument is not 0."""


class Not(Function):
    """1 where the argument is 0."""

    nargs = 1


class Minimum(Function):
    """The least of its arguments."""


class Maximum(Function):
    """The greatest of its arguments."""


class Absolute(Function):
    """The size of a real number. SymPy's Abs would rewrite it for complex ones."""

    nargs = 1


class Floor(Function):
    """The greatest whole number not above the argument. Ceilings and remainders are made of it."""

    nargs = 1


class Interpolate(Function):
    """Interpolate(x, x0, y0, x1, y1, ...) joins points by lines, and is flat beyond the ends.

    The points are numbers, in increasing order of x.
    """


JUMPING_FUNCTIONS = (Where, Less, LessEqual, Equal, Floor)
# With sums, products, powers and the classes above, these are all that a model may contain.
SMOOTH_FUNCTIONS = (
    sympy.exp,
    sympy.log,
    sympy.sin,
    sympy.cos,
    sympy.tan,
    sympy.asin,
    sympy.acos,
    sympy.atan,
    sympy.sinh,
    sympy.cosh,
    sympy.tanh,
    sympy.asinh,
    sympy.acosh,
    sympy.atanh,
    sympy.gamma,
)
