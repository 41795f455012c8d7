"""The warm-up: fitting a kernel to a population while the population settles."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.crew import Crew
from hortega.sampling.groups import Grouped
from hortega.sampling.mixture import fit_mixture
from hortega.sampling.moves import DIFFERENCE_ODDS, FIRST_ODDS, MoveStatistics, TransitionKernel
from hortega.sampling.targets import State, Target


def part_groups(grouped: Grouped, pooled: State, crew: Crew) -> Floats:
    """A population from the pooled model's, once the groups have drawn apart.

    Spreads and correlations are held until then. While the noise still explains the differences
    between groups the spreads would collapse, and one near zero is slow to recover.
    """
    target: Target = grouped
    count = 16 * int(np.clip(0.25 * target.overhead / target.cost, 2, 16))
    count = max(count, 16 * math.ceil(target.outer / 4))
    density, rng = grouped.hierarchy, crew.generator()
    free = 0.1 * rng.standard_normal((target.size, count))
    free[: density.shared] = pooled.points[:, rng.integers(len(pooled), size=count)]
    shares = dict.fromkeys(density.spreads, 0.3) | dict.fromkeys(density.correlations, 0.5)
    spreads = list(shares)
    for index in spreads:
        free[index] = np.quantile(pooled.points[index], shares[index])
    state = target.evaluate(target.locate(density.unpack(free)[0]), crew.tally)
    mixture = fit_mixture(
        free[: target.outer] + 0.1 * rng.random((target.outer, count)), np.ones(count), 1
    )
    for _ in range(12):
        target, before = _refit(target, state, crew)
        kernel = TransitionKernel(target, mixture, before.points[: target.outer], DIFFERENCE_ODDS)
        state = crew.stir(kernel, before, 8)[0]
        if not _drifts(before, state, target.outer, 0.6):
            break
    free = density.locate(state.values)
    free[spreads] += 0.25 * rng.standard_normal((len(spreads), count))
    shared = density.shared_values(free[: density.shared])[0]
    return np.concatenate([shared, state.values[density.shared :]])


def _refit(
    target: Target, state: State, crew: Crew, trail: State | None = None, effective: float = 0
) -> tuple[Target, State]:
    """Better coordinates for a population, and the population in them, without stragglers."""
    if isinstance(target, Grouped):
        state = _without_stragglers(state, crew.generator())
        target = target.refitted(state, crew.tally, trail, effective)
        state = target.evaluate(target.locate(state.values), crew.tally)
    return target, state[np.resize(np.flatnonzero(state.log_density() > -np.inf), len(state))]


def adapt(
    target: Target, state: State, trail: State, crew: Crew, attempt: int, ess: int
) -> tuple[TransitionKernel, State, State, MoveStatistics]:
    """Refit the proposals to the population's trail until it settles and they stop improving.

    A long run is worth a fit to more draws. Later attempts take longer, and like groups
    give the proposals heavier tails.
    """
    effective, odds = max(len(state) / 2, len(trail) / 4), FIRST_ODDS
    sweeps = (10 if target.groups else 3) << attempt
    wanted = min(ess / 20, 4000)
    sweeps = max(sweeps, min(64, round(4 * wanted / len(state))))
    kept = max(4 << attempt, math.ceil(2 * wanted / max(256, len(state))))
    best, allowance, drifting = 0.0, crew.spent + 0.15, bool(target.groups and not attempt)
    while True:
        target, state = _refit(target, state, crew, None if trail is state else trail, effective)
        archive = trail.points[: target.outer]
        mixture = fit_mixture(
            archive, np.ones(len(trail)), effective, heavy=attempt > 0 or target.groups > 0
        )
        # Steps within the mixture cannot go far beyond where the population has been.
        chosen = 0.25 * odds + 0.75 * DIFFERENCE_ODDS if drifting else odds
        kernel, before, settled = (
            TransitionKernel(target, mixture, archive, chosen),
            state,
            not drifting,
        )
        state, trail, record = crew.stir(kernel, state, sweeps, kept=kept)
        odds, enough = record.odds(), effective >= min(wanted, len(trail)) or sweeps >= 64
        effective = min(len(trail), len(state) * (1 + sweeps * record.stride / 3))
        drifting = _drifts(before, state, target.outer)
        good = record.acceptance > 0.55 or (record.stride > 0.25 and target.groups > 0)
        improving = record.stride > 1.15 * best and not good
        if (settled and enough and not drifting and not improving) or crew.spent > allowance:
            return replace(kernel, odds=odds), state, trail, record
        best = max(best, record.stride) if settled else 0.0
        sweeps = min(math.ceil(sweeps * (1.1 if drifting else 1.6)), 128 << attempt)


def _drifts(before: State, after: State, outer: int, least: float = 0.3) -> bool:
    """Whether the population's density or position has moved by `least` sds, and not by chance."""
    old, new = (np.vstack([state.log_density(), state.points[:outer]]) for state in (before, after))
    sd = np.sqrt((old.var(axis=1) + new.var(axis=1)) / 2)
    limit = max(least, 3.3 * math.sqrt(2 / len(after)))
    return bool((np.abs(new.mean(axis=1) - old.mean(axis=1)) > limit * sd + 1e-9).any())


def _without_stragglers(state: State, rng: np.random.Generator) -> State:
    """Replace chains that are left behind, as a whole or in one group, by copies of others."""
    density = np.fmax(np.vstack([state.log_density(), state.terms]), -1e100)
    middle, high = np.quantile(density, [0.5, 0.85], axis=1, keepdims=True)
    behind = (density < middle - 5 * (high - middle) - 8).any(axis=0)
    if not behind.any():
        return state
    if behind.mean() > 0.5:
        behind = density[0] < middle[0]
    chosen = np.where(behind, rng.choice(np.flatnonzero(~behind), len(state)), range(len(state)))
    return state[chosen]
