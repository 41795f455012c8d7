"""Finding the posterior: tempering from the prior, and a bridge to the modes that it misses."""

from __future__ import annotations

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import AnalysisError
from hortega.sampling import scouts, tuning
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture, fit_mixture
from hortega.sampling.plain.moves import FIRST_ODDS, MixtureKernel
from hortega.sampling.plain.population import move
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State
from hortega.sampling.tempering import effective_size, temper


def population_of(density: LogDensity, known: Floats | None, scheduler: Scheduler) -> Floats:
    """Values (value, draw) from the posterior, sooner if some from a similar one are `known`."""
    count = _population_size(density, scheduler)
    stages = [from_prior(density, count, scheduler)]
    if known is None:
        # In few dimensions, tempering need only guide the scouts, and the bridge does the rest.
        few = tuning.SMALL_POPULATION if density.size <= tuning.SMALL else count
        stages += tempered(Target(density), stages[0][:few], scheduler)[1:]
    else:
        points = density.locate(known)
        reference = fit_mixture(points, np.ones(points.shape[1]), points.shape[1] / 4, heavy=True)
        values = bridged(density, reference, count, scheduler).values
        stages.append(Target(density).state_at(values, scheduler.tally))
    return _with_missed_modes(density, stages, count, scheduler).values


def _population_size(density: LogDensity, scheduler: Scheduler) -> int:
    count = tuning.POPULATION if density.size <= tuning.SMALL else 2 * tuning.POPULATION
    while (
        count > max(256, 8 * density.size) and 400 * count * density.costs.point > scheduler.budget
    ):
        count //= 2
    return count


def from_prior(density: LogDensity, count: int, scheduler: Scheduler) -> State:
    """Draws that the data do not rule out."""
    rng, target, found = scheduler.generator(), Target(density), []
    for attempt in range(12):
        points = density.locate(density.draw(count, rng))
        if attempt >= 8:  # the prior is mostly impossible, so close in on the nominal values
            centre = density.locate(density.nominal[:, None])
            points = centre + (points - centre) * 0.2 ** (attempt - 7)
        found.append(target.evaluate(points, scheduler.tally).possible())
        if sum(map(len, found)) >= count // 4:
            break
    state = State.joined(found)
    if len(state) <= 2 * density.size:
        cause = density.explain(density.nominal) or "it can, so narrow the priors."
        raise AnalysisError(
            f"The model can produce the data for next to none of {scheduler.tally.solves:,} "
            f"parameter sets from the priors. At the nominal values: {cause}"
        )
    return state.resized(count)


def tempered(target: Target, state: State, scheduler: Scheduler) -> list[State]:
    """The stages from draws of a target's base to draws of the posterior."""
    odds = FIRST_ODDS

    def is_hurried() -> bool:
        return scheduler.spent > tuning.TEMPERING_SHARE

    def rejuvenate(state: State, source: State, weights: Floats, power: float) -> State:
        nonlocal odds
        for _ in range(1 if is_hurried() else 1 + tuning.MOST_WAITS):
            mixture = fit_mixture(
                source.points, weights, min(effective_size(weights), len(source) / 2)
            )
            before, kernel = state, MixtureKernel(target, mixture, state.points, odds, power)
            steps = 2 if is_hurried() else tuning.STAGE_STEPS
            state, _, record = move(kernel, state, scheduler, steps, distance=tuning.STAGE_DISTANCE)
            odds, source, weights = record.odds(), state, np.ones(len(state))
            # Cooling a population that is still climbing would quench it in part of the posterior.
            if (
                state.terms.mean() - before.terms.mean()
                <= 5 * state.terms.std() / len(state) ** 0.5
            ):
                break
        return state

    def kept() -> float:
        return tuning.KEPT_IN_HASTE if is_hurried() else tuning.KEPT

    return temper(state, rejuvenate, kept, scheduler.generator())


def bridged(
    density: LogDensity, reference: StudentMixture, count: int, scheduler: Scheduler
) -> State:
    """A population from the posterior, by tempering from a mixture that covers it."""
    bridge = Target(density, reference)
    state = bridge.evaluate(reference.draw(count, scheduler.generator()), scheduler.tally)
    return tempered(bridge, state, scheduler)[-1]


def _with_missed_modes(
    density: LogDensity, stages: list[State], count: int, scheduler: Scheduler
) -> State:
    """A population of `count` from the last stage, with any summit that outweighs it there."""
    state, size, rng = stages[-1], density.size, scheduler.generator()
    starts = scouts.starts_from(stages, density, scouts.affordable_scouts(density, scheduler), rng)
    points, roots, heights, masses = scouts.climb(density, starts, scheduler)
    known = fit_mixture(state.points, np.ones(len(state)), len(state) / 2)
    evidence = np.median(state.log_density() - known.log_density(state.points))
    uncovered = heights - known.log_density(points.T) > evidence + 3 + size / 2
    weighty = masses > max(evidence, masses.max(initial=-np.inf)) - tuning.NEGLIGIBLE_MODE
    distinct: list[int] = []
    for index in np.flatnonzero(uncovered & weighty).tolist():
        apart = (np.linalg.solve(roots[k], points[index] - points[k]) for k in distinct)
        if len(distinct) < tuning.MOST_SUMMITS and all(gap @ gap > 2 for gap in apart):
            distinct.append(index)
    if not distinct:
        return state if len(state) == count else bridged(density, known, count, scheduler)
    shares = np.exp((masses[distinct] - masses[distinct].max()) / 4)
    scales = roots[distinct] @ roots[distinct].swapaxes(1, 2)
    missed = StudentMixture(shares, points[distinct], scales, np.full(len(shares), 6.0))
    return bridged(density, StudentMixture.of([known, missed]), count, scheduler)
