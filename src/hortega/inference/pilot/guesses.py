"""Holding the guesses against the data: one may be decades off, or of the wrong sign."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from hortega.core.arrays import Floats, Integers, rounded
from hortega.inference.pilot.rough import FAR, RoughFit, is_decisive
from hortega.likelihood.assumptions.guesses import Guess
from hortega.likelihood.problem import Problem
from hortega.model.priors import WIDE_RELATIVE_SD, Prior, wide_prior

MOST_SEARCHED = 24  # guesses. More are only taken downhill.
MOST_REVERSED = 3
AS_GOOD = 1.0  # in log-likelihood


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
    is_few = len(columns) <= MOST_SEARCHED
    fits = rough.search(rough.start, rng) if is_few else rough.descend(rough.start[None])
    best = fits.best()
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
    nearest = _nearest(rough, values, fits.values if is_few else fits.values[:0])
    for guess, own in columns.items():
        if guess.value > 0 and values[own].min() > 0:
            distance = rough.distances(values)[own].mean()
            if abs(distance) > FAR and nearest[own].max() > FAR:
                value = rounded(guess.value * np.exp(distance), 1)
                found[guess] = value, wide_prior(value)
        else:
            value = rounded(values[own][np.abs(values[own]).argmax()], 1)
            if guess.value > 0 or not 0.2 < abs(guess.value / value) < 5:
                # A value near zero may be so by chance, so the prior never narrows.
                width = WIDE_RELATIVE_SD * max(abs(value), abs(guess.value) or 1.0)
                found[guess] = value, Prior("normal", (0.0, rounded(width, 1)))
    return found, values


def _nearest(rough: RoughFit, best: Floats, others: Floats) -> Floats:
    """How near each value comes to its guess, in any answer that fits as well as the best.

    To move a guess that one answer bears out would favour the other. But from too far off, the
    usual priors would lose both.
    """
    far = np.abs(rough.distances(best))
    if not len(others) or not FAR < far[rough.is_loose].max() < 2 * FAR:
        return far
    swapped = []
    for first, second in combinations(rough.loose, 2):
        if max(far[first].max(), far[second].max()) > FAR:
            swapped.append(start := best.copy())
            start[first], start[second] = best[second[0]], best[first[0]]
    rivals = np.vstack(
        [best, others, *([rough.descend(np.array(swapped)).values] if swapped else [])]
    )
    heights = rough.problem.log_likelihood(rivals)
    distances = np.abs(rough.distances(rivals[heights >= heights[0] - AS_GOOD]))
    return np.asarray(distances[distances[:, rough.is_loose].max(axis=1) < 2 * FAR].min(axis=0))
