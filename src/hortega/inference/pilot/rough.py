"""Best fits in which some parameters may take any size, whatever their priors say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.least_squares import minimise
from hortega.likelihood.problem import Problem
from hortega.model.priors import WIDE_SD_OF_LOG

RTOL, MOST_STEPS = 1e-4, 2000
# A guess is trusted as far as its usual prior goes, but one in four may be off by many decades.
WIDTHS, SHARES = np.array([WIDE_SD_OF_LOG, 10.0]), np.array([0.75, 0.25])
FAR = 1.5 * WIDE_SD_OF_LOG  # from here on, the usual prior would pull the fit noticeably
ROUNDS, GAIN = 40, 0.02
DRAWS, CLIMBED, GENERATIONS = 768, 12, 3
# How a size is drawn: by the guess, in another unit of time, from the data's scales, or blindly.
ODDS = 0.1, 0.15, 0.6, 0.15
BLIND = 8 * np.log(10)
MULTIPLES = np.logspace(-12, 12, 97)


class Fits(NamedTuple):
    """Values (fit, parameter), and minus the log posterior of each."""

    values: Floats
    costs: Floats

    @classmethod
    def joined(cls, parts: Sequence[Fits]) -> Fits:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def best(self, *others: Fits) -> Fits:
        """The best of these and of others."""
        values, costs = Fits.joined([self, *others])
        first = np.argsort(costs, kind="stable")[:1]
        return Fits(values[first], costs[first])


class RoughFit:
    """A problem without random effects, whose loose columns move on the logarithm of their size.

    Those have a heavy-tailed prior about their guesses, and keep the signs that they start with.

    Args:
        loose: Sets of columns. Those of one set have one guess, and are drawn together.
        held: The columns that do not move.
    """

    def __init__(
        self, problem: Problem, loose: Sequence[Integers], held: ArrayLike = False
    ) -> None:
        steps = max(MOST_STEPS, 4 * (problem.usual_steps or 0))
        self.problem, self.space = problem.solved(RTOL, steps), problem.space
        self.loose, self._free = loose, ~np.asarray(held, dtype=bool)
        self.is_loose: Booleans = np.isin(np.arange(len(self.space)), np.hstack([[], *loose]))
        self.sizes = np.where(self.space.nominal, np.abs(self.space.nominal), 1.0)
        self.start = np.where(self.is_loose & (problem.start == 0), 1e-3, problem.start)
        self._origin = self.space.to_free(self.space.nominal)

    def distances(self, values: Floats) -> Floats:
        """The log of each value's size over that of its guess."""
        with np.errstate(divide="ignore"):
            return np.log(np.abs(values) / self.sizes)

    def descend(self, starts: Floats) -> Fits:
        """Fisher scoring from values (fit, parameter)."""
        problem, space, loose = self.problem, self.space, self.is_loose
        signs = np.copysign(self.sizes, starts)

        def free(points: Floats) -> Floats:
            return np.where(loose, self._origin, points).T

        def placed(points: Floats, which: Integers, others: Floats) -> Floats:
            return np.where(loose, signs[which] * np.exp(points), others.T)

        def cost(points: Floats, which: Integers) -> Floats:
            others, log_prior = space.shared_values(free(points))
            strain = _strain(points[:, loose])[0].sum(axis=1)
            fit = problem.log_likelihood(placed(points, which, others))
            return np.asarray(strain - log_prior - fit)

        def linearise(points: Floats, which: Integers) -> tuple[Floats, Floats]:
            others, stretch, pull = space.shared_slopes(free(points))
            gradient, information = problem.information(values := placed(points, which, others))
            stretch = np.where(loose, values, stretch.T)
            springs = np.where(loose, _strain(points)[1], space.scales**-2)
            pull = np.where(loose, -springs * points, pull.T)
            curvature = information * stretch[:, None] * stretch[..., None]
            return -gradient * stretch - pull, curvature + springs[:, None] * np.eye(len(space))

        with np.errstate(all="ignore"):
            first = np.where(loose, self.distances(starts), space.to_free(starts))
            ends = minimise(
                cost,
                linearise,
                first,
                free=self._free,
                rounds=ROUNDS,
                absolute=GAIN,
                scaled=False,
                longest=np.where(loose, 3.0, 2 * space.scales),
            )
            others = space.shared_values(free(ends.points))[0]
            return Fits(placed(ends.points, np.arange(len(starts)), others), ends.costs)

    def summit_height(self) -> float:
        """The log-likelihood at the nearest summit."""
        return float(self.problem.log_likelihood(self.descend(self.start[None]).values)[0])

    def search(self, start: Floats, rng: np.random.Generator) -> Fits:
        """Fits from draws of the loose sizes, and then from changes to a few of the best one's."""
        found = [best := self.descend(start[None])]
        for generation in range(GENERATIONS):
            found.append(self._climbed(self._drawn(best.values[0] if generation else start, rng)))
            before, best = best, best.best(found[-1])
            if not before.costs[0] - best.costs[0] > 1:
                break
        if np.abs(self.distances(best.values[0])[self.is_loose]).max(initial=0) > FAR:
            # Where one guess is far off, the others may be too, and make up for each other.
            found.append(self._climbed(self._drawn(start, rng, afresh=True), trust=0.0))
            best = best.best(found[-1])
        # A value that is too large or too small to matter has no slope to lead it back.
        here = best.values[0]
        starts = [x for own in self.loose for x in self._where_felt(here, own, here[own])]
        found += [self.descend(np.array(starts))] if starts else []
        return Fits.joined(found)

    def reversed(self, best: Fits, columns: Integers) -> Fits:
        """The best fit with the other sign in any one of the columns that fit best at zero."""
        here, log_likelihood = best.values[0], self.problem.log_likelihood
        zeros = np.where(np.arange(len(here)) == columns[:, None], 0.0, here)
        idle = columns[log_likelihood(zeros) > log_likelihood(here) - 2][:, None]
        starts = [x for own in idle for x in self._where_felt(here, own, -self.sizes[own])]
        return self.descend(np.array(starts)).best() if starts else best

    def _climbed(self, draws: Floats, trust: float = 1.0) -> Fits:
        """Descents from some of the better draws, ranked with so much trust in the guesses."""
        # With one level of noise for all, the draws are ranked by their curves.
        draws[:, self.space.of_noise] = self.start[self.space.of_noise]
        strains = _strain(self.distances(draws)[:, self.is_loose])[0].sum(axis=1)
        order = np.argsort(trust * strains - self.problem.log_likelihood(draws), kind="stable")
        return self.descend(
            draws[order[np.unique(np.geomspace(1, DRAWS // 3, CLIMBED).astype(int)) - 1]]
        )

    def _where_felt(self, here: Floats, columns: Integers, sizes: Floats) -> Floats:
        """The best multiple of some sizes, and the last ones on either side that do little harm."""
        tried = np.tile(here, (len(MULTIPLES), 1))
        tried[:, columns] = np.outer(MULTIPLES, sizes)
        fits = self.problem.log_likelihood(tried)
        harmless = np.flatnonzero(fits >= fits.max() - 2)
        return np.asarray(tried[np.unique([fits.argmax(), harmless[0], harmless[-1]])])

    def _drawn(self, here: Floats, rng: np.random.Generator, *, afresh: bool = False) -> Floats:
        """Values with some loose sizes drawn anew or, if `afresh`, all by the data's scales."""
        runs, model = self.problem.data.runs, self.problem.model
        times = np.unique([model.start_time, *runs.times[np.isfinite(runs.times)]])
        step, span = np.log(
            [np.median(np.diff(times)), np.ptp(times)] if times[1:].size else [1, 1]
        )
        amounts = [float(x) for x in model.starts.values() if x.is_number]
        amounts += [x for name, x in model.parameters.items() if name not in model.priors]
        for rows in runs.variable.rows:
            amounts += [
                runs.values[rows[runs.times[rows].argmin()]],
                *[runs.values[rows].max()] * 2,
            ]
        logs = np.log([abs(x) for x in amounts if 0 < abs(x) < np.inf] or [1.0])
        draws, unit = np.tile(here, (DRAWS, 1)), rng.normal(0, 3, DRAWS)
        places = rng.random((len(self.loose), DRAWS)).argsort(axis=0)
        counts = np.rint(len(self.loose) ** (1 if afresh else rng.random(DRAWS)))
        for columns, redrawn in zip(self.loose, places < counts, strict=True):
            guess, noise = np.log(self.sizes[columns[0]]), rng.standard_normal(DRAWS)
            scaled = rng.choice([-1, 0, 1], DRAWS, p=[0.5, 0.4, 0.1]) * rng.uniform(
                step, span, DRAWS
            )
            scaled += rng.choice([-1, 0, 1], DRAWS, p=[0.2, 0.45, 0.35]) * rng.choice(logs, DRAWS)
            ways = guess + noise / 2, guess + unit, scaled + noise / 2, guess + BLIND * noise / 2
            sizes = np.exp(
                ways[2] if afresh else np.choose(rng.choice(len(ODDS), DRAWS, p=ODDS), ways)
            )
            if self.space.nominal[columns[0]] <= 0:
                sizes *= rng.choice([-1, 1], DRAWS)
            draws[np.ix_(redrawn, columns)] = sizes[redrawn, None]
        return draws


def _strain(distances: Floats) -> tuple[Floats, Floats]:
    """Minus the log prior of distances from the guesses, and its slope over the distance."""
    logs = np.log(SHARES / WIDTHS) - (distances[..., None] / WIDTHS) ** 2 / 2
    total = np.logaddexp.reduce(logs, axis=-1)
    return -total, np.exp(logs - total[..., None]) @ WIDTHS**-2


def is_decisive(gain: float, problem: Problem) -> bool:
    """Whether a gain in log-likelihood is beyond chance, and more than a slight misfit's."""
    return bool(gain > max(5.0, 0.1 * len(problem.data)))
