"""Equations as MathML, which browsers typeset with no script, font or network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy
from markupsafe import Markup
from sympy import Expr

from hortega.model import functions
from hortega.model.model import Model

_GREEK = dict(
    zip(
        "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi "  # noqa: SIM905
        "psi omega".split(),
        "αβγδεζηθκλμνξρστφχψω",
        strict=True,
    )
)
_OPERATORS = {
    functions.Less: "<",
    functions.LessEqual: "≤",
    functions.Equal: "=",
    functions.And: "∧",
    functions.Or: "∨",
}
_SPELLINGS = {"Minimum": "min", "Maximum": "max", "Absolute": "abs", "log": "ln", "gamma": "Γ"}
_GAP = Markup('<mspace width="0.2em"></mspace>')


def typeset(model: Model, *, values: bool = False) -> Iterator[list[Markup]]:
    """Each equation as pieces of MathML, between which a narrow page may break the line."""
    numbers = {functions.symbol(k): sympy.Float(v) for k, v in model.parameters.items() if values}

    def line(left: Markup, right: Expr) -> list[Markup]:
        return [left + _tag("mo", "="), *_terms(right.xreplace(numbers))]

    for state, rate in model.equations.items():
        if model.discrete:
            pieces = line(_name(state) + _fenced(_name("t") + _tag("mo", "+") + _number(1)), rate)
            if state in model.process_noise:
                pieces.append(_tag("mo", "+") + _tag("mtext", "noise"))
            yield pieces
        else:
            d = Markup('<mi mathvariant="normal">d</mi>')
            yield line(_tag("mfrac", _row(d, _name(state)), _row(d, _name("t"))), rate)
    for name, expression in model.expressions.items():
        yield line(_name(name), expression)


def _terms(expression: Expr) -> list[Markup]:
    """The terms of a sum with their signs, gains before losses."""
    terms = sorted(sympy.Add.make_args(expression), key=_is_negative)
    return [
        _tag("mo", "−") + _product(term)
        if _is_negative(term)
        else (Markup('<mo form="infix">+</mo>') if place else Markup()) + _product(term)
        for place, term in enumerate(terms)
    ]


def _is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def _product(term: Expr) -> Markup:
    """A term without its sign."""
    coefficient, rest = term.as_coeff_Mul()
    size = abs(coefficient)
    top, bottom = (size.p, size.q) if size.is_Rational else (float(size), 1)
    above = [_number(top)] if top != 1 else []
    below = [_number(bottom)] if bottom != 1 else []
    factors = [] if rest == 1 else sympy.Mul.make_args(rest)
    upper = [f for f in factors if not (f.is_Pow and f.exp.is_Number and f.exp < 0)]
    lower = [f.base**-f.exp for f in factors if f not in upper]
    if not (below or lower):
        return _side(above, upper, alone=False)
    return _tag("mfrac", _side(above, upper, alone=True), _side(below, lower, alone=True))


def _side(numbers: list[Markup], factors: Sequence[Expr], *, alone: bool) -> Markup:
    if alone and not numbers and len(factors) == 1:
        return _whole(factors[0])
    # By convention, constants such as k come before variables such as M1.
    ordered = sorted(factors, key=lambda f: (not f.is_Symbol, f.is_Symbol and f.name[0].isupper()))
    return _row(_GAP.join([*numbers, *map(_factor, ordered)]) or _number(1))


def _whole(expression: Expr) -> Markup:
    if expression.func in _OPERATORS:
        sides = (_factor(a) if a.func in _OPERATORS else _whole(a) for a in expression.args)
        return _row(_tag("mo", _OPERATORS[expression.func]).join(sides))
    return _row(*_terms(expression))


def _factor(factor: Expr) -> Markup:
    if factor.is_Symbol:
        return _name(factor.name)
    if factor.is_Atom and not factor.is_Number:
        return _name("π" if factor == sympy.pi else str(factor).lower())
    if factor.is_Pow:
        if factor.exp in (sympy.S.Half, sympy.Float(0.5)):
            return _tag("msqrt", _whole(factor.base))
        bare = factor.base.is_Symbol or (factor.base.is_Integer and factor.base > 0)
        base = _whole(factor.base) if bare else _fenced(_whole(factor.base))
        return _tag("msup", base, _whole(factor.exp))
    if not factor.is_Function or factor.func in _OPERATORS:
        return _fenced(_whole(factor))
    name = _SPELLINGS.get(factor.func.__name__, factor.func.__name__.lower())
    arguments = [_whole(argument) for argument in factor.args]
    if factor.func is functions.Interpolate:
        arguments[1:] = [_tag("mo", "…")]
    return _row(_tag("mtext", name), _fenced(_tag("mo", ",").join(arguments)))


def _name(name: str) -> Markup:
    stem, _, index = name.partition("_")
    if not (stem and index):
        return _tag("mi", _GREEK.get(name, name))
    return _tag("msub", _name(stem), _tag("mtext", index.replace("_", ",")))


def _number(value: float) -> Markup:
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
