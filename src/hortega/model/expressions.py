"""Reading expressions from tokens, by recursive descent."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import sympy
from sympy import Expr, S

from hortega.core.errors import suggest
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.tokens import TextProblem, Token

FUNCTION_NAMES = {
    **{kind: kind.__name__ for kind in f.SMOOTH_FUNCTIONS},
    **{f.Absolute: "abs", f.Floor: "floor", f.Minimum: "min", f.Maximum: "max", f.Where: "where"},
}


class Function(NamedTuple):
    """The least and the most arguments that a function takes, and how its value is built."""

    least: int
    most: float
    build: Callable[..., Expr]


def _one_over(kind: type) -> Function:
    return Function(1, 1, lambda x: a.quotient(S.One, a.call(kind, x)))


FUNCTIONS = {name: Function(1, 1, partial(a.call, kind)) for kind, name in FUNCTION_NAMES.items()}
del FUNCTIONS["gamma"]  # in gamma(1 - x) it is far likelier a parameter that lacks its *
FUNCTIONS |= {f"arc{name[1:]}": kind for name, kind in FUNCTIONS.items() if name[1:] in FUNCTIONS}
FUNCTIONS |= {
    "min": Function(1, math.inf, partial(a.call, f.Minimum)),
    "max": Function(1, math.inf, partial(a.call, f.Maximum)),
    "where": Function(3, 3, partial(a.call, f.Where)),
    "ln": FUNCTIONS["log"],
    "log10": Function(1, 1, lambda x: a.logarithm(x, a.number(10))),
    "log2": Function(1, 1, lambda x: a.logarithm(x, a.number(2))),
    "sqrt": Function(1, 1, lambda x: a.power(x, S.Half)),
    "pow": Function(2, 2, a.power),
    "ceil": Function(1, 1, a.ceiling),
    "mod": Function(2, 2, a.modulo),
    "factorial": Function(1, 1, a.factorial),
    "sign": Function(1, 1, a.sign),
    "sec": _one_over(sympy.cos),
    "csc": _one_over(sympy.sin),
    "cot": _one_over(sympy.tan),
    "sech": _one_over(sympy.cosh),
    "csch": _one_over(sympy.sinh),
    "coth": _one_over(sympy.tanh),
    # These are calls so that 'inf' and 'nan' stay free as names.
    "inf": Function(0, 0, lambda: S.Infinity),
    "nan": Function(0, 0, lambda: S.NaN),
}

# An SBML import names expressions amount(S) and concentration(S). They need no backticks.
SPECIES_MEASURES = ("amount", "concentration")
RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
OR, AND, NOT, RELATION, SUM, PRODUCT, POWER, ATOM = range(8)
_BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}
_BINDING |= dict.fromkeys(RELATIONS, RELATION)
_SWITCHES = ("if", "ifelse", "iif", "piecewise", "heaviside", "heav", "step")
_HINTS = {
    "=": "To compare, write ==. Each definition needs a line of its own.",
    ".": "A name with a dot in it goes in backticks, as in `x.y`.",
    "%": "Comments start with #, and a remainder is mod(a, b).",
    "//": "Comments start with #.",
    "&": "Write 'and'.",
    "|": "Write 'or', or abs(x).",
    "!": "Write 'not'.",
    "`": "A quoted name needs a backtick at each end.",
    "'": "To use a rate of change twice, make it a named expression.",
    ")": "Check that the brackets match.",
    "if": "Write where(condition, a, b).",
    **dict.fromkeys("[]{}", "Only round brackets group terms."),
}


class Mention(NamedTuple):
    """A name in an expression, and the time written after it, if any: "t" or "0"."""

    token: Token
    time: str


class Reader:
    """A position in one statement's tokens, which notes the names that it reads."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        last = tokens[-1]
        self.tokens = [*tokens, Token("end", "", last.line, last.column + last.width, 1)]
        self.words = tuple(token.word for token in self.tokens)
        self.position = 0
        self.nesting = 0
        self.mentions: list[Mention] = []

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self.position += 1
        return token

    def sees(self, *words: str) -> bool:
        return self.words[self.position : self.position + len(words)] == words

    def accept(self, *words: str) -> bool:
        """Move past these words if they come next."""
        if found := self.sees(*words):
            self.position += len(words)
        return found

    def expect(self, *words: str) -> None:
        if not self.accept(*words):
            raise self.unexpected(repr(" ".join(words)))

    def unexpected(self, wanted: str) -> TextProblem:
        """The problem that the next token is not what the grammar wants."""
        token, before = self.peek(), self.tokens[max(self.position - 1, 0)]
        hint = _HINTS.get("[" if token.kind == "label" else token.word, "")
        follows_value = before.is_name or before.kind == "number" or before.word == ")"
        is_value = token.is_name or token.kind == "number" or token.word == "("
        if not hint and self.position and follows_value and is_value:
            hint = "Multiplication needs a *, and units belong in a # comment."
        return TextProblem(token, f"Expected {wanted}, but found {token}. {hint}".rstrip())

    def name(self, wanted: str = "a name") -> Token:
        if not self.peek().is_name:
            raise self.unexpected(wanted)
        return self.take()

    def number(self, what: str) -> float:
        """An expression that must come to a number."""
        first = self.peek()
        if (value := a.constant(self.expression())) is None:
            raise TextProblem(first, f"{what} must be a number, with no names in it.")
        return value

    def expression(self, weakest: int = OR) -> Expr:
        """The longest expression whose operators bind at least as tightly as `weakest`."""
        self.nesting += 1
        if self.nesting > 2 * a.MAX_DEPTH:
            raise self._too_deep(self.peek())
        value = self._operand()
        while (level := _BINDING.get(self.peek().word, -1)) >= weakest:
            first, signs, operands = self.peek(), [], [value]
            while _BINDING.get(self.peek().word) == level:
                signs.append(sign := self.take())
                operand = self.expression(level + 1)
                if sign.word == "/":
                    if a.constant(operand) == 0:
                        raise TextProblem(sign, "This divides by zero.")
                    operand = a.power(operand, S.NegativeOne)
                operands.append(a.negative(operand) if sign.word == "-" else operand)
            value = self._checked(first, _combine(level, signs, operands), operands)
        self.nesting -= 1
        return value

    def _operand(self) -> Expr:
        token, after = self.peek(), self.peek(1)
        if token.word in ("-", "+"):
            self.take()
            operand = self.expression(POWER)
            return a.negative(operand) if token.word == "-" else operand
        begins_value = after.kind in ("name", "quoted", "number") or after.word == "("
        if token.word == "not" and begins_value and after.word not in ("and", "or"):
            self.take()
            return self._checked(token, a.call(f.Not, operand := self.expression(NOT)), [operand])
        base = self._atom()
        if not self.sees("^"):
            return base
        sign, exponent = self.take(), self.expression(POWER)
        return self._checked(sign, a.power(base, exponent), [base, exponent])

    def _atom(self) -> Expr:
        token = self.peek()
        if token.kind == "number":
            if not math.isfinite(value := float(self.take().text)):
                raise TextProblem(token, "This number is too large.")
            whole = token.text.lstrip("-").isdigit() and abs(value) < a.LARGEST_INTEGER
            return a.number(int(value) if whole else value)
        if self.accept("("):
            inner = self.expression()
            self._close(token)
            return inner
        self.name("a number, a name or '('")
        if token.word in FUNCTIONS and self.sees("("):
            return self._call(token)
        if token.word == "interpolate" and self.sees("("):
            return self._table(token)
        if token.word in ("t", "pi", "π"):
            return f.TIME if token.word == "t" else a.PI
        if token.word in SPECIES_MEASURES and self._sees_species():
            species = self.peek(1).text.strip("`")
            token = token._replace(text=f"{token.text}({species})")
            self.position += 3
        time = ""
        if self.peek().kind == "label" and self.peek().text in ("t", "0"):
            time = self.take().text
        elif self.sees("(") and self.peek(1).text in ("t", "0") and self.peek(2).word == ")":
            time = self.peek(1).text
            self.position += 3
        shifted = self.peek().kind == "label" and re.match(r"t *[-+]", self.peek().text)
        if shifted or (self.sees("(", "t", "-") and token.text.casefold() not in _SWITCHES):
            hint = f"To multiply, write {token.text}*(...). For a delay, add states in between."
            raise TextProblem(token, f"{token} cannot be taken at another time. {hint}")
        if self.sees("("):
            raise _unknown_function(token)
        if token.word in ("np", "numpy", "math") and self.sees(".") and self.peek(1).is_name:
            raise TextProblem(token, f"Write {self.peek(1)} alone, without '{token.text}.'.")
        self.mentions.append(Mention(token, time))
        return f.symbol(token.text)

    def _sees_species(self) -> bool:
        inner = self.peek(1)
        return self.sees("(") and inner.is_name and inner.word != "t" and self.peek(2).word == ")"

    def _close(self, opening: Token) -> None:
        if self.peek().kind == "end":
            raise TextProblem(opening, "This bracket is never closed.")
        self.expect(")")

    def _call(self, name: Token) -> Expr:
        function, opening, arguments = FUNCTIONS[name.text], self.take(), []
        if not self.sees(")"):
            arguments.append(self.expression())
            while self.accept(","):
                arguments.append(self.expression())
        self._close(opening)
        if not function.least <= len(arguments) <= function.most:
            count = f"{'at least ' * (function.most > function.least)}{function.least}"
            wanted = f"{count} argument{'s' * (function.least != 1)}"
            raise TextProblem(name, f"{name.text} takes {wanted}, not {len(arguments)}.")
        value = function.build(*arguments)
        return self._checked(name, value, arguments) if arguments else value

    def _table(self, name: Token) -> Expr:
        opening, argument = self.take(), self.expression()
        xs, ys = self._numbers(), self._numbers()
        self._close(opening)
        if len(xs) != len(ys):
            raise TextProblem(name, f"The table has {len(xs)} points but {len(ys)} values.")
        if not all(map(math.isfinite, xs + ys)):
            raise TextProblem(name, "The table must hold finite numbers.")
        if len(xs) < 2 or any(left >= right for left, right in pairwise(xs)):
            raise TextProblem(name, "The table needs two or more points, in increasing order.")
        points = [a.number(value) for point in zip(xs, ys, strict=True) for value in point]
        return self._checked(name, a.call(f.Interpolate, argument, *points), [argument])

    def _numbers(self) -> list[float]:
        if not self.accept(",", "["):
            raise TextProblem(self.peek(), "Write a table as interpolate(t, [0, 1, 5], [2, 8, 3]).")
        values = [self.number("An entry of a table")]
        while self.accept(",") and not self.sees("]"):
            values.append(self.number("An entry of a table"))
        self.expect("]")
        return values

    def _checked(self, token: Token, value: Expr, parts: Sequence[Expr]) -> Expr:
        depth, size = a.extent(value)
        if depth > a.MAX_DEPTH:
            raise self._too_deep(token)
        if size > a.MAX_TERMS:
            raise TextProblem(token, f"This expression is over the limit of {a.MAX_TERMS:,} terms.")
        if not _finite(value) and all(map(_finite, parts)):
            result = "is not a real number" if value is S.NaN else "is infinite, or too large"
            raise TextProblem(token, f"The result of this {token} {result}.")
        return value

    @staticmethod
    def _too_deep(token: Token) -> TextProblem:
        limit = f"This expression is nested over the limit of {a.MAX_DEPTH} levels."
        return TextProblem(token, f"{limit} Give names to some of its parts.")


def _unknown_function(name: Token) -> TextProblem:
    hint = suggest(name.text, [*FUNCTIONS, "interpolate"])
    if name.text.casefold() in _SWITCHES:
        hint = " Write where(condition, a, b), as in where(t > 1, 1, 0)."
    elif len(name.text) < 3 or "Did you mean" not in hint:
        hint = f" To multiply, write {name.text}*(...). Functions include exp, log, sqrt and where."
    return TextProblem(name, f"There is no function called {name}.{hint}")


def _finite(expression: Expr) -> bool:
    return not expression.is_Number or math.isfinite(expression)


def _combine(level: int, signs: Sequence[Token], operands: Sequence[Expr]) -> Expr:
    if level == RELATION:  # 0 < t < 1 means what it does in mathematics
        pairs = zip(signs, pairwise(operands), strict=True)
        return a.call(f.And, *(a.compare(sign.word, *sides) for sign, sides in pairs))
    return a.rebuild({OR: f.Or, AND: f.And, SUM: sympy.Add, PRODUCT: sympy.Mul}[level], *operands)
