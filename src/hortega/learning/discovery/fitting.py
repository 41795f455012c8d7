"""Fitting many candidate models to the raw values at once, and weighing each by its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import lgamma

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.arrow import Arrow
from hortega.core.least_squares import minimise
from hortega.core.workers import Workers, spread
from hortega.engine.differentiation import SensitivitySolver
from hortega.engine.solver import Solver
from hortega.learning.discovery.dynamics import Dynamics
from hortega.learning.discovery.plausibility import Plausibility
from hortega.learning.discovery.shooting import Segments

# The flows' values share one Cauchy prior, so that a fast system pays for its speed only once.
VALUE_SCALE = 2.5
START_SD = 5.0
# How many values' worth of belief says that the variables are about equally noisy.
POOLING = 3.0
RTOL = 1e-5
# Misses below this are the solver's own, and no term should be bought to explain them.
LEAST_NOISE = 5e-4
# A model blows up if it passes this many times what the growth seen so far would reach.
BLOW_UP = 100.0
# The log prior of a model that takes a positive variable clearly below zero within the horizon.
GOES_NEGATIVE = -3.0
VALUES_PER_JOB = 400_000


@dataclass(frozen=True)
class Submodel:
    """A set of flows with a point in its parameters and, once fitted, its log posterior `score`."""

    flows: tuple[int, ...]
    values: Floats
    constants: Floats
    starts: Floats
    shape: int = 0
    score: float = -np.inf
    bounded: bool = True

    @property
    def point(self) -> Floats:
        return np.concatenate([self.values, self.constants, self.starts.ravel()])


@dataclass(frozen=True)
class Fitter:
    """The posterior of candidates on one cutting of the data, with the noise levels integrated out.

    With a `horizon`, positive variables start at 0 or above, and models are followed that far.
    """

    dynamics: Dynamics
    plausibility: Plausibility
    segments: Segments
    horizon: float | None = None

    @cached_property
    def solver(self) -> Solver:
        """A model that needs many more steps than there are points is wild, and fails cheaply."""
        return self.dynamics.solver(RTOL, 300 + 6 * self.segments.times.shape[1])

    @cached_property
    def sensitivity_solver(self) -> SensitivitySolver:
        """With steps to spare, so that a model that could be solved also has its slopes."""
        return self.dynamics.sensitivity_solver(RTOL, 10 * self.solver.accuracy.max_steps)

    @cached_property
    def far_solver(self) -> Solver:
        """For following whole runs up to the horizon."""
        longest = max(len(times) for times, _ in self.segments.scaled.curves)
        return self.dynamics.solver(RTOL, int((1000 + 10 * longest) * (self.horizon or 1)))

    def fit(
        self, candidates: Sequence[Submodel], rounds: int, workers: Workers, absolute: float = 0.03
    ) -> list[Submodel]:
        """The candidates at their posterior modes, with scores, in the same order."""
        order = sorted(range(len(candidates)), key=lambda index: len(candidates[index].flows))
        if not order:
            return []
        widest = candidates[order[-1]]
        each = (len(widest.flows) + 4) * len(self.segments.weight) + 3 * len(widest.point) ** 2
        size = max(1, VALUES_PER_JOB // each)
        jobs = [[candidates[i] for i in order[at : at + size]] for at in range(0, len(order), size)]
        work = partial(self._fit, rounds=rounds, absolute=absolute)
        fitted = [one for job in spread(work, jobs, workers if jobs[1:] else 1) for one in job]
        return [fitted[index] for index in np.argsort(order)]

    def _fit(self, candidates: Sequence[Submodel], rounds: int, absolute: float) -> list[Submodel]:
        batch = SubmodelBatch.of(self, candidates)
        found = minimise(
            batch.cost,
            batch.linearise,
            batch.points,
            free=batch.free,
            lower=batch.lower,
            rounds=rounds,
            tolerance=0.0,
            absolute=absolute,
            arrow=batch.arrow,
        )
        scores = batch.log_evidence(found.points, found.costs, found.curvatures)
        scores += self.plausibility(batch.flows, found.points[:, : batch.width])
        bounded, negative = batch.outlook(found.points, np.arange(len(candidates)))
        scores += GOES_NEGATIVE * negative
        return [
            Submodel(one.flows, v[: len(one.flows)], k, s, one.shape, score, within)
            for one, v, k, s, score, within in zip(
                candidates, *batch.split(found.points), scores.tolist(), bounded, strict=True
            )
        ]


class SubmodelBatch:
    """Candidates side by side. A point is the flows' values (padded), constants, then starts."""

    def __init__(self, fitter: Fitter, flows: Integers, points: Floats, shapes: Integers) -> None:
        self.fitter, self.segments, space = fitter, fitter.segments, fitter.dynamics.space
        self.flows, self.points, self.shapes = flows, points, shapes
        self.width = flows.shape[1]
        self.shared = self.width + len(space.constants)
        size = points.shape[1]
        self._own = np.arange(self.shared, size).reshape(len(self.segments), -1)
        self.arrow = Arrow(size, self._own)
        self.free: Booleans = np.ones(self.points.shape, dtype=bool)
        self.free[:, : self.width] = self.flows < len(space)
        used = space.mentions[self.flows].any(axis=1) | space.mentions[-1]
        self.free[:, self.width : self.shared] = used
        self.points *= self.free
        self.lower = np.full(self.points.shape[1], -np.inf)
        if fitter.horizon:
            positive = np.tile(fitter.plausibility.positive, len(self.segments))
            self.lower[self.shared :][positive] = 0.0
        self._tails = (1 + self.free[:, : self.width].sum(axis=1)) / 2
        self._lift = fitter.dynamics.lift[self.flows]

    @classmethod
    def of(cls, fitter: Fitter, candidates: Sequence[Submodel]) -> SubmodelBatch:
        sizes = np.array([len(one.flows) for one in candidates])
        held = np.arange(sizes.max()) < sizes[:, None]
        flows, values = np.full(held.shape, len(fitter.dynamics.space)), np.zeros(held.shape)
        flows[held] = [flow for one in candidates for flow in one.flows]
        values[held] = np.concatenate([one.values for one in candidates])
        constants = [one.constants for one in candidates]
        points = np.hstack([values, constants, [one.starts.ravel() for one in candidates]])
        return cls(fitter, flows, points, np.array([one.shape for one in candidates]))

    def split(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Values, constants and starts (k, segment, variable)."""
        starts = points[:, self.shared :].reshape(len(points), len(self.segments), -1)
        return points[:, : self.width], points[:, self.width : self.shared], starts

    def coefficients(self, points: Floats, which: Integers) -> Floats:
        return np.asarray((points[:, None, : self.width] @ self._lift[which])[:, 0])

    def predict(self, points: Floats, which: Integers) -> Floats:
        """(k, cell)."""
        fitter, segments, (_, constants, starts) = self.fitter, self.segments, self.split(points)
        coefficients = self.coefficients(points, which)
        return segments.cells(
            fitter.dynamics.solve(
                fitter.solver, coefficients, constants, starts, segments.onsets, segments.times
            )
        )

    def cost(self, points: Floats, which: Integers) -> Floats:
        """Minus the log posterior density of the parameters, up to `log_evidence`'s constants."""
        residuals, _ = self.segments.residuals(self.predict(points, which), self.shapes[which])
        misfit, _ = self.noise(residuals, which)
        values, constants, _ = self.split(points)
        return np.asarray(
            misfit
            + self._tails[which] * np.log1p((values**2).sum(axis=1) / VALUE_SCALE**2)
            + 0.5 * (constants**2).sum(axis=1)
            + 0.5 * (points[:, self.shared :] ** 2).sum(axis=1) / START_SD**2
        )

    def noise(self, residuals: Floats, which: Integers) -> tuple[Floats, Floats]:
        """Minus the log likelihood, and the precision (k, variable) of each variable's noise.

        Each variance has an inverse-gamma prior about a common level, and is integrated out.
        """
        counts = self.segments.counts
        squares = (
            residuals**2 @ self.segments.membership + self.segments.scatter[self.shapes[which]]
        )
        squares += counts * LEAST_NOISE**2
        precisions = counts / squares
        for _ in range(3):
            common = POOLING * len(counts) / precisions.sum(axis=1, keepdims=True)
            precisions = (counts + POOLING) / (squares + common)
        misfit = (counts + POOLING) * np.log(squares + common) - POOLING * np.log(common)
        return 0.5 * misfit.sum(axis=1), precisions

    def linearise(self, points: Floats, which: Integers) -> tuple[Floats, Floats]:
        gradient, curvature = self.normal_equations(points, which)
        stiffness = np.ones(points.shape)
        breadth = VALUE_SCALE**2 + (points[:, : self.width] ** 2).sum(axis=1)
        stiffness[:, : self.width] = (2 * self._tails[which] / breadth)[:, None]
        stiffness[:, self.shared :] = START_SD**-2
        curvature[:, self.arrow.diagonal] += stiffness
        return gradient + stiffness * points, curvature

    def normal_equations(self, points: Floats, which: Integers) -> tuple[Floats, Floats]:
        """The gradient and the Gauss-Newton curvature of minus the log likelihood, by `arrow`."""
        segments, shared, count = self.segments, self.shared, len(points)
        size = len(segments.counts)
        predicted, slopes = self._slopes(points, which)
        residuals, weights = segments.residuals(predicted, self.shapes[which])
        root = np.sqrt(self.noise(residuals, which)[1])[:, segments.variable]
        slopes *= (weights * root)[:, None]
        slopes = segments.decorrelate(slopes, self.shapes[which])

        slopes = slopes.reshape(count, shared + size, len(segments), -1).swapaxes(1, 2)
        blocks = slopes @ slopes.swapaxes(2, 3)
        pulls = (slopes @ (residuals * root).reshape(count, len(segments), -1, 1))[..., 0]
        common, own, cells = np.arange(shared), self._own[..., None], self.arrow.cells
        curvature = np.zeros((count, self.arrow.length))
        curvature[:, cells(common[:, None], common)] = blocks[:, :, :shared, :shared].sum(axis=1)
        curvature[:, cells(own, common)] = blocks[:, :, shared:, :shared]
        curvature[:, cells(own, self._own[:, None])] = blocks[:, :, shared:, shared:]
        gradient = [pulls[:, :, :shared].sum(axis=1), pulls[:, :, shared:].reshape(count, -1)]
        return np.hstack(gradient), self.arrow.mirrored(curvature)

    def _slopes(self, points: Floats, which: Integers) -> tuple[Floats, Floats]:
        """Predictions (k, cell), and their slopes (k, shared parameter or variable, cell)."""
        fitter, segments, (_, constants, starts) = self.fitter, self.segments, self.split(points)
        moving = self.free[which, : self.shared + starts.shape[2]]
        axes = np.indices(moving.shape)[1] + len(fitter.dynamics.space) - self.width
        axes[:, : self.width] = self.flows[which]
        rows, columns = np.nonzero(moving)
        states, found = fitter.dynamics.slopes(
            fitter.sensitivity_solver,
            self.coefficients(points, which),
            constants,
            starts,
            segments.onsets,
            segments.times,
            rows,
            axes[moving],
        )
        slopes = np.zeros((*moving.shape, len(segments.weight)))
        slopes[rows, columns] = segments.cells(found)
        return segments.cells(states[:, columns == self.shared]), slopes

    def precision(self, curvatures: Floats) -> Floats:
        """The curvatures with the parameters that a candidate lacks set apart."""
        kept = self.arrow.scaled(curvatures, self.free.astype(float))
        kept[:, self.arrow.diagonal] += ~self.free
        return kept

    def log_evidence(self, points: Floats, costs: Floats, curvatures: Floats) -> Floats:
        """Laplace's approximation to the log marginal likelihood, up to a shared constant."""
        with np.errstate(all="ignore"):
            volumes = self.arrow.log_determinant(self.precision(curvatures))
            flows = self.free[:, : self.width].sum(axis=1)
            scores = self.segments.bonus[self.shapes] - costs - 0.5 * volumes
        scores += flows * np.log(np.sqrt(2) / VALUE_SCALE) + [lgamma(x) for x in self._tails]
        return np.where(np.isfinite(scores), scores, -np.inf)

    def outlook(self, points: Floats, which: Integers) -> tuple[Booleans, Booleans]:
        """Whether each model stays bounded up to the horizon, and whether it goes negative."""
        fitter, segments = self.fitter, self.segments
        if not fitter.horizon:
            return np.ones(len(points), dtype=bool), np.zeros(len(points), dtype=bool)
        _, constants, starts = self.split(points)
        starts, onsets = segments.run_starts(starts), segments.scaled.onsets
        times = (fitter.horizon - onsets)[:, None] * np.linspace(0, 1, 17)
        coefficients = self.coefficients(points, which)
        states = fitter.dynamics.solve(
            fitter.far_solver, coefficients, constants, starts, onsets, times
        )
        # Steady exponential growth is no blow-up, so the limit grows as the data did.
        with np.errstate(over="ignore"):
            limit = (
                BLOW_UP * segments.scaled.largest * segments.scaled.growth ** (fitter.horizon - 1)
            )
        bounded = (np.abs(states).max(axis=(2, 3)) <= limit[:, None]).all(axis=0)
        negative = (states[fitter.plausibility.positive] < -0.1).any(axis=(0, 2, 3))
        return bounded, np.asarray(negative)
