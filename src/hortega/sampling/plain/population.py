"""Moving a whole population of chains, in teams."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.sampling import tuning
from hortega.sampling.plain.moves import MixtureKernel, MoveStatistics
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally


class Moved(NamedTuple):
    """A population, some of those on the way to it, and how the moves did."""

    state: State
    trail: State
    record: MoveStatistics


def move(
    kernel: MixtureKernel,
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
    costs = kernel.target.density.costs
    teams = int(np.clip(len(state) * costs.point / (8 * costs.call), 1, tuning.MOST_TEAMS))
    size = 16 * -(-len(state) // (16 * teams))
    work = partial(_move, kernel, most, kept * max(1, 256 // len(state)), distance)
    ends = scheduler.run(work, state.split(size), min(most, 4) * size * costs.point)
    states, trails, records = zip(*ends, strict=True)
    return Moved(State.joined([*states]), State.joined([*trails]), sum(records, MoveStatistics()))


def _move(
    kernel: MixtureKernel,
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
