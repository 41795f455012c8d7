import math
import pickle
from contextlib import suppress

import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hortega as ht
from hortega.model.algebra import constant, number, substitute
from hortega.model.functions import TIME, symbol
from hortega.model.model import Condition, Model
from hortega.model.parser import parse_expression
from hortega.model.printer import expression_text

WORDS = """x y k t pi dx dt d exp log where mod interpolate inf nan not and or at when every from to
until observe start steady state infuse into varies differs by condition conditions selected normal
uniform lower priority 0 1 2 0.5 1e308 1e-320 + - * / ^ ( ) ( ) [ ] , ; : = = := ~ ' < >= == += `
`x` `t` [a] [t+1] [0] (0) (t) ² # \\ {}""".split()  # noqa: SIM905
LINES = [
    "x' = -k*x + y",
    "x(0) = 1",
    "y = where(t < 1, 2, mod(t, 3))",
    "k = 0.5",
    "k ~ normal(1, 2, lower=0)",
    "k[a] = 2",
    "x(0)[a] ~ uniform(0, 1)",
    "k varies by study",
    "observe x ~ student(x, s, df=3)",
    "at t = 1, 2: x += 1",
    "every 1 from 0 to 3: k = 2*k",
    "when x > 2, priority 1: x = 0",
    "infuse 1 into x from 0 to 1 every 2",
    "start at t = 0",
]
soup = st.lists(st.sampled_from([*WORDS, " ", " ", "\n"]), max_size=12).map("".join)


def parsed(text):
    with suppress(ht.ModelError):
        return ht.parse_model(text)
    return None


def check(text):
    if (model := parsed(text)) is not None:
        assert ht.parse_model(str(model)) == model
        assert pickle.loads(pickle.dumps(model)) == model


@settings(max_examples=300)
@given(st.text() | soup)
def test_any_text_gives_a_model_or_a_model_error(text):
    check(text)


@settings(max_examples=300)
@given(st.integers(0, len("\n".join(LINES))), st.integers(0, 8), soup | st.sampled_from(WORDS))
def test_any_edit_of_a_model_gives_a_model_or_a_model_error(place, removed, added):
    text = "\n".join(LINES)
    check(text[:place] + added + text[place + removed :])


def formulas(leaves, functions, operators):
    def grow(inner):
        return st.one_of(
            st.tuples(inner, st.sampled_from(operators), inner).map(" ".join),
            st.builds("{}({})".format, st.sampled_from(["", "", "-", *functions]), inner),
            inner.map("-{}".format),
        )

    return st.recursive(st.sampled_from(leaves), grow, max_leaves=10)


@settings(max_examples=400)
@given(
    formulas(
        ["x", "t", "0", "1", "2", "10", "0.1", "1.0", "1e22", "pi", "1001", "9007199254740991"],
        ["exp", "sqrt", "log", "log10", "ceil", "sign", "not ", "sec", "factorial"],
        ["+", "-", "*", "*", "/", "/", "^", "<", ">=", "==", "!=", "and", "or"],
    )
)
def test_printed_expressions_parse_back(text):
    check(f"x' = {text}\nx(0) = 1")


@settings(max_examples=300)
@given(formulas(["x", "t", "2", "3", "0.7"], ["sin"], ["+", "-", "*", "/", "**"]))
def test_values_agree_with_python(text):
    names = {"x": 1.3, "t": 0.4}
    try:
        assume(text.count("**") < 3)
        expected = eval(text, {"sin": math.sin, **names})  # noqa: S307
        expression = parse_expression(text, ["x"])
    except ArithmeticError, TypeError, ht.ModelError:
        expected = None
    assume(isinstance(expected, int | float) and 1e-9 < abs(expected) < 1e9)
    numbers = {symbol("x"): number(1.3), TIME: number(0.4)}
    assert constant(substitute(expression, numbers)) == pytest.approx(expected, rel=1e-6)


@given(st.lists(st.floats(-1e30, 1e30), min_size=3, max_size=3), st.integers(-3, 3))
def test_expressions_that_sympy_built_parse_back(coefficients, power):
    x, y = symbol("x"), symbol("y")
    c0, c1, c2 = map(sympy.Float, coefficients)
    expression = c0 + c1 * x**power * y / (2 + x) - c2 * sympy.exp(-y / 3) + x / 2
    assert parse_expression(expression_text(expression), ["x", "y"]) == expression


@settings(max_examples=200)
@given(st.text(min_size=1).filter(lambda name: name != "t") | st.sampled_from(WORDS[4:]))
def test_any_name_and_condition_parse_back(name):
    start = {name: number(1)}
    model = Model(
        equations={name: symbol(name)}, starts=start, conditions={name: Condition(starts=start)}
    )
    assert ht.parse_model(str(model)) == model
