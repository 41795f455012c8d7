"""Optima under priors of many decades. Most of that space is a plateau, which scouts stay on."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning
from hortega.sampling.density import LogDensity
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import Tally


def optima(density: LogDensity, scheduler: Scheduler) -> Floats:
    """The best values (value, start) that the optimiser reaches.

    If its starts disagree, more follow, and then hops between basins (Wales and Doye 1997).
    """
    team, costs = tuning.WIDE_TEAM, density.costs
    seconds = team * tuning.OPTIMISER_ROUNDS * (costs.gradient + 3 * costs.point)
    affordable = tuning.SCOUTING_SHARE * scheduler.budget / seconds
    teams = math.ceil(min(affordable, tuning.OPTIMA_PER_COORDINATE * density.size / team))
    jobs, first = [index == 0 for index in range(teams)], tuning.FIRST_OPTIMA // team
    blind = partial(scheduler.run, partial(_start, density), seconds=seconds)
    found, fits = _ranked(density, blind(jobs[:first]))
    if np.median(fits) > fits[0] - tuning.AGREEMENT:
        return found
    found, fits = _ranked(density, [found, *blind(jobs[first:])])
    for _ in range(tuning.GENERATIONS):
        parents = [found[:, parents_among(fits)]]
        hops = parents * math.ceil(teams * tuning.HOPS_PER_OPTIMUM / tuning.GENERATIONS)
        more = scheduler.run(partial(_hop, density), hops, seconds)
        found, fits = _ranked(density, [found, *more])
    return found[:, : teams * team]


def parents_among(fits: Floats) -> Integers:
    """The places of the best few optima that differ."""
    order = np.argsort(-fits, kind="stable")
    return order[np.diff(fits[order], prepend=np.inf) < -tuning.AGREEMENT][: tuning.PARENTS]


def hopped(
    parents: Floats,
    count: int,
    draw: Callable[[int, np.random.Generator], Floats],
    rng: np.random.Generator,
) -> Floats:
    """Starts (coordinate, start): each optimum in turn, with a few coordinates drawn afresh."""
    starts = parents[:, np.arange(count) % parents.shape[1]]
    redrawn = rng.random(starts.shape).argsort(axis=0) < tuning.REDRAWN
    return np.where(redrawn, draw(count, rng), starts)


def _ranked(density: LogDensity, parts: list[Floats]) -> tuple[Floats, Floats]:
    """The values with their log-likelihoods, best first."""
    values = np.hstack(parts)
    fits = np.fmax(density.log_likelihood(values)[0], -1e300)
    order = np.argsort(-fits, kind="stable")
    return values[:, order], fits[order]


def _start(density: LogDensity, nominal: bool, rng: np.random.Generator, tally: Tally) -> Floats:
    return tally.count_climb(density, density.optima(tuning.WIDE_TEAM, nominal, rng))


def _hop(density: LogDensity, parents: Floats, rng: np.random.Generator, tally: Tally) -> Floats:
    starts = hopped(parents, tuning.WIDE_TEAM, density.draw, rng)
    return tally.count_climb(density, density.climbed(starts))
