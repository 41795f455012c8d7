"""Many local searches that advance as one batch, in waves until enough of them agree."""

from functools import partial

import numpy as np

from hortega.core.arrays import Floats, Integers, as_count
from hortega.core.errors import AnalysisError, InputError, ModelError
from hortega.core.progress import progress
from hortega.core.workers import Workers, spread
from hortega.inference.descent import Ends, descend
from hortega.inference.surface import MOST_TIED, Surface
from hortega.likelihood.problem import Problem
from hortega.sampling.plain.multistart import hopped, parents_among

BATCH, MOST_STARTS = 32, 100_000
# Waves of starts, and how many must agree to stop after each. Unless nearly all do, the surface
# has several optima, and the best may have a small basin.
WAVES = ((32, 24), (96, 3), (128, 3), (256, 3))
# Many groups make each start costly, and come with data enough to leave few optima.
MANY_GROUP_VALUES, FEWER_WAVES = 40, ((8, 5), (24, 3))
AGREEMENT = 0.01  # in log-likelihood
NEAR = 2.0  # a start that ends this close to the best is worth taking further
SCREENED = 16  # draws from the prior for each start
SPRING = 0.1  # as a normal prior with an sd of 3 along the axis
# With fewer parameters, a hop is little other than a new start.
FEWEST_FOR_HOPS, STARTS_BEFORE_HOPS, AGREEING_WITHOUT_HOPS = 10, 128, 3
MOST_GENERATIONS, IDLE_GENERATIONS, HOPPING_BATCHES = 12, 3, 2
PATIENCE = 20_000  # solver steps, beyond which a point is not worth exploring


def surface_of(problem: Problem, *, priors: bool = False) -> Surface:
    """The surface of a problem, solved accurately enough for its last digits to count."""
    if not problem.space.shared:
        raise ModelError("Nothing is estimated. Give some parameter a prior.")
    return Surface(problem, priors=priors).solved(1e-8)


def search(surface: Surface, starts: int | None, seed: int, workers: Workers) -> Ends:
    """Where the starts end, best first."""
    if surface.tied > MOST_TIED:
        raise InputError(
            f"Labels that cross, or are nested, tie {surface.tied:,} values of random effects "
            f"together, over the limit of {MOST_TIED} for maximising a likelihood. Use calibrate."
        )
    starts = None if starts is None else as_count(starts, "starts", most=MOST_STARTS)
    usual = FEWER_WAVES if surface.size - surface.shared > MANY_GROUP_VALUES else WAVES
    waves = usual if starts is None else ((starts, 1),)
    found, batches = list[Ends](), 0
    with progress("Optimising", starts) as advance:
        for wave, enough in waves:
            sizes = [min(BATCH, wave - done) for done in range(0, wave, BATCH)]
            jobs = list(enumerate(sizes, start=batches))
            for part in spread(partial(_batch, surface, seed), jobs, workers):
                found.append(part)
                advance(len(part.costs))
            found, batches = [ends := Ends.joined(found)], batches + len(jobs)
            _polish(surface, ends, np.arange(len(ends.costs))[-wave:], workers)
            if _is_rugged(surface, ends.costs):
                _hop(surface, ends, [seed, batches], workers)
            costs = ends.costs
            if np.isfinite(costs.min()) and np.sum(costs <= costs.min() + AGREEMENT) >= enough:
                break
    if not np.isfinite(costs.min()):
        cause = surface.problem.explain(surface.space.nominal)
        raise AnalysisError(
            f"None of {len(costs):,} starts gives the data a likelihood. "
            f"{f'At the nominal values: {cause}' if cause else 'Check the noise and the priors.'}"
        )
    order = np.argsort(costs, kind="stable")
    return Ends._make(column[order] for column in ends)


def doubts(minima: Ends) -> list[str]:
    """The reasons not to trust the best of some sorted minima."""
    notes, agree = [], minima.costs <= minima.costs[0] + AGREEMENT
    if agree.sum() == 1:
        notes.append(
            "Only one start reached the best fit, so there may be better. Try more starts."
        )
    if not minima.converged[agree].any():
        notes.append("The best start was still moving when it stopped.")
    if failed := int(np.isinf(minima.costs).sum()):
        notes.append(f"{failed:,} of {len(agree):,} starts could not be evaluated.")
    return notes


def _batch(surface: Surface, seed: int, job: tuple[int, int]) -> Ends:
    number, count = job
    return explore(surface, count, number == 0, np.random.default_rng([seed, number]))


def explore(surface: Surface, count: int, nominal: bool, rng: np.random.Generator) -> Ends:
    """One batch of starts, taken downhill roughly. The first may be the `nominal` values."""
    rough = surface.solved(1e-6, PATIENCE)
    starts, costs = _starts(rough, count, rng, nominal)
    if np.isinf(costs).all():
        rough = surface
    downhill = partial(descend, rough, warm=False, scaled=False)
    if surface.sprawls and len(half := starts[1::2]):
        # Far out, a parameter changes nothing, so no slope brings it back. A weak spring towards
        # the middle does. The other half are left to find the optima that lie far out.
        springs, anchors = SPRING * surface.vague, half * rng.random((len(half), 1)) ** 2
        half[...] = downhill(half, springs=springs, anchors=anchors, rounds=30, absolute=0.1).points
    # The way off a plateau begins with the faintest of gains.
    return downhill(starts, rounds=150, absolute=1e-7 if surface.sprawls else 1e-3)


def _polish(surface: Surface, ends: Ends, rows: Integers, workers: Workers) -> None:
    """Take to the bottom, in place, those of some rows that are near the best of all."""
    costs = ends.costs[rows]
    near = rows[np.isfinite(costs) & (costs <= ends.costs.min() + NEAR)]
    if near.size:
        jobs = [ends.points[near[at : at + BATCH]] for at in range(0, len(near), BATCH)]
        # Damping each parameter by its own curvature would let the faint ones run wild.
        work = partial(descend, surface, rounds=200, scaled=not surface.sprawls)
        for column, better in zip(ends, Ends.joined(spread(work, jobs, workers)), strict=True):
            column[near] = better


def _is_rugged(surface: Surface, costs: Floats) -> bool:
    """Whether many starts have failed to agree, in a space with room for many basins."""
    is_large = surface.sprawls and surface.shared >= FEWEST_FOR_HOPS
    agreeing = np.sum(costs <= costs.min() + AGREEMENT)
    return bool(is_large and len(costs) >= STARTS_BEFORE_HOPS and agreeing < AGREEING_WITHOUT_HOPS)


def _hop(surface: Surface, ends: Ends, seeds: list[int], workers: Workers) -> None:
    """Move the best few ends, in place, to any better basins beside them."""
    costs, bests = ends.costs, [ends.costs.min()]
    for generation in range(MOST_GENERATIONS):
        parents = parents_among(-np.fmin(costs, 1e300))
        jobs = [[*seeds, 1 + generation, batch] for batch in range(HOPPING_BATCHES)]
        hops = Ends.joined(spread(partial(_hops, surface, ends.points[parents]), jobs, workers))
        moved = []
        for place, parent in enumerate(parents):
            own = np.flatnonzero(np.arange(len(hops.costs)) % BATCH % len(parents) == place)
            if hops.costs[child := own[hops.costs[own].argmin()]] < costs[parent] - AGREEMENT:
                for column, better in zip(ends, hops, strict=True):
                    column[parent] = better[child]
                moved.append(parent)
        _polish(surface, ends, np.array(moved, dtype=int), workers)
        bests.append(costs.min())
        if bests[IDLE_GENERATIONS:] and bests[-1] > bests[-1 - IDLE_GENERATIONS] - AGREEMENT:
            break


def _hops(surface: Surface, parents: Floats, seeds: list[int]) -> Ends:
    def draw(count: int, rng: np.random.Generator) -> Floats:
        return surface.to_points(surface.space.draw(count, rng)).T[: surface.shared]

    starts = np.zeros((BATCH, surface.size))
    shared = parents.T[: surface.shared]
    starts[:, : surface.shared] = hopped(shared, BATCH, draw, np.random.default_rng(seeds)).T
    rough = surface.solved(1e-6, PATIENCE)
    return descend(rough, starts, warm=False, scaled=False, rounds=150, absolute=1e-4)


def _starts(
    surface: Surface, count: int, rng: np.random.Generator, nominal: bool
) -> tuple[Floats, Floats]:
    """Half are the best of many draws from the prior, and half are any that can be solved."""
    space = surface.space
    points = surface.to_points(
        np.vstack([surface.problem.start, space.draw(SCREENED * count, rng)])
    )
    # With one level of noise for all, the draws are ranked by their curves.
    points[1:, surface.of_noise] = points[0, surface.of_noise]
    points[:, surface.shared :] = 0.0
    with np.errstate(all="ignore"):
        costs = -surface.problem.log_likelihood(surface.to_values(points))
    drawn = np.arange(1, len(points))
    best = drawn[np.argsort(costs[1:], kind="stable")[: count // 2]]
    rest = np.setdiff1d(drawn, best)
    rest = rest[np.argsort(np.isinf(costs[rest]), kind="stable")]
    chosen = np.concatenate([np.zeros(int(nominal), dtype=int), best, rest])[:count]
    return points[chosen], costs[chosen]
