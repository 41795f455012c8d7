"""The noise families, traced into the outer formulas of a likelihood's terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from sympy import S, Symbol

from hortega.engine.terms import Formula, argument, datum, differentiated
from hortega.model.noise import FAMILIES, Arguments, Array, Family, Row
from hortega.model.tracing import Traced, expression_of

# The numbers of a row, in the order of its data.
TIME, VALUE, COUNT, STANDARD_ERROR = OWN = tuple(map(datum, range(4)))
# Where rows are linked, the same of the row before follow.
BEFORE = tuple(map(datum, range(4, 8)))
LINKS = ("memory", "prediction", "scale")
"""The arguments that follow a linked row's own. The last two are those of the row before."""

MOST_ARGUMENTS = max(len(family.arguments) for family in FAMILIES.values()) + 1
LOG_LIKELIHOOD, WIDTH = "log-likelihood", "width"
ARGUMENTS = tuple(f"argument {place}" for place in range(MOST_ARGUMENTS))
PREDICTION = ARGUMENTS[0]
SCORES = ("location score", "scale score", "shape score")
"""These have only slopes, the sum of whose outer products is Fisher's information."""
LOADINGS = ("location loading", "scale loading", "shape loading")
"""The scores' slopes along one direction, for rows whose arguments are followed by their own."""


class Density(NamedTuple):
    """How a row is scored.

    Attributes:
        side: The one that it is censored on.
        is_mean: Whether it, or the row that it follows, is a mean.
        linked: Whether its arguments are followed by the `LINKS`.
        follows: Whether it is scored given the row before.
    """

    family: str
    side: int
    is_mean: bool
    linked: bool = False
    follows: bool = False


@cache
def outer_formula(density: Density, values: Sequence[str], slopes: Sequence[str]) -> Formula:
    """The named quantities of a row, and the slopes of others, from the arguments of its noise."""
    family = FAMILIES[density.family]
    own = len(family.arguments)
    count = own + len(LINKS) * density.linked
    inputs = [argument(place) for place in range(count * (1 + (LOADINGS[0] in values)))]
    plain = dict(zip([*family.arguments, "memory"], map(Traced, inputs[:count]), strict=False))

    def reading(data: Sequence[Symbol], given: Arguments) -> Row:
        _, y, n, sem = map(Traced, data)
        return Row(y, family.of_mean(given, y, n, sem) if density.is_mean else given)

    y, given = row = reading(OWN, plain)
    if density.follows:
        earlier = plain | dict(zip(LINKS[1:], map(Traced, inputs[own + 1 : count]), strict=True))
        y, given = family.after(row, reading(BEFORE, earlier), Traced(TIME) - Traced(BEFORE[0]))

    def quantity(name: str) -> Array:
        if name in ARGUMENTS:
            return [*plain.values(), *[0.0] * MOST_ARGUMENTS][ARGUMENTS.index(name)]
        if name in LOADINGS:
            pairs = zip(slope(SCORES[LOADINGS.index(name)]), inputs[count:], strict=False)
            return sum(
                (_finite(x) * Traced(move) for x, move in pairs if isinstance(x, Traced)), 0.0
            )
        if name == WIDTH:
            return family.width(given)
        return family.log_likelihood(y, given, density.side)

    def weights(of: Traced | float) -> list[Traced]:
        return list(map(Traced, differentiated(inputs, [expression_of(of)], {}, inputs).slopes[0]))

    def slope(name: str) -> Sequence[Traced | float]:
        if name not in SCORES:
            return weights(quantity(name))
        score = _score(family, given, SCORES.index(name))
        parts = [(weight, weights(given[key])) for key, weight in score.items()]
        return [
            sum((weight * of[j] for weight, of in parts if of[j].expression is not S.Zero), 0.0)
            for j in range(len(inputs))
        ]

    formula = differentiated(inputs, [expression_of(quantity(name)) for name in values], {}, ())
    carried = tuple(tuple(map(expression_of, slope(name))) for name in slopes)
    steady = (x for place, x in enumerate(inputs) if place % count not in (0, own + 1))
    return replace(formula, slopes=carried, steady=tuple(steady))


def _finite(weight: Array) -> Array:
    """A prediction of zero can be known without error, and then has no score to give."""
    return np.where(np.abs(weight) < np.inf, weight, 0.0)


def _score(family: Family, given: Arguments, place: int) -> Arguments:
    scores = family.scores(given)
    return scores[place] if place < len(scores) else {}
