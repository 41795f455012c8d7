"""Between the trees into which libSBML converts MathML, and a model's expressions."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import sympy
from sympy import Expr, S

from hortega.core.errors import ModelError
from hortega.interop.extras import extra
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.expressions import FUNCTIONS
from hortega.model.tokens import quoted_name

AVOGADRO = 6.02214179e23  # the value that SBML Level 3 fixes
MAX_NODES = 1_000_000
# A larger part of a formula gets a name, so that nested function calls are never written out.
PART_DEPTH, PART_TERMS = 50, 2000


def id_symbol(sbml_id: str) -> Expr:
    """The symbol that stands for an id, which is never time."""
    return f.symbol(quoted_name(sbml_id))


def _truncated(x: Expr) -> Expr:
    return a.call(f.Where, a.compare("<", x, S.Zero), a.ceiling(x), a.call(f.Floor, x))


def _chain(relation: str, *sides: Expr) -> Expr:
    return a.call(f.And, *(a.compare(relation, *pair) for pair in pairwise(sides)))


def _exclusive(*conditions: Expr) -> Expr:
    return a.truth(a.modulo(a.total(*map(a.truth, conditions)), a.number(2)))


def _of_reciprocal(kind: Any) -> Callable[[Expr], Expr]:
    return lambda x: a.call(kind, a.quotient(S.One, x))


def _root(*arguments: Expr) -> Expr:
    degree = arguments[0] if len(arguments) > 1 else a.number(2)
    return a.power(arguments[-1], a.quotient(S.One, degree))


_SAME = ["abs", "exp", "floor", "ln", "max", "min"]
_SAME += [f"{arc}{n}{h}" for n in ("sin", "cos", "tan") for arc in ("", "arc") for h in ("", "h")]
_SAME += ["sec", "csc", "cot", "sech", "csch", "coth"]
# MathML's operators, under libSBML's names for them.
OPERATORS: dict[str, Callable[..., Expr]] = {
    **{f"FUNCTION_{name.upper()}": FUNCTIONS[name].build for name in _SAME},
    "PLUS": a.total,
    "TIMES": a.product,
    "MINUS": lambda x, y=None: a.negative(x) if y is None else a.difference(x, y),
    "DIVIDE": a.quotient,
    "POWER": a.power,
    "FUNCTION_POWER": a.power,
    "FUNCTION_ROOT": _root,
    "FUNCTION_CEILING": a.ceiling,
    "FUNCTION_LOG": lambda *x: a.logarithm(x[-1], x[0] if len(x) > 1 else a.number(10)),
    "FUNCTION_FACTORIAL": a.factorial,
    "FUNCTION_QUOTIENT": lambda x, y: _truncated(a.quotient(x, y)),
    "FUNCTION_REM": lambda x, y: a.difference(x, a.product(y, _truncated(a.quotient(x, y)))),
    "FUNCTION_ARCSEC": _of_reciprocal(sympy.acos),
    "FUNCTION_ARCCSC": _of_reciprocal(sympy.asin),
    "FUNCTION_ARCCOT": _of_reciprocal(sympy.atan),
    "FUNCTION_ARCSECH": _of_reciprocal(sympy.acosh),
    "FUNCTION_ARCCSCH": _of_reciprocal(sympy.asinh),
    "FUNCTION_ARCCOTH": _of_reciprocal(sympy.atanh),
    "LOGICAL_AND": partial(a.call, f.And),
    "LOGICAL_OR": partial(a.call, f.Or),
    "LOGICAL_NOT": partial(a.call, f.Not),
    "LOGICAL_XOR": _exclusive,
    "LOGICAL_IMPLIES": lambda x, y: a.call(f.Or, a.call(f.Not, x), y),
    "RELATIONAL_EQ": partial(_chain, "=="),
    "RELATIONAL_NEQ": partial(_chain, "!="),
    "RELATIONAL_LT": partial(_chain, "<"),
    "RELATIONAL_LEQ": partial(_chain, "<="),
    "RELATIONAL_GT": partial(_chain, ">"),
    "RELATIONAL_GEQ": partial(_chain, ">="),
    "NAME_TIME": lambda: f.TIME,
    "NAME_AVOGADRO": lambda: a.number(AVOGADRO),
    "CONSTANT_E": lambda: a.number(math.e),
    "CONSTANT_PI": lambda: a.PI,
    "CONSTANT_TRUE": lambda: S.One,
    "CONSTANT_FALSE": lambda: S.Zero,
}


@cache
def _kinds() -> dict[int, str]:
    libsbml = extra("libsbml")
    others = ["NAME", "FUNCTION", "FUNCTION_PIECEWISE", "FUNCTION_RATE_OF", "FUNCTION_DELAY"]
    return {getattr(libsbml, f"AST_{kind}"): kind for kind in (*OPERATORS, *others)}


class MathReader:
    """Reads the formulas of one SBML model.

    Attributes:
        parts: Named expressions for the pieces of very large formulas.
        rates: For each name such as rateOf(x), the x whose rate of change it stands for.
    """

    def __init__(self, model: Any) -> None:
        self.functions = {item.getId(): item for item in model.getListOfFunctionDefinitions()}
        self.parts: dict[str, Expr] = {}
        self.rates: dict[str, str] = {}
        self._calls: dict[tuple[str, tuple[Expr, ...]], Expr] = {}
        self._calling: set[str] = set()
        self._nodes = 0

    def read(self, element: Any, scope: Mapping[str, Expr] | None = None) -> Expr | None:
        """The formula of an SBML element, or None where the element or its formula is absent."""
        if element is None or element.getMath() is None:
            return None
        try:
            return self._convert(element.getMath(), scope or {})
        except RecursionError:
            problem = "The formula is nested too deeply."
        except ModelError as error:
            problem = str(error)
        raise ModelError(f"Line {element.getLine()}: {problem}")

    def _convert(self, node: Any, scope: Mapping[str, Expr]) -> Expr:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise ModelError(f"The formulas are over the limit of {MAX_NODES:,} terms.")
        kind = _kinds().get(node.getType())
        if kind == "NAME":
            return scope[name] if (name := node.getName()) in scope else id_symbol(name)
        if node.isNumber():
            return _number(node)
        if kind == "FUNCTION_DELAY":
            raise ModelError("The delay function is not supported.")
        if kind is None:
            raise ModelError(f"The MathML operator '{node.getName()}' is not supported.")
        arguments = [self._convert(child, scope) for child in _operands(node, kind)]
        if kind == "FUNCTION":
            return self._call(node.getName(), tuple(arguments))
        if kind == "FUNCTION_PIECEWISE":
            return self._piecewise(arguments)
        if not node.hasCorrectNumberArguments() and not kind.startswith("RELATIONAL"):
            name = node.getName() or node.getOperatorName()
            raise ModelError(f"'{name}' cannot take {len(arguments)} arguments.")
        if kind == "FUNCTION_RATE_OF":
            return self._rate_of(arguments[0])
        if kind in ("FUNCTION_MIN", "FUNCTION_MAX") and not arguments:
            raise ModelError("min and max need an argument.")
        value = OPERATORS[kind](*arguments)
        if kind.startswith("FUNCTION") and (number := a.constant(value)) is not None:
            return a.tidy_number(number)
        return self._bounded(value)

    def _bounded(self, value: Expr) -> Expr:
        depth, terms = a.extent(value)
        if depth <= PART_DEPTH and terms <= PART_TERMS:
            return value
        self.parts[name := f"part({len(self.parts) + 1})"] = value
        return f.symbol(name)

    def _piecewise(self, arguments: list[Expr]) -> Expr:
        value = arguments.pop() if len(arguments) % 2 else S.NaN
        while arguments:
            value = self._bounded(a.call(f.Where, arguments.pop(), arguments.pop(), value))
        return value

    def _call(self, name: str, arguments: tuple[Expr, ...]) -> Expr:
        if (name, arguments) not in self._calls:
            definition = self.functions.get(name)
            if definition is None or definition.getBody() is None:
                raise ModelError(f"The function '{name}' is not defined.")
            if definition.getNumArguments() != len(arguments):
                raise ModelError(f"'{name}' cannot take {len(arguments)} arguments.")
            # Before SBML had rateOf or random numbers, an annotation gave a stand-in its meaning.
            annotation = definition.getAnnotationString()
            if "sbml.org/annotations/distribution" in annotation:
                raise ModelError(f"The function '{name}' draws random numbers: not supported.")
            if "wiki/Derivative" in annotation and len(arguments) == 1:
                return self._rate_of(arguments[0])
            if name in self._calling:
                raise ModelError(f"The function '{name}' calls itself.")
            self._calling.add(name)
            scope = {definition.getArgument(i).getName(): x for i, x in enumerate(arguments)}
            self._calls[name, arguments] = self._convert(definition.getBody(), scope)
            self._calling.remove(name)
        return self._calls[name, arguments]

    def _rate_of(self, argument: Expr) -> Expr:
        if not argument.is_Symbol or argument == f.TIME:
            raise ModelError("rateOf takes the id of a variable.")
        self.rates[name := f"rateOf({argument.name})"] = argument.name
        return f.symbol(name)


def _operands(node: Any, kind: str) -> list[Any]:
    """A node's children. libSBML holds a long sum or product as a chain of pairs."""
    found: list[Any] = []
    chained = node.getType() if kind in ("PLUS", "TIMES") else None
    while node.getNumChildren() == 2 and node.getChild(0).getType() == chained:
        found.append(node.getChild(1))
        node = node.getChild(0)
    return [node.getChild(index) for index in range(node.getNumChildren())] + found[::-1]


def _number(node: Any) -> Expr:
    if node.isInteger():
        return a.number(node.getInteger())
    if node.isRational():
        return a.quotient(a.number(node.getNumerator()), a.number(node.getDenominator()))
    if node.getExponent() and math.isfinite(node.getMantissa()):
        # libSBML multiplies the two, which can miss the nearest float.
        digits, _, power = repr(node.getMantissa()).partition("e")
        return a.number(float(f"{digits}e{int(power or 0) + node.getExponent()}"))
    return a.tidy_number(node.getReal())
