"""From terms and their coefficients to an ordinary Model, and to equations that people read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.core.errors import InputError
from hortega.core.names import unused_name
from hortega.learning.library import Library
from hortega.model.algebra import constant, extent, product, substitute, total
from hortega.model.functions import symbol
from hortega.model.model import Condition, Model
from hortega.model.printer import expression_text
from hortega.model.priors import wide_prior

LONGEST = 10_000


def build_model(
    library: Library,
    coefficients: Floats,
    starts: Mapping[str | None, Sequence[float] | Floats],
    *,
    start_time: float = 0.0,
    estimate_starts: bool = False,
    discrete: bool = False,
    process_noise: Sequence[float] | Floats | None = None,
    name: str = "discovered",
    selection: Mapping[str, Any] | None = None,
) -> Model:
    """The model whose equations weigh the library's terms by `coefficients` (variable, term).

    Each coefficient other than 0 becomes a parameter under a wide prior, theta_1, theta_2 and so
    on in reading order. `starts` holds the variables' starts for each condition, or under None if
    there are no conditions; the first also serves when no condition is named. With
    `estimate_starts` they are parameters too (x_0 for x), and otherwise numbers.
    """
    variables = library.variables
    taken = set(variables).union(*({s.name for s in t.free_symbols} for t in library.terms))
    parameters: dict[str, float] = {}

    def parameter(wanted: str, value: float) -> Expr:
        unique = unused_name(wanted, taken | parameters.keys())
        parameters[unique] = float(value)
        return symbol(unique)

    equations = {
        variable: total(
            *(
                product(parameter(f"theta_{len(parameters) + 1}", row[index]), library.terms[index])
                for index in np.flatnonzero(row)
            )
        )
        for variable, row in zip(variables, coefficients, strict=True)
    }
    sds = zip(variables, process_noise, strict=True) if process_noise is not None else ()
    noise = {variable: parameter(f"sd_{variable}", sd) for variable, sd in sds if sd > 0}
    first = {
        variable: parameter(f"{variable}_0", value) if estimate_starts else sympy.Float(value)
        for variable, value in zip(variables, next(iter(starts.values())), strict=True)
    }

    def condition(values: Sequence[float] | Floats) -> Condition:
        own = dict(zip(variables, map(float, values), strict=True))
        if not estimate_starts:
            return Condition(starts={variable: sympy.Float(x) for variable, x in own.items()})
        own = {first[variable].name: x for variable, x in own.items()}
        return Condition(parameters=own, priors={k: wide_prior(x) for k, x in own.items()})

    return Model(
        equations=equations,
        starts=first,
        parameters=parameters,
        priors={key: wide_prior(value) for key, value in parameters.items()},
        conditions={key: condition(values) for key, values in starts.items() if key is not None},
        start_time=float(start_time),
        discrete=discrete,
        process_noise=noise,
        name=name,
        selection=selection,
    )


def equation_lines(
    library: Library, coefficients: Floats, *, discrete: bool = False, digits: int | None = None
) -> list[str]:
    """Each equation as model text with its numbers in place, exact unless `digits` is given."""
    lines = []
    for variable, row in zip(library.variables, coefficients, strict=True):
        right = ""
        for index in np.flatnonzero(row):
            size, term, name = abs(float(row[index])), library.terms[index], library.names[index]
            number = repr(size) if digits is None else f"{size:.{digits}g}"
            bare = not (term.is_Add or name.startswith("-"))
            product = number if term == 1 else f"{number}*{name if bare else f'({name})'}"
            sign = "-" if row[index] < 0 else "+"
            right += f" {sign} {product}" if right else f"{sign.strip('+')}{product}"
        left = expression_text(symbol(variable)) + ("[t+1]" if discrete else "'")
        lines.append(f"{left} = {right or 0}")
    return lines


def split_terms(model: Model) -> tuple[Library, Floats]:
    """A model's equations at its nominal values, as terms and their coefficients."""
    rows = []
    for equation in model.equations.values():
        row: dict[Expr, float] = {}
        for weight, term in _addends(with_numbers(model, equation)):
            row[term] = row.get(term, 0.0) + weight
        rows.append(row)
    order = {term: rank for rank, term in enumerate([sympy.S.One, *map(symbol, model.states)])}
    found = dict.fromkeys(term for row in rows for term in row)
    terms = sorted(found, key=lambda term: order.get(term, len(order)))
    coefficients = np.array([[row.get(term, 0.0) for term in terms] for row in rows])
    return Library(model.states, tuple(terms)), coefficients


def with_numbers(model: Model, expression: Expr) -> Expr:
    """The expression in terms of states and time alone, at the model's nominal values."""
    values = {symbol(name): sympy.Float(value) for name, value in model.parameters.items()}
    named = {symbol(name): definition for name, definition in model.expressions.items()}
    while expression.free_symbols & named.keys():
        expression = substitute(expression, named)
        if extent(expression)[1] > LONGEST:
            raise InputError("With its named expressions written out, an equation is too long.")
    return substitute(expression, values)


def _addends(expression: Expr) -> list[tuple[float, Expr]]:
    """The terms of a sum with their weights. Numbers are multiplied in, and nothing else is."""
    if (value := constant(expression)) is not None:
        return [(value, sympy.S.One)]
    if expression.is_Add:
        return [pair for part in expression.args for pair in _addends(part)]
    if not expression.is_Mul:
        return [(1.0, expression)]
    numbers = [constant(factor) for factor in expression.args]
    weight = math.prod(number for number in numbers if number is not None)
    rest = [factor for factor, x in zip(expression.args, numbers, strict=True) if x is None]
    parts = _addends(rest[0]) if len(rest) == 1 else [(1.0, product(*rest))]
    return [(weight * inner, term) for inner, term in parts]
