"""From a model to text that parses back to an equal one."""

import json
import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import sympy
from sympy import Expr, S

from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.declarations import At, Condition, Declarations, Fact, When
from hortega.model.expressions import (
    AND,
    ATOM,
    FUNCTION_NAMES,
    NOT,
    OR,
    POWER,
    PRODUCT,
    RELATION,
    SUM,
)
from hortega.model.priors import number_text
from hortega.model.statements import WHEN_OPTIONS
from hortega.model.tokens import NAME, plain_name, quote, quoted_name

_RESERVED = {"t", "pi", "π", "and", "or", "not"}


def name_text(name: str) -> str:
    """A name as model text has it: in backticks, unless it is plain."""
    if name == quoted_name("t"):
        return name
    plain = re.fullmatch(NAME, name) and name == plain_name(name) and name not in _RESERVED
    return name if plain else quote(name)


def label_text(label: str) -> str:
    """A condition in the square brackets that follow a name."""
    plain = re.fullmatch(r"[\w.%-]+( [\w.%/-]+)*", label)
    return f"[{label if plain else quote(label)}]"


def expression_text(expression: Expr) -> str:
    """An expression as model text, with every digit of its numbers."""
    return _text(expression, OR)


def _text(expression: Expr, weakest: int) -> str:
    text, binding = _written(expression)
    return text if binding >= weakest else f"({text})"


def _written(e: Expr) -> tuple[str, int]:
    """The text of an expression, and how tightly its outermost operator binds."""
    if e.is_Symbol:
        return ("t" if e == f.TIME else name_text(e.name)), ATOM
    if a.is_negative(e):
        return f"-{_text(a.negative(e), PRODUCT)}", PRODUCT
    if e.is_Rational:
        return str(e), ATOM if e.q == 1 else PRODUCT
    if not e.args:
        value = float(e)
        text = repr(value) if math.isfinite(value) else number_text(value)
        return "pi" if value == math.pi else text, ATOM
    if e.is_Add:
        signed = (
            f" - {_text(a.negative(x), PRODUCT)}" if a.is_negative(x) else f" + {_text(x, PRODUCT)}"
            for x in e.args[1:]
        )
        return _text(e.args[0], PRODUCT) + "".join(signed), SUM
    if e.is_Mul or a.divisor(e) is not None:
        return _product(sympy.Mul.make_args(e)), PRODUCT
    if e.is_Pow:
        base, exponent = e.args
        if exponent is S.Half:
            return f"sqrt({_text(base, OR)})", ATOM
        return f"{_text(base, ATOM)}^{_text(exponent, POWER)}", POWER
    if found := relation(e):
        return f"{_text(found[0], SUM)} {found[1]} {_text(found[2], SUM)}", RELATION
    if isinstance(e, f.And):
        return " and ".join(_text(x, NOT) for x in e.args), AND
    if isinstance(e, f.Or):
        return " or ".join(_text(x, AND) for x in e.args), OR
    if isinstance(e, f.Not):
        return f"not {_text(e.args[0], ATOM)}", NOT
    if isinstance(e, sympy.gamma):
        return f"factorial({_text(a.factorial_of(e), OR)})", ATOM
    if isinstance(e, f.Interpolate):
        xs, ys = (_listed(e.args[first::2]) for first in (1, 2))
        return f"interpolate({_text(e.args[0], OR)}, [{xs}], [{ys}])", ATOM
    return f"{FUNCTION_NAMES[e.func]}({', '.join([_text(x, OR) for x in e.args])})", ATOM


def _listed(numbers: tuple[Expr, ...]) -> str:
    lines = textwrap.wrap(", ".join(map(number_text, numbers)), 80, break_on_hyphens=False)
    return "\n    ".join(lines)


def _product(factors: tuple[Expr, ...]) -> str:
    parts: list[str] = []
    for before, factor in zip((None, *factors), factors, strict=False):
        below = a.divisor(factor)
        if below is None and factor.is_Rational and not parts:
            parts.append(f"*{factor}")
        elif below is None:
            parts.append(f"*{_text(factor, POWER)}")
        elif (text := _text(below, POWER)) == "log(10)" and isinstance(before, sympy.log):
            parts[-1] = f"*log10{parts[-1].removeprefix('*log')}"
        else:
            parts.append(f"/{text}")
    text = "".join(parts)
    return text[1:] if text.startswith("*") else f"1{text}"


def relation(e: Expr) -> tuple[Expr, str, Expr] | None:
    """A comparison as people write it, with time or the variable on the left."""
    if isinstance(e, f.Not) and isinstance(e.args[0], f.Equal):
        return e.args[0].args[0], "!=", e.args[0].args[1]
    if not isinstance(e, f.Less | f.LessEqual | f.Equal):
        return None
    left, right = e.args
    sign = {f.Less: "<", f.LessEqual: "<=", f.Equal: "=="}[e.func]
    if sign != "==" and (right == f.TIME or a.constant(left) is not None):
        return right, sign.replace("<", ">"), left
    return left, sign, right


def event_text(event: At | When) -> str:
    """The statement that makes an event."""
    if isinstance(event, When):
        clauses = [f"when {expression_text(event.trigger)}"]
        if event.priority is not None:
            clauses.append(f"priority {expression_text(event.priority)}")
        clauses += [words for words, (key, x) in WHEN_OPTIONS.items() if getattr(event, key) == x]
        timing = ", ".join(clauses)
    elif event.period is None:
        timing = f"at t = {expression_text(event.time)}"
    else:
        timing = f"every {expression_text(event.period)} from {expression_text(event.time)}"
        timing += "" if event.until is None else f" to {expression_text(event.until)}"
    changes = (f"{name_text(k)} = {expression_text(v)}" for k, v in event.assignments.items())
    return f"{timing}: {', '.join(changes)}"


def fact_text(fact: Fact) -> str:
    """The statement that makes a fact."""
    subject = name_text(fact.subject) + "(0)" * (fact.word == "exact")
    return f"{subject} is {fact.word} {' and '.join(map(name_text, fact.labels))}".rstrip()


def _equations(model: Declarations) -> Iterator[str]:
    for state, expression in model.equations.items():
        name, text = name_text(state), expression_text(expression)
        if not model.discrete:
            yield f"{name}' = {text}"
        elif state in model.process_noise:
            yield f"{name}[t+1] ~ normal({text}, {expression_text(model.process_noise[state])})"
        else:
            yield f"{name}[t+1] = {text}"


def _expressions(part: Declarations | Condition, suffix: str = "") -> Iterator[str]:
    for name, expression in part.expressions.items():
        sign = "=" if a.constant(expression) is None else ":="
        yield f"{name_text(name)}{suffix} {sign} {expression_text(expression)}"


def _starts(part: Declarations | Condition, suffix: str = "") -> Iterator[str]:
    for state, start in part.starts.items():
        yield f"{name_text(state)}(0){suffix} = {expression_text(start)}"


def _parameters(part: Declarations | Condition, suffix: str = "") -> Iterator[str]:
    for name in {**part.parameters, **part.priors}:
        if name in part.parameters:
            yield f"{name_text(name)}{suffix} = {number_text(part.parameters[name])}"
        if name in part.priors:
            yield f"{name_text(name)}{suffix} ~ {part.priors[name]}"


def _beginning(model: Declarations) -> Iterator[str]:
    if model.start_time or model.start_stated:
        yield f"start at t = {number_text(model.start_time)}"
    if model.steady_start:
        yield "start at steady state"
    yield from _starts(model)


def _groups(model: Declarations) -> Iterator[str]:
    for effect in model.random_effects:
        yield f"{name_text(effect.parameter)} varies by {name_text(effect.label)}"
    for name in model.differing:
        yield f"{name_text(name)} differs by condition"
    for name, label in model.strata:
        yield f"{name_text(name)} differs by {name_text(label)}"
    yield from map(fact_text, model.facts)
    if unchanged := [label for label, c in model.conditions.items() if c == Condition()]:
        yield f"conditions: {', '.join(map(name_text, unchanged))}"
    for label, changes in model.conditions.items():
        for lines in (_parameters, _expressions, _starts):
            yield from lines(changes, label_text(label))


def _observations(model: Declarations) -> Iterator[str]:
    for variable, noise in model.observations.items():
        parts = [expression_text(x) for x in (noise.prediction, noise.scale) if x is not None]
        parts += [f"{key}={expression_text(value)}" for key, value in noise.options.items()]
        yield f"observe {name_text(variable)} ~ {noise.family}({', '.join(parts)})"


def _plain_value(value: Any) -> Any:
    """What JSON holds for an array, a NumPy number, a set or a model among the settings."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def model_text(model: Declarations) -> str:
    """The whole model, with a paragraph for each kind of statement."""
    paragraphs = [
        [*_equations(model), *_expressions(model)],
        [*_beginning(model)],
        [*map(event_text, model.events)],
        [*_parameters(model)],
        [*_groups(model)],
        [*_observations(model)],
    ]
    if model.selection is not None:
        record = json.dumps(dict(model.selection), default=_plain_value)
        paragraphs.append([f"selected by {record}"])
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
