"""Finding the posterior: tempering from the prior, and scouts for the modes that it misses."""

from __future__ import annotations

from functools import partial

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import AnalysisError
from hortega.core.least_squares import Minima, minimise
from hortega.sampling.crew import Crew
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture, fit_mixture
from hortega.sampling.moves import FIRST_ODDS, MoveStatistics, TransitionKernel
from hortega.sampling.targets import State, Target

FEWEST_STEPS = 3000
MOST_STAGES = 200
NEGLIGIBLE_MODE = 10.0  # in log mass, with room for the error of Laplace's approximation


def search(density: LogDensity, crew: Crew) -> tuple[State, int]:
    """A population from the posterior, and a number of solver steps that is ample for it."""
    target, state, steps = _populate(density, crew)
    state, landmarks = _temper(target, state, crew)
    if missed := _scout(target, state, landmarks, crew):
        bridge = Target(target.density, missed)
        state = bridge.evaluate(missed.draw(2 * len(state), crew.generator()), crew.tally)
        state = _temper(bridge, state, crew, len(state) // 2)[0]
    return state, steps


def _populate(density: LogDensity, crew: Crew) -> tuple[Target, State, int]:
    """Draws from the prior, under a limit on steps that keeps its wild corners from stalling."""
    rng = crew.generator()
    steps = max(10 * (density.usual_steps or FEWEST_STEPS), FEWEST_STEPS)
    target = Target(density.limited(steps))
    count = 1024 if target.size <= 12 else 2048
    while count > max(256, 8 * target.size) and 400 * count * target.cost > crew.budget:
        count //= 2
    found = []
    for attempt in range(12):
        points = target.locate(density.draw(count, rng))
        if attempt >= 8:  # the prior is mostly impossible, so close in on the nominal values
            centre = target.locate(density.nominal[:, None])
            points = centre + (points - centre) * 0.2 ** (attempt - 7)
        state = target.evaluate(points, crew.tally)
        found.append(state[np.flatnonzero(state.log_density() > -np.inf)])
        if sum(map(len, found)) >= count // 4:
            break
    state = State.joined(found)
    if len(state) <= 2 * target.size:
        cause = density.explain(density.nominal) or "it can, so narrow the priors."
        raise AnalysisError(
            f"The model can produce the data for next to none of {crew.tally.solves:,} parameter "
            f"sets from the priors. At the nominal values: {cause}"
        )
    return target, state[np.resize(np.arange(len(state)), count)], steps


def _temper(
    target: Target, state: State, crew: Crew, count: int | None = None
) -> tuple[State, list[State]]:
    """Sequential Monte Carlo (Del Moral et al. 2006), with the population of every stage."""
    rng, count = crew.generator(), count or len(state)
    state = state[np.flatnonzero(state.log_density() > -np.inf)]
    heat, odds, stages, lagging = 0.0, FIRST_ODDS, [state], 0
    while heat < 1 or lagging:
        hurried = crew.spent > 0.4 or len(stages) > MOST_STAGES
        gains = state.terms[0] - state.terms.max()
        rise = 0.0 if lagging else _rise(gains, 1 - heat, 0.05 if hurried else 0.4)
        heat = 1.0 if rise == 1 - heat or len(stages) > 2 * MOST_STAGES else heat + rise
        weights = np.exp(rise * gains)
        bounds = np.cumsum(weights / weights.sum())[:-1]
        mixture = fit_mixture(state.points, weights, min(_effective(weights), len(state) / 2))
        before = state[np.searchsorted(bounds, (np.arange(count) + rng.random()) / count)]
        kernel = TransitionKernel(target, mixture, before.points, odds, heat)
        state, _, record = crew.stir(kernel, before, 2 if hurried else 10, distance=0.7)
        odds = record.odds()
        stages.append(state)
        # Cooling a population that is still climbing would quench it in part of the posterior.
        climbing = state.terms.mean() - before.terms.mean() > 5 * state.terms.std() / count**0.5
        lagging = lagging + 1 if climbing and lagging < 8 and not hurried else 0
    return state, stages


def _effective(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _rise(gains: Floats, most: float, share: float) -> float:
    """The rise in heat that leaves this share of the population effective."""
    low, high = np.log(min(most, 0.1 / (1e-300 - gains.min()))), np.log(most)
    if _effective(np.exp(most * gains)) >= share * len(gains):
        return most
    while high - low > 0.05:
        middle = (low + high) / 2
        enough = _effective(np.exp(np.exp(middle) * gains)) >= share * len(gains)
        low, high = (middle, high) if enough else (low, middle)
    return float(np.exp(low))


def _scout(target: Target, state: State, stages: list[State], crew: Crew) -> StudentMixture | None:
    """Climb from many starts. If a summit outweighs the population there, give a mixture of both.

    Tempering loses a mode whose basin is a small part of the prior, and gradients do not.
    """
    density, rng, size = target.density, crew.generator(), target.size
    count = int(np.clip(0.1 * crew.budget / (40 * (size + 4) * target.cost), 4, 12 * size + 12))
    starts = np.empty((size, count))
    for index, stage in enumerate(np.linspace(0, 1, count) ** 2 * (len(stages) - 1)):
        # The best of a few is both promising and different from the others.
        few = stages[int(stage)][rng.integers(len(stages[int(stage)]), size=32)]
        starts[:, index] = few.points[:, few.terms[0].argmax()]
    widths = np.geomspace(0.5, 1e-4, len(starts[0, ::4])) * density.scales[:, None]
    near = target.locate(density.nominal[:, None]) + widths * rng.standard_normal(widths.shape)
    starts[:, ::4] = np.clip(
        near, stages[0].points.min(1)[:, None], stages[0].points.max(1)[:, None]
    )
    team = int(np.clip(0.01 / ((size + 1) * target.cost), 4, 256))
    jobs = [starts[:, start : start + team].T for start in range(0, count, team)]
    ends = crew.run(partial(_climb, target), jobs, 20 * team * size * target.cost)[0]
    points = np.concatenate([end.points for end in ends]) * density.scales
    heights = target.evaluate(points.T, crew.tally).log_density()
    curvatures = np.concatenate([end.curvatures for end in ends])
    usable = np.isfinite(heights + curvatures.sum(axis=(1, 2))) & curvatures.any(axis=(1, 2))
    points, heights = points[usable], heights[usable]
    sharpness, axes = np.linalg.eigh(curvatures[usable])
    axes = axes * density.scales[:, None] / np.sqrt(np.maximum(sharpness, 1.0))[:, None]
    masses = heights + np.linalg.slogdet(axes)[1] + size / 2 * np.log(2 * np.pi)

    known = fit_mixture(state.points, np.ones(len(state)), len(state) / 2)
    evidence = np.median(state.log_density() - known.log_density(state.points))
    uncovered = heights - known.log_density(points.T) > evidence + 3 + size / 2
    weighty = masses > max(evidence, masses.max(initial=-np.inf)) - NEGLIGIBLE_MODE
    distinct: list[int] = []
    for index in np.argsort(-masses):
        apart = (np.linalg.solve(axes[k], points[index] - points[k]) for k in distinct)
        if uncovered[index] and weighty[index] and all(gap @ gap > 2 for gap in apart):
            distinct.append(index)
    if not (distinct := distinct[:48]):
        return None
    shares = np.exp((masses[distinct] - masses[distinct].max()) / 4)
    scales = axes[distinct] @ axes[distinct].swapaxes(1, 2)
    return StudentMixture.of(
        [known, StudentMixture(shares, points[distinct], scales, np.full(len(shares), 6.0))]
    )


def _climb(
    target: Target, starts: Floats, rng: np.random.Generator, record: MoveStatistics
) -> Minima:
    """Fisher scoring, in units of the prior's width, with the prior moved to each scout's start.

    Along a ridge the scouts then stay apart, much as posterior draws would (Oliver et al. 1996).
    """
    density = target.density
    anchors = starts / density.scales

    def cost(points: Floats, which: Integers) -> Floats:
        fit = target.evaluate((points * density.scales).T, record.tally).terms[0]
        return np.asarray(((points - anchors[which]) ** 2).sum(axis=1) / 2 - fit)

    def linearise(points: Floats, which: Integers) -> tuple[Floats, Floats]:
        free, scales = (points * density.scales).T, density.scales
        gradient, information = density.information(free)
        target.count_slopes(free, target.size, record.tally)
        curvature = information * scales * scales[:, None] + np.eye(target.size)
        return points - anchors[which] - gradient * scales, curvature

    return minimise(cost, linearise, anchors, rounds=40, absolute=0.05, longest=1.0)
