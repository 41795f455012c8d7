"""Equations as MathML, which browsers typeset with no script, font or network."""

import math
from collections.abc import Iterator, Sequence

import sympy
from markupsafe import Markup
from sympy import Expr

from hortega.model import algebra, functions
from hortega.model.declarations import Declarations
from hortega.model.expressions import FUNCTION_NAMES
from hortega.model.printer import relation

_GREEK = dict(
    zip(
        "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi "  # noqa: SIM905
        "psi omega".split(),
        "αβγδεζηθκλμνξρστφχψω",
        strict=True,
    )
)
_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
_GAP = Markup('<mspace width="0.2em"></mspace>')


def typeset(model: Declarations, *, values: bool = False) -> Iterator[list[Markup]]:
    """Each equation as pieces of MathML, between which a narrow page may break the line."""
    numbers = {functions.symbol(k): algebra.number(v) for k, v in model.parameters.items()}

    def line(left: Markup, right: Expr) -> list[Markup]:
        shown = algebra.substitute(right, numbers) if values else right
        return [left + _operator("="), *_terms(shown)]

    for state, rate in model.equations.items():
        if model.discrete:
            pieces = line(_name(state) + _fenced(_name("t") + _operator("+") + _number(1)), rate)
            yield pieces + [_operator("+") + _tag("mtext", "noise")] * (
                state in model.process_noise
            )
        else:
            d = Markup('<mi mathvariant="normal">d</mi>')
            yield line(_tag("mfrac", _row(d, _name(state)), _row(d, _name("t"))), rate)
    for name, expression in model.expressions.items():
        yield line(_name(name), expression)


def _terms(expression: Expr) -> list[Markup]:
    """The terms of a sum with their signs, in the order written."""
    pieces: list[Markup] = []
    for term in sympy.Add.make_args(expression):
        if algebra.is_negative(term):
            sign = _operator("−") if pieces else _tag("mo", "−")
            pieces.append(sign + _product(algebra.negative(term)))
        else:
            pieces.append((_operator("+") if pieces else Markup()) + _product(term))
    return pieces


def _product(term: Expr) -> Markup:
    above, below = [], []
    for factor in sympy.Mul.make_args(term):
        if (divisor := algebra.divisor(factor)) is None:
            above.append(factor)
        else:
            below.append(divisor)
    if not below:
        return _side(above)
    return _tag("mfrac", *(_whole(s[0]) if len(s) == 1 else _side(s) for s in (above, below)))


def _side(factors: Sequence[Expr]) -> Markup:
    pieces = [_factor(factor) for factor in factors[:1]] or [_number(1)]
    for factor in factors[1:]:
        pieces += [_operator("·") if factor.is_Number else _GAP, _factor(factor)]
    return _row(*pieces)


def _whole(expression: Expr) -> Markup:
    if found := relation(expression):
        left, sign, right = found
        return _row(_row(*_terms(left)), _operator(_SIGNS.get(sign, sign)), _row(*_terms(right)))
    if isinstance(expression, functions.And | functions.Or):
        joint = _operator("∧" if isinstance(expression, functions.And) else "∨")
        return _row(joint.join(map(_factor, expression.args)))
    return _row(*_terms(expression))


def _factor(factor: Expr) -> Markup:
    if factor.is_Symbol:
        return _name(factor.name)
    if not factor.args and not algebra.is_negative(factor):
        return _number(float(factor))
    if factor.is_Pow and algebra.divisor(factor) is None:
        base, exponent = factor.args
        if exponent is sympy.S.Half:
            return _tag("msqrt", _whole(base))
        bare = base.is_Symbol or (base.is_Integer and 0 < base < 1000)
        return _tag("msup", _whole(base) if bare else _fenced(_whole(base)), _whole(exponent))
    if not factor.is_Function or relation(factor) or factor.func in (functions.And, functions.Or):
        return _fenced(_whole(factor))
    name = FUNCTION_NAMES.get(factor.func, factor.func.__name__.lower())
    if isinstance(factor, functions.Interpolate):
        arguments = [_whole(factor.args[0]), _tag("mo", "…")]
    else:
        arguments = [_whole(argument) for argument in factor.args]
    return _row(_tag("mtext", name), _fenced(_tag("mo", ",").join(arguments)))


def _operator(sign: str) -> Markup:
    return Markup('<mo form="infix">{}</mo>').format(sign)


def _name(name: str) -> Markup:
    stem, _, index = name.partition("_")
    if not (stem and index):
        return _tag("mi", _GREEK.get(name, name))
    return _tag("msub", _name(stem), _tag("mtext", index.replace("_", ",")))


def _number(value: float) -> Markup:
    if value == math.pi:
        return _name("π")
    digits, _, power = f"{value:.5g}".partition("e")
    if not power:
        return _tag("mn", digits)
    exponent = _tag("mn", str(int(power)).replace("-", "−"))
    return _row(_tag("mn", digits), _tag("mo", "×"), _tag("msup", _tag("mn", "10"), exponent))


def _fenced(inside: Markup) -> Markup:
    # Stretching needs a mathematical font, without which brackets come out misshapen.
    return _row(Markup('<mo stretchy="false">(</mo>{}<mo stretchy="false">)</mo>').format(inside))


def _row(*children: Markup) -> Markup:
    return _tag("mrow", *children)


def _tag(name: str, *children: str) -> Markup:
    """An element. Children that are not Markup are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(children))
