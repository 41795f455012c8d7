"""A problem's posterior, as the samplers take it."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.likelihood.densities import LOG_LIKELIHOOD, SCORES, WIDTH
from hortega.likelihood.evaluation import ROWS, Query
from hortega.likelihood.problem import MOST_STEPS, Problem
from hortega.sampling.density import Hierarchy, LogDensity


def density_of(problem: Problem) -> LogDensity:
    return HierarchicalPosterior(problem) if problem.space.effects else PosteriorDensity(problem)


class PosteriorDensity(LogDensity):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.space = problem, problem.space
        self.size, self.scales, self.nominal = (
            len(self.space),
            self.space.scales,
            self.space.nominal,
        )
        self.solves = problem.evaluator.solves

    @cached_property
    def timing(self) -> tuple[float, float]:
        states, rows = len(self.problem.model.states), len(self.problem.data)
        solve = 0.1 + (0.01 + 0.012 * states**1.3) * (self.usual_steps or 64)
        point = 0.03 * rows + 0.06 * self.size + solve * self.solves
        return 1e-6 * point, 1e-6 * (300 + 10 * self.space.shared)

    @property
    def usual_steps(self) -> int | None:
        return self.problem.usual_steps

    def limited(self, steps: int) -> Self:
        return type(self)(self.problem.solved(max_steps=min(steps, MOST_STEPS)))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.space.draw(count, rng).T

    def quantiles(self, coordinate: int, shares: Floats) -> Floats:
        return self.space.priors[coordinate].quantile(shares)

    def unpack(self, points: Floats) -> tuple[Floats, Floats]:
        values, log_prior = self.space.unpack(points.T)
        return values.T, log_prior

    def locate(self, values: Floats) -> Floats:
        return self.space.to_free(values.T).T

    def log_likelihood(self, values: Floats) -> tuple[Floats, Booleans]:
        return self.problem.evaluate(values.T)

    def information(self, points: Floats) -> tuple[Floats, Floats]:
        gradient, information = self.problem.information(self.space.to_values(points.T))
        chain = self.space.coordinate_slopes(points, np.arange(self.size))
        return (gradient[:, None] @ chain)[:, 0], chain.swapaxes(1, 2) @ information @ chain

    def explain(self, values: Floats) -> str | None:
        if cause := self.problem.explain(values):
            return cause
        impossible = np.flatnonzero(self.problem.pointwise(values)[0] == -np.inf)
        if not impossible.size:
            return None
        row = self.problem.describe_row(impossible[0])
        return f"{row} is impossible: check its prediction and noise."


class HierarchicalPosterior(PosteriorDensity, Hierarchy):
    """Its groups are those of the label that has the most."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        space = self.space
        self._label = max(space.effects, key=lambda effect: len(effect.groups)).label
        self._level = space.levels[self._label]
        self.shared, self.inner = space.shared, self._level.columns
        self.outer = np.setdiff1d(np.arange(self.size), self.inner)
        self.spreads, self.correlations = space.spreads, space.correlations

    def pooled(self) -> LogDensity:
        return PosteriorDensity(self.problem.pooled())

    def shared_values(self, points: Floats) -> tuple[Floats, Floats]:
        return self.space.shared_values(points)

    def with_groups(self, shared: Floats, points: Floats) -> Floats:
        return self.space.with_groups(shared, points)

    def on_axes(self, values: Floats) -> Floats:
        return np.array([effect.axis(values[effect.columns]) for effect in self._level.effects])

    def group_prior(self, shared: Floats) -> tuple[Floats, Floats]:
        extended = self.space.extended(shared)
        typical = [effect.axis(extended[effect.typical]) for effect in self._level.effects]
        return np.array(typical), self._level.root(extended)

    def by_group(self, values: Floats) -> tuple[Floats, Booleans]:
        return self.problem.by_group(values.T, self._label)

    def group_information(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        problem, space, outer = self.problem, self.space, len(self.outer)
        query = Query((WIDTH,), (LOG_LIKELIHOOD, WIDTH, *SCORES), ROWS)
        widths, slopes, _ = problem.answer(query, values.T)
        slopes = np.where(np.isfinite(slopes), slopes, 0.0).swapaxes(
            2, 3
        )  # (chain, row, kind, channel)
        chain = space.coordinate_slopes(self.locate(values), self.outer)
        # An inner value stays where it is, so its deviation moves against the typical value.
        for effect in self._level.effects:
            chain[:, effect.columns] = 0.0
            groups = np.flatnonzero(effect.typical < self.shared)
            typical = effect.typical[groups]
            against = -effect.axis_slope(values[typical]).T[..., None] * chain[:, typical]
            chain[:, effect.columns.start + groups] = against
        along_outer = slopes[..., : self.shared] @ chain[:, None, : self.shared]
        for channel, members in enumerate(problem.members, start=self.shared):
            along_outer += slopes[..., channel, None] * chain[:, members, None]
        along = np.concatenate([along_outer, slopes[..., space.channels[self.inner[:, 0]]]], axis=3)
        along = along.transpose(2, 1, 3, 0)  # (kind, row, direction, chain)
        gradient, widening, scores = along[0], along[1], along[2:]
        information = np.einsum("krec,krdc->redc", scores[:, :, outer:], scores)
        # Only the noise's own parameters count, and most in the rows that tell most of the group.
        stretch = np.nan_to_num(widening / widths, posinf=0.0) * ~scores[0].any(axis=0)
        importance = (scores[0][:, outer:] ** 2).sum(axis=1, keepdims=True) + 1e-100
        total = problem.data.runs.factor(self._label).sums
        return (
            total(gradient[:, outer:]).swapaxes(0, 1),
            total(information).swapaxes(0, 1),
            total(stretch[:, :outer] * importance) / total(importance),
        )
