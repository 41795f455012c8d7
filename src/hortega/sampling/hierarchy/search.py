"""Finding the modes of a hierarchical posterior, on the data of a few of its groups.

Tempering the pooled model gives starts, from which scouts climb the model itself. Chains then
settle at each distinct summit, and those that meet are one mode.
"""

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import scouts, tuning
from hortega.sampling.density import Hierarchy
from hortega.sampling.hierarchy.warm_up import HierarchicalWarmUp
from hortega.sampling.plain.search import from_prior, tempered
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler

Normal = tuple[Floats, Floats]
"""The mean and the covariance of a mode's locations."""


def modes_of(
    density: Hierarchy, known: list[Floats], scheduler: Scheduler
) -> list[HierarchicalWarmUp]:
    """Chains that have settled in each mode, from any `known` values (value, draw) and a search."""
    modes: list[HierarchicalWarmUp] = []
    for values in known:
        chains = HierarchicalWarmUp(density, density.coordinates(values), scheduler)
        chains.part()
        _add(modes, chains)
    few, rng = density.thinned(tuning.SEARCHED_LEAVES), scheduler.generator()
    summits, rows = _summits(few.limited(few.searching_steps), known, scheduler), density.locations
    tried = [mode.normal for mode in modes]
    found: list[HierarchicalWarmUp] = []
    for point, root, _, mass in zip(*summits, strict=True):
        normal = point[rows], root[rows] @ root[rows].T
        if mass < summits.masses[0] - tuning.NEGLIGIBLE_MODE or len(tried) >= 2 * tuning.MOST_MODES:
            break
        if not any(overlap(normal, other) for other in tried):
            near = point[:, None] + 0.3 * root @ rng.standard_normal((len(point), tuning.WIDE_TEAM))
            chains = HierarchicalWarmUp(few, few.coordinates(few.unpack(near)[0]), scheduler)
            _add(found, chains)
            tried += [normal, chains.normal]
    for chains in found:
        _add(modes, _grown(chains, density, scheduler))
    return modes


def _grown(
    chains: HierarchicalWarmUp, density: Hierarchy, scheduler: Scheduler
) -> HierarchicalWarmUp:
    """Carry chains to ever more of the groups, so that each posterior is near the one before."""
    if (ratio := density.leaves / chains.density.leaves) == 1:
        return chains
    if ratio > 2 * tuning.GROWTH:
        fewer = density.thinned(density.leaves // tuning.GROWTH)
        if chains.density.leaves < fewer.leaves < density.leaves / 2:
            chains = _grown(chains, fewer, scheduler)
    points = density.shared_points(chains.here[: density.shared])
    centre = np.median(points, axis=1, keepdims=True)
    points = centre + (points - centre) * (chains.density.leaves / density.leaves) ** 0.5
    coordinates = np.zeros((density.size, points.shape[1]))
    coordinates[: density.shared] = density.shared_values(points)[0][: density.shared]
    larger = HierarchicalWarmUp(density, coordinates, scheduler)
    larger.part()
    larger.settle()
    return larger


def overlap(first: Normal, second: Normal) -> bool:
    """Whether two centres are no further apart than draws of one distribution can be."""
    gap, size = first[0] - second[0], len(first[0])
    return bool(gap @ np.linalg.solve(first[1] + second[1], gap) < size + 4 * (2 * size) ** 0.5 + 4)


def _add(modes: list[HierarchicalWarmUp], chains: HierarchicalWarmUp) -> None:
    chains.settle()
    if not any(overlap(chains.normal, mode.normal) for mode in modes):
        modes.append(chains)


def _summits(density: Hierarchy, known: list[Floats], scheduler: Scheduler) -> scouts.Summits:
    pooled, rng = density.pooled(), scheduler.generator()
    target, stages = Target(pooled), [from_prior(pooled, tuning.POOLED_POPULATION, scheduler)]
    if known:
        stages.append(target.state_at(np.hstack(known)[: density.shared], scheduler.tally))
    else:
        stages = tempered(target, stages[0], scheduler)
    count = min(scouts.affordable_scouts(density, scheduler), tuning.HIERARCHY_SCOUTS)
    starts = np.zeros((density.size, count))
    starts[: density.shared] = scouts.starts_from(stages, pooled, count, rng)
    # At the joint summit a spread is as large as it may be, so these stay at a modest value.
    held = dict.fromkeys(density.spreads, 0.3) | dict.fromkeys(density.correlations, 0.5)
    for row, share in held.items():
        starts[row] = np.quantile(stages[0].points[row], share)
    # With light tails, no group can pass its hardest values off as outliers.
    values = density.shared_values(starts[: density.shared])[0][: density.shared]
    for row, value in density.light_tails.items():
        values[row] = value
    starts[: density.shared] = density.shared_points(values)
    return scouts.climb(density, starts, scheduler, held=[*held, *density.light_tails])
