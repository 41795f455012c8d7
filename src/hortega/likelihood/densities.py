"""The noise families, traced into the outer formulas of a likelihood's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from sympy import S

from hortega.core.arrays import Floats
from hortega.data.runs import Runs
from hortega.engine.terms import Formula, argument, datum, differentiated
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments, Array, Family
from hortega.model.tracing import Traced, expression_of

# The numbers of a row, in the order of its data.
TIME, VALUE, COUNT, STANDARD_ERROR = map(datum, range(4))

MOST_ARGUMENTS = max(len(family.arguments) for family in FAMILIES.values())
LOG_LIKELIHOOD, WIDTH = "log-likelihood", "width"
ARGUMENTS = tuple(f"argument {place}" for place in range(MOST_ARGUMENTS))
PREDICTION = ARGUMENTS[0]
SCORES = ("location score", "scale score", "shape score")
"""These have only slopes, the sum of whose outer products is Fisher's information."""
LOADINGS = ("location loading", "scale loading", "shape loading")
"""The scores' slopes along one direction, for rows whose arguments are followed by their own."""


class Density(NamedTuple):
    """How a row is scored: its family, the side that it is censored on, and if it is a mean."""

    family: str
    side: int
    is_mean: bool


def sampling(model: Model, runs: Runs) -> tuple[Floats, Floats]:
    """For each row: the number that divides the noise variance, and the error added to it.

    Where a variable has reported sds, they carry the spread between animals. The estimated noise
    is then what no number of animals averages away, and is not divided.
    """
    families = (FAMILIES[model.observations[name].family] for name in runs.variable.levels)
    reported = np.bincount(runs.variable.codes, ~np.isnan(runs.sd)) > 0
    added = (reported & [family.support != "counts" for family in families])[runs.variable.codes]
    sem = np.nan_to_num(runs.sd) / np.sqrt(runs.n)
    return np.where(added, 1.0, runs.n), np.where(added, sem, 0.0)


@cache
def outer_formula(density: Density, values: Sequence[str], slopes: Sequence[str]) -> Formula:
    """The named quantities of a row, and the slopes of others, from the arguments of its noise."""
    family = FAMILIES[density.family]
    count = len(family.arguments)
    inputs = [argument(place) for place in range(count * (1 + (LOADINGS[0] in values)))]
    y, n, sem = map(Traced, (VALUE, COUNT, STANDARD_ERROR))
    plain = dict(zip(family.arguments, map(Traced, inputs[:count]), strict=True))
    given = family.of_mean(plain, y, n, sem) if density.is_mean else plain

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
            sum((weight * own[j] for weight, own in parts if own[j].expression is not S.Zero), 0.0)
            for j in range(len(inputs))
        ]

    formula = differentiated(inputs, [expression_of(quantity(name)) for name in values], {}, ())
    carried = tuple(tuple(map(expression_of, slope(name))) for name in slopes)
    return replace(formula, slopes=carried, steady=(*inputs[1:count], *inputs[count + 1 :]))


def _finite(weight: Array) -> Array:
    """A prediction of zero can be known without error, and then has no score to give."""
    return np.where(np.abs(weight) < np.inf, weight, 0.0)


def _score(family: Family, given: Arguments, place: int) -> Arguments:
    scores = family.scores(given)
    return scores[place] if place < len(scores) else {}
