"""A problem's posterior, as the samplers take it."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.least_squares import LADDER
from hortega.data.runs import crossed
from hortega.inference.descent import Ends, descend
from hortega.inference.multistart import explore
from hortega.inference.surface import Surface
from hortega.likelihood.densities import LOG_LIKELIHOOD, SCORES, WIDTH
from hortega.likelihood.evaluation import ROWS, Query
from hortega.likelihood.problem import MOST_STEPS, Problem
from hortega.sampling import tuning
from hortega.sampling.density import Climbed, Costs, Hierarchy, Level, LogDensity
from hortega.sampling.gaussians import Shape

FEWEST_STEPS = 3000
ROUGH = 1e-3  # the tolerance of a gradient that only guides proposals


def density_of(problem: Problem) -> LogDensity:
    return HierarchicalPosterior(problem) if problem.space.effects else PosteriorDensity(problem)


class PosteriorDensity(LogDensity):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.space = problem, problem.space
        self.size, self.scales, self.nominal = len(self.space), self.space.scales, problem.start
        self.solves, self.spans = problem.evaluator.solves, self.space.spans

    @cached_property
    def usual_steps(self) -> int | None:
        return self.problem.usual_steps

    @cached_property
    def costs(self) -> Costs:
        states, rows = len(self.problem.model.states), len(self.problem.data)
        solve = 0.1 + (0.01 + 0.012 * states**1.3) * (self.usual_steps or 64)
        point = 0.03 * rows + 0.06 * self.size + solve * self.solves
        solved = self.problem.evaluator.trajectories
        gradient = 2 * point + (solve * len(solved.directions[0]) if solved else 0)
        return Costs(1e-6 * point, 1e-6 * gradient, 1e-6 * (300 + 10 * self.space.shared))

    @property
    def sprawls(self) -> bool:  # type: ignore[override]
        return bool(self.spans[~self.space.of_noise].any()) and self._surface.sprawls

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.problem, priors=True).solved(1e-5, self.searching_steps)

    @property
    def searching_steps(self) -> int:
        return max(10 * (self.usual_steps or FEWEST_STEPS), FEWEST_STEPS)

    def limited(self, steps: int, loosening: float = 1.0) -> Self:
        other, rtol = copy(self), self.problem.rtol
        rtol = max(rtol, min(loosening * rtol, ROUGH))
        other.problem = self.problem.solved(rtol, min(steps, MOST_STEPS))
        return other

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
        chain = self.space.coordinate_slopes(points)
        return (gradient[:, None] @ chain)[:, 0], chain.swapaxes(1, 2) @ information @ chain

    def optima(self, count: int, nominal: bool, rng: np.random.Generator) -> Climbed:
        return self._counted(explore(self._surface, count, nominal, rng))

    def climbed(self, values: Floats) -> Climbed:
        starts, rounds = self._surface.to_points(values.T), tuning.OPTIMISER_ROUNDS
        return self._descended(starts, warm=False, rounds=rounds, absolute=1e-4)

    def pulled(self, values: Floats, rng: np.random.Generator) -> Climbed:
        starts = self._surface.to_points(values.T)
        least, most = tuning.PULL_REACH
        reach = least * (most / least) ** rng.random((len(starts), 1))
        anchors = starts + tuning.PULL * reach * rng.standard_normal(starts.shape)
        return self._descended(
            starts, springs=reach**-2, anchors=anchors, rounds=tuning.PULLING_ROUNDS, absolute=0.02
        )

    def _descended(self, starts: Floats, **options: Any) -> Climbed:
        return self._counted(descend(self._surface, starts, scaled=False, **options))

    def _counted(self, ends: Ends) -> Climbed:
        rounds = int(ends.rounds.sum())
        return Climbed(self._surface.to_values(ends.points).T, rounds, len(LADDER) * rounds)

    def explain(self, values: Floats) -> str | None:
        if cause := self.problem.explain(values):
            return f"{self._oddest(values)}{cause}"
        impossible = np.flatnonzero(self.problem.pointwise(values)[0] == -np.inf)
        if not impossible.size:
            return None
        row = self.problem.describe_row(impossible[0])
        return f"{row} is impossible: check its prediction and noise."

    def _oddest(self, values: Floats) -> str:
        """The value that is furthest from its nominal one, which is the likely cause."""
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(
                np.abs(np.log(np.abs(values / self.nominal))) * (self.nominal != 0)
            )
        row = np.where(~self.space.of_noise, gaps, -1.0).argmax()
        return f"{self.space.names[row]} = {values[row]:.3g}. " if gaps[row] else ""


class HierarchicalPosterior(PosteriorDensity, Hierarchy):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        space, runs = self.space, problem.data.runs
        self.shared, self.spreads, self.correlations = (
            space.shared,
            space.spreads,
            space.correlations,
        )
        self.logged = np.array([prior.support[0] >= 0 for prior in space.priors], dtype=bool)
        labels = sorted(space.levels, key=lambda label: -len(runs.factor(label).levels))
        self._leaves, chain = runs.factor(labels[0]), labels[:1]
        self._label = labels[0]
        for label in labels[1:]:
            if runs.factor(label).of_levels(runs.factor(chain[0])):
                chain.insert(0, label)
        # Any one effect of each parameter stands for its total.
        self._totals = {e.parameter: e for label in chain for e in space.levels[label].effects}
        self.nested = [
            self._level(label, [*self._totals], finer)
            for label, finer in zip(chain, [*chain[1:], None], strict=True)
        ]
        self.crossed = [self._level(label) for label in labels if label not in chain]
        self.centred, self.absorbing = self._centring(labels)
        self.may_jump = problem.model.may_jump
        noises = problem.model.observations.values()
        tails = problem.model.reach(*(x.arguments["df"] for x in noises if "df" in x.arguments))
        self.light_tails = {
            column: float(space.priors[column].quantile(1 - 1e-9))
            for column, (name, _) in enumerate(space.owners)
            if name in tails
        }
        others = np.flatnonzero(~space.of_noise[: self.shared])
        self.locations = np.setdiff1d(others, [*self.spreads, *self.correlations])
        for effect in space.effects:
            self.logged[effect.typical[effect.typical < self.shared]] = effect.positive

    def _centring(self, labels: list[str]) -> tuple[Integers, tuple[Integers, Integers]]:
        """The coarsest effect that can do so takes up a change of its parameter's typical value."""
        space, columns = self.space, np.arange(self.size)
        effects = (effect for label in labels for effect in space.levels[label].effects)
        absorbers = {effect.parameter: effect for effect in effects if effect.is_settled}
        pairs = (np.array([columns[e.columns], e.typical]) for e in absorbers.values())
        own, typical = np.hstack([np.zeros((2, 0), np.int64), *pairs])
        free = np.union1d(typical[typical < self.shared], [*self.spreads, *self.correlations])
        centred = np.setdiff1d(free, self.problem.evaluator.read).astype(np.int64)
        return centred, (own[moved := np.isin(typical, centred)], typical[moved])

    def _level(self, label: str, totals: Sequence[str] = (), finer: str | None = None) -> Level:
        level = self.space.levels[label]
        names = [effect.parameter for effect in level.effects]
        shape = Shape(
            len(totals or names), tuple(map((totals or names).index, names)), (*level.correlations,)
        )
        scatter = [*(effect.spread for effect in level.effects), *level.correlations.values()]
        runs = self.problem.data.runs
        own = runs.factor(label)
        children = own.of_levels(runs.factor(finer)) if finer else None
        leaves = own.of_levels(self._leaves) or self._leaves  # a crossed label has no use for them
        return Level(shape, level.columns, np.array(scatter), children, leaves)

    def pooled(self) -> LogDensity:
        return PosteriorDensity(self.problem.pooled())

    def shared_values(self, points: Floats) -> tuple[Floats, Floats]:
        values, log_prior = self.space.shared_values(points)
        return self.space.extended(values), log_prior

    def thinned(self, leaves: int) -> Hierarchy:
        runs, count = self.problem.data.runs, len(self._leaves.levels)
        if count <= 1.5 * leaves:
            return self
        # Every cell and variable has to stay, in its order, for the sake of its parameters.
        firsts = crossed(self.space.cells.codes, runs.variable.codes).firsts
        kept = np.append(np.arange(1, leaves) * count // leaves, self._leaves.codes[firsts])
        return type(self)(self.problem.on_rows(np.isin(self._leaves.codes, kept)))

    def shared_points(self, values: Floats) -> Floats:
        return self.space.shared_free(values)

    def shared_slopes(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        values, stretch, prior = self.space.shared_slopes(points)
        return self.space.extended(values), stretch, prior

    def natural(self, coordinates: Floats) -> Floats:
        return self.space.from_coordinates(coordinates)

    def coordinates(self, values: Floats) -> Floats:
        return self.space.to_coordinates(values)

    def by_group(self, coordinates: Floats) -> tuple[Floats, Booleans]:
        return self.problem.by_group(self.natural(coordinates).T, self._label)

    def slopes(self, coordinates: Floats) -> Floats:
        return self._rough.gradient(self.natural(coordinates).T)[1].T

    @cached_property
    def _rough(self) -> Problem:
        return self.problem.solved(ROUGH, self.searching_steps)

    def group_information(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        problem, channels = self.problem, self.space.channels
        query = Query((WIDTH,), (LOG_LIKELIHOOD, WIDTH, *SCORES), ROWS)
        widths, slopes, _ = problem.answer(query, self.natural(coordinates).T)
        # (kind, row, channel, chain)
        slopes = np.where(np.isfinite(slopes), slopes, 0.0).transpose(3, 1, 2, 0)
        totals = [channels[effect.columns.start] for effect in self._totals.values()]
        parts = [slopes[:, :, totals], slopes[:, :, : self.shared]]
        for own in (own for level in self.crossed for own in level.columns):
            channel = channels[own[0]]
            is_member = problem.members[channel - self.shared][:, None] == own
            parts.append(slopes[:, :, channel, None] * is_member[..., None])
        along, count = np.concatenate(parts, axis=2), len(totals)
        gradient, widening, scores = along[0], along[1], along[2:]
        information = np.einsum("krec,krdc->redc", scores[:, :, :count], scores)
        # Only the noise's own parameters count, and most in the rows that tell most of the group.
        stretch = np.nan_to_num(widening / widths, posinf=0.0) * ~scores[0].any(axis=0)
        importance = (scores[0][:, :count] ** 2).sum(axis=1, keepdims=True) + 1e-100
        total = self._leaves.sums
        return (
            total(gradient[:, :count]).swapaxes(0, 1),
            total(information).swapaxes(0, 1),
            total(stretch * importance) / total(importance),
        )
