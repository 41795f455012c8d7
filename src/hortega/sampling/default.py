"""The default sampler, from its parts."""

import zlib

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.progress import progress
from hortega.core.workers import Workers
from hortega.sampling import tuning
from hortega.sampling.chains import Chains, WarmUp, converge
from hortega.sampling.density import Hierarchy, LogDensity
from hortega.sampling.hierarchy.search import modes_of
from hortega.sampling.hierarchy.shares import sample_apart
from hortega.sampling.hierarchy.warm_up import HierarchicalWarmUp
from hortega.sampling.modes import separate
from hortega.sampling.plain.escalation import Escalation
from hortega.sampling.plain.search import Found, search
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import Tally


def sample(
    density: LogDensity,
    ess: int,
    seed: int,
    workers: Workers,
    effort: float,
    start: Floats | Chains | None = None,
) -> tuple[Chains, Tally]:
    """Chains that have converged unless the budget ran out, and the work that they took.

    Args:
        start: Values (value, draw) from a posterior like this one, or chains of this very one.
    """
    budget = _budget(density) * effort * max(1, ess / 4000)
    # Chains that are continued must not repeat the random numbers that made them.
    past = [zlib.crc32(start.draws[:, -1].tobytes())] if isinstance(start, Chains) else []
    seeds = np.random.SeedSequence([seed, *past])
    with progress("Calibrating", 1.0) as advance, np.errstate(all="ignore"):
        scheduler = Scheduler(seeds, workers, budget, advance)
        limited = density.limited(tuning.CHAINS_PATIENCE * density.searching_steps)
        return _sample(limited, ess, scheduler, start), scheduler.tally


def _budget(density: LogDensity) -> float:
    point = density.costs.point
    if isinstance(density, Hierarchy):
        usual = np.clip(tuning.HIERARCHY_POINTS * point, *tuning.HIERARCHY_SECONDS)
        return max(float(usual), tuning.FEWEST_HIERARCHY_POINTS * point)
    # Learning a density takes seconds that grow with the coordinates, however cheap a solve is.
    learning = min(tuning.LEARNING_SECONDS * density.size**2, tuning.MOST_LEARNING_SECONDS)
    return float(np.clip(max(tuning.BUDGET_POINTS * point, learning), *tuning.BUDGET_SECONDS))


def _sample(
    density: LogDensity, ess: int, scheduler: Scheduler, start: Floats | Chains | None
) -> Chains:
    earlier = start if isinstance(start, Chains) else None
    values = start.values if isinstance(start, Chains) else start
    if not isinstance(density, Hierarchy):
        if earlier:
            chosen = scheduler.generator().integers(earlier.values.shape[1], size=tuning.POPULATION)
            found = Found(earlier.values[:, chosen], earlier.values[:, :0])
        else:
            found = search(density.limited(density.searching_steps), values, scheduler)
        return converge(Escalation(density, found, scheduler), ess, scheduler, earlier)
    known = []
    if values is not None:
        free = density.shared_points(values[: density.shared])
        known = [values[:, members] for members in separate(free)]
    if earlier and len(known) == 1:
        warm_up: WarmUp = HierarchicalWarmUp(
            density, density.coordinates(earlier.draws[:, -1].T), scheduler
        )
        return converge(warm_up, ess, scheduler, earlier)
    modes = modes_of(density, known, scheduler)
    return sample_apart(modes, ess, scheduler) if modes[1:] else converge(modes[0], ess, scheduler)
