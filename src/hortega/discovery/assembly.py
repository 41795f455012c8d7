"""From terms and their coefficients to an ordinary Model, and to equations that people read."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.discovery.library import Library
from hortega.model.functions import symbol
from hortega.model.model import Condition, Model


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
    from hortega.model.priors import wide_prior

    variables = library.variables
    taken = set(variables).union(*({s.name for s in t.free_symbols} for t in library.terms))
    parameters: dict[str, float] = {}

    def parameter(wanted: str, value: float) -> Expr:
        unique = unused_name(wanted, taken | parameters.keys())
        parameters[unique] = float(value)
        return symbol(unique)

    equations = {
        variable: sympy.Add(
            *(
                parameter(f"theta_{len(parameters) + 1}", row[index]) * library.terms[index]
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
    from hortega.model.printer import expression_text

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


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, with underscores added until it is no other name."""
    while wanted in taken:
        wanted += "_"
    return wanted
