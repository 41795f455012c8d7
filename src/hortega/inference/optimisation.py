"""The best fit, by many local searches that advance as one batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers, as_count, choose_seed
from hortega.core.errors import AnalysisError, InputError, ModelError, require_known, warn
from hortega.core.progress import progress
from hortega.core.results import Result
from hortega.core.workers import Workers, spread
from hortega.inference.descent import Ends, descend
from hortega.inference.pilot.piloting import piloted
from hortega.inference.surface import MOST_TIED, Surface
from hortega.likelihood.problem import Problem
from hortega.model.model import Condition, Model
from hortega.sampling.plain.multistart import hopped, parents_among

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

OBJECTIVES = ("likelihood", "posterior")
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


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Optimum(Result):
    """The best fit that was found. Make one with `optimise`.

    Attributes:
        values: The estimate of every parameter, and each group's most likely value.
        log_likelihood: The log-likelihood there, with random effects integrated out.
        scores: What each start reached of the objective, best first.
        finished: Whether each of those came to rest.
        ends: Where each of those ended, (start, parameter).
        bounded: "lower", "upper" or "either", for each that fits as well at an end of its range.
    """

    problem: Problem
    values: Mapping[str, float]
    log_likelihood: float
    scores: Floats
    finished: Booleans
    ends: Floats
    bounded: Mapping[str, str]

    @property
    def agreeing(self) -> int:
        """How many starts came within 0.01 of the best."""
        return int(np.sum(self.scores >= self.scores[0] - AGREEMENT))

    @property
    def converged(self) -> bool:
        """Whether the best start came to rest, and another one confirms it."""
        return bool(self.finished[: self.agreeing].any()) and self.agreeing > 1

    @cached_property
    def model(self) -> Model:
        """The model with the estimates as its nominal values, apart from those by other labels."""
        model, space = self.problem.model, self.problem.space
        conditions = dict(model.conditions)
        for key, (name, label) in zip(space.names, space.owners, strict=False):
            if label is not None and name not in dict(model.strata):
                old = conditions.get(label, Condition())
                conditions[label] = replace(
                    old, parameters={**old.parameters, name: self.values[key]}
                )
        shared = {name: x for name, x in self.values.items() if name in model.parameters}
        return replace(model.with_values(shared), conditions=conditions)

    @property
    def headline(self) -> str:
        """The log-likelihood reached, how many starts agree, and what was assumed."""
        what = "likelihood" if self.settings["objective"] == "likelihood" else "a posteriori"
        text = (
            f"Maximum {what}: log-likelihood {self.log_likelihood:.4f}, "
            f"reached by {self.agreeing:,} of {len(self.scores):,} starts."
        )
        assumed = ["Assumed:", *(f"    {line}" for line in self.problem.assumed)]
        return "\n".join([text, *(assumed if self.problem.assumed else ())])

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter: the estimate, its range over the starts that agree, and any bound."""
        import pandas as pd

        names = self.problem.space.names[: self.problem.space.shared]
        best = self.ends[: self.agreeing, : len(names)]
        columns = {"estimate": best[0], "least": best.min(axis=0), "greatest": best.max(axis=0)}
        bounds = [self.bounded.get(name, "") for name in names]
        return pd.DataFrame({**columns, "at_bound": bounds}, pd.Index(names, name="parameter"))

    def plot(self) -> Figure:
        """How far each start ended below the best. A long first step is a trustworthy optimum."""
        from hortega.figures.panels import Panel, Points, Rule, draw_panels

        gaps = np.maximum(self.scores[0] - self.scores, AGREEMENT / 10)
        ranks = np.arange(1, len(gaps) + 1)
        kinds = {"came to rest": self.finished, "still moving": ~self.finished & np.isfinite(gaps)}
        points = [
            Points(ranks[rows], gaps[rows], label, colour=index, marker=index)
            for index, (label, rows) in enumerate(kinds.items())
            if rows.any()
        ]
        panel = Panel(
            [*points, Rule(y=AGREEMENT, label="limit of agreement")],
            xlabel="starts, best first",
            ylabel=f"log {self.settings['objective']} below the best",
            log_y=True,
        )
        return draw_panels([panel], title=f"{self.agreeing} of {len(gaps)} starts agree")


def optimise(
    model: Any,
    data: Any = None,
    *,
    objective: str = "likelihood",
    starts: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> Optimum:
    """Find the parameters that fit best, from the nominal values and from draws of the priors.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        objective: "likelihood", for which the priors give only bounds and starts, or "posterior".
        starts: How many searches to run. By default 32 if most of those agree, and otherwise
            from 128 to 512, until three do. With many groups it is 8 or 32.
    """
    require_known(objective, OBJECTIVES, "objective")
    seed, problem = choose_seed(seed), piloted(model, data)
    surface = surface_of(problem, priors=objective == "posterior")
    minima = search(surface, starts, seed, workers)
    best, names = minima.points[:1], problem.space.names
    ends = surface.to_values(minima.points)
    ends[:, : surface.shared] = ends[:, : surface.shared].clip(*surface.supports)
    priors = surface.log_priors(best)[0].sum() if surface.with_priors else 0.0
    notes = [*problem.notes, *doubts(minima)]
    # Starts that agree far more closely than they need to should be at one point.
    equal = minima.points[minima.costs <= minima.costs[0] + AGREEMENT / 100, : surface.shared]
    apart = (np.ptp(equal, axis=0) > 0.2) & ~surface.of_noise[: surface.shared]
    if apart.any():
        listed = ", ".join(names[index] for index in np.flatnonzero(apart))
        notes.append(f"Other values of {listed} fit as well as these. Use identify to see why.")
    bounded = _bounded(surface, best)
    for name, side in bounded.items():
        if side != "either" and not surface.of_noise[names.index(name)]:
            notes.append(f"{name} fits best at the {side} end of the range that its prior allows.")
    return Optimum(
        problem=problem,
        values=dict(zip(names, ends[0].tolist(), strict=True)),
        log_likelihood=float(-minima.costs[0] - priors),
        scores=-minima.costs,
        finished=minima.converged,
        ends=ends,
        bounded=bounded,
        seed=seed,
        settings={"objective": objective, "starts": len(ends)},
        warnings=warn(*notes),
    )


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


def _bounded(surface: Surface, best: Floats) -> dict[str, str]:
    found, shared = {}, np.arange(surface.shared)
    for side, ends in zip(("lower", "upper"), surface.bounds, strict=True):
        moved = np.repeat(best, surface.shared + 1, axis=0)
        moved[shared, shared] = ends[shared]
        costs = surface.solved(1e-8, PATIENCE).cost(moved)
        for index in np.flatnonzero(costs[:-1] <= costs[-1] + 1e-4):
            name = surface.space.names[index]
            found[name] = "either" if name in found else side
    return found
