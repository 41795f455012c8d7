"""Moving a whole population of chains, in teams."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.plain.moves import Ladder, MoveStatistics
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally


class Moved(NamedTuple):
    """A population, some of those on the way to it, and how the moves did."""

    state: State
    trail: State
    record: MoveStatistics


def move(
    kernel: Ladder,
    state: State,
    scheduler: Scheduler,
    most: int,
    *,
    distance: float = np.inf,
    kept: int = 0,
) -> Moved:
    """Step `most` times, or until the population has travelled `distance`.

    With `kept`, about that many populations are kept, and independent draws are tried too.
    """
    costs = kernel.costs
    teams = int(
        np.clip(
            len(state) * costs.point / (tuning.WORK_OVER_CALL * costs.call), 1, tuning.MOST_TEAMS
        )
    )
    size = tuning.WIDE_TEAM * -(-len(state) // (tuning.WIDE_TEAM * teams))
    work = partial(
        _move, kernel, most, kept * max(1, tuning.SMALL_POPULATION // len(state)), distance
    )
    ends = scheduler.run(work, state.split(size), min(most, 4) * size * costs.point)
    states, trails, records = zip(*ends, strict=True)
    return Moved(State.joined([*states]), State.joined([*trails]), sum(records, MoveStatistics()))


def with_lingering(state: State, seen: Floats, target: Target, scheduler: Scheduler) -> State:
    """With some chains' values (value, draw) in it. They linger where a proposal is too thin."""
    rng, count = scheduler.generator(), round(len(state) * tuning.LINGERING_SHARE)
    more = target.state_at(seen[:, rng.integers(seen.shape[1], size=count)], scheduler.tally)
    return State.joined([more, state[rng.permutation(len(state))[count:]]])


def _move(
    kernel: Ladder,
    most: int,
    kept: int,
    distance: float,
    state: State,
    rng: np.random.Generator,
    tally: Tally,
) -> Moved:
    trail, gap, record = [], max(1, most // (2 * max(kept, 1))), MoveStatistics()
    for steps in range(1, most + 1):
        state = kernel.step(state, rng, tally, record)
        if kept and steps > most // 3 and (most - steps) % gap == 0:
            trail.append(state)
        if steps * record.jump >= distance:
            break
    if kept:
        record.drawn = len(state) * (count := max(1, most // 8))
        state, _, record.accepted = kernel.independent(state, count, rng, tally)
    return Moved(state, State.joined(trail or [state]), record)
