"""Posterior predictive checks of the residuals (Gelman et al. 1996)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.runs import ABOVE, EXACT, Runs, crossed
from hortega.likelihood.problem import Problem
from hortega.model.noise import FAMILIES

FALSE_ALARMS = 0.05  # among all the checks of a fit
REPLICATES, CELLS = 4000, 2**22
FEWEST_LINKS = 6
FEWEST_FOR_BEND, MOST_BENT = 7, 24  # rows of a run, and runs
Statistic = Callable[[Floats], Floats]


class Check(NamedTuple):
    """`p` is the share of replicates as extreme as the data, and `meaning` what failure means."""

    variable: str
    check: str
    p: float
    passed: bool
    meaning: str


def residuals_of(problem: Problem, values: Floats, rng: np.random.Generator) -> Floats:
    """Randomised quantile residuals (Dunn and Smyth 1996), (sample, row)."""
    from scipy.special import ndtri

    runs, below = problem.data.runs, problem.cdf(values)
    sides, ranged = np.empty_like(runs.censoring), np.empty(len(runs.times), dtype=bool)
    for variable, rows in runs.variable.items():
        noise = problem.model.observations[variable]
        sides[rows] = noise.sides(runs.values[rows], runs.censoring[rows])
        ranged[rows] = (sides[rows] != EXACT) | (FAMILIES[noise.family].support == "counts")
    # A count, a zero or a limit stands for a range of quantiles, and takes any one of them.
    if ranged.any():
        below[:, sides == ABOVE] = 1.0
        mass = np.exp(problem.pointwise(values)[:, ranged])
        below[:, ranged] -= mass * rng.random(mass.shape)
    return np.asarray(ndtri(below.clip(1e-15, 1 - 1e-15)))


def checks_of(
    runs: Runs, residuals: Floats, predicted: Floats, rng: np.random.Generator
) -> list[Check]:
    """Every check that the rows allow, given the typical prediction of each."""
    found = []
    for variable, rows in runs.variable.items():
        # Under the model, residuals are independent standard normals, whatever the noise family.
        ideal = rng.standard_normal((int(np.clip(CELLS // len(rows), 200, REPLICATES)), len(rows)))
        for name, meaning, statistic in _statistics(runs, rows, predicted[rows]):
            below = np.searchsorted(np.sort(statistic(ideal)), statistic(residuals[:, rows]))
            found.append((variable, name, 1 - float(below.mean()) / len(ideal), meaning))
    limit = FALSE_ALARMS / len(found)
    return [Check(v, name, p, p >= limit, why * (p < limit)) for v, name, p, why in found]


def _statistics(
    runs: Runs, rows: Integers, predicted: Floats
) -> Iterator[tuple[str, str, Statistic]]:
    """A name, what failure means, and a statistic that grows with it."""
    yield "bias", "the curve lies too high or too low throughout", _between(0 * rows)
    yield "spread", "the values scatter more than the noise allows", lambda z: (z * z).mean(axis=1)
    yield "calm", "the values scatter less than the noise implies", lambda z: -(z * z).mean(axis=1)
    yield "outlier", "a value is too far out for this noise", lambda z: abs(z).max(axis=1)
    if np.ptp(predicted) > 0:
        ranks = predicted.argsort().argsort() - (len(rows) - 1) / 2
        meaning = "the scatter changes with the level in a way that the noise does not"
        yield "level", meaning, lambda z: abs(abs(z) @ ranks)
    if (times := np.unique(runs.times[rows], return_inverse=True)[1]).max() > 1:
        run = crossed(runs.run.codes[rows]).codes
        # Neighbouring times share a bin, so that a run of small misses adds up.
        bins = max(3, round(np.sqrt(len(rows) / (run.max() + 1))))
        meaning = "the curve has the wrong shape, too high at some times and too low at others"
        yield "shape", meaning, _between(crossed(run, times * bins // (times.max() + 1)).codes)
        sizes = np.bincount(run)
        if np.median(sizes) >= FEWEST_FOR_BEND and len(sizes) <= MOST_BENT:
            yield "bend", meaning, _along_cubics(run, times / times.max())
    if len(later := np.flatnonzero(runs.previous[rows] >= 0)) >= FEWEST_LINKS:
        earlier = np.searchsorted(rows, runs.previous[rows[later]])
        meaning = "neighbouring values of a series miss the curve on the same side"
        yield "drift", meaning, lambda z: np.vecdot(z[:, later], z[:, earlier]) / np.vecdot(z, z)
    for label, factor in runs.labels.items():
        if 1 < len((groups := crossed(factor.codes[rows])).levels) < len(rows):
            meaning = f"the values differ by {label} more than the model allows"
            yield label, meaning, _between(groups.codes)


def _along_cubics(runs: Integers, times: Floats) -> Statistic:
    """The share of the sum of squares that a cubic in each run explains. Few rows can show that."""
    own = [np.flatnonzero(runs == run) for run in range(runs.max() + 1)]
    bases = [np.linalg.qr(np.vander(times[rows], min(4, len(set(times[rows])))))[0] for rows in own]

    def share(z: Floats) -> Floats:
        parts = (((z[:, rows] @ basis) ** 2).sum(1) for rows, basis in zip(own, bases, strict=True))
        return np.asarray(sum(parts) / (z * z).sum(1))

    return share


def _between(groups: Integers) -> Statistic:
    """The share of the sum of squares that the means of groups explain.

    As a share, it is not hidden by a noise level that has grown to absorb the misfit.
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    firsts = np.cumsum(sizes) - sizes
    return lambda z: (np.add.reduceat(z[:, order], firsts, 1) ** 2 / sizes).sum(1) / (z * z).sum(1)
