"""Holding equations to their solutions, which a regression on slopes or steps never looks at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.least_squares import least_squares
from hortega.engine.differentiation import SensitivitySolver
from hortega.engine.solver import Solver
from hortega.learning.assembly import build_model
from hortega.learning.library import Library
from hortega.learning.trajectories import Trajectory
from hortega.model.model import Model

# A misfit is the squared error of a solution, as a share of the variance of the values.
CLOSE = 0.02
ASTRAY = 0.2
# A start may lie this many sds of the noise from the first values.
REACH = 3
# Other terms, or another start, must bring the misfit down to this share of what it was.
GAIN = 0.7
# A sample of the data is enough to judge by.
MOST_RUNS = 50
MOST_TIMES = 2000
RTOL, MOST_STEPS = 1e-8, 100_000

Starts = Mapping[str | None, Floats]


@dataclass(frozen=True, eq=False)
class Solutions:
    """Solves equations in a library's terms over the runs that they were found from.

    Attributes:
        time: When the model starts.
        starts: Each condition's values then.
        noise: The sd of each variable's measurements about the runs, where these were smoothed.
        doubts: About the starts.
    """

    library: Library
    runs: Sequence[Trajectory]
    discrete: bool
    time: float
    starts: Starts
    noise: Floats | float = 0.0
    doubts: Sequence[str] = ()

    @classmethod
    def over(cls, library: Library, runs: Sequence[Trajectory], *, discrete: bool) -> Solutions:
        """Starting from each condition's first values."""
        firsts = []
        for condition, own in _by_condition(runs).items():
            begins = min(run.first[0] for run in own)
            values = np.mean([x for time, x in (run.first for run in own) if time == begins], 0)
            firsts.append((begins, condition, values))
        firsts.sort(key=lambda first: first[0])
        return cls(library, runs, discrete, firsts[0][0], {key: x for _, key, x in firsts})

    def misfits(self, candidates: Floats) -> Floats:
        """Of coefficients (candidate, equation, term), with each run from a start of its own.

        Returns:
            (candidate, variable), infinite where a solution fails.
        """
        runs, squares = _sample(self.runs), np.zeros(candidates.shape[:2])
        for run in runs:
            time, start = run.first
            if time == self.time and len(self._by_condition[run.condition]) == 1:
                start = self.starts[run.condition]
            squares += self._squares(candidates, time, start, [run])
        return np.where(np.isnan(squares), np.inf, squares / _variation(runs))

    def best_of(self, coefficients: Floats, rivals: Sequence[Floats]) -> Floats:
        """The coefficients, with an equation exchanged for a rival wherever that solves better."""
        misfit = self.misfits(coefficients[None]).mean()
        options = [(index, row) for index, rows in enumerate(rivals) for row in rows]
        while options and misfit > CLOSE:
            candidates = np.tile(coefficients, (len(options), 1, 1))
            for candidate, (index, row) in zip(candidates, options, strict=True):
                candidate[index] = row
            misfits = self.misfits(candidates).mean(axis=1)
            # Among solutions that all miss, as those of a chaotic system do, none is better.
            if not misfits.min() < min(GAIN * misfit, 2 * ASTRAY):
                break
            coefficients, misfit = candidates[misfits.argmin()], misfits.min()
        return coefficients

    def started(self, coefficients: Floats, *, refine: bool = False) -> Solutions:
        """With a start for each condition that was first measured late, fitted to its values.

        With `refine`, a lone run's start also moves within the noise if that solves better, and
        runs that begin at different times are checked against the start that they share.
        """
        starts, doubts = dict(self.starts), []
        for condition, first in self.starts.items():
            runs = self._by_condition[condition]
            begins = np.array([run.first[0] for run in runs])
            if begins.min() > self.time:
                starts[condition], misfit = self._fit_start(coefficients, first, runs, np.inf)
                if not misfit < ASTRAY:
                    doubts.append(
                        f"Condition '{condition}' was first measured at time {begins.min():g}, and "
                        f"no start at time {self.time:g} was found that leads to its values. "
                        "Give it one before simulating it."
                    )
            elif refine and len(runs) == 1 and np.any(self.noise):
                if not (before := self._misfit(coefficients, first, runs).mean()) < CLOSE:
                    start, after = self._fit_start(coefficients, first, runs, REACH * self.noise)
                    if after < ASTRAY and not after > GAIN * before:
                        starts[condition] = start
            elif refine and 2 * (early := np.sum(begins == self.time)) < len(runs):
                misfit = self._misfit(coefficients, first, runs).max()
                if not misfit < ASTRAY:
                    whose = "" if condition is None else f" of '{condition}'"
                    doubts.append(
                        f"The start{whose} comes from the {early} of {len(runs)} runs measured at "
                        f"time {self.time:g}, and the solution from there misses many others. "
                        "Simulate each run from its own start."
                    )
        return replace(self, starts=starts, doubts=doubts)

    @cached_property
    def _by_condition(self) -> dict[str | None, list[Trajectory]]:
        return _by_condition(self.runs)

    def _misfit(self, coefficients: Floats, start: Floats, runs: Sequence[Trajectory]) -> Floats:
        """Each variable's, of the one solution from `start` against all of these runs."""
        squares = self._squares(coefficients[None], self.time, start, runs := _sample(runs))
        return np.asarray(squares[0] / _variation(runs))

    def _fit_start(
        self, coefficients: Floats, first: Floats, runs: Sequence[Trajectory], reach: Floats | float
    ) -> tuple[Floats, float]:
        """The best start within `reach` of `first`, and its misfit."""
        runs = _sample(runs)
        values = np.concatenate([run.values for run in runs])
        sizes = np.nanmax(np.abs(values), axis=0)
        sizes[sizes == 0] = 1
        weights = (len(first) * _variation(runs)) ** -0.5

        times, places, measured = self._measured(self.time, runs)
        model, variables = self._model(coefficients, self.time), self.library.variables
        solver = Solver(model, rtol=RTOL, max_steps=MOST_STEPS)
        sensitivities = SensitivitySolver(model, variables, rtol=RTOL, max_steps=MOST_STEPS)

        def starts(points: Floats) -> dict[str, Floats]:
            return dict(zip(variables, (points * sizes).T, strict=True))

        def weighted(states: Floats) -> Floats:
            return (_errors(states[..., places], measured) * weights).reshape(states.shape[1], -1)

        def residuals(points: Floats, _: Integers) -> Floats:
            return weighted(solver.solve(times, initial=starts(points)).values)

        def jacobian(points: Floats, _: Integers) -> tuple[Floats, Floats]:
            found = sensitivities.solve(times, initial=starts(points))
            slopes = found.slopes[..., places].transpose(2, 1, 3, 0) * ~np.isnan(measured) * weights
            return weighted(found.values), slopes.reshape(*points.shape, -1) * sizes[:, None]

        floor = np.where(np.nanmin(values, axis=0) >= 0, np.minimum(first, 0), -np.inf)
        lower, upper = np.maximum(first - reach, floor) / sizes, (first + reach) / sizes
        guesses = np.vstack([first / sizes, np.outer([1e-3, 0.03, 1], np.ones(len(first)))])
        found = least_squares(
            residuals, jacobian, guesses.clip(lower, upper), lower=lower, upper=upper, rounds=40
        )
        best = found.costs.argmin()
        return found.points[best] * sizes, float(2 * found.costs[best])

    def _squares(
        self, candidates: Floats, time: float, start: Floats, runs: Sequence[Trajectory]
    ) -> Floats:
        """(candidate, variable): the squared errors from `time` on, or NaN on failure."""
        times, places, measured = self._measured(time, runs)
        used = candidates.any(axis=0)
        model = self._model(used.astype(float), time)
        solution = Solver(model, rtol=RTOL, max_steps=MOST_STEPS).solve(
            times,
            dict(zip(model.parameters, candidates[:, used].T, strict=True)),
            dict(zip(self.library.variables, start, strict=True)),
        )
        return np.asarray((_errors(solution.values[..., places], measured) ** 2).sum(axis=1))

    def _model(self, coefficients: Floats, time: float) -> Model:
        zeros: Starts = {None: np.zeros(len(coefficients))}
        return build_model(
            self.library, coefficients, zeros, start_time=time, discrete=self.discrete
        )

    def _measured(self, time: float, runs: Sequence[Trajectory]) -> tuple[Floats, Integers, Floats]:
        """From `time` on: the distinct times, each row's place in them, and its values."""
        offsets = np.concatenate([run.times for run in runs]) - time
        values, offsets = (
            np.vstack([run.values for run in runs])[offsets >= 0],
            offsets[offsets >= 0],
        )
        distinct, places = np.unique(
            np.round(offsets) if self.discrete else offsets, return_inverse=True
        )
        return np.asarray(time + distinct), places, values


def _errors(states: Floats, measured: Floats) -> Floats:
    """(sample, row, variable) for states (variable, sample, row), 0 where nothing was measured."""
    # Clipped so that the square of a runaway solution does not overflow.
    errors = (np.moveaxis(states, 0, -1) - measured).clip(-1e100, 1e100)
    return np.where(np.isnan(measured), 0.0, errors)


def _by_condition(runs: Sequence[Trajectory]) -> dict[str | None, list[Trajectory]]:
    found: dict[str | None, list[Trajectory]] = {}
    for run in runs:
        found.setdefault(run.condition, []).append(run)
    return found


def _sample(runs: Sequence[Trajectory]) -> list[Trajectory]:
    step, kept = -(-len(runs) // MOST_RUNS), []
    for run in runs[::step]:
        end = run.complete.argmax() + MOST_TIMES
        kept.append(replace(run, times=run.times[:end], values=run.values[:end]))
    return kept


def _variation(runs: Sequence[Trajectory]) -> Floats:
    """Each variable's sum of squares about its mean, and 1 for one that never changes."""
    values = np.concatenate([run.values for run in runs])
    squares = np.nansum((values - np.nanmean(values, axis=0)) ** 2, axis=0)
    return np.where(np.nanmax(values, axis=0) > np.nanmin(values, axis=0), squares, 1.0)
