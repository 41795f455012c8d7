"""Holding the guesses against the data: one may be decades off, or of the wrong sign."""

from collections.abc import Mapping

import numpy as np

from hortega.core.arrays import Floats, Integers, rounded
from hortega.inference.pilot.rough import RoughFit, is_decisive
from hortega.likelihood.assumptions.guesses import Guess
from hortega.likelihood.problem import Problem
from hortega.model.priors import WIDE_RELATIVE_SD, WIDE_SD_OF_LOG, Prior, wide_prior

FAR = 1.5 * WIDE_SD_OF_LOG  # from here on, the usual prior would pull the fit noticeably
MOST_SEARCHED = 24  # guesses. More are only taken downhill.
MOST_REVERSED = 3


def guessed_columns(problem: Problem) -> dict[Guess, Integers]:
    """Where each guess that bears on the curves is estimated."""
    space, model, found = problem.space, problem.model, {}
    for guess in problem.guesses:
        name = guess.parameter(model)
        named = {label for label, part in model.conditions.items() if name in part.parameters}
        columns = {
            space.column(name, cell)
            for cell in space.cells.levels
            if (cell.condition if cell.condition in named else None) == guess.condition
        }
        if own := sorted(x for x in columns if x is not None and not space.of_noise[x]):
            found[guess] = np.array(own)
    return found


def corrections(
    rough: RoughFit, columns: Mapping[Guess, Integers], rng: np.random.Generator
) -> tuple[dict[Guess, tuple[float, Prior]], Floats]:
    """A new value and prior for each guess that is far off, and the best fit."""
    if len(columns) > MOST_SEARCHED:
        best = rough.descend(rough.start[None])
    else:
        best = rough.search(rough.start, rng)
    if not np.isfinite(best.costs[0]):
        return {}, rough.start
    rates = [own for guess, own in columns.items() if guess.value > 0 and not guess.is_start]
    for _ in range(MOST_REVERSED * bool(rates)):
        positive = np.hstack(rates)[best.values[0, np.hstack(rates)] > 0]
        other = rough.reversed(best, positive)
        if not is_decisive(best.costs[0] - other.costs[0], rough.problem):
            break
        best = other
    values, found = best.values[0], {}
    for guess, own in columns.items():
        if guess.value > 0 and values[own].min() > 0:
            if abs(distance := rough.distances(values)[own].mean()) > FAR:
                value = rounded(guess.value * np.exp(distance), 1)
                found[guess] = value, wide_prior(value)
        else:
            value = rounded(values[own][np.abs(values[own]).argmax()], 1)
            if guess.value > 0 or not 0.2 < abs(guess.value / value) < 5:
                # A value near zero may be so by chance, so the prior never narrows.
                width = WIDE_RELATIVE_SD * max(abs(value), abs(guess.value) or 1.0)
                found[guess] = value, Prior("normal", (0.0, rounded(width, 1)))
    return found, values
