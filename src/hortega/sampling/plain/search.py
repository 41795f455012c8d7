"""Finding the posterior: tempering from the prior, and a bridge to the modes that it misses."""

from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import AnalysisError
from hortega.sampling import scouts, tuning
from hortega.sampling.density import LogDensity
from hortega.sampling.mixture import StudentMixture, fit_mixture, with_tails
from hortega.sampling.plain.moves import Ladder, first_odds
from hortega.sampling.plain.multistart import optima
from hortega.sampling.plain.population import move
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State
from hortega.sampling.tempering import effective_size, temper


class Found(NamedTuple):
    """Values (value, draw): a population from the posterior, and the scouts' summits."""

    population: Floats
    summits: Floats


def search(density: LogDensity, known: Floats | None, scheduler: Scheduler) -> Found:
    """It ends sooner if some values from a similar posterior are `known`."""
    count = _population_size(density, scheduler)
    stages = [from_prior(density, count, scheduler)]
    if known is None:
        # In few dimensions, tempering need only guide the scouts, and the bridge does the rest.
        few = tuning.SMALL_POPULATION if density.size <= tuning.SMALL else count
        stages += tempered(Target(density), stages[0][:few], scheduler, guiding=few < count)[1:]
    else:
        points = density.locate(known)
        reference = fit_mixture(points, np.ones(points.shape[1]), points.shape[1] / 4)
        values = bridged(density, reference, count, scheduler).values
        stages.append(Target(density).state_at(values, scheduler.tally))
    starts = scouts.starts_from(
        stages, density, scouts.affordable_scouts(density, scheduler), scheduler.generator()
    )
    if density.sprawls:
        # An optimum often lies on a bound, where a free coordinate has no density.
        limits = np.where(density.spans, tuning.INSIDE, np.inf)[:, None]
        best = density.locate(optima(density, scheduler)).clip(-limits, limits)
        starts = np.hstack([starts[:, :: tuning.GUESSED_EVERY], best])
    summits = scouts.climb(density, starts, scheduler)
    state = _with_missed_modes(density, stages[-1], summits, count, scheduler)
    return Found(state.values, density.unpack(summits.points.T)[0])


def _population_size(density: LogDensity, scheduler: Scheduler) -> int:
    count = tuning.POPULATION if density.size <= tuning.SMALL else 2 * tuning.POPULATION
    least = max(tuning.SMALL_POPULATION, 8 * density.size)
    while count > least and tuning.SEARCH_STEPS * count * density.costs.point > scheduler.budget:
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


def tempered(
    target: Target, state: State, scheduler: Scheduler, *, guiding: bool = False
) -> list[State]:
    """The stages from draws of a target's base to draws of the posterior, rough if `guiding`."""
    odds, end = first_odds(), scheduler.spent + tuning.TEMPERING_SHARE

    def is_hurried() -> bool:
        return guiding or scheduler.spent > end

    def rejuvenate(state: State, source: State, weights: Floats, power: float) -> State:
        nonlocal odds
        effective = min(effective_size(weights), len(source) / 2)
        mixture = fit_mixture(source.points, weights, effective)
        kernel = Ladder(target, mixture, state.points, odds, power)
        steps = tuning.BRIEF_STEPS if is_hurried() else tuning.STAGE_STEPS
        state, _, record = move(kernel, state, scheduler, steps, distance=tuning.STAGE_DISTANCE)
        odds = record.odds(tuning.GREED)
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
    density: LogDensity, state: State, summits: scouts.Summits, count: int, scheduler: Scheduler
) -> State:
    """A population of `count` from a state, with any summit that outweighs it there."""
    size, (points, roots, heights, masses) = density.size, summits
    known = fit_mixture(state.points, np.ones(len(state)), len(state) / 2)
    evidence = np.median(state.log_density() - known.log_density(state.points))
    uncovered = heights - known.log_density(points.T) > evidence + tuning.UNCOVERED + size / 2
    weighty = masses > max(evidence, masses.max(initial=-np.inf)) - tuning.NEGLIGIBLE_MODE
    distinct: list[int] = []
    for index in np.flatnonzero(uncovered & weighty).tolist():
        apart = (np.linalg.solve(roots[k], points[index] - points[k]) for k in distinct)
        if len(distinct) < tuning.MOST_SUMMITS and all(gap @ gap > 2 for gap in apart):
            distinct.append(index)
    known = with_tails(known, state.points)
    if not distinct:
        return state if len(state) == count else bridged(density, known, count, scheduler)
    shares = np.exp((masses[distinct] - masses[distinct].max()) / tuning.SHARE_FLATTENING)
    scales = roots[distinct] @ roots[distinct].swapaxes(1, 2)
    missed = StudentMixture(
        shares, points[distinct], scales, np.full(len(shares), tuning.STUDENT_DF)
    )
    return bridged(density, StudentMixture.of([known, missed]), count, scheduler)
